"""Stores, for all lanes at once: through a view where each lane has an element, or scattered."""

from __future__ import annotations

import numpy as np

from graphkit import Array, Sym, constant, emit, index, ops
from graphkit.analyzers.loops.access_patterns import Access
from graphkit.kit import overlap
from graphkit.ops import ScatterEach, Writeable
from graphkit.transformers.tiling.masks import assign_where, is_visible
from graphkit.transformers.vectorize.accumulation import reduce_lanes
from graphkit.transformers.vectorize.arithmetic import check_fits, convert
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import WHOLE, varies
from graphkit.transformers.vectorize.memory import Line, Place, only_axes
from graphkit.transformers.vectorize.updates import Update


def stored(frame: Frame, value: Sym, old: Sym, array: Sym) -> Sym:
    """A lifted value as the dtype of the array that it is stored in."""
    source, target = old.numeric.element, array.numeric.element
    if isinstance(old.type, Array) or np.can_cast(source.dtype, target.dtype):
        return ops.cast(value, target.dtype)
    known = constant(value)
    if known is not None and target.kind in "iu" and source.kind != "c" and 0 <= known < 128:
        return ops.cast(value, target.dtype)
    if value.type is not index:  # That may be too long for an array.
        value = frame.array(value, max(value.ndim - frame.rank, 0))
    if target.kind == "i" and not source.weak and source.kind != "c":  # Only unsigned ones wrap.
        check_fits(frame, value, target)
    return convert(frame, value, source, target)


def write(frame: Frame, access: Access, value: Sym) -> None:
    """Store a lifted value in each lane that counts. Where lanes collide, the last wins."""
    place, update = Place(frame, access), frame.conflicts.updates.get(access.sym)
    frame.flush_overflows()
    mask = None if frame.mask is None else frame.lift(frame.mask, 0, place.items)
    frame.before_write(frame.nest.program.aliases.roots(access.array))
    in_order = update is not None and frame.conflicts.keeps_order(update)
    if in_order:
        value = frame.spread(frame.array(value, place.items))
    elif update is not None:
        value, mask = _totals(place, update, value, mask)
    if update is None and mask is None and _is_rows(place):
        frame.flush_checks()
        view, index = place.part(place.entries, [], _present(place)[1:])
        view[index] = ops.copy(value) if frame.shown_by(value) else value
    elif in_order or not _is_view(place, mask, _absent(place)):
        frame.flush_checks()
        indices = tuple(map(place.indices, place.entries))
        emit(ScatterEach(place.array, indices, value, mask, update and update.ufunc))
    else:
        _through_view(place, update, value, mask)


def _absent(place: Place) -> list[int]:
    """The axes of the lanes along which they all store to the same element."""
    moving = place.axes_of(place.entries)
    return [k for k in range(place.frame.rank) if k not in moving]


def _present(place: Place) -> list[int]:
    absent = _absent(place)
    return [k for k in range(len(place.sizes)) if k not in absent]


def _totals(place: Place, update: Update, value: Sym, mask: Sym | None) -> tuple[Sym, Sym | None]:
    """Combine first what the lanes that share an element would add to it."""
    frame, absent = place.frame, _absent(place)
    if absent:
        value = reduce_lanes(frame, update.ufunc, frame.array(value, place.items), absent)
        value = place.padded(value, _present(place)) if value.ndim else value
    if mask is not None and any(varies(mask, k) for k in absent):
        mask = ops.reduce(ops.AnyTrue, mask, tuple(absent), keepdims=True)
    return value, mask


def _through_view(place: Place, update: Update | None, value: Sym, mask: Sym | None) -> None:
    frame, access, aliases = place.frame, place.access, place.frame.nest.program.aliases
    moving, present = place.axes_of(place.entries), _present(place)
    view = place.view(place.entries, moving, dict(enumerate(place.sizes)))
    if view.ndim < len(present):
        view = view[tuple(WHOLE if k in moving else None for k in present)]
    value, mask = only_axes(value, present), only_axes(mask, present)
    is_shared = is_visible(aliases, access.array)
    if update is not None and is_shared and update.read.sym.scope is not access.sym.scope:
        mask &= value > view if update.ufunc is np.maximum else value < view  # `if x > top[k]:`
    elif update is not None:
        value = update.ufunc(view, value)
    if overlap(frame.shown_by(value) or frozenset(), aliases.roots(access.array)):
        value = ops.copy(value)  # NumPy misses the overlap of vectors whose strides differ.
    if mask is None:
        ops.assign(view, value)
        return
    if access.array not in frame.nest.defined:  # It may be that no lane writes.
        frame.guards.tests[Writeable, access.array] = None
    assign_where(view, value, mask, is_shared)


def _is_rows(place: Place) -> bool:
    """Whether arrays of indices say which row a lane stores to, and the rest of it is a slice."""
    arrays = [entry for entry in place.entries if isinstance(entry, Sym)]
    lines = [entry.steps for entry in place.entries if isinstance(entry, Line) and entry.steps]
    is_sliced = all(len(steps) == 1 and all(map(constant, steps.values())) for steps in lines)
    others = sorted(axis for steps in lines for axis in steps)
    has_all = place.axes_of(arrays) == [0] and others == [*range(1, len(place.sizes))]
    return bool(lines) and is_sliced and has_all


def _is_view(place: Place, mask: Sym | None, absent: list[int]) -> bool:
    """Whether the lanes that a store is left with have an element each, in a view."""
    entries, frame = place.entries, place.frame
    if any(isinstance(entry, Sym) for entry in entries) or any(varies(mask, k) for k in absent):
        return False
    if mask is not None and place.unchecked:
        return False
    alone = [k for x in entries for k, n in x.steps.items() if len(x.steps) == 1 and constant(n)]
    doubtful = set(place.axes_of(entries)) - set(alone)
    loops = {
        frame.nest.patterns.iterators[x.sym]
        for x, at in frame.axes.items()
        if at.position in doubtful
    }
    return not doubtful or (mask is None and not frame.conflicts.collides(place.access, loops))
