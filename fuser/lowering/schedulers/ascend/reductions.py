"""Reductions and normalisations. Short rows go many to a tile, and cores share the reduced axis
when the kept one cannot keep them busy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuser.ir.conditions import Condition, at_most, less
from fuser.ir.domain import MemoryType, ParallelType
from fuser.ir.fusion import Fusion
from fuser.ir.index import ONE, Index, as_index, maximum, minimum
from fuser.ir.values import TensorView
from fuser.lowering import arguments
from fuser.lowering.hardware import CORES, Hardware
from fuser.lowering.schedulers.ascend.long_rows import long_rows
from fuser.lowering.schedulers.ascend.tiling import TileSteps
from fuser.lowering.schedulers.partials import finish_later
from fuser.lowering.schedulers.rows import Rows, find_rows
from fuser.lowering.schedulers.variant import Copies, Declined, Variant

_LONG_ROW = 16384  # elements; a shorter row is never worth a second launch
_COLUMN_STEP = 256  # elements: cores meet on 512-byte boundaries
_PARTIALS = 64  # a tile of partial results; one for each core fits
_STRIP = 128  # columns of partial results for one core to add up
_ROWS_FOR_A_TREE = 16  # fewer rows a tile leave the vector unit with short instructions


def reduction_tiles(fusion: Fusion, hardware: Hardware) -> list[Variant] | Declined:
    rows = find_rows(fusion)
    if isinstance(rows, Declined):
        return rows
    layout = rows.lanes.unit_strides()
    if len(rows.reduced if rows.is_inner else rows.kept) > 1:
        layout = tuple(c for tensor in rows.lanes.tensors for c in arguments.is_dense(tensor))
    variants, (rows, outer) = [], _with_adjacent_columns(rows)
    for tiling in (_Tiling(rows, outer, layout, ""), _Tiling(rows, outer, (), "_strided")):
        if outer:
            variants.append(tiling.in_runs() if rows.is_inner else tiling.batches())
        if outer and rows.is_inner:
            continue
        if not rows.is_inner:
            variants += [tiling.columns(splits=True), tiling.columns(splits=False)]
        else:
            variants += [tiling.split(), tiling.whole_rows()]
            variants += long_rows(rows, tiling.layout, tiling.suffix)
    return variants


def _with_adjacent_columns(rows: Rows) -> tuple[Rows, list[int]]:
    """A tile's columns must be one run of memory. Axes that others part from it stay outside."""
    along, across = (rows.reduced, rows.kept) if rows.is_inner else (rows.kept, rows.reduced)
    outer = [a for a in along if any(min(a, along[-1]) < b < max(a, along[-1]) for b in across)]
    run = [at for at in along if at not in outer]
    return replace(rows, reduced=run) if rows.is_inner else replace(rows, kept=run), outer


def _bind(tensor: TensorView) -> None:
    tensor.axis(-6).parallelize(ParallelType.core)
    tensor.axis(-2).parallelize(ParallelType.vectorize)
    tensor.axis(-1).parallelize(ParallelType.vectorize)


@dataclass(frozen=True, slots=True)
class _Tiling:
    rows: Rows
    outer: list[int]  # axes of the reduction that are in neither group of `rows`
    layout: Condition
    suffix: str

    def _steps(self) -> TileSteps:
        return TileSteps(self.rows.fusion, self.rows.lanes, self.layout)

    def _finish(self, copy: Copies, held: Sequence[TensorView] = ()) -> list[TensorView]:
        kept = copy.keep([*held, *self.rows.statistics], MemoryType.local)
        self.rows.propagate(copy, kept)
        return kept

    def whole_rows(self) -> Variant:
        rows, steps = self.rows, self._steps()
        columns = steps.whole_rows(rows.length)
        share = steps.share("core_rows", rows.count, columns)
        height = steps.rows(share, columns) if rows.kept else share

        def apply(copy: Copies) -> None:
            tensor = rows.as_matrix(copy).split(-1, columns)
            tensor.axis(-1).parallelize(ParallelType.vectorize)
            if rows.kept:
                tensor.split(-3, share).split(-3, height)  # [core, tiles, rows, 1, columns]
                tensor.axis(-5).parallelize(ParallelType.core)
                tensor.axis(-3).parallelize(ParallelType.vectorize)
            self._finish(copy, rows.reused)

        return steps.variant("rows" + self.suffix, apply, wide=True)

    def split(self) -> Variant:
        rows, steps = self.rows, self._steps()
        steps.need(less(rows.count, CORES), less(_LONG_ROW, rows.length))
        share = steps.share("core_columns", rows.length, rows.count, _COLUMN_STEP)
        columns = steps.columns(share, share * rows.count)

        def apply(copy: Copies) -> None:
            tensor = rows.as_matrix(copy).split(-1, share).split(-1, columns)
            tensor.axis(-3).parallelize(ParallelType.core)  # [row, core, tiles, columns]
            tensor.axis(-1).parallelize(ParallelType.vectorize)
            self._finish(copy)
            for total in map(copy, rows.reductions):
                finish_later(total, as_index(_PARTIALS), ParallelType.vectorize)

        return steps.variant("split" + self.suffix, apply, wide=True)

    def _outer_size(self) -> Index:
        return replace(self.rows, kept=self.outer).count

    def _as_stack(self, copy: Copies) -> TensorView:
        """The loops [..., outer, kept, reduced]."""
        tensor = copy(self.rows.reductions[0])
        order = [*self.outer, *self.rows.kept, *self.rows.reduced]
        tensor.reorder({at: place - len(order) for place, at in enumerate(order)})
        for last, group in enumerate((self.rows.reduced, self.rows.kept, self.outer), 1):
            for _ in group[1:]:
                tensor.merge(-last - 1, -last)
        return tensor

    def in_runs(self) -> Variant:
        """A row is many runs of memory, as a channel of NCHW is."""
        rows, steps = self.rows, self._steps()
        length = rows.length * self._outer_size()
        share = steps.share("core_rows", rows.count, length)
        columns = steps.columns(rows.length, share * length)
        height = steps.rows(share, columns, share * length)

        def apply(copy: Copies) -> None:
            tensor = self._as_stack(copy).split(-1, columns).split(-3, share).split(-3, height)
            tensor.reorder({-6: -4, -3: -2})  # [core, tiles, runs, tiles, rows, columns]
            _bind(tensor)
            self._finish(copy)

        return steps.variant("runs" + self.suffix, apply, wide=True)

    def batches(self) -> Variant:
        """Many matrices, each reduced across its rows by one core."""
        rows, steps, count = self.rows, self._steps(), self._outer_size()
        steps.need(at_most(CORES, count * 2))
        share = steps.share("core_batches", count, rows.count * rows.length)
        work = share * rows.count * rows.length
        columns = steps.columns(
            rows.count, work, minimum(maximum(rows.length, 1), _ROWS_FOR_A_TREE)
        )
        height = steps.rows(rows.length, columns, work)

        def apply(copy: Copies) -> None:
            tensor = self._as_stack(copy).split(-1, height).split(-3, columns).split(-5, share)
            _bind(tensor.reorder({-3: -1}))  # [core, batches, tiles, tiles, rows, columns]
            self._finish(copy)

        return steps.variant("batches" + self.suffix, apply, wide=True)

    def columns(self, splits: bool) -> Variant:
        """The kept axis is the contiguous one, so here a tile's rows are what is reduced."""
        rows, steps = self.rows, self._steps()
        width, depth = rows.count, rows.length
        if splits:
            # Narrow strips copy badly, and with many rows the partial results hardly count.
            widest = minimum(maximum(depth * 16, CORES * _COLUMN_STEP), CORES * _COLUMN_STEP * 4)
            steps.need(less(width, widest), at_most(CORES * 4, depth))
            depth = share = steps.share("core_rows", depth, width)
        else:
            width = share = steps.share("core_columns", width, depth, _COLUMN_STEP // 8)
        columns = steps.columns(width, width * depth, minimum(maximum(depth, 1), _ROWS_FOR_A_TREE))
        height = steps.rows(depth, columns)

        def apply(copy: Copies) -> None:
            tensor = rows.as_matrix(copy)  # [columns, rows]
            if splits:
                tensor.split(-1, share).split(-1, height).axis(-3).parallelize(ParallelType.core)
                tensor.split(-4, columns).reorder({-4: -1})  # [tiles, core, tiles, rows, columns]
            else:
                tensor.split(-2, share).split(-1, height).axis(-4).parallelize(ParallelType.core)
                tensor.split(-3, columns).reorder({-3: -1})  # [core, tiles, tiles, rows, columns]
            tensor.axis(-2).parallelize(ParallelType.vectorize)
            tensor.axis(-1).parallelize(ParallelType.vectorize)
            held = self._finish(copy)
            if splits:
                self._add_up_columns(copy, held, height)

        return steps.variant(("split" if splits else "columns") + self.suffix, apply, wide=True)

    def _add_up_columns(self, copy: Copies, held: Sequence[TensorView], height: Index) -> None:
        """The second launch. If it only gives totals, each core takes a strip of the columns."""
        totals, outputs = (list(map(copy, ts)) for ts in (self.rows.reductions, self.rows.outputs))
        only_totals = not self.rows.reused_inputs and not any(
            ParallelType.core in output.domain.parallel.values()
            for output in outputs
            if output not in totals
        )
        for total in totals:
            finish_later(total, height, ParallelType.vectorize)
        for tensor in dict.fromkeys([*totals, *held, *outputs]) if only_totals else ():
            first = next(at for at, axis in enumerate(tensor.domain.loop) if axis.extent is not ONE)
            tensor.axis(-1).parallelize(ParallelType.serial)
            tensor.split(-1, _STRIP).reorder({-2: first + 1}).merge(first, first + 1)
            tensor.axis(first).parallelize(ParallelType.core)
            tensor.axis(-1).parallelize(ParallelType.vectorize)
        if only_totals:
            totals[0].fusion.sched.inline_most()
