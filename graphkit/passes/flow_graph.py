"""What each symbol of a program depends on: one graph under dataflow, flags, paths and slices.

Memory is in SSA form. Each write makes a new version of the memory that it may touch, from the
writer and the version before, and a read depends on the version of its time. So the graph grows
with the number of reads plus writes, not with their product. A write never hides an older one.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from graphkit.ir import Block, Flow, Program, Roots, Sym
from graphkit.ops import MakeTuple, Project

Kind: TypeAlias = Literal["value", "memory", "control"]


class Junction:
    """A node that is not a symbol: a version of some memory, or the control over an op's blocks."""

    __slots__ = ("writer",)

    def __init__(self, writer: Sym | None = None) -> None:
        self.writer = writer


Node: TypeAlias = Sym | Junction


class Way(NamedTuple):
    """A step through an op with blocks, from the end of one or from the op's start if `after` is
    None, to the start of one or to the op's end if `before` is None."""

    owner: Sym
    after: Block | None
    before: Block | None


class Edge(NamedTuple):
    """With a `slot`, it feeds that operand of an op. Without, the value arrives unchanged."""

    source: Node
    kind: Kind
    slot: int | None = None
    way: Way | None = None
    """For a value that an op carries, the step that brings it."""


class FlowGraph:
    def __init__(self, program: Program) -> None:
        self.edges: dict[Node, list[Edge]] = {}
        """What arrives at each node. Only an edge that closes a loop comes from a later one."""
        self.operands: dict[Sym, tuple[Sym, Sequence[Sym | None]]] = {}
        """For a computed symbol: the statement that computes it, and what is in each slot."""
        self._aliases = program.aliases
        self._outputs: dict[tuple[Sym, int | None], list[Edge]] = {}
        self._versions: dict[Sym, Node] = {}  # For each root that has been written, the latest.
        self.edges.update((sym, []) for sym in program.inputs)
        self._add_block(program.body, [])

    def contents(self, sym: Sym) -> list[Node]:
        """`sym`, and the last version of its memory, which holds all that is ever written there."""
        return [sym, *self._memory(self._aliases.roots(sym))]

    def _memory(self, roots: Roots) -> list[Node]:
        return [self._versions[root] for root in in_order(roots) if root in self._versions]

    def _junction(self, edges: list[Edge], writer: Sym | None = None) -> Junction:
        node = Junction(writer)
        self.edges[node] = edges
        return node

    def _add_block(self, block: Block, control: list[Edge]) -> None:
        for sym, op in block:
            if op.blocks:
                self._add_owner(sym, control)
            elif isinstance(op, Project) and (op.source, op.position) in self._outputs:
                self.edges[sym] = self._outputs[op.source, op.position]
            elif isinstance(op, Project) and isinstance(made := op.source.op, MakeTuple):
                self.edges[sym] = [Edge(made.items[op.position], "value"), *control]
            else:
                self._add_computed(sym, sym, op.inputs, control)
                self._add_writes(sym)

    def _add_computed(
        self, sym: Sym, statement: Sym, operands: Sequence[Sym | None], others: list[Edge]
    ) -> None:
        op = statement.op
        edges = self.edges[sym] = list(others)
        self.operands[sym] = statement, operands
        for slot, operand in enumerate(operands):
            if operand is None:
                continue
            edges.append(Edge(operand, "value", slot))
            memory = self._memory(self._aliases.roots(operand)) if operand.type.mutable else ()
            if memory and (op.blocks or operand in op.effects().reads):
                edges += (Edge(node, "memory", slot) for node in memory)

    def _add_writes(self, sym: Sym) -> None:
        if sym.op.has_writes:
            for root in in_order(self._aliases.all_roots(sym.op.effects().writes)):
                sources = [sym, *self._memory(frozenset([root]))]
                self._versions[root] = self._junction([Edge(x, "memory") for x in sources], sym)

    def _add_owner(self, sym: Sym, outer: list[Edge]) -> None:
        op, flows = sym.op, sym.op.flows()
        controls = [Edge(x, "control") for x in op.controls()]
        control = [Edge(self._junction(controls + outer), "control")]

        # The slots are the operands and then the blocks' results, less those that flows pass on.
        passed = {place for flow in flows or () for place in (flow.operand, *flow.results)}
        operands = [None if at in passed else x for at, x in enumerate(op.inputs)]
        results = [
            None if (b, at) in passed else x
            for b, block in enumerate(op.blocks)
            for at, x in enumerate(block.results)
        ]
        carried: list[Edge] = []
        targets: dict[Sym, list[Edge]] = {}
        for flow in flows or ():
            carried += (edges := _carrying(sym, flow, None))
            self._outputs[sym, flow.output] = edges + control
            for (b, _), target in zip(flow.inputs, flow.targets(op)):
                targets.setdefault(target, list(control)).extend(_carrying(sym, flow, op.blocks[b]))

        written = in_order(self._aliases.footprint(sym).writes)
        entry = self._merge(written, [self._versions])
        exits = []
        for block in op.blocks:
            self._versions.update(entry)
            for x in block.inputs:
                if x in targets:
                    self.edges[x] = targets[x]
                else:  # An iterator, say. Without flows, any result may come around to it.
                    slots = operands + [r if flows is None else None for r in results]
                    self._add_computed(x, sym, slots, control)
            self._add_block(block, control)
            exits.append({root: self._versions[root] for root in written})
        self._versions.update(self._merge(written, exits))
        self._add_computed(sym, sym, operands + results, carried + control)
        self._add_writes(sym)
        if any(map(op.repeats, op.blocks)) or (len(op.blocks) > 1 and not op.exclusive):
            for root in written:
                self.edges[entry[root]].append(Edge(self._versions[root], "memory"))

    def _merge(self, roots: list[Sym], states: list[dict[Sym, Node]]) -> dict[Sym, Node]:
        return {
            root: self._junction([Edge(state[root], "memory") for state in states if root in state])
            for root in roots
        }

    @functools.cached_property
    def reversed_edges(self) -> dict[Node, list[Edge]]:
        """The same edges, turned around."""
        turned: dict[Node, list[Edge]] = {node: [] for node in self.edges}
        for node, edges in self.edges.items():
            for source, kind, slot, _ in edges:
                turned[source].append(Edge(node, kind, slot))
        return turned

    def search(
        self,
        starts: Iterable[Node],
        *,
        reverse: bool,
        control: bool,
        within: Callable[[Node], bool] = lambda node: True,
    ) -> dict[Node, Node | None]:
        """Each node that `starts` affect, or in `reverse` depend on, and the node before it."""
        neighbours = self.edges if reverse else self.reversed_edges
        previous: dict[Node, Node | None] = dict.fromkeys(starts)
        queue = deque(previous)
        while queue:
            node = queue.popleft()
            for other, kind, *_ in neighbours[node]:
                if other not in previous and (control or kind != "control") and within(other):
                    previous[other] = node
                    queue.append(other)
        return previous


def _carrying(owner: Sym, flow: Flow, before: Block | None) -> list[Edge]:
    """The edges by which a flow's value comes to a block, or to the end of the op."""
    op = owner.op
    if not flow.results:  # It holds the operand whatever runs.
        return [Edge(x, "value") for x in flow.sources(op)]
    starts = [None] * (flow.operand is not None) + [op.blocks[b] for b, _ in flow.results]
    return [
        Edge(x, "value", None, Way(owner, at, before)) for x, at in zip(flow.sources(op), starts)
    ]


def chain(previous: dict[Node, Node | None], end: Node) -> list[Sym]:
    """The symbols on the way from a start of a search to `end`."""
    found = []
    node: Node | None = end
    while node is not None:
        if isinstance(node, Sym):
            found.append(node)
        node = previous[node]
    return found[::-1]


def in_order(symbols: Iterable[Sym]) -> list[Sym]:
    """Symbols of one program as they are declared, with an op's blocks before the op."""
    return sorted(symbols, key=lambda sym: (sym.time, sym.id))
