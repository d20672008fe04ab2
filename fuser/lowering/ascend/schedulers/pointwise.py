"""Segments whose only reductions are over a few elements: one long row if nothing is broadcast or
moved, else 2-D tiles."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from fuser.ir.algebra.conditions import Condition, less
from fuser.ir.algebra.index import ONE, Index, maximum
from fuser.ir.fusion.domain import ParallelType
from fuser.lowering import arguments
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.schedulers.filters import sliding
from fuser.lowering.ascend.schedulers.long_rows import moved_in_a_row
from fuser.lowering.ascend.schedulers.packing import pack
from fuser.lowering.ascend.schedulers.planes import planes
from fuser.lowering.ascend.schedulers.tiling import TileSteps
from fuser.lowering.ascend.schedulers.turned import turned_rows
from fuser.lowering.ascend.schedulers.whole_rows import across_planes, whole_rows
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.elements import Elements, Shape, find_elements
from fuser.lowering.schedule.rows import Rows, find_rows, moved_rows, rows_of
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.summary import one_stack, rows_reduced
from fuser.lowering.schedule.variant import Copies, Declined, Variant

_SERIAL, _LANES = ParallelType.serial, ParallelType.vectorize


def pointwise_tiles(space: Space) -> list[Variant] | Declined:
    elements = find_elements(space)
    if isinstance(elements, Declined):
        return elements
    lanes, variants = elements.lanes, []
    if not space.sweeps and (rows := moved_rows(space)):
        layout = (*rows.lanes.unit_strides(), *rows.worth_holding())
        variants += whole_rows(rows, layout, "held_rows") + moved_in_a_row(rows, layout)
    variants += [*sliding(elements), *_turned(elements)]
    if all(len(space.runs(shape, if_dense=True)) <= 1 for shape in elements.shapes):
        dense = tuple(c for tensor in lanes.tensors for c in arguments.is_dense(tensor))
        variants.append(_variant("flat", elements, dense, by_columns=True, is_flat=True))
    else:
        variants += [*_across(elements), *planes(elements)]
    for suffix, layout in (("", lanes.unit_strides()), ("_strided", ())):
        variants.append(_variant(f"few_rows{suffix}", elements, layout, by_columns=True))
        variants.append(_variant(f"rows{suffix}", elements, layout))
    return variants


def several_stacks(space: Space) -> Declined | None:
    """Apart, each would have tiles in its own planes, and they would still share a launch."""
    has_planes = any(len(space.runs(shape)) > 2 for shape in Elements(space).shapes)
    return one_stack(space.summary) if has_planes and not space.sweeps else None


def _turned(elements: Elements) -> list[Variant]:
    """For short rows that an operand or a reduction keeps from being one long row."""
    space, (shape, *others) = elements.space, elements.shapes
    if space.sweeps:
        rows = None if rows_reduced(space.summary) else find_rows(space)
        rows = rows.without_small_axes() if isinstance(rows, Rows) else None
        is_worthwhile = rows and rows.is_inner and elements.box > costs.MOST_PLANES
        return turned_rows(rows) if rows and is_worthwhile else []
    if others or len(runs := space.runs(shape, if_dense=True)) != 2 or elements.turned():
        return []
    return turned_rows(rows_of(space, set(runs[0]), set(), space.small))


def _across(elements: Elements) -> list[Variant]:
    """For planes of a few short rows, as a token's heads are."""
    space, (shape, *others) = elements.space, elements.shapes
    *outer, _ = space.runs(shape) or [[]]
    if others or len(outer) < 2 or space.sweeps or elements.turned():
        return []
    rows = rows_of(space, {key for run in outer for key in run}, set(), space.small)
    is_plain = rows.is_inner and len(space.runs(rows.kept)) > 1 and not rows.held.is_exchanged
    return [across_planes(rows, rows.lanes.unit_strides())] if is_plain else []


def _variant(
    name: str,
    elements: Elements,
    layout: Condition,
    by_columns: bool = False,
    is_flat: bool = False,
) -> Variant:
    space = elements.space

    def matrix(shape: Shape) -> tuple[Shape, Shape]:
        columns = shape if is_flat else elements.columns(shape)
        return shape[: len(shape) - len(columns)], columns

    def sizes(shape: Shape) -> tuple[Index, ...]:
        return tuple(map(space.size, matrix(shape)))

    steps = TileSteps(space.fusion, elements.lanes, layout, elements.box)
    shapes = list(dict.fromkeys(map(sizes, elements.shapes)))
    # All have one size of tile. An output with only some of another's axes has no say in it.
    main = {sizes(x) for x in elements.shapes if not any({*x} < {*y} for y in elements.shapes)}

    def largest(values: Iterable[Index]) -> Index:
        pairs = zip(values, shapes, strict=True)
        return functools.reduce(maximum, (value for value, shape in pairs if shape in main))

    count, length = (largest(shape[axis] for shape in shapes) for axis in (0, 1))
    if by_columns:
        if not is_flat:
            steps.need(less(count, CORES * 4), less(costs.LEAST_SHARE, length))
        shares = [
            steps.share(f"core_columns{n or ''}", c, r, costs.COLUMN_STEP)
            for n, (r, c) in enumerate(shapes)
        ]
        length = largest(shares)
    else:
        shares = [steps.share(f"core_rows{n or ''}", r, c) for n, (r, c) in enumerate(shapes)]
        count = largest(shares)
    width = steps.columns(length, count * length)
    height = ONE if count is ONE else steps.rows(count, width)

    def apply(copy: Copies) -> None:
        held = elements.hold(copy)
        packing = pack(space, elements.lanes, space.small, copy)
        for loops in elements.loops(copy, [*held, *packing.stored]):
            down, across = matrix(loops.shape)
            rows, columns = (loops.merge(*loops.of(keys)) for keys in (down, across))
            share = shares[shapes.index(sizes(loops.shape))]
            if by_columns:
                core, columns = loops.split(columns, share)
            else:
                core, rows = loops.split(rows, share)
            column_tiles, columns = loops.split(columns, width)
            row_tiles, rows = loops.split(rows, height)
            # Columns outside rows, so that what is broadcast over the rows is loaded once.
            loops.nest(
                (core, ParallelType.core),
                (column_tiles, _SERIAL),
                (row_tiles, _SERIAL),
                (rows, _LANES),
                (packing.columns(loops, columns), _LANES),
            )

    return steps.variant(name, apply, index64=True)
