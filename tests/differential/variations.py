"""Runs of a program that each use one of the manual's freedoms in another way.

What changes from one such run to the next depends on the freedom, and nothing else does.
"""

import contextlib
import random
import re

import numpy as np
from differential.witness import is_long

from graphkit import index, ops
from graphkit.passes.check.metered import MeteredRun
from graphkit.testing.generator import is_exact

WORK_LIMIT = 5_000_000
_SUMS_AND_PRODUCTS = (ops.Add, ops.Sub, ops.Mul, ops.Sum, ops.Prod, ops.Mean, ops.Scan, ops.MatMul)


class Variation(MeteredRun):
    """`applies` says whether the run met the freedom at all."""

    def __init__(self, program, args, choice):
        self.choice, self.applies = choice, False
        super().__init__(program, args, WORK_LIMIT)


class WildCasts(Variation):
    """A float that an integer type cannot hold becomes the integer `choice`, or one near it."""

    choices = (0, 1, 101, -101, 2**31 - 1)

    def evaluate(self, sym):
        value, op = super().evaluate(sym), sym.op
        if isinstance(op, ops.Cast) and op.x.ndim:
            source, dtype = op.x, op.to.dtype
        elif isinstance(op, ops.Store | ops.Assign | ops.Scatter):
            source, dtype = op.value, op.array.dtype
        else:
            return value
        if source.dtype.kind != "f" or dtype.kind not in "iu":
            return value
        floats, limits = self.values[source], np.iinfo(dtype)
        wide = np.trunc(np.asarray(floats, float))
        tame = (wide >= limits.min) & (wide < limits.max + 1)
        if tame.all():
            return value
        self.applies = True
        self.values[source] = np.where(tame, wide, np.clip(self.choice, limits.min, limits.max))[()]
        value = super().evaluate(sym)
        self.values[source] = floats
        return value


class ZerosOfExtrema(Variation):
    """A zero that a minimum or a maximum gives is `choice`."""

    choices = (0.0, -0.0)

    def gives_either_zero(self, sym):
        if isinstance(sym.op, ops.Project) and sym.location:  # `if u < best: best = u`
            return bool(re.match(r"if .* [<>]=? s\d", sym.location.text))
        extrema = ops.Minimum, ops.Maximum, ops.Fmin, ops.Fmax, ops.Min, ops.Max, ops.Clip
        return isinstance(sym.op, (*extrema, ops.Extremum))

    def evaluate(self, sym):
        value = super().evaluate(sym)
        if not _is_float(value) or not self.gives_either_zero(sym) or not np.any(value == 0):
            return value
        self.applies = True
        zero = self.choice * (1 + 1j) if np.iscomplexobj(value) else self.choice
        return _like(value, np.where(value == 0, zero, value))


class ZerosOfSums(ZerosOfExtrema):
    """So is a zero that a sum gives, which starts from 0.0 in some orders and not in others."""

    def gives_either_zero(self, sym):
        return isinstance(sym.op, _SUMS_AND_PRODUCTS)


class LastDigits(Variation):
    """Each power or complex result that has to be rounded is a little off. `choice` is a seed."""

    choices = range(8)

    def __init__(self, program, args, choice):
        self.rng = random.Random(choice)
        self.most = 8 if choice % 2 else 1
        super().__init__(program, args, choice)

    def may_round_otherwise(self, sym):
        is_complex = sym.dtype.kind == "c" and isinstance(sym.op, (*_SUMS_AND_PRODUCTS, ops.Div))
        return is_complex or isinstance(sym.op, ops.Pow)

    def evaluate(self, sym):
        value = super().evaluate(sym)
        if not _is_float(value) or not self.may_round_otherwise(sym):
            return value
        if all(map(is_exact, [value, *(self.values[x] for x in sym.op.inputs)])):
            return value
        self.applies = True
        units = [self.rng.randint(-self.most, self.most) for _ in range(np.size(value))]
        error = np.reshape(units, np.shape(value)) * float(np.finfo(sym.dtype).eps)
        return _like(value, np.where(np.isfinite(value), value * (1 + error), value))


class Reordered(LastDigits):
    """So is each sum and product."""

    def may_round_otherwise(self, sym):
        return isinstance(sym.op, _SUMS_AND_PRODUCTS) or super().may_round_otherwise(sym)


class PastErrors(Variation):
    """Goes on after each error, with `choice` for the value that could not be computed."""

    choices = (0, 1)

    def __init__(self, program, args, choice):
        self.errors = []
        self.long_integers = False
        super().__init__(program, args, choice)

    def evaluate(self, sym):
        if sym.op.blocks:
            return super().evaluate(sym)
        try:
            value = super().evaluate(sym)
        except Exception as error:
            self.errors.append((sym, error))
            value = self._stand_in(sym)
            if isinstance(value, int | float | np.generic | np.ndarray):
                value = _like(value, np.full_like(value, self.choice))
        self.long_integers |= is_long(value)
        return value

    def _stand_in(self, sym):
        """A value of the right type. Only the shape of `A[t]` may be needed, and `A[0]` has it."""
        indices = {x: self.values[x] for x in sym.op.inputs if x.type is index}
        if isinstance(sym.op, ops.Subscript):
            self.values.update(dict.fromkeys(indices, 0))
            try:
                with contextlib.suppress(IndexError):
                    return super().evaluate(sym)
            finally:
                self.values.update(indices)
        return ops.Undefined(sym.type).evaluate()


def _is_float(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fc"
    return isinstance(value, float | complex)


def _like(model, contents):
    """`contents`, with the type and the memory order of `model`."""
    if not isinstance(model, np.ndarray):
        return type(model)(contents[()])
    array = np.empty_like(model)
    array[...] = contents
    return array
