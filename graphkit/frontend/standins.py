"""The values of staged code that are neither symbols nor the Python objects themselves."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from graphkit.ir import Sym
from graphkit.ir.trees import leaves


class StandIn:
    """Takes the place of a Python object, so code that is not staged must never be given one."""

    @property
    def what(self) -> str:
        """The object, for messages."""
        return "a function"


class Symbolic(StandIn):
    """Stands for a value that, like a symbol's, is known only at run time."""


class Aggregate(Symbolic):
    """A container that changes at run time, or an object that the function has made."""

    cls: type

    @property
    def what(self) -> str:
        return f"a {self.cls.__name__}"

    def member(self, name: str) -> Any:
        """An attribute or a method."""
        raise NotImplementedError

    def special(self, name: str) -> Any:
        """A method such as `__add__`, or None."""
        raise NotImplementedError

    def truth(self) -> Any:
        raise NotImplementedError

    def steps(self) -> Any:
        """What a loop over it runs over."""
        raise NotImplementedError

    def symbol(self) -> Sym:
        """The real object, for code that is not staged."""
        raise NotImplementedError

    def parts(self) -> list[Any] | None:
        """What stands in it that a join may replace."""
        raise NotImplementedError

    def with_parts(self, parts: list[Any]) -> Aggregate:
        raise NotImplementedError

    def parts_like(self, form: Any) -> list[Any] | None:
        """Its values for the parts of a form that holds it."""
        return self.parts()

    def joined(self, other: Any, unify: Callable[[Any, Any], Any]) -> Any:
        """The form that holds both, or None."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Intrinsic(StandIn):
    """A function that takes the frame, and then staged values as they are."""

    function: Any


@dataclass(frozen=True, eq=False)
class External(StandIn):
    """A function or object from outside. `variable` holds it in the record; `path` names it."""

    value: Any
    variable: str
    path: tuple[Hashable, ...]
    argument: bool = False

    @property
    def what(self) -> str:
        return f"an object of type {type(self.value).__name__}"


@dataclass(frozen=True, eq=False)
class Partial(StandIn):
    """A staged function with some arguments given: a bound method, or `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Direct(StandIn):
    """A function that takes staged values as they are."""

    function: Any


@dataclass(frozen=True, eq=False)
class Method(StandIn):
    """A method of a value whose type differs between paths. It is looked up when it is called."""

    owner: Any
    name: str


@dataclass(frozen=True, eq=False)
class Thrown(StandIn):
    """An exception that is made but not yet raised."""

    error: type[BaseException]
    values: tuple[Any, ...]
    what = "an exception"


@dataclass(frozen=True, eq=False)
class Known:
    """An argument that staging takes as it is, where it would make a number an input."""

    value: Any


def has_symbols(tree: Any) -> bool:
    return any(isinstance(leaf, Sym | Symbolic) for leaf in leaves(tree))


def is_plain(tree: Any) -> bool:
    """Whether `tree` is just what it would be if the function ran as Python."""
    return not any(isinstance(leaf, Sym | StandIn) for leaf in leaves(tree))
