"""What `jit(fallback=True)` remembers of the calls that it could not compile."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

_REMEMBERED = 64


class Refusals:
    """Staging takes long, so a call like a refused one goes straight to the plain function."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, None] = {}
        self._reasons: set[str] = set()

    def covers(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return bool(self._calls) and _outline(args, kwargs) in self._calls

    def add(
        self, name: str, error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._calls = dict.fromkeys([_outline(args, kwargs), *list(self._calls)[:_REMEMBERED]])
        if str(error) not in self._reasons:
            self._reasons.add(str(error))
            warnings.warn(f"{name} runs as plain Python: {error}", RuntimeWarning, stacklevel=4)


def _outline(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    def kind(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return type(value), value.dtype, value.ndim
        return value if isinstance(value, bool) else getattr(value, "__code__", type(value))

    return len(args), *kwargs, *map(kind, (*args, *kwargs.values()))
