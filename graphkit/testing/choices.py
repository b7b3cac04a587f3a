"""The random choices behind a program. Each shrinks toward its first or smallest option.

A choice takes one byte. Bytes come from Hypothesis a few at a time, which is several times faster
than a draw for each choice, and leaves it fewer things to mutate, so examples differ more.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graphkit.ir import DType, Type

T = TypeVar("T")

_BYTES_PER_DRAW = 8
_MOST_DRAWS = 400  # Hypothesis gives up on an example that takes many more.


class Choices:
    def __init__(
        self, draw: Callable[[Any], Any], dtypes: Sequence[DType], features: frozenset[str]
    ) -> None:
        self.draw, self.dtypes, self.features = draw, dtypes, features
        self._bytes: list[int] = []
        self._draws = 0
        self.types: list[Type] = []
        """The users' types that have been drawn, to be drawn again so that values can meet."""

    def below(self, count: int) -> int:
        if count == 1 or self._draws > _MOST_DRAWS:
            return 0
        if not self._bytes:
            self._draws += 1
            self._bytes += reversed(self._more_bytes())
        return self._bytes.pop() * count // 256

    def _more_bytes(self) -> bytes:
        return self.draw(_strategies()[0])  # type: ignore[no-any-return]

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


class SeededChoices(Choices):
    """The same choices for a seed, with no Hypothesis."""

    def __init__(self, seed: int, dtypes: Sequence[DType], features: frozenset[str]) -> None:
        super().__init__(random.Random(seed).randbytes, dtypes, features)

    def _more_bytes(self) -> bytes:
        return self.draw(_BYTES_PER_DRAW)  # type: ignore[no-any-return]

    def grouped(self, function: Callable[[], object]) -> None:
        function()


@functools.cache
def _strategies() -> tuple[Any, Any]:
    from hypothesis import strategies

    return strategies.binary(min_size=_BYTES_PER_DRAW, max_size=_BYTES_PER_DRAW), strategies.none()
