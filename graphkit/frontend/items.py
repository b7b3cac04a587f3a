"""Reading and writing `container[key]`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.agreement import for_store
from graphkit.frontend.attributes import special_method
from graphkit.frontend.iteration import Flat, Steps, as_index, steps_of
from graphkit.frontend.joins import fill_from, loosened, take, type_in, unify
from graphkit.frontend.mixed import Mixed, has_mixed, promoted, with_integers_promoted
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import External, has_symbols
from graphkit.ir import Array, Scalar, Sym, UnsupportedError, constant, emit
from graphkit.ir.builder import fold
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.indexing import AssignFlat


def get_item(frame: Activation, container: Any, key: Any) -> Any:
    key = _for_subscript(container, key)
    if isinstance(container, Mixed) or (isinstance(container, Sym | Flat) and has_mixed(key)):
        return split(functools.partial(get_item, frame), container, key)
    if isinstance(container, Flat):
        return container.array[container.unravel(key)]
    if isinstance(container, Sym):
        return container[_for_array(key)]
    if (method := special_method(frame, container, "__getitem__")) is not None:
        return frame.call(method, key)
    if container is np.s_ or container is np.index_exp:
        return container[key]
    if container is np.r_ or container is np.c_:
        return split(functools.partial(_concatenation, frame, container), key)
    if isinstance(container, range | Steps) and has_symbols((key, container.start, container.stop)):
        return _of_range(container, key)
    if isinstance(key, Sym) and isinstance(container, tuple | list):
        key = as_index(key)
        if isinstance(key, Sym) and _is_table(container):
            return _look_up(frame, container, key)
    item = python(operator.getitem, container, frame.known(key))
    return frame.context.own(item) if isinstance(key, slice) else item


def set_item(frame: Activation, container: Any, key: Any, value: Any) -> None:
    key = _for_subscript(container, key)
    if isinstance(container, Sym) and isinstance(container.type, Array):
        value = for_store(value, container.dtype)
    if isinstance(container, Sym | Flat | Mixed) and has_mixed((container, key, value)):
        split(functools.partial(set_item, frame), container, key, value)
        return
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


def _for_subscript(container: Any, key: Any) -> Any:
    if isinstance(container, Sym | Flat | Mixed):
        return with_integers_promoted(key)
    is_sequence = type(container) in (tuple, list, range, Steps)
    return as_index(key) if is_sequence and isinstance(key, Mixed) else key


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
    return all(isinstance(type_in(item), Scalar) for item in promoted(items))


def _look_up(frame: Activation, table: Any, position: Sym) -> Any:
    """An item that is chosen at run time, through an array for each slot of the items' form."""
    join = functools.partial(unify, how=frame.context.joining)
    form = loosened(functools.reduce(join, table))
    if all(type_in(item) is type_in(form) is not None for item in table):
        return ops.cast(ops.array(table, form.type.dtype)[position], form.type)
    columns = zip(*(take(form, item) for item in table))
    return fill_from(form, (_look_up(frame, _numbers(column), position) for column in columns))


def _numbers(column: Any) -> list[Any]:
    """The symbols, with each that is a constant as a number, so that their array is one too."""
    values = [fold(sym.op, sym.type) if constant(sym) is None else constant(sym) for sym in column]
    return [sym if value is None else value for sym, value in zip(column, values)]


def _concatenation(frame: Activation, how: Any, key: Any) -> Any:
    """`np.r_[...]` or `np.c_[...]`."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, str | slice) for part in parts) or not has_symbols(parts):
        return python(how.__getitem__, frame.known(key))
    dtype = np.result_type(*leaves(parts))
    arrays: list[Any] = [np.atleast_1d(ops.array(part, dtype, copy=None)) for part in parts]
    return np.concatenate(arrays) if how is np.r_ else np.column_stack(arrays)
