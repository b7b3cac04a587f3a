"""Sums along axes, as matrix products where what is summed is a product of smaller arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

import numpy as np

from graphkit import DType, Sym, emit, ops
from graphkit.ops import Contract
from graphkit.transformers.vectorize.lifted import varies

_MAX_DEPTH = 32


def total(value: Sym, axes: Iterable[int]) -> Sym:
    """`value.sum(axes)`, in the dtype of `value`."""
    axes = tuple(sorted(axes))
    contracted = _contracted(value, axes, _MAX_DEPTH) if value.dtype != bool else None
    if contracted is not None:
        return contracted
    op = value.definition
    if isinstance(op, ops.Mul) and all(map(_is_stored_vector, op.inputs)) and value.dtype == "f8":
        return emit(ops.Dot(op.a, op.b))  # One call in place of two, where nothing else would fuse.
    return emit(ops.Sum(value, axes, dtype=None if value.dtype.itemsize >= 8 else value.dtype))


def _is_stored_vector(value: Sym) -> bool:
    is_stored = not isinstance(value.op, ops.Elementwise | ops.Gather)
    return is_stored and value.ndim == 1 and varies(value, 0) and value.dtype == "f8"


def _contracted(value: Sym, axes: tuple[int, ...], depth: int) -> Sym | None:
    op = value.definition
    if op is None or not depth or len(axes) == value.ndim:
        return None
    if isinstance(op, Contract):
        return _along_more_axes(op, axes)
    if isinstance(op, ops.Neg | ops.Add | ops.Sub):
        return _term_by_term(value, axes, depth)
    return _as_product(value, axes, depth)


def _along_more_axes(op: Contract, axes: tuple[int, ...]) -> Sym | None:
    merged = tuple(sorted([*op.axes, *(op.kept_axes[axis] for axis in axes)]))
    return emit(op.replace(axes=merged)) if _shares_all(op.a, op.b, merged) else None


def _term_by_term(value: Sym, axes: tuple[int, ...], depth: int) -> Sym | None:
    """Σ (a * b - c * d) is Σ a * b - Σ c * d."""
    if any(term.type is not value.type for term in value.op.inputs):
        return None
    parts = [_contracted(term, axes, depth - 1) for term in value.op.inputs]
    return None if any(part is None for part in parts) else emit(value.op.with_inputs(parts))


def _as_product(value: Sym, axes: tuple[int, ...], depth: int) -> Sym | None:
    sides = _sides(_factors(value, depth), axes)
    if not sides:
        return None
    a, b = (_multiplied(side, value.dtype) for side in sides)
    if np.result_type(a.dtype, b.dtype) != value.dtype:  # Otherwise it converts them in pieces.
        a, b = ops.cast(a, value.dtype), ops.cast(b, value.dtype)
    return emit(Contract(a, b, axes))


def _sides(factors: list[Sym], axes: tuple[int, ...]) -> list[list[Sym]]:
    """The factors in two groups whose products are to be contracted, or in none."""
    summed = [x for x in factors if _axes(x).intersection(axes)]
    sides: list[list[Sym]] = []
    for factor in sorted(summed, key=lambda x: -len(_axes(x))):
        side = next((side for side in sides if _axes(factor) <= _axes(side[0])), None)
        if side is None:
            sides.append([factor])
        else:
            side.append(factor)
    if len(sides) == 1 and _axes(sides[0][-1]) < _axes(sides[0][0]):  # A matrix times a vector.
        sides.append([sides[0].pop()])
    if len(sides) != 2 or not _shares_all(sides[0][0], sides[1][0], axes):
        return []
    # A factor that is the same in each term still multiplies each: `inf * (2 - 1)` is not NaN.
    for factor in (x for x in factors if not _axes(x).intersection(axes)):
        min(sides, key=lambda side: len(_axes(factor).union(*map(_axes, side)))).append(factor)
    return sides


def _factors(value: Sym, depth: int) -> list[Sym]:
    op = value.definition
    if not isinstance(op, ops.Mul) or not depth or not value.ndim:
        return [value]
    return [
        y for x in op.inputs for y in (_factors(x, depth // 2) if x.dtype == value.dtype else [x])
    ]


def _axes(value: Sym) -> set[int]:
    return {axis for axis in range(value.ndim) if varies(value, axis)}


def _shares_all(a: Sym, b: Sym, axes: Iterable[int]) -> bool:
    return all(varies(a, axis) and varies(b, axis) for axis in axes)


def _multiplied(factors: list[Sym], dtype: DType) -> Sym:
    if len(factors) == 1:
        return factors[0]
    return functools.reduce(operator.mul, [ops.cast(x, dtype) for x in factors])
