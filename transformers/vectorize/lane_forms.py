"""Statements that work on a whole array in each lane: by their lane forms, or as contractions."""

from __future__ import annotations

from graphkit import Array, PassError, Refusal, Sym, dim, emit, ops
from graphkit.analyzers.naming import statement_name
from graphkit.kit import declared_form, map_tree
from graphkit.transformers.vectorize.contraction import total
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import WHOLE
from graphkit.transformers.vectorize.nest import unsupported


def along_lanes(frame: Frame, sym: Sym, args: list[Sym]) -> Sym:
    """Emit a statement whose operands have these lifted values."""
    op = sym.op
    rounds = not isinstance(op, ops.Max | ops.Min | ops.ArgReduction | ops.Scan)
    if frame.conflicts.exact and rounds and sym.numeric.kind in "fc":
        raise Refusal(f"exact=True keeps the order in which {statement_name(sym)} adds up")
    if isinstance(op, ops.MatMul):
        if max(x.ndim for x in op.inputs) > 2 or sym.dtype == bool:
            raise unsupported(sym)
        return _product(frame, sym, *(ops.cast(x, sym.dtype) for x in args))
    if isinstance(op, ops.Reduction):
        _require_reducible(frame, sym, op)
    elif op.may_fail() and not isinstance(op, ops.Scan):
        if frame.mask is not None or frame.speculates:
            raise Refusal(f"{statement_name(sym)} may fail in an iteration that does not reach it")
        frame.flush_checks()
    result = _by_form(frame, sym, args)
    made = result.op
    if type(made) is ops.Sum and not made.keepdims and made.array.dtype == sym.dtype:
        return total(made.array, made.axes)
    return result


def _require_reducible(frame: Frame, sym: Sym, op: ops.Reduction) -> None:
    if isinstance(op, ops.ArgReduction) and op.axes[1:]:
        raise unsupported(sym)
    lengths = [n for _, n in frame.nest.patterns.region(op.array).spans]
    if frame.mask is not None and op.may_fail():
        if not frame.guards.require(*(n - 1 for n in lengths)):
            raise Refusal("an array in a branch may be empty")


def _by_form(frame: Frame, sym: Sym, args: list[Sym]) -> Sym:
    lifted = dict(zip(sym.op.inputs, map(frame.array, args)))
    form = declared_form(sym.op, "lane")
    assert form is not None
    given, options = map_tree(lambda x: lifted[x] if isinstance(x, Sym) else x, form[1:])
    try:
        result = form.function(frame.rank, *given, **options)
    except NotImplementedError:
        raise unsupported(sym) from None
    rank = frame.rank + sym.ndim
    if not isinstance(result, Sym) or not isinstance(result.type, Array) or result.ndim != rank:
        found = result.type if isinstance(result, Sym) else type(result).__name__
        problem = f"gives {found}, where an array of {rank} axes is needed"
        raise PassError(f"the lane form of {statement_name(sym)} {problem}")
    return ops.cast(result, sym.dtype)


def _product(frame: Frame, sym: Sym, a: Sym, b: Sym) -> Sym:
    lanes = (WHOLE,) * frame.rank
    rows, columns = (x.ndim - 1 for x in sym.op.inputs)
    inner = [frame.nest.patterns.region(x).spans[at][1] for x, at in zip(sym.op.inputs, (-1, 0))]
    if not frame.guards.require(inner[0] - inner[1], inner[1] - inner[0]):
        if frame.mask is not None:
            raise Refusal("arrays in a branch may differ in shape")
        emit(
            ops.Check(
                dim(a, a.ndim - 1) == dim(b, frame.rank), "shapes are not aligned", ValueError
            )
        )
    a = a[..., None] if columns else a
    b = b[(*lanes, None)] if rows else b
    return total(a * b, [frame.rank + rows])
