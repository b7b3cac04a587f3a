"""The front end: a Python function, with its loops and branches, as a program."""

from graphkit.frontend.staging import stage

__all__ = ["stage"]
