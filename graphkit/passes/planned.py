"""Transformers that decide first, and then rewrite."""

from __future__ import annotations

from typing import Any, ClassVar

from graphkit.ir import Program
from graphkit.passes.transformer import Transformer


class PlannedTransformer(Transformer):
    """Decides everything first, and so can leave alone a program in which it finds nothing."""

    planned: Any
    """What `plan` returned."""

    _RUN_STATE: ClassVar[tuple[str, ...]] = (*Transformer._RUN_STATE, "planned")

    def plan(self, program: Program) -> Any:
        """What to do, which the hooks find in `self.planned`. Anything false means nothing."""

    def process(self, program: Program) -> Program:
        self.planned = self.plan(program)
        return super().process(program) if self.planned else program
