"""Wrong passes, for the fuzzer to find. They are here so that its worker can import them."""

import os
from typing import NamedTuple

import numpy as np

import graphkit as gk
from graphkit import ops


class Sabotaged(NamedTuple):
    """In the place of `Settings`: compile with nothing but a pass that rewrites each maximum."""

    rewrite: object
    backend: str = "numpy"
    exact: bool = True

    def options(self):
        return {"pipeline": gk.Pipeline([RewriteMaximum(self.rewrite)])}

    defaults = options


class RewriteMaximum(gk.Transformer):
    def __init__(self, rewrite):
        super().__init__()
        self.rewrite = rewrite

    def transform(self, sym, op):
        return self.rewrite(*op.inputs) if isinstance(op, ops.Maximum) else None


def minimum(x, y):
    return np.minimum(x, y)


def in_single_precision(x, y):
    return np.fmax(x, y).astype(np.float32).astype(np.float64)


def crash(x, y):
    gk.opaque(os.abort)()
    return np.fmax(x, y)


def hang(x, y):
    gk.opaque(lambda: any(iter(int, 1)))()
    return np.fmax(x, y)


def fill_memory(x, y):
    gk.opaque(lambda: np.empty(2**33, np.uint8).resize(0))()
    return np.fmax(x, y)


def waste_memory(x, y):
    gk.opaque(lambda: np.empty(2**28, np.uint8).resize(0))()
    return np.fmax(x, y)


def write_back(x, y):
    x[...] = x.copy()
    return np.fmax(x, y)
