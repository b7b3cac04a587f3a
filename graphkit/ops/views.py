"""Ops whose result is, or may be, another view of an array's memory."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, Literal

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    Indices,
    NDArray,
    Operand,
    Sym,
    Type,
    VerificationError,
    as_sym,
    dim,
    emit,
    implements,
    index,
    lane_form,
    mixed,
    operand,
)
from graphkit.ir.core import Check, Sized, static_shape
from graphkit.ir.op import no_work
from graphkit.ir.types import static_size
from graphkit.ops.arguments.static import as_axes, as_axis, as_sizes, fold_constants


class View(Sized):
    """The result is always a view of `array`, whose elements are not read."""

    array: Operand = operand(ArrayOf(), reads=False, aliased=True)
    estimate_work = no_work


class Transpose(View):
    """`np.transpose`."""

    axes: tuple[int, ...]

    def infer(self) -> Type:
        if sorted(self.axes) != list(range(self.array.ndim)):
            raise VerificationError.of(ValueError("axes don't match array"))
        return Array(self.array.dtype, tuple(self.array.numeric.shape[a] for a in self.axes))

    def may_fail(self) -> bool:
        return False

    def size_of(self, axis: int) -> int | Sym:
        return dim(self.array, self.axes[axis])

    def evaluate(self, array: NDArray) -> NDArray:
        return array.transpose(self.axes)

    def simplify(self) -> Sym | None:
        if isinstance(inner := self.array.op, Transpose):
            return emit(Transpose(inner.array, tuple(inner.axes[axis] for axis in self.axes)))
        return self.array if list(self.axes) == sorted(self.axes) else None


class BroadcastTo(View):
    """`np.broadcast_to`, a read-only view."""

    shape: Indices = mixed()

    def infer(self) -> Type:
        shape, own = static_shape(self.shape), self.array.numeric.shape
        clash = any(m not in (None, 1, n) and n is not None for m, n in zip(own[::-1], shape[::-1]))
        if clash or len(own) > len(shape) or any(n is not None and n < 0 for n in shape):
            raise VerificationError.of(ValueError(f"cannot broadcast {own} to {shape}"))
        return Array(self.array.dtype, shape)

    def size_of(self, axis: int) -> int | Sym | None:
        size = self.shape[axis]
        return size if isinstance(size, int) or size.type is index else None

    def evaluate(self, array: NDArray, shape: tuple[int, ...]) -> NDArray:
        return np.broadcast_to(array, shape)

    def simplify(self) -> Sym | None:
        return fold_constants(self, "shape")


class Reshape(Sized):
    """`np.reshape`: a view where the strides allow, and otherwise a copy. One size may be -1."""

    array: Operand = operand(ArrayOf(), aliased=True)
    shape: Indices = mixed()
    estimate_work = no_work

    def infer(self) -> Type:
        shape, size = list(static_shape(self.shape)), static_size(self.array.numeric.shape)
        unknown = [axis for axis, n in enumerate(shape) if n is not None and n < 0]
        if len(unknown) > 1:
            raise VerificationError.of(ValueError("can only specify one unknown dimension"))
        known = size is not None and None not in shape
        rest = math.prod(n for n in shape if n is not None and n >= 0)
        if known and size is not None and ((not rest or size % rest) if unknown else size != rest):
            problem = f"cannot reshape array of size {size} into shape {self.shape}"
            raise VerificationError.of(ValueError(problem))
        for axis in unknown:
            shape[axis] = size // rest if known and size is not None else None
        return Array(self.array.dtype, tuple(shape))

    def may_fail(self) -> bool:
        return len(self.inputs) > 1 or None in self.array.numeric.shape

    def size_of(self, axis: int) -> int | Sym | None:
        rest = self.shape[:axis] + self.shape[axis + 1 :]
        if not all(isinstance(size, int) and size > 0 for size in rest):
            return None  # A symbol may turn out to be the -1.
        return _count(self.array) // math.prod(rest)  # type: ignore[no-any-return]

    def evaluate(self, array: NDArray, shape: tuple[int, ...]) -> NDArray:
        return array.reshape(shape)

    def simplify(self) -> Sym | None:
        return fold_constants(self, "shape")

    @lane_form
    def _in_lanes(self, lanes: int, array: Sym, shape: Any) -> Sym:
        own = self.infer().shape  # type: ignore[attr-defined]
        if None in own or self.may_fail():
            raise NotImplementedError
        return reshape(array, (*array.shape[:lanes], *own))


class Ravel(Sized):
    """`np.ravel`: a view of a C-contiguous array, and otherwise a copy."""

    array: Operand = operand(ArrayOf(), aliased=True)
    estimate_work = no_work

    def infer(self) -> Type:
        return Array(self.array.dtype, (static_size(self.array.numeric.shape),))

    def may_fail(self) -> bool:
        return False

    def size_of(self, axis: int) -> int | Sym:
        return _count(self.array)  # type: ignore[no-any-return]

    def evaluate(self, array: NDArray) -> NDArray:
        return array.ravel()

    @lane_form
    def _in_lanes(self, lanes: int, array: Sym) -> Sym:
        return reshape(array, (*array.shape[:lanes], math.prod(array.shape[lanes:])))


def _count(array: Sym) -> Any:
    return functools.reduce(operator.mul, array.shape or (1,))


class Part(Sized):
    """The `.real` or `.imag` of a number or an array."""

    x: Operand = operand(aliased=True)
    part: Literal["real", "imag"]
    estimate_work = no_work

    def infer(self) -> Type:
        whole = self.x.numeric
        if whole.kind != "c":
            return whole
        dtype = np.empty(0, whole.dtype).real.dtype
        return type(whole)(dtype, *whole.parameters[1:])

    def may_fail(self) -> bool:
        return False

    def size_of(self, axis: int) -> int | Sym:
        return dim(self.x, axis)

    def evaluate(self, x: Any) -> Any:
        return x.__class__(getattr(x, self.part)) if type(x) is bool else getattr(x, self.part)


@implements(np.transpose)
def transpose(a: Sym, axes: Any = None) -> Sym:
    order = as_axes(axes, a.ndim)[:: -1 if axes is None else 1]
    if not isinstance(a.type, Array):
        return _array(a) if a.numeric.element.weak else a
    return emit(Transpose(a, order))


@implements(np.swapaxes)
def swapaxes(a: Sym, axis1: Any, axis2: Any) -> Sym:
    axes = list(range(a.ndim))
    i, j = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return transpose(a, axes)


@implements(np.moveaxis)
def moveaxis(a: Sym, source: Any, destination: Any) -> Sym:
    sources, destinations = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(sources) != len(destinations):
        raise VerificationError.of(ValueError("source and destination differ in length"))
    moved = dict(zip(destinations, sources))
    rest = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[axis] if axis in moved else next(rest) for axis in range(a.ndim)])


def _array(value: Any) -> Sym:
    sym = as_sym(value)
    return sym if isinstance(sym.type, Array) else np.full_like(sym, sym)  # type: ignore[return-value]


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Sym:
    return emit(BroadcastTo(_array(array), as_sizes(shape)))


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Sym:
    return emit(Reshape(_array(a), as_sizes(a.shape if shape is None else shape)))


@implements(np.ravel)
def ravel(a: Any) -> Sym:
    return emit(Ravel(_array(a)))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Sym:
    rank = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new = as_axes(axis, rank)
    return _array(a)[tuple(None if at in new else slice(None) for at in range(rank))]


@implements(np.squeeze)
def squeeze(a: Sym, axis: Any = None) -> Sym:
    if not a.ndim and axis in (0, -1):
        axis = None
    ones = as_axes(axis, a.ndim)
    if not isinstance(a.type, Array):
        return transpose(a)
    if axis is None:  # The rank of the result depends on the sizes.
        ones = tuple(at for at in ones if int(dim(a, at)) == 1)
    problem = "cannot select an axis to squeeze out which has size not equal to one"
    for at in () if axis is None else ones:
        if a.type.shape[at] is None:
            emit(Check(dim(a, at) == 1, problem, ValueError))
        elif a.type.shape[at] != 1:
            raise VerificationError.of(ValueError(problem))
    return a[(*(0 if at in ones else slice(None) for at in range(a.ndim)), ...)]


@implements(np.flip)
def flip(m: Sym, axis: Any = None) -> Sym:
    axes = as_axes(axis, m.ndim)
    return _array(m)[tuple(slice(None, None, -1 if at in axes else None) for at in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0) if isinstance(m, Sym) and m.ndim else NotImplemented)
implements(np.fliplr)(lambda m: flip(m, 1) if isinstance(m, Sym) and m.ndim > 1 else NotImplemented)


@implements(np.real)
def real(val: Sym) -> Sym:
    return emit(Part(val, "real")) if val.numeric.kind == "c" else val


@implements(np.imag)
def imag(val: Sym) -> Sym:
    return emit(Part(val, "imag"))
