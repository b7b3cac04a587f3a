"""Functions that rearrange the axes of an array, or take some of its elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ops.library.declarations import declare, declare_unshaped, function_named
from graphkit.ops.library.forms import counting, moving, positions
from graphkit.ops.library.sizes import (
    UNKNOWN,
    Shapes,
    Size,
    Sizes,
    along,
    broadcast,
    count,
    is_static,
    larger,
    reduced,
    replaced,
    shape,
    size,
    sizes,
    smaller,
)


def _rearranged(name: str, a: Any, **kwargs: Any) -> Sizes:
    """For a function that only moves and adds axes: it is asked, with a mark for each size."""
    found = (1, *shape(a))
    marked = np.broadcast_to(False, range(2, len(found) + 1))
    function: Any = function_named(name)
    return tuple(found[mark - 1] for mark in function(marked, **kwargs).shape)


def _declare_rearranging(name: str) -> None:
    declare(name)(lambda a, /, **options: _rearranged(name, a, **options))


def _declare_at_least(name: str, loop_form: Any = None) -> None:
    @declare(name, loop_form=loop_form)
    def rule(*arrays: Any) -> Shapes:
        shapes: list[Shapes] = [_rearranged(name, array) for array in arrays]
        return shapes[0] if len(shapes) == 1 else shapes


for _name in "expand_dims", "moveaxis", "rollaxis", "rot90", "swapaxes", "transpose":
    _declare_rearranging(_name)
for _name in "matrix_transpose", "linalg.matrix_transpose":
    _declare_rearranging(_name)
_declare_at_least("atleast_1d", positions.at_least(1))
_declare_at_least("atleast_2d", positions.at_least(2))
_declare_at_least("atleast_3d")


@declare("ravel ndarray.flatten generic.flatten")
def _ravel(a: Any, /) -> Sizes:
    return (count(shape(a)),)


@declare("reshape")
def _reshape(a: Any, new_shape: Any, /) -> Sizes:
    wanted = sizes(new_shape)
    if not is_static(*wanted):  # Any of those may be -1.
        return tuple(n if is_static(n) and n >= 0 else UNKNOWN for n in wanted)
    rest = math.prod(n for n in wanted if n >= 0)
    return tuple(n if n >= 0 else count(shape(a)) // rest if rest else UNKNOWN for n in wanted)


@declare("squeeze")
def _squeeze(a: Any, /, axis: Any = None) -> Sizes:
    return tuple(n for n in shape(a) if n != 1) if axis is None else reduced(shape(a), axis)


@declare("broadcast_to")
def _broadcast_to(a: Any, new_shape: Any, /) -> Sizes:
    return sizes(new_shape)


@declare("ndarray.view generic.view")
def _view(a: Any, /, *given: Any, dtype: Any = None) -> Sizes:
    wanted = given[0] if given else a.dtype if dtype is None else dtype
    old, new, found = a.dtype.itemsize, np.dtype(wanted).itemsize, shape(a)
    return found if old == new else replaced(found, -1, found[-1] * old // new)


@declare("lib.stride_tricks.sliding_window_view")
def _windows(a: Any, window: Any, /, axis: Any = None, writeable: Any = False) -> Sizes:
    found = shape(a)
    for at, width in zip(range(len(found)) if axis is None else sizes(axis), sizes(window)):
        found = replaced(found, at, found[at] - width + 1)
    return found + sizes(window)


@declare("take", fresh=True, loop_form=positions.take)
def _take(a: Any, indices: Any, /, axis: Any = None) -> Sizes:
    return replaced(*along(a, axis), *shape(indices))


@declare("take_along_axis")
def _take_along_axis(a: Any, indices: Any, /, axis: Any = -1) -> Sizes:
    return broadcast(replaced(*along(a, axis), 1), shape(indices))


@declare("compress")
def _compress(condition: Any, a: Any, /, axis: Any = None) -> Sizes:
    return replaced(*along(a, axis), UNKNOWN)


@declare("argwhere", fresh=True, loop_form=positions.argwhere)
def _argwhere(a: Any, /) -> Sizes:
    return UNKNOWN, len(shape(a))


def _diagonal_length(rows: Size, columns: Size, offset: Size) -> Size:
    if is_static(offset) and not offset:
        return smaller(rows, columns)
    return larger(smaller(rows + smaller(offset, 0), columns - larger(offset, 0)), 0)


@declare("diagonal")
def _diagonal(a: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Sizes:
    found = shape(a)
    length = _diagonal_length(found[axis1], found[axis2], size(offset))
    return (*reduced(found, (axis1, axis2)), length)


@declare("linalg.diagonal")
def _last_diagonal(a: Any, /, offset: Any = 0) -> Sizes:
    return _diagonal(a, offset, -2, -1)


@declare("diagflat")
def _diagflat(v: Any, /, k: Any = 0) -> Sizes:
    length, offset = count(shape(v)), size(k)
    is_main = is_static(offset) and not offset
    return (length if is_main else length + larger(offset, 0 - offset),) * 2


@declare(
    "diag",
    fresh=lambda v, k=0: isinstance(v, list | tuple) or v.ndim == 1,
    loop_form=moving.diag,
    lane_form=moving.diag_lanes,
)
def _diag(v: Any, /, k: Any = 0) -> Sizes:
    return _diagflat(v, k) if len(shape(v)) == 1 else _diagonal(v, k)


@declare("packbits")
def _packbits(a: Any, /, axis: Any = None) -> Sizes:
    found, axis = along(a, axis)
    return replaced(found, axis, (found[axis] + 7) // 8)


@declare("unpackbits")
def _unpackbits(a: Any, /, axis: Any = None, count: Any = None) -> Sizes:
    found, axis = along(a, axis)
    bits = found[axis] * 8
    if count is not None:
        bits = size(count) if size(count) >= 0 else bits + size(count)
    return replaced(found, axis, bits)


declare_unshaped("nonzero", fresh=True, loop_form=counting.nonzero)
declare_unshaped("flatnonzero", fresh=True, loop_form=counting.flatnonzero)
declare_unshaped("extract trim_zeros")
