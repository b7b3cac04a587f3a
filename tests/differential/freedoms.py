"""Whether a difference from the plain function is one that the manual allows.

An interpreted run of the staged program shows which of the listed freedoms a case touches. They
are asked about only after a strict comparison has failed.
"""

import numpy as np

import graphkit as gk
from graphkit import ops
from graphkit.passes.metered import MeteredRun
from graphkit.passes.miscompile import certainly_needed
from graphkit.testing.generator import is_exact

WORK_LIMIT = 20_000_000


class Audit(MeteredRun):
    def __init__(self, program, args):
        self.program = program
        self.rounds = self.long_integers = self.wild_casts = False
        super().__init__(program, args, WORK_LIMIT)

    def evaluate(self, sym):
        op = sym.op
        if isinstance(op, ops.Cast) and op.x.ndim:
            self._cast(op.x, op.to.dtype)
        elif isinstance(op, ops.Store | ops.Assign | ops.Scatter | ops.ScatterAt):
            self._cast(op.value, op.array.dtype)
        value = super().evaluate(sym)
        if type(value) is int:
            self.long_integers |= not -(2**63) <= value < 2**63
        elif not self.rounds and not (sym.location and sym.location.text[:2] in ("z[", "Z[")):
            self.rounds = not is_exact(value)
        return value

    def _cast(self, source, dtype):
        if source.dtype.kind == "f" and dtype.kind in "iu":
            value, limits = np.asarray(self.values[source], float), np.iinfo(dtype)
            self.wild_casts |= not np.all((value >= limits.min) & (value < limits.max))

    @property
    def error_is_unused(self):
        return self.failed is not None and self.failed not in certainly_needed(self.program)

    @property
    def promotes(self):
        """Whether a scalar variable has different types on different paths."""
        for _, op in self.program.walk():
            joined = [x for flow in op.flows() or () for x in flow.sources(op)]
            for sym in op.inputs if isinstance(op, ops.Extremum) else joined:
                converted = isinstance(sym.op, ops.Cast) and isinstance(sym.type, gk.Scalar)
                if converted or (isinstance(sym.op, ops.Const) and sym.type is not gk.index):
                    return True
        return False


class _PastErrors(MeteredRun):
    """Goes on after each error, with zeros for the value that could not be computed."""

    def __init__(self, program, args):
        self.errors = []
        super().__init__(program, args, WORK_LIMIT)

    def evaluate(self, sym):
        if sym.op.blocks:
            return super().evaluate(sym)
        try:
            return super().evaluate(sym)
        except Exception as error:
            self.errors.append(error)
            return ops.Undefined(sym.type).evaluate()


def could_raise(program, args, error):
    """Whether some operation of the program would fail in this way."""
    return any(type(other) is type(error) for other in _PastErrors(program, args).errors)
