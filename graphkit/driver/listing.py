"""The sections of `explain`, as rich renderables. Import it late: it imports rich."""

from __future__ import annotations

import ast
import itertools
import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

from graphkit.analyzers.memory_plan import MemoryPlan
from graphkit.driver.fates import Fates
from graphkit.frontend.source import staged_lines
from graphkit.ir import Location, Sym
from graphkit.ir.quiet import warnings_ignored
from graphkit.ops.fused import Fused
from graphkit.passes import Remark, Report
from graphkit.passes.report import rendering
from graphkit.passes.report.document import counted, duration, visible
from graphkit.passes.report.rendering import columns, fill, indented, plain, section
from graphkit.transformers.tiling.strategy import Fuse

_LEGEND = {
    "native": ("green", "in that region of C code"),
    "fused": ("green", "in that kernel, which runs a tile at a time"),
    "vectorized": ("green", "was a loop, and now works on whole arrays"),
    "array": ("", "whole-array operations, one after another"),
    "scalar": ("", "operations on single numbers"),
    "serial": ("yellow", "runs one iteration at a time"),
    "hoisted": ("cyan", "now outside a loop that it was in"),
    "no": ("cyan", "the loop is gone, and its body is in its place"),
    "merged": ("cyan", "its value is known in advance, or computed on another line"),
    "removed": ("cyan", "unused, or never reached"),
}
_WITHOUT_C = (
    "This kernel has no C, so its serial loops run at the speed of Python, and its array "
    "statements are at most tiled. The reason:"
)
_Notes = dict[Location, list[str]]


class Built(NamedTuple):
    """What to show of the back end's work."""

    seconds: float
    memory: MemoryPlan | None
    source: str | None
    lack: str | None = None
    """Why there is no C, if it was wanted."""


def render(report: Report, built: Built, *, diff: bool, full: bool) -> RenderableType:
    fates = Fates(report)
    fused = {tag: sym for tag, sym in fates.regions.items() if isinstance(sym.op, Fused)}
    notes, shown = _notes(report, fates, fused.values())
    inputs = ", ".join(f"{sym.name}: {sym.type}" for sym in report.original.inputs)
    took = plain(f"Generating the code took {duration(built.seconds)}.", "dim")
    parts: list[RenderableType] = [
        plain(f"{report.original.name}({inputs})", "bold"),
        *([] if built.lack is None else [plain(f"{_WITHOUT_C} {built.lack}", "yellow")]),
        *_listings(report.original.name, fates, notes, full),
        section("Passes", rendering.summary(report.steps, full), took),
        *rendering.details(report.steps, diff=diff, full=full, shown=shown),
    ]
    if fused:
        parts.append(section("Fused kernels", _kernels(fused, full)))
    if built.memory is not None:
        parts.append(section("Memory", rendering.result(built.memory, full)))
    if built.source is not None:
        source = _highlighted(built.source) if built.source else [plain("none", "dim")]
        parts.append(section("Generated code", *map(_code_line, source)))
    return rendering.spaced(parts)


def render_profile(report: Report, seconds: Mapping[Location | None, float]) -> RenderableType:
    total, fates = sum(seconds.values()), Fates(report)
    times = {x: f"{duration(t)} {t / total:4.0%}" for x, t in seconds.items() if x is not None}
    rest = plain(
        f"Starting the kernel and its regions took {duration(seconds.get(None, 0))}.", "dim"
    )
    listings = _listings(report.original.name, fates, {x: [] for x in times}, False, times)
    title = plain(f"{report.original.name} took {duration(total)}", "bold")
    return rendering.spaced([title, *listings, rest])


def _notes(report: Report, fates: Fates, fused: Iterable[Sym]) -> tuple[_Notes, set[Remark]]:
    """What to say under each source line, and the remarks that this takes care of."""
    notes: _Notes = defaultdict(list)
    shown = set()
    in_kernels = {sym.location for kernel in fused for sym, _ in kernel.op.blocks[0]}
    for step in report.steps:
        for remark in step.remarks:
            if (line := remark.location) is not None and line.line <= len(staged_lines(line.file)):
                shown.add(remark)
                if not (isinstance(step.source, Fuse) and line in in_kernels):  # They have a table.
                    notes[line].append(remark.message)
    for line, name in fates.removed_by.items():
        notes[line].append(f"removed by {name}")
    for line in fates.guarded:
        notes[line].append("the original code runs if a check on entry fails")
    return notes, shown


def _listings(
    name: str, fates: Fates, notes: _Notes, full: bool, times: Mapping[Location, str] | None = None
) -> Iterator[RenderableType]:
    """A listing for each function that has a line with a fate, and then a key to the tags."""
    numbers = defaultdict(set)
    for line in [*fates.lines, *notes]:
        numbers[line.file].add(line.line)
    spans = [(file, *span) for file in numbers for span in _spans(file, numbers[file], name)]
    for file, function, span in sorted(spans, key=lambda span: span[1] != name):
        title = os.path.basename(file) + f": {function}" * bool(function)
        yield section(title, _listing(file, span, fates, notes, full, times))
    used = {tag.split()[0]: tag for tags in fates.lines.values() for tag in tags}
    key = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
    for kind, (style, meaning) in _LEGEND.items():
        if kind in used:
            key.add_row(plain(used[kind].rstrip(" 0123456789"), style), plain(meaning, "dim"))
    yield indented(key, 2) if spans else plain("There is no source to show.", "dim")


def _spans(file: str, numbers: set[int], main: str) -> list[tuple[str, range]]:
    """The functions that hold these lines, and the one that may do no more than call them."""
    lines = staged_lines(file)
    numbers = {number for number in numbers if 0 < number <= len(lines)}
    try:
        with warnings_ignored():
            nodes = list(ast.walk(ast.parse("".join(lines))))
    except (SyntaxError, ValueError):  # The text of a program, which is all one function.
        return [("", range(1, len(lines) + 1))] if numbers else []
    functions = [
        (getattr(node, "name", "lambda"), range(node.lineno, (node.end_lineno or 0) + 1))
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
    ]
    found = set()
    for number in numbers:  # The walk is breadth first, so the last one is the innermost.
        holders = [function for function in functions if number in function[1]]
        found.add(holders[-1] if holders else ("", range(number, number + 1)))
    if len(callers := [function for function in functions if function[0] == main]) == 1:
        found.update(callers)
    outermost: list[tuple[str, range]] = []
    for name, span in sorted(found, key=lambda item: (item[1].start, -item[1].stop, item[0])):
        if outermost and not name and not outermost[-1][0]:  # Lines outside any function.
            outermost[-1] = name, range(outermost[-1][1].start, span.stop)
        elif not outermost or span.start >= outermost[-1][1].stop:
            outermost.append((name, span))
    return outermost


def _listing(
    file: str,
    span: range,
    fates: Fates,
    notes: _Notes,
    full: bool,
    times: Mapping[Location, str] | None,
) -> Table:
    source = "".join(staged_lines(file)[span.start - 1 : span.stop - 1])
    code = _highlighted(textwrap.dedent(source))
    places = [Location(file, number) for number in span]

    def row(at: int) -> list[RenderableType]:
        tags = fates.lines.get(places[at], [])
        styles = [_LEGEND.get(tag.split()[0], ("green",))[0] for tag in tags]
        shown = [*map(plain, tags[:3], styles), *[plain("...")] * (len(tags) > 3)]
        said = Table.grid(Column(), Column(), padding=(0, 1))
        for message in dict.fromkeys(notes.get(places[at], ())):
            said.add_row(*(plain(x, f"italic {''.join(styles[:1])}") for x in ("^", message)))
        below = [indented(said, _indent(code[at]))] if said.row_count else []
        return [
            plain(span[at], "dim"),
            *([] if times is None else [plain(times.get(places[at], ""))]),
            Text("\n").join(shown),
            Group(_code_line(code[at]), *below),
        ]

    # In a long function, the lines that matter are those with remarks or in a slow loop.
    keep = [
        full or len(span) <= rendering.MAX_LINES or not 5 <= at < len(span) - 5 or place in notes
        or "serial" in fates.lines.get(place, ())
        for at, place in enumerate(places)
    ]  # fmt: skip
    number, fate = Column(justify="right", no_wrap=True), Column(no_wrap=True, max_width=16)
    timed = [] if times is None else [Column(justify="right", no_wrap=True)]
    table = Table.grid(number, *timed, fate, Column(), padding=(0, 2))
    return fill(table, row, keep, None if full else rendering.MAX_LINES, "line")


def _highlighted(source: str) -> list[Text]:
    text = visible(source)
    marked = Syntax(text, "python", theme="ansi_light").highlight(text)
    return list(marked.split("\n", allow_blank=True))[: text.count("\n") + (text[-1:] != "\n")]


def _indent(line: Text) -> int:
    return len(line.plain) - len(line.plain.lstrip())


def _code_line(line: Text) -> RenderableType:
    rest = Text(overflow="fold").append_text(line[_indent(line) :])
    return indented(rest, _indent(line)) if rest else rest


def _kernels(fused: dict[str, Sym], full: bool) -> Table:
    def row(at: int) -> list[RenderableType]:
        tag, sym = kernels[at]
        op = sym.op
        assert isinstance(op, Fused)
        sizes = {
            axis: size
            for value, axes in zip(op.values, op.axes)
            for axis, size in zip(axes, value.numeric.shape if axes else ())
            if axis is not None and size not in (None, 1)
        }
        domain = sorted({axis for axes in op.axes for axis in axes if axis is not None})
        shape = " x ".join(f"{sizes[axis]:,}" if axis in sizes else "?" for axis in domain)
        work = Counter(type(inner).__name__ for x, inner in op.body if inner.inputs)
        listed = ", ".join(f"{n} {name}" if n > 1 else name for name, n in work.items())
        lines = _ranges(x.location for x, inner in op.body if inner.inputs)
        return [plain(cell) for cell in (tag, lines, shape, listed)]

    kernels = list(fused.items())
    table = columns("kernel", "lines", "over", "ops")
    return fill(table, row, [True] * len(kernels), None if full else rendering.MAX_ROWS, "kernel")


def _ranges(locations: Iterable[Location | None]) -> str:
    """Lines as runs, such as `wave.py:3-5`, one to a row."""
    ordered = sorted({place for place in locations if place is not None})
    runs = itertools.groupby(enumerate(ordered), lambda x: (x[1].file, x[1].line - x[0]))
    spans = [[place for _, place in run] for _, run in runs]
    shown = [f"{span[0]}" + f"-{span[-1].line}" * (len(span) > 1) for span in spans]
    return "\n".join(shown if len(shown) < 6 else [*shown[:4], counted(len(shown) - 4, "other")])
