"""A program: the segments of a fusion, and for each variant its kernels and its host plan."""

from __future__ import annotations

import copy
import functools
import logging
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuser.errors import ScheduleError
from fuser.ir.collector import full_collections_deferred
from fuser.ir.conditions import Compare
from fuser.ir.domain import MemoryType, ParallelType
from fuser.ir.fusion import Fusion
from fuser.ir.host import Launch, Plan, Source
from fuser.ir.index import ZERO, Index
from fuser.ir.kernel.nodes import Kernel
from fuser.ir.values import TensorView, tensors_in
from fuser.lowering import arguments
from fuser.lowering.ascend.types import fit_to_ascend
from fuser.lowering.context import Context
from fuser.lowering.fingerprint import fingerprint
from fuser.lowering.gpu_lower import AfterPass, run_passes
from fuser.lowering.hardware import Hardware
from fuser.lowering.in_place import copy_last, read_later, safe_launches
from fuser.lowering.instructions import select_instructions
from fuser.lowering.passes.place_buffers import stays_local
from fuser.lowering.recut import segment_with
from fuser.lowering.schedulers.ascend.tiling import with_tile_bytes
from fuser.lowering.schedulers.manual import manual
from fuser.lowering.schedulers.variant import MAX_VARIANTS, Copies, Variant
from fuser.lowering.segmenter import Segment, fall_back, segment
from fuser.lowering.segmenter.twins import Renaming, find_twins
from fuser.lowering.signature import make_signature
from fuser.lowering.simplify import simplify
from fuser.lowering.storage import localise_reductions, settle_storage
from fuser.lowering.vector_products import expand_vector_products
from fuser.lowering.workspace import Partials, Workspace, elements_of

_log = logging.getLogger("fuser")

_GRID = (ParallelType.grid_x, ParallelType.grid_y, ParallelType.grid_z)
_BLOCK = (ParallelType.block_x, ParallelType.block_y, ParallelType.block_z)


class Program:
    """Variants are lowered when first asked for. A variant's tiling key is its position.

    Segments that differ only in names share the kernels of the first, their original.
    With `automatic` false, a fusion without a manual schedule runs serially. `toggled_cuts` are
    positions in `tensors`, those of the simplified fusion, at which to overrule the segmenter.
    """

    @full_collections_deferred()
    def __init__(
        self,
        fusion: Fusion,
        hardware: Hardware,
        automatic: bool = True,
        after_pass: AfterPass | None = None,
        toggled_cuts: Sequence[int] = (),
    ) -> None:
        self._given = fusion
        self.fusion, _ = arguments.working_copy(fusion)
        self.name, self.hardware, self._after_pass = fusion.name, hardware, after_pass
        self.is_manual = fusion.is_scheduled or not automatic
        self.signature = make_signature(self.fusion, hardware)
        if not self.is_manual:
            expand_vector_products(self.fusion)
            simplify(self.fusion)
        if hardware.target == "cuda":
            select_instructions(self.fusion)
        else:
            fit_to_ascend(self.fusion)
        self.tensors = self.fusion.tensors()
        if any(self.is_manual or at >= len(self.tensors) for at in toggled_cuts):
            raise ScheduleError(f"{self.name} cannot be cut at the tensors {list(toggled_cuts)}")
        toggled = [self.tensors[at].number for at in toggled_cuts]
        if self.is_manual:
            segments = [Segment(self.fusion, "manual", manual(self.fusion, hardware))]
        else:
            segments = segment_with(self.fusion, hardware, toggled)
        if read_later([each.fusion for each in segments]):
            work, copies = copy_last(self.fusion)
            first, last = segment_with(work, hardware, toggled), segment(copies, hardware)
            reason = "it overwrites inputs that the segments before it read"
            segments = [*first, replace(last[0], reason=reason), *last[1:]]
        self._workspace = Workspace(self.fusion, [each.fusion for each in segments])
        self._variants: dict[int, list[Variant]] = {}  # of each original, in its own symbols
        self._aligned: dict[int, list[TensorView]] = {}  # what all its twins have in the workspace
        self._renamings: list[Renaming] = []
        self.segments = list(self._share_kernels(segments))
        self._lowered: dict[tuple[int, int], Plan | None] = {}
        self._plans: dict[tuple[int, int], Plan | None] = {}
        self._lock = threading.RLock()
        self._keys: Sequence[Sequence[int]] = [range(len(each.variants)) for each in self.segments]
        if self.is_manual:
            self.plan(0, self._keys[0][-1])  # refuses an illegal schedule now

    @functools.cached_property
    def digest(self) -> str:
        """Of the fusion as it was given, without its values' names."""
        return fingerprint(arguments.working_copy(self._given)[0]).structure

    @property
    def target(self) -> str:
        return self.hardware.target

    @property
    def arch(self) -> str:
        return self.hardware.arch

    @property
    @full_collections_deferred()
    def plans(self) -> list[list[Plan]]:
        """For each segment, the plans of its variants."""
        found = ([self.plan(at, key) for key in keys] for at, keys in enumerate(self._keys))
        return [[plan for plan in plans if plan] for plans in found]

    @property
    @full_collections_deferred()
    def kernels(self) -> list[Kernel]:
        """Each once, however many segments launch it."""
        pairs = zip(self.segments, self._keys, strict=True)
        needed = dict.fromkeys((each.original, key) for each, keys in pairs for key in keys)
        plans = (self.plan(*variant) for variant in needed)
        return [launch.kernel for plan in plans if plan for launch in plan.launches]

    def restricted(self, keys: Sequence[int]) -> Program:
        """The same program with one variant of each segment."""
        program = copy.copy(self)
        program._keys = [[key] for key in keys]
        return program

    def scheduled(self, segment: int, key: int) -> Fusion:
        """A copy of the segment's original, with the variant's schedule."""
        segment = self.segments[segment].original
        variant = self._variants[segment][key]
        fusion, copies = self.segments[segment].fusion.clone()
        variant.apply(Copies(copies))
        if self.is_manual:
            settle_storage(fusion, self.hardware, variant.assumed)
        localise_reductions(fusion, self.hardware, variant.assumed)
        return fusion

    def plan(self, segment: int, key: int) -> Plan | None:
        """None if the variant proves illegal for this segment, in which case a later one runs."""
        with self._lock:
            if (segment, key) not in self._plans:
                own = self.segments[segment]
                if (own.original, key) not in self._lowered:
                    self._lowered[own.original, key] = self._try_to_lower(own.original, key)
                plan = self._lowered[own.original, key]
                if plan and len(self.segments) > 1:
                    parts = (self.segments[own.original].fusion, own.fusion)
                    old, new = (self._workspace.bindings(part).values() for part in parts)
                    bindings = dict(zip(old, new, strict=True))
                    plan = self._renamings[segment].plan(plan, bindings, self._workspace.end)
                self._plans[segment, key] = plan
            return self._plans[segment, key]

    def _share_kernels(self, segments: list[Segment]) -> Iterator[Segment]:
        """What lies in the workspace is aligned, so its address needs no check."""
        likenesses = find_twins([each.fusion for each in segments])
        for each, likeness in zip(segments, likenesses, strict=True):
            bindings = self._workspace.bindings(each.fusion)
            theirs = _argument_tensors(segments[likeness.original].fusion)
            pairs = zip(theirs, _argument_tensors(each.fusion), strict=True)
            placed = [a for a, own in pairs if bindings[own.number].source is Source.WORKSPACE]
            aligned = self._aligned.get(likeness.original, placed)
            self._aligned[likeness.original] = [tensor for tensor in aligned if tensor in placed]
            self._renamings.append(Renaming({**likeness.symbols, **_zero_addresses(placed)}))
        for original, aligned in self._aligned.items():
            self._variants[original] = list(_possible(segments[original].variants, aligned))
        for each, likeness, renaming in zip(segments, likenesses, self._renamings, strict=True):
            shared = self._variants[likeness.original]
            variants = [replace(variant, steps=renaming.steps(variant.steps)) for variant in shared]
            yield replace(each, variants=variants, original=likeness.original)

    @full_collections_deferred()
    def _try_to_lower(self, segment: int, key: int) -> Plan | None:
        variants = self._variants[segment]
        try:
            return self._lower(segment, key)
        except ScheduleError as error:
            if key < len(variants) - 1:
                _log.info("%s skips its variant %s: %s", self.name, variants[key].name, error)
                return None
            if self.is_manual:
                raise
            variants[key] = fall_back(self.segments[segment].fusion, self.hardware, str(error))
        return self._lower(segment, key)

    def _lower(self, segment: int, key: int) -> Plan:
        variant = self._variants[segment][key]
        parts = safe_launches(self.scheduled(segment, key), self.hardware, variant.assumed)
        bound = self._workspace.bindings(self.segments[segment].fusion)
        partials = Partials(self._workspace.end)
        placed = {tensor.number for tensor in self._aligned[segment]}
        launches, steps = [], list(variant.steps)
        for position, part in enumerate(parts):
            for tensor in part.outputs:
                if tensor.number not in bound:
                    bound[tensor.number] = partials.take(elements_of(tensor), tensor.type.size)
                    placed.add(tensor.number)
            context = Context(part, self.hardware, variant.assumed, placed)
            words = [self.name, *[str(segment)] * (len(self.segments) > 1), variant.name]
            name = "_".join([*words, *[str(position)] * (len(parts) > 1)])
            lower = variant.opaque or run_passes
            kernel = lower(Kernel(name, variant.index_type), context, self._after_pass)
            if not self.is_manual and not self.hardware.has_tiles:
                _check_caches(context)
            bindings = [bound[value.number] for value in (*part.inputs, *part.outputs)]
            bindings += (
                partials.take(size, buffer.dtype.size) for buffer, size in kernel.scratch.items()
            )
            x, y, z, *block = (context.on_host(kernel.launched(kind)) for kind in _GRID + _BLOCK)
            launches.append(
                Launch(kernel, tuple(bindings), (x, y, z), (block[0], block[1], block[2]))
            )
            steps += kernel.requirements
            for requirement in kernel.requirements:
                if (compare := requirement.compare).constant is False:
                    raise ScheduleError(requirement.message.format(compare.left, compare.right))
        steps = list(with_tile_bytes(steps, [launch.kernel for launch in launches]))
        return Plan(variant.name, key, tuple(dict.fromkeys(steps)), tuple(launches), partials.end)


def _check_caches(context: Context) -> None:
    """A cache that did not line up with its readers would be filled whole by every thread."""
    for tensor, stage in context.stages.items():
        is_cache = stage.memory is MemoryType.local and not (stage.reduction or stage.scanner)
        if is_cache and not stays_local(stage, context):
            raise ScheduleError(f"{tensor.label}{tensor.domain} does not fit in registers")


def _possible(variants: list[Variant], aligned: list[TensorView]) -> Iterator[Variant]:
    """Drops the checks that always hold, and the variants that never apply."""
    assert len(variants) <= MAX_VARIANTS
    known, seen = Renaming(_zero_addresses(aligned)), set()
    for variant in variants:
        steps = known.steps(variant.steps)
        is_impossible = any(isinstance(step, Compare) and step.constant is False for step in steps)
        if not is_impossible and (steps, variant.index_type) not in seen:
            seen.add((steps, variant.index_type))
            yield replace(variant, steps=steps)


def _zero_addresses(tensors: list[TensorView]) -> dict[Index, Index]:
    return dict.fromkeys(map(arguments.address, tensors), ZERO)


def _argument_tensors(fusion: Fusion) -> list[TensorView]:
    return tensors_in([*fusion.inputs, *fusion.outputs])
