"""Pickling `jit` functions, so that they run in other processes and compile once in each.

A function that can be imported travels by name. One from `__main__`, a notebook or another
function travels by value, with cloudpickle and with its source. A child of `multiprocessing` has a
`__main__` of its own, with its own globals, so there a function goes by name if a plain one would.
"""

from __future__ import annotations

import contextlib
import functools
import io
import marshal
import pickle
import sys
import threading
import types
from typing import Any

from graphkit.driver.settings import Settings
from graphkit.frontend import source, versions
from graphkit.ir import UnsupportedError
from graphkit.ir.locks import lock_of

_local = threading.local()


def reduce(jitted: Any) -> Any:
    """How a `jit` function is pickled for any process at all."""
    if "_payload" in vars(jitted):  # It is passing through, as on Dask's scheduler.
        return _rebuild, (jitted._payload,)
    if _has_own_name(jitted) and jitted.__module__ != "__main__":
        return jitted.__qualname__
    active = vars(_local).setdefault("active", set())
    if id(jitted) in active:  # A function that calls itself: there it is just a helper.
        return _identity, (jitted.__wrapped__,)
    active.add(id(jitted))
    try:
        return _rebuild, (_by_value(jitted),)
    finally:
        active.discard(id(jitted))


def reduce_for_child(jitted: Any) -> Any:
    """How `multiprocessing` pickles a `jit` function."""
    try:
        _ByName(stream := io.BytesIO()).dump(jitted)
    except (pickle.PicklingError, AttributeError):  # A lambda or a local function has no name.
        return reduce(jitted)
    spare = None
    if _may_be_missing(jitted.__wrapped__):
        with contextlib.suppress(pickle.PicklingError, TypeError, RuntimeError):
            spare = _by_value(jitted)  # It fails for globals such as locks, which a child inherits.
    return _look_up, (stream.getvalue(), spare)


class _ByName(pickle.Pickler):
    """Pickles `jit` functions as references to functions, with none of their globals."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Settings:  # Its passes may hold lambdas.
            return pickle.loads, (_cloudpickled(value),)
        if not hasattr(type(value), "is_graphkit_jit"):
            return NotImplemented
        if _has_own_name(value):
            return value.__qualname__
        _ByName(payload := io.BytesIO()).dump((type(value), value.__wrapped__, value._settings, []))
        return _rebuild, (payload.getvalue(),)


def _has_own_name(value: Any) -> bool:
    """Whether `value` is what its module holds under its name."""
    found = sys.modules.get(getattr(value, "__module__", None) or "")
    for part in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is value


def _may_be_missing(function: Any) -> bool:
    """Whether a spawned child may lack it: it is from a notebook, or from under a script's `if`."""
    if not isinstance(function, types.FunctionType) or function.__module__ != "__main__":
        return False
    if "__file__" not in function.__globals__:
        return True
    try:
        indent = source.source_of(function).node.col_offset
    except UnsupportedError:
        return False
    return indent > 0


def _look_up(reference: bytes, spare: bytes | None) -> Any:
    try:
        return pickle.loads(reference)
    except AttributeError:
        if spare is None:
            raise
    return _rebuild(spare)


def _by_value(jitted: Any) -> bytes:
    function = jitted.__wrapped__
    is_importable = _has_own_name(function) and function.__module__ != "__main__"
    files = [] if is_importable else _sources(function)
    return _cloudpickled((type(jitted), function, jitted._settings, files))


def _cloudpickled(value: Any) -> bytes:
    import cloudpickle

    # Some versions of cloudpickle drop a code object's file name, which finds its source.
    table = {**cloudpickle.Pickler.dispatch_table, types.CodeType: _reduce_code}
    pickler = type("Pickler", (cloudpickle.Pickler,), {"dispatch_table": table})
    pickler(payload := io.BytesIO()).dump(value)
    return payload.getvalue()


def _reduce_code(code: types.CodeType) -> Any:
    return marshal.loads, (marshal.dumps(code, 2),)  # Later formats vary from call to call.


def _identity(function: Any) -> Any:
    return function


def _sources(function: Any) -> list[tuple[str, versions.Lines]]:
    """The source files of a function and of the helpers that travel with it."""
    files = set()
    pending, seen = [function], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, types.FunctionType):
            with contextlib.suppress(UnsupportedError):  # It may be opaque, or never called.
                files.add((item.__code__.co_filename, source.source_of(item).lines))
            cells = [x for cell in item.__closure__ or () for x in _contents(cell)]
            reached = [item.__globals__.get(name) for name in source.names_in(item.__code__)]
            pending += [
                x for x in cells + reached if getattr(x, "__module__", 0) == item.__module__
            ]
        elif isinstance(item, type):
            pending += vars(item).values()
        elif isinstance(item, functools.partial):
            pending += [item.func, *item.args, *item.keywords.values()]
        elif hasattr(item, "__wrapped__"):
            pending.append(item.__wrapped__)
    return sorted(files)


def _contents(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


@functools.lru_cache(32)
def _load(payload: bytes) -> Any:
    cls, function, settings, files = pickle.loads(payload)
    for file, lines in files:
        versions.keep(file, lines)
    jitted = cls(function, settings)
    vars(jitted)["_payload"] = payload
    return jitted


def _rebuild(payload: bytes) -> Any:
    """Equal pickles give one function, so that a worker compiles once for all of its tasks."""
    with lock_of(_load):
        return _load(payload)
