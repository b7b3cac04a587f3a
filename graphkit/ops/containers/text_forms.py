"""The methods of strings and bytes. Those that search or test have loop forms."""

from __future__ import annotations

import operator
from typing import Any

from graphkit.ir import index, loop_form, pybool, pyfloat
from graphkit.ir.types import Text
from graphkit.ops.containers.container_types import Bytes, ListType
from graphkit.ops.containers.routines import in_python_only, routine, same_type
from graphkit.ops.containers.sequence_forms import as_written

_ASCII = "".join(map(chr, range(128)))


@routine(chr, Text())
def character(code: int) -> Any:
    return _ASCII[code] if 0 <= code < 128 else as_written("character", code)


@routine("find", index)
def find(text: Any, part: Any, start: int, stop: int) -> int:
    size = len(text)
    start = max(start + size, 0) if start < 0 else start
    stop = max(stop + size, 0) if stop < 0 else min(stop, size)
    for at in range(start, stop - len(part) + 1):
        if text[at : at + len(part)] == part:
            return at
    return -1


@routine(operator.contains, pybool)
def has_part(text: Any, part: Any) -> bool:
    return bool(text.find(part) >= 0)


@routine("count", index)
def count(text: Any, part: Any) -> int:
    found = at = 0
    while at + len(part) <= len(text):
        is_here = text[at : at + len(part)] == part
        found += is_here
        at += max(len(part), 1) if is_here else 1
    return found


@routine("startswith", pybool)
def startswith(text: Any, part: Any) -> Any:
    return text[: len(part)] == part


@routine("endswith", pybool)
def endswith(text: Any, part: Any) -> Any:
    return text[max(len(text) - len(part), 0) :] == part


@loop_form
def _code(text: Any) -> int:
    """That of one ASCII character, and -1 for any other text."""
    return ord(text) if len(text) == 1 and ord(text) < 128 else -1


@routine("isdigit", pybool)
def isdigit(text: Any) -> Any:
    return as_written("isdigit", text) if (code := _code(text)) < 0 else 48 <= code <= 57


@routine("isupper", pybool)
def isupper(text: Any) -> Any:
    return as_written("isupper", text) if (code := _code(text)) < 0 else 65 <= code <= 90


@routine("islower", pybool)
def islower(text: Any) -> Any:
    return as_written("islower", text) if (code := _code(text)) < 0 else 97 <= code <= 122


@routine("isalpha", pybool)
def isalpha(text: Any) -> Any:
    return as_written("isalpha", text) if (code := _code(text)) < 0 else 97 <= code | 32 <= 122


@routine("isspace", pybool)
def isspace(text: Any) -> Any:
    code = _code(text)
    if code <= 32 and code != 32 and not 9 <= code <= 13:
        return as_written("isspace", text)
    return code <= 32


@routine(int, index)
def parse_int(text: Any) -> Any:
    return code - 48 if 48 <= (code := _code(text)) <= 57 else as_written("parse_int", text)


@routine("upper", same_type)
def upper(text: Any) -> Any:
    if isinstance(text, bytes) or (code := _code(text)) < 0:
        return as_written("upper", text)
    return _ASCII[code - 32 * (97 <= code <= 122)]


@routine("lower", same_type)
def lower(text: Any) -> Any:
    if isinstance(text, bytes) or (code := _code(text)) < 0:
        return as_written("lower", text)
    return _ASCII[code + 32 * (65 <= code <= 90)]


for _name in "strip", "lstrip", "rstrip", "replace", "join":
    in_python_only(_name, _name, same_type)
in_python_only("isalnum", "isalnum", pybool)
in_python_only("rfind", "rfind", index)
in_python_only("split", "split", lambda text, *others: ListType(text))
in_python_only("splitlines", "splitlines", ListType)
in_python_only("encode", "encode", Bytes())
in_python_only("decode", "decode", Text())
in_python_only("concatenated", operator.add, same_type)
in_python_only("stepped", lambda text, start, stop, step: text[start:stop:step], same_type)
in_python_only("parse_float", float, pyfloat)
