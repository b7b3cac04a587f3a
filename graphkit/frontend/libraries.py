"""Telling the code that staging reads from the libraries that it only calls."""

from __future__ import annotations

import inspect
import os
import types
from typing import Any

import numpy as np

from graphkit.ops.library.declarations import name_of

_STANDARD_LIBRARY = os.path.dirname(types.__file__) + os.sep
_HEAP_TYPE = 1 << 9
_LIBRARIES = {"numpy", "scipy", "graphkit", "math", "cmath", "operator"}
_LIBRARIES |= {"itertools", "functools", "heapq", "bisect", "collections", "dataclasses"}


def is_library(value: Any) -> bool:
    """Whether a module, class or function is of a library that staging knows or cannot read."""
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    if (name or "").partition(".")[0] in _LIBRARIES:
        return True
    if isinstance(value, type):
        return not value.__flags__ & _HEAP_TYPE  # Its attributes cannot change.
    file = value.__code__.co_filename if isinstance(value, types.FunctionType) else ""
    return "-packages" not in file and file.startswith((_STANDARD_LIBRARY, "<frozen"))


def wraps_python(value: Any) -> bool:
    """Whether it is a ufunc from `np.frompyfunc`, or a method of one."""
    ufunc = getattr(value, "__self__", value)
    return isinstance(ufunc, np.ufunc) and all(set(loop) <= set("O->") for loop in ufunc.types)


def called_directly(value: Any) -> bool:
    """Whether staging treats a callable as one thing, and does not look inside it."""
    if isinstance(value, types.FunctionType):
        if hasattr(value, "graphkit_form"):  # It is written to be staged, wherever it is.
            return False
        is_declared = hasattr(value, "is_graphkit_primitive") or name_of(value) is not None
        return is_declared or is_library(value)
    if isinstance(value, np.ufunc | types.BuiltinFunctionType) or type(value) is type(np.sum):
        return True
    if inspect.isroutine(value) and str(getattr(value, "__module__", "")).startswith(
        "numpy.random"
    ):
        return True
    return hasattr(type(value), "is_graphkit_primitive")
