"""Polynomials, as arrays of their coefficients."""

from __future__ import annotations

from typing import Any

from graphkit.ops.library.declarations import declare, declare_unshaped
from graphkit.ops.library.forms import estimating
from graphkit.ops.library.sizes import (
    Shapes,
    Sizes,
    broadcast,
    larger,
    padded,
    shape,
    size,
    smaller,
)


def _series(*names: str) -> str:
    modules = {"poly": "polynomial", "cheb": "chebyshev", "leg": "legendre", "herm": "hermite"}
    return " ".join(
        f"polynomial.{module}.{name}"
        for name in names
        for prefix, module in modules.items()
        if name.startswith(prefix)
    )


@declare("polyadd polysub")
def _sum(a: Any, b: Any, /) -> Sizes:
    (n,), (m,) = padded(shape(a), 1), padded(shape(b), 1)
    return (larger(n, m),)


@declare("polyder")
def _derivative(p: Any, /, m: Any = 1) -> Sizes:
    (n,) = shape(p)
    return (larger(n - size(m), 0),)


@declare("polyint")
def _integral(p: Any, /, m: Any = 1, k: Any = None) -> Sizes:
    (n,) = shape(p)
    return (n + size(m),)


@declare("polyval", fresh=True, loop_form=estimating.polyval)
def _value(p: Any, x: Any, /) -> Sizes:
    (_,) = shape(p)
    return shape(x)


@declare("vander")
def _vander(x: Any, /, N: Any = None, increasing: Any = False) -> Sizes:
    (n,) = shape(x)
    return n, n if N is None else size(N)


@declare("polyfit " + _series("polyfit", "chebfit", "legfit"))
def _fit(x: Any, y: Any, degree: Any, /, rcond: Any = None, w: Any = None) -> Shapes:
    return (size(degree) + 1, *shape(y)[1:])


@declare(_series("polyval", "chebval", "legval", "hermval"))
def _series_value(x: Any, c: Any, /) -> Sizes:
    return shape(c)[1:] + shape(x)


@declare(_series("polyval2d"))
def _surface_value(x: Any, y: Any, c: Any, /) -> Sizes:
    return shape(c)[2:] + broadcast(shape(x), shape(y))


@declare(_series("polyvander", "chebvander", "legvander"))
def _series_vander(x: Any, degree: Any, /) -> Sizes:
    return (*padded(shape(x), 1), size(degree) + 1)


@declare(_series("chebgauss", "leggauss", "hermgauss"))
def _quadrature(degree: Any, /) -> Sizes:
    return (size(degree),)


@declare(_series("polyder"))
def _series_derivative(c: Any, /, m: Any = 1, scl: Any = 1) -> Sizes:
    (n,) = shape(c)
    return (larger(n - size(m), smaller(n, 1)),)


declare_unshaped("roots", value_typed="Pass a complex array.")
declare_unshaped("poly", value_typed="Multiply the factors out with np.convolve.")
declare_unshaped("polydiv polymul " + _series("polyint"))  # They drop leading zeros.
