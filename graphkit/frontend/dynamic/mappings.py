"""Dicts and sets at run time."""

from __future__ import annotations

import builtins
import dataclasses
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, ItemsView, KeysView, ValuesView
from dataclasses import dataclass
from typing import Any, Literal

from graphkit.frontend.activation import Activation
from graphkit.frontend.branches import truth
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic import python_methods
from graphkit.frontend.dynamic.item_types import Contents
from graphkit.frontend.dynamic.looping import note_change, over_copy, pair_of
from graphkit.frontend.dynamic.method_table import in_plain_python, method, method_of
from graphkit.frontend.dynamic.packing import (
    Container,
    all_stored,
    as_key,
    asked_for_steps,
    asked_for_truth,
    family_here,
    loaded,
    made,
    new_list,
)
from graphkit.frontend.dynamic.sequences import append, as_container, call, shrinks
from graphkit.frontend.iteration import Steps, items_of, known_items, steps_of
from graphkit.frontend.standins import Aggregate, is_plain
from graphkit.ir import Sym, UnsupportedError, VerificationError, emit
from graphkit.ops import containers as c
from graphkit.ops.containers.container_types import FACTORIES

Part = Literal["keys", "values", "items"]
_VIEWS: dict[str, type] = {"keys": KeysView, "values": ValuesView, "items": ItemsView}


@dataclass(frozen=True, eq=False)
class DictView(Aggregate):
    """`keys()`, `values()` or `items()`."""

    table: Container
    part: Part

    @property
    def cls(self) -> type:  # type: ignore[override]
        return _VIEWS[self.part]

    def member(self, name: str) -> Any:
        raise UnsupportedError(f".{name} of a dict's view cannot be compiled", "Make a set of it.")

    def special(self, name: str) -> Any:
        return method_of(self, self.cls, name)

    def truth(self) -> Any:
        return asked_for_truth(self)

    def steps(self) -> Any:
        return asked_for_steps(self)

    def symbol(self) -> Sym:
        raise UnsupportedError(
            "a dict's view cannot leave the function", "Put list(...) around it."
        )

    def parts(self) -> list[Any]:
        return [self.table]

    def with_parts(self, parts: list[Any]) -> DictView:
        return dataclasses.replace(self, table=parts[0])

    def joined(self, other: Any, unify: Callable[[Any, Any], Any]) -> Any:
        is_alike = isinstance(other, DictView) and other.part == self.part
        return self.with_parts([unify(self.table, other.table)]) if is_alike else None


# ---- Making them ----


def _is_mapping(value: Any) -> bool:
    return issubclass(value.cls if isinstance(value, Container) else type(value), dict)


def _pairs(frame: Activation, items: Any) -> Any:
    return frame.call(frame.call(getattr, items, "items")) if _is_mapping(items) else items


def new_dict(frame: Activation, cls: type, items: Any = (), /, **named: Any) -> Any:
    """`dict(items)`, or one of its kin."""
    decided = frame.context.decisions
    pairs = _pairs(frame, items)
    if cls is dict and not decided.is_late():
        with remedied_by([decided.site()]):
            known = map(items_of, known_items(pairs))
            return frame.context.own({frame.known(key): value for key, value in known} | named)
    return update(frame, made(family_here(cls), []), pairs, **named)


def new_defaultdict(frame: Activation, factory: Any = None, items: Any = (), /) -> Container:
    is_named = any(factory is getattr(builtins, name) for name in FACTORIES)
    setting = factory.__name__ if is_named else factory and frame.context.decisions.site()
    family = family_here(defaultdict, setting=setting)
    family.root.factory = factory
    return update(frame, made(family, []), items)


def new_counter(frame: Activation, items: Any = ()) -> Container:
    counts = made(family_here(Counter), [])
    _count(frame, counts, items)
    return counts


def new_set(frame: Activation, items: Any = ()) -> Any:
    decided = frame.context.decisions
    if not decided.is_late():
        if not isinstance(items, Steps) and is_plain(items):
            return frame.context.own(set(items))
        with remedied_by([decided.site()]):
            return frame.context.own(set(frame.known(known_items(items))))
    found = made(family_here(set), [])
    _update_set(frame, found, items)
    return found


def from_keys(frame: Activation, keys: Any, value: Any = None) -> Any:
    return new_dict(frame, dict, steps_of(keys).mapped(lambda key: (key, value)))


@method(dict, "__ior__")
def update(frame: Activation, table: Container, items: Any = (), /, **named: Any) -> Container:
    for pairs in _pairs(frame, items), list(named.items()):
        in_plain_python(python_methods.put_all)(frame, table, pairs)
    return table


@method(dict, "update")
def _update(frame: Activation, table: Container, /, *args: Any, **named: Any) -> None:
    update(frame, table, *args, **named)


@method(Counter, "update")
def _count(frame: Activation, counts: Container, items: Any = ()) -> None:
    adding = python_methods.add_counts if _is_mapping(items) else python_methods.count_all
    in_plain_python(adding)(frame, counts, items)


method(dict, "copy")(lambda frame, table: update(frame, made(table.family, []), table))
method(set, "copy")(lambda frame, members: Container(call("copy", members), members.family))


# ---- One key ----

method((dict, set), "__contains__")(lambda frame, x, key: emit(c.Contains(x.sym, as_key(key))))
method(dict, "get")(in_plain_python(python_methods.get))
method(dict, "setdefault")(in_plain_python(python_methods.setdefault))
method(Counter, "__getitem__")(lambda frame, counts, key: frame.call(counts.member("get"), key, 0))
method(Counter, "most_common")(in_plain_python(python_methods.most_common))
method(Counter, "total")(lambda frame, counts: frame.call(sum, frame.call(counts.member("values"))))
method(set, "add")(append)
method(set, "discard")(in_plain_python(python_methods.discard))


@method(dict, "__getitem__")
def look_up(frame: Activation, table: Container, key: Any) -> Any:
    return loaded(table.family.items, emit(c.GetItem(table.sym, as_key(key))))


@method(defaultdict, "__getitem__")
def _look_up_or_make(frame: Activation, table: Container, key: Any) -> Any:
    family = table.family.root
    factory = getattr(builtins, family.setting) if family.setting in FACTORIES else family.factory
    if factory is None:
        return look_up(frame, table, key)
    return in_plain_python(python_methods.made_if_missing)(frame, table, key, factory)


@method(dict, "__setitem__")
def _put(frame: Activation, table: Container, key: Any, value: Any) -> None:
    symbols = all_stored(list(zip(table.family.parts, (key, value))))
    note_change(table)
    emit(c.SetItem(table.sym, *symbols))


@method(dict, "pop")
def _pop(frame: Activation, table: Container, key: Any, *default: Any) -> Any:
    if default:
        return in_plain_python(python_methods.pop_or)(frame, table, key, *default)
    shrinks(table)
    return loaded(table.family.items, emit(c.PopItem(table.sym, as_key(key))))


@method(dict, "__delitem__")
@method(set, "remove")
def _remove(frame: Activation, table: Container, key: Any) -> None:
    shrinks(table)
    emit(c.PopItem(table.sym, as_key(key)))


@method(Counter, "__delitem__")
def _forget(frame: Activation, counts: Container, key: Any) -> None:
    in_plain_python(python_methods.pop_or)(frame, counts, key, 0)


def end_key(table: Container, last: bool) -> Any:
    return loaded(table.family.parts[0], emit(c.EndKey(table.sym, last)))


@method(dict, "popitem")
def _pop_item(frame: Activation, table: Container, last: Any = True) -> tuple[Any, Any]:
    key = end_key(table, bool(truth(last)))
    return key, _pop(frame, table, key)


@method(OrderedDict, "move_to_end")
def _move(frame: Activation, table: Container, key: Any, last: Any = True) -> None:
    if not truth(last):
        raise UnsupportedError("a key cannot be moved to the front", "Use a deque of the keys.")
    in_plain_python(python_methods.move_to_end)(frame, table, key)


@method(set, "pop")
def _pop_any(frame: Activation, members: Container) -> Any:
    shrinks(members)
    return loaded(members.family.items, call("pop_any", members))


# ---- All of them ----


def _contents(table: Container, part: Part) -> Contents:
    keys, values = table.family.parts[0], table.family.items
    return pair_of(keys, values) if part == "items" else keys if part == "keys" else values


def as_list(table: Container, part: Part = "keys", ordered: bool = True) -> Container:
    return new_list(emit(c.Listed(table.sym, part, ordered)), _contents(table, part))


def _over(frame: Activation, table: Container, part: Part = "keys") -> Steps:
    def item(sym: Sym, changes: bool) -> Any:
        if not changes or part == "keys":
            return loaded(_contents(table, part), sym)
        key = loaded(_contents(table, "keys"), sym)
        return look_up(frame, table, key) if part == "values" else (key, look_up(frame, table, key))

    return over_copy(
        table, lambda changes: emit(c.Listed(table.sym, "keys" if changes else part)), item
    )


def _view(part: Part) -> Callable[..., DictView]:
    return lambda frame, table: DictView(table, part)


for _part in "keys", "values", "items":
    method(dict, _part)(_view(_part))
_ALL_VIEWS = tuple(_VIEWS.values())
method((dict, set), "__iter__")(_over)
method((dict, set), "as_list")(lambda frame, table: as_list(table))
method(_ALL_VIEWS, "__iter__")(lambda frame, view: _over(frame, view.table, view.part))
method(_ALL_VIEWS, "as_list")(lambda frame, view: as_list(view.table, view.part))
method(_ALL_VIEWS, "__len__")(lambda frame, view: emit(c.Length(view.table.sym)))
method(KeysView, "__contains__")(
    lambda frame, view, key: emit(c.Contains(view.table.sym, as_key(key)))
)


@method((ValuesView, ItemsView), "__contains__")
def _among(frame: Activation, view: DictView, item: Any) -> Sym:
    return call("holds", as_list(view.table, view.part), as_key(item))


# ---- Sets with sets. Python's order depends on how it does these, so it does them. ----


def _as_set(frame: Activation, other: Any, is_operator: bool) -> Container:
    other = as_container(other)
    if isinstance(other, Container) and (
        other.cls is set or (other.cls is list and not is_operator)
    ):
        return other
    if is_operator:
        raise VerificationError.of(TypeError("the operands of a set's operator must be sets"))
    return frame.call(list, other) if not isinstance(other, tuple) else as_container(list(other))  # type: ignore[no-any-return]


def _combining(name: str, is_operator: bool, in_place: bool) -> Callable[..., Any]:
    def combine(frame: Activation, members: Container, other: Any) -> Any:
        other = as_container(_as_set(frame, other, is_operator))
        members.family.items.absorb(other.family.items)
        frame.context.decisions.restart_if_stale()
        if in_place:
            shrinks(members)
        result = call(name, members, other)
        return (members if is_operator else None) if in_place else Container(result, members.family)

    return combine


_OPERATORS = {
    "or": "union",
    "and": "intersection",
    "sub": "difference",
    "xor": "symmetric_difference",
}
for _symbol, _name in _OPERATORS.items():
    _updating = "update" if _name == "union" else f"{_name}_update"
    method(set, _name)(_combining(_name, False, False))
    method(set, f"__{_symbol}__")(_combining(_name, True, False))
    method(set, _updating)(_combining(_updating, False, True))
    method(set, f"__i{_symbol}__")(_combining(_updating, True, True))
method(set, "isdisjoint")(in_plain_python(python_methods.is_disjoint))
method(set, "issuperset")(in_plain_python(python_methods.includes))
method(set, "issubset")(lambda frame, x, other: call("le", x, as_container(frame.call(set, other))))


@method(set, "update")
def _update_set(frame: Activation, members: Container, items: Any) -> None:
    if isinstance(items := as_container(items), Container) and issubclass(items.cls, set | dict):
        members.family.items.absorb(items.family.parts[0])
        frame.context.decisions.restart_if_stale()
        note_change(members)
        call("update", members, items)
    else:
        in_plain_python(python_methods.add_all)(frame, members, items)
