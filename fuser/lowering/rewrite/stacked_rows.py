"""Finds the outputs that join the rows of several reductions, so that each may write its own part.

    cast(cat([norm(q), norm(k)], heads))   ->   cat([cast(norm(q)), cast(norm(k))], heads)

No one kernel has the rows of all the pieces. It would have to read their inputs a second time.
A target that computes whole tiles gains from this also without reductions.
"""

from __future__ import annotations

from dataclasses import replace

from fuser.ir.algebra.index import ONE, Index
from fuser.ir.fusion.exprs import Cat, Elementwise, Rearrange, Reduce, Reshape, Resize, Scan
from fuser.ir.fusion.graph import Fusion, expressions_of
from fuser.ir.fusion.values import Expr, TensorView, Value, tensors_in
from fuser.ir.schedule.axis_map import AxisMap
from fuser.lowering.rewrite.building import like, made, moved, with_extent
from fuser.lowering.rewrite.driver import define


def stacked_rows(fusion: Fusion, has_tiles: bool) -> dict[TensorView, Cat]:
    """For each such output its `cat`, which only views then follow."""
    expressions = fusion.expressions()
    if not (cats := [expr for expr in expressions if isinstance(expr, Cat) and _is_uneven(expr)]):
        return {}
    axes, uses, outputs = AxisMap(fusion), fusion.uses(), set[Value](fusion.outputs)
    found: dict[TensorView, tuple[Cat, list[Expr], TensorView]] = {}
    for cat in (x for x in cats if _joins_rows(x, axes) or (has_tiles and _breaks_tiles(x))):
        work = _elementwise_after(cat, uses, outputs)
        output = last = tensors_in([cat, *work][-1].results)[0]
        while output not in outputs and len(uses[output]) == 1:
            if not isinstance(view := uses[output][0], Rearrange | Reshape):
                break
            (output,) = tensors_in(view.results)
        if output in outputs and output not in uses and output.overwrites is None:
            found.setdefault(output, (cat, work, last))
    return {output: _moved_last(*each) for output, each in found.items()}


def _is_uneven(cat: Cat) -> bool:
    """Pieces of equal length are better a small axis, and have their rows in common."""
    return len({x.fusion.extents.canonical(x.extents[cat.axis]) for x in cat.operands}) > 1


def _breaks_tiles(cat: Cat) -> bool:
    """Whether a tile of the whole would compute every piece, or pick single elements."""
    behind = expressions_of(cat.operands)
    if any(expr.swept_axes for expr in behind):
        return False
    is_strided = any(isinstance(e, Resize) and e.steps[-1:] != (ONE,) for e in behind)
    return is_strided or any(extent is not ONE for extent in cat.result.extents[cat.axis + 1 :])


def _joins_rows(cat: Cat, axes: AxisMap) -> bool:
    for piece in tensors_in(cat.operands):
        own = axes.keys([piece.domain.axes[cat.axis]])
        sweeps = (e for e in expressions_of([piece]) if isinstance(e, Reduce | Scan))
        roots = [(e, tensors_in(e.results)[0].domain.root) for e in sweeps]
        is_swept = any(own & axes.keys(root[at] for at in e.swept_axes) for e, root in roots)
        if not is_swept and any(own & axes.keys(root) for _, root in roots):
            return True
    return False


def _elementwise_after(cat: Cat, uses: dict[Value, list[Expr]], outputs: set[Value]) -> list[Expr]:
    """The ops from it to the first value that has other readers. Each feeds only the next."""
    work: list[Expr] = []
    value = cat.result
    while value not in outputs and len(readers := set(uses[value])) == 1:
        reader, extent = readers.pop(), value.extents[cat.axis]
        if not isinstance(reader, Elementwise) or extent is ONE:  # which might be broadcast
            break
        work.append(reader)
        value = reader.result
    return work


def _moved_last(cat: Cat, work: list[Expr], last: TensorView) -> Cat:
    if not work:
        return cat
    axis, pieces = cat.axis, []
    for piece, start in zip(tensors_in(cat.operands), cat.bounds, strict=False):
        whole, extent = cat.result, piece.extents[axis]
        for expr in work:
            operands = tuple(
                piece if x is whole else _part(x, axis, start, extent) for x in expr.operands
            )
            result = like(expr.result, with_extent(expr.result.extents, axis, extent))
            whole, piece = expr.result, made(replace(expr, operands=operands, results=(result,)))
        pieces.append(piece)
    define(new := Cat(tuple(pieces), (last,), axis))
    return new


def _part(x: Value, axis: int, start: Index, extent: Index) -> Value:
    is_whole = isinstance(x, TensorView) and x.ndim and x.extents[axis] is not ONE
    return moved(x, axis, start, extent) if isinstance(x, TensorView) and is_whole else x
