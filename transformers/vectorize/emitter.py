"""Writing out a plan: each loop in its mode, and the guard around them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.analyzers.affine import Affine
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
from graphkit.ir.tracing import copy_block, copy_statements
from graphkit.transformers.vectorize.accumulation import Accumulator
from graphkit.transformers.vectorize.frame import Frame, both
from graphkit.transformers.vectorize.guards import plus
from graphkit.transformers.vectorize.nest import Blocked
from graphkit.transformers.vectorize.planning import Mode, Plan, Planner
from graphkit.transformers.vectorize.statements import emit_statement
from graphkit.transformers.vectorize.steps import Step


def emit_nest(planner: Planner, outer: Callable[[Sym], Sym]) -> tuple[Sym, ...]:
    """Emit the nest as planned, and return its results. If it raises `Blocked`, nothing is left."""
    loop = planner.nest.loop

    def serial() -> tuple[Sym, ...]:
        copies = {sym: outer(sym) for sym in loop.op.uses}
        copy_statements([loop], copies)
        return unpack(copies[loop])

    def guarded() -> Any:
        frame = Frame(planner, outer)
        conditions = _hoist(frame)
        fast = trace_block(lambda: _loop(frame, planner.plan))
        conditions += planner.guards.emit(frame.atom, frame.__getitem__)
        guard = functools.reduce(both, map(as_sym, conditions), as_sym(True))
        if constant(guard):
            return inline(fast)
        return unpack(emit(ops.If(guard, fast, trace_block(serial))))

    return copy_block(trace_block(guarded), (), {})


def _hoist(frame: Frame) -> list[Any]:
    """Emit what does not change in the nest. Return whether each load was in bounds."""
    conditions = []
    for sym in frame.nest.hoisted:
        op = sym.op.map_inputs(frame.__getitem__)
        if isinstance(op, ops.Load) and op.may_fail():
            sizes = zip(op.indices, op.array.shape)
            valid = functools.reduce(both, [as_sym((at >= -n) & (at < n)) for at, n in sizes])
            undefined = functools.partial(emit, ops.Undefined(sym.type))
            (frame.values[sym],) = ops.cond(valid, functools.partial(emit, op), undefined)
            conditions.append(valid)
        else:
            frame.values[sym] = emit(op)
    return conditions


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
    recurrences = frame.nest.recurrences[plan.loop]
    results = {}
    for group in plan.groups:
        run = functools.partial(_run, frame, plan, group.steps)
        accumulators = [
            Accumulator(outer, frame, plan.loop, x, inits[recurrences.index(x)])
            for x in group.recurrences
        ]
        for accumulator in accumulators:
            accumulator.start()
        run()
        for accumulator in accumulators:
            result = accumulator.finish(run)
            results[accumulator.recurrence] = _kept(frame, result)
    frame.flush_checks()
    return [results[recurrence] for recurrence in recurrences]


def _serial_body(frame: Frame, plan: Plan, inputs: Sequence[Any]) -> list[Sym]:
    body = plan.loop.op.blocks[0]
    for old, new in zip(body.inputs, inputs, strict=True):
        frame.bind(old, as_sym(new))
    _run(frame, plan, plan.steps)
    frame.flush_checks()
    return [_kept(frame, frame.operand(result)) for result in body.results]


def _kept(frame: Frame, value: Sym) -> Sym:
    """A value that outlives its frame, and so the frame's watch over what it is a view of."""
    return emit(ops.Copy(value)) if frame.shown_by(value) else value


def _full(frame: Frame, value: Sym) -> Sym:
    """A value with one type whatever it varies with, as blocks must give."""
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


def _axis(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, _, step = map(frame.evaluate, frame.nest.bounds(plan.loop))
    trips = frame.guards.trips(plan.loop)
    if trips is None:
        raise Blocked("its step is zero")
    size = frame.evaluate(trips)

    def run() -> list[Sym]:
        inner = frame.child(size)
        inner.add_iterator(plan.loop.op.blocks[0].inputs[0], start, step)
        return _vector_body(frame, inner, plan, inits)

    if all(map(frame.nest.is_known, trips.atoms)) and frame.guards.require(trips - 1):
        return run()
    return _unless_empty(frame, size, inits, run) if frame.rank else inits


def _box(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    iterator, box = plan.loop.op.blocks[0].inputs[0], frame.planner.box(plan.loop)
    assert box is not None
    if not frame.guards.require(box[1] - box[0]):
        return inits
    start, stop, step = frame.nest.bounds(plan.loop)
    rises = step == 1
    inner = frame.child(frame.evaluate(box[1] - box[0] + 1))
    inner.add_iterator(iterator, frame.evaluate(box[not rises]), 1 if rises else -1)
    frame.guards.extremes[Affine.of(iterator).atoms[0]] = box
    low, high = (start, stop - 1) if rises else (stop + 1, start)
    at = inner[iterator]
    tests = [at >= inner.evaluate(low)] if low != box[0] else []
    tests += [at <= inner.evaluate(high)] if high != box[1] else []
    if tests:
        inner.mask = inner.loop_mask = inner.masked(functools.reduce(both, tests))
        inner.positional = True
    return _vector_body(frame, inner, plan, inits)


def _ragged(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, stop, _ = (frame.array(as_sym(frame.evaluate(x))) for x in frame.nest.bounds(plan.loop))
    counts = frame.spread(frame.where_active(np.maximum(stop - start, 0), 0)).ravel()
    ends = np.cumsum(counts)

    def repeated(values: Sym) -> Sym:
        return emit(ops.Call("repeat", (frame.spread(values).ravel(), counts), {}, i64[None]))

    def run() -> list[Sym]:
        inner = frame.child(coordinates=[repeated(frame.positions(k)) for k in range(frame.rank)])
        shifts = stop - ends.reshape(frame.sizes)
        inner.bind(plan.loop.op.blocks[0].inputs[0], inner.positions(0) + repeated(shifts))
        return _vector_body(frame, inner, plan, inits)

    return _unless_empty(frame, ends[-1], inits, run)


def _unrolled(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, _, step = map(frame.evaluate, frame.nest.bounds(plan.loop))
    for count in range(frame.evaluate(frame.guards.trips(plan.loop) or Affine())):
        inits = _serial_body(frame.child(), plan, [start + count * step, *inits])
    return inits


def _lockstep(frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    start, stop, step = map(frame.evaluate, frame.nest.bounds(plan.loop))

    def body(*inputs: Sym) -> list[Sym]:
        inputs[0].name = plan.loop.op.blocks[0].inputs[0].name
        return [_full(frame, x) for x in _serial_body(frame.child(), plan, inputs)]

    return list(ops.for_loop(start, stop, step, [_full(frame, x) for x in inits], body))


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
        end = lanes.evaluate(stop)
        return at > end if (step.constant or 1) < 0 else at < end

    first = goes_on(frame, state[0]) if counted else frame.operand(op.inputs[0])
    first = frame.spread(frame.masked(frame.array(first)))
    places = emit(ops.Call("nonzero", (first,), {}, TupleType((i64[None],) * frame.rank)))
    results = [ops.full(frame.sizes, init, init.dtype) for init in inits]

    def body(*carried: Sym) -> list[Any]:
        coordinates, values = carried[: frame.rank], carried[frame.rank :]
        inner = frame.child(coordinates=coordinates)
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


_MODES = {
    Mode.AXIS: _axis,
    Mode.BOX: _box,
    Mode.RAGGED: _ragged,
    Mode.UNROLLED: _unrolled,
    Mode.LOCKSTEP: _lockstep,
    Mode.DIVERGENT: _divergent,
}
