"""What became of a loop in a vectorized nest, in the user's names."""

from __future__ import annotations

from graphkit import ops
from graphkit.analyzers.affine import user_name
from graphkit.analyzers.dependence import loop_name
from graphkit.ir import Array, Scalar, Sym, TupleType
from graphkit.ir.op import is_standard
from graphkit.transformers.loops.lowerable import can_lower
from graphkit.transformers.vectorize.conflicts import Conflicts
from graphkit.transformers.vectorize.plans import Mode, Plan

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


def suits_c(loop: Sym, exact: bool) -> bool:
    """Whether a loop does scalar work, and has no call, output or dtype that keeps it out of C."""
    statements = [sym for sym, _ in loop.op.blocks[0].walk()]
    is_scalar = any(
        isinstance(x.op, ops.Load | ops.Store | ops.Elementwise) and not x.type.mutable
        for x in statements
    )
    return is_scalar and all(_has_loop_form(sym, exact) for sym in statements)


def _has_loop_form(sym: Sym, exact: bool) -> bool:
    op, values = sym.op, (sym, *sym.op.inputs)
    if not is_standard(op) and not getattr(op, "c_expression", None):
        return False
    if isinstance(op, ops.Loop | ops.If | ops.Project | ops.Dim | ops.Check | ops.Raise):
        return True
    numbers = [x.type for x in values if not isinstance(x.type, TupleType)]
    if op.observable or not all(
        isinstance(x, Scalar | Array) and x.dtype.char not in "egFG" for x in numbers
    ):
        return False
    if any(x.type.mutable for x in values):
        return can_lower(sym, exact)
    return not isinstance(op, ops.Invocation)
