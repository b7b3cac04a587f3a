"""Which statements have a form as loops."""

from __future__ import annotations

import math

import numpy as np

from graphkit import Array, Scalar, Sym, constant, index, ops
from graphkit.kit import is_standard, is_whole, may_overflow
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
            steps = [entry.step for entry in op.index if isinstance(entry, slice)]
            return all(step is None or 0 < abs(constant(step) or 0) < 2**31 for step in steps)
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
        case ops.Gather(_, (Sym() as chosen, *rest)):
            return chosen.numeric.kind in "iu" and all(map(is_whole, rest))
        case ops.Sum() | ops.Prod() | ops.Mean():
            return not reorders and (type(op) is not ops.Mean or op.dtype is None)
        case ops.Max() | ops.Min() | ops.AnyTrue() | ops.AllTrue() | ops.ArgMax() | ops.ArgMin():
            return op.array.numeric.kind != "c"
        case ops.Scan():
            return op.ufunc in (np.add, np.multiply, np.maximum, np.minimum)
        case ops.MatMul():
            return not reorders and max(op.a.ndim, op.b.ndim) <= 2
        case Copy():
            return op.order in "KC"
    return isinstance(op, ops.Load | ops.Store | ops.Transpose | ops.Empty | ops.Zeros | ZeroOut)


def _static_bytes(sym: Sym) -> int:
    return math.prod(size or 1 for size in sym.numeric.shape) * sym.dtype.itemsize
