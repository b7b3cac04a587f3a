"""Objects that are no more than their named fields, and so can be compared and written out."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from typing import Any


def is_record(cls: type) -> bool:
    """Whether it is a frozen dataclass whose instances are equal by their fields."""
    options = vars(cls).get("__dataclass_params__")
    return options is not None and options.frozen and options.eq


def is_inert(cls: type) -> bool:
    """Whether an instance can be made, filled in and dropped with none of its class's code run."""
    hooks = "__new__", "__del__", "__getattribute__", "__getattr__"
    return not any(name in vars(base) for base in cls.__mro__[:-1] for name in hooks)


def field_names(cls: type) -> list[str] | None:
    """Those of a dataclass."""
    return [x.name for x in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else None


def may_hold(cls: type, name: str) -> bool:
    """Whether an instance may have this attribute of its own. `__post_init__` can add any."""
    names = field_names(cls)
    if names is not None and (name in names or not hasattr(cls, "__post_init__")):
        return name in names
    return not callable(inspect.getattr_static(cls, name, None))


def fields_of(value: Any) -> dict[str, Any]:
    """All that an instance holds, but for what its properties have cached."""
    cls = type(value)
    slots = (k for base in cls.__mro__ for k, x in vars(base).items() if _is_slot(x))
    held = [*(field_names(cls) or ()), *slots, *getattr(value, "__dict__", ())]
    return {
        name: getattr(value, name)
        for name in held
        if not isinstance(getattr(cls, name, None), functools.cached_property)
        if hasattr(value, name)
    }


def restore(cls: type, fields: dict[str, Any]) -> Any:
    """An instance of an inert class with these fields. Its constructor could do anything."""
    made: Any = object.__new__(cls)
    for name, value in fields.items():
        member = inspect.getattr_static(cls, name, None)
        if hasattr(type(member), "__set__") and not _is_slot(member):
            raise ValueError(f"{cls.__name__}.{name} is a property, which a text cannot set")
        object.__setattr__(made, name, value)
    return made


def _is_slot(member: Any) -> bool:
    return isinstance(member, types.MemberDescriptorType)
