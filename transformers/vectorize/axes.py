"""Loops whose iterations become one more axis of the lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import Refusal, Sym, ops
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.associative import reorders
from graphkit.analyzers.loops.guards import plus, times
from graphkit.kit import copy_block
from graphkit.transformers.vectorize.frame import Frame, VectorBody
from graphkit.transformers.vectorize.inner_ranges import (
    mask_range,
    shared_range,
    strip_range,
    whole_range,
)
from graphkit.transformers.vectorize.modes import Mode, Plan
from graphkit.transformers.vectorize.strip_mining import in_strips

# Where a loop stays serial on whole arrays, a shorter strip would be slower than Python.
_FEWEST_IN_LOCKSTEP = 16


def emit_axis(frame: Frame, plan: Plan, inits: list[Sym], body: VectorBody) -> list[Sym]:
    """Run all the iterations at once, or a strip of them if the loop is outermost.

    for i in range(n):
        for j in range(m):          ->      c[:n, :m] = a[:n, None] * b[None, :m]
            c[i, j] = a[i] * b[j]
    """
    trips = frame.guards.trips(plan.loop)
    if trips is None:
        raise Refusal("its step is zero")
    start, _, step, shift = shared_range(frame, plan)

    def run(first: Any, size: Any, carried: list[Sym]) -> list[Sym]:
        inner = frame.child(size, trips)
        inner.add_iterator(plan.iterator, first, step, shift)
        return body(frame, inner, plan, carried)

    def vector(first: Any, size: Any, carried: list[Sym]) -> list[Sym]:
        if plan.mode is Mode.SPLIT:
            return _split(frame, plan, first, plus(first, size), carried, run)
        return run(first, size, carried)

    count = frame.evaluate(trips)
    is_known = all(map(frame.nest.is_known, trips.atoms)) and frame.guards.require(trips - 1)
    if not frame.rank:
        return _outermost(frame, plan, count, inits, vector) if is_known else inits
    if is_known:
        return vector(start, count, inits)
    return _unless_empty(frame, count, inits, lambda: vector(start, count, inits))


Part = Callable[[Any, Any, list[Sym]], list[Sym]]
"""Emits some iterations, given the first value of the iterator, their number and carried values."""


def _outermost(frame: Frame, plan: Plan, count: Any, inits: list[Sym], vector: Part) -> list[Sym]:
    start, _, step, _ = shared_range(frame, plan)
    block = plan.loop.op.blocks[0]

    def iteration(*inputs: Sym) -> tuple[Sym, ...]:
        return copy_block(block, inputs, {x: frame[x] for x in block.captured})

    def strip(low: Any, size: Any, carried: list[Sym]) -> list[Sym]:
        first = plus(start, times(low, step))
        return frame.retries.attempt(
            carried,
            lambda: _typed(frame, plan, vector(first, size, carried)),
            lambda: ops.for_loop(first, plus(first, times(size, step)), step, carried, iteration),
        )

    most, typed = frame.guards.trips(plan.loop), _typed(frame, plan, inits)
    # A loop on whole arrays makes many short calls, which are slower on threads.
    if any(not (x.mode.is_vector or x.mode is Mode.UNROLLED) for x in plan.walk()):
        return in_strips(frame, count, typed, strip, _FEWEST_IN_LOCKSTEP, most)
    return in_strips(frame, count, typed, strip, 1, most, _if_independent(frame, plan))


def _if_independent(frame: Frame, plan: Plan) -> list[np.ufunc] | None:
    """The operators of a loop's reductions, if its strips can run in any order but for those."""
    conflicts, recurrences = frame.conflicts, frame.nest.recurrences[plan.loop]
    if conflicts.scratch or any(d.carrier is plan.loop for d in conflicts.dependences):
        return None
    ufuncs = [x.ufunc for x in recurrences if x.kind == "reduction" and x.ufunc is not None]
    in_order = conflicts.exact and any(reorders(x.ufunc, x.source) for x in recurrences)
    is_whole = not any(group.reason for group in plan.groups)
    return ufuncs if len(ufuncs) == len(recurrences) and is_whole and not in_order else None


def _typed(frame: Frame, plan: Plan, values: list[Sym]) -> list[Sym]:
    """A loop's carried values, with the same types at each turn of a loop around it."""
    if frame.rank:
        return [*map(frame.full, values)]
    return [ops.cast(x, old.type) for x, old in zip(values, plan.loop.op.blocks[0].inputs[1:])]


def _split(
    frame: Frame, plan: Plan, start: Any, stop: Any, inits: list[Sym], run: Part
) -> list[Sym]:
    """Run the iterations before, at and after the one that the others depend on.

    for i in range(n):                  for rows in (0:k, k:k + 1, k + 1:n):
        a[i] += a[k]            ->          a[rows] += a[k]
    """
    pivot = frame.evaluate(plan.pivot or Affine())
    frame.retries.after([plan.loop])

    def part(number: Sym, low: Sym, *values: Sym) -> list[Sym]:
        def edge() -> Sym:
            return ops.scalar_max(start, ops.scalar_min(number + pivot, stop))

        (high,) = ops.cond(number < 2, edge, lambda: stop)
        results = ops.cond(
            high > low, lambda: _typed(frame, plan, run(low, high - low, [*values])), lambda: values
        )
        return [high, *results]

    return list(ops.for_loop(0, 3, 1, [start, *_typed(frame, plan, inits)], part)[1:])


def _unless_empty(
    frame: Frame, size: Any, inits: list[Sym], run: Callable[[], list[Sym]]
) -> list[Sym]:
    if not isinstance(size, Sym):
        return run() if size > 0 else inits
    full = frame.full
    return list(ops.cond(size > 0, lambda: [*map(full, run())], lambda: [*map(full, inits)]))


def emit_box(frame: Frame, plan: Plan, inits: list[Sym], body: VectorBody) -> list[Sym]:
    """Cover a range that differs between lanes by one that does not, and mask the rest.

    for i in range(n):                      inside = arange(n)[None, :] < arange(n)[:, None]
        for j in range(i):          ->      total += where(inside, a, 0).sum()
            total += a[i, j]
    """
    if (whole := whole_range(frame, plan)) is None:
        return inits
    start, length, step = whole
    size = frame.evaluate(length)
    is_in_strip = frame.rank == 1 and isinstance(frame.sizes[0], Sym)
    if is_in_strip and plan in frame.root_plan.inner.values():  # A triangle takes half the work.
        start, size = strip_range(frame, plan)
    inner = frame.child(size, length)
    inner.add_iterator(plan.iterator, start, step)
    mask_range(inner, plan)
    return body(frame, inner, plan, inits)
