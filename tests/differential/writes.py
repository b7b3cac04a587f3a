"""Which elements of its arguments a program writes, even with the values that they already hold."""

import numpy as np
from differential.variations import WORK_LIMIT

from graphkit import ops
from graphkit.passes.check.metered import MeteredRun


class WriteLog(MeteredRun):
    """Tries each write on blank arrays first. `written` has (argument, index) for what changed."""

    def __init__(self, program, args):
        self.addresses = set()
        super().__init__(program, args, WORK_LIMIT)
        self.written = set()
        for position, sym in enumerate(program.inputs):
            if isinstance(array := self.values.get(sym), np.ndarray):
                hit = np.isin(_addresses(array), list(self.addresses))
                self.written |= {(position, tuple(at)) for at in np.argwhere(hit).tolist()}

    def evaluate(self, sym):
        if isinstance(sym.op, ops.Assign):  # A blank would not show `v[...] = v`.
            self.addresses.update(_addresses(self.values[sym.op.array]).ravel().tolist())
        if isinstance(sym.op, ops.ScatterEach | ops.ScatterAt) and sym.op.ufunc is not None:
            return self._watch(sym)
        for target in () if sym.op.blocks else sym.op.effects()[1]:
            if isinstance(array := self.values[target], np.ndarray):
                for filler in 0, 1:
                    self.values[target] = blank = np.full_like(array, filler)
                    super().evaluate(sym)
                    self.addresses.update(_addresses(array)[blank != filler].tolist())
                self.values[target] = array
        return super().evaluate(sym)

    def _watch(self, sym):
        """A blank would not show the addition of 0, and would change what a maximum writes."""
        array, addresses = self.values[sym.op.array], self.addresses

        class Watched(np.ndarray):
            def __array_ufunc__(self, ufunc, method, *inputs):
                plain = [np.asarray(x) if x is self else x for x in inputs]
                if method == "at":
                    addresses.update(np.ravel(_addresses(self)[inputs[1]]).tolist())
                return getattr(ufunc, method)(*plain)

        self.values[sym.op.array] = array.view(Watched)
        try:
            return super().evaluate(sym)
        finally:
            self.values[sym.op.array] = array


def _addresses(array):
    offsets = sum(
        at * step for at, step in zip(np.indices(array.shape, sparse=True), array.strides)
    )
    return np.broadcast_to(array.ctypes.data + offsets, array.shape)


def extra_write(staged, optimized, args):
    """In words, an element that only the optimized program writes, or None."""
    after = WriteLog(optimized, args)
    if not after.written or after.outcome.error:
        return None
    before = WriteLog(staged, args)
    if before.outcome.error or after.written <= before.written:
        return None
    position, at = min(after.written - before.written)
    return f"it writes argument {position} at {list(at)}, which the plain function leaves alone"
