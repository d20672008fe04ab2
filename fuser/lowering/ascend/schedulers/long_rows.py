"""Rows of several tiles, one at a time, with as much kept between the passes as fits.

A row may be many runs: its groups, or what lies between the changes of an operand or the gaps in
memory. A tile is then a piece of one long run, or a stack of short ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fuser.ir.algebra.conditions import Condition, at_most, less
from fuser.ir.algebra.index import ONE, ZERO, Index, ceil_div, maximum, minimum, round_up
from fuser.ir.fusion.domain import ParallelType
from fuser.ir.fusion.exprs import Elementwise, Gather
from fuser.ir.fusion.graph import expressions_of
from fuser.ir.fusion.values import TensorView
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.chips import BLOCK_BYTES
from fuser.lowering.ascend.schedulers.packing import Packing
from fuser.lowering.ascend.schedulers.tiling import TileSteps, leaves_room, parts_of_each
from fuser.lowering.ascend.schedulers.whole_rows import row_steps, stages_of
from fuser.lowering.ascend.vector.tiles import LANES
from fuser.lowering.cost import LONG_ROW, work_of
from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.lowering.schedule.loops import Axis, Loops
from fuser.lowering.schedule.one_pass import in_one_pass, needs_one_pass
from fuser.lowering.schedule.partials import partial_keeping
from fuser.lowering.schedule.reads import Key, step_along
from fuser.lowering.schedule.rows import RowLoops, Rows
from fuser.lowering.schedule.variant import Copies, Variant

_CHEAP_OPS = {"set", "cast", "neg", "add", "sub", "mul"}
_LANES = ParallelType.vectorize


def long_rows(rows: Rows, layout: Condition) -> list[Variant]:
    return [variant for row in _tilings(rows, layout) for variant in row.ladder()]


def split_rows(rows: Rows, layout: Condition, suffix: str) -> list[Variant]:
    """Too few rows for the cores: they share each row, and the next launch joins them."""
    if rows.has_scan or not rows.reductions:
        return []
    few = (less(rows.count, CORES), less(LONG_ROW, rows.length * rows.group_count * rows.box))
    return [row.split() for row in _tilings(rows, (*layout, *few), suffix)]


def underived_rows(rows: Rows, layout: Condition) -> list[Variant]:
    """For rows beside other work, which needs their reductions as they are."""
    return _Row(rows, layout).ladder(derives=False)


def moved_in_a_row(rows: Rows, layout: Condition) -> list[Variant]:
    """For rows whose elements are needed in other tiles than their own."""
    space = rows.space
    if any(isinstance(expr, Gather) for expr in space.fusion.expressions()):
        return [_Row(rows, layout).held()]
    # Only a shift is cheaper on chip than a second read, and only if no core is left idle.
    is_shift = all(
        step_along(access.offset, space.symbol(key)) is ONE and access.tensor.type.size > 1
        for access in rows.lanes.streams
        if access.is_input and (key := access.innermost(rows.small))
    )
    return [_Row(rows, (*layout, at_most(CORES, rows.count))).held()] if is_shift else []


def held_row(rows: Rows, layout: Condition, suffix: str) -> Variant:
    return _Row(rows, layout, suffix).held()


def any_rows(rows: Rows) -> list[Variant]:
    """The plain variants that take any strides, and empty rows."""
    row = _Row(rows, (), "_strided")
    return [*([row.held()] if rows.held.reused else []), row.stream(derives=False)]


def _tilings(rows: Rows, layout: Condition, suffix: str = "") -> list[_Row]:
    runs = rows.space.runs(rows.inners[0], if_dense=not suffix) if len(rows.inners) == 1 else []
    if not rows.groups and len(runs) < 2:
        return [_Row(rows, layout, suffix)]
    outer = [*rows.groups] if rows.groups else [key for run in runs[:-1] for key in run]
    run = _Row(rows, layout, suffix, outer).run
    in_pieces = _Row(rows, (*layout, at_most(costs.LEAST_PLANE, run)), f"_runs{suffix}", outer)
    if rows.has_scan or (rows.held.is_exchanged and not rows.groups):
        return [in_pieces, _Row(rows, layout, suffix)]
    stacked = len(rows.space.runs(outer, if_dense=not suffix)[-1])
    is_short = less(run, costs.LEAST_SHARE)
    in_stacks = _Row(rows, (*layout, is_short), f"_stacks{suffix}", outer, stacked)
    return [in_stacks, in_pieces]


@dataclass(frozen=True, slots=True)
class _Tile:
    width: Index
    height: Index = ONE  # runs


@dataclass(frozen=True, slots=True)
class _Row:
    rows: Rows
    layout: Condition
    suffix: str = ""
    outer: Sequence[Key] = ()  # the axes that count a row's runs
    stacked: int = 0  # how many of the last of those a tile lies along

    @property
    def _length(self) -> Index:
        return self.rows.length * self.rows.group_count

    @property
    def _cut(self) -> int:
        """How many of the first inner axes count runs."""
        return 0 if self.rows.groups else len(self.outer)

    @property
    def run(self) -> Index:
        rows = self.rows
        return rows.space.size(rows.inners[0][self._cut :]) if self._cut else rows.length

    @property
    def _room(self) -> Index:
        """The elements that a held row takes up."""
        padded = self.rows.space.size(self.outer) * round_up(self.run, BLOCK_BYTES)
        return (padded if self.stacked else self._length) * self.rows.box

    def ladder(self, derives: bool = True) -> list[Variant]:
        held = self.rows.held
        has_terms = at_most(1, self.rows.length), at_most(1, self.rows.group_count)
        stream = replace(self, layout=(*self.layout, *has_terms)).stream(derives)
        if needs_one_pass(self.rows) if derives else not held.reused:
            return [stream]
        if held.is_exchanged or self.rows.has_scan or (self.rows.groups and not self.stacked):
            return [self.held(), stream]
        wide = [self.widened("wide", 1)] if set(held.widened) != set(held.inputs) else []
        if self.stacked:
            return [*wide, self.held(), stream]
        pair = self.widened("pair", 2)
        # A pair waits at each swap, which costs more than cheap work that copies hide.
        is_busy = _is_costly(held.widened) or _passes(self.rows) >= costs.BUSY_PASSES
        return [*wide, *((pair, self.held()) if is_busy else (self.held(), pair)), stream]

    def widened(self, name: str, cores: int) -> Variant:
        """Keeps what is needed again, so that nothing is computed twice."""
        held, steps = self.rows.held, row_steps(self.rows, self.layout)
        length = ceil_div(self._room, cores)
        steps.need(at_most(costs.LEAST_PLANE, self._length))
        steps.need(at_most(cores, CORES), leaves_room(length * held.widened_bytes))
        share, tile = self._pieces(steps, cores)
        size = tile.width * tile.height * self.rows.box
        steps.need(at_most(length, size * costs.TILES_OF_A_HELD_ROW * cores))
        apply = lambda copy: self._apply(copy, share, tile, held.widened, cores)  # noqa: E731
        return steps.variant(name + self.suffix, apply, index64=True)

    def held(self) -> Variant:
        """Keeps the inputs, in their own types."""
        steps, held = row_steps(self.rows, self.layout), self.rows.held.inputs
        steps.need(leaves_room(self._room * sum(tensor.type.size for tensor in held)))
        if self.rows.held.is_exchanged:  # which tells a gather that it may read the held row
            steps.need(*(at_most(self.rows.space.size(x), BUFFER_BYTES) for x in self.rows.inners))
        share, tile = self._pieces(steps)
        apply = lambda copy: self._apply(copy, share, tile, held)  # noqa: E731
        return steps.variant("held" + self.suffix, apply, index64=True)

    def stream(self, derives: bool) -> Variant:
        """Reads a row again for each pass."""
        share, tile = self._pieces(steps := row_steps(self.rows, self.layout), is_held=False)

        def apply(copy: Copies) -> None:
            row, copy = self._in_one_pass(copy) if derives else (self, copy)
            row._apply(copy, share, tile)

        return steps.variant("stream" + self.suffix, apply, index64=True)

    def split(self) -> Variant:
        """The cores take parts of all the rows in turn. Then each joins the parts of every row."""
        rows, steps = self.rows, row_steps(self.rows, self.layout)
        most = ceil_div(self._length, parts := steps.choose("parts", parts_of_each(rows.count)))
        tile = self._tile(steps, ceil_div(self._length * rows.count, CORES), most)
        outer = list(self.outer)
        down = [outer.pop() for _ in range(self.stacked)]
        tiles = rows.space.size(outer) * ceil_div(rows.space.size(down), tile.height)
        if not rows.groups:
            tiles *= ceil_div(self.run, tile.width)
        counts = {length: ceil_div(length, tile.width) for length in rows.lengths_of_totals}
        shares, most = {}, ZERO
        for number, (length, count) in enumerate((counts or {ONE: tiles}).items()):
            size = tile.width * tile.height
            shares[length] = share = steps.share(
                f"core_tiles{number or ''}", count, size, sharers=parts
            )
            steps.need(at_most(1, parts), at_most(ceil_div(ceil_div(count, share), parts), 1))
            most = maximum(most, ceil_div(count, share))
        cores = steps.cores(rows.count * most)

        def apply(copy: Copies) -> None:
            row, copy = self._in_one_pass(copy)
            row._apply_split(copy, tile, shares, parts, cores)

        return steps.variant("split" + self.suffix, apply, index64=True).by_batch()

    def _in_one_pass(self, copy: Copies) -> tuple[_Row, Copies]:
        """Only the number of the `outer` axes counts from here on. No row is empty."""
        rows, copy = in_one_pass(self.rows, copy, may_be_empty=False)
        return replace(self, rows=rows), copy

    def _pieces(
        self, steps: TileSteps, cores: int = 1, is_held: bool = True
    ) -> tuple[Index, _Tile]:
        """Also the rows that `cores` cores take together."""
        whole = ceil_div(self._length, cores)
        share = steps.share("core_rows", self.rows.count, whole, sharers=CORES // cores)
        if self.rows.space.hardware.is_batch_invariant:
            return share, self._fixed_tile(steps, costs.FIXED_COLUMNS // (1 + is_held))
        return share, self._tile(steps, share * whole, whole if cores > 1 else None)

    def _fixed_tile(self, steps: TileSteps, elements: int) -> _Tile:
        if not self.stacked:
            return _Tile(steps.fixed_columns(self.run, elements, LANES))
        width, runs = steps.whole_rows(self.run), self.rows.space.size(self.outer[-self.stacked :])
        most = ceil_div(elements, width * self.rows.box)
        return _Tile(width, steps.rows(minimum(runs, most), width))

    def _tile(self, steps: TileSteps, work: Index, most: Index | None) -> _Tile:
        """`most` is the elements of a row that a core takes, if not all."""
        if not self.stacked:
            length = minimum(self.run, most) if most and not self.rows.groups else self.run
            return _Tile(steps.columns(length, work, step=LANES))
        width, runs = steps.whole_rows(self.run), self.rows.space.size(self.outer[-self.stacked :])
        runs = minimum(runs, ceil_div(most, self.run)) if most else runs
        return _Tile(width, steps.rows(runs, width, work))

    def _stages(self, copy: Copies, held: Sequence[TensorView]) -> list[tuple[RowLoops, Packing]]:
        rows, in_group = self.rows, None
        if rows.groups and self.stacked:
            # What a later pass computes again would be stored for the whole row.
            later = expressions_of([x for x in rows.held.widened if x not in set(held)], set(held))
            again = {result for expr in later for result in expr.results}
            of_groups = (x for x in rows.space.sweeps if x not in set(rows.reductions))
            in_group = [*(x for x in rows.held.in_group if x not in again), *of_groups]
        elif rows.groups:
            in_group = []
        return list(stages_of(rows, copy, held, in_group))

    def _tiled(self, loops: RowLoops, packing: Packing, tile: _Tile) -> list[Axis]:
        """The loops `[tiles, those within a group, a tile's rows, its columns]`."""
        outer = [*loops.groups, *loops.inner[: self._cut]]
        pieces, columns = loops.split(loops.merge(*loops.inner[self._cut :]), tile.width)
        stacks = down = None
        if self.stacked:
            stacks, down = loops.split(loops.merge(*outer[-self.stacked :]), tile.height)
            del outer[-self.stacked :]
        tiles = loops.merge(*outer, stacks)
        if not self.rows.groups:
            tiles, pieces = loops.merge(tiles, pieces), None
        return [tiles, pieces, loops.bind(down, _LANES), packing.columns(loops, columns)]

    def _apply(
        self,
        copy: Copies,
        share: Index,
        tile: _Tile,
        held: Sequence[TensorView] = (),
        cores: int = 1,
    ) -> None:
        for loops, packing in self._stages(copy, held):
            tiles, pieces, *lanes = self._tiled(loops, packing, tile)
            tiles, rank = loops.split(tiles, cores) if cores > 1 else (tiles, None)
            core, own = loops.split(loops.merge(*loops.kept), share)
            loops.innermost([loops.bind(core, ParallelType.core), own, tiles, pieces])
            loops.innermost([loops.bind(rank, ParallelType.cluster), *lanes])

    def _apply_split(
        self, copy: Copies, tile: _Tile, shares: Mapping[Index, Index], parts: Index, cores: Index
    ) -> None:
        totals = set(map(copy, self.rows.reductions))
        for loops, packing in self._stages(copy, self.rows.held.spread):
            tiles, pieces, *lanes = self._tiled(loops, packing, tile)
            stage: Loops = loops
            share = shares.get(loops.size(loops.inner)) or next(iter(shares.values()))
            all_parts, own = loops.split(tiles, share)
            part = all_parts
            if loops.tensor in totals:
                stage, (part,) = partial_keeping(loops, [all_parts])
            if part is not None:
                turns, core = stage.split(stage.merge(*loops.kept, part), cores)
                stage.innermost([turns, stage.bind(core, ParallelType.core), own, pieces, *lanes])
            if stage is not loops or part is None:
                once, all_parts = loops.split(all_parts, parts)
                loops.innermost([once])
                loops.nest((loops.merge(*loops.kept), _LANES), (all_parts, _LANES))


def _passes(rows: Rows) -> int:
    """Roughly, that the elementwise ops make over a row."""
    space = rows.space
    ranks = {tensor: len(space.axes.keys(tensor.domain.axes)) for tensor in space.fusion.tensors()}
    most = max(ranks.values())
    whole = (tensor.definition for tensor, rank in ranks.items() if rank == most)
    return sum(work_of(expr) for expr in whole if isinstance(expr, Elementwise))


def _is_costly(rows: Sequence[TensorView]) -> bool:
    """Whether it takes more than a pass an op to compute these again."""
    whole = (e for e in expressions_of(rows) if any(e.result.extents == t.extents for t in rows))
    ops = (expr.op.name for expr in whole if isinstance(expr, Elementwise))
    return not _CHEAP_OPS.issuperset(ops)
