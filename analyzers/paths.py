"""What leads from one symbol to another, through values, blocks, calls and memory.

An array at the far end of a question stands for all that is ever written to it.
"""

from __future__ import annotations

from collections.abc import Iterable

from graphkit import PassError, Program, Sym, analyze, ops
from graphkit.kit import FlowGraph, Node, Table, Uses, chain, in_order, statement_table


class Symbols(list[Sym]):
    """A list of symbols that prints as a table."""

    def __init__(self, title: str, symbols: Iterable[Sym]) -> None:
        super().__init__(symbols)
        self.title = title

    def __rich__(self) -> Table:
        return statement_table(self.title, self)


def data_path(
    program: Program, source: Sym, target: Sym, *, control: bool = False
) -> Symbols | None:
    """A short chain by which `source` affects `target`, both included, or None if there is none.

    With `control`, a condition or a loop bound affects what it controls.
    """
    graph = _graph(program, source, target)
    previous = graph.search([source], reverse=False, control=control)
    end = next((node for node in graph.contents(target) if node in previous), None)
    if end is None:
        return None
    path = chain(previous, end) + ([] if end is target else [target])
    return Symbols(f"From {source} to {target}", path)


def between(program: Program, source: Sym, target: Sym, *, control: bool = False) -> Symbols:
    """Every symbol on any chain from `source` to `target`, in program order."""
    graph = _graph(program, source, target)
    ahead = graph.search([source], reverse=False, control=control)
    ends = [node for node in graph.contents(target) if node in ahead]
    both = graph.search(ends, reverse=True, control=control, within=ahead.__contains__)
    return _ordered(f"Between {source} and {target}", [*both, target] if ends else [])


def backward_slice(program: Program, *targets: Sym, control: bool = True) -> Symbols:
    """All that `targets` depend on. With `control`, the loops and branches around it too."""
    graph = _graph(program, *targets)
    ends = [node for target in targets for node in graph.contents(target)]
    found = _ordered("", graph.search(ends, reverse=True, control=control))
    uses = analyze(program, Uses)
    owners = [owner for sym in found for owner in uses.enclosing(sym)] if control else []
    # A loop or a branch is needed for the values that are taken from it, too.
    tuples = [x for sym in found for x in sym.op.inputs if _has_outputs(x)] if control else []
    return _ordered(f"Backward slice of {_listed(targets)}", [*found, *owners, *tuples])


def forward_slice(program: Program, *sources: Sym, control: bool = True) -> Symbols:
    """All that `sources` affect, themselves included, in program order."""
    found = _graph(program, *sources).search(sources, reverse=False, control=control)
    return _ordered(f"Forward slice of {_listed(sources)}", found)


def _graph(program: Program, *symbols: Sym) -> FlowGraph:
    graph: FlowGraph = analyze(program, FlowGraph)
    for sym in symbols:
        if not isinstance(sym, Sym) or sym not in graph.edges:
            raise PassError(f"{sym!r} is not a symbol of this program; program[name] gives one")
    return graph


def _ordered(title: str, nodes: Iterable[Node]) -> Symbols:
    found = {node if isinstance(node, Sym) else _call_behind(node.writer) for node in nodes}
    return Symbols(title, in_order(x for x in found if x is not None))


def _call_behind(writer: Sym | None) -> Sym | None:
    return writer if writer is not None and isinstance(writer.op, ops.Invoke) else None


def _has_outputs(sym: Sym) -> bool:
    return bool(sym.op.blocks) or isinstance(sym.op, ops.Invoke)


def _listed(symbols: Iterable[Sym]) -> str:
    return ", ".join(map(str, symbols))
