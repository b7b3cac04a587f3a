"""Objects of plain classes and dataclasses that the function makes.

An object is its fields, which are places. One that a branch or a loop chooses is copied, as a tuple
would be. Where that could show, since it is then changed, compared with `is`, stored or returned,
staging starts again with all the objects of its class as records.
"""

from __future__ import annotations

import abc
import dataclasses
import inspect
import operator
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from graphkit.frontend import operators
from graphkit.frontend.activation import Activation, name_symbols, python
from graphkit.frontend.attributes import bound, get_attribute, is_staged
from graphkit.frontend.decisions import Need, decisions
from graphkit.frontend.dynamic.item_types import Family
from graphkit.frontend.dynamic.method_table import method
from graphkit.frontend.dynamic.packing import (
    Container,
    asked_for_steps,
    asked_for_truth,
    loaded,
    made,
    stored,
)
from graphkit.frontend.joins import Maybe
from graphkit.frontend.libraries import is_library
from graphkit.frontend.standins import Aggregate, Intrinsic, Partial
from graphkit.ir import UnsupportedError, VerificationError, emit
from graphkit.ir.core import Check
from graphkit.ir.symbol import Scope
from graphkit.ops import containers as c

_HOOKS = "__new__", "__getattr__", "__getattribute__", "__del__"
_COMPARISONS = {f"__{x}__": x for x in ("eq", "ne", "lt", "le", "gt", "ge")}


def _as_records(cls: type) -> Need:
    return Need("records", cls)


@dataclass(eq=False)
class Instance(Aggregate):
    """`home` is the block that made it. A copy has none. One that `is_copied` must not change."""

    cls: type
    fields: dict[str, Any]
    home: Scope | None
    is_copied: bool = False

    @property
    def names(self) -> Any:
        return self.fields.keys()

    def member(self, name: str) -> Any:
        return _attribute(decisions().frame, self, name)

    def special(self, name: str) -> Any:
        return _special(decisions().frame, self, name)

    def truth(self) -> Any:
        return asked_for_truth(self)

    def steps(self) -> Any:
        return asked_for_steps(self)

    def symbol(self) -> NoReturn:
        problem = f"{self.what} cannot be stored or passed on before its __init__ has ended"
        decisions().require_late([_as_records(self.cls)], problem, "Do that afterwards.")

    def parts(self) -> list[Any] | None:
        return list(self.fields.values()) if self.home is None else None

    def with_parts(self, parts: list[Any]) -> Instance:
        return Instance(self.cls, dict(zip(self.fields, parts)), None, is_copied=True)

    def parts_like(self, form: Any) -> list[Any]:
        return [self.fields[name] for name in form.fields]

    def joined(self, other: Any, unify: Callable[[Any, Any], Any]) -> Any:
        if self is other and self.home is not None and self.home.builder is not None:
            return self
        if not isinstance(other, Instance) or other.cls is not self.cls:
            return None
        is_changing = any(
            decisions().frame.context.places.is_tracked(x.fields) for x in (self, other)
        )
        if is_changing or self.fields.keys() != other.fields.keys():
            self.symbol()
        self.is_copied = other.is_copied = True
        parts = [unify(value, other.fields[name]) for name, value in self.fields.items()]
        is_same = self.home is None and all(map(operator.is_, parts, self.fields.values()))
        return self if is_same else self.with_parts(parts)


def is_plain_class(cls: type) -> bool:
    """Whether making an object of it runs no code but its `__init__`, which staging can read."""
    bases = [x for x in cls.__mro__[:-1] if x not in (abc.ABC, typing.Generic)]
    hooks = (*_HOOKS, *(() if _is_frozen(cls) else ["__setattr__"]))
    if type(cls) not in (type, abc.ABCMeta) or any(map(is_library, bases)) or not bases:
        return False
    initializer = inspect.getattr_static(cls, "__init__")
    is_readable = (
        initializer is object.__init__ or is_staged(initializer) or dataclasses.is_dataclass(cls)
    )
    return is_readable and not any(name in vars(base) for base in bases for name in hooks)


def _is_frozen(cls: type) -> bool:
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


def construct(frame: Activation, cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    python(object.__new__, cls)  # An abstract class raises.
    instance = Instance(cls, {}, frame.context.builder.scope)
    initialize(frame, instance, cls, *args, **kwargs)
    if _as_records(cls) not in decisions().late:
        return instance
    names = tuple(instance.fields)
    family = decisions().families.setdefault(_as_records(cls), Family(cls, names))
    if set(family.names) != set(names) or any(
        isinstance(x, Maybe) for x in instance.fields.values()
    ):
        raise _uneven(cls)
    instance.is_copied = True
    return made(family, [instance.fields[name] for name in family.names])


def _uneven(cls: type) -> UnsupportedError:
    problem = f"the objects of {cls.__name__} do not all have the same attributes"
    return UnsupportedError(problem, "Give each of them a value in __init__.")


@method(object, "__init__")
def initialize(frame: Activation, instance: Any, cls: type, /, *args: Any, **kwargs: Any) -> None:
    """Run the `__init__` that a class has or inherits."""
    initializer = inspect.getattr_static(cls, "__init__")
    if is_staged(initializer):
        frame.call(bound(frame, instance, cls, "__init__"), *args, **kwargs)
    elif initializer is object.__init__:
        python(lambda: object(*args, **kwargs))
    else:
        _initialize_dataclass(frame, instance, cls, initializer, args, kwargs)


def _initialize_dataclass(
    frame: Activation, instance: Any, cls: Any, initializer: Any, args: Any, kwargs: Any
) -> None:
    given = python(lambda: inspect.signature(initializer).bind(None, *args, **kwargs)).arguments
    outside, fields, extra = frame.context.outside, dataclasses.fields(cls), []
    for name, field in cls.__dataclass_fields__.items():
        holder = outside.fixed(field)
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            frame.context.decisions.nodes.append(field)
            value = frame.call(get_attribute(frame, holder, "default_factory"))
            frame.context.decisions.nodes.pop()
        elif field.default is not dataclasses.MISSING:
            value = get_attribute(frame, holder, "default")
        else:
            continue
        if field in fields:
            _assign(frame, instance, name, value)
        elif name in inspect.signature(initializer).parameters:  # An InitVar.
            extra.append(value)
    if hasattr(cls, "__post_init__"):
        frame.call(bound(frame, instance, cls, "__post_init__"), *extra)


def replaced(frame: Activation, instance: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`."""
    cls = instance.cls if isinstance(instance, Aggregate) else type(instance.value)
    kept = (x.name for x in dataclasses.fields(cls) if x.init and x.name not in changes)
    return construct(frame, cls, (), {x: get_attribute(frame, instance, x) for x in kept} | changes)


# ---- Attributes ----


@method(object, "attribute")
def _attribute(frame: Activation, owner: Any, name: str) -> Any:
    member = inspect.getattr_static(owner.cls, name, None)
    if isinstance(member, property) or (name not in owner.names and is_staged(member)):
        return bound(frame, owner, owner.cls, name)
    if name not in owner.names:
        if name == "__class__":
            return owner.cls
        if inspect.ismemberdescriptor(member) or not hasattr(owner.cls, name):
            raise VerificationError.of(_missing(owner, name))
        return get_attribute(frame, owner.cls, name)
    if isinstance(owner, Container):
        contents = owner.family.parts[owner.family.names.index(name)]
        return loaded(contents, emit(c.GetField(owner.sym, name)))
    if isinstance(value := owner.fields[name], Maybe):
        emit(Check(value.bound, str(_missing(owner, name)), AttributeError))
        return value.value
    return value


def _missing(owner: Any, name: str) -> AttributeError:
    return AttributeError(f"{owner.cls.__name__!r} object has no attribute {name!r}")


@method(object, "special")
def _special(frame: Activation, owner: Any, name: str) -> Any:
    member = inspect.getattr_static(owner.cls, name, None)
    if is_staged(member):
        return bound(frame, owner, owner.cls, name)
    if name == "__ne__" and (equal := _special(frame, owner, "__eq__")) is not None:
        return Intrinsic(lambda frame, other: frame.call(operator.not_, frame.call(equal, other)))
    if name in _COMPARISONS and inspect.isfunction(member) and dataclasses.is_dataclass(owner.cls):
        return Partial(Intrinsic(_compare_fields), (_COMPARISONS[name], owner), {})
    if name in ("__eq__", "__ne__") and member is getattr(object, name):
        return Intrinsic(
            lambda frame, other: operators.same_object(frame, owner, other, name == "__eq__")
        )
    return None


def _compare_fields(frame: Activation, name: str, a: Any, b: Any) -> Any:
    if not isinstance(b, Aggregate) or b.cls is not a.cls:
        return python(getattr(operator, name), object(), object())
    names = [x.name for x in dataclasses.fields(a.cls) if x.compare]
    return operators.binary(frame, name, tuple(map(a.member, names)), tuple(map(b.member, names)))


@method(object, "__setattr__")
def set_attribute(frame: Activation, owner: Any, name: str, value: Any) -> None:
    if _is_frozen(owner.cls):
        raise VerificationError.of(
            dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        )
    _assign(frame, owner, name, value)


def _assign(frame: Activation, owner: Any, name: str, value: Any) -> None:
    member = inspect.getattr_static(owner.cls, name, None)
    if not owner.cls.__dictoffset__ and not inspect.ismemberdescriptor(member):
        raise VerificationError.of(_missing(owner, name))
    name_symbols(value, name)
    if isinstance(owner, Container):
        if name not in owner.family.names:
            raise _uneven(owner.cls)
        contents = owner.family.parts[owner.family.names.index(name)]
        emit(c.SetField(owner.sym, name, stored(contents, value)))
    elif owner.is_copied or owner.home.builder is None:
        owner.symbol()
    else:
        frame.context.places.assign(owner.fields, name, value, owner.home)
