"""Converting a value to another type, and the values that meet at a join to one type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.builder import as_sym, current_builder, emit
from graphkit.ir.core import ShapeCast, Undefined
from graphkit.ir.errors import VerificationError
from graphkit.ir.implementations import IMPLEMENTATIONS
from graphkit.ir.op import Op
from graphkit.ir.symbol import Sym
from graphkit.ir.types import Array, TupleType, Type, join


def convert(value: Any, type: Type) -> Sym:
    """`value` as a `type`: a cast of its elements, of its shape, or between 0-d and scalar."""
    sym = as_sym(value)
    if sym.type is type:
        return sym
    if isinstance(sym.op, Undefined):
        return emit(Undefined(type))
    if isinstance(type, TupleType) and isinstance(sym.type, TupleType):
        return as_sym(tuple(convert(*pair) for pair in zip(sym, type.items, strict=True)))
    if isinstance(type, Array) and isinstance(sym.type, Array) and sym.dtype == type.dtype:
        return emit(ShapeCast(sym, type))
    return IMPLEMENTATIONS[convert](sym, type)  # type: ignore[no-any-return]


def convert_joins(op: Op) -> Op:
    """Convert the sources of each of `op`'s flows to one type: that of the inputs that it feeds."""
    operands, blocks = list(op.inputs), list(op.blocks)
    wanted: dict[int, dict[int, Type]] = {}
    for flow in op.flows() or ():
        targets, sources = flow.targets(op), flow.sources(op)
        type = targets[0].type if targets else _common_type(sources)
        if flow.operand is not None:
            operands[flow.operand] = convert(operands[flow.operand], type)
        for block, position in flow.results:
            if blocks[block].results[position].type is not type:
                wanted.setdefault(block, {})[position] = type
    for block, types in wanted.items():
        blocks[block] = _convert_results(blocks[block], types)
    op = op.with_inputs(operands)
    return op.with_blocks(blocks) if wanted else op


def _common_type(sources: Sequence[Sym]) -> Type:
    types = [sym.type for sym in sources if not isinstance(sym.op, Undefined)] or [sources[0].type]
    common = types[0]
    for type in types[1:]:
        if isinstance(type, Array) and isinstance(common, Array) and type.dtype != common.dtype:
            element = join(type.element, common.element)
            type, common = (element[t.shape] for t in (type, common))  # type: ignore[index]
        joined = join(common, type)
        if joined is None:
            raise VerificationError(f"a value is {common} on one path and {type} on another")
        common = joined
    return common


def _convert_results(block: Block, types: Mapping[int, Type]) -> Block:
    results = list(enumerate(block.results))
    return current_builder().extend(
        block, lambda: [convert(sym, types.get(position, sym.type)) for position, sym in results]
    )
