"""Whether two run-time values share something that can be written."""

from __future__ import annotations

import dataclasses
import enum
import gc
import inspect
import itertools
from numbers import Number
from pathlib import PurePath
from types import ModuleType, NoneType
from typing import Any

import numpy as np

from graphkit.ir.types import Array, GeneratorType, RandomStateType, TupleType, Type

_OVERLAP_WORK = 10_000
# Constants and code, which any two values may have in common.
_FIXED = (
    *(NoneType, Number, str, bytes, range, PurePath, enum.Enum, np.bool_, np.dtype),
    *(Type, type, ModuleType, np.ufunc),
)


def may_overlap(a: object, b: object) -> bool:
    """Whether two arrays may share memory, or two random generators their state."""
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return _is_random(a) and bit_generator(a) is bit_generator(b)
    if a.base is None and b.base is None and a.flags.owndata and b.flags.owndata:
        return a is b
    try:
        return bool(np.shares_memory(a, b, max_work=_OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def bit_generator(stream: object) -> Any:
    """What holds the state of a `Generator` or a `RandomState`."""
    return getattr(stream, "_bit_generator", stream)


class Memory:
    """All that can be written through one value of a type."""

    def __init__(self, type: Type, value: Any) -> None:
        self.buffers: list[object] = []
        """Arrays and random generators, which may overlap without being one object."""
        self.objects: dict[int, object] = {}
        """The rest, by id."""
        self._add(type, value)

    def overlaps(self, other: Memory) -> bool:
        if not self.objects.keys().isdisjoint(other.objects):
            return True
        return any(may_overlap(a, b) for a, b in itertools.product(self.buffers, other.buffers))

    def _add(self, type: Type, value: Any) -> None:
        if isinstance(type, Array | GeneratorType | RandomStateType):
            self.buffers.append(value)
        elif isinstance(type, TupleType):
            for item, part in zip(type.items, value or ()):
                self._add(item, part)
        elif hasattr(type, "mutable_parts"):
            for part in type.mutable_parts(value):
                self._note(part)
        elif type.mutable:
            self._search(value)

    def _note(self, part: object) -> None:
        if isinstance(part, np.ndarray) or _is_random(part):
            self.buffers.append(part)
        else:
            self.objects[id(part)] = part

    def _search(self, value: object) -> None:
        pending, seen = _changeable([value]), set()
        while pending:
            part = pending.pop()
            if id(part) in seen or inspect.isroutine(part):
                continue
            seen.add(id(part))
            if not isinstance(part, tuple | frozenset | slice) and not _is_frozen_record(part):
                self._note(part)
            pending += _changeable(_contents(part))


def _contents(value: Any) -> list[object]:
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    if _is_frozen_record(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return [] if _is_random(value) else gc.get_referents(value)


def _changeable(values: list[object]) -> list[object]:
    """By class, since a memory may well be a list of a million numbers."""
    kinds = {kind for kind in set(map(type, values)) if not issubclass(kind, _FIXED)}
    return [value for value in values if type(value) in kinds] if kinds else []


def _is_random(value: object) -> bool:
    return type(value).__module__.startswith("numpy.random")


def _is_frozen_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
