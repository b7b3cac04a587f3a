"""The ops that mark what runs in C, and what runs if C's assumptions do not hold."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from graphkit import ops
from graphkit.ir import (
    ArrayOf,
    Block,
    Flow,
    Metadata,
    NDArray,
    Op,
    Operands,
    Program,
    Sym,
    TupleType,
    Type,
    block,
    operands,
    pybool,
    unpack,
)
from graphkit.ir.builder import Builder
from graphkit.ir.copying import copy_statements
from graphkit.ir.core import Dim, Total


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


def isolate(
    symbols: Sequence[Sym], results: Sequence[Sym], whole: Program
) -> tuple[Program, list[Sym]]:
    """Statements of `whole` as a program, and the symbols that its inputs stand for.

    Unlike `extract`, it keeps what is known of them: constants, sizes, and which arrays overlap.
    It returns a tuple, in which a result that is a tuple itself is taken apart.
    """
    inside = set(symbols)
    used = itertools.chain(*(sym.op.uses for sym in symbols), results)
    outside = dict.fromkeys(sym for sym in used if sym not in inside)
    known = [
        sym
        for sym in outside
        if isinstance(sym.op, ops.Const) or (isinstance(sym.op, Dim) and sym.op.array in outside)
    ]
    given = [sym for sym in outside if sym not in known]
    with Builder() as builder:
        copies = {sym: builder.input(sym.type) for sym in given}
        for old, new in copies.items():
            new.inherit(old)
        inputs = list(copies.values())
        overlaps = [
            (copies[a], copies[b])
            for a, b in itertools.combinations([x for x in given if x.type.mutable], 2)
            if whole.aliases.may_alias(a, b)
        ]
        builder.declare_inputs(inputs, overlaps)
        copy_statements([*known, *symbols], copies)
        values = [copies[sym] for sym in results]
        items = [unpack(x) if isinstance(x.type, TupleType) else [x] for x in values]
        body = builder.finish(inputs, [*itertools.chain(*items)])
    return Program(body, whole.name, (...,) * len(body.results), overlaps), given
