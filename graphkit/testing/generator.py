"""Growing a random program, one step at a time.

Each step of the outermost block is run on the arguments as soon as it has been emitted. It is taken
back if it raises, or if a value leaves the small grid on which floats add and multiply exactly in
any order. So the steps themselves can be careless, and a loop that never runs can hold anything.
Results that are rounded anyway are kept apart as `inexact`, and never decide anything.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from graphkit.ir import Array, Block, GraphkitError, Program, Scalar, Sym, Type, as_sym
from graphkit.ir.builder import Builder
from graphkit.ir.interpreter import Interpreter
from graphkit.ir.sharing import may_overlap
from graphkit.passes.check.compare import copy_arguments
from graphkit.testing.choices import Choices

Step: TypeAlias = Callable[["Generator"], Any]

_ATTEMPTS = 3
_MAX_SIZE = 256
_MAX_BLOCK_RUNS = 300
# What NumPy and the builder raise for operands that an op does not take.
_REFUSALS = (GraphkitError, ArithmeticError, LookupError, TypeError, ValueError, Warning)


class Unfit(GraphkitError):
    """A step cannot be taken here."""


def is_exact(value: Any) -> bool:
    """Whether a value leaves enough spare bits that sums of its like are exact in any order."""
    if isinstance(value, int):
        return abs(value) < 2**31
    if not isinstance(value, float | complex | np.generic | np.ndarray):
        return True
    array = np.asarray(value)
    if array.dtype.kind == "c":
        return bool(np.isfinite(array).all()) and is_exact(array.real) and is_exact(array.imag)
    if array.dtype.kind != "f":
        return True
    limit, grid = (16, 4) if array.dtype.itemsize == 2 else (1024, 32)
    finite = array[np.isfinite(array)]
    return bool(((abs(finite) <= limit) & (finite * grid % 1 == 0)).all())


class _Monitor(Interpreter):
    """Runs statements as they are emitted, and refuses what a right pass might change."""

    def __init__(self, rounded: set[Sym]) -> None:
        super().__init__()
        self.rounded = rounded
        self.runs = 0

    def run(self, block: Block, *inputs: Any) -> tuple[Any, ...]:
        self.runs += 1
        if self.runs > _MAX_BLOCK_RUNS:
            raise Unfit
        return super().run(block, *inputs)

    def evaluate(self, sym: Sym) -> Any:
        value = super().evaluate(sym)
        changed = {sym: value} | {x: self.values[x] for x in sym.op.effects().writes}
        for target, new in changed.items():
            if getattr(new, "size", 0) > _MAX_SIZE or not (target in self.rounded or is_exact(new)):
                raise Unfit
        return value

    def advance(self, statements: Block) -> None:
        """Run more statements of the outermost block, or leave memory as it was and raise."""
        writes = any(op.has_writes for _, op in statements.walk())
        arrays = [x for x in self.values.values() if writes and isinstance(x, np.ndarray)]
        saved = [(array, array.copy()) for array in arrays if array.flags.writeable]
        self.runs = 0
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore", invalid="warn", over="raise"):
                warnings.simplefilter("error")
                # A NaN is welcome, but NumPy leaves open what casting one gives.
                warnings.filterwarnings("ignore", "invalid value encountered in (?!cast)")
                self.run(statements)
        except _REFUSALS:
            for array, contents in saved:
                array[...] = contents
            raise


class Generator:
    """What steps use: choices, the values in scope, and a way to fill a block."""

    def __init__(
        self, choices: Choices, steps: Sequence[Step], max_steps: int, max_depth: int
    ) -> None:
        self.choices, self.steps = choices, steps
        self.max_steps, self.max_depth = max_steps, max_depth
        self.exact: list[Sym] = []
        self.inexact: list[Sym] = []
        self.counters: list[Sym] = []
        self.depth = 0
        self._rounded: set[Sym] = set()
        self._monitor = _Monitor(self._rounded)

    def program(self, args: Sequence[Any], types: Sequence[Type]) -> Program:
        with Builder(tracing=True) as self._builder:
            inputs = [self._builder.input(type, name) for type, name in zip(types, "abcdefgh")]
            pairs = [(i, j) for j in range(len(args)) for i in range(j)]
            overlaps = [(inputs[i], inputs[j]) for i, j in pairs if may_overlap(args[i], args[j])]
            self._builder.declare_inputs(inputs, overlaps)
            self._monitor.values.update(zip(inputs, copy_arguments(tuple(args))))
            self.exact += inputs
            for _ in range(self.max_steps):
                self.choices.grouped(self._step_or_not)
            body = self._builder.finish(inputs, self._results())
        return Program(body, "random", None, overlaps)

    def _results(self) -> list[Sym]:
        """Most of what nothing uses, so that little goes unseen, and some of what is written."""
        symbols = self._builder.symbols
        used = {operand for sym in symbols for operand in sym.op.uses}
        history, offered = self._builder.history, {*self.exact, *self.inexact}
        unseen = [
            sym
            for sym in symbols
            if sym in offered and (sym not in used or history.written(history.aliases.roots(sym)))
        ]
        results = [sym for sym in unseen if not self.choices.one_in(8)]
        return [*results, self.pick()] if self.choices.one_in(4) else results

    def fill(self, most: int) -> None:
        """Take at least one step and at most `most`."""
        for _ in range(1 + self.choices.below(most)):
            self._step()

    def _step_or_not(self) -> None:
        if self.choices.below(8):
            self._step()

    def _step(self) -> None:
        builder = self._builder
        for _ in range(_ATTEMPTS):
            start, exact, inexact = len(builder.symbols), len(self.exact), len(self.inexact)
            try:
                made = self.choices.one_of(self.steps)(self)
                values = made if isinstance(made, tuple) else () if made is None else (made,)
                self.exact += [x for x in map(as_sym, values) if isinstance(x.type, Scalar | Array)]
                if not self.depth:
                    self._monitor.advance(self._since(start))
                return
            except _REFUSALS:
                del builder.symbols[start:], self.exact[exact:], self.inexact[inexact:]

    @contextmanager
    def scope(self, *values: Sym, counter: Sym | None = None) -> Iterator[None]:
        """Inside a block, whose inputs are these values and this loop counter."""
        if self.depth >= self.max_depth:
            raise Unfit
        outer = self.exact, self.inexact, self.counters
        self.exact, self.inexact = [*self.exact, *values], [*self.inexact]
        self.counters = self.counters if counter is None else [*self.counters, counter]
        self.depth += 1
        try:
            yield
        finally:
            self.exact, self.inexact, self.counters = outer
            self.depth -= 1

    def pick(self, accepts: Callable[[Sym], object] = lambda sym: True) -> Sym:
        """An exact value in scope. Recent ones are likelier, so that chains form."""
        options = [sym for sym in reversed(self.exact) if accepts(sym)]
        if not options:
            raise Unfit
        return self.choices.one_of(options[:2] * (len(options) // 3) + options)

    def array(self, min_rank: int = 0) -> Sym:
        return self.pick(lambda sym: isinstance(sym.type, Array) and sym.ndim >= min_rank)

    def rounded(self, emit: Callable[[], Sym]) -> None:
        """Emit statements whose floats need not be exact, and set their result apart."""
        start = len(self._builder.symbols)
        result = emit()
        self._rounded.update(self._since(start).defined())
        if isinstance(result.type, Scalar | Array):
            self.inexact.append(result)

    def _since(self, start: int) -> Block:
        return Block((), tuple(self._builder.symbols[start:]), (), self._builder.scope)
