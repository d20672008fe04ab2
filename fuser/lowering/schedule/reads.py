"""Where each tensor is read, as indices over one symbol for each axis of the stages."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from fuser.ir.algebra.facts import Facts
from fuser.ir.algebra.index import ONE, ZERO, Index, call, from_terms
from fuser.ir.fusion.domain import IterDomain
from fuser.ir.fusion.exprs import Cat, Gather, Iota, Matmul, RandomBits, Resize
from fuser.ir.fusion.graph import Fusion
from fuser.ir.fusion.lowered import Put
from fuser.ir.fusion.values import Expr, Indices, TensorView, Value, tensors_in

Key = Hashable  # of an axis, from `AxisMap`
GATHERED = "gathered"  # the opaque function that stands for a position from data


@dataclass(frozen=True, slots=True)
class Read:
    tensor: TensorView
    index: Indices
    reader: Read | None = field(default=None, compare=False)  # the first that needed it

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Read) and self.tensor is other.tensor and self.index == other.index

    def __hash__(self) -> int:
        return hash((self.tensor, self.index))


class Reads:
    """A sweep, or a tensor that a schedule stores, is read but not computed again."""

    def __init__(
        self, fusion: Fusion, symbol_of: Callable[[IterDomain], Index], picked: Index = ONE
    ) -> None:
        """`picked` stands for a position from data that is the same for all elements."""
        self._picked = picked
        self.of: dict[TensorView, dict[Indices, Read]] = {}
        self.bounds: dict[Index, None] = {}  # not negative where a pad or a piece of a cat is valid
        self.positions: dict[Index, None] = {}  # that become values, as in an iota
        self.chosen: dict[Value, Index] = {}  # the position that each indexed write goes to
        self._size, self._facts = fusion.extents.canonical, Facts()
        outputs = set(fusion.outputs)
        for expr in reversed(fusion.expressions()):
            if not (results := tensors_in(expr.results)):
                continue
            is_stored = bool(expr.swept_axes) or results[0].is_stored
            if is_stored or results[0] in outputs:
                own = Read(results[0], tuple(map(symbol_of, results[0].domain.root)))
                if not is_stored:
                    self._note(own)
            for read in [own] if is_stored else list(self.of.setdefault(results[0], {}).values()):
                for operand, index in self._operands(expr, read.index):
                    self._note(Read(operand, index, read))

    def _note(self, read: Read) -> None:
        self.of.setdefault(read.tensor, {}).setdefault(read.index, read)

    def _operands(self, expr: Expr, index: Indices) -> Iterator[tuple[TensorView, Indices]]:
        operands, size = tensors_in(expr.operands), self._size
        if isinstance(expr, Matmul):  # its operands arrive in tiles of their own
            return
        if isinstance(expr, Cat):
            for operand, (at, inside) in zip(operands, expr.pieces(index, size), strict=True):
                self.bounds.update(dict.fromkeys(compare.slack for compare in inside))
                yield operand, at
        else:
            found = [expr.operand_index(x, index, size, self._facts) for x in operands]
            if isinstance(expr, Gather):
                position = self._gathered(operands[1], found[1])
                found[0] = (*found[0][: expr.axis], position, *found[0][expr.axis + 1 :])
            elif isinstance(expr, Put) and len(operands) > 1:
                self.chosen[expr.result] = self._gathered(operands[1], found[1])
            elif isinstance(expr, Resize) and expr.fill is not None:
                self.bounds.update(dict.fromkeys(c.slack for c in expr.validity(found[0], size)))
            elif isinstance(expr, Iota):
                self.positions[index[expr.axis]] = None
            elif isinstance(expr, RandomBits):
                self.positions[expr.position(index, size)] = None
            yield from zip(operands, found, strict=True)

    def _gathered(self, positions: TensorView, index: Indices) -> Index:
        flat = ZERO
        for extent, at in zip(positions.extents, index, strict=True):
            flat = flat * self._size(extent) + at
        return self._picked if flat.known_to_host else call(GATHERED, flat)


def by_device_terms(index: Index) -> Mapping[tuple[Index, ...], Index]:
    """For each product of atoms that vary with the axes, its coefficient."""
    found: dict[tuple[Index, ...], dict[tuple[Index, ...], int]] = {}
    for monomial, factor in index.terms.items():
        varying = tuple(atom for atom in monomial if not atom.known_to_host)
        found.setdefault(varying, {})[tuple(a for a in monomial if a.known_to_host)] = factor
    return {varying: from_terms(terms) for varying, terms in found.items()}


def step_along(index: Index, axis: Index) -> Index | None:
    """How far `index` mostly moves for one step of the symbol `axis`; None if that is not known."""
    if axis not in index.symbols:
        return ZERO
    for atoms, coefficient in by_device_terms(index).items():
        if atoms == (axis,):
            return coefficient
        if len(atoms) == 1 and atoms[0].name == "mod" and axis in atoms[0].symbols:
            inner = step_along(atoms[0].args[0], axis)
            return inner and coefficient * inner
    return None
