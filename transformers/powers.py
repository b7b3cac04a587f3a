"""Small powers as multiplications."""

from __future__ import annotations

import numpy as np

from graphkit import Op, Sym, Transformer, ops

_LARGEST, _DEEPEST = 16, 8


class ExpandPowers(Transformer):
    """Rewrite small powers, which may then differ in the last bits.

    x ** 5                    ->    (x * x) * (x * x) * x
    (x * x + y * y) ** 1.5    ->    s * sqrt(s), with s = x * x + y * y
    """

    def transform(self, sym: Sym, op: Op) -> Sym | None:
        match op:
            case ops.Pow(x, Sym(ops.Const(int() | float() | np.integer() as n))) if (
                1 < n <= _LARGEST and x.type is sym.type and _multiplies_safely(x)
            ):
                # The root of -inf or of -0.0 is not what the power would give.
                if n % 1 and not (n % 1 == 0.5 and _has_no_sign(x, _DEEPEST)):
                    return None
                self.hits["expanded"] += 1
                power = x
                for bit in f"{int(n):b}"[1:]:
                    power = power * power
                    if bit == "1":
                        power = power * x
                return power * np.sqrt(x) if n % 1 else power
        return None


def _has_no_sign(x: Sym, depth: int) -> bool:
    """Whether a float is NaN, 0.0 or more, as a sum of squares is."""
    if isinstance(x.op, ops.Const):
        return bool(x.op.value > 0)
    match x.definition if depth and x.numeric.kind == "f" else None:
        case ops.Abs() | ops.Square():
            return True
        case ops.Mul(a, b) if a is b:
            return True
        case ops.Add() | ops.Mul() | ops.Sum():
            return all(_has_no_sign(operand, depth - 1) for operand in x.op.inputs)
    return False


def _multiplies_safely(x: Sym) -> bool:
    # A Python float raises when `**` overflows, and half precision would round at each step.
    element = x.numeric.element
    return element.kind in "iu" or (not element.weak and element.dtype in (np.float32, np.float64))
