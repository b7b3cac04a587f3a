"""What has no form as loops on machine numbers, whatever the compiler."""

from __future__ import annotations

import math

from graphkit import Array, Op, Scalar, Sym, ops
from graphkit.analyzers.cost import work
from graphkit.analyzers.naming import on_line, statement_name
from graphkit.kit import Position, RecursionLimit, declared_form, is_standard
from graphkit.ops import Comment, Local
from graphkit.ops.containers import ContainerOp
from graphkit.transformers.loops.coverage import can_lower
from graphkit.transformers.native.regions import Pick
from graphkit.transformers.native.storage import is_native_op, is_native_type

SMALL_PRODUCT = 2**16
"""Operations below which calling BLAS does not pay."""
_LARGEST_TABLE = 4096
_STRUCTURE = ops.For, ops.While, ops.If, ops.Dim, ops.Check, ops.Undefined, Comment, Local, Position
_VIEWS = ops.Subscript, ops.ShapeCast, ops.Reshape, ops.Ravel, ops.BroadcastTo, Pick


def is_structure(op: Op) -> bool:
    """Whether it is control flow or bookkeeping, which needs no expression."""
    is_plain = isinstance(op, _STRUCTURE) or (isinstance(op, ops.Raise) and not op.inputs)
    return (is_plain or isinstance(op, ops.Project | ops.MakeTuple)) and is_standard(op)


def obstacle(sym: Sym, exact: bool) -> str | None:
    """What keeps one statement, its blocks and any loop form aside, out of native code."""
    op, values = sym.op, (sym, *sym.op.inputs)
    if type(op) in (ops.Project, ops.MakeTuple):
        return None
    for type_ in (x.type for x in values if not is_native_type(x.type)):
        is_numeric = isinstance(type_, Scalar | Array)
        return on_line(f"values of type {type_}", sym) if is_numeric else statement_name(sym)
    if is_structure(op):
        return None
    if isinstance(op, ContainerOp | RecursionLimit):
        return None if isinstance(op, ContainerOp) and is_native_op(sym) else statement_name(sym)
    if any(isinstance(x.type, Array) for x in values):
        if not can_lower(sym, exact) and not _stays_whole(sym):
            return statement_name(sym)
    elif op.observable or isinstance(op, ops.Invocation) or not isinstance(sym.type, Scalar):
        return statement_name(sym)
    if not is_standard(op) and not hasattr(op, "c_expression"):
        return f"{statement_name(sym)}, which has no loop form"
    if is_blas_product(sym):
        sizes = [*op.inputs[0].numeric.shape[-2:], op.inputs[1].numeric.shape[-1]]
        if 2 * math.prod(size or 1 for size in sizes) > SMALL_PRODUCT:
            return on_line("a large matrix product", sym)
    return None


def _stays_whole(sym: Sym) -> bool:
    """Whether native code has it as it is: a view, or a table of constants."""
    op = sym.op
    if type(op) is ops.ArrayConst:
        return op.value.flags.c_contiguous and op.value.size <= _LARGEST_TABLE
    return type(op) in _VIEWS or (type(op) is ops.Part and op.x.numeric.kind == "c")


def is_blas_product(sym: Sym) -> bool:
    op = sym.op
    return isinstance(op, ops.MatMul) and min(op.a.ndim, op.b.ndim) > 1 and sym.numeric.kind in "fc"


def may_take(sym: Sym, operations: int) -> bool:
    """Whether a statement may do more than so many."""
    found = work(sym, lambda array, axis: array.numeric.shape[axis] or operations + 1)
    return bool(found.operations > operations)


def suits_native(loop: Sym, exact: bool) -> bool:
    """Whether a loop does scalar work, and has nothing that is likely to keep it in Python."""
    statements = [sym for sym, _ in loop.op.blocks[0].walk()]
    is_scalar = any(
        isinstance(x.op, ops.Load | ops.Store | ops.Elementwise) and not x.type.mutable
        for x in statements
    )
    rest = (x for x in statements if exact or not declared_form(x.op, "loop"))
    plain = (x for x in rest if not (isinstance(x.op, ops.Draw) and x.op.is_common))
    return is_scalar and not any(obstacle(sym, exact) for sym in plain)
