"""Cuts a fusion into segments, each of which one scheduler accepts."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fuser.errors import InternalError, UnsupportedError
from fuser.ir.algebra.index import ONE, Index
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.lowered import Assembled
from fuser.ir.fusion.values import tensors_in
from fuser.ir.schedule.axis_map import AxisMap
from fuser.lowering.hardware import Hardware
from fuser.lowering.launches.split import part_of
from fuser.lowering.schedule.general import general
from fuser.lowering.schedule.invariance import for_any_batch
from fuser.lowering.schedule.scheduler import Hope
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.summary import rows_weighted
from fuser.lowering.schedule.variant import MAX_VARIANTS, Declined, Variant
from fuser.lowering.segment.alike import with_any_sizes
from fuser.lowering.segment.bounds import SEGMENT_BOUNDS, counted
from fuser.lowering.segment.parts import Parts
from fuser.lowering.targets import target_of

_log = logging.getLogger("fuser")


@dataclass(frozen=True, slots=True)
class Segment:
    fusion: Fusion  # its values keep their numbers
    scheduler: str
    variants: list[Variant]
    reason: str = ""  # why it is not part of the segment before it
    original: int = 0  # the segment whose kernels it launches: itself, or an earlier twin
    needed: Index = ONE  # 0 for the sizes at which other segments do its work
    general: Fusion | None = None  # the same for any sizes, if it is one of many alike
    sizes: Mapping[Index, Index] = field(default_factory=dict)  # by the symbols of `general`

    @property
    def lowered(self) -> Fusion:
        """What its variants schedule."""
        return self.general or self.fusion


def segment(fusion: Fusion, hardware: Hardware) -> list[Segment]:
    """The segments, in an order in which they can run."""
    expressions, tensors = fusion.expressions(), counted([*fusion.inputs, *fusion.outputs])
    is_ordered = any(isinstance(e, Assembled) for e in expressions) or any(
        y.turn for y in fusion.outputs
    )
    if not target_of(hardware).schedulers(hardware):
        if is_ordered:
            raise UnsupportedError(
                f"the target {hardware.target} cannot order the writes of a scatter"
            )
        return [Segment(fusion, "general", [general(fusion, hardware)])]
    if not is_ordered and not SEGMENT_BOUNDS.refusal(expressions, tensors, lambda: AxisMap(fusion)):
        if isinstance(whole := _schedule(fusion, hardware), Segment):
            return [whole]
    segments = list(_each_written_once(_cut(fusion, hardware, Hope.ALWAYS), hardware, set()))
    return _with_their_scores(segments, fusion, hardware)


def _with_their_scores(
    segments: list[Segment], fusion: Fusion, hardware: Hardware
) -> list[Segment]:
    """Scores may have joined the work before them, and have been cut off from that again."""
    schedulers = target_of(hardware).schedulers(hardware)
    weighted = {each.name for each in schedulers if each.declines is rows_weighted}
    for at in range(len(segments) - 1, 0, -1):
        first, second = (each.fusion for each in segments[at - 1 : at + 1])
        if segments[at].scheduler not in weighted:
            continue
        others = (each.fusion.inputs for each in segments[at + 1 :])
        needed = {x.number for x in itertools.chain(fusion.outputs, *others)}
        passed = {y.number for y in first.outputs}
        if passed <= {x.number for x in second.inputs} - needed:
            whole = {tensor.number: tensor for tensor in fusion.tensors()}
            read = dict.fromkeys(x.number for x in tensors_in([*first.inputs, *second.inputs]))
            inputs = [whole[number] for number in read if number not in passed]
            part = Parts(fusion).between(inputs, [whole[y.number] for y in second.outputs])
            if isinstance(both := _schedule(part, hardware), Segment):
                segments[at - 1 : at + 1] = [replace(both, reason=segments[at - 1].reason)]
    return segments


def _each_written_once(
    segments: Sequence[Segment], hardware: Hardware, written: set[int]
) -> Iterator[Segment]:
    """Two parts may compute the same cheap tensor, and each be cut again there."""
    for each in segments:
        new = [output for output in each.fusion.outputs if output.number not in written]
        if len(new) == len(each.fusion.outputs):
            written.update(output.number for output in new)
            yield each
        elif new:
            first, *others = segment(part_of(each.fusion, each.fusion.inputs, new), hardware)
            rest = [replace(first, reason=each.reason), *others]
            yield from _each_written_once(rest, hardware, written)


def fall_back(fusion: Fusion, hardware: Hardware, reason: str) -> Variant:
    outputs = ", ".join(output.label for output in fusion.outputs)
    _log.warning("%s computes %s with the general schedule: %s", fusion.name, outputs, reason)
    return general(fusion, hardware)


def _cut(fusion: Fusion, hardware: Hardware, hope: Hope) -> list[Segment]:
    """Where a scheduler promised to take a part and then declines, that is cut with less hope."""
    # These import networkx, which takes longer than most fusions take to compile.
    from fuser.lowering.segment.cuts import place_cuts
    from fuser.lowering.segment.groups import Grouping

    parts, segments = Parts(fusion), []
    for piece in place_cuts(Grouping(fusion, target_of(hardware).schedulers(hardware), hope)):
        part = parts.between(piece.inputs, piece.outputs)
        schedule = _schedule_among_many if piece.is_one_of_many else _schedule
        found = schedule(part, hardware, hope is not Hope.NEVER)
        if isinstance(found, Declined) and hope is Hope.NEVER:
            found = Segment(part, "general", [fall_back(part, hardware, found.reason)])
        first, *others = (
            [found] if isinstance(found, Segment) else _cut(part, hardware, Hope(hope - 1))
        )
        segments += [replace(first, reason=piece.reason), *others]
    return segments


def _schedule_among_many(part: Fusion, hardware: Hardware, may_cut: bool) -> Segment | Declined:
    """The others fill the chip, so it needs no variant that spreads a little work thinly."""
    general, sizes = with_any_sizes(part)
    if isinstance(found := _schedule(general, hardware, may_cut), Declined):
        return _schedule(part, hardware, may_cut)
    variants = [variant for variant in found.variants if not variant.is_for_idle_cores]
    return replace(found, fusion=part, variants=variants, general=general, sizes=sizes)


def _schedule(fusion: Fusion, hardware: Hardware, may_cut: bool = True) -> Segment | Declined:
    space, reasons = Space(fusion, hardware), []
    for scheduler in target_of(hardware).schedulers(hardware):
        variants = scheduler.ask(space, may_cut)
        if not isinstance(variants, Declined):
            if len(variants) > MAX_VARIANTS:
                raise InternalError(
                    f"a scheduler lists {len(variants)} variants; the most is {MAX_VARIANTS}"
                )
            if hardware.is_batch_invariant and space.sweeps:
                variants = list(for_any_batch(space, variants))
            return Segment(fusion, scheduler.name, variants)
        reasons.append(f"{scheduler.name}: {variants.reason}")
    return Declined("; ".join(reasons))
