"""A segment as its schedulers see it: axes, and how each tensor in memory lies along them."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass

from fuser.ir.algebra.conditions import Condition, equal, less
from fuser.ir.algebra.index import ONE, ZERO, Index, Role, product, substitute, symbol, total
from fuser.ir.fusion.domain import IterDomain
from fuser.ir.fusion.exprs import Reduce
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.values import Indices, TensorView, tensors_in
from fuser.ir.schedule.axis_map import AxisMap
from fuser.lowering import arguments
from fuser.lowering.cost import SMALL_AXIS, SMALL_BOX, nominal, typical
from fuser.lowering.hardware import Hardware
from fuser.lowering.schedule.reads import Key, Read, Reads, step_along
from fuser.lowering.schedule.summary import Summary, summarise


def memory_axes(tensor: TensorView) -> list[IterDomain]:
    """The axes that take up memory, outermost first."""
    axes, layout = tensor.domain.axes, tensor.layout
    return [
        axes[at]
        for at in layout.order
        if not axes[at].is_broadcast and layout.contiguity[at] is not None
    ]


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    """One index at which a kernel reads or writes global memory."""

    read: Read
    is_input: bool
    unit_stride: Condition  # that the tensor's innermost axis is dense, if it is not declared so
    offset: Index  # under that condition
    dense: Index  # the offset, if the whole tensor is dense
    steps: dict[Key, float]  # along the axes that it varies with, if dense and of nominal size
    bytes: int  # at nominal sizes

    @property
    def tensor(self) -> TensorView:
        return self.read.tensor

    def innermost(self, small: Set[Key]) -> Key | None:
        """The axis along which it is contiguous, but for `small` axes within."""
        near = (key for key, step in self.steps.items() if step <= SMALL_BOX and key not in small)
        return min(near, key=self.steps.__getitem__, default=None)


class Space:
    """An axis is named by its key. Axes of extent 1 are left out everywhere."""

    def __init__(self, fusion: Fusion, hardware: Hardware) -> None:
        self.fusion, self.hardware, self.axes = fusion, hardware, AxisMap(fusion)
        self.axes.line_up_inputs(fusion)
        self._symbols: dict[Key, Index] = {}
        self._keys: dict[Index, Key] = {}
        self._extents: dict[Key, Index] = {}
        self._alike: dict[tuple[Key, Key, bool], bool] = {}

    # Axes

    def symbol(self, key: Key) -> Index:
        if key not in self._symbols:
            self._symbols[key] = symbol(f"axis{len(self._symbols)}", Role.LOOP)
            self._keys[self._symbols[key]] = key
        return self._symbols[key]

    @property
    def ranges(self) -> Condition:
        """Of the symbols so far."""
        return tuple(less(each, self._extents[key]) for key, each in self._symbols.items())

    def key(self, axis: IterDomain) -> Key:
        key = self.axes.key(axis)
        if key not in self._extents:
            self._extents[key] = self.fusion.extents.canonical(axis.extent)
        return key

    def key_of(self, position: Index) -> Key | None:
        """The axis with which it moves, if that is just one."""
        keys = [self._keys[each] for each in position.symbols if each in self._keys]
        return keys[0] if len(keys) == 1 else None

    def keys(self, tensor: TensorView) -> list[Key]:
        """Those of its root, in the order of its memory."""
        return list(self.loops_of(tensor))

    def loops_of(self, copy: TensorView) -> dict[Key, IterDomain]:
        """For a tensor in a copy of the segment, or a cache of one, before it is scheduled."""
        named = root = copy.domain.root
        source = copy
        while not all(map(self.axes.knows, named)):
            if source.definition:
                (source,) = tensors_in(source.definition.operands)
            else:
                source = next(
                    x for x in tensors_in(self.fusion.inputs) if x.number == source.number
                )
            named = source.domain.axes
        layout = source.layout
        order = range(len(root)) if len(root) > copy.ndim else layout.order
        return {self.key(named[at]): root[at] for at in order if root[at].extent is not ONE}

    def size(self, keys: Iterable[Key]) -> Index:
        return product(self._extents[key] for key in keys)

    def swept(self, tensor: TensorView) -> list[Key]:
        places = tensor.definition.swept_axes if tensor.definition else ()
        axes = (tensor.domain.root[at] for at in places)
        return [self.key(axis) for axis in axes if axis.extent is not ONE]

    @functools.cached_property
    def summary(self) -> Summary:
        return summarise(self.fusion, self.axes)

    @functools.cached_property
    def sweeps(self) -> list[TensorView]:
        """The first result of each."""
        return [tensors_in(e.results)[0] for e in self.fusion.expressions() if e.swept_axes]

    @functools.cached_property
    def stages(self) -> list[TensorView]:
        swept = {result for t in self.sweeps if t.definition for result in t.definition.results}
        return [*self.sweeps, *(output for output in self.fusion.outputs if output not in swept)]

    # Reads

    def _position(self, axis: IterDomain) -> Index:
        return ZERO if axis.extent is ONE else self.symbol(self.key(axis))

    @functools.cached_property
    def reads(self) -> Reads:
        return Reads(self.fusion, self._position)

    def may_read(self, tensor: TensorView) -> Iterable[Indices]:
        """For proofs: unlike `reads`, it assumes nothing of a position from data."""
        return Reads(self.fusion, self._position, symbol("picked", Role.LOOP)).of.get(tensor, ())

    def moved(self, tensor: TensorView) -> set[Key]:
        """The axes along which it is read elsewhere than at the reader's own index."""
        return {
            self.key(axis)
            for index in self.reads.of.get(tensor, ())
            for axis, at in zip(tensor.domain.axes, index, strict=True)
            if at is not self._position(axis)
        }

    def is_reread(self, tensor: TensorView) -> bool:
        """Whether two of the indices at which it is read seem to reach the same elements."""
        pairs = itertools.combinations(self.reads.of.get(tensor, ()), 2)
        return any(all(map(self._may_meet, a, b)) for a, b in itertools.islice(pairs, 256))

    def _may_meet(self, a: Index, b: Index) -> bool:
        (a_first, a_step, a_last), (b_first, b_step, b_last) = self._range(a), self._range(b)
        is_in_step = (a_first - b_first) % max(math.gcd(a_step, b_step), 1) == 0
        return is_in_step and max(a_first, b_first) <= min(a_last, b_last)

    def _range(self, position: Index) -> tuple[int, int, int]:
        """The least, the step and the greatest, at nominal sizes."""
        own = [each for each in position.symbols if each in self._keys]
        if any(atom.args and not atom.known_to_host for atom in position.atoms):
            return 0, 1, 1 << 62
        ends = [dict.fromkeys(own, ZERO), {s: self._extents[self._keys[s]] - 1 for s in own}]
        low, high = sorted(typical(substitute(position, end)) for end in ends)
        return low, math.gcd(*(typical(step_along(position, s) or ONE) for s in own)), high

    # Memory

    @functools.cached_property
    def accesses(self) -> list[Access]:
        reads, fusion = self.reads, self.fusion
        inputs = (x for x in tensors_in(fusion.inputs) if not x.is_cpu)
        loads = [self._access(read, True) for x in inputs for read in reads.of.get(x, {}).values()]
        stores = (Read(y, tuple(map(self._position, y.domain.axes))) for y in fusion.outputs)
        return [*loads, *(self._access(store, False) for store in stores)]

    def _access(self, read: Read, is_input: bool) -> Access:
        tensor = read.tensor
        last = [tensor.domain.axes.index(axis) for axis in memory_axes(tensor)[-1:]]
        free = [arguments.declared_strides(tensor)[at] for at in last]
        unit = tuple(equal(stride, 1) for stride in free if stride.role is Role.STRIDE)
        anywhere = _offset(read.index, arguments.declared_strides(tensor))
        if window := tensor.window:
            anywhere += window.offset
            if chosen := window.indexed:
                at = chosen.in_memory(self.reads.chosen[tensor], self.fusion.extents.canonical)
                anywhere += _offset(at, chosen.strides)
        offset = dense = arguments.known(anywhere, unit)
        if is_dense := arguments.is_dense(tensor):
            dense = arguments.known(anywhere, is_dense)
        steps = {
            self._keys[each]: abs(typical(step)) if (step := step_along(dense, each)) else math.inf
            for each in sorted(dense.symbols & self._keys.keys(), key=lambda each: each.key)
        }
        size = math.prod(nominal(self._extents[key]) for key in steps) * tensor.type.size
        return Access(read, is_input, unit, offset, dense, steps, size)

    @functools.cached_property
    def axes_of_the_largest(self) -> Set[Key]:
        """Those along which the largest access varies."""
        if self.hardware.is_batch_invariant:  # which is the largest depends on the batch
            return {key for access in self.accesses for key in access.steps}
        return max(self.accesses, key=lambda access: access.bytes).steps.keys()

    def contiguous(self, keys: Collection[Key], small: Set[Key] = frozenset()) -> Key | None:
        """Of `keys`, the axis along which most bytes are contiguous."""
        votes: Counter[Key] = Counter()
        for access in self.accesses:
            if (key := access.innermost(small)) in keys:
                votes[key] += access.bytes
        return max(votes, key=votes.__getitem__, default=None)

    def in_order(self, keys: Sequence[Key], last: Key | None) -> list[Key]:
        """As they lie in the largest tensor that is contiguous along `last`."""
        along = [a for a in self.accesses if a.steps.get(last, math.inf) <= SMALL_BOX]
        steps = max(along, key=lambda access: access.bytes).steps if along else {}
        if not all(steps.get(key, math.inf) < math.inf for key in keys):
            steps = {}
        return sorted(keys, key=lambda key: (key == last, -steps.get(key, 0)))

    # Runs: neighbouring axes that all tensors treat as one

    def runs(self, keys: Sequence[Key], if_dense: bool = False) -> list[list[Key]]:
        found: list[list[Key]] = []
        for key in keys:
            if found and self._are_alike(found[-1][-1], key, if_dense):
                found[-1].append(key)
            else:
                found.append([key])
        return found

    def _are_alike(self, outer: Key, inner: Key, if_dense: bool) -> bool:
        if (question := (outer, inner, if_dense)) not in self._alike:
            groups = (keys for t in self.stages for keys in (self.keys(t), self.swept(t)))
            offsets = (access.dense if if_dense else access.offset for access in self.accesses)
            indices = (*offsets, *self.reads.bounds, *self.reads.positions)
            self._alike[question] = all(
                (outer in keys) == (inner in keys) for keys in groups
            ) and all(self.merges(index, outer, inner) for index in indices)
        return self._alike[question]

    def merges(self, index: Index, outer: Key, inner: Key) -> bool:
        """Whether in `index` a step along `outer` is all the steps along `inner`."""
        a, b = self.symbol(outer), self.symbol(inner)
        if index.symbols.isdisjoint((a, b)):
            return True
        return substitute(index, {a: a + 1}) is substitute(index, {b: b + self._extents[inner]})

    def has_stage_axes(self, tensor: TensorView, small: Set[Key]) -> bool:
        own = set(self.keys(tensor)) - small
        return any(own == set(self.keys(stage)) - small for stage in self.stages)

    @functools.cached_property
    def small(self) -> frozenset[Key]:
        """Short constant axes, such as that of a pair, that can stay within a thread or a tile."""
        short: set[Key] = set()
        refused: set[Key] = set()
        swept = {key for sweep in self.sweeps for key in self.swept(sweep)}
        for stage in self.stages:
            keys, box = self.keys(stage), 1
            if not any((self._extents[key].constant or math.inf) <= SMALL_AXIS for key in keys):
                continue
            runs = self.runs(keys)
            sizes = [self.size(run).constant or math.inf for run in runs]
            for run, size in zip(runs[::-1], sizes[::-1], strict=True):
                is_beside_long = max(sizes) > SMALL_AXIS
                if self.hardware.is_batch_invariant and run[-1] in swept:
                    is_beside_long = True  # as it would be in a larger batch
                fits = is_beside_long and size <= SMALL_AXIS and box * size <= SMALL_BOX
                if fits and not self._fills_vectors(run):
                    short.update(run)
                    box *= int(size)
                else:
                    refused.update(run)
        # Such an axis of a tensor between the stages, which only views read.
        in_stages = {key for stage in self.stages for key in self.keys(stage)}
        for tensor in self.reads.of:
            own = (key for key in self.keys(tensor) if key not in in_stages)
            short.update(
                key for key in own if (self._extents[key].constant or math.inf) <= SMALL_AXIS
            )
        in_order = (self.swept(t) for t in self.sweeps if type(t.definition) is not Reduce)
        return frozenset(short.difference(refused, *in_order))

    @functools.cached_property
    def small_in_bulk(self) -> frozenset[Key]:
        """The small axes of large tensors. The rest hold a few parameters or statistics."""
        if not self.small or self.hardware.is_batch_invariant:  # what is large depends on the batch
            return self.small
        counts = {
            tensor: nominal(self.size(key for key in self.keys(tensor) if key not in self.small))
            for tensor in (*self.stages, *self.reads.of)
        }
        most = max(counts.values())
        large = (tensor for tensor, count in counts.items() if count * 10 >= most)
        return self.small.intersection(k for t in large for k in self.keys(t))

    def _fills_vectors(self, run: Sequence[Key]) -> bool:
        """Whether it can be the lanes, as eight 16-bit numbers in a row can."""
        largest = max(self.accesses, key=lambda access: access.bytes)
        size = (self.size(run).constant or 0) * largest.tensor.type.size
        is_pieced = any(self.symbol(run[-1]) in bound.symbols for bound in self.reads.bounds)
        is_whole = largest.steps.get(run[-1]) == 1 and size % self.hardware.vectors.least_bytes == 0
        is_moved = any(not self.moved(tensor).isdisjoint(run) for tensor in self.reads.of)
        return is_whole and not is_pieced and not is_moved


def _offset(index: Indices, strides: Sequence[Index]) -> Index:
    return total(position * stride for position, stride in zip(index, strides, strict=True))
