"""Sees a segment with reductions as a matrix: kept axes by reduced axes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fuser.ir.axis_map import AxisMap
from fuser.ir.exprs import Elementwise, Expr, Gather, Rearrange, Reduce
from fuser.ir.fusion import Fusion
from fuser.ir.index import ONE, Index, product
from fuser.ir.values import TensorView, Value, tensors_in
from fuser.lowering.schedulers.lanes import Lanes, memory_axes
from fuser.lowering.schedulers.summary import rows_reduced, summarise
from fuser.lowering.schedulers.variant import Copies, Declined


@dataclass(frozen=True, slots=True)
class Rows:
    fusion: Fusion
    reductions: list[TensorView]  # the first result of each
    kept: list[int]  # axes of the first reduction; of each group, the last is the contiguous one
    reduced: list[int]
    is_inner: bool  # memory runs along the reduced axes
    lanes: Lanes
    outputs: list[TensorView]
    reused: list[TensorView]  # whole rows that are needed on both sides of a reduction
    reused_wide: list[TensorView]  # the same, but after their widening if that takes no more room
    reused_inputs: list[TensorView]  # the inputs, or views of them, that those come from
    statistics: list[TensorView]  # what is computed once a row and needed more than once
    spread: list[TensorView]  # what is computed once a row, and then meets whole rows
    live_bytes: int  # an element, of `reused` at the worst moment
    wide_bytes: int  # the same, of `reused_wide`

    def _size(self, positions: Sequence[int]) -> Index:
        root = self.reductions[0].domain.root
        return self.fusion.extents.canonical(product(root[at].extent for at in positions))

    @property
    def count(self) -> Index:
        return self._size(self.kept)

    @property
    def length(self) -> Index:
        return self._size(self.reduced)

    def as_matrix(self, copy: Copies) -> TensorView:
        """Gives the first reduction the loops `[..., kept, reduced]`, and returns it."""
        tensor = copy(self.reductions[0])
        order = [*self.kept, *self.reduced]
        tensor.reorder({at: place - len(order) for place, at in enumerate(order)})
        for _ in self.reduced[1:]:
            tensor.merge(-2, -1)
        for _ in self.kept[1:]:
            tensor.merge(-3, -2)
        return tensor

    def propagate(self, copy: Copies, held: Sequence[TensorView] = ()) -> None:
        """Schedules all that has loops like the first reduction."""
        reference, *others = map(copy, self.reductions)
        stages = [*others, *held, *map(copy, self.outputs)]
        sched = reference.fusion.sched
        sched.transform_like(reference, stages)
        sched.parallelize_like(reference, stages)
        sched.inline_most()


def find_rows(fusion: Fusion) -> Rows | Declined:
    axes = AxisMap(fusion)
    if declined := rows_reduced(summarise(fusion, axes)):
        return declined
    reductions = [tensors_in(e.results)[0] for e in fusion.expressions() if isinstance(e, Reduce)]
    return rows_of(fusion, axes, reductions)


def rows_of(fusion: Fusion, axes: AxisMap, reductions: list[TensorView]) -> Rows:
    """`reductions` may be scans. Outputs with neither their rows nor their axes are left out."""
    assert reductions[0].definition
    root, swept = reductions[0].domain.root, reductions[0].definition.swept_axes
    row, whole = axes.keys(a for at, a in enumerate(root) if at not in swept), axes.keys(root)

    inputs = sorted(tensors_in(fusion.inputs), key=lambda tensor: -len(memory_axes(tensor)))
    innermost = [axes.key(axis) for tensor in inputs for axis in memory_axes(tensor)[-1:]]
    positions = [at for at, axis in enumerate(root) if axis.extent is not ONE]
    last = next((at for key in innermost for at in positions if axes.key(root[at]) == key), None)
    positions.sort(key=lambda at: at == last)
    kept = [at for at in positions if at not in swept]
    reduced = [at for at in positions if at in swept] or [swept[0]]
    lane = axes.key(root[positions[-1]]) if positions else None
    stages = (*reductions, *fusion.outputs)
    lanes = Lanes(fusion, (a for t in stages for a in t.domain.root if axes.key(a) == lane))

    shapes = {tensor: axes.keys(tensor.domain.axes) for tensor in fusion.tensors()}
    rows = {tensor for tensor, shape in shapes.items() if shape == whole}
    storable = rows | {t for t, shape in shapes.items() if shape == row}
    reused, widened = (_needed_again(fusion, storable, recasts) for recasts in (True, False))
    whole_rows = {tensor: phases for tensor, phases in reused.items() if tensor in rows}
    wide_rows = {tensor: phases for tensor, phases in widened.items() if tensor in rows}
    live, wide_live = (_live_bytes(each, len(reductions)) for each in (whole_rows, wide_rows))
    widens = wide_live <= max(live, 4)
    whole_work = (
        t.definition for t in shapes if t in rows and isinstance(t.definition, Elementwise)
    )
    spread = (operand for expr in whole_work if expr for operand in tensors_in(expr.operands))
    return Rows(
        fusion,
        reductions,
        kept,
        reduced,
        is_inner=not kept or positions[-1] in swept,
        lanes=lanes,
        outputs=[tensor for tensor in fusion.outputs if shapes[tensor] in (row, whole)],
        reused=list(whole_rows),
        reused_wide=list(wide_rows if widens else whole_rows),
        reused_inputs=list(_needed_again(fusion, {t for t in rows if _is_loaded(t, rows)})),
        statistics=[tensor for tensor in reused if tensor not in rows],
        spread=list(dict.fromkeys(x for x in spread if shapes[x] == row and x.definition)),
        live_bytes=live,
        wide_bytes=wide_live if widens else live,
    )


def _live_bytes(held: Mapping[TensorView, set[int]], phases: int) -> int:
    return max(
        sum(tensor.type.size for tensor, used in held.items() if min(used) <= phase < max(used))
        for phase in range(phases)
    )


def _needed_again(
    fusion: Fusion, storable: set[TensorView], recasts: bool = True
) -> dict[TensorView, set[int]]:
    """The tensors to store so that nothing is computed or read twice, and when each is used.

    A phase ends with a reduction. A stored tensor is computed in the first phase that needs it.
    """
    expressions = fusion.expressions()
    ready: dict[Value, int] = {}
    for expr in expressions:
        phase = max((ready.get(operand, 0) for operand in expr.operands), default=0)
        ready.update(dict.fromkeys(expr.results, phase + isinstance(expr, Reduce)))
    needed: dict[Value, set[int]] = {output: {ready[output]} for output in fusion.outputs}
    stored = {}
    for expr in reversed(expressions):
        phases = {ready[expr.result] - 1} if isinstance(expr, Reduce) else needed[expr.result]
        if len(phases) > 1 and isinstance(expr.result, TensorView) and expr.result in storable:
            if not (_is_free(expr, storable) and (recasts or not _widens(expr))):
                stored[expr.result], phases = phases, {min(phases)}
        for operand in expr.operands:
            # What a gather picks from a row is no reason to hold the row.
            is_picked = isinstance(expr, Gather) and operand is expr.operands[0]
            needed.setdefault(operand, set()).update(() if is_picked else phases)
    for tensor in tensors_in(fusion.inputs):
        if tensor in storable and len(needed.get(tensor, ())) > 1:
            stored[tensor] = needed[tensor]
    return stored


def _is_loaded(tensor: TensorView, rows: Collection[TensorView]) -> bool:
    """Whether it is an input, or the view through which one first becomes `rows`."""
    expr = tensor.definition
    return expr is None or not (isinstance(expr, Elementwise) or _is_free(expr, rows))


def _widens(expr: Expr) -> bool:
    return isinstance(expr, Elementwise) and expr.operands[0].type.size < expr.result.type.size


def _is_free(expr: Expr, storable: Collection[TensorView]) -> bool:
    """Views and widening casts are better done again, if their operand can be stored instead."""
    if not isinstance(expr, Elementwise):
        is_held = all(operand in storable for operand in tensors_in(expr.operands))
        return is_held or isinstance(expr, Rearrange | Reduce)
    return expr.op.name in ("set", "cast") and expr.operands[0].type.size <= expr.result.type.size
