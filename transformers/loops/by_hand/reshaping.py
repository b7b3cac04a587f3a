"""The steps that keep the order of iterations: splitting a loop, and writing one out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphkit import (
    Op,
    Refusal,
    Sym,
    Transformer,
    as_sym,
    constant,
    emit,
    index,
    ops,
    trace_block,
    unpack,
)
from graphkit.analyzers.loops.counted import trip_count
from graphkit.analyzers.loops.guards import plus, times
from graphkit.analyzers.loops.ranges import RangeAnalyzer
from graphkit.transformers.loops.by_hand.naming_loops import mark, name_of, stem_of

_MOST_COPIES = 4096


class LoopStep(Transformer):
    """Replaces one loop of the old program by what `rebuild` emits."""

    def __init__(self, loop: Sym) -> None:
        assert isinstance(loop.op, ops.For)
        self.loop, self.old, self.name = loop, loop.op, "LoopSchedule"
        self.made: list[Sym] = []
        """The new loops, outermost first."""

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        return tuple(self.rebuild([self[x] for x in self.old.inits])) if sym is self.loop else None

    def rebuild(self, inits: Sequence[Sym]) -> Sequence[Sym]:
        """Emit the new code, and return the last carried values."""
        raise NotImplementedError

    def bounds(self, loop: Sym) -> list[Any]:
        """The new start, stop and step of an old loop, each as an int if it is a constant."""
        return [self[x] if constant(x) is None else constant(x) for x in loop.op.inputs[:3]]

    def trips(self, loop: Sym) -> Any:
        """How many iterations an old loop has. It is negative for some empty ranges."""
        start, stop, step = self.bounds(loop)
        if isinstance(step, Sym):
            emit(ops.Check(step != 0, "range() arg 3 must not be zero", ValueError))
        elif step == 1:
            return stop - start if isinstance(start, Sym) or start else stop
        return -((start - stop) // step)

    def iterator_at(self, loop: Sym, position: Any) -> Sym:
        """The value of an old loop's iterator in one of its iterations."""
        start, _, step = self.bounds(loop)
        return as_sym(plus(times(position, step), start))

    def new_loop(
        self, like: Sym | str, bounds: Sequence[Any], inits: Sequence[Any], body: Callable[..., Any]
    ) -> tuple[Sym, ...]:
        """Emit a marked loop, in the place of an old one or with a new name."""
        starts = [as_sym(x) for x in inits]
        block = trace_block(body, index, *(x.type for x in starts))
        loop = emit(ops.For(bounds[0], bounds[1], bounds[2], starts, block))
        if isinstance(like, Sym):
            loop.inherit(like)
            block.inputs[0].inherit(like.op.blocks[0].inputs[0])
        else:
            block.inputs[0].name = like
        mark(loop)
        self.made.insert(0, loop)
        return unpack(loop)


class Split(LoopStep):
    """Run a loop in pieces of `size` iterations. The last piece may be short.

    for i in range(n):    ->    for outer in range(ceil(n / 4)):
        a[i] = 0                    for inner in range(min(4, n - 4 * outer)):
                                        a[4 * outer + inner] = 0
    """

    def __init__(self, loop: Sym, size: int, names: Sequence[str] | None = None) -> None:
        super().__init__(loop)
        self.size = size
        stem = stem_of(loop)
        self.names = names or (f"{stem}_outer", f"{stem}_inner")

    def rebuild(self, inits: Sequence[Sym]) -> Sequence[Sym]:
        trips, size, going = self.trips(self.loop), self.size, self.old.keep_going

        def piece(outer: Sym, *carried: Any) -> Sequence[Sym]:
            def iteration(inner: Sym, *values: Sym) -> Sequence[Sym]:
                at = self.iterator_at(self.loop, plus(first, inner))
                results = self.inline(self.old.body, at, *values[: len(inits)])
                return [*results, *results[len(inits) :]]

            first = times(outer, size)
            is_even = isinstance(trips, int) and not trips % size
            length = size if is_even else ops.scalar_min(size, trips - first)
            # The inner loop also carries whether to go on, so that it can stop the outer one.
            flag = [] if going is None else [going.numeric.element.python(True)]
            return self.new_loop(self.names[1], (0, length, 1), [*carried, *flag], iteration)

        return self.new_loop(self.names[0], (0, -(-trips // size), 1), inits, piece)


class WriteOut(LoopStep):
    """Replace a loop by copies of its body. One that may not run goes under a test.

    for i in range(min(n, 2)):    ->    if 0 < min(n, 2): a[0] = 0
        a[i] = 0                        if 1 < min(n, 2): a[1] = 0
    """

    def rebuild(self, inits: Sequence[Sym]) -> Sequence[Sym]:
        if self.old.keep_going is not None:
            raise Refusal(f"{name_of(self.loop)} may stop early")
        trips, carried = self.trips(self.loop), tuple(inits)
        for position in range(self._most_trips()):
            carried = self._iteration(position, trips, carried)
        return carried

    def _iteration(self, position: int, trips: Any, carried: tuple[Sym, ...]) -> Any:
        def run() -> Any:
            return self.inline(self.old.body, self.iterator_at(self.loop, position), *carried)

        return run() if isinstance(trips, int) else ops.cond(position < trips, run, lambda: carried)

    def _most_trips(self) -> int:
        most: float | None = trip_count(self.old.inductions()[0])
        if most is None and (step := constant(self.old.step)):
            start, stop = (self.analysis(RangeAnalyzer)[x] for x in (self.old.start, self.old.stop))
            span = stop.high - start.low if step > 0 else start.high - stop.low
            most = span if span > _MOST_COPIES * abs(step) else -(-max(span, 0) // abs(step))
        if most is None or most > _MOST_COPIES:
            problem = f"may have more than {_MOST_COPIES} iterations"
            raise Refusal(f"{name_of(self.loop)} {problem}; give a factor")
        return int(most)
