"""Strings and bytes at run time."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from graphkit.frontend.activation import Activation
from graphkit.frontend.dynamic.item_types import Contents
from graphkit.frontend.dynamic.method_table import method
from graphkit.frontend.dynamic.packing import Container, new_list
from graphkit.frontend.dynamic.sequences import (
    as_container,
    bounds_of,
    call,
    collected,
    position_of,
)
from graphkit.frontend.iteration import as_index, steps_of
from graphkit.frontend.joins import as_text, text_type, type_in
from graphkit.frontend.mixed import Mixed, any_of
from graphkit.frontend.splitting import split
from graphkit.ir import Scalar, Sym, UnsupportedError, VerificationError, emit
from graphkit.ops import containers as c

_STRINGS = str, bytes
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _alike(text: Sym, other: Any) -> Sym:
    if text_type(other) is not text.type:
        raise VerificationError.of(TypeError("the operands must both be str, or both bytes"))
    return as_text(other)


def _of_one_type(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that is staged for each type that its arguments may have."""
    return lambda frame, *args: split(lambda *plain: function(frame, *plain), *args)


method(_STRINGS, "__len__")(lambda frame, text: emit(c.Length(text)))


@method(_STRINGS, "__getitem__")
def _item(frame: Activation, text: Sym, key: Any) -> Sym:
    if not isinstance(key, slice):
        return emit(c.GetItem(text, position_of(key)))
    start, stop, step = bounds_of(key)
    return (
        emit(c.Substring(text, start, stop))
        if step == 1
        else call("stepped", text, start, stop, step)
    )


def _comparison(name: str) -> Callable[..., Any]:
    def compare(frame: Activation, text: Sym, other: Any) -> Any:
        if name in ("eq", "ne") and text_type(other) is not text.type:
            return name == "ne"
        return emit(c.CompareTexts(_RELATIONS[name], text, _alike(text, other)))  # type: ignore[arg-type]

    return _of_one_type(compare)


for _name in _RELATIONS:
    method(_STRINGS, f"__{_name}__")(_comparison(_name))
method(bytes, "__add__")(lambda frame, text, other: call("concatenated", text, _alike(text, other)))
method(bytes, "__radd__")(
    lambda frame, text, other: call("concatenated", _alike(text, other), text)
)


@method(_STRINGS, "__contains__")
def _contains(frame: Activation, text: Sym, part: Any) -> Any:
    if isinstance(text.type, c.Bytes) and (
        isinstance(type_in(part), Scalar) or isinstance(part, Mixed)
    ):
        return frame.call(
            any, steps_of(text).mapped(lambda byte: frame.call(operator.eq, byte, part))
        )
    return split(lambda one: call("has_part", text, _alike(text, one)), part)


def _searching(name: str) -> Callable[..., Any]:
    def search(frame: Activation, text: Sym, part: Any, start: Any = None, stop: Any = None) -> Sym:
        bounds = (
            0 if start is None else as_index(start),
            sys.maxsize if stop is None else as_index(stop),
        )
        return call(name, text, _alike(text, part), *bounds)

    return _of_one_type(search)


for _name in "find", "rfind":
    method(_STRINGS, _name)(_searching(_name))
method(_STRINGS, "count")(
    _of_one_type(lambda frame, text, part: call("count", text, _alike(text, part)))
)


def _at_an_end(name: str) -> Callable[..., Any]:
    def test(frame: Activation, text: Sym, parts: Any) -> Any:
        return any_of(
            call(name, text, _alike(text, x))
            for x in (parts if isinstance(parts, tuple) else [parts])
        )

    return _of_one_type(test)


def _with_texts(name: str) -> Callable[..., Any]:
    """A method whose arguments are strings, or are left out."""

    def run(frame: Activation, text: Sym, *others: Any) -> Any:
        given = [x for x in others if x is not None]
        if not all(map(text_type, given)):
            raise UnsupportedError(
                f".{name} can be compiled only with strings", "Leave the rest out."
            )
        result = call(name, text, *map(as_text, given))
        return (
            new_list(result, Contents.of_type(text.type))
            if isinstance(result.type, c.ListType)
            else result
        )

    return run


for _name in "startswith", "endswith":
    method(_STRINGS, _name)(_at_an_end(_name))
for _name in (
    *("isdigit", "isupper", "islower", "isalpha", "isalnum", "isspace", "upper", "lower"),
    *("strip", "lstrip", "rstrip", "replace", "split", "splitlines"),
):
    method(_STRINGS, _name)(_with_texts(_name))
method(str, "encode")(_with_texts("encode"))
method(bytes, "decode")(_with_texts("decode"))


@method(_STRINGS, "join")
def _join(frame: Activation, separator: Sym, parts: Any) -> Sym:
    items = as_container(parts) if isinstance(parts, list | Container) else collected(frame, parts)
    return call("join", separator, items)
