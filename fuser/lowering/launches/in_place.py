"""In-place outputs behave as if all inputs were read before anything is written.

One is written directly if no later kernel reads the part of its input that it writes, and if within
its own kernel only the thread that writes an element reads it, and does so first. Else it waits in
the workspace, and a last launch copies it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from fuser.ir.algebra.conditions import Compare, Condition
from fuser.ir.algebra.index import Index, total
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.lowered import Put
from fuser.ir.fusion.values import Layout, TensorView, Window, tensors_in
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.kernel import Kernel
from fuser.lowering.hardware import Hardware
from fuser.lowering.launches.split import part_of, split_launches
from fuser.lowering.loops.build_loops import build_loops
from fuser.lowering.loops.context import Context
from fuser.lowering.loops.index import index
from fuser.lowering.loops.library import LibraryProduct
from fuser.lowering.loops.replace_symbolic_sizes import replace_symbolic_sizes
from fuser.lowering.matrices import matrices_of
from fuser.lowering.passes.share_values import share_values
from fuser.lowering.rewrite.building import like, made
from fuser.lowering.rewrite.driver import copy_of
from fuser.lowering.schedule.space import Space
from fuser.lowering.windows import is_outside, required_of


def read_too_late(parts: Sequence[Fusion], hardware: Hardware, inputs: Set[int]) -> set[int]:
    """The numbers of the `inputs` of which a part reads what an earlier one may have written, or
    what it may itself write at positions that data chooses."""
    written: dict[int | None, list[Window | None]] = {}
    found = set()
    for part in parts:
        indexed = [y for y in part.outputs if y.window and y.window.indexed]
        for x in tensors_in(x for x in part.inputs if x.number in inputs):
            own = [y.window for y in indexed if y.overwrites == x.number]
            if not keeps_out(part, x, [*written.get(x.number, ()), *own], hardware):
                found.add(x.number)
        for output in part.outputs:
            written.setdefault(output.overwrites, []).append(output.window)
    return found


def keeps_out(
    part: Fusion, x: TensorView, windows: Sequence[Window | None], hardware: Hardware
) -> bool:
    """Whether `part` reads nothing of `x` within `windows`."""
    if not windows or None in windows:
        return not windows
    if x in {matrix.source for matrix in matrices_of(part.expressions())}:
        return False
    space, size = Space(part, hardware), part.extents.canonical
    reads = space.may_read(x)
    facts = required_of(part).assuming(space.ranges)
    return all(is_outside(x, at, window, size, facts) for at in reads for window in windows)


def copy_last(fusion: Fusion, late: Sequence[TensorView]) -> tuple[Fusion, Fusion]:
    """`fusion` with ordinary outputs for those in `late`, and the copy of them to their places."""
    waiting = [stand_in for output in late for stand_in in _stand_ins(output)]
    others = [output for output in fusion.outputs if output not in set(late)]
    first = part_of(fusion, fusion.inputs, [*others, *waiting])
    return first, part_of(fusion, [*waiting], list(late))


def _stand_ins(output: TensorView) -> list[TensorView]:
    """The copy has the loops of `output`. An indexed write waits for its positions too."""
    expr = output.definition
    assert expr is not None
    if output.window and output.window.indexed:
        waiting = [made(copy_of(x, like(x, x.extents))) for x in expr.operands]
        output.meaning = output.definition = replace(expr, operands=tuple(waiting))
        return waiting
    new = TensorView(output.fusion, output.type, output.domain)
    new.name, new.inline_position = f"{output.label}_new", output.inline_position
    new.layout = Layout((True,) * output.ndim, output.layout.order)
    is_put = isinstance(expr, Put)
    new.meaning = new.definition = (
        copy_of(expr.operands[0], new) if is_put else replace(expr, results=(new,))
    )
    output.meaning = output.definition = Put((new,), (output,)) if is_put else copy_of(new, output)
    return [new]


def safe_launches(fusion: Fusion, hardware: Hardware, assumed: Condition) -> list[Fusion]:
    """The launches of a scheduled fusion."""
    launches = split_launches(fusion)
    if not (aliases := fusion.aliases):
        return launches
    unsafe = set().union(*(races(part, hardware, assumed) for part in launches))
    for at, part in enumerate(launches):
        written = {y.overwrites for earlier in launches[:at] for y in earlier.outputs}
        unsafe.update(x.number for x in part.inputs if x.number in written)
    # No indexed write meets a read of its own segment.
    late = [
        y for y, x in aliases.items() if x.number in unsafe and not (y.window and y.window.indexed)
    ]
    if not late:
        return launches
    first, last = copy_last(fusion, late)
    # What is left may run in another order, in which other writes come too early.
    return [*safe_launches(first, hardware, assumed), last]


def races(launch: Fusion, hardware: Hardware, assumed: Condition) -> set[int]:
    """The numbers of the inputs of which the kernel might read an element after overwriting it."""
    if not (aliases := launch.aliases):
        return set()
    products = (expr for expr in launch.expressions() if isinstance(expr, LibraryProduct))
    if multiplied := {matrix.source for matrix in matrices_of(products)} & {*aliases.values()}:
        return {x.number for x in (*multiplied, *aliases.values())}
    context = Context(launch, hardware, assumed)
    kernel = build_loops(replace_symbolic_sizes(Kernel(launch.name), context), context)
    harmless = set(_reads_outside_the_writes(context))
    kernel = share_values(index(kernel, context), context)

    read_as = {context.buffers[x]: x for x in aliases.values()}
    written_as = {context.buffers[y]: x for y, x in aliases.items()}
    later_writes: dict[tuple[int, Index], frozenset[Compare]] = {}
    found = set()
    for copy, guard in reversed(list(_copies(kernel.body, frozenset()))):
        if isinstance(read := copy.source, kir.Slice) and read.buffer in read_as:
            # The same offset under the same guard is the same thread, in the same iteration.
            place = read_as[read.buffer].number, read.offset
            write_guard = later_writes.get(place)
            is_own = write_guard is not None and write_guard <= guard and not copy.when
            if not is_own and place not in harmless:
                found.add(place[0])
        if isinstance(write := copy.target, kir.Slice) and write.buffer in written_as:
            later_writes[written_as[write.buffer].number, write.offset] = guard
    return found


def _reads_outside_the_writes(context: Context) -> Iterator[tuple[int, Index]]:
    """The number of the input and the offset of each, if that holds wherever it is read."""
    aliases, verdicts = context.fusion.aliases, dict[tuple[int, Index], bool]()
    for stage in context.stages.values() if any(y.window for y in aliases) else ():
        for copy, _ in _copies(stage.body, frozenset()):
            if isinstance(read := copy.source, kir.Element) and read.tensor in {*aliases.values()}:
                x, facts = read.tensor, stage.facts.assuming(copy.when)
                windows = (y.window for y, target in aliases.items() if target is x)
                is_clear = all(is_outside(x, read.indices, w, context.size, facts) for w in windows)
                place = x.number, total(map(Index.__mul__, read.indices, context.strides[x]))
                verdicts[place] = verdicts.get(place, True) and is_clear
    return (place for place, is_clear in verdicts.items() if is_clear)


def _copies(
    block: kir.Block, guard: frozenset[Compare]
) -> Iterator[tuple[kir.Copy, frozenset[Compare]]]:
    for statement in block:
        if isinstance(statement, kir.Copy):
            yield statement, guard
        elif isinstance(statement, kir.If):
            yield from _copies(statement.body, guard.union(statement.condition))
        elif isinstance(statement, kir.For):
            yield from _copies(statement.body, guard)
