"""Reductions, scans and matrix products as loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit import Sym, emit, ops, scalar_type
from graphkit.analyzers.loops.associative import identity
from graphkit.kit import UFUNC_OPS, CommonSize, Precondition
from graphkit.transformers.loops.queries import Scratch
from graphkit.transformers.loops.tabulating import Elements, Tables, meeting, nest
from graphkit.transformers.loops.windows import Addressed, Size, is_static

_SHORT_ROW = 8


def reduction(tables: Tables, sym: Sym, op: ops.Reduction) -> Sym:
    source, result = tables.window(op.array), sym.numeric.element
    reduced = [source.sizes[axis] for axis in op.axes]
    count = math.prod(reduced[1:], start=reduced[0]) if reduced else 1
    if op.may_fail():
        emit(Precondition(count > 0, "an empty array has no least or greatest element", ValueError))
    if isinstance(op, ops.ArgMax | ops.ArgMin):
        return _search(tables, sym, op, source)
    return _fold(
        tables,
        sym,
        op.ufunc or np.add,
        source.sizes,
        op.kept_axes,
        lambda at: ops.cast(source.get(at), result),
        (lambda total: total / count) if isinstance(op, ops.Mean) else lambda total: total,
    )


def _fold(
    tables: Tables,
    sym: Sym,
    ufunc: np.ufunc,
    sizes: Sequence[Size],
    kept: Sequence[int | None],
    element: Elements,
    finish: Callable[[Sym], Sym] = lambda total: total,
) -> Sym:
    """Combine the elements of a space of `sizes`, along the axes that are not `kept`."""
    type = sym.numeric.element
    if ufunc is np.add and type.kind in "fc":  # Wide sums need not be pairwise to be accurate.
        type = scalar_type(np.promote_types(type.dtype, np.float64))
    start = type.python(0) if ufunc is np.add else identity(ufunc, type)  # An empty sum is +0.
    shape = [1 if axis is None else sizes[axis] for axis in kept]
    reduced = [axis for axis in range(len(sizes)) if axis not in kept]

    def combined(total: Sym, at: Sequence[Size]) -> Sym:
        return _combine(ufunc, total, ops.cast(element(at), type))

    def one_result(outer: Sequence[Size]) -> Sym:
        def step(*values: Sym) -> Sym:
            return combined(values[-1], _merged(kept, outer, reduced, values[:-1]))

        (total,) = nest([sizes[axis] for axis in reduced], step, [start])
        return finish(total)

    last = len(sizes) - 1
    if not reduced or last in reduced or (isinstance(sizes[-1], int) and sizes[-1] < _SHORT_ROW):
        return tables.tabulate(sym, shape, one_result)
    totals = tables.new(type.dtype, shape)  # Whole rows at a time, in memory order.
    totals.array.set(Scratch())

    def accumulate(*at: Sym) -> None:
        cell = [0 if axis is None else at[axis] for axis in kept]
        totals.set(cell, combined(totals.get(cell), at))

    nest(shape, lambda *at: totals.set(at, start))
    nest(sizes, accumulate)
    return tables.tabulate(sym, shape, lambda at: finish(totals.get(at)))


def _search(tables: Tables, sym: Sym, op: ops.Reduction, source: Addressed) -> Sym:
    type, kept, largest = op.array.numeric.element, op.kept_axes, isinstance(op, ops.ArgMax)
    lengths = [source.sizes[axis] for axis in op.axes]
    starts = identity(np.maximum if largest else np.minimum, type), 0

    def one_result(outer: Sequence[Size]) -> Sym:
        def step(*values: Sym) -> tuple[Sym, Sym]:
            *inner, best, found = values
            value, flat = (
                source.get(_merged(kept, outer, op.axes, inner)),
                inner[0] if inner else 0,
            )
            for i, length in zip(inner[1:], lengths[1:]):
                flat = flat * length + i

            def unless_nan() -> Any:  # The first NaN wins.
                return ops.cond(best != best, lambda: (best, found), lambda: (value, flat))

            is_no_better = value <= best if largest else value >= best
            return ops.cond(is_no_better, lambda: (best, found), unless_nan)  # type: ignore[return-value]

        return nest(lengths, step, starts)[1]

    shape = [1 if axis is None else source.sizes[axis] for axis in kept]
    return tables.tabulate(sym, shape, one_result)


def scan(tables: Tables, sym: Sym, op: ops.Scan) -> Sym:
    source, type, axis = tables.window(op.array), sym.numeric.element, op.axis
    out = tables.new(type.dtype, source.sizes, op.array)

    def line(*outer: Sym) -> None:
        def step(i: Sym, total: Sym) -> Sym:
            at = (*outer[:axis], i, *outer[axis:])
            total = _combine(op.ufunc, total, ops.cast(source.get(at), type))
            out.set(at, total)
            return total

        nest([source.sizes[axis]], step, [identity(op.ufunc, type)])

    nest(source.sizes[:axis] + source.sizes[axis + 1 :], line)
    return out.array


def product(tables: Tables, sym: Sym, op: ops.MatMul) -> Sym:
    a, b, type = tables.window(op.a), tables.window(op.b), sym.numeric.element
    rows, columns, inner = a.sizes[-2:-1], b.sizes[-1:] * (op.b.ndim > 1), a.sizes[-1]
    other = b.sizes[-1 - len(columns)]
    if not (isinstance(inner, int) and is_static(other, inner)):
        inner = emit(CommonSize(inner, other, "neither"))
    stack, (in_a, in_b) = meeting([a.sizes[:-2], b.sizes[:-2]])
    first, shared = len(stack), len(stack) + len(rows)
    sizes = (*stack, *rows, inner, *columns)

    def term(at: Sequence[Size]) -> Sym:
        left = a.get([*in_a(at[:first]), *at[first : shared + 1]])
        return ops.cast(left, type) * ops.cast(b.get([*in_b(at[:first]), *at[shared:]]), type)

    return _fold(tables, sym, np.add, sizes, [x for x in range(len(sizes)) if x != shared], term)


def _merged(
    kept: Sequence[int | None], outer: Sequence[Size], reduced: Sequence[int], inner: Sequence[Size]
) -> list[Size]:
    """The indices of a reduction's operand, from those of its result and of its reduced axes."""
    at = {axis: i for axis, i in zip((*kept, *reduced), (*outer, *inner)) if axis is not None}
    return [at[axis] for axis in range(len(at))]


def _combine(ufunc: np.ufunc, a: Sym, b: Sym) -> Sym:
    logical: dict[Any, Any] = {np.logical_or: np.bitwise_or, np.logical_and: np.bitwise_and}
    op: Any = UFUNC_OPS[logical.get(ufunc, ufunc)]  # They get booleans, so these are the same.
    return emit(op(a, b))
