"""The lanes that statements are emitted for, and what each old value is in them.

A value that is the same in all lanes keeps its old type. Any other is an array with one leading
axis for each vectorized loop around its definition, of size 1 if it does not vary with that loop.
"""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphkit import Array, Refusal, Sym, as_sym, constant, convert, dim, emit, i64, index, ops
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.guards import emit_trips, evaluate, plus, times
from graphkit.kit import Roots, overlap
from graphkit.transformers.vectorize.conflicts import Conflicts
from graphkit.transformers.vectorize.entry_tests import LARGEST_INT
from graphkit.transformers.vectorize.lifted import (
    WHOLE,
    along,
    anywhere,
    both,
    is_uniform,
    negation,
    varies,
)
from graphkit.transformers.vectorize.modes import Plan
from graphkit.transformers.vectorize.retries import Retries
from graphkit.transformers.vectorize.space import Extent, Space
from graphkit.transformers.vectorize.steps import Predicate


class Axis(NamedTuple):
    """An iterator whose value is `start + step * p` at place `p` along one axis of the lanes."""

    position: int
    start: Any
    step: Any
    shift: Affine | None = None
    """What is added to it, if its start differs between lanes."""


class Frame:
    """The state of emitting one loop's body."""

    def __init__(
        self,
        conflicts: Conflicts,
        plan: Plan,
        outer: Callable[[Sym], Sym],
        strip_size: int | None = None,
    ) -> None:
        """The frame around a nest. The others are made from it, and share all but its own state."""
        self.conflicts, self.nest, self.guards = conflicts, conflicts.nest, conflicts.guards
        self.root_plan, self.strip_size = plan, strip_size
        self.space, self.retries = Space(self.guards), Retries(conflicts)
        self.neutral: set[Sym] = set()
        """The constants that stand for "nothing accumulated yet"."""
        self.views: dict[Sym, Roots] = {}
        """The loads that were not copied, and the old memory that they still show."""
        self.sizes: tuple[Any, ...] = ()
        self.extents: tuple[Extent, ...] = ()
        """Bounds on the sizes, which can be worked out on entry to the nest."""
        self.strip_depth = 0
        """How many loops over strips are around it."""
        self.is_listed = False
        """Whether its lanes are only some of the iterations, or inner loops' of those."""
        self._start(None, outer)

    def _start(self, parent: Frame | None, outer: Callable[[Sym], Sym]) -> None:
        self.parent, self.outer = parent, outer
        self.select: Callable[[Sym, int], Sym] | None = None
        """Takes this frame's lanes from a value, with so many axes of lanes, of its parent's."""
        self.coordinates: Sequence[Sym] | None = None
        """If the lanes are a list of the parent's: their places along each of its axes."""
        self.axes: dict[Atom, Axis] = {}
        self.values: dict[Any, Sym] = {}
        self.loop_mask: Sym | None = None
        """The lanes in which the loop runs, if not all."""
        self.mask: Sym | None = None
        """The lanes in which the current statement counts, if not all."""
        self.positional = False
        """Whether the mask may be what keeps an index in bounds."""
        self.speculates = False
        """Whether some lanes are iterations that the loop may never reach."""
        self._own: set[Sym] = set()
        self._selected: dict[Sym, Sym] = {}
        self._loans: dict[Any, Roots] = {}
        self._checks: list[tuple[Sym, Callable[[Sym], Any]]] = []
        self._may_overflow = False

    def _below(self) -> Frame:
        frame = copy.copy(self)
        frame._start(self, self.__getitem__)
        return frame

    def child(self, size: Any = None, extent: Affine | None = None) -> Frame:
        """The frame of an inner loop, with the same lanes or with one more axis.

        The first axis is a strip. Any other has at most `extent` lanes.
        """
        frame = self._below()
        if size is not None:
            frame.sizes += (size,)
            frame.extents += ((extent,) if self.rank and extent else (),)
            frame.strip_depth = self.strip_depth or 1
        frame.axes, frame.positional = dict(self.axes), self.positional
        if self.mask is not None:
            frame.mask = frame.loop_mask = frame.lift(self.kept(self.mask))
        frame.mark()
        return frame

    def listed(self, coordinates: Sequence[Sym], is_strip: bool = False) -> Frame:
        """A frame for a list of these lanes, all of which count. It may be a strip of its own."""

        def select(value: Sym, rank: int) -> Sym:
            picks = tuple(coordinates[k] if varies(value, k) else 0 for k in range(rank))
            return value[picks if any(isinstance(x, Sym) for x in picks) else (None, *picks)]

        frame = self._below()
        frame.select, frame.coordinates, frame.sizes = select, coordinates, (dim(coordinates[0]),)
        frame.extents = ((),) if is_strip else (sum(self.extents, ()),)
        frame.strip_depth, frame.is_listed = self.strip_depth + is_strip, True
        frame.mark()
        return frame

    def window(self, start: Sym, stop: Sym) -> Frame:
        """A frame for a stretch of the last axis of these lanes."""
        last = self.rank - 1

        def select(value: Sym, rank: int) -> Sym:
            moves = rank > last and varies(value, last)
            return value[(*[WHOLE] * last, slice(start, stop))] if moves else value

        frame = self.child()
        frame.select, frame.sizes = select, (*self.sizes[:-1], stop - start)
        for atom, axis in self.axes.items():
            if axis.position == last:
                frame.axes[atom] = axis._replace(start=plus(axis.start, times(start, axis.step)))
        if frame.mask is not None:
            frame.mask = frame.loop_mask = select(frame.mask, self.rank)
        return frame

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def mark(self, source: Sym | None = None) -> None:
        """Count the memory of what is emitted next as that of these lanes."""
        self.space.mark(self.extents, source)

    # ---- Values ----

    def __getitem__(self, old: Sym) -> Sym:
        if old in self.values:
            return self.values[old]
        value = self.outer(old)
        if self.select is None or is_uniform(value, old):
            return value
        # An array may be written meanwhile, and a selection that an inner block made is gone after.
        if old.type.mutable or old not in self._selected or not self._selected[old].scope.builder:
            self._selected[old] = self.select(value, value.ndim - old.ndim)
        return self._selected[old]

    def result_of(self, loop: Sym, position: int) -> Sym:
        """A result of an inner loop, which may have been emitted for the lanes of a parent."""
        if (loop.id, position) in self.values or self.parent is None:
            return self.values[loop.id, position]
        value = self.parent.result_of(loop, position)
        return self.select(value, value.ndim) if self.select and value.ndim else value

    def locate(self, old: Sym) -> tuple[Sym, list[Any] | None]:
        """An array itself, and not a copy of some of its lanes.

        If these lanes are a list of those that it has a part for, the places of their parts too.
        """
        if self.parent is None or not self.is_listed or old in self._own:
            return self[old], None
        array, picks = self.parent.locate(old)
        if picks is not None:
            select = self.select or (lambda value, _: value)
            return array, [select(x, x.ndim) if isinstance(x, Sym) else x for x in picks]
        if self.coordinates is None:
            return self[old], None
        own = range(array.ndim - old.ndim)
        return array, [self.coordinates[k] if varies(array, k) else 0 for k in own]

    def bind(self, old: Any, new: Sym) -> None:
        self.values[old] = new
        self._own.add(old)
        if roots := self.shown_by(new):
            self._loans[old] = roots

    def shown_by(self, value: Sym) -> Roots | None:
        while value not in self.views and isinstance(value.op, ops.View):
            value = value.op.array
        return self.views.get(value)

    def kept(self, value: Sym) -> Sym:
        """A value that is to outlive this frame's watch over what it is a view of."""
        return emit(ops.Copy(value)) if self.shown_by(value) else value

    def before_write(self, roots: Roots) -> None:
        """Copy the loads that a write is about to change. Most copies are never used."""
        for old in [old for old, shown in self._loans.items() if overlap(shown, roots)]:
            self.values[old] = emit(ops.Copy(self.values[old]))
            del self._loans[old]

    def lift(self, value: Sym, own: int = 0, items: int = 0) -> Sym:
        """A value of old rank `own`, with an axis for each of the lanes and `items` more."""
        lanes = value.ndim - own
        missing = self.rank - lanes + items - own
        if not missing or not isinstance(value.type, Array):
            return value
        return value[(WHOLE,) * lanes + (None,) * missing + (WHOLE,) * own]

    def operand(self, old: Sym, items: int = 0) -> Sym:
        return self.lift(self[old], old.ndim, items)

    def array(self, value: Sym, items: int = 0) -> Sym:
        """A lifted value, as an array even if it is the same in all lanes."""
        return value if value.ndim else ops.full((1,) * (self.rank + items), value)

    def spread(self, value: Sym, axes: Iterable[int] | None = None) -> Sym:
        """A lifted value with its full length along some axes of the lanes, by default all."""
        value = self.array(value)
        axes = range(self.rank) if axes is None else axes
        short = {k for k in axes if not varies(value, k) and constant(self.sizes[k]) != 1}
        shape = tuple(self.sizes[k] if k in short else dim(value, k) for k in range(value.ndim))
        return emit(ops.BroadcastTo(value, shape)) if short else value

    def full(self, value: Sym) -> Sym:
        """A lifted value with one type whatever it varies with, as blocks must give."""
        shape = tuple(size if isinstance(size, int) else None for size in self.sizes)
        return convert(self.spread(value), value.numeric.element[shape])

    def positions(self, axis: int, start: Any = 0, step: Any = 1) -> Sym:
        """`start + step * p` along one axis of the lanes."""
        return along(axis, self.rank, start, step, self.sizes[axis])

    def add_iterator(
        self, iterator: Sym, start: Any, step: Any, shift: Affine | None = None
    ) -> Sym:
        """Define an iterator that moves along the last axis of the lanes, unless `step` is 0."""
        value = as_sym(start) if constant(step) == 0 else self.positions(self.rank - 1, start, step)
        if shift is not None or constant(step) != 0:
            self.axes[Affine.of(iterator).atoms[0]] = Axis(self.rank - 1, start, step, shift)
        self.values[iterator] = value if shift is None else value + self.evaluate(shift)
        return self.values[iterator]

    # ---- Integers ----

    def atom(self, atom: Atom, items: int = 0) -> Any:
        if self.nest.is_slice_length(atom):
            view = self.nest.patterns.views[atom.sym]
            self.guards.require_whole(view)
            return self.evaluate(view.spans[atom.axis][1])
        if atom.kind == "size":
            array, _ = self.locate(atom.sym)
            return dim(array, atom.axis + array.ndim - atom.sym.ndim)
        if atom.kind == "trips":
            return emit_trips(*map(self.evaluate, self.nest.bounds(atom.sym)))
        value = self.operand(atom.sym, items)
        known = constant(value)
        if value.ndim and value.dtype == np.uint64:
            self.overflow_if(value > LARGEST_INT)
        return ops.cast(value, i64 if value.ndim else index) if known is None else int(known)

    def evaluate(self, value: Affine) -> Any:
        return evaluate(value, self.atom)

    # ---- Masks and failures ----

    def condition(self, predicate: Predicate) -> Sym:
        """Where a predicate holds, whatever the loops around this one have ruled out."""
        *outer, (test, wanted) = predicate
        key = tuple((self[sym].id, value) for sym, value in predicate)
        if key not in self.values:
            holds = self.operand(test) if wanted else negation(self.operand(test))
            self.bind(key, both(self.condition(tuple(outer)), holds) if outer else holds)
        return self.values[key]

    def mask_of(self, predicate: Predicate) -> Sym | None:
        holds = self.condition(predicate) if predicate else None
        if holds is None or constant(holds):
            return self.loop_mask
        key = "mask", holds.id
        if key not in self.values:
            holds = self.array(holds)
            self.bind(key, holds if self.loop_mask is None else self.loop_mask & holds)
        return self.values[key]

    def masked(self, condition: Sym, items: int = 0) -> Sym:
        return condition if self.mask is None else condition & self.lift(self.mask, 0, items)

    def where_active(self, value: Sym, otherwise: Any, items: int = 0) -> Sym:
        if self.mask is None:
            return value
        return ops.where(self.lift(self.mask, 0, items), value, otherwise)

    def fail_if(self, wrong: Any, error: type[BaseException], message: str) -> None:
        """Raise if `wrong` holds in a lane that counts. The check waits, so that more can fuse."""
        self._check(wrong, lambda found: emit(ops.Check(negation(found), message, error)))

    def overflow_if(self, wrong: Any) -> None:
        """Give the strip up if `wrong` holds in a lane that counts: an int has outgrown 64 bits."""
        self._check(wrong, self.retries.on_overflow)
        self._may_overflow = True

    def _check(self, wrong: Any, react: Callable[[Sym], Any]) -> None:
        if isinstance(wrong, Sym) or wrong:
            wrong = as_sym(wrong)
            wrong = anywhere(self.masked(wrong, max(wrong.ndim - self.rank, 0)))
            self._checks.append((wrong, react))

    def would_raise(self) -> Sym:
        """Whether any check that is waiting would fail."""
        return functools.reduce(operator.or_, (wrong for wrong, _ in self._checks), as_sym(False))

    def flush_checks(self) -> None:
        """Called before anything that a wrong value could make fail in its own way, or hang."""
        if self.speculates:
            raise Refusal("it may end early")
        for wrong, react in self._checks:
            react(wrong)
        self._checks.clear()
        self._may_overflow = False

    def flush_overflows(self) -> None:
        """Called before a store: nothing wrong may be left by a strip that starts again."""
        if self._may_overflow and self.retries.is_possible:
            self.flush_checks()


VectorBody: TypeAlias = Callable[[Frame, Frame, Plan, list[Sym]], list[Sym]]
"""Emits a loop's body for a frame inside the first that has its iterations, from initial values."""
SerialBody: TypeAlias = Callable[[Frame, Plan, Sequence[Any]], list[Sym]]
"""Emits one iteration of a loop's body, from the inputs of its block."""
