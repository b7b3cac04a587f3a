"""Attributes, `nonlocal` variables and the items of known containers, as variables.

Such a *place* is assigned to as Python does it. A branch, a loop or a function keeps a journal of
the older places that its block assigns to, and puts their values back at its end. It then joins or
carries them along with the variables of its frame, under names of their own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphkit.frontend.joins import UNBOUND
from graphkit.ir import UnsupportedError
from graphkit.ir.builder import Builder
from graphkit.ir.symbol import Scope


class _Place(NamedTuple):
    holder: Any
    key: Any
    home: Scope
    """The block in which the holder was made."""


def is_place(name: str) -> bool:
    return "#" in name


def label_of(name: str) -> str:
    """What the user calls a variable or a place."""
    return name.lstrip("$").rpartition("#")[0] if is_place(name) else name.lstrip("$")


class Places:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._places: dict[str, _Place] = {}
        self._names: dict[tuple[int, Any], str] = {}
        self._journals: dict[Scope, dict[str, Any]] = {}
        """For each open block that keeps one, the values that its places had at first."""

    def assign(self, holder: Any, key: Any, value: Any, home: Scope) -> None:
        """`holder[key] = value`, for a list or a dict that was made in the block `home`."""
        if home is self._builder.scope:
            _put(holder, key, value)
            return
        name = self._names.setdefault((id(holder), key), f"${key}#{len(self._names)}")
        self._places[name] = _Place(holder, key, home)
        self[name] = value

    def is_tracked(self, holder: Any) -> bool:
        """Whether an inner block has assigned to it."""
        return any(place.holder is holder for place in self._places.values())

    def is_open(self, name: str) -> bool:
        return self._places[name].home.builder is not None

    def __getitem__(self, name: str) -> Any:
        holder, key, _ = self._places[name]
        return holder.get(key, UNBOUND) if isinstance(holder, dict) else holder[key]

    def __setitem__(self, name: str, value: Any) -> None:
        holder, key, home = self._places[name]
        scopes = [*(scope for scope, _ in self._builder.outer), self._builder.scope]
        inner = scopes[scopes.index(home) + 1 :]
        if not all(scope in self._journals for scope in inner):
            raise UnsupportedError(
                f"{label_of(name)} cannot be assigned to inside the block of an op",
                "Return the value from the block, or keep it in an array.",
            )
        if inner:
            self._journals[inner[-1]].setdefault(name, self[name])
        _put(holder, key, value)

    @contextlib.contextmanager
    def journal(self) -> Iterator[dict[str, Any]]:
        """For the current block. It gives a dict, which gets each place's last value at the end."""
        scope, last = self._builder.scope, dict[str, Any]()
        first = self._journals[scope] = {}
        try:
            yield last
        finally:
            del self._journals[scope]
            for name, value in first.items():
                last[name] = self[name]
                _put(*self._places[name][:2], value)

    def first_value(self, name: str, scope: Scope | None) -> Any:
        """What a place held when an open block began, or with no block what it holds now."""
        journals = (x for inner, x in self._journals.items() if scope and inner.time >= scope.time)
        return next((journal[name] for journal in journals if name in journal), self[name])

    def changed_since(self, scope: Scope) -> list[str]:
        """The places from before an open block that it has assigned to so far."""
        journals = (x for inner, x in self._journals.items() if inner.time >= scope.time)
        return [x for names in journals for x in names if self._places[x].home.time < scope.time]


def _put(holder: Any, key: Any, value: Any) -> None:
    if value is UNBOUND:
        holder.pop(key, None)
    else:
        holder[key] = value
