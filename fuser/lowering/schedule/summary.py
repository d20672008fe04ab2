"""What a scheduler is told about a group of expressions, before the group is a segment."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fuser.ir.fusion.domain import IterDomain
from fuser.ir.fusion.exprs import Matmul, Reduce, Reshape, Scan
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.lowered import HeldSort, LongSort, Ragged
from fuser.ir.fusion.values import Expr, TensorView, Value, tensors_in
from fuser.ir.schedule.axis_map import Axes, AxisMap
from fuser.lowering.cost import SHORT_ROW, SMALL_AXIS
from fuser.lowering.matrices import is_part_of_product, matrices, matrices_of
from fuser.lowering.schedule.variant import Declined


@dataclass(frozen=True, slots=True)
class Sweep:
    """How a reduction or a scan runs through its operand: `along` some axes, once for each row."""

    kind: type[Expr]
    row: Axes
    along: Axes
    number: int | None = None  # sets it apart if it cannot share a kernel with its like
    is_long: bool = False  # a scan whose results can be read only where they are made


@dataclass(frozen=True, slots=True)
class Summary:
    """`a | b` is the summary of two groups together. Each tensor is an example, for messages."""

    sweeps: Mapping[Sweep, TensorView] = field(default_factory=dict)
    outputs: Mapping[Axes, TensorView] = field(default_factory=dict)
    moved: Axes = frozenset()  # along which the result of a sweep may be read out of place
    spread: frozenset[Axes] = frozenset()  # the shapes in which such a result is broadcast
    factors: frozenset[TensorView] = frozenset()  # what its products read, through views
    made: frozenset[TensorView] = frozenset()  # what it computes of any product's factors
    is_bare: bool = True  # it has nothing but products, views before them and their rounding
    resized: Axes = frozenset()  # whose extent a reshape after a sweep gives another symbol

    def __or__(self, other: Summary) -> Summary:
        return Summary(
            {**self.sweeps, **other.sweeps, **self.sweeps},
            {**self.outputs, **other.outputs, **self.outputs},
            self.moved | other.moved,
            self.spread | other.spread,
            self.factors | other.factors,
            self.made | other.made,
            self.is_bare and other.is_bare,
            self.resized | other.resized,
        )


def writing(tensors: Iterable[TensorView], axes: AxisMap) -> Summary:
    return Summary(outputs={axes.keys(tensor.domain.axes): tensor for tensor in tensors})


def computing(expr: Expr, axes: AxisMap, swept: Sequence[TensorView]) -> Summary:
    """`swept` are the operands that may come from a sweep in the same group."""
    moved = frozenset().union(*(axes.moved(expr, operand) for operand in swept))
    if not expr.swept_axes:
        resized = axes.keys(axis for operand in swept for axis in _resized(expr, operand))
        return Summary(moved=moved, is_bare=is_part_of_product(expr), resized=resized)
    result = tensors_in(expr.results)[0]
    along = axes.keys(result.domain.root[at] for at in expr.swept_axes)
    own = result.number if isinstance(expr, LongSort) else None
    is_long = isinstance(expr, Scan) and expr.is_long
    sweep = Sweep(type(expr), axes.keys(result.domain.root) - along, along, own, is_long)
    if isinstance(expr, Matmul):
        return Summary({sweep: result}, factors=frozenset(x.source for x in matrices(expr)))
    return Summary({sweep: result}, moved=moved)


def _resized(expr: Expr, operand: TensorView) -> Iterator[IterDomain]:
    """Such extents are equal unless the tensor is empty, so their loops stay apart."""
    canonical = operand.fusion.extents.canonical
    for old, new in expr.same_axes(operand) if isinstance(expr, Reshape) else ():
        if canonical(operand.extents[old]) is not canonical(expr.result.extents[new]):
            yield operand.domain.axes[old]


def spreading(expr: Expr, axes: AxisMap, swept: Iterable[TensorView]) -> Summary:
    """`swept` are the operands that depend on a sweep."""
    whole = [axes.keys(result.domain.root) for result in tensors_in(expr.results[:1])]
    shapes = (axes.keys(operand.domain.axes) for operand in swept)
    return Summary(spread=frozenset(shape for shape in shapes if [shape] != whole))


def summarise(fusion: Fusion, axes: AxisMap) -> Summary:
    expressions = fusion.expressions()
    made = frozenset(x.source for x in matrices_of(expressions) if x.source.definition)
    summary = writing(fusion.outputs, axes) | Summary(made=made)
    swept: set[Value] = set()
    for expr in expressions:
        operands = [operand for operand in tensors_in(expr.operands) if operand in swept]
        if operands or expr.swept_axes:
            summary |= computing(expr, axes, operands) | spreading(expr, axes, operands)
            swept.update(expr.results)
    return summary


# What schedulers take


def no_sweep(summary: Summary) -> Declined | None:
    for tensor in summary.sweeps.values():
        return Declined(f"{tensor!r} is a reduction, a scan or a matrix product")
    return None


def one_stack(summary: Summary) -> Declined | None:
    """No sweep, and no output of three axes or more beside one with other axes."""
    for (shape, first), (other, second) in itertools.permutations(summary.outputs.items(), 2):
        if len(shape) > 2 and not other <= shape and not shape <= other:
            return Declined(f"{first!r} and {second!r} may need tiles along different axes")
    return no_sweep(summary)


def rows_reduced(summary: Summary) -> Declined | None:
    """Reductions over the same axes, with outputs of one element a row or of whole rows."""
    for sweep, tensor in summary.sweeps.items():
        if sweep.kind is not Reduce:
            return Declined(f"{tensor!r} is not a reduction")
    if not summary.sweeps:
        return Declined("there is no reduction")
    (sweep, first), *others = summary.sweeps.items()
    if others:
        return Declined(f"{first!r} and {others[0][1]!r} reduce over different axes")
    if sweep.row & summary.moved:
        return Declined(f"a row may need the {first!r} of another row")
    return _has_shapes(summary, sweep.row, sweep.row | sweep.along)


def rows_reduced_beside_halves(summary: Summary) -> Declined | None:
    """As `rows_reduced`, but an output of whole rows may have short axes that the terms lack."""
    whole = next((sweep.row | sweep.along for sweep in summary.sweeps), frozenset())
    outputs = {
        whole if whole <= shape and all(map(is_short, shape - whole)) else shape: tensor
        for shape, tensor in summary.outputs.items()
    }
    return rows_reduced(replace(summary, outputs=outputs))


class Nesting(NamedTuple):
    row: Axes  # that every sweep keeps
    groups: Axes  # that some keep and the others sweep


def _elements(axes: Iterable[Hashable]) -> float:
    """Infinite unless their extents are constant."""
    return math.prod((isinstance(k, IterDomain) and k.extent.constant) or math.inf for k in axes)


def is_short(key: Hashable) -> bool:
    return _elements([key]) <= SMALL_AXIS


def rows_nested(summary: Summary) -> Declined | None:
    """Any work within rows that do not depend on each other."""
    found = nesting(summary, is_short)
    return found if isinstance(found, Declined) else None


def within_small_axes(summary: Summary) -> Declined | None:
    """No sweep but reductions over a few elements."""
    for sweep, tensor in summary.sweeps.items():
        if sweep.kind is not Reduce or not all(map(is_short, sweep.along)):
            return no_sweep(Summary({sweep: tensor}))
    return rows_nested(summary) if summary.sweeps else None


def nesting(summary: Summary, is_small: Callable[[Hashable], bool]) -> Nesting | Declined:
    """Small axes stay within a thread or a tile, so anything may happen along them."""

    def long(axes: Axes) -> Axes:
        return frozenset(key for key in axes if not is_small(key))

    sweeps = {
        replace(s, row=long(s.row), along=long(s.along)): t for s, t in summary.sweeps.items()
    }
    if not sweeps:
        return Declined("there is no reduction")
    for sweep, tensor in sweeps.items():
        if sweep.kind not in (Reduce, Scan):
            return Declined(
                "there is a matrix product"
                if sweep.kind is Matmul
                else f"{tensor!r} is no plain reduction or scan"
            )
    main = [sweep for sweep in sweeps if sweep.along] or list(sweeps)
    outermost, innermost = (pick(main, key=lambda sweep: len(sweep.row)) for pick in (min, max))
    row, groups, first = outermost.row, innermost.row - outermost.row, sweeps[outermost]
    wholes = {sweep.row | sweep.along for sweep in main}
    for sweep, tensor in sweeps.items():
        is_of_groups = sweep.row == row | groups or (not sweep.along and sweep.row in wholes)
        is_of_row = sweep.row == row and (groups <= sweep.along or not sweep.along)
        is_scan = sweep.kind is Scan
        if not (is_of_groups or is_of_row) or (is_scan and groups):
            return Declined(f"{first!r} and {tensor!r} reduce over different axes")
        if (sweep.row | sweep.along if sweep.is_long else sweep.row) & summary.moved:
            return Declined(f"a row may need the {tensor!r} of another row")
    are_totals = not groups and not any((*summary.outputs, *(s.kind is Scan for s in sweeps)))
    if not row and len(wholes | {groups}) > 2 and not are_totals:
        return Declined(f"{first!r} shares no rows with the other reductions")
    # With no rows to hold, a group that is needed twice must fit in a warp or a stack of a tile.
    size = _elements(innermost.along)
    is_fixed = size <= SHORT_ROW if innermost.row in summary.spread else size < math.inf
    if groups and not row and not is_fixed:
        return Declined(f"{first!r} and {sweeps[innermost]!r} reduce over different axes")
    most = max(len(sweep.along - groups) for sweep in main)
    for shape, tensor in summary.outputs.items():
        own = long(shape) - row
        if not row <= shape or (own and not groups <= own) or len(own - groups) > most:
            return Declined(f"{tensor!r} has neither the axes of {first!r} nor of its operand")
    return Nesting(row, groups)


def rows_and_columns_reduced(summary: Summary) -> Declined | None:
    """Reductions along the last axes, beside ones down the columns that only outputs need. Both
    may keep the axes of a batch."""
    by_last = {t.domain.root[-1].is_reduction: s for s, t in summary.sweeps.items()}
    if (
        len(summary.sweeps) != 2
        or len(by_last) != 2
        or any(s.kind is not Reduce for s in summary.sweeps)
    ):
        return Declined("it takes only one inner and one outer kind of reduction together")
    inner, outer = by_last[True], by_last[False]
    batch = inner.row & outer.row
    are_crossed = (inner.row - batch, inner.along) == (outer.along, outer.row - batch)
    if not (are_crossed and inner.along and outer.along):
        return Declined("its inner and outer reductions do not share their axes")
    if batch and _elements(inner.along) <= SHORT_ROW:
        return Declined("its rows are too short to be taken one at a time")
    if summary.moved or summary.spread - {inner.row}:
        return Declined(f"a row needs {summary.sweeps[outer]!r}, or the result of another row")
    return _has_shapes(summary, inner.row, outer.row, inner.row | outer.row)


class Weighing(NamedTuple):
    row: Axes
    along: Axes
    columns: Axes


def rows_weighted(summary: Summary) -> Declined | None:
    """Reductions along rows, some keeping further axes, after any that give the elements."""
    found = weighing(summary)
    return found if isinstance(found, Declined) else None


def not_sure(summary: Summary) -> Declined:
    return Declined("its terms decide")


def weighing(summary: Summary) -> Weighing | Declined:
    pairs = itertools.permutations(summary.sweeps, 2)
    found = next(((a, b) for a, b in pairs if a.along == b.along and a.row < b.row), None)
    if found is None or any(sweep.kind is not Reduce for sweep in summary.sweeps):
        return Declined("no reduction keeps more axes than another along the same ones")
    (narrow, wide), first = found, summary.sweeps[found[0]]
    for sweep, tensor in summary.sweeps.items():
        is_score = sweep.row == narrow.row | narrow.along and sweep.along
        if sweep not in found and not is_score:
            return Declined(f"{first!r} and {tensor!r} reduce over different axes")
    if (wide.row | wide.along) & summary.moved:
        return Declined(f"{first!r} is read out of place")
    shapes = _has_shapes(summary, narrow.row, wide.row)
    return shapes or Weighing(narrow.row, narrow.along, wide.row - narrow.row)


def rows_scanned(summary: Summary) -> Declined | None:
    """Scans along one axis, whose results are read where they are."""
    return _alone(summary, Scan, "it takes only scans along one axis")


def one_long_sort(summary: Summary) -> Declined | None:
    return _alone(summary, LongSort, "it takes only one sort of long rows")


def _alone(summary: Summary, kind: type[Expr], otherwise: str) -> Declined | None:
    if len(summary.sweeps) != 1 or (sweep := next(iter(summary.sweeps))).kind is not kind:
        return Declined(otherwise)
    if summary.moved:
        return Declined(f"{summary.sweeps[sweep]!r} is read out of place")
    return _has_shapes(summary, sweep.row | sweep.along)


def rows_sorted(summary: Summary) -> Declined | None:
    """Sorts of held rows, and any other work within those rows."""
    if all(sweep.kind is not HeldSort for sweep in summary.sweeps):
        return Declined("there is no sort")
    if declined := _in_the_same_rows(summary, HeldSort, Reduce, Scan):
        return declined
    sweep, first = next(iter(summary.sweeps.items()))
    for shape, tensor in summary.outputs.items():
        if not sweep.row <= shape or len(shape - sweep.row) > 1:
            return Declined(f"{tensor!r} has not the rows of {first!r}")
    return None


def rows_ragged(summary: Summary) -> Declined | None:
    """Reductions over as many terms as their data says, with outputs of their own shape."""
    if not summary.sweeps:
        return Declined("there is no reduction")
    declined = _in_the_same_rows(summary, Ragged)
    return declined or _has_shapes(summary, next(iter(summary.sweeps)).row)


def _in_the_same_rows(summary: Summary, *kinds: type[Expr]) -> Declined | None:
    own, first = next(iter(summary.sweeps.items()))
    for sweep, tensor in summary.sweeps.items():
        if sweep.kind not in kinds:
            return Declined(f"{tensor!r} is another kind of reduction, scan or product")
        if sweep.row != own.row:
            return Declined(f"{first!r} and {tensor!r} do not work on the same rows")
    if own.row & summary.moved:
        return Declined(f"a row may need the {first!r} of another row")
    return None


def one_product(summary: Summary) -> Declined | None:
    """A product of tensors in memory, and the elementwise work on its result."""
    if not any(sweep.kind is Matmul for sweep in summary.sweeps):
        return Declined("there is no matrix product")
    (sweep, first), *others = summary.sweeps.items()
    if others:
        return Declined(
            f"a matrix product runs alone, and there are {first!r} and {others[0][1]!r}"
        )
    if both := summary.factors & summary.made:
        factor = min(both, key=lambda tensor: tensor.number)
        return Declined(f"{first!r} reads {factor!r} many times, so it takes it from memory")
    if sweep.row & summary.moved:
        return Declined(f"{first!r} is read out of place")
    if sweep.row & summary.resized:
        return Declined(f"{first!r} is reshaped to extents that may not be its own")
    return _has_shapes(summary, sweep.row)


def _has_shapes(summary: Summary, *shapes: Axes) -> Declined | None:
    for shape, tensor in summary.outputs.items():
        if shape not in shapes:
            first = next(iter(summary.sweeps.values()))
            return Declined(f"{tensor!r} has neither the axes of {first!r} nor of its operand")
    return None
