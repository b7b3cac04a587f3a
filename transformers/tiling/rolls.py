"""Writing `np.roll` as the two copies that it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit import Array, Op, Sym, Transformer, constant, ops


class SpellOutRolls(Transformer):
    """Roll along one axis by slices, so that the result gets planned memory and no call is made.

    A fused kernel holds all of its operands at once, and allocating those anew for each call can
    cost more than fusing gains.

    y = np.roll(x, 1, 0)    ->    y = np.empty_like(x)
                                  y[1:] = x[:-1]
                                  y[:1] = x[-1:]
    """

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        return self.keep(sym) if op.sealed else None

    def transform(self, sym: Sym, op: Op) -> Any:
        if type(op) is not ops.Call or op.function != "roll":
            return None
        given = dict(zip(("a", "shift", "axis"), op.args)) | op.kwargs
        array, shift, axis = given["a"], given["shift"], given.get("axis")
        if not isinstance(array, Sym) or not isinstance(array.type, Array) or not array.type.size:
            return None  # Only a static size gets planned memory.
        axis = 0 if axis is None and array.ndim == 1 else axis
        shift = constant(shift) if isinstance(shift, Sym) else shift
        if type(shift) is not int or type(axis) is not int or not -array.ndim <= axis < array.ndim:
            return None
        length, before = array.shape[axis], (slice(None),) * (axis % array.ndim)
        start = shift % length
        rolled: Any = np.empty_like(array)
        rolled[(*before, slice(start, None))] = array[(*before, slice(length - start))]
        rolled[(*before, slice(start))] = array[(*before, slice(length - start, None))]
        self.hits["rolls"] += 1
        return rolled
