"""Growing a random program, one step at a time.

Each step of the outermost block is run on the arguments as soon as it has been emitted. It is taken
back if it raises, or if a value leaves the small grid on which floats add and multiply exactly in
any order. So the steps themselves can be careless, and a loop that never runs can hold anything.
Results that are rounded anyway are kept apart as `inexact`, and never decide anything.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeAlias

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
REFUSALS = (
    GraphkitError,
    ArithmeticError,
    AssertionError,
    LookupError,
    TypeError,
    ValueError,
    Warning,
)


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
        self._done: list[Block] = []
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
            if isinstance(new, np.ndarray) and new.size > _MAX_SIZE:
                raise Unfit(f"its result has over {_MAX_SIZE} elements")
            if target not in self.rounded and not is_exact(new):
                raise Unfit("its result is too large, or is rounded")
        return value

    def start(self, inputs: Sequence[Sym], args: Sequence[Any]) -> None:
        self._start, self._done = (inputs, args), []
        self.values = dict(zip(inputs, copy_arguments(tuple(args))))

    def advance(self, statements: Block) -> None:
        """Run more statements of the outermost block, or leave memory as it was and raise."""
        written = [x for _, op in statements.walk() if op.has_writes for x in op.effects().writes]
        arrays = [x for x in self.values.values() if written and isinstance(x, np.ndarray)]
        saved = [(array, array.copy()) for array in arrays if array.flags.writeable]
        self.runs = 0
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore", invalid="warn", over="raise"):
                warnings.simplefilter("error")
                # A NaN is welcome, but NumPy leaves open what casting one gives.
                warnings.filterwarnings("ignore", "invalid value encountered in (?!cast)")
                self.run(statements)
        except REFUSALS:
            for array, contents in saved:
                array[...] = contents
            if not all(isinstance(x.type, Array) for x in written):
                self._replay()
            raise
        self._done.append(statements)

    def _replay(self) -> None:
        """Nothing says how to put a user's memory back, so make it again."""
        done = self._done
        self.start(*self._start)
        for statements in done:
            self.advance(statements)


class Extension(Protocol):
    """What draws a user's ops."""

    def note(self, makers: Sequence[Any], refusal: Exception | None) -> None: ...
    def reveal(self, g: Generator) -> None: ...


class Generator:
    """What steps use: choices, the values in scope, and a way to fill a block."""

    def __init__(
        self,
        choices: Choices,
        steps: Sequence[Step],
        max_steps: int,
        max_depth: int,
        extension: Extension,
    ) -> None:
        self.choices, self.steps, self.extension = choices, steps, extension
        self.max_steps, self.max_depth = max_steps, max_depth
        self.exact: list[Sym] = []
        self.inexact: list[Sym] = []
        self.own: list[Sym] = []
        """The values of users' types, which only their own ops are given."""
        self.counters: list[Sym] = []
        self.depth = 0
        self.tried: list[Any] = []
        """The users' ops in the outermost step that is being taken."""
        self._rounded: set[Sym] = set()
        self._monitor = _Monitor(self._rounded)

    def program(self, args: Sequence[Any], types: Sequence[Type]) -> Program:
        with Builder(tracing=True) as self._builder:
            inputs = [self._builder.input(type, name) for type, name in zip(types, "abcdefgh")]
            pairs = [(i, j) for j in range(len(args)) for i in range(j)]
            overlaps = [(inputs[i], inputs[j]) for i, j in pairs if may_overlap(args[i], args[j])]
            self._builder.declare_inputs(inputs, overlaps)
            self._monitor.start(inputs, args)
            self.exact += inputs
            for _ in range(self.max_steps):
                self.choices.grouped(self._step_or_not)
            self.extension.reveal(self)
            body = self._builder.finish(inputs, self._results())
        return Program(body, "random", None, overlaps)

    def _results(self) -> list[Sym]:
        """Most of what nothing uses, so that little goes unseen, and some of what is written."""
        results = [
            sym for sym in self.unseen([*self.exact, *self.inexact]) if not self.choices.one_in(8)
        ]
        results += self.own
        return [*results, self.pick()] if self.choices.one_in(4) else results

    def unseen(self, values: Sequence[Sym]) -> list[Sym]:
        """The statements among some values that nothing uses, or that are written."""
        symbols = self._builder.symbols
        used = {operand for sym in symbols for operand in sym.op.uses}
        history, offered = self._builder.history, set(values)
        return [
            sym
            for sym in symbols
            if sym in offered and (sym not in used or history.written(history.aliases.roots(sym)))
        ]

    def fill(self, most: int) -> None:
        """Take at least one step and at most `most`."""
        for _ in range(1 + self.choices.below(most)):
            self._step()

    def _step_or_not(self) -> None:
        if self.choices.below(8):
            self._step()

    def _step(self) -> None:
        for _ in range(_ATTEMPTS):
            if self.attempt(self.choices.one_of(self.steps)):
                return

    def attempt(self, step: Step) -> bool:
        """Take a step, or take it back."""
        start, tried, is_taken = len(self._builder.symbols), len(self.tried), False
        with suppress(*REFUSALS), self._or_taken_back():
            try:
                self.offer(step(self))
                if not self.depth:
                    self._monitor.advance(self._since(start))
            except REFUSALS as refusal:
                self.extension.note(self.tried[tried:], refusal)
                raise
            is_taken = True
        if not self.depth:
            self.extension.note(self.tried, None)
            self.tried.clear()
        return is_taken

    def draft(self, step: Step, accepts: Callable[[Sym], object]) -> Sym | None:
        """Take part of a step, if it gives a value that will do, and return that."""
        with suppress(*REFUSALS), self._or_taken_back():
            made = step(self)
            self.offer(made)
            return self.recent([*filter(accepts, made if isinstance(made, tuple) else [made])])
        return None

    @contextmanager
    def _or_taken_back(self) -> Iterator[None]:
        lists = self._builder.symbols, self.exact, self.inexact, self.own, self.tried
        lengths = [*map(len, lists)]
        try:
            yield
        except REFUSALS:
            for items, length in zip(lists, lengths):
                del items[length:]
            raise

    def offer(self, made: Any) -> None:
        """Let later steps use a value, or several."""
        values = made if isinstance(made, tuple) else () if made is None else (made,)
        for sym in map(as_sym, values):
            if isinstance(sym.type, Scalar | Array):
                self.exact.append(sym)
            elif not type(sym.type).__module__.startswith("graphkit."):
                self.own.append(sym)

    @contextmanager
    def scope(self, *values: Sym, counter: Sym | None = None) -> Iterator[None]:
        """Inside a block, whose inputs are these values and this loop counter."""
        if self.depth >= self.max_depth:
            raise Unfit("blocks are nested too deep")
        outer = self.exact, self.inexact, self.own, self.counters
        self.exact, self.inexact, self.own = [*self.exact], [*self.inexact], [*self.own]
        self.counters = self.counters if counter is None else [*self.counters, counter]
        self.offer(values)
        self.depth += 1
        try:
            yield
        finally:
            self.exact, self.inexact, self.own, self.counters = outer
            self.depth -= 1

    def pick(self, accepts: Callable[[Sym], object] = lambda sym: True) -> Sym:
        """An exact value in scope."""
        return self.recent([sym for sym in self.exact if accepts(sym)])

    def recent(self, values: list[Sym]) -> Sym:
        """One of some values. The last ones are likelier, so that chains form."""
        if not values:
            raise Unfit
        options = values[::-1]
        return self.choices.one_of(options[:2] * (len(options) // 3) + options)

    def array(self, min_rank: int = 0) -> Sym:
        return self.pick(lambda sym: isinstance(sym.type, Array) and sym.ndim >= min_rank)

    def rounded(self, emit: Callable[[], Any]) -> tuple[Sym, ...]:
        """Emit statements whose floats need not be exact, and set such results apart.

        It returns the results that are neither numbers nor arrays.
        """
        start = len(self._builder.symbols)
        made = emit()
        results = made if isinstance(made, tuple) else (made,)
        self._rounded.update(self._since(start).defined())
        self.inexact += [x for x in results if isinstance(x.type, Scalar | Array)]
        return tuple(x for x in results if not isinstance(x.type, Scalar | Array))

    def _since(self, start: int) -> Block:
        return Block((), tuple(self._builder.symbols[start:]), (), self._builder.scope)
