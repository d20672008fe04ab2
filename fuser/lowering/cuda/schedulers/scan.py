"""Scans. Along the contiguous axis a row is scanned a piece at a time; along any other, each
column keeps a running total."""

from __future__ import annotations

from collections.abc import Iterator

from fuser.ir.algebra.conditions import Condition, at_most, divisible, equal, less
from fuser.ir.algebra.index import as_index, ceil_div, ceil_pow2, maximum, minimum, round_up
from fuser.ir.fusion.domain import MemoryType, ParallelType, RowStarts
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.rows import RowLoops, Rows, find_rows
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.variant import Copies, Declined, Steps, Variant

_MOST_BLOCKS = 1 << 30


def scan(space: Space) -> list[Variant] | Declined:
    rows = find_rows(space)
    if isinstance(rows, Declined):
        return rows
    width = rows.lanes.width
    layouts = (("", width, rows.lanes.aligned_rows(width)), ("_strided", 1, ()))
    if not rows.is_inner:
        return [
            make(f"{name}{suffix}", rows, width, layout)
            for suffix, width, layout in layouts
            for name, make in (("deep_columns", _deep_columns), ("columns", _columns))
        ]
    variants = [
        _along_rows(f"{name}{suffix}", rows, width, layout, in_a_warp=name == "warp")
        for suffix, width, layout in layouts
        for name in ("warp", "block")
    ]
    is_plain = len(rows.inners) == 1 and rows.kept and not rows.has_small_axes
    if is_plain and not divisible(rows.length, width).constant and (starts := rows.starts):
        variants.insert(
            -1,
            _along_rows(
                "block_peeled", rows, width, rows.lanes.dense(width), False, starts
            ).by_batch(),
        )
    return variants


def _stages(rows: Rows, copy: Copies) -> Iterator[RowLoops]:
    for loops in rows.loops(copy, copy.keep(rows.scanned, MemoryType.local)):
        loops.write_out()
        yield loops


def _along_rows(
    name: str,
    rows: Rows,
    width: int,
    layout: Condition,
    in_a_warp: bool,
    starts: RowStarts | None = None,
) -> Variant:
    """With `starts`, each row's vectors begin at the aligned place before it."""
    steps, vectors = Steps(*layout), ceil_div(rows.length, width)
    if in_a_warp:
        threads = steps.choose("threads", minimum(ceil_pow2(vectors), WARP))
        together = steps.choose("rows", as_index(costs.SMALL_BLOCK) // threads)
        steps.need(at_most(1, threads), at_most(threads, WARP), divisible(as_index(WARP), threads))
        steps.need(
            equal(threads * together, costs.SMALL_BLOCK), divisible(threads * together, WARP)
        )
        steps.need(at_most(vectors, costs.UNROLL * WARP))
    else:
        wanted = round_up(maximum(vectors, 1), WARP)
        threads = steps.choose("threads", minimum(wanted, costs.MOST_THREADS))
        together = steps.choose("rows", maximum(ceil_div(rows.count, _MOST_BLOCKS), 1))
        steps.need(divisible(threads, WARP), at_most(WARP, threads))
        steps.need(at_most(threads, costs.MOST_THREADS))

    def apply(copy: Copies) -> None:
        for loops in _stages(rows, copy):
            kept, inner = loops.merge(*loops.kept), loops.merge(*loops.inner)
            units, lane = loops.peel(inner, kept if starts else None, width, starts)
            blocks, row = loops.split(kept, together)
            pieces, thread = loops.split(units, threads)
            loops.nest(
                (blocks, ParallelType.grid_x),
                (row, ParallelType.block_y if in_a_warp else ParallelType.serial),
                (pieces, ParallelType.serial),
                (thread, ParallelType.block_x),
                (lane, ParallelType.vectorize),
            )

    return steps.variant(name, apply, index64=not in_a_warp)


def _deep_columns(name: str, rows: Rows, width: int, layout: Condition) -> Variant:
    """Too few columns to fill the chip: the threads of a block share each."""
    across, down = costs.SCAN_BLOCK if width > 1 else costs.SCAN_BLOCK[::-1]
    are_few = less(ceil_div(rows.count, width), CORES * costs.LARGE_BLOCK)

    def apply(copy: Copies) -> None:
        for loops in _stages(rows, copy):
            runs, step = loops.split(loops.merge(*loops.inner), costs.UNROLL)
            turns, y = loops.split(runs, down)
            vectors, lane = loops.split(loops.merge(*loops.kept), width)
            blocks, x = loops.split(vectors, across)
            loops.nest(
                (blocks, ParallelType.grid_x),
                (x, ParallelType.block_x),
                (turns, ParallelType.serial),
                (y, ParallelType.block_y),
                (step, ParallelType.unroll),
                (lane, ParallelType.vectorize),
            )

    steps = Steps(*layout, are_few, at_most(down * costs.UNROLL // 2, rows.length))
    return steps.variant(name, apply, index64=True).by_batch()


def _columns(name: str, rows: Rows, width: int, layout: Condition) -> Variant:
    def apply(copy: Copies) -> None:
        for loops in _stages(rows, copy):
            turns, step = loops.split(loops.merge(*loops.inner), costs.UNROLL)
            vectors, lane = loops.split(loops.merge(*loops.kept), width)
            blocks, thread = loops.split(vectors, costs.SMALL_BLOCK)
            loops.nest(
                (blocks, ParallelType.grid_x),
                (thread, ParallelType.block_x),
                (turns, ParallelType.serial),
                (step, ParallelType.unroll),
                (lane, ParallelType.vectorize),
            )

    return Steps(*layout).variant(name, apply, index64=True)
