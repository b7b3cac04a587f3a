"""Ops that make, pick or rearrange elements. Most become views."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import Sym, ops
from graphkit.onnx.lowerings.table import NotStaticError, along, integers, lowers, static


@lowers("Shape")
def _shape(op: Any) -> Any:
    sizes = op.data.shape[getattr(op, "start", 0) : getattr(op, "end", None)]
    return ops.array(sizes, np.int64) if sizes else np.zeros(0, np.int64)


@lowers("Size")
def _size(op: Any) -> Any:
    return math.prod(op.data.shape)


@lowers("ConstantOfShape")
def _filled(op: Any) -> Any:
    value = np.float32(0) if op.value is None else op.value.flat[0]
    return ops.full(tuple(integers(op.input)), value)


@lowers("Range")
def _range(op: Any) -> Any:
    if op.output_types[0].kind != "i":
        return NotImplemented
    return ops.arange(*integers((op.start, op.limit, op.delta)))


@lowers("Reshape")
def _reshape(op: Any) -> Any:
    x, sizes = op.data, integers(op.shape)
    for axis, size in enumerate(sizes[: 0 if getattr(op, "allowzero", 0) else x.ndim]):
        if isinstance(size, Sym) or not size:  # A 0 stands for the size that the axis had.
            sizes[axis] = size + (size == 0) * x.shape[axis]
    return ops.reshape(x, tuple(sizes))


@lowers("Flatten")
def _flatten(op: Any) -> Any:
    shape = op.input.shape
    return ops.reshape(op.input, (math.prod(shape[: op.axis]), math.prod(shape[op.axis :])))


@lowers("Squeeze")
def _squeeze(op: Any) -> Any:
    if op.axes is None or (not isinstance(op.axes, Sym) and not len(op.axes)):
        is_known = op.axes is None and None not in op.data.numeric.shape
        return np.squeeze(op.data) if is_known else NotImplemented
    return np.squeeze(op.data, tuple(static(op.axes)))


@lowers("Unsqueeze")
def _unsqueeze(op: Any) -> Any:
    return np.expand_dims(op.data, tuple(static(op.axes)))


@lowers("Transpose")
def _transpose(op: Any) -> Any:
    return np.transpose(op.data, op.perm)


@lowers("Expand")
def _expand(op: Any) -> Any:
    pairs = itertools.zip_longest(op.input.shape[::-1], integers(op.shape)[::-1], fillvalue=1)
    return ops.broadcast_to(op.input, tuple(_stretched(*pair) for pair in pairs)[::-1])


def _stretched(own: Any, wanted: Any) -> Any:
    """Either size may be the 1 that gives way. `broadcast_to` refuses any other difference."""
    if not isinstance(wanted, Sym):
        return own if wanted == 1 else wanted
    return wanted + (wanted == 1) * (own - 1)


@lowers("Tile")
def _tile(op: Any) -> Any:
    return np.tile(op.input, tuple(integers(op.repeats_)))


@lowers("Concat")
def _concatenate(op: Any) -> Any:
    return np.concatenate(op.inputs, op.axis)


@lowers("Split")
def _split(op: Any) -> Any:
    x, count = op.input, len(op.node_outputs())
    length = x.shape[op.axis]
    if op.split is None:
        step = (length + count - 1) // count
        bounds = [step * k for k in range(count)] + [None]
    else:
        bounds = [0, *itertools.accumulate(integers(op.split))]
        gk.emit(ops.Check(bounds[-1] == length, "Split requires that its parts add up to the size"))
    return [x[along(op.axis, x.ndim, slice(*pair))] for pair in itertools.pairwise(bounds)]


@lowers("Slice")
def _slice(op: Any) -> Any:
    x, starts, ends = op.data, integers(op.starts), integers(op.ends)
    axes = static(op.axes) or range(len(starts))
    steps = static(getattr(op, "steps", None)) or [1] * len(starts)
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps):
        if step < 0:  # From before the first element, ONNX takes that one, and Python none.
            start = larger(start, -x.shape[axis])
        index[axis] = slice(start, end, None if step == 1 else step)
    return x[(*index, ...)]


def larger(a: Any, b: Any) -> Any:
    return ops.scalar_max(a, b) if isinstance(a, Sym) or isinstance(b, Sym) else max(a, b)


@lowers("Pad")
def _pad(op: Any) -> Any:
    x, pads = op.data, integers(op.pads)
    if op.mode not in ("constant", "edge", "reflect", "wrap") or not x.ndim:
        return NotImplemented
    axes = static(getattr(op, "axes", None)) or range(x.ndim)
    widths, kept = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        widths[axis] = larger(before, 0), larger(after, 0)
        if isinstance(before, Sym) or isinstance(after, Sym) or min(before, after) < 0:
            if op.mode != "constant":
                return NotImplemented
            start = larger(-before, 0)  # A negative width cuts elements off.
            kept[axis] = slice(start, start + x.shape[axis] + before + after)
    if op.mode != "constant":
        return np.pad(x, tuple(widths), op.mode)
    value = np.float32(op.value) if hasattr(op, "value") else op.constant_value
    return np.pad(x, tuple(widths), constant_values=0 if value is None else value)[tuple(kept)]


@lowers("Trilu")
def _triangle(op: Any) -> Any:
    (k,), (rows, columns) = integers(0 if op.k is None else op.k), op.input.shape[-2:]
    above = ops.arange(columns) - ops.arange(rows)[:, None]
    return ops.where(above >= k if op.upper else above <= k, op.input, op.input.dtype.type(0))


@lowers("Gather")
def _gather(op: Any) -> Any:
    return op.data[along(op.axis, op.data.ndim, op.indices)]


@lowers("GatherElements")
def _gather_elements(op: Any) -> Any:
    index = _grid(op.indices.shape, op.indices.ndim)
    index[op.axis] = op.indices
    return op.data[tuple(index)]


@lowers("GatherND")
def _gather_tuples(op: Any) -> Any:
    indices, depth = op.indices, op.indices.numeric.shape[-1]
    if not depth:
        raise NotStaticError
    batch = _grid(indices.shape[: getattr(op, "batch_dims", 0)], indices.ndim - 1)
    return op.data[(*batch, *(indices[..., at] for at in range(depth)))]


def _grid(sizes: Any, rank: int) -> list[Any]:
    """For each of the first axes, its positions, as they broadcast in an array of this rank."""
    return [ops.arange(n)[(..., *[None] * (rank - 1 - axis))] for axis, n in enumerate(sizes)]
