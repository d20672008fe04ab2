"""Reductions down the columns: the kept axis is the contiguous one, so a tile's rows are what is
reduced. The other kept axes make a batch of such matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fuser.ir.algebra.conditions import Condition, at_most, less
from fuser.ir.algebra.index import ONE, Index, ceil_div, maximum, minimum, round_up
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.chips import BLOCK_BYTES
from fuser.lowering.ascend.schedulers.bands import bands
from fuser.lowering.ascend.schedulers.joins import Join
from fuser.lowering.ascend.schedulers.tiling import TileSteps, leaves_room, parts_of_each
from fuser.lowering.ascend.schedulers.turned import when_turned
from fuser.lowering.ascend.schedulers.whole_rows import row_step, row_steps
from fuser.lowering.ascend.vector.tiles import LANES
from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.lowering.schedule.loops import Axis, Loops
from fuser.lowering.schedule.one_pass import has_waiting_sums, in_one_pass, needs_one_pass
from fuser.lowering.schedule.partials import partial_keeping, pass_on
from fuser.lowering.schedule.reads import Key
from fuser.lowering.schedule.rows import RowLoops, Rows
from fuser.lowering.schedule.variant import Copies, Variant

_LANES = ParallelType.vectorize


def column_tiles(rows: Rows, layout: Condition) -> list[Variant]:
    dense = rows.dense_run(rows.kept)
    *outer, across = rows.space.runs(dense, if_dense=True)
    matrix = _Matrix(rows, layout, "", len(across))
    if rows.space.hardware.is_batch_invariant:
        return matrix.in_fixed_order()
    count, depth, length = matrix.sizes
    few_rows = []
    if matrix.has_batch and len(rows.inners) == 1 and not rows.held.is_exchanged:
        is_few = at_most(depth, 2 * costs.ROWS_FOR_A_TREE), less(depth * CORES, count)
        is_small = (*is_few, less(depth * length, costs.LEAST_SHARE))
        few_rows = bands(rows, (*layout, *is_small), across)
    held = [matrix.held()] if rows.held.reused else []
    held += [] if needs_one_pass(rows) else [matrix.held_in_pieces()]
    strided = replace(matrix, layout=(), suffix="_strided")
    # Where an operand changes every few columns, it is better stretched than the tiles cut.
    is_short = less(length, matrix.least_width)
    wider = _Matrix(rows, (*layout, is_short), "_wide", len(dense)).streamed() if outer else []
    return [*wider, *few_rows, *held, *matrix.turned(), *matrix.streamed(), *strided.streamed()]


def short_runs(rows: Rows, layout: Condition) -> list[Variant]:
    """For rows that are many short runs of memory, with the kept axis just outside those."""
    if not (run := rows.run_within_columns()):
        return []
    short = (*layout, *rows.has_short_runs(run, costs.RUN_BYTES))
    return [_Matrix(rows, short, "_columns", len(rows.dense_run(rows.kept)), len(run)).split()]


def crossed_totals(rows: Rows, layout: Condition) -> list[Variant]:
    """Totals beside a transpose. Tiles of two axes give a result for each column first."""
    if (
        rows.kept
        or not (crossing := rows.crossing)
        or rows.inners[0][-len(crossing.reduced) - 1] != crossing.other[-1]
    ):
        return []
    long = (at_most(BLOCK_BYTES, rows.space.size(run)) for run in crossing[:2])
    return [_Matrix(rows, (*layout, *long), "_crossed", 0, len(crossing.reduced)).split()]


@dataclass(frozen=True, slots=True)
class _Matrix:
    rows: Rows
    layout: Condition
    suffix: str
    across: int  # how many of the last kept axes are columns
    within: int = 0  # and of the last reduced ones, until a later launch
    is_turned: bool = False  # a few columns are the rows of a tile

    @property
    def has_batch(self) -> bool:
        return len(self.rows.kept) > self.across

    @property
    def _widths(self) -> tuple[Index, Index]:
        """The results that a matrix gives, and the columns of each."""
        size, inner = self.rows.space.size, self.rows.inners[0] if self.rows.inners else []
        return size(self.rows.kept[-self.across :]), size(inner[len(inner) - self.within :])

    @property
    def sizes(self) -> tuple[Index, Index, Index]:
        """How many matrices, and the rows and the columns of one."""
        size, (results, each) = self.rows.space.size, self._widths
        return size(self.rows.kept[: -self.across]), size(self._down), results * each

    def _stages(self, copy: Copies, held: Sequence[TensorView] = ()) -> Iterator[RowLoops]:
        own = self.rows.held
        tensors = [*held, *own.in_group, *own.statistics]
        for loops in self.rows.loops(copy, copy.keep(tensors, MemoryType.local)):
            loops.write_out()
            yield loops

    def _tile(
        self, loops: Loops, columns: Axis, rows: Axis, width: Index, height: Index
    ) -> list[Axis]:
        """Returns the loops over the tiles: across, and down."""
        (across, columns), (down, rows) = loops.split(columns, width), loops.split(rows, height)
        lanes = [columns, rows] if self.is_turned else [rows, columns]
        return [across, down, *(loops.bind(axis, _LANES) for axis in lanes)]

    @property
    def _derives(self) -> bool:
        return self.suffix != "_strided" and has_waiting_sums(self.rows)

    @property
    def _least_rows(self) -> Index:
        """Of a streamed tile. Each costs some instructions on one row, and a pair's take many."""
        least = max(costs.ROWS_FOR_A_TREE * (1 + self._derives), self._row_step)
        return minimum(round_up(maximum(self.sizes[1], 1), self._row_step), least)

    @property
    def _row_step(self) -> int:
        return 1 if self.suffix == "_strided" else row_step(self.rows, self._down)

    @property
    def _down(self) -> list[Key]:
        inner = self.rows.inners[0] if self.rows.inners else []
        return inner[: len(inner) - self.within]

    @property
    def _sheets(self) -> int:
        """How many of the first reduced axes count matrices, of which a turned tile has one."""
        runs = self.rows.space.runs(self._down) if self._row_step > 1 else []
        return sum(map(len, runs[:-1]))

    def _in_one_pass(self, copy: Copies) -> tuple[_Matrix, Copies]:
        rows, copy = in_one_pass(self.rows, copy) if self._derives else (self.rows, copy)
        return replace(self, rows=rows), copy

    def streamed(self) -> list[Variant]:
        return [self.split(), self._in_turn() if self.has_batch else self._strips()]

    def _strips(self) -> Variant:
        """Each core takes a strip of the columns."""
        steps, (_, depth, length) = row_steps(self.rows, self.layout), self.sizes
        share = steps.share("core_columns", length, depth, costs.COLUMN_STEP // 8)
        width = steps.columns(share, share * depth, self._least_rows)
        height = steps.rows(depth, width, step=self._row_step)

        def apply(copy: Copies) -> None:
            matrix, copy = self._in_one_pass(copy)
            for loops in matrix._stages(copy):
                core, columns = loops.split(loops.merge(*loops.kept), share)
                tile = self._tile(loops, columns, loops.merge(*loops.inner), width, height)
                loops.innermost([loops.bind(core, ParallelType.core), *tile])

        return steps.variant("columns" + self.suffix, apply, index64=True)

    @property
    def least_width(self) -> int:
        tensors = self.rows.lanes.streamed or self.rows.stages
        return costs.RUN_BYTES // min(tensor.type.size for tensor in tensors)

    def held(self) -> Variant:
        """Few rows fit in one tile, which stays for all the passes."""
        steps, (_, depth, _) = row_steps(self.rows, self.layout), self.sizes
        steps.need(at_most(1, depth), at_most(depth * self.least_width, BUFFER_BYTES))
        width = self._width(steps, height := steps.whole_columns(depth), self.least_width)
        return self._by_turns("held", steps, width, height, self.rows.held.reused)

    def held_in_pieces(self) -> Variant:
        """A strip is several tiles, and only its inputs stay."""
        steps, (count, depth, length) = row_steps(self.rows, self.layout), self.sizes
        held, least = self.rows.held.inputs, self.least_width
        steps.need(*self._holds_a_strip)
        steps.need(at_most(CORES // 2, count * ceil_div(length, least)))
        width = self._width(steps, minimum(depth, 2 * costs.ROWS_FOR_A_TREE), least)
        height = steps.rows(depth, width, self._work)
        return self._by_turns("held_pieces", steps, width, height, held)

    @property
    def _holds_a_strip(self) -> Condition:
        depth, sizes = self.sizes[1], sum(tensor.type.size for tensor in self.rows.held.inputs)
        return at_most(1, depth), leaves_room(depth * self.least_width * self.rows.box * sizes)

    def in_fixed_order(self) -> list[Variant]:
        """For batch invariance: a tile's height follows from the depth alone."""

        def variant(name: str, held: Sequence[TensorView]) -> Variant:
            steps = row_steps(self.rows, (*self.layout, *(self._holds_a_strip if held else ())))
            height = steps.fixed_rows(self.sizes[1], self._row_step)
            return self._by_turns(name, steps, self._width(steps, height), height, held)

        held = () if needs_one_pass(self.rows) else self.rows.held.inputs
        return [*([variant("held_pieces", held)] if held else []), variant("batches", ())]

    def _in_turn(self) -> Variant:
        steps, (_, depth, _) = row_steps(self.rows, self.layout), self.sizes
        width = self._width(steps, self._least_rows)
        return self._by_turns(
            "batches", steps, width, steps.rows(depth, width, self._work, self._row_step)
        )

    @property
    def _work(self) -> Index:
        count, depth, length = self.sizes
        return ceil_div(count * depth * length, CORES)

    def _width(self, steps: TileSteps, rows: Index, step: int = BLOCK_BYTES) -> Index:
        """Few matrices are cut into a strip for each core."""
        count, _, length = self.sizes
        share = ceil_div(length, ceil_div(CORES, maximum(count, 1)))
        return steps.columns(share, self._work, rows, step)

    def _by_turns(
        self,
        name: str,
        steps: TileSteps,
        width: Index,
        height: Index,
        held: Sequence[TensorView] = (),
    ) -> Variant:
        """The cores take strips of all the matrices in turn."""
        count, _, length = self.sizes
        cores = steps.cores(count * ceil_div(length, width))

        def apply(copy: Copies) -> None:
            matrix, copy = (self, copy) if held else self._in_one_pass(copy)
            for loops in matrix._stages(copy, held):
                columns, rows = loops.merge(*loops.kept[-self.across :]), loops.merge(*loops.inner)
                across, *tile = self._tile(loops, columns, rows, width, height)
                strips = loops.merge(loops.merge(*loops.kept[: -self.across]), across)
                turns, core = loops.split(strips, cores)
                loops.innermost([turns, loops.bind(core, ParallelType.core), *tile])

        return steps.variant(name + self.suffix, apply, index64=True)

    def turned(self) -> list[Variant]:
        rows = self.rows
        is_plain = len(rows.inners) == 1 and not self.has_batch and not rows.has_small_axes
        when = when_turned(rows.space, rows.inners[0], rows.kept) if is_plain else None
        if when is None:
            return []
        steps, (count, depth, length) = row_steps(rows, when), self.sizes
        share = steps.share("core_rows", depth, length, LANES)
        height = steps.columns(share, self._work, length, LANES)
        split = _Split(share, length, height, None)
        join = Join.of(steps, ceil_div(depth, share), count, ONE)  # one strip

        def apply(copy: Copies) -> None:
            matrix, copy = replace(self, is_turned=True)._in_one_pass(copy)
            matrix._apply_split(copy, split, join)

        return [steps.variant("split_turned", apply, index64=True)]

    def split(self) -> Variant:
        """The cores share the rows, and a later launch adds up what each has.

        Unless that is done once and stored, each core adds up all the partial results."""
        steps, (count, depth, length) = row_steps(self.rows, self.layout), self.sizes
        if not self.within:
            # Narrow strips copy badly, and with many rows the partial results hardly count.
            widest = minimum(
                maximum(depth * 16, CORES * costs.COLUMN_STEP), CORES * costs.COLUMN_STEP * 4
            )
            steps.need(
                less(length * count, widest), at_most(CORES * 4, depth), less(count * 2, CORES + 2)
            )
        joins_once = not self.rows.held.spread or self.within or self._derives
        width = steps.columns(length, self._work, self._least_rows)
        sheets = self._sheets if joins_once else 0
        stack = self.rows.space.size(self._down[:sheets])
        depth = self.rows.space.size(self._down[sheets:])
        strips = count * stack * ceil_div(length, width)
        parts = steps.choose("parts", parts_of_each(strips)) if joins_once else CORES
        share = steps.share("core_rows", depth, length * count, sharers=parts)
        height = steps.rows(share, width, self._work, self._row_step)
        cores = steps.cores(strips * ceil_div(depth, share)) if joins_once else None
        join = self._join(steps, stack * ceil_div(depth, share)) if joins_once else None

        def apply(copy: Copies) -> None:
            matrix, copy = self._in_one_pass(copy)
            matrix._apply_split(copy, _Split(share, width, height, cores, sheets), join)

        return steps.variant("split" + self.suffix, apply, index64=True).by_batch()

    def _join(self, steps: TileSteps, parts: Index) -> Join:
        count, _, length = self.sizes
        if not self.rows.kept:
            return Join.of(steps, ceil_div(parts * length, costs.PARTIALS_STRIP), ONE, ONE)
        return Join.of(steps, parts, count, *self._widths)

    def _apply_split(self, copy: Copies, split: _Split, join: Join | None) -> None:
        totals, is_needed = set(map(copy, self.rows.reductions)), self.rows.spreads_totals
        stages = self.rows.loops(copy) if self.within else self._stages(copy)
        for loops in stages:
            batch, across = loops.kept[: -self.across], loops.kept[-self.across :]
            if not loops.inner and join:
                join.schedule(loops.tensor, batch, across)
                continue
            down = len(loops.inner) - self.within
            parts, own = loops.split(loops.merge(*loops.inner[split.sheets : down]), split.share)
            parts = loops.merge(*loops.inner[: split.sheets], parts)
            side = loops.merge(*loops.inner[down:])
            if loops.tensor not in totals:
                self._in_parts(loops, loops, parts, own, side, split)
                continue
            partial, (part, partial_side) = partial_keeping(loops, [parts, side])
            self._in_parts(partial, loops, part, own, partial_side, split)
            if join:
                join.schedule(loops.tensor, batch, across, parts, side)
            else:
                self._in_parts(loops, loops, None, parts, None, split)
        for total in totals if is_needed and join else ():
            pass_on(total, copy.fusion.outputs)

    def _in_parts(
        self, stage: Loops, roles: RowLoops, part: Axis, rows: Axis, side: Axis, split: _Split
    ) -> None:
        columns = stage.merge(*roles.kept[-self.across :], side)
        across, *tile = self._tile(stage, columns, rows, split.width, split.height)
        batch = stage.merge(*roles.kept[: -self.across])
        if split.cores:
            batch, part = stage.split(stage.merge(stage.merge(batch, part), across), split.cores)
            across = None
        stage.innermost([batch, across, stage.bind(part, ParallelType.core), *tile])


@dataclass(frozen=True, slots=True)
class _Split:
    share: Index  # the rows of a part
    width: Index
    height: Index
    cores: Index | None  # that take the parts of all strips in turn; else each has one of each
    sheets: int = 0  # the first reduced axes, which count further parts
