"""Where Python raises for its own numbers, and NumPy would give NaN, an infinity or a wrapped int.

Each rule emits a condition on the operands and on what NumPy would give, so it serves for one
scalar in C and for whole arrays of lanes. The first that holds is the error.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from graphkit import Op, Scalar, Sym, UnsupportedError, constant, f64
from graphkit.ops import Abs, Division, Pow, Shift, cast

Errors: TypeAlias = Iterator[tuple[Any, type[BaseException], str]]

OVERFLOW = "a Python int outgrew 64 bits in compiled code"
_DOMAIN, _RANGE = (ValueError, "math domain error"), (OverflowError, "math range error")

_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(["log", "log2", "log10"], lambda x: x <= 0),
    "log1p": lambda x: x <= -1,
    **dict.fromkeys(["sin", "cos", "tan"], lambda x: np.isinf(x)),
    **dict.fromkeys(["asin", "acos"], lambda x: abs(x) > 1),
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "fmod": lambda x, y: (np.isinf(x) | (y == 0)) & ~np.isnan(x) & ~np.isnan(y),
    "remainder": lambda x, y: (np.isinf(x) | (y == 0)) & ~np.isnan(x) & ~np.isnan(y),
    "gamma": lambda x: (x <= 0) & (np.floor(x) == x),
    "lgamma": lambda x: (x <= 0) & (np.floor(x) == x) & np.isfinite(x),
    "pow": lambda x, y: _is_pole(x, y) | _is_fractional(x, y),
}
_OVERFLOWS = {"exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma"}
_NEVER_FAILS = {"cbrt", "tanh", "fabs", "degrees", "radians", "hypot", "copysign", "atan", "atan2"}
_NEVER_FAILS |= {"asinh", "erf", "erfc", "isnan", "isinf", "isfinite", "nextafter"}

MATH_WITH_RULES = frozenset({*_OUTSIDE_DOMAIN, *_OVERFLOWS, *_NEVER_FAILS})


def math_errors(name: str, result: Sym, *args: Sym) -> Errors:
    """For one of `MATH_WITH_RULES`, on floats."""
    if name in _OUTSIDE_DOMAIN:
        yield _OUTSIDE_DOMAIN[name](*args), *_DOMAIN
    if name in _OVERFLOWS:
        yield _overflows(result, *args), *_RANGE


def operator_errors(op: Op, result: Sym, *args: Sym) -> Errors:
    """For an operator. Whether an int still fits 64 bits is each target's own business."""
    known = constant(args[-1])
    if isinstance(op, Division) and not known:
        yield args[1] == 0, ZeroDivisionError, "division by zero"
    elif isinstance(op, Shift) and (known is None or known < 0):
        yield args[1] < 0, ValueError, "negative shift count"
    elif isinstance(op, Abs) and args[0].numeric.kind == "c":
        yield _overflows(result, *args), OverflowError, "absolute value too large"
    elif isinstance(op, Pow):
        yield from _power_errors(result, *args)


def _power_errors(result: Sym, base: Sym, exponent: Sym) -> Errors:
    known, kind = constant(exponent), result.numeric.kind
    if known is None or known < 0:
        yield _is_pole(base, exponent), ZeroDivisionError, "zero to a negative power"
        if kind == "i":
            yield exponent < 0, UnsupportedError, "an int to a negative power is a float"
    if kind == "f" and exponent.numeric.kind == "f" and (known is None or known % 1):
        problem = "a negative float to a fractional power is complex"
        yield _is_fractional(base, exponent), UnsupportedError, problem
    if kind == "c" and sys.version_info >= (3, 14):  # It finds an infinite base's infinity again.
        yield np.isinf(result), OverflowError, "result too large"
    elif kind != "i":
        yield _overflows(result, base, exponent), OverflowError, "result too large"


def conversion_errors(target: Scalar, value: Sym) -> Errors:
    """For making an integer of a number, as `int(x)` or a store does."""
    limits = np.iinfo(target.dtype)
    if value.numeric.kind == "f":
        value = cast(value, f64)
        yield np.isnan(value), ValueError, "cannot convert float NaN to integer"
        wrong: Any = (np.trunc(value) < float(limits.min)) | (value >= limits.max + 1.0)
    elif target.dtype == np.uint64:  # Its limit does not fit a Python int of 64 bits.
        wrong = (value < 0) | (value >> 63 > 1)
    else:
        wrong = (value < limits.min) | (value > limits.max)
    problem = OVERFLOW if target.weak else f"Python integer out of bounds for {target.dtype}"
    yield wrong, OverflowError, problem


def _is_pole(base: Sym, exponent: Sym) -> Any:
    return (base == 0) & (exponent < 0) & (exponent > -math.inf)


def _is_fractional(base: Sym, exponent: Sym) -> Any:
    return (base < 0) & np.isfinite(base) & (np.floor(exponent) < exponent)


def _overflows(result: Sym, *args: Sym) -> Any:
    doubtful = [x for x in args if constant(x) is None or not abs(constant(x)) < math.inf]
    return functools.reduce(operator.and_, map(np.isfinite, doubtful), np.isinf(result))
