"""Moves a reshape that follows a reduction or a broadcast past the elementwise ops that follow it.

    reshape(normalised) * w   becomes   reshape(normalised * reshape(expand(w)))

The ops then have the axes of the reduction, and so can share its kernel. The reshape ends up at an
output, where it costs nothing, or at another reshape, with which it merges.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuser.ir.algebra.index import ONE
from fuser.ir.fusion.domain import TensorDomain
from fuser.ir.fusion.exprs import Elementwise, Rearrange, Reshape
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.values import Expr, TensorView, Value, tensors_in
from fuser.lowering.rewrite.driver import define, same_shape


def sink_reshapes(fusion: Fusion) -> bool:
    """Whether there was one to move."""
    expressions, outputs, has_moved = fusion.expressions(), set(fusion.outputs), False
    depths, pinned = stage_depths(expressions), _pinned(expressions)
    for expr in expressions:
        if isinstance(expr, Elementwise) and pinned.isdisjoint(_latest(expr, depths)):
            if (source := _common_source(expr, depths)) is not None:
                _compute_like(expr, source, keeps_name=expr.result in outputs)
                has_moved = True
    return has_moved


def stage_depths(expressions: Sequence[Expr]) -> dict[Value, float]:
    """For each result, the most reductions or scans on a path that leads to it.

    Before the first, a broadcast counts half: in other axes, its index would take divisions."""
    depths: dict[Value, float] = {}
    for expr in expressions:
        depth = max((depths.get(operand, 0) for operand in expr.operands), default=0)
        if expr.swept_axes:
            depth = int(depth) + 1
        elif depth < 1 and _broadcasts(expr):
            depth += (1 - depth) / 2  # a later one wins
        depths.update(dict.fromkeys(expr.results, depth))
    return depths


def _broadcasts(expr: Expr) -> bool:
    counts = {sum(extent is not ONE for extent in x.extents) for x in expr.operands}
    return isinstance(expr, Elementwise) and len(counts - {0}) > 1


def _pinned(expressions: Sequence[Expr]) -> set[Value]:
    """The values whose own axes a later expression needs."""
    pinned: set[Value] = set()
    for expr in reversed(expressions):
        if expr.result in pinned if isinstance(expr, Elementwise) else type(expr) is not Reshape:
            pinned.update(expr.operands)
    return pinned


def _latest(expr: Expr, depths: Mapping[Value, float]) -> list[Value]:
    """The operands that follow the last reduction."""
    return [x for x in expr.operands if depths.get(x, 0) == depths[expr.result] > 0]


def _common_source(expr: Expr, depths: Mapping[Value, float]) -> Value | None:
    if depths[expr.result] < 1 and len(set(tensors_in(expr.operands))) > 1:
        return None  # the other operands might need divisions instead
    sources = []
    for operand in _latest(expr, depths):
        if not isinstance(operand.definition, Reshape) or not same_shape(operand, expr.result):
            return None
        sources.append(operand.definition.operands[0])
    return sources[0] if sources and all(same_shape(x, sources[0]) for x in sources) else None


def _compute_like(expr: Expr, source: Value, keeps_name: bool) -> None:
    result = expr.result

    def tensor(like: Value, shaped: Value) -> TensorView:
        return TensorView(result.fusion, like.type, TensorDomain.of(shaped.extents))

    views: dict[Value, Value] = {}
    for operand in tensors_in(expr.operands):
        expanded, views[operand] = tensor(operand, result), tensor(operand, source)
        define(Rearrange((operand,), (expanded,), tuple(range(operand.ndim))))
        define(Reshape((expanded,), (views[operand],)))
    computed = tensor(result, source)
    if not keeps_name:
        computed.name, result.name = result.name, None
    operands = tuple(views.get(operand, operand) for operand in expr.operands)
    define(replace(expr, operands=operands, results=(computed,)))
    define(Reshape((computed,), (result,)))
