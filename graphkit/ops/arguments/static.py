"""Helpers for the fields that mix static values with symbols."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from graphkit.ir import Array, Op, Sym, VerificationError, as_sym, constant, emit
from graphkit.ir.trees import leaves, map_tree


def as_integer(value: Any) -> int | Sym:
    """An int, or a scalar symbol."""
    if not isinstance(value, Sym):
        return operator.index(value)
    return value[()] if isinstance(value.type, Array) and not value.ndim else as_sym(value)


def as_sizes(shape: Any) -> tuple[int | Sym, ...]:
    """A shape argument, which is one size or a sequence of them, as a tuple."""
    is_array = isinstance(shape, Sym | np.ndarray) and shape.ndim
    many = is_array or isinstance(shape, tuple | list | range)
    return tuple(map(as_integer, shape if many else [shape]))


def as_axis(axis: Any, rank: int) -> int:
    """A static axis, counted from the front."""
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise VerificationError.of(np.exceptions.AxisError(axis, rank))
    return axis % rank  # type: ignore[no-any-return]


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """One axis or several as a tuple, and None as all of them."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple(as_axis(a, rank) for a in (axis if isinstance(axis, tuple | list) else [axis]))
    if len(set(axes)) < len(axes):
        raise VerificationError.of(ValueError("repeated axis"))
    return axes


def fold_constants(op: Op, *fields: str) -> Sym | None:
    """Emit `op` with the constant integers of some mixed fields made static, if it has any."""

    def foldable(leaf: Any) -> bool:
        return isinstance(leaf, Sym) and constant(leaf) is not None and leaf.numeric.kind in "iu"

    if not any(map(foldable, op.inputs)):
        return None
    trees = {field: getattr(op, field) for field in fields}
    if not any(map(foldable, leaves(trees))):
        return None
    return emit(op.replace(**map_tree(lambda x: int(constant(x)) if foldable(x) else x, trees)))
