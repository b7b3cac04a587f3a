"""What a fast form of a loop nest takes for granted, to be checked once on entry.

A claim is an expression that must not be negative. One about every iteration becomes one about the
worst: each iterator, innermost first, is replaced by the end of its range that makes it smallest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphkit import Sym, dim, index, ops
from graphkit.analyzers.loops.access_patterns import AccessPatterns
from graphkit.analyzers.loops.addressing import Region
from graphkit.analyzers.loops.affine import Affine, Atom, implies

_MAX_PRUNED = 32


class Guards:
    """The `claims` on what `is_known` on entry to a loop, and the means to make more."""

    def __init__(
        self, patterns: AccessPatterns, loop: Sym, is_known: Callable[[Atom], bool]
    ) -> None:
        self.patterns, self.facts, self.is_known = patterns, patterns.facts[loop], is_known
        self.claims: dict[Affine, None] = {}
        self.extremes: dict[Atom, tuple[Affine, Affine]] = {}
        """The ends of the iterators that are made to run over more than their own ranges."""

    def bounds(self, loop: Sym) -> tuple[Affine, Affine, Affine]:
        start, stop, step = map(self.patterns.affine, loop.op.inductions()[0][1:])
        return start, stop, step

    def trips(self, loop: Sym) -> Affine | None:
        """The number of iterations of a loop with one induction, where that is positive."""
        start, stop, step = self.bounds(loop)
        if step.constant in (1, -1):
            return (stop - start) * step
        gap = (stop - start).constant
        if gap is not None and step.constant:
            return Affine(len(range(0, gap, step.constant)))
        known = all(self.is_known(x) for bound in (start, stop, step) for x in bound.atoms)
        return Affine.of(loop, "trips") if known and step != 0 else None

    def ends(self, atom: Atom) -> tuple[Affine, Affine] | None:
        """The least and the greatest value of such a loop's iterator."""
        loop = self.patterns.iterators.get(atom.sym)
        if atom in self.extremes or loop is None or len(loop.op.inductions()) != 1:
            return self.extremes.get(atom)
        start, stop, step = self.bounds(loop)
        if step.constant is None and not self.require(step - 1):
            return None
        trips, rises = self.trips(loop), (step.constant or 1) > 0
        last = stop - (1 if rises else -1) if trips is None else start + step * (trips - 1)
        return None if step == 0 else (start, last) if rises else (last, start)

    def lowest(self, value: Affine, region: Region | None = None) -> Affine | None:
        """A bound from below that can be worked out on entry, if there is one."""
        spans = {x: (Affine(), n - 1) for x, n in (region.spans if region else ())}
        level = self.patterns.level
        while moving := [atom for atom in value.atoms if not self.is_known(atom)]:
            atom = max(moving, key=lambda x: (x.kind == "span", level(x.sym)))
            factor, rest = value.split(atom)
            ends = spans.get(atom) or self.ends(atom)
            if ends is None or atom in factor.atoms:
                return None
            falls = all(n < 0 for n in factor.terms.values())
            if not self.require(-factor if falls else factor):
                return None
            value = factor * ends[falls] + rest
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
        return low is not None and implies([*self.facts, *self.claims], low)

    def require(self, *claims: Affine, region: Region | None = None) -> bool:
        """Check on entry that the claims are never negative, unless that cannot succeed."""
        lows = [self.lowest(claim, region) for claim in claims]
        kept = [low for low in lows if low is not None and not implies(self.facts, -low - 1)]
        if len(kept) == len(lows):
            self.claims.update(dict.fromkeys(low for low in kept if low.constant is None))
        return len(kept) == len(lows)


def emit_claims(
    claims: Iterable[Affine], facts: Sequence[Affine], atom_value: Callable[[Atom], Any]
) -> list[Any]:
    """A condition for each claim that does not follow from the facts and the others."""
    # Of claims that differ by a constant, the least is enough.
    by_size = sorted(claims, key=lambda claim: -claim.terms.get((), 0))
    kept = list({claim - claim.terms.get((), 0): claim for claim in by_size}.values())
    for claim in kept[:_MAX_PRUNED]:
        others = [other for other in kept if other is not claim]
        kept = others if implies([*facts, *others], claim) else kept
    conditions = []
    for claim in kept:
        above = Affine({product: n for product, n in claim.terms.items() if n > 0})
        conditions.append(evaluate(above, atom_value) >= evaluate(above - claim, atom_value))
    return conditions


def emit_atom(patterns: AccessPatterns, new: Callable[[Sym], Sym], atom: Atom) -> Any:
    """The value of an atom, given the new symbol for an old one."""
    if atom.kind != "trips":
        return (
            dim(new(atom.sym), atom.axis) if atom.kind == "size" else ops.cast(new(atom.sym), index)
        )
    bounds = map(patterns.affine, atom.sym.op.inductions()[0][1:])
    return emit_trips(*(evaluate(x, functools.partial(emit_atom, patterns, new)) for x in bounds))


def emit_trips(start: Any, stop: Any, step: Any) -> Any:
    """A dynamic step that is not positive fails a guard, but must not fail here."""
    count = -((start - stop) // (step if isinstance(step, int) else ops.scalar_max(step, 1)))
    return max(count, 0) if isinstance(count, int) else ops.scalar_max(count, 0)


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
