"""Lists with so many mixed items that NumPy cannot be called once for each choice of their types.

NumPy converts all the items to one dtype, so only that dtype has to be split on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend.attributes import example_of
from graphkit.frontend.joins import type_in
from graphkit.frontend.mixed import Mixed, is_mixed_scalar
from graphkit.frontend.splitting import split
from graphkit.ir import Array, Scalar, type_of
from graphkit.ir.trees import leaves, map_tree

_MAX_SPLIT_ITEMS = 2
_PYTHON_NUMBERS = [bool, int, float, complex]


def has_many(items: Any) -> bool:
    """Whether it is a list of numbers or arrays, with too many mixed ones to split on all."""
    mixed = [x for x in leaves(items) if isinstance(x, Mixed)]
    plain = [x for x in leaves(items) if not isinstance(x, Mixed)]
    if not all(isinstance(kind, Scalar | Array) for x in mixed for kind in x.kinds):
        return False
    return sum(map(_differs_in_dtype, mixed)) > _MAX_SPLIT_ITEMS and None not in map(type_in, plain)


def _differs_in_dtype(item: Mixed) -> bool:
    """Arrays that differ only in rank stay mixed when they are converted."""
    return is_mixed_scalar(item) or len({kind.dtype for kind in item.kinds}) > 1


def in_one_dtype(action: Callable[[Any], Any], items: Any, weak: bool) -> Any:
    """`action(items)`, with each item converted to the dtype that NumPy would bring them to.

    With `weak`, Python's numbers yield to NumPy's, as in `np.result_type` but not `np.array`.
    """

    def converted(to: Any) -> Any:
        return action(map_tree(lambda item: split(ops.cast, item, to), items))

    return _with_common_type(converted, items, weak)


def select(call: Callable[..., Any], condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    """`np.select`. Python's numbers yield when it picks a dtype, and are then cast as arrays."""

    def cast(item: Any, to: Any, casting: str) -> Any:
        array = call(np.asarray, item)
        return call(call(getattr, array, "astype"), getattr(to, "dtype", to), casting=casting)

    def converted(to: Any) -> Any:
        choices = [split(cast, item, to, "same_kind") for item in choicelist]
        return call(np.select, condlist, choices, split(cast, default, to, "unsafe"))

    return _with_common_type(converted, [choicelist, default], weak=True)


def _with_common_type(action: Callable[[Any], Any], items: Any, weak: bool) -> Any:
    """`action(to)`, for each dtype or Python type that the items may have in common."""

    def is_weak(item: Any) -> bool:
        return weak and type(example_of(item)) in _PYTHON_NUMBERS

    def wider_dtype(dtype: Any, item: Any) -> Any:
        if is_weak(item):
            return dtype
        own = np.result_type(example_of(item))
        return own if dtype is None else np.promote_types(dtype, own)

    def wider_number(number: Any, item: Any) -> Any:
        own = type(example_of(item)) if is_weak(item) else bool
        return max(number, own, key=_PYTHON_NUMBERS.index)

    def common(dtype: Any, number: Any) -> Any:
        return action(type_of(number()) if dtype is None else np.result_type(dtype, number()))

    dtype = functools.reduce(functools.partial(split, wider_dtype), leaves(items), None)
    number = functools.reduce(functools.partial(split, wider_number), leaves(items), bool)
    return split(common, dtype, number)
