"""Ops that slide a window over the axes of an image: convolution, pooling and LRN."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

import graphkit as gk
from graphkit import Sym, ops
from graphkit.onnx.lowerings.movement import larger
from graphkit.onnx.lowerings.table import NotStaticError, along, by_channel, lowers
from graphkit.onnx.lowerings.totals import lowest

_MOST_TAPS = 49  # Up to here, a window is written out as one slice for each of its places.


class _Slide(NamedTuple):
    """How a window moves along one axis. A size is an int or a symbol."""

    taps: int
    stride: int
    dilation: int
    count: Any
    before: Any
    after: Any
    beyond: Any = 0
    """How far the last window reaches past the padding."""

    def tap(self, k: int) -> slice:
        """What one place of the window goes over, in the padded axis."""
        start = k * self.dilation
        return slice(start, start + (self.count - 1) * self.stride + 1, self.stride)


def _slides(op: Any, kernel: Any) -> list[_Slide]:
    rank, found = len(kernel), []
    pads = op.pads if op.pads and op.auto_pad == "NOTSET" else (0,) * 2 * rank
    strides, dilations = op.strides or (1,) * rank, getattr(op, "dilations", None) or (1,) * rank
    for axis, (size, taps) in enumerate(zip(op.X.shape[2:], kernel)):
        stride, span = strides[axis], (taps - 1) * dilations[axis] + 1
        before, after, beyond = pads[axis], pads[rank + axis], 0
        if op.auto_pad.startswith("SAME"):
            count = (size + stride - 1) // stride
            total = larger((count - 1) * stride + span - size, 0)
            before = (total + (op.auto_pad == "SAME_LOWER")) // 2
            after = total - before
        elif getattr(op, "ceil_mode", 0):
            count = (size + before + after - span + stride - 1) // stride + 1
            count = count - ((count - 1) * stride >= size + before)  # None starts in the padding.
            beyond = larger((count - 1) * stride + span - (size + before + after), 0)
        else:
            count = (size + before + after - span) // stride + 1
        gk.emit(ops.Check(count > 0, f"{op.schema.name} requires that its window fits its input"))
        found.append(_Slide(taps, stride, dilations[axis], count, before, after, beyond))
    return found


def _padded(x: Any, slides: list[_Slide], value: Any, first: int = 2) -> Any:
    widths = [(0, 0)] * x.ndim
    widths[first : first + len(slides)] = [(s.before, s.after + s.beyond) for s in slides]
    if not any(isinstance(n, Sym) or n for pair in widths for n in pair):
        return x
    return np.pad(x, tuple(widths), constant_values=value)


def _windows(x: Sym, slides: dict[int, _Slide]) -> Sym:
    """A view with the places of the window before the first axis that it slides along."""

    def step(axis: int, length: int) -> tuple[int, ...]:
        return tuple(length * (other == axis) for other in range(x.ndim))

    axes = [
        (slides[axis].count, step(axis, slides[axis].stride))
        if axis in slides
        else (n, step(axis, 1))
        for axis, n in enumerate(x.shape)
    ]
    first = min(slides)
    axes[first:first] = [(s.taps, step(axis, s.dilation)) for axis, s in slides.items()]
    shape, steps = zip(*axes)
    return gk.emit(ops.Strided(x, (0,) * x.ndim, steps, shape))


@lowers("Conv", in_single=True)
def _convolution(op: Any) -> Any:
    if None in op.W.numeric.shape:
        raise NotStaticError
    filters, depth, *kernel = op.W.shape
    (batch, channels), groups = op.X.shape[:2], op.group
    problem = "Conv requires that its input has the channels that its weights take"
    gk.emit(ops.Check(channels == depth * groups, problem))
    slides = _slides(op, kernel)
    x, counts = _padded(op.X, slides, 0), [s.count for s in slides]
    if filters == groups and depth == 1 and math.prod(kernel) <= _MOST_TAPS:
        # Each channel has its own filter, which is too small to be worth a matrix product.
        terms = (
            x[(..., *map(_Slide.tap, slides, at))] * by_channel(op.W[(..., 0, *at)], x.ndim)
            for at in itertools.product(*map(range, kernel))
        )
        y = functools.reduce(operator.add, terms)
    else:
        inner = depth * math.prod(kernel)
        windows = _windows(x, dict(enumerate(slides, 2)))
        columns = ops.reshape(windows, (batch, groups, inner, math.prod(counts)))
        y = ops.reshape(op.W, (groups, filters // groups, inner)) @ columns
        y = ops.reshape(y, (batch, filters, *counts))
    return y if op.B is None else y + by_channel(op.B, y.ndim)


def _pooled(x: Any, slides: list[_Slide], combine: np.ufunc, first: int = 2) -> Any:
    """Sums and maxima over a box can be taken one axis at a time."""
    for axis, slide in enumerate(slides, first):
        if slide.taps <= _MOST_TAPS:
            taps = [x[along(axis, x.ndim, slide.tap(k))] for k in range(slide.taps)]
            x = functools.reduce(combine, taps)
        else:
            x = combine.reduce(_windows(x, {axis: slide}), axis)
    return x


@lowers("MaxPool")
def _max_pool(op: Any) -> Any:
    if len(op.node_outputs()) > 1:
        return NotImplemented
    slides = _slides(op, op.kernel_shape)
    return _pooled(_padded(op.X, slides, lowest(op.X.dtype)), slides, np.maximum)


@lowers("AveragePool", in_single=True)
def _average_pool(op: Any) -> Any:
    slides, counts = _slides(op, op.kernel_shape), []
    for axis, (size, s) in enumerate(zip(op.X.shape[2:], slides)):
        arange: Any = ops.arange if isinstance(size, Sym) else np.arange
        places = arange(s.count)[:, None] * s.stride + np.arange(s.taps) * s.dilation - s.before
        low, high = (-s.before, size + s.after) if op.count_include_pad else (0, size)
        inside = ((places >= low) & (places < high)).sum(1).astype(op.X.dtype)
        counts.append(inside[(..., *[None] * (len(slides) - 1 - axis))])
    return _pooled(_padded(op.X, slides, 0), slides, np.add) / math.prod(counts)


@lowers("LRN", in_single=True)
def _local_response(op: Any) -> Any:
    x = op.X
    slides = [_Slide(op.size, 1, 1, x.shape[1], (op.size - 1) // 2, op.size // 2)]
    squares = _pooled(_padded(x * x, slides, 0, first=1), slides, np.add, first=1)
    alpha, beta, bias = map(np.float32, (op.alpha, op.beta, op.bias))
    return x / (bias + alpha / op.size * squares) ** beta
