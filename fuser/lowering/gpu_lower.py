"""GpuLower: one scheduled fusion to one kernel, by a list of named passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fuser.errors import ArgumentError, ScheduleError
from fuser.ir.fusion import Fusion
from fuser.ir.index import Index
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.verify import verify
from fuser.ir.values import Scalar, Value
from fuser.lowering.arguments import working_copy
from fuser.lowering.ascend.legalise import legalise
from fuser.lowering.ascend.overwrite_rows import overwrite_rows
from fuser.lowering.ascend.pairs import swap_totals
from fuser.lowering.ascend.place_tiles import place_tiles
from fuser.lowering.ascend.share_tiles import share_tiles
from fuser.lowering.ascend.synchronise_pipes import synchronise_pipes
from fuser.lowering.ascend.types import fit_to_ascend
from fuser.lowering.context import Context
from fuser.lowering.hardware import describe
from fuser.lowering.in_place import races
from fuser.lowering.launches import split_launches
from fuser.lowering.passes.batch_loads import batch_loads
from fuser.lowering.passes.build_loops import build_loops
from fuser.lowering.passes.check_limits import check_limits
from fuser.lowering.passes.expand_reductions import expand_reductions
from fuser.lowering.passes.expand_scans import expand_scans
from fuser.lowering.passes.fill_tiling import fill_tiling
from fuser.lowering.passes.form_slices import form_slices
from fuser.lowering.passes.group_random import group_random
from fuser.lowering.passes.hoist_indices import hoist_indices
from fuser.lowering.passes.hoist_values import hoist_values
from fuser.lowering.passes.index import index
from fuser.lowering.passes.pipeline import pipeline
from fuser.lowering.passes.place_buffers import place_buffers, spill_buffers
from fuser.lowering.passes.predicate import predicate
from fuser.lowering.passes.replace_symbolic_sizes import replace_symbolic_sizes
from fuser.lowering.passes.share_values import share_values
from fuser.lowering.passes.synchronise_threads import synchronise_threads
from fuser.lowering.passes.widen_loads import widen_loads
from fuser.lowering.storage import localise_reductions, settle_storage


@dataclass(frozen=True, slots=True)
class Pass:
    run: Callable[[kir.Kernel, Context], kir.Kernel]
    only_for: str | None = None

    @property
    def name(self) -> str:
        return self.run.__name__


PASSES = (
    Pass(replace_symbolic_sizes),
    Pass(build_loops),
    Pass(index),
    Pass(share_values),
    Pass(spill_buffers),  # before slices, which only registers can receive
    Pass(form_slices),
    Pass(expand_scans, "cuda"),
    Pass(expand_reductions, "cuda"),
    Pass(swap_totals, "ascendc"),
    Pass(pipeline, "cuda"),  # after slices, which are what an asynchronous copy moves
    Pass(synchronise_threads, "cuda"),  # before predicates join, while each guard is one step
    Pass(predicate),
    Pass(hoist_values),  # after predicates have left the loops that they do not depend on
    Pass(group_random, "cuda"),  # after hoisting, which takes seeds out of the lanes
    Pass(widen_loads, "cuda"),  # after predicates have left its two loops
    Pass(batch_loads, "cuda"),
    Pass(share_tiles, "ascendc"),
    Pass(legalise, "ascendc"),  # after hoisting, so that a value's instructions move together
    Pass(overwrite_rows, "ascendc"),
    Pass(place_buffers, "cuda"),  # after all that moves a statement
    Pass(place_tiles, "ascendc"),
    Pass(synchronise_pipes, "ascendc"),  # after placement: reuse creates hazards
    Pass(hoist_indices),  # late: a named index hides its range from the analysis
    Pass(fill_tiling),
    Pass(check_limits),
)

AfterPass = Callable[[str, kir.Kernel], None]


def passes_for(target: str) -> list[Pass]:
    return [each for each in PASSES if each.only_for in (None, target)]


def run_passes(
    kernel: kir.Kernel,
    context: Context,
    after_pass: AfterPass | None = None,
    passes: Sequence[Pass] = (),
) -> kir.Kernel:
    for each in passes or passes_for(context.hardware.target):
        kernel = each.run(kernel, context)
        if after_pass:
            after_pass(each.name, kernel)
    verify(kernel, each.name)
    return kernel


class GpuLower:
    """Lowers `fusion`, as it is scheduled, to one kernel for any sizes and strides.

    `after_pass(name, kernel)` sees the kernel after each pass, which is verified first.
    """

    def __init__(
        self,
        fusion: Fusion,
        target: str = "cuda",
        arch: str | None = None,
        after_pass: AfterPass | None = None,
    ) -> None:
        hardware = describe(target, arch)
        own, self._copies = working_copy(fusion)
        if target == "ascendc":
            fit_to_ascend(own)
        settle_storage(own, hardware, ())
        localise_reductions(own, hardware, ())
        if len(launches := split_launches(own)) > 1:
            raise ScheduleError(
                f"{launches[0].outputs[0]!r} passes through global memory, so the schedule takes "
                f"{len(launches)} kernels and GpuLower makes one; use fuser.lower"
            )
        if races(own, hardware, ()):
            raise ScheduleError(
                "an in-place output may overwrite what the kernel has yet to read, so the schedule "
                "takes 2 kernels and GpuLower makes one; use fuser.lower"
            )

        def checked(name: str, kernel: kir.Kernel) -> None:
            verify(kernel, name)
            if after_pass:
                after_pass(name, kernel)

        self._context = Context(own, hardware)
        self.kernel = run_passes(kir.Kernel(own.name), self._context, checked)

    def lower_value(self, value: Value) -> kir.Buffer | kir.Constant | Index:
        """The Kernel IR value for a Fusion IR value: sizes become tiling fields, tensors buffers.

        A tensor computed on demand gives the temporary of its first evaluation, and a view gives
        what it views.
        """
        own = self._copies.get(value)
        while own is not None and own not in self._context.buffers and own.definition:
            operands = own.definition.operands
            own = operands[0] if operands else None
        if own in self._context.buffers:
            return self._context.buffers[own]
        scalar = value if own is None else own
        if isinstance(scalar, Scalar) and value.fusion is next(iter(self._copies)).fusion:
            if scalar.constant is not None:
                return kir.Constant(scalar.constant, scalar.type)
            if scalar.index is not None:
                return self._context.size(scalar.index)
        raise ArgumentError(
            f"lower_value: the kernel holds nothing for {value!r}; give one that an output needs"
        )
