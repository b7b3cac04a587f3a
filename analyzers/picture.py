"""A picture of a program's graph, in Graphviz's DOT language.

The edges are those of `to_networkx`, so any path or set of flags that an analysis finds is joined
up in the picture. An op with blocks is a cluster around its own node and a cluster for each block.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphkit import Block, GraphkitError, Op, PassError, Program, Sym, analyze, constant
from graphkit.analyzers.graphs import to_networkx
from graphkit.kit import Uses, format_statement, format_type, format_value, visible
from graphkit.ops import Define, Function, Project

_FORMATS = ("svg", "png", "pdf")
_LONGEST_LABEL = 44
_MAX_INLINE_LINES = 1500  # Graphviz takes minutes over a graph that nobody could read anyway.
_ACCENT = 'color="#c2410c", penwidth=2.2'
_STYLE = (
    'graph [fontname="Helvetica", fontsize=10, fontcolor="#475569", color="#94a3b8", '
    'style="rounded,filled", labeljust=l, ranksep=0.3, nodesep=0.25]',
    'node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", '
    'color="#64748b", fillcolor=white, height=0.3, margin="0.1,0.04"]',
    'edge [color="#64748b", arrowsize=0.6]',
)


@dataclass(frozen=True, repr=False)
class Picture:
    """What `draw` returns. All but `dot` needs Graphviz. A notebook shows it inline."""

    dot: str

    def svg(self) -> str:
        return self._rendered("svg").decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.dot`, `.gv`, `.svg`, `.png` or `.pdf` file."""
        suffix = os.path.splitext(path)[1].lower().lstrip(".")
        if suffix not in ("dot", "gv", *_FORMATS):
            raise ValueError(f"{os.fspath(path)} must end in .dot, .gv, .svg, .png or .pdf")
        data = self._rendered(suffix) if suffix in _FORMATS else self.dot.encode()
        with open(path, "wb") as stream:
            stream.write(data)

    def _rendered(self, format: str) -> bytes:
        import subprocess

        try:
            done = subprocess.run(
                ["dot", f"-T{format}"], input=self.dot.encode(), capture_output=True
            )
        except FileNotFoundError:
            problem = f"{format.upper()} needs Graphviz's `dot` on the PATH; DOT text does not"
            raise GraphkitError(problem) from None
        if done.returncode:
            raise GraphkitError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def _repr_mimebundle_(self, **ignored: object) -> dict[str, str]:
        if self.dot.count("\n") > _MAX_INLINE_LINES:
            return {"text/plain": "This picture is too large to show here; save it to a file."}
        try:
            return {"image/svg+xml": self.svg()}
        except GraphkitError as error:
            return {"text/plain": f"// {error}\n{self.dot}"}

    def __repr__(self) -> str:
        return self.dot


def draw(
    program: Program,
    highlight: Iterable[Sym | str] | None = None,
    *,
    part: Iterable[Sym | str] | None = None,
) -> Picture:
    """The graph of a program. `highlight` has symbols or names: a data path, a slice, or flags.

    With a `part`, given in the same way, it has only those statements and the values they take.
    """
    if not isinstance(program, Program):
        raise TypeError(f"draw takes a Program, not {type(program).__name__}; gk.stage makes one")
    chosen = None if part is None else _symbols(program, part)
    drawing = _Drawing(program, _symbols(program, () if highlight is None else highlight), chosen)
    lines = "".join(f"  {line}\n" for line in drawing.lines())
    return Picture(f"digraph {_quoted(program.name)} {{\n{lines}}}\n")


def _symbols(program: Program, given: Iterable[Sym | str]) -> set[Sym]:
    found = set()
    for item in [given] if isinstance(given, Sym | str) else given:
        if item not in program:
            raise PassError(f"{item!r} is not a symbol of {program.name}")
        found.add(program[item] if isinstance(item, str) else item)
    return found


class _Drawing:
    def __init__(self, program: Program, marked: set[Sym], part: set[Sym] | None) -> None:
        self.program, self.marked = program, marked
        self.graph = to_networkx(program)
        self.clusters = itertools.count()
        self.used_whole = {
            x for _, op in program.walk() if not isinstance(op, Project) for x in op.inputs
        }.union(program.results)
        # A constant is written into the labels of its users, unless it matters in itself.
        results = {x for _, op in program.walk() for block in op.blocks for x in block.results}
        wanted = self.marked | results | set(program.results)
        self.part = set(self.graph)
        if part is not None:  # It has the ops whose blocks it is in, too.
            uses = analyze(program, Uses)
            self.part = part.union(*map(uses.enclosing, part))
        shown = self.part.union(*(sym.op.inputs for sym in self.part))
        drawn = (x for x in self.graph if x in shown and (constant(x) is None or x in wanted))
        self.nodes = {sym: f"n{number}" for number, sym in enumerate(drawn)}

    def lines(self) -> Iterator[str]:
        yield from _STYLE
        yield from self._block(self.program.body, 0)
        for a, b, edge in self.graph.edges(data=True):
            if a is not b and a in self.nodes and b in self.nodes and b in self.part:
                yield from self._edge(a, b, edge["kinds"])
        if results := [x for x in dict.fromkeys(self.program.results) if x in self.nodes]:
            yield 'result [label="return", shape=plaintext, style=""]'
            yield from (f"{self.nodes[x]} -> result" for x in results)

    def _edge(self, a: Sym, b: Sym, kinds: set[str]) -> Iterator[str]:
        is_marked = {a, b} <= self.marked
        style = "solid" if "value" in kinds else "dashed"
        if b.op.blocks and a in b.op.controls():
            style = "dotted"
        elif b.op.blocks and b not in self.used_whole and not is_marked:
            return  # The value has an edge to the place where it arrives, too.
        extra = f", {_ACCENT}" * is_marked
        extra += ", constraint=false" * (b.time < a.time)  # It leads to the next iteration.
        yield f"{self.nodes[a]} -> {self.nodes[b]} [style={style}{extra}]"

    def _block(self, block: Block, depth: int) -> Iterator[str]:
        for sym in (x for x in block.inputs if x in self.nodes):
            yield self._node(sym, str(sym), "#dbeafe")
        for sym, op in block:
            if sym not in self.nodes:
                continue
            if sym not in self.part:  # It is an input of the part.
                yield self._node(sym, str(sym), "#dbeafe")
            elif op.blocks:
                place = f"  {sym.location}" if sym.location else ""
                yield from self._cluster(_title(op) + place, self._owner(sym, depth), depth)
            else:
                yield self._node(sym, self._statement(sym), "white")

    def _owner(self, sym: Sym, depth: int) -> Iterator[str]:
        yield self._node(sym, self._statement(sym), "#e2e8f0")
        fields = [field.name for field in sym.op.fields if field.kind == "block"]
        for name, block in zip(fields, sym.op.blocks):
            inside = self._block(block, depth + 1)
            yield from self._cluster(name, inside, depth + 1) if len(fields) > 1 else inside

    def _cluster(self, label: str, lines: Iterable[str], depth: int) -> Iterator[str]:
        yield f"subgraph cluster_{next(self.clusters)} {{"
        yield f'  label={_quoted(label)}; fillcolor="{("#f1f5f9", "#ffffff")[depth % 2]}"'
        yield from (f"  {line}" for line in lines)
        yield "}"

    def _statement(self, sym: Sym) -> str:
        text = format_statement(sym, brief=True).removesuffix(f" : {format_type(sym.type)}")
        for operand in sym.op.inputs:
            if operand not in self.nodes:
                name = re.escape(format_value(operand))
                text = re.sub(rf"{name}(?!\w)", str(constant(operand)), text)
        return text

    def _node(self, sym: Sym, text: str, fill: str) -> str:
        rows = [text, format_type(sym.type)] if format_type(sym.type) != "()" else [text]
        name = format_value(sym)
        if len(name) > _LONGEST_LABEL // 2:
            # A name as long as a path, as in a model, tells most by its end and needs a row.
            ending = f"{sym}" if len(name) <= _LONGEST_LABEL else f"...{sym.name[-40:]}"
            rows[:1] = [ending, text.removeprefix(f"{name} = ")] if " = " in text else [ending]
        cut = [x if len(x) <= _LONGEST_LABEL else x[: _LONGEST_LABEL - 3] + "..." for x in rows]
        look = f'fillcolor="#fed7aa", {_ACCENT}' if sym in self.marked else f'fillcolor="{fill}"'
        source = [f"{sym.location}: {sym.location.text}"] if sym.location else []
        tip = _quoted(*(row[:400] for row in [text, *source]), is_tooltip=True)
        return f"{self.nodes[sym]} [label={_quoted(*cut)}, tooltip={tip}, {look}]"


def _title(op: Op) -> str:
    if isinstance(op, Define) and isinstance(op.function.op, Function):
        return f"function {op.function.op.name}"
    return type(op).__name__


def _quoted(*rows: str, is_tooltip: bool = False) -> str:
    """Rows as a DOT string. Graphviz expands `&lt;` and `\\N`, the latter twice in a tooltip."""
    backslash = "\\" * (4 if is_tooltip else 2)
    escapes = str.maketrans({"\\": backslash, "&": "&amp;", '"': '\\"', "\n": " "})
    return '"' + "\\n".join(visible(row).translate(escapes) for row in rows) + '"'
