"""Finds the stages of a kernel, their loops and guards, and the extents of its launch."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from fuser.errors import ScheduleError
from fuser.ir.algebra.conditions import Compare, Condition, at_most, equal, less
from fuser.ir.algebra.facts import Facts
from fuser.ir.algebra.index import ONE, ZERO, Index, Role, maximum, minimum, symbol
from fuser.ir.fusion.domain import IterDomain, MemoryType, ParallelType, Split, TensorDomain
from fuser.ir.fusion.exprs import Matmul, Scan
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.values import TensorView, Value, tensors_in
from fuser.ir.kernel.nodes import LAUNCH_INDEX
from fuser.lowering.cost import SMALL_BOX
from fuser.lowering.loops.library import is_written_by_library
from fuser.lowering.loops.scans import scanned_loops
from fuser.lowering.loops.stages import Loop, Stage, joined
from fuser.lowering.loops.symbols import Symbols

_MOST_UNROLLED = 64


def is_stored(value: Value) -> bool:
    """Whether readers take it from a buffer. An output is computed again instead."""
    return isinstance(value, TensorView) and (
        value.is_stored or bool(value.definition and value.definition.swept_axes)
    )


def stage_tensors(fusion: Fusion) -> list[list[TensorView]]:
    outputs = {output for output in fusion.outputs if not is_written_by_library(output)}
    groups = (tensors_in(expr.results) for expr in fusion.expressions())
    return [group for group in groups if group and (is_stored(group[0]) or group[0] in outputs)]


def make_stages(symbols: Symbols) -> tuple[list[Stage], dict[ParallelType, Index]]:
    """The stages, producers first, and the extent of each launch axis."""
    variables: dict[tuple[int, Index, ParallelType], Index] = {}
    stages = []
    for tensors in stage_tensors(symbols.fusion):
        is_output = tensors[0] in symbols.fusion.outputs
        memory = MemoryType.global_ if is_output else tensors[0].memory or MemoryType.local
        written_out = _written_out(tensors[0], symbols)
        loops = _loops(tensors[0], written_out, variables, symbols)
        stages.append(Stage(tensors, memory, loops, dict(written_out), written_out))
    _pad_products(stages)
    launch = _launch(stages, symbols)
    symbols.facts = symbols.facts.assuming(
        less(LAUNCH_INDEX[k], size) for k, size in launch.items()
    )
    indexed: dict[object, Facts] = {}
    for stage in stages:
        _index_axes(stage, launch, symbols, indexed)
    return stages, launch


def _pad_products(stages: list[Stage]) -> None:
    """A product of two tiles needs no guards, since zeros add nothing to its sums."""
    by_tensor: dict[Value, Stage] = {stage.tensor: stage for stage in stages}
    for stage in stages:
        if isinstance(stage.reduction, Matmul):
            tiles = [by_tensor[x] for x in stage.reduction.operands if x in by_tensor]
            if len(tiles) == 2 and all(tile.swizzle for tile in tiles):
                for each in (stage, *tiles):
                    each.is_padded = True


def _written_out(tensor: TensorView, symbols: Symbols) -> dict[IterDomain, Index]:
    """The short `unswitch` loops that no guard depends on, each with a symbol."""
    domain, found, steps = tensor.domain, dict[IterDomain, Index](), 1
    for axis in domain.loop if ParallelType.unswitch in domain.parallel.values() else ():
        count = axis.extent.constant or 0
        is_short = (
            domain.parallel_type(axis) is ParallelType.unswitch and 1 < count * steps <= SMALL_BOX
        )
        is_free = not (domain.swizzle or domain.fragments or isinstance(tensor.definition, Scan))
        if not (is_short and is_free):
            continue
        if _is_exact(axis, domain, symbols) or _may_back_up(axis, domain, symbols):
            found[axis], steps = symbol(f"step{len(found)}'", Role.LOOP), steps * count
    return found


def _is_exact(axis: IterDomain, domain: TensorDomain, symbols: Symbols) -> bool:
    """Whether it is a root axis, or comes from whole ones by a split with nothing left over."""
    for split in domain.transforms:
        if axis in split.outputs:
            if not isinstance(split, Split) or split.row or not _is_whole(split.whole, domain):
                return False
            whole, outer, inner = (symbols.size(a.extent) for a in (split.whole, *split.outputs))
            return symbols.facts.rejoined(outer * inner) is whole
    return True


def _may_back_up(axis: IterDomain, domain: TensorDomain, symbols: Symbols) -> bool:
    """Whether it is the inner part of a split whose last turn may start early, and so be whole.
    That turn repeats some work of the one before, so nothing but its stores may have an effect."""
    split, fusion = next(t for t in domain.transforms if axis in t.outputs), symbols.fusion
    if not isinstance(split, Split) or split.row or axis is not split.inner:
        return False
    is_long = symbols.facts.non_negative(symbols.size(split.whole.extent - axis.extent))
    has_effects = fusion.writes_in_place or any(map(is_stored, fusion.tensors()))
    return is_long and split.whole in domain.root and not has_effects


def _is_whole(axis: IterDomain, domain: TensorDomain) -> bool:
    """Whether it is a root axis, or a merge of such."""
    made_by = next((each for each in domain.transforms if axis in each.outputs), None)
    if made_by is None:
        return axis in domain.root
    return not isinstance(made_by, Split) and all(_is_whole(x, domain) for x in made_by.inputs)


def _loops(
    tensor: TensorView,
    fixed: Collection[IterDomain],
    variables: dict[tuple[int, Index, ParallelType], Index],
    symbols: Symbols,
) -> dict[IterDomain, Loop]:
    loops, depth, in_order = {}, 0, _in_order(tensor, symbols)
    for axis in tensor.domain.loop:
        extent, kind = symbols.size(axis.extent), tensor.domain.parallel_type(axis)
        if axis in fixed or symbols.facts.non_negative(1 - extent):
            continue
        if kind.is_parallel:
            loops[axis] = Loop(LAUNCH_INDEX[kind], extent, kind)
            continue
        if kind is ParallelType.unswitch or (kind is ParallelType.vectorize and axis in in_order):
            kind = (
                ParallelType.unroll
                if 0 < (extent.constant or 0) <= _MOST_UNROLLED
                else ParallelType.serial
            )
        if (depth, extent, kind) not in variables:
            letter = {"vectorize": "v", "unroll": "u"}.get(kind.name, "i")
            variables[depth, extent, kind] = symbols.variable(letter)
        loops[axis] = Loop(variables[depth, extent, kind], extent, kind)
        depth += 1
    _check_loops(tensor, list(loops.values()), symbols)
    return loops


def _in_order(tensor: TensorView, symbols: Symbols) -> Sequence[IterDomain]:
    """The loops that a scan keeps from being lanes."""
    scanned, loops, scan = scanned_loops(tensor), tensor.domain.loop, tensor.definition
    if (
        isinstance(scan, Scan)
        and (scan.reducer.name, tensor.type) in symbols.hardware.vectors.scans
    ):
        return scanned[:-1]
    return loops if scanned and loops[-1] in scanned else scanned


def _check_loops(tensor: TensorView, loops: list[Loop], symbols: Symbols) -> None:
    hardware = symbols.hardware

    def refuse(problem: str) -> ScheduleError:
        return ScheduleError(f"{tensor.label}{tensor.domain}: {problem}")

    most_lanes = hardware.vectors.most_lanes
    for loop in loops:
        if loop.kind.is_parallel and loop.kind not in hardware.launch_limits:
            kinds = ", ".join(kind.name for kind in hardware.launch_limits)
            chip = f"{hardware.arch} of the target {hardware.target}"
            raise refuse(f"{chip} has no {loop.kind.name}; use {kinds}")
        if loop.kind is ParallelType.cluster and loop.extent.constant is None:
            raise refuse("a cluster needs a constant extent; split the axis first")
        limit = most_lanes if loop.kind is ParallelType.vectorize else None
        if (limit or loop.kind is ParallelType.unroll) and loop.extent.constant is None:
            raise refuse(f"{loop.kind.name} needs a constant extent; split the axis first")
        if limit and (loop.extent.constant or 0) > limit:
            raise refuse(f"vectorize takes at most {limit} elements; split the axis first")
    lanes = [loop.kind is ParallelType.vectorize for loop in loops if not loop.kind.is_parallel]
    if lanes != sorted(lanes):
        raise refuse("a vectorize loop must be innermost; reorder it to the end")
    if sum(lanes) > (most := hardware.vectors.loops):
        raise refuse(f"the target {hardware.target} takes {most} vectorize loop(s); merge them")


def _launch(stages: list[Stage], symbols: Symbols) -> dict[ParallelType, Index]:
    def bound(stage: Stage, axes: Sequence[IterDomain], kind: ParallelType) -> list[Index]:
        return [stage.loops[axis].extent for axis in axes if stage.loops[axis].kind is kind]

    launch = {}
    outputs = [stage for stage in stages if stage.memory is MemoryType.global_]
    for kind in LAUNCH_INDEX:
        extents = [extent for stage in stages for extent in bound(stage, list(stage.loops), kind)]
        if extents:
            # An empty launch is skipped, which is right only if it leaves every output empty.
            largest = ZERO if all(bound(stage, stage.kept, kind) for stage in outputs) else ONE
            for extent in dict.fromkeys(extents):
                largest = symbols.facts.simplify(maximum(largest, extent))
            launch[kind] = largest
    return launch


def _backs_up(split: Split, stage: Stage, symbols: Symbols) -> bool:
    inner = split.inner
    return inner in stage.written_out and not _is_exact(inner, stage.tensor.domain, symbols)


def _index_axes(
    stage: Stage, launch: dict[ParallelType, Index], symbols: Symbols, cache: dict[object, Facts]
) -> None:
    """Goes back from the loops to the root axes, noting where a split may overshoot."""
    domain = stage.tensor.domain
    ranges = tuple(less(loop.variable, loop.extent) for loop in stage.loops.values())
    sequential = tuple(
        less(stage.loops[a].variable, stage.loops[a].extent) for a in stage.sequential
    )

    steps = tuple(less(step, axis.extent) for axis, step in stage.written_out.items())
    ranges, sequential = ranges + steps, sequential + steps

    def assuming(condition: Condition) -> Facts:
        if condition not in cache:
            cache[condition] = symbols.facts.assuming(condition)
        return cache[condition]

    # An outer part is in range whenever the whole is.
    implied = {t.outer for t in domain.transforms if isinstance(t, Split)}
    needed: list[Compare] = []
    for axis in domain.loop:
        stage.index.setdefault(axis, stage.loops[axis].variable if axis in stage.loops else ZERO)
        if axis not in implied and axis not in stage.written_out:
            needed.append(less(stage.index[axis], symbols.size(axis.extent)))
    checked = assuming(sequential).undecided(needed)
    parts_of_splits: set[IterDomain] = set()
    for transform in domain.transforms:
        if isinstance(transform, Split) or not parts_of_splits.isdisjoint(transform.inputs):
            parts_of_splits.update(transform.outputs)
    for transform in reversed(domain.transforms):
        width = symbols.size(transform.inner.extent)
        if isinstance(transform, Split) and _backs_up(transform, stage, symbols):
            start = stage.starts[transform.whole] = stage.index[transform.outer] * width
            length = symbols.size(transform.whole.extent)
            checked += assuming(sequential + checked).undecided([less(start, length)])
            first = minimum(start, length - width)
            stage.index[transform.whole] = first + stage.index[transform.inner]
            ranges += (at_most(0, first), at_most(first + width, length))
        elif isinstance(transform, Split):
            whole = stage.index[transform.whole] = joined(transform, stage.index, symbols)
            if transform.row:
                checked += assuming(sequential + checked).undecided([at_most(0, whole)])
            if transform.whole not in implied:
                overshoots = less(whole, symbols.size(transform.whole.extent))
                undecided = assuming(sequential + checked).undecided([overshoots])
                if stage.is_padded and transform.whole not in parts_of_splits:
                    stage.inside += undecided
                else:
                    checked += undecided
        else:
            parts = assuming(sequential + checked).divmod(stage.index[transform.whole], width)
            stage.index[transform.outer], stage.index[transform.inner] = parts
    # What all threads compute alike, one of them writes.
    used = {loop.kind for loop in stage.loops.values()}
    for kind in launch:
        writes_once = stage.memory is MemoryType.global_ or (
            stage.memory is MemoryType.shared and kind.is_thread
        )
        if writes_once and kind not in used:
            checked += (equal(LAUNCH_INDEX[kind], 0),)
    stage.guard = checked
    assert all(c.symbols.isdisjoint(stage.written_out.values()) for c in checked)
    stage.facts = assuming(ranges + checked)
