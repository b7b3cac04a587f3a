"""The parts of a report, as rich renderables. Import it late: it imports rich.

Whatever comes from a user goes through `plain`, so that it is never read as markup.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.pretty import Pretty, traverse
from rich.protocol import is_renderable, rich_cast
from rich.table import Column, Table
from rich.text import Text

from graphkit.ir import Program
from graphkit.ir.brief import CHARACTERS, short_arrays
from graphkit.passes.base import Remark, Step
from graphkit.passes.report.diff import DiffLine, diff_lines
from graphkit.passes.report.document import counted, duration, visible

MAX_ROWS = 20
MAX_LINES = 60
_MAX_RULES = 6
_CONTEXT = 2
_WORD = re.compile(r"[%\w.]+")


def plain(value: object, style: str = "") -> Text:
    return Text(visible(value), style, overflow="fold")


def section(title: str, *parts: RenderableType) -> Group:
    return Group(plain(title, "bold"), *(Padding(x, (0, 0, 0, 2), expand=False) for x in parts))


def spaced(parts: Iterable[RenderableType]) -> Group:
    return Group(*[item for part in parts for item in (Text(), part)][1:])


def columns(*headers: str, right: Container[str] = ()) -> Table:
    """An empty table in the style of reports. Only its last column gives way when it is narrow."""
    made = [
        Column(x, justify="right" if x in right else "left", no_wrap=x != headers[-1])
        for x in headers
    ]
    return Table(*made, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")


def elided(keep: Sequence[bool], limit: int | None) -> Iterator[int | range]:
    """The position of each item to show, and a range for each run to leave out.

    Of more than `limit` items that are worth keeping, the first and the last ones are shown.
    """
    chosen = [position for position, kept in enumerate(keep) if kept]
    if limit is not None and len(chosen) > limit:
        del chosen[limit * 3 // 4 : -(limit // 4)]
    for previous, position in itertools.pairwise([-1, *chosen, len(keep)]):
        left_out = range(previous + 1, position)
        yield from left_out if len(left_out) < 2 else [left_out]
        if position < len(keep):
            yield position


def fill(
    table: Table,
    row: Callable[[int], Sequence[RenderableType]],
    keep: Sequence[bool],
    limit: int | None,
    noun: str,
) -> Table:
    """Add the rows that `elided` picks, and in the last column a note for each gap."""
    for at in elided(keep, limit):
        if isinstance(at, range):
            note = plain(f"... {counted(len(at), noun)}", "dim")
            table.add_row(*[""] * (len(table.columns) - 1), note)
        else:
            table.add_row(*row(at))
    return table


def summary(steps: Sequence[Step], full: bool) -> RenderableType:
    """A row for each pass, and one for them all."""
    if not steps:
        return plain("none", "dim")

    def row(at: int) -> list[RenderableType]:
        name, step = rows[at]
        style = "" if changed[at] or step.result is not None else "dim"
        cells = name, duration(step.seconds), _sizes(step.before, step.after)
        return [plain(cell, style) for cell in (*cells, _changes(step, changed[at], full))]

    rows = list(_with_inner(steps, full))
    changed = [step.after != step.before for _, step in rows]
    table = columns("pass", "time", "statements", "changes", right=("time", "statements"))
    keep = [full or len(rows) <= MAX_LINES or flag for flag in changed]
    fill(table, row, keep, None if full else MAX_LINES, "more step")
    total = duration(sum(step.seconds for step in steps)), _sizes(steps[0].before, steps[-1].after)
    if len(steps) > 1:
        table.add_row("all", *total, style="bold")
    return table


def _with_inner(steps: Sequence[Step], full: bool) -> Iterator[tuple[str, Step]]:
    """Each step and its label, and under it those of its excerpts that changed anything."""
    for step in steps:
        yield step.name, step
        for excerpt in step.excerpts:
            place = f" ({excerpt.first.location})" if step.excerpts[1:] else ""
            shown = (x for x in excerpt.steps if full or x.after != x.before)
            yield from ((f"  {x.name}{place}", x) for x in shown)


def _sizes(before: Program, after: Program) -> str:
    old, new = (sum(1 for _ in program.walk()) for program in (before, after))
    return f"{old:,}" if old == new else f"{old:,} -> {new:,}"


def _changes(step: Step, changed: bool, full: bool) -> str:
    """The rules that applied or, for a pass that counts none, the ops that came and went."""
    parts = [f"{name} ({count:,})" for name, count in Counter(step.hits).most_common() if count]
    if changed and not parts:
        ops = Counter(type(op).__name__ for _, op in step.after.walk())
        ops.subtract(type(op).__name__ for _, op in step.before.walk())
        parts = [f"{n:+,} {name}" for name, n in ops.most_common() if n] or ["rearranged"]
    if len(parts) > _MAX_RULES + 1 and not full:
        parts[_MAX_RULES:] = [f"and {len(parts) - _MAX_RULES} more"]
    return ", ".join(parts) or ("none" if step.result is None else "analysis")


def details(
    steps: Sequence[Step], *, diff: bool, full: bool, shown: Container[Remark] = ()
) -> Iterator[RenderableType]:
    """A section for each pass that has remarks not yet `shown`, a result, or a diff."""
    runs, seen = Counter(step.name for step in steps), Counter[str]()
    for step in steps:
        seen[step.name] += 1
        parts = []
        if remarks := [remark for remark in step.remarks if remark not in shown]:
            parts.append(_remarks(remarks, step.before, full))
        if step.result is not None:
            parts.append(result(step.result, full))
        if diff and step.after != step.before:
            parts.append(_diff(diff_lines(step.before, step.after), full))
        if parts:
            which = f", run {seen[step.name]}" * (runs[step.name] > 1)
            yield section(step.name + which, *parts)
        for excerpt in step.excerpts if diff else ():
            yield from details(excerpt.steps, diff=diff, full=full, shown=shown)


def _remarks(remarks: list[Remark], program: Program, full: bool) -> RenderableType:
    names = {sym.id: str(sym) for sym in program.body.defined()}
    counts = Counter((x.location or names.get(x.sym_id or -1, ""), x.message) for x in remarks)
    rows = [
        (plain(place, "cyan"), plain(message + f" ({count} times)" * (count > 1)))
        for (place, message), count in counts.items()
    ]
    table = Table.grid(Column(), Column(), padding=(0, 2))
    return fill(table, rows.__getitem__, [True] * len(rows), None if full else MAX_ROWS, "remark")


def result(value: Any, full: bool) -> RenderableType:
    """What an analyzer returned. It may print itself, by `__rich__`."""
    if isinstance(value, str):
        return plain(value)
    if not is_renderable(value):
        return Pretty(value, overflow="fold") if full else _brief(value)
    shown = rich_cast(value)
    if full or not isinstance(shown, Table) or shown.row_count <= MAX_ROWS:
        return shown
    rows = list(zip(*(column.cells for column in shown.columns)))
    short = Table(
        *(column.copy() for column in shown.columns),
        title=shown.title,
        title_justify=shown.title_justify,
        caption=shown.caption,
        box=shown.box,
    )
    return fill(short, rows.__getitem__, [True] * len(rows), MAX_ROWS, "row")


def _brief(value: Any) -> RenderableType:
    with short_arrays():  # `Pretty` would ask for each `repr` only when it is printed.
        return Pretty(traverse(value, MAX_ROWS, CHARACTERS), overflow="fold")


def _diff(lines: list[DiffLine], full: bool) -> RenderableType:
    """Changed lines with some around them. In a rewritten statement, the changed words are bold."""
    versions = {(x.mark, x.sym.id): x.text for x in lines if x.sym is not None}

    def row(at: int) -> list[RenderableType]:
        mark, sym, text = lines[at]
        style = {"-": "red", "+": "green"}.get(mark, "dim")
        shown = plain(text.lstrip(), style)
        other = None if sym is None else versions.get(("+" if mark == "-" else "-", sym.id))
        if other is not None and mark != " ":
            common = set(_WORD.findall(other))
            for word in _WORD.finditer(shown.plain):
                if word[0] not in common:
                    shown.stylize("bold underline", *word.span())
        return [plain(mark, style), indented(shown, len(text) - len(text.lstrip()))]

    keep = [
        full or any(x.mark != " " for x in lines[max(at - _CONTEXT, 0) : at + _CONTEXT + 1])
        for at in range(len(lines))
    ]
    table = Table.grid(Column(), Column(), padding=(0, 1))
    return fill(table, row, keep, None if full else MAX_LINES, "line")


def indented(text: RenderableType, indent: int) -> RenderableType:
    """Indent a line and what wraps from it, but never so far that it has no room."""
    return Padding(text, (0, 0, 0, min(indent, 32)), expand=False)
