"""The range-and-stride analysis: what can be proved about indices from known conditions.

Predicates, vector legality, divisibility and the legality of buffers all ask it. It is sound and
incomplete: "not proved" costs speed or a refusal, never a wrong answer.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from fuser.ir.algebra import index as algebra
from fuser.ir.algebra.conditions import Compare, Condition, all_of, less
from fuser.ir.algebra.index import (
    ONE,
    ZERO,
    Index,
    IndexLike,
    Monomial,
    as_index,
    from_terms,
    split_multiples,
)

Interval = tuple[float, float]

_PROOF_TERMS = 256  # that a search may look at; the proofs that schedules need take under 32


class Facts:
    """An immutable set of known comparisons."""

    def __init__(self, known: Iterable[Compare] = ()) -> None:
        self.known = all_of(known)
        self._non_negative: list[Index] = []
        self._multiples: dict[Index, int] = {}
        self._limits: dict[Index, Interval] = {}
        self._intervals: dict[Index, Interval] = {}
        self._proofs: dict[Index, bool] = {}
        self._quotients: dict[tuple[Index, Index], tuple[Index, Index]] = {}
        self._extended: dict[Condition, Facts] = {}
        for compare in self.known:
            self._learn(compare)

    def assuming(self, condition: Iterable[Compare]) -> Facts:
        extra = tuple(condition)
        if extra and extra not in self._extended:
            self._extended[extra] = facts = Facts()
            facts.known = (*self.known, *(c for c in all_of(extra) if c not in self.known))
            facts._non_negative += self._non_negative
            facts._multiples |= self._multiples
            facts._limits |= self._limits
            for compare in facts.known[len(self.known) :]:
                facts._learn(compare)
        return self._extended.get(extra, self)

    def _learn(self, compare: Compare) -> None:
        slack = compare.slack
        if compare.relation != "==":
            self._learn_non_negative(slack)
            return
        atoms = slack.atoms
        if len(slack.terms) == len(atoms) == 1 and atoms[0].name == "mod" and atoms[0].args:
            x, divisor = atoms[0].args
            by = divisor.constant or 1
            # If 8 divides W - 16, it divides W.
            for each in (x, from_terms({m: c for m, c in x.terms.items() if c % by})):
                self._multiples[each] = math.lcm(self._multiples.get(each, 1), by)
        else:
            self._learn_non_negative(slack)
            self._learn_non_negative(-slack)

    def _learn_non_negative(self, slack: Index) -> None:
        self._non_negative.append(slack)
        varying = [(term, factor) for term, factor in slack.terms.items() if term]
        if len(varying) == 1 and len(varying[0][0]) == 1:
            (atom,), factor = varying[0]
            bound = slack.terms.get((), 0) // abs(factor)
            low, high = self._limits.get(atom, (-math.inf, math.inf))
            self._limits[atom] = (max(low, -bound), high) if factor > 0 else (low, min(high, bound))
        elif all(factor < 0 and not any(x.signed for x in term) for term, factor in varying):
            # With `8 * i + lane < 7`, `i` is 0.
            for (atom, *others), factor in varying:
                if not others and 0 <= slack.terms.get((), 0) < -factor:
                    self._limits[atom] = 0, 0

    # Ranges

    def interval(self, index: Index) -> Interval:
        """Constant bounds on `index`; infinite where none is known."""
        if (known := self._intervals.get(index)) is None:
            known = self._atom_interval(index) if index.name else self._sum_interval(index)
            self._intervals[index] = known
        return known

    def _sum_interval(self, index: Index) -> Interval:
        low: float = 0
        high: float = 0
        for monomial, factor in index.terms.items():
            term: Interval = (factor, factor)
            for atom in monomial:
                corners = [a * b if a and b else 0 for a in term for b in self.interval(atom)]
                term = (min(corners), max(corners))
            low, high = low + term[0], high + term[1]
        return low, high

    def _atom_interval(self, atom: Index) -> Interval:
        low, high = self._limits.get(atom, (-math.inf, math.inf))
        if not atom.signed:
            low = max(low, 0)
        if len(atom.args) != 2:
            return max(low, 1) if atom.args and atom.name == "ceil_pow2" else low, high
        (a_low, a_high), (b_low, b_high) = map(self.interval, atom.args)
        if atom.name in ("min", "max"):
            pick = min if atom.name == "min" else max
            return max(low, pick(a_low, b_low)), min(high, pick(a_high, b_high))
        if atom.name == "mod" and (b_low >= 1 or self._only_grows(atom.args[1] - 1)):
            return max(low, 0), min(high, b_high - 1)
        if atom.name in ("div", "ceil_div") and a_low >= 0 and b_low >= 0:
            divide = algebra.MEANINGS[atom.name]
            least = divide(a_low, b_high) if b_low and b_high < math.inf else 0
            most = divide(a_high, max(b_low, 1)) if a_high < math.inf else math.inf
            return max(low, least), min(high, most)
        return low, high

    def proves(self, compare: Compare) -> bool:
        slack = compare.slack
        if compare.relation == "==":
            return compare in self.known or (self.non_negative(slack) and self.non_negative(-slack))
        return self.non_negative(slack)

    def non_negative(self, index: Index) -> bool:
        if not index.signed:
            return True
        if index not in self._proofs:
            self._proofs[index] = self._search(index) or self._only_grows(index)
        return self._proofs[index]

    def _only_grows(self, index: Index) -> bool:
        """Counted from the least value of each atom, `(H - 16) * (W - 16)` has no negative term."""
        if all(len(monomial) < 2 for monomial in index.terms):
            return False
        least = {atom: self.interval(atom)[0] for atom in index.atoms}
        if -math.inf in least.values():
            return False
        shifted = algebra.map_atoms(index, lambda atom: atom + int(least[atom]))
        return all(factor >= 0 for factor in shifted.terms.values())

    def _search(self, goal: Index) -> bool:
        pending, seen, terms = [goal], {goal}, 0
        while pending and terms < _PROOF_TERMS:
            goal = pending.pop()
            low, high = self.interval(goal)
            if low >= 0:
                return True
            if high >= 0:
                fresh = [easier for easier in self._sufficient(goal) if easier not in seen]
                if any(self.interval(easier)[0] >= 0 for easier in fresh):
                    return True  # before a long detour can use up the search
                seen.update(fresh)
                terms += sum(len(easier.terms) for easier in fresh)
                pending += reversed(fresh)
        return False

    def _sufficient(self, goal: Index) -> Iterator[Index]:
        """Expressions that are non-negative only if `goal` is. Each cancels one of its terms."""
        varying = [term for term in goal.terms.items() if term[0]]
        monomial, factor = next((term for term in varying if term[1] < 0), varying[0])
        term = from_terms({monomial: factor})
        atoms = dict.fromkeys([*monomial, *goal.atoms])
        latest_first = reversed(self._non_negative)  # an inner guard says most about its index
        for known in (*latest_first, *(b for a in atoms for b in self._bounds_of(a))):
            for known_monomial, known_factor in known.terms.items():
                if known_monomial and (known_factor < 0) == (factor < 0):
                    scale, rest = split_multiples(term, from_terms({known_monomial: known_factor}))
                    if rest is ZERO and self.interval(scale)[0] >= 0:
                        yield goal - scale * known
        if factor == -1 and len(monomial) == 1 and monomial[0].name in ("div", "ceil_div"):
            quotient, bound = monomial[0], goal - term
            if quotient.args and self._by_positive(*quotient.args):
                x, divisor = quotient.args
                yield bound * divisor - x + (divisor - 1 if quotient.name == "div" else 0)

    def _bounds_of(self, atom: Index) -> Iterator[Index]:
        """Non-negative expressions that follow from what the function `atom` means."""
        if len(atom.args) != 2:
            return
        a, b = atom.args
        if atom.name == "min":
            yield from (a - atom, b - atom)
        elif atom.name == "max":
            yield from (atom - a, atom - b)
        elif self._by_positive(a, b):
            if atom.name == "mod":
                yield b - 1 - atom
            elif atom.name == "div":
                yield from (a - atom * b, atom * b + b - 1 - a)
            elif atom.name == "ceil_div":
                yield from (atom * b - a, a + b - 1 - atom * b)
        if (high := self.interval(atom)[1]) < math.inf:
            yield int(high) - atom

    def _by_positive(self, x: Index, divisor: Index) -> bool:
        above_least = divisor - (0 if algebra.never_by_zero(x, divisor) else 1)
        return self.interval(above_least)[0] >= 0 or self._only_grows(above_least)

    def within(self, index: Index, extent: IndexLike) -> bool:
        return self.non_negative(index) and self.proves(less(index, extent))

    # Strides

    def multiple(self, index: Index) -> int:
        """The greatest number known to divide `index`; 0 for the constant 0."""
        terms = (factor * self._product_multiple(term) for term, factor in index.terms.items())
        return math.lcm(math.gcd(*terms), self._multiples.get(index, 1))

    def _product_multiple(self, atoms: Monomial) -> int:
        """If 8 divides `H * W`, it divides `i * H * W`."""
        found = math.prod(map(self._atom_multiple, atoms))
        for known, multiple in self._multiples.items() if len(atoms) > 1 else ():
            if not known.name and len(known.terms) == 1:
                ((part, factor),) = known.terms.items()
                if all(atoms.count(atom) >= part.count(atom) for atom in part):
                    found = math.lcm(found, multiple // math.gcd(multiple, factor))
        return found

    def _atom_multiple(self, atom: Index) -> int:
        implied = 1
        if atom.args and atom.name in ("mod", "min", "max"):
            implied = math.gcd(*map(self.multiple, atom.args))
        elif atom.args and atom.name == "div" and (divisor := atom.args[1].constant):
            whole, rest = divmod(self.multiple(atom.args[0]), divisor)
            implied = 1 if rest else abs(whole)
        return math.lcm(implied, self._multiples.get(atom, 1))

    def _peel(self, index: Index, step: int) -> tuple[Index, Index]:
        """`index` as a multiple of a divisor of `step`, plus a rest that stays below it."""
        terms = [from_terms({monomial: factor}) for monomial, factor in index.terms.items()]
        steps = {math.gcd(step, self.multiple(term)) for term in terms}
        for size in sorted(steps - {0, 1}, reverse=True):
            rest = algebra.total(term for term in terms if self.multiple(term) % size)
            low, high = self.interval(rest)
            if rest is not ZERO and low >= 0 and high < size:
                return index - rest, rest
        return index, ZERO

    # Simplification

    def divmod(self, x: Index, divisor: IndexLike) -> tuple[Index, Index]:
        key = (x, as_index(divisor))
        if key not in self._quotients:
            self._quotients[key] = self._divmod(*key)
        return self._quotients[key]

    def _divmod(self, x: Index, divisor: Index) -> tuple[Index, Index]:
        if divisor is ONE or divisor is ZERO or x is ZERO or not self.non_negative(divisor):
            return x // divisor, x % divisor
        quotient, rest = split_multiples(x, divisor)
        if not self.non_negative(rest):
            quotient, rest = ZERO, x
        if self.within(rest, divisor):
            return quotient, rest
        if not self._by_positive(x, divisor):
            return x // divisor, x % divisor
        coarse, fine = self._peel(rest, self.multiple(divisor))
        if divisor.constant and self.multiple(coarse) % divisor.constant == 0:
            return quotient + coarse // divisor, fine
        return quotient + coarse // divisor, coarse % divisor + fine

    def simplify(self, index: Index) -> Index:
        return algebra.map_atoms(index, self._simplify_atom)

    def _simplify_atom(self, atom: Index) -> Index:
        if not atom.args:
            return atom
        args = [self.simplify(arg) for arg in atom.args]
        if len(args) == 2:
            a, b = args
            if atom.name in ("div", "mod"):
                return self.divmod(a, b)[atom.name == "mod"]
            if atom.name == "ceil_div" and b.constant and self.multiple(a) % b.constant == 0:
                return a // b
            if atom.name == "ceil_div" and (a.constant or 0) > 0 and self.non_negative(b - a):
                return ONE
            if atom.name in ("min", "max"):
                for small, large in ((a, b), (b, a)):
                    if self.non_negative(large - small):
                        return small if atom.name == "min" else large
        return algebra.call(atom.name, *args)

    def rejoined(self, index: Index) -> Index:
        """`index` with `2 * (N // 2)` as `N`, and the like, where the division is exact."""
        for monomial, factor in index.terms.items():
            if len(monomial) == 1 and monomial[0].name == "div" and monomial[0].args:
                x, divisor = monomial[0].args
                if (by := divisor.constant) and factor % by == self.multiple(x) % by == 0:
                    index += x * (factor // by) - monomial[0] * factor
        return index

    def undecided(self, condition: Iterable[Compare]) -> Condition:
        """The part of `condition` that is left to check, in its simplest form."""
        left = []
        for compare in condition:
            simple = compare.map(self.simplify)
            if simple.relation == "<":
                # With N a multiple of 8, `8 * i + lane < N` holds for all lanes or for none.
                simple = less(self._peel(simple.left, self.multiple(simple.right))[0], simple.right)
            elif simple.relation == "<=":
                simple = Compare(
                    simple.left, "<=", self._peel(simple.right, self.multiple(simple.left))[0]
                )
            if not self.proves(simple):
                left.append(simple)
        return all_of(left)
