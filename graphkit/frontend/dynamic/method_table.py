"""How each method of a run-time container or string is staged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from graphkit.frontend.standins import Intrinsic, Partial

F = TypeVar("F", bound=Callable[..., Any])

METHODS: dict[tuple[type, str], Callable[..., Any]] = {}
"""Each takes the frame, the owner, and then the arguments of the call."""


def method(classes: type | tuple[type, ...], *names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        for cls in classes if isinstance(classes, tuple) else [classes]:
            METHODS.update(((cls, name), function) for name in names)
        return function

    return register


def in_plain_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method from a function that is staged as a user's would be."""

    def staged(frame: Any, /, *args: Any, **kwargs: Any) -> Any:
        return frame.call(frame.context.outside.fixed(function), *args, **kwargs)

    return staged


def method_of(owner: Any, cls: type, name: str) -> Partial | None:
    found = next((METHODS[x, name] for x in cls.__mro__[:-1] if (x, name) in METHODS), None)
    return found and Partial(Intrinsic(found), (owner,), {})
