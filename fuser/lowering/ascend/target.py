"""The target ascendc."""

from __future__ import annotations

from fuser.lowering.ascend.passes.cube import await_cubes, call_cubes
from fuser.lowering.ascend.passes.expand_moves import expand_moves
from fuser.lowering.ascend.passes.form_slices import form_slices
from fuser.lowering.ascend.passes.hoist_values import hoist_values
from fuser.lowering.ascend.passes.join_loads import join_loads
from fuser.lowering.ascend.passes.legalise import legalise
from fuser.lowering.ascend.passes.overwrite_rows import overwrite_rows
from fuser.lowering.ascend.passes.place_tiles import place_tiles
from fuser.lowering.ascend.passes.share_tiles import share_tiles
from fuser.lowering.ascend.passes.stretches import expand_stretches
from fuser.lowering.ascend.passes.swap_totals import swap_totals
from fuser.lowering.ascend.passes.synchronise_pipes import synchronise_pipes
from fuser.lowering.ascend.rules import rules_for
from fuser.lowering.ascend.schedulers.matmul import matmul_tiles
from fuser.lowering.ascend.schedulers.pointwise import pointwise_tiles, several_stacks
from fuser.lowering.ascend.schedulers.ragged import ragged_tiles
from fuser.lowering.ascend.schedulers.reductions import reduction_tiles
from fuser.lowering.ascend.schedulers.scan import scan_tiles
from fuser.lowering.ascend.schedulers.sort import long_sort_tiles, sort_in_buffer, sort_tiles
from fuser.lowering.ascend.schedulers.strips import strip_tiles
from fuser.lowering.ascend.schedulers.weighted import weighted_tiles
from fuser.lowering.ascend.types import fit_to_ascend
from fuser.lowering.ascend.vector.recipes import UNCHECKED_EXTREMES
from fuser.lowering.loops.build_loops import build_loops
from fuser.lowering.loops.index import index
from fuser.lowering.loops.replace_symbolic_sizes import replace_symbolic_sizes
from fuser.lowering.passes.check_limits import check_limits
from fuser.lowering.passes.expand_derived import expand_derived
from fuser.lowering.passes.fill_tiling import fill_tiling
from fuser.lowering.passes.guard_stores import guard_stores
from fuser.lowering.passes.hoist_indices import hoist_indices
from fuser.lowering.passes.predicate import predicate
from fuser.lowering.passes.share_values import share_values
from fuser.lowering.passes.spill_buffers import spill_buffers
from fuser.lowering.schedule.manual import Layout
from fuser.lowering.schedule.scheduler import Scheduler
from fuser.lowering.schedule.summary import (
    not_sure,
    one_long_sort,
    one_product,
    one_stack,
    rows_and_columns_reduced,
    rows_nested,
    rows_ragged,
    rows_reduced,
    rows_scanned,
    rows_sorted,
    rows_weighted,
    within_small_axes,
)
from fuser.lowering.target import Target

_PASSES = (
    replace_symbolic_sizes,
    build_loops,
    await_cubes,  # before predicates, which must not come between a core and its flags
    index,
    expand_derived,
    share_values,
    spill_buffers,  # before slices, which only the Unified Buffer can receive
    form_slices,
    guard_stores,  # after slices, which need straight lines of statements
    join_loads,
    expand_stretches,
    expand_moves,
    swap_totals,
    predicate,
    hoist_values,  # after predicates have left the loops that they do not depend on
    share_tiles,
    legalise,  # after hoisting, so that a value's instructions move together
    overwrite_rows,
    place_tiles,
    synchronise_pipes,  # after placement: reuse creates hazards
    call_cubes,  # after all that concerns only the vector cores
    hoist_indices,  # late: a named index hides its range from the analysis
    fill_tiling,
    check_limits,
)

_SCHEDULERS = (
    Scheduler(pointwise_tiles, within_small_axes, one_stack, several_stacks),
    Scheduler(scan_tiles, rows_scanned),
    Scheduler(reduction_tiles, rows_nested, rows_reduced),
    Scheduler(strip_tiles, rows_and_columns_reduced, rows_reduced),
    Scheduler(weighted_tiles, rows_weighted, not_sure),
    Scheduler(sort_tiles, rows_sorted),
    Scheduler(long_sort_tiles, one_long_sort),
    Scheduler(ragged_tiles, rows_ragged),
    Scheduler(matmul_tiles, one_product),
)

TARGET = Target(
    _PASSES,
    lambda hardware: _SCHEDULERS,
    fit=fit_to_ascend,
    rules=rules_for,
    sort=sort_in_buffer,
    loose_ops={name: name for name in UNCHECKED_EXTREMES},
    extremes_lose_nan=True,
    manual_layouts=lambda lanes, width: [Layout("rows", lanes.unit_strides(), is_large=True)],
)
