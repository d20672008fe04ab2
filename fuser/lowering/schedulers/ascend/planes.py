"""Pointwise segments in which the outputs' rows do not follow each other evenly in some input.

A tile then lies in the plane of two axes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from fuser.ir.axis_map import AxisMap
from fuser.ir.conditions import at_most
from fuser.ir.domain import ParallelType
from fuser.ir.fusion import Fusion
from fuser.ir.index import IndexLike, ceil_div, maximum, minimum, product, round_up
from fuser.ir.values import TensorView, tensors_in
from fuser.lowering.hardware import BLOCK_BYTES, CORES
from fuser.lowering.schedulers.ascend.tiling import TileSteps
from fuser.lowering.schedulers.lanes import Lanes, memory_axes
from fuser.lowering.schedulers.pieces import Pieces, find_pieces
from fuser.lowering.schedulers.variant import Copies, Variant

_LEAST_PLANE = 1024  # elements
_LEAST_SHARE, _LEAST_ROWS = 4096, 8  # of one plane, for each core
_RUN_BYTES = 128  # adjacent bytes that are worth a row of a copy


def planes(fusion: Fusion, lanes: Lanes) -> list[Variant]:
    axes = AxisMap(fusion)

    def keys(tensor: TensorView) -> list[Hashable]:
        return [axes.key(axis) for axis in memory_axes(tensor)]

    order, inputs = keys(fusion.outputs[0]), tensors_in(fusion.inputs)
    if len(order) < 2 or any(keys(output) != order for output in fusion.outputs):
        return []
    turned = [x for x in inputs if len(keys(x)) > 1 and keys(x)[-1] in order[:-1] and _is_long(x)]
    is_even = len(order) == 2 or all(
        keys(x) in ([], order[-1:]) or (_has_rows(keys(x), order) and all(x.layout.contiguity))
        for x in inputs
    )
    if is_even and not turned:
        return []
    plane = _Plane(fusion, lanes, order.index(keys(turned[0])[-1]) if turned else len(order) - 2)
    if turned:
        return [plane.in_turn(_RUN_BYTES // turned[0].type.size)]
    if not any(keys(x) == order[-2:] for x in inputs):
        return [plane.in_turn()]
    pieces = find_pieces(fusion, _RUN_BYTES // min(t.type.size for t in lanes.streamed))
    last = {output: memory_axes(output)[-1] for output in fusion.outputs}
    in_pieces = [plane.stacked(pieces)] if pieces and pieces.axes == last else []
    return [*in_pieces, plane.stacked(), plane.in_turn()]


class _Plane:
    """Its height is the memory axis `down` of the outputs, and its length is their last."""

    def __init__(self, fusion: Fusion, lanes: Lanes, down: int) -> None:
        self._fusion, self._lanes, self._down = fusion, lanes, down
        extents = [fusion.extents.canonical(axis.extent) for axis in memory_axes(fusion.outputs[0])]
        self._length, self._height = extents.pop(), extents.pop(down)
        self._count = product(extents)

    def _steps(self, least: IndexLike) -> TileSteps:
        large = at_most(least, self._height * self._length), at_most(1, self._count)
        return TileSteps(self._fusion, self._lanes, (*self._lanes.unit_strides(), *large))

    def _scheduled(
        self, loops: Callable[[TensorView, TensorView], None]
    ) -> Callable[[Copies], None]:
        """`loops` gets each output, and its copy with the loops [..., height, length]."""

        def apply(copy: Copies) -> None:
            for output in self._fusion.outputs:
                at = [output.domain.axes.index(axis) for axis in memory_axes(output)]
                tensor = copy(output).reorder({at[self._down]: -2, at[-1]: -1})
                loops(output, tensor)
                tensor.axis(-2).parallelize(ParallelType.vectorize)
                tensor.axis(-1).parallelize(ParallelType.vectorize)
            tensor.fusion.sched.inline_most()

        return apply

    def in_turn(self, row_step: int = 1) -> Variant:
        """The cores take the tiles of all planes in turn."""
        steps, height = self._steps(_LEAST_PLANE), self._height
        work = ceil_div(self._count * height * self._length, CORES)
        columns = steps.columns(self._length, work, row_step)
        across = self._count * ceil_div(self._length, columns)
        # Few planes are cut into a tile for each core.
        most = ceil_div(height, minimum(ceil_div(CORES, maximum(across, 1)), height))
        # Rounding changes nothing, but shows that a transposed tile has whole patches.
        rows = round_up(steps.rows(most, columns, work, row_step), row_step)
        cores = steps.choose("cores", minimum(maximum(across * ceil_div(height, rows), 1), CORES))
        steps.need(at_most(1, cores))

        def loops(_: TensorView, tensor: TensorView) -> None:
            tensor.split(-1, columns).split(-3, rows).reorder({-2: -3})  # [..., rows, columns]
            while len(tensor.domain.loop) > 3:
                tensor.merge(0, 1)
            tensor.split(0, cores).axis(1).parallelize(ParallelType.core)

        return steps.variant("planes", self._scheduled(loops), wide=True)

    def stacked(self, pieces: Pieces | None = None) -> Variant:
        """A core takes the same tile of every plane, so it reads once what the planes share."""
        steps = self._steps(CORES * _LEAST_SHARE)
        steps.need(at_most(CORES * _LEAST_ROWS, self._height), *(pieces.are_even if pieces else ()))
        length = self._length // pieces.count if pieces else self._length
        share = steps.share("core_rows", self._height, length * self._count)
        work = share * length * self._count
        columns = steps.columns(length, work)
        rows = steps.rows(share, columns, work)

        def loops(output: TensorView, tensor: TensorView) -> None:
            while len(tensor.domain.loop) > 3:
                tensor.merge(0, 1)
            if pieces:
                pieces.split_off(output, tensor)
            tensor.split(-1, columns).split(-3, share).split(-3, rows)
            tensor.reorder(
                {-6: -3, -5: -6, -4: -5, -2: -4, -3: -2}
            )  # [core, tiles x 2, planes, ...]
            tensor.axis(-6).parallelize(ParallelType.core)

        return steps.variant("pieces" if pieces else "stacked", self._scheduled(loops), wide=True)


def _is_long(tensor: TensorView) -> bool:
    """A short innermost axis, such as a pixel's colours, is better read whole and picked from."""
    extent = memory_axes(tensor)[-1].extent.constant
    return extent is None or extent * tensor.type.size >= BLOCK_BYTES


def _has_rows(keys: list[Hashable], order: list[Hashable]) -> bool:
    return keys[: len(order) - 1] == order[:-1] and len(keys) <= len(order)
