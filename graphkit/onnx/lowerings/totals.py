"""Reductions and matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.onnx.lowerings.table import lowers, static

_OF_ANY_DTYPE: dict[str, Any] = {
    "ReduceL1": lambda x, **how: np.sum(abs(x), **how),
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
}
_OF_FLOATS: dict[str, Any] = {
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceMean": np.mean,
}


def _how(op: Any) -> dict[str, Any]:
    axes, rank = static(op.axes), op.data.ndim
    if not axes and not getattr(op, "noop_with_empty_axes", 0):
        axes = list(range(rank))
    return {"axis": tuple(sorted({axis % rank for axis in axes})), "keepdims": bool(op.keepdims)}


@lowers(" ".join(_OF_ANY_DTYPE | _OF_FLOATS), in_single=True)
def _reduce(op: Any) -> Any:
    table = _OF_ANY_DTYPE | _OF_FLOATS if op.data.dtype.kind == "f" else _OF_ANY_DTYPE
    if op.schema.name not in table:
        return NotImplemented
    return table[op.schema.name](ops.as_array(op.data), **_how(op))


def lowest(dtype: np.dtype[Any], sign: int = -1) -> Any:
    """What no element is below, or with the other sign, above."""
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if sign < 0 else np.iinfo(dtype).max)
    return dtype.type(sign * math.inf if dtype.kind == "f" else sign > 0)


@lowers("ReduceMax ReduceMin")
def _extreme(op: Any) -> Any:
    x, how, is_max = ops.as_array(op.data), _how(op), op.schema.name == "ReduceMax"
    if not all(x.numeric.shape[axis] for axis in how["axis"]):  # It may be of no elements.
        how["initial"] = lowest(x.dtype, -1 if is_max else 1)
    pick: Any = np.max if is_max else np.min
    return pick(x, **how)


@lowers("ArgMax ArgMin")
def _position(op: Any) -> Any:
    find: Any = np.argmax if op.schema.name == "ArgMax" else np.argmin
    how = {"axis": op.axis, "keepdims": bool(op.keepdims)}
    if getattr(op, "select_last_index", 0):
        return op.data.shape[op.axis] - 1 - find(np.flip(op.data, op.axis), **how)
    return find(op.data, **how)


@lowers("GlobalAveragePool GlobalMaxPool", in_single=True)
def _global_pool(op: Any) -> Any:
    pool: Any = np.max if op.schema.name == "GlobalMaxPool" else np.mean
    return pool(op.X, axis=tuple(range(2, op.X.ndim)), keepdims=True)


@lowers("CumSum")
def _running_sum(op: Any) -> Any:
    if op.exclusive_:
        return NotImplemented
    (axis,) = static(op.axis)
    if op.reverse:
        return np.flip(np.cumsum(np.flip(op.x, axis), axis), axis)
    return np.cumsum(op.x, axis)


@lowers("MatMul", in_single=True)
def _matrix_product(op: Any) -> Any:
    return _product(op.A, op.B)


def _product(a: Any, b: Any) -> Any:
    if a.ndim <= 2 or b.ndim != 2:
        return a @ b
    # One large product is faster than one for each item of the batch.
    *batch, inner = a.shape
    return ops.reshape(ops.reshape(a, (math.prod(batch), inner)) @ b, (*batch, b.shape[1]))


@lowers("Einsum", in_single=True)
def _contraction(op: Any) -> Any:
    return np.einsum(op.equation.replace(" ", ""), *op.inputs, optimize=True)


@lowers("Gemm", in_single=True)
def _general_product(op: Any) -> Any:
    if op.A.dtype.kind != "f":
        return NotImplemented
    a = np.swapaxes(op.A, -1, -2) if op.transA and op.A.ndim > 1 else op.A
    product = _product(a, op.B.T if op.transB else op.B) * np.float32(op.alpha)
    return product if op.C is None or not op.beta else product + op.C * np.float32(op.beta)
