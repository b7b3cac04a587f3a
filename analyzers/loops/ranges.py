"""The least and the greatest value that each integer scalar can have, by interval arithmetic."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from graphkit import Dataflow, Induction, Op, Program, Scalar, Sym, Traversal, ops
from graphkit.kit import INPUT, inductions_of, table

# Bounds beyond this are dropped, so that a chain of products cannot make them enormous.
_LARGEST = 2**128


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


class Ranges(dict[Sym, Interval]):
    """What `RangeAnalyzer` finds: an `Interval` for any integer or boolean scalar."""

    def __missing__(self, sym: Sym) -> Interval:
        if not _is_integer(sym):
            raise KeyError(f"{sym} is {sym.type}, not an integer scalar")
        return Interval.of_type(sym.numeric.element)

    def __rich__(self) -> Any:
        return table("Integer ranges", ("symbol", "range"), self.items())


def _is_integer(sym: Sym) -> bool:
    return isinstance(sym.type, Scalar) and sym.type.kind in "biu"


class RangeAnalyzer(Dataflow[Interval | None], Traversal):
    """Finds the `Ranges` of a program. A bound that keeps moving around a loop is given up.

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
        return a and b and (_computed(op, a, b) or _ANY)

    def process(self, program: Program) -> Any:
        facts = super().process(program)
        known = ((sym, self.restrict(sym, facts[sym])) for sym in facts if _is_integer(sym))
        self.ranges.update((sym, fact) for sym, fact in known if fact is not None)
        return program if type(self) is RangeAnalyzer else Traversal.process(self, program)

    def visit(self, sym: Sym, op: Op) -> None:
        """Pass on what a subclass has found out about the operands."""
        facts: list[Interval | None] = [self.ranges.get(x, _ANY) for x in op.inputs]
        for x in filter(_is_integer, (sym, *(x for block in op.blocks for x in block.inputs))):
            old, new = self.ranges[x], self.restrict(x, self.transfer(x, op, facts)) or _ANY
            self.ranges[x] = Interval(max(old.low, new.low), min(old.high, new.high))

    def postprocess(self, program: Program) -> Ranges:
        return self.ranges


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
