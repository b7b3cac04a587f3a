"""The order that a block's statements must keep, and the longest chain through it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, TypeAlias

from graphkit import Block, PassError, Program, Sym
from graphkit.analyzers.paths import Symbols
from graphkit.kit import Table, in_order, table

Reason: TypeAlias = Literal["value", "memory", "effect"]


class Ordering(Mapping[Sym, Mapping[Sym, Reason]]):
    """For each statement of a block, the earlier ones that it must follow, and why.

    Any order that respects these computes the same. An op with blocks counts as one statement, and
    what follows from other memory and effect edges is left out.
    """

    def __init__(self, program: Program, block: Block | None = None) -> None:
        block = program.body if block is None else block
        if block.scope.owner is not program.body.scope.owner:
            raise PassError("the block belongs to another program")
        self._before: dict[Sym, dict[Sym, Reason]] = {}
        writer: dict[Sym, Sym] = {}
        readers: defaultdict[Sym, list[Sym]] = defaultdict(list)
        observed: list[Sym] = []  # The last observable statement.
        unobserved: list[Sym] = []  # What has written, or may have raised, since then.
        for sym, op in block:
            reads, writes, observable = program.aliases.footprint(sym)
            before: dict[Sym, Reason] = {}
            # A check also protects what would fail without it.
            if observable or writes or op.blocks or op.may_fail():
                before.update(
                    dict.fromkeys(observed + unobserved if observable else observed, "effect")
                )
                unobserved.append(sym)
            if observable:
                observed, unobserved = [sym], []
            for root in reads | writes:
                earlier = [writer[root]] if root in writer else []
                if root in writes:
                    earlier += readers.pop(root, ())
                    writer[root] = sym
                else:
                    readers[root].append(sym)
                before.update(dict.fromkeys(earlier, "memory"))
            before.update((x, "value") for x in op.uses if x in self._before)
            self._before[sym] = {x: before[x] for x in in_order(before)}

    def __getitem__(self, sym: Sym) -> Mapping[Sym, Reason]:
        return self._before[sym]

    def __iter__(self) -> Iterator[Sym]:
        return iter(self._before)

    def __len__(self) -> int:
        return len(self._before)

    def __rich__(self) -> Table:
        reasons = "value", "memory", "effect"
        rows = (
            (sym, type(sym.op).__name__, *([x for x in before if before[x] == r] for r in reasons))
            for sym, before in self._before.items()
        )
        return table("Ordering", ("statement", "op", *(f"follows by {r}" for r in reasons)), rows)


class CriticalPath(Symbols):
    """A chain of statements, each of which must wait for the one before."""

    length: float = 0
    """The sum of their latencies."""


def critical_path(
    program: Program, block: Block | None = None, latency: Callable[[Sym], float] = lambda sym: 1
) -> CriticalPath:
    """The slowest chain through a block, by default the body. No schedule can be shorter."""
    finish: dict[Sym | None, float] = {None: 0}
    previous: dict[Sym, Sym | None] = {}
    for sym, before in Ordering(program, block).items():
        previous[sym] = max(before, key=finish.__getitem__, default=None)
        finish[sym] = finish[previous[sym]] + latency(sym)
    last = max(previous, key=finish.__getitem__, default=None)
    path = CriticalPath(f"Critical path of length {finish[last]}", [])
    path.length = finish[last]
    while last is not None:
        path.append(last)
        last = previous[last]
    path.reverse()
    return path
