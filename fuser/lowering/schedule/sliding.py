"""Finds an outer axis along which a large input is read at nearby places, as in a filter.

The code for a stretch of that axis is written out, so that its steps share their loads.
"""

from __future__ import annotations

from typing import NamedTuple

from fuser.ir.algebra.conditions import Compare, at_most, divisible
from fuser.lowering.cost import SMALL_AXIS, SMALL_BOX
from fuser.lowering.schedule.elements import Elements
from fuser.lowering.schedule.reads import Key


class Slide(NamedTuple):
    key: Key
    taps: int
    stretch: int
    fits: Compare  # that whole stretches can cover the axis


def find_slide(elements: Elements) -> Slide | None:
    space = elements.space
    # All the values of a stretch may be live at once.
    pairs = max(1, (len(elements.lanes.streamed) + 1) // 2)
    stretch = SMALL_BOX // elements.box // pairs
    if space.sweeps or stretch < 2 or not (found := _slid_along(elements)):
        return None
    key, taps = found
    length = space.size([key])
    # The last stretch may overlap the one before, unless that has overwritten its inputs.
    fits = divisible(length, stretch) if space.fusion.writes_in_place else at_most(stretch, length)
    return Slide(key, taps, stretch, fits)


def _slid_along(elements: Elements) -> tuple[Key, int] | None:
    space, (shape, *others) = elements.space, elements.shapes
    streams = (a.tensor for a in elements.lanes.streams if a.is_input and space.is_reread(a.tensor))
    for tensor in () if others else dict.fromkeys(streams):
        for at in range(tensor.ndim):
            first, *rest = dict.fromkeys(index[at] for index in space.reads.of[tensor])
            is_near = all(0 < abs((x - first).constant or 0) <= SMALL_AXIS for x in rest)
            if rest and is_near and (own := space.key_of(first)) in shape[:-1]:
                return own, 1 + len(rest)
    return None
