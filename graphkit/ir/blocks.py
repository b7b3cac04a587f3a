"""Blocks: statements in declaration order, with inputs and results."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphkit.ir.symbol import Scope, Sym

if TYPE_CHECKING:
    from graphkit.ir.op import Op


class Block:
    """Iterating gives (symbol, op) pairs. Build one with `trace_block`."""

    def __init__(
        self,
        inputs: tuple[Sym, ...],
        symbols: tuple[Sym, ...],
        results: tuple[Sym, ...],
        scope: Scope,
    ) -> None:
        self.inputs = inputs
        self.symbols = symbols
        self.results = results
        self.scope = scope

    def __iter__(self) -> Iterator[tuple[Sym, Op]]:
        return ((sym, sym.op) for sym in self.symbols)

    def __reversed__(self) -> Iterator[tuple[Sym, Op]]:
        return ((sym, sym.op) for sym in reversed(self.symbols))

    def __len__(self) -> int:
        return len(self.symbols)

    def __bool__(self) -> bool:
        return True

    def walk(self) -> Iterator[tuple[Sym, Op]]:
        """Every statement at any depth: an op, then its blocks."""
        for sym in self.symbols:
            op = sym.op
            yield sym, op
            for block in op.blocks:
                yield from block.walk()

    def defined(self) -> list[Sym]:
        """Every symbol that is defined here at any depth, inputs included, in order."""
        found = list(self.inputs)
        for sym in self.symbols:
            for block in sym.op.blocks:
                found += block.defined()
            found.append(sym)
        return found

    @functools.cached_property
    def captured(self) -> tuple[Sym, ...]:
        """The symbols of enclosing blocks that this one uses, in order of first use."""
        used = [operand for sym in self.symbols for operand in sym.op.uses]
        used += self.results
        return tuple(dict.fromkeys(sym for sym in used if sym.scope is not self.scope))

    def __repr__(self) -> str:
        return f"<Block of {len(self)} statements: {self.inputs} -> {self.results}>"
