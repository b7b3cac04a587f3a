"""Gathering the statements of a block into batches, in an order that means the same.

One scan keeps a few batches open. A statement joins one, or waits behind one as a trailer. Any
other closes just the batches that it must follow, and moves ahead of the rest. Open batches never
depend on each other, so they can close in any order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from graphkit import Op, Sym
from graphkit.kit import Aliases, Footprint


@dataclass(eq=False, kw_only=True)
class Batch:
    statements: dict[Sym, None] = field(default_factory=dict)
    trailers: dict[Sym, None] = field(default_factory=dict)
    """Statements that must come after it, and wait so that it can go on."""
    footprint: Footprint = field(default_factory=Footprint)
    """What both kinds do."""

    def __iter__(self) -> Iterator[Sym]:
        return iter(self.statements)

    def makes(self, sym: Sym) -> bool:
        return sym in self.statements or sym in self.trailers


B = TypeVar("B", bound=Batch)


class Batcher(Generic[B]):
    """A subclass says which statements go together."""

    most_open, longest = 1, 200

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.open: list[B] = []

    def place(self, sym: Sym, related: list[B]) -> B | None:
        """The batch for a statement, if any. Those that are left in `related` close before it."""
        raise NotImplementedError

    def may_trail(self, sym: Sym, batch: B) -> bool:
        return False

    def must_follow(self, sym: Sym, batch: B) -> bool:
        if any(map(batch.makes, sym.op.uses)):
            return True
        if batch.footprint.conflicts(self.aliases.footprint(sym)):
            return True
        return may_not_end(sym) and any(map(may_fail, (*batch.statements, *batch.trailers)))

    def scan(self, symbols: Iterable[Sym]) -> Iterator[Sym | B]:
        """The statements, some in batches. The trailers of a batch come right after it."""
        for sym in symbols:
            related = [batch for batch in self.open if self.must_follow(sym, batch)]
            if len(related) == 1 and self.may_trail(sym, related[0]):
                self._add(sym, related[0], related[0].trailers)
                continue
            self.open = [batch for batch in self.open if batch not in related]
            host = self.place(sym, related)
            yield from related
            if host is None:
                yield sym
                continue
            self._add(sym, host, host.statements)
            self.open = [*(batch for batch in self.open if batch is not host), host]
            if len(host.statements) >= self.longest:
                yield self.open.pop()
            elif len(self.open) > self.most_open:
                yield self.open.pop(0)
        yield from self.open

    def _add(self, sym: Sym, batch: B, part: dict[Sym, None]) -> None:
        part[sym] = None
        batch.footprint = Footprint.union([batch.footprint, self.aliases.footprint(sym)])


def may_not_end(sym: Sym) -> bool:
    """Whether a statement has an uncounted loop in it. An error must not wait until after one."""
    loops = (op for op in _ops_in(sym) if any(map(op.repeats, op.blocks)))
    return not all(op.inductions() for op in loops)


def may_fail(sym: Sym) -> bool:
    """Whether a statement, or any statement in its blocks, may raise."""
    return any(op.may_fail() for op in _ops_in(sym))


def _ops_in(sym: Sym) -> Iterator[Op]:
    yield sym.op
    for block in sym.op.blocks:
        yield from (op for _, op in block.walk())
