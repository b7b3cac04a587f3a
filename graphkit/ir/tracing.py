"""Making programs and blocks by calling Python functions on symbols."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.builder import Builder, as_sym, current_builder
from graphkit.ir.collector import collector_paused
from graphkit.ir.linking import linked
from graphkit.ir.program import Program
from graphkit.ir.sharing import Memory
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import map_tree
from graphkit.ir.types import Type, type_of


def trace(function: Callable[..., Any], *examples: Any) -> Program:
    """Call `function` on a symbol for each type or example value, and record what it emits."""
    with collector_paused():
        return _trace(function, examples)


def _trace(function: Callable[..., Any], examples: tuple[Any, ...]) -> Program:
    with Builder(tracing=True) as builder:
        inputs = _inputs(builder, function, examples)
        memory = {
            sym: Memory(sym.type, example)
            for sym, example in zip(inputs, examples)
            if not isinstance(example, Type)
        }
        pairs = itertools.combinations(memory, 2)
        overlaps = [(a, b) for a, b in pairs if memory[a].overlaps(memory[b])]
        builder.declare_inputs(inputs, overlaps)
        results, returns = split_results(function(*inputs))
        body = builder.finish(inputs, results)
    name = getattr(function, "__name__", "").strip("<>") or "program"
    return linked(Program(body, name, returns, overlaps), builder)


def split_results(returned: Any) -> tuple[list[Sym], Any]:
    """The symbols in what a function returns, and its shape with `...` in their place."""
    results: list[Sym] = []

    def take(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, str):
            return leaf
        results.append(as_sym(leaf))
        return ...

    return results, map_tree(take, returned)


def trace_block(function: Callable[..., Any], *types: Type) -> Block:
    """A block for an op: `function` gets its inputs, may use outer symbols, and returns results."""
    builder = current_builder()

    def build() -> tuple[list[Sym], Any]:
        inputs = _inputs(builder, function, types)
        return inputs, function(*inputs)

    return builder.block(build)


def _inputs(builder: Builder, function: Callable[..., Any], examples: Sequence[Any]) -> list[Sym]:
    names: list[str] = []
    if inspect.isfunction(function):
        names += function.__code__.co_varnames[: function.__code__.co_argcount]
    return [
        builder.input(example if isinstance(example, Type) else type_of(example), name)
        for example, name in zip(examples, itertools.chain(names, itertools.repeat("")))
    ]
