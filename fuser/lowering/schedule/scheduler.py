"""What the segmenter knows of an automatic scheduler."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from fuser.errors import ScheduleError
from fuser.lowering.schedule.space import Space
from fuser.lowering.schedule.summary import Summary
from fuser.lowering.schedule.variant import Declined, Variant


class Hope(enum.IntEnum):
    """For which merges the segmenter relies on what a scheduler only hopes to take."""

    NEVER = 0
    ALONG_A_CHAIN = 1  # of a consumer with its producers, unless both have sweeps
    ALWAYS = 2


@dataclass(frozen=True, slots=True)
class Scheduler:
    """The segmenter grows a group while `declines` gives nothing. `variants` may still decline."""

    variants: Callable[[Space], list[Variant] | Declined]
    declines: Callable[[Summary], Declined | None]
    # If `declines` hopes for what a summary does not show, such as the order of memory.
    surely_declines: Callable[[Summary], Declined | None] | None = None
    # Why a segment that it can take is better cut, if the segmenter still can.
    prefers_cut: Callable[[Space], Declined | None] = lambda space: None

    @property
    def name(self) -> str:
        return self.variants.__name__

    def without_hope(self) -> Scheduler:
        return Scheduler(self.variants, self.surely_declines or self.declines)

    def ask(self, space: Space, may_cut: bool = True) -> list[Variant] | Declined:
        try:
            declined = self.declines(space.summary) or (may_cut and self.prefers_cut(space))
            return declined or self.variants(space)
        except ScheduleError as error:
            return Declined(str(error))
