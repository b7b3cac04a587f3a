"""The ops that mark what runs in C, and what runs if C's assumptions do not hold."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from graphkit import (
    ArrayOf,
    Block,
    Flow,
    Metadata,
    NDArray,
    Op,
    Operand,
    Operands,
    Refusal,
    Sym,
    TupleType,
    Type,
    VerificationError,
    block,
    index,
    operand,
    operands,
    pybool,
)
from graphkit.kit import Total


class Inexpressible(Refusal):
    """C cannot be relied on for something, which `what` names."""

    def __init__(self, what: str) -> None:
        super().__init__(f"C cannot express {what}")
        self.what = what


class Outlined(Op):
    """The family of ops that run their block once, and that the C back end compiles apart."""

    body: Block = block(inputs=(), repeats=False)
    variadic_flows = sealed = True

    def infer(self) -> Type:
        return TupleType(tuple(sym.type for sym in self.body.results))

    def flows(self) -> list[Flow]:
        return [Flow(None, ((0, k),), (), k) for k in range(len(self.body.results))]

    def controls(self) -> list[Sym]:
        return []

    def evaluate(self, body: Callable[[], Any]) -> Any:
        return body()


class Native(Outlined):
    """Loops that run as C."""


class Proved(Metadata):
    """Marks a `Native` whose indices were proved or checked here. Text does not keep it."""

    survives = True


class Fallback(Outlined):
    """Code that is seldom needed, and so is compiled for NumPy only when it first runs."""


class CallBack(Outlined):
    """Statements in a native block that Python runs for it."""


class IsRowMajor(Total):
    """Whether arrays are aligned and run along their last axis, and `written` ones are writable.

    If `strict`, an array must not repeat elements, as broadcasts and sliding windows do.
    """

    arrays: Operands = operands(ArrayOf(), reads=False)
    written: Operands = operands(ArrayOf(), reads=False)
    strict: bool = False
    result = pybool

    def evaluate(self, arrays: tuple[NDArray, ...], written: tuple[NDArray, ...]) -> bool:
        for array in arrays:
            flags, is_ordered = array.flags, _nests if self.strict else _descends
            if not flags.aligned or not (flags.c_contiguous or is_ordered(array)):
                return False
        return all([array.flags.writeable for array in written])


def _descends(array: NDArray) -> bool:
    strides = [abs(step) for step, size in zip(array.strides, array.shape) if step and size > 1]
    return strides == sorted(strides, reverse=True)


def _nests(array: NDArray) -> bool:
    """Whether each step along an axis is longer than all the steps along the next one."""
    axes = [(abs(step), size) for step, size in zip(array.strides, array.shape) if size > 1]
    pairs = itertools.pairwise(axes)
    return all(outer > inner * (size - 1) > 0 for (outer, _), (inner, size) in pairs)


class Pick(Total):
    """The array at `position`, or else the last. Only saved programs have it."""

    position: Operand = operand(index)
    arrays: Operands = operands(ArrayOf(), reads=False, aliased=True)

    def infer(self) -> Type:
        if len({sym.type for sym in self.arrays}) != 1:
            raise VerificationError("it needs arrays of one type")
        return self.arrays[0].type

    def evaluate(self, position: int, arrays: tuple[NDArray, ...]) -> NDArray:
        return arrays[position if 0 <= position < len(arrays) else -1]
