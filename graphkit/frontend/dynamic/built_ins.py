"""The functions of Python and its library that make or take run-time containers and strings."""

from __future__ import annotations

import bisect
import collections
import copy
import dataclasses
import heapq
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.frontend import iteration, iterators, prelude
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.attributes import special_method
from graphkit.frontend.branches import branch
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic import instances, mappings, python_methods, sequences
from graphkit.frontend.dynamic.looping import note_change
from graphkit.frontend.dynamic.method_table import in_plain_python
from graphkit.frontend.dynamic.packing import Container, as_key, loaded, stored
from graphkit.frontend.dynamic.sequences import call, collected
from graphkit.frontend.intrinsics import STAGED, stages
from graphkit.frontend.iteration import Steps, as_index, steps_of
from graphkit.frontend.joins import as_text, text_type
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate, Intrinsic, is_plain
from graphkit.ir import UnsupportedError, VerificationError, emit
from graphkit.ops import containers as c
from graphkit.ops.containers.container_types import types_within

STAGED[list] = sequences.listed
STAGED[set] = mappings.new_set
STAGED[dict.fromkeys] = mappings.from_keys
STAGED[collections.deque] = sequences.new_deque
STAGED[collections.defaultdict] = mappings.new_defaultdict
STAGED[collections.Counter] = mappings.new_counter
STAGED[dataclasses.replace] = instances.replaced
STAGED[dict.__getitem__] = mappings.look_up
stages(dict)(lambda frame, *args, **named: mappings.new_dict(frame, dict, *args, **named))
stages(collections.OrderedDict)(
    lambda frame, *args, **named: mappings.new_dict(frame, collections.OrderedDict, *args, **named)
)
stages(copy.copy)(lambda frame, value: frame.call(frame.call(getattr, value, "copy")))
stages(chr)(lambda frame, code: call("character", as_index(code)))


@stages(ord)
def _ord(frame: Activation, text: Any) -> Any:
    def code(one: Any) -> Any:
        return emit(c.CodePoint(as_text(one))) if text_type(one) else python(ord, None)

    return split(code, text)


def _getter(get: Callable[..., Any]) -> Callable[..., Any]:
    def make(frame: Activation, *keys: Any) -> Intrinsic:
        def run(frame: Activation, owner: Any) -> Any:
            found = tuple(frame.call(get, owner, key) for key in keys)
            return found if keys[1:] else found[0]

        return Intrinsic(run)

    return make


STAGED[operator.itemgetter] = _getter(operator.getitem)
STAGED[operator.attrgetter] = _getter(getattr)


# ---- Iterating ----


@stages(sorted)
def _sorted(frame: Activation, iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    decided = frame.context.decisions
    if isinstance(iterable, Container) and iterable.cls is set and key is None:
        items = mappings.as_list(iterable, ordered=_may_hold_nan(iterable))
    elif decided.is_late() or isinstance(iterable, Aggregate):
        items = collected(frame, iterable)
    else:
        with remedied_by([decided.site()]):
            known = iteration.known_items(iterable)
            return frame.context.own(sorted_now(frame, known, key, reverse))
    sequences.sort(frame, items, key=key, reverse=reverse)
    return items


def _may_hold_nan(members: Container) -> bool:
    return any(getattr(x, "kind", "") in ("f", "c") for x in types_within(members.sym.type))


def sorted_now(
    frame: Activation, items: list[Any], key: Any = None, reverse: Any = False
) -> list[Any]:
    """Known items in the order of their keys, which must be known too."""
    keys = items if key is None else [frame.call(key, item) for item in items]
    try:
        known = frame.known(keys)
    except UnsupportedError:
        raise UnsupportedError("these items cannot be sorted at run time", "Use np.sort.") from None
    order = python(sorted, range(len(items)), key=known.__getitem__, reverse=bool(reverse))
    return [items[position] for position in order]


@stages(reversed)
def _reversed(frame: Activation, iterable: Any) -> Any:
    if (method := special_method(frame, iterable, "__reversed__")) is not None:
        return frame.call(method)
    return iterators.backward(iterable)


@dataclasses.dataclass(eq=False)
class _KeysOf(Steps):
    """`iter(table)`. Its first key can be had without a copy of them all."""

    table: Any = None


@stages(iter)
def _iter(frame: Activation, iterable: Any) -> Steps:
    steps = steps_of(iterable).mapped(lambda item: item)
    if not isinstance(iterable, Container) or not issubclass(iterable.cls, dict):
        return steps
    given = {x.name: getattr(steps, x.name) for x in dataclasses.fields(steps) if x.init}
    return _KeysOf(**given, table=iterable)


@stages(next)
def _next(frame: Activation, items: Any, *default: Any) -> Any:
    def any_first(items: Any = items) -> Any:
        return in_plain_python(prelude.first)(frame, items, *default)

    if not isinstance(items, _KeysOf):
        return any_first()
    table = steps_of(items).table  # type: ignore[attr-defined]
    return branch(frame, table, lambda: mappings.end_key(table, False), lambda: any_first(()))


@stages(itertools.product)
def _product(frame: Activation, *parts: Any, repeat: int = 1) -> Steps:
    copies = [collected(frame, x) if isinstance(x, Aggregate) else x for x in parts]
    return iteration.product(copies * repeat)


@stages(np.fromiter)
def _from_iterable(frame: Activation, iter: Any, dtype: Any, count: Any = -1) -> Any:
    return in_plain_python(prelude.first_items)(frame, iter, dtype, count)


# ---- Heaps and sorted lists ----


def _heap(frame: Activation, heap: Any) -> Container:
    if isinstance(heap, Container) and heap.cls is list:
        return heap
    if not isinstance(heap, list):
        raise VerificationError.of(TypeError("a heap must be a list"))
    problem, hint = "this list cannot be a heap", "Give it numbers, or tuples of them."
    frame.context.decisions.require_late(frame.context.sites(heap), problem, hint)


def _on_heap(name: str) -> Callable[..., Any]:
    def run(frame: Activation, heap: Any, *item: Any) -> Any:
        heap = _heap(frame, heap)
        given = [stored(heap.family.items, x) for x in item]
        (sequences.shrinks if name == "heappop" else note_change)(heap)
        result = call(name, heap, *given)
        return loaded(heap.family.items, result) if name in ("heappop", "heapreplace") else None

    return lambda frame, heap, *item: split(lambda one: run(frame, one, *item), heap)


for _name in "heappush", "heappop", "heapreplace", "heapify":
    STAGED[getattr(heapq, _name)] = _on_heap(_name)
for _name in "heappushpop", "nsmallest", "nlargest":
    STAGED[getattr(heapq, _name)] = in_plain_python(getattr(python_methods, _name))
for _name in "insort_left", "insort_right":
    STAGED[getattr(bisect, _name)] = in_plain_python(getattr(python_methods, _name))


def _bisecting(name: str) -> Callable[..., Any]:
    def run(
        frame: Activation, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None
    ) -> Any:
        if key is None and is_plain((a, x, lo, hi)):
            return python(getattr(bisect, name), a, x, lo, hi)
        bounds = as_index(lo), frame.call(len, a) if hi is None else as_index(hi)
        if key is None and isinstance(a, Container) and a.cls is list:
            return call(name, a, as_key(x), *bounds)
        return in_plain_python(python_methods.bisect_by)(
            frame, a, x, *bounds, key, name == "bisect_right"
        )

    return run


for _name in "bisect_left", "bisect_right":
    STAGED[getattr(bisect, _name)] = _bisecting(_name)
