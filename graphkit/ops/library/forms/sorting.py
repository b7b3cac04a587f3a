"""Sorting short arrays, and searching sorted ones.

A short array is sorted by counting, for each element, those that come before it. That has no
branches and runs in vector registers. NumPy gets long arrays, and those with a NaN.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.support import (
    element,
    is_integer,
    is_scalar,
    lifted,
    only_if,
    replacing,
    require,
    rows_of,
    shared,
)

_SHORT, _SHORT_PARTITION = 160, 64


@loop_form
def _rank(row: Any, i: Any) -> Any:
    """Where an element goes in a stable sort."""
    value, rank = row[i], np.intp(0)
    for j in range(len(row)):
        rank += (row[j] < value) | ((row[j] == value) & (j < i))
    return rank


@loop_form
def _rows(a: Any, axis: Any) -> Any:
    """`rows_of` an array whose elements have an order."""
    only_if(isinstance(a, np.ndarray) and a.dtype.kind != "c")
    return rows_of(a, axis)


@loop_form
def _is_easy(a: Any, axis: Any, longest: Any = _SHORT) -> Any:
    return a.shape[axis] <= longest and not (a.dtype.kind == "f" and np.isnan(a).any())


def _along(at: Any, axis: int) -> tuple[Any, ...]:
    return (*at[:axis], slice(None), *at[axis:])


@loop_form
def _sorted(a: Any, axis: Any) -> Any:
    out = np.empty_like(a)
    for at in np.ndindex(replacing(a.shape, axis)):
        row, target = a[_along(at, axis)], out[_along(at, axis)]
        for i in range(len(row)):
            target[_rank(row, i)] = row[i]
    return out


@loop_form
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    only_if(kind in (None, "quicksort", "stable", "mergesort") and None in (kind, stable))
    rows, at = _rows(a, axis)
    if _is_easy(rows, at):
        return _sorted(rows, at)
    return np.sort(a, axis, kind, stable=stable)


@loop_form
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    only_if(kind in (None, "quicksort", "stable", "mergesort") and None in (kind, stable))
    rows, along = _rows(a, axis)
    if _is_easy(rows, along):
        out, ties = np.empty(rows.shape, np.intp), False
        for at in np.ndindex(replacing(rows.shape, along)):
            row, target = rows[_along(at, along)], out[_along(at, along)]
            for i in range(len(row)):
                target[_rank(row, i)] = i
            for i in range(1, len(row)):
                ties |= bool(row[target[i - 1]] == row[target[i]])
        if stable or kind in ("stable", "mergesort") or not ties:  # Only NumPy knows their order.
            return out
    return np.argsort(a, axis, kind, stable=stable)


@loop_form
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    rows, at = _rows(a, axis)
    only_if(is_integer(kth) and _partitions_by_sorting(a.dtype))
    if -rows.shape[at] <= kth < rows.shape[at] and _is_easy(rows, at, _SHORT_PARTITION):
        return _sorted(rows, at)
    return np.partition(a, kth, axis)


@functools.cache
def _partitions_by_sorting(dtype: Any) -> bool:
    """With vector instructions, NumPy sorts a short array. Without, its order is its own."""
    shuffled = (np.arange(_SHORT_PARTITION) * 37 % _SHORT_PARTITION).astype(dtype)
    return bool((np.partition(shuffled, 5) == np.sort(shuffled)).all())


@loop_form
def median(a: Any, axis: Any = None) -> Any:
    rows, at = _rows(a, axis)
    n = rows.shape[at]
    if n > 0 and _is_easy(rows, at):
        ordered = _sorted(rows, at).astype(a.dtype if a.dtype.kind == "f" else float)
        low, high = ordered[_at(at, (n - 1) // 2)], ordered[_at(at, n // 2)]
        return low + 0 if n % 2 else (low + high) / 2
    return np.median(a, axis)


def _at(axis: int, position: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, position)


@loop_form
def nanmedian(a: Any) -> Any:
    only_if(isinstance(a, np.ndarray) and a.ndim and a.dtype.kind == "f")
    if a.size <= _SHORT and not np.isnan(a).all():
        return np.median(a[~np.isnan(a)])
    return np.nanmedian(a)


@loop_form
def quantile(a: Any, q: Any) -> Any:
    rows, _ = _rows(a, None)
    fractions = np.asarray(q)
    only_if(a.dtype == fractions.dtype == np.float64)
    return _quantiles(rows, fractions) if _has_quantiles(rows, fractions) else np.quantile(a, q)


@loop_form
def percentile(a: Any, q: Any) -> Any:
    rows, _ = _rows(a, None)
    only_if(a.dtype == np.float64 and np.asarray(q).dtype in (np.int64, np.float64))
    fractions = np.asarray(np.asarray(q) / 100)
    return _quantiles(rows, fractions) if _has_quantiles(rows, fractions) else np.percentile(a, q)


@loop_form
def _has_quantiles(row: Any, fractions: Any) -> Any:
    """Whether they are valid, and the row is short and needs no care."""
    only_if(fractions.ndim < 2)
    are_valid = ((fractions >= 0) & (fractions <= 1)).all()
    return are_valid and 0 < len(row) <= _SHORT and np.isfinite(row).all()


@loop_form
def _quantiles(row: Any, fractions: Any) -> Any:
    ordered = _sorted(row, 0)
    if fractions.ndim == 0:
        return _between(ordered, fractions[()])
    out = np.empty(len(fractions))
    for at, fraction in enumerate(fractions):
        out[at] = _between(ordered, fraction)
    return out


@loop_form
def _between(ordered: Any, fraction: Any) -> Any:
    place = np.float64((len(ordered) - 1) * fraction)
    below = np.intp(place)
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    weight = place - below
    return low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)


# ---- Searching ----


@loop_form
def bisect(table: Any, value: Any, side: Any) -> Any:
    """How many entries come before a value. A NaN comes after any number."""
    low, high = np.intp(0), np.intp(len(table))
    while low < high:
        middle = (low + high) >> 1
        entry = element(table, [middle])
        if side == "left":
            is_before = (entry < value) | ((value != value) & (entry == entry))
        else:
            is_before = (entry <= value) | (value != value)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@loop_form
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    table, values = np.asarray(a), np.asarray(v)
    common = np.promote_types(table.dtype, values.dtype)
    only_if(table.ndim == 1 and side in ("left", "right") and common.kind != "c")
    only_if(common.kind != "f" or table.dtype.kind == "f" or values.dtype.kind == "f")
    if is_scalar(v):
        return bisect(table, common.type(v), side)
    out = np.empty(values.shape, np.intp)
    for at in np.ndindex(values.shape):
        out[at] = bisect(table, common.type(values[at]), side)
    return out


def searchsorted_lanes(lanes: int, a: Any, v: Any, side: Any = "left") -> Any:
    return np.searchsorted(shared(a, lanes), lifted(v, lanes), side)


@loop_form
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights, places = np.asarray(xp), np.asarray(fp), np.asarray(x)
    only_if(knots.ndim == 1 and heights.ndim == 1)
    only_if("c" not in (knots.dtype.kind, heights.dtype.kind, places.dtype.kind))
    require(len(knots) == len(heights), "fp and xp are not of the same length")
    require(len(knots) > 0, "array of sample points is empty")
    first = np.float64(heights[0] if left is None else left)
    last = np.float64(heights[-1] if right is None else right)
    if is_scalar(x):
        return _interpolated(np.float64(x), knots, heights, first, last)
    out = np.empty(places.shape)
    for at in np.ndindex(places.shape):
        out[at] = _interpolated(np.float64(places[at]), knots, heights, first, last)
    return out


@loop_form
def _interpolated(x: Any, knots: Any, heights: Any, first: Any, last: Any) -> Any:
    if x != x:
        return x if len(knots) > 1 else np.float64(heights[0])
    j = bisect(knots, x, "right") - 1
    if j < 0:
        return first
    x0, y0 = np.float64(element(knots, [j])), np.float64(element(heights, [j]))
    if x == x0:
        return y0
    if j == len(knots) - 1:
        return last
    x1, y1 = np.float64(element(knots, [j + 1])), np.float64(element(heights, [j + 1]))
    slope = (y1 - y0) / (x1 - x0)
    value = slope * (x - x0) + y0
    if value != value:  # An end is infinite, and the other one may still give a number.
        value = slope * (x - x1) + y1
    return y0 if value != value and y0 == y1 else value


def interp_lanes(lanes: int, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    return np.interp(lifted(x, lanes), *shared((xp, fp, left, right), lanes))
