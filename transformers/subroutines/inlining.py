"""Put the bodies of functions in the place of their calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit import Op, PlannedTransformer, Program, Sym, analyze, ops
from graphkit.kit import Summary, Uses, needed
from graphkit.transformers.subroutines.pruning import PruneFunctions


class Inline(PlannedTransformer):
    """Inline each call for which `predicate(sym, op)` holds, unless its callee is recursive.

    def f(a): return a * a    ->    y = x * x
    y = f(x)
    """

    def __init__(self, predicate: Callable[[Sym, ops.Invoke], object] | None = None) -> None:
        self.predicate = predicate

    def plan(self, program: Program) -> dict[Sym, Summary]:
        calls = ((sym, op) for sym, op in program.walk() if isinstance(op, ops.Invoke))
        return {
            sym: callee
            for sym, op in (calls if program.functions else ())
            if (callee := op.function.get(Summary)) and not callee.recursive and self.wants(sym, op)
        }

    def wants(self, sym: Sym, op: ops.Invoke) -> bool:
        return self.predicate is None or bool(self.predicate(sym, op))

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.Invoke):
            return None
        self.hits["inlined"] += 1
        results = self.inline(self.planned[sym].body, *op.args)
        return results[0] if len(results) == 1 else results

    def postprocess(self, program: Program) -> Program:
        return PruneFunctions().run(program) if self.planned else program


class InlineIntoLoops(Inline):
    """Inline the calls that run in a loop or a recursion, so that the scheduler sees all of it.

    for i in range(n):    ->    for i in range(n):
        b[i] = f(a[i])              b[i] = a[i] * a[i]
    """

    def wants(self, sym: Sym, op: ops.Invoke) -> bool:
        return sym in analyze(self.program, _repeated_calls)


def _repeated_calls(program: Program) -> set[Sym]:
    uses = analyze(program, Uses)

    def repeats(owner: Sym) -> bool:
        callee = owner.op.function.get(Summary) if isinstance(owner.op, ops.Define) else None
        return callee.recursive if callee else any(map(owner.op.repeats, owner.op.blocks))

    def inner(call: Sym) -> list[Sym]:
        callee = call.op.inputs[0].get(Summary)
        return [x for x, op in callee.body.walk() if isinstance(op, ops.Invoke)] if callee else []

    calls = (sym for sym, op in program.walk() if isinstance(op, ops.Invoke))
    return needed((sym for sym in calls if any(map(repeats, uses.enclosing(sym)))), inner)
