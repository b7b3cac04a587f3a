"""Functions that make arrays, grids and indices from sizes."""

from __future__ import annotations

from typing import Any

from graphkit.ops.arguments.static import as_axis
from graphkit.ops.library.declarations import declare, declare_unshaped
from graphkit.ops.library.forms import counting, moving, positions
from graphkit.ops.library.sizes import (
    UNKNOWN,
    Shapes,
    Size,
    Sizes,
    are_positions,
    broadcast,
    count,
    larger,
    size,
    sizes,
)
from graphkit.ops.library.sizes import shape as shape_of


@declare("empty full ones zeros")
def _filled(shape: Any, /, fill_value: Any = None) -> Sizes:
    return sizes(shape)


@declare("empty_like full_like ones_like zeros_like")
def _filled_like(a: Any, /, fill_value: Any = None, shape: Any = None) -> Sizes:
    return shape_of(a) if shape is None else sizes(shape)


@declare("eye", loop_form=moving.eye)
@declare("identity", loop_form=moving.identity)
def _eye(rows: Any, /, M: Any = None, k: Any = 0) -> Sizes:
    return size(rows), size(rows if M is None else M)


@declare("tri")
def _tri(rows: Any, /, M: Any = None, k: Any = 0) -> Sizes:
    return tuple(larger(n, 0) for n in _eye(rows, M))


@declare("bartlett blackman hamming hanning")
def _window(points: Any, /) -> Sizes:
    return (larger(size(points), 0),)


@declare("kaiser")
def _kaiser(points: Any, beta: Any, /) -> Sizes:
    return (UNKNOWN,) if shape_of(beta) else _window(points)


@declare("linspace", fresh=True, loop_form=counting.linspace)
@declare("geomspace logspace", fresh=True)
def _spaced(
    start: Any,
    stop: Any,
    /,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    base: Any = 10,
    axis: Any = 0,
) -> Shapes:
    ends = broadcast(*map(shape_of, (start, stop, base)))
    axis = as_axis(axis, len(ends) + 1)
    points = (*ends[:axis], size(num), *ends[axis:])
    return [points, ends] if retstep else points


def _grid(lengths: Sizes, sparse: Any) -> Shapes:
    if not sparse:
        return lengths
    axes = range(len(lengths))
    return [tuple(n if at == axis else 1 for at in axes) for axis, n in enumerate(lengths)]


@declare("meshgrid", loop_form=positions.meshgrid)
def _meshgrid(*vectors: Any, sparse: Any = False, indexing: str = "xy") -> Shapes:
    grid = _grid(tuple(count(shape_of(vector)) for vector in vectors), sparse)
    if indexing != "xy" or len(vectors) < 2:
        return grid

    def turned(each: Any) -> Sizes:
        return each[1], each[0], *each[2:]

    return [turned(each) for each in grid] if sparse else turned(grid)


@declare("indices")
def _indices(dimensions: Any, /, sparse: Any = False) -> Shapes:
    lengths = sizes(dimensions)
    return _grid(tuple(larger(n, 0) for n in lengths), True) if sparse else (len(lengths), *lengths)


@declare("ix_", loop_form=positions.ix_)
def _open_mesh(*vectors: Any) -> Shapes:
    def length(vector: Any) -> Size:
        return shape_of(vector)[0] if are_positions(vector) else UNKNOWN

    return _grid(tuple(map(length, vectors)), True)


@declare("diag_indices")
def _diag_indices(n: Any, /, ndim: Any = 2) -> Sizes:
    return (larger(size(n), 0),)


@declare("diag_indices_from")
def _diag_indices_from(a: Any, /) -> Sizes:
    return shape_of(a)[:1]


def _lower_count(rows: int, columns: int, k: int) -> int:
    """How many elements of a matrix are on or below its `k`th diagonal."""
    return sum(min(max(row + k + 1, 0), columns) for row in range(rows))


@declare("tril_indices_from")
def _tril_indices_from(a: Any, /, k: Any = 0) -> Sizes:
    rows, columns = shape_of(a)
    return (_lower_count(rows, columns, size(k)),)


@declare("triu_indices_from")
def _triu_indices_from(a: Any, /, k: Any = 0) -> Sizes:
    rows, columns = shape_of(a)
    return (_lower_count(columns, rows, -size(k)),)


# With constant arguments these are computed while staging, and `arange` has an op.
declare_unshaped("arange tril_indices triu_indices")
