"""Turns a tensor of which only a part is new into writes of that part.

    update(x, index_copy(x, i, v))    ->   put v into x at i
    y = paste(x, v)                   ->   put x into y; then put v into y

Every write is a `Put`, whose loops are those of its value. What is read afterwards is `Assembled`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fuser.ir.algebra.index import ONE, ZERO
from fuser.ir.fusion.exprs import Cat, Paste, Rearrange, Reshape, Resize, Scatter
from fuser.ir.fusion.graph import Fusion, expressions_of
from fuser.ir.fusion.lowered import Assembled, Put
from fuser.ir.fusion.values import Expr, Indices, TensorView, Value, ValueList, tensors_in
from fuser.lowering.rewrite.building import like, made, reshaped, viewed_alike, with_extent
from fuser.lowering.rewrite.driver import copied, copy_of, define
from fuser.lowering.rewrite.stacked_rows import stacked_rows
from fuser.lowering.rewrite.sums_by_index import summed_by_index
from fuser.lowering.windows import Places, are_apart


def lower_writes(fusion: Fusion, has_tiles: bool) -> bool:
    """Whether there were any."""
    if not any(isinstance(expr, Paste | Scatter | Cat) for expr in fusion.expressions()):
        return False
    found = False
    for output, target in fusion.aliases.items():
        found |= _in_place(fusion, output, target)
    for output, cat in stacked_rows(fusion, has_tiles).items():
        writer = _Writer(output, holds_itself=False, in_pieces=cat)
        if writer.is_partly_new(output, output):
            writer.write(output, output)
            define(Assembled(tuple(writer.writes), (output,)))
            found = True
    while pending := [e for e in fusion.expressions() if isinstance(e, Paste | Scatter)]:
        (result,), found = tensors_in(pending[-1].results), True
        shared = {x for x, uses in fusion.uses().items() if len(uses) > 1} | {*fusion.outputs}
        writer = _Writer(result, holds_itself=False, shared=shared - {result})
        writer.write(result, result)
        define(Assembled(tuple(writer.writes), (result,)))
    return found


def name_writes(fusion: Fusion) -> None:
    """What lies in the memory of another tensor has its name, and so its address and strides."""
    tensors = fusion.tensors()
    labels = {tensor.number: tensor.label for tensor in tensors}
    for tensor in tensors:
        if tensor.overwrites is not None:
            tensor.name = labels[tensor.overwrites]


def _in_place(fusion: Fusion, output: TensorView, target: TensorView) -> bool:
    value, writer = copied(output.definition), _Writer(target, holds_itself=True)
    if not isinstance(value, TensorView) or not writer.is_partly_new(value, target):
        return False
    writer.write(value, target)
    if not writer.writes:
        return False
    at = fusion.outputs.index(output)
    fusion.outputs[at : at + 1] = writer.writes

    # Whatever else needs the new values takes them from the target, if nothing needs the old ones.
    final = list(writer.final_steps())
    needed = expressions_of(fusion.outputs, {step.value for step in final})
    if not any(target in ValueList(expr.operands) for expr in needed):
        for step in final:
            written = like(target, target.extents)
            written.layout, written.overwrites = target.layout, target.number
            define(Assembled(tuple(writer.writes[: step.writes]), (written,)))
            define(copy_of(_seen_in(written, step.place, target), step.value))
    return True


def _seen_in(whole: TensorView, place: TensorView, target: TensorView) -> TensorView:
    """The view of `whole` that `place` is of `target`."""
    for view in expressions_of([place], {target}):
        whole = viewed_alike(view, whole)
    return whole


@dataclass(frozen=True, slots=True)
class _Step:
    """`value` stood at `place` after the first so many `writes`."""

    value: TensorView
    place: TensorView
    writes: int


class _Writer:
    """Lists the writes that bring values to *places*, which are views of one target."""

    def __init__(
        self,
        target: TensorView,
        holds_itself: bool,
        shared: set[Value] | None = None,
        in_pieces: Cat | None = None,
    ) -> None:
        """The tensors in `shared` are stored anyway, and so are copied as they are."""
        self.writes: list[TensorView] = []
        self._in_pieces = in_pieces
        self._target, self._places, self._shared = target, Places(target), shared or set()
        self._steps = {target: _Step(target, target, 0)} if holds_itself else {}

    def write(self, value: TensorView, place: TensorView) -> None:
        if self._is_there(value, place):
            return
        expr = value.definition
        if expr is None or not self.is_partly_new(value, place):
            self._put(place, value.extents, Put((value,), ()))
        elif isinstance(expr, Scatter):
            self.write(tensors_in(expr.operands)[0], place)
            self._scatter(expr, place)
        else:
            for operand, part in self._parts(expr, place):
                self.write(operand, part)
        self._steps[value] = _Step(value, place, len(self.writes))

    def is_partly_new(self, value: TensorView, place: TensorView) -> bool:
        expr = value.definition
        if expr is None or value in self._shared:
            return False
        if self._places.window(place) is None:
            return isinstance(expr, Scatter) and self._writes_into_pages(expr, place)
        if isinstance(expr, Scatter | Paste) or expr is self._in_pieces:
            return True
        parts = list(self._parts(expr, place))
        is_kept = isinstance(expr, Cat) and any(self._is_there(*part) for part in parts)
        return is_kept or any(self.is_partly_new(*part) for part in parts)

    def _writes_into_pages(self, expr: Scatter, place: TensorView) -> bool:
        """Only an index can address such a place, so its old values must be there already."""
        old = tensors_in(expr.operands)[0]
        is_there = self._is_there(old, place) or self.is_partly_new(old, place)
        return is_there and self._places.window(place, expr.axis) is not None

    def final_steps(self) -> Iterator[_Step]:
        """The results of pastes and scatters that no later write changes."""
        for value, step in self._steps.items():
            if isinstance(value.definition, Paste | Scatter) and self._lasts(step, step.place):
                yield step

    def _parts(self, expr: Expr, place: TensorView) -> Iterator[tuple[TensorView, TensorView]]:
        """Each operand that it only moves, with the place that this goes to."""
        operands, origin, ones = (
            tensors_in(expr.operands),
            (ZERO,) * place.ndim,
            (ONE,) * place.ndim,
        )

        def sliced(x: TensorView, starts: Indices, steps: Indices) -> TensorView:
            return made(Resize((place,), (like(place, x.extents),), starts, steps))

        if isinstance(expr, Paste):
            yield operands[0], place
            yield operands[1], sliced(operands[1], expr.starts, expr.steps)
        elif isinstance(expr, Cat):
            for piece, start in zip(operands, expr.bounds, strict=False):
                yield piece, sliced(piece, with_extent(origin, expr.axis, start), ones)
        elif isinstance(expr, Reshape):
            yield operands[0], reshaped(place, operands[0].extents)
        elif isinstance(expr, Rearrange) and not expr.repeats:
            result = like(place, operands[0].extents)
            yield operands[0], made(Rearrange((place,), (result,), expr.undoing_places))

    def _is_there(self, value: TensorView, place: TensorView) -> bool:
        stood = {x: step.place for x, step in self._steps.items()}
        source = self._places.source_at(value, place, stood)
        return source is not None and self._lasts(self._steps[source], place)

    def _lasts(self, step: _Step, place: TensorView) -> bool:
        """Whether the writes after `step` keep out of `place`."""
        later = self.writes[step.writes :]
        return all(self._places.is_apart(place, y.window) for y in later)

    def _scatter(self, expr: Scatter, place: TensorView) -> None:
        _, index, source = tensors_in(expr.operands)
        if _is_empty(source.extents, source):
            return
        if expr.adds:
            source, index = summed_by_index(expr)
        put = Put((source, index), (), expr.adds, expr.skips_negative or expr.adds)
        self._put(place, source.extents, put, expr.axis)

    def _put(self, place: TensorView, extents: Indices, put: Put, axis: int | None = None) -> None:
        if _is_empty(extents, place):
            return
        result, target = like(place, extents), self._target
        result.overwrites, result.layout = target.number, target.layout
        if place is not target or axis is not None:
            result.window, result.layout = self._places.for_writing(place, axis)
        met = (y for y in self.writes if not are_apart(y.window, result.window, target))
        result.turn = max((y.turn + 1 for y in met), default=0)
        define(Put(put.operands, (result,), put.adds, put.skips_negative))
        self.writes.append(result)


def _is_empty(extents: Indices, model: TensorView) -> bool:
    return ZERO in map(model.fusion.extents.canonical, extents)
