"""Which op each subscript of an array becomes."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    TupleType,
    VerificationError,
    as_sym,
    emit,
    implements,
    pybool,
)
from graphkit.ir.builder import current_builder
from graphkit.ir.core import Project
from graphkit.ops import creation
from graphkit.ops.arguments.indices import (
    indexed_shape,
    is_advanced,
    spare_axes,
)
from graphkit.ops.arguments.slicing import WHOLE, is_whole
from graphkit.ops.arguments.static import as_integer
from graphkit.ops.indexing import Gather, Scatter, Subscript, assign, load, store


def _as_bound(bound: Any) -> int | Sym | None:
    if not isinstance(bound, Sym):
        return None if bound is None else as_integer(bound)
    if bound.type is pybool:
        return bound + 0
    if bound.ndim or bound.numeric.kind not in "iu":
        raise VerificationError.of(TypeError("slice indices must be integers or None"))
    return as_integer(bound)


def as_index(index: Any) -> tuple[Any, ...]:
    """What stands between square brackets as a tuple, with a symbol for each list or array."""

    def entry(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(*map(_as_bound, (item.start, item.stop, item.step)))
        if isinstance(item, list | tuple | range):
            return creation.array(item, None if len(item) else np.intp)
        if isinstance(item, Sym | np.ndarray | bool | np.bool_):
            return as_sym(item)
        return int(item) if isinstance(item, np.integer) else item

    return tuple(map(entry, index if isinstance(index, tuple) else (index,)))


def _is_element(array: Sym, index: tuple[Any, ...]) -> bool:
    return len(index) == array.ndim and all(
        type(e) is int or (isinstance(e, Sym) and not is_advanced(e) and e.numeric.kind in "iu")
        for e in index
    )


def _view(array: Sym, index: tuple[Any, ...]) -> Subscript:
    indexed_shape(array.numeric.shape, index)
    at = next((at for at, entry in enumerate(index) if entry is ...), len(index))
    padding = (WHOLE,) * spare_axes(array.ndim, index)
    return Subscript(array, index[:at] + padding + index[at + 1 :])


@implements(operator.getitem)
def getitem(array: Sym, index: Any) -> Sym:
    if isinstance(array.type, TupleType):
        return emit(Project(array, range(len(array))[index]))
    if not isinstance(array.type, Array):
        if array.numeric.element.weak:
            raise VerificationError.of(TypeError(f"{array.type} is not subscriptable"))
        array = creation.full((), array)
    index = as_index(index)
    if _is_element(array, index):
        return load(array, index)
    return emit(Gather(array, index) if any(map(is_advanced, index)) else _view(array, index))


def _was_written(view: Sym) -> bool:
    """Whether this block has written through the view, which therefore is not read-only."""
    since = itertools.takewhile(lambda x: x.time > view.time, reversed(current_builder().symbols))
    return any(target is view for sym in since for target in sym.op.effects().writes)


@implements(operator.setitem)
def setitem(array: Sym, index: Any, value: Any) -> None:
    if not isinstance(array.type, Array):
        raise VerificationError.of(TypeError(f"{array.type} does not support item assignment"))
    index = as_index(index)
    is_list = isinstance(value, list | tuple | range)
    value = creation.array(value, array.dtype) if is_list else as_sym(value)
    if any(map(is_advanced, index)):
        emit(Scatter(array, index, value))
    elif not _is_element(array, index):
        view = _view(array, index)
        if value.op != view or not _was_written(value):  # `a[1:] += x` ends with such a no-op.
            assign(array if all(map(is_whole, view.index)) else emit(view), value)
    elif isinstance(value.type, Scalar):
        store(array, index, value)
    elif value.ndim:
        raise VerificationError.of(ValueError("setting an array element with a sequence."))
    else:
        assign(emit(Subscript(array, index)), value)
