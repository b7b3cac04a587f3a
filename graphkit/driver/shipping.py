"""Pickling `jit` functions, so that they run in other processes and compile once in each.

A function that can be imported travels by name. One from `__main__`, a notebook or another
function travels by value, with cloudpickle (which Dask brings) and with its source.
"""

from __future__ import annotations

import functools
import io
import marshal
import pickle
import sys
import threading
import types
from typing import Any

from graphkit.frontend import source

_local = threading.local()


def reduce(jitted: Any, function: Any, settings: Any) -> Any:
    if "_payload" in vars(jitted):  # It is passing through, as on Dask's scheduler.
        return _rebuild, (jitted._payload,)
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    named = functools.reduce(
        lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module or "")
    )
    if named is jitted and module != "__main__":
        return name
    try:
        import cloudpickle
    except ImportError:
        return name if named is jitted else (_rebuild, (pickle.dumps((function, settings, {})),))
    active = vars(_local).setdefault("active", set())
    if id(jitted) in active:  # A function that calls itself: there it is just a helper.
        return _identity, (function,)
    active.add(id(jitted))
    try:
        lines = _sources(function) if module == "__main__" or named is not function else {}
        # Some versions of cloudpickle drop a code object's file name, which finds its source.
        table = {**cloudpickle.Pickler.dispatch_table, types.CodeType: _reduce_code}
        pickler = type("Pickler", (cloudpickle.Pickler,), {"dispatch_table": table})
        pickler(payload := io.BytesIO()).dump((function, settings, lines))
        return _rebuild, (payload.getvalue(),)
    finally:
        active.discard(id(jitted))


def _reduce_code(code: types.CodeType) -> Any:
    return marshal.loads, (marshal.dumps(code, 2),)  # Later formats vary from call to call.


def _identity(function: Any) -> Any:
    return function


def _sources(function: Any) -> dict[str, list[str]]:
    """The source files of a function and of the helpers that travel with it."""
    files: dict[str, list[str]] = {}
    pending, seen = [function], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, types.FunctionType):
            files.setdefault(item.__code__.co_filename, source.lines_of(item.__code__))
            cells = [x for cell in item.__closure__ or () for x in _contents(cell)]
            reached = [item.__globals__.get(name) for name in _names(item.__code__)]
            pending += [
                x for x in cells + reached if getattr(x, "__module__", 0) == item.__module__
            ]
        elif isinstance(item, type):
            pending += vars(item).values()
        elif hasattr(item, "__wrapped__"):
            pending.append(item.__wrapped__)
    return dict(sorted(files.items()))


def _contents(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _names(code: types.CodeType) -> list[str]:
    inner = (const for const in code.co_consts if isinstance(const, types.CodeType))
    return [*code.co_names, *(name for const in inner for name in _names(const))]


@functools.lru_cache(32)
def _load(payload: bytes) -> Any:
    from graphkit.driver.jitted import JitFunction

    function, settings, files = pickle.loads(payload)
    source.shipped.update(files)
    jitted = JitFunction(function, settings)
    vars(jitted)["_payload"] = payload
    return jitted


def _rebuild(payload: bytes) -> Any:
    """Equal pickles give one function, so that a worker compiles once for all of its tasks."""
    from graphkit.driver.kernel import compiling

    with compiling.lock:
        return _load(payload)
