"""Analyses that give each symbol a fact from a lattice.

The solver keeps a worklist over the program's `FlowGraph`, in program order or against it, so that
straight-line code is visited once and only loops are visited again.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from graphkit.ir import Op, PassError, Program, Sym
from graphkit.ir.brief import cut, short_arrays
from graphkit.passes.base import Pass
from graphkit.passes.flow_graph import Edge, FlowGraph, Node
from graphkit.passes.report.display import Table, table

T = TypeVar("T")


class Facts(Mapping[Sym, T]):
    """The fact about each symbol. Going forward, an array's covers all that is written to it."""

    def __init__(self, title: str, facts: dict[Sym, T]) -> None:
        self._title, self._facts = title, facts

    def __getitem__(self, sym: Sym) -> T:
        return self._facts[sym]

    def __iter__(self) -> Iterator[Sym]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def __rich__(self) -> Table:
        with short_arrays():
            rows = [(sym, type(sym.op).__name__, cut(str(fact))) for sym, fact in self.items()]
        return table(self._title, ("symbol", "op", "fact"), rows)


class Dataflow(Pass, Generic[T]):
    """Give it `bottom`, `join` and `transfer`, and `run` returns the least fixpoint, as `Facts`.

    Facts pass by themselves along carried values, out of branches, and from writes to reads.
    """

    reverse: ClassVar[bool] = False
    """Whether facts go from uses to definitions."""
    follow_control: ClassVar[bool] = False
    """Whether the fact of a condition or a loop bound joins those of all that it controls."""
    widen_after: ClassVar[int] = 3
    """How often a fact that comes around a loop may change before `widen` is used."""
    max_changes: ClassVar[int] = 1000
    """How often one fact may change before the analysis is given up."""

    bottom: T
    """The fact that says nothing has arrived yet. Facts are immutable, and compared with `==`."""

    def join(self, a: T, b: T) -> T:
        """The least fact that covers both."""
        raise NotImplementedError("a Dataflow defines join(a, b)")

    def widen(self, old: T, new: T) -> T:
        """A fact that covers `new`, and that soon stops rising. Define it for a tall lattice."""
        return new

    def initial(self, sym: Sym) -> T:
        """What is known of `sym` beforehand: usually, of the program's inputs or results."""
        return self.bottom

    def transfer(self, sym: Sym, op: Op, facts: Any) -> Any:
        """Forward: from the list of the operands' facts, the fact of `sym`.

        In reverse: from the fact of `sym`, a list of one for each operand. The fact of a statement
        that writes is that of what it writes. For an op with blocks, the list goes on with the
        blocks' results, and `sym` may be a block input that no flow feeds, such as an iterator.
        """
        raise NotImplementedError("a Dataflow defines transfer(sym, op, facts)")

    def restrict(self, sym: Sym, fact: T) -> T:
        """The last word on the fact of `sym`, however it arrived."""
        return fact

    def process(self, program: Program) -> Any:
        graph = self.analysis(FlowGraph)
        facts = self._solve(graph)
        found = {sym: facts[sym] for sym in program.body.defined()}
        for sym in () if self.reverse else found:
            if sym.type.mutable:
                for node in graph.contents(sym):
                    found[sym] = self.restrict(sym, self.join(found[sym], facts[node]))
        return Facts(self.name, found)

    def _solve(self, graph: FlowGraph) -> dict[Node, T]:
        order = list(graph.edges)[:: -1 if self.reverse else 1]
        rank = {node: position for position, node in enumerate(order)}
        facts: dict[Node, T] = dict.fromkeys(order, self.bottom)
        pending, queued = list(range(len(order))), set(order)
        changes: Counter[Node] = Counter()
        self._has_widened = False
        incoming = graph.reversed_edges if self.reverse else graph.edges

        def add(node: Node, fact: T) -> None:
            old = facts[node]
            new = self.join(old, fact)
            if isinstance(node, Sym):
                new = self.restrict(node, new)
            if new is old or new == old:
                return
            changes[node] += 1
            closes_loop = changes[node] > self.widen_after and any(
                rank[edge.source] >= rank[node] for edge in incoming[node]
            )
            if closes_loop:
                new, self._has_widened = self.widen(old, new), True
                new = self.restrict(node, new) if isinstance(node, Sym) else new
                if changes[node] > self.max_changes + len(incoming[node]):
                    raise PassError(
                        f"{self.name} does not settle: a fact has changed {changes[node]} times, "
                        f"last from {old!r:.60} to {new!r:.60}; define widen(old, new)"
                    )
            facts[node] = new
            for other in [node] if self.reverse else self._dependents(graph, node):
                if other not in queued:
                    queued.add(other)
                    heapq.heappush(pending, rank[other])

        for node in order:
            if isinstance(node, Sym) and (fact := self.initial(node)) is not self.bottom:
                for part in graph.contents(node) if self.reverse else [node]:
                    add(part, fact)
        while pending:
            node = order[heapq.heappop(pending)]
            queued.remove(node)
            edges = self._edges(graph, node)
            if self.reverse:
                computed = graph.operands.get(node) if isinstance(node, Sym) else None
                for source, fact in self._push(node, edges, computed, facts[node]):
                    add(source, fact)
            else:
                add(node, self._pull(node, edges, graph, facts))
        return facts

    def _edges(self, graph: FlowGraph, node: Node) -> list[Edge]:
        edges = graph.edges[node]
        return edges if self.follow_control else [x for x in edges if x.kind != "control"]

    def _dependents(self, graph: FlowGraph, node: Node) -> Iterable[Node]:
        return (edge.source for edge in graph.reversed_edges[node])

    def _arriving(self, node: Any, edge: Edge, facts: dict[Node, T]) -> T:
        return facts[edge.source]

    def _pull(self, node: Any, edges: list[Edge], graph: FlowGraph, facts: dict[Node, T]) -> T:
        fact, computed = self.bottom, graph.operands.get(node)
        slots = [fact] * len(computed[1]) if computed else []
        for edge in edges:
            if edge.slot is None:
                fact = self.join(fact, self._arriving(node, edge, facts))
            else:
                slots[edge.slot] = self.join(slots[edge.slot], self._arriving(node, edge, facts))
        if computed is None:
            return fact
        self.current = computed[0]
        return self.join(fact, self.transfer(node, computed[0].op, slots))

    def _push(
        self, node: Any, edges: list[Edge], computed: Any, fact: T
    ) -> Iterable[tuple[Node, T]]:
        slots: Sequence[T] = ()
        if computed is not None:
            self.current, op = computed[0], computed[0].op
            slots = self.transfer(node, op, fact)
            if not len(op.inputs) <= len(slots) <= len(computed[1]):
                raise PassError(f"transfer gave {len(slots)} facts for {len(op.inputs)} operands")
        # A block's result that `transfer` says nothing of gets the op's own fact.
        return [
            (e.source, fact if e.slot is None or e.slot >= len(slots) else slots[e.slot])
            for e in edges
        ]
