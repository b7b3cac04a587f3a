"""Counting, and the reductions that skip NaNs."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import Sym, loop_form
from graphkit.ops.creation import array
from graphkit.ops.library.forms.sorting import bisect
from graphkit.ops.library.forms.support import (
    element,
    flattened,
    is_integer,
    lifted,
    only_if,
    require,
)

_FEW_BINS = 32  # In lanes, each element is compared with every edge.


@loop_form
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = (np.asarray(a) != 0).sum(axis, keepdims=keepdims)
    # Before NumPy 2.3, the count of a whole array is a Python int.
    return int(count) if axis is None and not keepdims and _counts_in_ints() else count


def _counts_in_ints() -> bool:
    return not hasattr(np.count_nonzero(np.zeros(1)), "dtype")


@loop_form
def nonzero(a: Any) -> Any:
    only_if(isinstance(a, np.ndarray) and a.ndim)
    count = (a != 0).sum()
    # Each position is stored, and kept only if it counts: a branch would be mispredicted.
    found = [np.empty(count + 1, np.intp) for _ in a.shape]
    filled = np.intp(0)
    for at in np.ndindex(a.shape):
        for positions, i in zip(found, at):
            positions[filled] = i
        filled += a[at] != 0
    return tuple([positions[:count] for positions in found])


@loop_form
def where(condition: Any) -> Any:
    return nonzero(condition)


@loop_form
def flatnonzero(a: Any) -> Any:
    only_if(isinstance(a, np.ndarray))
    return nonzero(a if a.ndim == 1 else a.ravel())[0]


@loop_form
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    only_if(isinstance(x, np.ndarray) and x.ndim == 1 and np.can_cast(x.dtype, np.intp))
    only_if(is_integer(minlength))
    require(minlength >= 0, "'minlength' must not be negative")
    if weights is not None:
        weights = np.asarray(weights)
        only_if(weights.ndim == 1 and weights.dtype.kind != "c")
        require(len(weights) == len(x), "the weights and the list don't have the same length")
        if len(x) == 0:  # Then its result is of integers.
            np.bincount(x, weights, minlength)
    least, greatest = np.intp(0), np.intp(-1)
    for value in x:
        least, greatest = min(least, np.intp(value)), max(greatest, np.intp(value))
    require(least >= 0, "'list' argument must have no negative elements")
    out = np.zeros(max(int(greatest) + 1, int(minlength)), np.intp if weights is None else float)
    for i in range(len(x)):
        out[np.intp(x[i])] += 1 if weights is None else np.float64(weights[i])
    return out


@loop_form
def histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    only_if(isinstance(a, np.ndarray) and (a.dtype == np.float64 or a.dtype.kind in "iu"))
    only_if(is_integer(bins) or (range is None and isinstance(bins, np.ndarray) and bins.ndim == 1))
    if is_integer(bins):
        edges = _even_edges(a, int(bins), range)
    else:
        only_if(bins.dtype == np.float64)
        require(len(bins) > 0, "`bins` must not be empty")
        require(not (bins[:-1] > bins[1:]).any(), "`bins` must increase monotonically")
        edges = bins
    last = len(edges) - 2
    counts = np.zeros(last + 1, np.intp)
    for at in np.ndindex(a.shape):
        value = np.float64(a[at])
        if last >= 0 and edges[0] <= value <= edges[-1]:
            if is_integer(bins):
                counts[_even_bin(value, edges)] += 1
            else:
                counts[np.minimum(bisect(edges, value, "right") - 1, last)] += 1
    return counts, edges


@loop_form
def _even_edges(a: Any, count: Any, limits: Any) -> Any:
    require(count > 0, "`bins` must be positive, when an integer")
    if limits is not None:
        only_if(isinstance(limits, tuple | list) and len(limits) == 2)
        only_if(isinstance(limits[0], int | float) and isinstance(limits[1], int | float))
        low, high = np.float64(limits[0]), np.float64(limits[1])
        require(not low > high, "max must be larger than min in range parameter")
    elif a.size == 0:
        low, high = np.float64(0), np.float64(1)
    else:
        low, high = np.float64(a.min()), np.float64(a.max())
    require(np.isfinite(low) & np.isfinite(high), "the range of a histogram is not finite")
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges = linspace(low, high, count + 1)
    require(not (edges[:-1] >= edges[1:]).any(), "too many bins for the range of the data")
    return edges


@loop_form
def _even_bin(value: Any, edges: Any) -> Any:
    """Division finds the bin to within one, and the edges decide."""
    last = len(edges) - 2
    guess = np.intp((value - edges[0]) / (edges[-1] - edges[0]) * (last + 1))
    guess = np.minimum(np.maximum(guess, 0), last)
    guess -= value < element(edges, [guess])
    return guess + ((value >= element(edges, [guess + 1])) & (guess != last))


def histogram_lanes(lanes: int, a: Any, bins: Any = 10, range: Any = None) -> Any:
    """For edges that are known, and the same in every lane."""
    only_if(type(bins) is int and bins <= _FEW_BINS)
    only_if(isinstance(range, tuple | list) and not any(isinstance(x, Sym) for x in range))
    a = lifted(a, lanes)
    try:
        edges: Any = array(np.histogram_bin_edges(np.zeros(0, a.dtype), bins, range))
    except ValueError:  # Which the call is to raise, if it runs.
        raise NotImplementedError from None
    values = flattened(a, lanes)[..., None]
    below = [(values < edges[:-1]).sum(lanes), (values <= edges[-1:]).sum(lanes)]
    return np.diff(np.concatenate(below, -1)), edges[(None,) * lanes]


@loop_form
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    only_if(endpoint is True or endpoint is False)
    only_if(isinstance(start, int | float) and isinstance(stop, int | float) and is_integer(num))
    require(num >= 0, "the number of samples must not be negative")
    low, high, gaps = np.float64(start), np.float64(stop), max(int(num) - endpoint, 1)
    step = (high - low) / gaps
    out = np.empty(num)
    for i in range(num):
        value = (i / gaps * (high - low) if step == 0 else i * step) + low
        out[i] = high if i == gaps else value
    return out


# ---- Reductions that skip NaNs ----


@loop_form
def _instead(a: Any, value: Any) -> Any:
    """With another value in the place of each NaN."""
    only_if(isinstance(a, np.ndarray) and a.ndim and a.dtype.kind == "f")
    return np.where(np.isnan(a), a.dtype.type(value), a)


@loop_form
def _numbers(a: Any, axis: Any, keepdims: Any) -> Any:
    return (a == a).sum(axis, keepdims=keepdims)


@loop_form
def nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _instead(a, 0).sum(axis, keepdims=keepdims)


@loop_form
def nanprod(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _instead(a, 1).prod(axis, keepdims=keepdims)


@loop_form
def nancumsum(a: Any, axis: Any = None) -> Any:
    return _instead(a, 0).cumsum(axis)


@loop_form
def nancumprod(a: Any, axis: Any = None) -> Any:
    return _instead(a, 1).cumprod(axis)


@loop_form
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return (nansum(a, axis, keepdims=keepdims) / _numbers(a, axis, keepdims)).astype(a.dtype)


@loop_form
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    only_if(isinstance(a, np.ndarray) and a.ndim and is_integer(ddof))
    centred = np.where(np.isnan(a), a.dtype.type(0), a - nanmean(a, axis, keepdims=True))
    freedom = _numbers(a, axis, keepdims) - ddof
    squares = (centred * centred).sum(axis, keepdims=keepdims)
    return _where(freedom > 0, (squares / freedom).astype(a.dtype), a.dtype.type(np.nan))


@loop_form
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@loop_form
def nanmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    greatest = _instead(a, -np.inf).max(axis, keepdims=keepdims)
    return _where(_numbers(a, axis, keepdims) > 0, greatest, a.dtype.type(np.nan))


@loop_form
def nanmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    least = _instead(a, np.inf).min(axis, keepdims=keepdims)
    return _where(_numbers(a, axis, keepdims) > 0, least, a.dtype.type(np.nan))


@loop_form
def nanargmax(a: Any, axis: Any = None) -> Any:
    found = _instead(a, -np.inf).argmax(axis)
    require(np.all(_numbers(a, axis, False) > 0), "All-NaN slice encountered")
    return found


@loop_form
def nanargmin(a: Any, axis: Any = None) -> Any:
    found = _instead(a, np.inf).argmin(axis)
    require(np.all(_numbers(a, axis, False) > 0), "All-NaN slice encountered")
    return found


@loop_form
def _where(condition: Any, a: Any, b: Any) -> Any:
    """`np.where`, but of scalars a scalar."""
    if isinstance(a, np.ndarray):
        return np.where(condition, a, b)
    return a if condition else b
