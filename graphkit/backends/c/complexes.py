"""C for the arithmetic of double-precision complex numbers.

C's own `*` and `/` rescue infinities in a way that neither Python nor NumPy does, so both are
written out in kernel.h.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphkit import ops
from graphkit.ir import Op, Scalar, constant

_TEMPLATES: dict[type[Op], str] = {
    ops.Add: "{0} + {1}",
    ops.Sub: "{0} - {1}",
    ops.Mul: "gk_complex_product({0}, {1})",
    ops.Square: "gk_complex_product({0}, {0})",
    ops.Neg: "-{0}",
    ops.Pos: "{0}",
    ops.Conjugate: "~{0}",
    ops.Equal: "{0} == {1}",
    ops.NotEqual: "{0} != {1}",
}


def complex_expression(
    op: Op, result: Scalar, operands: Sequence[str], require: Callable[..., None]
) -> str | None:
    """C for an op that has a complex operand or result, or None if it has none."""
    z, w = (f"((c128){text})" for text in (*operands, *operands)[:2])
    match op:
        case ops.MakeComplex() if all(sym.numeric.kind != "c" for sym in op.inputs):
            return "gk_complex({}, {})".format(*operands)
        case ops.Part(_, part):
            return f"__{part}__ {z}"
        case ops.Cast() if result.kind in "bc":
            return z if result.kind == "c" else f"{z} != 0"
        case ops.Abs():
            size = f"__builtin_hypot(__real__ {z}, __imag__ {z})"
            if result.weak:
                fits = f"(__builtin_fabs(__real__ {z}) + __builtin_fabs(__imag__ {z}) < 1e308)"
                fits = f"({fits} || gk_is_infinite({z}) || {size} != __builtin_inf())"
                require(fits, OverflowError, "absolute value too large")
            return size
        case ops.Div():
            if result.weak:
                require(f"{w} != 0", ZeroDivisionError, "complex division by zero")
            return f"gk_complex_quotient({z}, {w}, {int(result.weak)})"
        case ops.Pow(_, exponent) if constant(exponent) == 2:
            square = f"gk_complex_product({z}, {z})"
            if result.weak:  # Python starts its product from 1.
                square = f"gk_complex_product(1, {square})"
                require(f"!gk_is_infinite({square})", OverflowError, "complex exponentiation")
            return square
    template = _TEMPLATES.get(type(op))
    return None if template is None else template.format(z, w)
