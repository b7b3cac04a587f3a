"""The tables of names cannot be run as the examples are, so each name is looked up."""

import pkgutil
import re
from pathlib import Path


def test_every_name_in_the_tables_exists():
    page = (Path(__file__).parents[2] / "docs" / "coming-from.md").read_text("utf-8")
    names = set(re.findall(r"`gk\.([\w.]*\w)", page))
    assert len(names) > 50
    for name in names:
        assert pkgutil.resolve_name(f"graphkit.{name}") is not None
