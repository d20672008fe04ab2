"""How a stage that scans keeps its running totals.

The loops of the scanned axis run in order. At most one is bound to threads: each thread then scans
the loops inside it, the threads exchange their totals, and a carry crosses the loops outside it.
"""

from __future__ import annotations

from collections.abc import Sequence

from fuser.errors import ScheduleError
from fuser.ir.algebra.index import ONE, ZERO
from fuser.ir.fusion.domain import IterDomain, ParallelType, Split
from fuser.ir.fusion.exprs import Scan
from fuser.ir.fusion.values import TensorView
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.traverse import guarded
from fuser.lowering.loops.stages import Stage
from fuser.lowering.loops.symbols import Symbols


def scanned_loops(tensor: TensorView) -> list[IterDomain]:
    """The loops that the scanned axis became, the most significant first; none without a scan."""
    expr, domain = tensor.definition, tensor.domain
    if not isinstance(expr, Scan):
        return []

    def refuse(problem: str) -> ScheduleError:
        return ScheduleError(f"{tensor.label}{domain}: the scanned axis {problem}")

    loops = [domain.root[expr.axis]]
    for transform in domain.transforms:
        if isinstance(transform, Split) and transform.whole in loops:
            at = loops.index(transform.whole)
            loops[at : at + 1] = transform.outputs
        elif not set(transform.inputs).isdisjoint(loops):
            raise refuse("is merged; only split or peel it")
    kinds = [domain.parallel_type(axis) for axis in loops]
    if any(kind.is_grid for kind in kinds) or sum(kind.is_thread for kind in kinds) > 1:
        raise refuse("may have one loop on threads and none on blocks")
    serial = [axis for axis, kind in zip(loops, kinds, strict=True) if not kind.is_parallel]
    if serial != [axis for axis in domain.loop if axis in serial]:
        raise refuse("has its loops out of order; keep the outer part of each split outside")
    return loops


class Scanner:
    """Depths count the stage's sequential loops, as `build_loops` does."""

    def __init__(self, stage: Stage, expr: Scan, symbols: Symbols) -> None:
        self._stage, self._reducer, self._symbols = stage, expr.reducer, symbols
        self._loops = [axis for axis in scanned_loops(stage.tensor) if axis in stage.loops]
        threaded = [axis for axis in self._loops if stage.loops[axis].kind.is_thread]
        self._threads = stage.loops[threaded[0]].kind if threaded else None
        inside = self._loops[self._loops.index(threaded[0]) :] if threaded else self._loops
        self._carry_depth, self._run_depth = self._depth(self._loops), self._depth(inside)
        self.run = self._total("run", self._run_depth)
        self._carry = self._total("carry", self._carry_depth)

    @property
    def has_one_loop(self) -> bool:
        return len(self._loops) == 1

    def is_incomplete_at(self, depth: int) -> bool:
        """Whether its elements still lack the totals of other threads."""
        return self._threads is not None and depth >= self._run_depth

    def _depth(self, loops: Sequence[IterDomain]) -> int:
        axes, kinds = self._stage.sequential, self._stage.loops
        is_inside = (axis in loops or kinds[axis].kind is ParallelType.vectorize for axis in axes)
        return next((depth for depth, inside in enumerate(is_inside) if inside), len(axes))

    def _others(self, depth: int) -> list[IterDomain]:
        return [axis for axis in self._stage.sequential[depth:] if axis not in self._loops]

    def _total(self, role: str, depth: int) -> kir.Slice:
        """One for each iteration of the other loops inside `depth`."""
        offset, size, others = ZERO, ONE, self._others(depth)
        for axis in reversed(others):
            loop = self._stage.loops[axis]
            offset += loop.variable * size
            size *= self._symbols.row_pitch(loop.extent) if axis is others[-1] else loop.extent
        tensor = self._stage.tensor
        return kir.Slice(
            kir.Buffer(f"{tensor.label}_{role}", tensor.type, size=size if others else None), offset
        )

    def _fold(self, target: kir.Place, a: kir.Operand, b: kir.Operand) -> kir.Compute:
        (op,) = self._reducer.combine(lambda op, *_: op, [a], [b])
        return kir.Compute(op, target, (a, b))

    def step(self, element: kir.Element, value: kir.Operand) -> kir.Block:
        return self._fold(self.run, self.run, value), kir.Compute("set", element, (self.run,))

    def start(self, depth: int) -> kir.Block:
        dtype = self.run.dtype
        identity = kir.Constant(self._reducer.identity(dtype)[0], dtype)
        totals = [(self.run, self._run_depth)]
        if self._threads:
            totals.insert(0, (self._carry, self._carry_depth))
        return tuple(
            statement
            for total, at in totals
            if at == depth
            for statement in self._stage.over(
                self._others(depth), (kir.Compute("set", total, (identity,)),)
            )
        )

    def finish(self, depth: int, element: kir.Element) -> kir.Block:
        if self._threads is None or depth != self._run_depth:
            return ()
        stage, before = self._stage, self._total("before", depth)
        exchange = (
            kir.ThreadReduce(self._reducer, (self.run, before), self._threads, scans=True),
            self._fold(before, self._carry, before),
            self._fold(self._carry, self._carry, self.run),
        )
        shift = guarded(stage.guard, [self._fold(element, before, element)])
        return stage.over(self._others(depth), exchange, keep_vectors=False) + stage.over(
            stage.sequential[depth:], shift, keep_vectors=False
        )
