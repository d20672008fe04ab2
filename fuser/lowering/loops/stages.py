"""Stages: the tensors that have loops of their own, with the index of each axis in those loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fuser.ir.algebra.conditions import Condition, equal
from fuser.ir.algebra.facts import Facts
from fuser.ir.algebra.index import ZERO, Index, as_index, substitute
from fuser.ir.fusion.domain import IterDomain, MemoryType, ParallelType, Split, Swizzle
from fuser.ir.fusion.exprs import Matmul, Reduce
from fuser.ir.fusion.lowered import HeldSort
from fuser.ir.fusion.values import Indices, TensorView
from fuser.ir.kernel.nodes import Block, For
from fuser.lowering.loops.swizzle import swizzled_column
from fuser.lowering.loops.symbols import Symbols


@dataclass(frozen=True, slots=True)
class Loop:
    """Loops of equal depth, extent and kind have one variable, so sharing needs no renaming."""

    variable: Index
    extent: Index
    kind: ParallelType


@dataclass(frozen=True, slots=True)
class Read:
    reader: Stage
    producer: Stage
    indices: dict[IterDomain, Index]  # of the producer's loops
    facts: Facts

    def agrees(self, axis: IterDomain) -> bool:
        """Whether the reader wants the element that this very thread or iteration made."""
        wanted, made = self.indices[axis], self.producer.loops[axis].variable
        return wanted is made or self.facts.proves(equal(wanted, made))


@dataclass(eq=False)
class Stage:
    tensors: list[TensorView]  # several for a reduction over a tuple
    memory: MemoryType
    loops: dict[IterDomain, Loop]  # outermost first, without those that run at most once
    index: dict[IterDomain, Index] = field(default_factory=dict)
    # Short `unswitch` loops, for each step of which the body has code of its own.
    written_out: dict[IterDomain, Index] = field(default_factory=dict)
    # Where its stores begin, on the axes whose last turn starts early in order to be whole.
    starts: dict[IterDomain, Index] = field(default_factory=dict)
    guard: Condition = ()
    is_padded: bool = False  # it runs over whole tiles, also where they overhang the tensor
    inside: Condition = ()  # if so, where the tensor is; an operand's tile holds 0 elsewhere
    facts: Facts = field(default_factory=Facts)  # that hold inside the guard
    body: Block = ()
    before: Block = ()  # what runs before the loops of its sweep
    after: Block = ()  # and once its reduction is complete
    trips: Index | None = None  # of the first of those loops, if data ends it early
    reads: list[Read] = field(default_factory=list)
    readers: list[Read] = field(default_factory=list)
    crosses_threads: bool = False  # its readers must wait at a barrier
    path: list[object] = field(default_factory=list)  # a token for each loop that it ended up in

    @property
    def tensor(self) -> TensorView:
        return self.tensors[0]

    @property
    def reduction(self) -> Reduce | Matmul | None:
        expr = self.tensor.definition
        return expr if isinstance(expr, Reduce | Matmul) and expr.swept_axes else None

    @property
    def accumulates(self) -> bool:
        """Whether it is a reduction, a product or a scan."""
        return bool(self.tensor.definition and self.tensor.definition.swept_axes)

    @property
    def sequential(self) -> list[IterDomain]:
        return [axis for axis, loop in self.loops.items() if not loop.kind.is_parallel]

    @property
    def sort(self) -> HeldSort | None:
        return expr if isinstance(expr := self.tensor.definition, HeldSort) else None

    @property
    def sorted_loops(self) -> list[IterDomain]:
        """Those along which it sorts, the most significant first."""
        if not (sort := self.sort):
            return []
        domain = self.tensor.domain
        axes = [domain.root[sort.axis]]
        for number, split in enumerate(domain.transforms_from(axes)):
            assert isinstance(split, Split)
            if split.whole in axes:
                at, is_tile = axes.index(split.whole), sort.is_tiled and not number
                axes[at : at + 1] = [split.inner] if is_tile else split.outputs
        return [axis for axis in axes if axis in self.loops]

    @property
    def sweep_depth(self) -> int:
        """The depth of the outermost loop inside which its reduction or sort is incomplete."""
        axes, sorted_loops = self.sequential, self.sorted_loops
        for depth, axis in enumerate(axes):
            is_lanes = self.loops[axis].kind is ParallelType.vectorize
            if axis.is_reduction or is_lanes or axis in sorted_loops:
                return depth
        return len(axes)

    @property
    def kept(self) -> list[IterDomain]:
        """The loops that index its result."""
        return [axis for axis in self.loops if not axis.is_reduction]

    def steps(self, of_result: bool = False) -> Iterator[dict[IterDomain, Index]]:
        """`index` for each step of the written-out loops, or of those that index its result."""
        axes = [axis for axis in self.written_out if not (of_result and axis.is_reduction)]
        for step in itertools.product(*(range(axis.extent.constant or 0) for axis in axes)):
            values = {self.written_out[a]: as_index(at) for a, at in zip(axes, step, strict=True)}
            yield (
                {a: substitute(at, values) for a, at in self.index.items()} if axes else self.index
            )

    @property
    def swizzle(self) -> Swizzle | None:
        return self.tensor.domain.swizzle if self.memory is MemoryType.shared else None

    @property
    def addressed(self) -> list[IterDomain]:
        """The axes that index its buffer: the kept loops, but a tile for those made from one."""
        if self.swizzle is None:
            own = (a for a in self.tensor.domain.loop if a in self.loops or a in self.written_out)
            return [axis for axis in own if not axis.is_reduction]
        tile = [self.swizzle.row, self.swizzle.column]
        made = {axis for t in self.tensor.domain.transforms_from(tile) for axis in t.outputs}
        return [*(axis for axis in self.kept if axis not in made and axis not in tile), *tile]

    def address(self, index: Mapping[IterDomain, Index], facts: Facts) -> Indices:
        found = [index[axis] for axis in self.addressed]
        if self.swizzle:
            row, column = found[-2:]
            found[-1] = swizzled_column(self.swizzle, row, column, self.tensor.type.size, facts)
        return tuple(found)

    def is_tensorized_at(self, depth: int) -> bool:
        """Whether its body stands for the loops from `depth` inwards."""
        fragments = self.tensor.domain.fragments
        return bool(fragments and fragments.loops[0] in self.sequential[: depth + 1])

    def root_index(
        self, given: Mapping[IterDomain, Index], symbols: Symbols, facts: Facts
    ) -> Indices:
        """Its root index, if the axes in `given` were there instead."""
        domain, index = self.tensor.domain, {**self.index, **given}
        later = domain.transforms_from(given)
        for transform in (t for t in reversed(domain.transforms) if t not in later):
            width = symbols.size(transform.inner.extent)
            if isinstance(transform, Split):
                index[transform.whole] = joined(transform, index, symbols)
            else:
                parts = facts.divmod(index[transform.whole], width)
                index[transform.outer], index[transform.inner] = parts
        return tuple(index[axis] for axis in domain.root)

    def disagreement(self, across_blocks: bool) -> tuple[Read, Loop] | None:
        """A read of what another block, or another thread of the block, made."""
        for axis in self.kept:
            loop = self.loops[axis]
            if loop.kind.is_grid if across_blocks else loop.kind.is_thread:
                for read in self.readers:
                    if not read.agrees(axis):
                        return read, loop
        return None

    def spanned(self) -> list[IterDomain]:
        """The loops that its buffer spans: those inside the last one shared with every reader.

        Threads run at once and so do lanes, so in shared memory each has a place of its own.
        """
        shared = min((_common(self.path, read.reader.path) for read in self.readers), default=0)
        inside = self.sequential[shared:] + [a for a in self.written_out if not a.is_reduction]
        is_shared = self.memory is MemoryType.shared
        if is_shared or not all(axis.is_reduction for axis in self.written_out):
            kinds = {axis: loop.kind for axis, loop in self.loops.items()}
            inside += (axis for axis, kind in kinds.items() if kind is ParallelType.vectorize)
            inside += (axis for axis, kind in kinds.items() if kind.is_thread and is_shared)
        inside += (self.swizzle.row, self.swizzle.column) if self.swizzle else ()
        return [axis for axis in self.addressed if axis in inside]

    def over(self, axes: Sequence[IterDomain], body: Block, keep_vectors: bool = True) -> Block:
        """`body` inside its loops along `axes`."""
        for loop in (self.loops[axis] for axis in reversed(axes)):
            unrolls = loop.kind is ParallelType.vectorize and not keep_vectors
            body = (
                For(
                    loop.variable, loop.extent, ParallelType.unroll if unrolls else loop.kind, body
                ),
            )
        return body

    def loop_indices(
        self, logical: Sequence[Index], symbols: Symbols, facts: Facts
    ) -> dict[IterDomain, Index]:
        """Where the element at `logical` is along each of its axes, and so along its loops."""
        domain = self.tensor.domain
        index = dict(zip(domain.axes, logical, strict=True))
        for transform in domain.transforms_from(domain.axes):
            width = symbols.size(transform.inner.extent)
            if isinstance(transform, Split):
                whole = index[transform.whole] + _lead(transform, index, symbols)
                is_one_part = symbols.facts.non_negative(1 - symbols.size(transform.outer.extent))
                parts = (ZERO, whole) if is_one_part else facts.divmod(whole, width)
                index[transform.outer], index[transform.inner] = parts
            else:
                index[transform.whole] = index[transform.outer] * width + index[transform.inner]
        return index


def _lead(split: Split, index: Mapping[IterDomain, Index], symbols: Symbols) -> Index:
    """How far before its row a peeled split starts, in a form that cancels in the row's offset."""
    if not (split.row and split.starts):
        return ZERO
    start = symbols.size(split.starts.first) + index[split.row] * symbols.size(split.starts.pitch)
    return start - start // split.factor * split.factor


def joined(split: Split, index: Mapping[IterDomain, Index], symbols: Symbols) -> Index:
    whole = index[split.outer] * symbols.size(split.inner.extent) + index[split.inner]
    return whole - _lead(split, index, symbols)


def _common(a: Sequence[object], b: Sequence[object]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((depth for depth, (x, y) in pairs if x is not y), min(len(a), len(b)))
