"""Rows of several tiles, one at a time, with as much kept between the passes as fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fuser.ir.conditions import Compare, Condition, at_most
from fuser.ir.domain import MemoryType, ParallelType
from fuser.ir.exprs import Elementwise
from fuser.ir.fusion import expressions_of
from fuser.ir.index import Index, ceil_div
from fuser.ir.values import TensorView
from fuser.lowering.ascend.tiles import LANES
from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.lowering.schedulers.ascend.tiling import TileSteps
from fuser.lowering.schedulers.paired import in_one_pass, needs_one_pass
from fuser.lowering.schedulers.rows import Rows
from fuser.lowering.schedulers.variant import Copies, Variant

_FEW_TILES = 4
_CHEAP_OPS = {"set", "cast", "neg", "add", "sub", "mul"}
_IN_ONE_PASS = ("max",)  # the vector unit has only the pair of reductions that begins with this


def long_rows(rows: Rows, layout: Condition, suffix: str) -> list[Variant]:
    """With a suffix, the plain variants that take any strides, and empty rows."""
    if suffix:
        kept = [_held(rows, layout, suffix)] if rows.reused else []
        return [*kept, _stream(rows, layout, suffix, ())]
    stream = _stream(rows, (*layout, at_most(1, rows.length)), "", _IN_ONE_PASS)
    if needs_one_pass(rows, _IN_ONE_PASS):
        return [stream]
    is_wider = set(rows.reused_wide) != set(rows.reused_inputs)
    wide = [_wide(rows, layout, "wide", 1)] if is_wider else []
    pair, held = _wide(rows, layout, "pair", 2), _held(rows, layout, "")
    # A pair waits at each swap, which costs more than to do cheap arithmetic again.
    return [*wide, *((pair, held) if _is_costly(rows.reused_wide) else (held, pair)), stream]


def _wide(rows: Rows, layout: Condition, name: str, cores: int) -> Variant:
    """Keeps what is needed again, so that nothing is computed twice."""
    steps, length = TileSteps(rows.fusion, rows.lanes, layout), ceil_div(rows.length, cores)
    steps.need(at_most(cores, CORES), _leaves_room(length * rows.wide_bytes))
    pieces = _Pieces.of(rows, steps, cores)
    # Copies go on during the middle passes only for as many tiles as the queues hold.
    steps.need(at_most(length, pieces.columns * _FEW_TILES * cores))
    return steps.variant(name, lambda copy: pieces.apply(rows, copy, rows.reused_wide), wide=True)


def _held(rows: Rows, layout: Condition, suffix: str) -> Variant:
    """Keeps the inputs, in their own types."""
    steps, held = TileSteps(rows.fusion, rows.lanes, layout), rows.reused_inputs
    steps.need(_leaves_room(rows.length * sum(tensor.type.size for tensor in held)))
    pieces = _Pieces.of(rows, steps)
    return steps.variant("held" + suffix, lambda copy: pieces.apply(rows, copy, held), wide=True)


def _stream(rows: Rows, needs: Condition, suffix: str, paired: Sequence[str]) -> Variant:
    """Reads a row again for each pass."""
    steps = TileSteps(rows.fusion, rows.lanes, needs)
    pieces = _Pieces.of(rows, steps)

    def apply(copy: Copies) -> None:
        pieces.apply(*in_one_pass(rows, copy, paired))

    return steps.variant("stream" + suffix, apply, wide=True)


@dataclass(frozen=True, slots=True)
class _Pieces:
    cores: int  # that share a row
    share: Index  # the rows that they take
    columns: Index

    @staticmethod
    def of(rows: Rows, steps: TileSteps, cores: int = 1) -> _Pieces:
        length = ceil_div(rows.length, cores)
        share = steps.share("core_rows", rows.count, length, sharers=CORES // cores)
        return _Pieces(cores, share, steps.columns(length, share * length, step=LANES))

    def apply(self, rows: Rows, copy: Copies, held: Sequence[TensorView] = ()) -> None:
        tensor = rows.as_matrix(copy).split(-1, self.columns)
        tensor.axis(-1).parallelize(ParallelType.vectorize)
        if rows.kept:
            tensor.split(-3, self.share).axis(-4).parallelize(ParallelType.core)
        if self.cores > 1:  # [core, rows, tiles, cluster, columns]
            tensor.split(-2, self.cores).axis(-2).parallelize(ParallelType.cluster)
        rows.propagate(copy, copy.keep([*held, *rows.statistics], MemoryType.local))


def _leaves_room(held_bytes: Index) -> Compare:
    """Holding a row pays only while nearly a third of the buffer is left for the tiles."""
    return at_most(held_bytes * 24, BUFFER_BYTES * 17)


def _is_costly(rows: Sequence[TensorView]) -> bool:
    """Whether it takes more than a pass an op to compute these again."""
    whole = (e for e in expressions_of(rows) if any(e.result.extents == t.extents for t in rows))
    ops = (expr.op.name for expr in whole if isinstance(expr, Elementwise))
    return not _CHEAP_OPS.issuperset(ops)
