"""Where ONNX's inference of shapes is wrong, or says less than is known."""

from __future__ import annotations

from typing import Any

from graphkit.onnx.tensors import Dims

# Before opset 22, it counts a last window that starts in the padding, which no runtime has.
TYPED_AS_OF = {"AveragePool": 22, "LpPool": 22, "MaxPool": 22}


def corrected(op: Any, output: int, dims: Dims | None) -> Dims | None:
    """The shape of one of an op's outputs, given what was inferred. None is an unknown rank."""
    match op.schema.name:
        case "Attention" if any(None in x.numeric.shape for x in op.inputs):
            # It reads a dynamic size as 0.
            dims = (*op.Q.numeric.shape[:-1], None) if output == 0 else (None,) * 4
        case "Conv" | "ConvInteger" | "ConvTranspose" | "QLinearConv" if dims is None:
            dims = (None,) * int(op.inputs[0].ndim)  # It gives up on a window of a dynamic size.
        case "Expand" | "Reshape" if dims is not None and isinstance(op.shape, tuple):
            # It takes a shape whole or not at all, and one may be static in part.
            least = 2 if op.schema.name == "Expand" else 1
            given = [0] * (len(dims) - len(op.shape)) + list(op.shape)
            dims = [n if type(n) is int and n >= least else old for old, n in zip(dims, given)]
    return dims
