"""Kernel IR: loops, conditions, and three-address statements on slices of buffers.

Ops mean what the op table says. A division in an index is only used where its numerator is not
negative and its divisor is positive. Loops that run in parallel do not appear: their variables are
the symbols in `LAUNCH_INDEX`, and their extents are `Kernel.launch`.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from fuser.ir.conditions import Condition
from fuser.ir.domain import ParallelType
from fuser.ir.dtypes import DataType, Number
from fuser.ir.extents import Requirement
from fuser.ir.index import ONE, ZERO, Index, Role, symbol
from fuser.ir.reducers import Reducer
from fuser.ir.values import TensorView

LAUNCH_INDEX = {kind: symbol(kind.name, Role.LAUNCH) for kind in ParallelType if kind.is_parallel}


class Space(enum.Enum):
    ARGUMENT = "argument"  # a scalar passed by value
    GLOBAL = "global"
    SHARED = "shared"
    LOCAL = "local"  # registers on CUDA; on Ascend, arrays are in the Unified Buffer


class Task(enum.Enum):
    """The cores of a block on Ascend.

    A mixed block is a cube core and two vector cores. The launch counts only the latter, and the
    cube core has the index of the first. The body ends in two `If`s: the cube's part, and theirs.
    A pair is such a block whose vector cores are a cluster, and whose cube core rests.
    """

    VECTOR = "vector"
    CUBE = "cube"
    MIXED = "mixed"
    PAIR = "pair"


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    name: str  # a hint: printers make names unique. Empty for a value the user did not name
    dtype: DataType
    space: Space = Space.LOCAL
    size: Index | None = None  # elements; None for a variable, or for strided global memory
    alignment: int = 16  # bytes known to divide its address
    is_temporary: bool = False  # one statement writes it, before any reads it
    crosses_threads: bool = False  # a thread may read what another wrote
    is_aliased: bool = False  # an in-place output and its input: two names for the same memory

    @property
    def is_variable(self) -> bool:
        return self.size is None and self.space is not Space.GLOBAL


# Operands


@dataclass(frozen=True, slots=True)
class Slice:
    """The elements `offset + sum(i * stride)` of a buffer. With no axes it is one element."""

    buffer: Buffer
    offset: Index = ZERO
    extents: tuple[Index, ...] = ()
    strides: tuple[Index, ...] = ()
    capacities: tuple[Index, ...] = field(default=(), compare=False)  # the extents outside a tail

    @property
    def dtype(self) -> DataType:
        return self.buffer.dtype


@dataclass(frozen=True, slots=True)
class Element:
    """An element of a tensor, until the `index` pass makes it a slice.

    Arguments are indexed by their logical axes, and stored tensors by their loops.
    """

    tensor: TensorView
    indices: tuple[Index, ...]

    @property
    def dtype(self) -> DataType:
        return self.tensor.type


@dataclass(frozen=True, slots=True)
class Constant:
    value: Number
    dtype: DataType
    _bits: str = field(init=False, repr=False)  # tells 0.0 from -0.0 in comparisons

    def __post_init__(self) -> None:
        kind = float if self.dtype.is_float else int if self.dtype.is_integer else bool
        object.__setattr__(self, "value", kind(self.value))
        object.__setattr__(self, "_bits", repr(self.value))


@dataclass(frozen=True, slots=True)
class IndexValue:
    index: Index
    dtype: DataType = DataType.Int


@dataclass(frozen=True, slots=True)
class Truth:
    condition: Condition
    dtype: DataType = DataType.Bool


Place = Slice | Element
Operand = Place | Constant | IndexValue | Truth


# Statements


@dataclass(frozen=True, slots=True)
class Compute:
    """A row of the op table, or an op of the target, on each element."""

    op: str
    target: Place
    operands: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Copy:
    """A load or a store. Where `when` fails, nothing is read and the target gets 0."""

    target: Place
    source: Operand
    when: Condition = ()


@dataclass(frozen=True, slots=True)
class Lookup:
    """Defines `variable` as the position that the integer `source` names among `extent` elements.

    A negative one counts from the end. Where `when` fails, or `source` is out of range, `variable`
    is `extent`. A simulator faults on the latter, so a lookup stays inside its guards.
    """

    variable: Index
    source: Operand
    extent: Index
    when: Condition = ()


@dataclass(frozen=True, slots=True)
class Accumulate:
    """Combines `operands` into `targets`, along each axis on which the targets have stride 0."""

    reducer: Reducer
    targets: tuple[Place, ...]
    operands: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class ThreadReduce:
    """Combines `targets` across the threads along `axis`. Every thread gets the result.

    One that `scans` has a second target, which gets the result of the threads before this one.
    """

    reducer: Reducer
    targets: tuple[Place, ...]
    axis: ParallelType
    scans: bool = False


@dataclass(frozen=True, slots=True)
class Instruction:
    """One call of the target's own API. `arguments` are in the order of the call."""

    name: str
    arguments: tuple[Operand | Index | str, ...] = ()
    reads: tuple[Slice, ...] = ()
    writes: tuple[Slice, ...] = ()


@dataclass(frozen=True, slots=True)
class Barrier:
    """All threads of a block wait for each other."""


@dataclass(frozen=True, slots=True)
class Allocate:
    """Declares a buffer, `byte_offset` into its memory space where we place it ourselves."""

    buffer: Buffer
    byte_offset: Index | None = None


@dataclass(frozen=True, slots=True)
class Let:
    variable: Index
    value: Index


@dataclass(frozen=True, slots=True)
class For:
    variable: Index
    extent: Index
    kind: ParallelType
    body: Block


@dataclass(frozen=True, slots=True)
class If:
    condition: Condition
    body: Block


Statement = (
    Compute
    | Copy
    | Lookup
    | Accumulate
    | ThreadReduce
    | Instruction
    | Barrier
    | Allocate
    | Let
    | For
    | If
)
Block = tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Field:
    """A member of the tiling data struct, as wide as an index, and what the host puts in it."""

    variable: Index
    value: Index
    is_unsigned: bool = False


@dataclass(frozen=True, slots=True)
class Kernel:
    """Outside `body` and `launch`, indices are in the host's symbols."""

    name: str
    index_type: DataType = DataType.Int
    inputs: tuple[Buffer, ...] = ()
    outputs: tuple[Buffer, ...] = ()
    scratch: Mapping[Buffer, Index] = field(default_factory=dict)  # workspace, in elements
    tiling: tuple[Field, ...] = ()
    launch: Mapping[ParallelType, Index] = field(default_factory=dict)
    max_threads: int = 1
    on_chip_bytes: Index = ZERO  # of shared memory or Unified Buffer
    requirements: tuple[Requirement, ...] = ()
    body: Block = ()
    library: str = ""  # if so, the body is one call of it, which the host makes
    task: Task = Task.VECTOR

    def extent(self, kind: ParallelType) -> Index:
        return self.launch.get(kind, ONE)

    def launched(self, kind: ParallelType) -> Index:
        """As the driver counts it: the blocks of each cluster lie along grid_x."""
        blocks = self.extent(ParallelType.cluster) if kind is ParallelType.grid_x else ONE
        return self.extent(kind) * blocks

    def __str__(self) -> str:
        from fuser.ir.kernel.text import print_kernel

        return print_kernel(self)
