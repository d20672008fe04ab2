"""Rows that are short enough to go several to a tile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fuser.ir.algebra.conditions import Condition, at_most, divisible, less
from fuser.ir.algebra.index import Index, ceil_div, round_up
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.ir.fusion.exprs import Elementwise
from fuser.ir.fusion.graph import expressions_of
from fuser.ir.fusion.lowered import Put
from fuser.ir.fusion.values import TensorView, Value, tensors_in
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.chips import BLOCK_BYTES
from fuser.lowering.ascend.schedulers.groups import View, find_views
from fuser.lowering.ascend.schedulers.packing import Packing, pack
from fuser.lowering.ascend.schedulers.tiling import TileSteps
from fuser.lowering.ascend.vector.scans import LONGEST_UNCUT
from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.lowering.schedule.elements import Elements
from fuser.lowering.schedule.loops import Axis
from fuser.lowering.schedule.reads import Key
from fuser.lowering.schedule.rows import RowLoops, Rows
from fuser.lowering.schedule.variant import Copies, Variant

_LANES = ParallelType.vectorize


def whole_rows(rows: Rows, layout: Condition, name: str) -> list[Variant]:
    """The rows of a tile are evenly apart in memory if they lie along one run of the kept axes."""
    if rows.groups:
        return [_with_groups(rows, layout, name)]
    runs = rows.space.runs(rows.kept)
    in_planes = [
        _in_planes(rows, layout, name + suffix, run)
        for suffix, run in zip(
            ("_planes", "_across"), runs[::-1] if len(runs) > 1 else (), strict=False
        )
    ]
    return [*in_planes, merged_rows(rows, layout, name)]


def sharing_a_tile(rows: Rows) -> Condition:
    """With batch invariance, the length decides this, and not the room that a batch leaves."""
    if not rows.space.hardware.is_batch_invariant:
        return ()
    length = rows.length * rows.group_count
    uncut = [at_most(rows.length, LONGEST_UNCUT)] if rows.has_scan else []
    return at_most(length * rows.box, costs.FIXED_COLUMNS), *uncut


def across_planes(rows: Rows, layout: Condition) -> Variant:
    """For rows along at least two runs, of which the last is too short to fill a tile."""
    *_, down, last = rows.space.runs(rows.kept)
    is_small = less(_padded(rows, last), costs.LEAST_PLANE_OF_ROWS)
    return _in_planes(rows, (*layout, is_small), "rows_across", down)


def _padded(rows: Rows, down: Sequence[Key]) -> Index:
    return rows.space.size(down) * round_up(rows.length, BLOCK_BYTES) * rows.box


def stages_of(
    rows: Rows,
    copy: Copies,
    held: Sequence[TensorView],
    in_group: Sequence[TensorView] | None = None,
) -> Iterator[tuple[RowLoops, Packing]]:
    in_group = rows.held.in_group if in_group is None else in_group
    stored = copy.keep(
        [*held, *in_group, *rows.held.statistics, *rows.scanned, *rows.read_across],
        MemoryType.local,
    )
    # A packed copy of what several passes need would hold a row that is meant to be streamed.
    besides = frozenset() if held else in_several_passes(rows)
    packing = pack(rows.space, rows.lanes, rows.small, copy, besides)
    return ((loops, packing) for loops in rows.loops(copy, [*stored, *packing.stored]))


def in_several_passes(rows: Rows) -> frozenset[Value]:
    """The inputs behind what is reused, and the outputs that are read again."""
    if not (reused := rows.held.reused):
        return frozenset()
    fusion = rows.space.fusion
    sources = (x for expr in expressions_of(reused) for x in expr.operands)
    return frozenset([*reused, *sources, *fusion.uses().keys() & fusion.outputs])


def row_steps(rows: Rows, layout: Condition) -> TileSteps:
    return TileSteps(rows.space.fusion, rows.lanes, layout, rows.box)


def row_step(rows: Rows, down: Sequence[Key]) -> int:
    """If a large tensor runs along `down`, a tile needs enough rows to make a run of a copy."""
    axes = {key for keys in (rows.kept, *rows.inners[:1]) for key in keys}
    whole = (access for access in rows.space.accesses if access.steps.keys() >= axes)
    sizes = [a.tensor.type.size for a in whole if a.innermost(rows.small) in down[-1:]]
    return costs.RUN_BYTES // min(sizes) if sizes else 1


def _held(rows: Rows) -> list[TensorView]:
    return rows.held.inputs if rows.held.is_exchanged else rows.held.reused


def _columns(loops: RowLoops, packing: Packing, width: Index) -> tuple[Axis, Axis]:
    once, columns = loops.split(loops.merge(*loops.inner), width)
    return once, packing.columns(loops, columns)


def merged_rows(rows: Rows, layout: Condition, name: str) -> Variant:
    steps = row_steps(rows, layout)
    width = steps.whole_rows(rows.length)
    share = steps.share("core_rows", rows.count, width)
    height = steps.rows(share, width) if rows.kept else share

    def apply(copy: Copies) -> None:
        for loops, packing in stages_of(rows, copy, _held(rows)):
            once, columns = _columns(loops, packing, width)
            core, own = loops.split(loops.merge(*loops.kept), share)
            tiles, down = loops.split(own, height)
            loops.innermost([loops.bind(core, ParallelType.core), tiles, loops.bind(down, _LANES)])
            loops.innermost([once, columns])

    return steps.variant(name, apply, index64=True)


def _in_planes(rows: Rows, layout: Condition, name: str, down: Sequence[Key]) -> Variant:
    """A tile lies along the axes `down`, and has all of the kept axes after those."""
    size, steps = rows.space.size, row_steps(rows, layout)
    after = rows.kept[rows.kept.index(down[-1]) + 1 :]
    before = rows.kept[: rows.kept.index(down[0])]
    steps.need(at_most(1, rows.count), at_most(1, size(after)))
    if not after:
        steps.need(at_most(costs.LEAST_PLANE_OF_ROWS, _padded(rows, down)))
    width = steps.whole_rows(rows.length)
    steps.need(at_most(width * size(after), BUFFER_BYTES))
    work = ceil_div(rows.count * width, CORES)
    height, cores = steps.rows_in_turn(size(down), width, size(before), work, each=size(after))
    shared = _operands_along(rows, [*before, *down], after) if after else []
    loaded, written = _with_gaps(rows, down[-1], after[0]) if after else ([], [])
    stored = [_stored_for(output) for output in written]

    def apply(copy: Copies) -> None:
        for loops, packing in stages_of(rows, copy, [*_held(rows), *shared, *loaded, *stored]):
            once, columns = _columns(loops, packing, width)
            tiles, own = loops.split(loops.merge(*loops.of(down)), height)
            turns, core = loops.split(loops.merge(loops.merge(*loops.of(before)), tiles), cores)
            is_copy = loops.tensor in {*map(copy, written)} or copy.origin(loops.tensor) in {
                *loaded
            }
            outer, own = (own, None) if is_copy else (None, own)
            own = loops.merge(own, loops.merge(*loops.of(after)))
            loops.innermost([turns, loops.bind(core, ParallelType.core), outer])
            loops.innermost([loops.bind(own, _LANES), once, columns])

    return steps.variant(name, apply, index64=True)


def _with_gaps(rows: Rows, outer: Key, inner: Key) -> tuple[list[TensorView], list[TensorView]]:
    """What is read, and what is written, with gaps between its planes, as some heads of each token
    are. It is copied a plane at a time, since the rows of a copy must be evenly apart."""
    space, kept = rows.space, set(rows.kept)
    whole = (each for each in rows.lanes.streams if each.steps.keys() >= kept)
    uneven = [each for each in whole if not space.merges(each.dense, outer, inner)]
    carriers = (Elements(space).carrier(each) for each in uneven if each.is_input)
    loaded = [x for x in dict.fromkeys(carriers) if x is not None and x not in space.fusion.outputs]
    return loaded, [each.tensor for each in uneven if not each.is_input]


def _stored_for(output: TensorView) -> TensorView:
    expr = output.definition
    return tensors_in(expr.operands)[0] if isinstance(expr, Put) else output


def _operands_along(rows: Rows, *choices: Sequence[Key]) -> list[TensorView]:
    """What meets all the rows, but has only one of the `choices` of their axes."""
    space, kept = rows.space, set(rows.kept)
    inner = {key for keys in rows.inners for key in keys}

    def is_wanted(x: TensorView) -> bool:
        own = set(space.keys(x))
        is_in_place = space.moved(x) <= rows.small and own - kept - rows.small <= inner
        return is_in_place and own & kept in map(set, choices)

    whole = (t.definition for t in space.fusion.tensors() if kept <= set(space.keys(t)))
    operands = (x for expr in whole if isinstance(expr, Elementwise) for x in expr.operands)
    return list(filter(is_wanted, tensors_in(dict.fromkeys(operands))))


def _with_groups(rows: Rows, layout: Condition, name: str) -> Variant:
    """Only groups of whole blocks lie alike in both views."""
    steps, width = row_steps(rows, layout), rows.group_count * rows.length
    steps.need(at_most(1, rows.group_count), at_most(1, rows.length), at_most(width, BUFFER_BYTES))
    steps.need(*(divisible(rows.space.size(inner), BLOCK_BYTES) for inner in rows.inners))
    share = steps.share("core_rows", rows.count, width)
    height = steps.rows(share, width)

    def apply(copy: Copies) -> None:
        views, bridges = find_views(rows)
        in_groups = {tensor.number for tensor, view in views.items() if view is View.GROUPS}
        for loops, packing in stages_of(rows, copy, [*rows.held.reused, *bridges]):
            is_in_groups = copy.origin(loops.tensor).number in in_groups
            beside, within = (loops.groups, []) if is_in_groups else ([], loops.groups)
            columns = packing.columns(loops, loops.merge(*within, *loops.inner))
            core, own = loops.split(loops.merge(*loops.kept), share)
            tiles, down = loops.split(own, height)
            down = loops.merge(down, *beside)
            loops.innermost([loops.bind(core, ParallelType.core), tiles])
            loops.nest((down, _LANES), (columns, _LANES))

    return steps.variant(name, apply, index64=True)
