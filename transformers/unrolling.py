"""Repeat a loop's body in place of some or all of its iterations.

for i in range(3):          ->      s1 = s + a[0]
    s = s + a[i]                    s2 = s1 + a[1]
                                    s3 = s2 + a[2]
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import Op, Refusal, Sym, Transformer, index
from graphkit.analyzers.loops.counted import CountedLoop, counted_loop, known, static_range
from graphkit.kit import inductions_of
from graphkit.ops import cast, for_loop, scalar_max


class Unroll(Transformer):
    """Unroll loops that declare their `inductions`, such as `For`, inner ones first.

    A loop of at most `limit` iterations, known now, disappears. With a `factor`, any other does
    that many iterations at a time, and a second loop does the rest. No loop grows beyond
    `max_statements`. Override `selects` to choose the loops.
    """

    def __init__(self, limit: int = 8, *, factor: int = 1, max_statements: int = 2000) -> None:
        if limit < 0 or factor < 1:
            raise ValueError(f"Unroll needs limit >= 0 and factor >= 1, not {limit} and {factor}")
        self.limit, self.factor, self.max_statements = limit, factor, max_statements

    def selects(self, sym: Sym) -> bool:
        """Whether to consider this loop of the old program."""
        return True

    def transform(self, sym: Sym, op: Op) -> Any:
        if not any(inductions_of(op, block) for block in op.blocks) or not self.selects(sym):
            return None
        try:
            return self.unrolled(sym, op)
        except Refusal as refusal:
            self.remark(f"not unrolled: {refusal}")
            return None

    def unrolled(self, sym: Sym, op: Op) -> tuple[Sym, ...]:
        """Emit what a selected loop becomes, or raise `Refusal`."""
        loop = counted_loop(op, sym.type)
        if loop is None:
            raise Refusal("it does more than run one block and carry values around")
        if loop.trips is not None and loop.trips <= self.limit:
            self._require_room(loop, loop.trips)
            self.hits["unrolled"] += 1
            return loop.outputs(self._repeat(loop, _points(loop), loop.inits))
        if self.factor == 1:
            trips = "is not known" if loop.trips is None else f"is over the limit of {self.limit}"
            raise Refusal(f"its number of iterations {trips}; give a factor")
        if not known(loop.inductions[-1].step):
            raise Refusal("its step is not a constant")
        self._require_room(loop, self.factor)
        self.hits["unrolled in part"] += 1
        return loop.outputs(self._in_groups(sym, loop, (), loop.inits))

    def _require_room(self, loop: CountedLoop, copies: int) -> None:
        if loop.may_stop:
            raise Refusal("it may stop early")
        if copies * sum(1 for _ in loop.body.walk()) > self.max_statements:
            raise Refusal(f"it would have over {self.max_statements} statements")

    def _repeat(
        self, loop: CountedLoop, points: Iterable[Sequence[Any]], carried: Sequence[Sym]
    ) -> tuple[Sym, ...]:
        for point in points:
            carried = loop.next_values(self.inline(loop.body, *loop.arguments(point, carried)))
        return tuple(carried)

    def _in_groups(
        self, old: Sym, loop: CountedLoop, outer: tuple[Sym, ...], inits: Sequence[Sym]
    ) -> tuple[Sym, ...]:
        """Emit loops for the inductions inside those at `outer`, and unroll the innermost."""
        iterator, start, stop, step = loop.inductions[len(outer)]

        def like_old(*arguments: Any) -> tuple[Sym, ...]:
            results = for_loop(*arguments)
            new = next(x for x in reversed(self.emitted) if x.op.blocks)
            new.op.blocks[0].inputs[0].inherit(iterator)
            if not outer:
                new.inherit(old)
            return results

        def inner(i: Sym, *carried: Sym) -> tuple[Sym, ...]:
            return self._in_groups(old, loop, (*outer, i), carried)

        if len(outer) + 1 < len(loop.inductions):
            return like_old(start, stop, step, inits, inner)
        stride = known(step) or 1

        def group(i: Sym, *carried: Sym) -> tuple[Sym, ...]:
            points = ((*outer, i + k * stride) for k in range(self.factor))
            return self._repeat(loop, points, carried)

        def single(i: Sym, *carried: Sym) -> tuple[Sym, ...]:
            return self._repeat(loop, [(*outer, i)], carried)

        start, stop = cast(start, index), cast(stop, index)
        count = scalar_max(-((start - stop) // stride), 0)
        middle = start + count // self.factor * (self.factor * stride)
        carried = like_old(start, middle, self.factor * stride, inits, group)
        return like_old(middle, stop, stride, carried, single)


def _points(loop: CountedLoop) -> Iterable[tuple[int, ...]]:
    """The iterators' values in each run of a short loop. One with none may have a vast range."""
    return (
        itertools.product(*(static_range(x) or () for x in loop.inductions)) if loop.trips else ()
    )
