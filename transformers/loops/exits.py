"""Putting a loop's exit back into the branch that decides it, as a `break` was written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit import Block, PlannedTransformer, Program, Scalar, Sym, as_sym, constant, ops
from graphkit.kit import located, needed

_LONGEST_TAIL = 12


class SinkExits(PlannedTransformer):
    """Copy the end of a scalar loop's body into both sides of the branch before it.

    `Simplify` then folds the flags that told the end which side had run.

    if found: p = False                  ->    if found: p, going = False, False
    else: d += 1                               else:
    going = not found and d * d <= k               d += 1
                                                   going = d * d <= k
    """

    def plan(self, program: Program) -> dict[Block, int]:
        loops = (op for _, op in program.walk() if type(op) in (ops.For, ops.While))
        found = {op.body: _deciding_branch(op) for op in loops}  # type: ignore[attr-defined]
        return {body: at for body, at in found.items() if at is not None}

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        if block not in self.planned or any(x.op.sealed for x in self.enclosing):
            return super().transform_block(block, inputs)
        at = self.planned[block]
        branch, tail = block.symbols[at], block.symbols[at + 1 :]
        for old, new in zip(block.inputs, inputs):
            self.substitute(old, new)
        self.transform_statements(block.symbols[:at])
        (condition,) = branch.op.inputs
        test = self[condition]

        def side(taken: Block, holds: bool) -> list[Sym]:
            self.substitute(branch, self.inline(taken))
            self.substitute(condition, as_sym(condition.numeric.element.python(holds)))
            self.transform_statements(tail)
            results = [self[x] for x in block.results]
            self.substitute(condition, test)
            return results

        self.hits["sunk"] += 1
        then, otherwise = branch.op.blocks
        with located(branch):
            return ops.cond(test, lambda: side(then, True), lambda: side(otherwise, False))


def _deciding_branch(loop: Any) -> int | None:
    """The place of a branch near the end of the body that tells, on one side, if it goes on."""
    if loop.keep_going is None or not all(isinstance(x.type, Scalar) for x in loop.carried):
        return None
    symbols, deciding = loop.body.symbols, needed([loop.keep_going])
    length, found = 0, None
    for at, sym in reversed(list(enumerate(symbols))):
        op = sym.op
        if length and type(op) is ops.If and op.condition.dtype == bool:
            later = [x for x in symbols[at + 1 :] if x in deciding]
            is_tested_again = any(op.condition is y for x in later for y in x.op.inputs)
            if is_tested_again or any(_is_flag(x, sym) for x in later):
                found = at
        length += not isinstance(op, ops.Project | ops.Const)
        length += sum(1 for block in op.blocks for _ in block.walk())
        if length > _LONGEST_TAIL or isinstance(op, ops.Loop) or sym.type.mutable:
            break
    return found


def _is_flag(sym: Sym, branch: Sym) -> bool:
    """Whether it is a result of the branch that is a constant on one side."""
    op = sym.op
    if not isinstance(op, ops.Project) or op.source is not branch:
        return False
    return any(constant(side.results[op.position]) is not None for side in branch.op.blocks)
