"""The random choices behind a program. Each shrinks toward its first or smallest option."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graphkit.ir import DType

T = TypeVar("T")


class Choices:
    def __init__(
        self, draw: Callable[[Any], Any], dtypes: Sequence[DType], features: frozenset[str]
    ) -> None:
        self.draw, self.dtypes, self.features = draw, dtypes, features

    def below(self, count: int) -> int:
        return self.draw(_positions(count)) if count > 1 else 0  # type: ignore[no-any-return]

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def one_in(self, count: int, feature: str | None = None) -> bool:
        """True once in `count` times, and never for a feature that is turned off."""
        return (feature is None or feature in self.features) and self.below(count) == count - 1

    def dtype(self) -> DType:
        return self.one_of(self.dtypes)

    def grouped(self, function: Callable[[], T]) -> T:
        """Call `function`, marking its choices as one unit that shrinking can delete."""
        return self.draw(_positions(1).map(lambda _: function()))  # type: ignore[no-any-return]


@functools.cache
def _positions(count: int) -> Any:
    from hypothesis import strategies

    return strategies.integers(0, count - 1)
