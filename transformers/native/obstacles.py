"""What has no form as loops on machine numbers, whatever the compiler."""

from __future__ import annotations

from graphkit import Array, Op, Scalar, Sym, TupleType, Type, ops
from graphkit.analyzers.cost import work
from graphkit.analyzers.naming import on_line, statement_name
from graphkit.kit import Position, is_standard
from graphkit.ops import Comment, Local
from graphkit.transformers.loops.coverage import can_lower
from graphkit.transformers.loops.forms import has_loop_form
from graphkit.transformers.native.swaps import Pick

_STRUCTURE = (
    ops.For,
    ops.While,
    ops.If,
    ops.Project,
    ops.Dim,
    ops.Check,
    Comment,
    Local,
    Position,
    Pick,
)
_SMALL_PRODUCT = 2**16  # Operations below which calling BLAS does not pay.


def is_machine_type(type: Type) -> bool:
    if isinstance(type, TupleType):
        return all(map(is_machine_type, type.items))
    is_numeric = isinstance(type, Scalar | Array) and type.dtype.isnative
    return is_numeric and type.dtype.char not in "egFG"  # type: ignore[attr-defined]


def is_structure(op: Op) -> bool:
    """Whether it is control flow or bookkeeping, which needs no expression."""
    is_plain = isinstance(op, _STRUCTURE) or (isinstance(op, ops.Raise) and not op.inputs)
    return is_plain and is_standard(op)


def obstacle(sym: Sym, exact: bool) -> str | None:
    """What keeps one statement, its blocks aside, out of native code, and on which line."""
    op, values = sym.op, (sym, *sym.op.inputs)
    for type in (x.type for x in values if not is_machine_type(x.type)):
        is_numeric = isinstance(type, Scalar | Array)
        return on_line(f"values of type {type}", sym) if is_numeric else statement_name(sym)
    if is_structure(op) or has_loop_form(sym, exact):
        return None
    if any(isinstance(x.type, Array) for x in values):
        if not can_lower(sym, exact):
            return statement_name(sym)
    elif op.observable or isinstance(op, ops.Invocation) or not isinstance(sym.type, Scalar):
        return statement_name(sym)
    if not is_standard(op) and not hasattr(op, "c_expression"):
        return f"{statement_name(sym)}, which has no loop form"
    if isinstance(op, ops.Reduction | ops.Scan | ops.MatMul) and op.inputs[0].numeric.kind == "c":
        return on_line("a reduction or product of complex numbers", sym)
    if isinstance(op, ops.MatMul) and min(op.a.ndim, op.b.ndim) > 1 and sym.numeric.kind == "f":
        return on_line("a large matrix product", sym) if may_take(sym, _SMALL_PRODUCT) else None
    return None


def may_take(sym: Sym, operations: int) -> bool:
    """Whether a statement may do more than so many."""
    found = work(sym, lambda array, axis: array.numeric.shape[axis] or operations + 1)
    return bool(found.operations > operations)


def suits_native(loop: Sym, exact: bool) -> bool:
    """Whether a loop does scalar work, and has nothing that keeps it out of native code."""
    statements = [sym for sym, _ in loop.op.blocks[0].walk()]
    is_scalar = any(
        isinstance(x.op, ops.Load | ops.Store | ops.Elementwise) and not x.type.mutable
        for x in statements
    )
    return is_scalar and not any(obstacle(sym, exact) for sym in statements)
