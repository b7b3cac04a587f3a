"""The control flow of a vectorized loop: its strips, and the way back to the scalar loop."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar, TypeAlias

import numpy as np

from graphkit.ir import (
    Block,
    Flow,
    GraphkitError,
    Op,
    Operand,
    Operands,
    Scalar,
    Sym,
    TupleType,
    Type,
    VerificationError,
    block,
    constant,
    index,
    operand,
    operands,
    unit,
)
from graphkit.ir.constraints import BOOLEAN
from graphkit.ops.control import Body, For


class Strips(For):
    """A `For` whose every iteration does many of a user's loop, on whole arrays."""


class ParallelStrips(Op):
    """Run `body(first, length)` for strips that cover `count` iterations, several at once.

    Each result is its initial value, combined by its ufunc with the strips' results in their order.
    The strips are the same for any number of threads.
    """

    count: Operand = operand(index)
    longest: Operand = operand(index)
    inits: Operands = operands(Scalar)
    ufuncs: tuple[np.ufunc, ...]
    body: Block = block(inputs=(index, index))
    AT_ONCE: ClassVar[int] = 2
    """The most strips that hold memory at one time. Their tiles share any further threads."""

    def infer(self) -> Type:
        types = tuple(sym.type for sym in self.inits)
        if types != tuple(sym.type for sym in self.body.results) or len(types) != len(self.ufuncs):
            raise VerificationError("each initial value needs a ufunc, and a result of its type")
        return TupleType(types)

    def evaluate(self, count: int, longest: int, inits: Any, body: Body) -> Any:
        for strip in [(0, count)] if count <= longest else self.strips(count, longest):
            inits = self.combined(inits, body(*strip))
        return inits

    @classmethod
    def strips(cls, count: int, longest: int) -> Iterator[tuple[int, int]]:
        number = min(-(-count // (cls.AT_ONCE * longest)) * cls.AT_ONCE, count)  # Equal shares.
        for at in range(number):
            first = at * count // number
            yield first, (at + 1) * count // number - first

    def combined(self, values: Any, results: Any) -> Any:
        if not values:
            return values
        return tuple(
            ufunc(a, b, dtype=object) if type(a) is int else type(a)(ufunc(a, b))
            for ufunc, a, b in zip(self.ufuncs, values, results)
        )


AnyStrips: TypeAlias = Strips | ParallelStrips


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
