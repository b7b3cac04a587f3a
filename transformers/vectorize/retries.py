"""Giving a strip back to the scalar loop, when whole arrays turn out not to do what Python does.

That is so when a Python int outgrows 64 bits, and when a `while` in one lane may never end though
an earlier lane has an error still to raise. The strip can start again as long as it has overwritten
nothing that it reads: the stores that it has made are then simply made once more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from graphkit import Sym, as_sym, emit, index, ops, trace_block, unpack
from graphkit.kit import Attempt, GiveUp, convert_joins, copy_block
from graphkit.transformers.vectorize.conflicts import Conflicts
from graphkit.transformers.vectorize.entry_tests import LARGEST_INT

TOO_LARGE = "a Python int outgrew 64 bits in a vectorized loop that had already updated an array"


class Retries:
    """Whether the strip that is being emitted could start again at this point."""

    def __init__(self, conflicts: Conflicts) -> None:
        self._final = conflicts.overwrites
        self.is_possible = True

    def after(self, symbols: Iterable[Sym]) -> None:
        """From now on these statements, and those in their blocks, may have run."""
        for sym in symbols:
            inside = [inner for block in sym.op.blocks for inner, _ in block.walk()]
            if not self._final.isdisjoint([sym, *inside]):
                self.is_possible = False

    def on_overflow(self, overflows: Sym) -> None:
        if self.is_possible:
            emit(GiveUp(overflows))
        else:
            emit(ops.Check(emit(ops.Not(overflows)), TOO_LARGE, OverflowError))

    def attempt(
        self,
        inits: list[Sym],
        fast: Callable[[], Sequence[Sym]],
        slow: Callable[[], Sequence[Sym]],
    ) -> list[Sym]:
        """Emit one strip, and its scalar form too if it may give up."""
        self.is_possible = True
        block = trace_block(fast)
        if not any(isinstance(op, GiveUp) for _, op in block.walk()):
            return list(copy_block(block, (), {}))

        def checked() -> Sequence[Sym]:
            for init in (x for x in inits if x.type is index):  # The last strip may have given up.
                emit(GiveUp(as_sym(abs(init) > LARGEST_INT)))
            return copy_block(block, (), {})

        return list(unpack(emit(convert_joins(Attempt(trace_block(checked), trace_block(slow))))))
