"""The shared `hoist_values`, in which a load takes the guard of the first turn along.

for u:                                t = w[0] when 0 < n
  if u < n: t = w[0]; use(t)     ->   for u:
                                        if u < n: use(t)
"""

from __future__ import annotations

from dataclasses import replace

from fuser.ir.algebra.conditions import Condition
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.lowering.loops.context import Context
from fuser.lowering.passes.hoist_values import Invariants, hoisted


def hoist_values(kernel: Kernel, context: Context) -> Kernel:
    return replace(kernel, body=hoisted(kernel.body, context.facts, context, _GuardedInvariants))


class _GuardedInvariants(Invariants):
    def outside(self, statement: kir.Statement, guard: Condition) -> kir.Statement | None:
        if super().outside(statement, guard):
            return statement
        match statement:
            case kir.Copy(_, kir.Slice(source), when) if source.space is kir.Space.GLOBAL:
                may_change = source.is_aliased or source.crosses_threads
                if not may_change and (first := self.in_first_turn(guard)) is not None:
                    return replace(statement, when=first + when)
        return None
