"""The text of a program, which is also what `graphkit.text` parses."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from graphkit.ir import registry
from graphkit.ir.blocks import Block
from graphkit.ir.fields import REQUIRED
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key
from graphkit.ir.types import Numeric, TupleType, Type, dtype_name, type_of

if TYPE_CHECKING:
    from graphkit.ir.program import Program

_PLAIN_NAME = re.compile(r"\w+")


def format_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name)


def format_value(value: Any) -> str:
    """A symbol, a type, or the value of a parameter."""
    if isinstance(value, Sym):
        return f"%{format_name(value.name or str(value.id))}"
    if isinstance(value, TupleType):
        return format_value(value.items)
    if isinstance(value, Type):
        if isinstance(value, Numeric):
            return repr(value)
        return f"{registry.name_of(type(value))}({_listed(value.parameters)})"
    if isinstance(value, np.ndarray):
        return f"array({type_of(value)}, [{', '.join(map(_element, value.flat))}])"
    if isinstance(value, np.generic):
        return f"{dtype_name(value.dtype)}({_element(value)})"
    if isinstance(value, np.dtype):
        return f"dtype({dtype_name(value)})"
    if isinstance(value, enum.Enum):
        return f"@{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if isinstance(value, tuple):
        return f"({_listed(value)}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{_listed(value)}]"
    if isinstance(value, dict):
        pairs = (f"{format_value(key)}: {format_value(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, slice):
        return f"slice({_listed((value.start, value.stop, value.step))})"
    if callable(value) and hasattr(value, "__name__"):
        module = getattr(value, "__module__", None) or "numpy"
        return f"@{value.__name__}" if module == "builtins" else f"@{module}.{value.__name__}"
    return "..." if value is ... else repr(value)


def _listed(values: Any) -> str:
    return ", ".join(map(format_value, values))


def _element(value: Any) -> str:
    if value.dtype.kind == "c":
        return f"complex({value.real!s}, {value.imag!s})"
    return str(value)


def format_statement(sym: Sym) -> str:
    """One line: the statement without its blocks."""
    op = sym.op
    parts = []
    for field in op.fields:
        value = getattr(op, field.name)
        if field.kind == "block":
            continue
        if field.default is REQUIRED:
            parts.append(format_value(value))
        elif exact_key(value) != exact_key(field.default):
            parts.append(f"{field.name}={format_value(value)}")
    call = f"{registry.name_of(type(op))}({', '.join(parts)})"
    return f"{format_value(sym)} = {call} : {format_value(sym.type)}"


def _declare(sym: Sym) -> str:
    return f"{format_value(sym)}: {format_value(sym.type)}"


def block_lines(block: Block, indent: str, exit: str = "yield") -> Iterator[tuple[Sym | None, str]]:
    """Each line of a block's text, with the symbol that it defines."""
    for sym, op in block:
        yield sym, indent + format_statement(sym)
        for field in op.fields if op.blocks else ():
            if field.kind == "block":
                inner = getattr(op, field.name)
                yield None, f"{indent}  {field.name}({', '.join(map(_declare, inner.inputs))}) {{"
                yield from block_lines(inner, indent + "    ")
                yield None, f"{indent}  }}"
    if block.results:
        yield None, f"{indent}{exit} {_listed(block.results)}"


def program_lines(program: Program) -> Iterator[tuple[Sym | None, str]]:
    inputs = (
        _declare(sym) + (f" = {format_value(program.hidden[sym])}" if sym in program.hidden else "")
        for sym in program.inputs
    )
    header = f"program {format_name(program.name)}({', '.join(inputs)})"
    if program.overlaps:
        header += f" overlaps {format_value(list(program.overlaps))}"
    if program.returns is not None:
        header += f" returns {format_value(program.returns)}"
    yield None, header + " {"
    yield from block_lines(program.body, "  ", "return")
    yield None, "}"


def format_program(program: Program) -> str:
    return "\n".join(line for _, line in program_lines(program))


def window(program: Program, sym: Sym, radius: int = 3) -> str:
    """The lines around one statement, with an arrow at it and its source line."""
    lines = list(program_lines(program))
    at = next((number for number, (defined, _) in enumerate(lines) if defined is sym), 0)
    shown = [
        f"{'>' if number == at else ' '} {lines[number][1][:200]}"
        for number in range(max(at - radius, 0), min(at + radius + 1, len(lines)))
    ]
    if sym.location is not None:
        shown.append(f"  from {sym.location}    {sym.location.text}")
    return "\n".join(shown)
