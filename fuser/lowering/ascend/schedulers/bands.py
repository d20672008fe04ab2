"""Several rows at a time, whose tiles each have only a piece of every row.

That suits rows of a few short runs, sums of a few planes, and rows that are also written across.
"""

from __future__ import annotations

from collections.abc import Sequence

from fuser.ir.algebra.conditions import Condition, at_most
from fuser.ir.algebra.index import ONE, ceil_div, round_up
from fuser.ir.fusion.domain import ParallelType
from fuser.ir.fusion.values import TensorView
from fuser.lowering.ascend.chips import BLOCK_BYTES
from fuser.lowering.ascend.schedulers.tiling import leaves_room
from fuser.lowering.ascend.schedulers.whole_rows import in_several_passes, row_steps, stages_of
from fuser.lowering.hardware import CORES
from fuser.lowering.schedule.one_pass import in_one_pass
from fuser.lowering.schedule.reads import Key
from fuser.lowering.schedule.rows import Rows
from fuser.lowering.schedule.sharing import find_sharers
from fuser.lowering.schedule.variant import Copies, Variant

_LANES = ParallelType.vectorize


def bands(rows: Rows, layout: Condition, run: Sequence[Key], step: int = 1) -> list[Variant]:
    """`run` is a tile's columns: the last inner axes, or the last kept ones."""
    layout = (*layout, at_most(1, rows.length), at_most(1, rows.count))
    held = [_band("held_band", rows, layout, run, step, rows.held.inputs)]
    return [*(held if rows.held.reused else ()), _band("band", rows, layout, run, step, ())]


def _band(
    name: str,
    rows: Rows,
    layout: Condition,
    run: Sequence[Key],
    step: int,
    held: Sequence[TensorView],
) -> Variant:
    space, steps = rows.space, row_steps(rows, layout)
    kept, inner = ([key for key in keys if key not in run] for keys in (rows.kept, rows.inners[0]))
    stacked = len(space.runs(kept, if_dense=True)[-1])
    count, length = space.size(kept[-stacked:]), space.size(run)
    # With the runs innermost, a piece of an operand that they share is loaded once.
    sharers = find_sharers(space, rows.lanes, [*kept, *inner])
    shared = sharers.operands if sharers and {*sharers.keys} == {*inner} else []
    if held and not in_several_passes(rows).isdisjoint(shared):
        held = rows.held.reused  # recomputing from the inputs would reload the operand
    if held:
        padded = space.size(inner) * round_up(length, BLOCK_BYTES) * rows.box * step
        steps.need(leaves_room(padded * sum(tensor.type.size for tensor in held)))
    work = ceil_div(rows.count * rows.length, CORES)
    width = steps.columns(length, work, step)
    strips = space.size(kept[:-stacked]) * (ONE if rows.is_inner else ceil_div(length, width))
    height, cores = steps.rows_in_turn(count, width, strips, work, step)

    def apply(copy: Copies) -> None:
        own, copy = (rows, copy) if held else in_one_pass(rows, copy)
        for loops, packing in stages_of(own, copy, held):
            outer, passes = loops.kept[: len(kept)], loops.inner[: len(inner)]
            across = loops.merge(*loops.kept[len(kept) :], *loops.inner[len(inner) :])
            pieces, columns = loops.split(across, width)
            strip, piece = (None, pieces) if rows.is_inner else (pieces, None)
            tiles, down = loops.split(loops.merge(*outer[-stacked:]), height)
            turns, core = loops.split(loops.merge(*outer[:-stacked], tiles, strip), cores)
            within = [piece, *passes] if shared else [*passes, piece]
            loops.innermost([turns, loops.bind(core, ParallelType.core), *within])
            loops.nest((down, _LANES), (packing.columns(loops, columns), _LANES))

    return steps.variant(name, apply, index64=True).by_batch()
