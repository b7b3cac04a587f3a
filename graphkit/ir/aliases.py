"""The one alias analysis, and the history of writes that is built on it.

Each mutable value has *roots*: the inputs and allocations whose memory it may share. Two values
may alias when their roots meet. Roots are found by following views, tuples and the flows of ops
with blocks backward. A container has the roots of all that is ever put in it, and the parameters of
a function are roots, as a program's inputs are.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from graphkit.ir.blocks import Block
from graphkit.ir.core import MakeTuple, Project
from graphkit.ir.op import INPUT
from graphkit.ir.questions import containments_of
from graphkit.ir.subprograms import Define, Summary
from graphkit.ir.symbol import Sym
from graphkit.ir.types import Array, holds_memory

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
        self._given: dict[Sym, Roots] = {}
        self._roots: dict[Sym, Roots] = {}
        self._incoming: dict[Sym, list[Sym]] = {}
        self._footprints: dict[Sym, Footprint] = {}
        self._held: dict[Sym, set[Sym]] | None = None
        """What each container is given. While a program is being built, it may be anything."""
        self._add_inputs(inputs, overlaps)

    @classmethod
    def of(cls, body: Block, overlaps: Iterable[tuple[Sym, Sym]]) -> Aliases:
        """Those of a finished program or function."""
        aliases, defined = cls(body.inputs, overlaps), body.defined()
        aliases._held = {}
        held = aliases._held
        for sym in defined:
            if sym.op.blocks:
                aliases.add_blocks(sym)
        holds = any(holds_memory(sym.type) for sym in defined)
        stores = [pair for sym in defined for pair in containments_of(sym)] if holds else []
        while True:
            aliases._roots.clear()
            for sym in defined:  # In order, so that no search runs along a chain.
                aliases.roots(sym)
            found = [(item, root) for item, into in stores for root in aliases.roots(into)]
            found = [(item, root) for item, root in found if not isinstance(root.type, Array)]
            if all(item in held.get(root, ()) for item, root in found):
                return aliases
            for item, root in found:
                held.setdefault(root, set()).add(item)

    def add_input(self, sym: Sym) -> None:
        self._add_inputs([sym], ())

    def _add_inputs(self, inputs: Iterable[Sym], overlaps: Iterable[tuple[Sym, Sym]]) -> None:
        self._given.update((sym, frozenset([sym])) for sym in inputs)
        for pair in overlaps:
            for sym in pair:
                self._given[sym] |= frozenset(pair)

    def add_blocks(self, sym: Sym) -> None:
        """Learn what reaches the inputs of a statement's blocks."""
        op = sym.op
        if type(op) is Define:
            known, inputs = op.function.get(Summary), op.body.inputs
            pairs = known.overlaps if known else itertools.combinations(range(len(inputs)), 2)
            return self._add_inputs(inputs, [(inputs[a], inputs[b]) for a, b in pairs])
        flows = op.flows()
        for block in op.blocks:
            for target in block.inputs:
                self._incoming[target] = _offered(sym) if flows is None else []
        for flow in flows or ():
            for target in flow.targets(op):
                self._incoming[target] += flow.sources(op)
        return None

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
                    continue
                own, sources = self._step_back(value)
                found |= own
                pending += sources - seen
                seen |= sources
            known = self._roots[sym] = frozenset(found or [sym])
        return known

    def _step_back(self, sym: Sym) -> tuple[Roots, set[Sym]]:
        """The roots that a value is, and the values whose roots it has too."""
        if sym in self._given:
            own = self._given[sym]
        elif sym.op is INPUT and sym not in self._incoming:
            return frozenset([ANYWHERE]), set()
        elif sources := {x for x in self.sources(sym) if x.type.mutable}:
            return NOTHING, sources
        else:
            own = frozenset([sym])
        if self._held is None:
            return own | {ANYWHERE} if holds_memory(sym.type) else own, set()
        return own, {item for root in own for item in self._held.get(root, ())}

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
        return NOTHING.union(*map(self.roots, symbols)) if symbols else NOTHING

    def footprint(self, sym: Sym) -> Footprint:
        op = sym.op
        if not op.blocks and not any(operand.type.mutable for operand in op.inputs):
            return _OBSERVABLE if op.observable else _PURE
        known = self._footprints.get(sym)
        if known is None:
            reads, writes, _ = op.effects()
            known = Footprint(self.all_roots(reads), self.all_roots(writes), op.observable)
            if op.blocks and type(op) is not Define:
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
