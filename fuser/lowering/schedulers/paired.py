"""Joins two reductions of which the second waits for the first, so that one pass serves both.

For any `y` that is constant along a row:

    sum(exp(x - y)) = s * exp(m - y)          with m = max(x) and s = sum(exp(x - m))
    sum((x - y)^2)  = q + n * (t / n - y)^2   with t = sum(x) and q = sum((x - t / n)^2)

Both `(m, s)` and `(t, n, q)` are reductions over tuples. It pays only where rows are streamed.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from fuser.ir.domain import TensorDomain
from fuser.ir.dtypes import DataType
from fuser.ir.exprs import Elementwise, Expr, Rearrange, Reduce
from fuser.ir.fusion import Fusion, expressions_of
from fuser.ir.index import ONE
from fuser.ir.ops import OPS
from fuser.ir.reducers import MOMENTS, SOFTMAX, Reducer
from fuser.ir.values import Scalar, TensorView, Value, tensors_in
from fuser.lowering.schedulers.rows import Rows, find_rows
from fuser.lowering.schedulers.variant import Copies

_ALL = ("max", "sum")


def in_one_pass(rows: Rows, copy: Copies, firsts: Collection[str] = _ALL) -> tuple[Rows, Copies]:
    """Pairs those reductions of the copy that are among `firsts`, each with the one that waits for
    it. Returns what then stands for `rows` and `copy`."""
    fusion = copy(rows.reductions[0]).fusion
    if _pair_all(fusion, firsts) and isinstance(paired := find_rows(fusion), Rows):
        return paired, Copies({value: value for value in fusion.values})
    return rows, copy


def needs_one_pass(rows: Rows, firsts: Collection[str] = _ALL) -> bool:
    """Whether, once paired, nothing of a row is needed twice."""
    if not rows.reused:
        return True
    return not in_one_pass(rows, Copies(rows.fusion.clone()[1]), firsts)[0].reused


def _pair_all(fusion: Fusion, firsts: Collection[str]) -> bool:
    found = False
    for expr in fusion.expressions():
        if _is_f32(expr, "sum") and isinstance(expr, Reduce) and expr.result.definition is expr:
            term = expr.operands[0].definition
            if _is_op(term, "exp", "coarse_exp"):
                found |= "max" in firsts and _pair(expr, term, "max")
            elif _is_op(term, "mul", "summed_mul") and term and len(set(term.operands)) == 1:
                found |= "sum" in firsts and _pair(expr, term, "sum")
    return found


def _is_f32(expr: Expr, reducer: str) -> bool:
    is_wanted = isinstance(expr, Reduce) and expr.reducer.name == reducer
    return is_wanted and expr.result.type is DataType.Float


def _is_op(expr: Expr | None, *names: str) -> bool:
    return isinstance(expr, Elementwise) and expr.op.name in names


def _pair(second: Reduce, term: Expr | None, reducer: str) -> bool:
    difference = term.operands[0].definition if term else None
    if difference is None or not _is_op(difference, "sub"):
        return False
    x, y = difference.operands
    canonical = x.fusion.extents.canonical
    whole = [canonical(extent) for extent in difference.result.extents]
    row = [ONE if at in second.axes else extent for at, extent in enumerate(whole)]
    if list(map(canonical, x.extents)) != whole or list(map(canonical, y.extents)) != row:
        return False
    for first in expressions_of([y]):
        if _is_f32(first, reducer) and first.operands == (x,) and first.swept_axes == second.axes:
            (total,) = tensors_in(second.results)
            _Rewriter(total, y, second.axes).join(first, x)
            return True
    return False


class _Rewriter:
    """Defines `total`, which was the second reduction, from the results of the paired one."""

    def __init__(self, total: TensorView, y: Value, axes: Sequence[int]) -> None:
        self._total = total
        total.domain = TensorDomain.of(total.extents)
        kept = iter(range(total.ndim))
        places = tuple(None if at in axes else next(kept) for at in range(y.ndim))
        self._y = self._new()
        self._y.definition = Rearrange((y,), (self._y,), places)

    def join(self, first: Expr, x: Value) -> None:
        op, y, zero = self._op, self._y, self._number(0)
        if _is_f32(first, "max"):
            peak, count = self._reduce(first, SOFTMAX, x, {"exponentials": 1})
            total = op("mul", count, op("exp", op("sub", peak, y)))
        else:
            terms, count, squares = self._reduce(first, MOMENTS, x, {"count": 1, "squares": 0})
            shift = op("sub", op("truediv", terms, count), y)
            total = op("add", squares, op("mul", count, op("mul", shift, shift)))
        operands = (op("eq", count, zero), zero, total)  # an empty row sums to 0
        self._total.definition = Elementwise(operands, (self._total,), OPS["where"])

    def _reduce(
        self, first: Expr, reducer: Reducer, x: Value, others: dict[str, float]
    ) -> list[TensorView]:
        results = tensors_in(first.results)
        for name in others:
            results.append(TensorView(x.fusion, DataType.Float, results[0].domain))
            results[-1].name = name
        operands = (x, *map(self._number, others.values()))
        paired = Reduce(operands, tuple(results), reducer, first.swept_axes)
        for result in results:
            result.definition = paired
        return results

    def _number(self, value: float) -> Scalar:
        return Scalar(self._total.fusion, DataType.Float, float(value))

    def _new(self, dtype: DataType = DataType.Float) -> TensorView:
        return TensorView(self._total.fusion, dtype, TensorDomain.of(self._total.extents))

    def _op(self, name: str, *operands: Value) -> TensorView:
        result = self._new(DataType.Bool if OPS[name].rule.gives_bool else DataType.Float)
        result.definition = Elementwise(operands, (result,), OPS[name])
        return result
