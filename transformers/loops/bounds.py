"""Remove the checks on indices: by proof, or with one test in front of the loop nest.

An index that is affine in the iterators is least and greatest at corners of their ranges. If those
two are in range, a copy of the nest with no checks runs; if not, the nest runs as it was.
"""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass, field
from typing import Any

from graphkit import ops
from graphkit.analyzers.access_patterns import AccessPatternAnalyzer, AccessPatterns
from graphkit.analyzers.affine import Affine, Atom, implies
from graphkit.ir import Op, Program, Sym, dim, i64, index, unpack
from graphkit.ops.loop_level import Position
from graphkit.transformers.loops.nests import PlannedTransformer, contents


@dataclass
class _Plan:
    wraps: dict[Sym, bool] = field(default_factory=dict)
    """For each `Position` that may go, whether its index is negative."""
    tested_at: dict[Sym, Sym] = field(default_factory=dict)
    """For those that need a test, the loop that it goes in front of."""
    tests: dict[Sym, dict[Affine, None]] = field(default_factory=dict)
    """What must be at least 0 in front of each loop."""
    passed: dict[Sym, bool] = field(default_factory=dict)
    """The tests around the code that is being emitted, and how they came out."""


class _Indices(AccessPatternAnalyzer):
    """Also keeps what is known at each `Position`."""

    def preprocess(self, program: Program) -> None:
        super().preprocess(program)
        self.positions: list[tuple[Sym, tuple[Affine, ...], tuple[Sym, ...]]] = []

    def visit(self, sym: Sym, op: Op) -> None:
        super().visit(sym, op)
        if sym.type is i64 and not isinstance(op, ops.Const):
            self.found.values.pop(sym, None)  # NumPy's arithmetic may wrap, and this is a proof.
        if isinstance(op, Position):
            self.positions.append((sym, self.facts, tuple(self.enclosing)))


class RemoveIndexChecks(PlannedTransformer):
    """Delete each `Position` that is proved in range, or that a test before its loops covers.

    for i in range(n):           ->    if n < len(a):
        a[checked(i + 1)] = 0              for i in range(n): a[i + 1] = 0
                                       else:
                                           the loop as it was
    """

    def plan(self, program: Program) -> _Plan | None:
        if not any(isinstance(op, Position) for _, op in program.walk()):
            return None
        analyzer, plan = _Indices(), _Plan()
        patterns = analyzer.run(program)
        inside = functools.cache(contents)
        for sym, facts, enclosing in analyzer.positions:
            at, size = map(patterns.affine, sym.op.inputs)
            starts_in_range = implies(facts, at)
            wraps = not starts_in_range and implies(facts, -at - 1)
            at = at + size if wraps else at
            claims = [at] * (not starts_in_range) + [size - 1 - at]
            claims = [claim for claim in claims if not implies(facts, claim)]
            if not claims:
                plan.wraps[sym] = wraps
            for depth, loop in enumerate(enclosing if claims else ()):
                tests = _corners(claims, at, enclosing[depth:], patterns)
                atoms = (atom for test in tests or () for atom in test.atoms)
                if tests is not None and all(_is_known(x, inside(loop)) for x in atoms):
                    plan.wraps[sym], plan.tested_at[sym] = wraps, loop
                    plan.tests.setdefault(loop, {}).update(dict.fromkeys(tests))
                    break
        return plan if plan.wraps else None

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        plan = self.planned
        if sym not in plan.tests or not all(plan.passed.values()):
            return None

        def version(passed: bool) -> Any:
            plan.passed[sym] = passed
            results = unpack(self.mirror(sym, self.transform_blocks(sym, op)))
            del plan.passed[sym]
            return results

        if not plan.tests[sym]:
            return version(True)
        self.hits["versioned"] += 1
        test = functools.reduce(operator.and_, (self._value(x) >= 0 for x in plan.tests[sym]))
        return ops.cond(test, lambda: version(True), lambda: version(False))

    def _value(self, value: Affine) -> Any:
        def atom(x: Atom) -> Any:
            return ops.cast(self[x.sym], index) if x.kind == "value" else dim(self[x.sym], x.axis)

        return sum(math.prod(map(atom, product), start=n) for product, n in value.terms.items())

    def transform(self, sym: Sym, op: Op) -> Any:
        plan = self.planned
        if sym not in plan.wraps or not isinstance(op, Position):
            return None
        if sym in plan.tested_at and not plan.passed.get(plan.tested_at[sym]):
            return None
        self.hits["removed"] += 1
        entry = ops.cast(op.entry, index)
        return entry + op.size if plan.wraps[sym] else entry


def _is_known(atom: Atom, inside: set[Sym]) -> bool:
    """Whether an atom can be computed, in 64 bits, in front of a loop."""
    return atom.sym not in inside and (atom.kind == "size" or atom.sym.dtype != "uint64")


def _corners(
    claims: list[Affine],
    at: Affine,
    nest: tuple[Sym, ...],
    patterns: AccessPatterns,
) -> list[Affine] | None:
    """Tests without the iterators of `nest` that imply the claims, if they are likely to pass."""
    loops = [sym.op for sym in nest if isinstance(sym.op, ops.For)]
    if not isinstance(nest[0].op, ops.For) or any(loop.keep_going is not None for loop in loops):
        return None
    is_conditional = any(isinstance(sym.op, ops.If) for sym in nest)
    if is_conditional and all(at != Affine.of(loop.iterator) for loop in loops):
        return None  # The branch may be what keeps it in range.
    for loop in reversed(loops):
        (atom,), lowered = Affine.of(loop.iterator).atoms, []
        start, stop, step = map(patterns.affine, loop.inputs[:3])
        for claim in claims:
            slope, rest = claim.split(atom)
            if atom in slope.atoms:
                return None
            if slope != 0:
                # A sign that is not known is taken to be the usual one, and tested.
                forward = (step.constant or 1) > 0
                rising = sum(slope.terms.values()) > 0
                signs = slope if rising else -slope, step if forward else -step
                lowered += [x for x in signs if not implies((), x)]
                last = stop - 1 if forward else stop + 1
                claim = rest + slope * (start if rising == forward else last)
            lowered.append(claim)
        claims = lowered
    if any(implies((), -claim - 1) for claim in claims):
        return None
    return [claim for claim in claims if not implies((), claim)]
