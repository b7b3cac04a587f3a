"""Nested tuples, lists, dicts and slices: the shape of op fields and of a program's results."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphkit.ir.records import fields_of, is_record


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuild `tree` with `function` applied to each leaf, from left to right."""
    if isinstance(tree, tuple):
        items = [map_tree(function, item) for item in tree]
        return type(tree)._make(items) if hasattr(tree, "_make") else tuple(items)
    kind = type(tree)
    if kind is list:
        return [map_tree(function, item) for item in tree]
    if kind is slice:
        return slice(*map_tree(function, (tree.start, tree.stop, tree.step)))
    if kind is dict:
        return {key: map_tree(function, item) for key, item in tree.items()}
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_tree(found.append, tree)
    return found


def exact_key(value: Any) -> object:
    """A key under which values are equal by type and bits: 0.0, -0.0, 0 and False all differ."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if isinstance(value, tuple | list):
        return (kind is list, *map(exact_key, value))
    if kind is frozenset:
        return (kind, frozenset(map(exact_key, value)))
    if kind is slice or kind is range:
        return (kind, exact_key((value.start, value.stop, value.step)))
    if kind is dict:
        return (dict, exact_key(tuple(value.items())))
    if kind is float or kind is complex:
        return (kind, repr(value))
    if isinstance(value, np.ndarray | np.generic):
        return (kind is np.ndarray, value.dtype.str, value.shape, _bits(np.asarray(value)))
    if is_record(kind):
        return (kind, exact_key(fields_of(value)))
    try:
        hash(value)
    except TypeError:
        return (kind, id(value))
    return (kind, value)


def _bits(array: np.ndarray[Any, Any]) -> Hashable:
    if array.dtype.kind == "c":
        return _bits(array.real), _bits(array.imag)
    if array.dtype.char == "g":  # Extended precision has padding bytes.
        return tuple(map(repr, array.flat))
    if array.dtype.kind == "f":  # NaN payloads are not kept, by NumPy or by text.
        array = np.where(np.isnan(array), array.dtype.type("nan"), array)
    return array.tobytes()
