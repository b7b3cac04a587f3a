"""One step that is not a loop, for all the lanes of a frame."""

from __future__ import annotations

import math
from typing import Any

from graphkit import Array, Op, Refusal, Scalar, Sym, as_sym, constant, dim, emit, ops, unpack
from graphkit.analyzers.loops.affine import user_name
from graphkit.analyzers.naming import statement_name
from graphkit.kit import declared_form, fold, is_standard, leaves
from graphkit.transformers.vectorize import memory
from graphkit.transformers.vectorize.accumulation import neutral
from graphkit.transformers.vectorize.arithmetic import compute
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lane_forms import sees_a_write
from graphkit.transformers.vectorize.lifted import anywhere, choose, is_uniform, negation
from graphkit.transformers.vectorize.nest import unsupported
from graphkit.transformers.vectorize.steps import Task
from graphkit.transformers.vectorize.stores import stored, write


def emit_statement(frame: Frame, step: Task) -> None:
    sym, op = step.sym, step.sym.op
    if frame.nest.is_address(sym):
        return None
    if isinstance(op, ops.Store | ops.Assign):
        return _store(frame, step)
    if isinstance(op, ops.Check):
        return frame.fail_if(negation(frame.operand(op.condition)), op.error, op.message)
    if op.has_writes or (op.observable and not isinstance(op, ops.Raise)):
        raise Refusal(f"{statement_name(sym)} has to happen once for each iteration, in order")
    value = _value(frame, sym, op)
    if isinstance(sym.type, Array) and frame.nest.program.history.written(
        frame.nest.program.aliases.roots(sym)
    ):
        value = _private(frame, sym, value)
    if not value.name and user_name(sym):
        value.name = sym.name
    return frame.bind(sym, value)


def _value(frame: Frame, sym: Sym, op: Op) -> Sym:
    match op:
        case ops.Load():
            return _operand(frame, sym, op.array)
        case ops.Project(source, position) if isinstance(source.op, ops.If):
            a, b = (frame.operand(block.results[position]) for block in source.op.blocks)
            return _select(frame, source.op.condition, a, b)
        case ops.Project(source, position) if declared_form(source.op, "lane") is not None:
            return unpack(frame[source])[position]
        case ops.Subscript():
            return _stepped(frame, sym, op)
        case ops.Dim(array, axis):
            return as_sym(frame.evaluate(frame.nest.patterns.size(array, axis)))
        case ops.Creation() if not any(frame[x].ndim for x in op.shape if isinstance(x, Sym)):
            # A negative size must raise, even if nothing is left that needs the array.
            frame.guards.require(*(frame.nest.patterns.size(sym, k) for k in range(sym.ndim)))
            if getattr(op, "like", None) is not None:
                op = op.replace(like=None)
    values = {x: _operand(frame, sym, x) for x in op.inputs}
    if all(is_uniform(new, old) for old, new in values.items()):
        return _once(frame, sym, op.map_inputs(values.__getitem__))
    is_view = sym.type.mutable and op.effects().aliases and not is_standard(op)
    is_known = isinstance(sym.type, Scalar | Array) or declared_form(op, "lane") is not None
    if op.observable or is_view or not is_known:
        raise unsupported(sym)
    return compute(frame, sym, values)


def _stepped(frame: Frame, sym: Sym, op: ops.Subscript) -> Sym:
    """A slice with a step is cut from the lanes of the whole axis."""
    cuts = [x or slice(None) for x in op.index if x is None or isinstance(x, slice)]
    if sees_a_write(frame, sym) or any(isinstance(x, Sym) for x in leaves(cuts)):
        raise unsupported(sym)
    whole = memory.read(frame, frame.nest.access(sym, op.array))
    return whole[(..., *cuts)]


def _operand(frame: Frame, sym: Sym, operand: Sym) -> Sym:
    access = next((a for a in frame.nest.patterns[sym] if a.operand is operand), None)
    update = access and frame.conflicts.update_of(access)
    if update:
        return neutral(frame, update.ufunc, operand.numeric.element)
    if operand in frame.nest.patterns.views or (
        isinstance(sym.op, ops.Load) and operand is sym.op.array
    ):
        if access is None:
            raise unsupported(sym)
        return memory.read(frame, access)
    return frame[operand]


def _once(frame: Frame, sym: Sym, op: Op) -> Sym:
    """A statement that is the same in all lanes. If it may fail, some lane must want it."""
    if sym.type.mutable and op.effects().aliases:
        raise unsupported(sym)
    if (known := fold(op, sym.type)) is not None:
        return as_sym(known)
    if isinstance(sym.type, Array) and frame.neutral.intersection(op.inputs):
        return compute(frame, sym, dict(zip(sym.op.inputs, op.inputs)))
    if frame.mask is None or not op.may_fail():
        return emit(op)
    if sym.type.mutable:
        raise Refusal("a branch in it makes an array that may not be valid")
    frame.flush_checks()
    return ops.cond(
        anywhere(frame.mask), lambda: [emit(op)], lambda: [emit(ops.Undefined(sym.type))]
    )[0]


def _select(frame: Frame, condition: Sym, a: Sym, b: Sym) -> Sym:
    """The result of a branch. The first step of `if x > best: best = x` needs no comparison."""
    test = frame.operand(condition)
    if b in frame.neutral and set(test.op.inputs) == {a, b} and a.numeric.kind == "f":
        picks_greater = isinstance(test.op, ops.Greater | ops.GreaterEqual) == (
            test.op.inputs[0] is a
        )
        if isinstance(test.op, ops.Greater | ops.Less) and constant(b) == (
            -math.inf if picks_greater else math.inf
        ):
            return emit((ops.Fmax if picks_greater else ops.Fmin)(b, a))
    return choose(test, a, b)


def _private(frame: Frame, sym: Sym, value: Sym) -> Sym:
    """An array that the body makes and then writes, with a part for each lane."""
    items: list[Any] = [dim(value, axis) for axis in range(value.ndim - sym.ndim, value.ndim)]
    return ops.full((*frame.sizes, *items), frame.lift(value, sym.ndim, sym.ndim), sym.dtype)


def _store(frame: Frame, step: Task) -> None:
    array = step.sym.op.inputs[0]
    access = frame.nest.access(step.sym, array, writes=True)
    items, mask, value = len(access.spans), frame.mask, None
    for store in reversed(step.stores or [step]):
        old = store.sym.op.inputs[-1]
        if old.ndim > items:
            raise unsupported(store.sym)
        frame.mask = frame.mask_of(store.predicate) if step.stores else mask
        own = frame.lift(_operand(frame, store.sym, old), old.ndim, items)
        own = stored(frame, own, old, array)
        if value is None:
            value = own
        else:  # The stores after this one are those of the paths that its own tests rule out.
            value = choose(frame.condition(store.predicate[len(step.predicate) :]), own, value)
    frame.mask = mask
    assert value is not None
    write(frame, access, value)
    frame.retries.after(step.symbols)
