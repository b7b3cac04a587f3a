"""The tables in which operators, attributes and NumPy's functions on symbols find their ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from graphkit.ir.types import Type

F = TypeVar("F", bound=Callable[..., Any])

# Keyed by a function (`operator.add`, `np.sum`), or by a string for an array's attribute.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
# What `methods` has given to a type, or to a class of types, by the same kinds of key.
MEMBERS: dict[Any, dict[Any, Any]] = {}


class Attributes:
    """The base of `Sym`, with a property for each name in the tables.

    A `__getattr__` would make Python several times slower at reading any attribute of a symbol.
    """

    __slots__ = ()

    def _attribute(self, name: str) -> Any:
        raise NotImplementedError


def add_attribute(key: Any) -> None:
    """Let symbols look a key up in the tables, if it is an attribute's name."""
    if isinstance(key, str) and not key.startswith("__") and key not in vars(Attributes):
        setattr(Attributes, key, property(lambda sym: sym._attribute(key)))


class _Alternatives(tuple[Callable[..., Any], ...]):
    """Several implementations, newest first."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        results = (function(*args, **kwargs) for function in self)
        return next((x for x in results if x is not NotImplemented), NotImplemented)


def implements(*keys: Any) -> Callable[[F], F]:
    """Stage calls of these functions or ufuncs on symbols with the decorated function.

    Where it returns `NotImplemented`, what was there before takes the call. A string names an array
    attribute: the decorated function gets the symbol and returns its value.
    """

    def register(function: F) -> F:
        for key in keys:
            earlier = [x for x in implementations_of(key) if not _redefines(function, x)]
            _set(key, [function, *earlier])
            add_attribute(key)
        return function

    return register


def implementations_of(key: Any) -> tuple[Callable[..., Any], ...]:
    found = IMPLEMENTATIONS.get(key)
    return found if isinstance(found, _Alternatives) else () if found is None else (found,)


def withdraw(function: Any) -> list[Any]:
    """Take an implementation out of the table, and return the keys that it had."""
    keys = [key for key in IMPLEMENTATIONS if any(x is function for x in implementations_of(key))]
    for key in keys:
        _set(key, [x for x in implementations_of(key) if x is not function])
    return keys


def _set(key: Any, functions: list[Callable[..., Any]]) -> None:
    if functions:
        IMPLEMENTATIONS[key] = _Alternatives(functions) if functions[1:] else functions[0]
    else:
        del IMPLEMENTATIONS[key]


def _redefines(new: Any, old: Any) -> bool:
    """Whether it is a module's function over again, as when a notebook's cell is run twice."""
    name = getattr(new, "__qualname__", "<")
    is_named = "<" not in name and name != "_" and name == getattr(old, "__qualname__", None)
    return is_named and new.__module__ == old.__module__


def member_of(type: Type, key: Any) -> Any:
    """What `methods` has given to this type, or else to its class or a base of that, or None."""
    for owner in (type, *type.__class__.__mro__) if MEMBERS else ():
        if key in MEMBERS.get(owner, ()):
            return MEMBERS[owner][key]
    return None


def has_members(type: Type) -> bool:
    return bool(MEMBERS) and any(owner in MEMBERS for owner in (type, *type.__class__.__mro__))


def is_member(key: Any) -> bool:
    """Whether any type has it."""
    return any(key in members for members in MEMBERS.values())
