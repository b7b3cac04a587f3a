"""Surviving a fork that happens while another thread is compiling.

The child has none of its parent's other threads, so what they held is never given back. A fork
cannot wait for a whole compile, which runs users' code that may be waiting for the forking thread.
So the child resets what it can, and the fork waits only for imports, which cannot be undone.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

# Another library's fork handler may hold a lock that the import needs, so the wait has an end.
_PATIENCE_SECONDS = 10


def in_forked_child(reset: Callable[[], object]) -> Callable[[], object]:
    """Run a function in the child after each fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
    return reset


def _wait_for_imports() -> None:
    """A child would wait for ever for a module that another thread had half imported."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        threads = sys._current_frames()
        del threads[threading.get_ident()]
        if not any(map(_imports_for_graphkit, threads.values())):
            return
        time.sleep(0.005)


def _imports_for_graphkit(innermost: FrameType) -> bool:
    importing = False
    for frame, _ in traceback.walk_stack(innermost):
        if importing and str(frame.f_globals.get("__name__")).partition(".")[0] == "graphkit":
            return True
        importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
    return False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_imports)

if sys.version_info < (3, 12):

    @in_forked_child
    def _unlock_cached_properties() -> None:
        """Each has one lock for all objects, which is held while a value is computed."""
        modules = [x for name, x in sys.modules.items() if name.startswith("graphkit.") and x]
        classes = {x for module in modules for x in vars(module).values() if inspect.isclass(x)}
        for member in (x for cls in classes for x in vars(cls).values()):
            if type(member) is functools.cached_property:
                vars(member)["lock"] = threading.RLock()
