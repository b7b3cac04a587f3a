"""C for the arithmetic of double-precision complex numbers.

Python 3.14 follows Annex G of the C standard: a real operand stays real, and a product or a
quotient that comes out as NaN in both parts is looked at again for infinities. NumPy and earlier
Pythons make a real operand complex, and do not look again. kernel.h has both forms written out,
since compilers differ in what they make of C's own `*` and `/`.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence

from graphkit import ops
from graphkit.ir import Op, Scalar, constant, index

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
    **{
        getattr(ops, name.title()): f"__builtin_c{name}({{0}})"
        for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    ops.IsNan: "{0} != {0}",
    ops.IsInf: "gk_is_infinite({0})",
    ops.IsFinite: "({0} - {0}) == 0",
}
# By whether each operand is complex. The operands are z = a + bi and w = c + di.
_ANNEX_G: dict[tuple[type[Op], bool, bool], str] = {
    (ops.Add, True, False): "gk_complex({a} + {c}, {b})",
    (ops.Add, False, True): "gk_complex({a} + {c}, {d})",
    (ops.Sub, True, False): "gk_complex({a} - {c}, {b})",
    (ops.Sub, False, True): "gk_complex({a} - {c}, -{d})",
    (ops.Mul, True, False): "gk_complex(gk_rounded({a} * {c}), gk_rounded({b} * {c}))",
    (ops.Mul, False, True): "gk_complex(gk_rounded({a} * {c}), gk_rounded({a} * {d}))",
    (ops.Mul, True, True): "gk_rescued_product({z}, {w})",
    (ops.Div, True, False): "gk_complex({a} / {c}, {b} / {c})",
    (ops.Div, False, True): "gk_real_quotient({a}, {w})",
    (ops.Div, True, True): "gk_rescued_quotient({z}, {w})",
}


def complex_expression(op: Op, result: Scalar, operands: Sequence[str]) -> str | None:
    """C for an op that has a complex operand or result, or None if it has none."""
    z, w = (f"((c128){text})" for text in (*operands, *operands)[:2])
    follows_annex_g = result.weak and sys.version_info >= (3, 14)
    if follows_annex_g and isinstance(op, ops.Binary):
        key = type(op), op.a.numeric.kind == "c", op.b.numeric.kind == "c"
        if key in _ANNEX_G:
            a, b, c, d = (f"__{part}__ {x}" for x in (z, w) for part in ("real", "imag"))
            return _ANNEX_G[key].format(z=z, w=w, a=a, b=b, c=c, d=d)
    match op:
        case ops.MakeComplex() if all(sym.numeric.kind != "c" for sym in op.inputs):
            return "gk_complex({}, {})".format(*operands)
        case ops.Part(_, part):
            return f"__{part}__ {z}"
        case ops.Cast() if result.kind in "bc":
            return z if result.kind == "c" else f"{z} != 0"
        case ops.Abs() if not result.weak:
            return f"gk_modulus({z})"
        case ops.Abs():
            return f"__builtin_hypot(__real__ {z}, __imag__ {z})"
        case ops.Equal() | ops.NotEqual() if result.weak and index in (op.a.type, op.b.type):
            whole, other = operands if op.a.type is index else operands[::-1]
            same = f"(gk_difference({whole}, __real__ {other}) == 0) & (__imag__ {other} == 0)"
            return same if isinstance(op, ops.Equal) else f"!({same})"
        case ops.Div():
            return f"gk_complex_quotient({z}, {w}, {int(result.weak)})"
        case ops.Pow(_, exponent) if constant(exponent) == 2:
            product = "gk_rescued_product" if follows_annex_g else "gk_complex_product"
            square = f"{product}({z}, {z})"
            return f"{product}(1, {square})" if result.weak else square  # Python starts from 1.
    template = _TEMPLATES.get(type(op))
    return None if template is None else template.format(z, w)
