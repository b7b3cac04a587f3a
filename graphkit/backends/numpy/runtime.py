"""What kernels call in place of a plain NumPy expression, where that is faster."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ir import DType, NDArray

LONG = 4096
_SHORT_ROW = 128  # NumPy's reductions pay dearly for each row; einsum does not.
_TINY_ROW = 16  # Up to here, a call for each column is faster than a reduction.
_TINY_SUM = 6  # And up to here it is faster than einsum.
_LONGEST_DOT = 8192  # BLAS would start threads of its own on longer ones, and lose accuracy.


def into(out: NDArray | None, value: Any) -> Any:
    """`value`, copied into `out` if there is one."""
    if out is None:
        return value
    out[...] = value
    return out


def select(condition: NDArray, a: Any, b: Any, where: Any, dtype: DType) -> Any:
    """`np.where` of vectors. Given memory for the result, the op's own `where` has no branches."""
    if len(condition) < LONG:
        return np.where(condition, a, b)
    return where(condition, a, b, np.empty(len(condition), dtype))


def _finish(total: Any, axes: tuple[int, ...], keepdims: bool, out: NDArray | None) -> Any:
    return into(out, np.expand_dims(total, axes) if keepdims else total)


def reduce_rows(
    ufunc: np.ufunc, x: NDArray, axes: tuple[int, ...], keepdims: bool, out: NDArray | None = None
) -> Any:
    """`ufunc.reduce` for floats, in any order."""
    if axes == (x.ndim - 1,) and x.ndim > 1:
        if 2 <= x.shape[-1] <= (_TINY_SUM if ufunc is np.add else _TINY_ROW):
            total = ufunc(x[..., 0], x[..., 1])
            for column in range(2, x.shape[-1]):
                ufunc(total, x[..., column], out=total)
            return _finish(total, axes, keepdims, out)
        if ufunc is np.add and x.shape[-1] < _SHORT_ROW:
            return _finish(np.einsum("...i->...", x), axes, keepdims, out)
    return ufunc.reduce(x, axes, None, out, keepdims=keepdims)


def sum_of_products(
    a: NDArray, b: NDArray, axes: tuple[int, ...], keepdims: bool, out: NDArray | None = None
) -> Any:
    """`np.sum(a * b, axes)` for real floats, without the products."""
    length = a.shape[-1]
    if a.ndim - 1 not in axes or b.shape[-1:] != (length,) or length < _SHORT_ROW:
        every = list(range(a.ndim))
        kept = [axis for axis in every if axis not in axes]
        return _finish(np.einsum(a, every, b, every[a.ndim - b.ndim :], kept), axes, keepdims, out)
    total = np.vecdot(a[..., :_LONGEST_DOT], b[..., :_LONGEST_DOT])
    for start in range(_LONGEST_DOT, length, _LONGEST_DOT):
        total += np.vecdot(
            a[..., start : start + _LONGEST_DOT], b[..., start : start + _LONGEST_DOT]
        )
    return _finish(total.sum(axes[:-1]) if axes[:-1] else total, axes, keepdims, out)


def mean_of_products(
    a: NDArray, b: NDArray, axes: tuple[int, ...], keepdims: bool, out: NDArray | None = None
) -> Any:
    count = math.prod(a.shape[axis] for axis in axes)
    return np.divide(sum_of_products(a, b, axes, keepdims, out), count, out=out)
