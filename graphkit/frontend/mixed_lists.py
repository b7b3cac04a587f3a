"""Lists with so many mixed items that NumPy cannot be called once for each choice of their types.

NumPy converts all the items to one dtype, so only that dtype has to be split on.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from graphkit import ops
from graphkit.frontend.activation import Activation
from graphkit.frontend.attributes import example_of
from graphkit.frontend.joins import type_in
from graphkit.frontend.mixed import Mixed, is_mixed_scalar
from graphkit.frontend.splitting import split
from graphkit.ir import Array, Scalar, type_of
from graphkit.ir.trees import leaves, map_tree

_MAX_SPLIT_ITEMS = 2
_PYTHON_NUMBERS = [bool, int, float, complex]

Meeting: TypeAlias = Callable[[Callable[..., Any], Any, Any], Any]
MEETINGS: dict[Any, Meeting] = {
    np.choose: lambda call, x, zero: call(np.choose, [0], [x, zero]),
    np.concatenate: lambda call, x, zero: call(np.concatenate, [x, zero], axis=None),
    np.select: lambda call, x, zero: call(np.select, [[True], [False]], [x, zero]),
    **dict.fromkeys([np.r_, np.c_], lambda call, x, zero: call(np.array, [x], zero.dtype)),
}
"""For the functions of a list of operands: a call whose first element is the Python number `x`, as
it comes out beside a NumPy `zero`. One that does not fit wraps or raises, by function and version.
"""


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


def in_one_dtype(
    frame: Activation,
    action: Callable[[Any], Any],
    items: Any,
    meet: Meeting | None = None,
    beside: Any = (),
) -> Any:
    """`action(items)`, with each item converted to the dtype that NumPy would bring them to.

    With `meet`, Python's numbers yield to NumPy's, as in `np.result_type` but not `np.array`.
    What is `beside` the items counts towards the dtype, and is not converted.
    """

    if meet is not None:  # An operand that is a list becomes an array by itself.
        arrays = (frame.call(np.array, x) if isinstance(x, list | tuple) else x for x in items)
        items = tuple(arrays)

    def is_weak(item: Any) -> bool:
        return meet is not None and type(example_of(item)) in _PYTHON_NUMBERS

    def wider_dtype(dtype: Any, item: Any) -> Any:
        if is_weak(item):
            return dtype
        own = np.result_type(example_of(item))
        return own if dtype is None else np.promote_types(dtype, own)

    def wider_number(number: Any, item: Any) -> Any:
        own = type(example_of(item)) if is_weak(item) else bool
        return max(number, own, key=_PYTHON_NUMBERS.index)

    def converted(dtype: Any, number: Any) -> Any:
        to: Any = type_of(number()) if dtype is None else np.result_type(dtype, number())

        def convert(item: Any) -> Any:
            if meet is None or dtype is None or not is_weak(item):
                return ops.cast(item, to)
            return frame.call(operator.getitem, meet(frame.call, item, np.zeros((), to)[()]), 0)

        return action(map_tree(lambda item: split(convert, item), items))

    counted = leaves([items, beside])
    dtype = functools.reduce(functools.partial(split, wider_dtype), counted, None)
    number = functools.reduce(functools.partial(split, wider_number), counted, bool)
    return split(converted, dtype, number)


def select(frame: Activation, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    """`np.select`, whose default has a say in the dtype."""

    def alike(choices: Any) -> Any:
        return frame.call(np.select, condlist, choices, default)

    return in_one_dtype(frame, alike, choicelist, MEETINGS[np.select], beside=default)
