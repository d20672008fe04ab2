"""The vector instructions of Atlas A2, as calls on tiles of one shape.

Values are f32 or i32: dense tiles, a row or a column to broadcast, or scalars. A comparison gives
a `Mask` of packed bits. Instructions run over the padding between rows too, which nothing keeps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuser.ir.dtypes import DataType, Number
from fuser.ir.index import ONE, ZERO, Index, as_index, ceil_div, minimum, round_up
from fuser.ir.kernel import nodes as kir
from fuser.lowering.hardware import BLOCK_BYTES

LANES = 64  # 32-bit elements in one repeat of an instruction
BLOCK_LANES = 8
_FEW_REPEATS = 5  # of a row; as kFewRepeats
_BLOCK_A_ROW = (as_index(BLOCK_LANES), ZERO)  # strides

Value = kir.Operand | Number

_WITH_SCALAR = {"Add": "Adds", "Mul": "Muls", "Max": "Maxs", "Min": "Mins"}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ"}


@dataclass(frozen=True, slots=True)
class Mask:
    bits: kir.Slice


@dataclass(frozen=True, slots=True)
class Shape:
    extents: tuple[Index, ...]  # (columns,) or (rows, columns)
    capacities: tuple[Index, ...]  # with the columns rounded up to the pitch

    @property
    def rows(self) -> Index:
        return self.extents[0] if len(self.extents) == 2 else ONE

    @property
    def pitch(self) -> Index:
        return self.capacities[-1]

    @property
    def strides(self) -> tuple[Index, ...]:
        return (self.pitch, ONE)[-len(self.extents) :]

    @property
    def count(self) -> Index:
        return self.rows * self.pitch if len(self.extents) == 2 else self.extents[0]

    @property
    def most_rows(self) -> Index:
        return self.capacities[0] if len(self.extents) == 2 else ONE

    @property
    def size(self) -> Index:
        return self.most_rows * self.pitch

    @property
    def geometry(self) -> tuple[Index, Index, Index]:
        return self.rows, self.extents[-1], self.pitch

    def along(self, axis: int) -> Shape:
        capacity = self.capacities[axis]
        return Shape(
            (self.extents[axis],), (capacity if axis else round_up(capacity, BLOCK_BYTES),)
        )


ONE_ELEMENT = Shape((ONE,), (as_index(BLOCK_BYTES),))


def is_scalar(value: Value) -> bool:
    return not isinstance(value, kir.Slice) or all(stride is ZERO for stride in value.strides)


def as_block(buffer: kir.Buffer) -> kir.Slice:
    """A block of equal values, as the column that a tile of one row meets."""
    return kir.Slice(buffer, ZERO, (ONE, ONE), _BLOCK_A_ROW)


class Tiles:
    """Appends instructions to `statements`. Each method returns a new temporary."""

    def __init__(self, shape: Shape, statements: list[kir.Statement]) -> None:
        self.shape, self.statements = shape, statements

    def on(self, shape: Shape) -> Tiles:
        return Tiles(shape, self.statements)

    def new(self, dtype: DataType, size: Index | None = None) -> kir.Slice:
        buffer = kir.Buffer("", dtype, size=size or self.shape.size, is_temporary=True)
        return kir.Slice(buffer, ZERO, self.shape.extents, self.shape.strides)

    def emit(
        self,
        name: str,
        target: kir.Slice,
        *arguments: kir.Operand | Index | str,
        scratch: Sequence[kir.Slice] = (),
    ) -> kir.Slice:
        reads = tuple(a for a in arguments if isinstance(a, kir.Slice) and a not in scratch)
        self.statements.append(
            kir.Instruction(name, (target, *arguments), reads, (target, *scratch))
        )
        return target

    def update(self, name: str, target: kir.Slice, *arguments: kir.Slice | Index) -> kir.Slice:
        """An instruction that reads its target too."""
        reads = (target, *(a for a in arguments if isinstance(a, kir.Slice)))
        self.statements.append(kir.Instruction(name, (target, *arguments), reads, (target,)))
        return target

    # Scalars and broadcasts

    def scalar(self, op: str, dtype: DataType, *operands: kir.Operand) -> kir.Slice:
        """A row of the op table, on the scalar unit."""
        target = kir.Slice(kir.Buffer("", dtype, is_temporary=True))
        elements = (
            kir.Slice(o.buffer, o.offset) if isinstance(o, kir.Slice) else o for o in operands
        )
        self.statements.append(kir.Compute(op, target, tuple(elements)))
        return target

    def in_registers(self, *values: Value) -> list[kir.Operand]:
        """Numbers take the type of the other operands, and scalars move into registers."""
        dtype = next((v.dtype for v in values if not isinstance(v, Number)), DataType.Float)
        typed: list[kir.Operand] = []
        for value in values:
            if isinstance(value, Number):
                value = kir.Constant(value, dtype)
            elif isinstance(value, kir.Slice) and is_scalar(value):
                value = (
                    kir.Slice(value.buffer)
                    if value.buffer.is_variable
                    else self.scalar("set", dtype, value)
                )
            typed.append(value)
        return typed

    def _spread(self, value: kir.Slice) -> tuple[str, kir.Slice]:
        """How `fuser::apply` steps through an operand. A column first becomes a block a row."""
        if ZERO not in value.strides:
            return "fuser::kTile", value
        if value.strides[-1] is ONE:
            return "fuser::kRow", value
        if value.strides == _BLOCK_A_ROW:
            return "fuser::kColumn", value
        shape = self.shape
        for_parts = shape.most_rows * LANES * minimum(shape.pitch // (_FEW_REPEATS * LANES), 1)
        size = round_up(shape.most_rows, BLOCK_LANES) * BLOCK_LANES + for_parts
        blocks = replace(self.new(value.dtype, size), strides=_BLOCK_A_ROW)
        return "fuser::kColumn", self.emit(
            "fuser::to_blocks", blocks, value, shape.rows, shape.pitch
        )

    def _applied(
        self, name: str, a: kir.Operand, b: kir.Operand
    ) -> tuple[str, tuple[kir.Slice | Index, ...]]:
        """The call of an instruction with two sources, and its arguments after the target."""
        (first, left), (second, right) = (
            self._spread(v if isinstance(v, kir.Slice) and not is_scalar(v) else self.dense(v))
            for v in (a, b)
        )
        if first == second == "fuser::kTile":
            return name, (left, right, self.shape.count)
        name = f"fuser::apply<fuser::{name}, {first}, {second}>"
        return name, (left, right, *self.shape.geometry)

    def dense(self, value: Value) -> kir.Slice:
        (operand,) = self.in_registers(value)
        if is_scalar(operand) or not isinstance(operand, kir.Slice):
            return self.emit("Duplicate", self.new(operand.dtype), operand, self.shape.count)
        if ZERO not in operand.strides:
            return operand
        how, source = self._spread(operand)
        return self.emit(
            f"fuser::spread<{how}>", self.new(source.dtype), source, *self.shape.geometry
        )

    # Arithmetic

    def unary(self, name: str, x: Value) -> kir.Slice:
        """Abs, Exp, Ln or Sqrt."""
        source = self.dense(x)
        return self.emit(name, self.new(source.dtype), source, self.shape.count)

    def binary(self, name: str, x: Value, y: Value) -> kir.Slice:
        """Add, Sub, Mul, Div, Max or Min. Max and Min of NaN are undefined."""
        a, b = self.in_registers(x, y)
        if is_scalar(a) and name in _WITH_SCALAR:
            a, b = b, a
        if is_scalar(b) and name == "Sub":
            minus = isinstance(b, kir.Constant) and b.dtype.is_float
            name, b = (
                "Add",
                kir.Constant(-b.value, b.dtype)
                if minus and isinstance(b, kir.Constant)
                else self.scalar("neg", b.dtype, b),
            )
        if is_scalar(b) and name in _WITH_SCALAR:
            source = self.dense(a)
            return self.emit(_WITH_SCALAR[name], self.new(a.dtype), source, b, self.shape.count)
        call, arguments = self._applied(name, a, b)
        return self.emit(call, self.new(a.dtype), *arguments)

    def scale_and_shift(self, x: Value, scale: Value, shift: Value) -> kir.Slice:
        """`x * scale + shift`, in place. The copy is dropped if nothing else needs `x`."""
        call, arguments = self._applied("FusedMulAdd", *self.in_registers(scale, shift))
        source = self.dense(x)
        result = self.emit("fuser::copy", self.new(source.dtype), source, self.shape.count)
        return self.update(call, result, *arguments)

    def add(self, x: Value, y: Value) -> kir.Slice:
        return self.binary("Add", x, y)

    def sub(self, x: Value, y: Value) -> kir.Slice:
        return self.binary("Sub", x, y)

    def mul(self, x: Value, y: Value) -> kir.Slice:
        return self.binary("Mul", x, y)

    def div(self, x: Value, y: Value) -> kir.Slice:
        return self.binary("Div", x, y)

    def cast(self, x: Value, dtype: DataType, rounding: str = "NONE") -> kir.Slice:
        """One Cast instruction, for a pair of types and a rounding that A2 has."""
        source = self.dense(x)
        return self.emit(
            "Cast", self.new(dtype), source, f"RoundMode::CAST_{rounding}", self.shape.count
        )

    # Bits

    def bits(self, name: str, dtype: DataType, *values: Value) -> kir.Slice:
        """`and`, `or`, `not` or `copy` of the bits of f32 or i32 values, as a tile of `dtype`."""
        operands = [self.dense(value) for value in values]
        return self.emit(f"fuser::{name}_bits", self.new(dtype), *operands, self.shape.count)

    def shift(self, x: Value, left_by: int) -> kir.Slice:
        """Of i32 values. A negative count shifts right, copying the sign."""
        name, count = (
            "ShiftLeft" if left_by >= 0 else "ShiftRight",
            kir.Constant(abs(left_by), DataType.Int32),
        )
        source = self.dense(x)
        return self.emit(name, self.new(DataType.Int32), source, count, self.shape.count)

    # Masks

    def _new_mask(self) -> kir.Slice:
        size = round_up(ceil_div(self.shape.size, 8), BLOCK_BYTES)
        return replace(self.new(DataType.UInt8, size), strides=(ONE,) * len(self.shape.extents))

    def compare(self, mode: str, x: Value, y: Value) -> Mask:
        """LT, LE, GT, GE or EQ, all false on NaN. Integers have only EQ."""
        a, b = self.in_registers(x, y)
        if is_scalar(a):
            a, b, mode = b, a, _MIRRORED[mode]
        left, right = self.dense(a), b if is_scalar(b) else self.dense(b)
        name = "CompareScalar" if is_scalar(b) else "Compare"
        count = round_up(self.shape.count, LANES)
        return Mask(self.emit(name, self._new_mask(), left, right, f"CMPMODE::{mode}", count))

    def logic(self, name: str, *masks: Mask) -> Mask:
        """`and`, `or` or `not`."""
        operands = (mask.bits for mask in masks)
        return Mask(
            self.emit(
                f"fuser::{name}_bits", self._new_mask(), *operands, ceil_div(self.shape.count, 8)
            )
        )

    def select(self, mask: Mask, if_set: Value, otherwise: Value) -> kir.Slice:
        a, b = self.in_registers(if_set, otherwise)
        left, right = self.dense(a), b if is_scalar(b) else self.dense(b)
        return self.emit(
            "fuser::select", self.new(a.dtype), mask.bits, left, right, self.shape.count
        )
