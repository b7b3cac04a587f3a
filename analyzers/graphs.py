"""A program as a networkx graph, for the algorithms and the drawing tools that take one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphkit import Program, Sym, analyze, ops
from graphkit.kit import FlowGraph, Node, Uses

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(program: Program, *, control: bool = False) -> nx.DiGraph[Sym]:
    """A node for each symbol, and an edge to each one that depends on it. Loops make cycles.

    Nodes have `label`, `op`, `type`, `location`, `depth` and `parent`, the statement whose block
    holds them. An edge's `kinds` is a set of "value", "memory" and, if asked for, "control". A
    memory edge leads from a write to the reads and the writes that may come next.
    """
    import networkx as nx

    flow, uses = analyze(program, FlowGraph), analyze(program, Uses)
    graph: nx.DiGraph[Sym] = nx.DiGraph(name=program.name)
    for sym in program.body.defined():
        owners = uses.enclosing(sym)
        place = {"depth": len(owners), "parent": owners[-1] if owners else None}
        graph.add_node(
            sym, label=sym.name, op=sym.op, type=sym.type, location=sym.location, **place
        )
    for node, edges in flow.edges.items():
        target = node if isinstance(node, Sym) else node.writer
        for origin, kind, *_ in edges if target is not None else ():
            for source in _symbols(flow, origin) if control or kind != "control" else ():
                if origin is not target or isinstance(node, Sym):
                    graph.add_edge(source, target)
                    graph.edges[source, target].setdefault("kinds", set()).add(kind)
    return graph


def call_graph(program: Program) -> nx.DiGraph[str]:
    """A node for the program and one for each function, by name, and an edge to each callee.

    A node has its `body`, and an edge the statements that are its `calls`.
    """
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph(name=program.name)
    bodies = {program.name: program.body} | program.functions
    graph.add_nodes_from((name, {"body": body}) for name, body in bodies.items())
    uses = analyze(program, Uses)
    names = {body: name for name, body in bodies.items()}
    for sym, op in program.walk():
        if isinstance(op, ops.Invoke):
            outermost = [block for x in uses.enclosing(sym)[:1] for block in x.op.blocks]
            caller = names.get(outermost[0], program.name) if outermost else program.name
            graph.add_edge(caller, op.callee)
            graph.edges[caller, op.callee].setdefault("calls", []).append(sym)
    return graph


def _symbols(flow: FlowGraph, start: Node) -> Iterator[Sym]:
    """The symbols that stand behind a node: itself, its writer, or those of what it merges."""
    seen, pending = {start}, [start]
    while pending:
        node = pending.pop()
        sym = node if isinstance(node, Sym) else node.writer
        if sym is not None:
            yield sym
            continue
        for source, *_ in flow.edges[node]:
            if source not in seen:
                seen.add(source)
                pending.append(source)
