"""Keeping Python's cyclic garbage collector out of long runs of building."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused(pause: bool = True) -> Iterator[None]:
    """Statements make no garbage cycles, yet Python's collector would scan them again and again."""
    pause = pause and gc.isenabled()
    if pause:
        gc.disable()
    try:
        yield
    finally:
        if pause:
            gc.enable()
