"""`x * weight + bias` as one instruction, where both are the same for every row.

A row that is broadcast takes an instruction for each repeat of it, so this halves their number. The
choice is made on the whole Fusion IR, so every kernel that computes the value gets the same bits.
"""

from __future__ import annotations

from fuser.ir.dtypes import DataType
from fuser.ir.exprs import Elementwise
from fuser.ir.fusion import Fusion
from fuser.ir.index import ONE
from fuser.ir.ops import Op, TypeRule
from fuser.ir.values import TensorView, Value

_SCALE_AND_SHIFT = Op("scale_and_shift", 3, TypeRule.FLOAT, lambda x, a, b: x * a + b)


def fuse_scales(fusion: Fusion) -> None:
    uses, outputs = fusion.uses(), set(fusion.outputs)

    def private(value: Value) -> Elementwise | None:
        """The instruction works in place, which would otherwise take a copy."""
        is_kept = not isinstance(value, TensorView) or value.is_stored or value in outputs
        expr = None if is_kept or len(uses[value]) > 1 else value.definition
        return expr if isinstance(expr, Elementwise) else None

    for expr in fusion.expressions():
        result = expr.result
        is_sum = isinstance(expr, Elementwise) and expr.op.name == "add"
        if not is_sum or result.type is not DataType.Float or result in outputs:
            continue
        for term, bias in (expr.operands, expr.operands[::-1]):
            product = private(term)
            if product and product.op.name == "mul" and _is_row(bias, result):
                for x, weight in (product.operands, product.operands[::-1]):
                    if private(x) and x.extents == result.extents and _is_row(weight, result):
                        operands = (x, weight, bias)
                        result.definition = Elementwise(operands, (result,), _SCALE_AND_SHIFT)


def _is_row(value: Value, whole: Value) -> bool:
    """Whether it varies along the last axis of `whole` alone, and `whole` along another too."""
    varying = [[extent is not ONE for extent in each.extents] for each in (value, whole)]
    return varying[0][-1:] == [True] and sum(varying[0]) == 1 < sum(varying[1])
