"""The methods of containers that are written in the Python that staging reads."""

from __future__ import annotations

import bisect
import heapq
from typing import Any

# ---- Making and filling ----


def append_all(found: Any, items: Any) -> Any:
    for item in items:
        found.append(item)
    return found


def prepend_all(found: Any, items: Any) -> None:
    for item in items:
        found.appendleft(item)


def add_all(found: Any, items: Any) -> Any:
    for item in items:
        found.add(item)
    return found


def put_all(found: Any, pairs: Any) -> Any:
    for key, value in pairs:
        found[key] = value
    return found


def count_all(counts: Any, items: Any) -> None:
    for item in items:
        counts[item] = counts.get(item, 0) + 1


def add_counts(counts: Any, others: Any) -> None:
    for key, count in others.items():
        counts[key] = counts.get(key, 0) + count


# ---- Lists ----


def remove(items: Any, item: Any) -> None:
    del items[items.index(item)]


def places_of(items: Any, start: Any, stop: Any, step: Any) -> range:
    """The positions that a slice takes."""
    count = len(items)
    low, high = (0, count) if step > 0 else (-1, count - 1)

    def bound(given: Any, if_rising: int, if_falling: int) -> Any:
        if given is None:
            return if_rising if step > 0 else if_falling
        return max(given + count, low) if given < 0 else min(given, high)

    return range(bound(start, low, high), bound(stop, high, low), step)


def get_stepped(items: Any, places: range) -> Any:
    return [items[at] for at in places]


def set_stepped(items: Any, places: range, key: Any, values: Any) -> None:
    start, stop, step = key
    if step == 1:
        items[start:stop] = values
    elif len(values) != len(places):
        raise ValueError("a slice with a step needs as many items as it has")
    else:
        for at, value in zip(places, values):
            items[at] = value


def delete_stepped(items: Any, places: range, step: Any) -> None:
    for gone, at in enumerate(places):
        del items[at - gone if step > 0 else at]


def heappushpop(heap: Any, item: Any) -> Any:
    return heapq.heapreplace(heap, item) if heap and heap[0] < item else item


def nsmallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


def nlargest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def bisect_by(items: Any, item: Any, low: Any, high: Any, key: Any, is_right: bool) -> Any:
    """For what is no run-time list, and for a search by key."""
    if low < 0:
        raise ValueError("lo must be non-negative")
    while low < high:
        middle = (low + high) // 2
        other = items[middle] if key is None else key(items[middle])
        if (not item < other) if is_right else other < item:
            low = middle + 1
        else:
            high = middle
    return low


def insort_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect.bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


def insort_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect.bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)


# ---- Dicts and sets ----


def get(table: Any, key: Any, default: Any = None) -> Any:
    return dict.__getitem__(table, key) if key in table else default


def setdefault(table: Any, key: Any, default: Any = None) -> Any:
    if key not in table:
        table[key] = default
    return dict.__getitem__(table, key)


def made_if_missing(table: Any, key: Any, factory: Any) -> Any:
    if key not in table:
        table[key] = factory()
    return dict.__getitem__(table, key)


def pop_or(table: Any, key: Any, default: Any) -> Any:
    return table.pop(key) if key in table else default


def discard(members: Any, item: Any) -> None:
    if item in members:
        members.remove(item)


def move_to_end(table: Any, key: Any) -> None:
    table[key] = table.pop(key)


def most_common(counts: Any, n: Any = None) -> Any:
    ranked = sorted(counts.items(), key=lambda pair: pair[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


def is_disjoint(members: Any, items: Any) -> bool:
    return not any(item in members for item in items)


def includes(members: Any, items: Any) -> bool:
    return all(item in members for item in items)
