"""Moves out of a loop the values that are the same in all its iterations.

for j:                   r = rsqrt(s)
  r = rsqrt(s)      ->   for j:
  y[j] = x[j] * r          y[j] = x[j] * r
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from fuser.ir.algebra.conditions import Condition, less
from fuser.ir.algebra.facts import Facts
from fuser.ir.algebra.index import ZERO, split_linear, substitute, total
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.lookups import gives, needs
from fuser.ir.kernel.traverse import buffers_written, slices, sources
from fuser.lowering.loops.context import Context

_Kind = Callable[[kir.For, Facts, Context], "Invariants"]


def hoisted(block: kir.Block, facts: Facts, context: Context, kind: _Kind) -> kir.Block:
    result: list[kir.Statement] = []
    for statement in block:
        if isinstance(statement, kir.If):
            statement = replace(
                statement,
                body=hoisted(statement.body, facts.assuming(statement.condition), context, kind),
            )
        elif isinstance(statement, kir.For):
            inside = facts.assuming([less(statement.variable, statement.extent)])
            statement = replace(statement, body=hoisted(statement.body, inside, context, kind))
            loop = kind(statement, facts, context)
            statement = replace(statement, body=loop.remainder(statement.body, loop.always_runs))
            result += loop.hoisted
        result.append(statement)
    return tuple(result)


class Invariants:
    """Those of one loop."""

    def __init__(self, loop: kir.For, facts: Facts, context: Context) -> None:
        self.hoisted: list[kir.Statement] = []
        self.always_runs = facts.proves(less(0, loop.extent))
        self._loop, self._facts, self._changing = loop, facts, gives(loop) | {loop.variable}
        self._overwritten = {context.buffers[x] for x in context.fusion.aliases.values()}

    def remainder(self, block: kir.Block, surely_runs: bool, guard: Condition = ()) -> kir.Block:
        left: list[kir.Statement] = []
        for statement in block:
            if isinstance(statement, kir.If):
                body = self.remainder(statement.body, False, guard + statement.condition)
                left.append(replace(statement, body=body))
            elif self._is_invariant(statement) and (
                moved := statement if surely_runs else self.outside(statement, guard)
            ):
                self.hoisted.append(moved)
                self._changing -= gives(statement)
            else:
                left.append(statement)
        return tuple(left)

    def outside(self, statement: kir.Statement, guard: Condition) -> kir.Statement | None:
        """What may stand for it before the loop, where it might not have run."""
        return statement if self._is_harmless(statement) else None

    def in_first_turn(self, guard: Condition) -> Condition | None:
        """That the first turn passes `guard`, if no later turn can pass it otherwise."""
        turn = self._loop.variable
        for compare in guard:
            step = split_linear(compare.slack, turn)
            if not step or not self._changing.isdisjoint(compare.symbols - {turn}):
                return None
            narrows = compare.relation != "==" and self._facts.non_negative(-step[0])
            if not (narrows or step[0] is ZERO):
                return None
        first = (each.map(lambda index: substitute(index, {turn: ZERO})) for each in guard)
        return self._facts.undecided((*first, less(0, self._loop.extent)))

    def _is_invariant(self, statement: kir.Statement) -> bool:
        return (
            isinstance(statement, kir.Compute | kir.Copy | kir.Lookup)
            and all(buffer.is_temporary for buffer in buffers_written(statement))
            and self._changing.isdisjoint(needs(statement))
        )

    def _is_harmless(self, statement: kir.Statement) -> bool:
        arrays = [place for place in slices(sources(statement)) if not place.buffer.is_variable]
        if any(place.buffer in self._overwritten for place in arrays):
            return False  # only the thread that writes an element may read it
        return not isinstance(statement, kir.Lookup) and self.may_read(statement, arrays)

    def may_read(self, statement: kir.Statement, arrays: list[kir.Slice]) -> bool:
        """Whether the statement's reads of `arrays` are safe outside its guards."""
        return all(map(self._is_in_bounds, arrays))

    def _is_in_bounds(self, place: kir.Slice) -> bool:
        size = place.buffer.size
        if size is None or place.buffer.space is kir.Space.SHARED:
            return False
        reach = total(
            (extent - 1) * stride
            for extent, stride in zip(place.extents, place.strides, strict=True)
        )
        return self._facts.non_negative(place.offset) and not self._facts.undecided(
            [less(place.offset + reach, size)]
        )
