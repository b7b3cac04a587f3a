"""Writing out a plan: each loop in its mode, and what must hold on entry to them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphkit import Sym, as_sym, constant, emit, ops, trace_block
from graphkit.analyzers.loops.affine import implies
from graphkit.kit import located
from graphkit.transformers.schedule.offers import Version
from graphkit.transformers.vectorize import axes, integers, lockstep, memory, selection
from graphkit.transformers.vectorize.accumulation import Accumulator
from graphkit.transformers.vectorize.distribution import emit_serial
from graphkit.transformers.vectorize.divergence import emit_divergent
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import both
from graphkit.transformers.vectorize.lifting import emit_statement
from graphkit.transformers.vectorize.modes import Mode, Plan
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.planning import Planner
from graphkit.transformers.vectorize.ragged import emit_ragged
from graphkit.transformers.vectorize.search import emit_search
from graphkit.transformers.vectorize.space import live
from graphkit.transformers.vectorize.steps import Task


def emit_nest(planner: Planner, outer: Callable[[Sym], Sym], strip_size: int | None) -> Version:
    """Draft the nest as planned. `outer` gives the new symbols for those around it."""
    plan, guards = planner.plan, planner.guards
    frame = Frame(planner.conflicts, plan, outer, strip_size)
    integers.require_fitting_inputs(guards)
    conditions = _hoist(frame)
    fast = trace_block(lambda: _loop(frame, plan))
    if any(isinstance(sym.op, ops.Arange) for sym in live(fast)):
        integers.require_fitting_iterators(guards)
    conditions += guards.emit(frame.atom, frame.__getitem__)
    # Too few lanes say nothing against the loops that the plan kept serial, and too much memory
    # nothing against any inner loop.
    return Version(fast, conditions, covers_inner=plan.is_regular and not frame.space.is_guarded)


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
    claims = (*access.conditions, *nest.patterns.margins(access, wraps=True))
    return all(implies(nest.facts, claim) for claim in claims)


def _loop(frame: Frame, plan: Plan) -> list[Sym]:
    op = plan.loop.op
    assert isinstance(op, ops.Loop)
    frame.flush_checks()
    frame.before_write(frame.nest.program.aliases.footprint(plan.loop).writes)
    inits = [frame.operand(sym) for sym in op.inputs[len(op.inputs) - len(op.carried) :]]
    if plan.mode not in (Mode.AXIS, Mode.BOX, Mode.UNROLLED):  # Its body runs more than once.
        frame.retries.after([plan.loop])
    results = _MODES[plan.mode](frame, plan, inits)
    return [x if x.ndim else ops.cast(x, old.type) for x, old in zip(results, op.carried)]


def _run(frame: Frame, plan: Plan, steps: Sequence[Task]) -> None:
    positional, done = frame.positional, 0
    while done < len(steps):
        with located(steps[done].sym):
            done += _run_first(frame, plan, steps[done:], positional)
    frame.mask, frame.positional = frame.loop_mask, positional
    frame.mark()


def _run_first(frame: Frame, plan: Plan, steps: Sequence[Task], positional: bool) -> int:
    """Emit the first step, or the costly branch that it starts, and return how many that was."""
    step = steps[0]
    frame.mark(step.sym)
    if step.predicate and constant(frame.condition(step.predicate)) == 0:
        frame.bind(step.sym, emit(ops.Undefined(step.sym.type)))
        return 1
    frame.mask = frame.mask_of(step.predicate)
    frame.positional = frame.mask is not None and (
        positional or any(test in frame.nest.positional for test, _ in step.predicate)
    )
    if branch := selection.costly_branch(frame, plan, steps):
        selection.emit_branch(frame, plan, branch, _run)
    else:
        _step(frame, plan, step)
    return len(branch) or 1


def _step(frame: Frame, plan: Plan, step: Task) -> None:
    sym, op = step.sym, step.sym.op
    if op.blocks:
        for position, result in enumerate(_loop(frame, plan.inner[sym])):
            frame.bind((sym.id, position), result)
    elif isinstance(op, ops.Project) and isinstance(op.source.op, ops.Loop):
        frame.bind(sym, frame.result_of(op.source, op.position))
    else:
        emit_statement(frame, step)


def _vector_body(outer: Frame, frame: Frame, plan: Plan, inits: list[Sym]) -> list[Sym]:
    values = {x.source: init for x, init in zip(frame.nest.recurrences[plan.loop], inits)}
    starts = dict(values)
    with memory.scratch_copies(frame, plan.loop):
        for group in selection.join_branches(plan.groups):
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


_MODES: dict[Mode, Callable[[Frame, Plan, list[Sym]], list[Sym]]] = {
    Mode.AXIS: functools.partial(axes.emit_axis, body=_vector_body),
    Mode.SPLIT: functools.partial(axes.emit_axis, body=_vector_body),
    Mode.BOX: functools.partial(axes.emit_box, body=_vector_body),
    Mode.RAGGED: functools.partial(emit_ragged, body=_vector_body),
    Mode.SEARCH: functools.partial(emit_search, run=_run),
    Mode.UNROLLED: functools.partial(lockstep.emit_unrolled, body=_serial_body),
    Mode.LOCKSTEP: functools.partial(lockstep.emit_lockstep, body=_serial_body),
    Mode.MASKED: functools.partial(lockstep.emit_lockstep, body=_serial_body),
    Mode.WAVEFRONT: functools.partial(lockstep.emit_wavefront, body=_serial_body),
    Mode.DIVERGENT: functools.partial(emit_divergent, body=_serial_body),
}
