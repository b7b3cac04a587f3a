"""Vectorize a loop that only appends to a list, by way of a mask.

for i in range(n):        ->    for each strip of the range:
    if x[i] > 0:                    for i in strip:                # Lanes take this loop.
        found.append(i)                 if x[i] > 0: taken[i], values[i] = True, i
                                    found.extend(values[taken].tolist())
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphkit import (
    DELETE,
    Op,
    Pass,
    Program,
    Refusal,
    Scalar,
    Sym,
    Transformer,
    constant,
    emit,
    i64,
    index,
    ops,
)
from graphkit.analyzers.loops.ranges import Interval, RangeAnalyzer
from graphkit.analyzers.timing import NUMPY, Time
from graphkit.kit import Uses
from graphkit.ops import containers as c
from graphkit.transformers.schedule.offers import Candidate, Site
from graphkit.transformers.vectorize.rewritten import rewritten_by

_STRIP = 2**16
_EACH_ITEM = 15  # Nanoseconds, if about half of the iterations append.


def only_append(site: Site) -> Sym | None:
    """The one use of any container in a counted loop, if it appends numbers at most once a turn."""
    loop = site.statements[0].op
    if type(loop) is not ops.For or constant(loop.step) != 1 or loop.keep_going is not None:
        return None
    used = [
        x
        for x, op in loop.body.walk()
        if isinstance(op, c.ContainerOp) and not isinstance(op, c.Widen)
    ]
    if len(used) != 1 or not isinstance(append := used[0].op, c.Append):
        return None
    around = site.transformer.analysis(Uses).enclosing(used[0])
    inner = [x for x in around if x.time < site.statements[0].time]
    is_plain = isinstance(append.container.type, c.ListType) and all(
        isinstance(x.op, ops.If) for x in inner
    )
    is_plain &= append.container in loop.body.captured  # Every turn appends to the same list.
    ranges = site.transformer.analysis(RangeAnalyzer) if is_plain else {}

    def fits_an_array(sym: Sym) -> bool:
        if sym.type is index and sym is not loop.iterator:
            return bool(ranges[sym] and ranges[sym].within(Interval.of_type(i64)))
        return isinstance(sym.type, Scalar)

    return used[0] if is_plain and all(map(fits_an_array, _values(append.item))) else None


def _values(item: Sym) -> list[Sym]:
    parts = _unwidened(item).op.items if _is_tuple(item) else [item]  # type: ignore[attr-defined]
    return [*map(_unwidened, parts)]


def _is_tuple(item: Sym) -> bool:
    return isinstance(made := _unwidened(item).op, ops.MakeTuple) and bool(made.items)


def _unwidened(sym: Sym) -> Sym:
    return sym.op.value if isinstance(sym.op, c.Widen) and isinstance(sym.type, c.Either) else sym


def by_mask(site: Site, vectorize: Pass) -> Candidate:
    """`vectorize` is the pass for the loop that is left."""
    loop = site.statements[0]
    statements = sum(1 for _ in loop.op.blocks[0].walk())
    each = Time(statements * 3 * NUMPY.arithmetic + _EACH_ITEM)
    candidate = rewritten_by(site, _StoreInColumns(), vectorize, "and appends by a mask")
    return candidate._replace(time=site.timing.trips(loop) * each + statements * NUMPY.call)


class _StoreInColumns(Transformer):
    """For a program that is one such loop."""

    def preprocess(self, program: Program) -> None:
        self.append = next(op for _, op in program.walk() if isinstance(op, c.Append))
        self.values = _values(self.append.item)
        if not all(isinstance(x.type, Scalar) for x in self.values):
            raise Refusal("what it appends is made before it")

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, ops.For) or self.enclosing:
            return None

        def strip(first: Sym, *carried: Sym) -> Sequence[Sym]:
            count = ops.scalar_min(op.stop - first, _STRIP)
            self.taken = ops.zeros(count, np.bool_)
            self.columns = [ops.empty(count, x.dtype) for x in self.values]

            def turn(place: Sym, *carried: Sym) -> Any:
                self.place = place
                self.enclosing.append(sym)
                results = self.inline(op.body, first + place, *carried)
                self.enclosing.pop()
                return results

            results = ops.for_loop(0, count, 1, carried, turn)
            kinds = tuple(x.numeric.element for x in self.values)
            chosen = [column[self.taken] for column in self.columns]
            emit(
                c.AppendColumns(
                    self[self.append.container], chosen, kinds, _is_tuple(self.append.item)
                )
            )
            return results

        return ops.for_loop(op.start, op.stop, _STRIP, op.inits, strip)

    def transform(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, c.Append):
            return None
        self.taken[self.place] = True
        for column, value in zip(self.columns, self.values):
            column[self.place] = self[value]
        return DELETE
