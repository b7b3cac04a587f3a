"""Which statements have a form as loops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphkit import Array, Op, Scalar, Sym, constant, index, ops
from graphkit.kit import indexed_shape, is_standard, is_whole, may_overflow
from graphkit.ops import ArrayConst, Copy, ShapeCast, ZeroOut

_MAX_LISTED = 64
LARGEST_ARRAY = 2**40  # In bytes. Whether there is room for more is for NumPy to find out.


def can_lower(sym: Sym, exact: bool = False) -> bool:
    """Whether `LowerToLoops` replaces this statement, or the uses of this view."""
    op = sym.op
    reorders = exact and isinstance(sym.type, Array | Scalar) and sym.type.kind in "fc"
    if not is_standard(op) and not isinstance(op, ops.Elementwise):
        return False  # A user's subclass may mean something else.
    match op:
        case ops.Creation() | ops.Arange() if _static_bytes(sym) > LARGEST_ARRAY:
            return False
        case ops.Subscript():
            return _has_fixed_steps(op.index)
        case ShapeCast():
            return not op.may_fail()
        case ops.Where() if may_overflow(op):
            return False
        case ops.Elementwise():
            return any(isinstance(x.type, Array) for x in (sym, *op.inputs))
        case ops.Assign():
            return op.value.ndim <= op.array.ndim
        case ops.Full():
            return not op.value.ndim
        case ops.Arange():
            whole = all(type(x) is int or getattr(x, "type", None) is index for x in op.bounds)
            return whole and op.dtype == np.int64 and isinstance(op.bounds[2], int)
        case ArrayConst(value) if not value.flags.c_contiguous:
            return False
        case ArrayConst() | ops.FromItems():
            return math.prod(size or 0 for size in sym.numeric.shape) <= _MAX_LISTED
        case ops.Gather():
            return _is_plain_index(op.index)
        case ops.Scatter() | ops.ScatterAt():
            return _is_plain_index(op.index) and _stores_plainly(op)
        case ops.Sum() | ops.Prod() | ops.Mean():
            return not reorders and (type(op) is not ops.Mean or op.dtype is None)
        case ops.Max() | ops.Min() | ops.AnyTrue() | ops.AllTrue() | ops.ArgMax() | ops.ArgMin():
            return op.array.numeric.kind != "c"
        case ops.Scan():
            return op.ufunc in (np.add, np.multiply, np.maximum, np.minimum)
        case ops.MatMul():
            return not reorders
        case Copy():
            return op.order in "KC"
    is_view = isinstance(op, ops.Transpose | ops.Diagonal)
    return is_view or isinstance(op, ops.Load | ops.Store | ops.Empty | ops.Zeros | ZeroOut)


def is_contiguous_part(op: Op) -> bool:
    """False for a view that leaves gaps in its array, or goes through it in another order."""
    if not isinstance(op, ops.Subscript):
        return not isinstance(op, ops.View)
    entries = [entry for entry in op.index if entry is not None]
    first, *rest = [*itertools.dropwhile(lambda x: not isinstance(x, slice), entries)] or [slice(1)]
    return first.step is None and all(map(is_whole, rest))


def _has_fixed_steps(entries: Sequence[Any]) -> bool:
    steps = [entry.step for entry in entries if isinstance(entry, slice)]
    return all(step is None or 0 < abs(constant(step) or 0) < 2**31 for step in steps)


def _is_plain_index(entries: Sequence[Any]) -> bool:
    """Whether it has arrays of integers, or else one mask, beside slices and single integers."""
    symbols = [x for x in entries if isinstance(x, Sym)]
    arrays = [x for x in symbols if isinstance(x.type, Array)]
    masks = [x for x in symbols if x.dtype == bool]
    is_one_mask = len(masks) == len(arrays) == 1 and masks[0].ndim > 0
    return bool(arrays) and (is_one_mask or not masks) and _has_fixed_steps(entries)


def _stores_plainly(op: ops.Scatter | ops.ScatterAt) -> bool:
    """Whether the value has no axes to spare, and converts as in an ordinary store."""
    value, dtype = op.value, op.array.dtype
    if value is None or value.ndim > len(indexed_shape(op.array.numeric.shape, op.index)):
        return False
    if isinstance(op, ops.ScatterAt):
        is_known = op.ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum)
        return is_known and dtype.kind in "iuf" and np.can_cast(value.dtype, dtype)
    is_cast = bool(value.ndim) or value.numeric.element.weak or np.can_cast(value.dtype, dtype)
    return is_cast and (value.numeric.kind != "c" or dtype.kind == "c")


def _static_bytes(sym: Sym) -> int:
    return math.prod(size or 1 for size in sym.numeric.shape) * sym.dtype.itemsize
