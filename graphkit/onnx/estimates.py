"""What ONNX's ops take, where that is not one operation for each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from graphkit import Work
from graphkit.onnx.nodes import OnnxOp

_FREE = {"Dropout", "Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze"}
_MOVING = {"Concat", "ConstantOfShape", "Expand", "Pad", "Slice", "Split", "Tile", "Transpose"}
_FUNCTIONS = {"Cos", "Erf", "Exp", "Gelu", "Log", "LogSoftmax", "Pow", "Sigmoid", "Sin", "Softmax"}
_FUNCTIONS |= {"Softplus", "Tanh"}


def estimate_work(op: OnnxOp, size: Callable[..., Any]) -> Work | None:
    def filter_size() -> Any:
        return math.prod(size(op.W, axis=axis) for axis in range(1, op.W.ndim))

    match op.schema.name:
        case name if name in _FREE:
            return Work(0, bytes=0)
        case name if name in _MOVING:
            return Work(0)
        case name if name in _FUNCTIONS:
            return Work(size(), "function")
        case "Gather" | "GatherElements" | "GatherND":  # They touch only the chosen elements.
            return Work(0, "gather", 2 * size() * op.data.dtype.itemsize)
        case "MatMul" | "MatMulInteger":
            return Work(2 * size() * size(op.A, axis=-1), "product")
        case "Gemm":
            return Work(2 * size() * size(op.A, axis=-2 if op.transA else -1), "product")
        case "Conv":
            return Work(2 * size() * filter_size(), "product")
        case "ConvTranspose":
            return Work(2 * size(op.X) * filter_size(), "product")
        case "AveragePool" | "LpPool" | "MaxPool":
            return Work(size() * math.prod(op.kernel_shape))
    return None
