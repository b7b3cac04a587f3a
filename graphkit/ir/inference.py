"""Checking one op against its declaration, which also gives its type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.constraints import Bindings, SameValue
from graphkit.ir.errors import VerificationError
from graphkit.ir.fields import Field, has_type
from graphkit.ir.op import Op
from graphkit.ir.types import TupleType, Type

Equations = list[tuple[str, Any, Any]]
_MEMO_LIMIT = 4096

# Set by the tracer, which this module cannot import: the type of what `op.lower()` returns.
type_of_lowering: list[Callable[[Op], Type | None]] = []


def infer(op: Op, equations: Equations | None = None) -> Type:
    """Check `op` on its own and return its type. Add what only a run can check to `equations`."""
    memo = op._types
    if memo is not None:
        key = tuple([sym.type for sym in op.inputs])
        if (known := memo.get(key)) is not None:
            return known
    bindings = Bindings()
    try:
        for field in op.fields:
            _check_field(field, getattr(op, field.name), bindings)
        bindings.operand = None
        op.verify()
        result = _result_type(op, bindings)
        if op.blocks:
            _check_flows(op, result)
    except VerificationError as error:
        error.args = (f"{type(op).__name__}: {error}",)
        raise
    if equations is not None:
        equations += bindings.equations
    by_identity = any(isinstance(variable, SameValue) for variable in bindings.values)
    if memo is not None and not bindings.equations and not by_identity:
        if len(memo) >= _MEMO_LIMIT:
            memo.clear()
        memo[key] = result
    return result


def _check_field(field: Field, value: Any, bindings: Bindings) -> None:
    bindings.operand = None
    if field.kind == "block":
        if not isinstance(value, Block):
            raise VerificationError(f"{field.name} must be a block; see gk.trace_block")
        for part, pattern in zip(("inputs", "results"), field.constraint):
            if pattern is not None:
                types = tuple(sym.type for sym in getattr(value, part))
                bindings.require(f"the {part} of {field.name}", tuple(pattern), types)
    elif field.kind == "param":
        if not has_type(value, field.annotation):
            wanted = field.annotation
            shown = wanted.__name__ if isinstance(wanted, type) else wanted
            raise VerificationError(f"{field.name} must be {shown}, not {value!r}")
        if field.constraint is not None:
            bindings.require(field.name, field.constraint, value)
    elif field.constraint is not None:
        for sym in field.symbols(value):
            bindings.operand = sym
            bindings.require(field.name, field.constraint, sym.type)


def _result_type(op: Op, bindings: Bindings) -> Type:
    result = op.infer()
    if op.result is not None:
        if result is None:
            return bindings.build_type(op.result)
        bindings.require("the result", op.result, result)
    if result is None:
        result = type_of_lowering[0](op)
    if result is None:
        raise VerificationError("it has no result type; set `result`, or define infer()")
    return result


def _check_flows(op: Op, result: Type) -> None:
    for flow in op.flows() or ():
        types = [sym.type for sym in flow.sources(op) + flow.targets(op)]
        if flow.output is not None and isinstance(result, TupleType):
            types.append(result.items[flow.output])
        if len(set(types)) > 1:
            raise VerificationError(
                f"a value that it carries has several types: {', '.join(map(str, types))}"
            )
