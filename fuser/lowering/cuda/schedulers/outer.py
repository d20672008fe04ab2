"""Reductions and normalisations across rows: vectors run along the kept axis, and the threads of
a block and then several blocks share the reduced one.

Where the kept axis alone makes poor vectors, a short reduced axis joins it as *columns*: the
channels of a group, or as many rows of an odd width as make whole vectors. They are added last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuser.ir.algebra.conditions import Condition, at_most, equal
from fuser.ir.algebra.index import Index, as_index, ceil_div, ceil_pow2, maximum, minimum
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.ir.fusion.graph import expressions_of
from fuser.ir.fusion.values import TensorView
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.cuda.schedulers.crossed import crossed
from fuser.lowering.cuda.schedulers.joins import join_columns
from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.lowering.schedule.loops import Axis, Loops
from fuser.lowering.schedule.one_pass import in_one_pass
from fuser.lowering.schedule.partials import LONGEST_SUM, partial_keeping, pass_on
from fuser.lowering.schedule.rows import RowLoops, Rows, find_rows
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.variant import Copies, Declined, Steps, Variant

_X, _Y = ParallelType.block_x, ParallelType.block_y
_SHORTEST_LOOP, _LONGEST_LOOP = 4, LONGEST_SUM // costs.UNROLL
_ROWS_A_PARTIAL = 80  # at least, for a row of partial results to add little to the traffic


def outer(space: Space) -> list[Variant] | Declined:
    rows = find_rows(space)
    if isinstance(rows, Declined):
        return rows
    if rows.is_inner:
        return Declined("the contiguous axis is reduced")
    width = rows.lanes.width
    vectors = _Columns(rows, width, rows.lanes.aligned_rows(width))
    scalars = _Columns(rows, 1, (), "_strided")
    # Of a dense matrix, this many rows together are whole vectors.
    fold = width // math.gcd(width, rows.count.constant or 1)
    folded = _Columns(rows, width, rows.lanes.dense(width), "_folded", fold)
    can_fold = fold > 1 and len(space.runs(rows.kept)) == 1 and rows.is_matrix
    is_reused = bool(rows.held.reused)
    table = (
        (vectors.held, is_reused),
        (vectors.shared, is_reused),
        (vectors.split, True),
        (vectors.columns, True),
        (lambda: vectors.columns(costs.UNROLL // 2).for_large_tensors(), True),
        (scalars.held, is_reused),
        (scalars.shared, is_reused),
        (folded.split, can_fold),
        (scalars.split, True),
        (scalars.columns, True),
        (scalars.any, True),
    )
    return [*crossed(rows), *(make() for make, is_offered in table if is_offered)]


def short_runs(rows: Rows) -> list[Variant]:
    """For rows that are many short runs of memory, with the kept axis just outside those."""
    if not (run := rows.run_within_columns()):
        return []
    lanes = rows.lanes_along([*rows.kept[-1:], *run])
    layout = (*rows.has_short_runs(run, costs.SHORT_RUN_BYTES), *lanes.aligned_rows(lanes.width))
    return [_Columns(rows, lanes.width, layout, "_columns", within=len(run)).split()]


@dataclass(frozen=True, slots=True)
class _Block:
    across: Index
    down: Index
    unroll: int = costs.UNROLL


@dataclass(frozen=True, slots=True)
class _Columns:
    rows: Rows
    width: int
    layout: Condition
    suffix: str = ""
    fold: int = 1  # rows that lie side by side as columns
    within: int = 0  # the last reduced axes, that lie within the columns

    @property
    def _joined(self) -> Index:
        """The reduced elements that each kept one has among the columns."""
        keys = self.rows.inners[0][-self.within :] if self.within else []
        return self.rows.space.size(keys) * self.fold

    @property
    def _vectors(self) -> Index:
        if self.rows.space.hardware.is_batch_invariant:
            return as_index(costs.ASSUMED_VECTORS)
        return ceil_div(self.rows.count * self._joined, self.width)

    @property
    def _depth(self) -> Index:
        if self.within:
            return self.rows.space.size(self.rows.inners[0][: -self.within])
        return ceil_div(self.rows.length, self.fold)

    def _block(self, steps: Steps) -> _Block:
        """A warp wide if the columns allow it, and no deeper than there are rows."""
        deepest = as_index(costs.LARGE_BLOCK) // minimum(ceil_pow2(self._vectors), WARP)
        wanted = ceil_pow2(ceil_div(self._depth, costs.UNROLL))
        return self._of_depth(steps, minimum(wanted, deepest), costs.UNROLL)

    def _of_depth(self, steps: Steps, wanted: Index, unroll: int) -> _Block:
        down = steps.choose("threads_down", wanted)
        across = steps.choose("threads_across", as_index(costs.LARGE_BLOCK) // down)
        steps.need(at_most(1, down), at_most(1, across), equal(across * down, costs.LARGE_BLOCK))
        return _Block(across, down, unroll)

    def _chunks(self, block: _Block) -> Index:
        return ceil_div(ceil_div(self._depth, block.down), block.unroll)

    def held(self) -> Variant:
        """Few rows stay in the registers of a block."""
        steps, rows = Steps(*self.layout), self.rows
        size = max(rows.held.live_bytes, 2 if self.width > 1 else 8) * rows.box * self.width
        unroll = max(1, costs.HELD_BYTES // size)
        block = self._of_depth(steps, ceil_pow2(ceil_div(self._depth, unroll)), unroll)
        run = (
            block.across * self.width * max(t.type.size for t in rows.lanes.streamed or rows.stages)
        )
        steps.need(at_most(self._chunks(block), 1), at_most(costs.RUN_BYTES // 2, run))
        apply = lambda copy: self._in_one_block(copy, block, rows.held.reused)  # noqa: E731
        return steps.variant("held" + self.suffix, apply)

    def shared(self) -> Variant:
        """More rows stay in its shared memory, if there are columns enough to fill the chip."""
        steps, rows, held = Steps(*self.layout), self.rows, self.rows.held.inputs
        item = max(tensor.type.size for tensor in rows.lanes.streamed or rows.stages)
        across = min(max(costs.RUN_BYTES // (item * self.width), 1), WARP)
        unroll = costs.UNROLL * (1 if self.width > 1 else 4)
        block = _Block(as_index(across), as_index(costs.LARGE_BLOCK // across), unroll)
        each = unroll * self.width * rows.box * sum(tensor.type.size for tensor in held)
        size = self._chunks(block) * costs.LARGE_BLOCK * each
        steps.need(at_most((size + costs.COLUMN_EXCHANGE_BYTES) * 2, BUFFER_BYTES))
        steps.need(at_most(CORES, ceil_div(self._vectors, across) * 2))
        steps.need(at_most(self._chunks(block), LONGEST_SUM // unroll))
        apply = lambda copy: self._in_one_block(copy, block, held, MemoryType.shared)  # noqa: E731
        return steps.variant("shared" + self.suffix, apply).by_batch()

    def columns(self, unroll: int = costs.UNROLL) -> Variant:
        steps = Steps(*self.layout)
        block = replace(self._block(steps), unroll=unroll)
        steps.need(at_most(self._chunks(block), _LONGEST_LOOP))

        def apply(copy: Copies) -> None:
            rows, copy = in_one_pass(self.rows, copy)
            replace(self, rows=rows)._in_one_block(copy, block)

        return steps.variant("columns" + self.suffix, apply)

    def any(self) -> Variant:
        block = self._block(steps := Steps())
        return steps.variant("any", lambda copy: self._in_one_block(copy, block), index64=True)

    def split(self) -> Variant:
        steps = Steps(*self.layout)
        block = self._block(steps)
        across = maximum(ceil_div(self._vectors, block.across), 1)
        wanted = ceil_div(self._chunks(block), ceil_div(CORES * costs.BLOCKS_PER_CORE, across))
        turns = steps.choose("chunks", minimum(maximum(wanted, _SHORTEST_LOOP), _LONGEST_LOOP))
        steps.need(at_most(1, turns), at_most(turns, _LONGEST_LOOP))
        if self.fold > 1:
            steps.need(at_most(self.fold * _ROWS_A_PARTIAL, self.rows.length))
        elif not self.within:
            steps.need(at_most(2, ceil_div(self._chunks(block), turns)))

        def apply(copy: Copies) -> None:
            rows, copy = in_one_pass(self.rows, copy)
            replace(self, rows=rows)._in_several_blocks(copy, block, turns)

        is_flat = self.width > 1 or all(len(keys) == 1 for keys in self.rows.inners[:1])
        is_plain = self.fold == 1 and not self.within
        return steps.variant("split" + self.suffix, apply, is_flat and is_plain).by_batch(
            self.fold > 1
        )

    def _in_one_block(
        self,
        copy: Copies,
        block: _Block,
        held: Sequence[TensorView] = (),
        memory: MemoryType = MemoryType.local,
    ) -> None:
        for loops in self.rows.loops(copy, [*copy.keep(held, memory), *self._stored(copy)]):
            loops.write_out()
            down = self._down(loops, loops.merge(*loops.inner), block)
            self._across(loops, loops.merge(*loops.kept), down, block)

    def _in_several_blocks(self, copy: Copies, block: _Block, turns: Index) -> None:
        """If whole rows need the totals, those are stored, so that not every block adds them."""
        rows, totals = self.rows, list(map(copy, self.rows.reductions))
        is_plain = self.fold == 1 and not self.within
        is_needed = any(map(self._needs_a_stage, rows.held.spread))
        # Otherwise what is stored for each column belongs to the launch that adds the blocks.
        stored = self._stored(copy, has_spread=is_needed) if is_plain else []
        for loops in rows.loops(copy, stored):
            loops.write_out()
            if not loops.inner and not (is_needed and is_plain):
                join_columns(loops.tensor, loops.kept)
                continue
            depth, side = self._apart(loops)
            rest, *down = self._down(loops, depth, block)
            blocks, rest = loops.split(rest, turns)
            kept = loops.kept
            stage: Loops = loops
            if loops.tensor in set(totals):
                stage, (blocks, side) = partial_keeping(loops, [blocks, side])
                join_columns(loops.tensor, kept)
            columns = [*kept, side] if self.within else [side, *kept]
            order = [stage.bind(blocks, ParallelType.grid_y), rest, *down]
            self._across(stage, stage.merge(*columns), order, block)
        for total in totals if is_needed else ():
            pass_on(total, copy.fusion.outputs)

    def _stored(self, copy: Copies, has_spread: bool = True) -> list[TensorView]:
        own = self.rows.held
        per_row = [*own.statistics, *own.spread]
        per_row = per_row if has_spread else list(filter(self._needs_a_stage, per_row))
        return copy.keep([*own.in_group, *per_row], MemoryType.local)

    def _needs_a_stage(self, tensor: TensorView) -> bool:
        needed = {result for expr in expressions_of([tensor]) for result in expr.results}
        return not needed.isdisjoint(self.rows.stages)

    def _apart(self, loops: RowLoops) -> tuple[Axis, Axis]:
        """The reduced axes as what runs down the rows, and what joins the columns."""
        if self.within:
            inner = loops.inner
            return loops.merge(*inner[: -self.within]), loops.merge(*inner[-self.within :])
        depth = loops.merge(*loops.inner)
        return loops.split(depth, self.fold) if self.fold > 1 else (depth, None)

    def _down(self, loops: Loops, depth: Axis, block: _Block) -> list[Axis]:
        depth, thread = loops.split(depth, block.down)
        turns, step = loops.split(depth, block.unroll)
        return [turns, loops.bind(step, ParallelType.unroll), loops.bind(thread, _Y)]

    def _across(self, loops: Loops, columns: Axis, down: Sequence[Axis], block: _Block) -> None:
        vectors, lane = loops.split(columns, self.width)
        blocks, thread = loops.split(vectors, block.across)
        inside = loops.bind(thread, _X), loops.bind(lane, ParallelType.vectorize)
        loops.innermost([loops.bind(blocks, ParallelType.grid_x), *down, *inside])
