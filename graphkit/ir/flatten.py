"""Blocks as flat records with numbered symbols, so that nothing recurses along a chain."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.op import INPUT, Op
from graphkit.ir.symbol import Scope, Sym
from graphkit.ir.trees import map_tree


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


def flatten(
    block: Block,
    describe: Callable[[Sym], Any] = lambda sym: (sym.type, sym.name, sym.location, sym.metadata),
    pack: Callable[[Any], Any] = lambda value: value,
    outer: Sequence[Sym] = (),
) -> tuple[Any, Mapping[Sym, int]]:
    """A block's records, which by default are what `unflatten` takes, and its symbols' numbers."""
    numbers = {sym: _Reference(at) for at, sym in enumerate(outer)}
    return _encode(block, numbers, describe, pack), numbers


def unflatten(records: Any) -> tuple[Block, list[Sym]]:
    """The block again, and its symbols by number."""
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

    return decode(*records), symbols
