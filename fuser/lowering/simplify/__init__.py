"""Simplifies a fusion before it is cut and scheduled. No rewrite changes a bit of any result."""

from __future__ import annotations

from fuser.ir.fusion import Fusion
from fuser.lowering.simplify import arithmetic, degenerate, views
from fuser.lowering.simplify.early_reductions import reduce_before_reshapes
from fuser.lowering.simplify.outputs import store_sources
from fuser.lowering.simplify.rewrite import Rule, rewrite
from fuser.lowering.simplify.sink_reshapes import sink_reshapes

RULES: tuple[Rule, ...] = (
    degenerate.empty_result,
    degenerate.empty_operand,
    degenerate.single_element_reduction,
    arithmetic.fold_constants,
    arithmetic.read_fill,
    arithmetic.neutral_operand,
    arithmetic.known_choice,
    arithmetic.undone_op,
    views.view_of_fill,
    views.unit_reshape,  # before reshapes merge, since a rearrangement keeps the axes apart
    views.idle_view,
    views.merge_rearranges,
    views.merge_reshapes,
    views.merge_resizes,
)


def simplify(fusion: Fusion) -> None:
    """Rewrites an unscheduled `fusion` in place. Inputs stay, and outputs keep their names.

    An output may take another shape, with the same elements in the same row-major order.
    """
    rewrite(fusion, RULES)
    for move in (reduce_before_reshapes, sink_reshapes):
        if move(fusion):
            rewrite(fusion, RULES)
    store_sources(fusion)
