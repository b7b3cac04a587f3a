"""Lists and deques at run time."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

import numpy as np

from graphkit.frontend import operators
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.branches import negation, truth
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic import python_methods
from graphkit.frontend.dynamic.item_types import Contents
from graphkit.frontend.dynamic.looping import backward_over_list, note_change, over_copy, over_list
from graphkit.frontend.dynamic.method_table import in_plain_python, method
from graphkit.frontend.dynamic.packing import (
    Container,
    as_key,
    at_run_time,
    family_here,
    loaded,
    made,
    new_list,
    stored,
)
from graphkit.frontend.iteration import Steps, as_index, known_items, steps_of
from graphkit.frontend.joins import type_in
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.standins import Aggregate
from graphkit.ir import Array, Sym, VerificationError, emit, index
from graphkit.ops import containers as c

SEQUENCES = list, deque


def call(name: str, *args: Any) -> Sym:
    """Emit a routine."""
    return emit(c.Routine(name, [x.sym if isinstance(x, Container) else x for x in args]))


def shrinks(container: Container) -> None:
    container.family.allow_empty()
    note_change(container)


def _like(container: Container, sym: Sym) -> Container:
    container.family.allow_empty()
    return Container(sym, container.family)


def position_of(key: Any) -> Any:
    """An index as Python takes it, with no conversion where it is an integer already."""
    is_integer = isinstance(key, Sym) and type_in(key) is key.type and not key.type.mutable
    if isinstance(key, Mixed) and key.is_exact and key.promoted.dtype.kind in "iu":
        return key.promoted
    return key if is_integer and getattr(key.type, "kind", "") == "i" else as_index(key)


def bounds_of(key: slice) -> tuple[Any, Any, int]:
    """Those of a slice, with ends so far out that they are cut to any length."""
    step = 1 if key.step is None else int(as_index(key.step))
    python(range, 0, 0, step)
    first, last = (0, sys.maxsize) if step > 0 else (sys.maxsize, -sys.maxsize)
    start = first if key.start is None else as_index(key.start)
    return start, last if key.stop is None else as_index(key.stop), step


# ---- Making lists ----


def listed(frame: Activation, iterable: Any = ()) -> Any:
    """`list(iterable)`. It is known if it is short, and data does not decide its length."""
    decided = frame.context.decisions
    if decided.is_late() or _whole_list(iterable) is not None:
        return collected(frame, iterable)
    with remedied_by([decided.site()]):
        return frame.context.own(known_items(iterable))


def collected(frame: Activation, iterable: Any) -> Container:
    """A new run-time list of some items."""
    if (whole := _whole_list(iterable)) is not None:
        return frame.call(whole)  # type: ignore[no-any-return]
    if isinstance(iterable, range | Steps) and (steps := _as_range(iterable)) is not None:
        return new_list(
            call("counted", steps.start, steps.stop, steps.step), Contents.of_type(index)
        )
    if isinstance(iterable, tuple | list):
        return at_run_time(list(iterable))
    found = made(family_here(list), [])
    extend(frame, found, iterable)
    return found


def _whole_list(iterable: Any) -> Any:
    """The method that lists a container, or a view of a dict, at one go."""
    return iterable.special("as_list") if isinstance(iterable, Aggregate) else None


def _as_range(numbers: range | Steps) -> Steps | None:
    return steps_of(numbers) if isinstance(numbers, range) or numbers.is_range else None


def as_container(value: Any, label: str = "operand") -> Any:
    """A known list as a run-time one, for a use that neither changes nor keeps it."""
    return at_run_time(value, label) if type(value) in (list, dict, set) else value


@method(list, "as_list", "copy", "__copy__")
def _copy(frame: Activation, items: Container) -> Container:
    return Container(call("sliced", items, 0, sys.maxsize, 1), items.family)


@method(deque, "as_list")
def _as_list(frame: Activation, items: Container) -> Container:
    return extend(frame, made(family_here(list), []), items)


def new_deque(frame: Activation, iterable: Any = (), maxlen: Any = None) -> Container:
    size = python(deque, (), frame.known(maxlen)).maxlen
    family = family_here(deque, setting=size)
    if isinstance(iterable, tuple | list):
        return made(family, list(iterable))
    return extend(frame, made(family, []), iterable)


method(deque, "copy")(lambda frame, items: new_deque(frame, items, items.family.setting))


@method(list, "__add__")
def _concatenated(frame: Activation, items: Container, more: Any) -> Container:
    if not _is_list(more):
        return _on_array(frame, "add", items, more)  # type: ignore[no-any-return]
    return extend(frame, _copy(frame, items), more)


@method(list, "__radd__")
def _after(frame: Activation, items: Container, first: Any) -> Container:
    if not _is_list(first):
        return _on_array(frame, "add", first, items)  # type: ignore[no-any-return]
    return extend(frame, as_container(first), items)


@method(list, "__mul__", "__rmul__")
def repeated(frame: Activation, items: Any, times: Any) -> Any:
    if isinstance(type_in(times), Array):
        return _on_array(frame, "mul", items, times)
    if isinstance(times, Container):
        problem = f"can't multiply sequence by non-int of type '{times.cls.__name__}'"
        raise VerificationError.of(TypeError(problem))
    items = as_container(items)
    if not isinstance(times := as_index(times), int) or times < 1:
        items.family.allow_empty()
    return Container(call("repeated", items, times), items.family)


def _is_list(value: Any) -> bool:
    return (value.cls if isinstance(value, Container) else type(value)) is list


def _on_array(frame: Activation, name: str, a: Any, b: Any) -> Any:
    """A list beside an array or one of NumPy's scalars is an array."""
    other = type_in(b if isinstance(a, Container) else a)
    if not hasattr(other, "dtype") or getattr(other, "weak", False):
        raise VerificationError.of(TypeError(f"unsupported operand for {name} with a list"))
    return operators.binary(
        frame, name, *(frame.call(np.array, x) if _is_list(x) else x for x in (a, b))
    )


def _arithmetic(name: str, is_reflected: bool) -> Any:
    return lambda frame, items, x: _on_array(
        frame, name, *((x, items) if is_reflected else (items, x))
    )


for _name in "sub", "truediv", "floordiv", "mod", "pow", "matmul":
    method(list, f"__{_name}__")(_arithmetic(_name, False))
    method(list, f"__r{_name}__")(_arithmetic(_name, True))


# ---- Items ----

method((list, deque, dict, set), "__len__")(lambda frame, container: emit(c.Length(container.sym)))
method(list, "__iter__")(lambda frame, items: over_list(items))
method(list, "__reversed__")(lambda frame, items: backward_over_list(items))


@method(deque, "__iter__")
def _over_deque(frame: Activation, items: Container) -> Steps:
    copy = _as_list(frame, items)
    return over_copy(items, lambda _: copy.sym, lambda sym, _: loaded(copy.family.items, sym))


@method(SEQUENCES, "__getitem__")
def _get(frame: Activation, items: Container, key: Any) -> Any:
    if isinstance(key, slice) and items.cls is list:
        if isinstance(key.step, Sym | Mixed):
            return _stepped(frame, python_methods.get_stepped, items, key)
        return _like(items, call("sliced", items, *bounds_of(key)))
    return loaded(items.family.items, emit(c.GetItem(items.sym, position_of(key))))


@method(SEQUENCES, "__setitem__")
def _set(frame: Activation, items: Container, key: Any, value: Any) -> None:
    if not isinstance(key, slice) or items.cls is not list:
        emit(c.SetItem(items.sym, position_of(key), stored(items.family.items, value)))
        return
    more = extend(frame, made(items.family, []), value)
    if _has_step(key):
        _stepped(
            frame, python_methods.set_stepped, items, key, (key.start, key.stop, key.step), more
        )
    else:
        shrinks(items)
        call("splice", items, *bounds_of(key)[:2], more)


@method(SEQUENCES, "__delitem__")
def _delete(frame: Activation, items: Container, key: Any) -> None:
    if not isinstance(key, slice):
        _pop(frame, items, key)
    elif _has_step(key) and items.cls is list:
        _stepped(frame, python_methods.delete_stepped, items, key, key.step)
    else:
        _set(frame, items, key, ())


def _has_step(key: slice) -> bool:
    return isinstance(key.step, Sym | Mixed) or key.step not in (None, 1)


def _stepped(frame: Activation, action: Any, items: Container, key: slice, *more: Any) -> Any:
    bounds = [x if x is None else as_index(x) for x in (key.start, key.stop, key.step)]
    places = in_plain_python(python_methods.places_of)(frame, items, *bounds)
    return in_plain_python(action)(frame, items, places, *more)


@method(SEQUENCES, "append")
def append(frame: Activation, items: Container, item: Any, left: bool = False) -> None:
    sym = stored(items.family.items, item)
    note_change(items)
    emit(c.Append(items.sym, sym, left))


method(deque, "appendleft")(lambda frame, items, item: append(frame, items, item, left=True))
method(deque, "extendleft")(in_plain_python(python_methods.prepend_all))
method(SEQUENCES, "remove")(in_plain_python(python_methods.remove))


@method(SEQUENCES, "__iadd__")
def extend(frame: Activation, items: Container, more: Any) -> Container:
    is_vector = isinstance(type_in(more), Array) and more.ndim == 1
    if is_vector or (isinstance(more, Container) and more.cls in SEQUENCES):
        items.family.items.absorb(
            Contents.of_type(more.type.element) if is_vector else more.family.items
        )
        frame.context.decisions.restart_if_stale()
        note_change(items)
        call("extend", items, more)
    else:
        in_plain_python(python_methods.append_all)(frame, items, more)
    return items


@method(SEQUENCES, "extend")
def _extend(frame: Activation, items: Container, more: Any) -> None:
    extend(frame, items, more)


@method(list, "__imul__")
def _repeat(frame: Activation, items: Container, times: Any) -> Container:
    _set(frame, items, slice(None), repeated(frame, items, times))
    return items


@method(SEQUENCES, "insert")
def _insert(frame: Activation, items: Container, key: Any, item: Any) -> None:
    sym = stored(items.family.items, item)
    note_change(items)
    emit(c.InsertItem(items.sym, position_of(key), sym))


@method(list, "pop")
def _pop(frame: Activation, items: Container, key: Any = -1) -> Any:
    shrinks(items)
    frame.context.decisions.restart_if_stale()
    return loaded(items.family.items, emit(c.PopItem(items.sym, position_of(key))))


method(deque, "popleft")(lambda frame, items: _pop(frame, items, 0))
method(deque, "pop")(lambda frame, items: _pop(frame, items))


@method((list, deque, dict, set), "clear")
def _clear(frame: Activation, container: Container) -> None:
    shrinks(container)
    emit(c.Clear(container.sym))


# ---- Searching and reordering ----

method(SEQUENCES, "__contains__")(lambda frame, items, item: call("holds", items, as_key(item)))
method(SEQUENCES, "count")(lambda frame, items, item: call("occurrences", items, as_key(item)))


@method(SEQUENCES, "index")
def _index(
    frame: Activation, items: Container, item: Any, start: Any = 0, stop: Any = sys.maxsize
) -> Sym:
    return call("position", items, as_key(item), as_index(start), as_index(stop))


@method(SEQUENCES, "reverse")
def _reverse(frame: Activation, items: Container) -> None:
    call("reverse", items)


@method(deque, "rotate")
def _rotate(frame: Activation, items: Container, steps: Any = 1) -> None:
    call("rotate", items, as_index(steps))


@method(list, "sort")
def sort(frame: Activation, items: Container, *, key: Any = None, reverse: Any = False) -> None:
    backward = bool(truth(reverse))
    if key is None:
        call("sort", items, backward)
        return
    keys = made(family_here(list, "keys"), [])
    extend(frame, keys, over_list(items).mapped(lambda item: frame.call(key, item)))
    order = call("order", keys, backward)
    call("splice", items, 0, sys.maxsize, call("taken", items, order))


@method((list, deque, dict, set), "__eq__")
def equal(frame: Activation, container: Container, other: Any) -> Any:
    if isinstance(type_in(other), Array):
        return _on_array(frame, "eq", container, other)
    other = as_container(other)
    if not isinstance(other, Container):
        return False
    return call("same_items" if container.cls is other.cls is list else "eq", container, other)


@method((list, deque, dict, set), "__ne__")
def _unequal(frame: Activation, container: Container, other: Any) -> Any:
    if isinstance(type_in(other), Array):
        return _on_array(frame, "ne", container, other)
    return negation(equal(frame, container, other))


def _ordering(name: str) -> Any:
    def compare(frame: Activation, container: Container, other: Any) -> Any:
        if isinstance(other := as_container(other), Container):
            return call(name, container, other)
        return _on_array(frame, name, container, other)

    return compare


for _name in "lt", "le", "gt", "ge":
    method((list, deque, set), f"__{_name}__")(_ordering(_name))
