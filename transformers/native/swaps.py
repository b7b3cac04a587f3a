"""Arrays that trade places in a loop, as in `previous, current = current, previous`.

The loop carries a number for each variable instead, which says what array the variable holds.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit import (
    Array,
    ArrayOf,
    NDArray,
    Op,
    Operand,
    Operands,
    PlannedTransformer,
    Program,
    Sym,
    Type,
    VerificationError,
    as_sym,
    emit,
    index,
    operand,
    operands,
    ops,
    unpack,
)
from graphkit.kit import Total


class Pick(Total):
    """One of several arrays of one type: that at `position`, or else the last."""

    position: Operand = operand(index)
    arrays: Operands = operands(ArrayOf(), reads=False, aliased=True)

    def infer(self) -> Type:
        if len({sym.type for sym in self.arrays}) != 1:
            raise VerificationError("it needs arrays of one type")
        return self.arrays[0].type

    def evaluate(self, position: int, arrays: tuple[NDArray, ...]) -> NDArray:
        return arrays[position if 0 <= position < len(arrays) else -1]


class NumberSwappedArrays(PlannedTransformer):
    """Replace the arrays that a loop only passes among its variables by their numbers.

    for t in range(n):       ->    for t in range(n):
        step(old, new)                 step((a, b)[old], (a, b)[new])
        old, new = new, old            old, new = new, old    # 0 and 1
    """

    def plan(self, program: Program) -> dict[Sym, list[int]]:
        plan = {}
        for loop, op in program.walk():
            if isinstance(op, ops.For | ops.While):
                places = [at for at, x in enumerate(op.carried) if isinstance(x.type, Array)]
                carried = {op.carried[at] for at in places}
                is_swap = {op.body.results[at] for at in places} == carried
                if is_swap and len({sym.type for sym in carried}) == 1:
                    plan[loop] = places
        return plan

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For | ops.While):
            return None
        places, old, own = self.planned[sym], op.body, len(op.body.inputs) - len(op.inits)
        arrays = [op.inits[at] for at in places]

        def picked(values: Sequence[Sym]) -> list[Sym]:
            return [emit(Pick(x, arrays)) if at in places else x for at, x in enumerate(values)]

        def build(inputs: Sequence[Sym]) -> tuple[Sequence[Sym], list[Sym]]:
            numbers = dict(zip(old.inputs, inputs))
            results = self.inline(old, *inputs[:own], *picked(inputs[own:]))
            pairs = enumerate(zip(old.results, results))
            return inputs, [numbers[before] if at in places else x for at, (before, x) in pairs]

        inits = [as_sym(places.index(at)) if at in places else x for at, x in enumerate(op.inits)]
        body = self.new_block(sym, old, {own + at: index for at in places}, build)
        return picked(unpack(self.mirror(sym, op.replace(inits=inits, body=body))))
