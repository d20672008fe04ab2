"""Work along contiguous rows: a row to a part of a warp, to a block, to a cluster or to several
blocks. A row that is needed again stays on chip if it fits. This lists the variants, in order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fuser.ir.algebra.conditions import (
    Condition,
    at_most,
    divisible,
    is_impossible,
)
from fuser.ir.fusion.domain import ParallelType
from fuser.lowering.cuda import costs
from fuser.lowering.cuda.chips import WARP
from fuser.lowering.cuda.schedulers.crossed import crossed
from fuser.lowering.cuda.schedulers.outer import short_runs
from fuser.lowering.cuda.schedulers.row_tiling import RowTiling
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.general import general
from fuser.lowering.schedule.one_pass import needs_one_pass
from fuser.lowering.schedule.rows import Rows, find_rows, with_shifted_inputs
from fuser.lowering.schedule.sharing import find_sharers
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.variant import Declined, Variant

_ALSO_FOR_LARGE_TENSORS = (
    "warp",
    "block",
    "block_peeled",
    "cluster",
    "cluster_peeled",
    "stream_peeled",
)
Table = Sequence[tuple[Callable[[], Variant], bool]]  # how to make each, and whether it is offered


def inner(space: Space) -> list[Variant] | Declined:
    rows = find_rows(space)
    if isinstance(rows, Declined):
        return rows
    if not rows.is_inner:
        return Declined("the contiguous axis is not reduced")
    if declined := rows.across_memory():
        return declined
    table = _with_groups(rows) if rows.groups else _without_groups(rows)
    last = [general(space.fusion, space.hardware)] if rows.read_across else []
    return [*crossed(rows), *short_runs(rows), *_with_tables(rows), *_offered(table), *last]


def held_rows(rows: Rows, layout: Condition, is_peeled: bool = False) -> list[Variant]:
    """For work without a sweep whose rows go through shared memory, if they fit."""
    suffix = "_peeled" if is_peeled else ""
    short = RowTiling(rows, rows.lanes.width, layout, suffix, is_peeled=is_peeled)
    long = replace(short, layout=(*layout, at_most(CORES, rows.count)))
    return [short.warp(), short.block(), long.shared()]


def rows_in_order(rows: Rows) -> list[Variant]:
    """Those in which a block has whole rows, and would store them in shared memory as they lie."""
    width = rows.lanes.width
    vectors = RowTiling(rows, width, rows.lanes.aligned_rows(width))
    scalars = RowTiling(rows, 1, (), "_strided")
    in_registers = [vectors.warp(), vectors.block(), scalars.warp(), scalars.block()]
    if not rows.kept:  # a part of a warp would be the whole block
        del in_registers[::2]
    return [vectors.few_rows(), *in_registers, vectors.shared(), scalars.shared()]


def _offered(table: Table) -> Iterator[Variant]:
    """The host takes the first whose conditions hold. Large tensors keep the fast ones."""
    for make, is_offered in table:
        if is_offered:
            yield (variant := make())
            if variant.name in _ALSO_FOR_LARGE_TENSORS:
                yield variant.for_large_tensors()


def _without_groups(rows: Rows) -> Table:
    width, held = rows.lanes.width, rows.held
    dense, aligned = rows.lanes.dense(width), rows.lanes.aligned_rows(width)
    is_in_order = not (rows.has_small_axes or held.is_exchanged or rows.has_scan)
    is_plain = is_in_order and len(rows.inners) == 1
    is_split = len(rows.space.runs(rows.inners[0])) > 1 if is_plain else False
    # A batch of one has no axis, but must keep the order of the others.
    has_rows = bool(rows.kept) or rows.space.hardware.is_batch_invariant
    if is_in_order and not has_rows and rows.lanes.crosses_rows:
        aligned = dense
    elif is_split and (is_impossible(aligned) or rows.lanes.unit_strides()):
        aligned = (*dense, divisible(rows.length, width))
    is_one_pass = bool(held.reused) and needs_one_pass(rows)
    vectors = RowTiling(rows, width, aligned, "", is_one_pass, _cluster(rows))
    starts = rows.starts if is_plain and rows.kept else None
    peeled = replace(vectors, layout=dense, suffix="_peeled", is_peeled=True, starts=starts)
    scalars = RowTiling(rows, 1, (), "_strided", is_one_pass)
    if rows.space.hardware.is_batch_invariant:  # odd rows cannot be peeled, and are still held
        scalars = replace(scalars, cluster=vectors.cluster)
    # Rows that the even variants leave go to the peeled ones. Of a constant length, none are left.
    may_be_odd = is_plain and (is_split or not divisible(rows.length, width).constant)
    can_peel = may_be_odd and bool(rows.kept)
    in_block = peeled
    if can_peel and starts is None and (holding := with_shifted_inputs(rows)):
        layout = (*holding.lanes.dense(width), *holding.are_mostly_taken())
        in_block = replace(peeled, rows=holding, layout=layout)
    is_whole = is_plain and bool(divisible(rows.length, width * vectors.held).constant)
    even = replace(vectors, is_even=(may_be_odd and has_rows) or is_whole)
    is_reused, can_split = bool(held.reused), not rows.has_scan
    must_hold, has_clusters = is_reused and not is_one_pass, vectors.cluster > 1
    sharers = None if held.is_exchanged else find_sharers(rows.space, rows.lanes, rows.kept)
    return (
        (replace(vectors, cluster=1).few_rows, True),
        (vectors.few_rows, has_clusters),
        (replace(vectors, sharers=sharers).sharing, bool(sharers)),
        (replace(even, suffix="_even").warp, even.is_even),
        (vectors.warp, True),
        (scalars.warp, True),
        (vectors.split, can_split and not is_reused),
        (peeled.split, can_split and not is_reused and can_peel),
        (scalars.split, can_split and not is_reused),
        (even.block, True),
        (in_block.block, can_peel),
        (scalars.block, True),
        (replace(even, cluster=2).in_a_cluster, must_hold and has_clusters),
        (even.in_a_cluster, must_hold and has_clusters),
        (peeled.in_a_cluster, must_hold and has_clusters and can_peel),
        (vectors.shared, must_hold),
        (peeled.shared, must_hold and not has_clusters and can_peel),
        (scalars.shared, must_hold),
        (vectors.split, can_split and is_reused),
        (scalars.split, can_split and is_reused),
        (vectors.stream, True),
        (peeled.stream, can_peel),
        (scalars.stream, True),
        (scalars.any, True),
    )


def _with_groups(rows: Rows) -> Table:
    width, is_reused = rows.lanes.width, bool(rows.held.reused)
    short = RowTiling(rows, width, rows.lanes.aligned_rows(width), cluster=_cluster(rows))
    long = replace(short, suffix="_long_groups", has_long_groups=True)
    scalars = RowTiling(rows, 1, (), "_strided", has_long_groups=True)
    if at_most(rows.length, WARP * costs.UNROLL).constant:
        scalars = replace(scalars, has_long_groups=False, loops_over_groups=True)
    may_be_long = not at_most(rows.length, WARP * width).constant
    return (
        (replace(short, cluster=1).few_rows, True),
        (short.warp, True),
        (short.block, True),
        (long.block, may_be_long),
        (replace(short, cluster=2).in_a_cluster, is_reused and short.cluster > 1),
        (short.in_a_cluster, is_reused and short.cluster > 1),
        (short.shared, is_reused),
        (long.shared, is_reused and may_be_long),
        (scalars.shared, is_reused),
        (short.split, True),
        (long.split, may_be_long),
        (short.stream, True),
        (long.stream, may_be_long),
        (scalars.any, True),
    )


def _with_tables(rows: Rows) -> list[Variant]:
    """A large operand that a few parts of each row share is read once, into shared memory."""
    if len(rows.inners) != 1 or not rows.kept or rows.held.is_exchanged or rows.has_scan:
        return []
    within = [*rows.groups, *rows.inners[0][:-1]]
    sharers = find_sharers(rows.space, rows.lanes, [*rows.kept, *within]) if within else None
    if not sharers or {*sharers.keys} != {*within}:
        return []
    width = rows.lanes.width
    layout = (*rows.lanes.aligned_rows(width), *sharers.are_few, at_most(CORES, rows.count))
    tiling = RowTiling(rows, width, layout, "_with_table", tables=sharers.operands)
    return [tiling.warp().by_batch(), tiling.block().by_batch()]


def _cluster(rows: Rows) -> int:
    """The blocks that may share a row on chip."""
    is_apart = rows.held.is_exchanged or rows.has_scan
    return 1 if is_apart else rows.space.hardware.launch_limits.get(ParallelType.cluster, 1)
