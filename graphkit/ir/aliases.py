"""The one alias analysis, and the history of writes that is built on it.

Each mutable value has *roots*: the inputs and allocations whose memory it may share. Two values
may alias when their roots meet. Roots are found by following views, tuples and the flows of ops
with blocks backward.
"""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from graphkit.ir.blocks import Block
from graphkit.ir.core import MakeTuple, Project
from graphkit.ir.op import INPUT
from graphkit.ir.symbol import Sym

Roots: TypeAlias = frozenset[Sym]
NOTHING: Roots = frozenset()
# The root of an input whose block is still being built, which may turn out to be anything.
ANYWHERE: Any = object()


def overlap(a: Roots, b: Roots) -> bool:
    return bool(a and b) and (not a.isdisjoint(b) or ANYWHERE in a or ANYWHERE in b)


class Footprint(NamedTuple):
    """What a statement does, its blocks included. Reads and writes are roots."""

    reads: Roots = NOTHING
    writes: Roots = NOTHING
    observable: bool = False

    @property
    def pure(self) -> bool:
        return not self.writes and not self.observable

    def conflicts(self, other: Footprint) -> bool:
        """Whether the two statements must keep their order."""
        return (
            overlap(self.writes, other.reads | other.writes)
            or overlap(self.reads, other.writes)
            # Whoever catches an exception can see the writes that came before it.
            or (self.observable and not other.pure)
            or (other.observable and not self.pure)
        )

    @staticmethod
    def union(parts: Iterable[Footprint]) -> Footprint:
        reads, writes, observable = zip(Footprint(), *parts)
        return Footprint(NOTHING.union(*reads), NOTHING.union(*writes), any(observable))


class Aliases:
    """Which values may share memory. A program's own is `program.aliases`."""

    def __init__(self, inputs: Iterable[Sym], overlaps: Iterable[tuple[Sym, Sym]] = ()) -> None:
        self._roots: dict[Sym, Roots] = {sym: frozenset([sym]) for sym in inputs}
        for pair in overlaps:
            for sym in pair:
                self._roots[sym] |= frozenset(pair)
        self._incoming: dict[Sym, list[Sym]] = {}
        self._footprints: dict[Sym, Footprint] = {}

    def add_input(self, sym: Sym) -> None:
        self._roots[sym] = frozenset([sym])

    def add_blocks(self, sym: Sym) -> None:
        """Learn what reaches the inputs of a statement's blocks."""
        op = sym.op
        flows = op.flows()
        for block in op.blocks:
            for target in block.inputs:
                self._incoming[target] = _offered(sym) if flows is None else []
        for flow in flows or ():
            for target in flow.targets(op):
                self._incoming[target] += flow.sources(op)

    def roots(self, sym: Sym) -> Roots:
        if not sym.type.mutable:
            return NOTHING
        known = self._roots.get(sym)
        if known is None:
            found: set[Sym] = set()
            seen, pending = {sym}, [sym]
            while pending:
                value = pending.pop()
                if value in self._roots:
                    found |= self._roots[value]
                elif value.op is INPUT and value not in self._incoming:
                    found.add(ANYWHERE)
                elif sources := {s for s in self.sources(value) if s.type.mutable}:
                    pending += sources - seen
                    seen |= sources
                else:
                    found.add(value)
            known = self._roots[sym] = frozenset(found or [sym])
        return known

    def sources(self, sym: Sym) -> Iterable[Sym]:
        """The values that `sym` may be, or be a view of, one step back."""
        op = sym.op
        if op is INPUT:
            return self._incoming.get(sym, ())
        if isinstance(op, Project):
            made = op.source.op
            if isinstance(made, MakeTuple):
                return [made.items[op.position]]
            for flow in made.flows() or ():
                if flow.output == op.position:
                    return flow.sources(made)
        return _offered(sym) if op.blocks else op.effects().aliases

    def may_alias(self, a: Sym, b: Sym) -> bool:
        return overlap(self.roots(a), self.roots(b))

    def all_roots(self, symbols: Iterable[Sym]) -> Roots:
        return NOTHING.union(*map(self.roots, symbols))

    def footprint(self, sym: Sym) -> Footprint:
        op = sym.op
        if not op.blocks and not any(operand.type.mutable for operand in op.inputs):
            return _OBSERVABLE if op.observable else _PURE
        known = self._footprints.get(sym)
        if known is None:
            reads, writes, _ = op.effects()
            known = Footprint(self.all_roots(reads), self.all_roots(writes), op.observable)
            if op.blocks:
                inner = [self.footprint(s) for block in op.blocks for s in block.symbols]
                if op.flows() is None:  # It may do what it likes with its blocks' results.
                    inner.append(Footprint(self.all_roots(_offered(sym))))
                known = Footprint.union([known, *inner])
            self._footprints[sym] = known
        return known


_PURE, _OBSERVABLE = Footprint(), Footprint(observable=True)


def _offered(sym: Sym) -> list[Sym]:
    return [*sym.op.inputs, *(result for block in sym.op.blocks for result in block.results)]


class History:
    """When each root is written, on the clock of `Sym.time`. A program's is `program.history`.

    A write inside a block that repeats also counts at the block's start, where the next
    iteration sees it.
    """

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self._times: defaultdict[Sym, list[int]] = defaultdict(list)
        self._all: list[int] = []

    def record(self, roots: Roots, time: int) -> None:
        if roots:
            bisect.insort(self._all, time)
        for root in roots:
            bisect.insort(self._times[root], time)

    def record_block(self, block: Block) -> None:
        for sym, op in block.walk():
            if op.has_writes or op.blocks:
                writes = self.aliases.footprint(sym).writes
                self.record(writes, sym.time)
                for inner in filter(op.repeats, op.blocks):
                    self.record(writes, inner.scope.time)

    def written(self, roots: Roots, after: float = -1, before: float = math.inf) -> bool:
        """Whether any of these roots may be written strictly between two times."""
        if not roots or not self._all:
            return False
        logs = [self._all] if ANYWHERE in roots else map(self._times.get, (*roots, ANYWHERE))
        return any(
            log and bisect.bisect_right(log, after) < bisect.bisect_left(log, before)
            for log in logs
        )

    def depends_on(self, sym: Sym) -> Roots:
        """The memory whose change would make the definition of `sym` stale."""
        op = sym.op
        if op.blocks:
            return self.aliases.footprint(sym).reads | self.aliases.roots(sym)
        reads, _, aliases = op.effects()
        is_view = aliases and not reads  # A view stays the same view whatever is written to it.
        return NOTHING if is_view else self.aliases.all_roots((sym, *reads))

    def is_current(self, sym: Sym, now: float = math.inf) -> bool:
        """Whether `sym` still holds what its op would compute at time `now`."""
        if not self._all or self._all[-1] <= sym.time:
            return True
        return not self.written(self.depends_on(sym), sym.time, now)
