"""The types of containers, and of what only containers hold."""

from __future__ import annotations

import builtins
import collections
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from graphkit.ir import Array, Scalar, TupleType, Type
from graphkit.ir.core import placeholder
from graphkit.ir.types import Text


class _Value(Type):
    @property
    def mutable(self) -> bool:
        return any(part.mutable for part in parts_of_type(self))

    @property
    def holds_memory(self) -> bool:
        return self.mutable

    def accepts(self, value: object) -> bool:
        return all_fit(self, [value])


class Nothing(_Value):
    """The type of `None`."""

    def blank(self) -> None:
        return None


class Bytes(_Value):
    """A `bytes` object."""

    def blank(self) -> bytes:
        return b""


class NamedTupleType(_Value):
    """A named tuple of the class `cls`."""

    cls: type
    items: tuple[Type, ...]

    def blank(self) -> Any:
        return tuple.__new__(self.cls, map(placeholder, self.items))


class Either(_Value):
    """A value of one of these types, which `Is` can tell apart. With none, there is no value."""

    options: tuple[Type, ...]

    def __post_init__(self) -> None:
        if any(isinstance(option, Either) for option in self.options):
            raise TypeError("an option of an Either cannot be one itself")

    def blank(self) -> Any:
        return placeholder(self.options[0]) if self.options else None


class Collection(Type):
    """The family of containers."""

    @property
    def python(self) -> type:
        """The class of the values."""
        raise NotImplementedError

    @property
    def holds_memory(self) -> bool:
        return any(part.mutable for part in parts_of_type(self))

    def accepts(self, value: object) -> bool:
        return all_fit(self, [value])

    def blank(self) -> Any:
        """A new, empty one."""
        return self.python()


class ListType(Collection):
    """A `list`."""

    item: Type

    @property
    def python(self) -> type:
        return list


class DequeType(Collection):
    """A `collections.deque`."""

    item: Type
    maxlen: int | None = None

    def __post_init__(self) -> None:
        if self.maxlen is not None and not 0 <= self.maxlen < 2**63:
            raise TypeError("maxlen must be None, or an int that is not negative")

    @property
    def python(self) -> type:
        return collections.deque

    def blank(self) -> Any:
        return collections.deque(maxlen=self.maxlen)


class SetType(Collection):
    """A `set`."""

    item: Type

    @property
    def python(self) -> type:
        return set


class DictType(Collection):
    """A `dict`, or one of its kin in `collections`. `factory` names that of a `defaultdict`."""

    key: Type
    value: Type
    kind: Literal["dict", "defaultdict", "Counter", "OrderedDict"] = "dict"
    factory: Literal["", "bool", "int", "float", "list", "set", "dict"] = ""

    def __post_init__(self) -> None:
        if self.kind not in DICT_KINDS or self.factory not in ("", *FACTORIES):
            raise TypeError(f"there is no {self.kind!r} with the factory {self.factory!r}")

    @property
    def python(self) -> type:
        return DICT_KINDS[self.kind]

    def blank(self) -> Any:
        return self.python(getattr(builtins, self.factory)) if self.factory else self.python()


class RecordType(Collection):
    """An object of the plain class `cls`, with these attributes."""

    cls: type
    names: tuple[str, ...]
    items: tuple[Type, ...]

    @property
    def python(self) -> type:
        return self.cls

    def blank(self) -> Any:
        return self.holding(map(placeholder, self.items))

    def holding(self, values: Iterable[Any]) -> Any:
        made: Any = object.__new__(self.cls)
        for name, value in zip(self.names, values):
            object.__setattr__(made, name, value)
        return made


DICT_KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (dict, collections.defaultdict, collections.Counter, collections.OrderedDict)
}
FACTORIES = ("bool", "int", "float", "list", "set", "dict")


def parts_of_type(type: Type) -> tuple[Type, ...]:
    """The types of what a value holds."""
    match type:
        case ListType(item) | DequeType(item) | SetType(item):
            return (item,)
        case DictType(key, value):
            return key, value
        case TupleType() | NamedTupleType() | RecordType():
            return type.items
        case Either(options):
            return options
    return ()


def types_within(type: Type) -> list[Type]:
    """The type and its parts, at any depth."""
    return [type, *(x for part in parts_of_type(type) for x in types_within(part))]


def may_hold(container: Type, other: Type) -> bool:
    """Whether a value of one type may share memory with what is inside one of the other."""
    inside = types_within(container)[1:] if isinstance(container, Collection) else []
    kinds = {x.__class__ for x in types_within(other) if isinstance(x, Array | Collection)}
    return any(x.__class__ in kinds for x in inside)


def class_of(type: Type) -> Any:
    """That of a type's values."""
    match type:
        case Scalar() | Collection():
            return type.python
        case NamedTupleType(cls):
            return cls
    classes = {
        Array: np.ndarray,
        TupleType: tuple,
        Text: str,
        Bytes: bytes,
        Nothing: None.__class__,
    }
    return classes.get(type.__class__)


def is_option(type: Type, value: Any) -> bool:
    """Whether a value of an `Either` is of this option. It does not look inside."""
    if isinstance(type, Scalar | Array):
        return type.accepts(value)
    fits = value.__class__ is class_of(type)
    return fits and (not isinstance(type, TupleType) or len(value) == len(type.items))


def columns_of(type: Type, values: Sequence[Any]) -> list[list[Any]]:
    """For each of the type's parts, all that these values hold there."""
    chained = itertools.chain.from_iterable
    match type:
        case ListType() | DequeType() | SetType():
            return [
                values[0]
                if len(values) == 1 and values[0].__class__ is list
                else [*chained(values)]
            ]
        case DictType():
            return [[*chained(values)], [*chained(x.values() for x in values)]]
        case RecordType(_, names):
            return [[*map(operator.attrgetter(name), values)] for name in names]
        case Either(options):
            return [[x for x in values if is_option(option, x)] for option in options]
    return [[*map(operator.itemgetter(at), values)] for at in range(len(parts_of_type(type)))]


def all_fit(type: Type, values: Sequence[Any]) -> bool:
    """Whether all the values have a type. It goes column by column, as a list may be long."""
    classes, options = set(map(builtins.type, values)), parts_of_type(type)
    if isinstance(type, Either):
        if classes <= {class_of(x) for x in options if isinstance(x, Scalar | Nothing)}:
            return True
        columns = columns_of(type, values)
        return sum(map(len, columns)) == len(values) and all(map(all_fit, options, columns))
    if isinstance(type, Scalar) and classes <= {type.python}:
        return True
    if isinstance(type, Scalar | Array) or class_of(type) is None:
        return all(map(type.accepts, values))
    if not classes <= {class_of(type)} or not _have_its_parts(type, values):
        return False
    return all(map(all_fit, options, columns_of(type, values)))


def _have_its_parts(type: Type, values: Sequence[Any]) -> bool:
    match type:
        case TupleType(items) | NamedTupleType(_, items):
            return set(map(len, values)) <= {len(items)}
        case DequeType(_, maxlen):
            return all(x.maxlen == maxlen for x in values)
        case RecordType(_, names):
            return all(hasattr(x, name) for x in values for name in names)
    return True
