"""Telling apart values that `==` takes for one, such as `1` and `True`, or two empty ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ir.trees import exact_key


def state_of(value: Any) -> object:
    """Equal only for values that no code can tell apart, except with `is`.

    An object that is not plain data counts as itself, so it must be kept alive with its state.
    """
    kind = type(value)
    if kind is str or kind is int:
        return value
    if kind is float:
        return kind, repr(value), math.copysign(1, value)  # A NaN has a sign too.
    if kind is bytes:
        return kind, value
    if kind is complex:
        return kind, state_of(value.real), state_of(value.imag)
    if kind is range or kind is slice:
        return kind, state_of((value.start, value.stop, value.step))
    if kind is dict:
        return kind, state_of(list(value.items()))
    if isinstance(value, np.dtype):
        return kind, value, repr(value), state_of(dict(value.metadata or {}))
    if isinstance(value, np.void):  # A record is a view of its array.
        return kind, state_of(value.dtype), value.tobytes()
    if isinstance(value, np.generic | np.ndarray):
        signs = np.signbit([value.real, value.imag]).tolist() if value.dtype.kind in "fc" else None
        return kind, exact_key(value), signs
    if not getattr(value, "__dict__", None):
        if isinstance(value, tuple | list | set | frozenset):
            return kind, *map(state_of, value)  # Equal sets may iterate in different orders.
        if isinstance(value, str):
            return kind, str.__str__(value)
    return kind, id(value)
