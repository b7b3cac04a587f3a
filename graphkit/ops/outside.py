"""Ops that reach outside the program: text, printing and opaque functions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from graphkit.ir import (
    Op,
    Operand,
    Sym,
    TupleType,
    Type,
    UnsupportedError,
    emit,
    mixed,
    operand,
    unit,
    unpack,
)
from graphkit.ir.implementations import F
from graphkit.ir.symbol import active_builder
from graphkit.ir.trees import leaves
from graphkit.ir.types import PythonObject, Text
from graphkit.ops.calls import Invocation

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda x: x, "s": str, "r": repr, "a": ascii}


def primitive(function: F) -> F:
    """Mark a function that emits ops: staging calls it on symbols and does not read its source."""
    function.is_graphkit_primitive = True  # type: ignore[attr-defined]
    return function


class Format(Op):
    """An f-string. Each part is a string, or a value, a conversion letter and a format spec.

    The conversion "%" stands for `spec % value`.
    """

    parts: tuple[Any, ...] = mixed()
    result = Text()

    def evaluate(self, parts: tuple[Any, ...]) -> str:
        return "".join(part if isinstance(part, str) else _field(*part) for part in parts)


def _field(value: Any, conversion: str, spec: str) -> str:
    return spec % value if conversion == "%" else format(_CONVERSIONS[conversion](value), spec)


class Print(Op):
    """`print`, to standard output."""

    values: tuple[Any, ...] = mixed()
    sep: str | None = " "
    end: str | None = "\n"
    flush: bool = False
    result = unit
    observable = True

    def evaluate(self, values: tuple[Any, ...]) -> None:
        print(*values, sep=self.sep, end=self.end, flush=self.flush)


class Opaque(Invocation):
    """Any Python function. It may write to its arguments, and runs in program order."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = mixed(writes=True, aliased=True)
    kwargs: dict[str, Any] = mixed(writes=True, aliased=True)
    type: Type
    observable = True

    def verify(self) -> None:
        """Any arguments will do: all of them count as written."""

    def evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(self.function, "__name__", "the function")
        before = [*map(id, leaves((args, kwargs)))]
        result = self.function(*args, **kwargs)
        if before != [*map(id, leaves((args, kwargs)))]:  # It changed a copy, to no effect.
            raise UnsupportedError(
                f"{name} changed a list or dict that a kernel passed to it",
                "Pass an array, or let the function find the list by itself.",
            )
        return self.checked(name, result)


class StoreOutside(Op):
    """Assign to an attribute of an object that the caller has, or to an item of it."""

    owner: Operand = operand(PythonObject)
    place: Any
    value: Any = mixed(writes=True, aliased=True)
    is_attribute: bool
    result = unit
    observable = True

    def evaluate(self, owner: Any, value: Any) -> None:
        (setattr if self.is_attribute else operator.setitem)(owner, self.place, value)


class OpaqueFunction:
    """What `opaque` returns."""

    is_graphkit_primitive = True

    def __init__(self, function: Callable[..., Any], result: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.result = function, result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_builder.get() is None:
            return self.function(*args, **kwargs)
        result = self.result
        if callable(result):
            result = result(*(arg.type if isinstance(arg, Sym) else arg for arg in args))
        if isinstance(result, tuple):
            return unpack(emit(Opaque(self.function, args, kwargs, TupleType(result))))
        sym = emit(Opaque(self.function, args, kwargs, unit if result is None else result))
        return None if result is None else sym


def opaque(function: Any = None, result: Any = None) -> Any:
    """Let a kernel call a Python function that cannot be compiled.

    `result` is the type that it returns: a type, a tuple of types, None for nothing, or a function
    of the arguments' types. Use it as `opaque(f, gk.f64)` or as `@opaque(result=gk.f64)`.
    """
    if function is None or isinstance(function, Type | tuple):
        return lambda decorated: OpaqueFunction(decorated, result or function)
    return OpaqueFunction(function, result)
