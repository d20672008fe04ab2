"""Pointwise segments whose large tensors are contiguous along two different axes.

A thread loads a square tile with vectors along one axis and stores it with vectors along the other.
The tile turns in registers, so there is no barrier and no bank to conflict on. Where sizes or
strides allow no vectors, a block turns a tile in shared memory, so that a warp still moves runs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from fuser.ir.algebra.conditions import Condition, at_most
from fuser.ir.fusion.domain import MemoryType, ParallelType
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.cuda.schedulers.pointwise import pointwise
from fuser.lowering.schedule.elements import ElementLoops, find_elements
from fuser.lowering.schedule.lanes import Lanes
from fuser.lowering.schedule.loops import Axis
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.variant import Copies, Declined, Steps, Variant

_BANK_BYTES = 4


class _Matrices(NamedTuple):
    batch: Axis
    rows: Axis
    columns: Axis  # contiguous in the first output


# Schedules one stage, given whether its memory runs down the rows.
_Tiler = Callable[[ElementLoops, _Matrices, bool], None]


def transpose(space: Space) -> list[Variant] | Declined:
    elements = find_elements(space)
    if isinstance(elements, Declined):
        return elements
    key, accesses = elements.turned() or (None, [])
    carriers = (elements.carrier(access) for access in accesses)
    written = [access.tensor for access in accesses if not access.is_input]
    loaded = [tensor for tensor in carriers if tensor is not None and tensor not in set(written)]
    if not (loaded or written):
        return Declined("no large tensor is contiguous along another axis than the first output")
    shape = elements.shapes[0]
    across = elements.columns(shape)
    down = space.runs(space.in_order([k for k in shape if k not in across], key))[-1]
    others = [k for k in shape if k not in (*down, *across)]
    loads, stores = (Lanes(space, [run], space.small) for run in (down, across))

    def variant(name: str, layout: Condition, memory: MemoryType, tile: _Tiler) -> Variant:
        long = (at_most(costs.SHORTEST_TRANSPOSED_AXIS, space.size(run)) for run in (down, across))

        def apply(copy: Copies) -> None:
            held = elements.hold(copy)
            turned = [*copy.keep(loaded, memory), *map(copy, written)]
            for loops in elements.loops(copy, [*held, *turned, *copy.keep(written, memory)]):
                loops.write_out()
                axes = (loops.merge(*loops.of(keys)) for keys in (others, down, across))
                tile(loops, _Matrices(*axes), loops.tensor in set(turned))

        return Steps(*layout, *long).variant(name, apply)

    width = min(
        loads.width, stores.width, costs.TRANSPOSE_TILE // (2 if space.small_in_bulk else 1)
    )
    layout = loads.aligned_rows(width) + stores.aligned_rows(width)
    aligned = variant("turn", layout, MemoryType.local, functools.partial(_by_threads, width))
    rest = pointwise(space)
    return [
        aligned,
        aligned.for_large_tensors(),
        variant("turn_strided", (), MemoryType.shared, _by_blocks),
        *(() if isinstance(rest, Declined) else rest),
    ]


def _by_threads(width: int, loops: ElementLoops, axes: _Matrices, is_turned: bool) -> None:
    columns, column = loops.split(axes.columns, width)
    columns, x = loops.split(columns, costs.TRANSPOSE_BLOCK[0])
    rows, row = loops.split(axes.rows, width)
    rows, y = loops.split(rows, costs.TRANSPOSE_BLOCK[1])
    step, lane = (column, row) if is_turned else (row, column)
    loops.nest(
        (loops.merge(axes.batch, rows, columns), ParallelType.grid_x),
        (y, ParallelType.block_y),
        (x, ParallelType.block_x),
        (step, ParallelType.unroll),
        (lane, ParallelType.vectorize),
    )


def _by_blocks(loops: ElementLoops, axes: _Matrices, is_turned: bool) -> None:
    (rows, row), (columns, column) = (loops.split(each, WARP) for each in (axes.rows, axes.columns))
    slow, x = (column, row) if is_turned else (row, column)
    if (tensor := loops.tensor).memory is MemoryType.shared:
        tensor.swizzle(loops.at(slow), loops.at(x), max(_BANK_BYTES // tensor.type.size, 1))
    step, y = loops.split(slow, costs.SMALL_BLOCK // WARP)
    loops.nest(
        (loops.merge(axes.batch, rows, columns), ParallelType.grid_x),
        (y, ParallelType.block_y),
        (x, ParallelType.block_x),
        (step, ParallelType.unroll),
    )
