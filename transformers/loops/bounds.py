"""Remove the checks on indices: by proof, or with one test in front of the loop nest.

An index that is affine in the iterators is least and greatest at corners of their ranges. If those
two are in range, a copy of the nest with no checks runs; if not, the nest runs as it was. For any
other index, the proof may use what holds of carried values, and the ranges of integers.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphkit import Op, PlannedTransformer, Program, Sym, i64, index, ops, unpack
from graphkit.analyzers.loops.access_patterns import AccessPatternAnalyzer, AccessPatterns
from graphkit.analyzers.loops.affine import Affine, Atom, implies
from graphkit.analyzers.loops.guards import Guards, emit_atom, emit_claims
from graphkit.analyzers.loops.invariants import invariants
from graphkit.analyzers.loops.ranges import Interval, RangeAnalyzer
from graphkit.kit import Position, Uses
from graphkit.transformers.loops.queries import contents


@dataclass
class _Proofs:
    patterns: AccessPatterns
    wraps: dict[Sym, bool] = field(default_factory=dict)
    """For each `Position` that may go, whether its index is negative."""
    tested_at: dict[Sym, Sym] = field(default_factory=dict)
    """For those that need a test, the loop that it goes in front of."""
    tests: dict[Sym, dict[Affine, None]] = field(default_factory=dict)
    """What must be at least 0 in front of each loop."""
    passed: dict[Sym, bool] = field(default_factory=dict)
    """The tests around the code that is being emitted, and how they came out."""


class ExactIndices(AccessPatternAnalyzer):
    """Follows only Python's ints, and also keeps what is known at each `Position`."""

    def preprocess(self, program: Program) -> None:
        super().preprocess(program)
        self.positions: list[tuple[Sym, tuple[Affine, ...], tuple[Sym, ...]]] = []

    def visit(self, sym: Sym, op: Op) -> None:
        super().visit(sym, op)
        if sym.type is i64 and not isinstance(op, ops.Const):
            self.found.values.pop(sym, None)  # NumPy's arithmetic may wrap, and this is a proof.
        if isinstance(op, Position):
            self.positions.append((sym, self.facts, tuple(self.enclosing)))


class _MachineRanges(RangeAnalyzer):
    """Native code may finish an iteration of a `For` after a Python int in it has overflowed."""

    def transfer(self, sym: Sym, op: Op, facts: list[Interval | None]) -> Interval | None:
        found = super().transfer(sym, op, facts)
        if found is None or op.blocks or found.within(Interval.of_type(i64)):
            return found
        loops = [x.op for x in self.analysis(Uses).enclosing(sym) if isinstance(x.op, ops.Loop)]
        return Interval() if loops and isinstance(loops[-1], ops.For) else found


class RemoveIndexChecks(PlannedTransformer):
    """Delete each `Position` that is proved in range, or that a test before its loops covers.

    for i in range(n):           ->    if n < len(a):
        a[checked(i + 1)] = 0              for i in range(n): a[i + 1] = 0
                                       else:
                                           the loop as it was
    """

    def plan(self, program: Program) -> _Proofs | None:
        if not any(isinstance(op, Position) for _, op in program.walk()):
            return None
        analyzer = ExactIndices()
        patterns = analyzer.run(program)
        plan = _Proofs(patterns)
        inside = functools.cache(contents)
        carried = functools.cache(functools.partial(invariants, patterns))
        for sym, facts, enclosing in analyzer.positions:
            at, size = map(patterns.affine, sym.op.inputs)
            if not patterns.is_affine(at):
                facts += tuple(x for loop in enclosing for x in carried(loop))
                facts += tuple(self._ranges(at, sym))
            starts_in_range = implies(facts, at)
            wraps = not starts_in_range and implies(facts, -at - 1)
            at = at + size if wraps else at
            claims = [at] * (not starts_in_range) + [size - 1 - at]
            claims = [claim for claim in claims if not implies(facts, claim)]
            if not claims:
                plan.wraps[sym] = wraps
            for depth, loop in enumerate(enclosing if claims else ()):
                if not _may_pass(at, enclosing[depth:]):
                    continue
                guards = Guards(patterns, loop, functools.partial(_is_known, inside(loop)))
                if guards.require(*claims):
                    plan.wraps[sym], plan.tested_at[sym] = wraps, loop
                    plan.tests.setdefault(loop, {}).update(guards.claims)
                    break
        return plan if plan.wraps else None

    def _ranges(self, at: Affine, position: Sym) -> Iterator[Affine]:
        for atom in (x for x in at.atoms if x.kind == "value" and not _is_any_word(x.sym)):
            low, high = self.analysis(_MachineRanges).at(atom.sym, position)
            value = Affine.of(atom.sym)
            if math.isfinite(low):
                yield value - int(low)
            if math.isfinite(high):
                yield -value + int(high)

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        plan = self.planned
        if sym not in plan.tests or not all(plan.passed.values()):
            return None

        def version(passed: bool) -> Any:
            plan.passed[sym] = passed
            results = unpack(self.mirror(sym, self.transform_blocks(sym, op)))
            del plan.passed[sym]
            return results

        value = functools.partial(emit_atom, plan.patterns, self.__getitem__)
        tests = emit_claims(plan.tests[sym], plan.patterns.facts[sym], value)
        self.hits["versioned"] += bool(tests)
        return ops.versioned(tests, lambda: version(True), lambda: version(False))

    def transform(self, sym: Sym, op: Op) -> Any:
        plan = self.planned
        if sym not in plan.wraps or not isinstance(op, Position):
            return None
        if sym in plan.tested_at and not plan.passed.get(plan.tested_at[sym]):
            return None
        self.hits["removed"] += 1
        entry = ops.cast(op.entry, index)
        return entry + op.size if plan.wraps[sym] else entry


def _is_any_word(sym: Sym) -> bool:
    """Whether it is data of 32 bits or more, whose range would prove nothing."""
    return isinstance(sym.op, ops.ElementAccess) and sym.dtype.itemsize >= 4


def _is_known(inside: set[Sym], atom: Atom) -> bool:
    """Whether an atom can be computed, in 64 bits, in front of a loop."""
    if atom.kind == "trips":
        return True
    return atom.sym not in inside and (atom.kind == "size" or atom.sym.dtype != "uint64")


def _may_pass(at: Affine, nest: tuple[Sym, ...]) -> bool:
    """Whether a test of all the iterations is likely to. An exit or a branch may rule some out."""
    loops = [sym.op for sym in nest if isinstance(sym.op, ops.For)]
    if not isinstance(nest[0].op, ops.For) or any(loop.keep_going is not None for loop in loops):
        return False
    is_conditional = any(isinstance(sym.op, ops.If) for sym in nest)
    return not is_conditional or any(at == Affine.of(loop.iterator) for loop in loops)
