"""Rules on ranks and axes, which the schemas state only in prose."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import Sym, kit
from graphkit.onnx.nodes import OnnxOp

_OF_ONE_RANK = {"Concat", "GatherElements", "Scatter", "ScatterElements"}
# These ignore their axis if there is one scale for the whole tensor.
_FREE_AXIS = {"DequantizeLinear", "QuantizeLinear"}


@gk.require("its inputs have equal ranks")
def equal_ranks(op: OnnxOp) -> bool:
    return len({x.ndim for x in op.inputs}) <= 1


@gk.require("its weights have the rank of its input")
def weights_fit(op: OnnxOp) -> bool:
    return bool(op.X.ndim == op.W.ndim)


@gk.require("perm holds each axis once")
def is_permutation(op: OnnxOp) -> bool:
    return op.perm is None or sorted(op.perm) == list(range(op.data.ndim))


@gk.require("each axis is within the rank")
def axes_fit(op: OnnxOp) -> Any:
    axes, rank = _axes(op), op.inputs[0].ndim
    if axes is None:
        return True
    if op.schema.name == "OneHot":
        rank += 1
    elif op.schema.name == "Unsqueeze":  # They are axes of the result.
        rank = len(op.output_types[0].shape) if _is_dynamic(axes) else rank + np.size(axes)
    end = rank + (op.schema.name == "Flatten")
    fits: Any = True
    for axis in kit.leaves(axes):
        fits = fits & np.all((axis >= -rank) & (axis < end))
    return fits


def _axes(op: OnnxOp) -> Any:
    return getattr(op, "axes", getattr(op, "axis", None))


def _is_dynamic(value: Any) -> bool:
    return any(isinstance(x, Sym) for x in kit.leaves(value))


def relations_for(name: str, fields: set[str]) -> dict[str, Callable[..., Any]]:
    """The members to add to the class of an op with these fields."""
    applies: dict[Callable[[OnnxOp], Any], bool] = {
        equal_ranks: name in _OF_ONE_RANK,
        weights_fit: name in ("Conv", "ConvTranspose"),
        is_permutation: name == "Transpose",
        axes_fit: bool(fields & {"axis", "axes"}) and name not in _FREE_AXIS,
    }
    relations = [relation for relation, holds in applies.items() if holds]

    def verify(op: OnnxOp) -> None:
        # Relations are staged after inference, which would complain first, and less clearly.
        for relation in () if _is_dynamic(_axes(op)) else relations:
            if not relation(op):
                raise gk.VerificationError(f"it requires that {vars(relation)['relation']}")

    return {x.__name__: x for x in (*relations, verify)} if relations else {}
