"""The least and the greatest value that each integer scalar can have, by interval arithmetic."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from graphkit import ops
from graphkit.ir import Induction, Op, Program, Scalar, Sym
from graphkit.ir.core import Dim, Project
from graphkit.ir.questions import inductions_of
from graphkit.passes import Traversal
from graphkit.passes.display import table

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


class RangeAnalyzer(Traversal):
    """Finds the `Ranges` of a program. A value that a loop carries may be any of its type."""

    def preprocess(self, program: Program) -> None:
        self.ranges = Ranges()

    def postprocess(self, program: Program) -> Ranges:
        return self.ranges

    def visit(self, sym: Sym, op: Op) -> None:
        for block in op.blocks:
            for induction in inductions_of(op, block):
                self.ranges[induction.iterator] = self._swept(induction)
        if _is_integer(sym) and not op.blocks:
            found = self._interval(op)
            # What does not fit its type wraps around, and may then be anything.
            if found is not None and found.within(self.ranges[sym]):
                self.ranges[sym] = found

    def _swept(self, induction: Induction) -> Interval:
        start, stop, step = (
            self.ranges[x] if isinstance(x, Sym) else _hull(int(x)) for x in induction[1:]
        )
        low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
        high = start.high if step.high <= 0 else max(start.high, stop.high - 1)
        return Interval(low, high)

    def _interval(self, op: Op) -> Interval | None:
        match op:
            case ops.Const():
                return _hull(int(op.value))
            case Dim():
                size = op.array.numeric.shape[op.axis]
                return Interval(0, sys.maxsize) if size is None else _hull(size)
            case Project(source):
                for flow in source.op.flows() or ():
                    if flow.output == op.position:
                        return _hull(*(n for x in flow.sources(source.op) for n in self.ranges[x]))
        if not op.inputs or not all(map(_is_integer, op.inputs)):
            return None
        a, b = self.ranges[op.inputs[0]], self.ranges[op.inputs[-1]]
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
