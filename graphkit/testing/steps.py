"""The steps from which random programs are built, by family.

A step emits a few statements and returns the new values. It may fail in any way: the generator then
takes it back. The first step of the first family is what shrinking leaves.
"""

from __future__ import annotations

import inspect
import operator as py
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.ir import Array, Op, Scalar, Sym, as_sym, dim, emit, index
from graphkit.ir.fields import REQUIRED
from graphkit.testing.arguments import draw_values
from graphkit.testing.generator import Generator, Step, Unfit

_ARITHMETIC = (py.add, py.mul, py.sub)
_BINARY = (*_ARITHMETIC * 4, np.maximum, np.minimum, py.floordiv, py.mod, py.and_, py.or_, py.xor)
_COMPARISONS = (py.lt, py.gt, py.le, py.ge, py.eq, py.ne)
_UNARY = (py.neg, py.neg, abs, np.square, py.pos, np.floor, np.sign, py.invert, np.isnan, np.rint)
_CONSTANTS = (1, 0, 2, 1, 0, -1, 3, 1.0, 0.0, 2.0, 0.5)
_SLICES = (np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[:], np.s_[::2], np.s_[1:3], np.s_[-2:])


# ---- Operands ----


def _operand(g: Generator) -> Any:
    return g.choices.one_of(_CONSTANTS) if g.choices.one_in(3) else g.pick()


def _is_real(sym: Sym) -> bool:
    return sym.numeric.kind != "c"


def _position(g: Generator) -> Any:
    """An index, which inside a loop mostly follows a counter."""
    if g.counters and not g.choices.one_in(5):
        counter = g.choices.one_of(g.counters[::-1])
        if not g.choices.one_in(4):
            return counter
        return g.choices.one_of((lambda i: i - 1, lambda i: i + 1, lambda i: -i))(counter)
    if g.choices.one_in(3) and any(sym.type is index for sym in g.exact):
        return g.pick(lambda sym: sym.type is index)
    return g.choices.one_of((0, 1, -1, 2))


def _element(g: Generator, array: Sym) -> tuple[Any, ...]:
    if len(g.counters) >= array.ndim > 1 and not g.choices.one_in(3):
        return tuple(g.counters[-array.ndim :][:: g.choices.one_of((1, -1))])
    return tuple(_position(g) for _ in range(array.ndim))


def _scalar(g: Generator) -> Sym:
    if g.choices.one_in(2) and any(isinstance(sym.type, Scalar) for sym in g.exact):
        return g.pick(lambda sym: isinstance(sym.type, Scalar))
    return load(g)


def _condition(g: Generator) -> Sym:
    value = g.choices.one_of(g.counters) if g.counters and g.choices.one_in(3) else _scalar(g)
    return g.choices.one_of(_COMPARISONS)(value.real, g.choices.one_of((1, 0, 2)))  # type: ignore[no-any-return]


def _storable(array: Sym, value: Any) -> Sym:
    """`value`, unless NumPy leaves open what storing it gives."""
    sym = as_sym(value)
    if not np.can_cast(sym.dtype, array.dtype, "same_kind"):
        raise Unfit
    return sym


def _target(g: Generator) -> Sym:
    return g.array() if g.choices.one_in(8) else g.array(1)


# ---- Elementwise ops ----


def binary(g: Generator) -> Any:
    function, a, b = g.choices.one_of(_BINARY), g.pick(), _operand(g)
    return function(b, a) if g.choices.one_in(4) else function(a, b)


def unary(g: Generator) -> Any:
    function = g.choices.one_of(_UNARY)
    value = function(g.pick(_is_real) if function in (abs, np.sign) else g.pick())
    return function(value) if g.choices.one_in(4) else value


def repeat(g: Generator) -> Any:
    """An earlier op again, perhaps after a write or with its operands swapped."""
    op = g.pick(lambda sym: sym.op.inputs and not isinstance(sym.op, ops.Project)).op
    if "writes" in g.choices.features and g.choices.one_in(2):
        arrays = [sym for sym in op.inputs if isinstance(sym.type, Array)]
        update(g, g.choices.one_of(arrays) if arrays else None)
    swap = isinstance(op, ops.Binary) and g.choices.one_in(4)
    return emit(op.with_inputs(op.inputs[::-1]) if swap else op)


def select(g: Generator) -> Any:
    test = g.choices.one_of(_COMPARISONS)(g.pick(_is_real), g.choices.one_of((1, 0, 2)))
    return test if g.choices.one_in(4) else ops.where(test, g.pick(), _operand(g))


def other_elementwise(g: Generator) -> Any:
    forms: tuple[Callable[[Sym], Any], ...] = (
        lambda x: x ** g.choices.one_of((2, 2, 3, 1, 0)),
        lambda x: x / g.choices.one_of((2, 1, 4.0, -0.5)),
        lambda x: ops.clip(x, 0, 2),
        lambda x: ops.add_n(x, g.pick(), _operand(g)),
        lambda x: ops.mul_n(x, g.pick(), _operand(g)),
        lambda x: g.choices.one_of((py.lshift, py.rshift))(x, g.choices.below(3)),
        lambda x: np.logical_and(x, g.pick()),
        lambda x: x**2,
    )
    return g.choices.one_of(forms)(g.pick(_is_real))


def cast(g: Generator) -> Any:
    value, dtype = g.pick(_is_real), g.choices.dtype()
    if value.numeric.kind == "f" and dtype.kind in "iu" and dtype not in (np.int32, np.int64):
        raise Unfit  # It may be out of range.
    narrowed = ops.cast(value, dtype)
    return ops.cast(narrowed, value.dtype) if g.choices.one_in(3) else narrowed


def python_scalar(g: Generator) -> Any:
    forms: tuple[Callable[[Sym], Any], ...] = (
        lambda x: ops.scalar_max(x, _scalar(g)),
        lambda x: ops.scalar_min(x, g.choices.one_of(_CONSTANTS)),
        lambda x: emit(ops.Not(x)),
        lambda x: emit(ops.MathCall(g.choices.one_of(("floor", "fabs", "isnan")), [x])),
        lambda x: emit(ops.Round(x)),
        lambda x: ops.cast(x, index),
        lambda x: dim(g.array(1), 0),
    )
    value = _scalar(g)
    if not _is_real(value):
        raise Unfit
    return g.choices.one_of(forms)(value)


def inexact(g: Generator) -> None:
    """Rounded results meet only as magnitudes, so that no cancellation enlarges their errors."""
    if g.inexact and g.choices.one_in(2):
        a, b = g.choices.one_of(g.inexact), g.choices.one_of(g.inexact)
        combine = g.choices.one_of((py.add, py.mul, lambda a, b: np.sum(a + b)))
        g.rounded(lambda: combine(abs(a), abs(b)))
        return
    forms: tuple[Callable[[Any], Any], ...] = (
        np.sin,
        np.tanh,
        lambda x: np.exp(-abs(x) / 64),
        lambda x: np.sqrt(abs(x)),
        lambda x: x / 3,
        lambda x: 1 / (abs(x) + 1.0),
        lambda x: np.mean(x[None]),
    )
    form, value = g.choices.one_of(forms), g.pick(_is_real)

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
    functions = (np.sum, np.max, np.sum, np.min, np.prod, np.any, np.all, np.argmax, np.argmin)
    if g.choices.one_in(5):
        return ops.scan(g.choices.one_of((np.add, np.multiply, np.maximum)), array, axis)
    return ops.apply(g.choices.one_of(functions), array, axis, keepdims=g.choices.one_in(4))


def product(g: Generator) -> Any:
    return ops.apply(g.choices.one_of((np.matmul, np.dot, np.outer)), g.array(1), g.array(1))


def call(g: Generator) -> Any:
    forms: tuple[Callable[[Any], Any], ...] = (
        np.sort,
        lambda x: np.roll(x, 1),
        lambda x: np.concatenate([x, x]),
        np.diff,
    )
    return g.choices.one_of(forms)(g.array(1))


def create(g: Generator) -> Any:
    forms: tuple[Callable[[Sym], Any], ...] = (
        lambda x: x.copy(),
        ops.zeros_like,
        lambda x: ops.copy(x, g.choices.one_of(("K", "F"))),
        lambda x: ops.full(x.shape, _scalar(g), x.dtype),
        lambda x: ops.ones(x.shape, g.choices.dtype()),
        lambda x: ops.arange(dim(x, -1)),
        lambda x: ops.array([_scalar(g), _scalar(g)]),
        lambda x: as_sym(draw_values(g.choices, (x.numeric.shape[-1] or 1,), x.dtype)),
    )
    return g.choices.one_of(forms)(g.array(1))


def copy(g: Generator) -> Any:
    return g.array().copy()


def _slice(g: Generator) -> slice:
    if g.choices.one_in(6):
        return g.choices.one_of((slice(_position(g), None), slice(None, _position(g))))
    return g.choices.one_of(_SLICES)


def view(g: Generator) -> Any:
    forms: tuple[Callable[[Sym], Any], ...] = (
        lambda x: x[_slice(g)],
        lambda x: x[..., _slice(g)],
        lambda x: x[::-1],
        lambda x: x.T,
        lambda x: x[_position(g), ...],
        lambda x: x[..., None],
        lambda x: ops.broadcast_to(x, (2, *x.shape)),
        # Whether these give a view depends on layout, which a pass may change.
        lambda x: ops.ravel(ops.copy(x, "C")),
        lambda x: ops.reshape(ops.copy(x, "C"), x.shape[::-1]),
        lambda x: x.real,
    )
    return g.choices.one_of(forms)(g.array(1))


def load(g: Generator) -> Sym:
    array = g.array()
    return ops.load(array, _element(g, array))


def _picks(g: Generator) -> Any:
    return as_sym(np.array(g.choices.one_of(([1, 0], [0, -1, 0], [1, 1, 2, 1]))))


def gather(g: Generator) -> Any:
    array = g.array(1)
    return array[array.real > 0] if g.choices.one_in(3) else array[_picks(g)]


def check(g: Generator) -> None:
    emit(ops.Check(_condition(g), "a random check failed"))


# ---- Writes ----


def store(g: Generator) -> None:
    array = _target(g)
    value = _scalar(g) if g.choices.below(4) else g.choices.one_of(_CONSTANTS)
    if g.choices.one_in(2):
        value = g.choices.one_of(_ARITHMETIC)(ops.load(array, _element(g, array)), value)
    ops.store(array, _element(g, array), _storable(array, value))


def update(g: Generator, array: Sym | None = None) -> None:
    array = _target(g) if array is None else array
    value = g.pick() if g.choices.one_in(2) else g.choices.one_of((2, 3, 1))
    g.choices.one_of((py.iadd, py.imul, py.isub))(array, value)


def assign(g: Generator) -> None:
    array = g.array(1)
    if g.choices.one_in(2):
        to, source = g.choices.one_of((_SLICES[:2], _SLICES[1::-1], _SLICES[2:4]))
        value = g.pick(lambda sym: sym.ndim == array.ndim)[source]
        array[to] = _storable(array, value * 2 if g.choices.one_in(2) else value)
    else:
        ops.assign(array, _storable(array, _operand(g)))


def scatter(g: Generator) -> None:
    array = g.array(1)
    where = array.real > 1 if g.choices.one_in(3) else _picks(g)
    value = _storable(array, _scalar(g))
    if g.choices.one_in(2):
        ops.apply(np.add.at, array, where, value)
    else:
        array[where] = value


# ---- Blocks ----


def _like(g: Generator, old: Sym) -> Sym:
    """A value of the same type for a block to give: one in scope, or an update of `old`."""
    if g.choices.one_in(2):
        return g.pick(lambda sym: sym.type is old.type)
    other = _scalar(g) if isinstance(old.type, Scalar) else _operand(g)
    new = g.choices.one_of((*_ARITHMETIC, np.maximum))(old, other) if old.dtype != bool else old
    return new if new.type is old.type else old


def _carried(g: Generator) -> list[Sym]:
    return [_scalar(g) if g.choices.one_in(2) else g.pick() for _ in range(g.choices.below(3))]


def _bounds(g: Generator) -> tuple[Any, Any, int]:
    array = g.array(1)
    size = dim(array, g.choices.below(array.ndim))
    forms: tuple[Callable[[], tuple[Any, Any, int]], ...] = (
        *[lambda: (0, size, 1)] * 3,
        lambda: (1, size, 1),
        lambda: (0, size - 1, 1),
        lambda: (size - 1, -1, -1),
        lambda: (0, size, 2),
        lambda: (0, _position(g), 1),
        lambda: (_position(g), 1, 1),
    )
    return g.choices.one_of(forms)()


def for_loop(g: Generator) -> Any:
    def body(i: Sym, *carried: Sym) -> list[Sym]:
        with g.scope(*carried, counter=i):
            g.fill(3)
            results = [_like(g, sym) for sym in carried]
            return [*results, _condition(g)] if g.choices.one_in(6) else results

    return ops.for_loop(*_bounds(g), _carried(g), body)


def loop_nest(g: Generator) -> None:
    """A perfect nest over an array's elements, as people write by hand."""
    array = g.array(1)
    start, sizes = g.choices.one_of((0, 0, 1)), array.shape

    def nest(axis: int) -> None:
        def body(i: Sym) -> None:
            with g.scope(array, counter=i):
                if axis + 1 < array.ndim:
                    return nest(axis + 1)
                if g.choices.one_in(3):
                    g.fill(2)
                return store(g) if "writes" in g.choices.features else g.fill(2)

        ops.for_loop(start, sizes[axis], 1, (), body)

    nest(0)


def while_loop(g: Generator) -> Any:
    def body(count: Sym, *carried: Sym) -> list[Sym]:
        with g.scope(*carried, counter=count):
            g.fill(3)
            return [count + 1, *(_like(g, sym) for sym in carried)]

    limit = _position(g)
    return ops.while_loop(lambda count, *_: count < limit, [0, *_carried(g)], body)[1:]


def branch(g: Generator) -> Any:
    def side() -> list[Sym]:
        with g.scope():
            if not g.choices.one_in(4):
                g.fill(2)
            return [_like(g, sym) for sym in joined]

    test = g.choices.one_in(2) if g.choices.one_in(8) else _condition(g)
    joined = _carried(g)
    return ops.cond(test, side, side)


FAMILIES: dict[str, tuple[Step, ...]] = {
    "elementwise": (*[binary] * 6, unary, unary, select, other_elementwise, *[repeat] * 3),
    "casts": (cast,),
    "inexact": (inexact,),
    "scalars": (python_scalar,),
    "reductions": (reduction, reduction),
    "products": (product,),
    "calls": (call,),
    "creation": (copy, create, create),
    "views": (view, view, view),
    "indexing": (load, load, gather),
    "writes": (store, store, update, update, assign, scatter),
    "checks": (check,),
    "loops": (for_loop, for_loop, for_loop, loop_nest, loop_nest, while_loop),
    "branches": (branch, branch),
}


def user_step(maker: Callable[..., Any]) -> Step:
    """A step that calls an op class, or a function of symbols, on values in scope."""
    is_op = isinstance(maker, type) and issubclass(maker, Op)
    required = [p for p in inspect.signature(maker).parameters.values() if p.default is p.empty]
    for field in maker.fields if is_op else ():  # type: ignore[attr-defined]
        if field.default is REQUIRED and field.kind != "operand":
            raise TypeError(
                f"programs() cannot choose {maker.__name__}.{field.name}; "
                f"pass a function of the operands that emits {maker.__name__}"
            )

    def step(g: Generator) -> Any:
        def apply() -> Sym:
            made = maker(*(g.pick() for _ in required))
            return emit(made) if isinstance(made, Op) else as_sym(() if made is None else made)

        # Nothing says whether it rounds: the generator takes back the first form if it does.
        if g.choices.one_in(2):
            return g.rounded(apply)
        return apply()

    return step
