"""The rest of a region, from one of its statements on, as a program that Python can run.

for i in range(n):           from the second statement:
    a[i] += 1         ->         h = h * 31 + i
    h = h * 31 + i               for i in range(i + 1, n): ...
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from graphkit import ops
from graphkit.ir import Program, Sym, Type, as_sym, constant, emit, index, unpack
from graphkit.ir.builder import Builder
from graphkit.ir.copying import copy_statements, retyped
from graphkit.passes.base import analyze
from graphkit.passes.uses import Uses
from graphkit.transformers.native.regions import CallBack


def _start(statement: Sym) -> int:
    """The time from which Python goes on. It has run a `CallBack` itself, and has its result."""
    return statement.time + isinstance(statement.op, CallBack)


def _needed(program: Program, statement: Sym) -> list[Sym]:
    uses: Uses = analyze(program, Uses)
    found: list[Sym] = []
    for sym in (statement, *reversed(uses.enclosing(statement))):
        block, first = uses.block(sym), _start(sym) if sym is statement else sym.time + 1
        later = (x for each in block.symbols if each.time >= first for x in each.op.uses)
        found += (*later, *block.results)
        if sym is not statement and isinstance(loop := sym.op, ops.For | ops.While):
            found += loop.body.captured
            found += (loop.iterator, loop.stop, loop.step) if isinstance(loop, ops.For) else ()
    return [x for x in dict.fromkeys(found) if x.time < statement.time]


def live_at(program: Program, statement: Sym) -> list[Sym]:
    """The values that the rest of the program needs, constants aside."""
    return [x for x in _needed(program, statement) if constant(x) is None]


def continuation(
    program: Program, statement: Sym, live: Sequence[Sym], types: Sequence[Type]
) -> Program:
    """It takes the `live` values, an int of 128 bits as two halves, and a `CallBack`'s result."""
    uses: Uses = analyze(program, Uses)
    done = [statement] * isinstance(statement.op, CallBack)
    with Builder() as builder:
        inputs = [builder.input(type) for type in (*types, *(x.type for x in done))]
        overlaps = list(itertools.combinations([x for x in inputs if x.type.mutable], 2))
        builder.declare_inputs(inputs, overlaps)
        copies = {old: _whole(old, new) for old, new in zip((*live, *done), inputs)}
        copy_statements([x for x in _needed(program, statement) if x not in copies], copies)
        sym, first = statement, _start(statement)
        while True:
            block = uses.block(sym)
            copy_statements([x for x in block.symbols if x.time >= first], copies)
            results = [copies[x] for x in block.results]
            if (owner := uses.owner(block)) is None:
                break
            copies[owner] = as_sym(tuple(_remaining(owner, results, copies)))
            sym, first = owner, owner.time + 1
        body = builder.finish(inputs, results)
    return Program(body, program.name, (...,) * len(results), overlaps)


def _whole(old: Sym, given: Sym) -> Sym:
    if given.type is old.type:
        return given
    high, low = unpack(given)
    return (high << 64) + ops.cast(low, index)


def _remaining(owner: Sym, results: list[Sym], copies: dict[Sym, Sym]) -> Sequence[Sym]:
    """What a branch or a loop gives, once its block has given these results."""
    op = owner.op
    if not isinstance(op, ops.For | ops.While):
        return results
    carried, going = results[: len(op.inits)], results[len(op.inits) :]
    body = retyped(op.body, {}, {x: copies[x] for x in op.body.captured})
    if isinstance(op, ops.While):
        return unpack(emit(ops.While(going[0], carried, body)))
    step, stop = copies[op.step], copies[op.stop]
    start = copies[op.iterator] + step
    if going:
        (start,) = ops.cond(going[0], lambda: [start], lambda: [stop])
    return unpack(emit(ops.For(start, stop, step, carried, body)))
