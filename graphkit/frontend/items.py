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
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic.as_arrays import as_array, has_lists
from graphkit.frontend.dynamic.packing import Container, at_run_time
from graphkit.frontend.iteration import Flat, Steps, as_index, as_sequence, items_of, steps_of
from graphkit.frontend.joins import as_text, fill_from, loosened, take, text_type, type_in, unify
from graphkit.frontend.mixed import Mixed, has_mixed, promoted, with_integers_promoted
from graphkit.frontend.mixed_lists import MEETINGS, has_many, in_one_dtype
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate, External, has_symbols
from graphkit.ir import Array, Scalar, Sym, UnsupportedError, VerificationError, constant, emit
from graphkit.ir.builder import fold
from graphkit.ir.trees import map_tree
from graphkit.ops.indexing import AssignFlat


def get_item(frame: Activation, container: Any, key: Any) -> Any:
    if text_type(container):
        container = as_sequence(container)
        container = as_text(container) if has_symbols(key) else container
        if isinstance(container, Sym):
            return frame.call(special_method(frame, container, "__getitem__"), key)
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
        key = map_tree(lambda x: as_array(x) if isinstance(x, Container) else x, key)
        join = functools.partial(_concatenation, frame, container)
        if not has_many(key):
            return split(join, key)
        operands = key if isinstance(key, tuple) else (key,)
        return in_one_dtype(frame, join, operands, MEETINGS[container])
    if isinstance(container, range | Steps) and has_symbols((key, container.start, container.stop)):
        return _of_range(container, key)
    if isinstance(key, Sym) and isinstance(container, tuple | list):
        key = as_index(key)
        if isinstance(key, Sym) and _is_table(container):
            return _look_up(frame, container, key)
    decided = frame.context.decisions
    if type(container) is tuple and decided.is_late("tuple") and not isinstance(key, slice):
        return get_item(frame, at_run_time(list(container), "tuple"), key)
    with remedied_by(frame.context.sites(container) or [decided.site("tuple")]):
        item = python(operator.getitem, container, frame.known(key))
    return frame.context.own(item) if isinstance(key, slice) else item


def delete_item(frame: Activation, container: Any, key: Any) -> None:
    if isinstance(container, Mixed):
        split(lambda one: delete_item(frame, one, key), container)
    elif (method := special_method(frame, container, "__delitem__")) is not None:
        frame.call(method, key)
    elif isinstance(container, list | dict):
        frame.context.require_own(container)
        with remedied_by(frame.context.sites(container)):
            python(functools.partial(operator.delitem, container, frame.known(key)))
    else:
        raise VerificationError.of(TypeError("the object does not support item deletion"))


def set_item(frame: Activation, container: Any, key: Any, value: Any) -> None:
    key = _for_subscript(container, key)
    if isinstance(container, Sym | Flat) and isinstance(value, Container):
        value = as_array(
            value, (container.array if isinstance(container, Flat) else container).dtype
        )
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
            emit(AssignFlat(container.array, ops.subscripting.as_index(_for_array(key)), value))
            return
        container, key = container.array, container.unravel(key)
    if isinstance(container, Sym):
        container[_for_array(key)] = _for_array(value)
    elif (method := special_method(frame, container, "__setitem__")) is not None:
        frame.call(method, key, value)
    elif isinstance(container, list | dict | External):
        with remedied_by(frame.context.sites(container)):
            _set_known_item(frame, container, frame.known(key), value)
    else:
        python(operator.setitem, container, key, None)  # It raises.


def _set_known_item(frame: Activation, container: Any, key: Any, value: Any) -> None:
    """An item that is there already is a place. `arrays[0] += x` leaves the list as it was."""
    context = frame.context
    if type(container) is list and isinstance(key, int | np.integer):
        key = python(range(len(container)).__getitem__, key)
    if isinstance(key, slice) or isinstance(container, External) or not _has(container, key):
        context.require_own(container)
        value = (
            items_of(value)
            if isinstance(key, slice) and isinstance(value, Steps | Aggregate)
            else value
        )
        python(functools.partial(operator.setitem, container, key, value))
    elif container[key] is value:
        pass
    elif (home := context.home_of(container)) is not None:
        context.places.assign(container, key, value, home)
    elif (owner := context.outside.origin(container)) is not None and id(
        container
    ) not in context.containers:
        context.write_backs.assign_item(owner, container, key, value)
    else:
        context.require_own(container)


def _for_subscript(container: Any, key: Any) -> Any:
    if isinstance(container, Sym | Flat) and has_lists(key):
        key = map_tree(
            lambda x: as_array(x, _index_dtype(x)) if isinstance(x, Container) else x, key
        )
    if isinstance(container, Sym | Flat | Mixed):
        return with_integers_promoted(key)
    is_sequence = type(container) in (tuple, list, range, Steps)
    return as_index(key) if is_sequence and isinstance(key, Mixed) else key


def _index_dtype(items: Container) -> Any:
    """NumPy takes an empty list as one of integers."""
    return (
        bool
        if all(getattr(x, "kind", "") == "b" for x in items.family.items.options or [0])
        else np.intp
    )


def _has(container: Any, key: Any) -> bool:
    return key in container if isinstance(container, dict) else isinstance(key, int)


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
    parts = tuple(ops.array(x) if isinstance(x, list | tuple) else x for x in parts)
    dtype = np.result_type(*parts)
    arrays: list[Any] = [np.atleast_1d(ops.array(part, dtype, copy=None)) for part in parts]
    return np.concatenate(arrays) if how is np.r_ else np.column_stack(arrays)
