"""Measuring the time that one run of a kernel spends on each source line.

The generated Python is traced, line by line. Native code notes which line it is at, and a thread
looks at that note some thousands of times a second, to share out the time of each region.
"""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any

from graphkit.ir import Location

SOURCE_LINES = "__graphkit_lines__"
"""The global of generated code that has the `Location` of each of its lines."""
_INTERVAL = 1e-4

active_sampler: ContextVar[Sampler | None] = ContextVar("active_sampler", default=None)


class Sampler:
    """After a `with` statement, `seconds` has the time of each line, and under None the rest."""

    def __init__(self) -> None:
        self.seconds: defaultdict[Location | None, float] = defaultdict(float)
        self._lines: list[Any] = [None]
        """The line that each open call of generated code is at. A native one has a `_Region`."""
        self._since = 0.0
        self._marker = ctypes.c_int64()
        self._regions: dict[int, _Region] = {}
        self._stopped = threading.Event()

    def __enter__(self) -> Sampler:
        self._watcher = threading.Thread(target=self._watch, name="graphkit profile", daemon=True)
        self._watcher.start()
        self._token, self._tracer = active_sampler.set(self), sys.gettrace()
        self._since = time.perf_counter()
        sys.settrace(self._called)
        return self

    def __exit__(self, *exception: object) -> None:
        sys.settrace(self._tracer)
        self._charge()
        active_sampler.reset(self._token)
        self._stopped.set()
        self._watcher.join()
        for region in self._regions.values():
            samples = region.samples or Counter([min(1, len(region.marks) - 1)])
            for mark, count in samples.items():
                self.seconds[region.marks[mark]] += region.seconds * count / samples.total()

    def _charge(self) -> None:
        spent, place = time.perf_counter() - self._since, self._lines[-1]
        if isinstance(place, _Region):
            place.seconds += spent
        else:
            self.seconds[place] += spent

    def _called(self, frame: FrameType, event: str, argument: object) -> Any:
        if SOURCE_LINES not in frame.f_globals:
            return None
        self._charge()
        self._lines.append(None if isinstance(self._lines[-1], _Region) else self._lines[-1])
        self._since = time.perf_counter()
        return self._stepped

    def _stepped(self, frame: FrameType, event: str, argument: object) -> Any:
        self._charge()
        if event == "return":
            self._lines.pop()
        elif event == "line":
            self._lines[-1] = frame.f_globals[SOURCE_LINES].get(frame.f_lineno, self._lines[-1])
        self._since = time.perf_counter()  # The tracer's own time does not count.
        return self._stepped

    @contextlib.contextmanager
    def native(self, marks: Sequence[Location | None]) -> Iterator[Any]:
        """Gives the address at which native code notes its line, as a position in `marks`."""
        self._charge()
        self._marker.value = 0
        self._lines.append(self._regions.setdefault(id(marks), _Region(marks)))
        self._since = time.perf_counter()
        try:
            yield ctypes.byref(self._marker)
        finally:
            self._charge()
            self._lines.pop()
            self._since = time.perf_counter()

    def _watch(self) -> None:
        while not self._stopped.wait(_INTERVAL):
            region, mark = self._lines[-1], self._marker.value
            if isinstance(region, _Region) and 0 < mark < len(region.marks):
                region.samples[mark] += 1


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """For compiling that a run has put off, which is no part of its profile."""
    if (sampler := active_sampler.get()) is None:
        yield
        return
    sampler._charge()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(sampler._called)
        sampler._since = time.perf_counter()


class _Region:
    def __init__(self, marks: Sequence[Location | None]) -> None:
        self.marks, self.seconds, self.samples = marks, 0.0, Counter[int]()
