"""Programs as flat records with numbered symbols, so that nothing recurses along a chain."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.builder import Scope
from graphkit.ir.op import INPUT, Op
from graphkit.ir.program import Program
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key, map_tree


class _Reference(int):
    """The number of a symbol."""


def _encode(block: Block, numbers: dict[Sym, _Reference], describe: Any, pack: Any) -> Any:
    def define(sym: Sym) -> Any:
        numbers[sym] = _Reference(len(numbers))
        return describe(sym)

    def encode(op: Op) -> Any:
        return [
            _encode(value, numbers, describe, pack)
            if field.kind == "block"
            else pack(field.map(numbers.__getitem__, value))
            for field in op.fields
            for value in [getattr(op, field.name)]
        ]

    inputs = tuple(map(define, block.inputs))
    statements = tuple((type(op), tuple(encode(op)), define(sym)) for sym, op in block)
    return inputs, statements, tuple(numbers[sym] for sym in block.results)


def structure(program: Program) -> Hashable:
    """What equal programs have in common."""
    numbers: dict[Sym, _Reference] = {}
    body = _encode(program.body, numbers, lambda sym: sym.type, exact_key)
    overlaps = frozenset(frozenset((numbers[a], numbers[b])) for a, b in program.overlaps)
    hidden = frozenset(
        (numbers[sym], exact_key(x.bit_generator.state if hasattr(x, "bit_generator") else x))
        for sym, x in program.hidden.items()
    )
    returned = program.pack([...] * len(program.results))
    return body, exact_key(returned), overlaps, hidden


def flatten(program: Program) -> tuple[Any, ...]:
    """The arguments with which `unflatten` rebuilds the program."""
    numbers: dict[Sym, _Reference] = {}
    body = _encode(
        program.body, numbers, lambda s: (s.type, s.name, s.location, s.metadata), lambda x: x
    )
    overlaps = [(numbers[a], numbers[b]) for a, b in program.overlaps]
    hidden = {numbers[sym]: value for sym, value in program.hidden.items()}
    return body, program.name, program.returns, overlaps, hidden


def unflatten(body: Any, name: str, returns: Any, overlaps: Any, hidden: Any) -> Program:
    symbols: list[Sym] = []

    def resolve(leaf: Any) -> Any:
        return symbols[leaf] if type(leaf) is _Reference else leaf

    def decode(inputs: Any, statements: Any, results: Any) -> Block:
        scope = Scope(None)

        def define(op: Op, description: Any) -> Sym:
            sym = Sym(description[0], op, scope, *description[1:3])
            sym.metadata = description[3]
            symbols.append(sym)
            return sym

        def build(cls: type[Op], values: Any) -> Op:
            return cls(
                *(
                    decode(*value) if field.kind == "block" else map_tree(resolve, value)
                    for field, value in zip(cls.fields, values)
                )
            )

        given = tuple(define(INPUT, description) for description in inputs)
        defined = tuple(define(build(cls, values), about) for cls, values, about in statements)
        return Block(given, defined, map_tree(resolve, results), scope)

    block = decode(*body)
    hidden = {symbols[number]: value for number, value in hidden.items()}
    return Program(block, name, returns, map_tree(resolve, overlaps), hidden)
