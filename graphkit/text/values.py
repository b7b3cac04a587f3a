"""Reading symbols, types and the values of parameters."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graphkit.ir import Metadata, Sym, TupleType, Type, registry
from graphkit.ir.records import field_names, is_inert, is_record, may_hold, restore
from graphkit.text.numbers import SCALARS, Numbers
from graphkit.text.references import resolve

T = TypeVar("T")
# The C back end defines these, and is not loaded until it is needed.
_C_OPS = {"Assume", "Fallback", "IsRowMajor", "Native", "Pick"}

MAX_DEPTH = 32
MAX_KEYS = 4096  # Keys can be chosen to collide, which makes a dict quadratic.

_WORDS = {"None": None, "True": True, "False": False, "...": ...}
# With the length of each one's buffer.
_BIT_GENERATORS = {"PCG64": 0, "PCG64DXSM": 0, "SFC64": 0, "MT19937": 624, "Philox": 4}


class Values(Numbers):
    def __init__(self, text: str, file: str | None = None) -> None:
        super().__init__(text, file)
        self.visible: dict[str, Sym] = {}
        self.closed: set[str] = set()
        """The names that were defined in blocks that have ended."""
        self._symbols_allowed = False
        self._depth = 0
        self._known: dict[Any, Any] = {}

    def symbol(self) -> Sym:
        token = self.tokens[self.at]
        sym = self.visible.get(token[1:]) if token[:1] == "%" and token[1:2] != '"' else None
        if sym is not None:
            self.at += 1
            return sym
        name = self.name("a symbol such as %x", "%")
        if name not in self.visible:
            why = "its block has ended" if name in self.closed else "it is not defined above"
            self.fail(f"{token[:80]} cannot be used here: {why}", self.at - 1)
        return self.visible[name]

    def type(self) -> Type:
        """A type, where parentheses mean a tuple type."""
        tokens, start = self.tokens, self.at
        element = SCALARS.get(tokens[start])
        if element is None:
            return self._nested(self._other_type)
        self.at += 1
        if tokens[start + 1] != "[":
            return element
        try:
            end = tokens.index("]", start) + 1
        except ValueError:
            return self.array_type(element)
        spelling = tuple(tokens[start:end])
        if spelling not in self._known:
            self._known[spelling] = self.array_type(element)
        self.at = end
        return self._known[spelling]  # type: ignore[no-any-return]

    def _other_type(self) -> Type:
        if self.accept("tuple") or self.peek() == "(":
            self.expect("(")
            return TupleType(tuple([self.type() for _ in self.until(")")]))
        cls = self.class_named(Type, "a type")
        self.expect("(")
        parameters = self._without_symbols(lambda: self._items(")"))
        return cls(*parameters)  # type: ignore[no-any-return]

    def class_named(self, base: Any, description: str) -> Any:
        """The op or type class that the next token names."""
        start = self.at
        name = self.name(description)
        if name.rpartition(".")[2] in _C_OPS and not registry.candidates(name):
            importlib.import_module("graphkit.backends.c")
        elif name.startswith("onnx.") and not registry.candidates(name):
            importlib.import_module("graphkit.onnx")
        elif base is Metadata:
            importlib.import_module("graphkit.transformers")
        found = [cls for cls in registry.candidates(name) if issubclass(cls, base)]
        if len(found) > 1:
            self.fail(f"{name} may be {' or '.join(map(registry.qualified, found))}", start)
        if not found:
            known = [n for n in registry.names() if issubclass(registry.candidates(n)[0], base)]
            close = difflib.get_close_matches(name[:40], known + [*SCALARS] * (base is Type), 1)
            hint = f"did you mean {close[0]}? If not, " if close else ""
            self.fail(
                f"expected {description}, found {name[:80]!r}; {hint}"
                "import the module that defines it first",
                start,
            )
        return found[0]

    def value(self, symbols: bool = False) -> Any:
        """A static value or, with `symbols`, one that may hold symbols."""
        self._symbols_allowed = symbols
        return self._value()

    def _without_symbols(self, read: Callable[[], T]) -> T:
        allowed, self._symbols_allowed = self._symbols_allowed, False
        value = read()
        self._symbols_allowed = allowed
        return value

    def _value(self) -> Any:
        token = self.tokens[self.at]
        first = token[:1]
        if first == "%":
            return self.symbol() if self._symbols_allowed else self.expected("a static value")
        if token in _WORDS:
            self.at += 1
            return _WORDS[token]
        called = self.tokens[self.at + 1] == "("
        if token in SCALARS:
            if not called:
                return self.type()
            self.at += 1
            return self.scalar(SCALARS[token])
        if token in _COMPOUNDS:
            return self._nested(self._compound)
        if first == "@":
            return self._nested(self._reference)
        if called and (first.isalpha() or first in '"_'):
            return self.type()
        return self.string() if first == '"' else self.number("a value")

    def _nested(self, read: Callable[[], T]) -> T:
        """Read something that is built from parts, which its constructor may not accept."""
        start = self.at
        if self._depth == MAX_DEPTH:
            self.fail(f"values and types are nested more than the limit of {MAX_DEPTH} deep")
        self._depth += 1
        try:
            return read()
        except Exception as error:
            self.invalid(error, start, f"this {self.tokens[start][:40]} is not valid: ")
        finally:
            self._depth -= 1

    def _items(self, closer: str) -> list[Any]:
        return [self._value() for _ in self.until(closer)]

    def _compound(self) -> Any:
        read = _COMPOUNDS[self.peek()]
        self.at += 1
        return read(self)

    def _arguments(self, symbols: bool = False) -> list[Any]:
        self.expect("(")
        return self._items(")") if symbols else self._without_symbols(lambda: self._items(")"))

    def _dict(self) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for _ in self.until("}"):
            start, key = self.at, self._without_symbols(self._value)
            if key in found:
                self.expected("a key that the dict does not have yet", start)
            self.expect(":")
            found[key] = self._value()
            _limited(found)
        return found

    def _reference(self) -> Any:
        start = self.at
        name = self.name("a name after '@'", "@")
        if name not in self._known:
            self._known[name] = resolve(name)
        found = self._known[name]
        if found is None:
            self.fail(
                f"@{name[:80]} is not a ufunc, exception class, enum member, named tuple, frozen "
                "dataclass or listed pure function that is loaded already; "
                "reading a program imports nothing",
                start,
            )
        if not isinstance(found, type) or self.peek() != "(":
            return found
        if not issubclass(found, tuple):
            return self.record(found) if is_record(found) else found
        items, count = self._arguments(symbols=True), len(found._fields)  # type: ignore[attr-defined]
        if len(items) != count:
            self.fail(f"expected {count} items for @{name}, found {len(items)}", start)
        return tuple.__new__(found, items)  # Its own constructor could do anything.

    def record(self, cls: Any) -> Any:
        """The fields of a dataclass, by position or by name, or any object's attributes by name."""
        start, names, found = self.at - 1, field_names(cls), {}
        if not is_inert(cls):
            self.fail(f"making a {cls.__name__} would run its code, so it has no text form", start)
        positional = iter(names or ())
        self.expect("(")
        for _ in self.until(")"):
            at, is_named = self.at, self.tokens[self.at + 1] == "="
            name = self.name("a field's name") if is_named else next(positional, None)
            if name is None or name in found or not may_hold(cls, name):
                rest = [f"{x}=" for x in names or ["a field's name and "] if x not in found]
                self.expected(" or ".join([*rest, "')'"]) + f" for {cls.__name__}", at)
            self.at += is_named
            found[name] = self._without_symbols(self._value)
        for field in dataclasses.fields(cls) if names else ():
            if found.setdefault(field.name, field.default) is dataclasses.MISSING:
                self.expected(
                    f"a value for the field {field.name!r} of {cls.__name__}", self.at - 1
                )
        return restore(cls, found)

    def annotations(self) -> list[Metadata]:
        """Any number of `with Kind(...)`."""
        found = []
        while self.accept("with"):
            kind = self.class_named(Metadata, "a kind of metadata")
            found.append(self._nested(functools.partial(self.record, kind)))
        return found

    def _object(self) -> Any:
        self.fail("this stands for a Python object that has no text form", self.at - 1)


def _limited(keys: Any) -> Any:
    if len(keys) > MAX_KEYS:
        raise ValueError(f"a dict or a set has more keys than the limit of {MAX_KEYS}")
    return keys


def _bytes(text: str) -> bytes:
    return str.encode(text, "latin-1")


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    if name not in _BIT_GENERATORS:
        raise ValueError(f"expected the state of one of {', '.join(_BIT_GENERATORS)}")
    # NumPy uses these to index its buffers, unchecked.
    for position in state["state"].get("pos", 0), state.get("buffer_pos", 0):
        if not 0 <= position <= _BIT_GENERATORS[name]:
            raise ValueError(f"position {position} is outside the buffer of {name}")
    bits = getattr(np.random, name)(0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> Any:
    stream = np.random.RandomState(_bit_generator(state))
    stream.set_state(state)  # It may hold the second normal of a pair.
    return stream


# How to read the rest of a value, by its first token.
_COMPOUNDS: dict[str, Callable[[Values], Any]] = {
    "(": lambda text: tuple(text._items(")")),
    "[": lambda text: text._items("]"),
    "{": Values._dict,
    "slice": lambda text: slice(*text._arguments(symbols=True)),
    "range": lambda text: range(*text._arguments()),
    "frozenset": lambda text: frozenset(_limited(text._arguments())),
    "bytes": lambda text: _bytes(*text._arguments()),
    "complex": lambda text: complex(*text.complex_parts()),
    "dtype": Values.dtype,
    "array": Values.array,
    "generator": lambda text: np.random.Generator(_bit_generator(*text._arguments())),
    "random_state": lambda text: _random_state(*text._arguments()),
    "object": Values._object,
}
