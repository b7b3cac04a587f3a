"""Inner loops that stay serial, and whose every turn is for all the lanes around them."""

from __future__ import annotations

from graphkit import Refusal, Sym, as_sym, ops
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.guards import plus, times
from graphkit.transformers.vectorize.frame import Frame, SerialBody
from graphkit.transformers.vectorize.inner_ranges import mask_range, shared_range, whole_range
from graphkit.transformers.vectorize.lifted import choose
from graphkit.transformers.vectorize.modes import Mode, Plan
from graphkit.transformers.vectorize.scalar_lanes import fewest_lanes, one_by_one


def emit_unrolled(frame: Frame, plan: Plan, inits: list[Sym], body: SerialBody) -> list[Sym]:
    """Copy the body for each iteration of a short loop.

    for i in range(n):
        for k in range(2):          ->      y[:n] += x[:n, 0]
            y[i] += x[i, k]                 y[:n] += x[:n, 1]
    """
    start, _, step, shift = shared_range(frame, plan)
    for count in range(frame.evaluate(frame.guards.trips(plan.loop) or Affine())):
        inner = frame.child()
        at = inner.add_iterator(plan.iterator, start + count * step, 0, shift)
        inits = body(inner, plan, [at, *inits])
    return inits


def emit_lockstep(frame: Frame, plan: Plan, inits: list[Sym], body: SerialBody) -> list[Sym]:
    """Run a recurrence on whole columns. If its range differs, a mask keeps a lane to its own.

    for i in rows:                          for t in steps:
        for t in steps:             ->          y[:, t] = f(y[:, t - 1])
            y[i, t] = f(y[i, t - 1])
    """
    if frame.coordinates is None or frame.mask is not None:
        return _together(frame, plan, inits, body)
    results = ops.cond(
        frame.sizes[0] >= fewest_lanes(frame, plan),
        lambda: [*map(frame.full, _together(frame, plan, inits, body))],
        lambda: one_by_one(frame, plan.loop, inits),
    )
    return list(results)


def _together(frame: Frame, plan: Plan, inits: list[Sym], body: SerialBody) -> list[Sym]:
    shift = None
    if plan.mode is Mode.LOCKSTEP:
        start, stop, step, shift = shared_range(frame, plan)
    elif (whole := whole_range(frame, plan)) is not None:
        start, length, step = whole
        stop = plus(start, times(frame.evaluate(length), step))
    else:
        return inits

    def turn(at: Sym, *carried: Sym) -> list[Sym]:
        at.name, inner = plan.iterator.name, frame.child()
        at = inner.add_iterator(plan.iterator, at, 0, shift)
        inside = mask_range(inner, plan) if plan.mode is Mode.MASKED else as_sym(True)
        results = body(inner, plan, [at, *carried])
        return [frame.full(choose(inside, new, old)) for new, old in zip(results, carried)]

    return list(ops.for_loop(start, stop, step, [*map(frame.full, inits)], turn))


def emit_wavefront(frame: Frame, plan: Plan, inits: list[Sym], body: SerialBody) -> list[Sym]:
    """At each turn, lane `p` takes iteration `turn - lag * p`, if it has one.

    for i in rows:                                          for each anti-diagonal (i, j):
        for j in columns:                           ->          d[i, j] = f(d[i - 1, j], …)
            d[i, j] = f(d[i - 1, j], d[i, j - 1])
    """
    start, _, step = map(frame.evaluate, frame.nest.bounds(plan.loop))
    trips, lag = frame.guards.trips(plan.loop), plan.lag
    if trips is None or not frame.guards.require(trips - lag):  # Some turns would have no lane.
        raise Refusal(plan.reason)
    count, lanes = frame.evaluate(trips), frame.sizes[-1]

    carried = [ops.full(frame.sizes, init, init.dtype) for init in inits]

    def diagonal(turn: Sym) -> None:
        first = ops.scalar_max((turn - count) // lag + 1, 0)
        last = ops.scalar_min(turn // lag + 1, lanes)
        inner, views = frame.window(first, last), [x[..., first:last] for x in carried]
        at = plus(start, times(turn - times(first, lag), step))
        inner.add_iterator(plan.iterator, at, times(step, -lag))
        results = body(inner, plan, [inner[plan.iterator], *map(ops.copy, views)])
        for view, result in zip(views, results):
            ops.assign(view, result)

    ops.for_loop(0, plus(count, times(lanes - 1, lag)), 1, [], diagonal)
    return carried
