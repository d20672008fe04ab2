"""Reductions beside transposes: the large tensors are contiguous along two different axes.

As in `transpose.py`, a thread has a square tile that turns in its registers. The threads along x
share the reduced axis, and those along y the other.
"""

from __future__ import annotations

from dataclasses import dataclass

from fuser.ir.algebra.conditions import Condition, at_most, divisible, equal, less
from fuser.ir.algebra.index import Index, as_index, ceil_div, ceil_pow2, maximum, minimum, round_up
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.cuda.schedulers.joins import join_columns
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.elements import Elements
from fuser.lowering.schedule.loops import Axis
from fuser.lowering.schedule.partials import LONGEST_SUM, finish_later, pass_on
from fuser.lowering.schedule.rows import Crossing, RowLoops, Rows
from fuser.lowering.schedule.variant import Copies, Steps, Variant

_X, _Y = ParallelType.block_x, ParallelType.block_y


def crossed(rows: Rows) -> list[Variant]:
    if not (crossing := rows.crossing):
        return []
    carriers = [Elements(rows.space).carrier(x) for x in crossing.along_reduced if x.is_input]
    if None in carriers:
        return []
    lanes = [rows.lanes_along(run) for run in (crossing.reduced, crossing.other)]
    width = min(costs.TRANSPOSE_TILE, *(each.width for each in lanes))
    layout = [compare for each in lanes for compare in each.aligned_rows(width)]
    for run in (crossing.reduced, crossing.other):
        layout.append(at_most(costs.SHORTEST_TRANSPOSED_AXIS, rows.space.size(run)))
    tiles = _Tiles(rows, crossing, width, tuple(layout), [x for x in carriers if x is not None])
    whole = [tiles.in_a_warp(), tiles.in_a_block()] if rows.kept else []
    # A row that is needed again is better read once, even if badly.
    return [*whole, *([] if rows.kept and rows.held.reused else [tiles.split()])]


@dataclass(frozen=True, slots=True)
class _Tiles:
    rows: Rows
    crossing: Crossing
    width: int
    layout: Condition
    loaded: list[TensorView]  # along the reduced axis

    @property
    def _count(self) -> Index:
        """Along a row."""
        return ceil_div(self.rows.length, self.width)

    def in_a_warp(self) -> Variant:
        steps = Steps(*self.layout)
        threads = steps.choose("threads", minimum(ceil_pow2(self._count), WARP))
        beside = steps.choose("rows", as_index(costs.SMALL_BLOCK) // threads)
        steps.need(at_most(1, threads), at_most(threads, WARP), divisible(as_index(WARP), threads))
        steps.need(equal(threads * beside, costs.SMALL_BLOCK), divisible(threads * beside, WARP))
        return self._whole_rows("crossed_warp", steps, threads, beside)

    def in_a_block(self) -> Variant:
        steps, most = Steps(*self.layout), costs.MOST_THREADS
        threads = steps.choose("threads", minimum(round_up(maximum(self._count, 1), WARP), most))
        beside = steps.choose("rows", maximum(as_index(costs.LARGE_BLOCK) // threads, 1))
        steps.need(divisible(threads, WARP), at_most(WARP, threads), at_most(1, beside))
        steps.need(at_most(threads * beside, most))
        if not self.rows.held.reused:  # then `split` has more blocks, and longer runs
            steps.need(
                at_most(2, beside), less(CORES, ceil_div(self.rows.count, beside * self.width) * 2)
            )
        return self._whole_rows("crossed_block", steps, threads, beside)

    def _whole_rows(self, name: str, steps: Steps, threads: Index, beside: Index) -> Variant:
        steps.need(at_most(ceil_div(self._count, threads), 1))

        def apply(copy: Copies) -> None:
            held = self.rows.held
            for loops, turns in self._stages(copy, [*held.inputs, *held.statistics, *held.spread]):
                blocks, *rest = self._tiled(loops, turns, threads, beside)
                loops.innermost([loops.bind(blocks, ParallelType.grid_x), *rest])

        return steps.variant(name, apply).by_batch()

    def split(self) -> Variant:
        """Blocks share a row, and the next launch joins them."""
        steps, rows = Steps(*self.layout), self.rows
        threads, beside = map(as_index, costs.TRANSPOSE_BLOCK)
        size = rows.length * rows.count
        wanted = ceil_div(size, threads * beside * self.width**2 * CORES * costs.BLOCKS_PER_CORE)
        longest = LONGEST_SUM // self.width**2
        share = steps.choose("chunks", minimum(maximum(wanted, 2), longest))
        steps.need(at_most(1, share), at_most(share, longest))

        def apply(copy: Copies) -> None:
            totals = list(map(copy, rows.reductions))
            for loops, turns in self._stages(copy, []):
                if not loops.inner:
                    join_columns(loops.tensor, loops.kept)
                    continue
                blocks, pieces, *rest = self._tiled(loops, turns, threads, beside)
                parts, own = loops.split(pieces, share)
                grid = (
                    loops.bind(blocks, ParallelType.grid_x),
                    loops.bind(parts, ParallelType.grid_y),
                )
                loops.innermost([*grid, own, *rest])
            for total in totals:
                finish_later(total, (threads, _X), *([] if rows.kept else [(beside, _Y)]))
                if rows.spreads_totals:
                    pass_on(total, copy.fusion.outputs)

        return steps.variant("crossed_split", apply).by_batch()

    def _stages(self, copy: Copies, held: list[TensorView]) -> list[tuple[RowLoops, bool]]:
        """With each, whether its vectors run along the reduced axis."""
        written = [x.tensor for x in self.crossing.along_reduced if not x.is_input]
        loaded = [x for x in self.loaded if x not in set(written)]
        turned = [*copy.keep(loaded, MemoryType.local), *map(copy, written)]
        others = (x for x in (*written, *held) if x not in set(loaded))
        stored = [*turned, *copy.keep(others, MemoryType.local)]
        return [(loops, loops.tensor in set(turned)) for loops in self.rows.loops(copy, stored)]

    def _tiled(self, loops: RowLoops, is_turned: bool, threads: Index, beside: Index) -> list[Axis]:
        """The loops over blocks, over the pieces of a row, and then those within a piece."""
        other = loops.of(self.crossing.other)
        outer = [axis for axis in loops.kept if axis not in other]
        vectors, column = loops.split(loops.merge(*outer, *other), self.width)
        blocks, y = loops.split(vectors, beside)
        inner = (axis for axis in loops.inner if axis not in other)
        vectors, element = loops.split(loops.merge(*inner), self.width)
        pieces, x = loops.split(vectors, threads)
        step, lane = (column, element) if is_turned else (element, column)
        kinds = (_Y, _X, ParallelType.unroll, ParallelType.vectorize)
        return [blocks, pieces, *map(loops.bind, (y, x, step, lane), kinds)]
