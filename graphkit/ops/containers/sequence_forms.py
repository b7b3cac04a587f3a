"""The methods and operators of lists, deques, dicts and sets that go over their items."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from graphkit.ir import emit, index, loop_form, pybool, type_of
from graphkit.ops.containers.access import MakeCollection
from graphkit.ops.containers.container_types import ListType
from graphkit.ops.containers.routines import (
    Routine,
    in_python_only,
    routine,
    same_type,
    type_of_item,
)
from graphkit.ops.outside import primitive

_INSERTION_RUN = 8


@primitive
def as_written(name: str, *args: Any) -> Any:
    """In a routine's form: leave this case to Python."""
    return emit(Routine(name, args))


@primitive
def _emptied(items: Any) -> Any:
    """A new container for the same kind of items."""
    return emit(MakeCollection(items.type))


@primitive
def _new_list(type: ListType) -> Any:
    return emit(MakeCollection(type))


# ---- Copying ----


@routine("extend", writes=True)
def extend(items: Any, more: Any) -> None:
    for at in range(len(more)):
        items.append(more[at])


@routine(lambda start, stop, step: list(range(start, stop, step)), ListType(index))
def counted(start: int, stop: int, step: int) -> Any:
    found = _new_list(ListType(index))
    for number in range(start, stop, step):
        found.append(number)
    return found


@primitive
def _python_numbers(array: Any) -> ListType:
    return ListType(type_of(np.zeros(1, array.dtype).item()))


@routine("tolist", _python_numbers)
def tolist(array: Any) -> Any:
    found = _new_list(_python_numbers(array))
    for number in array:
        found.append(number.item())
    return found


@loop_form
def _clamped(bound: int, size: int, step: int) -> int:
    if bound < 0:
        bound += size
    return max(-1, min(bound, size - 1)) if step < 0 else max(0, min(bound, size))


@routine(lambda items, start, stop, step: items[start:stop:step], same_type)
def sliced(items: Any, start: int, stop: int, step: int) -> Any:
    found = _emptied(items)
    for at in range(_clamped(start, len(items), step), _clamped(stop, len(items), step), step):
        found.append(items[at])
    return found


@routine(operator.mul, same_type)
def repeated(items: Any, times: int) -> Any:
    found = _emptied(items)
    if len(items) * max(times, 0) >= 2**40:
        raise MemoryError
    for _ in range(times if items else 0):
        found.extend(items)
    return found


def _splice(items: Any, start: int, stop: int, more: Any) -> None:
    items[start:stop] = more


@routine(_splice, writes=True)
def splice(items: Any, start: int, stop: int, more: Any) -> None:
    """`more` is not `items` itself."""
    start = _clamped(start, len(items), 1)
    stop = max(start, _clamped(stop, len(items), 1))
    if len(more) == stop - start:
        for at in range(len(more)):
            items[start + at] = more[at]
    else:
        rest = items[stop:]
        while len(items) > start:
            items.pop()
        items.extend(more)
        items.extend(rest)


# ---- Reordering ----


@routine("reverse", writes=True)
def reverse(items: Any) -> None:
    for at in range(len(items) // 2):
        items[at], items[-1 - at] = items[-1 - at], items[at]


@routine("rotate", writes=True)
def rotate(items: Any, steps: int) -> None:
    steps = steps % len(items) if items else 0
    if 2 * steps <= len(items):
        for _ in range(steps):
            items.appendleft(items.pop())
    else:
        for _ in range(len(items) - steps):
            items.append(items.popleft())


@loop_form
def _has_nan(item: Any) -> Any:
    if isinstance(item, tuple):
        return any([_has_nan(part) for part in item])
    return not isinstance(item, list) and bool(item != item)


@loop_form
def _merge_sort(items: Any, before: Any) -> None:
    """A stable sort: short runs by insertion, and then merges to and fro."""
    size = len(items)
    for at in range(1, size):
        item, place = items[at], at
        while place % _INSERTION_RUN and before(item, items[place - 1]):
            items[place] = items[place - 1]
            place -= 1
        items[place] = item
    source, target, width, swapped = items, items[:], _INSERTION_RUN, False
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            left, right = start, middle
            for at in range(start, stop):
                takes_right = left == middle or (
                    right < stop and before(source[right], source[left])
                )
                target[at] = source[right if takes_right else left]
                left, right = left + (not takes_right), right + bool(takes_right)
        source, target, width, swapped = target, source, 2 * width, not swapped
    for at in range(size if swapped else 0):
        items[at] = source[at]


@routine(lambda items, reverse: items.sort(reverse=reverse), writes=True)
def sort(items: Any, reverse: bool) -> None:
    if any(_has_nan(item) for item in items):  # The order then depends on the algorithm.
        as_written("sort", items, reverse)
    else:
        _merge_sort(items, lambda a, b: bool(b < a if reverse else a < b))


def _order(keys: list[Any], reverse: bool) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


@routine(_order, ListType(index))
def order(keys: Any, reverse: bool) -> Any:
    """The positions of the keys, as sorting would leave them."""
    if any(_has_nan(key) for key in keys):
        return as_written("order", keys, reverse)
    places = list(range(len(keys)))
    _merge_sort(places, lambda a, b: bool(keys[b] < keys[a] if reverse else keys[a] < keys[b]))
    return places


@routine(lambda items, places: [items[at] for at in places], same_type)
def taken(items: Any, places: Any) -> Any:
    found = _emptied(items)
    for at in places:
        found.append(items[at])
    return found


# ---- Searching. A NaN equals itself only if it is the same object, which Python alone knows. ----


@routine(operator.contains, pybool)
def holds(items: Any, item: Any) -> Any:
    if _has_nan(item):
        return as_written("holds", items, item)
    return any(other == item for other in items)


@routine("count", index)
def occurrences(items: Any, item: Any) -> Any:
    if _has_nan(item):
        return as_written("occurrences", items, item)
    return sum(1 for other in items if other == item)


@routine("index", index)
def position(items: Any, item: Any, start: int, stop: int) -> Any:
    if _has_nan(item):
        return as_written("position", items, item, start, stop)
    for at in range(_clamped(start, len(items), 1), _clamped(stop, len(items), 1)):
        if items[at] == item:
            return at
    raise ValueError("the value is not in the list")


@routine(operator.eq, pybool)
def same_items(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        return False
    for at in range(len(a)):
        if a[at] != b[at]:
            return as_written("same_items", a, b) if _has_nan(a[at]) else False
    return True


# ---- What stays in Python ----

for _name in "eq", "lt", "le", "gt", "ge":
    in_python_only(_name, getattr(operator, _name), pybool)
for _name in "union", "intersection", "difference", "symmetric_difference", "copy":
    in_python_only(_name, _name, same_type)
for _name in "update", "intersection_update", "difference_update", "symmetric_difference_update":
    in_python_only(_name, _name, writes=True)
in_python_only("pop_any", "pop", type_of_item, writes=True)
