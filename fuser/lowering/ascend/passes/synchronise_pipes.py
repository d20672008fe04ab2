"""Orders the accesses that queues do not: a barrier within a pipe, a flag between two.

    Exp(t, t)            Exp(t, t); barrier(V)
    Adds(t, t, 1)   ->   Adds(t, t, 1); flag(V, S)
    s = t[0]             s = t[0]

The result is right with the compiler's own synchronisation turned off.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import NamedTuple

from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.traverse import slices, sources, targets, walk
from fuser.lowering.ascend import intrinsics
from fuser.lowering.ascend.intrinsics import Pipe
from fuser.lowering.ascend.passes.pipes import is_one_step, pipe_of
from fuser.lowering.loops.context import Context


class _Access(NamedTuple):
    memory: object  # a slot of the Unified Buffer, scratch memory, an updated input or a variable
    writes: bool


_Accesses = Mapping[Pipe, Set[_Access]]
# For two pipes, the earlier accesses of the first that the second may still run ahead of.
_Pending = Mapping[tuple[Pipe, Pipe], Set[_Access]]
_NONE = frozenset[_Access]()


def synchronise_pipes(kernel: Kernel, context: Context) -> Kernel:
    return replace(kernel, body=_Synchroniser(kernel, context).block(kernel.body, {})[0])


class _Synchroniser:
    def __init__(self, kernel: Kernel, context: Context) -> None:
        self._scratch, self._context = kernel.scratch, context
        # An in-place output need not depend on its input, so no queue need lie between them.
        self._updated = {
            context.buffers[tensor]: context.buffers[target]
            for output, target in context.fusion.aliases.items()
            for tensor in (output, target)
        }
        self._operands_of_vectors = {
            place.buffer
            for statement in walk(kernel.body)
            if isinstance(statement, kir.Instruction)
            for place in statement.reads
            if place.buffer.is_variable
        }

    def _accesses(self, outer: kir.Statement) -> _Accesses:
        found: dict[Pipe, set[_Access]] = {}
        for statement in walk([outer]):
            pipe = pipe_of(statement)
            found.setdefault(pipe, set()).update(self._own_accesses(statement, pipe))
        return found

    def _own_accesses(self, statement: kir.Statement, pipe: Pipe) -> Iterator[_Access]:
        for writes, places in ((False, sources(statement)), (True, targets(statement))):
            for buffer in (place.buffer for place in slices(places)):
                is_passed = buffer in self._operands_of_vectors and writes == (pipe is Pipe.S)
                if is_passed or buffer in self._scratch:
                    yield _Access(buffer, writes)
                elif buffer in self._updated:
                    yield _Access(self._updated[buffer], writes)
                elif buffer in self._context.slots:
                    if pipe is Pipe.V or buffer not in self._context.queued:
                        yield _Access(self._context.slots[buffer], writes)

    def _lasts(self, access: _Access) -> bool:
        """Whether later statements may have to wait for it."""
        if access.writes:  # an updated element is not touched again
            return access.memory not in self._updated
        # An instruction takes its scalar along, so the variable is free at once.
        return access.memory not in self._operands_of_vectors

    def block(self, block: kir.Block, pending: _Pending) -> tuple[kir.Block, _Pending]:
        result: list[kir.Statement] = []
        for statement in block:
            if isinstance(statement, kir.If):
                body, after = self.block(statement.body, pending)
                result.append(replace(statement, body=body))
                pending = _joined(pending, after)
                continue
            # What a loop needs of earlier statements, it waits for once, before it starts.
            accesses = self._accesses(statement)
            waits = _hazards(pending, accesses)
            result += map(_wait, sorted(waits, key=lambda pair: (pair[0].name, pair[1].name)))
            pending = {pipes: old for pipes, old in pending.items() if pipes not in waits}
            if isinstance(statement, kir.For) and not is_one_step(statement):
                body, after = self._loop_body(statement.body)
                statement = replace(statement, body=body)
            else:
                lasting = {pipe: set(filter(self._lasts, own)) for pipe, own in accesses.items()}
                after = {(first, then): own for first, own in lasting.items() for then in Pipe}
            pending = _joined(pending, after)
            result.append(statement)
        return tuple(result), pending

    def _loop_body(self, block: kir.Block) -> tuple[kir.Block, _Pending]:
        """A turn also waits for what the turns before it leave."""
        carried: _Pending = {}
        while True:
            body, after = self.block(block, carried)
            if all(left <= carried.get(pipes, _NONE) for pipes, left in after.items()):
                return body, after
            carried = _joined(carried, after)


def _joined(pending: _Pending, more: _Pending) -> _Pending:
    return {**pending, **{pipes: pending.get(pipes, _NONE) | new for pipes, new in more.items()}}


def _hazards(pending: _Pending, accesses: _Accesses) -> set[tuple[Pipe, Pipe]]:
    """Two accesses to one memory need an order, unless both read."""
    conflicts = {
        pipe: {_Access(new.memory, writes) for new in own for writes in {True, not new.writes}}
        for pipe, own in accesses.items()
    }
    return {
        (first, then)
        for (first, then), old in pending.items()
        if then in conflicts and not (first is then is Pipe.S or conflicts[then].isdisjoint(old))
    }


def _wait(pipes: tuple[Pipe, Pipe]) -> kir.Instruction:
    first, then = pipes
    if first is then:
        return intrinsics.PIPE_BARRIER(options=(f"PIPE_{first.name}",))
    return intrinsics.WAIT(options=(f"HardEvent::{first.name}_{then.name}",))
