"""Built-in functions that loop, written in the Python that staging reads."""

from typing import Any


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def fold(function: Any, value: Any, items: Any) -> Any:
    for item in items:
        value = function(value, item)
    return value


def best(better: Any, key: Any, chosen: Any, items: Any) -> Any:
    score = key(chosen)
    for item in items:
        candidate = key(item)
        if better(candidate, score):
            chosen, score = item, candidate
    return chosen
