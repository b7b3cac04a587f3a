"""What a value may be, when its type differs between paths.

A *kind* is a scalar or string type, the type of arrays of one dtype and rank, one fixed object such
as `None`, or the class of a container. `Kinds` maps each kind that a value may have to the
constants that it may then be, or to None if it may be anything of that kind. `total = 0.0` and a
loop that adds `float32` values give `{pyfloat: (0.0,), f32: None}`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from graphkit.ir import Scalar, f64, i64, index
from graphkit.ir.trees import exact_key
from graphkit.ir.types import join

Constants: TypeAlias = tuple[Any, ...] | None
Kinds: TypeAlias = dict[Any, Constants]

_MAX_CONSTANTS = 4


def merged(a: Kinds, b: Kinds) -> Kinds:
    """The kinds of a value that is one or the other. Python's types come first."""
    kinds = a | b
    for kind in a.keys() & b.keys():
        first, second = a[kind], b[kind]
        if first is None or second is None:
            kinds[kind] = None
        else:
            distinct = {exact_key(value): value for value in first + second}
            kinds[kind] = tuple(distinct.values()) if len(distinct) <= _MAX_CONSTANTS else None
    return dict(sorted(kinds.items(), key=lambda item: not getattr(item[0], "weak", False)))


def promoted_type(kinds: Kinds) -> Scalar | None:
    """NumPy's promotion of scalar kinds, or a wider type where converting to that could fail."""
    if not all(isinstance(kind, Scalar) for kind in kinds):
        return None
    common: Any = functools.reduce(join, kinds)
    candidates: list[Any] = [common, join(common, i64), join(common, f64)]
    safe = (to for to in candidates if all(_converts(*case, to) for case in kinds.items()))
    widest: Scalar = next(safe, candidates[-1])
    return widest


def _converts(kind: Scalar, constants: Constants, to: Scalar) -> bool:
    if constants is not None:
        return all(outcome(to.python, value) is not None for value in constants)
    return kind is not index or to.kind not in "iu" or to.dtype == np.int64


def holds(wide: Scalar, kind: Scalar, constants: Constants = None) -> bool:
    """Whether converting to `wide` changes no value of this kind."""
    if constants is not None:
        return all(_is_equal(outcome(wide.python, value), value) for value in constants)
    if kind.kind in "iu" and wide.kind in "fc":
        return bool(np.iinfo(kind.dtype).bits <= np.finfo(wide.dtype).nmant)
    return bool(np.can_cast(kind.dtype, wide.dtype))


def is_kept_apart(kind: Any, kinds: Kinds) -> bool:
    """Whether values of this kind need a symbol of their own, beside the promoted one."""
    wide, constants = promoted_type(kinds), kinds[kind]
    if constants is not None and len(constants) == 1:
        return False
    if wide is None or (wide.kind == "c" and kind.kind != "c"):
        return True
    return not holds(wide, kind, constants)


def _is_equal(a: Any, b: Any) -> bool:
    """Whether two numbers are exactly equal, which NumPy's `==` rounds too much to tell."""
    a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
    return bool(a == b or (a != a and b != b))


def outcome(function: Callable[..., Any], *values: Any) -> Any:
    """What `function` gives, or None if it raises or overflows."""
    try:
        with np.errstate(all="ignore", over="raise"):
            return function(*values)
    except (ArithmeticError, TypeError, ValueError):
        return None
