"""Strings that are made of run-time values, for `print` and for exceptions."""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterable
from typing import Any

from graphkit import ops
from graphkit.frontend.frame import Frame, python
from graphkit.frontend.standins import is_plain
from graphkit.ir import Sym, emit
from graphkit.ir.types import Text


def is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Sym) and isinstance(value.type, Text))


def formatted(frame: Frame, value: Any, conversion: str = "", spec: Any = "") -> Any:
    """One field of an f-string. The conversion "%" stands for `spec % value`."""
    field = (frame.concrete(value), conversion, frame.known(spec))
    if is_plain(value):
        return python(ops.Format(()).evaluate, (field,))
    return emit(ops.Format((field,)))


def joined(pieces: Iterable[Any]) -> Any:
    parts: list[Any] = [(piece, "", "") if isinstance(piece, Sym) else piece for piece in pieces]
    return "".join(parts) if is_plain(parts) else emit(ops.Format(tuple(parts)))


def format_method(frame: Frame, template: str, /, *args: Any, **kwargs: Any) -> Any:
    """`template.format(...)`, for fields that are just a position or a name."""
    pieces, following = [], itertools.count()
    for literal, name, spec, conversion in string.Formatter().parse(template):
        pieces.append(literal)
        if name is not None:
            value = kwargs[name] if name.isidentifier() else args[int(name or next(following))]
            spec = format_method(frame, spec or "", *args, **kwargs)
            pieces.append(formatted(frame, value, conversion or "", spec))
    return joined(pieces)
