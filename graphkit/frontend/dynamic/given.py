"""Containers from outside the function, as inputs of the program."""

from __future__ import annotations

import itertools
from typing import Any

from graphkit.frontend.decisions import decisions
from graphkit.frontend.dynamic.item_types import Contents, Family
from graphkit.frontend.dynamic.packing import Container
from graphkit.frontend.environment import Outside
from graphkit.frontend.standins import External
from graphkit.ir import UnsupportedError


class GivenContainers:
    """Each call tests that a container still holds only what its type allows."""

    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self._read: list[tuple[External, Container]] = []

    def __call__(self, found: External, name: str) -> Container:
        outside, value = self._outside, found.value
        for _, container in (x for x in self._read if x[0].value is value):
            return container
        family = _family_of(found, name)
        for a, b in itertools.product(
            _within(family), [x for _, c in self._read for x in _within(c.family)]
        ):
            if (a[1] or b[1]) and a[0].type() is b[0].type():  # One may be inside the other.
                a[0].merge(b[0])
        type = family.type()
        decisions().restart_if_stale()
        outside.require(f"{outside.constant(type.accepts)}({found.variable})")
        if hasattr(value, "default_factory"):
            outside.require(
                f"{found.variable}.default_factory is {outside.constant(value.default_factory)}"
            )
        self._read.append((found, Container(outside.input(found, type, name), family)))
        return self._read[-1][1]

    def require_all_at_run_time(self) -> None:
        """Guard on which reads give the same container. None of them may take it as known."""
        for found, _ in self._read:
            twins = [
                x
                for x in self._outside.require_sharing(found)
                if not self._outside.is_late_container(x)
            ]
            if twins:
                sites = [("outside", x.path) for x in twins]
                decisions().require_late(
                    sites, f"{found.what} is reached in two ways", "Pass it once."
                )


def _family_of(found: External, name: str) -> Family:
    families, key = decisions().families, ("outside", found.path)
    if key not in families:
        family = Family(type(found.value))
        try:
            family.observe([found.value])
        except TypeError as error:
            raise UnsupportedError(
                f"{name} cannot be an input of the kernel: {error}", "Convert its items."
            ) from None
        families[key] = family
    return families[key]  # type: ignore[no-any-return]


def _within(family: Family, is_inner: bool = False) -> list[tuple[Family, bool]]:
    """The family and those of the containers in it, and for each whether it is inside."""

    def inner(contents: Contents) -> list[tuple[Family, bool]]:
        details: list[Any] = list(contents.options.values())
        tuples = [part for x in details if isinstance(x, list) for part in x]
        own = [pair for x in details if isinstance(x, Family) for pair in _within(x, True)]
        return own + [pair for part in tuples for pair in inner(part)]

    return [(family, is_inner), *(pair for part in family.parts for pair in inner(part))]
