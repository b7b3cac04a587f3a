"""What a `for` can run over: ranges, arrays and containers, as steps that may nest."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphkit import ops
from graphkit.frontend.activation import python
from graphkit.frontend.decisions import SHORT, decisions
from graphkit.frontend.joins import NONE, Structure, as_text, text_type
from graphkit.frontend.mixed import Mixed, with_integers_promoted
from graphkit.frontend.specialising import NeedsValueError
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate, StandIn
from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    UnsupportedError,
    VerificationError,
    bool_,
    constant,
    dim,
    emit,
    index,
    pybool,
)
from graphkit.ir.builder import current_builder
from graphkit.ir.symbol import tick
from graphkit.ops.containers import GetItem, Length
from graphkit.ops.creation import range_array

MAX_ITEMS = 4096
_WRITTEN_OUT = 256


class Nested(NamedTuple):
    """An item that stands for all the items of another iterable."""

    iterable: Any


class Filtered(NamedTuple):
    """An item that is there only if a condition holds."""

    condition: Any
    item: Callable[[], Any]


def _itself(item: Any) -> Any:
    return item


@dataclass(eq=False)
class Steps(StandIn):
    """`item(i)` for `i` in a range whose bounds may be symbols."""

    start: Any
    stop: Any
    step: Any = 1
    item: Callable[[Any], Any] = _itself
    flat: bool = True
    """Whether no item is `Nested` or `Filtered`."""
    unrolled: bool = False
    """Whether `item` needs a known `i`."""
    made: int | None = None
    """For an iterator, which runs only once, the time when it was made."""
    holds: Callable[[Any], Any] | None = None
    """For a container that the loop may change: whether there is still an item for `i`."""
    used: bool = dataclasses.field(default=False, init=False)
    what = "a range or an iterator"

    @property
    def is_range(self) -> bool:
        return self.item is _itself and self.made is None

    def __bool__(self) -> bool:
        return not self.is_range or bool(self.count() > 0)

    def as_of_now(self) -> Steps:
        """The same steps, or none if the first is no longer there."""
        if self.holds is None:
            return self
        span = (self.stop - self.start) * ops.cast(self.holds(self.start), index)
        return dataclasses.replace(self, stop=self.start + span)

    def known_item(self, i: int) -> Any:
        if self.holds is not None:
            self.holds(i)
        return self.item(i)

    def rest(self) -> Steps:
        """All but the first step."""
        return dataclasses.replace(self, start=self.start + self.step)

    def mapped(self, function: Callable[[Any], Any], flat: bool = True) -> Steps:
        """An iterator of `function(item)`. Unless `flat`, those may be nested or filtered."""

        def apply(item: Any) -> Any:
            if isinstance(item, Nested):
                return Nested(steps_of(item.iterable).mapped(function, flat))
            if isinstance(item, Filtered):
                return Filtered(item.condition, lambda: apply(item.item()))
            return function(item)

        return dataclasses.replace(
            self, item=lambda i: apply(self.item(i)), flat=flat and self.flat, made=tick()
        )

    def as_argument(self) -> Any:
        """What stands for it where NumPy expects an array."""
        if not self.is_range:
            raise UnsupportedError("NumPy cannot take an iterator", "Put list(...) around it.")
        return range_array(self.start, self.stop, self.step)

    def count(self) -> Any:
        start, stop, step = self.start, self.stop, self.step
        if not any(isinstance(bound, Sym) for bound in (start, stop, step)):
            return len(range(start, stop, step))
        if is_known(start, 0) and is_known(step, 1) and isinstance(stop.op, ops.Dim):
            return stop
        if isinstance(step, Sym):
            emit(ops.Check(step != 0, "range() arg 3 must not be zero", ValueError))
        return ops.scalar_max(stop - start if is_known(step, 1) else -((start - stop) // step), 0)

    def at(self, position: Any) -> Any:
        offset = position if is_known(self.step, 1) else position * self.step
        item = self.known_item if self.unrolled else self.item
        return item(offset if is_known(self.start, 0) else self.start + offset)

    def known(self) -> range:
        """The values of `i`, specialising the program on the bounds if it has to."""
        steps: range = python(range, self.start, self.stop, self.step)
        require_short(len(steps[: MAX_ITEMS + 1]))
        return steps


def is_known(value: Any, number: int) -> bool:
    return not isinstance(value, Sym) and value == number


def as_index(value: Any) -> Any:
    """`operator.index(value)`."""
    if isinstance(value, Mixed):
        return split(as_index, with_integers_promoted(value))
    if not isinstance(value, Sym):
        return python(lambda: range(value).stop)
    if value.ndim or (value.numeric.kind not in "iu" and not ops.elementwise.is_weak(value)):
        raise VerificationError.of(TypeError(f"{value.type} cannot be interpreted as an integer"))
    if value.numeric.kind in "fc":
        raise VerificationError.of(TypeError("a float cannot be interpreted as an integer"))
    known = constant(value)
    return ops.cast(ops.as_scalar(value), index) if known is None else int(known)


def _repeats_since(time: int) -> bool:
    """Whether staging is in a loop that began after `time`."""
    builder = current_builder()
    scopes = (builder.scope, *(scope for scope, _ in builder.outer))
    return any(scope.unknown_writes and scope.time > time for scope in scopes)


def steps_of(iterable: Any) -> Steps:
    if isinstance(iterable, Steps):
        if iterable.made is not None:
            if iterable.used or _repeats_since(iterable.made):
                raise UnsupportedError(
                    "an iterator cannot be used twice", "Make it where it is used."
                )
            iterable.used = True
        return iterable
    if isinstance(iterable, range):
        return Steps(iterable.start, iterable.stop, iterable.step)
    if isinstance(iterable, Aggregate):
        return steps_of(iterable.steps())
    if text_type(iterable) and isinstance(text := as_sequence(iterable), Sym):
        return Steps(0, emit(Length(text)), 1, lambda at: emit(GetItem(text, at)))
    if isinstance(iterable, Mixed):
        return _steps_of_mixed(iterable)
    if isinstance(iterable, Flat):
        steps_of(iterable.progress)
        return product(
            [range_of(0, size) for size in iterable.array.shape], iterable.array.__getitem__
        )
    if isinstance(iterable, Sym) and isinstance(iterable.type, Scalar | Array):
        if not iterable.ndim:
            raise VerificationError.of(TypeError(f"{iterable.type} is not iterable"))
        return Steps(0, dim(iterable, 0), 1, iterable.__getitem__)
    # A list is read as the loop goes, since its body may assign to the later items.
    items = iterable if isinstance(iterable, list) else python(list, iterable)
    count = len(items)

    return Steps(0, count, 1, items.__getitem__, unrolled=True, holds=_unchanged(iterable))


def _steps_of_mixed(iterable: Mixed) -> Steps:
    """Where it may be several kinds of sequence, each item is taken by a split."""
    if NONE in iterable.kinds:
        return steps_of(split(_iterable, iterable))

    def item(one: Any, at: Any) -> Any:
        steps = flat_steps(one)
        if not steps.unrolled:
            return steps.at(at)
        return decisions().frame.call(operator.getitem, tuple(items_of(steps)), at)

    def length(one: Any) -> Any:
        if isinstance(one, Aggregate) and one.cls is not list:
            problem = f"a loop cannot run over what is {one.what} on only some paths"
            raise UnsupportedError(problem, "Make it a list on every path.")
        return flat_steps(one).count()

    def holds(position: Any) -> bool:
        problem = "a loop resizes a list that is something else on other paths; loop over a copy"
        emit(ops.Check(split(length, iterable) == count, problem, UnsupportedError))
        return True

    count = split(length, iterable)
    may_change = Structure(list) in iterable.kinds
    items = functools.partial(split, item, iterable)
    return Steps(0, count, 1, items, holds=holds if may_change else None)


def _unchanged(container: Any) -> Callable[[Any], bool] | None:
    """A known container that changes length while a loop runs over it is left to run time."""
    if not isinstance(container, list | dict):
        return None
    length = len(container)

    def holds(position: Any) -> bool:
        if len(container) != length:
            problem = f"a {type(container).__name__} changes length while it is iterated over"
            decisions().require_late(
                decisions().frame.context.sites(container), problem, "Copy it."
            )
        return True

    return holds


def _iterable(value: Any) -> Any:
    return python(iter, value) if value is None else value


def as_sequence(text: Any) -> Any:
    """A string whose characters are read. An argument becomes an input, a long one a symbol."""
    if isinstance(text, Sym):
        return text
    if (site := decisions().texts.get(id(text))) is not None:
        decisions().postpone(site)
    if len(text) <= SHORT or not decisions().eager:
        return text
    decisions().is_used = True
    return as_text(text)


def view_of(mapping: dict[Any, Any], with_keys: bool) -> Steps:
    """`items()` or `values()`, which show what is assigned to the dict later."""
    keys = list(mapping)

    def item(position: int) -> Any:
        value = mapping[keys[position]]
        return (keys[position], value) if with_keys else value

    return Steps(0, len(keys), 1, item, unrolled=True, holds=_unchanged(mapping))


def items_of(iterable: Any) -> list[Any]:
    """All the items now, which takes a known length."""
    if isinstance(iterable, tuple | list):
        return list(iterable)
    steps = steps_of(iterable)
    items: list[Any] = []
    for i in steps.known():
        item = steps.known_item(i)
        while isinstance(item, Filtered):
            item = item.item() if _holds(item.condition) else Nested(())
        items += items_of(item.iterable) if isinstance(item, Nested) else [item]
        require_short(len(items))
    return items


def is_long(count: Any, each: int = 1) -> bool:
    """Whether so many items are better left to run time. Each other count would need a kernel."""
    known = decisions().frame.context.guards.peek(count)
    return known is None or known * each > (SHORT if isinstance(count, Sym) else _WRITTEN_OUT)


def known_items(iterable: Any) -> list[Any]:
    """The items for a new container, unless the expression is better left to run time."""
    if isinstance(iterable, tuple | list):
        return list(iterable)
    steps = steps_of(iterable)
    if not steps.unrolled and is_long(steps.count()):
        decisions().postpone(decisions().site())
    return items_of(dataclasses.replace(steps))


def _holds(condition: Any) -> bool:
    try:
        return bool(condition)
    except NeedsValueError:
        problem = "the length of a tuple cannot depend on data"
        raise NeedsValueError(problem, "Make a list.") from None


def require_short(length: int, limit: int = MAX_ITEMS) -> None:
    if length > limit:
        raise UnsupportedError(
            f"over {limit:,} items are too many to know when compiling",
            "Use an array, or a list of numbers.",
        )


def flat_steps(iterable: Any) -> Steps:
    if isinstance(iterable, Flat):
        steps_of(iterable.progress)
        return Steps(0, iterable.array.size, 1, lambda k: iterable.array[iterable.unravel(k)])
    steps = steps_of(iterable)
    return steps if steps.flat else steps_of(items_of(dataclasses.replace(steps)))


def range_of(*bounds: Any) -> range | Steps:
    bounds = tuple(map(as_index, bounds))
    if not any(isinstance(bound, Sym) for bound in bounds):
        return python(range, *bounds)  # type: ignore[no-any-return]
    python(range, *(1 if isinstance(bound, Sym) else bound for bound in bounds))
    return Steps(0, *bounds) if len(bounds) == 1 else Steps(*bounds)


def _read_in_full(iterable: Any) -> Any:
    """The items as they are now, since `itertools.product` takes them before it starts."""
    if isinstance(iterable, Aggregate) or text_type(iterable):  # The caller has made a copy.
        return iterable
    if isinstance(iterable, Sym):
        return iterable.copy() if iterable.ndim == 1 else iterable  # Rows are views.
    if isinstance(iterable, range) or (isinstance(iterable, Steps) and iterable.is_range):
        return iterable
    return items_of(iterable)


def product(iterables: list[Any], finish: Callable[[tuple[Any, ...]], Any] = tuple) -> Steps:
    """Nested loops, whose items are `finish` of the tuple of theirs."""
    levels = [steps_of(_read_in_full(iterable)) for iterable in iterables]

    def level(chosen: tuple[Any, ...]) -> Steps:
        steps = levels[len(chosen)]
        last = len(chosen) + 1 == len(levels)

        def item(i: Any) -> Any:
            extended = (*chosen, steps.item(i))
            return finish(extended) if last else Nested(level(extended))

        return Steps(steps.start, steps.stop, steps.step, item, last, steps.unrolled, tick())

    return level(()) if levels else Steps(0, 1, 1, lambda _: finish(()), unrolled=True)


@dataclass(frozen=True, eq=False)
class Flat(StandIn):
    """`array.flat`."""

    array: Sym
    progress: Steps = dataclasses.field(default_factory=lambda: Steps(0, 0, made=tick()))
    """It is an iterator too, and this is used up with it."""
    what = "an array's .flat"

    def unravel(self, position: Any) -> tuple[Any, ...]:
        """The index of an element. A position out of range puts the first entry out of range."""
        if isinstance(position, bool) or getattr(position, "type", None) in (bool_, pybool):
            raise UnsupportedError(".flat cannot be indexed with one bool", "Use an int.")
        many = isinstance(position, slice | tuple | list | range) or position is ...
        if many or getattr(position, "dtype", "") == "?":
            position = ops.arange(self.array.size)[position]
        if not self.array.ndim:
            return ()
        entries = []
        for size in self.array.shape[:0:-1]:
            size = ops.scalar_max(size, 1) if isinstance(size, Sym) else max(size, 1)
            entries.append(position % size)
            position = position // size
        return (position, *entries[::-1])
