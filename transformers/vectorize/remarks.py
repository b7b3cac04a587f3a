"""What became of a loop in a vectorized nest, in the user's names."""

from __future__ import annotations

from graphkit import Sym
from graphkit.analyzers.loops.affine import user_name
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.analyzers.timing import is_bulk
from graphkit.transformers.vectorize.conflicts import Conflicts
from graphkit.transformers.vectorize.modes import Mode, Plan
from graphkit.transformers.vectorize.planning import Planner

_OPERATORS = {
    "add": "sum",
    "multiply": "product",
    "bitwise_or": "bitwise or",
    "bitwise_and": "bitwise and",
    "bitwise_xor": "exclusive or",
}
_SERIAL = {
    Mode.UNROLLED: "is unrolled into whole-array statements",
    Mode.LOCKSTEP: "stays serial, on whole arrays",
    Mode.MASKED: "stays serial, on whole arrays with a mask for its range",
    Mode.WAVEFRONT: "stays serial, on whole diagonals",
    Mode.DIVERGENT: "stays serial, on the elements still running",
}
_VECTOR = {
    Mode.SEARCH: "a look ahead for the iteration that exits",
    Mode.BOX: "a mask for its range",
    Mode.RAGGED: "its ranges end to end",
}


def stays_serial(loop: Sym) -> str:
    """How the remark on a loop that lanes did not get begins. The reason follows."""
    return f"{loop_name(loop)} stays serial: "


def describe(conflicts: Conflicts, plan: Plan) -> str:
    name = loop_name(plan.loop)
    if plan.mode in _SERIAL:
        return f"{name} {_SERIAL[plan.mode]}: {plan.reason}"
    for group in plan.groups:
        if group.reason:
            return f"{name} is vectorized but for one part, which stays serial: {group.reason}"
    parts = [_VECTOR[plan.mode]] if plan.mode in _VECTOR else []
    if plan.pivot is not None:
        parts.append(f"a split at {plan.pivot}")
    for recurrence in (x for group in plan.groups for x in group.recurrences):
        loads = conflicts.nest.patterns[recurrence.source]
        value = str(loads[0]) if loads else user_name(recurrence.source) or "a value"
        if recurrence.leader is not None:
            parts.append(f"{value} taken at the best")
        elif recurrence.ufunc is not None:
            operator = _OPERATORS.get(recurrence.ufunc.__name__, recurrence.ufunc.__name__)
            parts.append(f"{value} as a {'running ' * (recurrence.kind == 'scan')}{operator}")
    for update in conflicts.updates.values():
        if plan.loop in update.write.loops and conflicts.collides(update.write, {plan.loop}):
            parts.append(f"{update.write} accumulated")
    return f"{name} is vectorized" + (f", with {', '.join(dict.fromkeys(parts))}" if parts else "")


def why_slower(planner: Planner, took_inner: bool) -> str:
    """Where a dependence made the plan costly, that is what the user needs to hear."""
    plan = planner.plan
    causes = [group.reason for group in plan.groups if group.reason]
    causes += [x.reason for x in plan.walk() if x.mode in (Mode.SPLIT, Mode.WAVEFRONT)]
    if plan.mode is Mode.SEARCH:
        return "it may end early, and is too short to gain from looking ahead"
    if causes:
        return causes[0]
    if took_inner:
        return "it is faster to vectorize only the loops inside it"
    if plan.is_regular and not any(map(is_bulk, planner.nest.statements)):
        return "it is too short to gain from whole-array statements"
    return "whole-array statements would be no faster"
