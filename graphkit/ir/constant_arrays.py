"""The values that are known when compiling: numbers, arrays that nothing has written, and views."""

from __future__ import annotations

from typing import Any

from graphkit.ir.core import ArrayConst, Const
from graphkit.ir.op import Op
from graphkit.ir.symbol import Sym
from graphkit.ir.types import Array


class ConstantSource(Op):
    """The family of ops that count as constants when they have no operands, only parameters."""


def can_evaluate(op: Op) -> bool:
    """Whether calling its `evaluate` now does all that running it would."""
    is_pure = not (op.blocks or op.observable or op.effects().writes)
    return is_pure and hasattr(op, "evaluate") and not op._lowers_first


def constants_behind(sym: Sym, depth: int = 8) -> list[Sym] | None:
    """The constants that a symbol is, or is a view of, at the statement that a pass is visiting."""
    op = sym.op
    if isinstance(op, Const | ArrayConst) or (isinstance(op, ConstantSource) and not op.inputs):
        return None if sym.definition is None else [sym]
    if not depth or not isinstance(sym.type, Array) or not op.effects().aliases:
        return None
    if not can_evaluate(op) or sym.definition is None:
        return None
    found: list[Sym] = []
    for operand in op.inputs:
        if (more := constants_behind(operand, depth - 1)) is None:
            return None
        found += more
    return found


def constant_value(sym: Sym) -> Any:
    """The value of a symbol that has constants behind it. An array is not to be written."""
    op = sym.op
    if not isinstance(op, ArrayConst):
        return op.evaluate(*op.arguments(constant_value))
    view = op.value.view()
    view.flags.writeable = False
    return view
