"""Which values share memory, as a report. The analysis itself is `program.aliases`."""

from __future__ import annotations

from collections import defaultdict

from graphkit import Program, Sym
from graphkit.kit import Table, in_order, table


class Aliasing:
    """For each input and allocation: the values that may view it, and who reads and writes it."""

    def __init__(self, program: Program) -> None:
        self._aliases, self._escaping = program.aliases, program.escaping
        self._views: defaultdict[Sym, list[Sym]] = defaultdict(list)
        self._readers: defaultdict[Sym, list[Sym]] = defaultdict(list)
        self._writers: defaultdict[Sym, list[Sym]] = defaultdict(list)
        for sym in program.body.defined():
            reads, writes, _ = sym.op.effects()
            for index, values in (
                (self._views, [sym]),
                (self._readers, reads),
                (self._writers, writes),
            ):
                for root in self._aliases.all_roots(values):
                    index[root].append(sym)

    def _gather(self, index: dict[Sym, list[Sym]], sym: Sym) -> list[Sym]:
        found = {x for root in self._aliases.roots(sym) for x in index.get(root, ())}
        return in_order(found)

    def aliases(self, sym: Sym) -> list[Sym]:
        """The other values that may share memory with `sym`."""
        return [other for other in self._gather(self._views, sym) if other is not sym]

    def readers(self, sym: Sym) -> list[Sym]:
        """The statements that may read the memory of `sym`, through any alias."""
        return self._gather(self._readers, sym)

    def writers(self, sym: Sym) -> list[Sym]:
        """The statements that may write it."""
        return self._gather(self._writers, sym)

    def escapes(self, sym: Sym) -> bool:
        """Whether the caller may see it, as an argument or a result."""
        return not self._escaping.isdisjoint(self._aliases.roots(sym))

    def __rich__(self) -> Table:
        rows = (
            (root, self.aliases(root), self.readers(root), self.writers(root), self.escapes(root))
            for root in in_order(self._views)
        )
        return table("Aliasing", ("memory", "aliases", "read by", "written by", "escapes"), rows)
