"""The random choices behind a program. Each shrinks toward its first or smallest option.

A choice takes one byte. Bytes come from Hypothesis a few at a time, which is several times faster
than a draw for each choice, and leaves it fewer things to mutate, so examples differ more.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graphkit.ir import DType

T = TypeVar("T")

_BYTES_PER_DRAW = 8


class Choices:
    def __init__(
        self, draw: Callable[[Any], Any], dtypes: Sequence[DType], features: frozenset[str]
    ) -> None:
        self.draw, self.dtypes, self.features = draw, dtypes, features
        self._bytes: list[int] = []

    def below(self, count: int) -> int:
        if count == 1:
            return 0
        if not self._bytes:
            self._bytes += reversed(self.draw(_strategies()[0]))
        return self._bytes.pop() * count // 256

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def call_one(self, *functions: Callable[[], Any]) -> Any:
        return self.one_of(functions)()

    def one_in(self, count: int, feature: str | None = None) -> bool:
        """True once in `count` times, and never for a feature that is turned off."""
        return (feature is None or feature in self.features) and self.below(count) == count - 1

    def dtype(self) -> DType:
        return self.one_of(self.dtypes)

    def grouped(self, function: Callable[[], object]) -> None:
        """Call `function`, marking its choices as one unit that shrinking can zero or delete."""
        self._bytes.clear()
        self.draw(_strategies()[1].map(lambda _: function()))


@functools.cache
def _strategies() -> tuple[Any, Any]:
    from hypothesis import strategies

    return strategies.binary(min_size=_BYTES_PER_DRAW, max_size=_BYTES_PER_DRAW), strategies.none()
