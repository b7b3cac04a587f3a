"""Leaving to Python the statements of a region that native code cannot run, or runs slower."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from graphkit import Op, PlannedTransformer, Program, Sym, emit, ops, trace_block, unpack
from graphkit.kit import Uses, copy_statements, located
from graphkit.transformers.native.obstacles import SMALL_PRODUCT, is_blas_product
from graphkit.transformers.native.regions import CallBack


class CallBackObstacles(PlannedTransformer):
    """Put each run of statements with an `obstacle` in a `CallBack`.

    A matrix product of dynamic size gets a test, which sends a large one to BLAS.

    for i in range(n):          ->    for i in range(n):
        if a[i] < 0: print(i)             if a[i] < 0: CallBack(print(i))
    """

    def __init__(self, obstacle: Callable[[Sym], str | None]) -> None:
        self.obstacle = obstacle

    def plan(self, program: Program) -> dict[Sym, bool]:
        found = {sym: self.obstacle(sym) is not None for sym, _ in program.walk()}
        return {sym: is_left for sym, is_left in found.items() if is_left or _may_be_large(sym)}

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        ordered = sorted(symbols, key=lambda sym: not isinstance(sym.op, ops.Const))
        for is_left, group in itertools.groupby(ordered, lambda sym: self.planned.get(sym, False)):
            statements = list(group)
            if not is_left:
                super().transform_statements(statements)
                continue
            results, _ = self.analysis(Uses).leaving(statements, lambda sym: False)
            with located(statements[0]):
                for old, new in zip(results, self._call_back(statements, results)):
                    self.substitute(old, new)

    def _call_back(self, statements: list[Sym], results: list[Sym]) -> tuple[Sym, ...]:
        def body() -> list[Sym]:
            own = set(statements)
            copies = {x: self[x] for sym in statements for x in sym.op.uses if x not in own}
            copy_statements(statements, copies)
            return [copies[sym] for sym in results]

        self.hits["called back"] += 1
        return unpack(emit(CallBack(trace_block(body))))

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.MatMul):
            return None
        is_small = 2 * math.prod([*op.a.shape[-2:], op.b.shape[-1]]) <= SMALL_PRODUCT
        return ops.versioned([is_small], lambda: [emit(op)], lambda: self._call_back([sym], [sym]))[
            0
        ]


def _may_be_large(sym: Sym) -> bool:
    shapes = (x.numeric.shape[-2:] for x in sym.op.inputs)
    return is_blas_product(sym) and any(None in shape for shape in shapes)
