"""Run-time containers as staged values, and putting values in and taking them out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import DeadEndError
from graphkit.frontend.branches import negation
from graphkit.frontend.decisions import decisions
from graphkit.frontend.dynamic.item_types import Contents, Family
from graphkit.frontend.dynamic.method_table import METHODS, method_of
from graphkit.frontend.joins import NONE, Slot, Structure, as_text, kinds_in, text_type
from graphkit.frontend.kinds import is_kept_apart, promoted_type
from graphkit.frontend.mixed import Mixed, any_of
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate
from graphkit.ir import (
    Sym,
    TupleType,
    UnsupportedError,
    VerificationError,
    as_sym,
    convert,
    emit,
    unpack,
)
from graphkit.ir.core import Undefined
from graphkit.ops import containers as c


@dataclass(frozen=True, eq=False)
class Container(Aggregate):
    """A list, deque, dict, set or record of the program. In a form, `sym` is a slot."""

    sym: Any
    family: Family

    @property
    def cls(self) -> type:  # type: ignore[override]
        return self.family.cls

    @property
    def is_record(self) -> bool:
        return isinstance(self.sym.type, c.RecordType)

    @property
    def names(self) -> tuple[str, ...]:
        return self.family.names

    def member(self, name: str) -> Any:
        if self.is_record:
            return METHODS[object, "attribute"](decisions().frame, self, name)
        if name == "maxlen" and hasattr(self.cls, name):
            return self.family.setting
        if (found := method_of(self, self.cls, name)) is not None:
            return found
        if hasattr(self.cls, name):
            problem = f".{name} cannot be compiled for {self.what} that changes at run time"
            raise UnsupportedError(problem, "Write it as a loop.")
        raise VerificationError.of(
            AttributeError(f"{self.cls.__name__!r} object has no attribute {name!r}")
        )

    def special(self, name: str) -> Any:
        if self.is_record:
            return METHODS[object, "special"](decisions().frame, self, name)
        return method_of(self, self.cls, name)

    def truth(self) -> Any:
        return asked_for_truth(self)

    def steps(self) -> Any:
        return asked_for_steps(self)

    def symbol(self) -> Sym:
        return self.sym  # type: ignore[no-any-return]

    def parts(self) -> list[Any]:
        return [self.sym]

    def with_parts(self, parts: list[Any]) -> Container:
        return Container(parts[0], self.family)

    def joined(self, other: Any, unify: Callable[[Any, Any], Any]) -> Any:
        if not isinstance(other, Container):
            if type(other) is self.cls:
                decisions().postpone(*decisions().frame.context.sites(other))
            return None
        if other.cls is not self.cls:
            return None
        self.family.merge(other.family)
        decisions().restart_if_stale()
        is_same = self.sym is other.sym and getattr(self.sym, "scope", None) is not None
        return (
            self
            if is_same and self.sym.scope.builder
            else Container(Slot(self.sym.type), self.family)
        )


def asked_for_truth(owner: Aggregate) -> Any:
    method = owner.special("__bool__") or owner.special("__len__")
    return True if method is None else decisions().frame.call(method)


def asked_for_steps(owner: Aggregate) -> Any:
    if (method := owner.special("__iter__")) is None:
        raise VerificationError.of(TypeError(f"{owner.cls.__name__!r} object is not iterable"))
    return decisions().frame.call(method)


@dataclass(frozen=True, eq=False)
class Boxed(Mixed):
    """A value that has come out of a container as an `Either`, and can go back in as it is."""

    box: Sym
    contents: Contents

    def value_as(self, kind: Any) -> Any:
        if len(self.kinds[kind] or ()) == 1:
            return super().value_as(kind)
        return _opened(self.contents, kind, emit(c.Narrow(self.box, self.contents.type_for(kind))))

    def value_or_any(self, kind: Any) -> Any:
        return Mixed(self.kinds, self.promoted, self.tags, self.apart).value_or_any(kind)

    def boxed(self) -> Sym:
        return self.box


def stored(contents: Contents, value: Any) -> Sym:
    """The symbol to store for a value, in contents that are widened to hold it."""
    (sym,) = all_stored([(contents, value)])
    return sym


def all_stored(pairs: list[tuple[Contents, Any]]) -> list[Sym]:
    pairs = [(contents, as_staged(value)) for contents, value in pairs]
    for contents, value in pairs:
        contents.admit(value)
    decisions().restart_if_stale()
    return [_packed(contents, value) for contents, value in pairs]


def as_key(value: Any) -> Sym:
    """The symbol to look a value up by. Numbers that are equal find the same."""

    def plainest(value: Any) -> Any:
        if isinstance(value, Mixed) and value.is_exact:
            return value.promoted
        return tuple(map(plainest, value)) if isinstance(value, tuple) else value

    return stored(Contents(), plainest(value))


def _packed(contents: Contents, value: Any) -> Sym:
    type = contents.type()
    if isinstance(value, Boxed) and value.box.type is type:
        return value.box
    if isinstance(value, Mixed):
        return split(lambda one: _packed(contents, one), value)  # type: ignore[no-any-return]
    kind = text_type(value) or next(iter(kinds_in(value)))
    option = contents.type_for(kind)
    if isinstance(value, tuple):
        sym = as_sym(tuple(map(_packed, contents.options[kind], value)))
        sym = emit(c.Widen(sym, option)) if isinstance(option, c.NamedTupleType) else sym
    elif value is None:
        sym = emit(c.MakeNone())
    elif isinstance(value, Container):
        sym = value.sym
    else:
        sym = as_text(value) if text_type(value) else convert(value, option)
    return emit(c.Widen(sym, type)) if isinstance(type, c.Either) else sym


def loaded(contents: Contents, sym: Sym) -> Any:
    """The staged value of what has been read from a container."""
    if not contents.options:  # Nothing is ever put there. The read fails, but may be dropped.
        is_keyed = any(isinstance(x.type, c.DictType | c.SetType) for x in sym.op.inputs)
        emit(ops.Raise(KeyError if is_keyed else IndexError, ("the container is empty",)))
        raise DeadEndError
    if not isinstance(sym.type, c.Either):
        return _opened(contents, next(iter(contents.options)), sym)
    if not decisions().tagged:
        decisions().tagged = decisions().is_stale = True
        decisions().restart_if_stale()
    kinds, tests = contents.kinds, [emit(c.Is(sym, x)) for x in sym.type.options[:-1]]
    by_type = dict(zip(sym.type.options, [*tests, negation(any_of(tests))]))
    tags = {kind: by_type[contents.type_for(kind)] for kind in kinds}

    def if_it_is(kind: Any) -> Any:
        type = contents.type_for(kind)
        (value,) = ops.cond(
            tags[kind], lambda: [emit(c.Narrow(sym, type))], lambda: [emit(Undefined(type))]
        )
        return _opened(contents, kind, value)

    apart = {kind: if_it_is(kind) for kind in kinds if is_kept_apart(kind, kinds)}
    wide = promoted_type(kinds)
    return Boxed(kinds, wide and emit(c.Promote(sym, wide)), tags, apart, sym, contents)


def _opened(contents: Contents, kind: Any, sym: Sym) -> Any:
    detail = contents.options[kind]
    if isinstance(detail, Family):
        return Container(sym, detail)
    if isinstance(kind, Structure):
        if isinstance(sym.type, c.NamedTupleType):
            sym = emit(c.Narrow(sym, TupleType(sym.type.items)))
        return tuple.__new__(kind.cls, map(loaded, detail, unpack(sym)))
    return None if kind == NONE else sym


def as_staged(value: Any) -> Any:
    """A symbol of one of the containers' types as what staging has for it. Anything else stays."""
    if isinstance(value, Sym) and isinstance(value.type, _WRAPPED):
        return loaded(Contents.of_type(value.type), value)
    return value


def from_primitive(value: Any) -> Any:
    """The same, but a tuple stays the symbol that it is."""
    return (
        value if isinstance(value, Sym) and isinstance(value.type, TupleType) else as_staged(value)
    )


_WRAPPED = c.Collection, c.Either, c.NamedTupleType, c.Nothing, TupleType


def family_here(cls: type, *more: Any, names: tuple[str, ...] = (), setting: Any = None) -> Family:
    """That of the containers which the current expression makes."""
    decided = decisions()
    decided.is_used = True
    key = decided.site(cls, names, setting, *more)
    return decided.families.setdefault(key, Family(cls, names, setting))  # type: ignore[no-any-return]


def made(family: Family, values: list[Any]) -> Container:
    """A new container. For a dict, the values are each key and then its item."""
    parts = family.parts
    items = all_stored([(parts[at % len(parts)], x) for at, x in enumerate(values)])
    if not values or family.setting == 0:
        family.allow_empty()
    type = family.type()
    decisions().restart_if_stale()
    return Container(emit(c.MakeCollection(type, items)), family)


def at_run_time(known: Any, *more: Any) -> Container:
    """A run-time container with the items of a known one."""
    values = [x for pair in known.items() for x in pair] if isinstance(known, dict) else [*known]
    return made(family_here(type(known), *more), values)


def new_list(sym: Sym, items: Contents) -> Container:
    """A list that an op has made, of these items, as one that may come to hold others too."""
    family = family_here(list, sym.op.__class__)
    family.items.absorb(items)
    family.allow_empty()
    type = family.type()
    decisions().restart_if_stale()
    if type is sym.type:
        return Container(sym, family)
    wider = emit(c.MakeCollection(type))
    emit(c.Routine("extend", (wider, sym)))
    return Container(wider, family)
