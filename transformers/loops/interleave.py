"""Run several iterations of an independent loop side by side (unroll and jam).

A recurrence makes the processor wait for each step. With the recurrences of a few rows in one
inner loop, it works on the others meanwhile.
"""

from __future__ import annotations

from typing import Any

from graphkit import (
    Op,
    PlannedTransformer,
    Program,
    Sym,
    constant,
    emit,
    index,
    ops,
    trace_block,
    unpack,
)
from graphkit.analyzers.loops.access_patterns import AccessPatternAnalyzer
from graphkit.kit import ParallelFor, copy_block, copy_statements
from graphkit.transformers.loops.queries import is_pinned, may_exceed

_ROWS = 4
_MAX_STATEMENTS = 24  # Beyond this, one row has enough work to overlap, and registers run out.
_MIN_TRIPS = 32
_LARGEST_TEMPORARY = 2**18  # In bytes. Each of the rows gets its own.


class InterleaveRows(PlannedTransformer):
    """Jam each `ParallelFor` around one short recurrence on floats whose range is the same.

    for i in rows:         ->    for i in rows, a few at a time:
        for t in steps:              for t in steps:
            step(i, t)                   step(i, t); step(i + 1, t); ...
    """

    def plan(self, program: Program) -> dict[Sym, int]:
        plan = {}
        for loop, op in program.walk():
            if not isinstance(op, ParallelFor) or op.inits or constant(op.step) != 1:
                continue
            inner = [at for at, (_, x) in enumerate(op.body) if x.blocks]
            if (
                len(inner) == 1
                and not is_pinned(loop)
                and self._waits(op, op.body.symbols[inner[0]])
            ):
                plan[loop] = inner[0]
        return plan

    def _waits(self, outer: ParallelFor, sym: Sym) -> bool:
        inner = sym.op
        if type(inner) is not ops.For or inner.keep_going is not None:
            return False
        if any(
            x.static_range is not None and not x.static_range[_MIN_TRIPS:] for x in (outer, inner)
        ):
            return False
        patterns, work = self.analysis(AccessPatternAnalyzer), [x for x, _ in outer.body.walk()]
        return (
            all(patterns.level(x) < patterns.level(outer.iterator) for x in inner.inputs[:3])
            and sum(not isinstance(x.op, ops.Const) for x in work) <= _MAX_STATEMENTS
            and all(isinstance(op, ops.Project) for _, op in outer.body if sym in op.uses)
            and not any(op.blocks for _, op in inner.body)
            and not any(x.type.mutable and may_exceed(x, _LARGEST_TEMPORARY) for x in work)
            and any(
                isinstance(op, ops.Add | ops.Sub) and x.numeric.kind == "f" for x, op in inner.body
            )
        )

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ParallelFor):
            return None
        self.hits["interleaved"] += 1
        at, symbols = self.planned[sym], op.body.symbols
        old: Any = symbols[at].op

        def group(number: Sym) -> None:
            rows = [{op.iterator: op.start + number * _ROWS + n} for n in range(_ROWS)]

            def step(j: Sym, *carried: Sym) -> list[Sym]:
                given = iter(carried)
                own = ([j, *(next(given) for _ in old.inits)] for _ in rows)
                return [
                    x for row, values in zip(rows, own) for x in copy_block(old.body, values, row)
                ]

            for row in rows:
                copy_statements(symbols[:at], row)
            start, stop, stride = (rows[0].get(x, x) for x in old.inputs[:3])
            inits = [row.get(x, x) for row in rows for x in old.inits]
            body = trace_block(step, index, *(x.type for x in old.carried * _ROWS))
            results = iter(unpack(emit(ops.For(start, stop, stride, inits, body))))
            for row in rows:
                own = [next(results) for _ in old.inits]
                for later in symbols[at + 1 :]:
                    if isinstance(later.op, ops.Project) and later.op.source is symbols[at]:
                        row[later] = own[later.op.position]
                    else:
                        copy_statements([later], row)

        groups = ops.scalar_max(op.stop - op.start, 0) // _ROWS
        emit(ParallelFor(0, groups, 1, (), trace_block(group, index)))
        rest = op.start + groups * _ROWS
        return ops.for_loop(rest, op.stop, 1, (), lambda i: copy_block(op.body, [i], {}))
