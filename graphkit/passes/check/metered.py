"""Running a program that may never end, as a wrong pass or a step of reduction can make."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from graphkit.ir import Block, GraphkitError, Program, Sym
from graphkit.ir.calling import Signature
from graphkit.ir.interpreter import Interpreter
from graphkit.passes.check.compare import Outcome, observe


class StepLimitError(GraphkitError):
    """A program did more work than it was allowed."""


class MeteredRun(Interpreter):
    """One run of a program on copies of the arguments, within a `limit` on its work.

    `work` counts blocks entered and elements computed, `values` has the last value of each symbol,
    and `failed` is the statement that raised.
    """

    def __init__(self, program: Program, args: Sequence[Any], limit: float = math.inf) -> None:
        super().__init__()
        self.work, self.limit = 0, limit
        self.failed: Sym | None = None
        self.outcome: Outcome = observe(
            lambda *inputs: program.pack(self.run(program.body, *inputs)),
            Signature(program).bind(args, {}),
        )

    def run(self, block: Block, *inputs: Any) -> tuple[Any, ...]:
        self.work += 1
        if self.work > self.limit:
            raise StepLimitError("it does not seem to end")
        return super().run(block, *inputs)

    def evaluate(self, sym: Sym) -> Any:
        try:
            value = super().evaluate(sym)
        except Exception:
            if self.failed is None:
                self.failed = sym
            raise
        # Counting digits stops a loop that squares an int before it runs out of memory.
        digits = value.bit_length() // 64 if type(value) is int else 0
        self.work += 1 + digits + getattr(value, "size", 0)
        return value
