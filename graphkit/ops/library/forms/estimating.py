"""Weighted means, covariances, and the calculus of sampled values."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.support import is_scalar, only_if, require


@loop_form
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    values = np.asarray(a)
    if weights is None:
        return values.mean(axis)
    given = np.asarray(weights)
    only_if(values.ndim and values.ndim == given.ndim)
    if values.shape != given.shape:
        return np.average(a, axis, weights)
    dtype = np.result_type(values, given, *([np.float64] if values.dtype.kind in "biu" else []))
    given = given.astype(dtype)
    scale = given.sum(axis)
    require(np.all(scale != 0), "Weights sum to zero, can't be normalized", ZeroDivisionError)
    return (values.astype(dtype) * given).sum(axis) / scale


@loop_form
def _variables(m: Any, y: Any, rowvar: Any) -> Any:
    """A row for each, from a matrix or from two vectors."""
    rows = np.asarray(m)
    only_if(rowvar is True or (rowvar is False and y is None))
    only_if(rows.ndim == (2 if y is None else 1))
    if y is not None:
        only_if(np.ndim(y) == 1)
        rows = np.stack((rows, np.asarray(y)))
    only_if(rows.dtype.kind != "c")
    return (rows if rowvar else rows.T).astype(float)


@loop_form
def _covariances(rows: Any) -> Any:
    centred = rows - rows.mean(1, keepdims=True)
    return centred @ centred.T * (1 / (rows.shape[1] - 1))


@loop_form
def cov(m: Any, y: Any = None, rowvar: Any = True) -> Any:
    rows = _variables(m, y, rowvar)
    if min(rows.shape) < 2:
        return np.cov(m, y, rowvar)
    return _covariances(rows)


@loop_form
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    rows = _variables(x, y, rowvar)
    if min(rows.shape) < 2:
        return np.corrcoef(x, y, rowvar)
    found = _covariances(rows)
    spreads = np.sqrt(np.diagonal(found))
    return np.clip(found / spreads[:, None] / spreads, -1, 1)


@loop_form
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    heights = np.asarray(y)
    only_if(heights.ndim == 1 and is_scalar(dx) and (x is None or np.ndim(x) == 1))
    widths = dx if x is None else np.diff(np.asarray(x))
    return (widths * (heights[1:] + heights[:-1]) / 2.0).sum()


@loop_form
def gradient(f: Any, spacing: Any = 1.0, /) -> Any:
    values = np.asarray(f)
    only_if(values.ndim == 1 and values.dtype.kind != "b" and is_scalar(spacing))
    require(len(values) > 1, "Shape of array too small to calculate a numerical gradient")
    values = values if values.dtype.kind in "fc" else values.astype(float)
    out = np.empty(len(values), values.dtype)
    out[1:-1] = (values[2:] - values[:-2]) / (2.0 * spacing)
    out[0], out[-1] = (values[1] - values[0]) / spacing, (values[-1] - values[-2]) / spacing
    return out


@loop_form
def polyval(p: Any, x: Any) -> Any:
    coefficients, places = np.asarray(p), np.asarray(x)
    only_if(coefficients.ndim == 1)
    if len(coefficients) == 0:
        return np.polyval(p, x)
    if places.ndim == 0:
        return _horner(coefficients, places[()])
    out = np.empty_like(places, np.result_type(coefficients, places))
    for at in np.ndindex(places.shape):
        out[at] = _horner(coefficients, places[at])
    return out


@loop_form
def _horner(coefficients: Any, x: Any) -> Any:
    value = x.dtype.type(0) * x + coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value
