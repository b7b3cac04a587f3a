"""Taking, dropping and placing elements by their positions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.counting import nonzero
from graphkit.ops.library.forms.support import (
    is_integer,
    is_scalar,
    only_if,
    replacing,
    require,
    rows_of,
)


@loop_form
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    (items, along), places = rows_of(np.asarray(a), axis), np.asarray(indices)
    only_if(places.ndim < 2 and places.dtype.kind == "i")
    if places.ndim == 0:
        return items[(*[slice(None)] * along, places[()])].copy()
    out = np.empty(replacing(items.shape, along, len(places)), items.dtype)
    if out.size == 0:  # It depends on which axis is empty whether the indices are checked.
        return np.take(a, indices, axis)
    for at in np.ndindex(out.shape):
        out[at] = items[replacing(at, along, places[at[along]])]
    return out


@loop_form
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    items, along = rows_of(np.asarray(arr), axis)
    only_if(is_integer(obj))
    count = items.shape[along]
    require((-count <= obj) & (obj < count), "the index is out of bounds", IndexError)
    gone = int(obj) % count
    out = np.empty_like(items, shape=replacing(items.shape, along, count - 1))
    for at in np.ndindex(out.shape):
        out[at] = items[replacing(at, along, at[along] + (at[along] >= gone))]
    return out


@loop_form
def insert(arr: Any, obj: Any, values: Any) -> Any:
    items = np.asarray(arr)
    only_if(items.ndim == 1 and is_integer(obj) and is_scalar(values))
    only_if(np.can_cast(np.asarray(values).dtype, items.dtype))
    count = len(items)
    require((-count <= obj) & (obj <= count), "the index is out of bounds", IndexError)
    place = int(obj) + (count if obj < 0 else 0)
    out = np.empty(count + 1, items.dtype)
    for i in range(count):
        out[i + (i >= place)] = items[i]
    out[place] = values
    return out


@loop_form
def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a)).T


@loop_form
def unravel_index(indices: Any, shape: Any) -> Any:
    only_if(is_integer(indices) and isinstance(shape, tuple) and len(shape) > 0)
    only_if(all([is_integer(size) for size in shape]))
    rest, sizes = int(indices), [int(size) for size in shape]
    require(min(sizes) > 0, "the shape has no elements")
    require((rest >= 0) & (rest < math.prod(sizes)), "the index is out of bounds")
    return tuple([np.intp(rest // math.prod(sizes[at + 1 :]) % n) for at, n in enumerate(sizes)])


@loop_form
def ix_(rows: Any, columns: Any, /) -> Any:
    rows, columns = np.asarray(rows), np.asarray(columns)
    only_if(all([x.ndim == 1 and x.dtype == np.intp for x in (rows, columns)]))
    return rows[:, None], columns[None]


@loop_form
def _triangle(m: Any, k: Any, is_upper: Any) -> Any:
    matrix = np.asarray(m)
    only_if(matrix.ndim == 2 and is_integer(k))
    out = np.empty(matrix.shape, matrix.dtype)
    for i, j in np.ndindex(out.shape):
        is_kept = j - i >= k if is_upper else j - i <= k
        out[i, j] = matrix[i, j] if is_kept else matrix.dtype.type(0)
    return out


@loop_form
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, True)


@loop_form
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, False)


def at_least(rank: int) -> Any:
    """The form of `np.atleast_1d` or `np.atleast_2d`, which give views."""

    @loop_form
    def form(a: Any, /) -> Any:
        array = np.asarray(a)
        return array if array.ndim >= rank else array[(None,) * (rank - array.ndim)]

    return form


@loop_form
def meshgrid(x: Any, y: Any, /, *, indexing: Any = "xy") -> Any:
    x, y = np.asarray(x), np.asarray(y)
    only_if(x.ndim == y.ndim == 1 and indexing in ("xy", "ij"))
    shape = (len(y), len(x)) if indexing == "xy" else (len(x), len(y))
    xs, ys = np.empty(shape, x.dtype), np.empty(shape, y.dtype)
    xs[...], ys[...] = (x, y[:, None]) if indexing == "xy" else (x[:, None], y)
    return xs, ys


@loop_form
def block(arrays: Any) -> Any:
    """Of rows of matrices."""
    only_if(isinstance(arrays, list) and all([isinstance(row, list) for row in arrays]))
    only_if(all([isinstance(x, np.ndarray) and x.ndim == 2 for row in arrays for x in row]))
    return np.concatenate([np.concatenate(row, 1) for row in arrays])
