"""What each symbol of a program depends on: one graph under dataflow, flags, paths and slices.

Memory is in SSA form. Each write makes a new version of the memory that it may touch, from the
writer and the version before, and a read depends on the version of its time. So the graph grows
with the number of reads plus writes, not with their product. A write never hides an older one.

A function's body is in the graph once. Edges lead into it from every call and out to every call,
and a search that enters by one call leaves by the same.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from graphkit.ir import Block, Flow, Program, Roots, Sym
from graphkit.ir.subprograms import Define, Invoke, definitions_in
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
    call: ThroughCall | None = None


class ThroughCall(NamedTuple):
    """An edge leads into the callee of this statement, or out of it."""

    statement: Sym
    enters: bool


class _Ports(NamedTuple):
    """Where the calls of a function are joined to its body."""

    body: Block
    control: Junction
    results: list[Junction]
    written: list[Junction]
    """The last version of the memory of each parameter."""


_REMEMBERED_CALLS = 4  # A search that is deeper in calls may leave by any.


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
        self._ports = {x: self._new_ports(body) for x, body in definitions_in(program.body).items()}
        self._add_block(program.body, [])

    def _new_ports(self, body: Block) -> _Ports:
        self.edges.update((sym, []) for sym in body.inputs)
        results, written = ([self._junction([]) for _ in x] for x in (body.results, body.inputs))
        return _Ports(body, self._junction([]), results, written)

    def _add_definition(self, sym: Sym, ports: _Ports) -> None:
        self._add_block(ports.body, [Edge(ports.control, "control")])
        for port, result in zip(ports.results, ports.body.results):
            self.edges[port].append(Edge(result, "value"))
            self.edges[port] += (Edge(x, "memory") for x in self.contents(result)[1:])
        for port, given in zip(ports.written, ports.body.inputs):
            self.edges[port] += (Edge(x, "memory") for x in self.contents(given)[1:])
        self.edges[sym] = []

    def _add_call(self, sym: Sym, op: Invoke, control: list[Edge]) -> None:
        ports, (reads, writes, aliases) = self._ports[op.function], map(set, op.effects())
        entering, leaving = ThroughCall(sym, True), ThroughCall(sym, False)
        self.edges[ports.control] += (edge._replace(call=entering) for edge in control)
        for arg, given in zip(op.args, ports.body.inputs):
            self.edges[given].append(Edge(arg, "value", call=entering))
            for version in self.contents(arg)[1:] if arg in reads | aliases else ():
                self.edges[given].append(Edge(version, "memory", call=entering))
        results = [Edge(x, "value", call=leaving) for x in ports.results]
        self.edges[sym] = [*results, *control, Edge(op.function, "control")]
        if len(results) > 1:
            self._outputs.update(((sym, at), [x, *control]) for at, x in enumerate(results))
        for arg, port in zip(op.args, ports.written):
            for root in in_order(self._aliases.roots(arg)) if arg in writes else ():
                older = [Edge(x, "memory") for x in self._memory(frozenset([root]))]
                self._versions[root] = self._junction(
                    [Edge(port, "memory", call=leaving), *older], sym
                )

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
            if isinstance(op, Define) and op.function in self._ports:
                self._add_definition(sym, self._ports[op.function])
            elif isinstance(op, Invoke) and op.function in self._ports:
                self._add_call(sym, op, control)
            elif op.blocks:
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
            for source, kind, slot, _, call in edges:
                turned[source].append(Edge(node, kind, slot, None, call))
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
        queue: deque[tuple[Node, tuple[Sym, ...]]] = deque((node, ()) for node in previous)
        seen = set(queue)
        while queue:
            node, calls = queue.popleft()
            for other, kind, _, _, call in neighbours[node]:
                inside = calls if call is None else _crossed(calls, call, reverse)
                if inside is None or (other, inside) in seen or (kind == "control" and not control):
                    continue
                if within(other):
                    previous.setdefault(other, node)
                    seen.add((other, inside))
                    queue.append((other, inside))
        return previous


def _crossed(calls: tuple[Sym, ...], call: ThroughCall, reverse: bool) -> tuple[Sym, ...] | None:
    """The calls that a search is in once it has taken an edge, or None if it cannot take it."""
    if call.enters != reverse:
        return (*calls, call.statement)[-_REMEMBERED_CALLS:]
    return calls[:-1] if not calls or calls[-1] is call.statement else None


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
