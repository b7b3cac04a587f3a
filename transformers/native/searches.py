"""Getting a long search past the stretches in which it finds nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit import (
    Op,
    PlannedTransformer,
    Program,
    Sym,
    constant,
    emit,
    i64,
    index,
    ops,
    trace_block,
    unpack,
)
from graphkit.analyzers.loops.access_patterns import AccessPatterns
from graphkit.analyzers.loops.affine import implies
from graphkit.analyzers.loops.recurrences import RecurrenceAnalyzer
from graphkit.kit import Get, ParallelFor, copy_statements, needed
from graphkit.transformers.loops.bounds import ExactIndices
from graphkit.transformers.loops.queries import is_pinned

_STRETCH, _MOST_STATEMENTS = 256, 24


class SkipAhead(PlannedTransformer):
    """Test whole stretches in vector registers, which a loop with an exit cannot use.

    A search inside another loop is left alone, since most of those end within a few steps.

    for i in range(n):      ->    first = 0
        if a[i] > x:              while first + 256 < n and not any(a[first:first + 256] > x):
            return i                  first += 256
                                  the loop, from first
    """

    def plan(self, program: Program) -> set[Sym]:
        searches = [sym for sym in program.body.symbols if self._is_long_search(sym)]
        if not searches:
            return set()
        patterns = ExactIndices().run(program)
        return {
            loop
            for loop in searches
            if all(_is_harmless(sym, patterns) for sym, _ in loop.op.blocks[0].walk())
        }

    def _is_long_search(self, loop: Sym) -> bool:
        op = loop.op
        if not isinstance(op, ops.For) or constant(op.step) != 1 or is_pinned(loop):
            return False
        if op.static_range is not None and not op.static_range[_STRETCH:]:
            return False
        is_small = sum(1 for _ in op.body.walk()) <= _MOST_STATEMENTS
        return is_small and self.analysis(RecurrenceAnalyzer).is_search(loop)

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For):
            return None
        self.hits["skipping"] += 1

        def exits(i: Sym, found: Sym) -> list[Sym]:
            copies = {op.iterator: i}
            copy_statements(_exit_test(op), copies)
            return [found | ops.cast(emit(ops.Not(copies[op.body.results[-1]])), i64)]

        def finds_nothing(first: Sym) -> Sym:
            body, nothing = trace_block(exits, index, i64), [ops.cast(0, i64)]
            scan = ParallelFor(first, first + _STRETCH, 1, nothing, body, (np.bitwise_or,))
            return emit(ops.Not(unpack(emit(scan))[0]))

        def can_skip(first: Sym) -> Sym:
            """The last iteration is never skipped, since it gives the results."""
            is_long = op.stop - first > _STRETCH
            return ops.cond(is_long, lambda: [finds_nothing(first)], lambda: [False])[0]

        (first,) = ops.while_loop(can_skip, [op.start], lambda first: first + _STRETCH)
        return self.mirror(sym, op.replace(start=first))


def _exit_test(loop: Any) -> list[Sym]:
    """The statements of the body that decide whether it goes on."""
    wanted = needed([loop.keep_going])
    return [sym for sym in loop.body.symbols if sym in wanted]


def _is_harmless(sym: Sym, patterns: AccessPatterns) -> bool:
    """Whether it may be left out, or run in an iteration that the loop would not have got to."""
    if not isinstance(sym.op, Get):
        return not (sym.type.mutable or sym.op.observable or sym.op.may_fail())
    (access,) = patterns[sym]
    return all(implies(access.facts, claim) for claim in patterns.margins(access))
