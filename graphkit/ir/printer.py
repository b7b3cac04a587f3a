"""The text of a program, which is also what `graphkit.text` parses.

With `brief`, long constants are cut short: such text is for people, and does not parse.
"""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from graphkit.ir import registry
from graphkit.ir.blocks import Block
from graphkit.ir.brief import cut
from graphkit.ir.fields import REQUIRED
from graphkit.ir.records import fields_of, is_inert, is_record
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key
from graphkit.ir.types import (
    Array,
    GeneratorType,
    NDArray,
    RandomStateType,
    Scalar,
    TupleType,
    Type,
    dtype_name,
)

_WORD = re.compile(r"\w+")
_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)*")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_DECIMAL_BITS = 2048  # Python may refuse to convert a longer int to or from decimal.
_BRIEF_ELEMENTS = 16


def quote(text: str) -> str:
    """A string literal, in which only what cannot be seen is escaped."""
    escaped = (_ESCAPES.get(c) or (c if c.isprintable() else ascii(c)[1:-1]) for c in text)
    return f'"{"".join(escaped)}"'


def format_name(name: str) -> str:
    return name if _WORD.fullmatch(name) else quote(name)


def format_dotted(name: str) -> str:
    return name if _DOTTED.fullmatch(name) else quote(name)


def format_type(type: Type) -> str:
    """A type where nothing else could stand, so that a tuple needs no keyword."""
    if isinstance(type, TupleType):
        return f"({', '.join(map(format_type, type.items))}{',' * (len(type.items) == 1)})"
    return format_value(type)


def format_value(value: Any, brief: bool = False) -> str:
    """A symbol, a type, or the value of a parameter."""
    if isinstance(value, Sym):
        return f"%{format_name(value.name or str(value.id))}"
    kind = type(value)
    if kind is Scalar or kind is Array:
        return repr(value)
    if kind in (bool, int, float, complex):
        return _number(value)
    if kind is str:
        return quote(value)
    if kind is bytes:
        return f"bytes({quote(value.decode('latin-1'))})"
    if value is None or value is ...:
        return "None" if value is None else "..."
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        if isinstance(value, np.ndarray):
            return _array(value, brief)
        return f"{dtype_name(value.dtype)}({_number(value)})"
    if isinstance(value, np.dtype) and value.kind != "V":
        return f"dtype({dtype_name(value) if value.kind in 'biufc' else quote(value.str)})"
    text = _compound(value, brief) or _reference(value)
    return cut(text) if brief else text


def _listed(values: Iterable[Any], brief: bool = False) -> str:
    return ", ".join([format_value(value, brief) for value in values])


def _named(record: Any, brief: bool) -> str:
    fields = fields_of(record).items()
    return ", ".join(f"{format_name(name)}={format_value(x, brief)}" for name, x in fields)


def format_annotations(sym: Sym, brief: bool = False) -> str:
    """The metadata that is part of the text."""
    facts = (x for x in (sym.metadata or {}).values() if type(x).printed is True)
    texts = (f" with {format_dotted(registry.name_of(type(x)))}({_named(x, brief)})" for x in facts)
    return "".join(sorted(texts))


def _compound(value: Any, brief: bool) -> str | None:
    kind = type(value)
    if kind is tuple:
        return f"({_listed(value, brief)}{',' * (len(value) == 1)})"
    if kind is list:
        return f"[{_listed(value, brief)}]"
    if kind is dict:
        pairs = (f"{format_value(k)}: {format_value(x, brief)}" for k, x in value.items())
        return f"{{{', '.join(pairs)}}}"
    if kind is slice or kind is range:
        return f"{kind.__name__}({_listed((value.start, value.stop, value.step))})"
    if kind is frozenset:
        return f"frozenset({', '.join(sorted(map(format_value, value)))})"
    if kind is TupleType:
        return f"tuple({', '.join(map(format_type, value.items))})"
    if isinstance(value, Type):
        return f"{format_dotted(registry.name_of(kind))}({_listed(value.parameters, brief)})"
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return f"{_reference(kind)}({_listed(value, brief)})"
    if is_record(kind) and is_inert(kind) and not isinstance(value, enum.Enum):
        return f"{_reference(kind)}({_named(value, brief)})"
    if kind.__module__.startswith("numpy.random") and GeneratorType().accepts(value):
        return f"generator({format_value(value.bit_generator.state, brief)})"
    if kind.__module__.startswith("numpy.random") and RandomStateType().accepts(value):
        return f"random_state({format_value(value.get_state(legacy=False), brief)})"
    return None


def _reference(value: Any) -> str:
    """The name of something that is defined in Python, or failing that a description."""
    if isinstance(value, enum.Enum):
        name = f"{registry.qualified(type(value))}.{value.name}"
    elif isinstance(value, np.ufunc):
        name = registry.ufunc_name(value)
    elif callable(value) and hasattr(value, "__qualname__"):
        name = registry.qualified(value)
    else:
        return f"object({quote(repr(value))})"
    return f"@{format_dotted(name.removeprefix('builtins.'))}"


def _number(value: Any) -> str:
    """The shortest digits that read back as the same value, whatever NumPy's print options."""
    if isinstance(value, complex | np.complexfloating):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    if not isinstance(value, float | np.floating):
        return hex(value) if int(value).bit_length() > _DECIMAL_BITS else str(value)
    if value != value:
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    if isinstance(value, float):
        return float.__repr__(value)
    digits = np.format_float_scientific(value, trim="-")
    if value.itemsize > 8:
        return digits
    # The digits are read as a double first, and rounding twice can land on a neighbour.
    return repr(float(digits if type(value)(float(digits)) == value else value))


def _array(array: NDArray, brief: bool) -> str:
    """The elements in C order, and the axes from slowest to fastest if memory is not in that."""
    is_long = brief and array.size > _BRIEF_ELEMENTS
    elements = ", ".join(map(_number, array.flat[:_BRIEF_ELEMENTS] if is_long else array.flat))
    parts = [repr(Array(array.dtype, array.shape)), f"[{elements}{', ...' * is_long}]"]
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    if not array.flags.c_contiguous and order != sorted(order):
        parts.append(format_value(tuple(order)))
    return f"array({', '.join(parts)})"


def format_statement(sym: Sym, brief: bool = False) -> str:
    """One line: the statement without its blocks."""
    op = sym.op
    parts = []
    for field in op.fields:
        value = getattr(op, field.name)
        if field.kind == "block":
            continue
        if field.default is REQUIRED:
            parts.append(format_value(value, brief))
        elif exact_key(value) != exact_key(field.default):
            parts.append(f"{field.name}={format_value(value, brief)}")
    call = f"{format_dotted(registry.name_of(type(op)))}({', '.join(parts)})"
    return f"{format_value(sym)} = {call} : {format_type(sym.type)}{format_annotations(sym, brief)}"


def format_declaration(sym: Sym) -> str:
    return f"{format_value(sym)}: {format_type(sym.type)}{format_annotations(sym)}"


def block_lines(
    block: Block, indent: str, exit: str = "yield", brief: bool = False
) -> Iterator[tuple[Sym | None, str]]:
    """Each line of a block's text, with the symbol that it defines."""
    for sym, op in block:
        yield sym, indent + format_statement(sym, brief)
        for field in op.fields if op.blocks else ():
            if field.kind == "block":
                inner = getattr(op, field.name)
                inputs = ", ".join(map(format_declaration, inner.inputs))
                yield None, f"{indent}  {field.name}({inputs}) {{"
                yield from block_lines(inner, indent + "    ", brief=brief)
                yield None, f"{indent}  }}"
    if block.results:
        yield None, f"{indent}{exit} {_listed(block.results)}"
