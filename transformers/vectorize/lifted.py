"""Operations on *lifted* values, which have a leading axis for each vectorized loop, or none."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from graphkit import Array, Sym, TupleType, as_sym, constant, emit, i64, ops, unpack
from graphkit.analyzers.loops.guards import plus, times

WHOLE = slice(None)


def is_uniform(new: Sym, old: Sym) -> bool:
    return not isinstance(new.type, Array) or (isinstance(old.type, Array) and new.ndim == old.ndim)


def varies(value: Any, axis: int) -> bool:
    return isinstance(value, Sym) and value.ndim > axis and value.numeric.shape[axis] != 1


def along(axis: int, rank: int, start: Any, step: Any, size: Any) -> Sym:
    line = ops.arange(start, plus(start, times(size, step)), step, np.int64)
    return line[tuple(WHOLE if k == axis else None for k in range(rank))] if rank > 1 else line


def anywhere(condition: Sym) -> Sym:
    return ops.reduce(ops.AnyTrue, condition) if condition.ndim else condition


def nonzero(mask: Sym) -> tuple[Sym, ...]:
    return unpack(emit(ops.Call("nonzero", (mask,), {}, TupleType((i64[None],) * mask.ndim))))


def both(a: Sym, b: Sym) -> Sym:
    for known, other in (a, b), (b, a):
        if constant(known) is not None:
            return other if constant(known) else known
    return a & b


def negation(condition: Sym) -> Sym:
    if constant(condition) is not None:
        return as_sym(not constant(condition))
    return operator.invert(condition) if condition.ndim else emit(ops.Not(condition))


def choose(condition: Sym, a: Sym, b: Sym) -> Sym:
    if (known := constant(condition)) is not None:
        return a if known else b
    if a is b or isinstance(b.op, ops.Undefined) or isinstance(a.op, ops.Undefined):
        return b if isinstance(a.op, ops.Undefined) else a
    if not (condition.ndim or a.ndim or b.ndim):
        return ops.cond(condition, lambda: a, lambda: b)[0]
    if a.dtype == bool and condition.ndim:  # Many times faster than `where`.
        if constant(b) is not None:
            if constant(a) is not None and constant(a) != constant(b):
                return condition if constant(a) else ~condition
            return ~condition | a if constant(b) else condition & a
        if constant(a) is not None:
            return condition | b if constant(a) else ~condition & b
        return (condition & a) | (~condition & b)
    if a.numeric.kind in "iu" and constant(b) == 0 and condition.ndim:
        return condition * ops.cast(a, a.dtype)
    return ops.where(condition, a, b)
