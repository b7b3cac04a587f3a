"""Where an access is for all lanes at once, and loading from there.

An index that moves in a straight line along the lanes, and that the guard keeps in bounds, becomes
part of a view. Any other becomes an array of indices, which wraps and raises as Python's do.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphkit import Refusal, Sym, constant, dim, emit, ops
from graphkit.analyzers.loops.access_patterns import Access
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.guards import evaluate, plus, times
from graphkit.ops import Strided
from graphkit.transformers.vectorize.frame import Axis, Frame
from graphkit.transformers.vectorize.lifted import WHOLE, along, negation, varies


class Line(NamedTuple):
    """The index `start + Σ steps[k] * p[k]`, at place `p` in the lanes and spans."""

    start: Any
    steps: dict[int, Any]


class Place:
    """Where an access is in the new array: a `Line` or an array of indices for each axis."""

    def __init__(self, frame: Frame, access: Access) -> None:
        frame.guards.require_whole(access)
        self.frame, self.access = frame, access
        self.array, picks = frame.locate(access.array)
        self.items = len(access.spans)
        lengths = [frame.evaluate(length) for _, length in access.spans]
        if any(isinstance(length, Sym) and length.ndim for length in lengths):
            raise Refusal(f"the length of {access} differs between iterations")
        self.sizes = (*frame.sizes, *lengths)
        self.axes = frame.axes | {
            x: Axis(frame.rank + k, 0, 1) for k, (x, _) in enumerate(access.spans)
        }
        self.unchecked: set[int] = set()
        """The axes whose index may be out of bounds in a lane that does not count."""
        # An array that the nest makes has a part for each lane.
        own = self.array.ndim - access.array.ndim
        self.entries: list[Any] = [
            Line(0, {k: 1} if varies(self.array, k) else {}) for k in range(own)
        ]
        for k, pick in enumerate(picks or ()):
            is_listed = isinstance(pick, Sym)
            self.entries[k] = frame.lift(pick, 0, self.items) if is_listed else Line(pick, {})
        for axis in range(access.array.ndim):
            self.entries.append(self._entry(axis))

    def _entry(self, axis: int) -> Line | Sym:
        frame, at = self.frame, self.access.indices[axis]
        line = self._line(at)
        if line is not None and not line.steps and frame.mask is None:
            return line
        size = frame.nest.patterns.size(self.access.array, axis)
        if line is not None and self.access.signs[axis] < 0:
            line = self._line(at := at + size)
        if line is not None and self._in_bounds(at, size):
            return line
        self.unchecked.add(len(self.entries))
        indices = evaluate(self.access.indices[axis], self._atom)
        return indices if isinstance(indices, Sym) and indices.ndim else Line(indices, {})

    def _line(self, at: Affine) -> Line | None:
        frame = self.frame
        for atom, axis in reversed(self.axes.items()):
            if axis.shift is not None:
                at = at.substitute({atom: axis.shift + Affine({(atom,): 1})})
        if any(getattr(frame.atom(x), "ndim", 0) for x in at.atoms if x not in self.axes):
            return None
        start: Any = 0
        steps: dict[int, Any] = {}
        for atom in [atom for atom in at.atoms if atom in self.axes]:
            factor, at = at.split(atom)
            if any(x in self.axes for x in factor.atoms):
                return None
            scale, axis = frame.evaluate(factor), self.axes[atom]
            start = plus(start, times(scale, axis.start))
            steps[axis.position] = plus(steps.get(axis.position, 0), times(scale, axis.step))
        return Line(
            plus(start, frame.evaluate(at)), {k: n for k, n in steps.items() if constant(n) != 0}
        )

    def _in_bounds(self, at: Affine, size: Affine) -> bool:
        guards, claims = self.frame.guards, (at, size - 1 - at)
        spans = [length for atom, length in self.access.spans if atom in at.atoms]
        is_plain = list(at.terms.values()) == [1] and at.degree == 1
        if is_plain and spans:
            return True  # The access's own conditions say so.
        if self.frame.positional and not is_plain:
            # A guard would fail whenever the branch is what keeps the index in bounds.
            return all(guards.is_certain(claim, self.access) for claim in claims)
        return guards.require(*claims, region=self.access)

    def _atom(self, atom: Atom) -> Any:
        if atom.kind != "span":
            return self.frame.atom(atom, self.items)
        position = self.axes[atom].position
        return along(position, len(self.sizes), 0, 1, self.sizes[position])

    def indices(self, entry: Line | Sym) -> Any:
        if not isinstance(entry, Line):
            return entry
        total = entry.start
        for k, step in entry.steps.items():
            total = plus(total, times(step, along(k, len(self.sizes), 0, 1, self.sizes[k])))
        return total

    def axes_of(self, entries: list[Any]) -> list[int]:
        """The axes of the lanes and spans along which any of these indices moves."""
        return [
            k
            for k in range(len(self.sizes))
            if any(k in x.steps if isinstance(x, Line) else varies(x, k) for x in entries)
        ]

    def make_safe(self) -> None:
        """Raise for a bad index in a lane that counts, and replace it by 0 in the others."""
        frame = self.frame
        for axis in sorted(self.unchecked):
            old_axis = axis - self.array.ndim + self.access.array.ndim
            if not frame.guards.require(frame.nest.patterns.size(self.access.array, old_axis) - 1):
                raise Refusal(f"{self.access} may be empty")
            at, size = self.indices(self.entries[axis]), dim(self.array, axis)
            valid = (at >= -size) & (at < size)
            wrong = negation(valid) if isinstance(valid, Sym) else not valid
            frame.fail_if(wrong, IndexError, f"an index is out of bounds for axis {old_axis}")
            is_line = isinstance(self.entries[axis], Line)
            self.entries[axis] = Line(at * valid, {}) if is_line else at * valid

    def view(self, entries: list[Line], order: list[int], sizes: dict[int, Any]) -> Sym:
        """The view whose axes are those in `order`, through which `entries` move."""
        steps = [step for entry in entries for step in entry.steps.values()]
        is_one_to_one = len(steps) == len(order) and all(len(x.steps) <= 1 for x in entries)
        if is_one_to_one and all(isinstance(step, int) for step in steps):
            moving = [k for entry in entries for k in entry.steps]
            return _transposed(self._sliced(entries, sizes, steps), moving, order)
        return self._strided(entries, order, sizes)

    def _sliced(self, entries: list[Line], sizes: dict[int, Any], steps: list[int]) -> Sym:
        """`a[i + 1, n - 2 * j]` is a slice that goes upward, turned around where it should not."""
        index = [_slice(entry, sizes, n) for entry, n in zip(entries, self.array.numeric.shape)]
        view = self.array if all(x is WHOLE for x in index) else self.array[(*index, ...)]
        if any(step < 0 for step in steps):
            view = view[tuple(slice(None, None, -1 if step < 0 else None) for step in steps)]
        return view

    def _strided(self, entries: list[Line], order: list[int], sizes: dict[int, Any]) -> Sym:
        """`a[i + j]` and `a[i, i]` are no slices, but have a stride along each axis."""
        moving = [entry for entry in entries if entry.steps]
        fixed = tuple(WHOLE if entry.steps else entry.start for entry in entries)
        array = self.array if len(moving) == len(entries) else self.array[fixed]
        starts = tuple(entry.start for entry in moving)
        rows = tuple(tuple(entry.steps.get(k, 0) for entry in moving) for k in order)
        return emit(Strided(array, starts, rows, tuple(sizes[k] for k in order)))

    def part(
        self, entries: list[Any], before: list[int], after: list[int]
    ) -> tuple[Sym, tuple[Any, ...]]:
        """A view for the lines among some entries, and an index into it for the arrays."""
        # In the view, each axis that is indexed by an array is whole, and has a negative number.
        arrays = {-1 - k: entry for k, entry in enumerate(entries) if isinstance(entry, Sym)}
        lines = [Line(0, {-1 - k: 1}) if isinstance(x, Sym) else x for k, x in enumerate(entries)]
        sizes: dict[int, Any] = dict(enumerate(self.sizes))
        sizes |= {k: dim(self.array, -1 - k) for k in arrays}
        picked = self.axes_of([*arrays.values()])
        index = (*[WHOLE] * len(before), *(only_axes(x, picked) for x in arrays.values()))
        return self.view(lines, [*before, *arrays, *after], sizes), index

    def padded(self, value: Sym, present: list[int]) -> Sym:
        """A value that has only some of the axes, with the others added."""
        index = tuple(WHOLE if k in present else None for k in range(len(self.sizes)))
        return value if len(present) == len(index) else value[index]


def _slice(entry: Line, sizes: dict[int, Any], whole: int | None) -> Any:
    """An entry as an index that goes upward."""
    if not entry.steps:
        return entry.start
    ((k, step),) = entry.steps.items()
    if sizes[k] is None:
        return WHOLE
    reach = sizes[k] if abs(step) == 1 else times(abs(step), sizes[k] - 1) + 1
    start = entry.start if step > 0 else entry.start + 1 - reach
    if constant(start) == 0 and abs(step) == 1 and whole is not None and constant(reach) == whole:
        return WHOLE
    return slice(
        None if constant(start) == 0 else start,
        plus(start, reach),
        abs(step) if abs(step) > 1 else None,
    )


def _transposed(value: Sym, axes: list[int], order: list[int]) -> Sym:
    return value if axes == order else emit(ops.Transpose(value, tuple(map(axes.index, order))))


def only_axes(value: Any, axes: list[int]) -> Any:
    """A lifted value without its other axes. Of one along which it varies, the end is kept."""
    if not isinstance(value, Sym) or value.ndim in (0, len(axes)):
        return value
    return value[tuple(WHOLE if k in axes else -1 for k in range(value.ndim))]


def read(frame: Frame, access: Access) -> Sym:
    """The elements of an access in each lane. They may be a view."""
    place = Place(frame, access)
    if frame.mask is not None:
        place.make_safe()
    entries, sizes = place.entries, dict(enumerate(place.sizes))
    if any(isinstance(entry, Sym) for entry in entries):
        frame.flush_checks()
        return _gather(place)
    present = place.axes_of(entries)
    if not present and not place.items:
        element = ops.load(place.array, [entry.start for entry in entries])
        return element if isinstance(access.sym.op, ops.Load) else ops.as_array(element)
    value = place.view(entries, present, sizes)
    if not any(k < frame.rank for k in present):
        value = value[tuple(WHOLE if k in present else None for k in range(frame.rank, len(sizes)))]
    else:
        value = place.padded(value, present)
    frame.views[value] = frame.nest.program.aliases.roots(access.array)
    return value


@contextlib.contextmanager
def scratch_copies(frame: Frame, loop: Sym) -> Iterator[None]:
    """Give each lane its own copy of a loop's scratch arrays, and keep the last lane's."""
    shared = {x: frame[x] for x, owner in frame.conflicts.scratch.items() if owner is loop}
    for old, array in shared.items():
        frame.space.mark(frame.extents + frame.space.extents_of(old))
        frame.bind(old, ops.empty((*frame.sizes, *array.shape), array.dtype))
    yield
    for old, array in shared.items():
        ops.assign(array, frame[old][(-1,) * frame.rank])


def read_first(frame: Frame, load: Sym) -> Sym:
    """What a load gives in the first iteration of the loop that is the last axis of the lanes."""
    values = frame.array(frame.lift(read(frame, frame.nest.patterns[load][0])))
    return frame.kept(values[..., 0]) if frame.rank > 1 else values[0]


def _gather(place: Place) -> Sym:
    entries = list(place.entries)
    # A line that moves with an array of indices has to be one too.
    while True:
        picked = place.axes_of([entry for entry in entries if isinstance(entry, Sym)])
        tied = [k for k, x in enumerate(entries) if isinstance(x, Line) and x.steps.keys() & picked]
        if not tied:
            break
        for k in tied:
            entries[k] = place.indices(entries[k])
    sliced = place.axes_of([entry for entry in entries if isinstance(entry, Line)])
    if not sliced:
        return emit(ops.Gather(place.array, tuple(map(place.indices, entries))))
    before = [k for k in sliced if k < min(picked, default=0)]
    after = sliced[len(before) :]
    view, index = place.part(entries, before, after)
    present = sorted(picked + sliced)
    return place.padded(_transposed(view[index], before + picked + after, present), present)
