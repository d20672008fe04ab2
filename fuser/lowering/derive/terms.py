"""Reads the term of a sum as a formula in variables, and chooses the anchors of each.

A *chain* shifts and scales one leaf by values of the row, as `(x - peak) / t - log(s)` does. Its
*variable* is the same leaf, measured from anchors. All that is known to be unsafe is declined here,
where it takes no sympy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fuser.ir.dtypes import DataType
from fuser.ir.fusion.exprs import Reduce
from fuser.lowering.derive.formulas import Formula, NotDerived
from fuser.lowering.derive.frame import Frame, Part

MEAN = "mean"
_SHIFTS, _SCALINGS = ("add", "sub"), ("mul", "truediv")
_MOST_OPS = 48
_HIGHEST_DEGREE = 8


class Variable(NamedTuple):
    """`rate * factor * (leaf - centre) / size`, where the size is the leaf's largest magnitude."""

    leaf: Part
    centre: str | None  # max, min or mean
    has_size: bool
    rate: float = 1.0
    factor: Part | None = None


class Chain(NamedTuple):
    variable: Variable
    steps: tuple[Part, ...]  # the first is on the leaf
    follows_centre: bool  # its first step takes away the very centre

    @property
    def has_shift(self) -> bool:
        return any(step.op in _SHIFTS for step in self.steps)

    def scalings(self) -> Iterator[tuple[str, Part | float]]:
        for step in self.steps:
            if step.op in _SCALINGS:
                yield step.op, _of_the_row(step)
            elif step.op == "neg" or (step.op == "sub" and step.operands[1].varies):
                yield "mul", -1.0


@dataclass
class Names:
    """What the formulas of one frame call its parts."""

    variables: dict[Variable, str] = field(default_factory=dict)
    chains: dict[Chain, str] = field(default_factory=dict)
    parts: dict[Part, str] = field(default_factory=dict)


class _Read(NamedTuple):
    formula: Formula
    degree: float = 0
    is_sum: bool = False  # of values that vary
    is_shifted: bool = False  # it has a centred variable outside `exp`


class Term:
    """Raises `NotDerived`."""

    def __init__(self, reduction: Reduce, part: Part, frame: Frame, names: Names) -> None:
        self.reduction, self._frame, self._names = reduction, frame, names
        self.mask: Part | None = None  # where it fails, the term is 0
        self.chains: dict[Chain, str] = {}
        self.weights: dict[Part, str] = {}
        self._ops_left, self._may_overflow = _MOST_OPS, False
        if reduction.reducer.name != "sum" or reduction.result.type is not DataType.Float:
            raise NotDerived("only sums in f32 are repaired")
        self.formula = self._read(part, is_factor=True).formula
        centres = {chain.variable.centre for chain in self.chains}
        if MEAN in centres and (self.weights or len(centres) > 1):
            raise NotDerived("weights on differences from a mean would make its repair cancel")
        if self._may_overflow and self.weights:  # infinities of both signs must give NaN
            raise NotDerived("its weighted exponentials have no bound")

    def _read(self, part: Part, is_factor: bool) -> _Read:
        if not (part.varies and part.waits):
            return self._plain(part)
        if steps := self._steps(part):
            chain = self._chain(steps, is_exponent=False)
            return _Read(self._named(chain), 1, is_shifted=chain.has_shift)
        node = self._opened(part)
        op, operands = node.op, node.operands
        if op == "exp" and (steps := self._steps(operands[0])):
            return _Read((op, self._named(self._chain(steps, is_exponent=True))), 1)
        if op == "where" and is_factor:
            return self._read(self._unmasked(*operands), True)
        is_power = op == "pow" and 0 < (operands[1].number or 0) < math.inf
        is_quotient = op == "truediv" and not (operands[1].varies and operands[1].waits)
        if not (op in ("add", "sub", "mul", "neg", "abs") or is_power or is_quotient):
            raise NotDerived(f"{op or 'a view or a scan'} of such terms has no repair")
        found = [self._read(x, is_factor and op not in _SHIFTS) for x in operands]
        return _combined(op, found, operands[-1].number or 0)

    def _plain(self, part: Part) -> _Read:
        if part.number is not None and math.isfinite(part.number):
            return _Read(part.number)
        name = self._names.parts.setdefault(part, f"p{len(self._names.parts)}")
        if part.varies:
            self.weights[part] = name
        return _Read(name, int(part.varies))

    def _opened(self, part: Part) -> Part:
        self._ops_left -= 1
        if self._ops_left < 0:
            raise NotDerived("its term has too many operations")
        return self._frame.opened(part)

    def _unmasked(self, mask: Part, chosen: Part, other: Part) -> Part:
        if chosen.number == 0:
            mask, chosen, other = self._frame.node("logical_not", mask), other, chosen
        if mask.waits or other.number != 0 or self.mask not in (None, mask):
            raise NotDerived("where of such terms has no repair")
        self.mask = mask
        return chosen

    def _named(self, chain: Chain) -> str:
        names = self._names
        names.variables.setdefault(chain.variable, f"c{len(names.variables)}")
        self.chains[chain] = names.chains.setdefault(chain, f"n{len(names.chains)}")
        return self.chains[chain]

    def _steps(self, part: Part) -> tuple[Part, ...]:
        """Those of the chain that it ends; none if it ends no chain."""
        steps: list[Part] = []
        while part.waits:
            node = self._frame.opened(part)
            varying = [each for each in node.operands if each.varies]
            is_divisor = node.op == "truediv" and node.operands[1].varies
            if node.op not in (*_SHIFTS, *_SCALINGS, "neg") or len(varying) != 1 or is_divisor:
                return ()
            steps.insert(0, node)
            (part,) = varying
        return tuple(steps) if len(steps) <= _MOST_OPS else ()

    def _chain(self, steps: tuple[Part, ...], is_exponent: bool) -> Chain:
        (leaf,) = (each for each in steps[0].operands if each.varies)
        chain = Chain(Variable(leaf, None, True), steps, False)
        has_size = any(isinstance(x, Part) and x.waits for _, x in chain.scalings())
        if has_size and is_exponent:
            raise NotDerived("exp of terms that a reduction scales has no repair")
        if steps[0].op not in _SHIFTS:
            if chain.has_shift:
                raise NotDerived("a shift after a scale would make its repair cancel")
            return chain
        rate, factor = (1.0, None) if has_size else self._rate(chain)
        origin = _of_the_row(steps[0])
        own = dict(self._reductions_of(leaf, origin))
        if is_exponent and not factor:
            centre = "max" if rate > 0 else "min"  # so that no term is above 1
            self._may_overflow |= bool(own) and centre not in own
        elif "sum" in own and not is_exponent and self._is_like_a_mean(origin, own["sum"]):
            centre = MEAN
        elif not (centre := next((name for name in ("max", "min") if name in own), "")):
            raise NotDerived("its terms are not measured from their own maximum, minimum or mean")
        is_own = centre in own and origin.value is own[centre].result and steps[0].op == "sub"
        return Chain(Variable(leaf, centre, has_size, rate, factor), steps, is_own)

    def _rate(self, chain: Chain) -> tuple[float, Part | None]:
        rate, factor = 1.0, None
        for op, by in chain.scalings():
            if isinstance(by, Part) and not 0 < abs(by.number or 0) < math.inf:
                factor = (
                    by if (op, factor) == ("mul", None) else self._frame.node(op, factor or 1.0, by)
                )
            else:
                number = by if isinstance(by, float) else by.number or 1.0
                rate = rate * number if op == "mul" else rate / number
        return rate, factor

    def _reductions_of(self, leaf: Part, origin: Part) -> Iterator[tuple[str, Reduce]]:
        """Those behind `origin` whose terms are the leaf, wholly or under a mask."""
        for reduction, term in self._frame.reductions_behind(origin):
            node = self._frame.opened(term)
            if term is leaf or (node.op == "where" and leaf in node.operands[1:]):
                yield reduction.reducer.name, reduction

    def _is_like_a_mean(self, origin: Part, total: Reduce) -> bool:
        """Whether it has the infinities and NaNs of `total`, which is all that the sums tell of."""
        while origin.value is not total.result:
            node = self._frame.opened(origin)
            behind = [x for x in node.operands if total in dict(self._frame.reductions_behind(x))]
            is_float = origin.value is None or origin.value.type.is_float
            if node.op not in (*_SCALINGS, "cast") or len(behind) != 1 or not is_float:
                return False
            is_divisor = node.op == "truediv" and behind[0] is node.operands[1]
            if is_divisor or any(x.number is not None and x.number <= 0 for x in node.operands):
                return False
            (origin,) = behind
        return True


def _of_the_row(step: Part) -> Part:
    (operand,) = (each for each in step.operands if not each.varies)
    return operand


def _combined(op: str, operands: list[_Read], power: float) -> _Read:
    formula = (op, *(each.formula for each in operands))
    degrees, sums = [each.degree for each in operands], sum(each.is_sum for each in operands)
    is_shifted = any(each.is_shifted for each in operands)
    if op in _SHIFTS:
        return _Read(formula, max(degrees), True, is_shifted)
    if (op == "abs" or (op == "pow" and power % 1)) and (is_shifted or sums):
        raise NotDerived(f"{op} of such terms has no repair")
    if sums > 1 or (op == "pow" and sums):
        raise NotDerived("multiplied out, its terms would cancel")
    degree = degrees[0] * power if op == "pow" else sum(degrees)
    if degree > _HIGHEST_DEGREE:
        raise NotDerived("its term has too high a degree")
    return _Read(formula, degree, bool(sums), is_shifted)
