"""What is known of the associative operators with which loops accumulate."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit import Scalar, Sym


def identity(ufunc: np.ufunc, type: Scalar) -> Any:
    """The value that `ufunc` leaves the other operand alone with."""
    if ufunc is np.add:
        return type.python(
            -0.0 if type.kind == "f" else complex(-0.0, -0.0) if type.kind == "c" else 0
        )
    if ufunc is np.bitwise_and:
        return type.python(~np.zeros((), type.dtype))
    if ufunc.identity is not None:
        return type.python(ufunc.identity)
    ends: Any = (False, True) if type.kind == "b" else (-np.inf, np.inf)
    if type.kind in "iu":
        ends = np.iinfo(type.dtype).min, np.iinfo(type.dtype).max
    return type.python(ends[ufunc is np.minimum])


def reorders(ufunc: np.ufunc | None, sym: Sym) -> bool:
    """Whether the order in which `ufunc` combines values of the dtype of `sym` shows."""
    return ufunc in (np.add, np.multiply) and sym.numeric.kind in "fc"
