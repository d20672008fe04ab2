"""Sums, maxima and minima of a tile.

Max and Min are undefined on NaN, and do not say which of two zeros wins. Each costs another pass.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from fuser.ir.index import ZERO
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.traverse import buffers_read, buffers_written, slices, sources, targets, walk
from fuser.ir.reducers import Reducer
from fuser.lowering.ascend.math_parts import F32, is_number, with_sign_of
from fuser.lowering.ascend.recipes import FLOAT_RECIPES
from fuser.lowering.ascend.running import Running
from fuser.lowering.ascend.support import TO_BLOCK, reducer_of
from fuser.lowering.ascend.tiles import ONE_ELEMENT, Shape, Tiles, is_scalar

_INSTRUCTIONS = {"sum": "Add", "max": "Max", "min": "Min", "softmax": "Max"}
# Of an operand that is zero, these ignore the sign, or pass it on at most to a zero.
_IGNORE_SIGN = {"exp", "exp2", "abs", "log", "eq", "ne", "lt", "le", "gt", "ge"}
_PASS_SIGN = {"set", "cast", "add", "sub", "mul", "neg", "where", "maximum", "minimum", TO_BLOCK}


class Totals:
    def __init__(self, body: kir.Block, may_lose_nan: Collection[kir.Buffer]) -> None:
        self._may_lose_nan = set(may_lose_nan)
        self._may_be_undefined = {total for total in may_lose_nan if _stays_in_tiles(total, body)}
        self._never_nan: set[kir.Buffer] = set()
        self._magnitudes = _results_of({"abs"}, body)
        self._signed = _sign_of_zero_shows(body)
        self._factors = _lone_products(body)

    def reduce(
        self,
        t: Tiles,
        reducer: str,
        total: kir.Slice,
        operand: kir.Operand,
        running: Running | None = None,
    ) -> list[kir.Slice]:
        """The tile's own result, along the axes on which `total` has stride 0. With `running`, that
        of all the loop's tiles."""
        kept = _kept(total)
        is_done = bool(kept) or len(total.strides) == 1  # once each row is reduced

        def across_rows(name: str, x: kir.Slice) -> kir.Slice:
            return x if is_done else t.on(t.shape.along(0)).reduce_columns(name, x)

        def reduced(name: str, x: kir.Slice) -> kir.Slice:
            if running:
                return running.reduced(t, name, x)
            if kept == [1]:
                return t.reduce_rows(name, x)
            return across_rows(name, t.reduce_columns(name, x))

        terms, name = t.dense(operand), _INSTRUCTIONS[reducer]
        if len(kept) == len(total.strides):
            return [terms]
        if reducer == "sum":
            if terms in self._factors and kept != [1]:
                return [across_rows(name, t.reduce_products(*self._factors[terms]))]
            return [reduced(name, terms)]

        after = (running.after if running else t).on(shape_of_total(t.shape, total))
        is_magnitude = terms.buffer in self._magnitudes
        needs_sign = total.buffer in self._signed and not is_magnitude
        needs_nan = total.buffer not in self._may_be_undefined
        if running and reducer == "softmax":
            (result, *others), needs_nan = running.softmax(t, terms), False
        elif running and reducer == "max" and needs_nan and total.buffer in self._may_lose_nan:
            result, others, needs_nan = running.defined_max(t, terms), [], False
            self._never_nan.add(total.buffer)
        elif is_magnitude and reducer == "max" and needs_nan and kept != [1] and not running:
            result, size = t.reduce_magnitudes(terms)
            return [_nan_with(after, across_rows(name, result), across_rows("Add", size))]
        else:
            result, others = reduced(name, terms), []
        if needs_sign:
            # As integers, -0 and +0 differ, and every float keeps its sign.
            signs = t.emit("fuser::bits_as_number", t.new(F32), terms, t.shape.count)
            result = with_sign_of(after, after.unary("Abs", result), reduced(name, signs))
        if needs_nan:
            size = reduced("Add", terms if is_magnitude else t.unary("Abs", terms))
            result = _nan_with(after, result, size)
        return [result, *others]

    def join(
        self, t: Tiles, reducer: Reducer, totals: Sequence[kir.Slice], results: Sequence[kir.Slice]
    ) -> Sequence[kir.Slice]:
        """The totals so far, with a tile's results."""
        buffer = totals[0].buffer
        if buffer in (self._may_be_undefined | self._never_nan) - self._signed:
            return [t.binary(_INSTRUCTIONS[reducer.name], totals[0], results[0])]

        def apply(op: str, *operands: Any) -> Any:
            return t.select(*operands) if op == "where" else FLOAT_RECIPES[op](t, *operands)

        return reducer.combine(apply, totals, results)


def _nan_with(t: Tiles, result: kir.Slice, witness: kir.Slice) -> kir.Slice:
    return t.select(is_number(t, witness), result, math.nan)


def _kept(total: kir.Slice) -> list[int]:
    return [axis for axis, stride in enumerate(total.strides) if stride is not ZERO]


def shape_of_total(shape: Shape, total: kir.Slice) -> Shape:
    kept = _kept(total)
    if len(kept) == len(total.strides):
        return shape
    return shape.along(kept[0]) if kept else ONE_ELEMENT


def _results_of(ops: Collection[str], body: kir.Block) -> set[kir.Buffer]:
    computed = (s for s in walk(body) if isinstance(s, kir.Compute) and s.op in ops)
    return {buffer for s in computed for buffer in buffers_written(s) if buffer.is_temporary}


def _lone_products(body: kir.Block) -> dict[kir.Slice, list[kir.Slice]]:
    """The two dense factors of each product that is read once."""
    readers = Counter(place.buffer for s in walk(body) for place in slices(sources(s)))
    found = {}
    for statement in walk(body):
        if isinstance(statement, kir.Compute) and statement.op == "mul":
            (product,) = slices([statement.target])
            factors = [f for f in slices(statement.operands) if f.strides == product.strides]
            if len(factors) == 2 and product.buffer.is_temporary and readers[product.buffer] == 1:
                found[product] = factors
    return found


def _stays_in_tiles(total: kir.Buffer, body: kir.Block) -> bool:
    """Whether nothing made of it meets the scalar unit or another core, which need it defined."""
    reached = {total}
    for statement in walk(body):
        on_tile = [p for p in slices(targets(statement)) if p.extents and reducer_of(statement)]
        read = [p for p in slices(sources(statement)) if p.buffer in reached and p not in on_tile]
        reached |= buffers_written(statement) if read else set()
        if any(map(is_scalar, read)) or any(buffer.crosses_threads for buffer in reached):
            return False
    return True


def _sign_of_zero_shows(body: kir.Block) -> set[kir.Buffer]:
    """The buffers in which the sign of a zero may change an output."""
    waiting: list[kir.Buffer] = []
    passed_from: dict[kir.Buffer, set[kir.Buffer]] = {}
    never_minus_zero = _results_of({"abs", "exp", "log"}, body)
    for statement in walk(body):
        op = statement.op if isinstance(statement, kir.Compute) else None
        if op in ("add", "sub") and _first_buffer(statement) in never_minus_zero:
            continue  # +0 stays +0 whichever zero it meets
        is_swap = any(
            p.buffer.crosses_threads for p in slices(sources(statement) + targets(statement))
        )
        if op in _PASS_SIGN or isinstance(statement, kir.Accumulate) or is_swap:
            for buffer in buffers_written(statement):
                passed_from.setdefault(buffer, set()).update(buffers_read(statement))
        elif op not in _IGNORE_SIGN and not isinstance(statement, kir.For | kir.If):
            waiting += buffers_read(statement)
    found = set(waiting)
    while waiting:
        new = passed_from.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def _first_buffer(statement: kir.Statement) -> kir.Buffer | None:
    first = sources(statement)[0]
    return first.buffer if isinstance(first, kir.Slice) else None
