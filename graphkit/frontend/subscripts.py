"""Reading and writing `container[key]`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend.attributes import special_method
from graphkit.frontend.frame import Frame, python
from graphkit.frontend.iteration import Flat, Steps, as_index, steps_of
from graphkit.frontend.joins import type_in
from graphkit.frontend.standins import External, has_symbols
from graphkit.ir import Scalar, Sym, UnsupportedError, emit
from graphkit.ir.trees import leaves, map_tree
from graphkit.ir.types import join
from graphkit.ops.indexing import AssignFlat


def get_item(frame: Frame, container: Any, key: Any) -> Any:
    if isinstance(container, Flat):
        return container.array[container.unravel(key)]
    if isinstance(container, Sym):
        return container[_for_array(key)]
    if (method := special_method(frame, container, "__getitem__")) is not None:
        return frame.call(method, key)
    if container is np.s_ or container is np.index_exp:
        return container[key]
    if container is np.r_ or container is np.c_:
        return _concatenation(frame, container, key)
    if isinstance(container, range | Steps) and has_symbols((key, container.start, container.stop)):
        return _of_range(container, key)
    if isinstance(key, Sym) and isinstance(container, tuple | list):
        key = as_index(key)
        if isinstance(key, Sym) and _is_table(container):
            return _look_up(container, key)
    item = python(operator.getitem, container, frame.known(key))
    return frame.context.own(item) if isinstance(key, slice) else item


def set_item(frame: Frame, container: Any, key: Any, value: Any) -> None:
    if isinstance(container, Flat):
        value = _for_array(value)
        if isinstance(value, list | tuple | range):
            value = ops.array(value, container.array.dtype)
        if isinstance(value, Sym) and value.ndim:
            emit(AssignFlat(container.array, ops.indexing.as_index(_for_array(key)), value))
            return
        container, key = container.array, container.unravel(key)
    if isinstance(container, Sym):
        container[_for_array(key)] = _for_array(value)
    elif (method := special_method(frame, container, "__setitem__")) is not None:
        frame.call(method, key, value)
    elif isinstance(container, list | dict | External):
        key = frame.known(key)
        if not _holds(container, key, value):  # `arrays[0] += x` leaves the list as it was.
            frame.context.require_own(container)
            python(functools.partial(operator.setitem, container, key, value))
    else:
        python(operator.setitem, container, key, None)  # It raises.


def _holds(container: Any, key: Any, value: Any) -> bool:
    try:
        return container[key] is value
    except (LookupError, TypeError):
        return False


def _for_array(tree: Any) -> Any:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, External):
            raise UnsupportedError(f"{leaf.what} cannot be used with an array", "Use numbers.")
        if isinstance(leaf, Flat):
            return leaf.array.flatten()
        if isinstance(leaf, Steps):
            return leaf.as_argument()
        return int(leaf) if isinstance(leaf, int) and not isinstance(leaf, bool) else leaf

    return tree if isinstance(tree, Sym) else map_tree(convert, tree)


def _of_range(numbers: range | Steps, key: Any) -> Any:
    steps = steps_of(numbers)
    if not steps.is_range or isinstance(key, slice):
        return python(operator.getitem, steps.known() if steps.is_range else steps, key)
    key, count = as_index(key), steps.count()
    emit(ops.Check((-count <= key) & (key < count), "range index out of range", IndexError))
    return steps.at(key % count)


def _is_table(items: Any) -> bool:
    """Whether the items are all scalars, or are rows of one length whose columns are tables."""
    if not items:
        return False
    if all(type(item) is tuple for item in items):
        return len(set(map(len, items))) == 1 and all(map(_is_table, zip(*items)))
    return all(isinstance(type_in(item), Scalar) for item in items)


def _look_up(table: Any, position: Sym) -> Any:
    """An item that is chosen at run time, through an array."""
    if type(table[0]) is tuple:
        return tuple(_look_up(column, position) for column in zip(*table))
    element: Any = functools.reduce(join, set(map(type_in, table)))  # type: ignore[arg-type]
    return ops.cast(ops.array(table, element.dtype)[position], element)


def _concatenation(frame: Frame, how: Any, key: Any) -> Any:
    """`np.r_[...]` or `np.c_[...]`."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, str | slice) for part in parts) or not has_symbols(parts):
        return python(how.__getitem__, frame.known(key))
    dtype = np.result_type(*leaves(parts))
    arrays: list[Any] = [np.atleast_1d(ops.array(part, dtype, copy=None)) for part in parts]
    return np.concatenate(arrays) if how is np.r_ else np.column_stack(arrays)
