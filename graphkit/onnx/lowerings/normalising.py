"""Softmax and the normalisations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import float32 as single

from graphkit.onnx.lowerings.table import by_channel, lowers


def _from(axis: int, x: Any) -> tuple[int, ...]:
    return tuple(range(axis % x.ndim, x.ndim))


@lowers("Softmax LogSoftmax", in_single=True)
def _softmax(op: Any) -> Any:
    x = op.input
    axes = (op.axis,) if op.schema.since_version >= 13 else _from(op.axis, x)
    if 0 in x.numeric.shape:
        return x
    top = x.max(axes, keepdims=True)
    shifted = x - top
    # Where exp underflows, as for a masked score, its vector form falls back on slow code. So cut
    # the scores off just above there, and what they give off at 0. The limit is an array because
    # gcc would fold the exp of a constant, and then take that of the uncut score after all.
    tiny = float(np.finfo(x.dtype).tiny)
    limit = top * 0 + math.log(2 * tiny)
    powers = np.maximum(np.exp(np.maximum(shifted, limit)) - 3 * tiny, 0)
    if op.schema.name == "Softmax":
        return powers * (1 / powers.sum(axes, keepdims=True))
    # The sum is 1 and a bit, and the bit would be lost if it were added to the 1.
    is_top = (shifted == 0).astype(x.dtype)
    rest = (powers * (1 - is_top)).sum(axes, keepdims=True)
    return shifted - np.log1p(rest + (is_top.sum(axes, keepdims=True) - 1))


def _standardised(x: Any, axes: tuple[int, ...], epsilon: float) -> tuple[Any, Any, Any]:
    """The result, the mean, and the inverse of the standard deviation."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    inverse = 1 / np.sqrt((centred * centred).mean(axes, keepdims=True) + single(epsilon))
    return centred * inverse, mean, inverse


@lowers("LayerNormalization", in_single=True)
def _layer_norm(op: Any) -> Any:
    y, mean, inverse = _standardised(op.X, _from(op.axis, op.X), op.epsilon)
    return y * op.Scale if op.B is None else y * op.Scale + op.B, mean, inverse


@lowers("RMSNormalization", in_single=True)
def _rms_norm(op: Any) -> Any:
    x = op.X
    square = (x * x).mean(_from(op.axis, x), keepdims=True)
    return x / np.sqrt(square + single(op.epsilon)) * op.scale


@lowers("InstanceNormalization", in_single=True)
def _instance_norm(op: Any) -> Any:
    x = op.input
    y = _standardised(x, tuple(range(2, x.ndim)), op.epsilon)[0]
    return y * by_channel(op.scale, x.ndim) + by_channel(op.B, x.ndim)


@lowers("GroupNormalization", in_single=True)
def _group_norm(op: Any) -> Any:
    if op.schema.since_version < 21:  # Its scale was for each group.
        return NotImplemented
    x, (batch, channels, *rest) = op.X, op.X.shape
    grouped = np.reshape(x, (batch, op.num_groups, channels // op.num_groups, *rest))
    y = np.reshape(_standardised(grouped, _from(2, grouped), op.epsilon)[0], x.shape)
    return y * by_channel(op.scale, x.ndim) + by_channel(op.bias, x.ndim)


@lowers("BatchNormalization", in_single=True)
def _batch_norm(op: Any) -> Any:
    if op.outputs != 1 or getattr(op, "training_mode", 0) or op.X.ndim < 2:
        return NotImplemented
    x, scale, bias, mean, variance = op.inputs
    factor = scale / np.sqrt(variance + single(op.epsilon))
    mean, factor, bias = (by_channel(values, x.ndim) for values in (mean, factor, bias))
    return (x - mean) * factor + bias
