"""Shrinking a program for as long as something stays true of it.

This is delta debugging: drop runs of statements, halving the length of the runs down to one. What
used a dropped value gets a stand-in of the same type, so nearly every candidate is valid. Other
edits put a block in the place of its op or call, and return less. Inputs stay, so arguments
still fit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphkit.ir import Array, Block, GraphkitError, Program, Scalar, Sym, as_sym, convert, verify
from graphkit.ir.core import Project
from graphkit.ir.linking import relinked
from graphkit.ir.subprograms import Summary, definitions_in
from graphkit.passes.check.metered import MeteredRun, StepLimitError
from graphkit.passes.transformer import Transformer

# How many of the possible stand-ins are tried for a single statement.
_STAND_INS = 6
_MAX_CONSTANT_SIZE = 1000
_LONG = 64


def reduce_program(
    program: Program, predicate: Callable[[Program], object], args: Sequence[Any] | None = None
) -> Program:
    """A smaller program with the same inputs, of which `predicate` is still true.

    The predicate sees only programs that verify. Given `args`, it sees only those that end on them
    and raise nothing new, and a statement can be replaced by the value that it had.
    """
    if not predicate(program):
        raise ValueError("the predicate is false of the program that is to be reduced")
    return _Reducer(program, predicate, args).reduce()


def reduce_around(
    suspect: Sym | None,
    program: Program,
    predicate: Callable[[Program], object],
    args: Sequence[Any] | None,
) -> Program:
    """The same, but a long program is first cut down to what is near one of its statements."""
    reducer = _Reducer(program, predicate, args)
    if suspect is not None and len(program.body) > _LONG:
        any(map(reducer.attempt, reducer.neighbourhoods(suspect)))
    return reducer.reduce()


def _size(program: Program) -> tuple[int, int, int]:
    ops = [op for _, op in program.walk()]
    return sum(len(op.blocks) for op in ops), len(ops), len(program.results)


class _Reducer:
    def __init__(
        self, program: Program, predicate: Callable[[Program], object], args: Sequence[Any] | None
    ) -> None:
        self.program, self.predicate, self.args = program, predicate, args
        self.run = None if args is None else MeteredRun(program, args)
        self.limit = 1000 + 4 * self.run.work if self.run else 0
        self.tried: set[int] = set()
        """Hashes, as a set of programs would keep a copy of each one's constants."""

    def reduce(self) -> Program:
        while True:
            start = self.program
            self.apply(self.fewer_functions)
            self.apply(self.fewer_results)
            length = len(self.statements())
            while length > 1:
                length //= 2
                self.drop_runs(length)
            self.apply(self.unwrapped)
            if self.program is start:
                self.apply(self.other_stand_ins)
            if self.program is start:
                return start

    def statements(self) -> list[Sym]:
        return [sym for sym, _ in self.program.walk()]

    def drop_runs(self, length: int) -> None:
        """From the end, so that a statement's users have gone by the time that it is tried."""
        symbols = self.statements()
        end = len(symbols)
        while end > 0:
            start = max(end - length, 0)
            if self.attempt(_Edit(dropped=symbols[start:end])):
                symbols = self.statements()
            end = min(start, len(symbols))

    def apply(self, edits: Callable[[], Iterable[_Edit]]) -> None:
        while any(map(self.attempt, edits())):
            pass

    def fewer_functions(self) -> Iterator[_Edit]:
        functions = definitions_in(self.program.body)
        yield from [_Relink(())] * bool(functions)
        plain = (x for x in functions if (known := x.get(Summary)) and not known.recursive)
        yield from (_Relink([function]) for function in plain)

    def fewer_results(self) -> Iterator[_Edit]:
        results, symbols = self.program.results, self.program.body.symbols
        for at in range(len(results)):
            yield _Edit(results=results[:at] + results[at + 1 :])
        kept = len(symbols)
        for end in sorted({kept - (kept >> k) for k in range(1, kept.bit_length())}):
            yield _Edit(dropped=symbols[end:], results=[symbols[end - 1]])

    def neighbourhoods(self, sym: Sym) -> Iterator[_Edit]:
        """Return `sym` from ever more of what leads to it, and the values that the rest had."""
        near, edge = {sym}, {sym}
        for distance in range(1, _LONG + 1):
            edge = {operand for x in edge for operand in x.op.uses} - near
            near |= edge
            if distance.bit_count() == 1:
                far = [x for x in self.program.body.symbols if x not in near]
                yield _Edit(dropped=far, choice=None, results=[sym])

    def unwrapped(self) -> Iterator[_Edit]:
        for sym, op in self.program.walk():
            if op.flows() is not None:
                yield from (_Edit(unwrapped={sym: block}) for block in op.blocks)

    def other_stand_ins(self) -> Iterator[_Edit]:
        for sym in reversed(self.statements()):
            yield from (_Edit(dropped=[sym], choice=choice) for choice in range(1, _STAND_INS))
            yield _Edit(dropped=[sym, *(x for x in sym.op.inputs if x.op.inputs)], choice=None)

    def attempt(self, edit: _Edit) -> bool:
        edit.values = self.run.values if self.run else {}
        try:
            candidate = edit.run(self.program)
            if _size(candidate) >= _size(self.program) or hash(candidate) in self.tried:
                return False
            self.tried.add(hash(candidate))
            verify(candidate)
            run = None if self.args is None else MeteredRun(candidate, self.args, self.limit)
        except GraphkitError:
            return False
        error = run and run.outcome.error
        if error and self.run and type(error) is not type(self.run.outcome.error):
            return False
        if isinstance(error, StepLimitError) or not self.predicate(candidate):
            return False
        self.program, self.run = candidate, run
        return True


class _Edit(Transformer):
    """One candidate. `choice` says which stand-in to take, and None asks for a constant."""

    values: Mapping[Sym, Any]

    def __init__(
        self,
        *,
        dropped: Iterable[Sym] = (),
        choice: int | None = 0,
        unwrapped: Mapping[Sym, Block] | None = None,
        results: Sequence[Sym] | None = None,
    ) -> None:
        self.dropped, self.choice = set(dropped), choice
        self.unwrapped, self.results = unwrapped or {}, results

    def preprocess(self, program: Program) -> None:
        self.visible: list[Sym] = []  # New symbols, outermost and oldest first.
        self.used = set(program.results if self.results is None else self.results)
        self._find_uses(program.body)

    def _find_uses(self, block: Block) -> None:
        for sym, op in block:
            if isinstance(op, Project) and op.source in self.dropped:
                self.dropped.add(sym)
            if sym not in self.dropped:
                self.used.update(op.inputs, *(inner.results for inner in op.blocks))
                for inner in op.blocks:
                    self._find_uses(inner)

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        outer = len(self.visible)
        self.visible += inputs
        for pair in zip(block.inputs, inputs):
            self.substitute(*pair)
        for sym in block.symbols:
            self._edit(sym)
        del self.visible[outer:]
        chosen = self.results if block is self.program.body else None
        return tuple(self[sym] for sym in (block.results if chosen is None else chosen))

    def _edit(self, sym: Sym) -> None:
        op = sym.op
        if sym in self.dropped:
            if sym in self.used:
                self.substitute(sym, self._stand_in(sym))
        elif sym in self.unwrapped:
            self.substitute(sym, self._run_once(sym, self.unwrapped[sym]))
        elif isinstance(op, Project) and op.source in self.unwrapped:
            self.transform_statements([sym])
        else:
            self.visible.append(self.mirror(sym))

    def _run_once(self, sym: Sym, block: Block) -> tuple[Sym, ...]:
        op, flows = sym.op, sym.op.flows() or ()
        given = {
            x: op.inputs[f.operand] for f in flows if f.operand is not None for x in f.targets(op)
        }
        # Any other input, such as a loop's counter, starts from the first operand of its type.
        starts = [
            given.get(x, next((y for y in op.inputs if y.type is x.type), x)) for x in block.inputs
        ]
        results = self.transform_block(block, [self[start] for start in starts])
        outputs = {
            flow.output: results[position]
            for flow in flows
            for b, position in flow.results
            if op.blocks[b] is block and flow.output is not None
        }
        return tuple(outputs[position] for position in range(len(outputs)))

    def _stand_in(self, sym: Sym) -> Sym:
        if self.choice is not None:
            operands = [self[x] for x in sym.op.inputs if x not in self.dropped]
            options = [x for x in (*operands, *self.visible[::-1]) if x.type is sym.type]
            if distinct := list(dict.fromkeys(options))[self.choice :]:
                return distinct[0]
        return convert(as_sym(self._constant(sym)), sym.type)

    def _constant(self, sym: Sym) -> Any:
        value = self.values.get(sym)
        if value is not None and isinstance(sym.type, Scalar | Array):
            return value  # However large: it takes the place of all that computed it.
        if isinstance(sym.type, Scalar):
            return sym.type.python(1)
        if isinstance(sym.type, Array):
            shape = [1 if size is None else size for size in sym.type.shape]
            if math.prod(shape) <= _MAX_CONSTANT_SIZE:
                return np.ones(shape, sym.dtype)
        raise GraphkitError(f"nothing can stand in for {sym}")


class _Relink(_Edit):
    """Drop the functions that nothing calls, and inline some."""

    def __init__(self, inlined: Iterable[Sym]) -> None:
        self.inlined = set(inlined)

    def run(self, program: Program) -> Program:
        return relinked(program, self.inlined)
