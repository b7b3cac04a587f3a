"""What the vectorized form of a nest takes for granted: claims on its indices, and more."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphkit import Refusal, Scalar, Sym, constant, emit, index, ops
from graphkit.analyzers.loops.addressing import Region
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.guards import Guards, emit_claims, evaluate
from graphkit.transformers.vectorize.nest import Nest

LARGEST_INT = 2**63 - 1
_MAX_TERMS = 16


class LaneGuards(Guards):
    """Also that Python's ints fit 64 bits, and any `tests` of arrays."""

    def __init__(self, nest: Nest) -> None:
        super().__init__(nest.patterns, nest.loop, nest.is_known)
        self.nest = nest
        self.small: dict[Affine, None] = {}
        """Magnitudes that must fit 64 bits."""
        self.tests: dict[tuple[Any, ...], None] = {}
        """Each is an op class that gives a boolean, and its arrays."""
        for loop in (sym for sym in (nest.loop, *nest.statements) if isinstance(sym.op, ops.For)):
            if (step := self.bounds(loop)[2]).constant is None and self.trips(loop) is not None:
                self.claims[step - 1] = None
            for view in nest.measured(loop).values():
                self.require_whole(view)

    def bounds(self, loop: Sym) -> tuple[Affine, Affine, Affine]:
        return self.nest.bounds(loop)

    def require_whole(self, region: Region) -> None:
        if not self.require(*region.conditions, region=region):
            raise Refusal("a slice in it may be cut short, or counted from the end")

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
            raise Refusal("its Python ints may need more than 64 bits")
        if magnitude is not None and magnitude.constant is None:
            self.small[magnitude] = None
        return magnitude is not None

    # ---- The check itself ----

    def emit(self, atom_value: Callable[[Atom], Any], value: Callable[[Sym], Sym]) -> list[Any]:
        conditions = emit_claims(self.claims, self.facts, atom_value)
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
