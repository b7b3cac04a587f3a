"""How long each value, and the memory behind it, is needed.

A value is live from its definition to its last use in its own block. A use inside an inner block
counts as a use by the statement that owns that block, so a value stays live all through a loop that
uses it. Times are those of `Sym.time`.
"""

from __future__ import annotations

import functools
import math

from graphkit import Block, Program, Sym
from graphkit.kit import Table, in_order, table


class Liveness:
    """The lifetimes of a program's symbols. In a pass, ask for `self.analysis(Liveness)`."""

    def __init__(self, program: Program) -> None:
        self._aliases, self._inputs = program.aliases, program.inputs
        self._last_user: dict[Sym, Sym | None] = {}
        self._blocks: dict[Sym, tuple[Block, Sym | None]] = {}
        self._scan(program.body, None)

    @functools.cached_property
    def _memory(self) -> dict[Sym, float]:
        ends = dict.fromkeys(self._inputs, math.inf)
        for sym in self._last_user:
            for root in self._aliases.roots(sym):
                if root.scope is sym.scope:
                    ends[root] = max(ends.get(root, 0), self.until(sym))
        return ends

    def _scan(self, block: Block, owner: Sym | None) -> None:
        place = block, owner
        for sym in block.inputs + block.symbols:
            self._last_user[sym], self._blocks[sym] = sym, place
            for inner in sym.op.blocks:
                self._scan(inner, sym)
            for used in sym.op.uses:
                if used.scope is block.scope:
                    self._last_user[used] = sym
        self._last_user.update((sym, None) for sym in block.results if sym.scope is block.scope)

    def last_user(self, sym: Sym) -> Sym | None:
        """The statement after which `sym` is dead: itself if unused, and None for a result."""
        return self._last_user[sym]

    def until(self, sym: Sym) -> float:
        """The time of the last use, or infinity for a result of the block that defines `sym`."""
        user = self._last_user[sym]
        return math.inf if user is None else user.time

    def memory_until(self, sym: Sym) -> float:
        """The same for everything that may alias `sym`. The caller keeps an input's memory."""
        ends = (self._memory.get(root, math.inf) for root in self._aliases.roots(sym))
        return max(ends, default=self.until(sym))

    def live_after(self, statement: Sym) -> list[Sym]:
        """The values that are still needed once `statement` has run, in order of definition."""
        block, owner = self._blocks[statement]
        now = statement.time
        live = {x for x in block.inputs + block.symbols if x.time <= now < self.until(x)}
        if owner is not None:
            live.update(x for x in self.live_after(owner) if x is not owner)
            if owner.op.repeats(block):
                live.update(x for inner in owner.op.blocks for x in inner.captured)
            later = (x for sym in block.symbols if sym.time > now for x in sym.op.uses)
            live.update(x for x in (*later, *block.results) if x.scope is not block.scope)
        return in_order(live)

    def __rich__(self) -> Table:
        names = {sym.time: sym for sym in self._last_user} | {math.inf: "the end of its block"}
        rows = (
            (
                sym,
                sym.type,
                "unused" if user is sym else names[self.until(sym)],
                names[self.memory_until(sym)] if sym.type.mutable else None,
            )
            for sym, user in self._last_user.items()
        )
        return table("Liveness", ("symbol", "type", "live until", "memory live until"), rows)
