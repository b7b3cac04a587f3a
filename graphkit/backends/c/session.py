"""Python's side of one run of a region: the objects behind C's owners, and the calls back."""

from __future__ import annotations

import ctypes
import functools
import struct
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from graphkit.backends.c.compiler import CompilerError
from graphkit.backends.c.crossings import Crossing
from graphkit.backends.c.exchange import DoesNotFit, Exchange
from graphkit.backends.c.ownership import STREAM_WORDS, is_stream
from graphkit.backends.c.streams import stream_words
from graphkit.backends.c.words import is_in_words, owner_words
from graphkit.ir import Array, NDArray, Program, Scalar, TupleType, Type
from graphkit.ir.core import Undefined
from graphkit.ir.sharing import bit_generator
from graphkit.transformers.native.storage import is_machine_type, width_of

ADDRESS, NUMBER = "Q8x", "q8x"
SCALAR_CODES = {"b": "?15x", "i": NUMBER, "u": "Q8x", "f": "d8x", "c": "dd"}
_Reader = Callable[["Session", Iterator[Any]], Any]


class Finished(Exception):
    """C has given way, and Python has run the rest of the region. It has the results."""


def address_of(array: NDArray) -> int:
    """The field after the object's header, by NumPy's ABI. `array.ctypes` is ten times slower."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def check_address() -> None:
    """A wrong address would have C write anywhere."""
    view = np.zeros(2)[1:]
    if address_of(view) != view.ctypes.data:
        raise CompilerError("the C back end does not know how this NumPy lays out arrays")


class Slots:
    """How values of some types lie in `gk_slot`s, as `CrossingPrinter` puts them."""

    def __init__(self, types: Sequence[Type], before: str = "") -> None:
        self.format = struct.Struct("=" + before + "".join(map(_codes, types)))
        self._readers = [*map(_reader, types)]

    def read(self, session: Any, data: Any) -> list[Any]:
        words = iter(self.format.unpack_from(data))
        return [read(session, words) for read in self._readers]


def _codes(type: Type) -> str:
    if isinstance(type, TupleType):
        return "".join(map(_codes, type.items))
    if is_in_words(type):
        return NUMBER * width_of(type)
    if not is_machine_type(type):
        return ADDRESS * (1 + STREAM_WORDS * is_stream(type))
    assert isinstance(type, Scalar | Array)
    return (
        SCALAR_CODES[type.kind]
        if isinstance(type, Scalar)
        else ADDRESS * 2 + NUMBER * 2 * len(type.shape)
    )


def owner_slots(type: Type) -> list[bool]:
    """For each slot of a value, whether it has an owner."""
    if isinstance(type, TupleType):
        return [x for item in type.items for x in owner_slots(item)]
    if is_in_words(type):
        return owner_words(type)
    has_owner = not (isinstance(type, Scalar) and is_machine_type(type))
    return [has_owner and not at for at in range(Slots([type]).format.size // 16)]


def _reader(type: Type) -> _Reader:
    if isinstance(type, TupleType):
        readers = [*map(_reader, type.items)]
        return lambda session, words: tuple([read(session, words) for read in readers])
    if is_in_words(type):
        count = width_of(type)
        return lambda session, words: session.exchange.value(
            type, [next(words) for _ in range(count)]
        )
    if not is_machine_type(type):
        count = 1 + STREAM_WORDS * is_stream(type)
        return lambda session, words: session.object(*[next(words) for _ in range(count)])
    if isinstance(type, Array):
        count = 2 + 2 * len(type.shape)
        return lambda session, words: session.array(type, *[next(words) for _ in range(count)])
    assert isinstance(type, Scalar)
    make = type.python
    if type.kind == "c":
        return lambda session, words: make(complex(next(words), next(words)))
    return lambda session, words: make(next(words))


class Callee:
    """A `Crossing`, whose program is built when C first calls it."""

    def __init__(self, crossing: Crossing, build: Callable[[Program], Callable[..., Any]]) -> None:
        self.crossing, self._build = crossing, build
        self.given = Slots(crossing.given)

    @functools.cached_property
    def built(self) -> tuple[Callable[..., Any], Program, Sequence[Type], struct.Struct]:
        program = self.crossing.program()
        types = [sym.type for sym in program.results]
        return self._build(program), program, types, Slots(types, before=NUMBER).format


def _flat(types: Sequence[Type], values: Sequence[Any]) -> list[tuple[Type, Any]]:
    found = []
    for type, value in zip(types, values):
        found += _flat(type.items, value or ()) if isinstance(type, TupleType) else [(type, value)]
    return found


def _nested(type: Type, values: Iterator[Any]) -> Any:
    if isinstance(type, TupleType):
        return tuple([_nested(item, values) for item in type.items])
    return next(values)


class _Memory:
    """Shows NumPy some memory, and keeps whatever owns it."""

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner, self.__array_interface__ = owner, interface


class _Block:
    """A hold on memory that C has allocated."""

    def __init__(self, runtime: Any, owner: int) -> None:
        self._let_go, self._owner = runtime.gk_let_go, ctypes.c_void_p(owner)
        runtime.gk_keep(self._owner)

    def __del__(self) -> None:
        self._let_go(self._owner)


class Session:
    def __init__(
        self, arguments: Sequence[Any], callees: Sequence[Callee], runtime: Any, exchange: Any
    ) -> None:
        """`runtime` and `exchange` are the libraries of those names."""
        # A cycle would keep the arguments until the next collection.
        self.exchange = Exchange(exchange, weakref.proxy(self))
        self._arguments, self._callees, self._runtime = arguments, callees, runtime
        self._kept: dict[int, tuple[ctypes.c_int64, Any]] = {}
        """What C holds of Python's, by the address of the count of its holders."""
        self._unfit: list[Any] = []
        self._locks: list[Any] = []

    def lock(self, streams: Sequence[int]) -> None:
        """Take the locks of the arguments at these positions, as NumPy does while it draws."""
        locks = {id(x): x for x in (bit_generator(self._arguments[at]).lock for at in streams)}
        for key in sorted(locks):
            locks[key].acquire()
            self._locks.append(locks[key])

    def unlock(self) -> list[Any]:
        locks, self._locks = self._locks, []
        for lock in locks:
            lock.release()
        return locks

    def __call__(self, number: int, data: bytes) -> bytes:
        """What `call_back` runs. A pure crossing may come from any thread."""
        callee = self._callees[number]
        function, program, types, slots = callee.built
        self.exchange.prune()
        values = callee.given.read(self, data)
        for owner, (holders, _) in list(self._kept.items()):
            if holders.value == 1:
                self._kept.pop(owner, None)
        locks = [] if callee.crossing.is_pure else self.unlock()
        if callee.crossing.finishes:
            self.exchange.finish()
            values += [_nested(x.type, iter(self._unfit)) for x in program.inputs[len(values) :]]
            raise Finished(function(*values))
        results = _flat(types, function(*values))
        for lock in locks:
            lock.acquire()
            self._locks.append(lock)
        words: list[Any] = []
        try:
            for at in callee.crossing.changed:
                self.exchange.words(callee.crossing.given[at], values[at], is_changed=True)
            for at, (type, result) in enumerate(results):
                self._write(type, result, words, at, callee.crossing)
            return slots.pack(1, *words)
        except (DoesNotFit, struct.error):
            self._unfit = [result for _, result in results]
            return bytes(slots.size)

    def _write(self, type: Type, value: Any, words: list[Any], at: int, crossing: Crossing) -> None:
        if is_in_words(type):
            words += (own := self.exchange.words(type, value))
            self.exchange.hold([x for x, is_owner in zip(own, owner_words(type)) if is_owner])
        elif not is_machine_type(type):
            words += self._keep(value), *(stream_words(value) if is_stream(type) else ())
        elif isinstance(type, Scalar):
            words += (value.real, value.imag) if type.kind == "c" else (value,)
        else:
            if at in crossing.new and not value.flags.carray:
                value = np.array(value, order="C")
            words += self._array_words(value, at in crossing.written, holders=2)

    def lend(self, array: NDArray, is_written: bool = True) -> list[int]:
        """The words of an array that C does not hold yet."""
        return self._array_words(array, is_written, holders=1)

    def _array_words(self, array: NDArray, is_written: bool, holders: int) -> list[int]:
        flags, size = array.flags, array.itemsize
        is_uneven = not flags.aligned or any(stride % size for stride in array.strides)
        if is_uneven or (is_written and not flags.writeable):
            raise DoesNotFit
        strides = [stride // size for stride in array.strides]
        return [self._keep(array, holders), address_of(array), *array.shape, *strides]

    def _keep(self, value: Any, count: int = 2) -> int:
        holders = ctypes.c_int64(count)  # Python is one of them, so that C never frees it.
        self._kept[ctypes.addressof(holders)] = holders, value
        return ctypes.addressof(holders)

    def object(self, owner: int, *words: int) -> Any:
        """What an owner stands for. The `words` of a stream are only for C."""
        if owner & 1:
            return self._arguments[owner >> 1]
        kept = self._kept.get(owner)
        return _Block(self._runtime, owner) if kept is None else kept[1]

    def array(self, type: Array, owner: int, address: int, *axes: int) -> NDArray:
        if not address:
            return Undefined(type).evaluate()  # type: ignore[no-any-return]
        rank, base = len(type.shape), self.object(owner) if owner else None
        shape, strides = axes[:rank], tuple([n * type.dtype.itemsize for n in axes[rank:]])
        is_read_only = False
        if isinstance(base, np.ndarray):
            is_same = base.shape == shape and base.strides == strides and base.dtype == type.dtype
            if is_same and address_of(base) == address:
                return base
            is_read_only = not base.flags.writeable
        interface = {"data": (address, is_read_only), "shape": shape, "strides": strides}
        found = np.asarray(_Memory(base, interface | {"typestr": type.dtype.str, "version": 3}))
        return found if owner else found.copy()  # The stack is about to go.

    def take(self, slots: Slots, data: Any, owners: Sequence[int]) -> list[Any]:
        """The results of the region. They come with a hold on the owner in each of these slots."""
        self.exchange.has_ended = True
        results = slots.read(self, data)
        for at in owners:
            self._runtime.gk_let_go(ctypes.c_void_p(data[2 * at]))
        return results
