"""`zip`, `enumerate`, `reversed` and `combinations`, which make steps from other steps."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from graphkit import ops
from graphkit.frontend.decisions import decisions
from graphkit.frontend.iteration import (
    Nested,
    Steps,
    as_index,
    flat_steps,
    is_known,
    items_of,
    require_short,
    steps_of,
)
from graphkit.frontend.mixed import all_of
from graphkit.frontend.standins import Aggregate
from graphkit.ir import (
    Array,
    Sym,
    emit,
)
from graphkit.ir.symbol import tick


def _counted(count: Any, item: Callable[[Any], Any], *sources: Steps) -> Steps:
    tests = [(x.holds, x.start) for x in sources if x.holds is not None]

    def holds(k: Any) -> Any:
        return all_of(test(k + start) for test, start in tests)

    unrolled = any(x.unrolled for x in sources)
    return Steps(0, count, 1, item, True, unrolled, tick(), holds if tests else None)


def _has_unknown_length(iterable: Any) -> bool:
    if isinstance(iterable, Steps):
        guards = decisions().frame.context.guards
        return isinstance(iterable.stop, Sym) and guards.peek(iterable.stop) is None
    if isinstance(iterable, Sym) and isinstance(iterable.type, Array) and iterable.ndim:
        return _has_unknown_length(steps_of(iterable))
    return isinstance(iterable, Aggregate) and bool(iterable.parts())


def zipped(*iterables: Any, strict: bool = False) -> Steps:
    if any(map(_has_unknown_length, iterables)):
        lists = [x for x in iterables if isinstance(x, list)]  # They cannot be unrolled beside it.
        decisions().postpone(*decisions().frame.context.sites(*lists))
    parts = [flat_steps(iterable) for iterable in iterables]
    counts = [part.count() for part in parts]
    for count in counts[1:] if strict else ():
        emit(ops.Check(count == counts[0], "zip() arguments differ in length", ValueError))
    known = not any(isinstance(count, Sym) for count in counts)
    shortest = min(counts, default=0) if known else functools.reduce(ops.scalar_min, counts)
    return _counted(shortest, lambda k: tuple(part.at(k) for part in parts), *parts)


def enumerated(iterable: Any, start: Any = 0) -> Steps:
    steps, first = flat_steps(iterable), as_index(start)
    return _counted(
        steps.count(), lambda k: (k if is_known(first, 0) else k + first, steps.at(k)), steps
    )


def backward(iterable: Any) -> Steps:
    steps = flat_steps(iterable)
    if isinstance(steps.step, Sym) or abs(steps.step) != 1:
        last = steps.start + (steps.count() - 1) * steps.step
    else:
        last = steps.stop - steps.step
    stop = steps.start - steps.step
    return Steps(last, stop, -steps.step, steps.item, unrolled=steps.unrolled, made=tick())


def combinations(iterable: Any, size: int) -> Steps:
    """`itertools.combinations`, as triangular loops."""
    steps = flat_steps(iterable)
    if not steps.is_range or not size:  # Python reads all the items first.
        items = items_of(dataclasses.replace(steps))
        require_short(math.comb(len(items), size))
        return steps_of(list(itertools.combinations(items, size))).mapped(lambda item: item)
    count = steps.count()

    def level(start: Any, chosen: tuple[Any, ...]) -> Steps:
        last = len(chosen) + 1 == size

        def item(position: Any) -> Any:
            extended = (*chosen, steps.at(position))
            return extended if last else Nested(level(position + 1, extended))

        return Steps(start, count, 1, item, last, made=tick())

    return level(0, ())
