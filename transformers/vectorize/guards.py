"""What the vectorized form of a nest takes for granted, to be checked once on entry.

A claim about every iteration becomes a claim about the worst one: each iterator, innermost first,
is replaced by the end of its range that makes the expression smallest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphkit import ops
from graphkit.analyzers.access_patterns import Region
from graphkit.analyzers.affine import Affine, Atom, implies
from graphkit.ir import Scalar, Sym, constant, emit, index
from graphkit.transformers.vectorize.nest import Blocked, Nest

LARGEST_INT = 2**63 - 1
_MAX_TERMS, _MAX_PRUNED = 16, 32


class Guards:
    """The claims that the emitter has relied on, and the means to make more."""

    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.claims: dict[Affine, None] = {}
        self.small: dict[Affine, None] = {}
        """Magnitudes that must fit 64 bits."""
        self.tests: dict[tuple[Any, ...], None] = {}
        """Each is an op class that gives a boolean, and its arrays."""
        self.extremes: dict[Atom, tuple[Affine, Affine]] = {}
        """The least and the greatest value of each iterator."""
        for sym in nest.loop, *nest.statements:
            if isinstance(sym.op, ops.For) and (ends := self._ends(sym)):
                self.extremes[Affine.of(sym.op.iterator).atoms[0]] = ends
            for view in nest.measured(sym).values() if isinstance(sym.op, ops.For) else ():
                self.require_whole(view)

    # ---- Bounds ----

    def trips(self, loop: Sym) -> Affine | None:
        """The number of iterations of a `For`, where that is positive."""
        start, stop, step = self.nest.bounds(loop)
        if step.constant in (1, -1):
            return (stop - start) * step
        gap = (stop - start).constant
        if gap is not None and step.constant:
            return Affine(len(range(0, gap, step.constant)))
        known = all(self.nest.is_known(x) for bound in (start, stop, step) for x in bound.atoms)
        return Affine.of(loop, "trips") if known and step != 0 else None

    def _ends(self, loop: Sym) -> tuple[Affine, Affine] | None:
        start, stop, step = self.nest.bounds(loop)
        trips, direction = self.trips(loop), step.constant
        if direction is None and trips is not None:
            self.claims[step - 1], direction = None, 1
        if not direction:
            return None
        last = stop - (1 if direction > 0 else -1) if trips is None else start + step * (trips - 1)
        return (start, last) if direction > 0 else (last, start)

    def lowest(self, value: Affine, region: Region | None = None) -> Affine | None:
        """A bound from below that can be worked out on entry, if there is one."""
        ends = self.extremes | {x: (Affine(), n - 1) for x, n in (region.spans if region else ())}
        level = self.nest.patterns.level
        while moving := [atom for atom in value.atoms if not self.nest.is_known(atom)]:
            atom = max(moving, key=lambda x: (x.kind == "span", level(x.sym)))
            factor, rest = value.split(atom)
            if atom not in ends or atom in factor.atoms:
                return None
            falls = all(n < 0 for n in factor.terms.values())
            if not self.require(-factor if falls else factor):
                return None
            value = factor * ends[atom][falls] + rest
        return value

    def highest(self, value: Affine) -> Affine | None:
        low = self.lowest(-value)
        return low and -low

    def box(self, loop: Sym) -> tuple[Affine, Affine] | None:
        """The least and the greatest value of a loop's iterator in the whole nest."""
        at = Affine.of(loop.op.blocks[0].inputs[0])
        low, high = self.lowest(at), self.highest(at)
        return (low, high) if low and high else None

    def is_certain(self, claim: Affine, region: Region | None = None) -> bool:
        low = self.lowest(claim, region)
        return low is not None and implies([*self.nest.facts, *self.claims], low)

    def require(self, *claims: Affine, region: Region | None = None) -> bool:
        """Check on entry that the claims are never negative, unless that cannot succeed."""
        lows = [self.lowest(claim, region) for claim in claims]
        kept = [low for low in lows if low is not None and not implies(self.nest.facts, -low - 1)]
        if len(kept) == len(lows):
            self.claims.update(dict.fromkeys(low for low in kept if low.constant is None))
        return len(kept) == len(lows)

    def require_whole(self, region: Region) -> None:
        if not self.require(*region.conditions, region=region):
            raise Blocked("a slice in it may be cut short, or counted from the end")

    # ---- Python's ints ----

    @functools.cached_property
    def magnitudes(self) -> dict[Sym, Affine | None]:
        """For Python ints, a bound on the absolute value in terms of the atoms' absolute values."""
        found: dict[Sym, Affine | None] = {}
        for sym in self.nest.statements:
            if sym.type is index and not self.nest.is_invariant(sym):
                bound = self._magnitude(sym, lambda x: self.magnitude(x, found))
                found[sym] = bound if bound and len(bound.terms) <= _MAX_TERMS else None
        return found

    def magnitude(
        self, sym: Sym, known: Mapping[Sym, Affine | None] | None = None
    ) -> Affine | None:
        if not isinstance(sym.type, Scalar) or sym.type.kind not in "biu":
            return None
        static = self.nest.ranges[sym].magnitude
        if static < 2**40:
            return Affine(int(static))
        if self.nest.is_invariant(sym):
            return _absolute([self.nest.patterns.affine(sym)])
        if sym in self.nest.patterns.iterators:
            return _absolute([self.lowest(Affine.of(sym)), self.highest(Affine.of(sym))])
        return (self.magnitudes if known is None else known).get(sym)

    def _magnitude(self, sym: Sym, of: Callable[[Sym], Affine | None]) -> Affine | None:
        op = sym.op
        if isinstance(op, ops.Project) and isinstance(op.source.op, ops.If):
            return _absolute(of(block.results[op.position]) for block in op.source.op.blocks)
        a, b = (of(op.inputs[0]), of(op.inputs[-1])) if op.inputs else (None, None)
        power: Any = constant(op.inputs[-1]) if op.inputs else None
        match op:
            case ops.Add() | ops.Sub() | ops.Extremum():
                return _absolute([a, b])
            case ops.BitAnd() | ops.BitOr() | ops.BitXor():
                return _absolute([a, a, b, b])
            case ops.Mul():
                return a and b and a * b
            case ops.Pow() if a and power in range(1, 9):
                return math.prod([a] * int(power), start=Affine(1))
            case ops.LeftShift() if a and power in range(64):
                return a * (1 << int(power))
            case ops.Neg() | ops.Abs() | ops.FloorDiv() | ops.RightShift():
                return a
            case ops.Mod():
                return b
        return None

    def require_small(self, magnitude: Affine | None) -> bool:
        """Check on entry that a magnitude, if there is one, fits 64 bits."""
        if magnitude is not None and sum(magnitude.terms.values()) > LARGEST_INT:
            raise Blocked("its Python ints may need more than 64 bits")
        if magnitude is not None and magnitude.constant is None:
            self.small[magnitude] = None
        return magnitude is not None

    # ---- The check itself ----

    def emit(self, atom_value: Callable[[Atom], Any], value: Callable[[Sym], Sym]) -> list[Any]:
        """The conditions, without those that follow from the others."""
        # Of claims that differ by a constant, the least is enough.
        by_size = sorted(self.claims, key=lambda claim: -claim.terms.get((), 0))
        kept = list({claim - claim.terms.get((), 0): claim for claim in by_size}.values())
        for claim in kept[:_MAX_PRUNED]:
            others = [other for other in kept if other is not claim]
            kept = others if implies([*self.nest.facts, *others], claim) else kept
        conditions = []
        for claim in kept:
            above = Affine({product: n for product, n in claim.terms.items() if n > 0})
            conditions.append(evaluate(above, atom_value) >= evaluate(above - claim, atom_value))
        if self.small:
            products = {product for bound in self.small for product in bound.terms}
            largest = Affine(
                {p: max(x.terms.get(p, 0) for x in self.small) for p in sorted(products)}
            )
            conditions.append(evaluate(largest, lambda x: abs(atom_value(x))) <= LARGEST_INT)
        return conditions + [emit(op(*map(value, arrays))) for op, *arrays in self.tests]


def _absolute(parts: Iterable[Affine | None]) -> Affine | None:
    total = Affine()
    for part in parts:
        if part is None:
            return None
        total += Affine({product: abs(n) for product, n in part.terms.items()})
    return total


def plus(a: Any, b: Any) -> Any:
    """`a + b` for ints and symbols, with no statement for adding 0."""
    if isinstance(b, int) and b <= 0:
        return a - -b if b else a
    return b if isinstance(a, int) and not a else a + b


def times(a: Any, b: Any) -> Any:
    for known, other in (a, b), (b, a):
        if isinstance(known, int) and known in (0, 1):
            return other if known else 0
    return a * b


def evaluate(value: Affine, atom_value: Callable[[Atom], Any]) -> Any:
    """Emit an expression. It is an int if its atoms are."""
    total: Any = 0
    for product, n in sorted(value.terms.items(), key=lambda term: term[1] < 0):
        term = functools.reduce(times, map(atom_value, product), abs(n))
        total = plus(total, term) if n > 0 else total - term
    return total
