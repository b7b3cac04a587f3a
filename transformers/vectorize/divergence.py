"""An inner loop whose lanes end at different turns, on those that are still running.

for i in range(n):                   lanes = flatnonzero(x != 1)
    v = x[i]                         v = x[lanes]
    while v != 1:            ->      while len(lanes) >= a few:
        v = f(v)                         v = f(v)
                                         drop the lanes in which v == 1
                                     finish the rest one by one
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphkit import Refusal, Sym, as_sym, constant, dim, emit, i64, ops, trace_block, unpack
from graphkit.analyzers.loops.guards import plus
from graphkit.kit import GiveUp
from graphkit.ops import Writeable
from graphkit.transformers.vectorize.frame import Frame, SerialBody
from graphkit.transformers.vectorize.lifted import both, nonzero
from graphkit.transformers.vectorize.modes import Plan
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.scalar_lanes import fewest_lanes, one_by_one

# A lane may be endless once it has run so many turns, and so many times those of the last to end.
_PATIENCE, _OUTLIER = 4096, 16


def emit_divergent(frame: Frame, plan: Plan, inits: list[Sym], body: SerialBody) -> list[Sym]:
    loop = _Divergent(frame, plan, inits, body)
    state = loop.first_state()
    fewest = fewest_lanes(frame, plan)

    def turn(*carried: Sym) -> list[Any]:
        after = loop.turn(list(carried))
        return [*after, dim(after[0]) >= fewest]

    turns = trace_block(turn, *(x.type for x in state))
    state = list(unpack(emit(ops.While(dim(state[0]) >= fewest, state, turns))))
    if constant(fewest) != 1:
        ops.cond(dim(state[0]) == 0, lambda: (), lambda: loop.finish(state))
    return loop.results


class _Divergent:
    """The state is the places of the running lanes, their values, and a clock if it is watched.

    The values of a `For` start with its iterator.
    """

    def __init__(self, frame: Frame, plan: Plan, inits: list[Sym], body: SerialBody) -> None:
        op = plan.loop.op
        assert isinstance(op, ops.Loop)
        self.frame, self.plan, self.op, self.inits, self.body = frame, plan, op, inits, body
        self.counted = isinstance(op, ops.For)
        self.watched = not self.counted and _watch(frame, plan)
        self.results = [ops.full(frame.sizes, init, init.dtype) for init in inits]

    def _parts(self, state: list[Sym]) -> tuple[list[Sym], list[Sym], list[Sym]]:
        rank = self.frame.rank
        end = rank + self.counted + len(self.inits)
        return state[:rank], state[rank:end], state[end:]

    def first_state(self) -> list[Sym]:
        frame, values = self.frame, list(self.inits)
        if self.counted:
            start, _, step = frame.nest.bounds(self.plan.loop)
            if not step.constant and not frame.guards.require(step - 1):
                raise Refusal("the step of an inner loop may be zero or negative")
            values.insert(0, ops.cast(frame.evaluate(start), i64))
        runs = (
            self._in_range(frame, values[0]) if self.counted else frame.operand(self.op.inputs[0])
        )
        coordinates = nonzero(frame.spread(frame.masked(frame.array(runs))))
        clock = [0, _PATIENCE, _PATIENCE] if self.watched else []
        return [*coordinates, *(frame.spread(x)[coordinates] for x in values), *map(as_sym, clock)]

    def _in_range(self, lanes: Frame, at: Sym) -> Sym:
        _, stop, step = lanes.nest.bounds(self.plan.loop)
        end = as_sym(lanes.evaluate(stop))
        return at > end if (step.constant or 1) < 0 else at < end

    def turn(self, state: list[Sym]) -> list[Sym]:
        coordinates, values, clock = self._parts(state)
        lanes = self.frame.listed(coordinates)
        after = [lanes.spread(x) for x in self.body(lanes, self.plan, values)]
        going = after.pop() if self.op.keep_going is not None else as_sym(True)
        if self.counted:
            step = lanes.nest.bounds(self.plan.loop)[2]
            after.insert(0, at := plus(values[0], lanes.evaluate(step)))
            going = both(going, self._in_range(lanes, at))
            if step.constant not in (1, -1):  # A long step may wrap around.
                going &= at < values[0] if (step.constant or 1) < 0 else at > values[0]

        def shrink() -> list[Sym]:
            (done,), (left,) = nonzero(~going), nonzero(going)
            for result, value in zip(self.results, after[self.counted :]):
                result[tuple(at[done] for at in coordinates)] = value[done]
            return [value[left] for value in (*coordinates, *after)]

        all_go_on = ops.reduce(ops.AllTrue, going)
        state = list(ops.cond(all_go_on, lambda: [*coordinates, *after], shrink))
        return state + (self._tick(clock, lanes.sizes[0], all_go_on) if self.watched else [])

    def _tick(self, clock: list[Sym], running: Any, all_go_on: Sym) -> list[Sym]:
        """Count the turns and the work, and give the strip up if no lane has ended for long."""
        turns, deadline, work = clock
        (deadline,) = ops.cond(all_go_on, lambda: deadline, lambda: _PATIENCE + _OUTLIER * turns)
        late = as_sym(turns > deadline)
        if not self.frame.is_listed:  # While every lane is running, Python is in the first.
            late &= running < math.prod(self.frame.sizes)
        emit(GiveUp(late))
        return [turns + 1, deadline, work + running]

    def finish(self, state: list[Sym]) -> None:
        """Run the last lanes. Once one has doubled the work so far, to start again is cheap."""
        coordinates, values, clock = self._parts(state)
        start = values.pop(0) if self.counted else None
        lanes = self.frame.listed(coordinates)
        finals = one_by_one(lanes, self.plan.loop, values, start, clock[-1] if clock else None)
        for result, final in zip(self.results, finals):
            result[tuple(coordinates)] = final


def _watch(frame: Frame, plan: Plan) -> bool:
    """Whether an endless lane of a `While` could keep an earlier lane from raising its error."""
    nest = frame.nest
    for access in nest.accesses:
        if access.writes and nest.is_invariant(access.array):
            frame.guards.tests[Writeable, access.array] = None
    if not any(_may_raise(nest, sym) for sym in _later(frame.root_plan, plan)):
        return False
    if not frame.retries.is_possible:
        raise Refusal("a while loop in it may never end, and so hide an earlier iteration's error")
    return True


def _later(outer: Plan, plan: Plan, repeats: bool = False) -> Iterator[Sym]:
    """The statements, outside the loop of `plan`, that may run after it in the same strip."""
    repeats = repeats or not outer.mode.is_vector
    reached = repeats
    for step in outer.steps:
        inner = outer.inner.get(step.sym)
        if inner is not None and plan in inner.walk():
            reached = True
            yield from () if inner is plan else _later(inner, plan, repeats)
        elif reached:
            yield from step.symbols
            yield from (sym for block in step.sym.op.blocks for sym, _ in block.walk())


def _may_raise(nest: Nest, sym: Sym) -> bool:
    op = sym.op
    if isinstance(op, ops.Store) and not np.can_cast(op.value.dtype, op.array.dtype):
        return op.array.numeric.kind in "iu"
    if not isinstance(op, ops.Load | ops.Store | ops.View | ops.Assign):
        return op.may_fail()
    # The guard keeps a regular access in bounds, unless it leaves that to a branch.
    return any(
        not all(map(nest.patterns.is_affine, access.indices))
        or any(branch.op.inputs[0] in nest.positional for branch, _ in access.branches)
        for access in nest.patterns[sym]
    )
