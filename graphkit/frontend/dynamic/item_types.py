"""Inferring what run-time containers hold.

Containers that may meet in one variable are a *family*, and have one type. A family starts out
holding nothing, and widens with each value that is stored in it. If its type has been used by then,
staging starts again, with the family as it is now.
"""

from __future__ import annotations

import builtins
import collections
from collections.abc import Hashable, Sequence
from typing import Any

from graphkit.frontend.decisions import decisions
from graphkit.frontend.joins import NONE, Fixed, Structure, describe, kinds_in, text_type, type_in
from graphkit.frontend.kinds import Kinds, merged
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.standins import Aggregate
from graphkit.ir import Array, Scalar, Sym, TupleType, Type, UnsupportedError, type_of
from graphkit.ir.trees import exact_key
from graphkit.ir.types import ARRAY_CLASSES, WEAK_TYPES, join
from graphkit.ops import containers as c
from graphkit.ops.containers.container_types import DICT_KINDS, FACTORIES, parts_of_type

_STORABLE = "It can hold numbers, arrays, strings, None, tuples, containers and plain objects."
_DEEPEST = 12


class _Asked:
    """A fact that makes this try stale if it changes after it has been relied on."""

    _run: object = None

    def rely(self) -> None:
        self._run = decisions().run

    def changed(self) -> None:
        decisions().is_stale |= self._run is decisions().run


class Contents(_Asked):
    """What one place of a family may hold: the items of a list, say, or the second of each pair.

    For each kind, `options` has a scalar's constants, an array's type, the contents of a tuple's
    items, or a container's family.
    """

    def __init__(self) -> None:
        self.options: dict[Any, Any] = {}
        self.fixed: Type | None = None

    @classmethod
    def of_type(cls, type: Type) -> Contents:
        """Those of a value that the IR has typed already."""
        made = cls()
        for option in type.options if isinstance(type, c.Either) else [type]:
            kind, detail = _option_of_type(option)
            made.options[kind] = detail
        made.fixed = type
        return made

    @property
    def kinds(self) -> Kinds:
        return merged({}, {kind: _constants(kind, x) for kind, x in self.options.items()})

    def type(self, depth: int = 0) -> Type:
        self.rely()
        options = sorted((self.type_for(kind, depth) for kind in self.options), key=_rank)
        return self.fixed or (options[0] if len(options) == 1 else c.Either(tuple(options)))

    def type_for(self, kind: Any, depth: int = 0) -> Type:
        detail = self.options[kind]
        if depth > _DEEPEST:
            problem = "a container or an object cannot hold others of its own kind"
            raise UnsupportedError(problem, "Keep the nodes in lists, and link them by index.")
        if isinstance(detail, Family):
            return detail.type(depth + 1)
        if isinstance(kind, Structure):
            items = tuple(part.type(depth + 1) for part in detail)
            return TupleType(items) if kind.cls is tuple else c.NamedTupleType(kind.cls, items)
        return c.Nothing() if kind == NONE else detail if isinstance(kind, Array) else kind

    # ---- Widening ----

    def admit(self, value: Any) -> None:
        """Make room for a staged value."""
        if isinstance(own := getattr(value, "contents", None), Contents) and isinstance(
            value, Mixed
        ):
            self.absorb(own)
        elif isinstance(value, Mixed):
            for kind, constants in value.kinds.items():
                if isinstance(kind, Scalar):
                    self._add(kind, constants)
                else:
                    self.admit(constants[0] if constants else value.apart[kind])
        elif isinstance(value, tuple):
            for part, item in zip(self.items_of_tuples(type(value), len(value)), value):
                part.admit(item)
        else:
            self._add(*_option_of_value(value))

    def observe(self, values: Sequence[Any], depth: int = 0) -> None:
        """Make room for Python's own values. `TypeError` says which cannot be held."""
        for cls in set(map(type, values)):
            group: list[Any]
            group = [x for x in values if type(x) is cls] if cls not in WEAK_TYPES else [cls()]
            if issubclass(cls, tuple) and depth < _DEEPEST:
                for length in set(map(len, group)):
                    rows = [x for x in group if len(x) == length]
                    for part, column in zip(self.items_of_tuples(cls, length), zip(*rows)):
                        part.observe(column, depth + 1)
            elif cls in CONTAINER_CLASSES and depth < _DEEPEST:
                family = self.options.get(Structure(cls)) or Family(cls)
                family.observe(group, depth + 1)
                self._add(Structure(cls), family)
            elif cls in ARRAY_CLASSES:
                for type_ in set(map(type_of, group)):
                    self._add(_array_kind(type_), _array_kind(type_))
            elif group[0] is None or cls in (str, bytes):
                self.admit(group[0])
            else:
                self._add(type_of(group[0]), None)

    def absorb(self, other: Contents) -> None:
        for kind, detail in list(other.options.items()) if other is not self else ():
            if isinstance(detail, list):
                for part, theirs in zip(self.items_of_tuples(kind.cls, kind.length), detail):
                    part.absorb(theirs)
            else:
                self._add(kind, detail)

    def items_of_tuples(self, cls: builtins.type, length: int) -> list[Contents]:
        kind = Structure(cls, length)
        if kind not in self.options:
            if cls is not tuple and not hasattr(cls, "_fields"):
                raise UnsupportedError(f"a container cannot hold a {cls.__name__}", _STORABLE)
            self._set(kind, [Contents() for _ in range(length)])
        return self.options[kind]  # type: ignore[no-any-return]

    def _add(self, kind: Any, detail: Any) -> None:
        if kind not in self.options:
            return self._set(kind, detail)
        old = self.options[kind]
        if isinstance(old, Family):
            old.merge(detail)
        elif isinstance(kind, Array) and join(old, detail) is not old:
            self._set(kind, join(old, detail))
        elif isinstance(kind, Scalar) and old is not None:
            wider = merged({kind: old}, {kind: detail})[kind]
            if exact_key(wider) != exact_key(old):
                self.options[kind] = wider
                if len(self.options) > 1:  # Only beside another kind do constants tell anything.
                    self.changed()
        return None

    def _set(self, kind: Any, detail: Any) -> None:
        if self.fixed is not None:
            problem = f"a container of {self.fixed} cannot be given another type of item"
            raise UnsupportedError(problem, "Convert the item, or declare a wider type.")
        self.options[kind] = detail
        self.changed()
        if len(self.options) > 1 and not decisions().tagged:
            decisions().tagged = decisions().is_stale = True


CONTAINER_CLASSES = (list, set, collections.deque, *DICT_KINDS.values())


class Family(_Asked):
    """`parts` has the contents of the items, a dict's keys and values, or a record's fields."""

    def __init__(self, cls: type, names: tuple[str, ...] = (), setting: Hashable = None) -> None:
        self.cls, self.names = cls, names
        self.setting = setting
        """The `maxlen` of a deque, or what tells the factory of a `defaultdict`."""
        self.factory: Any = None
        count = 2 if issubclass(cls, dict) else 1 if cls in CONTAINER_CLASSES else len(names)
        self._parts = [Contents() for _ in range(count)]
        self._parent: Family | None = None
        self._may_be_empty, self._emptiness = False, _Asked()

    @classmethod
    def of_type(cls, type: c.Collection) -> Family:
        families = decisions().families
        if type not in families:
            setting = (
                getattr(type, "maxlen", None)
                if isinstance(type, c.DequeType)
                else getattr(type, "factory", None)
            )
            made = families[type] = cls(type.python, getattr(type, "names", ()), setting)
            made._parts, made._may_be_empty = [*map(Contents.of_type, parts_of_type(type))], True
        return families[type]  # type: ignore[no-any-return]

    @property
    def root(self) -> Family:
        return self if self._parent is None else self._parent.root

    @property
    def parts(self) -> list[Contents]:
        return self.root._parts

    @property
    def items(self) -> Contents:
        """For a dict, its values."""
        return self.parts[-1]

    def type(self, depth: int = 0) -> c.Collection:
        types, cls = tuple(part.type(depth) for part in self.parts), self.cls
        if issubclass(cls, dict):
            factory: Any = self.setting if self.setting in FACTORIES else ""
            return c.DictType(types[0], types[1], cls.__name__, factory)  # type: ignore[arg-type]
        if cls is collections.deque:
            return c.DequeType(types[0], self.setting)  # type: ignore[arg-type]
        if cls in (list, set):
            return (c.ListType if cls is list else c.SetType)(types[0])
        return c.RecordType(cls, self.names, types)

    @property
    def may_be_empty(self) -> bool:
        self.root._emptiness.rely()
        return self.root._may_be_empty

    def allow_empty(self) -> None:
        if not self.root._may_be_empty:
            self.root._may_be_empty = True
            self.root._emptiness.changed()

    def observe(self, values: Sequence[Any], depth: int = 0) -> None:
        self.allow_empty()
        self.setting = setting_of(values[0])
        self.parts[0].observe([item for value in values for item in value], depth)
        if issubclass(self.cls, dict):
            self.items.observe([item for value in values for item in value.values()], depth)

    def merge(self, other: Family) -> None:
        a, b = self.root, other.root
        if a is b:
            return
        if (a.setting or None, a.names) != (b.setting or None, b.names):
            problem = (
                f"two of {a.cls.__name__} that are made differently cannot meet in one variable"
            )
            raise UnsupportedError(problem, "Give them the same maxlen, factory or attributes.")
        if any(part.fixed for part in b._parts):
            a, b = b, a
        if a._may_be_empty or b._may_be_empty:
            a.allow_empty()
            b.allow_empty()
        theirs, b._parent, a.factory = b._parts, a, a.factory or b.factory
        for ours, its in zip(a._parts, theirs):
            its.absorb(ours)
            ours.absorb(its)
            ours._run = decisions().run if its._run is decisions().run else ours._run
        if b._emptiness._run is decisions().run:
            a._emptiness.rely()


def setting_of(value: Any) -> Hashable:
    """A family's `setting`, from one of Python's own containers."""
    factory = getattr(value, "default_factory", None)
    if factory is None:
        return getattr(value, "maxlen", None)
    if getattr(factory, "__name__", "") not in FACTORIES or factory.__module__ != "builtins":
        raise TypeError("the factory of a defaultdict from outside must be a built-in class")
    return factory.__name__  # type: ignore[no-any-return]


def _option_of_value(value: Any) -> tuple[Any, Any]:
    if isinstance(family := getattr(value, "family", None), Family) and isinstance(
        value, Aggregate
    ):
        return Structure(value.cls), family
    if value is None:
        return NONE, None
    if text := text_type(value):
        return text, None
    if isinstance(known := type_in(value), Scalar | Array):
        ((kind, constants),) = kinds_in(value).items()
        return kind, known if isinstance(known, Array) else constants
    if isinstance(value, Aggregate):
        value.symbol()  # It starts again, with the object as a record.
    sites = decisions().frame.context.sites(value)
    what = describe(value) if not isinstance(value, Sym) else f"a value of type {value.type}"
    decisions().require_late(
        sites, f"a container that changes at run time cannot hold {what}", _STORABLE
    )


def _option_of_type(type: Type) -> tuple[Any, Any]:
    match type:
        case c.Collection():
            return Structure(type.python), Family.of_type(type)
        case TupleType(items) | c.NamedTupleType(_, items):
            kind = Structure(getattr(type, "cls", tuple), len(items))
            return kind, [*map(Contents.of_type, items)]
        case Array():
            return _array_kind(type), type
    return NONE if isinstance(type, c.Nothing) else type, None


def _array_kind(type: Any) -> Array:
    return Array(type.dtype, (None,) * len(type.shape))


def _constants(kind: Any, detail: Any) -> Any:
    return (None,) if isinstance(kind, Fixed) else detail if isinstance(kind, Scalar) else None


def _rank(type: Type) -> tuple[bool, str]:
    """NumPy's scalars come last, where they need no test."""
    return isinstance(type, Scalar) and not type.weak, repr(type)
