"""Ops that make new arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    DType,
    Indices,
    NDArray,
    Op,
    Operand,
    OptionalOperand,
    Scalar,
    Sym,
    Type,
    VerificationError,
    as_sym,
    emit,
    implements,
    index,
    loop_form,
    mixed,
    operand,
    type_of,
)
from graphkit.ir.constraints import NUMERIC
from graphkit.ir.core import Copy, Sized, filled, static_shape
from graphkit.ir.op import Form, no_work, only_moves
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.arguments.static import as_sizes, fold_constants
from graphkit.ops.elementwise import sample
from graphkit.ops.views import transpose


class Creation(Sized):
    """A new array of a given shape and dtype: in C order, or in the memory order of `like`."""

    shape: Indices = mixed()
    dtype: DType
    accepts_out = True
    estimate_work = only_moves

    def infer(self) -> Type:
        shape = static_shape(self.shape)
        if any(size is not None and size < 0 for size in shape):
            raise VerificationError.of(ValueError("negative dimensions are not allowed"))
        return Array(self.dtype, shape)

    def may_fail(self) -> bool:
        return any(isinstance(size, Sym) for size in self.shape)

    def size_of(self, axis: int) -> int | Sym | None:
        size = self.shape[axis]
        return size if isinstance(size, int) or size.type is index else None

    def simplify(self) -> Sym | None:
        return fold_constants(self, "shape")


class Empty(Creation):
    """`np.empty` or `np.empty_like`."""

    like: OptionalOperand = operand(ArrayOf(), default=None, reads=False)
    estimate_work = no_work

    def evaluate(self, shape: tuple[int, ...], like: Any, out: Any = None) -> Any:
        if out is not None:
            return out
        if like is None:
            return np.empty(shape, self.dtype)
        return np.empty_like(like, self.dtype, shape=shape)


class Zeros(Creation):
    """`np.zeros` or `np.zeros_like`."""

    like: OptionalOperand = operand(ArrayOf(), default=None, reads=False)

    def stored(self) -> int:
        return 0

    def evaluate(self, shape: tuple[int, ...], like: Any, out: Any = None) -> Any:
        if out is not None:
            return filled(out, 0)
        if like is None or like.flags.c_contiguous:
            return np.zeros(shape, self.dtype)
        return np.zeros_like(like, self.dtype, shape=shape)


class Full(Creation):
    """`np.full` or `np.full_like`."""

    value: Operand = operand(NUMERIC)
    like: OptionalOperand = operand(ArrayOf(), default=None, reads=False)

    def may_fail(self) -> bool:
        return self.value.ndim > 0 or self.value.dtype != self.dtype or super().may_fail()

    def stored(self) -> Sym:
        return self.value

    def evaluate(self, shape: tuple[int, ...], value: Any, like: Any, out: Any = None) -> Any:
        if out is not None:
            return filled(out, value)
        if like is None:
            return np.full(shape, value, self.dtype)
        return np.full_like(like, value, self.dtype, shape=shape)


class Arange(Op):
    """`np.arange(*bounds)`, for a start, a stop and a step. Its length is found in floats."""

    bounds: tuple[Any, Any, Any] = mixed(Scalar)
    dtype: DType

    def infer(self) -> Type:
        if self.inputs:
            return Array(self.dtype, (None,))
        start, stop, step = self.bounds
        if not step:
            raise VerificationError.of(ZeroDivisionError("division by zero"))
        return Array(self.dtype, (_arange_length(start, stop, step),))

    def may_fail(self) -> bool:
        return isinstance(self.bounds[2], Sym) or self.dtype != np.int64

    def evaluate(self, bounds: tuple[Any, ...]) -> NDArray:
        return np.arange(*bounds, dtype=self.dtype)

    def simplify(self) -> Sym | None:
        weak = all(
            x.type is index for x in self.inputs
        )  # NumPy's integers divide in their own way.
        return fold_constants(self, "bounds") if weak else None

    def _form(self, kind: str) -> Form | None:
        """Of Python's ints with a known step, it needs none: the loop level has such a range."""
        if kind != "loop":
            return None
        types: list[Any] = [x.type if isinstance(x, Sym) else type_of(x) for x in self.bounds]
        is_plain = all(type is index for type in types) and not isinstance(self.bounds[2], Sym)
        if is_plain and self.dtype == np.int64:
            return None
        allowed = {np.dtype(np.int64), self.dtype}
        if self.dtype not in (np.int64, np.float64) or not all(x.dtype in allowed for x in types):
            return None
        return Form(_stepped, (*self.bounds, self.dtype), {})


@loop_form
def _stepped(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    """NumPy finds the second element, and goes on by its distance from the first."""
    is_plain = step != 0 and max(abs(float(start)), abs(float(stop)), abs(float(step))) < 2**52
    length = (stop - start) / step if is_plain else 0.0
    if not 1e-300 < length < 2**31:
        return np.arange(start, stop, step, dtype=dtype)
    first, second = dtype.type(start), dtype.type(start + step)
    out = np.empty(math.ceil(length), dtype)
    for i in range(len(out)):
        out[i] = first if i == 0 else second if i == 1 else first + i * (second - first)
    return out


def _arange_length(start: Any, stop: Any, step: Any) -> int | None:
    with np.errstate(all="ignore"):
        span = stop - start
        length = span / step
    if not isinstance(length, float) or not abs(length) < 2**62:
        return None
    if span and not length:  # The quotient is too small for a float, but has a sign.
        return int(math.copysign(1, length) > 0)
    return max(math.ceil(length), 0)


def range_array(start: Any, stop: Any, step: Any) -> Sym:
    """`np.array(range(start, stop, step))`, whose length is exact."""
    if isinstance(step, Sym) or abs(step) != 1:
        stop = start - (start - stop) // step * step  # A whole number of steps divides exactly.
    return arange(start, stop, step)


class FromItems(Op):
    """`np.array` of nested tuples of scalars."""

    items: tuple[Any, ...] = mixed(Scalar)
    dtype: DType

    def infer(self) -> Type:
        try:
            return Array(self.dtype, np.shape(map_tree(lambda _: 0, self.items)))
        except ValueError as error:
            raise VerificationError.of(error) from None

    def evaluate(self, items: tuple[Any, ...]) -> NDArray:
        return np.array(items, self.dtype)


def _is_fortran(order: Any) -> bool:
    try:
        return bool(np.empty((2, 2), order=order).flags.f_contiguous)
    except (TypeError, ValueError) as error:
        raise VerificationError.of(error) from None


def _create(op: type[Creation], shape: Any, dtype: Any, order: str, *rest: Any) -> Sym:
    dtype = dtype.dtype if isinstance(dtype, Scalar) else np.dtype(dtype)
    if _is_fortran(order):
        return transpose(emit(op(as_sizes(shape)[::-1], dtype, *rest)))
    return emit(op(as_sizes(shape), dtype, *rest))


@implements(np.empty)
def empty(shape: Any, dtype: Any = float, order: str = "C") -> Sym:
    return _create(Empty, shape, dtype, order)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = float, order: str = "C") -> Sym:
    return _create(Zeros, shape, dtype, order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = float, order: str = "C") -> Sym:
    return _create(Full, shape, dtype, order, 1)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Sym:
    is_list = isinstance(fill_value, list | tuple | range)
    value = array(fill_value) if is_list else as_sym(fill_value)
    if value.ndim and _is_fortran(order):
        return emit(Copy(full(shape, value, dtype), "F"))
    return _create(Full, shape, value.dtype if dtype is None else dtype, order, value)


def _like(op: type[Creation], model: Any, dtype: Any, shape: Any, *rest: Any) -> Sym:
    model = array(model, copy=None)
    shape = model.shape if shape is None else shape
    like = model if model.ndim > 1 else None
    return _create(op, shape, model.dtype if dtype is None else dtype, "C", *rest, like)


@implements(np.empty_like)
def empty_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Sym:
    return _like(Empty, a, dtype, shape)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Sym:
    return _like(Zeros, a, dtype, shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Sym:
    return _like(Full, a, dtype, shape, 1)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Sym:
    value = array(fill_value) if isinstance(fill_value, list | tuple | range) else fill_value
    return _like(Full, a, dtype, shape, value)


def _samples(tree: Any) -> Any:
    return map_tree(lambda leaf: sample(leaf.type) if isinstance(leaf, Sym) else leaf, tree)


@implements(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Sym:
    step = 1 if step is None else step
    bounds = (0, start, step) if stop is None else (start, stop, step)
    bounds = tuple(x[()] if isinstance(x, Sym) and isinstance(x.type, Array) else x for x in bounds)  # type: ignore[assignment]
    if dtype is None:
        dtype = np.result_type(np.intp, *(np.asarray(bound).dtype for bound in _samples(bounds)))
    return emit(Arange(bounds, np.dtype(dtype)))


def _tuples(items: Any) -> Any:
    return tuple(map(_tuples, items)) if isinstance(items, list | tuple | range) else items


def _of_numbers(items: Any, dtype: Any) -> NDArray:
    try:
        return np.array(items, dtype)
    except (OverflowError, ValueError) as error:
        raise VerificationError.of(error) from None


def array(object: Any, dtype: Any = None, *, copy: bool | None = True) -> Sym:
    """`np.array` of a symbol, or of nested lists of numbers and symbols."""
    if isinstance(object, Sym):
        if not isinstance(object.type, Array):
            return emit(FromItems((object,), np.dtype(dtype or object.dtype))).reshape(())  # type: ignore[no-any-return]
        if dtype is not None and np.dtype(dtype) != object.dtype:
            return object.astype(dtype)  # type: ignore[no-any-return]
        return emit(Copy(object)) if copy else object
    items = _tuples(object)
    symbols = [leaf for leaf in leaves(items) if isinstance(leaf, Sym)]
    if not symbols:
        return as_sym(_of_numbers(object, dtype))
    if any(isinstance(sym.type, Array) for sym in symbols):
        rows = [array(item, dtype, copy=None) for item in items]
        return emit(Copy(np.stack(rows), "C"))
    return emit(FromItems(items, _of_numbers(_samples(items), dtype).dtype))


@implements(np.array)
def _array(object: Any, dtype: Any = None, *, copy: bool | None = True) -> Any:
    if copy is False:  # NumPy raises unless it can do without one.
        is_array = isinstance(object, Sym) and isinstance(object.type, Array)
        if not is_array or (dtype is not None and np.dtype(dtype) != object.dtype):
            return NotImplemented
    return array(object, dtype, copy=copy)


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None) -> Sym:
    return array(a, dtype, copy=None)


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Sym:
    return emit(Copy(array(a, copy=None), order))
