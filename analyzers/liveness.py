"""How long each value, and the memory behind it, is needed.

A value is live from its definition to its last use in its own block. A use inside an inner block
counts as a use by the statement that owns that block, so a value stays live all through a loop that
uses it. Times are those of `Sym.time`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from graphkit import Block, Program, Sym
from graphkit.kit import Aliases, Table, in_order, table
from graphkit.ops import Project


class Liveness:
    """The lifetimes of a program's symbols. In a pass, ask for `self.analysis(Liveness)`."""

    def __init__(self, program: Program | Block, aliases: Aliases | None = None) -> None:
        """A block by itself comes with the `aliases` of its program."""
        self._body = program.body if isinstance(program, Program) else program
        own = program.aliases if isinstance(program, Program) else Aliases(program.inputs)
        self._aliases = aliases or own
        self._last_user: dict[Sym, Sym | None] = {}
        self._blocks: dict[Sym, tuple[Block, Sym | None]] = {}
        self._scan(self._body, None)

    @functools.cached_property
    def _memory(self) -> dict[tuple[Sym, object], float]:
        """Until when the block with some scope needs a root."""
        ends: dict[tuple[Sym, object], float] = {}

        def need(symbols: Iterable[Sym], block: Block, time: float) -> None:
            ends.update(((root, block.scope), time) for root in self._aliases.all_roots(symbols))

        for sym, (block, _) in self._blocks.items():
            # An item of a tuple does not need the others.
            need([sym] if isinstance(sym.op, Project) else [sym, *sym.op.uses], block, sym.time)
        for block in {block for block, _ in self._blocks.values()}:
            need(block.results, block, math.inf)
        need(self._body.inputs, self._body, math.inf)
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

    def memory_until(self, sym: Sym, beside: Sym | None = None) -> float:
        """The same for everything that may alias `sym`. The caller keeps an input's memory.

        Memory that leaves its block is followed into that of the statement `beside`.
        """
        roots = self._aliases.roots(sym)
        places = ((root, (root if beside is None else beside).scope) for root in roots)
        return max((self._memory.get(x, math.inf) for x in places), default=self.until(sym))

    def dies_at(self, root: Sym, statement: Sym) -> bool:
        """Whether nothing that may run after `statement` needs the memory that `root` made."""
        block, owner = self._blocks[statement]
        if self._memory.get((root, block.scope), 0) > statement.time:
            return False
        if owner is None or root.time > block.scope.time:
            return True
        return owner.op.exclusive and self.dies_at(root, owner)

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
