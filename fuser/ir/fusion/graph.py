"""A fusion: inputs, outputs, and the graph of expressions between them."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from fuser.errors import DefinitionError
from fuser.ir.algebra.extents import Extents
from fuser.ir.fusion.domain import TensorDomain
from fuser.ir.fusion.exprs import Matmul, Reduce
from fuser.ir.fusion.values import Expr, Owner, TensorView, Value, ValueList, tensors_in

MAX_RANK = 12
MAX_EXPRESSIONS = 100_000


def too_many_expressions() -> str:
    return f"a fusion holds at most {MAX_EXPRESSIONS:,} expressions; split it in several"


@dataclass(frozen=True, slots=True, eq=False)
class ScheduleStep:
    """One call of a method of `Schedule`, kept so that a manual schedule can be printed."""

    primitive: str
    arguments: tuple[Any, ...]
    made: TensorView | None = None


class Fusion(Owner):
    """Outputs are distinct tensors, and none is an input: the front end copies where needed."""

    def __init__(self, name: str = "fusion") -> None:
        super().__init__()
        self.name = name
        self.inputs: ValueList[Value] = ValueList()
        self.outputs: ValueList[TensorView] = ValueList()
        self.added_seed: Value | None = None  # the input that random ops with no seed added
        self.schedule_steps: list[ScheduleStep] = []
        self._expression_count = 0
        self._inherits_schedule = False

    @property
    def is_scheduled(self) -> bool:
        return bool(self.schedule_steps) or self._inherits_schedule

    @property
    def aliases(self) -> dict[TensorView, TensorView]:
        """For each in-place output, the input that it overwrites. A part may lack that input."""
        inputs: dict[int | None, TensorView] = {x.number: x for x in tensors_in(self.inputs)}
        return {y: inputs[y.overwrites] for y in self.outputs if y.overwrites in inputs}

    @property
    def writes_in_place(self) -> bool:
        return any(output.overwrites is not None for output in self.outputs)

    @property
    def returned(self) -> list[TensorView]:
        """The outputs that a call allocates and returns."""
        return [output for output in self.outputs if output.overwrites is None]

    def define(self, expr: Expr) -> None:
        """Gives the results of `expr` their meaning."""
        self._expression_count += 1
        if self._expression_count > MAX_EXPRESSIONS:
            raise DefinitionError(too_many_expressions())
        for result in expr.results:
            result.meaning = result.definition = expr

    def expressions(self) -> list[Expr]:
        """The expressions that the outputs need, each after those that define its operands."""
        return expressions_of(self.outputs)

    def tensors(self) -> ValueList[TensorView]:
        """The inputs and all tensors that the outputs need, in the order of `expressions`."""
        results = (result for expr in self.expressions() for result in expr.results)
        return tensors_in([*self.inputs, *results])

    def uses(self) -> dict[Value, list[Expr]]:
        """For each value, the expressions that read it, once for each time they do."""
        found: dict[Value, list[Expr]] = {}
        for expr in self.expressions():
            for operand in expr.operands:
                found.setdefault(operand, []).append(expr)
        return found

    def clone(self, scheduled: bool = True) -> tuple[Fusion, dict[Value, Value]]:
        """A copy with or without the schedule, and the copy of each value."""
        return self.extract(self.inputs, self.outputs, scheduled)

    def extract(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[TensorView],
        scheduled: bool = True,
        extents: Extents | None = None,
    ) -> tuple[Fusion, dict[Value, Value]]:
        """A copy of the part between `inputs` and `outputs`, and the copy of each value in it.

        A small part of a large fusion should be given the `extents` that concern it.
        """
        part = type(self)(self.name)
        part.extents = extents or self.extents.copy()
        part._inherits_schedule = scheduled and self.is_scheduled
        twins: dict[Value, Value] = {}

        def twin_of(value: Value) -> Value:
            if value not in twins:
                twin = twins[value] = copy.copy(value)
                twin.fusion, twin.meaning, twin.definition = part, None, None
                part.values.append(twin)
                if isinstance(twin, TensorView) and (not scheduled or value in given):
                    _unschedule(twin, None if value in given else value.meaning)
            return twins[value]

        def copy_of(expr: Expr) -> Expr:
            operands, results = (tuple(map(twin_of, vs)) for vs in (expr.operands, expr.results))
            return dataclasses.replace(expr, operands=operands, results=results)

        given = set(inputs)
        part.inputs = ValueList(map(twin_of, inputs))
        source = (lambda value: value.definition) if scheduled else (lambda value: value.meaning)
        for expr in expressions_of(outputs, given, source):
            part.define(copy_of(expr))
        # A schedule rewrites definitions only; the reference still needs what the user wrote.
        rewritten = (v for v in twins if v.meaning is not v.definition and v not in given)
        for meaning in {value.meaning for value in rewritten if scheduled}:
            if meaning and all(value in twins for value in (*meaning.operands, *meaning.results)):
                for result in (kept := copy_of(meaning)).results:
                    result.meaning = kept
        part.outputs = tensors_in(map(twin_of, outputs))
        # Copies keep their numbers, and so their labels; values made later must not reuse them.
        part.numbers_taken = self.numbers_taken
        return part, twins


def _unschedule(tensor: TensorView, meaning: Expr | None) -> None:
    if isinstance(meaning, Reduce):
        tensor.domain = TensorDomain.of(meaning.operands[0].extents, meaning.axes)
    elif isinstance(meaning, Matmul):
        tensor.domain = TensorDomain.of(meaning.root_extents, meaning.swept_axes)
    else:
        tensor.domain = TensorDomain.of(tensor.extents)
    tensor.is_stored, tensor.memory, tensor.inline_position = False, None, 0
    tensor.pipeline_stages = 1


def expressions_of(
    values: Iterable[Value],
    given: Set[Value] = frozenset(),
    source: Callable[[Value], Expr | None] = operator.attrgetter("definition"),
) -> list[Expr]:
    """The expressions behind `values`, down to `given`, with producers first."""
    ordered: list[Expr] = []
    opened: set[Expr] = set()
    stack: list[Value | Expr] = [*reversed([*values])]  # an expression lies below its operands
    while stack:
        if isinstance(top := stack.pop(), Expr):
            ordered.append(top)
        elif (expr := source(top)) is not None and expr not in opened and top not in given:
            opened.add(expr)
            stack.append(expr)
            stack += expr.operands[::-1]
    return ordered
