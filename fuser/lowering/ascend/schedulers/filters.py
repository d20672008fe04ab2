"""Filters down the rows. The tiles of a stretch of rows share their loads."""

from __future__ import annotations

from fuser.ir.algebra.conditions import at_most
from fuser.ir.algebra.index import ceil_div
from fuser.ir.fusion.domain import ParallelType
from fuser.lowering.ascend import costs
from fuser.lowering.ascend.schedulers.tiling import TileSteps
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.elements import Elements
from fuser.lowering.schedule.sliding import find_slide
from fuser.lowering.schedule.variant import Copies, Variant


def sliding(elements: Elements) -> list[Variant]:
    """A tile has only one row, so this pays for many wide rows and more than two taps."""
    slide, space, shape = find_slide(elements), elements.space, elements.shapes[0]
    across = elements.columns(shape)
    if slide is None or slide.taps <= 2 or slide.key in across:
        return []
    others = [key for key in shape if key not in (slide.key, *across)]
    stretches = space.size(others) * ceil_div(space.size([slide.key]), slide.stretch)
    length = space.size(across)
    work = ceil_div(stretches * length, CORES)
    sizes = at_most(costs.LEAST_LONE_ROW, length), at_most(costs.LEAST_LONE_ROW * 8, work)
    layout = (*elements.lanes.unit_strides(), slide.fits, *sizes)
    steps = TileSteps(space.fusion, elements.lanes, layout, elements.box * slide.stretch)
    width = steps.columns(length, work)
    cores = steps.cores(stretches * ceil_div(length, width))

    def apply(copy: Copies) -> None:
        for loops in elements.loops(copy, ()):
            loops.write_out()
            down, step = loops.split(loops.axes[slide.key], slide.stretch)
            tiles, columns = loops.split(loops.merge(*loops.of(across)), width)
            turns, core = loops.split(loops.merge(*loops.of(others), down, tiles), cores)
            loops.innermost([turns, loops.bind(core, ParallelType.core)])
            loops.nest((step, ParallelType.unswitch), (columns, ParallelType.vectorize))

    return [steps.variant("sliding", apply, index64=True)]
