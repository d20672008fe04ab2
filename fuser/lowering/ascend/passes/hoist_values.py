"""The shared `hoist_values`, with what a tile needs to leave its guards.

for i:                                     t[0:n] = w[0:n]
  if i < n: t[0:n] = w[0:n]; use(t)   ->   for i:
                                             if i < n: use(t)
"""

from __future__ import annotations

from dataclasses import replace

from fuser.ir.algebra.index import Index
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.traverse import guarded, rewrite, slices, targets
from fuser.lowering.loops.context import Context
from fuser.lowering.passes.hoist_values import Invariants, hoisted


def hoist_values(kernel: Kernel, context: Context) -> Kernel:
    body = hoisted(kernel.body, context.facts, context, _TileInvariants)
    return replace(kernel, body=rewrite(body, lambda each: _under_first_guard(each, context)))


def _under_first_guard(loop: kir.Statement, context: Context) -> kir.Block:
    """A load that may be out of bounds elsewhere is safe where the first iteration would run it."""
    match loop:
        case kir.For(body=(kir.If(condition, body) as inner,)):
            pass
        case _:
            return (loop,)
    invariants = Invariants(loop, context.facts, context)
    if (first := invariants.in_first_turn(condition)) is None:
        return (loop,)
    rest = invariants.remainder(body, surely_runs=True)
    if not any(
        slices([s.target])[0].extents for s in invariants.hoisted if isinstance(s, kir.Copy)
    ):
        return (loop,)
    inside = (*invariants.hoisted, replace(loop, body=(replace(inner, body=rest),)))
    return guarded(first, inside)


class _TileInvariants(Invariants):
    def may_read(self, statement: kir.Statement, arrays: list[kir.Slice]) -> bool:
        """A tail may have a negative extent, and the scalar unit must not read what is unset."""
        extents = (e for place in (*arrays, *slices(targets(statement))) for e in place.extents)
        if not all(place.extents for place in arrays) or not all(map(self._is_extent, extents)):
            return False
        in_memory = [place for place in arrays if place.buffer.space is kir.Space.GLOBAL]
        return super().may_read(statement, in_memory)

    def _is_extent(self, index: Index) -> bool:
        if index.name == "min" and index.args:
            return all(map(self._is_extent, index.args))
        return self._facts.non_negative(index)
