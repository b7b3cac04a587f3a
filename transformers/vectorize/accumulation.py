"""Carried values, for all the iterations of a vectorized loop at once.

The steps that update an accumulator are first run from the operator's identity. That gives each
iteration's own contribution, through whatever branches and inner loops, and a reduction or a scan
along the loop's axis then combines the contributions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from graphkit import DType, Scalar, Sym, as_sym, emit, f64, index, ops
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.associative import identity, reorders
from graphkit.analyzers.loops.recurrences import Recurrence
from graphkit.kit import REDUCTION_OPS
from graphkit.ops import ScatterEach
from graphkit.transformers.vectorize.contraction import total
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.integers import ROUGHLY_LARGEST
from graphkit.transformers.vectorize.lifted import anywhere, choose, varies


def neutral(frame: Frame, ufunc: np.ufunc, type: Scalar) -> Sym:
    sym = as_sym(identity(ufunc, type))
    frame.neutral.add(sym)
    return sym


def combine(frame: Frame, ufunc: np.ufunc, a: Sym, b: Sym) -> Sym:
    return b if a in frame.neutral else ufunc(a, b)


def reduce_lanes(frame: Frame, ufunc: np.ufunc, terms: Sym, axes: Iterable[int]) -> Sym:
    """Combine the terms of the lanes that count along some axes, which the result lacks."""
    axes, items = tuple(axes), max(terms.ndim - frame.rank, 0)
    if any(varies(frame.mask, axis) for axis in axes):
        terms = frame.where_active(terms, identity(ufunc, Scalar(terms.dtype)), items)
    terms = frame.spread(terms, axes)
    if ufunc is np.add:
        return total(terms, axes)
    if ufunc in REDUCTION_OPS:
        return emit(REDUCTION_OPS[ufunc](terms, axes, dtype=terms.dtype))
    if terms.dtype == bool and ufunc is not np.bitwise_xor:
        return emit((ops.AnyTrue if ufunc is np.bitwise_or else ops.AllTrue)(terms, axes))
    shape = tuple(n for axis, n in enumerate(terms.numeric.shape) if axis not in axes)
    type = terms.numeric.element[shape] if shape else terms.numeric.element
    return emit(ops.Call(f"{ufunc.__name__}.reduce", (terms, axes, terms.dtype), {}, type))


class Accumulator:
    """One carried value of the loop whose iterations are the last axis of `frame`."""

    def __init__(
        self,
        outer: Frame,
        frame: Frame,
        loop: Sym,
        recurrence: Recurrence,
        inits: Mapping[Sym, Sym],
    ) -> None:
        self.outer, self.frame, self.loop = outer, frame, loop
        self.recurrence, self.inits, self.init = recurrence, inits, inits[recurrence.source]
        self.type = recurrence.source.numeric.element
        self.axis = frame.rank - 1

    def start(self) -> None:
        """Give the carried value what the first run of its steps needs."""
        ufunc = self.recurrence.ufunc
        first = self.init if ufunc is None else neutral(self.frame, ufunc, self.type)
        self.frame.bind(self.recurrence.source, first)

    def finish(self, run_again: Callable[[], None]) -> Sym:
        """The value after the loop. If it is used in the loop, this gives it its real values."""
        frame, recurrence, ufunc = self.frame, self.recurrence, self.recurrence.ufunc
        if recurrence.result is recurrence.source:
            return self.init
        terms = frame.operand(recurrence.result)
        if recurrence.leader is not None:
            return self._winner(recurrence.leader, terms)
        if recurrence.kind == "last":
            return self._last(terms, run_again)
        if ufunc is None:
            if recurrence.observed:
                frame.bind(recurrence.source, self._after_init(terms)[..., :-1])
            return _final(frame.array(terms))
        if self.type is index and ufunc is np.add:
            self._check_size(terms)
        if frame.coordinates is not None:
            result = ops.full(self.outer.sizes, self.init, self.type.dtype)
            emit(ScatterEach(result, tuple(frame.coordinates), terms, None, ufunc))
            return result
        if recurrence.kind == "reduction" and not (
            frame.conflicts.exact and reorders(ufunc, terms)
        ):
            return combine(frame, ufunc, self.init, reduce_lanes(frame, ufunc, terms, [self.axis]))
        terms = frame.where_active(terms, identity(ufunc, Scalar(self.type.dtype)))
        partial = emit(ops.Scan(ufunc, self._after_init(terms), self.axis, self.type.dtype))
        if recurrence.observed:
            frame.bind(recurrence.source, partial[..., :-1])
            run_again()
        frame.bind(recurrence.result, partial[..., 1:])
        return _final(partial)

    def _after_init(self, values: Sym) -> Sym:
        return self._after(self.init, values, self.type.dtype)

    def _after(self, start: Sym, values: Sym, dtype: DType) -> Sym:
        """One value and then these, along the loop's axis."""
        frame = self.frame
        first = frame.lift(start)
        shape = [
            n if varies(values, k) or varies(first, k) else 1 for k, n in enumerate(frame.sizes)
        ]
        joined = ops.empty((*shape[:-1], frame.sizes[-1] + 1), dtype)
        ops.assign(joined[..., :1], first)
        ops.assign(joined[..., 1:], values)
        return joined

    def _last(self, values: Sym, run_again: Callable[[], None]) -> Sym:
        """A value that some iterations assign: find the latest that did."""
        frame, axis = self.frame, self.axis
        assigned = frame.masked(frame.array(self._assigned()))
        latest = assigned * frame.positions(axis, 1)
        if not self.recurrence.observed:
            latest = emit(ops.Max(latest, (axis,), keepdims=True))
            found = self._at(values, latest - 1)
            return _final(ops.where(latest > 0, found, frame.lift(self.init)))
        latest, values = self._after(as_sym(0), latest, latest.dtype), self._after_init(values)
        after = self._at(values, emit(ops.Scan(np.maximum, latest, axis)))
        frame.bind(self.recurrence.source, after[..., :-1])
        run_again()
        return _final(after)

    def _winner(self, leader: Recurrence, values: Sym) -> Sym:
        """A value that is assigned along with a new best: take it from the first that is best."""
        frame, greatest = self.frame, leader.ufunc is np.maximum
        if not self.recurrence.loops:  # The choice of this value is certain in the winning lane.
            values = frame.operand(self.recurrence.terms[0])
        worst = identity(np.maximum if greatest else np.minimum, Scalar(leader.source.dtype))
        scores = frame.spread(frame.where_active(frame.operand(leader.result), worst), [self.axis])
        place = emit((ops.ArgMax if greatest else ops.ArgMin)(scores, (self.axis,), keepdims=True))
        best = emit((ops.Max if greatest else ops.Min)(scores, (self.axis,), keepdims=True))
        start = frame.lift(self.inits[leader.source])
        beats = best > start if greatest else best < start
        return _final(ops.where(beats, self._at(values, place), frame.lift(self.init)))

    def _at(self, values: Sym, places: Sym) -> Sym:
        """The values at some places along the loop's axis."""
        if not varies(values, self.axis):
            return self.frame.array(values)
        picks = [self.frame.positions(k) if varies(values, k) else 0 for k in range(self.axis)]
        return emit(ops.Gather(values, (*picks, places)))

    def _assigned(self) -> Sym:
        recurrence = self.recurrence
        known = {recurrence.source: as_sym(False)}
        for sym in sorted(recurrence.chain - {recurrence.source}, key=lambda sym: sym.time):
            assert isinstance(sym.op, ops.Project)
            branch = sym.op.source.op
            a, b = (known.get(x.results[sym.op.position], as_sym(True)) for x in branch.blocks)
            known[sym] = choose(self.frame.operand(branch.inputs[0]), a, b)
        return known[recurrence.result]

    def _check_size(self, terms: Sym) -> None:
        """See that a sum of Python ints fits 64 bits: on entry if possible."""
        frame, guards = self.frame, self.frame.guards
        bound: Affine | None = Affine()
        for term in self.recurrence.terms:
            size = guards.magnitude(term)
            bound = bound and size and bound + size
        if bound and bound.constant is not None and bound.constant < 2**16:
            bound = Affine(2**56)  # No loop runs for long enough to add up more.
        else:
            for loop in self.loop, *self.recurrence.loops:
                size = (
                    guards.magnitude(loop.op.blocks[0].inputs[0])
                    if isinstance(loop.op, ops.For)
                    else None
                )
                bound = bound and size and bound * (size * 2 + 1)
        start = guards.magnitude(self.loop.op.inputs[3 + self._position()])
        if self.init in frame.neutral:
            start = Affine()
        if bound and guards.require_small(bound + (start or 0)) and start:
            return
        sizes = frame.spread(frame.where_active(abs(ops.cast(terms, f64)), 0.0), [self.axis])
        first = abs(ops.cast(self.init, f64))
        if frame.coordinates is None:
            rough = ops.reduce(ops.Sum, sizes, self.axis, keepdims=True) + frame.lift(first)
        else:
            rough = ops.reduce(ops.Sum, sizes) + first
        frame.flush_checks()
        frame.retries.on_overflow(anywhere(rough > ROUGHLY_LARGEST))

    def _position(self) -> int:
        return self.frame.nest.recurrences[self.loop].index(self.recurrence)


def _final(values: Sym) -> Sym:
    return values[..., -1] if values.ndim > 1 else values[-1]
