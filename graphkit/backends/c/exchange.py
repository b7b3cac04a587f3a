"""Copying containers and strings between Python and C, for one run of a region.

Values are converted a column at a time, so a list of lists takes a few calls and not one for each.
A container has one twin on the other side, which keeps what is shared shared.
"""

from __future__ import annotations

import collections
import ctypes
import itertools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from graphkit.backends.c.words import row_layout
from graphkit.ir import Array, NDArray, Scalar, Type
from graphkit.ir.core import placeholder
from graphkit.ops import containers as c
from graphkit.ops.containers.container_types import (
    class_of,
    columns_of,
    is_option,
    parts_of_type,
)
from graphkit.transformers.native.storage import parts_held, shared_part, width_of

_WIDE = {"b": "i8", "i": "i8", "u": "u8", "f": "f8", "c": "c16"}
_SHRUNK = 2  # As in containers.h.
_FEW_TWINS = 256
_MANY_WORDS = 2**15  # A longer list is read where it lies.


class DoesNotFit(Exception):
    """A value that C cannot take."""


class Keeper(Protocol):
    """Who keeps Python's arrays alive for C, and makes arrays of C's memory."""

    def lend(self, array: NDArray, is_written: bool = True) -> list[int]: ...

    def array(self, type: Array, owner: int, address: int, *axes: int) -> NDArray: ...


class Exchange:
    def __init__(self, library: Any, keeper: Keeper) -> None:
        self._library, self._keeper = library, keeper
        self._natives: dict[int, int] = {}
        """The address of each Python container's twin, by its id."""
        self._twins: dict[c.Collection, dict[int, Any]] = collections.defaultdict(dict)
        """For each type, the Python containers by those addresses. Each counts as a holder."""
        self._limit = _FEW_TWINS
        self.has_ended = False
        """Once C has returned, a list that only one place holds needs no twin."""

    def _call(self, name: str, *args: Any) -> Any:
        given = [ctypes.c_int64(x.ctypes.data if isinstance(x, np.ndarray) else x) for x in args]
        return getattr(self._library, name)(*given)

    # ---- To C ----

    def words(self, type: Type, value: Any, is_changed: bool = False) -> list[int]:
        """With `is_changed`, the containers that have twins are copied again."""
        try:
            return self._encode(type, [value], is_changed)[0].tolist()  # type: ignore[no-any-return]
        except OverflowError:
            raise DoesNotFit from None

    def hold(self, owners: Sequence[int]) -> None:
        self._call("gk_keep_all", len(owners), np.array(owners, np.int64))

    def _encode(self, type: Type, values: Sequence[Any], again: bool) -> NDArray:
        """A row of words for each value."""
        if isinstance(type, Scalar):
            numbers = np.fromiter(values, _WIDE[type.kind], len(values))
            return numbers.view(np.int64).reshape(len(values), width_of(type))
        if isinstance(type, c.Collection):
            return self._encode_containers(type, values, again)[:, None]
        rows = np.zeros((len(values), width_of(type)), np.int64)
        if isinstance(type, Array):
            rows.flat[:] = [word for x in values for word in self._keeper.lend(x)]
        elif isinstance(type, c.Text | c.Bytes):
            self._encode_texts(type, values, rows)
        elif isinstance(type, c.Either):
            rows[:, 0] = tags = _tags(type, values)
            for tag, option in enumerate(type.options):
                (chosen,) = np.nonzero(tags == tag)
                own = [values[at] for at in chosen.tolist()]
                rows[chosen, _place(type, option)] = self._encode(option, own, again)
        else:
            self._encode_parts(type, values, again, rows)
        return rows

    def _encode_parts(self, type: Type, values: Sequence[Any], again: bool, rows: NDArray) -> None:
        start = 0
        for part, column in zip(parts_of_type(type), columns_of(type, values)):
            rows[:, start : (start := start + width_of(part))] = self._encode(part, column, again)

    def _encode_texts(self, type: Type, texts: Sequence[Any], rows: NDArray) -> None:
        if isinstance(type, c.Text):
            codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
        else:
            codes = np.frombuffer(b"".join(texts), np.uint8).astype(np.uint32)
        rows[:, 0], address, *_ = self._keeper.lend(codes, is_written=False)
        rows[:, 2] = lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        rows[:, 1] = address + codes.itemsize * (lengths.cumsum() - lengths)

    def _encode_containers(self, type: c.Collection, values: Sequence[Any], again: bool) -> NDArray:
        natives, twins = self._natives, self._twins[type]
        distinct = dict(zip(map(id, values), values))
        if any(natives[key] not in twins for key in distinct.keys() & natives.keys()):
            raise DoesNotFit  # It is known by another type too.
        due = distinct if again else {key: x for key, x in distinct.items() if key not in natives}
        if due:
            addresses = np.fromiter(map(natives.get, due, itertools.repeat(0)), np.int64, len(due))
            self._fill(type, list(due.values()), addresses, again)
            natives.update(zip(due, found := addresses.tolist()))
            twins.update(zip(found, due.values()))
        return np.fromiter(map(natives.__getitem__, map(id, values)), np.int64, len(values))

    def _fill(self, type: c.Collection, values: list[Any], addresses: NDArray, again: bool) -> None:
        layout, is_record = row_layout(type), isinstance(type, c.RecordType)
        lengths = np.array([1] * len(values) if is_record else [*map(len, values)], np.int64)
        rows = np.zeros((lengths.sum(), layout.width), np.int64)
        self._encode_parts(type, values, again, rows[:, layout.is_table :])
        if not self._call(
            "gk_fill", np.array(layout, np.uint64), len(values), addresses, lengths, rows
        ):
            raise MemoryError

    # ---- To Python ----

    def value(self, type: Type, words: Sequence[int]) -> Any:
        return self._decode(type, np.array([words], np.int64))[0]

    def _decode(self, type: Type, rows: NDArray) -> list[Any]:
        if isinstance(type, Scalar):
            wide = np.ascontiguousarray(rows).view(_WIDE[type.kind]).ravel()
            numbers = wide.astype(type.dtype, copy=False)
            return numbers.tolist() if type.weak else list(numbers)
        if isinstance(type, Array):
            return [self._keeper.array(type, *words) for words in rows.tolist()]
        if isinstance(type, c.Text | c.Bytes):
            return self._decode_texts(type, np.ascontiguousarray(rows))
        if isinstance(type, c.Collection):
            return self._decode_containers(type, rows[:, 0].tolist())
        if isinstance(type, c.Either):
            return self._decode_either(type, rows)
        if isinstance(type, c.Nothing):
            return [None] * len(rows)
        tuples = self._decode_parts(type, rows)
        return (
            tuples
            if class_of(type) is tuple
            else [tuple.__new__(class_of(type), x) for x in tuples]
        )

    def _columns(self, type: Type, rows: NDArray) -> list[list[Any]]:
        parts = parts_of_type(type)
        ends = itertools.accumulate(map(width_of, parts))
        return [self._decode(x, rows[:, end - width_of(x) : end]) for x, end in zip(parts, ends)]

    def _decode_parts(self, type: Type, rows: NDArray) -> list[tuple[Any, ...]]:
        columns = self._columns(type, rows)
        return list(zip(*columns)) if columns else [()] * len(rows)

    def _decode_either(self, type: c.Either, rows: NDArray) -> list[Any]:
        tags = rows[:, 0]
        if type.options and len(tags) and (tags == tags[0]).all():
            return self._decode(option := type.options[tags[0]], rows[:, _place(type, option)])
        found = [
            iter(self._decode(x, rows[tags == tag, _place(type, x)]))
            for tag, x in enumerate(type.options)
        ]
        return [next(found[tag]) for tag in tags.tolist()] if found else [None] * len(rows)

    def _decode_texts(self, type: Type, rows: NDArray) -> list[Any]:
        ends = rows[:, 2].cumsum().tolist()
        codes = np.empty(ends[-1] if ends else 0, np.uint32)
        self._call("gk_read_texts", len(rows), rows, codes)
        is_text = isinstance(type, c.Text)
        whole = (
            codes.tobytes().decode("utf-32-le", "surrogatepass")
            if is_text
            else codes.astype(np.uint8).tobytes()
        )
        return list(whole) if is_text and (rows[:, 2] == 1).all() else _cut(whole, ends)

    def _decode_containers(self, type: c.Collection, addresses: list[int]) -> list[Any]:
        if self.has_ended and (lists := self._decode_unshared(type, addresses)) is not None:
            return lists
        twins, distinct = self._twins[type], [x for x in dict.fromkeys(addresses) if x]
        new = [x for x in distinct if x not in twins]
        self.hold(new)
        twins.update((address, type.blank()) for address in new)
        self._natives.update((id(twins[address]), address) for address in new)
        self._update(type, distinct, everything=type.holds_memory)
        return [twins[address] if address else placeholder(type) for address in addresses]

    def _decode_unshared(self, type: c.Collection, addresses: list[int]) -> list[Any] | None:
        """None unless all are lists with one holder, which no twin is."""
        if not isinstance(type, c.ListType) or not all(addresses):
            return None
        given, states = self._inspect(addresses)
        if (states[:, 2] > 1).any():
            return None
        return _cut(self._items(type, given, states), states[:, 0].cumsum().tolist())

    def _items(self, type: c.Collection, given: NDArray, states: NDArray) -> list[Any]:
        """Those of all the containers, one after another."""
        layout = row_layout(type)
        shape = int(states[:, 0].sum()), layout.width
        if len(given) == 1 and math.prod(shape) > _MANY_WORDS and not layout.is_table:
            memory = (ctypes.c_int64 * math.prod(shape)).from_address(int(states[0, 3]))
            rows = np.asarray(memory).reshape(shape)
            self._call("gk_read", 1, given, 0)
        else:
            self._call("gk_read", len(given), given, rows := np.empty(shape, np.int64))
        is_single = len(parts_of_type(type)) == 1 and not isinstance(type, c.RecordType)
        rows = rows[:, layout.is_table :]
        return self._columns(type, rows)[0] if is_single else self._decode_parts(type, rows)

    def _inspect(self, addresses: Sequence[int]) -> tuple[NDArray, NDArray]:
        """The addresses as an array, and for each its length, changes, holders and first row."""
        given, found = np.array(addresses, np.int64), np.empty((len(addresses), 4), np.int64)
        self._call("gk_inspect", len(given), given, found)
        return given, found

    def _update(
        self, type: c.Collection, addresses: Sequence[int], everything: bool = False
    ) -> None:
        """Update the twins that have changed, or with `everything` all that they reach."""
        given, states = self._inspect(addresses)
        if not everything:
            given, states = given[states[:, 1] > 0], states[states[:, 1] > 0]
        if not len(given):
            return
        items = _cut(self._items(type, given, states), states[:, 0].cumsum().tolist())
        twins = self._twins[type]
        for address, change, own in zip(given.tolist(), states[:, 1].tolist(), items):
            if change:
                _refill(type, twins[address], own, change)

    def finish(self, updates: bool = True) -> None:
        """Let Python see all the changes, if it `updates`, and let go of the twins."""
        for type in list(self._twins) if updates else ():
            self._update(type, list(self._twins[type]))
        for twins in self._twins.values():
            self._call("gk_let_go_of_all", len(twins), np.array(list(twins), np.int64))
        self._twins.clear()
        self._natives.clear()

    def prune(self) -> None:
        """Now and then, let go of the twins that C has done with."""
        if len(self._natives) < self._limit:
            return
        for type, twins in list(self._twins.items()):
            given, states = self._inspect(list(twins))
            unused = given[states[:, 2] == 1]
            self._update(type, unused.tolist())
            for address in unused.tolist():
                del self._natives[id(twins.pop(address))]
            self._call("gk_let_go_of_all", len(unused), unused)
        self._limit = 2 * len(self._natives) + _FEW_TWINS


def _cut(whole: Any, ends: list[int]) -> list[Any]:
    if len(ends) == 1:
        return [whole]
    return [whole[start:end] for start, end in zip([0, *ends], ends)]


def _place(either: c.Either, option: Type) -> slice:
    """Where an option is among the words."""
    parts = parts_held(either) or ()
    start = sum(map(width_of, parts[: parts.index(shared_part(option), 1)]))
    return slice(start, start + width_of(option))


def _tags(either: c.Either, values: Sequence[Any]) -> NDArray:
    def tag(value: Any) -> int:
        return next(at for at, option in enumerate(either.options) if is_option(option, value))

    classes = [class_of(option) for option in either.options]
    by_class = {cls: at for at, cls in enumerate(classes) if classes.count(cls) == 1}
    known = map(by_class.get, map(type, values))
    return np.array([tag(x) if at is None else at for at, x in zip(known, values)], np.int64)


def _refill(type: c.Collection, container: Any, items: list[Any], change: int) -> None:
    if isinstance(type, c.ListType):
        container[:] = items
    elif isinstance(type, c.RecordType):
        for name, value in zip(type.names, items[0]):
            object.__setattr__(container, name, value)
    elif isinstance(type, c.SetType) and change < _SHRUNK:  # Python's order follows from this.
        container.update(items[len(container) :])
    else:
        container.clear()
        if isinstance(container, collections.Counter):
            dict.update(container, items)
        else:
            (container.extend if isinstance(type, c.DequeType) else container.update)(items)
