"""Values as words of 8 bytes, which is how containers hold them, and how they cross to Python.

An integer is extended and a float widened. An array is its owner, its address, its sizes and its
strides, and a string the first three of those. A container is its owner.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from graphkit.backends.c.expressions import c_type
from graphkit.backends.c.ownership import ArrayPrinter, Foreign, Layout, Value
from graphkit.ir import Array, Scalar, Type
from graphkit.ops import containers as c
from graphkit.ops.containers.container_types import parts_of_type
from graphkit.transformers.native.storage import (
    is_machine_type,
    is_native_type,
    parts_held,
    width_of,
)


def is_in_words(type: Type) -> bool:
    """Whether it crosses to Python as words. Numbers and arrays have a quicker way."""
    return not is_machine_type(type) and is_native_type(type)


class RowLayout(NamedTuple):
    """As `gk_layout`. The last three have a bit for each word."""

    width: int
    is_table: bool
    owners: int
    hashed: int
    texts: int


@functools.cache
def row_layout(type: c.Collection) -> RowLayout:
    parts, is_table = parts_of_type(type), isinstance(type, c.DictType | c.SetType)
    owners = [False] * is_table + [x for part in parts for x in owner_words(part)]
    keys = key_words(parts[0], 1) if is_table else []
    hashed, texts = (sum(1 << at for at, is_text in keys if is_text is x) for x in (False, True))
    mask = sum(1 << at for at, is_owner in enumerate(owners) if is_owner)
    return RowLayout(max(len(owners), 1), is_table, mask, hashed, texts)


def owner_words(type: Type) -> list[bool]:
    """For each word of a value, whether it is an owner."""
    if (parts := parts_held(type)) is not None:
        return [x for part in parts for x in owner_words(part)]
    return [not isinstance(type, Scalar) and not at for at in range(width_of(type))]


def key_words(type: Type, start: int = 0) -> list[tuple[int, bool]]:
    """The words that tell keys apart, and for each whether it is the address of a string."""
    if isinstance(type, c.Either):
        return [(start + 1, False)] * bool(type.options)
    if isinstance(type, Scalar | c.Text | c.Bytes):
        return [(start, False) if isinstance(type, Scalar) else (start + 1, True)]
    found = []
    for part in parts_of_type(type):
        found += key_words(part, start)
        start += width_of(part)
    return found


class WordPrinter(ArrayPrinter):
    def words(self, type: Type, value: Any) -> list[tuple[str, str]]:
        """The member of a `gk_word`, and the C, for each word of a value."""
        if (parts := parts_held(type)) is not None:
            return [word for pair in zip(parts, value) for word in self.words(*pair)]
        if isinstance(type, Scalar):
            halves = [("f", f"__{part}__ {value}") for part in ("real", "imag")]
            return halves if type.kind == "c" else [("f" if type.kind == "f" else "i", value)]
        if isinstance(value, Foreign):
            return [("p", value.owner)]
        numbers = (*value.sizes, *(value.strides if isinstance(type, Array) else ()))
        return [("p", value.owner), ("p", f"(void *){value.pointer}"), *(("i", x) for x in numbers)]

    def from_words(
        self, type: Type, array: str, start: int, hint: str, holds: bool = True
    ) -> Value:
        """New variables with a value from an array of words or slots. `holds` counts it."""
        places = (f"{array}[{at}]" for at in range(start, start + width_of(type)))
        return self._from(type, places, hint, holds)

    def _from(self, type: Type, places: Iterator[str], hint: str, holds: bool) -> Value:
        if (parts := parts_held(type)) is not None:
            return [self._from(part, places, hint, holds) for part in parts]
        if isinstance(type, Scalar):
            first = f"{next(places)}.{'f' if type.kind in 'fc' else 'i'}"
            text = f"gk_complex({first}, {next(places)}.f)" if type.kind == "c" else first
            return self.declare(hint, c_type(type), text)
        owner = self.owner(f"gk_hold({next(places)}.p)" if holds else f"{next(places)}.p")
        if isinstance(type, c.Collection):
            return Foreign(owner)
        element = c_type(type) if isinstance(type, Array) else "u32"
        pointer = self.declare(hint, f"{element} *", f"{next(places)}.p")
        shape: Sequence[int | None] = type.shape if isinstance(type, Array) else [None]
        sizes = [(size, next(places)) for size in shape]
        known = tuple(
            self.declare("size", "i64", f"{x}.i") if n is None else str(n) for n, x in sizes
        )
        if not isinstance(type, Array):
            return Layout(pointer, known, ("1",), owner)
        strides = tuple(self.declare("stride", "i64", f"{next(places)}.i") for _ in shape)
        return Layout(pointer, known, strides, owner)

    def held_words(self, type: Type, value: Value) -> list[tuple[str, str]]:
        """`words`, for a place that is to count as a holder."""
        pairs = zip(self.words(type, value), owner_words(type))
        return [(field, f"gk_hold({x})" if is_owner else x) for (field, x), is_owner in pairs]
