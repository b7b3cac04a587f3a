"""The functions of `math` that the C library does not have, or has with other rules."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.support import is_integer, only_if, require
from graphkit.ops.scalars import MATH_FORMS


@loop_form
def log(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


@loop_form
def hypot(x: Any, y: Any, z: Any, *more: Any) -> Any:
    length = math.hypot(math.hypot(x, y), z)
    for side in more:
        length = math.hypot(length, side)
    return length


@loop_form
def ulp(x: Any) -> Any:
    x = abs(float(x))
    above = math.nextafter(x, math.inf)
    if math.isinf(above):
        return x if math.isinf(x) else x - math.nextafter(x, 0)
    return above - x


@loop_form
def ldexp(x: Any, i: Any) -> Any:
    only_if(isinstance(i, int))
    found = float(np.ldexp(np.float64(x), np.int32(max(min(i, 5000), -5000))))
    require(math.isfinite(found) or not math.isfinite(x), "math range error", OverflowError)
    return found


@loop_form
def gcd(a: Any, b: Any, c: Any, *more: Any) -> Any:
    found = math.gcd(math.gcd(a, b), c)
    for number in more:
        found = math.gcd(found, number)
    return found


@loop_form
def lcm(*integers: Any) -> Any:
    found = 1
    for number in integers:
        only_if(is_integer(number))
        found = abs(found // max(math.gcd(found, int(number)), 1) * int(number))
    return found


@loop_form
def isqrt(n: Any) -> Any:
    only_if(is_integer(n))
    n = int(n)
    require(n >= 0, "isqrt() argument must be nonnegative")
    if n >= 2**62:
        return math.isqrt(n)
    root = int(math.sqrt(n))  # Within one of it.
    return root - (root * root > n) + ((root + 1) * (root + 1) <= n)


@loop_form
def perm(n: Any, k: Any = None) -> Any:
    only_if(is_integer(n) and (k is None or is_integer(k)))
    n, k = int(n), int(n if k is None else k)
    require((n >= 0) & (k >= 0), "the arguments must not be negative")
    found = 0 if k > n else 1
    for i in range(0 if k > n else k):
        found *= n - i
    return found


@loop_form
def factorial(n: Any) -> Any:
    return perm(n)


@loop_form
def comb(n: Any, k: Any) -> Any:
    only_if(is_integer(n) and is_integer(k))
    n, k = int(n), int(k)
    require((n >= 0) & (k >= 0), "the arguments must not be negative")
    found = 0 if k > n else 1
    for i in range(min(k, n - k)):
        found = found * (n - i) // (i + 1)
    return found


@loop_form
def modf(x: Any) -> Any:
    whole = float(np.trunc(float(x)))
    return math.copysign(0.0 if math.isinf(whole) else float(x) - whole, x), whole


@loop_form
def frexp(x: Any) -> Any:
    x = float(x)
    if x == 0 or not math.isfinite(x):
        return x, 0
    exponent = math.floor(math.log2(abs(x))) + 1  # It may have been rounded up to a power of 2.
    exponent -= abs(math.ldexp(x, -exponent)) < 0.5
    return math.ldexp(x, -exponent), exponent


@loop_form
def dist(p: Any, q: Any) -> Any:
    require(len(p) == len(q), "both points must have the same number of dimensions")
    length = 0.0
    for a, b in zip(p, q):
        length = math.hypot(length, float(a) - float(b))
    return length


@loop_form
def fsum(items: Any) -> Any:
    """The sum and its rounding errors are exact in two floats, or Python must be asked."""
    only_if(not isinstance(items, np.ndarray) or items.ndim == 1)
    high, low, is_exact = 0.0, 0.0, True
    for item in items:
        high, error = _sum_and_error(high, float(item))
        low, lost = _sum_and_error(low, error)
        is_exact &= lost == 0
    return high + low if is_exact else math.fsum(items)


@loop_form
def _sum_and_error(a: Any, b: Any) -> Any:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@loop_form
def sumprod(p: Any, q: Any) -> Any:
    only_if(isinstance(p, np.ndarray) and isinstance(q, np.ndarray) and p.ndim == q.ndim == 1)
    only_if(p.dtype == q.dtype == np.float64)
    require(len(p) == len(q), "inputs are not the same length")
    return np.dot(p, q)


def _on_complex(name: str) -> Any:
    """`cmath` has rules of its own for infinities, and errors where NumPy gives one."""
    ufunc, function = getattr(np, name), getattr(cmath, name)

    @loop_form
    def form(z: Any) -> Any:
        found = ufunc(np.complex128(z))
        return complex(found) if np.isfinite(found) & np.isfinite(z) else function(z)

    return form


@loop_form
def phase(z: Any) -> Any:
    return math.atan2(complex(z).imag, complex(z).real)


@loop_form
def rect(r: Any, phi: Any) -> Any:
    if not (math.isfinite(r) and math.isfinite(phi)):
        return cmath.rect(r, phi)
    return complex(r * math.cos(phi), r * math.sin(phi))


@loop_form
def angle(z: Any) -> Any:
    only_if(isinstance(z, np.ndarray | np.generic | complex))
    return np.arctan2(z.imag, z.real)


for _name in "exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh":
    MATH_FORMS[f"cmath.{_name}"] = _on_complex(_name)
MATH_FORMS.update({"cmath.phase": phase, "cmath.rect": rect})
for _form in log, hypot, ulp, ldexp, gcd, lcm, isqrt, perm, factorial, comb:
    MATH_FORMS[_form.__name__] = _form


@loop_form
def rounded(a: Any, decimals: Any = 0) -> Any:
    """`np.round` of floats."""
    only_if(isinstance(a, np.ndarray | np.floating) and a.dtype.kind == "f")
    only_if(type(decimals) is int and abs(decimals) < 16)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@loop_form
def nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    only_if(isinstance(x, np.ndarray | np.floating) and x.dtype.kind == "f")
    only_if(isinstance(nan, float))
    largest = np.finfo(x.dtype).max
    found = np.where(np.isnan(x), x.dtype.type(nan), np.clip(x, -largest, largest))
    return found if x.ndim else found[()]
