"""The statements that compute one element of a stage.

Indexing is composition: what is not stored is computed on demand, once for each index.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fuser.errors import ScheduleError
from fuser.ir.algebra.conditions import Condition, all_of, at_most, is_impossible, less
from fuser.ir.algebra.facts import Facts
from fuser.ir.algebra.index import ZERO, Index, split_linear
from fuser.ir.dtypes import DataType
from fuser.ir.fusion.domain import IterDomain, MemoryType, ParallelType
from fuser.ir.fusion.exprs import (
    Cat,
    Elementwise,
    Gather,
    Iota,
    Matmul,
    RandomBits,
    Reduce,
    Resize,
    Scan,
)
from fuser.ir.fusion.graph import MAX_EXPRESSIONS
from fuser.ir.fusion.lowered import HeldSort, Limited, Merge, Put, Ragged
from fuser.ir.fusion.values import Expr, Indices, Scalar, TensorView, Value, tensors_in
from fuser.ir.kernel import nodes as kir
from fuser.ir.kernel.nodes import temporary
from fuser.ir.kernel.traverse import symbols_of
from fuser.lowering.hardware import BUFFER_BYTES
from fuser.lowering.loops.context import Context
from fuser.lowering.loops.library import LibraryProduct
from fuser.lowering.loops.limits import limit_loops
from fuser.lowering.loops.scans import Scanner
from fuser.lowering.loops.stages import Read, Stage

# A value, its index, and when that index is valid: inside a pad, a cat or a gather it may not be.
Demand = tuple[Value, Indices, Condition]

_NEVER = (less(0, 0),)


def evaluate_stage(stage: Stage, context: Context) -> kir.Block:
    """Also notes in `stage.reads` which elements of other stages it takes."""
    evaluator = _Evaluator(stage, context)
    if stage.tensor.domain.fragments:
        if context.target.tensorize is None:
            raise ScheduleError(
                f"{stage.tensor.label}{stage.tensor.domain} is tensorized: "
                f"the target {context.hardware.target} has no such tensor cores"
            )
        return context.target.tensorize(stage, evaluator.locate, context)
    if isinstance(stage.reduction, Ragged):
        _limit_terms(stage, stage.reduction, context)
    limit_loops(stage, context)
    for index in stage.steps():
        _evaluate_step(stage, index, evaluator, context)
    return tuple(evaluator.statements)


def _limit_terms(stage: Stage, reduction: Ragged, context: Context) -> None:
    """Reads the count before the loops of the sum, and ends those when it is reached."""
    inside = [stage.loops[axis] for axis in stage.sequential[stage.sweep_depth :]]
    variables, domain = {loop.variable for loop in inside}, stage.tensor.domain
    when = tuple(compare for compare in stage.guard if variables.isdisjoint(compare.symbols))
    root, given = tuple(stage.index[axis] for axis in domain.root), reduction.operands[-1]
    evaluator, count = _Evaluator(stage, context), context.variable("count")
    value = evaluator.value(
        (given, reduction.operand_index(given, root, context.size, stage.facts), when)
    )
    (axis,) = reduction.axes
    most, usual = context.size(domain.root[axis].extent), context.size(reduction.usual)
    stage.before = (*evaluator.statements, kir.Lookup(count, value, most + 1, when, usual=usual))
    if any(variables & symbols_of(statement) for statement in stage.before):
        raise ScheduleError(f"{stage.tensor.label}{domain} has a count for each of its lanes")
    stage.guard += (less(root[axis], count),)
    if (
        inside
        and (linear := split_linear(root[axis], inside[0].variable))
        and linear[0] is not ZERO
    ):
        stage.trips = (count + linear[0] - 1) // linear[0]


def _evaluate_step(
    stage: Stage, index: Mapping[IterDomain, Index], evaluator: _Evaluator, context: Context
) -> None:
    root, statements = tuple(index[axis] for axis in stage.tensor.domain.root), evaluator.statements
    elements = own_elements(stage, index)
    if isinstance(product := stage.reduction, Matmul):
        statements.append(
            kir.Accumulate(product.reducer, elements, (evaluator.term(product, root),))
        )
    elif isinstance(stage.reduction, Reduce):
        operands = tuple(evaluator.operand(stage.reduction, x, root) for x in stage.reduction.terms)
        statements.append(kir.Accumulate(stage.reduction.reducer, elements, operands))
    elif isinstance(scan := stage.tensor.definition, Scan):
        scanner = context.scanners[stage] = Scanner(stage, scan, context)
        statements += scanner.step(elements[0], evaluator.value((scan.operands[0], root, ())))
    elif isinstance(sort := stage.tensor.definition, HeldSort):
        for element, x in zip(
            elements, () if isinstance(sort, Merge) else sort.operands, strict=False
        ):
            value, is_shared = evaluator.operand(sort, x, root), stage.memory is MemoryType.shared
            statements.append(
                kir.Copy(element, value) if is_shared else kir.Compute("set", element, (value,))
            )
    elif isinstance(put := stage.tensor.definition, Put):
        evaluator.put(put, root)
    else:
        value = evaluator.padded((stage.tensor, root, stage.inside))
        last = statements[-1] if statements and not stage.written_out else None
        if stage.memory is MemoryType.global_:
            is_new = (at_most(start, index[axis]) for axis, start in stage.starts.items())
            statements.append(kir.Copy(kir.Element(stage.tensor, root), value, tuple(is_new)))
        elif stage.memory is MemoryType.shared:
            statements.append(kir.Copy(elements[0], value))
        elif isinstance(last, kir.Compute | kir.Copy) and last.target == value:
            statements[-1] = replace(last, target=elements[0])
        else:
            statements.append(kir.Compute("set", elements[0], (value,)))


def own_elements(
    stage: Stage, index: Mapping[IterDomain, Index] | None = None
) -> tuple[kir.Element, ...]:
    indices = stage.address(index or stage.index, stage.facts)
    return tuple(kir.Element(tensor, indices) for tensor in stage.tensors)


class _Evaluator:
    def __init__(self, stage: Stage, context: Context) -> None:
        self.statements: list[kir.Statement] = []
        self._stage, self._context = stage, context
        self._values: dict[Demand, kir.Operand] = {}
        self._facts: dict[Condition, Facts] = {(): stage.facts}
        self._positions: set[Index] = set()  # the symbols of its lookups
        self._zero_unless: dict[kir.Operand, Condition] = {}  # what was loaded under a condition

    def value(self, wanted: Demand) -> kir.Operand:
        stack: list[tuple[Demand, list[Demand] | None]] = [(wanted, None)]
        while stack:
            demand, needs = stack.pop()
            if needs is not None:
                if source := self._gathered(demand, needs):
                    stack += [(demand, [source, *needs]), (source, None)]
                else:
                    self._values[demand] = self._emit(demand, needs)
            elif demand not in self._values:
                needs = self._needs(demand)
                stack += [(demand, needs), *((need, None) for need in reversed(needs))]
            if len(self._values) > 4 * MAX_EXPRESSIONS:
                raise ScheduleError(
                    f"{self._stage.tensor!r} reads its operands at too many different indices; "
                    "store one of them with set_memory_type(global_)"
                )
        return self._values[wanted]

    def operand(self, expr: Expr, x: Value, root: Indices) -> kir.Operand:
        size, facts = self._context.size, self._stage.facts
        at = () if isinstance(x, Scalar) else expr.operand_index(x, root, size, facts)
        return self.value((x, at, ()))

    def put(self, put: Put, root: Indices) -> None:
        (tensor,), (value, *index) = tensors_in(put.results), put.operands
        new, when = self.operand(put, value, root), Condition()
        if chosen := tensor.window and tensor.window.indexed:
            position, extent = self._context.variable("place"), self._context.size(chosen.extent)
            source = self.operand(put, index[0], root)
            self.statements.append(kir.Lookup(position, source, extent, (), put.skips_negative))
            root = (*root, *chosen.in_memory(position, self._context.size))
            when = (less(position, extent),)
        place = kir.Element(tensor, root)
        if put.adds:
            self.statements.append(kir.Copy(old := temporary(tensor.type), place, when))
            new = self._in_type(
                self._computed("add", new.dtype, self._in_type(old, new.dtype), new), tensor.type
            )
        self.statements.append(kir.Copy(place, new, when))

    def _in_type(self, x: kir.Operand, dtype: DataType) -> kir.Operand:
        return x if x.dtype is dtype else self._computed("cast", dtype, x)

    def _computed(self, op: str, dtype: DataType, *operands: kir.Operand) -> kir.Operand:
        self.statements.append(kir.Compute(op, target := temporary(dtype), operands))
        return target

    def padded(self, wanted: Demand) -> kir.Operand:
        """The value where its index is valid, and 0 elsewhere."""
        value, index, _ = wanted
        self.value(wanted)
        return self._select((value, index, ()), [wanted], kir.Constant(0, value.type))

    def locate(self, tensor: TensorView, index: Indices, facts: Facts) -> kir.Element:
        """An element of another stage, noted as read."""
        stage, producer = self._stage, self._context.stages[tensor]
        read = Read(stage, producer, producer.loop_indices(index, self._context, facts), facts)
        stage.reads.append(read)
        producer.readers.append(read)
        if stage.is_padded and stage.reduction:
            axes = (*tensor.domain.loop, *producer.addressed)
            ends = ((read.indices[axis], self._context.size(axis.extent)) for axis in axes)
            if not all(at is ZERO or facts.within(at, extent) for at, extent in ends):
                raise ScheduleError(
                    f"{stage.tensor.label}{stage.tensor.domain} may read past the tiles of "
                    f"{tensor.label}{tensor.domain}; split both by the same factors"
                )
        return kir.Element(tensor, producer.address(read.indices, facts))

    def term(self, product: Matmul, root: Indices) -> kir.Operand:
        """One term of the sum, in the type of the sum."""
        dtype = product.result.type
        factors = [
            self._in_type(self.value((operand, product.factor_index(at, root), ())), dtype)
            for at, operand in enumerate(product.operands)
        ]
        op = self._context.target.summed_product if dtype is DataType.Float else "mul"
        return self._computed(op, dtype, *factors)

    def _facts_when(self, when: Condition) -> Facts:
        if when not in self._facts:
            self._facts[when] = self._stage.facts.assuming(when)
        return self._facts[when]

    def _computation(self, value: Value, index: Indices) -> Expr | None:
        producer = self._context.stages.get(value) if isinstance(value, TensorView) else None
        if producer is None or producer is self._stage or value in self._context.fusion.outputs:
            return value.definition
        # A gathered element may be in any thread or block, so it is computed again.
        is_gathered = any(not self._positions.isdisjoint(at.symbols) for at in index)
        is_spread = any(loop.kind is ParallelType.cluster for loop in producer.loops.values())
        is_private = producer.memory is MemoryType.local or is_spread
        is_private &= not producer.accumulates
        is_lost = is_gathered and is_private and not self._is_in_reach(producer, index)
        return value.definition if is_lost else None

    def _is_in_reach(self, producer: Stage, index: Indices) -> bool:
        """Whether the element is in a tile or a held row of the buffer, which any lane can read."""
        if not self._context.hardware.keeps_locals_in_buffer:
            return False
        facts, size = self._stage.facts, self._context.size
        indices = producer.loop_indices(index, self._context, facts)
        read = Read(self._stage, producer, indices, facts)
        axes = zip(index, producer.tensor.extents, strict=True)
        gathered = (extent for at, extent in axes if self._positions & at.symbols)
        is_held = all(facts.non_negative(size(BUFFER_BYTES) - size(extent)) for extent in gathered)
        return all(
            loop.kind is ParallelType.vectorize
            or read.agrees(axis)
            or (is_held and not loop.kind.is_parallel and self._positions & indices[axis].symbols)
            for axis, loop in producer.loops.items()
        )

    def _within(self, when: Condition, inside: Condition) -> Condition:
        """`when`, and what it leaves to check of `inside`."""
        facts = self._facts_when(when)
        if any(facts.non_negative(-1 - compare.slack) for compare in inside):
            return _NEVER
        return all_of(when, facts.undecided(inside))

    def _needs(self, demand: Demand) -> list[Demand]:
        value, index, when = demand
        expr = self._computation(value, index)
        if expr is None or isinstance(expr, LibraryProduct) or is_impossible(when):
            return []
        size, facts = self._context.size, self._facts_when(when)
        if isinstance(expr, Cat):
            pieces = zip(expr.operands, expr.pieces(index, size), strict=True)
            return [
                (operand, tuple(map(facts.rejoined, at)), self._within(when, inside))
                for operand, (at, inside) in pieces
            ]
        needs: list[Demand] = []
        for operand in expr.operands[isinstance(expr, Gather | Limited) :]:
            if isinstance(operand, Scalar):
                needs.append((operand, (), ()))
                continue
            at = expr.operand_index(operand, index, size, facts)
            if isinstance(expr, Resize) and expr.fill is not None:
                needs.append((operand, at, self._within(when, expr.validity(at, size))))
            else:
                needs.append((operand, at, when))
        return needs

    def _gathered(self, demand: Demand, needs: list[Demand]) -> Demand | None:
        """What a gather reads of its source, which is known only once its position is."""
        value, index, when = demand
        expr, size = value.definition, self._context.size
        if not isinstance(expr, Gather) or len(needs) != 1:
            return None
        source, position = expr.operands[0], self._context.variable("position")
        extent = size(source.extents[expr.axis])
        self._positions.add(position)
        self.statements.append(kir.Lookup(position, self._values[needs[0]], extent, when))
        at = list(expr.operand_index(source, index, size, self._facts_when(when)))
        at[expr.axis] = position
        return source, tuple(at), self._within(when, (less(position, extent),))

    def _emit(self, demand: Demand, needs: list[Demand]) -> kir.Operand:
        value, index, when = demand
        expr = self._computation(value, index)
        operands = tuple(self._values[need] for need in needs)
        if is_impossible(when):
            return kir.Constant(0, value.type)
        if expr is None:
            return (
                self._read(value, index, when)
                if isinstance(value, TensorView)
                else self._scalar(value)
            )
        if isinstance(expr, LibraryProduct):
            source = expr.routine.element(self._stage, self._context)
            target = kir.Slice(
                kir.Buffer(f"{source.buffer.name}_value", value.type, is_temporary=True)
            )
            self.statements.append(kir.Copy(target, source))
            return target
        if isinstance(expr, Iota):
            return kir.IndexValue(index[expr.axis], value.type)
        if isinstance(expr, RandomBits):
            position = kir.IndexValue(expr.position(index, self._context.size))
            return self._compute("random_bits", value, (*operands, position))
        if isinstance(expr, Elementwise) and expr.op.name != "set":
            return self._compute(expr.op.name, value, operands)
        if isinstance(expr, Gather):
            return self._select(demand, needs[:1], kir.Constant(0, value.type))
        possible = [need for need in needs if not is_impossible(need[2])] or needs
        return self._select(demand, possible[:-1], self._values[possible[-1]])

    def _select(self, demand: Demand, choices: list[Demand], otherwise: kir.Operand) -> kir.Operand:
        """The one of `choices` that is valid, if any is."""
        value, _, when = demand
        for choice in reversed(choices):
            chosen, valid = self._values[choice], choice[2]
            inside = tuple(compare for compare in valid if compare not in when)
            is_zero = otherwise == kir.Constant(0, value.type)
            if not inside or (is_zero and self._zero_unless.get(chosen) == valid):
                otherwise = chosen
            elif not is_impossible(inside):
                otherwise = self._compute("where", value, (kir.Truth(inside), chosen, otherwise))
        return otherwise

    def _scalar(self, value: Value) -> kir.Operand:
        assert isinstance(value, Scalar)
        if value.constant is not None:
            return kir.Constant(value.constant, value.type)
        if value in self._context.fusion.inputs:
            return kir.Slice(self._context.buffers[value])
        assert value.index is not None
        return kir.IndexValue(self._context.size(value.index), value.type)

    def _read(self, tensor: TensorView, index: Indices, when: Condition) -> kir.Operand:
        element = kir.Element(tensor, index)
        if producer := self._context.stages.get(tensor):
            element = self.locate(tensor, index, self._facts_when(when))
            if producer.memory is MemoryType.local and not when:
                return element
        elif tensor.is_cpu:
            return kir.Slice(self._context.buffers[tensor])
        target = kir.Slice(kir.Buffer(f"{tensor.label}_value", tensor.type, is_temporary=True))
        self.statements.append(kir.Copy(target, element, when))
        self._zero_unless[target] = when
        return target

    def _compute(self, op: str, value: Value, operands: tuple[kir.Operand, ...]) -> kir.Operand:
        is_argument = value in self._context.strides
        name = "" if is_argument else value.name or ""
        buffer = kir.Buffer(name, value.type, is_temporary=True)
        self._context.buffers.setdefault(value, buffer)
        self.statements.append(kir.Compute(op, kir.Slice(buffer), operands))
        return kir.Slice(buffer)
