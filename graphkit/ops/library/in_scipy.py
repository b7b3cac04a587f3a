"""The pure functions of SciPy, which is imported only for a program that names one."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import Sym, registry

_WRAPPERS = "scipy.linalg.lapack", "scipy.linalg.blas"
_MODULES = "scipy.special", "scipy.linalg", "scipy.fft", *_WRAPPERS
_NOT_PURE = {"geterr", "seterr", "get_workers", "set_workers", "test"}
_NOT_PURE |= {"register_backend", "set_backend", "set_global_backend", "skip_backend"}


@functools.cache
def function_named(name: str) -> Callable[..., Any] | None:
    """The function for a name such as `scipy.linalg.solve`, if it is pure and installed."""
    module, _, short = name.rpartition(".")
    if module not in _MODULES or short.startswith("_") or short in _NOT_PURE:
        return None
    try:
        found = getattr(importlib.import_module(module), short, None)
    except ImportError:
        return None
    if module in _WRAPPERS:
        return found if type(found).__name__ == "fortran" else None
    is_function = callable(found) and not isinstance(found, type | np.ufunc)
    return found if is_function and short in importlib.import_module(module).__all__ else None


def name_of(function: Any) -> str | None:
    short = str(getattr(function, "__name__", "")).removeprefix("function ")  # As f2py has it.
    homes = (x for x in _MODULES if registry.loaded(x).get(short, None) is function)
    return next((f"{x}.{short}" for x in homes if function_named(f"{x}.{short}")), None)


def may_overwrite(name: str, given: dict[str, Any]) -> bool:
    """Whether a call may write to its arrays. Some wrappers do unless they are told not to."""
    flags = (x for key, x in given.items() if key.startswith("overwrite"))
    return name.startswith(_WRAPPERS) or any(isinstance(x, Sym) or x for x in flags)
