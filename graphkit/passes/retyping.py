"""How the types of blocks and calls follow when a transformer changes those of their operands."""

from __future__ import annotations

from collections.abc import Sequence

from graphkit.ir import Block, Op, PassError, Sym, Type, VerificationError
from graphkit.ir.conversions import convert
from graphkit.ir.inference import declared_inputs
from graphkit.ir.types import refines


def as_declared(values: Sequence[Sym], types: Sequence[Type], op: Op) -> list[Sym]:
    """A recursive function keeps its types. A cast copies an array, which a write would show."""
    for value, type in zip(values, types):
        if value in set(op.effects().writes) and not refines(value.type, type):
            raise PassError(f"{value} cannot be retyped, since a recursive function writes to it")
    return [x if refines(x.type, type) else convert(x, type) for x, type in zip(values, types)]


def input_types(op: Op, done: Sequence[Block]) -> dict[int, Type]:
    """What changes for the inputs of the next block, given new operands and the blocks `done`."""
    at, old = len(done), op.blocks[len(done)].inputs
    names = [field.name for field in op.fields if field.kind == "block"]
    fields = {x.name: getattr(op, x.name) for x in op.fields if x.kind != "block"}
    try:
        declared = declared_inputs(type(op), names[at], fields | dict(zip(names, done))) or []
    except VerificationError:  # The op does not take these operands, and is about to be replaced.
        declared = []
    types = {k: x for k, (x, sym) in enumerate(zip(declared, old)) if not refines(sym.type, x)}
    for flow in op.flows() or ():
        given = [] if flow.operand is None else [op.inputs[flow.operand].type]
        given += [done[b].results[k].type for b, k in flow.results if b < at]
        for k in (k for b, k in flow.inputs if b == at):
            if changed := [x for x in given if not refines(x, old[k].type)]:
                types[k] = changed[0]
    return types


def follow_results(carried: Type, operand: Type | None, results: Sequence[Type]) -> Type:
    return next((type for type in results if not refines(type, carried)), carried)
