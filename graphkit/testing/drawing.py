"""The steps from which random programs are built.

A step emits a few statements and returns the new values. It may fail in any way: the generator then
takes it back.
"""

from __future__ import annotations

import operator as py
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.ir import Array, Sym, as_sym, dim, emit, index
from graphkit.testing.generator import Generator, Unfit
from graphkit.testing.inputs import draw_values
from graphkit.testing.operands import (
    ARITHMETIC,
    COMPARISONS,
    CONSTANTS,
    Functions,
    condition,
    element,
    is_real,
    operand,
    position,
    scalar,
    storable,
)

_BINARY: Functions = (
    *ARITHMETIC * 4,
    np.maximum,
    np.minimum,
    py.floordiv,
    py.mod,
    py.and_,
    py.or_,
    py.xor,
)
_UNARY: Functions = (
    py.neg,
    py.neg,
    abs,
    np.square,
    py.pos,
    np.floor,
    np.sign,
    py.invert,
    np.isnan,
    np.rint,
)
_SLICES = (np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[:], np.s_[::2], np.s_[1:3], np.s_[-2:])


def _target(g: Generator) -> Sym:
    return g.array() if g.choices.one_in(8) else g.array(1)


# ---- Elementwise ops ----


def binary(g: Generator) -> Any:
    function, a, b = g.choices.one_of(_BINARY), g.pick(), operand(g)
    return function(b, a) if g.choices.one_in(4) else function(a, b)


def neutral(g: Generator) -> Any:
    """What algebraic rules look for."""
    x = g.array() if g.choices.below(3) else g.pick()
    forms: Functions = (py.mul, py.add, py.mul, py.mul, py.sub, py.truediv, py.floordiv)
    return g.choices.one_of(forms)(x, g.choices.one_of((1, 0, 1, 0, 0, x, 1.0, 0.0, -1)))


def unary(g: Generator) -> Any:
    function = g.choices.one_of(_UNARY)
    value = function(g.pick(is_real) if function in (abs, np.sign) else g.pick())
    return function(value) if g.choices.one_in(4) else value


def repeat(g: Generator) -> Any:
    """An earlier op again, perhaps after a write or with its operands swapped."""
    op = g.pick(lambda x: x.op.inputs and not x.op.blocks and not isinstance(x.op, ops.Project)).op
    if "writes" in g.choices.features and g.choices.one_in(2):
        arrays = [sym for sym in op.inputs if isinstance(sym.type, Array)]
        update(g, g.choices.one_of(arrays) if arrays else None)
    swap = isinstance(op, ops.Binary) and g.choices.one_in(4)
    return emit(op.with_inputs(op.inputs[::-1]) if swap else op)


def select(g: Generator) -> Any:
    test = g.choices.one_of(COMPARISONS)(g.pick(is_real), g.choices.one_of((1, 0, 2)))
    return test if g.choices.one_in(4) else ops.where(test, g.pick(), operand(g))


def other_elementwise(g: Generator) -> Any:
    forms: Functions = (
        lambda x: x ** g.choices.one_of((2, 2, 3, 1, 0)),
        lambda x: x / g.choices.one_of((2, 1, 4.0, -0.5)),
        lambda x: ops.clip(x, 0, 2),
        lambda x: ops.add_n(x, g.pick(), operand(g)),
        lambda x: ops.mul_n(x, g.pick(), operand(g)),
        lambda x: g.choices.one_of((py.lshift, py.rshift))(x, g.choices.below(3)),
        lambda x: np.logical_and(x, g.pick()),
        lambda x: x**2,
    )
    return g.choices.one_of(forms)(g.pick(is_real))


def cast(g: Generator) -> Any:
    value, dtype = g.pick(is_real), g.choices.one_of(list(dict.fromkeys(g.choices.dtypes)))
    if value.numeric.kind == "f" and dtype.kind in "iu" and dtype not in (np.int32, np.int64):
        raise Unfit  # It may be out of range.
    narrowed = ops.cast(value, dtype)
    return (
        ops.cast(narrowed, value.dtype) if g.choices.one_in(2) and is_real(narrowed) else narrowed
    )


def python_scalar(g: Generator) -> Any:
    forms: Functions = (
        lambda x: ops.scalar_max(x, scalar(g)),
        lambda x: ops.scalar_min(x, g.choices.one_of(CONSTANTS)),
        lambda x: emit(ops.Not(x)),
        lambda x: emit(ops.MathCall(g.choices.one_of(("floor", "fabs", "isnan")), [x])),
        lambda x: emit(ops.Round(x)),
        lambda x: ops.cast(x, index),
        lambda x: dim(g.array(1), 0),
    )
    value = scalar(g)
    if not is_real(value):
        raise Unfit
    return g.choices.one_of(forms)(value)


def inexact(g: Generator) -> None:
    """Rounded results meet only as magnitudes, so that no cancellation enlarges their errors."""
    if g.inexact and g.choices.one_in(2):
        a, b = g.choices.one_of(g.inexact), g.choices.one_of(g.inexact)
        combine = g.choices.one_of((py.add, py.mul))
        g.rounded(lambda: combine(abs(a), abs(b).sum() if g.choices.one_in(3) else abs(b)))
        return
    forms: Functions = (
        np.sin,
        np.tanh,
        lambda x: np.exp(-abs(x) / 64),
        lambda x: np.sqrt(abs(x)),
        lambda x: x / 3,
        lambda x: 1 / (abs(x) + 1.0),
        lambda x: np.mean(x[None]),
    )
    form, value = g.choices.one_of(forms), g.pick(is_real)

    def by_element() -> Sym:
        out = ops.zeros(value.shape)
        ops.for_loop(0, dim(value), 1, (), lambda i: out.__setitem__(i, form(value[i])))
        return out

    looped = value.ndim and "writes" in g.choices.features and g.choices.one_in(3, "loops")
    g.rounded(by_element if looped and g.depth < g.max_depth else lambda: form(value))


# ---- Whole arrays ----


def reduction(g: Generator) -> Any:
    array = g.array(1)
    axis = g.choices.one_of((None, *range(array.ndim)))
    functions: Functions = (np.sum, np.max, np.min, np.prod, np.any, np.all, np.argmax, np.argmin)
    if g.choices.one_in(5):
        return ops.scan(g.choices.one_of((np.add, np.multiply, np.maximum)), array, axis)
    return ops.apply(g.choices.one_of(functions), array, axis, keepdims=g.choices.one_in(4))


def product(g: Generator) -> Any:
    functions: Functions = (np.matmul, np.dot, np.outer)
    return ops.apply(g.choices.one_of(functions), g.array(1), g.array(1))


def call(g: Generator) -> Any:
    forms: Functions = (
        np.sort,
        lambda x: np.roll(x, 1),
        lambda x: np.concatenate([x, x]),
        np.diff,
    )
    return g.choices.one_of(forms)(g.array(1))


def create(g: Generator) -> Any:
    forms: Functions = (
        lambda x: x.copy(),
        ops.zeros_like,
        lambda x: ops.copy(x, g.choices.one_of(("K", "F"))),
        lambda x: ops.full(x.shape, storable(x, scalar(g)), x.dtype),
        lambda x: ops.ones(x.shape, g.choices.dtype()),
        lambda x: ops.arange(dim(x, -1)),
        lambda x: ops.array([scalar(g), scalar(g)]),
        lambda x: as_sym(draw_values(g.choices, (x.numeric.shape[-1] or 1,), x.dtype)),
    )
    return g.choices.one_of(forms)(g.array(1))


def copy(g: Generator) -> Any:
    """A copy, which matters most when one of the two is then written."""
    original = g.array()
    new = original.copy()
    if g.choices.one_in(2, "writes"):
        update(g, g.choices.one_of((new, original)))
    return new


def _slice(g: Generator) -> slice:
    if g.choices.one_in(6):
        return g.choices.one_of((slice(position(g), None), slice(None, position(g))))
    return g.choices.one_of(_SLICES)


def view(g: Generator) -> Any:
    forms: Functions = (
        lambda x: x[_slice(g)],
        lambda x: x[..., _slice(g)],
        lambda x: x[::-1],
        lambda x: x.T,
        lambda x: x[position(g), ...],
        lambda x: x[..., None],
        lambda x: ops.broadcast_to(x, (2, *x.shape)),
        # Whether these give a view depends on layout, which a pass may change.
        lambda x: ops.ravel(ops.copy(x, "C")),
        lambda x: ops.reshape(ops.copy(x, "C"), x.shape[::-1]),
        lambda x: x.real,
    )
    return g.choices.one_of(forms)(g.array(1))


def _picks(g: Generator) -> Any:
    return as_sym(np.array(g.choices.one_of(([1, 0], [0, -1, 0], [1, 1, 2, 1]))))


def gather(g: Generator) -> Any:
    array = g.array(1)
    return array[array.real > 0] if g.choices.one_in(3) else array[_picks(g)]


def check(g: Generator) -> None:
    emit(ops.Check(condition(g), "a random check failed"))


# ---- Writes ----


def store(g: Generator, array: Sym | None = None) -> None:
    array = _target(g) if array is None else array
    value = scalar(g) if g.choices.below(4) else g.choices.one_of(CONSTANTS)
    if g.choices.one_in(2):
        value = g.choices.one_of(ARITHMETIC)(ops.load(array, element(g, array)), value)
    ops.store(array, element(g, array), storable(array, value))


def update(g: Generator, array: Sym | None = None) -> None:
    array = _target(g) if array is None else array
    value = g.pick() if g.choices.one_in(3) else g.choices.one_of((2, 3, 1))
    functions: Functions = (py.iadd, py.imul, py.isub)
    g.choices.one_of(functions)(array, value)


def assign(g: Generator) -> None:
    array = g.array(1)
    if g.choices.below(3):
        to, source = g.choices.one_of((_SLICES[:2], _SLICES[1::-1], _SLICES[2:4]))
        value = (array if g.choices.one_in(2) else g.pick(lambda x: x.ndim == array.ndim))[source]
        array[to] = storable(array, value * 2 if g.choices.one_in(3) else value)
    else:
        ops.assign(array, storable(array, operand(g)))


def scatter(g: Generator) -> None:
    array = g.array(1)
    where = array.real > 1 if g.choices.one_in(3) else _picks(g)
    value = storable(array, scalar(g))
    if g.choices.one_in(2):
        ops.apply(np.add.at, array, where, value)
    else:
        array[where] = value
