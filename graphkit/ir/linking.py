"""Putting a program's functions in their place, however they were emitted.

While a program is built, a function is defined where it is first called, and its body may use
whatever is visible there. Linking moves it to the start, makes parameters of what it captured,
merges the functions that came out the same, and gives each a name of its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.builder import Builder, as_sym, emit, located
from graphkit.ir.call_effects import reachable
from graphkit.ir.copying import copy_statements, mirror, mirror_inputs
from graphkit.ir.core import Const
from graphkit.ir.flatten import flatten
from graphkit.ir.program import Program
from graphkit.ir.subprograms import (
    Define,
    Function,
    Invoke,
    Prototype,
    Summary,
    callees_of,
    definitions_in,
    prototype_of,
)
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key
from graphkit.ir.types import Type


def linked(program: Program, builder: Builder) -> Program:
    """The program that `builder` has made, with the functions that it was given on the way."""
    if not builder.definitions and not (builder.has_functions and misplaced(program)):
        return program
    program = _Linker(program, builder.definitions).link()
    while twins := _twins(definitions_in(program.body)):
        program = _Linker(program, twins=twins).link()
    return program


def with_only_recursion(program: Program) -> Program:
    """The program with every other call inlined."""
    summaries = {x: x.get(Summary) for x in definitions_in(program.body)}
    plain = {x for x, known in summaries.items() if known and not known.recursive}
    return relinked(program, plain) if plain else program


def relinked(program: Program, inlined: Container[Sym] = ()) -> Program:
    """The program without the functions that nothing calls, and with the calls of some inlined."""
    return _Linker(program, inlined=inlined).link()


def misplaced(program: Program) -> tuple[Sym, str] | None:
    """A statement by which the functions are not as a finished program has them, and why."""
    statements = [x for x, op in program.walk() if isinstance(op, Function | Define)]
    names, bodies = {program.name}, definitions_in(program.body)
    seen: set[Sym] = set()
    for sym, first in zip(statements, program.body.symbols + (None,) * len(statements)):
        op = sym.op
        if sym is not first:
            return sym, "functions are declared and defined at the start of a program"
        if isinstance(op, Function):
            if op.name in names or sym not in bodies:
                return sym, "a function needs a name of its own, and a Define"
            names.add(op.name)
        elif isinstance(op, Define):
            if op.function in seen or any(x not in bodies for x in op.body.captured):
                return sym, "a function has one body, which uses only functions from outside"
            seen.add(op.function)
    return None


class _Linker:
    def __init__(
        self,
        program: Program,
        given: Mapping[Sym, Block] | None = None,
        twins: Mapping[Sym, Sym] | None = None,
        inlined: Container[Sym] = (),
    ) -> None:
        self.program, self.twins, self.inlined = program, twins or {}, inlined
        self.bodies = dict(given or {})
        for block in program.body, *list(self.bodies.values()):
            self.bodies |= {op.function: op.body for _, op in block.walk() if type(op) is Define}
        used = (self.twins.get(x, x) for x in reachable(program.body, self.bodies))
        self.kept = [x for x in dict.fromkeys(used) if x in self.bodies and x not in inlined]
        self.captures = self._captures()
        self.declared: dict[Sym, Sym] = {}

    def _captures(self) -> dict[Sym, dict[Sym, None]]:
        """What each function needs from outside, for itself or for those that it calls."""
        found = {
            function: {
                x: None for x in body.captured if x not in self.bodies and not _is_constant(x)
            }
            for function, body in self.bodies.items()
        }
        own = {function: set(body.defined()) for function, body in self.bodies.items()}
        before = 0
        while (count := sum(map(len, found.values()))) > before:
            before = count
            for function, body in self.bodies.items():
                needed = [x for callee in callees_of(body) for x in found.get(callee, ())]
                found[function].update((x, None) for x in needed if x not in own[function])
        return found

    def link(self) -> Program:
        old = self.program
        with Builder() as builder:
            self.builder = builder
            inputs = mirror_inputs(old.body, {})
            renamed = dict(zip(old.inputs, inputs))
            builder.declare_inputs(inputs, [(renamed[a], renamed[b]) for a, b in old.overlaps])
            names = {old.name}
            for function in self.kept:
                self.declared[function] = self._declare(function, names)
            for function in self.kept:
                with located(function):
                    emit(Define(self.declared[function], self._body(function)))
            body = builder.finish(inputs, self._statements(old.body, dict(renamed)))
        return old.with_body(body, renamed)

    def _declare(self, function: Sym, taken: set[str]) -> Sym:
        assert isinstance(function.op, Function)
        stem, own = function.op.name, prototype_of(function)
        options = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        taken.add(name := next(x for x in options if x not in taken))
        added = tuple(x.type for x in self.captures[function])
        with located(function):
            sym = emit(Function(name, Prototype(own.inputs + added, own.results)))
        sym.name = name
        return sym

    def _body(self, function: Sym) -> Block:
        body, captured = self.bodies[function], list(self.captures[function])

        def build() -> tuple[list[Sym], Sequence[Sym]]:
            inputs = mirror_inputs(body, {}) + [
                self.builder.input(x.type, x.name) for x in captured
            ]
            copies = dict(zip([*body.inputs, *captured], inputs))
            copy_statements(filter(_is_constant, body.captured), copies)
            return inputs, self._statements(body, copies)

        return self.builder.block(build)

    def _statements(self, block: Block, copies: dict[Sym, Sym]) -> list[Sym]:
        for sym, op in block:
            if isinstance(op, Invoke) and op.function in self.bodies:
                copies[sym] = self._call(sym, op, copies)
            elif not isinstance(op, Function | Define):
                op = op.map_inputs(copies.__getitem__)
                blocks = [self._block(inner, copies) for inner in op.blocks]
                copies[sym] = mirror(sym, op.with_blocks(blocks) if blocks else op, True)
        return [copies[sym] for sym in block.results]

    def _block(self, block: Block, copies: dict[Sym, Sym]) -> Block:
        def build() -> tuple[list[Sym], Sequence[Sym]]:
            inputs = mirror_inputs(block, {})
            copies.update(zip(block.inputs, inputs))
            return inputs, self._statements(block, copies)

        return self.builder.block(build)

    def _call(self, sym: Sym, op: Invoke, copies: dict[Sym, Sym]) -> Sym:
        function = self.twins.get(op.function, op.function)
        args = [copies[x] for x in (*op.args, *self.captures[function])]
        if function not in self.inlined:
            return mirror(sym, Invoke(self.declared[function], args))
        body = self.bodies[function]
        results = self._statements(body, dict(zip(body.inputs, args)))
        return results[0] if len(results) == 1 else as_sym(tuple(results))


def _is_constant(sym: Sym) -> bool:
    return type(sym.op) is Const


def _twins(bodies: Mapping[Sym, Block]) -> dict[Sym, Sym]:
    """For each function that is the same as an earlier one, that one.

    Those from one place in the source start as one group, and a group splits until its members have
    equal bodies that call equal groups.
    """
    shapes = {x: (x.location, _shape(body)) for x, body in bodies.items()}
    groups: dict[Sym, Any] = dict.fromkeys(bodies, None)
    while True:
        firsts: dict[Any, Sym] = {}
        split = {
            x: firsts.setdefault((shapes[x], *(id(groups[y]) for y in body.captured)), x)
            for x, body in bodies.items()
        }
        if all(split[x] is groups[x] for x in bodies):
            return {x: first for x, first in split.items() if x is not first}
        groups = split


def _shape(body: Block) -> Any:
    def described(sym: Sym) -> Type:
        return sym.type

    return flatten(body, described, exact_key, body.captured)[0]
