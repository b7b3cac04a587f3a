"""How long statements take, in nanoseconds, as polynomials in their sizes and trip counts.

A time has one atom for each dynamic size or trip count, so two times for the same code can be
compared term by term. Where that does not tell, `expected` puts them in terms of what is known
when the code starts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from graphkit import Array, Induction, Program, Sym, Work, analyze, index, ops
from graphkit.analyzers.cost import UNKNOWN, work
from graphkit.analyzers.loops.access_patterns import AccessPatternAnalyzer, AccessPatterns
from graphkit.analyzers.loops.affine import Affine, Polynomial
from graphkit.analyzers.loops.counted import trip_count
from graphkit.kit import aligned_operands, elements_of, inductions_of

# A range with both ends from data is a sparse row, or a window that is cut at the edges.
_SHORT_RANGE = 12
_THREADED_PRODUCT = 500_000  # In operations.


class Time(Polynomial[float]):
    """In nanoseconds."""

    __slots__ = ()


Override: TypeAlias = Callable[[Sym], Time | None]


class Target(NamedTuple):
    """What things take on one target, in nanoseconds. From `arithmetic` on, they price `Work`."""

    statement: float
    """A statement on scalars."""
    counting: float
    """One on Python's ints, such as indices, or a turn of a loop."""
    call: float
    """Starting a statement on arrays."""
    arithmetic: float
    function: float
    gather: float
    product: float
    python: float
    sort: float
    row: float


NUMPY = Target(70, 50, 800, 0.7, 8, 4, 0.02, 140, 4, 25)
NATIVE = Target(0.025, 0.005, 1, 0.025, 0.5, 0.2, 0.05, 0.025, 20, 0)
"""With vector registers and threads, which most loops that could be vectorized get."""
TILED = NUMPY._replace(call=19_000, arithmetic=0.35, function=5.4, gather=2.3, row=10)
"""NumPy on tiles that stay in cache and share the threads, for elements of eight bytes."""
TILING_START = 130_000
"""Nanoseconds to cut the tiles and hand them out."""


def is_bulk(sym: Sym) -> bool:
    """Whether a statement goes over the elements of an array."""
    op = sym.op
    if op.blocks or isinstance(op, ops.View | ops.ShapeCast | ops.Project):
        return False
    whole = (memory for memory, indices, _ in elements_of(op) if not indices)
    return any(isinstance(x.type, Array) and x.ndim for x in (sym, *whole))


def additions(sym: Sym) -> int:
    """What one element of a statement takes in NumPy, in additions."""
    kind = work(sym, lambda array, axis: 1).kind
    return max(round(getattr(NUMPY, kind) / NUMPY.arithmetic), 1)


def wakes_blas(program: Program) -> bool:
    """Whether it has a matrix product for which BLAS starts threads of its own."""
    arrays = (x for x, op in program.walk() if isinstance(x.type, Array) and not op.blocks)
    works = (work(x, lambda array, axis: array.numeric.shape[axis] or UNKNOWN) for x in arrays)
    return any(x.kind == "product" and x.operations >= _THREADED_PRODUCT for x in works)


def guess(time: Time) -> float:
    """The time if each dynamic size is of a middling value."""
    return sum(n * UNKNOWN ** len(product) for product, n in time.terms.items())


class Timing:
    """The times of a program's statements. In a pass, ask for `self.analysis(Timing)`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._works: dict[Sym, Work] = {}
        self._trips: dict[Sym, Time] = {}

    @functools.cached_property
    def patterns(self) -> AccessPatterns:
        return analyze(self._program, AccessPatternAnalyzer)  # type: ignore[no-any-return]

    def time(self, sym: Sym, target: Target, inner: Override | None = None) -> Time:
        """One run of a statement. `inner` gives the time of each one in it, where that differs."""

        def each(x: Sym) -> Time:
            found = inner(x) if inner else None
            return self.time(x, target, inner) if found is None else found

        op = sym.op
        if op.blocks:
            total = sum((each(x) for block in op.blocks for x in block.symbols), Time())
            if any(map(op.repeats, op.blocks)):
                return self.trips(sym) * (total + target.counting)
            return total * (1 / len(op.blocks)) if op.exclusive else total
        if is_bulk(sym):
            return self.elements(sym, target) + target.call
        if sym.type.mutable and not isinstance(op, ops.Invoke):
            return Time(3 * target.statement)  # A view.
        if self._work(sym)[::2] == (0, 0):
            return Time()
        start = target.counting if sym.type is index else target.statement
        return self.elements(sym, target) + (start - target.arithmetic)

    def elements(self, sym: Sym, target: Target) -> Time:
        """What a statement spends on its elements. Moving one counts as an operation."""
        operations, kind, moved, rows = self._work(sym)
        count = operations if operations != 0 else moved * (1 / 16) if is_bulk(sym) else 1
        time: Time = Time(getattr(target, kind)) * count
        return time + rows * target.row if rows else time

    def _work(self, sym: Sym) -> Work:
        if sym not in self._works:
            self._works[sym] = work(sym, self._length, _largest)
        return self._works[sym]

    def _length(self, array: Sym, axis: int) -> Time | int:
        static = array.numeric.shape[axis]
        return Time.of(array, "size", axis) if static is None else static

    def trips(self, loop: Sym) -> Time:
        """How often a loop's body runs, on average."""
        if not (inductions := _inductions(loop)):
            return Time(UNKNOWN)
        if loop not in self._trips:
            counts = [trip_count(induction) for induction in inductions]
            count: float | None = None if None in counts else math.prod(n or 0 for n in counts)
            if count is None and (mean := self._mean_trips(loop, lambda sym: False)) is not None:
                count = max(mean.constant or 0, 0)
            self._trips[loop] = Time.of(loop, "trips") if count is None else Time(min(count, 2**64))
        return self._trips[loop]

    def expected(self, time: Time, is_known: Callable[[Sym], bool]) -> Time:
        """A time in terms of the symbols that are known, with a guess for all else."""
        values = {}
        for atom in time.atoms:
            if atom.kind == "trips":
                found = self._mean_trips(atom.sym, is_known)
            else:
                found = self._mean_size(atom.sym, atom.axis, is_known)
            is_short = atom.kind == "trips" and self._has_ends_from_data(atom.sym)
            values[atom] = Time(_SHORT_RANGE if is_short else UNKNOWN) if found is None else found
        return time.substitute(values)

    def _has_ends_from_data(self, loop: Sym) -> bool:
        def is_data(bound: Sym | int) -> bool:
            made = (x.sym.op for x in self.patterns.affine(bound).atoms if x.kind == "value")
            return any(op.elements() or isinstance(op, ops.Extremum) for op in made)

        return all(is_data(x.start) and is_data(x.stop) for x in _inductions(loop))

    def _mean_trips(self, loop: Sym, is_known: Callable[[Sym], bool]) -> Time | None:
        total = Time(1)
        for induction in _inductions(loop):
            start, stop, step = map(self.patterns.affine, induction[1:])
            if not step.constant:
                atoms = (atom for bound in (start, stop, step) for atom in bound.atoms)
                is_rising = all(n > 0 for n in step.terms.values()) and step != 0
                is_alone = len(_inductions(loop)) == 1
                is_counted = is_alone and is_rising and all(is_known(x.sym) for x in atoms)
                return Time.of(loop, "trips") if is_counted else None
            if (span := self._mean(stop - start, is_known)) is None:
                return None
            total *= span * (1 / step.constant)
        return total

    def _mean(self, value: Affine, is_known: Callable[[Sym], bool]) -> Time | None:
        """With each iterator in the middle of its range, and each slice as long as it was cut."""
        patterns, means = self.patterns, {}
        for atom in (x for x in value.atoms if not is_known(x.sym)):
            loop = patterns.iterators.get(atom.sym)
            if atom.kind == "size" and atom.sym in patterns.views:
                mean = self._mean(patterns.views[atom.sym].spans[atom.axis][1], is_known)
            elif loop is not None:
                (own,) = (x for x in _inductions(loop) if x.iterator is atom.sym)
                ends = patterns.affine(own.start) + patterns.affine(own.stop)
                mean = (both := self._mean(ends, is_known)) and both * 0.5
            elif atom.kind == "size" and (like := _as_long(atom.sym, atom.axis)) is not None:
                mean = self._mean_size(*like, is_known)
            else:
                mean = None
            if mean is None:
                return None
            means[atom] = mean
        return Time(value.terms).substitute(means)

    def _mean_size(self, array: Sym, axis: int, is_known: Callable[[Sym], bool]) -> Time | None:
        found = self._mean(self.patterns.size(array, axis), is_known)
        return Time.of(array, "size", axis) if found is None and is_known(array) else found


def _as_long(array: Sym, axis: int) -> tuple[Sym, int] | None:
    """The axis of an operand that a computed array, or a slice, is about as long as."""
    op = array.op
    if isinstance(op, ops.Subscript):
        return op.array, op.origin(axis)[1]
    back = axis - array.ndim
    for x in aligned_operands(op) or ():
        if x.ndim >= -back and x.numeric.shape[back] is None:
            return x, x.ndim + back
    return None


def _inductions(loop: Sym) -> list[Induction]:
    return [x for block in loop.op.blocks for x in inductions_of(loop.op, block)]


def _largest(sizes: Sequence[Time | int]) -> Time | int:
    return max(sizes, key=lambda size: guess(Time() + size))
