"""A lock for any object, which does not stop it from being copied, pickled or forked."""

from __future__ import annotations

import threading
import weakref

from graphkit.ir.forks import in_forked_child

_locks: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()
_table = threading.RLock()


def lock_of(owner: object) -> threading.RLock:
    """The same lock for as long as anyone holds it or waits for it."""
    with _table:
        return _locks.setdefault(id(owner), threading.RLock())


@in_forked_child
def _forget() -> None:
    """The threads that held them are gone."""
    global _table
    _table = threading.RLock()
    _locks.clear()
