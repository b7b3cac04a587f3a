"""`a.shape = ...`. A symbol's type cannot change, so every name of the array gets a new view."""

from __future__ import annotations

from typing import Any

from graphkit import ops
from graphkit.frontend.activation import Activation
from graphkit.ir import Sym, UnsupportedError, emit, unit
from graphkit.ir.core import Project
from graphkit.ir.op import INPUT


def set_shape(frame: Activation, array: Sym, shape: Any) -> None:
    context, outside = frame.context, frame.context.outside
    owner = context.reshaped.get(array, array)
    is_chosen = array.op is INPUT or (isinstance(array.op, Project) and array.op.source.op.blocks)
    if array.scope is not context.builder.scope or (is_chosen and array not in outside.inputs):
        raise UnsupportedError(
            "an array that a branch or a loop passes on cannot be given a shape",
            "Write `a = a.reshape(...)`.",
        )
    if owner in outside.inputs:  # Whoever else has the array must see its new shape.
        if outside.policy is None:
            raise UnsupportedError("only jit can change an argument's shape", "Use reshape.")
        if owner is array:
            owner = outside.detach(array)
        emit(ops.Opaque(setattr, (owner, "shape", shape), {}, unit))
    elif array.ndim > 1 and not _is_in_c_order(array):
        emit(ops.Opaque(_try_shape, (array, shape), {}, unit))
    view = ops.reshape(array, shape)
    context.reshaped[view] = owner

    def renamed(value: Any) -> Any:
        if isinstance(value, list | dict):  # Others may hold it, so it must stay the same one.
            for key in value if isinstance(value, dict) else range(len(value)):
                value[key] = renamed(value[key])
        elif isinstance(value, tuple):
            items = [*map(renamed, value)]
            if any(new is not old for new, old in zip(items, value)):
                return tuple.__new__(type(value), items)
        return view if value is array else value

    outside.replace(renamed)
    for each in context.frames:
        renamed(each.variables)


def _is_in_c_order(array: Sym) -> bool:
    return isinstance(array.op, ops.Creation) and getattr(array.op, "like", None) is None


def _try_shape(array: Any, shape: Any) -> None:
    """Raise as NumPy does if it would take a copy."""
    array.view().shape = shape
