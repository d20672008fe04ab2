"""Segments whose only reductions are over a few elements. A thread takes some vectors of the long
axes, and all that lies along the small ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from fuser.ir.algebra.conditions import at_most, divisible, less
from fuser.ir.algebra.index import round_up, total
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.schedulers.inner import held_rows
from fuser.lowering.hardware import ACCESS_BYTES, CORES
from fuser.lowering.schedule.elements import ElementLoops, Elements, find_elements
from fuser.lowering.schedule.loops import Axis
from fuser.lowering.schedule.rows import moved_rows, shifted_rows
from fuser.lowering.schedule.sharing import find_sharers
from fuser.lowering.schedule.sliding import find_slide
from fuser.lowering.schedule.space import Access, Space
from fuser.lowering.schedule.variant import Copies, Declined, Steps, Variant

_THREADS = costs.SMALL_BLOCK
# The loops of a stage, from its width and its unrolling: `[blocks, unroll, threads, lanes]`.
Recipe = Callable[[Elements, ElementLoops, int, int], list[Axis]]


def pointwise(space: Space) -> list[Variant] | Declined:
    elements = find_elements(space)
    if isinstance(elements, Declined):
        return elements
    lanes, width = elements.lanes, elements.lanes.width
    unroll = min(costs.UNROLL, max(1, costs.BYTES_IN_FLIGHT // max(1, width * lanes.input_bytes)))
    unroll = min(unroll, max(1, costs.UNROLL // elements.box))

    def each_stage(recipe: Recipe, width: int, unroll: int) -> Callable[[Copies], None]:
        def apply(copy: Copies) -> None:
            for loops in elements.loops(copy, elements.hold(copy)):
                _bind(loops, recipe(elements, loops, width, unroll))

        return apply

    flat = each_stage(_flat, width, unroll)
    aligned = Steps(*lanes.aligned_rows(width)).variant("aligned", flat)
    dense = Steps(*lanes.dense(width)).variant("dense", flat)
    vectors = (
        [dense, aligned] if lanes.crosses_rows and not space.small_in_bulk else [aligned, dense]
    )
    large = [Steps(*vectors[0].assumed).variant("large", flat, index64=True)]
    if _has_broadcast(elements):
        # A thread that keeps to its columns reads a broadcast operand once for several rows, and
        # one that keeps to a row needs no division to find it.
        tiled, peeled = Steps(*aligned.assumed), Steps(*dense.assumed)
        whole = []
        for shape in filter(None, elements.shapes):
            extent = space.size(columns := elements.columns(shape))
            tiled.need(at_most(round_up(extent, _THREADS * width) * 8, extent * 9))
            peeled.need(at_most(_THREADS * width, extent))
            # With no row left over, a thread's rows need no guard each.
            whole.append(divisible(space.size(shape[: -len(columns)]), unroll))
        ragged = tiled.variant("tiled", each_stage(_tiled, width, unroll))
        even = Steps(*ragged.assumed, *whole).variant("tiled_even", ragged.apply)
        odd = (
            []
            if space.small_in_bulk
            else [peeled.variant("peeled", each_stage(_peeled, width, unroll))]
        )
        vectors = [even, ragged, aligned, *odd, dense]
        large = [Steps(*aligned.assumed).variant("large", flat, index64=True)]
        halved = each_stage(_peeled, width, max(unroll // 2, 1))  # 64-bit offsets take registers
        large += (replace(variant, apply=halved).for_large_tensors() for variant in odd)
    first, later = ([], []) if space.sweeps else _with_rows_held(space)
    after = vectors.index(aligned) + 1
    scalars = each_stage(_flat, 1, max(1, costs.UNROLL // elements.box))
    # With cores to spare, latency is what counts: one vector a thread.
    count = total(space.size(shape) for shape in elements.shapes)
    are_few = at_most(count, CORES * _THREADS * width * unroll)
    few = Steps(*aligned.assumed, less(_THREADS * width, count), are_few)
    return [
        *first,
        *_sliding(elements, width),
        *_through_shared_memory(elements, width),
        *([few.variant("few", each_stage(_flat, width, 1)).for_idle_cores()] if unroll > 1 else []),
        *_sharing(elements, width, unroll),
        *vectors[:after],
        *later,
        *vectors[after:],
        *large,
        Steps().variant("strided", scalars),
        Steps().variant("any", scalars, index64=True),
    ]


def _with_rows_held(space: Space) -> tuple[list[Variant], list[Variant]]:
    """Rows go through shared memory if they are read twice, or if a view shifts them against the
    outputs' vectors. The first variants beat the plain ones. The later ones take odd rows."""
    first, later = [], []
    reread, shifted = moved_rows(space), shifted_rows(space)
    if reread:
        aligned = reread.lanes.aligned_rows(reread.lanes.width)
        first = held_rows(reread, (*aligned, *reread.worth_holding()))
    if shifted:
        lanes, is_worth = shifted.lanes, shifted.are_mostly_taken()
        if not reread and lanes.is_shifted:
            first = held_rows(shifted, (*lanes.aligned_rows(lanes.width), *is_worth))
        if not shifted.has_small_axes:
            later = held_rows(shifted, (*lanes.dense(lanes.width), *is_worth), is_peeled=True)
    return first, later


def _sliding(elements: Elements, width: int) -> list[Variant]:
    """A thread takes a stretch of the axis that a filter slides along, and loads each row once."""
    if not (slide := find_slide(elements)):
        return []

    def apply(copy: Copies) -> None:
        for loops in elements.loops(copy, ()):
            axes = dict(zip(loops.shape, loops.of(loops.shape), strict=True))
            axes[slide.key], step = loops.split(axes[slide.key], slide.stretch)
            vectors, lane = loops.split(axes.pop(loops.shape[-1]), width)
            _bind(loops, _by_threads(loops, loops.merge(*axes.values(), vectors), 1, lane))
            loops.nest((step, ParallelType.unswitch))

    whole_vectors = divisible(elements.space.size(elements.shapes[0][-1:]), width)
    steps = Steps(*elements.lanes.aligned_rows(width), whole_vectors, slide.fits)
    return [steps.variant("sliding", apply)]


def _sharing(elements: Elements, width: int, unroll: int) -> list[Variant]:
    """A thread loads its vector of an operand once, for all the rows that share it."""
    space, (shape, *others) = elements.space, elements.shapes
    if others or not (sharers := find_sharers(space, elements.lanes, shape[:-1])):
        return []
    own = [key for key in shape if key not in sharers.keys]

    def apply(copy: Copies) -> None:
        for loops in elements.loops(copy, elements.hold(copy)):
            vectors, lane = loops.split(loops.merge(*loops.of(own)), width)
            blocks, thread = loops.split(vectors, _THREADS)
            rounds, step = loops.split(loops.merge(*loops.of(sharers.keys)), unroll)
            loops.innermost([rounds])
            _bind(loops, [blocks, step, thread, lane])

    fills_chip = at_most(CORES * _THREADS * width, space.size(own))
    steps = Steps(*elements.lanes.aligned_rows(width), *sharers.are_few, fills_chip)
    return [steps.variant("sharing", apply)]


def _has_broadcast(elements: Elements) -> bool:
    rank, small = max(map(len, elements.shapes)), elements.space.small
    return any(0 < len(access.steps.keys() - small) < rank for access in elements.space.accesses)


def _flat(elements: Elements, loops: ElementLoops, width: int, unroll: int) -> list[Axis]:
    vectors, lane = loops.split(loops.merge(*loops.of(loops.shape)), width)
    return _by_threads(loops, vectors, unroll, lane)


def _peeled(elements: Elements, loops: ElementLoops, width: int, unroll: int) -> list[Axis]:
    rows, columns = _as_matrix(elements, loops)
    vectors, lane = loops.peel(columns, rows, width)
    return _by_threads(loops, loops.merge(rows, vectors), unroll, lane)


def _tiled(elements: Elements, loops: ElementLoops, width: int, unroll: int) -> list[Axis]:
    rows, columns = _as_matrix(elements, loops)
    vectors, lane = loops.split(columns, width)
    if rows is None:
        return _by_threads(loops, vectors, unroll, lane)
    across, thread = loops.split(vectors, _THREADS)
    down, step = loops.split(rows, unroll)
    return [loops.merge(down, across), step, thread, lane]


def _as_matrix(elements: Elements, loops: ElementLoops) -> tuple[Axis, Axis]:
    columns = elements.columns(loops.shape)
    rows = [key for key in loops.shape if key not in columns]
    return loops.merge(*loops.of(rows)), loops.merge(*loops.of(columns))


def _by_threads(loops: ElementLoops, vectors: Axis, unroll: int, lane: Axis) -> list[Axis]:
    rest, thread = loops.split(vectors, _THREADS)
    return [*loops.split(rest, unroll), thread, lane]


def _bind(loops: ElementLoops, axes: list[Axis]) -> None:
    """The small axes go last, so that a buffer in shared memory has them as global memory does."""
    kinds = (ParallelType.grid_x, ParallelType.unroll, ParallelType.block_x, ParallelType.vectorize)
    small = [
        (axis, ParallelType.unswitch) for axis in loops.small if axis in loops.tensor.domain.loop
    ]
    loops.nest(*zip(axes, kinds, strict=True), *small)


def _through_shared_memory(elements: Elements, width: int) -> list[Variant]:
    """Where a thread's share of a tensor is more than a sector, the block moves the tensor in
    order, and each thread finds its share in shared memory."""
    space, lanes = elements.space, elements.lanes
    wide = [a for a in lanes.streams if lanes.lane_bytes(a) * width > 2 * ACCESS_BYTES]
    ends = [elements.carrier(a) if a.is_input else a.tensor for a in wide]
    tensors = list(dict.fromkeys(tensor for tensor in ends if tensor is not None))
    if not tensors or not all(_lies_in_order(elements, access) for access in wide):
        return []

    def apply(copy: Copies) -> None:
        held, stored = elements.hold(copy), copy.keep(tensors, MemoryType.shared)
        moving = {
            copy(t) if t in space.fusion.outputs else s
            for t, s in zip(tensors, stored, strict=True)
        }
        for loops in elements.loops(copy, [*held, *stored]):
            if loops.tensor in moving:
                _bind(loops, _in_order(elements, loops, width))
            else:
                _bind(loops, _flat(elements, loops, width, 1))

    return [Steps(*lanes.aligned_rows(width), *lanes.dense(width)).variant("staged", apply)]


def _lies_in_order(elements: Elements, access: Access) -> bool:
    """Whether its small axes lie within the long ones, without gaps."""
    space = elements.space
    tensor = elements.carrier(access) if access.is_input else access.tensor
    if not isinstance(tensor, TensorView) or tensor is not access.tensor:
        return False
    keys = space.keys(tensor)
    inside = keys[len(elements.shape_of(keys)) :]
    is_last = keys == [*elements.shape_of(keys), *inside]
    return is_last and space.size(inside).constant == elements.lanes.spacing[access]


def _in_order(elements: Elements, loops: ElementLoops, width: int) -> list[Axis]:
    box = math.prod(axis.extent.constant or 1 for axis in loops.small)
    blocks, own = loops.split(
        loops.merge(loops.merge(*loops.of(loops.shape)), *loops.small), _THREADS * width * box
    )
    vectors, lane = loops.split(own, math.gcd(ACCESS_BYTES // loops.tensor.type.size, width * box))
    return [blocks, *loops.split(vectors, _THREADS), lane]
