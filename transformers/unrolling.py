"""Repeat a loop's body in place of some or all of its iterations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from graphkit.ir import Op, Sym, constant
from graphkit.ops import For, for_loop, scalar_max
from graphkit.passes import Transformer


class Unroll(Transformer):
    """Unroll `For` loops, inner ones first.

    A loop of at most `limit` iterations, known now, disappears. With a `factor`, any other does
    that many iterations at a time, and a second loop does the rest. No loop grows beyond
    `max_statements`. Override `selects` to choose the loops.
    """

    def __init__(self, limit: int = 8, *, factor: int = 1, max_statements: int = 2000) -> None:
        if limit < 0 or factor < 1:
            raise ValueError(f"Unroll needs limit >= 0 and factor >= 1, not {limit} and {factor}")
        self.limit, self.factor, self.max_statements = limit, factor, max_statements

    def selects(self, sym: Sym) -> bool:
        """Whether to consider this loop of the old program."""
        return True

    def transform(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, For) or not self.selects(sym):
            return None
        steps = op.static_range
        if steps is not None and not steps[self.limit :]:
            if self._allows(op, len(steps)):
                self.hits["unrolled"] += 1
                return self._repeat(op, steps, op.inits)
        elif self.factor > 1 and constant(op.step) and self._allows(op, self.factor):
            self.hits["unrolled in part"] += 1
            return self._in_groups(op, constant(op.step))
        return None

    def _allows(self, loop: For, copies: int) -> bool:
        if loop.keep_going is not None:
            self.remark("not unrolled: it may stop early")
        elif copies * sum(1 for _ in loop.body.walk()) > self.max_statements:
            self.remark(f"not unrolled: it would have over {self.max_statements} statements")
        else:
            return True
        return False

    def _repeat(self, loop: For, steps: Iterable[Any], carried: Sequence[Sym]) -> tuple[Sym, ...]:
        for i in steps:
            carried = self.inline(loop.body, i, *carried)
        return tuple(carried)

    def _in_groups(self, loop: For, step: int) -> tuple[Sym, ...]:
        def group(i: Sym, *carried: Sym) -> tuple[Sym, ...]:
            return self._repeat(loop, (i + k * step for k in range(self.factor)), carried)

        def single(i: Sym, *carried: Sym) -> tuple[Sym, ...]:
            return self._repeat(loop, [i], carried)

        count = scalar_max(-((loop.start - loop.stop) // step), 0)
        middle = loop.start + count // self.factor * (self.factor * step)
        carried = for_loop(loop.start, middle, self.factor * step, loop.inits, group)
        return for_loop(middle, loop.stop, step, carried, single)
