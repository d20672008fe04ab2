"""The launch that adds up rows of partial results. The cores take strips of them in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fuser.ir.algebra.index import ONE, Index, as_index, ceil_div, maximum
from fuser.ir.fusion.domain import IterDomain, ParallelType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.schedulers.tiling import TileSteps
from fuser.lowering.schedule.loops import Axis, Loops

_LANES = ParallelType.vectorize


@dataclass(frozen=True, slots=True)
class Join:
    results: Index  # of a strip
    height: Index
    cores: Index

    @staticmethod
    def of(steps: TileSteps, parts: Index, count: Index, results: Index, each: Index = ONE) -> Join:
        """There are `count` matrices of `parts` rows, in which `each` neighbouring columns give one
        of the `results`. Call it after the first launch's tile is solved for."""
        steps, each = steps.later(), maximum(each, 1)
        strip = maximum(as_index(costs.PARTIALS_STRIP) // each, 1)
        height = steps.rows(parts, strip * each)
        return Join(strip, height, steps.cores(count * ceil_div(results, strip)))

    def schedule(
        self,
        tensor: TensorView,
        batch: Sequence[IterDomain],
        across: Sequence[IterDomain],
        parts: Axis = None,
        side: Axis = None,
    ) -> None:
        """`parts` are reduced first, in whole rows, and then the columns `side` of each result."""
        loops = Loops(tensor)
        if not across:  # one total, of which all the partial results are one row
            _, columns = loops.split(loops.merge(parts, side), self.height * self.results)
            loops.nest((columns, _LANES))
            return
        if side is not None:
            at = loops.at(side)
            pooled = Loops(tensor.rfactor([loops.at(parts)]))
            self._tile(pooled, batch, across, parts, pooled.tensor.domain.loop[at])
        own = self._tile(loops, batch, across, None if side else parts, None)
        loops.nest((own, _LANES), (side, _LANES))

    def _tile(
        self,
        loops: Loops,
        batch: Sequence[IterDomain],
        across: Sequence[IterDomain],
        parts: Axis,
        side: Axis,
    ) -> Axis:
        down, rows = loops.split(parts, self.height)
        strips, own = loops.split(loops.merge(*across), self.results)
        turns, core = loops.split(loops.merge(loops.merge(*batch), strips), self.cores)
        columns = loops.merge(own, side)
        loops.innermost([turns, loops.bind(core, ParallelType.core), down])
        loops.nest((rows, _LANES), (columns, _LANES))
        return columns
