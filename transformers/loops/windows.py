"""Reaching the elements of arrays and views, with the checks and conversions that NumPy makes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from graphkit import DType, Scalar, Sym, as_sym, constant, emit, f64, index, ops, pycomplex, pyfloat
from graphkit.analyzers.loops.addressing import Cut, Region
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.guards import evaluate, plus, times
from graphkit.kit import Extent, Get, Position, Set, SliceBound

Size: TypeAlias = Any  # An int, or a symbol of type `index`.
_FEW = 64


class Addressed(Region):
    """A region whose atoms are new symbols, so that its elements can be loaded and stored."""

    @classmethod
    def of(cls, array: Sym) -> Addressed:
        made = array.op
        sizes = map(as_size, made.shape) if isinstance(made, ops.Creation) else array.shape
        return cls.whole(array, [*map(_affine, sizes)])

    @property
    def sizes(self) -> tuple[Size, ...]:
        return tuple(evaluate(length, lambda atom: atom.sym) for _, length in self.spans)

    def get(self, at: Sequence[Size]) -> Sym:
        return emit(Get(self.array, self._locate(at)))

    def set(self, at: Sequence[Size], value: Any) -> Sym:
        return emit(Set(self.array, self._locate(at), value))

    def diagonal(self, offset: int, view: Sym) -> Addressed:
        """Of the last two axes."""
        *stack, (row, _), (column, _) = self.spans
        along = Affine.of(view, "span", len(stack))
        places = {row: along - min(offset, 0), column: along + max(offset, 0)}
        rows, columns = self.sizes[-2:]
        length = _least(rows + min(offset, 0), columns - max(offset, 0))
        length = -_least(-length, 0) if offset else length
        indices = tuple(at.substitute(places) for at in self.indices)
        return replace(self, indices=indices, spans=(*stack, (along.atoms[0], _affine(length))))

    def split(self, shape: Sequence[int | None], view: Sym) -> Addressed | None:
        """The same in another shape, if each axis only turns into several. None keeps a size."""
        spans = [(Affine.of(view, "span", axis).atoms[0], n) for axis, n in enumerate(shape)]
        wanted = [span for span in spans if span[1] != 1]
        places: dict[Atom, Affine] = {}
        lengths: dict[Atom, Affine] = {}
        for old, length in self.spans:
            places[old], left = Affine(), length.constant
            if left is None and wanted and wanted[0][1] is None:
                new, _ = wanted.pop(0)
                places[old], lengths[new], left = Affine({(new,): 1}), length, 1
            while left and left > 1 and wanted and (n := wanted[0][1]) and left % n == 0:
                left //= n
                places[old] += Affine({(wanted.pop(0)[0],): left})
            if left != 1:
                return None
        if wanted:
            return None
        indices = tuple(at.substitute(places) for at in self.indices)
        found = tuple((new, lengths[new] if n is None else Affine(n)) for new, n in spans)
        return replace(self, indices=indices, spans=found)

    def _locate(self, at: Sequence[Size]) -> tuple[Size, ...]:
        places = {atom: place for (atom, _), place in zip(self.spans, at)}
        return tuple(evaluate(x, lambda atom: places.get(atom, atom.sym)) for x in self.indices)


def clamped(entry: Any, _: Atom, length: Affine) -> Cut:
    """What an entry with a static step takes. It emits the wrapping and clamping that needs."""
    size = evaluate(length, lambda atom: atom.sym)
    if not isinstance(entry, slice):
        return Cut(_affine(position(entry, size)))
    start, step, count = _sliced(entry, size)
    return Cut(_affine(start), _affine(count), step)


def _least(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else ops.scalar_min(a, b)


def _affine(size: Size) -> Affine:
    return Affine.of(size) if isinstance(size, Sym) else Affine(size)


def as_size(value: Any) -> Size:
    known = constant(value)
    return ops.cast(value, index) if known is None else int(known)


def is_checked(at: Size) -> bool:
    """Whether an index comes from a check, which would be dropped if nothing used the index."""
    return isinstance(at, Sym) and isinstance(at.op, Position)


def is_safe_shape(shape: Sequence[Size]) -> bool:
    """Whether a shape cannot be an error: it is static, or close to that of an existing array."""
    dynamic = [size.op for size in shape if isinstance(size, Sym)]
    if all(isinstance(op, Extent) for op in dynamic):
        return True
    if not all(isinstance(op, ops.Dim) for op in dynamic) or len(set(dynamic)) < len(dynamic):
        return False
    static = math.prod(size for size in shape if not isinstance(size, Sym))
    return len({op.inputs[0] for op in dynamic}) == 1 and static <= _FEW


def checked_shape(shape: Sequence[Size], dtype: DType) -> list[Size]:
    """Sizes that carry the errors of making an array, since the array itself may be removed."""
    operands = [*map(as_sym, shape)]
    return [
        emit(Extent(operands, dtype, axis)) if isinstance(size, Sym) else size
        for axis, size in enumerate(shape)
    ]


def is_static(size: Size, value: int) -> bool:
    return isinstance(size, int) and size == value


def position(entry: Any, size: Size) -> Size:
    """An index that may be negative or out of range, as one that is neither."""
    known = constant(entry)
    if known is not None and isinstance(size, int) and -size <= int(known) < size:
        return int(known) % size
    return emit(Position(entry, size))


def stored(value: Sym, element: Scalar) -> Sym:
    """A scalar as `array[i] = value` converts it: into a signed integer, it has to fit."""
    if value.type is pycomplex and element.kind not in "cb":
        emit(ops.Check(False, "a complex number cannot be stored in a real array", TypeError))
        value = value.real
    if (
        element.kind == "i"
        and value.numeric.kind != "c"
        and not np.can_cast(value.dtype, element.dtype)
    ):
        value = ops.cast(value, index)
    return ops.cast(value, element)


def filled(value: Any, element: Scalar) -> Sym:
    """A scalar as `np.full` converts it: a float as `astype` does, even one of Python's."""
    value = ops.as_scalar(value)
    return ops.cast(ops.cast(value, f64) if value.type is pyfloat else value, element)


def _sliced(entry: slice, size: Size) -> tuple[Size, int, Size]:
    """The first position, the step and the length of a slice."""
    start, stop, step = (
        x if x is None else as_size(x) for x in (entry.start, entry.stop, entry.step)
    )
    if not any(isinstance(x, Sym) for x in (start, stop, size)):
        taken = range(*slice(start, stop, step).indices(size))
        return taken.start, taken.step, len(taken)
    step = step or 1
    if start is None and stop is None and step == 1:
        return 0, 1, size

    def bound(given: Size, default: Size, is_low_end: bool) -> Size:
        # A constant that is past the other end needs no clamping: the slice is then empty.
        if given is None:
            return default
        if isinstance(given, int) and abs(given) < 2**31 and (given >= 0) == is_low_end:
            return given if is_low_end else plus(size, given)
        return emit(SliceBound(given, size, step < 0))

    if step > 0:
        first = bound(start, 0, True)
        span = plus(bound(stop, size, False), times(-1, first))
    else:
        first = bound(start, size - 1, False)
        span = plus(first, times(-1, bound(stop, -1, True)))
    length = span if abs(step) == 1 else (span - 1) // abs(step) + 1
    return first, step, ops.scalar_max(length, 0)
