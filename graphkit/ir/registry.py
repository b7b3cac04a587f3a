"""The names under which op and type classes, and other things defined in Python, are printed."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

_CLASSES: dict[str, dict[str, type]] = {}
# The text format's own words are in lower case, but for these.
_KEYWORD = re.compile(r"[a-z][a-z0-9_]*|None|True|False")
# Version 1 files may use these for users' classes, which therefore come before graphkit's own.
_LATER_NAMES = {"ArangeLength", "AsInPython", "AssignFlat", "AssignWhere", "Attempt", "CallInto"}
_LATER_NAMES |= {"CheckedCall", "Choose", "Extent", "GiveUp", "Held", "HeldItem", "Hold"}
_LATER_NAMES |= {"HoldNothing", "ParallelStrips", "SizedItems", "Strips", "Varying", "Versioned"}
_LATER_NAMES |= {"AsWritten", "CallBack", "ConstantSource", "Diagonal", "PythonObject"}
_LATER_NAMES |= {"RandomStateType", "Precondition", "ScheduledByHand", "_Member"}
_LATER_NAMES |= {"Define", "Function", "Invoke", "Prototype", "RecursionLimit", "StoreOutside"}
_LATER_PACKAGE = "graphkit.ops.containers."  # And so do all of its classes.


class _Dialect(NamedTuple):
    package: str
    make: Callable[[str], type | None]
    classes: dict[str, type]


_DIALECTS: dict[str, _Dialect] = {}


def add_dialect(
    prefix: str, package: str, make: Callable[[str], type | None] = lambda name: None
) -> None:
    """Name the classes that `package` defines from now on `prefix.Name`, and never `Name` alone.

    So importing it changes the meaning of no text. `make` is asked for a name that a text has and
    that is not defined yet, and gives the class or None.
    """
    _DIALECTS[prefix] = _Dialect(package, make, {})


def _prefix_of(cls: type) -> str | None:
    module = f"{cls.__module__}."
    return next((k for k, x in _DIALECTS.items() if module.startswith(f"{x.package}.")), None)


def _in_dialect(name: str) -> list[type]:
    prefix, _, short = name.partition(".")
    if prefix not in _DIALECTS:
        return []
    found = _DIALECTS[prefix].classes.get(short) or _DIALECTS[prefix].make(short)
    return [] if found is None else [found]


def qualified(definition: Any) -> str:
    module = getattr(definition, "__module__", None) or "builtins"
    return f"{module}.{definition.__qualname__}".replace("<locals>.", "")


def register(cls: type) -> None:
    """Defining a class again, as a notebook does, replaces the earlier definition."""
    if (prefix := _prefix_of(cls)) is not None:
        _DIALECTS[prefix].classes[cls.__qualname__] = cls
    else:
        _CLASSES.setdefault(cls.__name__, {})[qualified(cls)] = cls


def names() -> list[str]:
    return list(_CLASSES)


def candidates(name: str) -> list[type]:
    """The classes that a short or qualified name may mean. graphkit's first ones keep theirs."""
    known = _CLASSES.get(name.rpartition(".")[2], {})
    if "." in name:
        return [known[name]] if name in known else _in_dialect(name)
    own = [cls for key, cls in known.items() if key.startswith("graphkit.")]
    others = [cls for cls in known.values() if cls not in own]
    is_later = name in _LATER_NAMES or all(x.__module__.startswith(_LATER_PACKAGE) for x in own)
    return (others or own) if is_later else (own or others)


def name_of(cls: type) -> str:
    """The short name where it means only this class, and otherwise the qualified one."""
    if _DIALECTS and (prefix := _prefix_of(cls)) is not None:
        return f"{prefix}.{cls.__qualname__}"
    short = cls.__name__
    return short if candidates(short) == [cls] and not _KEYWORD.fullmatch(short) else qualified(cls)


def loaded(module: str) -> dict[str, Any]:
    """The globals of a module that is imported already. A lazy module is not woken."""
    found = sys.modules.get(module)
    if not issubclass(type(found), ModuleType):
        return {}
    return object.__getattribute__(found, "__dict__")  # type: ignore[no-any-return]


@functools.cache
def ufunc_name(ufunc: Any) -> str:
    """A ufunc need not know its module, so look for the most public one that holds it."""
    name = ufunc.__name__
    homes = [module for module in list(sys.modules) if loaded(module).get(name) is ufunc]
    top = {module.partition(".")[0] for module in homes if "._" in module}

    def obscurity(module: str) -> tuple[Any, ...]:
        # The package that defines it, in a private module, comes before one that imports it.
        return module != "numpy", module.partition(".")[0] not in top, "._" in module, len(module)

    return f"{min(homes, key=obscurity)}.{name}" if homes else name
