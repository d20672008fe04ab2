"""The launch that adds up the partial results of columns."""

from __future__ import annotations

from collections.abc import Sequence

from fuser.ir.fusion.domain import IterDomain, ParallelType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.cuda import costs
from fuser.lowering.schedule.loops import Loops


def join_columns(tensor: TensorView, columns: Sequence[IterDomain]) -> None:
    """Schedules a stage of the launch that adds up partial rows."""
    (across, down), loops = costs.JOIN_BLOCK, Loops(tensor)
    reduced = (a for a in tensor.domain.loop if a.is_reduction and a not in tensor.domain.parallel)
    terms, thread = loops.split(loops.merge(*reduced), down)
    turns, step = loops.split(terms, costs.UNROLL)
    blocks, column = loops.split(loops.merge(*columns), across)
    loops.nest(
        (blocks, ParallelType.grid_x),
        (turns, ParallelType.serial),
        (step, ParallelType.unroll),
        (thread, ParallelType.block_y),
        (column, ParallelType.block_x),
    )
