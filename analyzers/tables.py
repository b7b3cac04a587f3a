"""How the results of the loop analyses print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


def text_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Any:
    """A rich table whose cells are plain text, so that `a[i]` is never read as markup."""
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, title=Text(title))
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table
