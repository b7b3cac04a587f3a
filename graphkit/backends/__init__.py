"""Back ends: the last passes for a target, and the code that runs their result."""

from graphkit.backends.interface import Backend, Executable, Options
from graphkit.backends.numpy import NumPyBackend

__all__ = ["Backend", "Executable", "NumPyBackend", "Options"]
