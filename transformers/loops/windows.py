"""Views as arithmetic on indices: where in an array each element of a view of it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphkit import ops
from graphkit.ir import DType, Scalar, Sym, as_sym, constant, emit, f64, index, pyfloat
from graphkit.ops.loop_level import Extent, Get, Position, Set, SliceBound

Size: TypeAlias = Any  # An int, or a symbol of type `index`.
_FEW = 64


class Axis(NamedTuple):
    """An index of the array: `offset`, plus `step` times the index of the view at `source`."""

    offset: Size
    step: int = 0
    source: int | None = None


class Window(NamedTuple):
    """A view of `array` whose axes have these `sizes`. Its methods emit what they need."""

    array: Sym
    sizes: tuple[Size, ...]
    axes: tuple[Axis, ...]

    @staticmethod
    def whole(array: Sym) -> Window:
        made = array.op
        sizes = map(as_size, made.shape) if isinstance(made, ops.Creation) else array.shape
        return Window(array, tuple(sizes), tuple(Axis(0, 1, at) for at in range(array.ndim)))

    def get(self, at: Sequence[Size]) -> Sym:
        return emit(Get(self.array, self._locate(at)))

    def set(self, at: Sequence[Size], value: Any) -> Sym:
        return emit(Set(self.array, self._locate(at), value))

    def _locate(self, at: Sequence[Size]) -> tuple[Size, ...]:
        return tuple(
            offset if source is None else advanced(offset, step, at[source])
            for offset, step, source in self.axes
        )

    def transposed(self, order: Sequence[int]) -> Window:
        inner = [Axis(0, 1, order.index(axis)) for axis in range(len(order))]
        return self._composed([self.sizes[axis] for axis in order], inner)

    def subscripted(self, entries: Sequence[Any]) -> Window:
        """Basic indexing. The steps of slices must be static."""
        sizes: list[Size] = []
        inner: list[Axis] = []
        for entry in entries:
            if entry is None:
                sizes.append(1)
            elif isinstance(entry, slice):
                start, step, length = _sliced(entry, self.sizes[len(inner)])
                inner.append(Axis(start, step, len(sizes)))
                sizes.append(length)
            else:
                inner.append(Axis(position(entry, self.sizes[len(inner)])))
        return self._composed(sizes, inner)

    def _composed(self, sizes: Sequence[Size], inner: Sequence[Axis]) -> Window:
        def compose(outer: Axis) -> Axis:
            if outer.source is None:
                return outer
            offset, step, source = inner[outer.source]
            return Axis(advanced(outer.offset, outer.step, offset), outer.step * step, source)

        return Window(self.array, tuple(sizes), tuple(map(compose, self.axes)))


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


def advanced(offset: Size, step: int, count: Size) -> Size:
    """`offset + step * count`, with no statement for what changes nothing."""
    distance = count if step == 1 else count * step
    return (
        distance
        if is_static(offset, 0)
        else offset
        if is_static(distance, 0)
        else distance + offset
    )


def position(entry: Any, size: Size) -> Size:
    """An index that may be negative or out of range, as one that is neither."""
    known = constant(entry)
    if known is not None and isinstance(size, int) and -size <= int(known) < size:
        return int(known) % size
    return emit(Position(entry, size))


def stored(value: Sym, element: Scalar) -> Sym:
    """A scalar as `array[i] = value` converts it: into a signed integer, it has to fit."""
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
            return given if is_low_end else size + given
        return emit(SliceBound(given, size, step < 0))

    if step > 0:
        first = bound(start, 0, True)
        span = advanced(bound(stop, size, False), -1, first)
    else:
        first = bound(start, size - 1, False)
        span = advanced(first, -1, bound(stop, -1, True))
    length = span if abs(step) == 1 else (span - 1) // abs(step) + 1
    return first, step, ops.scalar_max(length, 0)
