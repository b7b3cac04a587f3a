"""Checking one op against its declaration, which also gives its type."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.brief import brief_repr
from graphkit.ir.constraints import ArrayOf, Bindings
from graphkit.ir.equations import Dimension, Equation, Occurrence
from graphkit.ir.errors import VerificationError
from graphkit.ir.fields import Field
from graphkit.ir.op import Op
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import leaves
from graphkit.ir.types import TupleType, Type

_MEMO_LIMIT = 4096

# Set by the tracer, which this module cannot import: the type of what `op.lower()` returns.
type_of_lowering: list[Callable[[Op], Type | None]] = []


def infer(op: Op, equations: list[Equation] | None = None) -> Type:
    """Check `op` on its own and return its type. Add what only a run can check to `equations`."""
    memo = op._types
    if memo is not None:
        key = tuple([sym.type for sym in op.inputs])
        if (known := memo.get(key)) is not None:
            return known
    bindings = Bindings()
    try:
        for field in op.fields:
            _check_field(op, field, bindings)
        bindings.source = None
        op.verify()
        result = _result_type(op, bindings)
        if op.blocks:
            _check_flows(op, result)
    except VerificationError as error:
        error.args = (f"{type(op).__name__}: {error}",)
        raise
    if equations is not None:
        equations += bindings.equations
    if memo is not None and not bindings.equations and not bindings.saw_operands:
        if len(memo) >= _MEMO_LIMIT:
            memo.clear()
        memo[key] = result
    return result


def tied_axis(op: Op, axis: int) -> tuple[Sym, int] | None:
    """The axis of an operand that the op declares to be as long as an axis of the result."""
    if not isinstance(op.result, ArrayOf) or op.result.shape is None:
        return op._tied_axis(axis)
    bindings, shape = Bindings(), op.result.shape
    for field in op.fields:
        _check_field(op, field, bindings)
    size = (
        bindings.values.get(shape[axis])
        if isinstance(shape, tuple)
        else bindings.values.get(shape, [None] * (axis + 1))[axis]
    )
    match size:
        case Dimension(None, Occurrence(sym, (), None), int(at)):
            return sym, at
    return None


def bindings_of(kind: type[Op], fields: Mapping[str, Any]) -> Bindings:
    """What some of an op's fields bind its variables to. They must meet their constraints."""
    bindings = Bindings()
    for field in (x for x in kind.fields if x.name in fields):
        if field.kind != "block":
            _check_value(field, fields[field.name], bindings)
        elif isinstance(fields[field.name], Block):
            _check_block(field, fields[field.name], 0, bindings)
    return bindings


def declared_inputs(kind: type[Op], block: str, fields: Mapping[str, Any]) -> list[Type] | None:
    """The types that one of an op's blocks takes, if these other fields settle them."""
    patterns = next(field.constraint[0] for field in kind.fields if field.name == block)
    try:
        bindings = bindings_of(kind, fields)
    except VerificationError as error:
        error.args = (f"{kind.__name__}: {error}",)
        raise
    try:
        whole = bindings.build_type(tuple(patterns) if isinstance(patterns, list) else patterns)
    except VerificationError:
        return None
    return list(whole.items) if isinstance(whole, TupleType) else None


def _check_field(op: Op, field: Field, bindings: Bindings) -> None:
    value = getattr(op, field.name)
    if field.kind != "block":
        _check_value(field, value, bindings)
    elif isinstance(value, Block):
        _check_block(field, value, op.blocks.index(value), bindings)
    else:
        raise VerificationError(f"{field.name} must be a block; see gk.trace_block")


def _check_value(field: Field, value: Any, bindings: Bindings) -> None:
    bindings.source = None
    if field.accepts is not None and not field.accepts(value):
        raise VerificationError(f"{field.name} must be {field.described}, not {brief_repr(value)}")
    if field.kind == "param":
        if type(value) is not int and any(isinstance(leaf, Sym) for leaf in leaves(value)):
            raise VerificationError(
                f"{field.name} is static; a symbol needs gk.operand or gk.mixed"
            )
        if field.constraint is not None:
            bindings.require(field.name, field.constraint, value)
    elif field.constraint is not None:
        for sym in field.symbols(value):
            bindings.source = Occurrence(sym)
            bindings.require(field.name, field.constraint, sym.type)


def _check_block(field: Field, block: Block, position: int, bindings: Bindings) -> None:
    for part, patterns in zip(("inputs", "results"), field.constraint):
        if patterns is None:
            continue
        symbols, what = getattr(block, part), f"the {part} of {field.name}"
        bindings.source = None
        if not isinstance(patterns, tuple | list) or len(patterns) != len(symbols):
            whole = tuple(patterns) if isinstance(patterns, list) else patterns
            bindings.require(what, whole, TupleType(tuple(sym.type for sym in symbols)))
            continue
        for at, (pattern, sym) in enumerate(zip(patterns, symbols)):
            bindings.source = Occurrence(sym, (), position, part == "inputs")
            bindings.require(f"item {at} of {what}", pattern, sym.type)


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
