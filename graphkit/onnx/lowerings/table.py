"""How a lowering is declared, and what they share.

A lowering is NumPy code on the op's symbols. It need not mind the exact type of what it returns,
and it may return `NotImplemented`, which leaves that one op to the reference.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import Sym, kit, ops
from graphkit.onnx.nodes import OnnxOp

Lowering = Callable[[Any], Any]
LOWERINGS: dict[str, Lowering] = {}


class NotStaticError(Exception):
    """What a lowering must know now is known only at run time."""


def lowers(names: str, *, in_single: bool = False) -> Callable[[Lowering], Lowering]:
    """Declare the lowering of every version of some ops.

    With `in_single` it gets float32 for float16, so that it does not round at every step.
    """

    def declare(function: Lowering) -> Lowering:
        lowering = (lambda op: function(op.map_inputs(_widened))) if in_single else function
        LOWERINGS.update(dict.fromkeys(names.split(), lowering))
        return function

    return declare


def _widened(sym: Sym) -> Sym:
    return ops.cast(sym, np.float32) if sym.dtype == np.float16 else sym


def lower_method(name: str) -> Callable[[OnnxOp], Any] | None:
    def lower(op: OnnxOp) -> Any:
        try:
            made = LOWERINGS[name](op)
        except (NotStaticError, gk.UnsupportedError):
            return NotImplemented
        if made is NotImplemented:
            return made
        every = made if isinstance(made, tuple | list) else [made]
        given = [value for value, is_given in zip(every, op.node_outputs()) if is_given]
        results = tuple(_as_type(*pair) for pair in zip(given, op.output_types, strict=True))
        return results if len(results) > 1 else results[0]

    return lower if name in LOWERINGS else None


def evaluate_lowered(op: OnnxOp, x: gk.NDArray) -> Any:
    """The `evaluate` of a pooling op. The reference mistakes uneven padding, and takes minutes."""
    if len(op.node_outputs()) > 1:
        return OnnxOp.evaluate(op, x)
    program = gk.trace(lambda given: op.with_inputs([given]).lower(), gk.type_of(x))
    return gk.interpret(program, x).copy()


def _as_type(value: Any, type: gk.Array) -> Sym:
    """An array with the dtype of `type`, and every static size that either of them has."""
    array = ops.cast(ops.as_array(value), type.dtype)
    pairs = zip(array.numeric.shape, type.shape, strict=True)
    return gk.convert(array, gk.Array(type.dtype, tuple(a if b is None else b for a, b in pairs)))


def integers(value: Any) -> list[Any]:
    """The entries of an input that holds sizes: ints, and symbols for those that are dynamic."""
    found: list[Any] = []
    for part in kit.leaves(value):
        if not isinstance(part, Sym):
            found += np.ravel(part).tolist()
        elif None in part.numeric.shape:
            raise NotStaticError
        else:
            entries = ops.ravel(part)
            found += [ops.cast(entries[at], gk.index) for at in range(len(entries))]
    return found


def static(value: Any) -> list[Any]:
    """The entries of an input that holds axes, or of an attribute. None has none."""
    if any(isinstance(x, Sym) for x in kit.leaves(value)):
        raise NotStaticError
    return [] if value is None else np.ravel(value).tolist()


def along(axis: int, rank: int, entry: Any) -> tuple[Any, ...]:
    """An index that has `entry` at one axis, and keeps the others whole."""
    return (*[slice(None)] * (axis % rank), entry)


def by_channel(values: Any, rank: int) -> Any:
    """Values for the axes from the second on, as they broadcast against a batch."""
    return values[(..., *[None] * (rank - 1 - values.ndim))]
