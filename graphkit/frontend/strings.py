"""Strings that are made of run-time values, for `print` and for exceptions."""

from __future__ import annotations

import itertools
import operator
import re
import string
from collections.abc import Iterable
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.standins import is_plain
from graphkit.ir import Sym, emit
from graphkit.ir.types import Text

_ACCESSORS = re.compile(r"\.([^.\[]+)|\[([^\]]+)\]")


def is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Sym) and isinstance(value.type, Text))


def formatted(frame: Activation, value: Any, conversion: str = "", spec: Any = "") -> Any:
    """One field of an f-string. The conversion "%" stands for `spec % value`."""
    field = (frame.concrete(value), conversion, spec if is_text(spec) else frame.known(spec))
    if is_plain((value, spec)):
        return python(ops.Format(()).evaluate, (field,))
    return emit(ops.Format((field,)))


def joined(pieces: Iterable[Any]) -> Any:
    parts: list[Any] = [(piece, "", "") if isinstance(piece, Sym) else piece for piece in pieces]
    return "".join(parts) if is_plain(parts) else emit(ops.Format(tuple(parts)))


def format_method(
    frame: Activation, template: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`template.format(*args, **kwargs)`."""
    # Python finds the mistakes in the template, such as a missing argument or mixed numbering.
    python(template.format, *[_Blank()] * len(args), **dict.fromkeys(kwargs, _Blank()))
    following = itertools.count()  # The fields inside a spec are numbered along with the rest.

    def look_up(name: str) -> Any:
        first = re.split(r"[.\[]", name)[0]
        is_position = not first or first.isdecimal()
        value = args[int(first or next(following))] if is_position else kwargs[first]
        for attribute, key in _ACCESSORS.findall(name, len(first)):
            if attribute:
                value = frame.call(getattr, value, attribute)
            else:
                value = frame.call(operator.getitem, value, int(key) if key.isdecimal() else key)
        return value

    def expand(text: str) -> Any:
        pieces = []
        for literal, name, spec, conversion in string.Formatter().parse(text):
            pieces.append(literal)
            if name is not None:
                value = look_up(name)
                pieces.append(formatted(frame, value, conversion or "", expand(spec or "")))
        return joined(pieces)

    return expand(template)


class _Blank:
    """An argument that suits any field."""

    def __getattribute__(self, name: str) -> _Blank:
        return self

    def __getitem__(self, key: Any) -> _Blank:
        return self

    def __format__(self, spec: str) -> str:
        return ""

    def __repr__(self) -> str:
        return _AnySpec()


class _AnySpec(str):
    """What `!r` and `!s` make of a blank."""

    def __format__(self, spec: str) -> str:
        return ""
