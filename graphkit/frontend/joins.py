"""Joining the Python values that a variable holds on two paths.

The join is a *form*: the same nest of tuples, lists and dicts, with a `Slot` wherever the paths
differ. The slots become the results of an `If`, or the carried values of a loop.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from graphkit.frontend.standins import StandIn
from graphkit.ir import Scalar, Sym, Type, convert, emit, i64, type_of
from graphkit.ir.core import Undefined
from graphkit.ir.trees import exact_key
from graphkit.ir.types import WEAK_TYPES, join


class Absent(enum.Enum):
    UNBOUND = "reading the variable raises"
    UNUSED = "nothing reads the variable on this path"


UNBOUND, UNUSED = Absent.UNBOUND, Absent.UNUSED


class Maybe(NamedTuple):
    """A variable that has been assigned on only some paths."""

    bound: Any
    value: Any


class Slot(NamedTuple):
    type: Type


class MismatchError(Exception):
    """Two values have no common form."""


def is_number(value: Any) -> bool:
    return type(value) in WEAK_TYPES or isinstance(value, np.number | np.bool_)


def type_in(value: Any) -> Type | None:
    """The type of a symbol, a slot or a number."""
    if isinstance(value, Sym | Slot):
        return value.type
    return type_of(value) if is_number(value) else None


def describe(value: Any) -> str:
    if (known := type_in(value)) is not None:
        return known.python.__name__ if known in WEAK_TYPES.values() else str(known)  # type: ignore[attr-defined]
    if isinstance(value, tuple | list | dict):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, StandIn):
        return value.what
    return repr(value) if value is None or isinstance(value, str) else "an object"


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    if isinstance(value, Slot) or not isinstance(value, tuple | list | dict):
        return None
    return list(value.values() if isinstance(value, dict) else value)


def _rebuilt(model: Any, parts: list[Any]) -> Any:
    if all(new is old for new, old in zip(parts, _parts(model) or ())):
        return model
    if isinstance(model, slice):
        return slice(*parts)
    if isinstance(model, dict):
        return dict(zip(model, parts))
    return model._make(parts) if hasattr(model, "_make") else type(model)(parts)


def _as_maybe(value: Any) -> Maybe:
    if isinstance(value, Maybe):
        return value
    if value is UNUSED:
        return Maybe(UNUSED, UNUSED)
    return Maybe(False, UNUSED) if value is UNBOUND else Maybe(True, value)


def unify(a: Any, b: Any, copied: Callable[[Any], None]) -> Any:
    """The form that holds both. A symbol whose block is closed always takes a slot.

    `copied` is told of each list or dict for which the form has a copy: it must not change again.
    """
    if a is UNUSED or b is UNUSED:
        a = b = b if a is UNUSED else a
    if isinstance(a, Sym) and a is b and a.scope.builder is not None:
        return a
    if a is not b and any(x is UNBOUND or isinstance(x, Maybe) for x in (a, b)):
        a, b = _as_maybe(a), _as_maybe(b)
    if is_number(a) and exact_key(a) == exact_key(b):
        return a
    types, parts = (type_in(a), type_in(b)), (_parts(a), _parts(b))
    if types[0] is not None and types[1] is not None:
        if (common := join(types[0], types[1])) is not None:
            return Slot(common if _fits(a, common) and _fits(b, common) else i64)
    elif parts[0] is not None and parts[1] is not None:
        alike = type(a) is type(b) and len(parts[0]) == len(parts[1])
        if alike and (type(a) is not dict or [*a] == [*b]):
            joined = _rebuilt(a, [unify(x, y, copied) for x, y in zip(parts[0], parts[1])])
            if isinstance(a, tuple | slice) or joined is a is b:
                return joined
            # Neither of two different lists stands for the other, even if they are equal now.
            copied(a)
            copied(b)
            return type(a)(joined)
    elif a is b or (isinstance(a, str | np.dtype | range) and type(a) is type(b) and a == b):
        return a
    raise MismatchError(f"{describe(a)} on one path and {describe(b)} on another")


def _fits(value: Any, common: Type) -> bool:
    """False for a sentinel such as -1 that a narrow integer type cannot hold."""
    if type(value) is not int or not isinstance(common, Scalar) or common.dtype.itemsize == 8:
        return True
    return (
        common.kind not in "iu" or np.iinfo(common.dtype).min <= value <= np.iinfo(common.dtype).max
    )


def loosened(value: Any) -> Any:
    """The form of a value that is expected to change."""
    if (known := type_in(value)) is not None:
        return Slot(known)
    parts = _parts(value)
    return (
        _rebuilt(value, list(map(loosened, parts))) if parts and isinstance(value, tuple) else value
    )


def signature(form: Any) -> Any:
    """Equal for forms with the same slots in the same places."""
    parts = _parts(form)
    if parts is not None:
        return type(form), tuple(map(signature, parts))
    return form if isinstance(form, Slot | Absent) else None


def take(form: Any, value: Any) -> list[Sym]:
    """A symbol of the right type from `value` for each slot of `form`."""
    if isinstance(form, Slot):
        return [emit(Undefined(form.type)) if value is UNUSED else convert(value, form.type)]
    parts = _parts(form)
    if parts is None:
        return []
    if isinstance(form, Maybe):
        value = _as_maybe(value)
    given = [UNUSED] * len(parts) if value is UNUSED else _parts(value)
    return [sym for pair in zip(parts, given or ()) for sym in take(*pair)]


def fill(form: Any, make: Any) -> Any:
    """`form` with `make(type)` in each slot."""
    if isinstance(form, Slot):
        return make(form.type)
    parts = _parts(form)
    return form if parts is None else _rebuilt(form, [fill(part, make) for part in parts])


def fill_from(form: Any, symbols: Iterator[Sym]) -> Any:
    return fill(form, lambda _: next(symbols))
