"""The clean-up that runs between other passes."""

from __future__ import annotations

from typing import Any

from graphkit.ir import Op, Program, Sym
from graphkit.passes import Pass
from graphkit.transformers.common_subexpressions import CommonSubexpressions
from graphkit.transformers.constant_folding import ConstantFolding
from graphkit.transformers.dead_code import DeadCode


class _Forward(ConstantFolding, CommonSubexpressions):
    def transform(self, sym: Sym, op: Op) -> Any:
        value = ConstantFolding.transform(self, sym, op)
        return CommonSubexpressions.transform(self, sym, op) if value is None else value


class Simplify(Pass):
    """Fold, merge and delete until nothing more changes."""

    def process(self, program: Program) -> Program:
        while True:
            forward, dead_code = _Forward(), DeadCode()
            program = forward.run(program)
            program = dead_code.run(program)
            self.hits += forward.hits + dead_code.hits
            if not forward.hits["folded"]:
                return program
