"""Find the loops whose iterations are independent, but for reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit import Op, PlannedTransformer, Program, Refusal, Sym, analyze, constant, index, ops
from graphkit.analyzers.loops.associative import reorders
from graphkit.analyzers.loops.dependence import DependenceAnalyzer, loop_name
from graphkit.analyzers.loops.recurrences import Recurrence, RecurrenceAnalyzer
from graphkit.kit import ParallelFor
from graphkit.transformers.loops.queries import carried_dependence, is_counted, is_scheduled_by_hand


class MarkParallel(PlannedTransformer):
    """Turn each `For` that allows it into a `ParallelFor`. With `exact`, float sums stay serial.

    for i in range(n):    ->    parallel for i in range(n), combined by add:
        total += a[i]               total += a[i]
    """

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact

    def plan(self, program: Program) -> dict[Sym, tuple[np.ufunc, ...]]:
        plan = {}
        for loop, op in program.walk():
            if type(op) is not ops.For or not constant(op.step) or not is_counted(loop):
                continue
            try:
                if not is_scheduled_by_hand(loop):
                    found = combiners(program, loop, self.exact)
                    require_independence(program, loop)
                    plan[loop] = found
            except Refusal as refusal:
                self.remark(f"{loop_name(loop)} runs in order: {refusal}", loop)
        return plan

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For):
            return None
        self.hits["parallel"] += 1
        parallel = ParallelFor(op.start, op.stop, op.step, op.inits, op.body, self.planned[sym])
        return self.mirror(sym, parallel)


def combiners(program: Program, loop: Sym, exact: bool) -> tuple[np.ufunc, ...]:
    """The ufunc of each value that a loop carries. It raises if one is not a reduction."""
    carried = analyze(program, RecurrenceAnalyzer)[loop]
    if not all(can_combine(recurrence, exact) for recurrence in carried):
        raise Refusal("it carries a value from one iteration to the next")
    return tuple(recurrence.ufunc for recurrence in carried)


def require_independence(program: Program, loop: Sym) -> None:
    """Raise if one iteration depends on another through memory."""
    if (dependence := carried_dependence(analyze(program, DependenceAnalyzer), loop)) is not None:
        raise Refusal(str(dependence))


def can_combine(recurrence: Recurrence, exact: bool) -> bool:
    """Whether it is a reduction whose terms may be taken in parts."""
    if recurrence.kind != "reduction":
        return False
    ufunc, value = recurrence.ufunc, recurrence.source
    # A partial product of Python ints could overflow where the whole one is 0.
    grows = ufunc is np.multiply and value.type is index
    return not grows and not (exact and reorders(ufunc, value))
