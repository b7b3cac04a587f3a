"""Vectorize a loop that draws random numbers, by drawing them beforehand.

NumPy fills an array with the numbers that it would give one at a time, so the stream is the same.

    for i in range(n):               ->    for each strip of the range:
        x = rng.random()                       drawn = rng.random(2 * len(strip))
        y = rng.random()                       for i in strip:        # Lanes take this loop.
        hits += x * x + y * y < 1                  x, y = drawn[2 * i], drawn[2 * i + 1]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphkit import Block, Op, Pass, Program, Scalar, Sym, Transformer, constant, ops
from graphkit.analyzers.loops.guards import emit_trips, plus, times
from graphkit.kit import leaves, map_tree
from graphkit.transformers.schedule.offers import Candidate, Site, Version
from graphkit.transformers.vectorize.rewritten import rewritten_by

_MOST_AT_ONCE = 2**19
# These take their sizes in place of parameters.
_WITH_SIZE = {"rand": "random_sample", "randn": "standard_normal"}


def draws_alike(site: Site) -> bool:
    """Whether every iteration draws as many numbers, all from one distribution."""
    (loop,) = site.statements
    draws = _draws(loop)
    if not draws:
        return False
    inside = set(loop.op.blocks[0].defined())

    def is_fixed(value: Any) -> bool:
        if not isinstance(value, Sym) or constant(value) is not None:
            return True
        return value not in inside and isinstance(value.type, Scalar)

    def is_regular(sym: Sym) -> bool:
        op = sym.op
        if isinstance(op, ops.Draw):
            is_plain = op.is_common and isinstance(sym.type, Scalar) and op.generator not in inside
            return is_plain and all(map(is_fixed, leaves(op.named)))
        if type(op) is not ops.For or op.keep_going is not None or constant(op.step) != 1:
            return False
        inner = [x for x in op.body.symbols if _draws(x)]
        return is_fixed(op.start) and is_fixed(op.stop) and all(map(is_regular, inner))

    return is_regular(loop) and all(_source(op) == _source(draws[0]) for op in draws)


def _draws(sym: Sym) -> list[ops.Draw]:
    inside = (op for block in sym.op.blocks for _, op in block.walk())
    return [op for op in (sym.op, *inside) if isinstance(op, ops.Draw)]


def _source(op: ops.Draw) -> str:
    """A text that is the same for draws from one distribution of one stream."""
    given = map_tree(lambda x: x.id if _is_variable(x) else (constant(x),), op.named)
    return repr((op.generator.id, op.method, given))


def _is_variable(value: Any) -> bool:
    return isinstance(value, Sym) and constant(value) is None


def _number(statements: Sequence[Sym], new: Callable[[Sym], Sym]) -> Any:
    """Emit how many numbers the statements draw. `new` gives the values around the nest."""
    total: Any = 0
    for sym in filter(_draws, statements):
        if isinstance(op := sym.op, ops.For):
            start, stop = (_outside(x, new) for x in (op.start, op.stop))
            total = plus(total, times(emit_trips(start, stop, 1), _number(op.body.symbols, new)))
        else:
            total = plus(total, 1)
    return total


def _outside(value: Any, new: Callable[[Sym], Sym]) -> Any:
    """A value that the nest does not change, in front of it."""
    return new(value) if _is_variable(value) else constant(value)


def drawn_beforehand(site: Site, vectorize: Pass) -> Candidate:
    candidate = rewritten_by(site, _DrawBeforehand(), vectorize, "with its numbers drawn first")

    def version() -> Version:
        found = candidate.emit()
        each = _number(site.statements[0].op.blocks[0].symbols, site.transformer.__getitem__)
        return found._replace(assumes=[each > 0, each <= _MOST_AT_ONCE])

    return candidate._replace(emit=version)


class _DrawBeforehand(Transformer):
    """For a program that is one such loop."""

    def preprocess(self, program: Program) -> None:
        self.draw = next(op for _, op in program.walk() if isinstance(op, ops.Draw))
        self.starts: dict[Block, Any] = {}
        """For the body of each loop, where the numbers of its present iteration start."""

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, ops.For) or not _draws(sym):
            return None
        each = _number(op.body.symbols, self.__getitem__)
        if self.enclosing:
            return self._loop(sym, op, self._place(sym), each)
        longest = ops.scalar_max(_MOST_AT_ONCE // ops.scalar_max(each, 1), 1)

        def strip(first: Sym, *carried: Sym) -> Sequence[Sym]:
            first.name, count = "strip", ops.scalar_min(op.stop - first, longest)
            self.drawn = self._drawn(count * each)
            return self._loop(
                sym, op.replace(start=first, stop=first + count, inits=carried), 0, each
            )

        return ops.for_loop(op.start, op.stop, longest, op.inits, strip)

    def _drawn(self, count: Sym) -> Any:
        options = map_tree(lambda x: _outside(x, self.__getitem__), self.draw.named)
        method = _WITH_SIZE.get(self.draw.method, self.draw.method)
        return ops.draw(self[self.draw.generator], method, **options | {"size": count})

    def _loop(self, sym: Sym, op: ops.For, first: Any, each: Any) -> Sequence[Sym]:
        """A loop whose iterations take `each` numbers, from the place `first` on."""

        def turn(at: Sym, *carried: Sym) -> Any:
            at.name = op.iterator.name
            self.starts[op.body] = plus(first, times(at - op.start, each))
            self.enclosing.append(sym)
            results = self.inline(op.body, at, *carried)
            self.enclosing.pop()
            return results

        return ops.for_loop(op.start, op.stop, 1, op.inits, turn)

    def _place(self, sym: Sym) -> Any:
        """Where the numbers of a statement start."""
        body = self.enclosing[-1].op.blocks[0]
        before = [x for x in body.symbols if x.time < sym.time]
        return plus(self.starts[body], _number(before, self.__getitem__))

    def transform(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, ops.Draw):
            return None
        return ops.cast(self.drawn[self._place(sym)], sym.type)
