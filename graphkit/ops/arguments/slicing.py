"""Arithmetic on Python's slices, which clip: the length of one, and one inside another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit.ir import Shape, Sym
from graphkit.ir.trees import leaves
from graphkit.ops.scalars import scalar_max, scalar_min

WHOLE = slice(None)


def is_whole(entry: Any) -> bool:
    return type(entry) is slice and all(bound is None for bound in leaves(entry))


def is_static(entry: Any) -> bool:
    return not any(isinstance(bound, Sym) for bound in leaves(entry))


def length(entry: slice, size: Sym) -> Any:
    """Emit the length of a static slice of an axis whose size is dynamic."""
    start, stop, step = entry.start, entry.stop, entry.step or 1
    if step < 0:  # It is as long as its mirror image.
        start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
    span = size if stop is None else size + stop if stop < 0 else scalar_min(size, stop)
    if start:
        span = span - (start if start > 0 else scalar_max(size + start, 0))
    if start or (stop or 0) < 0:
        span = scalar_max(span, 0)
    return span if abs(step) == 1 else (span + (abs(step) - 1)) // abs(step)


def compose(shape: Shape, inner: Sequence[Any], outer: Sequence[Any]) -> tuple[Any, ...] | None:
    """One basic index that means `[inner][outer]` for every array of `shape`, if there is one."""
    sizes, entries = iter(shape), list(outer)[::-1]
    composed: list[Any] = []
    for first in inner:
        size = 1 if first is None else next(sizes)
        if first is not None and not isinstance(first, slice):
            composed.append(first)
            continue
        while (second := entries.pop()) is None:
            composed.append(None)
        if first is not None:
            composed.append(_compose_axis(first, second, size))
            if composed[-1] is None:
                return None
        elif is_whole(second):
            composed.append(None)
        elif type(second) is not int:  # An int, which is in bounds, takes the new axis away.
            return None
    return (*composed, *entries)


def _compose_axis(first: slice, second: Any, size: int | None) -> Any:
    if is_whole(first) or is_whole(second):
        return second if is_whole(first) else first
    if not is_static((first, second)):
        return None
    if size is None:
        return _compose_forward(first, second)
    picked = range(size)[first][second]
    if isinstance(picked, int):
        return picked
    if not picked:
        return slice(0, 0)
    stop = picked[-1] + (1 if picked.step > 0 else -1)
    return slice(
        picked.start, None if stop < 0 else stop, None if picked.step == 1 else picked.step
    )


def _compose_forward(first: slice, second: int | slice) -> int | slice | None:
    """For an unknown size, where both start from the front and go forwards."""
    start, stop, step = first.start or 0, first.stop, first.step or 1
    if start < 0 or step < 0:
        return None
    if isinstance(second, int):
        return start + second * step if second >= 0 and stop is None else None
    skip, end, stride = second.start or 0, second.stop, (second.step or 1) * step
    if skip < 0 or stride < 0:
        return None
    if end is not None:
        if (stop is not None and (stop < 0) != (end < 0)) or (end < 0 and step > 1):
            return None  # Which of the two comes first depends on the size.
        if end < 0:
            stop = (stop or 0) + end
        else:
            stop = start + end * step if stop is None else min(stop, start + end * step)
    return slice(start + skip * step, stop, None if stride == 1 else stride)
