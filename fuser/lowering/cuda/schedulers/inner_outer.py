"""Reductions along rows beside reductions across them, as in the gradients of a normalisation.

A block, or for long rows a cluster, walks down a strip of rows. It holds each row in registers for
the inner reductions, and keeps partial results of the outer ones, which a second launch joins.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from fuser.ir.algebra.conditions import Condition, at_most, divisible
from fuser.ir.algebra.index import Index, as_index, ceil_div, maximum, minimum, round_up
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.cuda.schedulers.joins import join_columns
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.loops import Loops
from fuser.lowering.schedule.partials import LONGEST_SUM, partial_keeping
from fuser.lowering.schedule.rows import RowLoops
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.strips import Strips, find_strips
from fuser.lowering.schedule.variant import Copies, Declined, Steps, Variant


def inner_outer(space: Space) -> list[Variant] | Declined:
    strips = find_strips(space)
    if isinstance(strips, Declined):
        return strips
    lanes, cluster = strips.rows.lanes, space.hardware.launch_limits.get(ParallelType.cluster, 1)
    short = _Tiling(strips, lanes.width, max(16 // lanes.width, 1), lanes.aligned_rows(lanes.width))
    long, scalars = replace(short, unroll=short.unroll * 2), _Tiling(strips, 1, 16, ())
    first = short.variant("strips")
    return [
        first,
        first.for_large_tensors(),
        long.variant("strips_long"),
        *([replace(short, cluster=cluster).variant("strips_cluster")] if cluster > 1 else []),
        scalars.variant("strips_strided"),
        replace(short, unroll=2, holds=False).variant("strips_streamed"),
        replace(scalars, unroll=costs.UNROLL, holds=False).variant("any"),
    ]


@dataclass(frozen=True, slots=True)
class _Tiling:
    strips: Strips
    width: int
    unroll: int
    layout: Condition
    holds: bool = True
    cluster: int = 1

    def variant(self, name: str) -> Variant:
        rows, steps = self.strips.rows, Steps(*self.layout)
        vectors = ceil_div(rows.length, self.width)
        wanted = round_up(ceil_div(vectors, self.unroll * self.cluster), WARP)
        threads = steps.choose("threads", minimum(maximum(wanted, WARP), costs.MOST_THREADS))
        steps.need(divisible(threads, WARP), at_most(WARP, threads))
        steps.need(at_most(threads, costs.MOST_THREADS))
        if self.holds:
            turns = ceil_div(ceil_div(ceil_div(vectors, threads), self.unroll), self.cluster)
            steps.need(at_most(turns, 1))
        strip = steps.choose("strip", self._strip(threads))
        steps.need(at_most(1, strip), at_most(strip, LONGEST_SUM))
        return steps.variant(name, lambda copy: self._apply(copy, threads, strip), not self.holds)

    def _strip(self, threads: Index) -> Index:
        """Enough blocks to fill the chip, unless their partial results would count."""
        count, cores = self.strips.rows.count, maximum(CORES // self.cluster, 1)
        fitting = maximum(as_index(costs.THREADS_PER_CORE_WITH_PARTIALS) // threads, 2)
        worthwhile = maximum(count // (cores * self.strips.least_rows), 1)
        strip = maximum(ceil_div(count, cores * minimum(fitting, worthwhile)), 1)
        if self.strips.batch:  # whole strips, or nearly, in each matrix
            height = maximum(self.strips.height, 1)
            strip = ceil_div(height, maximum(height // strip, 1))
        return minimum(strip, LONGEST_SUM)

    def _apply(self, copy: Copies, threads: Index, strip: Index) -> None:
        rows, totals = self.strips.rows, set(map(copy, self.strips.across))
        held = [*(rows.held.inputs if self.holds else ()), *rows.held.statistics]
        for loops in rows.loops(copy, copy.keep(held, MemoryType.local)):
            loops.write_out()
            batch = loops.of(self.strips.batch)
            blocks, row = loops.split(loops.merge(*loops.of(self.strips.down)), strip)
            stage: Loops = loops
            if loops.tensor in totals:
                stage, (blocks,) = partial_keeping(loops, [blocks])
                join_columns(loops.tensor, [*batch, *loops.inner])
            vectors, lane = stage.split(stage.merge(*loops.inner), self.width)
            vectors, thread = stage.split(vectors, threads)
            turns, step = stage.split(vectors, self.unroll)
            turns, rank = stage.split(turns, self.cluster) if self.cluster > 1 else (turns, None)
            stage.nest(
                (stage.merge(*batch, blocks), ParallelType.grid_x),
                (row, ParallelType.serial),
                (turns, ParallelType.serial),
                (rank, ParallelType.cluster),
                (step, ParallelType.unroll),
                (thread, ParallelType.block_x),
                (lane, ParallelType.vectorize),
            )
        for output in map(copy, self.strips.column_outputs):
            loops = RowLoops(rows, output)
            join_columns(output, [*loops.kept, *loops.inner])
