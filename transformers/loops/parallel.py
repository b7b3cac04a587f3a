"""Find the loops whose iterations are independent, but for reductions."""

from __future__ import annotations

import functools
from typing import Any

from graphkit import ops
from graphkit.analyzers.dependence import DependenceAnalyzer, loop_name
from graphkit.ir import Block, Op, Program, Scalar, Sym, constant
from graphkit.ir.core import Project
from graphkit.ops.loop_level import ParallelFor
from graphkit.transformers.loops.nests import (
    PlannedTransformer,
    carried_dependence,
    direct_users,
    is_counted,
)

_ROUNDING = (ops.Add, ops.Mul)
_ORDERED = (ops.ScalarMax, ops.ScalarMin)  # Which NaN they keep depends on the operands' order.
_EXACT = (
    ops.Maximum,
    ops.Minimum,
    ops.BitAnd,
    ops.BitOr,
    ops.BitXor,
    ops.LogicalAnd,
    ops.LogicalOr,
)


class MarkParallel(PlannedTransformer):
    """Turn each `For` that allows it into a `ParallelFor`. With `exact`, float sums stay serial."""

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact

    def plan(self, program: Program) -> dict[Sym, tuple[type[Op], ...]]:
        plan, chains = {}, _Chains()
        for loop, op in program.walk():
            if type(op) is not ops.For or not constant(op.step) or not is_counted(loop):
                continue
            combiners = [
                self._combiner(x, y, op.body, chains) for x, y in zip(op.carried, op.body.results)
            ]
            problem: object = "it carries a value from one iteration to the next"
            if None not in combiners:
                problem = carried_dependence(self.analysis(DependenceAnalyzer), loop)
            if problem is None:
                plan[loop] = tuple(x for x in combiners if x is not None)
            else:
                self.remark(f"{loop_name(loop)} runs in order: {problem}", loop)
        return plan

    def _combiner(self, value: Sym, end: Sym, body: Block, chains: _Chains) -> type[Op] | None:
        kinds = chains.follow(value, end, body)
        if not kinds or len(kinds) > 1 or not isinstance(value.type, Scalar):
            return None
        (kind,) = kinds
        rounds = kind in _ROUNDING and value.type.kind in "fc"
        # A partial product of Python ints could overflow where the whole one is 0.
        grows = kind is ops.Mul and value.type.weak and value.type.kind == "i"
        return None if grows or (rounds and self.exact) else kind

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For):
            return None
        self.hits["parallel"] += 1
        parallel = ParallelFor(op.start, op.stop, op.step, op.inits, op.body, self.planned[sym])
        return self.mirror(sym, parallel)


class _Chains:
    def __init__(self) -> None:
        self.users = functools.cache(direct_users)

    def follow(self, value: Sym, end: Sym, block: Block) -> set[type[Op]] | None:
        """The ops that lead from `value` to the result `end`, if nothing else sees the steps."""
        kinds: set[type[Op]] = set()
        users = self.users(block)
        while value is not end:
            statements = set(users[value])
            if len(statements) != 1 or value in block.results:
                return None
            (sym,) = statements
            link = self._through(value, sym, users) if sym.op.blocks else _step(value, sym)
            if link is None:
                return None
            value = link[0]
            kinds |= link[1]
        return kinds if not users[end] and sum(x is end for x in block.results) == 1 else None

    def _through(self, value: Sym, sym: Sym, users: Any) -> tuple[Sym, set[type[Op]]] | None:
        op, items = sym.op, users[sym]
        if not all(isinstance(item.op, Project) for item in items):
            return None
        for item in items:
            at, paths = item.op.position, []
            if sum(other.op.position == at for other in items) > 1:
                return None
            if isinstance(op, ops.If) and op.condition is not value:
                paths = [self.follow(value, block.results[at], block) for block in op.blocks]
            elif isinstance(op, ops.For | ops.While) and op.inits[at] is value:
                once = sum(x is value for x in op.uses) == 1
                paths = [self.follow(op.carried[at], op.body.results[at], op.body)] * once
            if paths and None not in paths:
                return item, {kind for path in paths for kind in path or ()}
        return None


def _step(value: Sym, sym: Sym) -> tuple[Sym, set[type[Op]]] | None:
    kind, operands = type(sym.op), sym.op.inputs
    if sym.type is not value.type or len(operands) != 2 or operands[0] is operands[1]:
        return None
    if kind is ops.Sub and operands[0] is value:
        return sym, {ops.Add}
    if kind in _ORDERED and (operands[0] is value or value.numeric.kind != "f"):
        return sym, {kind}
    return (sym, {kind}) if kind in _ROUNDING + _EXACT else None
