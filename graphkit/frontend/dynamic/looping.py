"""Loops over run-time containers.

A loop is first staged over the items that are there when it starts. If it turns out to change a
container of that family, it is staged again to look before each step, as Python's iterators do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit import ops
from graphkit.frontend.decisions import Need, decisions
from graphkit.frontend.dynamic.item_types import Contents
from graphkit.frontend.dynamic.packing import Container, loaded
from graphkit.frontend.iteration import Steps
from graphkit.ir import Sym, emit
from graphkit.ir.builder import current_builder
from graphkit.ops import containers as c

_ENDLESS = 2**62


def note_change(container: Container) -> None:
    """Call it for each op that resizes a list, or writes to any other container."""
    decided, root = decisions(), container.family.root
    decided.changes.append(root)
    running = (
        need for family, scope, need in decided.loops if scope.builder and family.root is root
    )
    decided.postpone(*running)


def _watched(container: Container, need: Need, item: Callable[[Any], Any]) -> Callable[[Any], Any]:
    decided, since = decisions(), len(decisions().changes)

    def watching(position: Any) -> Any:
        if any(x.root is container.family.root for x in decided.changes[since:]):
            decided.postpone(need)
        if isinstance(position, Sym) and current_builder().scope.unknown_writes:
            decided.loops.append((container.family, current_builder().scope, need))
        return item(position)

    return watching


def _need() -> Need:
    return Need("a loop that changes what it runs over", decisions().site())


def over_list(items: Container) -> Steps:
    def item(position: Any) -> Any:
        return loaded(items.family.items, emit(c.GetItem(items.sym, position)))

    if _need() not in decisions().late:
        return Steps(0, emit(c.Length(items.sym)), 1, _watched(items, _need(), item))
    return Steps(0, _ENDLESS, 1, item, holds=lambda at: at < emit(c.Length(items.sym)))


def backward_over_list(items: Container) -> Steps:
    """It ends early if the list has become too short for the next position."""
    last = emit(c.Length(items.sym)) - 1

    def item(step: Any) -> Any:
        return loaded(items.family.items, emit(c.GetItem(items.sym, last - step)))

    if _need() not in decisions().late:
        return Steps(0, last + 1, 1, _watched(items, _need(), item))
    return Steps(0, last + 1, 1, item, holds=lambda step: last - step < emit(c.Length(items.sym)))


def over_copy(
    container: Container, copy: Callable[[bool], Sym], item: Callable[[Sym, bool], Any]
) -> Steps:
    """A loop over a deque, a dict or a set, through a list. Both functions learn if it changes."""
    changes = _need() in decisions().late
    items = copy(changes)
    count = emit(c.Length(items))

    def at(position: Any) -> Any:
        return item(emit(c.GetItem(items, position)), changes)

    def holds(position: Any) -> bool:
        problem = f"{container.cls.__name__} changed size during iteration"
        emit(ops.Check(emit(c.Length(container.sym)) == count, problem, RuntimeError))
        return True

    return (
        Steps(0, count, 1, at, holds=holds)
        if changes
        else Steps(0, count, 1, _watched(container, _need(), at))
    )


def pair_of(keys: Contents, values: Contents) -> Contents:
    """The contents of a dict's items."""
    pair = Contents()
    for part, own in zip(pair.items_of_tuples(tuple, 2), (keys, values)):
        part.absorb(own)
        own.rely()
    return pair
