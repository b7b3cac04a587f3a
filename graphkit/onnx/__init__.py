"""ONNX models as programs: a dialect of ONNX's ops, loading, exporting, and some passes.

It is written as a user's dialect would be, on public names only. The `onnx` package gives the
schemas, the inference of shapes and the reference meaning.
"""

# ruff: noqa: E402
from graphkit import kit

# It comes before any class is defined, so that none takes a name from a user's in a text.
kit.add_dialect("onnx", __name__, lambda name: class_named(name))

from graphkit.onnx.exporter import export
from graphkit.onnx.loader import load
from graphkit.onnx.nodes import OnnxOp
from graphkit.onnx.rewrites import (
    CancelTransposes,
    FoldBatchNorm,
    FuseGelu,
    FuseLayerNorm,
    MergeQKV,
    OpsetRewriter,
)
from graphkit.onnx.schemas import Opset, class_named, opset
from graphkit.onnx.tensors import ModelError

__all__ = [
    "CancelTransposes",
    "FoldBatchNorm",
    "FuseGelu",
    "FuseLayerNorm",
    "MergeQKV",
    "ModelError",
    "OnnxOp",
    "Opset",
    "OpsetRewriter",
    "export",
    "load",
    "opset",
]
