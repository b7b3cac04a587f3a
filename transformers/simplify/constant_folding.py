"""Work out at compile time what depends only on constants."""

from __future__ import annotations

from typing import Any

from graphkit import Op, Sym, Transformer, Type, VerificationError
from graphkit.kit import fold
from graphkit.ops import Const


class ConstantFolding(Transformer):
    """Evaluate scalar ops on constants, and let each op `simplify` itself.

    if 2 * 3 > 5:         ->    y = x + 2
        y = x + 4 // 2
    """

    def transform(self, sym: Sym, op: Op) -> Any:
        value = folded(op, sym.type)
        if value is not None:
            self.hits["folded"] += 1
        return value


def folded(op: Op, type: Type) -> Any:
    """The constant that `op` gives, or else what it simplifies to, or None."""
    value = fold(op, type) if op.inputs and op.inputs[0].op.__class__ is Const else None
    try:
        return op.simplify() if value is None else value
    except VerificationError as error:
        if error.at_run_time is None:
            raise
        return None  # It is certain to fail, and does so if the program gets here.
