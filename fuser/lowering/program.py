"""A program: the segments of a fusion, and for each variant its kernels and its host plan."""

from __future__ import annotations

import copy
import functools
import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuser.errors import ScheduleError
from fuser.ir.algebra.conditions import Compare, Condition, all_of, at_most
from fuser.ir.algebra.index import ONE, ZERO, Index
from fuser.ir.floor.broadcasts import broadcast_inputs
from fuser.ir.fusion.digest import fingerprint
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.values import TensorView, ValueList, tensors_in
from fuser.ir.host import Joint, Launch, Plan, Source
from fuser.ir.kernel.kernel import LAUNCH_AXES, Kernel
from fuser.lowering import arguments
from fuser.lowering.gpu_lower import AfterPass, run_passes
from fuser.lowering.hardware import BUFFER_BYTES, Hardware
from fuser.lowering.host.joints import joints_of
from fuser.lowering.host.overlap import Overlaps
from fuser.lowering.host.rounds import in_rounds
from fuser.lowering.host.signature import dense_call, make_signature
from fuser.lowering.host.trials import run_steps
from fuser.lowering.host.twins import Renaming, find_twins
from fuser.lowering.host.waves import find_waves
from fuser.lowering.host.workspace import Partials, Workspace, elements_of
from fuser.lowering.launches.in_place import copy_last, read_too_late, safe_launches
from fuser.lowering.launches.storage import localise_reductions, settle_storage
from fuser.lowering.loops.context import Context
from fuser.lowering.rewrite import normalise
from fuser.lowering.rewrite.bools import read_bools_as_bytes
from fuser.lowering.rewrite.driver import select
from fuser.lowering.schedule.general import GENERAL
from fuser.lowering.schedule.manual import check_schedulable, manual, needs_scheduler
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.variant import Copies, Variant, with_on_chip_bytes
from fuser.lowering.segment import Segment, fall_back, segment
from fuser.lowering.segment.long_rows import with_long_rows
from fuser.lowering.segment.recut import segment_with
from fuser.lowering.targets import target_of

_log = logging.getLogger("fuser")

SKIPPED = "skipped"  # the variant of a segment whose work others do
_HUGE_EXTENT = 1 << 20
_LIKELY_EXTENTS = (1, 32, 1024, 8192)


class Program:
    """Variants are lowered when first asked for. A variant's tiling key is its position.

    Segments that differ only in names share the kernels of the first, their original.
    With `automatic` false, a fusion without a manual schedule runs serially. `toggled_cuts` are
    positions in `tensors`, those of the rewritten fusion, at which to overrule the segmenter.
    """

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
        self.is_manual = fusion.is_scheduled or not (automatic or needs_scheduler(self.fusion))
        if fusion.is_scheduled:
            check_schedulable(self.fusion)
        self.signature = make_signature(self.fusion, hardware)
        if not self.is_manual:
            normalise(self.fusion, hardware.is_batch_invariant, hardware.keeps_locals_in_buffer)
        target = target_of(hardware)
        target.fit(self.fusion)
        select(self.fusion, target.rules(self.fusion))
        self.tensors = self.fusion.tensors()
        if any(self.is_manual or at >= len(self.tensors) for at in toggled_cuts):
            raise ScheduleError(f"{self.name} cannot be cut at the tensors {list(toggled_cuts)}")
        read_bools_as_bytes(self.fusion)
        toggled = [self.tensors[at].number for at in toggled_cuts]
        if self.is_manual:
            variants = manual(Space(self.fusion, hardware), target.manual_layouts)
            segments = [Segment(self.fusion, "manual", variants)]
        else:
            segments = with_long_rows(self._cut(self.fusion, toggled), hardware, self._cut)

        self.waves = find_waves([each.fusion for each in segments], hardware)
        self._workspace = Workspace(self.fusion, segments, self.waves)
        self._variants: dict[int, list[Variant]] = {}  # of each original, in its own symbols
        self._aligned: dict[int, list[TensorView]] = {}  # what all its twins have in the workspace
        self._renamings: list[Renaming] = []
        self.segments = list(self._share_kernels(segments))
        self._overlaps = Overlaps(self.fusion, self.segments, self._workspace)
        self._lowered: dict[tuple[int, int], Plan | None] = {}
        self._plans: dict[tuple[int, int], Plan | None] = {}
        self._lock = threading.RLock()
        self._keys: Sequence[Sequence[int]] = [range(len(each.variants)) for each in self.segments]
        if self.is_manual:
            self.plan(0, self._keys[0][-1])  # refuses an illegal schedule now

    @functools.cached_property
    def declared(self) -> Fusion:
        """As it was given. In `fusion`, which is rewritten, arguments may have other shapes."""
        return arguments.working_copy(self._given)[0]

    @functools.cached_property
    def digest(self) -> str:
        """Of the fusion as it was given, without its values' names."""
        return fingerprint(self.declared, self.hardware.is_batch_invariant).structure

    @property
    def target(self) -> str:
        return self.hardware.target

    @property
    def arch(self) -> str:
        return self.hardware.arch

    @property
    def plans(self) -> list[list[Plan]]:
        """For each segment, the plans of its variants."""
        found = ([self.plan(at, key) for key in keys] for at, keys in enumerate(self._keys))
        return [[plan for plan in plans if plan] for plans in found]

    @property
    def kernels(self) -> list[Kernel]:
        """Each once, however many segments launch it."""
        launches = (launch for plans in self.plans for plan in plans for launch in plan.launches)
        joints = (
            joint
            for wave in self.waves
            for keys in self.likely_keys(wave)
            for joint in self.joints(wave, keys)
        )
        kernels = [*(each.kernel for each in launches), *(each.kernel for each in joints)]
        return list({kernel.name: kernel for kernel in kernels if kernel}.values())

    def joints(self, wave: range, keys: Sequence[int]) -> list[Joint]:
        """The launches of a wave whose segments have these variants."""
        plans = {
            at: plan for at, key in zip(wave, keys, strict=True) if (plan := self.plan(at, key))
        }
        return list(joints_of(self.name, plans, self.hardware))

    def likely_keys(self, wave: range) -> list[tuple[int, ...]]:
        """A build has shared kernels for the variants that dense tensors of a few sizes take."""
        if len(wave) == 1:
            return []
        if all(len(self._keys[at]) == 1 for at in wave):
            return [tuple(self._keys[at][0] for at in wave)]
        calls = (dense_call(self.signature, extent) for extent in _LIKELY_EXTENTS)
        return list(dict.fromkeys(tuple(self._key_for(at, call) for at in wave) for call in calls))

    def _key_for(self, segment: int, call: dict[Index, int]) -> int:
        plans = [plan for key in self._keys[segment] if (plan := self.plan(segment, key))]
        return next((p for p in plans if not run_steps(p.steps, call).failures), plans[-1]).key

    def is_tunable(self, segment: int) -> bool:
        """A choice is for one shape, so a batch-invariant sweep can take none."""
        expressions = self.segments[segment].fusion.expressions()
        return not (self.hardware.is_batch_invariant and any(e.swept_axes for e in expressions))

    def restricted(self, keys: Sequence[int]) -> Program:
        """The same program with one variant of each segment."""
        program = copy.copy(self)
        program._keys = [[key] for key in keys]
        return program

    def scheduled(self, segment: int, key: int) -> Fusion:
        """A copy of the segment's original, with the variant's schedule."""
        if self.segments[segment].variants[key].name == SKIPPED:
            return self.segments[segment].fusion.clone()[0]
        segment = self.segments[segment].original
        variant = self._variants[segment][key]
        fusion, copies = self.segments[segment].lowered.clone()
        variant.apply(Copies(fusion, copies))
        if self.is_manual:
            settle_storage(fusion, self.hardware, variant.assumed)
        localise_reductions(fusion, self.hardware, variant.assumed)
        return fusion

    def plan(self, segment: int, key: int) -> Plan | None:
        """None if the variant proves illegal for this segment, in which case a later one runs."""
        with self._lock:
            if (segment, key) not in self._plans:
                self._plans[segment, key] = self._own_plan(segment, key)
            return self._plans[segment, key]

    def _own_plan(self, segment: int, key: int) -> Plan | None:
        own = self.segments[segment]
        if own.variants[key].name == SKIPPED:
            return Plan(SKIPPED, key, own.variants[key].steps, (), ZERO)
        if (own.original, key) not in self._lowered:
            self._lowered[own.original, key] = self._try_to_lower(own.original, key)
        plan = self._lowered[own.original, key]
        if plan and len(self.segments) > 1:
            parts = (self.segments[own.original].fusion, own.fusion)
            old, new = (self._workspace.bindings(part).values() for part in parts)
            bindings = dict(zip(old, new, strict=True))
            plan = self._renamings[segment].plan(plan, bindings, self._workspace.end)
        if not plan:
            return None
        steps, partial_bytes = (
            (*_when_needed(own), *plan.steps),
            plan.workspace_bytes - self._workspace.end,
        )
        return replace(plan, steps=steps, partial_bytes=partial_bytes)

    def _cut(self, fusion: Fusion, toggled: Sequence[int] = ()) -> list[Segment]:
        hardware, work, copies, unsafe = self.hardware, fusion, None, set[int | None]()
        while True:  # what is left may be cut in another order, with other targets read too late
            first = segment_with(work, hardware, toggled)
            targets = {x.number for x in fusion.aliases.values()} - unsafe
            if not (more := read_too_late([each.fusion for each in first], hardware, targets)):
                break
            unsafe.update(more)
            work, copies = copy_last(fusion, [y for y in fusion.outputs if y.overwrites in unsafe])
        if copies is None:
            return first
        last, *rest = segment(copies, hardware)
        reason = "it overwrites inputs that the segments before it read"
        return [*first, replace(last, reason=reason), *rest]

    def _share_kernels(self, segments: list[Segment]) -> Iterator[Segment]:
        """What lies in the workspace is aligned, so its address needs no check."""
        likenesses = find_twins([each.lowered for each in segments])
        for each, likeness in zip(segments, likenesses, strict=True):
            bindings = self._workspace.bindings(each.fusion)
            theirs = _argument_tensors(segments[likeness.original].fusion)
            pairs = zip(theirs, _argument_tensors(each.fusion), strict=True)
            placed = ValueList(a for a, b in pairs if bindings[b.number].source is Source.WORKSPACE)
            aligned = self._aligned.get(likeness.original, placed)
            self._aligned[likeness.original] = [tensor for tensor in aligned if tensor in placed]
            symbols = {old: each.sizes.get(new, new) for old, new in likeness.symbols.items()}
            self._renamings.append(Renaming({**symbols, **_zero_addresses(placed)}))
        for original, aligned in self._aligned.items():
            self._variants[original] = list(_possible(segments[original].variants, aligned))
        for each, likeness, renaming in zip(segments, likenesses, self._renamings, strict=True):
            shared = self._variants[likeness.original]
            variants = [replace(variant, steps=renaming.steps(variant.steps)) for variant in shared]
            if each.needed is not ONE:
                variants = [replace(v, steps=(*_when_needed(each), *v.steps)) for v in variants]
                variants.append(Variant(SKIPPED, (at_most(each.needed, 0),), lambda copy: None))
            yield replace(each, variants=variants, original=likeness.original)

    def _try_to_lower(self, segment: int, key: int) -> Plan | None:
        variants = self._variants[segment]
        is_last = key == len(variants) - 1
        try:
            plan = self._lower(segment, key)
            can_fall_back = is_last and not self.is_manual and variants[key].name != GENERAL
            if can_fall_back and _outgrows_the_chip(plan, self.hardware):
                raise ScheduleError("its last variant holds on chip what may be too large")
            return plan
        except ScheduleError as error:
            if not is_last:
                _log.info("%s skips its variant %s: %s", self.name, variants[key].name, error)
                return None
            if self.is_manual:
                raise
            variants[key] = fall_back(self.segments[segment].lowered, self.hardware, str(error))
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
            context = Context(part, self.hardware, variant.assumed, placed, self.is_manual)
            words = [self.name, str(segment)] if len(self.segments) > 1 else [self.name]
            words += [variant.name, str(position)] if len(parts) > 1 else [variant.name]
            kernel = Kernel("_".join(words), variant.index_type)
            if self.hardware.overlaps_launches and self._overlaps.may_follow(segment, position):
                kernel = replace(kernel, waits=True, settled=self._overlaps.settled(segment, part))
            kernel = run_passes(kernel, context, self._after_pass)
            bindings = [bound[value.number] for value in (*part.inputs, *part.outputs)]
            bindings += (
                partials.take(size, buffer.dtype.size) for buffer, size in kernel.scratch.items()
            )
            x, y, z, *block = (context.on_host(kernel.launched(kind)) for kind in LAUNCH_AXES)
            shape = (x, y, z), (block[0], block[1], block[2])
            launches.append(Launch(kernel, tuple(bindings), *shape, broadcast_inputs(part)))
            steps += kernel.requirements
            for requirement in kernel.requirements:
                if (compare := requirement.compare).constant is False:
                    raise ScheduleError(requirement.message.format(compare.left, compare.right))
        launches = in_rounds(launches, variant.rounds) if variant.rounds else launches
        steps = list(with_on_chip_bytes(steps, [launch.kernel for launch in launches]))
        return Plan(variant.name, key, tuple(dict.fromkeys(steps)), tuple(launches), partials.end)


def _when_needed(segment: Segment) -> Condition:
    return all_of([at_most(1, segment.needed)])


def _outgrows_the_chip(plan: Plan, hardware: Hardware) -> bool:
    """Whether its buffers are too large for huge sizes, however small the tiles are."""
    values = defaultdict(lambda: _HUGE_EXTENT, hardware.resources)
    return any(BUFFER_BYTES in each.symbols for each in run_steps(plan.steps, values).failures)


def _possible(variants: list[Variant], aligned: list[TensorView]) -> Iterator[Variant]:
    """Drops the checks that always hold, and the variants that never apply."""
    known, seen, latest = Renaming(_zero_addresses(aligned)), set(), None
    for variant in variants:
        steps = known.steps(variant.steps)
        is_impossible = any(isinstance(step, Compare) and step.constant is False for step in steps)
        key = steps, variant.index_type, variant.rounds
        # An earlier twin of the last one may prove illegal, and those between take only some calls.
        if not is_impossible and (key not in seen or (variant is variants[-1] and key != latest)):
            seen.add(latest := key)
            yield replace(variant, steps=steps)


def _zero_addresses(tensors: list[TensorView]) -> dict[Index, Index]:
    return dict.fromkeys(map(arguments.address, tensors), ZERO)


def _argument_tensors(fusion: Fusion) -> list[TensorView]:
    return tensors_in([*fusion.inputs, *fusion.outputs])
