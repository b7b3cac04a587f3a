"""The least and the greatest value that each integer scalar can have, by interval arithmetic."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from graphkit import Block, ConditionalDataflow, Induction, Op, Program, Scalar, Sym, Traversal, ops
from graphkit.kit import INPUT, inductions_of, table

# Bounds beyond this are dropped, so that a chain of products cannot make them enormous.
_LARGEST = 2**128
_VISITS = "preprocess", "visit", "leave", "visit_block"


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included. An end that is unknown is infinite."""

    low: float = -math.inf
    high: float = math.inf

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @staticmethod
    def of_type(type: Scalar) -> Interval:
        if type.kind == "b":
            return Interval(0, 1)
        if type.weak:
            return Interval()
        return Interval(np.iinfo(type.dtype).min, np.iinfo(type.dtype).max)

    def __str__(self) -> str:
        return f"[{self.low}, {self.high}]"


_ANY = Interval()


def _hull(*values: float) -> Interval:
    low, high = min(values), max(values)
    return Interval(
        -math.inf if abs(low) > _LARGEST else low, math.inf if abs(high) > _LARGEST else high
    )


def _meet(a: Interval, b: Interval) -> Interval | None:
    low, high = max(a.low, b.low), min(a.high, b.high)
    return Interval(low, high) if low <= high else None


class Ranges(dict[Sym, Interval]):
    """What `RangeAnalyzer` finds: an `Interval` for any integer or boolean scalar."""

    facts: Any = None

    def at(self, sym: Sym, statement: Sym) -> Interval:
        """The range of `sym` where a statement uses it, under the conditions around that."""
        return _meet(self[sym], self.facts.at(sym, statement) or _ANY) or self[sym]

    def __missing__(self, sym: Sym) -> Interval:
        if not _is_integer(sym):
            raise KeyError(f"{sym} is {sym.type}, not an integer scalar")
        return Interval.of_type(sym.numeric.element)

    def __rich__(self) -> Any:
        return table("Integer ranges", ("symbol", "range"), self.items())


def _is_integer(sym: Sym) -> bool:
    return isinstance(sym.type, Scalar) and sym.type.kind in "biu"


class RangeAnalyzer(ConditionalDataflow[Interval | None], Traversal):
    """Finds the `Ranges` of a program.

    A bound that keeps moving around a loop is given up, unless the loop's condition holds it.
    A subclass that knows more can extend `transfer`, or put it in `ranges` as it visits.
    """

    bottom = None
    widen_after = 1

    def preprocess(self, program: Program) -> None:
        self.ranges = Ranges()

    def join(self, a: Interval | None, b: Interval | None) -> Interval | None:
        return Interval(min(a.low, b.low), max(a.high, b.high)) if a and b else a or b

    def widen(self, old: Interval | None, new: Interval | None) -> Interval | None:
        if old is None or new is None:
            return new
        low, high = old.low == new.low, old.high == new.high
        return Interval(new.low if low else -math.inf, new.high if high else math.inf)

    def initial(self, sym: Sym) -> Interval | None:
        is_argument = sym.scope is self.program.body.scope and sym.op is INPUT
        return self.ranges.get(sym, _ANY) if is_argument else None

    def restrict(self, sym: Sym, fact: Interval | None) -> Interval | None:
        if fact is None or not _is_integer(sym):
            return fact and _ANY
        # What does not fit its type wraps around, and may then be anything.
        whole = Interval.of_type(sym.numeric.element)
        return fact if fact.within(whole) else whole

    def transfer(self, sym: Sym, op: Op, facts: list[Interval | None]) -> Interval | None:
        if not _is_integer(sym):
            return _ANY
        given = {x: fact for x, fact in zip(op.inputs, facts) if fact and _is_integer(x)}
        if op.blocks:
            swept = (
                x for block in op.blocks for x in inductions_of(op, block) if x.iterator is sym
            )
            return next((_swept(induction, given) for induction in swept), _ANY)
        if isinstance(op, ops.Const):
            return _hull(int(op.value))
        if isinstance(op, ops.Dim):
            size = op.array.numeric.shape[op.axis]
            return Interval(0, sys.maxsize) if size is None else _hull(size)
        if not op.inputs or not all(map(_is_integer, op.inputs)):
            return _ANY
        a, b = facts[0], facts[-1]
        if isinstance(op, ops.Compare):
            return a and b and _compared(type(op), a, b)
        return a and b and (_computed(op, a, b) or _ANY)

    def may_be(self, fact: Interval | None, holds: bool) -> bool:
        return fact is not None and fact.low <= holds <= fact.high

    def runs(self, sym: Sym, block: Block, fact_of: Any) -> bool:
        for induction in inductions_of(sym.op, block):
            given = {x: fact_of(x) for x in induction[1:] if isinstance(x, Sym)}
            if not all(given.values()) or _meet(_swept(induction, given), _ANY) is None:
                return False
        return True

    def narrow(
        self, sym: Sym, fact: Interval | None, test: Sym, holds: bool, fact_of: Any
    ) -> Interval | None:
        op = test.op
        if fact is None or sym is test:
            return fact and _meet(fact, Interval(holds, holds))
        if type(op) not in _SIGNS or not all(map(_is_integer, op.inputs)):
            return fact
        is_left = op.inputs[0] is sym
        other, signs = fact_of(op.inputs[is_left]), _SIGNS[type(op)]
        signs = signs if holds else {-1, 0, 1} - signs
        return other and _where(fact, signs if is_left else {-x for x in signs}, other)

    def process(self, program: Program) -> Any:
        facts = self.ranges.facts = super().process(program)
        known = ((sym, self.restrict(sym, facts[sym])) for sym in facts if _is_integer(sym))
        self.ranges.update((sym, fact) for sym, fact in known if fact is not None)
        visits = any(getattr(type(self), x) is not getattr(RangeAnalyzer, x) for x in _VISITS)
        return Traversal.process(self, program) if visits else program

    def visit(self, sym: Sym, op: Op) -> None:
        """Pass on what a subclass has found out about the operands."""
        facts: list[Interval | None] = [self.ranges.get(x, _ANY) for x in op.inputs]
        for x in filter(_is_integer, (sym, *(x for block in op.blocks for x in block.inputs))):
            old, new = self.ranges[x], self.restrict(x, self.transfer(x, op, facts)) or _ANY
            self.ranges[x] = Interval(max(old.low, new.low), min(old.high, new.high))

    def postprocess(self, program: Program) -> Ranges:
        return self.ranges


# The signs of `a - b` for which each comparison is true.
_SIGNS: dict[type[Op], set[int]] = {
    ops.Less: {-1},
    ops.LessEqual: {-1, 0},
    ops.Equal: {0},
    ops.NotEqual: {-1, 1},
    ops.GreaterEqual: {0, 1},
    ops.Greater: {1},
}


def _where(a: Interval, signs: set[int], b: Interval) -> Interval | None:
    """The part of `a` whose difference from some value in `b` has one of these signs."""
    sides = {-1: Interval(high=b.high - 1), 0: b, 1: Interval(low=b.low + 1)}
    parts = [part for sign in signs if (part := _meet(a, sides[sign]))]
    return Interval(min(x.low for x in parts), max(x.high for x in parts)) if parts else None


def _compared(kind: type[Op], a: Interval, b: Interval) -> Interval:
    signs = _SIGNS.get(kind)
    if signs is None:
        return _ANY
    return Interval(int(not _where(a, {-1, 0, 1} - signs, b)), int(bool(_where(a, signs, b))))


def _swept(induction: Induction, given: dict[Sym, Interval]) -> Interval:
    start, stop, step = (
        given.get(x, _ANY) if isinstance(x, Sym) else _hull(int(x)) for x in induction[1:]
    )
    low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
    high = start.high if step.high <= 0 else max(start.high, stop.high - 1)
    return Interval(low, high)


def _computed(op: Op, a: Interval, b: Interval) -> Interval | None:
    """From the ranges of the first and the last operand."""
    match op:
        case ops.Cast() | ops.Pos():
            return a
        case ops.Not():
            return _compared(ops.Equal, a, Interval(0, 0))
        case ops.Neg():
            return Interval(-a.high, -a.low)
        case ops.Abs():
            return Interval(max(a.low, -a.high, 0), a.magnitude)
        case ops.Add():
            return _hull(a.low + b.low, a.high + b.high)
        case ops.Sub():
            return _hull(a.low - b.high, a.high - b.low)
        case ops.Mul():
            return _hull(*(x * y if x and y else 0 for x in a for y in b))
        case ops.FloorDiv() if b.low > 0 and b.high < math.inf and a.magnitude < math.inf:
            return _hull(*(x // y for x in a for y in b))
        case ops.FloorDiv():
            return Interval(0 if min(a.low, b.low) >= 0 else -a.magnitude, a.magnitude)
        case ops.Mod():
            return Interval(min(b.low + 1, 0), max(b.high - 1, 0))
        case ops.RightShift():
            return _hull(0, *a) if b.low >= 0 else None
        case ops.BitAnd() if max(a.low, b.low) >= 0:
            return Interval(0, min(x.high for x in (a, b) if x.low >= 0))
        case ops.ScalarMin() | ops.Minimum():
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case ops.ScalarMax() | ops.Maximum():
            return Interval(max(a.low, b.low), max(a.high, b.high))
    return None
