"""Which containers, strings and alternatives native code can hold, and as what."""

from __future__ import annotations

import functools
from typing import Any

from graphkit import Array, Scalar, Sym, TupleType, Type, c128, f64, i64, u32
from graphkit.kit import parts_of_type, types_within
from graphkit.ops import containers as c

CODES = Array(u32.dtype, (None,))
"""A string is a view of an array of code points, and so are bytes."""
_WIDEST_ROW = 62


def is_machine_type(type: Type) -> bool:
    """Whether it is made of numbers and arrays that C has types for."""
    if isinstance(type, TupleType):
        return all(map(is_machine_type, type.items))
    is_numeric = isinstance(type, Scalar | Array) and type.dtype.isnative
    return is_numeric and type.dtype.char not in "egFG"  # type: ignore[attr-defined]


@functools.cache
def is_native_type(type: Type) -> bool:
    """Whether native code holds its values itself, and does not leave them in Python."""
    if isinstance(type, c.Text | c.Bytes | c.Nothing) or is_machine_type(type):
        return True
    if not isinstance(type, TupleType | c.NamedTupleType | c.Either | c.Collection):
        return False
    parts = parts_of_type(type)
    if isinstance(type, c.DictType | c.SetType) and key_form(parts[0]) is None:
        return False
    return all(map(is_native_type, parts)) and sum(map(width_of, parts)) <= _WIDEST_ROW


def is_converted(type: Type) -> bool:
    """Whether its values are copied when they pass between Python and native code."""
    copied = c.Text | c.Bytes | c.Collection
    return is_native_type(type) and any(isinstance(x, copied) for x in types_within(type))


def shared_part(option: Type) -> Type:
    """The options of an `Either` that are integers share a part, and so do floats."""
    if not isinstance(option, Scalar):
        return option
    return {"f": f64, "c": c128}.get(option.kind, i64)


def parts_held(type: Type) -> tuple[Type, ...] | None:
    """What a value is made of natively, or None if it is whole. An `Either` has a tag first."""
    if isinstance(type, c.Either):
        return (i64, *dict.fromkeys(map(shared_part, type.options)))
    return (
        parts_of_type(type) if isinstance(type, TupleType | c.NamedTupleType | c.Nothing) else None
    )


def width_of(type: Type) -> int:
    """How many words of 8 bytes a value takes in a container."""
    if (parts := parts_held(type)) is not None:
        return sum(map(width_of, parts))
    if isinstance(type, Array):
        return 2 + 2 * len(type.shape)
    if isinstance(type, Scalar):
        return 1 + (type.kind == "c")
    return 3 if isinstance(type, c.Text | c.Bytes) else 1


def key_form(type: Type) -> Any:
    """Equal for types whose keys are equal just if their words are. None for other types."""
    if isinstance(type, c.Either):
        forms = set(map(key_form, type.options))
        return "none yet" if not forms else "signed" if forms == {"signed"} else None
    if isinstance(type, TupleType | c.NamedTupleType):
        forms = tuple(map(key_form, type.items))  # type: ignore[assignment]
        return None if None in forms else forms
    if isinstance(type, Scalar) and type.kind in "biu":
        return "unsigned" if type.dtype == "uint64" else "signed"
    return type if isinstance(type, c.Text | c.Bytes) else None


def is_native_op(sym: Sym) -> bool:
    """Whether an op of the containers, on native types, needs no loop form and no call back."""
    op = sym.op
    if isinstance(op, c.Routine | c.AppendColumns | c.ArrayOfItems | c.JoinItems):
        return False
    table = op.inputs[0].type if op.inputs else None
    if isinstance(op, c.Listed):
        return not (op.ordered and isinstance(table, c.SetType))
    is_lookup = isinstance(op, c.Contains | c.GetItem | c.PopItem)
    if is_lookup and isinstance(table, c.DictType | c.SetType):
        return bool(key_form(op.inputs[1].type) == key_form(parts_of_type(table)[0]))
    return True
