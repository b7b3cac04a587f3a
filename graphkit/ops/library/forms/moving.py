"""The functions that only move data. Each says what one element is, so that it fuses."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphkit.ir import Sym, loop_form
from graphkit.ir.trees import leaves
from graphkit.ops.arguments.static import as_axis
from graphkit.ops.creation import arange, array
from graphkit.ops.library.forms.support import (
    element,
    flattened,
    is_integer,
    is_scalar,
    lifted,
    only_if,
    own_axes,
    replacing,
    require,
    shared,
    side_by_side,
)

_MOST_CHOICES = 4  # With more parts than this, each is copied by itself.


# ---- roll ----


@loop_form
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    only_if(isinstance(a, np.ndarray) and a.ndim)
    if axis is None and a.ndim > 1:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts = _shifts(shift, 0 if axis is None else axis, a.ndim)
    ahead = [None if x is None else -x % max(n, 1) for x, n in zip(shifts, a.shape)]
    out = np.empty_like(a)
    for at in np.ndindex(a.shape):
        out[at] = element(a, [_wrapped(i, k, n) for i, k, n in zip(at, ahead, a.shape)])
    return out


@loop_form
def _wrapped(i: Any, ahead: Any, size: Any) -> Any:
    if ahead is None:
        return i
    return i + ahead if i < size - ahead else i - (size - ahead)


def _shifts(shift: Any, axis: Any, rank: int) -> list[Any]:
    """The sum of the shifts along each axis, or None."""
    shifts, axes = leaves(shift), leaves(axis)
    only_if(all(map(is_integer, shifts + axes)) and shifts and axes)
    only_if(len(shifts) == len(axes) or 1 in (len(shifts), len(axes)))
    totals: list[Any] = [None] * rank
    for k in range(max(len(shifts), len(axes))):
        at, amount = as_axis(axes[k % len(axes)], rank), _as_int(shifts[k % len(shifts)])
        totals[at] = amount if totals[at] is None else totals[at] + amount
    return totals


def _as_int(value: Any) -> Any:
    return value.item() if isinstance(value, Sym | np.generic) else int(value)


def roll_lanes(lanes: int, a: Any, shift: Any, axis: Any = None) -> Any:
    a = lifted(a, lanes)
    if axis is None:
        return np.roll(flattened(a, lanes), shared(shift, lanes), -1).reshape(a.shape)
    axes = tuple(lanes + as_axis(at, a.ndim - lanes) for at in leaves(axis))
    return np.roll(a, shared(shift, lanes), axes)


# ---- pad ----


@loop_form
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    only_if(isinstance(array, np.ndarray) and array.ndim)
    only_if(mode in ("constant", "edge", "wrap", "reflect", "symmetric"))
    only_if(constant_values is None or (mode == "constant" and is_scalar(constant_values)))
    widths = _widths(pad_width, array.ndim)
    for (before, after), n in zip(widths, array.shape):
        require((before >= 0) & (after >= 0), "index can't contain negative values")
        if mode != "constant":
            require((n > 0) | (before + after == 0), "can't extend an empty axis")
    shape = tuple([before + n + after for (before, after), n in zip(widths, array.shape)])
    out = np.empty(shape, array.dtype)
    for at in np.ndindex(shape):
        own = [i - before for i, (before, _) in zip(at, widths)]
        if mode != "constant":
            out[at] = element(array, [_inside(i, n, mode) for i, n in zip(own, array.shape)])
        else:
            fits = _all([(i >= 0) & (i < n) for i, n in zip(own, array.shape)])
            out[at] = element(array, own) if fits else _filling(constant_values, array.dtype)
    return out


@loop_form
def _inside(i: Any, n: Any, mode: Any) -> Any:
    """The position in `range(n)` that stands for any other."""
    if (i >= 0) & (i < n):
        return i
    if mode == "edge":
        return 0 if i < 0 else n - 1
    if mode == "wrap":
        return i % max(n, 1)
    period = max(2 * n - 2 if mode == "reflect" else 2 * n, 1)
    turned = i % period
    return turned if turned < n else period - turned - (mode == "symmetric")


def _all(tests: list[Any]) -> Any:
    return tests[0] & _all(tests[1:]) if tests[1:] else tests[0]


def _filling(value: Any, dtype: Any) -> Any:
    if value is None:
        return dtype.type(0)
    if not isinstance(value, Sym):
        return np.pad(np.zeros(0, dtype), 1, constant_values=value)[0]
    only_if(np.can_cast(value.dtype, dtype) or (dtype.kind == "f" and value.numeric.kind != "c"))
    return value.astype(dtype)


def _widths(given: Any, rank: int) -> list[tuple[Any, Any]]:
    only_if(not isinstance(given, dict) and all(map(is_integer, leaves(given))))
    pairs = given if isinstance(given, list | tuple) else [given]
    if not isinstance(pairs[0], list | tuple):
        pairs = [pairs]
    only_if(len(pairs) in (1, rank))
    only_if(all(isinstance(x, list | tuple) and len(x) == len(pairs[0]) in (1, 2) for x in pairs))
    return [(_as_int(x[0]), _as_int(x[-1])) for x in pairs] * (rank // len(pairs))


def pad_lanes(lanes: int, array: Any, pad_width: Any, mode: Any = "constant", **values: Any) -> Any:
    settings = {name: shared(value, lanes) for name, value in values.items()}
    if not all(map(is_scalar, settings.values())):
        raise NotImplementedError
    array = lifted(array, lanes)
    widths = _widths(shared(pad_width, lanes), array.ndim - lanes)
    return np.pad(array, [(0, 0)] * lanes + widths, mode, **settings)


# ---- Joining ----


@loop_form
def joined(parts: Any, axis: Any) -> Any:
    """`np.concatenate` of arrays, along an axis that is not negative."""
    first, dtype = parts[0], np.result_type(*parts)
    for part in parts[1:]:
        only_if(part.ndim == first.ndim)
        for m, n in zip(replacing(part.shape, axis), replacing(first.shape, axis)):
            require(
                m == n, "the arrays must have equal sizes except along the axis that joins them"
            )
    starts = _starts(parts, axis)
    out = np.empty(replacing(first.shape, axis, starts[-1]), dtype)
    if len(parts) <= _MOST_CHOICES:
        for at in np.ndindex(out.shape):
            out[at] = _from_part(parts, starts, at, axis, dtype)
    else:
        for part, start in zip(parts, starts):
            for at in np.ndindex(part.shape):
                out[replacing(at, axis, at[axis] + start)] = dtype.type(part[at])
    return out


@loop_form
def _from_part(parts: Any, starts: Any, at: Any, axis: Any, dtype: Any) -> Any:
    if len(parts) == 1 or at[axis] < starts[1]:
        return dtype.type(element(parts[0], replacing(at, axis, at[axis] - starts[0])))
    return _from_part(parts[1:], starts[1:], at, axis, dtype)


def _starts(parts: Any, axis: int) -> list[Any]:
    return list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))


def _arranged(how: str, arrays: Any, axis: Any, lanes: int = 0) -> tuple[list[Any], int]:
    """The arrays and the axis for `np.concatenate` to do what one of its kin does."""
    only_if(isinstance(arrays, list | tuple) and arrays)
    parts = side_by_side(arrays, lanes) if lanes else [array(x, copy=None) for x in arrays]

    def widened(part: Any, *positions: int) -> Any:
        return np.expand_dims(part, tuple(lanes + at for at in positions))

    ranks = [part.ndim - lanes for part in parts]
    if how == "concatenate" and axis is None:
        return [flattened(part, lanes) for part in parts], lanes
    if how == "stack":
        axis = as_axis(axis, ranks[0] + 1)
        only_if(len(set(ranks)) == 1)
        parts = [widened(part, axis) for part in parts]
    elif how == "concatenate":
        axis = as_axis(axis, ranks[0])
    else:
        added = _ADDED_AXES[how]
        parts = [widened(x, *added[n]) if n < len(added) else x for x, n in zip(parts, ranks)]
        axis = {"hstack": int(ranks[0] > 1), "vstack": 0, "column_stack": 1, "dstack": 2}[how]
    return parts, lanes + axis


# Where each function adds axes to an array of each low rank.
_ADDED_AXES: dict[str, list[tuple[int, ...]]] = {
    "hstack": [(0,)],
    "vstack": [(0, 1), (0,)],
    "column_stack": [(0, 1), (1,)],
    "dstack": [(0, 1, 2), (0, 2), (2,)],
}


def joining(how: str) -> dict[str, Any]:
    """The two forms of `np.concatenate`, `np.stack` or one of their kin."""

    def in_loops(arrays: Any, axis: Any = 0) -> Any:
        return joined(*_arranged(how, arrays, axis))

    def in_lanes(lanes: int, arrays: Any, axis: Any = 0) -> Any:
        return np.concatenate(*_arranged(how, arrays, axis, lanes))

    return {"loop_form": in_loops, "lane_form": in_lanes}


@loop_form
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return joined(*_arranged("concatenate", (arr, values), axis))


def append_lanes(lanes: int, arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate(*_arranged("concatenate", (arr, values), axis, lanes))


@loop_form
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    """With an end to add. Without one, `np.diff` is slices."""
    only_if(isinstance(a, np.ndarray) and (prepend is not None or append is not None) and n == 1)
    at = as_axis(axis, a.ndim)
    parts = [x for x in (prepend, a, append) if x is not None]
    shape = replacing(a.shape, at, 1)
    parts = [np.full(shape, x) if is_scalar(x) else np.asarray(x) for x in parts]
    return np.diff(joined(parts, at), axis=at)


def diff_lanes(lanes: int, a: Any, n: Any = 1, axis: Any = -1, **ends: Any) -> Any:
    options = {name: shared(end, lanes) for name, end in ends.items()}
    if not all(map(is_scalar, options.values())):
        raise NotImplementedError
    a = lifted(a, lanes)
    return np.diff(a, shared(n, lanes), own_axes(a, axis, lanes)[0], **options)


# ---- Repeating ----


@loop_form
def tile(A: Any, reps: Any) -> Any:
    a, times = _to_one_rank(np.asarray(A), reps)
    for count in times:
        require(count >= 0, "negative dimensions are not allowed")
    out = np.empty(tuple([n * count for n, count in zip(a.shape, times)]), a.dtype)
    for at in np.ndindex(out.shape):
        out[at] = element(a, [_cycled(i, n, k) for i, n, k in zip(at, a.shape, times)])
    return out


def _cycled(i: Any, size: Any, count: Any) -> Any:
    return i if type(count) is int and count == 1 else i % size


def _to_one_rank(a: Any, reps: Any, lanes: int = 0) -> tuple[Any, list[Any]]:
    times, rank = leaves(reps), a.ndim - lanes
    only_if(times and all(map(is_integer, times)))
    a = np.expand_dims(a, tuple(range(lanes, lanes + len(times) - rank)))
    return a, [1] * (a.ndim - len(times)) + [*map(_as_int, times)]


def tile_lanes(lanes: int, A: Any, reps: Any) -> Any:
    return np.tile(*_to_one_rank(lifted(A, lanes), shared(reps, lanes), lanes))


@loop_form
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        a, axis = a if a.ndim == 1 else a.ravel(), 0
    axis = as_axis(axis, a.ndim)
    if not is_integer(repeats):
        return _repeat_each(a, np.asarray(repeats), axis)
    count = int(repeats)
    require((count >= 0) | (a.shape[axis] == 0), "repeats may not contain negative values")
    out = np.empty(replacing(a.shape, axis, a.shape[axis] * count), a.dtype)
    for at in np.ndindex(out.shape):
        out[at] = element(a, replacing(at, axis, at[axis] // max(count, 1)))
    return out


@loop_form
def _repeat_each(a: Any, counts: Any, axis: Any) -> Any:
    only_if(a.ndim == 1 and counts.ndim == 1 and counts.dtype.kind == "i")
    if len(counts) != len(a) or (counts < 0).any():
        return np.repeat(a, counts, axis)
    out = np.empty(counts.sum(), a.dtype)
    filled = np.intp(0)
    for value, count in zip(a, counts):
        out[filled : filled + count] = value
        filled += count
    return out


@loop_form
def diag(v: Any, k: Any = 0) -> Any:
    """Of a vector. That of a matrix is a view."""
    v = np.asarray(v)
    only_if(v.ndim == 1 and is_integer(k))
    k = int(k)
    n = len(v) + abs(k)
    out = np.empty((n, n), v.dtype)
    for i, j in np.ndindex(n, n):
        out[i, j] = element(v, [min(i, j)]) if j - i == k else v.dtype.type(0)
    return out


def diag_lanes(lanes: int, v: Any) -> Any:
    v = lifted(v, lanes)
    if v.ndim != lanes + 1:
        raise NotImplementedError
    positions = arange(v.shape[-1])
    return np.where(positions[:, None] == positions, v[..., None], v.dtype.type(0))


@loop_form
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    only_if(is_integer(N) and is_integer(k) and (M is None or is_integer(M)))
    out = np.empty((N, N if M is None else M), dtype)
    for i, j in np.ndindex(out.shape):
        out[i, j] = j - i == k
    return out


@loop_form
def identity(n: Any, dtype: Any = float) -> Any:
    return eye(n, dtype=dtype)
