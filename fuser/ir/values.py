"""The values of Fusion IR: scalars and tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fuser.errors import DefinitionError
from fuser.ir.domain import IterDomain, MemoryType, ParallelType, TensorDomain
from fuser.ir.dtypes import DataType, Number
from fuser.ir.index import Index

if TYPE_CHECKING:
    from fuser.ir.exprs import Expr
    from fuser.ir.fusion import Fusion


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        return getattr(operands[0].fusion.ops, name)(*(operands[::-1] if reflected else operands))

    return apply


class Value:
    """`==` is identity, so that values can be keys; `ops.eq` compares elements."""

    __array_ufunc__ = None  # makes a NumPy number on the left defer to our operators

    def __init__(self, fusion: Fusion, dtype: DataType) -> None:
        self.fusion = fusion
        self.type = dtype
        self.name: str | None = None  # the user's, if any
        self.is_implicit = False  # a conversion or a copy that the front end put in unasked
        self.meaning: Expr | None = None  # as the user wrote it
        self.definition: Expr | None = None  # as schedules and lowering have rewritten it
        self.number = fusion.register(self)

    def dtype(self) -> DataType:
        return self.type

    @property
    def extents(self) -> tuple[Index, ...]:
        return ()

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def label(self) -> str:
        return self.name or f"{'t' if isinstance(self, TensorView) else 's'}{self.number}"

    def __bool__(self) -> bool:
        raise DefinitionError(f"{self!r} has no value until the fusion runs; select with where()")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("floor_mod"), _operator("floor_mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__ = _operator("bitwise_left_shift")
    __rlshift__ = _operator("bitwise_left_shift", True)
    __rshift__ = _operator("bitwise_right_shift")
    __rrshift__ = _operator("bitwise_right_shift", True)
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("bitwise_not")


class Scalar(Value):
    """A constant, a size, an input, or the result of an expression on scalars."""

    def __init__(
        self,
        fusion: Fusion,
        dtype: DataType,
        constant: Number | None = None,
        index: Index | None = None,
    ) -> None:
        super().__init__(fusion, dtype)
        self.constant = constant  # already rounded to `dtype`
        self.index = index  # for a size or an integer input, its form in the index algebra

    def __repr__(self) -> str:
        return f"{self.label}: {self.type}" if self.constant is None else repr(self.constant)


@dataclass(frozen=True, slots=True)
class Layout:
    """What is declared about the strides of a tensor in global memory.

    `contiguity` says for each axis: True, dense over the next inner axis; False, any stride; None,
    stride 0. `order` lists the axes from the outermost in memory to the innermost.
    """

    contiguity: tuple[bool | None, ...]
    order: tuple[int, ...]

    @staticmethod
    @functools.cache
    def dense(rank: int) -> Layout:
        return Layout((True,) * rank, tuple(range(rank)))


class TensorView(Value):
    def __init__(self, fusion: Fusion, dtype: DataType, domain: TensorDomain) -> None:
        super().__init__(fusion, dtype)
        self.domain = domain
        self._extents = tuple([axis.extent for axis in domain.axes])
        self.layout = Layout.dense(len(self._extents))
        self.is_cpu = False  # a rank-0 input that stays on the host and is passed by value
        self.overwrites: int | None = None  # of an in-place output: the number of its input
        self.is_stored = False  # has a buffer and loops of its own, where it need not
        self.memory: MemoryType | None = None  # None leaves the place to the compiler
        self.inline_position = 0  # how many outer loops it may share with other tensors
        self.pipeline_stages = 1  # how many iterations' tiles it holds at once

    @property
    def extents(self) -> tuple[Index, ...]:
        return self._extents

    def size(self, dim: int) -> Scalar:
        extent = self.extents[self.wrap_dim("size", dim)]
        if extent.constant is not None:
            return Scalar(self.fusion, DataType.Int, constant=extent.constant)
        return Scalar(self.fusion, DataType.Int, index=extent)

    def shape(self) -> list[Scalar]:
        return [self.size(dim) for dim in range(self.ndim)]

    def wrap_dim(self, caller: str, dim: object) -> int:
        """`dim` as a position from the front."""
        position = getattr(dim, "__index__", lambda: None)()
        if position is None or isinstance(dim, bool):
            raise DefinitionError(f"{caller}: dim {dim!r} is not an integer")
        if not -self.ndim <= position < self.ndim:
            remedy = f"use {-self.ndim}..{self.ndim - 1}" if self.ndim else "it has no axes"
            raise DefinitionError(f"{caller}: dim {dim} is out of range for {self!r}; {remedy}")
        return int(position) % self.ndim

    def __repr__(self) -> str:
        return f"{self.label}[{', '.join(map(str, self.extents))}]"

    # Schedule primitives; schedule.py has their rules.

    def split(
        self, axis: int, factor: int | Index | Scalar, inner_split: bool = True
    ) -> TensorView:
        return self.fusion.sched.split(self, axis, factor, inner_split)

    def peel(self, axis: int, row: int, width: int) -> TensorView:
        return self.fusion.sched.peel(self, axis, row, width)

    def merge(self, outer: int, inner: int | None = None) -> TensorView:
        return self.fusion.sched.merge(self, outer, inner)

    def reorder(self, old_to_new: Mapping[int, int]) -> TensorView:
        return self.fusion.sched.reorder(self, old_to_new)

    def rfactor(self, axes: Sequence[int]) -> TensorView:
        return self.fusion.sched.rfactor(self, axes)

    def cache_after(self) -> TensorView:
        return self.fusion.sched.cache_after(self)

    def cache_before(self) -> TensorView:
        return self.fusion.sched.cache_before(self)

    def cache_operand(self, position: int) -> TensorView:
        return self.fusion.sched.cache_operand(self, position)

    def swizzle(self, row: int, column: int, unit: int) -> TensorView:
        return self.fusion.sched.swizzle(self, row, column, unit)

    def pipeline(self, stages: int) -> TensorView:
        return self.fusion.sched.pipeline(self, stages)

    def tensorize(self) -> TensorView:
        return self.fusion.sched.tensorize(self)

    def set_memory_type(self, memory: MemoryType) -> TensorView:
        return self.fusion.sched.set_memory_type(self, memory)

    def axis(self, position: int) -> LoopAxis:
        return self.fusion.sched.axis(self, position)

    def get_loop_domain(self) -> list[LoopAxis]:
        return [LoopAxis(self, axis) for axis in self.domain.loop]


@dataclass(frozen=True, slots=True, eq=False)
class LoopAxis:
    """One loop of one tensor."""

    tensor: TensorView
    axis: IterDomain

    def parallelize(self, kind: ParallelType) -> None:
        self.tensor.fusion.sched.parallelize(self.tensor, self.axis, kind)

    def extent(self) -> Scalar:
        extent = self.axis.extent
        index = extent if extent.constant is None else None
        return Scalar(self.tensor.fusion, DataType.Int, extent.constant, index)

    def __repr__(self) -> str:
        return repr(self.axis)


def tensors_in(values: Iterable[Value]) -> list[TensorView]:
    return [value for value in values if isinstance(value, TensorView)]
