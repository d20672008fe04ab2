"""Lowers a product's kernel: a loop of calls of CATLASS on the cube cores, beside the epilogue.

The common passes lower the epilogue, to which the sums are an input. On Atlas A2 a cube core
reaches its vector cores only through global memory, so each has two tiles of workspace, and fills
one while they read the other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from fuser.errors import ScheduleError
from fuser.ir.conditions import at_most, equal, less
from fuser.ir.domain import ParallelType, TensorDomain
from fuser.ir.dtypes import DataType
from fuser.ir.exprs import Elementwise, Matmul
from fuser.ir.index import ONE, ZERO, Index, ceil_div, minimum, total
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.traverse import guarded, rewrite
from fuser.ir.ops import OPS
from fuser.ir.values import TensorView
from fuser.lowering import arguments
from fuser.lowering.context import Context
from fuser.lowering.gpu_lower import AfterPass, Pass, passes_for, run_passes
from fuser.lowering.hardware import WORKSPACE_ALIGNMENT
from fuser.lowering.passes.predicate import predicate
from fuser.lowering.schedulers.product import Product, find_product

TILE_ROWS, TILE_COLUMNS = 128, 256  # at most, as in fuser_cube.h
_SLOTS = 2
_CORE = kir.LAUNCH_INDEX[ParallelType.core]


@dataclass(frozen=True, slots=True)
class Tiling:
    """Axes are positions in the product's root, and sizes are in the host's symbols."""

    batch: Sequence[int]
    rows: Sequence[int]  # merged
    column: int
    counts: Sequence[Index]  # of tiles along each batch axis, the rows and the columns
    half: Index  # of a tile's rows
    width: Index
    cubes: Index
    is_bare: bool  # there is no epilogue, and the cube writes the output


def stored_sums(product: Product) -> TensorView:
    """What the cube writes. On the way it can round f32 to a 16-bit float, and nothing else."""
    can_round = product.total.type is DataType.Float and product.rounded.type.is_float
    return product.rounded if can_round else product.total


def lower_product(
    tiling: Tiling,
    along_k: Sequence[bool],
    height: Index,
    kernel: kir.Kernel,
    context: Context,
    after_pass: AfterPass | None,
) -> kir.Kernel:
    """Without `along_k`, which says how each operand lies, K is 0 and no cube core runs.

    `height` is the rows that a vector core works on at once.
    """
    if not any(isinstance(expr, Matmul) for expr in context.fusion.expressions()):
        return run_passes(kernel, context, after_pass)  # it copies an operand or an output
    lowering, passes = _Lowering(tiling, along_k, height, context), passes_for("ascendc")

    def after(name: str) -> int:
        return [each.name for each in passes].index(name) + 1

    if tiling.is_bare:
        passes[1 : after("synchronise_pipes")] = [Pass(lowering.use_cubes)]
    else:
        passes.insert(1, Pass(lowering.detach_epilogue))
        passes.insert(after("build_loops"), Pass(lowering.read_sums))
        if along_k:
            passes[after("predicate") - 1] = Pass(lowering.predicate)
            passes.insert(after("synchronise_pipes"), Pass(lowering.use_cubes))
    return run_passes(kernel, context, after_pass, passes)


class _Lowering:
    def __init__(
        self, tiling: Tiling, along_k: Sequence[bool], height: Index, context: Context
    ) -> None:
        self._tiling, self._along_k, self._height, self._context = tiling, along_k, height, context
        self._product = find_product(context.fusion)
        self._stored = stored_sums(self._product)
        self._sums = TensorView(
            context.fusion, self._stored.type, TensorDomain.of(self._stored.extents)
        )
        self._sums.name = "sums"
        self._slots = kir.Buffer(
            "sums", self._sums.type, kir.Space.GLOBAL, None, WORKSPACE_ALIGNMENT
        )
        self._round = ZERO  # of the epilogue

    def _size(self, value: Index) -> Index:
        for symbol in sorted(value.symbols, key=lambda symbol: symbol.key):
            self._context.field_for(symbol, symbol.name)
        return self._context.size(value)

    def _in_slot(self, round_: Index, core: Index) -> Index:
        """Where the half of a tile begins that the vector core `core` reads."""
        half, width, cubes = self._tiling.half, self._tiling.width, self._tiling.cubes
        return (round_ % _SLOTS * self._size(2 * cubes) + core) * self._size(half * width)

    def detach_epilogue(self, kernel: kir.Kernel, context: Context) -> kir.Kernel:
        self._stored.definition = Elementwise((self._sums,), (self._stored,), OPS["set"])
        self._stored.is_stored = False
        return kernel

    def read_sums(self, kernel: kir.Kernel, context: Context) -> kir.Kernel:
        """All outputs have the same loops, and each reads the sum at its own place."""
        stages = (context.stages[output] for output in context.fusion.outputs)
        loops = {tuple(s.index[axis] for axis in s.tensor.domain.loop[-5:]) for s in stages}
        if len(loops) > 1:
            raise ScheduleError("the outputs of the product's epilogue do not share their loops")
        self._round, core, part, row, column = loops.pop()
        row += part * self._size(self._height)
        offset = self._in_slot(self._round, core) + row * self._size(self._tiling.width) + column

        def read(statement: kir.Statement) -> Iterator[kir.Statement]:
            match statement:
                case kir.Copy(target, kir.Element(tensor)) if tensor is self._sums:
                    if self._along_k:
                        yield kir.Copy(target, kir.Slice(self._slots, offset))
                    else:
                        yield kir.Compute("set", target, (kir.Constant(0, tensor.type),))
                case _:
                    yield statement

        return replace(kernel, body=rewrite(kernel.body, read))

    def _in_rounds(self, block: kir.Block, change: Callable[[kir.Block], kir.Block]) -> kir.Block:
        """Changes the body of the loop over rounds, which a single round lacks."""
        if self._round is ZERO:
            return change(block)
        (at,) = (
            at for at, s in enumerate(block) if isinstance(s, kir.For) and s.variable is self._round
        )
        loop = block[at]
        assert isinstance(loop, kir.For)
        return (*block[:at], replace(loop, body=change(loop.body)), *block[at + 1 :])

    def predicate(self, kernel: kir.Kernel, context: Context) -> kir.Kernel:
        """No guard leaves a round, or it would come between a core and its flags."""

        def within(body: kir.Block) -> kir.Block:
            return predicate(replace(kernel, body=body), context).body

        return replace(kernel, body=self._in_rounds(kernel.body, within))

    def _between_flags(self, body: kir.Block) -> kir.Block:
        return (_flag("await_sums", self._round), *body, _flag("sums_read", self._round))

    def use_cubes(self, kernel: kir.Kernel, context: Context) -> kir.Kernel:
        """Every core runs every round, with or without a tile, so that the flags pair."""
        tiling, round_ = self._tiling, context.variable("round")
        tiles = math.prod(tiling.counts, start=ONE)
        rounds, cubes = self._size(ceil_div(tiles, tiling.cubes)), self._size(tiling.cubes)
        tile = round_ * cubes + (_CORE if tiling.is_bare else _CORE // 2)
        call = self._multiply(tile, round_)
        work = guarded((less(tile, self._size(tiles)),), [call])
        layouts = (
            "RowMajor" if along_k != bool(position) else "ColumnMajor"
            for position, along_k in enumerate(self._along_k)
        )
        types = (kir.Slice(place.buffer) for place in (call.reads[0], *call.writes))
        start = kir.Instruction("cube", (*types, *layouts))
        if tiling.is_bare:
            body = (start, kir.For(round_, rounds, ParallelType.serial, work))
            return replace(kernel, task=kir.Task.CUBE, launch={ParallelType.core: cubes}, body=body)

        if self._round is ZERO:  # the epilogue has no loop, and waits once even without a tile
            rounds = ONE
        reuse = kir.If((at_most(_SLOTS, round_),), (_flag("await_slot", round_),))
        slot, slots = context.variable("slot"), minimum(rounds, _SLOTS)
        on_cube = (
            start,
            kir.For(
                round_, rounds, ParallelType.serial, (reuse, *work, _flag("sums_written", round_))
            ),
            kir.For(slot, slots, ParallelType.serial, (_flag("await_slot", slot),)),
        )
        room = context.on_host(slots) * tiling.cubes * 2 * tiling.half * tiling.width
        return replace(
            kernel,
            task=kir.Task.MIXED,
            scratch={**kernel.scratch, self._slots: room},
            body=(
                kir.If((equal(_CORE % 2, 0),), on_cube),
                kir.If((), self._in_rounds(kernel.body, self._between_flags)),
            ),
        )

    def _multiply(self, tile: Index, round_: Index) -> kir.Instruction:
        tiling, product, size = self._tiling, self._product, self._size
        position: list[Index] = []
        for count in reversed(tiling.counts[1:]):
            position.insert(0, tile % size(count))
            tile //= size(count)
        *batch, down, across = tile, *position
        top, left = down * size(2 * tiling.half), across * size(tiling.width)
        row, column, inner = tiling.rows[-1], tiling.column, product.axes.inner
        first = dict(zip((*tiling.batch, row, column), (*batch, top, left), strict=True))
        extents = {
            row: minimum(size(2 * tiling.half), size(product.size(tiling.rows)) - top),
            column: minimum(size(tiling.width), size(product.size([column])) - left),
            inner: size(product.size([inner])),
        }

        def block(
            tensor: TensorView, offset: Index, strides: Sequence[Index], axes: Sequence[int]
        ) -> kir.Slice:
            """The second of `axes` is contiguous. Only an axis of extent 1 has the stride 0."""
            offset = size(offset) + total(at * size(strides[axis]) for axis, at in first.items())
            leading = ONE if strides[axes[0]] is ZERO else size(strides[axes[0]])
            shape = tuple(extents[axis] for axis in axes)
            return kir.Slice(self._context.buffers[tensor], offset, shape, (leading, ONE))

        a, b = (
            block(x.source, x.offset, x.strides, (own, inner) if along_k else (inner, own))
            for x, own, along_k in zip(product.matrices, (row, column), self._along_k, strict=True)
        )
        if tiling.is_bare:
            (output,) = self._context.fusion.outputs
            c = block(output, ZERO, arguments.declared_strides(output), (row, column))
        else:
            shape, strides = (extents[row], extents[column]), (size(tiling.width), ONE)
            c = kir.Slice(self._slots, self._in_slot(round_, _CORE), shape, strides)
        matrices = (each for place in (c, a, b) for each in (place, place.strides[0]))
        return kir.Instruction("cube.multiply", (*matrices, *extents.values()), (a, b), (c,))


def _flag(name: str, round_: Index) -> kir.Instruction:
    return kir.Instruction(f"fuser::{name}", (round_ % _SLOTS,))
