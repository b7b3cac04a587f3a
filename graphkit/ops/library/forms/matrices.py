"""Linear algebra on small matrices, by Gaussian elimination with partial pivoting.

LAPACK gets the large ones. It also gets those that are nearly singular, where rounding decides both
the answer and whether there is a `LinAlgError`. As in NumPy, the work is in double precision.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import Sym, loop_form
from graphkit.ir.trees import leaves
from graphkit.ops.library.forms.support import (
    flattened,
    is_integer,
    lifted,
    only_if,
    own_axes,
    require,
)

_SMALL = 16
_LEAST_PIVOT = 1e-7  # Of the largest entry in its column.


def _working_type(*arrays: Any) -> Any:
    return np.result_type(np.float64, *arrays)


def _result_type(*arrays: Any) -> Any:
    return np.result_type(*(x.dtype if x.dtype.kind in "fc" else np.float64 for x in arrays))


@loop_form
def _square(a: Any) -> Any:
    a = np.asarray(a)
    only_if(a.ndim == 2)
    problem = "Last 2 dimensions of the array must be square"
    require(a.shape[0] == a.shape[1], problem, np.linalg.LinAlgError)
    return a


@loop_form
def _size(x: Any) -> Any:
    return abs(x.real) + abs(x.imag) if isinstance(x, complex) else abs(x)


@loop_form
def _eliminate(a: Any, lu: Any, x: Any) -> Any:
    """Make `lu`, a copy of `a`, upper triangular, and do the same to the rows of `x`.

    It gives the determinant, and whether every pivot was large enough to trust.
    """
    n = len(lu)
    determinant, is_sound = lu.dtype.type(1), np.True_
    for k in range(n):
        best, pivot, largest = k, lu[k, k], np.float64(0)
        for i in range(n):
            largest = np.maximum(largest, _size(lu.dtype.type(a[i, k])))
            if i > k and _size(lu[i, k]) > _size(pivot):
                best, pivot = i, lu[i, k]
        is_sound &= _size(pivot) > _LEAST_PIVOT * largest
        determinant *= pivot if best == k else -pivot
        for i in range(k + 1, n):  # So each index is a constant, once short loops are unrolled.
            if i == best:
                for j in range(k, n):
                    lu[k, j], lu[i, j] = lu[i, j], lu[k, j]
                for j in range(x.shape[1]):
                    x[k, j], x[i, j] = x[i, j], x[k, j]
        for i in range(k + 1, n):
            factor = lu[i, k] / pivot
            for j in range(k + 1, n):
                lu[i, j] -= factor * lu[k, j]
            for j in range(x.shape[1]):
                x[i, j] -= factor * x[k, j]
    return determinant, is_sound


@loop_form
def _solve_in_place(a: Any, x: Any) -> Any:
    """Whether `x`, a matrix of right-hand sides, could be replaced by the solutions."""
    n, lu = len(a), np.empty(a.shape, x.dtype)
    lu[...] = a
    _, is_sound = _eliminate(a, lu, x)
    for done in range(n):
        k = n - 1 - done
        for i in range(k + 1, n):
            for j in range(x.shape[1]):
                x[k, j] -= lu[k, i] * x[i, j]
        for j in range(x.shape[1]):
            x[k, j] /= lu[k, k]
    return is_sound & np.isfinite(x).all()


@loop_form
def inv(a: Any) -> Any:
    a = _square(a)
    only_if(_may_be_small(a))
    x = np.zeros(a.shape, _working_type(a))
    for i in range(len(a)):
        x[i, i] = 1
    if len(a) > _SMALL or not _solve_in_place(a, x):
        x[...] = np.linalg.inv(a.copy())  # Of a copy, so that `a` itself can stay in registers.
    return x.astype(_result_type(a))


@loop_form
def solve(a: Any, b: Any) -> Any:
    a, b = _square(a), np.asarray(b)
    only_if(_may_be_small(a) and b.ndim in (1, 2))
    require(len(a) == len(b), "the matrix and the right-hand side differ in size")
    x = np.empty(b.shape, _working_type(a, b))
    x[...] = b
    if len(a) > _SMALL or not _solve_in_place(a, x if b.ndim == 2 else x[:, None]):
        x[...] = np.linalg.solve(a.copy(), b.copy())
    return x.astype(_result_type(a, b))


def _may_be_small(a: Sym) -> bool:
    return all(size is None or size <= _SMALL for size in a.numeric.shape)


@loop_form
def _determinant(a: Any) -> Any:
    """Zero if NumPy must be asked."""
    lu = np.empty(a.shape, _working_type(a))
    if len(a) > _SMALL:
        return lu.dtype.type(0)
    lu[...] = a
    determinant, is_sound = _eliminate(a, lu, np.empty((len(a), 0), lu.dtype))
    return determinant if is_sound and 1e-200 < _size(determinant) < 1e200 else lu.dtype.type(0)


@loop_form
def det(a: Any) -> Any:
    a = _square(a)
    only_if(_may_be_small(a))
    found = _determinant(a)
    return np.linalg.det(a.copy()) if found == 0 else _result_type(a).type(found)


@loop_form
def slogdet(a: Any) -> Any:
    a = _square(a)
    only_if(_may_be_small(a))
    found, dtype = _determinant(a), _result_type(a)
    if found == 0:
        sign, logarithm = np.linalg.slogdet(a.copy())
        return sign, logarithm
    return dtype.type(found / abs(found)), np.finfo(dtype).dtype.type(np.log(abs(found)))


@loop_form
def cholesky(a: Any) -> Any:
    a = _square(a)
    only_if(_may_be_small(a))
    lower = np.zeros(a.shape, _working_type(a))
    if len(a) > _SMALL or not _factor(a, lower):
        lower[...] = np.linalg.cholesky(a.copy())
    return lower.astype(_result_type(a))


@loop_form
def _factor(a: Any, lower: Any) -> Any:
    is_sound = np.True_
    for i in range(len(a)):
        for j in range(i + 1):
            rest = lower.dtype.type(a[i, j])
            for k in range(j):
                rest -= lower[i, k] * np.conjugate(lower[j, k])
            if j < i:
                lower[i, j] = rest / lower[j, j].real
            else:
                is_sound &= rest.real > _LEAST_PIVOT * _size(lower.dtype.type(a[i, i]))
                lower[i, i] = np.sqrt(rest.real)
    return is_sound


@loop_form
def matrix_power(a: Any, n: Any) -> Any:
    square = _square(a)
    only_if(_may_be_small(square) and is_integer(n) and square.dtype.kind in "fc")
    if n < 2 or len(square) > _SMALL:
        return np.linalg.matrix_power(a, n)
    square, rest = square.copy(), int(n)
    while rest % 2 == 0:
        square, rest = square @ square, rest // 2
    product = square
    while rest > 1:
        square, rest = square @ square, rest // 2
        if rest % 2:
            product = product @ square
    return product


def stacked(function: Any) -> Any:
    """The lane form of a function that takes a stack of matrices, and options that are known."""

    def form(lanes: int, a: Any, *args: Any, **options: Any) -> Any:
        only_if(not any(isinstance(x, Sym) for x in leaves((args, options))))
        return function(lifted(a, lanes), *args, **options)

    return form


def solve_lanes(lanes: int, a: Any, b: Any) -> Any:
    a, b = lifted(a, lanes), lifted(b, lanes)
    if a.ndim != lanes + 2 or b.ndim > lanes + 2:
        raise NotImplementedError
    return np.linalg.solve(a, b) if b.ndim == a.ndim else np.linalg.solve(a, b[..., None])[..., 0]


@loop_form
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    only_if(x.ndim and (axis is None or isinstance(axis, int)))
    x = x if x.dtype.kind in "fc" else x.astype(float)
    is_vector = x.ndim == 1 or axis is not None
    if ord is None or (ord == 2 and is_vector) or (ord == "fro" and not is_vector and x.ndim == 2):
        squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
        return np.sqrt(squares.sum(axis, keepdims=keepdims))
    only_if(is_vector and (ord == 1 or (ord == np.inf and _is_never_empty(x))))
    return abs(x).sum(axis, keepdims=keepdims) if ord == 1 else abs(x).max(axis, keepdims=keepdims)


def _is_never_empty(x: Sym) -> bool:
    """Versions of NumPy differ on the greatest of no elements."""
    return all(x.numeric.shape)


def norm_lanes(lanes: int, x: Any, ord: Any = None, axis: Any = None) -> Any:
    if isinstance(ord, Sym):
        raise NotImplementedError
    x = lifted(x, lanes)
    if ord is not None or axis is not None:
        return np.linalg.norm(x, ord, own_axes(x, axis, lanes))
    if x.numeric.kind != "f":
        return np.linalg.norm(flattened(x, lanes), axis=-1)
    return np.sqrt((x * x).sum(tuple(range(lanes, x.ndim))))
