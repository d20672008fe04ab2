"""The ways in which threads share contiguous rows.

They share a row by its *units*: its vectors, or its groups if it has them. The threads along x
then share each group.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fuser.ir.algebra.conditions import (
    Compare,
    Condition,
    at_most,
    divisible,
    equal,
    less,
)
from fuser.ir.algebra.index import (
    ONE,
    Index,
    as_index,
    ceil_div,
    ceil_pow2,
    maximum,
    minimum,
    round_up,
)
from fuser.ir.fusion.domain import IterDomain, MemoryType, ParallelType, RowStarts
from fuser.ir.fusion.values import TensorView
from fuser.lowering.cost import LONG_ROW
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.lowering.schedule.loops import Axis
from fuser.lowering.schedule.one_pass import in_one_pass
from fuser.lowering.schedule.partials import LONGEST_SUM, finish_later
from fuser.lowering.schedule.rows import RowLoops, Rows
from fuser.lowering.schedule.sharing import Sharers
from fuser.lowering.schedule.variant import Copies, Steps, Variant

_THREAD_AXES = (ParallelType.block_x, ParallelType.block_y, ParallelType.block_z)


@dataclass(frozen=True, slots=True)
class _Block:
    """The threads of a block, and what each takes of a row."""

    across: Index  # threads that share a group; 1 without groups
    threads: Index  # that take different units
    unroll: int
    rows: Index | None = None  # side by side in the block


@dataclass(frozen=True, slots=True)
class RowTiling:
    rows: Rows
    width: int
    layout: Condition
    suffix: str = ""
    is_one_pass: bool = False  # with its sums derived, a row need not be held
    cluster: int = 1
    is_peeled: bool = False
    starts: RowStarts | None = None  # for all peeled stages; else each has dense rows of its own
    is_even: bool = False  # a thread's vectors are all in the row or all outside: one guard will do
    has_long_groups: bool = False  # whole warps share a group; else a part of one does
    loops_over_groups: bool = False  # a short group may still take its threads several turns
    sharers: Sharers | None = None  # the same threads take all the rows along these axes
    tables: Sequence[TensorView] = ()  # operands that go through shared memory

    @property
    def _vectors(self) -> Index:
        lead = self.width - 1 if self.is_peeled else 0
        return ceil_div(self.rows.length + lead, self.width)

    @property
    def _units(self) -> Index:
        return self.rows.group_count if self.rows.groups else self._vectors

    @property
    def held(self) -> int:
        """The units that a thread holds. Without vectors, each element costs an address too."""
        size = max(self.rows.held.live_bytes, 4 if self.width > 1 else 8) * self.rows.box
        return max(1, min(costs.HELD_BYTES // size // self.width, 16))

    @property
    def _streamed(self) -> int:
        """The units that a thread has in flight."""
        most = costs.UNROLL
        if self.is_peeled and self.is_one_pass:
            most = min(most, costs.PEELED_TERMS // self.width)
        return max(1, most // self.rows.box)

    def _chunks(self, threads: Index, unroll: int, blocks: int = 1) -> Index:
        first, second = (unroll, threads) if self.is_even else (threads, unroll)
        return ceil_div(ceil_div(ceil_div(self._units, first), second), blocks)

    def _across(self, steps: Steps) -> Index:
        if not self.rows.groups:
            return ONE
        if self.has_long_groups:
            wanted = minimum(round_up(maximum(self._vectors, 1), WARP), costs.MOST_THREADS)
            across = steps.choose("threads_across", wanted)
            steps.need(divisible(across, WARP), at_most(WARP, across))
            return across
        across = steps.choose("threads_across", minimum(ceil_pow2(self._vectors), WARP))
        steps.need(at_most(1, across), at_most(across, WARP), divisible(as_index(WARP), across))
        if not self.loops_over_groups:
            steps.need(at_most(ceil_div(self._vectors, across), 1))
        return across

    def _whole_warps(
        self, steps: Steps, unroll: int, blocks: int = 1, limit: int = costs.MOST_THREADS
    ) -> _Block:
        across = self._across(steps)
        step = ONE if self.has_long_groups else as_index(WARP) // across
        most = as_index(limit) // across
        wanted = round_up(ceil_div(self._units, unroll * blocks), step)
        threads = steps.choose("threads", minimum(maximum(wanted, step), most))
        steps.need(divisible(across * threads, WARP), at_most(step, threads))
        steps.need(at_most(across * threads, limit))
        return _Block(across, threads, unroll)

    def warp(self) -> Variant:
        steps, unroll = Steps(*self.layout), self.held
        across, lanes = self._across(steps), self.rows.lanes
        item = max(map(lanes.lane_bytes, lanes.streams), default=4)
        run = maximum(as_index(costs.RUN_BYTES // (item * self.width)) // across, 1)
        wanted = ceil_pow2(maximum(ceil_div(self._units, unroll), minimum(self._units, run)))
        each = ceil_div(self._units, minimum(wanted, as_index(WARP) // across)).constant
        if each and not self.is_even:  # vectors that no thread has would still take registers
            unroll = min(unroll, each)
        if not (self.is_even or self.rows.space.hardware.is_batch_invariant):
            spare = CORES * costs.SMALL_BLOCK // maximum(self.rows.count * across, 1)
            wanted = maximum(wanted, ceil_pow2(minimum(self._units, spare)))
        threads = steps.choose("threads", minimum(wanted, as_index(WARP) // across))
        if self.is_even:  # the first threads would take all of a very short row
            steps.need(less(threads, ceil_div(self._units, unroll) * 2))
        in_a_row = across * threads
        rows = steps.choose("rows", as_index(costs.SMALL_BLOCK) // in_a_row)
        steps.need(
            at_most(1, threads), at_most(in_a_row, WARP), divisible(as_index(WARP), in_a_row)
        )
        steps.need(equal(in_a_row * rows, costs.SMALL_BLOCK), divisible(in_a_row * rows, WARP))
        return self._in_one_turn("warp", steps, _Block(across, threads, unroll, rows))

    def sharing(self) -> Variant:
        """Short rows that share an operand. A thread loads its vector of that once."""
        assert self.sharers
        steps = Steps(*self.layout, *self.sharers.are_few)
        threads = steps.choose("threads", minimum(ceil_pow2(self._units), WARP))
        rows = steps.choose("rows", as_index(costs.SMALL_BLOCK) // threads)
        steps.need(at_most(1, threads), at_most(threads, WARP), divisible(as_index(WARP), threads))
        steps.need(equal(threads * rows, costs.SMALL_BLOCK), divisible(threads * rows, WARP))
        others = self.rows.space.size(k for k in self.rows.kept if k not in self.sharers.keys)
        steps.need(at_most(CORES, ceil_div(others, rows)))
        return self._in_one_turn("sharing", steps, _Block(ONE, threads, 1, rows)).by_batch()

    def block(self) -> Variant:
        steps = Steps(*self.layout)
        return self._in_one_turn("block", steps, self._whole_warps(steps, self.held))

    def in_a_cluster(self) -> Variant:
        """Small blocks of a cluster overlap their phases; one block with a whole row cannot."""
        steps = Steps(*self.layout)
        block = self._whole_warps(steps, self.held, self.cluster)
        name = "pair" if self.cluster == 2 else "cluster"
        return self._in_one_turn(name, steps, block, self.cluster)

    def few_rows(self) -> Variant:
        """With cores to spare, latency is what counts: one vector a thread."""
        steps = Steps(
            *self.layout,
            self._are_few,
            less(WARP * self.held, self._vectors * self.rows.group_count),
        )
        block = self._whole_warps(steps, 1, self.cluster, costs.MOST_THREADS_ALONE)
        name = "few_rows" if self.cluster == 1 else "few_long_rows"
        return self._in_one_turn(name, steps, block, self.cluster).by_batch().for_idle_cores()

    @property
    def _are_few(self) -> Compare:
        return at_most(self.rows.count * costs.CORES_A_LONE_ROW, CORES)

    def _in_one_turn(self, name: str, steps: Steps, block: _Block, blocks: int = 1) -> Variant:
        """The row is in registers, unless threads need each other's elements."""
        steps.need(at_most(self._chunks(block.threads, block.unroll, blocks), 1))
        if self.has_long_groups:
            steps.need(at_most(ceil_div(self._vectors, block.across), 1))
        if self.is_even:
            steps.need(divisible(self.rows.length, self.width * block.unroll))
        held = self.rows.held

        def apply(copy: Copies) -> None:
            if held.is_exchanged:
                stored = copy.keep(self._least_to_hold(), MemoryType.shared)
            else:
                # The branches for a row's ends would keep a widened row and its source both live.
                stored = copy.keep(
                    held.reused if self.is_peeled else held.widened, MemoryType.local
                )
            for loops in self._stages(copy, stored):
                is_table = self.tables and loops.tensor.memory is MemoryType.shared
                self._schedule(loops, replace(block, unroll=1) if is_table else block, blocks)

        return steps.variant(name + self.suffix, apply).by_batch(self.is_peeled)

    def _least_to_hold(self) -> list[TensorView]:
        options = (self.rows.held.reused, self.rows.held.inputs)
        return min(options, key=lambda tensors: sum(tensor.type.size for tensor in tensors))

    def shared(self) -> Variant:
        steps, held = Steps(*self.layout), self._least_to_hold()
        if self.has_long_groups:
            held = self.rows.held.inputs
        block = self._streaming_block(steps)
        units = (
            self._chunks(block.threads, block.unroll, self.cluster) * block.threads * block.unroll
        )
        vectors = round_up(self._vectors, block.across) if self.rows.groups else ONE
        size = units * vectors * self.width * self.rows.box * sum(t.type.size for t in held)
        steps.need(at_most(size + costs.EXCHANGE_BYTES, BUFFER_BYTES))

        def apply(copy: Copies) -> None:
            for loops in self._stages(copy, copy.keep(held, MemoryType.shared), streams=True):
                self._schedule(loops, block, self.cluster)

        name = "cluster_shared" if self.cluster > 1 else "shared"
        return steps.variant(name + self.suffix, apply, self._is_aligned).by_batch(self.is_peeled)

    @property
    def _is_aligned(self) -> bool:
        """A loop over whole vectors loses little to 64-bit indices."""
        return self.width > 1 and not self.is_peeled

    def _streaming_block(self, steps: Steps) -> _Block:
        block = self._whole_warps(steps, 1 if self.has_long_groups else self._streamed)
        steps.need(at_most(self._chunks(block.threads, block.unroll), self._longest_loop))
        return block

    @property
    def _longest_loop(self) -> int:
        return LONGEST_SUM // (self._streamed * self.rows.box * self.width)

    def stream(self) -> Variant:
        steps = Steps(*self.layout)
        block = self._streaming_block(steps)

        def apply(copy: Copies) -> None:
            tiling, copy = self._in_one_pass(copy)
            for loops in tiling._stages(copy, streams=True):
                tiling._schedule(loops, block)

        return steps.variant("stream" + self.suffix, apply, self._is_aligned).by_batch(
            self.is_peeled
        )

    def any(self) -> Variant:
        steps = Steps()
        block = self._whole_warps(steps, self._streamed)
        in_turn = steps.choose("rows", maximum(ceil_div(self.rows.count, 1 << 30), 1))

        def apply(copy: Copies) -> None:
            for loops in self._stages(copy, streams=True):
                row, inside = self._along_row(loops, block)
                blocks, turn = loops.split(row, in_turn)
                loops.innermost([loops.bind(blocks, ParallelType.grid_x), turn, *inside])

        return steps.variant("any", apply, index64=True)

    def split(self) -> Variant:
        """Too few rows to fill the chip: blocks share a row, and the next launch joins them."""
        rows, beyond = self.rows, as_index(LONG_ROW)
        if self.is_one_pass:
            beyond = BUFFER_BYTES // max(rows.lanes.input_bytes, 1)
        length = rows.length * rows.group_count * rows.box
        count = rows.count
        if rows.space.hardware.is_batch_invariant:  # then every batch is split as one row would be
            count, beyond = ONE, as_index(costs.ALWAYS_SPLIT_ROW)
        steps = Steps(*self.layout, less(count, CORES * 2), less(beyond, length))
        if rows.groups:
            block = self._whole_warps(steps, 1 if self.has_long_groups else self._streamed)
        else:
            block = _Block(ONE, as_index(costs.LARGE_BLOCK), self._streamed)
        blocks_a_row = ceil_div(CORES * costs.BLOCKS_PER_CORE, maximum(count, 1))
        shares = {}
        for number, own in enumerate(rows.lengths_of_totals or [None]):
            turns = self._chunks(block.threads, block.unroll)
            if own is not None:
                turns = maximum(ceil_div(own, block.threads * block.unroll * self.width), 1)
            wanted = minimum(ceil_div(turns, blocks_a_row), self._longest_loop)
            shares[own] = chunks = steps.choose(f"chunks{number or ''}", wanted)
            steps.need(at_most(1, chunks), at_most(chunks, self._longest_loop))
        extents = (block.across, block.threads) if rows.groups else (block.threads,)

        def apply(copy: Copies) -> None:
            tiling, copy = self._in_one_pass(copy)
            for loops in tiling._stages(copy, streams=True):
                row, (turns, *inside) = tiling._along_row(loops, block)
                blocks, turns = loops.split(turns, shares.get(loops.size(loops.inner), chunks))
                grid = loops.bind(row, ParallelType.grid_y), loops.bind(blocks, ParallelType.grid_x)
                loops.innermost([*grid, turns, *inside])
            for reduction in map(copy, tiling.rows.reductions):
                finish_later(reduction, *zip(extents, _THREAD_AXES, strict=False))

        is_flat = self.width > 1 or [len(keys) for keys in rows.inners] == [1]
        return steps.variant("split" + self.suffix, apply, index64=is_flat)

    def _in_one_pass(self, copy: Copies) -> tuple[RowTiling, Copies]:
        rows, copy = in_one_pass(self.rows, copy)
        return replace(self, rows=rows), copy

    def _stages(
        self, copy: Copies, stored: Sequence[TensorView] = (), streams: bool = False
    ) -> Iterator[RowLoops]:
        held, takes_turns = self.rows.held, self.has_long_groups or self.loops_over_groups
        local = [*held.statistics, *self.rows.scanned]
        local += () if streams and takes_turns else held.in_group
        across = copy.keep([*self.rows.read_across, *self.tables], MemoryType.shared)
        return self.rows.loops(copy, [*stored, *across, *copy.keep(local, MemoryType.local)])

    def _schedule(self, loops: RowLoops, block: _Block, blocks: int = 1) -> None:
        row, (turns, *inside) = self._along_row(loops, block)
        turns, rank = loops.split(turns, blocks) if blocks > 1 else (turns, None)
        row, beside = loops.split(row, block.rows) if block.rows else (row, None)
        loops.bind(beside, _THREAD_AXES[2 if self.rows.groups else 1])
        grid = loops.bind(row, ParallelType.grid_x)
        rank = loops.bind(rank, ParallelType.cluster)
        rounds, step = loops.split(loops.merge(*self._sharing(loops)), self._streamed)
        step = loops.bind(step, ParallelType.unroll)
        loops.innermost([grid, beside, rounds, step, turns, rank, *inside])

    def _sharing(self, loops: RowLoops) -> list[IterDomain]:
        return loops.of(self.sharers.keys if self.sharers else ())

    def _along_row(self, loops: RowLoops, block: _Block) -> tuple[Axis, list[Axis]]:
        """The rows, and the loops within one, of which the first is the turns that threads take."""
        loops.write_out()
        row = loops.merge(*(axis for axis in loops.kept if axis not in self._sharing(loops)))
        inner = loops.merge(*loops.inner)
        units, lane = (
            loops.peel(inner, row, self.width, self.starts)
            if self.is_peeled
            else loops.split(inner, self.width)
        )
        in_group: Sequence[Axis] = ()
        if self.rows.groups:
            in_group, units = loops.split(units, block.across), loops.merge(*loops.groups)
            loops.bind(in_group[1], ParallelType.block_x)
        if self.is_even:
            step, units = loops.split(units, block.unroll, inner_split=False)
            turns, thread = loops.split(units, block.threads)
        else:
            units, thread = loops.split(units, block.threads)
            turns, step = loops.split(units, block.unroll)
        loops.bind(step, ParallelType.unroll)
        loops.bind(thread, _THREAD_AXES[1 if self.rows.groups else 0])
        return row, [turns, step, thread, *in_group, loops.bind(lane, ParallelType.vectorize)]
