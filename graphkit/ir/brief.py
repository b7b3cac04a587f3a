"""Values in messages, which stay short however large the values are."""

from __future__ import annotations

import reprlib
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

_ITEMS = 16
CHARACTERS = 1000


def short_arrays() -> AbstractContextManager[Any]:
    """While it is entered, NumPy prints only the corners of all but small arrays."""
    return np.printoptions(threshold=4 * _ITEMS, edgeitems=3)


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxtuple = self.maxlist = self.maxdeque = self.maxarray = _ITEMS
        self.maxdict = self.maxset = self.maxfrozenset = _ITEMS
        self.maxstring = self.maxlong = self.maxother = CHARACTERS

    def repr_instance(self, value: object, level: int) -> str:
        with short_arrays():
            return super().repr_instance(value, level)


def brief_repr(value: object) -> str:
    """`repr` with the middle of what is long left out, whatever NumPy's print options say."""
    return cut(_Brief().repr(value))


def cut(text: str) -> str:
    half = CHARACTERS // 2
    return text if len(text) <= CHARACTERS else f"{text[:half]} ... {text[-half:]}"
