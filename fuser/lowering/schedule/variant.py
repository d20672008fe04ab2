"""What a scheduler returns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fuser.errors import ScheduleError
from fuser.ir.algebra.conditions import Compare, Condition, at_most
from fuser.ir.algebra.index import Index, IndexLike, Role, as_index, call, substitute, symbol
from fuser.ir.dtypes import DataType
from fuser.ir.fusion.domain import MemoryType
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.lowered import Put
from fuser.ir.fusion.values import TensorView, Value, tensors_in
from fuser.ir.host import Largest, Step
from fuser.ir.kernel.kernel import Kernel
from fuser.ir.kernel.nodes import Let

MAX_VARIANTS = 32  # an export builds them all
_ON_CHIP_BYTES = "on_chip_bytes"


@dataclass(frozen=True, slots=True)
class Copies:
    """Finds a segment's tensors in the copy of it that is being scheduled."""

    fusion: Fusion
    values: Mapping[Value, Value]
    _sources: dict[TensorView, TensorView] = field(default_factory=dict)

    def __call__(self, tensor: TensorView) -> TensorView:
        copy = self.values[tensor]
        assert isinstance(copy, TensorView)
        return copy

    def origin(self, copy: TensorView) -> TensorView:
        """What a cache holds. Any other copy has the number of its original."""
        return self._sources.get(copy, copy)

    def to_schedule(
        self, stages: Iterable[TensorView], stored: Iterable[TensorView]
    ) -> list[TensorView]:
        """The copies of `stages`, and the copies `stored`. One result of an expression stands for
        all, since they share their loops."""
        results = (x for t in stages for x in (t.definition.results if t.definition else [t]))
        found: dict[object, TensorView] = {}
        for tensor in (*map(self, tensors_in(results)), *stored):
            found.setdefault(tensor.definition or tensor, tensor)
        return list(found.values())

    def keep(self, tensors: Iterable[TensorView], memory: MemoryType) -> list[TensorView]:
        """Stores the copies of `tensors`, and returns the tensors that hold them."""
        held = []
        for original in dict.fromkeys(tensors):
            tensor = self(original)
            if tensor in self.fusion.inputs:
                tensor = tensor.cache_after()
            elif tensor in self.fusion.outputs:
                is_put = isinstance(tensor.definition, Put)
                tensor = tensor.cache_operand(0) if is_put else tensor.cache_before()
            self._sources[tensor] = original
            held.append(tensor.set_memory_type(memory))
        return held


@dataclass(frozen=True, slots=True)
class Rounds:
    """The second launch runs `count` times, each on the results of the one before."""

    count: Index
    parameter: Index
    values: tuple[Index, ...]  # of the parameter, in each round that there can be


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to run a segment.

    The host runs `steps` on every call: they compute the schedule's parameters and check all that
    lowering may assume. `apply` schedules a copy of the segment with the primitives.
    """

    name: str
    steps: tuple[Step, ...]
    apply: Callable[[Copies], None]
    index_type: DataType = DataType.Int32
    # A row's bits depend on how many rows there are, or on where it stands among them.
    depends_on_batch: bool = False
    rounds: Rounds | None = None
    is_for_idle_cores: bool = False  # it gives up bandwidth for latency

    @property
    def precheck(self) -> tuple[Step, ...]:
        """The steps that can run before lowering has told how much buffer a tile takes."""
        return tuple(itertools.takewhile(lambda step: not isinstance(step, Largest), self.steps))

    def for_large_tensors(self) -> Variant:
        """The same, for when its 32-bit indices do not reach."""
        return replace(self, name=f"{self.name}_large", index_type=DataType.Int)

    def for_idle_cores(self) -> Variant:
        return replace(self, is_for_idle_cores=True)

    def by_batch(self, does_depend: bool = True) -> Variant:
        return replace(self, depends_on_batch=self.depends_on_batch or does_depend)

    @property
    def assumed(self) -> Condition:
        return tuple(step for step in self.steps if isinstance(step, Compare))


@dataclass(frozen=True, slots=True)
class Declined:
    reason: str


class Steps:
    """Collects the steps of a variant."""

    def __init__(self, *conditions: Compare) -> None:
        self.all: list[Step] = list(conditions)

    def choose(self, name: str, value: IndexLike) -> Index:
        """A parameter of the schedule. It is tiling data unless it is constant."""
        value = as_index(value)
        if value.constant is not None:
            return value
        self.all.append(Let(parameter := symbol(name, Role.PARAMETER), value))
        return parameter

    def need(self, *conditions: Compare) -> None:
        self.all += conditions

    def variant(self, name: str, apply: Callable[[Copies], None], index64: bool = False) -> Variant:
        return Variant(name, tuple(self.all), apply, DataType.Int if index64 else DataType.Int32)


def on_chip_bytes(parameters: Mapping[Index, Index]) -> Index:
    """The buffer that a variant needs with these values of its parameters. It stands in a
    `Largest` step until the variant is lowered."""
    return call(_ON_CHIP_BYTES, *(each for pair in parameters.items() for each in pair))


def with_on_chip_bytes(steps: Iterable[Step], kernels: Sequence[Kernel]) -> Iterator[Step]:
    """Puts in what the lowered kernels need."""
    steps = list(steps)
    unknown = {step.variable for step in steps if isinstance(step, Let | Largest)}
    for step in steps:
        unknown -= {step.variable} if isinstance(step, Let | Largest) else set()
        if isinstance(step, Largest) and step.fits[0].left.name == _ON_CHIP_BYTES:
            arguments, room = step.fits[0].left.args, step.fits[0].right
            values = dict(zip(arguments[::2], arguments[1::2], strict=True))
            needs = dict.fromkeys(substitute(kernel.on_chip_bytes, values) for kernel in kernels)
            if any(not unknown.isdisjoint(need.symbols) for need in needs):
                raise ScheduleError("its buffers depend on a parameter that follows from its tile")
            step = replace(step, fits=tuple(at_most(need, room) for need in needs))
        yield step
