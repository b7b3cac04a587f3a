"""What an `@name` in a text may stand for.

Only classes that hold data, compiled ufuncs and a fixed table of pure functions can be named, and
only if they are loaded already. The search reads dictionaries: it never calls `getattr` with a name
from the text, which a module may answer by importing.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphkit.ir import registry
from graphkit.ir.records import is_inert, is_record
from graphkit.ops.library import declarations
from graphkit.ops.scalars import MATH_TYPES

_OPERATORS = "add sub mul truediv floordiv mod neg pos abs invert and_ or_ xor eq ne lt le gt ge"


@functools.cache
def _fixed() -> dict[str, Any]:
    table: list[Any] = [bool, int, float, complex, str, abs, min, max]
    table += [getattr(operator, name) for name in _OPERATORS.split()]
    table += [getattr(math, name) for name in MATH_TYPES]
    table += [np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + "efdgFDG"]
    return {registry.qualified(definition): definition for definition in table}


def resolve(name: str) -> Any:
    """The thing that `@name` stands for, or None."""
    name = name if "." in name else f"builtins.{name}"
    owner, _, last = name.rpartition(".")
    found = registry.loaded(owner).get(last)
    if name in _fixed():
        return _fixed()[name]
    if name.startswith("numpy.") and name.removeprefix("numpy.") in declarations.PURE:
        return found
    if type(found) is np.ufunc:
        # One that has only an object loop, from `np.frompyfunc`, wraps any Python function.
        return found if any("O" not in loop for loop in found.types) else None
    if (members := _class_named(owner, enum.Enum)) is not None:
        return members.__members__.get(last)
    cls = _class_named(name, BaseException) or _class_named(name, tuple)
    if cls is not None:
        return cls if issubclass(cls, BaseException) or hasattr(cls, "_make") else None
    cls = _class_named(name, object)
    return cls if cls is not None and is_record(cls) and is_inert(cls) else None


def _class_named(name: str, base: type) -> Any:
    """The subclass of `base` that its module holds under this name, or else the newest."""
    module, _, last = name.rpartition(".")
    found = registry.loaded(module).get(last)
    if issubclass(type(found), type) and issubclass(found, base):  # type: ignore[arg-type]
        return found
    named = (cls for cls in _subclasses(base) if _name_of(cls) == last)
    matches = [cls for cls in named if registry.qualified(cls) == name]
    return matches[-1] if matches else None


_name_of = vars(type)["__name__"].__get__  # A metaclass could answer `cls.__name__` with code.


def _subclasses(base: type) -> Iterator[type]:
    direct: list[type] = type.__subclasses__(base)
    for cls in direct:
        yield cls
        yield from _subclasses(cls)
