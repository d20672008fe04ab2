"""Reductions and normalisations: which tilings to offer, and in what order."""

from __future__ import annotations

from fuser.ir.algebra.conditions import Condition, at_most, less
from fuser.ir.fusion.exprs import Reduce
from fuser.lowering import arguments
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.schedulers.bands import bands
from fuser.lowering.ascend.schedulers.columns import column_tiles, crossed_totals, short_runs
from fuser.lowering.ascend.schedulers.long_rows import any_rows, long_rows, split_rows
from fuser.lowering.ascend.schedulers.turned import turned_rows
from fuser.lowering.ascend.schedulers.whole_rows import row_step, sharing_a_tile, whole_rows
from fuser.lowering.ascend.vector.wide import NEAR
from fuser.lowering.schedule.general import general
from fuser.lowering.schedule.reads import Key
from fuser.lowering.schedule.rows import Rows, find_rows, rows_of
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.summary import (
    Nesting,
    nesting,
    rows_reduced,
    rows_reduced_beside_halves,
)
from fuser.lowering.schedule.variant import Declined, Variant


def reduction_tiles(space: Space) -> list[Variant] | Declined:
    rows = find_rows(space)
    if isinstance(rows, Declined):
        return rows
    declined = rows_reduced(space.summary)
    if not declined and not rows.is_inner and not rows.small.isdisjoint(_last_axes(rows)):
        # No tile of columns takes their small axes apart.
        rows = rows.without_small_axes()
    rows = _with_more_rows(rows) if rows.is_inner else rows
    along = (rows.inners or [[]])[0] if rows.is_inner else rows.kept
    layout = rows.lanes.unit_strides()
    if len(along) > 1:
        layout = tuple(c for tensor in rows.lanes.tensors for c in arguments.is_dense(tensor))
    if not rows.is_inner:
        if rows.small.isdisjoint(_last_axes(rows)):
            declined = rows_reduced_beside_halves(space.summary)
        return declined or column_tiles(rows, layout)
    near = (*layout, *_near_positions(rows))
    return rows.across_memory() or [
        *([] if declined else short_runs(rows, layout)),
        *([] if declined else crossed_totals(rows, layout)),
        *split_rows(rows, near, ""),
        *turned_rows(rows),
        *_short_rows(rows, (*layout, *sharing_a_tile(rows))),
        *long_rows(rows, near),
        *split_rows(rows, (), "_strided")[-1:],
        *whole_rows(rows, sharing_a_tile(rows), "rows_strided")[-1:],
        *any_rows(rows),
        *([general(space.fusion, space.hardware)] if rows.read_across else []),
    ]


def _last_axes(rows: Rows) -> list[Key]:
    return [key for tensor in rows.lanes.streamed for key in rows.space.keys(tensor)[-1:]]


def _with_more_rows(rows: Rows) -> Rows:
    """A small axis that only counts rows or groups, as a few heads do, is better among a tile's."""
    space, own = rows.space, set(rows.small)
    own -= {key for tensor in space.reads.of for key in space.moved(tensor)}
    own -= {key for key in own if any(space.symbol(key) in b.symbols for b in space.reads.bounds)}
    own = (own & space.axes_of_the_largest) - set(_last_axes(rows))
    kept = [own.intersection(space.axes.keys(stage.domain.axes)) for stage in space.stages]
    for keys in (set().union(*kept), own.intersection(*kept)) if rows.inners else ():
        found = nesting(space.summary, (rows.small - keys).__contains__)
        if keys and isinstance(found, Nesting) and keys <= found.row | found.groups:
            return rows_of(space, found.row, found.groups, rows.small - keys)
    return rows


def _short_rows(rows: Rows, layout: Condition) -> list[Variant]:
    """Those that go several to a tile."""
    if len(rows.inners) != 1 or rows.groups or rows.has_scan or rows.held.is_exchanged:
        return whole_rows(rows, layout, "rows")
    *outer, run = rows.space.runs(rows.inners[0], if_dense=True)
    if not outer:
        step = row_step(rows, rows.kept)
        across = bands(rows, (*layout, at_most(step, rows.count)), run, step) if step > 1 else []
        return [*across, *whole_rows(rows, layout, "rows")]
    # A band's tile has one run of as many rows as can be held, and a stack's has one row.
    is_larger = less(
        rows.length * rows.length * rows.box, rows.space.size(run) * costs.HELD_ELEMENTS
    )
    return bands(rows, (*layout, is_larger), run) if rows.kept else []


def _near_positions(rows: Rows) -> Condition:
    """The position of a row's best element then runs through its tiles as an i32."""
    finds = any(
        isinstance(e, Reduce) and len(e.results) > 1 for e in rows.space.fusion.expressions()
    )
    return (at_most(rows.length * rows.box, NEAR),) if finds else ()
