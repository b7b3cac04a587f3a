"""Giving the symbols of a user's type operators, methods and NumPy functions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graphkit.ir.implementations import MEMBERS, add_attribute, has_members, member_of, withdraw
from graphkit.ir.symbol import ARITHMETIC, COMPARISONS, Sym, by_members, own_member
from graphkit.ir.trees import leaves
from graphkit.ir.types import Type

C = TypeVar("C", bound=type)

_SPECIAL = {f"__{way}{name}__" for name in ARITHMETIC for way in ("", "r", "i")}
_SPECIAL |= {f"__{name}__" for name in (*COMPARISONS, "neg", "pos", "abs", "invert", "bool")}
_SPECIAL |= {"__getitem__", "__setitem__", "__len__", "__iter__", "__contains__"}
_SPECIAL |= {"__array_ufunc__", "__array_function__"}
# The built-in functions that ask their first argument.
BUILT_INS = {x: f"__{x.__name__}__" for x in (round, divmod, math.floor, math.ceil, math.trunc)}
_SPECIAL |= {*BUILT_INS.values(), "__int__", "__float__"}
# Passes rely on these. The three that describe an array are free for other types.
_RESERVED = {name for name in vars(Sym) if name[:2] != "__"} - {"dtype", "ndim", "shape"}

_OPERATORS: dict[Any, str] = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
    np.floor_divide: "floordiv",
    np.remainder: "mod",
    np.power: "pow",
    np.matmul: "matmul",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
    np.left_shift: "lshift",
    np.right_shift: "rshift",
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.negative: "neg",
    np.positive: "pos",
    np.absolute: "abs",
    np.invert: "invert",
}


def methods(owner: type[Type] | Type) -> Callable[[C], C]:
    """Give the symbols of a type, or of a class of types, the members of the decorated class.

    In them `self` is the symbol. One that is marked with `implements` stages that function for
    this type alone.
    """
    kind = type(owner) if isinstance(owner, Type) else owner
    if not isinstance(kind, type) or not issubclass(kind, Type):
        raise TypeError(f"methods takes a subclass of gk.Type or a type, not {owner!r}")
    if kind.__module__.startswith("graphkit."):
        raise TypeError(f"{kind.__name__} is graphkit's own; give methods to a type of yours")

    def register(cls: C) -> C:
        members = _members_in(cls)
        functions = {key: x for x in members.values() for key in withdraw(x)}
        for name, member in members.items():
            _check_name(cls, name)
            add_attribute(name)
            if isinstance(member, property) and member.fset is not None:
                setattr(Sym, name, _assignable(name))
            elif name in BUILT_INS.values():
                setattr(Sym, name, _forwarded(name))
        MEMBERS.setdefault(owner, {}).update(members | functions)
        return cls

    return register


def _members_in(cls: type) -> dict[Any, Any]:
    """A class may derive from `Sym` for the sake of type checkers."""
    bases = (base for base in cls.__mro__[::-1] if base not in Sym.__mro__)
    found = {name: member for base in bases for name, member in vars(base).items()}
    return {
        name: member
        for name, member in found.items()
        if not name.startswith("__") or (callable(member) and not name.startswith("__annotate"))
    }


def _check_name(cls: type, name: str) -> None:
    if name in _RESERVED:
        raise TypeError(f"{cls.__name__}.{name}: every symbol has a `{name}`; choose another name")
    if name.startswith("__") and name not in _SPECIAL:
        raise TypeError(f"{cls.__name__}.{name}: a symbol cannot have it; write a named method")


def _assignable(name: str) -> property:
    """Symbols have no `__setattr__`, which would slow down the making of every one."""

    def assign(sym: Sym, value: Any) -> None:
        member = member_of(sym.type, name)
        if not isinstance(member, property) or member.fset is None:
            raise AttributeError(f".{name} of a {sym.type} cannot be assigned to")
        member.fset(sym, value)

    return property(operator.methodcaller("_attribute", name), assign)


def _forwarded(name: str) -> Callable[..., Any]:
    return lambda sym, *args: (own_member(sym, name) or sym._needs_value)(*args)


def numpy_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What the types of the arguments make of a NumPy function, or `NotImplemented`."""
    given = leaves((args, kwargs)) if MEMBERS else ()
    for sym in (x for x in given if type(x) is Sym and has_members(x.type)):
        for handler in _handlers(sym, function, args):
            if (result := handler(*args, **kwargs)) is not NotImplemented:
                return result
    return NotImplemented


def _handlers(sym: Sym, function: Any, args: tuple[Any, ...]) -> list[Callable[..., Any]]:
    """In turn: a marked method, NumPy's protocols, an operator, and a method of the same name."""
    ufunc, name = getattr(function, "__self__", function), function.__name__
    is_ufunc = isinstance(ufunc, np.ufunc)
    found = [member_of(sym.type, function)]
    if is_ufunc and (of_ufuncs := member_of(sym.type, "__array_ufunc__")):
        way = "__call__" if ufunc is function else name
        found.append(lambda *xs, **options: of_ufuncs(sym, ufunc, way, *xs, **options))
    if not is_ufunc and (of_functions := member_of(sym.type, "__array_function__")):
        found.append(lambda *xs, **options: of_functions(sym, function, (Sym,), xs, options))
    if function in _OPERATORS:
        special = _OPERATORS[function]
        found.append(lambda *xs, **options: NotImplemented if options else by_members(special, *xs))
    if args and args[0] is sym and (ufunc is function or not is_ufunc):
        found.append(member_of(sym.type, name))
    return [handler for handler in found if callable(handler)]
