"""Loops that do nothing until they exit, such as `any`, `all` and a search for the first match.

Whole-array statements test ever longer stretches for the first iteration that would exit or raise,
and the original loop takes over from there. It also runs the first few, as many searches are short.

    for i in range(n):              for each stretch, until one has a hit:
        if a[i] > x:        ->          first = where (a[stretch] > x) first holds
            return i                the original loop, from first
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit import Refusal, Sym, as_sym, emit, index, inline, ops, trace_block, unpack
from graphkit.analyzers.loops.guards import plus, times
from graphkit.kit import copy_block
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import negation
from graphkit.transformers.vectorize.modes import Plan
from graphkit.transformers.vectorize.steps import Task
from graphkit.transformers.vectorize.strip_mining import longest_strip

_HEAD, _FIRST_STRETCH, _LONGEST_STRETCH = 128, 1024, 65536


def emit_search(
    frame: Frame, plan: Plan, inits: list[Sym], run: Callable[[Frame, Plan, list[Task]], None]
) -> list[Sym]:
    body = plan.loop.op.blocks[0]
    start, _, step = map(frame.evaluate, frame.nest.bounds(plan.loop))
    trips = frame.guards.trips(plan.loop)
    if trips is None or not frame.guards.require(trips - 1):
        raise Refusal("it never runs")
    count = frame.evaluate(trips)
    carried = {sym for x in frame.nest.recurrences[plan.loop] for sym in x.chain}
    tests = [x for x in plan.steps if x.sym not in carried]

    def at(place: Any) -> Any:
        return plus(times(place, step), start)

    def serial(first: Any, last: Any, values: list[Sym]) -> list[Sym]:
        """The original iterations. The last result says whether none of them exited."""

        def iteration(*inputs: Sym) -> list[Sym]:
            results = copy_block(body, inputs[:-1], {x: frame[x] for x in body.captured})
            return [*results, results[-1]]

        going = ops.cast(True, body.results[-1].type)
        return list(ops.for_loop(at(first), at(last), step, [*values, going], iteration))

    def stretch(low: Sym, length: Sym) -> list[Any]:
        size = ops.scalar_min(length, count - low)
        lanes = frame.child(size)
        lanes.speculates = True
        lanes.add_iterator(plan.iterator, at(low), step)
        run(lanes, plan, tests)
        exits = lanes.array(negation(lanes.operand(body.results[-1])))
        place = ops.cast(emit(ops.ArgMax(exits, (0,))), index)
        found, raises = exits[place], lanes.would_raise()
        (skipped,) = ops.cond(
            raises, lambda: 0, lambda: ops.cond(found, lambda: place, lambda: size)
        )
        going = negation(found | raises) & (low + size < count)
        return [low + skipped, size * 4, going]

    def rest() -> list[Sym]:
        one = trace_block(stretch, index, index)
        longest = ops.scalar_min(longest_strip(frame, one), _LONGEST_STRETCH)

        def turn(low: Sym, length: Sym) -> Any:
            return inline(one, low, ops.scalar_min(length, longest))

        state = [as_sym(head), as_sym(_FIRST_STRETCH)]
        first = unpack(emit(ops.While(as_sym(True), state, trace_block(turn, index, index))))[0]
        # If nothing exits, the last iteration still has its values to leave.
        return serial(ops.scalar_min(first, count - 1), count, values)[:-1]

    head = ops.scalar_min(count, _HEAD)
    *values, going = serial(0, head, inits)
    return list(ops.cond(going & (head < count), rest, lambda: values))
