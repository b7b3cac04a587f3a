"""The table that analysis results print themselves as."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from graphkit.ir import Sym

if TYPE_CHECKING:
    from rich.table import Table
else:
    Table = Any

__all__ = ["Table", "statement_table", "table"]


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    """A rich table. A list is shown with commas, and nothing is read as markup."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        if isinstance(value, list):
            return Text(", ".join(map(str, value)))
        return Text("" if value is None else str(value), "cyan" if isinstance(value, Sym) else "")

    shown = Table(*columns, title=Text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        shown.add_row(*map(cell, row))
    return shown


def statement_table(title: str, symbols: Iterable[Sym]) -> Table:
    rows = ((x, type(x.op).__name__, list(x.op.inputs), x.type, x.location) for x in symbols)
    return table(title, ("symbol", "op", "operands", "type", "source"), rows)
