"""Walking and rewriting Kernel IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from fuser.ir.algebra.conditions import Condition
from fuser.ir.algebra.index import Index
from fuser.ir.kernel.nodes import (
    Accumulate,
    Allocate,
    Block,
    Buffer,
    Compute,
    Copy,
    Element,
    For,
    If,
    IndexValue,
    Instruction,
    Let,
    Lookup,
    Operand,
    Slice,
    Space,
    Statement,
    ThreadReduce,
    Truth,
)

_NESTING = (For, If)


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, each before those nested in it."""
    for statement in block:
        yield statement
        if isinstance(statement, _NESTING):
            yield from walk(statement.body)


def rewrite(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replaces each statement by what `change` gives for it, innermost first."""
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, _NESTING):
            statement = with_body(statement, rewrite(statement.body, change))
        result += change(statement)
    return tuple(result)


def with_body(statement: For | If, body: Block) -> For | If:
    if isinstance(statement, For):
        return For(statement.variable, statement.extent, statement.kind, body)
    return replace(statement, body=body)


def guarded(condition: Condition, body: Iterable[Statement]) -> Block:
    block = tuple(body)
    return (If(condition, block),) if condition and block else block


def sources(statement: Statement) -> tuple[Operand, ...]:
    """What the statement itself reads."""
    match statement:
        case Compute():
            return statement.operands
        case Copy() | Lookup():
            return (statement.source,)
        case Accumulate():
            return statement.operands + statement.targets
        case ThreadReduce():
            return statement.targets
        case Instruction():
            return statement.reads
    return ()


def targets(statement: Statement) -> tuple[Operand, ...]:
    """What the statement itself writes."""
    match statement:
        case Compute() | Copy():
            return (statement.target,)
        case Accumulate() | ThreadReduce():
            return statement.targets
        case Instruction():
            return statement.writes
    return ()


def slices(operands: Iterable[object]) -> list[Slice]:
    return [operand for operand in operands if isinstance(operand, Slice)]


def is_store(copy: Copy) -> bool:
    """Whether it writes global memory."""
    return isinstance(copy.target, Slice) and copy.target.buffer.space is Space.GLOBAL


def buffers_read(*block: Statement) -> set[Buffer]:
    return {at.buffer for s in walk(block) for at in sources(s) if isinstance(at, Slice)}


def buffers_written(*block: Statement) -> set[Buffer]:
    return {at.buffer for s in walk(block) for at in targets(s) if isinstance(at, Slice)}


def buffers_used(*block: Statement) -> list[Buffer]:
    """In order of first use."""
    operands = [operand for s in walk(block) for operand in sources(s) + targets(s)]
    return list({at.buffer: None for at in operands if isinstance(at, Slice)})


def map_operands(statement: Statement, change: Callable[[Operand], Operand]) -> Statement:
    """Replaces what the statement, and those nested in it, read and write."""
    mapped: Callable[[Any], Any] = change  # a place stays a place
    match statement:
        case Compute(op, target, operands):
            return Compute(op, mapped(target), tuple(map(change, operands)))
        case Copy(target, source, when):
            return Copy(mapped(target), change(source), when)
        case For() | If():
            return with_body(statement, tuple(map_operands(x, change) for x in statement.body))
        case Lookup():
            return replace(statement, source=change(statement.source))
        case Accumulate(targets=places, operands=operands):
            places = tuple(map(mapped, places))
            return replace(statement, targets=places, operands=tuple(map(change, operands)))
        case ThreadReduce():
            return replace(statement, targets=tuple(map(mapped, statement.targets)))
        case Instruction():
            arguments = (change(x) if isinstance(x, Operand) else x for x in statement.arguments)
            return replace(statement, arguments=tuple(arguments))
    return statement


def map_slices(block: Iterable[Statement], change: Callable[[Slice], Operand]) -> Block:
    def on_slices(operand: Operand) -> Operand:
        return change(operand) if isinstance(operand, Slice) else operand

    return tuple(map_operands(statement, on_slices) for statement in block)


def with_new_temporaries(block: Block) -> Block:
    """A copy that can stand beside `block`, though each temporary has one writer."""
    new = {buffer: replace(buffer) for buffer in buffers_written(*block) if buffer.is_temporary}
    return map_slices(block, lambda at: replace(at, buffer=new.get(at.buffer, at.buffer)))


def map_indices(statement: Statement, change: Callable[[Index], Index]) -> Statement:
    """Replaces the indices of the statement itself, leaving nested statements alone."""

    def condition(compares: Condition) -> Condition:
        return tuple(compare.map(change) for compare in compares)

    def operand(item: Operand) -> Operand:
        match item:
            case Slice() if not item.buffer.is_variable:
                shape = tuple(map(change, item.extents)), tuple(map(change, item.strides))
                return Slice(item.buffer, change(item.offset), *shape)
            case Element(tensor, indices):
                return Element(tensor, tuple(map(change, indices)))
            case IndexValue():
                return replace(item, index=change(item.index))
            case Truth():
                return Truth(condition(item.condition))
        return item

    match statement:
        case For():
            return For(statement.variable, change(statement.extent), statement.kind, statement.body)
        case If():
            return replace(statement, condition=condition(statement.condition))
        case Let():
            return replace(statement, value=change(statement.value))
        case Allocate(buffer, byte_offset) if byte_offset is not None:
            return Allocate(buffer, change(byte_offset))
        case Copy() if statement.when:
            statement = replace(statement, when=condition(statement.when))
        case Lookup(_, _, extent, when):
            statement = replace(statement, extent=change(extent), when=condition(when))
        case Instruction():
            arguments = tuple(change(a) if isinstance(a, Index) else a for a in statement.arguments)
            statement = replace(statement, arguments=arguments)
    return map_operands(statement, operand)


def indices_of(statement: Statement) -> list[Index]:
    """Those that `map_indices` sees, in its order. This is hot, so it builds no statement."""
    found: list[Index] = []
    operands: tuple[object, ...] = ()
    match statement:
        case Compute():
            operands = (statement.target, *statement.operands)
        case Copy():
            found, operands = _sides(statement.when), (statement.target, statement.source)
        case For():
            return [statement.extent]
        case If():
            return _sides(statement.condition)
        case Let():
            return [statement.value]
        case Allocate() if statement.byte_offset is not None:
            return [statement.byte_offset]
        case Lookup():
            found, operands = [statement.extent, *_sides(statement.when)], (statement.source,)
        case Accumulate():
            operands = statement.targets + statement.operands
        case ThreadReduce():
            operands = statement.targets
        case Instruction():
            found = [each for each in statement.arguments if isinstance(each, Index)]
            operands = statement.arguments
    for item in operands:
        match item:
            case Slice() if not item.buffer.is_variable:
                found += (*item.extents, *item.strides, item.offset)
            case Element():
                found += item.indices
            case IndexValue():
                found.append(item.index)
            case Truth():
                found += _sides(item.condition)
    return found


def _sides(condition: Condition) -> list[Index]:
    return [side for compare in condition for side in (compare.left, compare.right)]


def symbols_of(statement: Statement) -> set[Index]:
    return {symbol for index in indices_of(statement) for symbol in index.symbols}
