"""Python's operators, subscripts and attributes, on any mix of known values and symbols."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import operator
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend.branches import negation, truth
from graphkit.frontend.frame import Frame, python
from graphkit.frontend.guards import NeedsValueError
from graphkit.frontend.iteration import Flat, Steps, as_index, items_of
from graphkit.frontend.joins import is_number
from graphkit.frontend.outside import External, is_library
from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    UnsupportedError,
    VerificationError,
    as_sym,
    index,
    pybool,
    pyfloat,
    type_of,
)
from graphkit.ir.symbol import IMPLEMENTATIONS
from graphkit.ir.trees import leaves
from graphkit.ir.types import GeneratorType, Text, join
from graphkit.ops.elementwise import sample

NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


@dataclass(frozen=True)
class Thrown:
    """An exception that is made but not yet raised."""

    error: type[BaseException]
    values: tuple[Any, ...]


def has_symbols(tree: Any) -> bool:
    return any(isinstance(leaf, Sym) for leaf in leaves(tree))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Sym) and value.type is Text())


def binary(frame: Frame, op: ast.AST, a: Any, b: Any, in_place: bool = False) -> Any:
    name = NAMES[type(op)]
    function = getattr(operator, f"__{name}__")
    if name in ("eq", "ne") and isinstance(a, tuple | list) and type(a) is type(b):
        equal = len(a) == len(b) and _combine(
            operator.and_, [truth(binary(frame, ast.Eq(), x, y)) for x, y in zip(a, b)], True
        )
        return equal if name == "eq" else negation(equal)
    if any(isinstance(x, External | Steps | Flat) for x in (a, b)):
        raise UnsupportedError("an operator cannot be compiled for this object", "Use arrays.")
    if any(map(_is_text, (a, b))) and has_symbols((a, b)) and name in ("add", "mod"):
        raise UnsupportedError("this string cannot be built at run time", "Use one f-string.")
    symbols = [x for x in (a, b) if isinstance(x, Sym)]
    others = [x for x in (a, b) if not isinstance(x, Sym) and not is_number(x)]
    if symbols and others:
        weak = ops.elementwise.is_weak(symbols[0])
        repeats = name == "mul" and not symbols[0].ndim and symbols[0].numeric.kind in "iu"
        if isinstance(others[0], list | tuple | range) and not weak and not repeats:
            a, b = (ops.array(x, copy=None) for x in (a, b))
        elif name in ("eq", "ne") and not symbols[0].ndim:
            return name == "ne"
        else:  # `[0] * n` needs the value of n, and anything else is Python's error to raise.
            a, b = (
                (operator.index(x) if repeats else sample(x.type)) if isinstance(x, Sym) else x
                for x in (a, b)
            )
            symbols = []
    if in_place and (isinstance(a, list | dict) or isinstance(getattr(a, "type", None), Array)):
        function = getattr(operator, f"__i{name}__")
        if not isinstance(a, Sym):
            frame.context.require_own(a)
            return python(function, a, b)
    if not symbols:
        return frame.context.own(python(function, a, b))
    if name == "pow":
        a = _base_for(a, b)
    return IMPLEMENTATIONS[function](a, b)


def _base_for(base: Any, exponent: Any) -> Any:
    """A Python int to a negative power is a float."""
    if all(
        (x.type if isinstance(x, Sym) else type_of(x)) in (index, pybool) for x in (base, exponent)
    ):
        with contextlib.suppress(NeedsValueError):
            if exponent < 0:
                return ops.cast(base, pyfloat)
    return base


def _combine(function: Any, tests: list[Any], neutral: bool) -> Any:
    if any(test is (not neutral) for test in tests):
        return not neutral
    symbols = [ops.cast(test, pybool) for test in tests if isinstance(test, Sym)]
    return functools.reduce(function, symbols) if symbols else neutral


def compare(frame: Frame, op: ast.cmpop, a: Any, b: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        return _identical(frame, a, b) == isinstance(op, ast.Is)
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(frame, b, a)
        return found if isinstance(op, ast.In) else negation(found)
    if any(isinstance(x, External) for x in (a, b)) and isinstance(op, ast.Eq | ast.NotEq):
        if all(type(x.value).__eq__ is object.__eq__ for x in (a, b) if isinstance(x, External)):
            return _identical(frame, a, b) == isinstance(op, ast.Eq)
    return binary(frame, op, a, b)


def _identical(frame: Frame, a: Any, b: Any) -> bool:
    if a is b or a is None or b is None:
        return a is b
    for sym, other in (a, b), (b, a):
        if isinstance(sym, Sym) and isinstance(other, bool):
            return sym.type is pybool and bool(sym) is other
    if isinstance(a, Sym) and isinstance(b, Sym):
        raise UnsupportedError("`is` cannot be compiled for two variables", "Pass a flag instead.")
    return frame.concrete(a) is frame.concrete(b)


def _contains(frame: Frame, container: Any, item: Any) -> Any:
    if isinstance(container, Sym):
        return ops.cast(np.any(container == item), pybool)
    if not has_symbols(item) and (isinstance(container, dict) or not has_symbols(container)):
        if not isinstance(container, Steps):
            return python(operator.contains, frame.concrete(container), frame.concrete(item))
    tests = [truth(binary(frame, ast.Eq(), item, x)) for x in items_of(container)]
    return _combine(operator.or_, tests, False)


def get_item(frame: Frame, container: Any, key: Any) -> Any:
    if isinstance(container, Flat):
        return container.array[container.unravel(key)]
    if isinstance(container, Sym):
        return container[_as_key(key)]
    if isinstance(container, External | Steps):
        raise UnsupportedError("this object cannot be indexed", "Use an array or a tuple.")
    if isinstance(key, Sym) and isinstance(container, tuple | list | range):
        key = as_index(key)
        if isinstance(key, Sym) and (element := _element_type(container)) is not None:
            return ops.cast(ops.array(container, element.dtype)[key], element)
    if isinstance(key, Sym) and isinstance(container, dict):
        key = operator.index(key)
    item = python(operator.getitem, container, key)
    return frame.context.own(item) if isinstance(key, slice) else item


def _element_type(items: Any) -> Scalar | None:
    """The type of a sequence of scalars, which can then be looked up as an array."""
    if not items or not all(
        is_number(x) or isinstance(getattr(x, "type", 0), Scalar) for x in items
    ):
        return None
    found = {x.type if isinstance(x, Sym) else type_of(x) for x in items}
    return functools.reduce(join, found)  # type: ignore[arg-type,return-value]


def _as_key(key: Any) -> Any:
    return items_of(key) if isinstance(key, Steps) else key


def set_item(frame: Frame, container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Flat):
        container, key = container.array, container.unravel(key)
    if isinstance(container, Sym):
        container[_as_key(key)] = _as_key(value)
        return
    if isinstance(container, list | dict | External):
        frame.context.require_own(getattr(container, "value", container))
    python(operator.setitem, container, operator.index(key) if isinstance(key, Sym) else key, value)


def get_attribute(frame: Frame, owner: Any, name: str) -> Any:
    if isinstance(owner, Sym):
        return _symbol_attribute(owner, name)
    outside = frame.context.outside
    if isinstance(owner, type | types.ModuleType) and not is_library(owner):
        if getattr(owner, "__module__", "") != "builtins":
            owner = External(owner, outside.constant(owner), (id(owner),))
    if not isinstance(owner, External):
        member = inspect.getattr_static(type(owner), name, None)
        if isinstance(owner, tuple) and isinstance(member, types.FunctionType | property):
            if not name.startswith("_"):  # A named tuple's own method.
                return _bound(frame, owner, type(owner), name, member)
        return python(getattr, owner, name)
    member = inspect.getattr_static(owner.value, name, None)
    if member is inspect.getattr_static(type(owner.value), name, None) and (
        isinstance(member, types.FunctionType | property) or hasattr(member, "is_graphkit_jit")
    ):
        return _bound(frame, owner, type(owner.value), name, member)
    if not hasattr(owner.value, name):
        outside.require(f"not hasattr({owner.variable}, {name!r})")
    return outside.attribute(owner, name, python(lambda: [getattr(owner.value, name)])[0])


def _bound(frame: Frame, owner: Any, cls: type, name: str, member: Any) -> Any:
    from graphkit.frontend.calls import call

    outside = frame.context.outside
    source = f"getattr({outside.constant(cls)}, {name!r})"
    if isinstance(member, property):
        getter = outside.read(f"{source}.fget", (id(cls), name), member.fget, name)
        return call(frame, getter, (owner,), {})
    return Partial(outside.read(source, (id(cls), name), member, name), (owner,), {})


@dataclass(frozen=True, eq=False)
class Partial:
    """A staged function with some arguments given: a bound method, or `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Direct:
    """A function that takes staged values as they are."""

    function: Any


def _symbol_attribute(sym: Sym, name: str) -> Any:
    if name in ("type", "op") or not isinstance(sym.type, Scalar | Array | GeneratorType):
        return getattr(sym, name)
    if isinstance(sym.type, GeneratorType):
        return Direct(functools.partial(ops.draw, sym, name))
    if not hasattr(example := sample(sym.type), name):
        problem = f"{type(example).__name__!r} object has no attribute {name!r}"
        raise VerificationError.of(AttributeError(problem))
    if name == "flat":
        return Flat(ops.as_array(sym))
    if name not in IMPLEMENTATIONS and name not in ("shape", "ndim", "dtype"):
        raise UnsupportedError(f".{name} cannot be compiled", "Use it outside the kernel.")
    value = getattr(as_sym(sym), name)
    return Direct(value) if isinstance(value, functools.partial) else value
