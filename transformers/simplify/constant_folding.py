"""Work out at compile time what depends only on constants."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphkit import Array, Op, Scalar, Sym, Transformer, TupleType, Type, VerificationError
from graphkit.kit import can_evaluate, constant_value, constants_behind, fold, leaves
from graphkit.ops import Const, Creation, Dim, View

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
    value = None
    if op.inputs and (op.inputs[0].op.__class__ is Const or op.inputs[0].type.__class__ is Array):
        on_arrays = any(x.type.__class__ is Array for x in op.inputs)
        value = _of_arrays(op, type) if on_arrays else fold(op, type)
    try:
        return op.simplify() if value is None else value
    except VerificationError as error:
        if error.at_run_time is None:
            raise
        return None  # It is certain to fail, and does so if the program gets here.


def _of_arrays(op: Op, type: Type) -> Any:
    """What a pure op gives on constant arrays. A view stays, and its users see through it."""
    stored = 0
    for sym in op.inputs:
        if (behind := constants_behind(sym)) is None:
            return None
        stored += sum(np.size(constant_value(x)) for x in behind)
    if isinstance(op, Creation | Dim | View) or not can_evaluate(op):
        return None
    items, limit = type.items if isinstance(type, TupleType) else (type,), max(_SMALL, stored)
    if not items or not all(isinstance(x, Scalar | Array) for x in items):
        return None
    if sum(getattr(x, "size", 0) or 0 for x in items) > limit:
        return None
    try:
        with np.errstate(all="ignore"):
            given = {sym: constant_value(sym) for sym in op.inputs}
            value = op.evaluate(*op.arguments(given.__getitem__))
    except Exception:
        return None  # Failing is left to a run.
    parts = leaves(value)
    if not type.accepts(value) or sum(map(np.size, parts)) > limit:
        return None
    pairs = (*itertools.product(parts, given.values()), *itertools.combinations(parts, 2))
    return None if any(itertools.starmap(np.may_share_memory, pairs)) else value
