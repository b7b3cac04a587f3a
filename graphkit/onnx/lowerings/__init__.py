"""The common ops as standard ones, which fuse, get planned memory and run natively."""

from graphkit.onnx.lowerings import convolutions, entrywise, movement, normalising, totals
from graphkit.onnx.lowerings.table import LOWERINGS, lower_method

__all__ = [
    "LOWERINGS",
    "convolutions",
    "entrywise",
    "lower_method",
    "movement",
    "normalising",
    "totals",
]
