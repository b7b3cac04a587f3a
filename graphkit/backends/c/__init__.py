"""The optional back end that compiles loops and fused array statements with a C compiler."""

from graphkit.backends.c.backend import CBackend
from graphkit.backends.c.functions import format_c

__all__ = ["CBackend", "format_c"]
