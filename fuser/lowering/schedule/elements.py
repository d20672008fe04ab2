"""Sees a segment without long sweeps as sets of elements that do not depend on each other."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fuser.ir.fusion.domain import MemoryType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.schedule.held import find_held
from fuser.lowering.schedule.lanes import Lanes
from fuser.lowering.schedule.reads import Key, Read
from fuser.lowering.schedule.space import Access, Space
from fuser.lowering.schedule.stage_loops import StageLoops
from fuser.lowering.schedule.variant import Copies, Declined

Shape = list[Key]  # the long axes of some stages, the contiguous one last


class ElementLoops(StageLoops):
    def __init__(self, elements: Elements, tensor: TensorView) -> None:
        super().__init__(elements.space, elements.space.small, tensor)
        self.shape = elements.shape_of(list(self.axes))


@dataclass(frozen=True)
class Elements:
    """Stages with the same long axes take them in the same order, and so share their loops."""

    space: Space

    @functools.cached_property
    def shapes(self) -> list[Shape]:
        found: dict[frozenset[Key], Shape] = {}
        for tensor in (*self.space.fusion.outputs, *self.space.sweeps):
            keys = self._long(self.space.keys(tensor))
            found.setdefault(frozenset(keys), keys)
        return list(found.values())

    def _long(self, keys: Sequence[Key]) -> Shape:
        return [key for key in keys if key not in self.space.small]

    def shape_of(self, keys: Sequence[Key]) -> Shape:
        long = self._long(keys)
        return next((shape for shape in self.shapes if set(shape) == set(long)), long)

    def columns(self, shape: Shape) -> Shape:
        """The last axes, that all tensors treat as one."""
        return self.space.runs(shape)[-1] if shape else []

    @functools.cached_property
    def lanes(self) -> Lanes:
        return Lanes(self.space, map(self.columns, self.shapes), self.space.small)

    @property
    def box(self) -> int:
        boxes = (self.space.small.intersection(self.space.keys(t)) for t in self.space.stages)
        return max(self.space.size(keys).constant or 1 for keys in boxes)

    def turned(self) -> tuple[Key, list[Access]] | None:
        """Another axis than the outputs' last, and the large accesses that run along it."""
        space, (shape, *others) = self.space, self.shapes
        found: dict[Key, list[Access]] = {}
        for access in () if others else space.accesses:
            key = access.innermost(space.small)
            if key in shape and key not in self.columns(shape) and access.steps.keys() >= {*shape}:
                found.setdefault(key, []).append(access)
        return max(found.items(), key=lambda pair: len(pair[1]), default=None)

    def carrier(self, access: Access) -> TensorView | None:
        """The first tensor on the way from an input that has the axes of the stages, and that is
        read nowhere else. A cache of it can be filled in the input's own order."""
        space, read = self.space, access.read if access.is_input else None
        while isinstance(read, Read):
            is_whole = space.has_stage_axes(read.tensor, space.small)
            if is_whole and space.moved(read.tensor) <= space.small:
                return read.tensor
            read = read.reader
        return None

    def hold(self, copy: Copies) -> list[TensorView]:
        """Stores what is needed on both sides of a reduction."""
        if not self.space.sweeps:
            return []
        held = find_held(self.space, set(self.shapes[0]), set(), self.space.small)
        return copy.keep([*held.in_group, *held.statistics], MemoryType.local)

    def loops(self, copy: Copies, stored: Sequence[TensorView]) -> Iterator[ElementLoops]:
        """For the copy of each stage, and for the copies `stored`. All may share their loops."""
        copy.fusion.sched.inline_most()
        for tensor in copy.to_schedule(self.space.stages, stored):
            yield ElementLoops(self, tensor)


def find_elements(space: Space) -> Elements | Declined:
    for tensor in space.sweeps:
        if not space.small.issuperset(space.swept(tensor)):
            return Declined(f"{tensor!r} is a reduction")
    elements = Elements(space)
    if space.sweeps and len(elements.shapes) > 1:
        return Declined(f"the outputs have other axes than {space.sweeps[0]!r}")
    return elements
