"""The common ops as standard ones, which fuse, get planned memory and run natively."""

from graphkit.onnx.lowerings import convolutions, entrywise, movement, normalising, totals
from graphkit.onnx.lowerings.table import evaluate_lowered, lower_method

__all__ = [
    "convolutions",
    "entrywise",
    "evaluate_lowered",
    "lower_method",
    "movement",
    "normalising",
    "totals",
]
