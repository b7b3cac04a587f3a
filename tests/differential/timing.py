"""Stopping a call that takes too much processor time."""

import contextlib
import signal


class _OutOfTime(BaseException):
    pass


@contextlib.contextmanager
def fatal_after(seconds):
    """End the process if the block takes too long. Nothing else stops C code or another thread."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)


def within(seconds, function, *args):
    """What the function returns, or None if it is stopped. Code in C cannot be stopped."""

    def interrupt(*_):
        raise _OutOfTime

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            return function(*args)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _OutOfTime:
        return None
    finally:
        signal.signal(signal.SIGVTALRM, previous)
