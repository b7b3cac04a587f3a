"""The names under which op and type classes are printed and parsed."""

from __future__ import annotations

_CLASSES: dict[str, dict[str, type]] = {}


def _qualified(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".replace("<locals>.", "")


def register(cls: type) -> None:
    """Defining a class again, as a notebook does, replaces the earlier definition."""
    _CLASSES.setdefault(cls.__name__, {})[_qualified(cls)] = cls


def candidates(name: str) -> list[type]:
    """The classes that a short or qualified name may mean. graphkit's own keep their names."""
    known = _CLASSES.get(name.rpartition(".")[2], {})
    if "." in name:
        return [known[name]] if name in known else []
    own = [cls for key, cls in known.items() if key.startswith("graphkit.")]
    return own or list(known.values())


def name_of(cls: type) -> str:
    """The short name where it means only this class, and otherwise the qualified one."""
    return cls.__name__ if candidates(cls.__name__) == [cls] else _qualified(cls)
