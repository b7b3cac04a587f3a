"""The ops on containers that take a few steps, however much a container holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from graphkit.ir import (
    AnyOf,
    Containment,
    Element,
    Op,
    Operand,
    Operands,
    Scalar,
    Sym,
    TupleType,
    Type,
    VerificationError,
    Work,
    index,
    operand,
    operands,
    pybool,
    unit,
)
from graphkit.ir.types import Text, holds_memory, refines
from graphkit.ops.containers.container_types import (
    Bytes,
    Collection,
    DequeType,
    DictType,
    ListType,
    RecordType,
    SetType,
    parts_of_type,
)

_SEQUENCE = AnyOf(ListType, DequeType)
_TABLE = AnyOf(DictType, SetType)
_SIZED = AnyOf(ListType, DequeType, DictType, SetType, Text, Bytes)


class ContainerOp(Op):
    """The family of ops on containers, strings and alternatives."""

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return Work(1, bytes=0)


def require_fit(value: Sym, type: Type) -> None:
    if not refines(value.type, type):
        raise VerificationError(f"{type} is needed, not {value.type}; see Widen")


def item_type(container: Sym) -> Type:
    """What indexing gives: for a dict a value, and for a set an item."""
    if isinstance(container.type, Text | Bytes):
        return container.type if isinstance(container.type, Text) else index
    return parts_of_type(container.type)[-1]


class _Keyed(ContainerOp):
    """The family of ops on one place in a container."""

    def verify(self) -> None:
        container, key = self.inputs[:2]
        is_integer = isinstance(key.type, Scalar) and key.type.kind in "iu"
        if not isinstance(container.type, DictType | SetType) and not is_integer:
            raise VerificationError.of(TypeError(f"an index must be an integer, not {key.type}"))


class MakeCollection(ContainerOp):
    """A new container with these items: for a dict, each key and then its value."""

    type: Collection
    items: Operands = operands(reads=False, default=())

    def infer(self) -> Type:
        parts, count = parts_of_type(self.type), len(self.items)
        if count != len(parts) if isinstance(self.type, RecordType) else count % len(parts):
            raise VerificationError(f"{self.type} cannot be made of {count} values")
        for at, item in enumerate(self.items):
            require_fit(item, parts[at % len(parts)])
        return self.type

    def contained(self) -> list[Containment]:
        return [Containment(item) for item in self.items]

    def evaluate(self, items: tuple[Any, ...]) -> Any:
        if isinstance(self.type, RecordType):
            return self.type.holding(items)
        made = self.type.blank()
        if isinstance(self.type, DictType):
            for key, value in zip(items[::2], items[1::2]):
                made[key] = value
        else:
            (made.update if isinstance(self.type, SetType) else made.extend)(items)
        return made


class Length(ContainerOp):
    """`len(container)`."""

    container: Operand = operand(_SIZED)
    result = index

    def may_fail(self) -> bool:
        return False

    def evaluate(self, container: Any) -> int:
        return len(container)


class GetItem(_Keyed):
    """`container[at]`. In a `defaultdict` or a `Counter`, the key must be there."""

    container: Operand = operand(AnyOf(ListType, DequeType, DictType, Text, Bytes), aliased=True)
    at: Operand = operand()

    def infer(self) -> Type:
        return item_type(self.container)

    def elements(self) -> list[Element]:
        return _place(self.container, self.at)

    def evaluate(self, container: Any, key: Any) -> Any:
        return container[key]


class SetItem(_Keyed):
    """`container[at] = value`."""

    container: Operand = operand(AnyOf(ListType, DequeType, DictType), reads=False, writes=True)
    at: Operand = operand()
    value: Operand = operand(reads=False)
    result = unit

    def verify(self) -> None:
        super().verify()
        require_fit(self.value, item_type(self.container))
        if isinstance(self.container.type, DictType):
            require_fit(self.at, self.container.type.key)

    def elements(self) -> list[Element]:
        return _place(self.container, self.at)

    def contained(self) -> list[Containment]:
        return [Containment(x, self.container) for x in (self.at, self.value)]

    def evaluate(self, container: Any, key: Any, value: Any) -> None:
        container[key] = value


def _place(container: Sym, key: Sym) -> list[Element]:
    return [Element(container, (key,))] if isinstance(container.type, ListType | DequeType) else []


class Append(ContainerOp):
    """Add an item to a set, or at the end of a list or a deque, or at the `left` of a deque."""

    container: Operand = operand(AnyOf(ListType, DequeType, SetType), writes=True)
    item: Operand = operand(reads=False)
    left: bool = False
    result = unit

    def verify(self) -> None:
        require_fit(self.item, item_type(self.container))
        if self.left and not isinstance(self.container.type, DequeType):
            raise VerificationError("only a deque can grow at the left")

    @property
    def method(self) -> str:
        return "add" if isinstance(self.container.type, SetType) else "append" + "left" * self.left

    def contained(self) -> list[Containment]:
        return [Containment(self.item, self.container)]

    def evaluate(self, container: Any, item: Any) -> None:
        getattr(container, self.method)(item)


class InsertItem(_Keyed):
    """`container.insert(at, item)`."""

    container: Operand = operand(_SEQUENCE, writes=True)
    at: Operand = operand()
    item: Operand = operand(reads=False)
    result = unit

    def verify(self) -> None:
        super().verify()
        require_fit(self.item, item_type(self.container))

    def contained(self) -> list[Containment]:
        return [Containment(self.item, self.container)]

    def evaluate(self, container: Any, key: int, item: Any) -> None:
        container.insert(key, item)


class PopItem(_Keyed):
    """Remove what is at a position or a key, and give it. From a set it gives nothing."""

    container: Operand = operand(AnyOf(_SEQUENCE, _TABLE), writes=True, aliased=True)
    at: Operand = operand()

    def infer(self) -> Type:
        return unit if isinstance(self.container.type, SetType) else item_type(self.container)

    def evaluate(self, container: Any, key: Any) -> Any:
        if isinstance(self.container.type, SetType):
            return container.remove(key)
        if not isinstance(self.container.type, DequeType):
            return container.pop(key)
        item = container[key]
        del container[key]
        return item


class Contains(ContainerOp):
    """`at in container`, for a dict or a set."""

    container: Operand = operand(_TABLE)
    at: Operand = operand()
    result = pybool

    def evaluate(self, container: Any, key: Any) -> bool:
        return key in container


class EndKey(ContainerOp):
    """The first or the last key of a dict. An empty one raises `KeyError`."""

    container: Operand = operand(DictType, aliased=True)
    last: bool

    def infer(self) -> Type:
        return parts_of_type(self.container.type)[0]

    def evaluate(self, container: Any) -> Any:
        if not container:
            raise KeyError("dictionary is empty")
        return next(reversed(container) if self.last else iter(container))


class Clear(ContainerOp):
    """`container.clear()`."""

    container: Operand = operand(AnyOf(_SEQUENCE, _TABLE), writes=True)
    result = unit

    def evaluate(self, container: Any) -> None:
        container.clear()


class Listed(ContainerOp):
    """A new list of a set's items, or of a dict's keys, values or items.

    Unless it is `ordered`, those of a set may come in another order than Python's.
    """

    container: Operand = operand(_TABLE)
    part: Literal["keys", "values", "items"] = "keys"
    ordered: bool = True

    def infer(self) -> Type:
        parts = parts_of_type(self.container.type)
        if len(parts) == 1 and self.part != "keys":
            raise VerificationError(f"a set has no {self.part}")
        return ListType(
            {"keys": parts[0], "values": parts[-1], "items": TupleType(parts)}[self.part]
        )

    def contained(self) -> list[Containment]:
        return [Containment(self.container)] * holds_memory(self.infer())

    def evaluate(self, container: Any) -> list[Any]:
        return list(container if self.part == "keys" else getattr(container, self.part)())


class _OnField(ContainerOp):
    @property
    def position(self) -> int:
        kind, name = self.inputs[0].type, self.name  # type: ignore[attr-defined]
        assert isinstance(kind, RecordType)
        if name not in kind.names:
            raise VerificationError(f"{kind.cls.__name__} has no field {name!r}")
        return kind.names.index(name)

    def may_fail(self) -> bool:
        return False


class GetField(_OnField):
    """An attribute of a record."""

    record: Operand = operand(RecordType, aliased=True)
    name: str

    def infer(self) -> Type:
        return parts_of_type(self.record.type)[self.position]

    def evaluate(self, record: Any) -> Any:
        return getattr(record, self.name)


class SetField(_OnField):
    """Assign to an attribute of a record."""

    record: Operand = operand(RecordType, reads=False, writes=True)
    name: str
    value: Operand = operand(reads=False)
    result = unit

    def verify(self) -> None:
        require_fit(self.value, parts_of_type(self.record.type)[self.position])

    def contained(self) -> list[Containment]:
        return [Containment(self.value, self.record)]

    def evaluate(self, record: Any, value: Any) -> None:
        object.__setattr__(record, self.name, value)


class Identical(ContainerOp):
    """`a is b`. It counts as a write, so that no pass takes one container for an equal one."""

    a: Operand = operand(Collection, writes=True)
    b: Operand = operand(Collection, writes=True)
    result = pybool

    def evaluate(self, a: Any, b: Any) -> bool:
        return a is b
