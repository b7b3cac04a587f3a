"""The control flow of a vectorized loop: its strips, and the way back to the scalar loop."""

from __future__ import annotations

import contextlib
from typing import Any

from graphkit.ir import (
    Block,
    Flow,
    GraphkitError,
    Op,
    Operand,
    Sym,
    TupleType,
    Type,
    VerificationError,
    block,
    constant,
    operand,
    unit,
)
from graphkit.ir.constraints import BOOLEAN
from graphkit.ops.control import Body, For


class Strips(For):
    """A `For` whose every iteration does many of a user's loop, on whole arrays."""


class _GaveUp(GraphkitError):
    pass


class GiveUp(Op):
    """If the condition holds, leave the `fast` block of the nearest `Attempt`."""

    condition: Operand = operand(BOOLEAN)
    result = unit
    observable = idempotent = True

    def evaluate(self, condition: bool) -> None:
        if condition:
            raise _GaveUp("GiveUp has no Attempt around it")

    def simplify(self) -> tuple[()] | None:
        return () if constant(self.condition) == 0 else None


class Attempt(Op):
    """Run `fast`, and `slow` as well if that gives up. The results are those of the last to run."""

    fast: Block = block(inputs=(), repeats=False)
    slow: Block = block(inputs=(), repeats=False)
    variadic_flows = True

    def infer(self) -> Type:
        if len(self.fast.results) != len(self.slow.results):
            raise VerificationError("both blocks must give the same number of results")
        return TupleType(tuple(sym.type for sym in self.fast.results))

    def flows(self) -> list[Flow]:
        count = min(len(self.fast.results), len(self.slow.results))
        return [Flow(None, ((0, k), (1, k)), (), k) for k in range(count)]

    def controls(self) -> list[Sym]:
        return []

    def evaluate(self, fast: Body, slow: Body) -> Any:
        with contextlib.suppress(_GaveUp):
            return fast()
        return slow()
