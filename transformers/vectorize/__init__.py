"""Turning scalar loops into whole-array statements.

`nest` and `entry_tests` hold what is known about a loop nest and what must be checked on entry to
it. `steps` and `planning` order its statements and choose how each loop runs, and `pricing` says
what that takes. `emitter` then writes the plan out in a `frame` of lanes, a strip at a time. The
architecture page of the manual says which file does what.
"""

from graphkit.transformers.vectorize.strategy import Vectorize

__all__ = ["Vectorize"]
