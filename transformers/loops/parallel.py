"""Find the loops whose iterations are independent, but for reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit import Op, PlannedTransformer, Program, Sym, constant, index, ops
from graphkit.analyzers.loops.dependence import DependenceAnalyzer, loop_name
from graphkit.analyzers.loops.recurrences import Recurrence, RecurrenceAnalyzer
from graphkit.kit import ParallelFor
from graphkit.transformers.loops.queries import carried_dependence, is_counted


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
            carried = self.analysis(RecurrenceAnalyzer)[loop]
            problem: object = "it carries a value from one iteration to the next"
            if all(map(self._splits, carried)):
                problem = carried_dependence(self.analysis(DependenceAnalyzer), loop)
            if problem is None:
                plan[loop] = tuple(recurrence.ufunc for recurrence in carried)
            else:
                self.remark(f"{loop_name(loop)} runs in order: {problem}", loop)
        return plan

    def _splits(self, recurrence: Recurrence) -> bool:
        if recurrence.kind != "reduction":
            return False
        ufunc, value = recurrence.ufunc, recurrence.source
        rounds = ufunc in (np.add, np.multiply) and value.numeric.kind in "fc"
        # A partial product of Python ints could overflow where the whole one is 0.
        grows = ufunc is np.multiply and value.type is index
        return not grows and not (rounds and self.exact)

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For):
            return None
        self.hits["parallel"] += 1
        parallel = ParallelFor(op.start, op.stop, op.step, op.inits, op.body, self.planned[sym])
        return self.mirror(sym, parallel)
