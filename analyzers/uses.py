"""Where each symbol is defined and used."""

from __future__ import annotations

from graphkit.ir import Block, Program, Sym
from graphkit.passes.display import Table, table


class Uses:
    """The users and the place of every symbol. In a pass, ask for `self.analysis(Uses)`."""

    def __init__(self, program: Program) -> None:
        self._users: dict[Sym, list[Sym]] = {}
        self._places: dict[Sym, tuple[Block, Sym | None]] = {}
        self._returned = set(program.results)
        self._index(program.body, None)

    def _index(self, block: Block, owner: Sym | None) -> None:
        place = block, owner
        for sym in block.inputs + block.symbols:
            used = list(sym.op.inputs)
            for inner in sym.op.blocks:
                self._index(inner, sym)
                used += inner.results
            for operand in dict.fromkeys(used):
                self._users[operand].append(sym)
            self._users[sym], self._places[sym] = [], place

    def __getitem__(self, sym: Sym) -> tuple[Sym, ...]:
        """The statements that take `sym` as an operand, or as a result of one of their blocks."""
        return tuple(self._users[sym])

    def is_used(self, sym: Sym) -> bool:
        """Whether `sym` has a user, or the program returns it."""
        return bool(self._users[sym]) or sym in self._returned

    def block(self, sym: Sym) -> Block:
        """The block that defines `sym`, as a statement or as an input."""
        return self._places[sym][0]

    def enclosing(self, sym: Sym) -> list[Sym]:
        """The statements whose blocks hold `sym`, outermost first."""
        owner = self._places[sym][1]
        return [] if owner is None else [*self.enclosing(owner), owner]

    def __rich__(self) -> Table:
        rows = (
            (sym, type(sym.op).__name__, self.enclosing(sym), users + ["return"] * returned)
            for sym, users in self._users.items()
            for returned in [sym in self._returned]
        )
        return table("Uses", ("symbol", "defined by", "inside", "used by"), rows)
