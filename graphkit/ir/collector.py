"""Keeping Python's cyclic garbage collector out of long runs of building."""

import contextlib
import gc
from collections.abc import Iterator

from graphkit.ir.forks import in_forked_child

_pauses: set[object] = set()


@contextlib.contextmanager
def collector_paused(pause: bool = True) -> Iterator[None]:
    """Statements make no garbage cycles, yet Python's collector would scan them again and again."""
    if not (pause and gc.isenabled()):
        yield
        return
    _pauses.add(token := object())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(token)


@in_forked_child
def _resume() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()
