"""Choosing what the steps of a random program work on."""

from __future__ import annotations

import operator as py
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from graphkit import ops
from graphkit.ir import Scalar, Sym, as_sym, index
from graphkit.testing.generator import Generator, Unfit

Functions: TypeAlias = tuple[Callable[..., Any], ...]

ARITHMETIC: Functions = (py.add, py.mul, py.sub)
COMPARISONS = (py.lt, py.gt, py.le, py.ge, py.eq, py.ne)
CONSTANTS = (1, 0, 2, 1, 0, -1, 3, 1.0, 0.0, 2.0, 0.5)


def operand(g: Generator) -> Any:
    return g.choices.one_of(CONSTANTS) if g.choices.one_in(3) else g.pick()


def is_real(sym: Sym) -> bool:
    return sym.numeric.kind != "c"


def _near(g: Generator, i: Sym) -> Any:
    return g.choices.call_one(*[lambda: i] * 5, lambda: i - 1, lambda: -i, lambda: i + 1)


def position(g: Generator) -> Any:
    """An index, which inside a loop mostly follows a counter."""
    if g.counters and not g.choices.one_in(5):
        return _near(g, g.choices.one_of(g.counters[::-1]))
    if g.choices.one_in(3) and any(sym.type is index for sym in g.exact):
        return g.pick(lambda sym: sym.type is index)
    return g.choices.one_of((0, 1, -1, 2))


def element(g: Generator, array: Sym) -> tuple[Any, ...]:
    if len(g.counters) >= array.ndim > 1 and not g.choices.one_in(3):
        counters = g.counters[-array.ndim :][:: g.choices.one_of((1, 1, -1))]
        return tuple(_near(g, counter) for counter in counters)
    return tuple(position(g) for _ in range(array.ndim))


def scalar(g: Generator) -> Sym:
    if g.choices.one_in(2) and any(isinstance(sym.type, Scalar) for sym in g.exact):
        return g.pick(lambda sym: isinstance(sym.type, Scalar))
    return load(g)


def condition(g: Generator) -> Sym:
    value = g.choices.one_of(g.counters) if g.counters and g.choices.one_in(3) else scalar(g)
    return as_sym(g.choices.one_of(COMPARISONS)(value.real, g.choices.one_of((1, 0, 2))))


def storable(array: Sym, value: Any) -> Sym:
    """`value`, unless NumPy leaves open what storing it gives."""
    sym = as_sym(value)
    if not np.can_cast(sym.dtype, array.dtype, "same_kind"):
        raise Unfit
    return sym


def load(g: Generator) -> Sym:
    array = g.array()
    return ops.load(array, element(g, array))
