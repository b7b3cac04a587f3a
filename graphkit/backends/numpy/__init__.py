"""The default back end: readable Python that calls NumPy, tile by tile where that pays."""

from graphkit.backends.numpy.backend import NumPyBackend

__all__ = ["NumPyBackend"]
