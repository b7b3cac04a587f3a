"""Emitting statements again, on other operands: in place, or as a program of their own."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from graphkit.ir import inference
from graphkit.ir.blocks import Block
from graphkit.ir.builder import (
    Builder,
    as_sym,
    current_builder,
    emit,
    emit_failure,
    located,
    unpack,
)
from graphkit.ir.conversions import convert, convert_joins
from graphkit.ir.core import Dim, Undefined
from graphkit.ir.errors import VerificationError
from graphkit.ir.inference import infer
from graphkit.ir.op import INPUT, Op, is_standard
from graphkit.ir.program import Program
from graphkit.ir.subprograms import Define
from graphkit.ir.symbol import Sym
from graphkit.ir.types import Array, TupleType, Type, index, refines, unit

_RETYPE_ROUNDS = 8
_DERIVING = "+", "-", "<", "<=", ">", ">=", "!="


def inline(source: Block | Program, *values: Any, mapping: dict[Sym, Sym] | None = None) -> Any:
    """Emit a copy of a block or a program on these inputs.

    A block with one result gives that result, and any other a tuple. A program gives what calling
    it returns. `mapping` gets the new symbol for each old one, and what it already has for an outer
    symbol takes the place of that.
    """
    copies = {} if mapping is None else mapping
    if isinstance(source, Program):
        given = iter(values)
        if len(values) + len(source.hidden) == len(source.inputs):
            values = tuple(
                source.hidden[x] if x in source.hidden else next(given) for x in source.inputs
            )
        if len(values) != len(source.inputs):
            count = len(source.inputs) - len(source.hidden)
            raise VerificationError(f"{source.name} takes {count} inputs, not {len(values)}")
        arguments = [_argument(source, *pair) for pair in zip(source.inputs, values)]
        return source.pack(copy_block(source.body, arguments, copies))
    results = copy_block(source, values, copies)
    _succeed(source.inputs, values)
    return results[0] if len(results) == 1 else results


def _succeed(inputs: Sequence[Sym], values: Sequence[Any]) -> None:
    """In a lowering, a new loop's iterator takes the place of the input that it is given for."""
    builder = current_builder()
    for old, new in zip(inputs, values) if builder.outer and not builder.tracing else ():
        is_new = type(new) is Sym and new.op is INPUT and new.id == new.time
        if is_new and new.scope is not builder.outer[0][0]:
            new.inherit(old)


def _argument(program: Program, input: Sym, value: Any) -> Sym:
    """A program may have its inputs' sizes and dtypes built in, so it takes no others."""
    sym, type = as_sym(value), input.type
    if refines(sym.type, type):
        return sym
    if isinstance(sym.type, Array) and isinstance(type, Array) and sym.dtype == type.dtype:
        sizes = zip(sym.type.shape, type.shape)
        if sym.ndim == input.ndim and all(a == b or None in (a, b) for a, b in sizes):
            return convert(sym, type)
    raise VerificationError(f"{program.name} takes {input} as {type}, not {sym.type}")


def copy_block(block: Block, values: Sequence[Any], copies: dict[Sym, Sym]) -> tuple[Sym, ...]:
    """Emit a block's statements again. `copies` maps old symbols to new ones, and is added to."""
    if len(values) != len(block.inputs):
        raise VerificationError(f"the block takes {len(block.inputs)} inputs, not {len(values)}")
    copies.update(zip(block.inputs, map(as_sym, values)))
    copy_statements(block.symbols, copies)
    return tuple(copies.get(sym, sym) for sym in block.results)


def copy_statements(symbols: Iterable[Sym], copies: dict[Sym, Sym]) -> None:
    for sym in symbols:
        copies[sym] = mirror(sym, _copy_op(sym.op, copies), same_parameters=True)


def _copy_op(op: Op, copies: dict[Sym, Sym]) -> Op:
    builder = current_builder()
    op = op.map_inputs(lambda sym: builder.require_visible(copies.get(sym, sym)))
    if not op.blocks:
        return op
    return op.with_blocks([retyped(block, {}, copies) for block in op.blocks])


def mirror_inputs(block: Block, types: Mapping[int, Type]) -> list[Sym]:
    """New inputs that stand for those of `block`, with other types at some positions."""
    inputs = []
    for position, old in enumerate(block.inputs):
        inputs.append(current_builder().input(types.get(position, old.type)))
        inputs[-1].inherit(old)
    return inputs


def retyped(block: Block, types: Mapping[int, Type], copies: dict[Sym, Sym]) -> Block:
    """A copy of `block` with other types for some inputs, and everything inferred again."""

    def build() -> tuple[list[Sym], Any]:
        inputs = mirror_inputs(block, types)
        return inputs, copy_block(block, inputs, copies)

    return current_builder().block(build)


def mirror(old: Sym, op: Op, same_parameters: bool = False) -> Sym:
    """Emit `op` as the new form of the statement `old`, whose relations are already staged.

    If more static operands show that it must fail, it becomes a failure at this point. With
    `same_parameters`, only the operands and blocks differ from those of the old op.
    """
    if _same_types(op, old.op) and (same_parameters or _same_parameters(op, old.op)):
        sym = current_builder().append(op, old.type)
    else:
        sym = _retyped_statement(old, op)
    sym.inherit(old)
    return sym


def _retyped_statement(old: Sym, op: Op) -> Sym:
    builder = current_builder()
    location, builder.location = builder.location, old.location
    try:
        return builder.append(*_infer(convert_joins(op) if op.blocks else op, old.op))
    except VerificationError as error:
        if error.at_run_time is None:
            raise
        emit_failure(error.at_run_time)
        return emit(Undefined(old.type))
    finally:
        builder.location = location


def _infer(op: Op, old: Op) -> tuple[Op, Type]:
    """An op that needs equal types may not take more static ones: it gets them as they were."""
    try:
        return op, infer(op)
    except VerificationError as error:
        if error.at_run_time is not None or type(op) is not type(old):
            raise

    def as_before(new: Sequence[Sym], previous: Sequence[Sym]) -> list[Sym]:
        if len(new) != len(previous):
            return list(new)
        pairs = zip(new, (sym.type for sym in previous))
        return [convert(sym, type) if refines(sym.type, type) else sym for sym, type in pairs]

    blocks = [
        current_builder().extend(new, functools.partial(as_before, new.results, previous.results))
        for new, previous in zip(op.blocks, old.blocks)
    ]
    op = op.with_inputs(as_before(op.inputs, old.inputs)).with_blocks(blocks)
    return op, infer(op)


def _same_types(op: Op, old: Op) -> bool:
    if op is old:
        return not op.blocks
    if type(op) is not type(old) or op.blocks or len(op.inputs) != len(old.inputs):
        return False
    for new, previous in zip(op.inputs, old.inputs):  # noqa: SIM110  It is a hot path.
        if new.type is not previous.type:
            return False
    return True


def _same_parameters(op: Op, old: Op) -> bool:
    return op is old or op._plain or op.with_inputs(old.inputs) == old


def settle_flows(op: Op, choose: Callable[[Type, Type | None, Sequence[Type]], Type]) -> Op:
    """Retype what `op` carries until `choose(carried, operand, results)` is content with each.

    The blocks are copied and inferred again for each try. If that fails, `op` is returned as it is.
    """
    trial = op
    for _ in range(_RETYPE_ROUNDS):
        types: list[dict[int, Type]] = [{} for _ in op.blocks]
        for flow in trial.flows() or ():
            operand = None if flow.operand is None else trial.inputs[flow.operand].type
            results = [trial.blocks[b].results[position].type for b, position in flow.results]
            for b, position in flow.inputs:
                carried = trial.blocks[b].inputs[position].type
                if (wanted := choose(carried, operand, results)) is not carried:
                    types[b][position] = wanted
        if not any(types):
            return trial
        try:
            pairs = zip(trial.blocks, types)
            trial = op.with_blocks([retyped(b, new, {}) if new else b for b, new in pairs])
        except VerificationError:
            break
    return op


def extract(
    symbols: Sequence[Sym],
    results: Sequence[Sym],
    name: str = "extracted",
    *,
    within: Program | None = None,
) -> tuple[Program, tuple[Sym, ...]]:
    """Some statements as a program of their own, and the symbols that its inputs stand for.

    Its mutable inputs are all taken to overlap. Given the program that they are `within`, it keeps
    what is known there (constants, sizes, tests of them, and overlaps), and returns a tuple with
    none inside it.
    """
    inside = set(symbols)
    used = itertools.chain(*(sym.op.uses for sym in symbols), results)
    outside = dict.fromkeys(sym for sym in used if sym not in inside)
    known: dict[Sym, None] = {}
    for sym in outside if within else ():
        known.update(dict.fromkeys(_derivation(sym, outside) or ()))
    given = tuple(sym for sym in outside if sym not in known)

    def copy(copies: dict[Sym, Sym]) -> list[Sym]:
        copy_statements([*known, *symbols], copies)
        values = [copies[sym] for sym in results]
        if within is None:
            return values
        for old in given:
            copies[old].inherit(old)
        return [item for value in values for item in _items(value)]

    return _isolate(given, copy, name, within), given


def _items(value: Sym) -> Sequence[Sym]:
    with located(value):
        return unpack(value) if isinstance(value.type, TupleType) else [value]


def _derivation(sym: Sym, outside: Container[Sym], depth: int = 3) -> list[Sym] | None:
    """The statements that give a symbol from constants and from sizes of what is `outside`.

    A comparison may also be of the outside integers themselves.
    """
    op = sym.op
    is_literal = not (op.inputs or op.blocks or sym.type.mutable or op.observable or op.may_fail())
    if is_literal or (isinstance(op, Dim) and op.array in outside):
        return [sym]
    is_small = is_standard(op) and getattr(op, "symbol", "") in _DERIVING
    if not depth or not is_small or not all(x.type is index for x in op.inputs):
        return None
    found: list[Sym] = []
    for x in op.inputs:
        steps = _derivation(x, outside, depth - 1)
        if steps is None and (sym.type is index or x not in outside):
            return None
        found += steps or ()
    return [*found, sym]


def _isolate(
    outside: Sequence[Sym],
    build: Callable[[dict[Sym, Sym]], Any],
    name: str,
    within: Program | None = None,
) -> Program:
    with Builder() as builder:
        copies = {sym: builder.input(sym.type, sym.name) for sym in outside}
        inputs = list(copies.values())
        pairs = itertools.combinations([sym for sym in outside if sym.type.mutable], 2)
        overlaps = [
            (copies[a], copies[b]) for a, b in pairs if not within or within.aliases.may_alias(a, b)
        ]
        builder.declare_inputs(inputs, overlaps)
        body = builder.finish(inputs, build(copies))
    body = _with_definitions(body, builder)
    return Program(body, name, (...,) * len(body.results) if within else None, overlaps)


def _with_definitions(body: Block, builder: Builder) -> Block:
    """A small program's body behind the functions that it calls. Whoever inlines it links them."""
    scope, bodies = body.scope, builder.definitions
    defining = [Sym(unit, Define(*pair), scope) for pair in bodies.items()]
    return Block(body.inputs, (*bodies, *defining, *body.symbols), body.results, scope)


def lowering(op: Op) -> Program | None:
    """What `op.lower()` emits, as a program of one result that takes the distinct `op.uses`."""
    return _lowered_by(type(op).lower, op)


def _lowered_by(lower: Callable[[Op], Any], op: Op) -> Program | None:
    if lower is Op.lower:
        return None

    def build(copies: dict[Sym, Sym]) -> Any:
        lowered = lower(_copy_op(op, copies))
        return () if lowered is NotImplemented else as_sym(() if lowered is None else lowered)

    program = _isolate(list(dict.fromkeys(op.uses)), build, type(op).__name__)
    return program if program.results else None


def _type_of_lowering(op: Op) -> Type | None:
    # An op that overrides `evaluate` gives up the lowering that it inherits, but not its type.
    inherited = (vars(base).get("lower", Op.lower) for base in type(op).__mro__)
    program = _lowered_by(next((x for x in inherited if x is not Op.lower), Op.lower), op)
    return None if program is None else program.results[0].type


inference.type_of_lowering.append(_type_of_lowering)
