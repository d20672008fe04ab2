"""The shared `hoist_values`, in which the load of a vector takes the guard of the first turn along.

for u:                                t = w[0] when 0 < n
  if u < n: t = w[0]; use(t)     ->   for u:
                                        if u < n: use(t)
"""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import replace

from fuser.ir.algebra.conditions import Condition
from fuser.ir.algebra.facts import Facts
from fuser.ir.algebra.index import Index
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.traverse import walk
from fuser.lowering.loops.context import Context
from fuser.lowering.passes.hoist_values import Invariants, hoisted


def hoist_values(kernel: Kernel, context: Context) -> Kernel:
    counts = Counter(each.variable for each in walk(kernel.body) if isinstance(each, kir.Lookup))
    kind = functools.partial(_invariants, {x for x, count in counts.items() if count > 1})
    return replace(kernel, body=hoisted(kernel.body, context.facts, context, kind))


def _invariants(repeated: set[Index], loop: kir.For, facts: Facts, context: Context) -> Invariants:
    """Guards are taken along only to free a vector. For single values they cost a further trip."""

    def loads_a_vector(statement: kir.Statement) -> bool:
        match statement:
            case kir.Copy(source=kir.Slice(source, offset, (_, *_))):
                return source.space is kir.Space.GLOBAL and loop.variable not in offset.symbols
        return False

    if any(map(loads_a_vector, walk(loop.body))):
        trial = _GuardedInvariants(repeated, loop, facts, context)
        trial.remainder(loop.body, trial.always_runs)
        if any(map(loads_a_vector, trial.hoisted)):
            return _GuardedInvariants(repeated, loop, facts, context)
    return Invariants(loop, facts, context)


class _GuardedInvariants(Invariants):
    def __init__(self, repeated: set[Index], loop: kir.For, facts: Facts, context: Context) -> None:
        """`repeated` positions are looked up in several places, each under its own guards."""
        super().__init__(loop, facts, context)
        self._repeated = repeated

    def outside(self, statement: kir.Statement, guard: Condition) -> kir.Statement | None:
        if super().outside(statement, guard):
            return statement
        match statement:
            case kir.Copy(source=kir.Slice(source)) if source.space is kir.Space.GLOBAL:
                pass
            case kir.Lookup(position, kir.Slice(source)) if position not in self._repeated:
                pass
            case _:
                return None
        may_change = source.is_aliased or source.crosses_threads
        first = None if may_change else self.in_first_turn(guard)
        return None if first is None else replace(statement, when=first + statement.when)
