"""Compute each value once, and check each condition once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from graphkit import Array, Block, Op, Program, Sym, Transformer
from graphkit.ops import Check


class CommonSubexpressions(Transformer):
    """Reuse an earlier statement with the same op, unless a write has come between the two.

    x = a[i] * b        ->    x = a[i] * b
    y = b * a[i] + 1          y = x + 1
    """

    _RUN_STATE = (*Transformer._RUN_STATE, "_available")

    def preprocess(self, program: Program) -> None:
        # For each open block, innermost first: the old symbol that each new op stands for.
        self._available: list[dict[Hashable, Sym]] = []

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        self._available.insert(0, {})
        try:
            return self.inline(block, *inputs)
        finally:
            del self._available[0]

    def transform(self, sym: Sym, op: Op) -> Any:
        if op.blocks or op.has_writes or (op.observable and not op.idempotent):
            return None
        key = _key(op)
        earlier = self._find(key, sym, op)
        if earlier is None:
            self._available[0][key] = sym
        return earlier

    def earlier(self, sym: Sym, op: Op) -> Sym | None:
        """A new symbol that already holds what `op` would give in the place of `sym`."""
        return self._find(_key(op), sym, op)

    def _find(self, key: Hashable, sym: Sym, op: Op) -> Sym | None:
        for table in self._available:
            if (old := table.get(key)) is not None:
                if old is sym or not self._reusable(sym, op, earlier := self[old]):
                    break
                self.hits["merged"] += 1
                return earlier
        return None

    def _reusable(self, sym: Sym, op: Op, earlier: Sym) -> bool:
        if earlier.definition is None:
            return False
        if not sym.type.mutable:
            return True
        reads, _, aliases = op.effects()
        if aliases and not reads:
            return True  # The same view.
        # The base class copies an array that must stay new, which beats computing it again.
        computed = isinstance(sym.type, Array) and len(reads) > 1 and not aliases
        return computed or self.can_share(sym, earlier)


def _key(op: Op) -> tuple[Any, ...]:
    if op.commutative:
        a, b = op.inputs
        if len(op.fields) == 2:
            return (type(op), a, b) if a.time < b.time else (type(op), b, a)
        return op.key() if a.time < b.time else op.with_inputs((b, a)).key()
    # Once one check has passed, another of the same condition will, whatever its message.
    return (Check, op.condition) if type(op) is Check else op.key()
