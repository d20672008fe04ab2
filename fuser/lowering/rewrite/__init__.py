"""Puts a fusion in its normal form, before it is cut and scheduled. Later code matches only that.

    (x ** 2) / 4   ->   (x * x) * 0.25

Only the rules for powers and for products with a vector change any bit of a result, but for the
order in which a reduction takes its terms.
"""

from __future__ import annotations

import functools

from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.values import Value
from fuser.lowering.rewrite import arithmetic, comparisons, degenerate, views
from fuser.lowering.rewrite.driver import Rule, rewrite
from fuser.lowering.rewrite.factor import factor_axes
from fuser.lowering.rewrite.nest_reductions import nest_reductions
from fuser.lowering.rewrite.outputs import store_sources
from fuser.lowering.rewrite.picks import picks_from
from fuser.lowering.rewrite.sink_reshapes import sink_reshapes
from fuser.lowering.rewrite.sorts import lower_sorts
from fuser.lowering.rewrite.vector_products import vector_as_matrix, vector_product
from fuser.lowering.rewrite.writes import lower_writes, name_writes

RULES: tuple[Rule, ...] = (
    vector_product,
    degenerate.empty_result,
    degenerate.empty_operand,
    degenerate.single_element_reduction,
    *arithmetic.RULES,
    comparisons.narrow_comparison,
    views.view_of_fill,
    views.unit_reshape,  # before reshapes merge, since a rearrangement keeps the axes apart
    views.idle_view,
    views.merge_rearranges,
    views.merge_reshapes,
    views.merge_resizes,
)


def normalise(fusion: Fusion, is_batch_invariant: bool = False, has_tiles: bool = False) -> None:
    """Rewrites an unscheduled `fusion` in place. Inputs stay, and outputs keep their names.

    An output may take another shape, with the same elements in the same row-major order.
    """
    if is_batch_invariant:
        rewrite(fusion, [vector_as_matrix])
    overwritten: set[Value] = set(fusion.aliases.values())
    rewrite(fusion, (*RULES, picks_from(overwritten)) if overwritten else RULES)
    writes = functools.partial(lower_writes, has_tiles=has_tiles)
    for move in (writes, lower_sorts, factor_axes, sink_reshapes, nest_reductions):
        if move(fusion):
            rewrite(fusion, RULES)
    store_sources(fusion)
    name_writes(fusion)
