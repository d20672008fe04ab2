"""The target cuda."""

from __future__ import annotations

from collections.abc import Sequence

from fuser.lowering.cuda.passes.batch_loads import batch_loads
from fuser.lowering.cuda.passes.bound_registers import bound_registers
from fuser.lowering.cuda.passes.call_cublas import call_cublas
from fuser.lowering.cuda.passes.check_caches import check_caches
from fuser.lowering.cuda.passes.expand_reductions import LOOSE_OPS, expand_reductions
from fuser.lowering.cuda.passes.expand_scans import expand_scans
from fuser.lowering.cuda.passes.form_slices import form_slices
from fuser.lowering.cuda.passes.group_random import group_random
from fuser.lowering.cuda.passes.hoist_values import hoist_values
from fuser.lowering.cuda.passes.load_ahead import load_ahead
from fuser.lowering.cuda.passes.pipeline import pipeline
from fuser.lowering.cuda.passes.place_buffers import place_buffers
from fuser.lowering.cuda.passes.reuse_arrays import reuse_arrays
from fuser.lowering.cuda.passes.synchronise_threads import synchronise_threads
from fuser.lowering.cuda.rules import rules_for
from fuser.lowering.cuda.schedulers.inner import inner
from fuser.lowering.cuda.schedulers.inner_outer import inner_outer
from fuser.lowering.cuda.schedulers.library import one_library_product
from fuser.lowering.cuda.schedulers.matmul import matmul
from fuser.lowering.cuda.schedulers.outer import outer
from fuser.lowering.cuda.schedulers.pointwise import pointwise
from fuser.lowering.cuda.schedulers.ragged import ragged
from fuser.lowering.cuda.schedulers.scan import scan
from fuser.lowering.cuda.schedulers.sort import long_sort, sort, sort_in_shared_memory
from fuser.lowering.cuda.schedulers.transpose import transpose
from fuser.lowering.cuda.schedulers.weighted import weighted
from fuser.lowering.cuda.tensor_cores import multiply_fragments
from fuser.lowering.hardware import Hardware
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
from fuser.lowering.schedule.lanes import Lanes
from fuser.lowering.schedule.manual import Layout
from fuser.lowering.schedule.scheduler import Scheduler
from fuser.lowering.schedule.summary import (
    no_sweep,
    not_sure,
    one_long_sort,
    one_product,
    rows_and_columns_reduced,
    rows_nested,
    rows_ragged,
    rows_reduced,
    rows_reduced_beside_halves,
    rows_scanned,
    rows_sorted,
    rows_weighted,
    within_small_axes,
)
from fuser.lowering.target import Target

_PASSES = (
    replace_symbolic_sizes,
    build_loops,
    check_caches,
    index,
    expand_derived,
    share_values,
    spill_buffers,  # before slices, which only registers can receive
    form_slices,
    guard_stores,  # after slices, which need straight lines of statements
    expand_scans,
    expand_reductions,
    pipeline,  # after slices, which are what an asynchronous copy moves
    synchronise_threads,  # before predicates join, while each guard is one step
    predicate,
    hoist_values,  # after predicates have left the loops that they do not depend on
    group_random,  # after hoisting, which takes seeds out of the lanes
    batch_loads,
    load_ahead,  # after batching, so that a prefetch follows the loads of its own iteration
    reuse_arrays,
    place_buffers,  # after all that moves a statement
    hoist_indices,  # late: a named index hides its range from the analysis
    fill_tiling,
    check_limits,
    bound_registers,  # after the limits, which tell how large a block may be
    call_cublas,  # after `fill_tiling`, since the host reads its fields by position
)


def _schedulers(hardware: Hardware) -> Sequence[Scheduler]:
    return (
        Scheduler(transpose, within_small_axes, no_sweep),
        Scheduler(pointwise, within_small_axes, no_sweep),
        Scheduler(scan, rows_scanned),
        Scheduler(inner, rows_nested, rows_reduced),
        Scheduler(outer, rows_reduced_beside_halves, rows_reduced),
        Scheduler(inner_outer, rows_and_columns_reduced, rows_reduced),
        Scheduler(weighted, rows_weighted, not_sure),
        Scheduler(sort, rows_sorted),
        Scheduler(long_sort, one_long_sort),
        Scheduler(ragged, rows_ragged),
        Scheduler(matmul, one_library_product if hardware.has_library else one_product),
    )


def _manual_layouts(lanes: Lanes, width: int) -> Sequence[Layout]:
    width &= -width  # its largest power of two
    return Layout("aligned", lanes.aligned_rows(width)), Layout("dense", lanes.dense(width))


TARGET = Target(
    _PASSES,
    _schedulers,
    rules=rules_for,
    manual_layouts=_manual_layouts,
    tensorize=multiply_fragments,
    sort=sort_in_shared_memory,
    summed_product="summed_mul",
    loose_ops=LOOSE_OPS,
)
