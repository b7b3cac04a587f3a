"""The base of the passes that keep an array that a loop rebinds in one place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit import Op, PlannedTransformer, Sym, emit, ops, unpack


class CarryInBuffers(PlannedTransformer):
    """Its plan has, for some loops, the positions of the carried arrays that get buffers.

    for t in range(n):    ->    y = y.copy()
        y = y + k               for t in range(n):
                                    y[...] = y + k
    """

    def buffer(self, loop: Sym, op: ops.For | ops.While, at: int) -> Sym:
        """Emit a copy of an initial value. `op` has the new operands."""
        raise NotImplementedError

    def refill(self, results: dict[Sym, Sym]) -> None:
        """Emit the end of an iteration, given the next value for each buffer."""
        raise NotImplementedError

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For | ops.While):
            return None
        old, own = op.body, len(op.body.inputs) - len(op.inits)
        buffers = {at: self.buffer(sym, op, at) for at in self.planned[sym]}
        for at, buffer in buffers.items():
            buffer.name = op.carried[at].name

        def build(inputs: Sequence[Sym]) -> tuple[list[Sym], list[Sym]]:
            results = self.inline(old, *(buffers.get(at, x) for at, x in enumerate(inputs, -own)))
            self.refill({buffer: results[at] for at, buffer in buffers.items()})
            return (
                [x for at, x in enumerate(inputs, -own) if at not in buffers],
                [x for at, x in enumerate(results) if at not in buffers],
            )

        inits = [x for at, x in enumerate(op.inits) if at not in buffers]
        rest = iter(
            unpack(emit(op.replace(inits=inits, body=self.new_block(sym, old, build=build))))
        )
        return tuple(buffers[at] if at in buffers else next(rest) for at in range(len(op.inits)))
