"""Sparse conditional constant propagation, for the values that loops carry.

Folding sees no further than a loop's inputs. This takes each of them to keep its first value until
a path that may be taken shows otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graphkit import (
    Block,
    ConditionalDataflow,
    Flow,
    Induction,
    Op,
    PlannedTransformer,
    Program,
    Scalar,
    Sym,
    constant,
    index,
    ops,
)
from graphkit.analyzers.loops.counted import trip_count
from graphkit.kit import INPUT, Uses, exact_key, fold, inductions_of, needed


@dataclass(frozen=True)
class _Known:
    """One value, as a constant symbol. Facts are compared by its bits."""

    key: object
    sym: Sym = field(compare=False)


_VARIES = "varies"
_Fact = _Known | str | None


def _known(value: Any, like: Sym) -> _Known:
    return _Known(exact_key(value), Sym(like.type, ops.Const(value), like.scope))


class _Constants(ConditionalDataflow[_Fact]):
    bottom = None

    def join(self, a: _Fact, b: _Fact) -> _Fact:
        return b if a is None else a if b is None or a == b else _VARIES

    def initial(self, sym: Sym) -> _Fact:
        return _VARIES if sym.op is INPUT and sym.scope is self.program.body.scope else None

    def transfer(self, sym: Sym, op: Op, facts: list[_Fact]) -> _Fact:
        if isinstance(op, ops.Const):
            return _Known(exact_key(op.value), sym)
        if op.blocks or not isinstance(sym.type, Scalar) or any(x is _VARIES for x in facts):
            return _VARIES
        known = [x.sym for x in facts if isinstance(x, _Known)]
        if len(known) < len(facts):
            return None
        value = fold(op.with_inputs(known), sym.type)
        return _VARIES if value is None else _known(value, sym)

    def may_be(self, fact: _Fact, holds: bool) -> bool:
        return bool(constant(fact.sym)) == holds if isinstance(fact, _Known) else fact is not None

    def runs(self, sym: Sym, block: Block, fact_of: Any) -> bool:
        for induction in inductions_of(sym.op, block):
            bounds = [fact_of(x) if isinstance(x, Sym) else x for x in induction[1:]]
            if any(x is None for x in bounds):
                return False
            known: list[Any] = [x.sym if isinstance(x, _Known) else x for x in bounds]
            if not any(x is _VARIES for x in known):
                if trip_count(Induction(induction.iterator, *known)) == 0:
                    return False
        return True

    def narrow(self, sym: Sym, fact: _Fact, test: Sym, holds: bool, fact_of: Any) -> _Fact:
        if fact is not _VARIES or not isinstance(sym.type, Scalar):
            return fact
        if sym is test:
            return _known(sym.type.python(holds), sym)
        # Equal floats may differ in their bits.
        if isinstance(test.op, ops.Equal if holds else ops.NotEqual) and sym.type is index:
            other = next((x for x in test.op.inputs if x is not sym), sym)
            return fact_of(other) if other.type is index else fact
        return fact


class PropagateConstants(PlannedTransformer):
    """Replace each carried value that is the same constant on every path that may be taken.

    x = 1                      ->    x = 1
    for i in range(n):               for i in range(n):
        if x != 1: x = 2                 if 1 != 1: x = 2
    return x                         return 1
    """

    def plan(self, program: Program) -> dict[Sym, Any]:
        flows = [(op, flow) for _, op in program.walk() if op.blocks for flow in op.flows() or ()]
        if not any(_may_stay(op, flow) for op, flow in flows):
            return {}
        facts, uses = self.analysis(_Constants), self.analysis(Uses)
        return {
            sym: constant(fact.sym)
            for sym, fact in facts.items()
            if isinstance(fact, _Known) and _is_joined(sym) and uses.is_used(sym)
        }

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        self.hits["propagated"] += sum(old in self.planned for old in block.inputs)
        return self.inline(block, *map(self.planned.get, block.inputs, inputs))

    def transform(self, sym: Sym, op: Op) -> Any:
        self.hits["propagated"] += sym in self.planned
        return self.planned.get(sym)


def _is_joined(sym: Sym) -> bool:
    """Whether paths meet in it. Folding takes care of all the others."""
    return sym.op is INPUT or (isinstance(sym.op, ops.Project) and bool(sym.op.source.op.blocks))


def _may_stay(op: Op, flow: Flow) -> bool:
    """A quick test of whether a value that starts as a constant could keep it around a loop."""
    if flow.operand is None or not flow.inputs or constant(op.inputs[flow.operand]) is None:
        return False
    carried, results = flow.targets(op), flow.sources(op)[1:]
    for result in results:
        if isinstance(result.op, ops.Add | ops.Sub) and result.op.a in set(carried):
            if constant(result.op.b):
                return False
    inside = needed(results, lambda x: () if _is_joined(x) else x.op.inputs)
    return not any(x.type.mutable for x in inside)
