"""Sees a segment as rows that do not depend on each other, perhaps with groups within them.

Every stage has the kept axes, which count the rows. A row is `[groups, inner]` in some stages and
only `[groups]` in others. Stages may differ in their inner axes, as a slice and its source do.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from fuser.ir.algebra.conditions import Condition, at_most, less
from fuser.ir.algebra.index import ZERO, Index, maximum, total
from fuser.ir.fusion.domain import RowStarts
from fuser.ir.fusion.exprs import Cat, Elementwise, Gather, Reduce, Resize, Scan, Sort
from fuser.ir.fusion.graph import expressions_of
from fuser.ir.fusion.values import TensorView, Value, tensors_in
from fuser.lowering.cost import FEW_BYTES, SMALL_AXIS, nominal
from fuser.lowering.schedule.held import Held, find_held
from fuser.lowering.schedule.lanes import Lanes
from fuser.lowering.schedule.reads import Key, Read, step_along
from fuser.lowering.schedule.space import Access, Space
from fuser.lowering.schedule.stage_loops import StageLoops
from fuser.lowering.schedule.summary import nesting
from fuser.lowering.schedule.variant import Copies, Declined


class RowLoops(StageLoops):
    """By their roles, each list with the contiguous axis last."""

    def __init__(self, rows: Rows, tensor: TensorView) -> None:
        super().__init__(rows.space, rows.small, tensor)
        self.kept, self.groups = self.of(rows.kept), self.of(rows.groups)
        self.inner = self.of(rows.inner_of(list(self.axes)))


class Crossing(NamedTuple):
    reduced: list[Key]  # the last run of a row
    other: list[Key]
    along_reduced: list[Access]


@dataclass(frozen=True)
class Rows:
    space: Space
    kept: list[Key]
    groups: list[Key]
    small: frozenset[Key]
    lane: Key | None  # the axis along which most bytes are contiguous
    stages: list[TensorView]
    shifted: frozenset[TensorView] = frozenset()  # inputs that are held even if read only once
    has_ragged_ends: bool = False  # only the longest inner axes need be whole vectors

    @property
    def has_small_axes(self) -> bool:
        """Whether its large tensors have any."""
        return not self.small.isdisjoint(self.space.small_in_bulk)

    @property
    def is_inner(self) -> bool:
        """Whether memory runs along the rows."""
        return self.lane not in self.kept

    def inner_of(self, keys: Sequence[Key]) -> list[Key]:
        own = [key for key in keys if key not in (*self.kept, *self.groups, *self.small)]
        if not any(access.steps.keys() >= set(own) for access in self.space.accesses):
            return own  # only a reshape reads it, in this order
        return self.space.in_order(own, self.space.contiguous(own, self.small) or self.lane)

    @functools.cached_property
    def inners(self) -> list[list[Key]]:
        """The inner axes of the stages, each set once."""
        moved = (*self.held.reused, *self.held.inputs) if self.held.is_exchanged else ()
        found = {tuple(self.inner_of(self.space.keys(t))): None for t in (*self.stages, *moved)}
        return [list(keys) for keys in found if keys]

    @property
    def count(self) -> Index:
        return self.space.size(self.kept)

    @property
    def group_count(self) -> Index:
        return self.space.size(self.groups)

    @functools.cached_property
    def length(self) -> Index:
        """Of the longest inner axes: a row, or with groups a group."""
        return functools.reduce(maximum, map(self.space.size, self.inners or [[]]))

    @property
    def lengths_of_totals(self) -> list[Index]:
        """If it reduces several tensors wholly. Each is then shared out over the chip by itself."""
        is_so = len(self.inners) > 1 and not (self.kept or self.groups)
        return list(dict.fromkeys(map(self.space.size, self.inners))) if is_so else []

    @functools.cached_property
    def box(self) -> int:
        """The most elements that a stage has on its small axes."""
        boxes = (self.small.intersection(self.space.keys(stage)) for stage in self.stages)
        return max(self.space.size(keys).constant or 1 for keys in boxes)

    @functools.cached_property
    def lanes(self) -> Lanes:
        along = self.inners if self.is_inner else [self.kept]
        if self.has_ragged_ends:
            along = [max(along, key=lambda keys: nominal(self.space.size(keys)))]
        return Lanes(self.space, (self.space.runs(keys)[-1] for keys in along), self.small)

    def without_small_axes(self) -> Rows:
        """For reductions that all have the same axes."""
        kept = self.space.axes.keys(self.space.sweeps[0].domain.axes)
        return rows_of(self.space, kept, set(), frozenset())

    def lanes_along(self, keys: Sequence[Key]) -> Lanes:
        return Lanes(self.space, [keys], self.small)

    @property
    def is_matrix(self) -> bool:
        """Whether the large tensors are one run of rows, each one run of the kept axes."""
        if (
            len(self.inners) != 1
            or self.has_small_axes
            or len(self.space.runs(self.inners[0])) != 1
        ):
            return False
        return all(self._are_adjacent(a, self.inners[0], self.kept) for a in self.lanes.streams)

    def run_within_columns(self) -> list[Key]:
        """The last run of a row, if a kept axis lies just outside it and more of the row beyond."""
        if (
            len(self.inners) != 1
            or self.has_small_axes
            or self.groups
            or self.has_scan
            or not self.kept
        ):
            return []
        *outer, run = self.space.runs(self.inners[0])
        streams = self.lanes.streams
        is_within = bool(streams) and all(self._are_adjacent(a, self.kept, run) for a in streams)
        return run if outer and is_within and not self.held.is_exchanged else []

    @functools.cached_property
    def crossing(self) -> Crossing | None:
        """If tensors with all the axes are contiguous along two runs, of which one is reduced."""
        is_plain = not (
            self.has_small_axes or self.groups or self.has_scan or self.held.is_exchanged
        )
        if not is_plain or len(self.inners) != 1:
            return None
        space, keys = self.space, {*self.kept, *self.inners[0]}
        whole = [access for access in space.accesses if access.steps.keys() >= keys]
        ends = {access: access.innermost(self.small) for access in whole}
        *outer, reduced = space.runs(self.inners[0])
        if len(others := set(ends.values()) - {reduced[-1]}) != 1 or None in others:
            return None
        runs = space.runs(self.kept) if self.kept else outer
        other = next((run for run in runs if run[-1] in others), None)
        along = [access for access, end in ends.items() if end == reduced[-1]]
        return Crossing(reduced, other, along) if other and along else None

    def has_short_runs(self, run: Sequence[Key], least_bytes: int) -> Condition:
        """That `run` is too short to read by itself, in a tensor large enough for it to matter."""
        item = max(tensor.type.size for tensor in self.lanes.streamed)
        is_short = less(self.space.size(run) * item, least_bytes)
        return is_short, less(FEW_BYTES, self.count * self.length * item)

    def _are_adjacent(self, access: Access, outer: Sequence[Key], inner: Sequence[Key]) -> bool:
        first, last = (step_along(access.dense, self.space.symbol(k[-1])) for k in (outer, inner))
        return last is not None and first is last * self.space.size(inner)

    @property
    def starts(self) -> RowStarts | None:
        """Where the rows start in the large tensors, if that is the same in all of them."""
        space, keys = self.space, [*self.kept, *self.inners[0]]
        symbols = {key: space.symbol(key) for key in keys}

        def flat(keys: Sequence[Key]) -> Index:
            return total(symbols[k] * space.size(keys[at + 1 :]) for at, k in enumerate(keys))

        found = set()
        for access in self.lanes.streams:
            pitch = step_along(access.dense, symbols[self.kept[-1]]) or ZERO
            found.add(
                RowStarts(pitch, access.dense - flat(self.kept) * pitch - flat(self.inners[0]))
            )
        is_known = all(x.known_to_host and (x.constant or 0) >= 0 for each in found for x in each)
        return found.pop() if len(found) == 1 and is_known else None

    def dense_run(self, keys: Sequence[Key]) -> list[Key]:
        """The last of `keys`, as far as they follow each other in the largest tensor."""
        largest = max(self.lanes.streams, key=lambda access: access.bytes, default=None)
        run = list(keys[-1:])
        for key in reversed(keys[:-1]):
            if largest and not self._are_adjacent(largest, [key], run):
                break
            run.insert(0, key)
        return run

    def across_memory(self) -> Declined | None:
        """Why a stage with axes of its own is better left to another kernel."""
        for stage in self.stages:
            keys = [key for key in self.space.keys(stage) if key not in self.small]
            own = self.inner_of(keys)
            if own and set(own) != set(self.inners[0]) and keys[-1] not in own:
                return Declined(f"{stage!r} lies across the rows")
        return None

    def worth_holding(self) -> Condition:
        """That a row which is only gathered from is not much longer than what is taken of it."""
        lengths = [self.space.size(keys) for keys in self.inners]
        return (at_most(self.length, lengths[0] * SMALL_AXIS),)

    def are_mostly_taken(self) -> Condition:
        """That slices leave out little of the rows of the shifted inputs."""

        def taken(read: Read) -> Index:
            view: Read | None = read
            while view and not isinstance(view.tensor.definition, Resize | Cat):
                view = view.reader
            return length((view or read).tensor)

        def length(tensor: TensorView) -> Index:
            return self.space.size(k for k in self.space.keys(tensor) if k not in self.kept)

        reads = self.space.reads.of
        inputs = (x for x in self.held.inputs if x in self.shifted)
        return tuple(
            at_most(length(x) * 7, total(map(taken, reads[x].values())) * 8) for x in inputs
        )

    @functools.cached_property
    def held(self) -> Held:
        return find_held(self.space, {*self.kept}, {*self.groups}, self.small, self.shifted)

    @property
    def reductions(self) -> list[TensorView]:
        """Those that give one result for a whole row."""
        space, inside = self.space, {*self.kept, *self.small}
        return [
            stage
            for stage in self.stages
            if isinstance(stage.definition, Reduce)
            and inside.issuperset(space.axes.keys(stage.domain.axes))
            and not self.small.issuperset(space.swept(stage))
        ]

    @property
    def spreads_totals(self) -> bool:
        """Whether whole rows need the result of a reduction."""
        return any(expr.swept_axes for expr in expressions_of(self.held.spread))

    @property
    def scanned(self) -> list[TensorView]:
        """A scan takes its elements one by one, so its operand is stored first."""
        scans = (each.definition for each in self.stages if isinstance(each.definition, Scan))
        operands = tensors_in(dict.fromkeys(x for scan in scans for x in scan.operands))
        return [x for x in operands if not (x.definition and x.definition.swept_axes)]

    @functools.cached_property
    def has_scan(self) -> bool:
        return any(isinstance(stage.definition, Scan) for stage in self.stages)

    @property
    def read_across(self) -> list[TensorView]:
        """The results of sorts, and of the scans that are read out of place."""
        sweeps = (stage.definition for stage in self.stages if stage.definition)
        return [
            result
            for expr in sweeps
            for result in tensors_in(expr.results)
            if isinstance(expr, Sort) or (isinstance(expr, Scan) and self.space.moved(result))
        ]

    def loops(self, copy: Copies, stored: Sequence[TensorView] = ()) -> Iterator[RowLoops]:
        """For the copy of each stage, and for the copies `stored`. All may share their loops."""
        copy.fusion.sched.inline_most()
        for tensor in copy.to_schedule(self.stages, stored):
            yield RowLoops(self, tensor)


def find_rows(space: Space) -> Rows | Declined:
    """For a segment with reductions or scans."""
    small = _small_within_rows(space)
    found = nesting(space.summary, small.__contains__)
    if isinstance(found, Declined):
        return found
    rows = rows_of(space, found.row, found.groups, small)
    if rows.lane in rows.groups:
        return Declined("its groups lie across the contiguous axis")
    return rows


def sorted_rows(space: Space) -> Rows:
    """For a segment with sorts. Their axes are never small, and the lanes always run along them."""
    sweep = next(each for each in space.summary.sweeps if issubclass(each.kind, Sort))
    rows = rows_of(space, sweep.row, set(), frozenset())
    (along,) = sweep.along
    return replace(rows, lane=rows.lane if rows.is_inner else along, has_ragged_ends=True)


def moved_rows(space: Space) -> Rows | None:
    """For a segment without sweeps: the rows within which a large input is read several times."""
    largest = max(access.bytes for access in space.accesses)
    gathered: set[Value] = set()
    for expr in reversed(space.fusion.expressions()):
        if isinstance(expr, Gather):
            gathered.add(expr.operands[0])
        elif isinstance(expr, Elementwise) and expr.result in gathered:
            gathered.update(expr.operands)
    for access in space.accesses:
        tensor = access.tensor
        if not access.is_input or access.bytes * 10 < largest:
            continue
        if (tensor in gathered or space.is_reread(tensor)) and space.moved(tensor) - space.small:
            shapes = (space.keys(each) for each in (tensor, *space.stages))
            kept = set.intersection(*map(set, shapes)) - space.moved(tensor) - space.small
            rows = rows_of(space, kept, set(), space.small)
            if kept and rows.is_inner and rows.held.is_exchanged:
                return rows
    return None


def shifted_rows(space: Space) -> Rows | None:
    """For a segment without sweeps: the rows along which views shift the large inputs."""
    if not (shifted := _shifted_inputs(space)):
        return None
    shapes = (set(space.keys(each)) for each in (*shifted, *space.stages))
    kept = set.intersection(*shapes).difference(space.small, *map(space.moved, shifted))
    rows = rows_of(space, kept, set(), space.small)
    return with_shifted_inputs(rows) if kept and rows.is_inner else None


def with_shifted_inputs(rows: Rows) -> Rows | None:
    """The same rows, holding those inputs. Each can then be loaded by vectors of its own."""
    holding = replace(rows, shifted=_shifted_inputs(rows.space))
    return holding if holding.shifted and holding.held.is_exchanged else None


def _shifted_inputs(space: Space) -> frozenset[TensorView]:
    largest = max(access.bytes for access in space.accesses)
    return frozenset(
        access.tensor
        for access in space.accesses
        if access.is_input
        and access.bytes * 10 >= largest
        and access.steps.get(access.innermost(space.small)) == 1
        and (space.moved(access.tensor) - space.small).intersection(space.keys(access.tensor)[-1:])
    )


def rows_of(space: Space, kept: Set[Key], groups: Set[Key], small: frozenset[Key]) -> Rows:
    """Stages that lack a kept axis are left out."""
    stages = [stage for stage in space.stages if kept <= set(space.keys(stage))]
    keys = dict.fromkeys(key for stage in stages for key in space.keys(stage) if key not in small)
    whole = max((space.keys(stage) for stage in stages), key=len)
    lane = space.contiguous(keys, small)
    if lane is None:
        lane = next((key for key in reversed(whole) if key not in small), None)
    outer, middle = (
        space.in_order([k for k in whole if k in each], lane) for each in (kept, groups)
    )
    return Rows(space, outer, middle, small, lane, stages)


def _small_within_rows(space: Space) -> frozenset[Key]:
    """A small outer axis that all stages keep only makes more rows, unless those would all read the
    largest tensor."""
    shared = set(space.small)
    for stage in space.stages:
        shared &= space.axes.keys(stage.domain.axes)
    largest = max((access.bytes for access in space.accesses), default=0)
    large = (access for access in space.accesses if access.bytes * 10 >= largest)
    contiguous = {access.innermost(frozenset()) for access in large}
    shared &= space.axes_of_the_largest
    for key in list(shared):
        is_pieced = any(space.symbol(key) in bound.symbols for bound in space.reads.bounds)
        is_moved = any(key in space.moved(tensor) for tensor in space.reads.of)
        if is_pieced or is_moved or key in contiguous:
            shared.remove(key)
    return space.small - shared
