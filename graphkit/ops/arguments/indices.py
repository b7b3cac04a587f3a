"""The shape that an index gives, and the errors that it is certain to raise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit.ir import (
    Array,
    Shape,
    Sym,
    VerificationError,
)
from graphkit.ops.elementwise import broadcast


def index_error(message: str) -> VerificationError:
    return VerificationError.of(IndexError(message))


def check_position(entry: Any, size: int | None, axis: int) -> None:
    if type(entry) is not int and not isinstance(entry, Sym):
        raise index_error(f"{entry!r} is not a valid index")
    if type(entry) is int and size is not None and not -size <= entry < size:
        raise index_error(f"index {entry} is out of bounds for axis {axis} with size {size}")


def slice_length(entry: slice, size: int | None) -> int | None:
    bounds = entry.start, entry.stop, entry.step
    if not all(bound is None or isinstance(bound, int | Sym) for bound in bounds):
        raise VerificationError.of(TypeError("slice indices must be integers or None"))
    if type(entry.step) is int and not entry.step:
        raise VerificationError.of(ValueError("slice step cannot be zero"))
    if size is None or any(isinstance(bound, Sym) for bound in bounds):
        return None
    return len(range(*entry.indices(size)))


def is_advanced(entry: Any) -> bool:
    return isinstance(entry, Sym) and (isinstance(entry.type, Array) or entry.dtype == bool)


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is ...:
        return 0
    return entry.ndim if isinstance(entry, Sym) and entry.dtype == bool else 1


def spare_axes(rank: int, index: Sequence[Any]) -> int:
    if sum(entry is ... for entry in index) > 1:
        raise index_error("an index can only have a single ellipsis ('...')")
    spare = rank - sum(map(_axes_taken, index))
    if spare < 0:
        raise index_error(f"too many indices for an array of {rank} dimensions")
    return spare


def indexed_shape(shape: Shape, index: Sequence[Any]) -> Shape:
    """The shape of `array[index]`, for basic and advanced indices."""
    spare, advanced = spare_axes(len(shape), index), any(map(is_advanced, index))
    result: list[int | None] = []
    picked: dict[int, Shape] = {}
    axis = first = 0
    for position, entry in enumerate(index):
        taken = spare if entry is ... else _axes_taken(entry)
        if entry is None:
            result.append(1)
        elif entry is ...:
            result += shape[axis : axis + taken]
        elif isinstance(entry, slice):
            result.append(slice_length(entry, shape[axis]))
        else:
            first = first if picked else len(result)
            picked[position] = _picked_shape(entry, shape[axis : axis + taken], axis)
        axis += taken
    result += shape[axis:]
    if advanced:
        adjacent = max(picked) - min(picked) < len(picked)
        at = first if adjacent else 0
        result[at:at] = broadcast(picked.values(), IndexError)
    return tuple(result)


def _picked_shape(entry: Any, sizes: Shape, axis: int) -> Shape:
    if not isinstance(entry, Sym):
        check_position(entry, sizes[0], axis)
        return ()
    own = entry.numeric
    if own.kind not in "biu":
        raise index_error("only integers, slices and integer or boolean arrays are valid indices")
    if own.kind != "b":
        return own.shape
    if any(None not in pair and pair[0] not in (0, pair[1]) for pair in zip(own.shape, sizes)):
        raise index_error(f"a boolean index of shape {own.shape} does not match {sizes}")
    return (None,)
