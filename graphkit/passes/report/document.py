"""What every report can do: print with rich, as plain text, as HTML and in a notebook."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_FRAGMENT = (
    '<pre style="font-family: ui-monospace, Menlo, Consolas, monospace; line-height: 1.25; '
    'color: {foreground}; background: {background}; padding: 1em; overflow-x: auto">{code}</pre>'
)


class Document:
    """A subclass gives a `title` and `__rich__`."""

    @property
    def title(self) -> str:
        raise NotImplementedError

    def __rich__(self) -> RenderableType:
        raise NotImplementedError

    def text(self, width: int = 80) -> str:
        """The report without colour."""
        return plain_text(self, width)

    def html(self, width: int = 100) -> str:
        """The report as a page that needs no other file."""
        import html

        head = f'<meta charset="utf-8">\n<title>{html.escape(self.title)}</title>'
        return f"<!DOCTYPE html>\n{head}\n{self._repr_html_(width)}\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as HTML if the name ends in `.html`, and otherwise as text."""
        is_html = os.fspath(path).lower().endswith((".html", ".htm"))
        content = self.html() if is_html else self.text() + "\n"
        with open(path, "w", encoding="utf-8") as stream:
            stream.write(content)

    def _repr_html_(self, width: int = 100) -> str:
        return _printed(self, width).export_html(code_format=_FRAGMENT, inline_styles=True)

    def __repr__(self) -> str:
        """The text, in characters that standard output has, so that `print` cannot fail."""
        return plain_text(self, 80, getattr(sys.stdout, "encoding", None) or "utf-8")


def _printed(renderable: RenderableType, width: int, encoding: str = "utf-8") -> Console:
    from rich.console import Console

    # Rich draws its lines with what the encoding has.
    file = io.TextIOWrapper(io.BytesIO(), encoding, "replace")
    console = Console(file=file, width=width, record=True, force_jupyter=False)
    console.print(renderable)
    return console


def plain_text(renderable: RenderableType, width: int, encoding: str = "utf-8") -> str:
    lines = _printed(renderable, width, encoding).export_text().splitlines()
    return "\n".join(map(str.rstrip, lines)).encode(encoding, "replace").decode(encoding)


def visible(value: Any) -> str:
    """`str(value)` with escapes for the characters that a terminal would obey or cannot show."""
    text = str(value).expandtabs(4)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
