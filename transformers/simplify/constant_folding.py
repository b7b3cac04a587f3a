"""Work out at compile time what depends only on constants."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphkit import Array, Op, Scalar, Sym, Transformer, TupleType, Type, VerificationError
from graphkit.kit import fold, leaves
from graphkit.ops import ArrayConst, Const, Creation, Dim, View

# A larger result is folded only if its operands are as large, so that no constant is blown up.
_SMALL = 4096


class ConstantFolding(Transformer):
    """Evaluate ops on constant numbers and arrays, and let each op `simplify` itself.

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
    if value is None and any(x.type.__class__ is Array for x in op.inputs):
        value = _of_arrays(op, type)
    try:
        return op.simplify() if value is None else value
    except VerificationError as error:
        if error.at_run_time is None:
            raise
        return None  # It is certain to fail, and does so if the program gets here.


def _of_arrays(op: Op, type: Type) -> Any:
    """What a pure op gives on constant arrays. A view stays, and its users see through it."""
    if not all(map(_is_constant, op.inputs)) or isinstance(op, Creation | Dim | View):
        return None
    items = type.items if isinstance(type, TupleType) else (type,)
    if not items or not all(isinstance(x, Scalar | Array) for x in items) or not _evaluates(op):
        return None
    limit = max(_SMALL, sum(map(_stored, op.inputs)))
    if sum(getattr(x, "size", 0) or 0 for x in items) > limit:
        return None
    try:
        with np.errstate(all="ignore"):
            given = {sym: _value(sym) for sym in op.inputs}
            value = op.evaluate(*op.arguments(given.__getitem__))
    except Exception:
        return None  # Failing is left to a run.
    parts = leaves(value)
    if not type.accepts(value) or sum(map(np.size, parts)) > limit:
        return None
    pairs = (*itertools.product(parts, given.values()), *itertools.combinations(parts, 2))
    return None if any(itertools.starmap(np.may_share_memory, pairs)) else value


def _evaluates(op: Op) -> bool:
    is_pure = not (op.blocks or op.observable or op.effects().writes)
    return is_pure and hasattr(op, "evaluate") and op.lower.__func__ is Op.lower  # type: ignore[attr-defined]


def _is_constant(sym: Sym, depth: int = 8) -> bool:
    """Whether it is a number, an array that has not been written, or a view of such."""
    op = sym.op
    if isinstance(op, Const | ArrayConst):
        return sym.definition is not None
    if not depth or not isinstance(sym.type, Array) or not op.effects().aliases:
        return False
    is_steady = _evaluates(op) and sym.definition is not None
    return is_steady and all(_is_constant(x, depth - 1) for x in op.inputs)


def _stored(sym: Sym) -> int:
    """How many elements the constants behind a symbol hold."""
    op = sym.op
    return op.value.size if isinstance(op, ArrayConst) else sum(map(_stored, op.inputs))


def _value(sym: Sym) -> Any:
    return sym.op.evaluate(*sym.op.arguments(_value))
