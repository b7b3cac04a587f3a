"""Statements that work on a whole array in each lane: by their lane forms, or as contractions."""

from __future__ import annotations

import itertools
from typing import Any

from graphkit import Array, PassError, Refusal, Sym, TupleType, as_sym, dim, emit, ops
from graphkit.analyzers.naming import statement_name
from graphkit.kit import declared_form, map_tree, overlap
from graphkit.transformers.vectorize.contraction import total
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import WHOLE
from graphkit.transformers.vectorize.nest import unsupported

_VIEWS = ops.Reshape, ops.Ravel, ops.View


def along_lanes(frame: Frame, sym: Sym, args: list[Sym]) -> Sym:
    """Emit a statement whose operands have these lifted values."""
    op = sym.op
    types: list[Any] = list(sym.type.items) if isinstance(sym.type, TupleType) else [sym.type]
    rounds = not isinstance(op, (ops.Max, ops.Min, ops.ArgReduction, ops.Scan, *_VIEWS))
    if isinstance(op, _VIEWS) and sees_a_write(frame, sym):
        raise unsupported(sym)
    if frame.conflicts.exact and rounds and any(x.kind in "fc" for x in types):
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
    results = _by_form(frame, sym, args, types)
    if isinstance(sym.type, TupleType):
        return as_sym(tuple(results))
    (result,) = results
    made = result.op
    if type(made) is ops.Sum and not made.keepdims and made.array.dtype == sym.dtype:
        return total(made.array, made.axes)
    return result


def sees_a_write(frame: Frame, view: Sym) -> bool:
    """The lanes of a view may be a copy, which would not."""
    aliases = frame.nest.program.aliases
    return overlap(aliases.roots(view), aliases.footprint(frame.nest.loop).writes)


def _require_reducible(frame: Frame, sym: Sym, op: ops.Reduction) -> None:
    if isinstance(op, ops.ArgReduction) and op.axes[1:]:
        raise unsupported(sym)
    lengths = [n for _, n in frame.nest.patterns.region(op.array).spans]
    if frame.mask is not None and op.may_fail():
        if not frame.guards.require(*(n - 1 for n in lengths)):
            raise Refusal("an array in a branch may be empty")


def _by_form(frame: Frame, sym: Sym, args: list[Sym], types: list[Any]) -> list[Sym]:
    lifted = dict(zip(sym.op.inputs, map(frame.array, args)))
    form = declared_form(sym.op, "lane")
    assert form is not None
    given, options = map_tree(lambda x: lifted[x] if isinstance(x, Sym) else x, form[1:])
    try:
        result = form.function(frame.rank, *given, **options)
    except NotImplementedError:
        raise unsupported(sym) from None
    results = list(result) if isinstance(result, tuple) and len(result) == len(types) else [result]
    for found, type_ in itertools.zip_longest(results, types):
        rank = frame.rank + len(type_.shape)
        if not isinstance(found, Sym) or not isinstance(found.type, Array) or found.ndim != rank:
            given = found.type if isinstance(found, Sym) else type(found).__name__
            problem = f"gives {given}, where an array of {rank} axes is needed"
            raise PassError(f"the lane form of {statement_name(sym)} {problem}")
    return [ops.cast(found, type_.dtype) for found, type_ in zip(results, types)]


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
