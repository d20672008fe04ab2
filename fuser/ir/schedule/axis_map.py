"""The one analysis that says which axes of different tensors are the same axis.

Schedules use it to line tensors up. Lowering does not rely on it: it checks indices instead.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from fuser.ir.algebra.index import ONE
from fuser.ir.fusion.domain import IterDomain, Split, Transform
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.values import Expr, TensorView, tensors_in

Axes = frozenset[Hashable]  # keys, without the axes of extent 1


class AxisMap:
    def __init__(self, fusion: Fusion) -> None:
        self._parent: dict[IterDomain, IterDomain] = {}
        self._tensors: dict[IterDomain, set[TensorView]] = {}
        self._made_by: dict[IterDomain, Transform] = {}
        for tensor in fusion.tensors():
            for axis in (*tensor.domain.root, *tensor.domain.logical):
                self._tensors.setdefault(axis, set()).add(tensor)
            for transform in tensor.domain.transforms:
                self._made_by.update(dict.fromkeys(transform.outputs, transform))
        for expr in fusion.expressions():
            for result in tensors_in(expr.results[:1]):
                # Where operands disagree, the result sides with the one that has most axes.
                for operand in sorted(tensors_in(expr.operands), key=_broadcast_count):
                    axes = operand.domain.axes
                    for operand_axis, root_axis in expr.same_axes(operand):
                        self._unite(axes[operand_axis], result.domain.root[root_axis])
        self._origin = {self._find(axis): axis for axis in reversed(self._made_by)}

    def line_up_inputs(self, fusion: Fusion) -> None:
        """Inputs of one shape and layout get the same axes, as far as no tensor has both."""
        firsts: dict[Hashable, TensorView] = {}
        for x in (x for x in tensors_in(fusion.inputs) if all(map(self.knows, x.domain.axes))):
            shape = tuple(map(fusion.extents.canonical, x.extents)), x.layout.order
            for a, b in zip(firsts.setdefault(shape, x).domain.axes, x.domain.axes, strict=True):
                self._unite(a, b)

    def _find(self, axis: IterDomain) -> IterDomain:
        while axis in self._parent:
            axis = self._parent[axis]
        return axis

    def _unite(self, a: IterDomain, b: IterDomain) -> None:
        if a.is_broadcast or b.is_broadcast:
            return
        small, large = sorted(map(self._find, (a, b)), key=lambda axis: len(self._tensors[axis]))
        # In x + transpose(x) the two axes meet, yet they stay two axes.
        if self._tensors[small].isdisjoint(self._tensors[large]):
            self._parent[small] = large
            self._tensors[large] |= self._tensors.pop(small)

    def knows(self, axis: IterDomain) -> bool:
        return axis in self._parent or axis in self._tensors

    def key(self, axis: IterDomain) -> Hashable:
        """Equal for the same axis, and for axes that the same transforms made from it."""
        found = self._find(axis)
        if found not in self._origin:
            return found
        transform = self._made_by[self._origin[found]]
        return self.output_keys(transform)[transform.outputs.index(self._origin[found])]

    def keys(self, axes: Iterable[IterDomain]) -> Axes:
        return frozenset(self.key(axis) for axis in axes if axis.extent is not ONE)

    def moved(self, expr: Expr, operand: TensorView) -> Axes:
        """The axes along which `expr` reads `operand` elsewhere than at its own index."""
        old, new = operand.domain.axes, tensors_in(expr.results)[0].domain.root
        kept = {a for a, b in expr.same_axes(operand) if self.key(old[a]) == self.key(new[b])}
        return self.keys(axis for at, axis in enumerate(old) if at not in kept)

    def output_keys(self, transform: Transform) -> list[Hashable]:
        how = None
        if isinstance(transform, Split):
            peel = transform.row and (self.key(transform.row), transform.starts)
            how = transform.factor, transform.inner_split, peel
        inputs = tuple(map(self.key, transform.inputs))
        if how is None and any(axis.is_broadcast for axis in transform.inputs):
            return [inputs[transform.outer.is_broadcast]]  # a merge with extent 1 changes nothing
        return [(how, inputs, position) for position in range(len(transform.outputs))]


def _broadcast_count(tensor: TensorView) -> int:
    return tensor.extents.count(ONE)
