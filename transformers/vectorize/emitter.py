"""Writing out a plan: each loop in its mode, and the guard around them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.analyzers.affine import Affine, implies
from graphkit.ir import (
    Sym,
    TupleType,
    as_sym,
    constant,
    convert,
    dim,
    emit,
    i64,
    inline,
    trace_block,
    unpack,
)
from graphkit.ir.builder import current_builder
from graphkit.ir.copying import copy_block
from graphkit.transformers.vectorize import memory
from graphkit.transformers.vectorize.accumulation import Accumulator
from graphkit.transformers.vectorize.distribution import emit_serial
from graphkit.transformers.vectorize.frame import Frame, both, choose
from graphkit.transformers.vectorize.guards import plus, times
from graphkit.transformers.vectorize.nest import Blocked, Nest
from graphkit.transformers.vectorize.planning import Planner
from graphkit.transformers.vectorize.plans import Mode, Plan
from graphkit.transformers.vectorize.search import emit_search
from graphkit.transformers.vectorize.statements import emit_statement
from graphkit.transformers.vectorize.steps import Step


def emit_nest(
    planner: Planner, outer: Callable[[Sym], Sym], serial: Callable[[], Sym]
) -> tuple[Sym, ...]:
    """Emit the nest as planned, and return its results. If it raises `Blocked`, nothing is left.

    `outer` gives the new symbols for those around the nest, and `serial` emits the loop that runs
    when the guard fails.
    """

    def guarded() -> Any:
        frame = Frame(planner.conflicts, outer)
        conditions = _hoist(frame)
        fast = trace_block(lambda: _loop(frame, planner.plan))
        conditions += planner.guards.emit(frame.atom, frame.__getitem__)
        guard = functools.reduce(both, map(as_sym, conditions), as_sym(True))
        if constant(guard):
            return inline(fast)
        return unpack(emit(ops.If(guard, fast, trace_block(lambda: unpack(serial())))))

    return copy_block(trace_block(guarded), (), {})


def _hoist(frame: Frame) -> list[Any]:
    """Emit what does not change in the nest. Return whether each load was in bounds."""
    conditions = []
    for sym in frame.nest.hoisted:
        op = sym.op.map_inputs(frame.__getitem__)
        if isinstance(op, ops.Load) and not _is_in_bounds(frame.nest, sym):
            sizes = zip(op.indices, op.array.shape)
            valid = functools.reduce(both, [as_sym((at >= -n) & (at < n)) for at, n in sizes])
            undefined = functools.partial(emit, ops.Undefined(sym.type))
            (frame.values[sym],) = ops.cond(valid, functools.partial(emit, op), undefined)
            conditions.append(valid)
        else:
            frame.values[sym] = emit(op)
    return conditions


def _is_in_bounds(nest: Nest, load: Sym) -> bool:
    (access,) = nest.patterns[load]
    claims = list(access.conditions)
    for axis, at in enumerate(access.indices):
        size = nest.patterns.size(access.array, axis)
        claims += at + size, size - 1 - at
    return all(implies(nest.facts, claim) for claim in claims)


def _loop(frame: Frame, plan: Plan) -> list[Sym]:
    op = plan.loop.op
    assert isinstance(op, ops.Loop)
    frame.flush_checks()
    frame.before_write(frame.nest.program.aliases.footprint(plan.loop).writes)
    inits = [frame.operand(sym) for sym in op.inputs[len(op.inputs) - len(op.carried) :]]
    results = _MODES[plan.mode](frame, plan, inits)
    return [x if x.ndim else ops.cast(x, old.type) for x, old in zip(results, op.carried)]


def _run(frame: Frame, plan: Plan, steps: Sequence[Step]) -> None:
    builder, positional = current_builder(), frame.positional
    location = builder.location
    for step in steps:
        sym, op = step.sym, step.sym.op
        builder.location = sym.location or location
        if step.predicate and constant(frame.condition(step.predicate)) == 0:
            frame.bind(sym, emit(ops.Undefined(sym.type)))
            continue
        frame.mask = frame.mask_of(step.predicate)
        frame.positional = frame.mask is not None and (
            positional or any(test in frame.nest.positional for test, _ in step.predicate)
        )
        if op.blocks:
            for position, result in enumerate(_loop(frame, plan.inner[sym])):
                frame.bind((sym.id, position), result)
        elif isinstance(op, ops.Project) and isinstance(op.source.op, ops.Loop):
            frame.bind(sym, frame.values[op.source.id, op.position])
        else:
            emit_statement(frame, step)
    frame.mask, frame.positional, builder.location = frame.loop_mask, positional, location


def _vector_body(outer: Frame, frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    values = {x.source: init for x, init in zip(frame.nest.recurrences[plan.loop], inits)}
    starts = dict(values)
    with memory.scratch_copies(frame, plan.loop):
        for group in plan.groups:
            sources = [x.source for x in group.recurrences]
            if group.reason:
                values |= zip(
                    sources, emit_serial(frame, plan, group, [starts[x] for x in sources])
                )
                continue
            starts |= {x: memory.read_first(frame, x) for x in sources if x not in starts}
            accumulators = [
                Accumulator(outer, frame, plan.loop, x, starts) for x in group.recurrences
            ]
            for accumulator in accumulators:
                accumulator.start()
            run = functools.partial(_run, frame, plan, group.steps)
            run()
            values |= zip(sources, [frame.kept(x.finish(run)) for x in accumulators])
    frame.flush_checks()
    return [*values.values()][: len(inits)]


def _serial_body(frame: Frame, plan: Plan, inputs: Sequence[Any]) -> list[Sym]:
    body = plan.loop.op.blocks[0]
    for old, new in zip(body.inputs, inputs, strict=True):
        frame.bind(old, as_sym(new))
    with memory.scratch_copies(frame, plan.loop):
        _run(frame, plan, plan.steps)
    frame.flush_checks()
    return [frame.kept(frame.operand(result)) for result in body.results]


def _full(frame: Frame, value: Sym) -> Sym:
    """A value with one type whatever it varies with, as blocks must give."""
    if not frame.rank:
        return ops.cast(value, value.dtype)
    shape = tuple(size if isinstance(size, int) else None for size in frame.sizes)
    return convert(frame.spread(value), value.numeric.element[shape])


def _unless_empty(
    frame: Frame, size: Any, inits: list[Sym], run: Callable[[], list[Sym]]
) -> list[Sym]:
    if not isinstance(size, Sym):
        return run() if size > 0 else inits
    full = functools.partial(_full, frame)
    return list(ops.cond(size > 0, lambda: [*map(full, run())], lambda: [*map(full, inits)]))


# ---- The modes ----


def _range(frame: Frame, plan: Plan) -> tuple[Any, Any, Any, Affine | None]:
    """A loop's start, stop and step. If it is shifted, they count from the shift that follows."""
    start, stop, step = frame.nest.bounds(plan.loop)
    shift = start if plan.shifted else Affine()
    low, high, stride = map(frame.evaluate, (start - shift, stop - shift, step))
    return low, high, stride, shift if plan.shifted else None


def _axis(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, _, step, shift = _range(frame, plan)
    trips = frame.guards.trips(plan.loop)
    if trips is None:
        raise Blocked("its step is zero")
    size = frame.evaluate(trips)

    def run() -> list[Sym]:
        inner = frame.child(size)
        inner.add_iterator(plan.iterator, start, step, shift)
        return _vector_body(frame, inner, plan, inits)

    if all(map(frame.nest.is_known, trips.atoms)) and frame.guards.require(trips - 1):
        return run()
    return _unless_empty(frame, size, inits, run) if frame.rank else inits


def _split(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, stop, _ = map(frame.evaluate, frame.nest.bounds(plan.loop))
    pivot = frame.evaluate(plan.pivot or Affine())

    def edge(at: Sym) -> Sym:
        return ops.scalar_max(start, ops.scalar_min(at, stop))

    def part(run: Sym, low: Sym, *carried: Sym) -> list[Sym]:
        (high,) = ops.cond(run < 2, lambda: edge(run + pivot), lambda: stop)

        def vector() -> list[Sym]:
            inner = frame.child(high - low)
            inner.add_iterator(plan.iterator, low, 1)
            return _vector_body(frame, inner, plan, list(carried))

        return [high, *_unless_empty(frame, high - low, list(carried), vector)]

    return list(ops.for_loop(0, 3, 1, [start, *(_full(frame, x) for x in inits)], part)[1:])


def _whole_range(frame: Frame, plan: Plan) -> tuple[Any, Any, int] | None:
    """The start, length and step of a range that holds the loop's in every lane."""
    box = frame.guards.box(plan.loop)
    if box is None or not frame.guards.require(box[1] - box[0]):
        return None
    frame.guards.extremes[Affine.of(plan.iterator).atoms[0]] = box
    rises = frame.nest.bounds(plan.loop)[2] == 1
    return frame.evaluate(box[not rises]), frame.evaluate(box[1] - box[0] + 1), 1 if rises else -1


def _mask_range(frame: Frame, plan: Plan) -> Sym:
    """Rule out the lanes in which the iterator is outside the loop's own range."""
    start, stop, step = frame.nest.bounds(plan.loop)
    low, high = (start, stop - 1) if step == 1 else (stop + 1, start)
    least, greatest = frame.guards.extremes[Affine.of(plan.iterator).atoms[0]]
    at = frame[plan.iterator]
    tests = [at >= frame.evaluate(low)] if low != least else []
    tests += [at <= frame.evaluate(high)] if high != greatest else []
    inside = functools.reduce(both, tests, as_sym(True))
    if tests:
        frame.mask = frame.loop_mask = frame.masked(frame.array(inside))
        frame.positional = True
    return inside


def _box(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    if (whole := _whole_range(frame, plan)) is None:
        return inits
    inner = frame.child(whole[1])
    inner.add_iterator(plan.iterator, whole[0], whole[2])
    _mask_range(inner, plan)
    return _vector_body(frame, inner, plan, inits)


def _ragged(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, stop, _ = (frame.array(as_sym(frame.evaluate(x))) for x in frame.nest.bounds(plan.loop))
    counts = frame.spread(frame.where_active(emit(ops.Maximum(stop - start, 0)), 0)).ravel()
    ends = np.cumsum(counts)

    def repeated(values: Sym) -> Sym:
        return emit(ops.Call("repeat", (frame.spread(values).ravel(), counts), {}, i64[None]))

    def run() -> list[Sym]:
        inner = frame.listed([repeated(frame.positions(k)) for k in range(frame.rank)])
        shifts = stop - ends.reshape(frame.sizes)
        inner.bind(plan.iterator, inner.positions(0) + repeated(shifts))
        return _vector_body(frame, inner, plan, inits)

    return _unless_empty(frame, ends[-1], inits, run)


def _unrolled(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, _, step, shift = _range(frame, plan)
    for count in range(frame.evaluate(frame.guards.trips(plan.loop) or Affine())):
        inner = frame.child()
        at = inner.add_iterator(plan.iterator, start + count * step, 0, shift)
        inits = _serial_body(inner, plan, [at, *inits])
    return inits


def _lockstep(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    shift = None
    if plan.mode is Mode.LOCKSTEP:
        start, stop, step, shift = _range(frame, plan)
    elif (whole := _whole_range(frame, plan)) is not None:
        start, stop, step = whole[0], plus(whole[0], times(*whole[1:])), whole[2]
    else:
        return inits

    def body(at: Sym, *carried: Sym) -> list[Sym]:
        at.name, inner = plan.iterator.name, frame.child()
        at = inner.add_iterator(plan.iterator, at, 0, shift)
        inside = _mask_range(inner, plan) if plan.mode is Mode.MASKED else as_sym(True)
        results = _serial_body(inner, plan, [at, *carried])
        return [_full(frame, choose(inside, new, old)) for new, old in zip(results, carried)]

    return list(ops.for_loop(start, stop, step, [_full(frame, x) for x in inits], body))


def _wavefront(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    """At each turn, lane `p` takes iteration `turn - lag * p`, if it has one."""
    start, _, step = map(frame.evaluate, frame.nest.bounds(plan.loop))
    trips, lag = frame.guards.trips(plan.loop), plan.lag
    if trips is None or not frame.guards.require(trips - lag):  # Some turns would have no lane.
        raise Blocked(plan.reason)
    count, lanes = frame.evaluate(trips), frame.sizes[-1]

    carried = [ops.full(frame.sizes, init, init.dtype) for init in inits]

    def body(turn: Sym) -> None:
        first = ops.scalar_max((turn - count) // lag + 1, 0)
        last = ops.scalar_min(turn // lag + 1, lanes)
        inner, views = frame.window(first, last), [x[..., first:last] for x in carried]
        at = plus(start, times(turn - times(first, lag), step))
        inner.add_iterator(plan.iterator, at, times(step, -lag))
        results = _serial_body(inner, plan, [inner[plan.iterator], *map(ops.copy, views)])
        for view, result in zip(views, results):
            ops.assign(view, result)

    ops.for_loop(0, plus(count, times(lanes - 1, lag)), 1, [], body)
    return carried


def _divergent(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    op = plan.loop.op
    assert isinstance(op, ops.Loop)
    counted = isinstance(op, ops.For)
    state = list(inits)
    if counted:
        start, stop, step = frame.nest.bounds(plan.loop)
        if not step.constant and not frame.guards.require(step - 1):
            raise Blocked("the step of an inner loop may be zero or negative")
        state.insert(0, ops.cast(frame.evaluate(start), i64))

    def goes_on(lanes: Frame, at: Sym) -> Sym:
        end = as_sym(lanes.evaluate(stop))
        return at > end if (step.constant or 1) < 0 else at < end

    first = goes_on(frame, state[0]) if counted else frame.operand(op.inputs[0])
    first = frame.spread(frame.masked(frame.array(first)))
    places = emit(ops.Call("nonzero", (first,), {}, TupleType((i64[None],) * frame.rank)))
    results = [ops.full(frame.sizes, init, init.dtype) for init in inits]

    def body(*carried: Sym) -> list[Any]:
        coordinates, values = carried[: frame.rank], carried[frame.rank :]
        inner = frame.listed(coordinates)
        after = [inner.spread(x) for x in _serial_body(inner, plan, values)]
        going = after.pop() if op.keep_going is not None else as_sym(True)
        if counted:
            after.insert(0, plus(values[0], inner.evaluate(step)))
            going = both(going, goes_on(inner, after[0]))

        def shrink() -> list[Sym]:
            done, left = (
                emit(ops.Call("flatnonzero", (x,), {}, i64[None])) for x in (~going, going)
            )
            for result, value in zip(results, after[counted:]):
                result[tuple(at[done] for at in coordinates)] = value[done]
            return [value[left] for value in (*coordinates, *after)]

        state = ops.cond(ops.reduce(ops.AllTrue, going), lambda: [*coordinates, *after], shrink)
        return [*state, dim(state[0]) > 0]

    coordinates = unpack(places)
    state = [*coordinates, *(frame.spread(value)[coordinates] for value in state)]
    emit(ops.While(dim(state[0]) > 0, state, trace_block(body, *(x.type for x in state))))
    return results


_MODES: dict[Mode, Callable[[Frame, Plan, list[Sym]], list[Sym]]] = {
    Mode.AXIS: _axis,
    Mode.SPLIT: _split,
    Mode.SEARCH: functools.partial(emit_search, run=_run),
    Mode.BOX: _box,
    Mode.MASKED: _lockstep,
    Mode.WAVEFRONT: _wavefront,
    Mode.RAGGED: _ragged,
    Mode.UNROLLED: _unrolled,
    Mode.LOCKSTEP: _lockstep,
    Mode.DIVERGENT: _divergent,
}
