"""Tests of whole arrays, and the functions that take short ones as sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.support import is_scalar, only_if

_FEW = 64  # Each element is compared with every member.


@loop_form
def _operand(x: Any) -> Any:
    """An array or a number. One of Python's stays weak."""
    return np.asarray(x) if isinstance(x, list | tuple) else x


@loop_form
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    only_if(is_scalar(rtol) and is_scalar(atol) and equal_nan is False)
    x, y = _operand(a), _operand(b)
    if np.asarray(y).dtype.kind in "biu":
        y = y * 1.0
    return (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)


@loop_form
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@loop_form
def array_equal(a1: Any, a2: Any) -> Any:
    a, b = np.asarray(a1), np.asarray(a2)
    only_if(a.ndim == b.ndim)
    is_equal = a.shape == b.shape
    for at in np.ndindex(a.shape):
        if not is_equal:
            break
        is_equal = bool(a[at] == b[at])
    return is_equal


@loop_form
def isin(element: Any, test_elements: Any) -> Any:
    only_if(isinstance(test_elements, np.ndarray | list | tuple))
    items, members = np.asarray(element), np.asarray(test_elements)
    only_if(items.ndim and members.ndim)
    if members.size > _FEW:
        return np.isin(element, test_elements)
    out = np.empty(items.shape, np.bool_)
    for at in np.ndindex(items.shape):
        out[at] = (members == items[at]).any()
    return out


@loop_form
def unique(ar: Any, *, return_counts: Any = False) -> Any:
    only_if(isinstance(ar, np.ndarray) and ar.ndim and ar.dtype.kind != "c")
    only_if(return_counts is True or return_counts is False)
    if not 0 < ar.size <= _FEW or (ar != ar).any():
        values, counts = np.unique(ar, return_counts=True)
        return (values, counts) if return_counts else values
    ordered = np.sort(ar, None)
    values, counts, count = np.empty_like(ordered), np.zeros(ar.size, np.intp), 0
    for i, value in enumerate(ordered):
        if i == 0 or value != ordered[i - 1]:
            values[count] = value
            count += 1
        counts[count - 1] += 1
    return (values[:count], counts[:count]) if return_counts else values[:count]


@loop_form
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges = np.asarray(bins)
    only_if(edges.ndim == 1 and (right is True or right is False))
    if not (edges[:-1] <= edges[1:]).all():
        return np.digitize(x, bins, right)
    return np.searchsorted(edges, x, "left" if right else "right")
