"""Compute each value once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from graphkit.ir import Array, Block, Op, Program, Sym
from graphkit.passes import Transformer


class CommonSubexpressions(Transformer):
    """Reuse an earlier statement with the same op, unless a write has come between the two."""

    def preprocess(self, program: Program) -> None:
        self._available: dict[Hashable, Sym] = {}
        self._added: list[Hashable] = []

    def postprocess(self, program: Program) -> None:
        del self._available, self._added

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        outer = len(self._added)
        results = self.inline(block, *inputs)
        for key in self._added[outer:]:
            self._available.pop(key, None)
        del self._added[outer:]
        return results

    def transform(self, sym: Sym, op: Op) -> Any:
        if op.blocks or op.has_writes or (op.observable and not op.idempotent):
            return None
        key = op.key()
        earlier = self._available.get(key)
        if earlier is None and op.commutative:
            earlier = self._available.get(op.with_inputs(op.inputs[::-1]).key())
        if earlier is not None and self._reusable(sym, op, earlier):
            self.hits["merged"] += 1
            return earlier
        self._added.append(key)
        new = self._available[key] = self.mirror(sym, op)
        return new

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
