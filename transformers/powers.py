"""Small integer powers as multiplications."""

from __future__ import annotations

import numpy as np

from graphkit import Op, Sym, Transformer
from graphkit.ops import Const, Pow

_LARGEST = 16


class ExpandPowers(Transformer):
    """Rewrite `x ** 5` as `(x * x) * (x * x) * x`, which may differ in the last bits."""

    def transform(self, sym: Sym, op: Op) -> Sym | None:
        match op:
            case Pow(x, Sym(Const(int() | float() | np.integer() as n))) if (
                n in range(2, _LARGEST + 1) and x.type is sym.type and _multiplies_safely(x)
            ):
                self.hits["expanded"] += 1
                power = x
                for bit in f"{int(n):b}"[1:]:
                    power = power * power
                    if bit == "1":
                        power = power * x
                return power
        return None


def _multiplies_safely(x: Sym) -> bool:
    # A Python float raises when `**` overflows, and half precision would round at each step.
    element = x.numeric.element
    return element.kind in "iu" or (not element.weak and element.dtype in (np.float32, np.float64))
