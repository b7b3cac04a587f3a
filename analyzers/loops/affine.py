"""Integer expressions as sums of products, and a test of whether constraints on them can hold.

The test substitutes equations away and then eliminates one unknown at a time (Fourier and Motzkin).
A product of unknowns counts as an unknown of its own, so "no solution" is always right, and "may
have one" is all that the other answer means.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

from graphkit import Op, Sym, ops

_MAX_CONSTRAINTS = 200


def user_name(sym: Sym) -> str | None:
    """The variable that `sym` is a version of, or None for a temporary."""
    if not sym.name or re.fullmatch(r"t\d+", sym.name):
        return None
    return re.sub(r"(?<=.)_\d+$", "", sym.name)


class Atom(NamedTuple):
    """An unknown integer.

    It is the `value` of a symbol, the `size` of an array's axis, a position in the `span` of an
    array's axis, or the number of `trips` of a loop. `primed` marks its value in another iteration.
    """

    id: int
    kind: Literal["value", "size", "span", "trips"]
    axis: int
    primed: bool
    sym: Sym

    def __str__(self) -> str:
        name = user_name(self.sym) or self.sym.name
        return name if self.kind == "value" else f"{name}.shape[{self.axis}]"


Product: TypeAlias = tuple[Atom, ...]


N = TypeVar("N", int, float)


class Polynomial(Generic[N]):
    """Σ coefficient × product of atoms."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Product, N] | N = 0) -> None:
        self.terms: dict[Product, N]
        if isinstance(terms, (int, float)):
            self.terms = {(): terms} if terms else {}
        elif all(terms.values()):
            self.terms = dict(terms)
        else:
            self.terms = {product: n for product, n in terms.items() if n}

    @classmethod
    def of(
        cls, sym: Sym, kind: Literal["value", "size", "span", "trips"] = "value", axis: int = 0
    ) -> Self:
        return cls({(Atom(sym.id, kind, axis, False, sym),): 1})

    @property
    def constant(self) -> N | None:
        """The value, if there are no atoms."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def atoms(self) -> list[Atom]:
        return sorted({atom for product in self.terms for atom in product})

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    def split(self, atom: Atom) -> tuple[Self, Self]:
        """`a` and `b` such that this is `a * atom + b`, with no `atom` in `b`."""
        factor, rest = {}, {}
        for product, n in self.terms.items():
            if atom in product:
                at = product.index(atom)
                factor[product[:at] + product[at + 1 :]] = n
            else:
                rest[product] = n
        return type(self)(factor), type(self)(rest)

    def coefficient(self, sym: Sym) -> Self:
        """What the value of `sym` is multiplied by."""
        return self.split(self.of(sym).atoms[0])[0]

    def substitute(self, values: Mapping[Atom, Polynomial[Any]]) -> Self:
        total = type(self)()
        for product, n in self.terms.items():
            term = type(self)({tuple(atom for atom in product if atom not in values): n})
            for atom in product:
                term = term * values[atom] if atom in values else term
            total += term
        return total

    def __add__(self, other: Polynomial[Any] | N) -> Self:
        terms = dict(self.terms)
        for product, n in _lift(other).terms.items():
            terms[product] = terms.get(product, 0) + n
        return type(self)(terms)

    def __mul__(self, other: Polynomial[Any] | N) -> Self:
        terms: dict[Product, N] = {}
        for right, m in _lift(other).terms.items():
            for left, n in self.terms.items():
                product = tuple(sorted(left + right)) if right else left
                terms[product] = terms.get(product, 0) + m * n
        return type(self)(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Self:
        return type(self)({product: -n for product, n in self.terms.items()})

    def __sub__(self, other: Polynomial[Any] | N) -> Self:
        return self + -other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial | int | float) and self.terms == _lift(other).terms

    def __hash__(self) -> int:
        known = self.constant
        return hash(frozenset(self.terms.items()) if known is None else known)

    def format(self, name: Callable[[Atom], str] = str) -> str:
        text = ""
        for product in sorted(self.terms, key=lambda x: (self.terms[x] < 0, not x, x)):
            n = self.terms[product]
            factors = [str(abs(n))] * (abs(n) != 1 or not product) + [name(x) for x in product]
            text += (" - " if n < 0 else " + ") + " * ".join(factors)
        return "-" * text.startswith(" -") + text[3:] or "0"

    def __repr__(self) -> str:
        return self.format()


class Affine(Polynomial[int]):
    """A polynomial in integers. It is affine in an atom that no product holds twice."""

    __slots__ = ()


def arithmetic(op: Op, values: Sequence[Affine]) -> Affine | None:
    """What an op on integers that do not wrap gives, from the value of each operand."""
    a, b = values[0], values[-1]
    match op:
        case ops.Add():
            return a + b
        case ops.Sub():
            return a - b
        case ops.Mul():
            return a * b
        case ops.Neg():
            return -a
        case ops.FloorDiv() | ops.Mod() if divisor := b.constant:
            if not any(n % divisor for product, n in a.terms.items() if product):
                quotient = Affine({product: n // divisor for product, n in a.terms.items()})
                return quotient if isinstance(op, ops.FloorDiv) else a - quotient * divisor
    return None


def _lift(value: Polynomial[Any] | float) -> Polynomial[Any]:
    return value if isinstance(value, Polynomial) else Polynomial(value)


# A constraint: the coefficient of each numbered unknown, and the constant at 0.
_Row: TypeAlias = dict[int, int]


def solvable(nonnegative: Iterable[Affine], zero: Iterable[Affine] = ()) -> bool:
    """Whether integers may exist that make some expressions at least 0 and others exactly 0."""
    numbers: dict[Product, int] = {(): 0}

    def row(expression: Affine) -> _Row:
        return {numbers.setdefault(p, len(numbers)): n for p, n in expression.terms.items()}

    rows, equations = [*map(row, nonnegative)], [*map(row, zero)]
    rows += [{at: 1} for p, at in numbers.items() if p and all(a.kind != "value" for a in p)]
    while equations:
        equation = equations.pop()
        divisor = math.gcd(*(n for at, n in equation.items() if at))
        if equation.get(0, 0) % divisor if divisor else equation.get(0):
            return False
        if divisor:
            _, pivot = min((abs(n), at) for at, n in equation.items() if at)
            rows = [_cancel(other, equation, pivot) for other in rows]
            equations = [_cancel(other, equation, pivot) for other in equations]
    return _eliminate(rows)


def implies(facts: Iterable[Affine], claim: Affine) -> bool:
    """Whether `claim` is certain to be at least 0 where all the facts are."""
    known = claim.constant
    if known is not None:
        return known >= 0
    facts = list(facts)
    for product in claim.terms:
        if len(product) > 1 and all(implies(facts, Affine({(x,): 1})) for x in product):
            facts.append(Affine({product: 1}))
    return not solvable([*facts, -claim - 1])


def _cancel(row: _Row, other: _Row, pivot: int) -> _Row:
    """A positive multiple of `row` plus the multiple of `other` that removes `pivot`."""
    if pivot not in row:
        return row
    scale, times = abs(other[pivot]), -row[pivot] if other[pivot] > 0 else row[pivot]
    total = {at: n * scale for at, n in row.items()}
    for at, n in other.items():
        total[at] = total.get(at, 0) + n * times
    return {at: n for at, n in total.items() if n}


def _eliminate(rows: list[_Row]) -> bool:
    while 0 < len(rows) <= _MAX_CONSTRAINTS:
        signs: dict[int, list[int]] = {}
        for row in rows:
            if len(row) == 1 and row.get(0, 0) < 0:
                return False
            for at, n in row.items():
                if at:
                    signs.setdefault(at, [0, 0])[n > 0] += 1
        if not signs:
            break
        # An unknown that is bounded on one side only can always be chosen to satisfy its rows.
        if free := {at for at, counts in signs.items() if 0 in counts}:
            rows = [row for row in rows if free.isdisjoint(row)]
            continue
        pivot = min(signs, key=lambda at: math.prod(signs[at]))
        above = [_tightened(row) for row in rows if row.get(pivot, 0) < 0]
        below = [_tightened(row) for row in rows if row.get(pivot, 0) > 0]
        rows = [row for row in rows if pivot not in row]
        rows += [_cancel(a, b, pivot) for a in above for b in below]
    return True


def _tightened(row: _Row) -> _Row:
    """The same constraint on integers, in lowest terms: 2x ≥ 1 is x ≥ 1."""
    divisor = math.gcd(*(n for at, n in row.items() if at))
    return row if divisor == 1 else {at: n // divisor for at, n in row.items() if n // divisor}
