"""The names in generated source. Nothing that a user wrote reaches it except through here."""

from __future__ import annotations

import builtins
import copy
import keyword
import math
import re
import unicodedata
from typing import Any

import numpy as np

from graphkit.backends.numpy import runtime
from graphkit.ir import Location, Sym
from graphkit.ir.trees import exact_key


class Names:
    """Gives each symbol and each object a distinct, valid Python name."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"np": np, "math": math, "runtime": runtime}
        self._objects: dict[Any, str] = {}
        self._globals = {*self.namespace, *keyword.kwlist, *dir(builtins)}
        self._anywhere: set[str] = set()
        self._locals: set[str] = set()
        self._suffixes: dict[str, int] = {}
        self._global_suffixes: dict[str, int] = {}
        self._symbols: dict[Sym, str] = {}

    def for_function(self) -> Names:
        """Names for another function of the same module."""
        names = copy.copy(self)
        names._locals, names._suffixes, names._symbols = set(), {}, {}
        return names

    def fresh(self, hint: str, is_global: bool = False) -> str:
        stem = re.sub(r"\W", "_", unicodedata.normalize("NFKC", hint))
        name = stem = stem if stem.isidentifier() else "v" + re.sub(r"[^a-zA-Z0-9]", "_", stem)
        while name in self._globals or name in (self._anywhere if is_global else self._locals):
            suffixes = self._global_suffixes if is_global else self._suffixes
            suffixes[stem] = suffixes.get(stem, 1) + 1
            name = f"{stem}_{suffixes[stem]}"
        (self._globals if is_global else self._locals).add(name)
        self._anywhere.add(name)
        return name

    def declare(self, sym: Sym, hint: str) -> str:
        if sym not in self._symbols:
            self._symbols[sym] = self.fresh(hint)
        return self._symbols[sym]

    def share(self, sym: Sym, other: Sym) -> None:
        self._symbols[sym] = self[other]

    def __contains__(self, sym: Sym) -> bool:
        return sym in self._symbols

    def __getitem__(self, sym: Sym) -> str:
        return self.declare(sym, sym.name)

    def bind(self, value: Any, hint: str) -> str:
        """The name of a global that holds `value`."""
        key = exact_key(value) if isinstance(value, np.generic | np.dtype) else id(value)
        if key not in self._objects:
            self._objects[key] = self.fresh(hint, is_global=True)
            self.namespace[self._objects[key]] = value
        return self._objects[key]

    def literal(self, value: Any) -> str:
        """An expression for a static value that needs no parentheses around it."""
        kind = type(value)
        if value is None or kind in (bool, str):
            return ascii(value)
        if (kind is int and value.bit_length() < 256) or (kind is float and math.isfinite(value)):
            return f"({value!r})" if repr(value).startswith("-") else repr(value)
        if value is ...:
            return "..."
        if isinstance(value, np.generic):
            return self.bind(value, f"{value.dtype.name}_{value}".replace("-", "minus_"))
        if isinstance(value, np.dtype):
            return self.bind(value, value.name)
        name = getattr(value, "__name__", None)
        if isinstance(value, np.ufunc) and vars(np).get(value.__name__) is value:
            return f"np.{name}"
        if isinstance(value, type) and vars(builtins).get(value.__name__) is value:
            return str(name)
        return self.bind(value, name if isinstance(name, str) else "constant")


# What follows it on a generated line is shown in tracebacks, and left out of `kernel.source`.
TRACEBACK_ONLY = "\0"


def printable(text: str) -> str:
    """`text` as it can stand in a comment."""
    return "".join(char if char.isprintable() else " " for char in text).rstrip()


def comment(location: Location) -> str:
    return printable(f"{location}: {location.text}"[:160])
