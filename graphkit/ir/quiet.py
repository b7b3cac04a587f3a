"""Ignoring the warnings of one thread.

`warnings.catch_warnings` swaps the filters of the whole process. It hides other threads' warnings,
and when two threads overlap in it, the last one out puts the other's filter back for good.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from graphkit.ir.forks import in_forked_child


class _ThisThread(threading.local):
    """Stands where a filter has its regular expression, and matches in one thread only.

    `match` is never written in Python, so no thread is interrupted on its way down the filters.
    """

    match: Callable[[str], object] = frozenset[str]().__contains__


@contextlib.contextmanager
def warnings_ignored() -> Iterator[None]:
    if getattr(sys.flags, "context_aware_warnings", False):  # Each thread has its own filters.
        with warnings.catch_warnings(action="ignore"):
            yield
        return
    pattern = _ThisThread()
    pattern.match = id  # True of every message.
    entry = ("ignore", pattern, Warning, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        del pattern.match
        current: Any = warnings.filters  # Another thread may have put a copy in place.
        for holder in filters, current:
            with contextlib.suppress(ValueError):
                holder.remove(entry)


@in_forked_child
def _drop_filters() -> None:
    filters: Any = warnings.filters
    filters[:] = [entry for entry in filters if not isinstance(entry[1], _ThisThread)]
