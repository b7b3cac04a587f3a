"""Programs from text, and `.gk` files. `str(program)` is the text."""

from graphkit.text.files import load, save
from graphkit.text.parser import parse
from graphkit.text.tokens import ParseError

__all__ = ["ParseError", "load", "parse", "save"]
