"""`gk.function`, and how `trace` records a call of one."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from graphkit.ir import Array, Block, Location, Sym, Type, UnsupportedError, as_sym, emit, unpack
from graphkit.ir.builder import Builder
from graphkit.ir.conversions import convert
from graphkit.ir.hints import signature_of
from graphkit.ir.op import INPUT
from graphkit.ir.subprograms import Invoke, Prototype, prototype_of
from graphkit.ir.symbol import active_builder
from graphkit.ir.tracing import split_results
from graphkit.ir.trees import exact_key, leaves, map_tree
from graphkit.ir.types import join, refines
from graphkit.ops.control import UnknownResultError

P = ParamSpec("P")
R = TypeVar("R")

MAX_VARIANTS = 8
"""How many sets of argument types may be in the making at once, for one function."""


class KeptFunction(Generic[P, R]):
    """What `function` returns."""

    is_graphkit_function = True
    __wrapped__: Callable[P, R]

    def __init__(self, wrapped: Callable[P, R]) -> None:
        if not isinstance(wrapped, types.FunctionType):
            raise TypeError(f"function takes a Python function, not {type(wrapped).__name__}")
        functools.update_wrapper(self, wrapped)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        builder = active_builder.get()
        if builder is None or builder.sketch is not None:
            return self.__wrapped__(*args, **kwargs)
        return _traced_call(builder, self.__wrapped__, args, kwargs)  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__wrapped__.__qualname__


def function(wrapped: Callable[P, R]) -> KeptFunction[P, R]:
    """Keep a helper as a function of the program, where it would be inlined.

    There is one for each set of argument types. Outside a program it is called as it is.
    """
    return KeptFunction(wrapped)


def _declare(builder: Builder, wrapped: Any, type: Prototype) -> Sym:
    code = wrapped.__code__
    return builder.declare(
        code.co_name.strip("<>"), type, Location(code.co_filename, code.co_firstlineno)
    )


def invoke(callee: Sym, args: Sequence[Sym]) -> tuple[Sym, ...]:
    """Emit a call, and give its results."""
    call = emit(Invoke(callee, args))
    return (call,) if len(prototype_of(callee).results) == 1 else unpack(call)


def is_closed(builder: Builder, callee: Sym) -> bool:
    """Whether a body, and those that it calls, use only what any block of the program can."""
    pending, seen = [callee], {callee}
    while pending:
        if (body := builder.definitions.get(pending.pop())) is None:
            return False
        for sym in set(body.captured) - seen:
            if isinstance(sym.type, Prototype):
                seen.add(sym)
                pending.append(sym)
            elif sym.op is not INPUT or sym.scope is not callee.scope:
                return False
    return True


@dataclass
class _Variant:
    """A function for some argument types. It has no symbol until its results have types."""

    wrapped: Any
    inputs: tuple[Type, ...]
    sym: Sym | None = None
    returns: Any = None
    is_open: bool = True
    is_recursive: bool = False


def _is_value(leaf: Any) -> bool:
    return isinstance(leaf, Sym | np.ndarray)


def _traced_call(builder: Builder, wrapped: Any, args: Any, kwargs: Any) -> Any:
    bound = signature_of(wrapped).bind(*args, **kwargs)
    opened = [x for x in builder.instances.values() if x.wrapped is wrapped and x.is_open]

    def lifted(leaf: Any) -> Any:  # A recursion on a Python number would never repeat itself.
        is_number = bool(opened) and type(leaf) in (int, float)
        return as_sym(leaf) if _is_value(leaf) or is_number else leaf

    given = map_tree(lifted, dict(bound.arguments))
    values = [x for x in leaves(given) if isinstance(x, Sym)]
    inputs = tuple(_general(x.type) if opened else x.type for x in values)
    outline = exact_key(map_tree(lambda x: Sym if isinstance(x, Sym) else x, given))
    key = wrapped, outline, _surroundings(wrapped)
    fitting = (
        x
        for known, x in builder.instances.items()
        if known[:3] == key and (x.is_open or x.inputs == inputs)
        if all(refines(value.type, type) for value, type in zip(values, x.inputs))
    )
    if (variant := next(fitting, None)) is None:
        if len(opened) == MAX_VARIANTS:
            problem = f"{wrapped.__name__} calls itself with ever new kinds of arguments"
            raise UnsupportedError(problem, "Pass numbers and arrays of fixed types.")
        variant = builder.instances[(*key, inputs)] = _Variant(wrapped, inputs)
        try:
            _define(builder, variant, bound, given)
        finally:
            if variant.is_open or variant.sym is None or not is_closed(builder, variant.sym):
                del builder.instances[(*key, inputs)]
    variant.is_recursive |= variant.is_open
    if variant.sym is None:
        raise UnknownResultError(variant)
    results = iter(invoke(variant.sym, values))
    return map_tree(lambda x: next(results) if x is ... else x, variant.returns)


def _general(type: Type) -> Type:
    return Array(type.dtype, (None,) * len(type.shape)) if isinstance(type, Array) else type


def _surroundings(wrapped: Any) -> Any:
    """The closure variables and globals that it names, which may change between two calls."""
    named = [wrapped.__globals__.get(name) for name in wrapped.__code__.co_names]
    return exact_key([*named, *(cell.cell_contents for cell in wrapped.__closure__ or ())])


def _define(builder: Builder, variant: _Variant, bound: Any, given: dict[str, Any]) -> None:
    """Trace the body, again for as long as that changes what its own calls of itself give."""
    for _ in range(MAX_VARIANTS):
        try:
            body, returns = _body(builder, variant, bound, given)
        except UnknownResultError as unknown:  # No path avoids the call: it may return nothing.
            if unknown.args[0] is not variant:
                raise
            variant.sym = _declare(builder, variant.wrapped, Prototype(variant.inputs, ()))
            continue
        found = tuple(x.type for x in body.results)
        before = prototype_of(variant.sym).results if variant.sym is not None else None
        if before is not None and exact_key(returns) == exact_key(variant.returns):
            found = tuple(join(a, b) or b for a, b in zip(before, found))
        if found != before:
            variant.sym = _declare(builder, variant.wrapped, Prototype(variant.inputs, found))
        variant.returns = returns
        if found == before or not variant.is_recursive:
            assert variant.sym is not None
            converted = functools.partial(_converted, body.results, found)
            builder.definitions[variant.sym] = builder.extend(body, converted)
            variant.is_open = False
            return
    problem = f"the result of {variant.wrapped.__name__} has another type at every depth"
    raise UnsupportedError(problem, "Give it one dtype, rank and structure.")


def _converted(results: Sequence[Sym], types: Sequence[Type]) -> list[Sym]:
    return list(map(convert, results, types))


def _body(builder: Builder, variant: _Variant, bound: Any, given: Any) -> tuple[Block, Any]:
    returns = None

    def build() -> tuple[list[Sym], list[Sym]]:
        nonlocal returns
        inputs: list[Sym] = []

        def parameter(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, Sym):
                return leaf
            inputs.append(builder.input(variant.inputs[len(inputs)], name))
            return inputs[-1]

        for name, tree in given.items():
            bound.arguments[name] = map_tree(functools.partial(parameter, name), tree)
        results, returns = split_results(variant.wrapped(*bound.args, **bound.kwargs))
        return inputs, results

    return builder.block(build), returns
