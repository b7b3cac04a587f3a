"""Conversions between dtypes, between weak and NumPy scalars, and between scalars and arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    Operand,
    Scalar,
    Sym,
    Type,
    VerificationError,
    as_sym,
    convert,
    emit,
    implements,
    operand,
)
from graphkit.ir.core import Copy, filled
from graphkit.ops.creation import full
from graphkit.ops.elementwise import Elementwise, is_weak


class Cast(Elementwise):
    """`x.astype(to)` for an array, and `to(x)`, as in `np.float32(x)` or `int(x)`, for a scalar."""

    x: Operand = operand()
    to: Scalar
    accepts_out = True

    def evaluate(self, x: Any, out: Any = None) -> Any:
        if out is not None:
            return filled(out, x)
        return x.astype(self.to.dtype) if isinstance(x, np.ndarray) else self.to.python(x)

    def may_fail(self) -> bool:
        if isinstance(self.x.type, Array) or self.to.kind not in "iu":
            return False
        if self.x.numeric.kind in "fc":
            return True
        return is_weak(self.x) and self.x.numeric.kind == "i" and self.to.dtype != np.int64

    def simplify(self) -> Sym | None:
        return self.x if self.x.type is self.to else None


def cast(value: Any, to: Any) -> Sym:
    """`value` with elements of a scalar type or dtype. A symbol that has them is returned as is."""
    sym = as_sym(value)
    element = to if isinstance(to, Scalar) else Scalar(np.dtype(to))
    same = sym.dtype == element.dtype if isinstance(sym.type, Array) else sym.type is element
    return sym if same else emit(Cast(sym, element))


def as_array(value: Any) -> Sym:
    """An array as it is, and a scalar as a new 0-d array."""
    sym = as_sym(value)
    return sym if isinstance(sym.type, Array) else full((), sym)


def as_scalar(value: Any) -> Sym:
    """A scalar as it is, and the element of a 0-d array."""
    sym = as_sym(value)
    if not isinstance(sym.type, Array):
        return sym
    if sym.ndim:
        raise VerificationError.of(TypeError("only 0-dimensional arrays convert to scalars"))
    return sym[()]


@implements(np.astype)
def astype(x: Sym, dtype: Any, *, copy: bool = True) -> Sym:
    result = cast(x, dtype)
    return emit(Copy(x)) if result is x and isinstance(x.type, Array) and copy else result


@implements(convert)
def _convert(sym: Sym, type: Type) -> Sym:
    if isinstance(type, Scalar) and not sym.ndim:
        return cast(as_scalar(sym), type)
    if isinstance(type, Array) and len(type.shape) == sym.ndim:
        return convert(cast(as_array(sym), type.dtype), type)
    raise VerificationError(f"a value of type {sym.type} cannot be converted to {type}")
