"""Passes that simplify a region by assuming things that one test on entry can confirm."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import (
    Block,
    PlannedTransformer,
    Program,
    Sym,
    bool_,
    constant,
    emit,
    index,
    ops,
    pybool,
)
from graphkit.kit import CommonSize, Extent, located
from graphkit.ops import Check, Dim
from graphkit.transformers.loops.coverage import LARGEST_ARRAY
from graphkit.transformers.native.regions import Inexpressible


class Assume(Check):
    """A condition without which the region must not run."""

    message: str = "an assumption of the C back end does not hold"


def known_on_entry(program: Program) -> dict[Sym, None]:
    """The inputs, and the integers and booleans that can be computed safely from them alone."""
    known = dict.fromkeys(program.inputs)
    for sym, op in program.walk():
        is_whole = sym.type in (index, pybool, bool_)
        is_safe = isinstance(op, CommonSize | Extent) or not (op.may_fail() or any(op.effects()))
        if is_whole and is_safe and all(x in known for x in op.inputs):
            known[sym] = None
    return known


class AssumeSizes(PlannedTransformer):
    """Assume that sizes are valid and equal where they meet. Move all assumptions to the start.

    n = CommonSize(len(a), len(b))    ->    assume len(a) == len(b)
    for i in range(n): ...                  for i in range(len(a)): ...
    """

    changes_behaviour = True  # Where an assumption fails.

    def plan(self, program: Program) -> dict[Sym, None]:
        if not any(isinstance(op, CommonSize | Extent | Check) for _, op in program.walk()):
            return {}
        moved = known_on_entry(program)
        sizes: set[Sym] = set()  # What depends on the shapes of arrays, and on no other argument.
        for sym, op in program.walk():
            others = [x for x in op.inputs if constant(x) is None]
            if sym in moved and (isinstance(op, Dim) or (others and sizes.issuperset(others))):
                sizes.add(sym)
            if isinstance(op, Assume) and op.condition not in moved:
                raise Inexpressible("an array that a loop carries, whose size may change")
            if isinstance(op, Assume) or (isinstance(op, Check) and op.condition in sizes):
                moved[sym] = None
        return moved

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        if block is not self.program.body:
            return self.inline(block, *inputs)
        self._assume([sym for sym, _ in self.program.walk() if sym in self.planned])
        self.transform_statements(block.symbols)
        return [self[result] for result in block.results]

    def _assume(self, symbols: list[Sym]) -> None:
        made: dict[Any, Sym] = {}
        equal: dict[Sym, Sym] = {}

        def leader(sym: Sym) -> Sym:
            while sym in equal:
                sym = equal[sym]
            return sym

        for sym in symbols:
            op = sym.op.map_inputs(lambda x: leader(self[x]))
            if isinstance(op, CommonSize):
                a, b = sorted(op.inputs, key=lambda x: (constant(x) is None, x.time))
                if a is not b:
                    with located(sym):
                        emit(Assume(emit(ops.Equal(a, b))))
                    equal[b] = a
                self.substitute(sym, a)
            elif isinstance(op, Extent):
                with located(sym):
                    size = math.prod(ops.scalar_max(x, 1) for x in op.shape) * op.dtype.itemsize
                    emit(Assume((op.shape[op.axis] >= 0) & (size <= LARGEST_ARRAY)))
                self.substitute(sym, op.shape[op.axis])
            elif isinstance(op, Check):
                with located(sym):
                    emit(Assume(op.condition))
            elif op.key() in made:
                self.substitute(sym, made[op.key()])
            else:
                made[op.key()] = self.mirror(sym, op)
        for sym in (*self.program.inputs, *symbols):
            if not isinstance(sym.op, Check):
                self.substitute(sym, leader(self[sym]))

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        super().transform_statements([sym for sym in symbols if sym not in self.planned])
