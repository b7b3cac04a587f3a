"""Stand-ins for symbols, on which a NumPy function shows the type of its result."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphkit.ir import Array, Scalar, Sym
from graphkit.ir.quiet import warnings_ignored
from graphkit.ir.trees import leaves, map_tree
from graphkit.ir.types import static_size

_LARGEST_SAMPLE = 4_000_000


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Warnings about samples would mean nothing to the user."""
    with warnings_ignored(), np.errstate(all="ignore"):
        yield


def samples(arguments: Any) -> Iterator[Any]:
    """Well-conditioned stand-ins for the symbols, from the cheapest to the most faithful.

    The first item of `arguments` is a call's positional arguments.
    """
    arrays = [x.type for x in leaves(arguments) if isinstance(x, Sym) and isinstance(x.type, Array)]
    sizes = sorted({size for type in arrays for size in type.shape if size and size > 8})
    shrunk = {size: 9 + position for position, size in enumerate(sizes)}
    static = sorted({size for type in arrays for size in type.shape if size is not None})
    small = all((static_size(type.shape) or 0) <= _LARGEST_SAMPLE for type in arrays)
    tables = [shrunk, {}] if shrunk and small else [shrunk]
    if any(None in type.shape for type in arrays):  # Each may have to match another static size.
        tables.append({size: 4 for size in static if size > 1})
    for order, table in itertools.product("CF", tables):  # The order matters to `copy=False`.
        dynamic = [4, *(table.get(size, size) for size in static), 3, 2, 1, 12]
        for unknown in dynamic if any(None in type.shape for type in arrays) else dynamic[:1]:
            for integer in 2, 1, 0, unknown:
                # In order, as bounds are, and below 1 before they are above it.
                floats = (1 + (integer == 0) - 1 / count for count in itertools.count(2))
                sample = functools.partial(_sample, order, table, unknown, integer, floats)
                yield map_tree(sample, arguments)
                if any(map(_is_square_list, arguments[0])):
                    args, *rest = map_tree(sample, arguments)
                    yield tuple(map(_conditioned, arguments[0], args)), *rest


def _sample(
    order: Any,
    table: dict[int, int],
    unknown: int,
    integer: int,
    floats: Iterator[float],
    leaf: Any,
) -> Any:
    if not isinstance(leaf, Sym):
        return leaf
    type = leaf.numeric
    if isinstance(type, Scalar):
        return type.python(next(floats) if type.kind in "fc" else integer)
    shape = [unknown if size is None else table.get(size, size) for size in type.shape]
    values: Any = np.full(shape, min(integer, 1))
    if shape == [1] and type.dtype == np.int32:  # LAPACK would take it for a pivot, unchecked.
        values[0] = 0
    if len(shape) >= 2 and shape[-1] == shape[-2]:
        values = values * (type.kind != "b")
        values = values + np.eye(shape[-1]) * shape[-1] * min(integer, 1)  # Positive definite.
    elif type.kind in "fc" and values.size:
        values = np.arange(1, values.size + 1).reshape(shape) ** 0.5 / values.size
    return np.array(values, type.dtype, order=order)


def _is_square_list(value: Any) -> bool:
    """Whether it is a square matrix with symbols in it, written as a list of rows."""

    def is_row(row: Any) -> bool:
        if isinstance(row, Sym):
            return isinstance(row.type, Array) and row.type.shape in ((len(value),), (None,))
        is_flat = isinstance(row, list | tuple) and len(leaves(row)) == len(row) == len(value)
        return is_flat and not any(isinstance(x, Sym) and x.ndim for x in row)

    if not isinstance(value, list | tuple) or not all(map(is_row, value)):
        return False
    return any(isinstance(leaf, Sym) for leaf in leaves(value))


def _conditioned(argument: Any, sample: Any) -> Any:
    """The sample of a square list as a positive definite matrix, with items of the same types."""
    if not _is_square_list(argument):
        return sample
    return [
        [type(item)(len(sample) * (i == j)) for j, item in enumerate(row)]
        for i, row in enumerate(sample)
    ]
