"""An inner loop whose range comes from data, with the iterations of all the lanes end to end.

    for i in range(n):                           rows = repeat(arange(n), diff(ptr))
        for k in range(ptr[i], ptr[i + 1]):  ->  k = the ranges, joined
            y[i] += a[k]                         add.at(y, rows, a[k])

Only the data says how many they are, so they have strips of their own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit import Sym, as_sym, emit, i64, index, ops
from graphkit.transformers.vectorize.frame import Frame, VectorBody
from graphkit.transformers.vectorize.modes import Plan
from graphkit.transformers.vectorize.strip_mining import in_strips


def emit_ragged(frame: Frame, plan: Plan, inits: list[Sym], body: VectorBody) -> list[Sym]:
    start, stop, _ = (frame.array(as_sym(frame.evaluate(x))) for x in frame.nest.bounds(plan.loop))
    counts = frame.spread(frame.where_active(emit(ops.Maximum(stop - start, 0)), 0)).ravel()
    ends = as_sym(np.cumsum(counts))
    shifts = frame.spread(stop).ravel() - ends
    places = [frame.spread(frame.positions(k)).ravel() for k in range(frame.rank)]

    def strip(low: Any, size: Any, carried: list[Sym]) -> list[Sym]:
        frame.space.mark(((),))
        first, last = (_search(ends, x) for x in (low, low + size - 1))
        lanes = slice(first, last + 1)
        taken = np.minimum(ends[lanes], low + size) - np.maximum(ends[lanes] - counts[lanes], low)

        def repeated(values: Sym) -> Sym:
            return emit(ops.Call("repeat", (values[lanes], taken), {}, i64[None]))

        inner = frame.listed([*map(repeated, places)], is_strip=True)
        inner.bind(plan.iterator, inner.positions(0, low) + repeated(shifts))
        return [frame.full(x) for x in body(frame, inner, plan, carried)]

    return in_strips(frame, ops.cast(ends[-1], index), [*map(frame.full, inits)], strip)


def _search(ends: Sym, place: Any) -> Sym:
    """The lane that has the iteration at a place."""
    return ops.cast(emit(ops.Call("searchsorted", (ends, place, "right"), {}, i64)), index)
