"""The simplest dataflow: one flag that spreads from sources and stops at barriers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, ClassVar

from graphkit.ir import Op, PassError, Program, Sym
from graphkit.passes.dataflow import Dataflow
from graphkit.passes.flow_graph import FlowGraph, Node, chain
from graphkit.passes.report.display import Table, table
from graphkit.passes.uses import needed


class Flagged(Set[Sym]):
    """The flagged symbols, in order. An array counts if a flagged value is ever written to it."""

    def __init__(
        self, title: str, symbols: Iterable[Sym], explain: Callable[[Sym], list[Sym]]
    ) -> None:
        self._title, self._symbols, self._explain = title, dict.fromkeys(symbols), explain

    @classmethod
    def _from_iterable(cls, items: Iterable[Any]) -> Any:
        return frozenset(items)  # What `&`, `|` and `-` give.

    def __contains__(self, sym: object) -> bool:
        return sym in self._symbols

    def __iter__(self) -> Iterator[Sym]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)

    def why(self, sym: Sym) -> list[Sym]:
        """A short chain of flagged symbols that leads from a source to `sym`."""
        if sym not in self:
            raise PassError(f"{sym} is not flagged")
        return self._explain(sym)

    def __rich__(self) -> Table:
        rows = ((sym, type(sym.op).__name__, sym.type, sym.location) for sym in self)
        return table(self._title, ("flagged", "op", "type", "source"), rows)


class FlagPropagation(Dataflow[bool]):
    """Flags all that a source affects or, with `reverse`, all that affects a source.

    Flags follow values, writes and later reads, and unless `follow_control` is False, conditions.
    """

    follow_control: ClassVar[bool] = True
    bottom = False

    def is_source(self, sym: Sym) -> bool:
        raise NotImplementedError("a FlagPropagation defines is_source(sym)")

    def is_barrier(self, sym: Sym) -> bool:
        """Whether `sym` is never flagged, and so passes no flag on."""
        return False

    def join(self, a: bool, b: bool) -> bool:
        return a or b

    def initial(self, sym: Sym) -> bool:
        return bool(self.is_source(sym)) and not self.is_barrier(sym)

    def restrict(self, sym: Sym, fact: bool) -> bool:
        return fact and not self.is_barrier(sym)

    def transfer(self, sym: Sym, op: Op, facts: Any) -> Any:
        return [facts] * len(op.inputs) if self.reverse else any(facts)

    def process(self, program: Program) -> Flagged:
        flagged = dict.fromkeys(sym for sym, flag in super().process(program).items() if flag)
        graph: FlowGraph = self.analysis(FlowGraph)
        sources = [x for x in flagged if self.initial(x)]
        starts = {
            node: sym
            for sym in sources
            for node in (graph.contents(sym) if self.reverse else [sym])
        }
        previous = graph.search(
            starts,
            reverse=self.reverse,
            control=self.follow_control,
            within=lambda node: not isinstance(node, Sym) or node in flagged,
        )
        previous.update((node, sym) for node, sym in starts.items() if not isinstance(node, Sym))
        if (
            program.functions
        ):  # Facts leave a function by every call, and the search by the right one.
            anyhow = _reached_by_any_call(graph, list(starts), self.reverse)
            flagged = {
                sym: None
                for sym in flagged
                if sym not in anyhow or any(node in previous for node in self._parts(graph, sym))
            }
        return Flagged(self.name, flagged, functools.partial(_explain, graph, previous))

    def _parts(self, graph: FlowGraph, sym: Sym) -> list[Node]:
        return [sym] if self.reverse else graph.contents(sym)


def _reached_by_any_call(graph: FlowGraph, starts: list[Node], reverse: bool) -> set[Node]:
    """What the sources account for. A `transfer` of one's own may flag more."""
    neighbours = graph.edges if reverse else graph.reversed_edges
    found = needed(starts, lambda node: [edge.source for edge in neighbours[node]])  # type: ignore[arg-type,misc]
    return {
        x for x in graph.edges if isinstance(x, Sym) and not found.isdisjoint(graph.contents(x))
    }


def _explain(graph: FlowGraph, previous: dict[Node, Node | None], sym: Sym) -> list[Sym]:
    end = next(node for node in graph.contents(sym) if node in previous)
    return chain(previous, end) + ([] if end is sym else [sym])
