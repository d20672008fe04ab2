"""Issues all loads of an unrolled loop before the first is used, to keep more bytes in flight.

for u in 4:               ->   for u in 4: t[u] = x[u]
  t = x[u]; y[u] = f(t)        for u in 4: y[u] = f(t[u])
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from fuser.ir.algebra.conditions import Condition
from fuser.ir.algebra.index import ONE
from fuser.ir.fusion.domain import ParallelType
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.lookups import gives, looked_up, needs, without_unused_lookups
from fuser.ir.kernel.traverse import guarded, map_slices, rewrite, slices, targets, walk
from fuser.lowering.loops.context import Context

_MOST_ITERATIONS = 32


def batch_loads(kernel: Kernel, context: Context) -> Kernel:
    blocks = {kir.LAUNCH_INDEX[kind] for kind in kernel.launch if kind.is_grid}
    varying = blocks | looked_up(*kernel.body)

    def split(loop: kir.Statement) -> Iterator[kir.Statement]:
        if not isinstance(loop, kir.For) or not _is_worth_splitting(loop):
            yield loop
            return

        left_behind = gives(loop)

        def goes_first(statement: kir.Statement) -> bool:
            is_wanted = isinstance(statement, kir.Lookup) or is_streamed(statement)
            if goes := is_wanted and left_behind.isdisjoint(needs(statement)):
                left_behind.difference_update(gives(statement))
            return goes

        def is_streamed(statement: kir.Statement) -> bool:
            # What every block reads, such as a weight, is in the cache and not worth registers.
            match statement:
                case kir.Copy(kir.Slice(target, slot), kir.Slice(source, offset)):
                    has_own_slot = target.is_temporary or loop.variable in slot.symbols
                    by_block = not blocks or not varying.isdisjoint(offset.symbols)
                    is_load = source.space is kir.Space.GLOBAL and source in kernel.inputs
                    return is_load and has_own_slot and by_block
            return False

        loads, rest = map(without_unused_lookups, _partition(loop.body, goes_first))
        if not loads or not rest:
            yield loop
            return
        if any(map(is_streamed, walk(rest))) and not looked_up(*loads):
            loads = tuple(_predicated(loads, ()))
        # One that already has a slot for each iteration may be read after the loop.
        written = slices(place for statement in walk(loads) for place in targets(statement))
        wide = {
            place.buffer: replace(place.buffer, size=(place.buffer.size or ONE) * loop.extent)
            for place in written
            if place.buffer.is_temporary and loop.variable not in place.offset.symbols
        }

        def slot_of(place: kir.Slice) -> kir.Slice:
            if place.buffer not in wide:
                return place
            offset = loop.variable * (place.buffer.size or ONE) + place.offset
            return replace(place, buffer=wide[place.buffer], offset=offset)

        yield from (replace(loop, body=map_slices(part, slot_of)) for part in (loads, rest))

    return replace(kernel, body=rewrite(kernel.body, split))


def _is_worth_splitting(loop: kir.For) -> bool:
    """Within one basic block, the device's compiler moves loads up by itself."""
    is_short = loop.kind is ParallelType.unroll and (loop.extent.constant or 0) <= _MOST_ITERATIONS
    return is_short and any(isinstance(statement, kir.If | kir.For) for statement in loop.body)


def _predicated(loads: kir.Block, guard: Condition) -> Iterator[kir.Statement]:
    """Beside the branches for the ends of a row, ptxas would sink a guarded load to its use."""
    for statement in loads:
        if isinstance(statement, kir.If):
            yield from _predicated(statement.body, guard + statement.condition)
        else:
            assert isinstance(statement, kir.Copy)
            yield replace(statement, when=guard + statement.when)


def _partition(
    block: kir.Block, is_chosen: Callable[[kir.Statement], bool]
) -> tuple[kir.Block, kir.Block]:
    chosen: list[kir.Statement] = []
    rest: list[kir.Statement] = []
    for statement in block:
        if isinstance(statement, kir.If):
            for side, part in zip(
                (chosen, rest), _partition(statement.body, is_chosen), strict=True
            ):
                side += guarded(statement.condition, part)
        else:
            if goes := is_chosen(statement):
                chosen.append(statement)
            if not goes or isinstance(statement, kir.Lookup):  # both parts may need its symbol
                rest.append(statement)
    return tuple(chosen), tuple(rest)
