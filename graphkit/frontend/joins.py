"""Joining the Python values that a variable holds on two paths.

The join is a *form*: the same nest of tuples, lists and dicts, with a `Slot` wherever the paths
differ. The slots become the results of an `If`, or the carried values of a loop. Where the type of
a scalar differs, the form has a `Mixed` with slots inside.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphkit import ops
from graphkit.frontend.kinds import Kinds, is_kept_apart, merged, promoted_type
from graphkit.frontend.mixed import Mixed, all_of, any_of, promoted
from graphkit.frontend.sameness import state_of
from graphkit.frontend.standins import Aggregate, External, StandIn
from graphkit.ir import Array, Scalar, Sym, Type, constant, convert, emit, i64, pybool, type_of
from graphkit.ir.core import Undefined
from graphkit.ir.trees import exact_key
from graphkit.ir.types import WEAK_TYPES, join
from graphkit.ops.containers import Bytes, Text, TextConst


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


class Fixed(NamedTuple):
    """The kind that is one object, such as a dtype."""

    key: object


class Structure(NamedTuple):
    """The kind of the tuples of one class and length, or of the containers of one class."""

    cls: type
    length: int | None = None


NONE = Fixed(None)


class Joining(NamedTuple):
    """How to join."""

    copied: Callable[[Any], None]
    """Is told of each list or dict for which the form has a copy: it must not change again."""
    tagged: bool
    loose: bool = False
    """Whether arrays of different dtypes, and different strings, dtypes and classes, may mix."""
    unions: bool = False
    """Whether None may mix with anything, objects of several classes with each other, and
    different strings make one that is not known."""


class MismatchError(Exception):
    """Two `values` have no common form."""

    def __init__(self, message: str, values: tuple[Any, ...] = ()) -> None:
        super().__init__(message)
        self.values = values


def text_type(value: Any) -> Type | None:
    """That of a string or of bytes, known or not."""
    if type(value) in (str, bytes):
        return Text() if type(value) is str else Bytes()
    known = type_in(value)
    return known if isinstance(known, Text | Bytes) else None


def as_text(value: Any) -> Sym:
    return value if isinstance(value, Sym) else emit(TextConst(value))


def is_number(value: Any) -> bool:
    return type(value) in WEAK_TYPES or isinstance(value, np.number | np.bool_)


def type_in(value: Any) -> Type | None:
    """The type of a symbol, a slot or a number."""
    if isinstance(value, Sym | Slot):
        return value.type
    return type_of(value) if is_number(value) else None


def describe(value: Any) -> str:
    if (known := type_in(promoted(value))) is not None:
        return known.python.__name__ if known in WEAK_TYPES.values() else str(known)  # type: ignore[attr-defined]
    if isinstance(value, tuple | list | dict):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, External) and isinstance(value.value, enum.Enum):
        return describe(value.value)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, StandIn):
        return value.what
    return repr(value) if value is None or isinstance(value, str) else "an object"


def parts_of(value: Any) -> list[Any] | None:
    if isinstance(value, Mixed):
        return [value.promoted, value.tags, value.apart]
    if isinstance(value, Aggregate):
        return value.parts()
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    if isinstance(value, Slot) or not isinstance(value, tuple | list | dict):
        return None
    return list(value.values() if isinstance(value, dict) else value)


def rebuilt(model: Any, parts: list[Any]) -> Any:
    if all(new is old for new, old in zip(parts, parts_of(model) or ())):
        return model
    if isinstance(model, Mixed):
        return Mixed(model.kinds, *parts)
    if isinstance(model, Aggregate):
        return model.with_parts(parts)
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


def unify(a: Any, b: Any, how: Joining) -> Any:
    """The form that holds both. A symbol whose block is closed always takes a slot."""
    if a is UNUSED or b is UNUSED:
        a = b = b if a is UNUSED else a
    if isinstance(a, Sym | Mixed) and a is b and _is_visible(a):
        return a
    if a is not b and any(x is UNBOUND or isinstance(x, Maybe) for x in (a, b)):
        a, b = _as_maybe(a), _as_maybe(b)
    if is_number(a) and exact_key(a) == exact_key(b):
        return a
    if isinstance(a, Mixed) or isinstance(b, Mixed):
        return _mix(a, b, how)
    if isinstance(a, Aggregate) or isinstance(b, Aggregate):
        pair = (a, b) if isinstance(a, Aggregate) else (b, a)
        if (form := pair[0].joined(pair[1], functools.partial(unify, how=how))) is not None:
            return form
    elif (text := text_type(a)) and text is text_type(b) and _are_unknown_texts(a, b, how):
        return Slot(text)
    elif (first := type_in(a)) is not None and (second := type_in(b)) is not None:
        if (common := join(first, second)) is not None:
            return _mix(a, b, how) if isinstance(common, Scalar) else Slot(common)
    elif (left := parts_of(a)) is not None and (right := parts_of(b)) is not None:
        if _are_built_alike(a, b) and len(left) == len(right):
            return _container(a, b, [unify(x, y, how) for x, y in zip(left, right)], how)
    elif a is b or (isinstance(a, str | bytes | np.dtype | range) and state_of(a) == state_of(b)):
        return a
    if how.loose or (how.unions and make_a_union(a, b)):
        return _mix(a, b, how)
    raise _mismatch(a, b)


def make_a_union(a: Any, b: Any) -> bool:
    """Whether one is None, or they are objects of two classes."""
    are_objects = isinstance(a, Aggregate) and isinstance(b, Aggregate)
    return a is None or b is None or (are_objects and a.cls is not b.cls)


def _are_unknown_texts(a: Any, b: Any, how: Joining) -> bool:
    return type_in(a) is not None or type_in(b) is not None or (how.unions and a != b)


def _are_built_alike(a: Any, b: Any) -> bool:
    return type(a) is type(b) and (type(a) is not dict or state_of([*a]) == state_of([*b]))


def _container(a: Any, b: Any, parts: list[Any], how: Joining) -> Any:
    """What stands for two containers of one kind, given what stands for their parts."""
    joined = rebuilt(a, parts)
    if isinstance(a, tuple) and a is not b and hasattr(a, "__dict__"):
        return tuple.__new__(type(a), joined)  # Their own attributes may differ.
    if isinstance(a, tuple | slice) or joined is a is b:
        return joined
    # Neither of two different lists stands for the other, even if they are equal now.
    how.copied(a)
    how.copied(b)
    return type(a)(joined)


def _is_visible(value: Any) -> bool:
    if isinstance(value, Sym):
        return value.scope.builder is not None
    return all(map(_is_visible, parts_of(value) or ()))


def _mismatch(a: Any, b: Any) -> MismatchError:
    message = f"{describe(a)} on one path and {describe(b)} on another"
    return MismatchError(message, (a, b))


def kinds_in(value: Any) -> Kinds:
    """The kinds of a value, or none for one that cannot be mixed."""
    if isinstance(value, Mixed):
        return value.kinds
    known = type_in(value)
    if isinstance(known, Array):
        return {Array(known.dtype, (None,) * len(known.shape)): None}
    if isinstance(known, Scalar):
        return {known: None if constant(value) is None else (constant(value),)}
    if isinstance(known, Text | Bytes):
        return {known: None}
    if isinstance(value, Aggregate):
        return {Structure(value.cls): None}
    if isinstance(value, tuple):
        return {Structure(type(value), len(value)): None}
    is_fixed = value is None or isinstance(
        value, str | bytes | type | np.dtype | np.finfo | np.iinfo
    )
    return {Fixed(exact_key(value)): (value,)} if is_fixed else {}


def is_of_kind(value: Any, kind: Any) -> Any:
    return value.tags.get(kind, False) if isinstance(value, Mixed) else kind in kinds_in(value)


def tags_for(kinds: Kinds, test: Sym, a: Any, b: Any) -> dict[Any, Any]:
    """The tags of `a if test else b`, with no branch."""
    ways = (test, a), (emit(ops.Not(test)), b)
    return {
        kind: any_of(all_of([taken, is_of_kind(value, kind)]) for taken, value in ways)
        for kind in kinds
    }


def _mix(a: Any, b: Any, how: Joining) -> Any:
    """The form for values that may be of different kinds."""
    first, second = kinds_in(a), kinds_in(b)
    if not first or not second:
        raise _mismatch(a, b)
    kinds = merged(first, second)
    if any(isinstance(kind, Scalar) for kind in kinds):  # Beside a scalar, a 0-d array is one.
        scalars = ({_scalar_for(kind): constants} for kind, constants in kinds.items())
        kinds = functools.reduce(merged, scalars)
    is_union = how.unions and (NONE in kinds or make_a_union(a, b))
    may_mix = how.loose or _is_loose(a) or _is_loose(b) or is_union
    if promoted_type(kinds) is None and not may_mix:
        raise _mismatch(a, b)
    return form_of(kinds, how.tagged, (a, b), how)


def _is_loose(value: Any) -> bool:
    return isinstance(value, Mixed) and value.promoted is None


def _scalar_for(kind: Any) -> Any:
    return kind.element if isinstance(kind, Array) and not kind.shape else kind


def form_of(
    kinds: Kinds, tagged: bool, values: Sequence[Any] = (), how: Joining | None = None
) -> Any:
    """The form for these kinds. Its arrays keep the static sizes that all of `values` have."""
    if len(kinds) == 1:
        return Slot(*kinds)
    common = promoted_type(kinds)
    form = Mixed(kinds, common and Slot(common), {}, {})
    for kind in kinds if tagged else ():
        form.tags[kind] = Slot(pybool)
        # Converting integers to and fro would take longer than the arithmetic on them.
        is_narrower = common is i64 and kind is not i64 and kinds[kind] is None
        if is_narrower or is_kept_apart(kind, kinds):
            form.apart[kind] = _form_for(kind, values, how)
    return form


def _form_for(kind: Any, values: Sequence[Any], how: Joining | None) -> Any:
    """What holds the values while they are of one kind."""
    if not isinstance(kind, Array | Structure):
        return Slot(kind)
    parts: list[Any] = [
        x.apart.get(kind) if isinstance(x, Mixed) else x for x in values if kind in kinds_in(x)
    ]
    if isinstance(kind, Array):
        return Slot(functools.reduce(join, [x.type for x in parts]))
    return loosened(parts[0] if how is None else unify(parts[0], parts[-1], how))


def _recast(value: Any, form: Mixed) -> Mixed:
    """`value` with the parts that `form` has."""
    if isinstance(value, Mixed):
        own = {kind if kind in form.kinds else _scalar_for(kind): kind for kind in value.kinds}
        wide = form.promoted and value.converted(form.promoted.type)
        tags = {kind: value.tag(own[kind]) for kind in form.tags if kind in own}
        apart = {kind: value.value_or_any(own[kind]) for kind in form.apart if kind in own}
    else:
        (kind,) = kinds_in(value)
        kind = kind if kind in form.kinds else _scalar_for(kind)
        wide, tags, apart = value, {kind: True}, {kind: value}
    tags = {kind: tags.get(kind, False) for kind in form.tags}
    return Mixed(form.kinds, wide, tags, {kind: apart.get(kind, UNUSED) for kind in form.apart})


def loosened(value: Any) -> Any:
    """The form of a value that is expected to change."""
    if isinstance(value, Mixed):
        return form_of(value.kinds, bool(value.tags), [value])
    if (known := type_in(value)) is not None:
        return Slot(known)
    parts = parts_of(value)
    return (
        rebuilt(value, list(map(loosened, parts)))
        if parts and isinstance(value, tuple | Aggregate)
        else value
    )


def signature(form: Any) -> Any:
    """Equal for forms with the same slots in the same places."""
    parts = parts_of(form)
    if isinstance(form, Mixed):
        return exact_key(form.kinds), signature(parts)
    if parts is not None:
        return type(form), tuple(map(signature, parts))
    return form if isinstance(form, Slot | Absent) else None


def slots_of(form: Any) -> tuple[Type, ...]:
    """The type of each slot, in order."""
    if isinstance(form, Slot):
        return (form.type,)
    return tuple(type for part in parts_of(form) or () for type in slots_of(part))


def take(form: Any, value: Any) -> list[Sym]:
    """A symbol of the right type from `value` for each slot of `form`."""
    if isinstance(form, Slot):
        value = as_text(value) if isinstance(value, str | bytes) else value
        return [emit(Undefined(form.type)) if value is UNUSED else convert(value, form.type)]
    parts = parts_of(form)
    if parts is None:
        return []
    if isinstance(form, Maybe):
        value = _as_maybe(value)
    if isinstance(form, Mixed) and value is not UNUSED and value is not form:
        value = _recast(value, form)
    given = value.parts_like(form) if isinstance(value, Aggregate) else parts_of(value)
    given = [UNUSED] * len(parts) if value is UNUSED else given
    return [sym for pair in zip(parts, given or ()) for sym in take(*pair)]


def fill(form: Any, make: Any) -> Any:
    """`form` with `make(type)` in each slot."""
    if isinstance(form, Slot):
        return make(form.type)
    parts = parts_of(form)
    return form if parts is None else rebuilt(form, [fill(part, make) for part in parts])


def fill_from(form: Any, symbols: Iterator[Sym]) -> Any:
    return fill(form, lambda _: next(symbols))
