"""Reading and writing through an index: one element, a slice, or arrays of indices."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    Element,
    Indices,
    NDArray,
    Op,
    Operand,
    OptionalOperand,
    Scalar,
    Shape,
    Sym,
    TupleType,
    Type,
    VerificationError,
    Work,
    as_sym,
    dim,
    emit,
    implements,
    mixed,
    operand,
    pybool,
    unit,
)
from graphkit.ir.builder import current_builder
from graphkit.ir.constraints import INTEGER, NUMERIC
from graphkit.ir.core import Project
from graphkit.ir.op import only_moves
from graphkit.ops import creation
from graphkit.ops.arguments.slicing import WHOLE, compose, is_static, is_whole, length
from graphkit.ops.arguments.static import as_integer, fold_constants
from graphkit.ops.elementwise import broadcast
from graphkit.ops.views import View


def _index_error(message: str) -> VerificationError:
    return VerificationError.of(IndexError(message))


def _check_position(entry: Any, size: int | None, axis: int) -> None:
    if type(entry) is not int and not isinstance(entry, Sym):
        raise _index_error(f"{entry!r} is not a valid index")
    if type(entry) is int and size is not None and not -size <= entry < size:
        raise _index_error(f"index {entry} is out of bounds for axis {axis} with size {size}")


def _slice_length(entry: slice, size: int | None) -> int | None:
    bounds = entry.start, entry.stop, entry.step
    if not all(bound is None or isinstance(bound, int | Sym) for bound in bounds):
        raise VerificationError.of(TypeError("slice indices must be integers or None"))
    if type(entry.step) is int and not entry.step:
        raise VerificationError.of(ValueError("slice step cannot be zero"))
    if size is None or any(isinstance(bound, Sym) for bound in bounds):
        return None
    return len(range(*entry.indices(size)))


def _through_view(array: Sym, index: Sequence[Any]) -> tuple[Sym, tuple[Any, ...]] | None:
    """`a[i][j]` as `a[i, j]`: the array that `array` is a subscript of, and the index into it."""
    view = array.op
    if not isinstance(view, Subscript):
        return None
    indexed_shape(array.numeric.shape, index)  # A more static view may show that it fails.
    composed = compose(view.array.numeric.shape, view.index, index)
    return None if composed is None else (view.array, composed)


class ElementAccess(Op):
    """The family of ops on `array[indices]`, with an integer for each axis. Negative ones wrap."""

    array: Operand = operand(ArrayOf())
    indices: Indices = mixed(INTEGER)

    def verify(self) -> None:
        if len(self.indices) != self.array.ndim:
            raise _index_error(f"{self.array.type} takes {self.array.ndim} indices")
        for axis, (entry, size) in enumerate(zip(self.indices, self.array.numeric.shape)):
            _check_position(entry, size, axis)

    def elements(self) -> list[Element]:
        return [Element(self.array, self.indices)]

    def simplify(self) -> Sym | None:
        if (inner := _through_view(self.array, self.indices)) is not None:
            return emit(self.replace(array=inner[0], indices=inner[1]))
        return fold_constants(self, "indices")


class Load(ElementAccess):
    """`array[i, j]`, a scalar."""

    def infer(self) -> Type:
        return self.array.numeric.element

    def may_fail(self) -> bool:
        return len(self.inputs) > 1 or None in self.array.numeric.shape

    def evaluate(self, array: NDArray, indices: tuple[int, ...]) -> Any:
        return array[indices]


class Store(ElementAccess):
    """`array[i, j] = value`, for a scalar."""

    array: Operand = operand(ArrayOf(), reads=False, writes=True)
    value: Operand = operand(Scalar)
    result = unit

    def stored(self) -> Sym:
        return self.value

    def evaluate(self, array: NDArray, indices: tuple[int, ...], value: Any) -> None:
        array[indices] = value


class Subscript(View):
    """Basic indexing: an integer or a slice for each axis of `array`, and None for a new axis."""

    index: tuple[Any, ...] = mixed(INTEGER)

    def infer(self) -> Type:
        if any(entry is ... for entry in self.index):
            raise VerificationError("write a slice for each axis that `...` stands for")
        if sum(entry is not None for entry in self.index) != self.array.ndim:
            raise _index_error(f"{self.array.type} takes {self.array.ndim} indices")
        return Array(self.array.dtype, indexed_shape(self.array.numeric.shape, self.index))

    def may_fail(self) -> bool:
        sizes = iter(self.array.numeric.shape)
        return any(
            isinstance(entry.step, Sym)
            if isinstance(entry, slice)
            else isinstance(entry, Sym) or size is None
            for entry, size in ((e, next(sizes)) for e in self.index if e is not None)
        )

    def origin(self, axis: int) -> tuple[slice | None, int]:
        """The entry that makes an axis of the view, and the axis of the array that it cuts."""
        at = [at for at, e in enumerate(self.index) if e is None or isinstance(e, slice)][axis]
        return self.index[at], sum(e is not None for e in self.index[:at])

    def size_of(self, axis: int) -> int | Sym | None:
        entry, cut = self.origin(axis)
        if entry is None:
            return 1
        if not is_static(entry):
            return None  # Clipping symbolic bounds takes many more steps than asking the view.
        size = dim(self.array, cut)
        return length(entry, size) if isinstance(size, Sym) else _slice_length(entry, size)

    def evaluate(self, array: NDArray, index: tuple[Any, ...]) -> NDArray:
        return array[(*index, ...)]

    def simplify(self) -> Sym | None:
        if all(map(is_whole, self.index)):
            return self.array
        if (inner := _through_view(self.array, self.index)) is not None:
            return emit(Subscript(*inner))
        return fold_constants(self, "index")


def _check_assignable(target: Shape, value: Shape) -> None:
    extra = max(len(value) - len(target), 0)
    for size, room in zip(value[::-1], target[::-1] + (1,) * extra):
        if size not in (None, 1, room) and room is not None:
            problem = f"could not broadcast input array from shape {value} into shape {target}"
            raise VerificationError.of(ValueError(problem))


def _by_index(op: Any, size: Callable[..., Any]) -> Work:
    """Of its array, the op touches only the chosen elements."""
    others = [x for x in op.inputs[1:] if isinstance(x.type, Array)]
    is_read = isinstance(op, Gather)
    chosen = size() if is_read else size(*op.inputs[1:])
    moved = chosen * op.array.dtype.itemsize * (1 + is_read)
    moved += sum(size(x) * x.dtype.itemsize for x in others)
    return Work(chosen if isinstance(op, ScatterAt) else 0, "gather", moved)


class Assign(Op):
    """`array[...] = value`. The value is read in full first, even if it overlaps the array."""

    array: Operand = operand(ArrayOf(), reads=False, writes=True)
    value: Operand = operand(NUMERIC)
    result = unit
    estimate_work = only_moves

    def verify(self) -> None:
        _check_assignable(self.array.numeric.shape, self.value.numeric.shape)

    def stored(self) -> Sym:
        return self.value

    def evaluate(self, array: NDArray, value: Any) -> None:
        array[...] = value


class Gather(Op):
    """Advanced indexing, which copies: some entries are integer or boolean arrays."""

    array: Operand = operand(ArrayOf())
    index: tuple[Any, ...] = mixed(NUMERIC)
    estimate_work = _by_index

    def infer(self) -> Type:
        shape = indexed_shape(self.array.numeric.shape, self.index)
        is_scalar = not shape and all(entry is not ... for entry in self.index)
        return self.array.numeric.element if is_scalar else Array(self.array.dtype, shape)

    def evaluate(self, array: NDArray, index: tuple[Any, ...]) -> Any:
        return array[index]


class Scatter(Op):
    """`array[index] = value` with advanced indexing. Of repeated indices, the last wins."""

    array: Operand = operand(ArrayOf(), reads=False, writes=True)
    index: tuple[Any, ...] = mixed(NUMERIC)
    value: Operand = operand(NUMERIC)
    result = unit
    estimate_work = _by_index

    def verify(self) -> None:
        shape = indexed_shape(self.array.numeric.shape, self.index)
        _check_assignable(shape, self.value.numeric.shape)

    def evaluate(self, array: NDArray, index: tuple[Any, ...], value: Any) -> None:
        array[index] = value


class ScatterAt(Op):
    """`ufunc.at(array, index, value)`: every repeat of an index counts, in order."""

    ufunc: np.ufunc
    array: Operand = operand(ArrayOf(), writes=True)
    index: tuple[Any, ...] = mixed(NUMERIC)
    value: OptionalOperand = operand(NUMERIC, default=None)
    result = unit
    estimate_work = _by_index

    def verify(self) -> None:
        indexed_shape(self.array.numeric.shape, self.index)

    def evaluate(self, array: NDArray, index: tuple[Any, ...], value: Any) -> None:
        if not array.flags.writeable:  # NumPy does not always check this.
            raise ValueError("output array is read-only")
        where = index[0] if len(index) == 1 else index
        self.ufunc.at(array, where, *(() if value is None else (value,)))


class AssignFlat(Op):
    """`array.flat[index] = values`, which repeats or cuts the values to fit."""

    array: Operand = operand(ArrayOf(), reads=False, writes=True)
    index: tuple[Any, ...] = mixed(NUMERIC)
    values: Operand = operand(NUMERIC)
    result = unit

    def evaluate(self, array: NDArray, index: tuple[Any, ...], values: Any) -> None:
        where: Any = index[0] if len(index) == 1 else index
        array.flat[where] = values


def _is_advanced(entry: Any) -> bool:
    return isinstance(entry, Sym) and (isinstance(entry.type, Array) or entry.dtype == bool)


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is ...:
        return 0
    return entry.ndim if isinstance(entry, Sym) and entry.dtype == bool else 1


def _spare_axes(rank: int, index: Sequence[Any]) -> int:
    if sum(entry is ... for entry in index) > 1:
        raise _index_error("an index can only have a single ellipsis ('...')")
    spare = rank - sum(map(_axes_taken, index))
    if spare < 0:
        raise _index_error(f"too many indices for an array of {rank} dimensions")
    return spare


def indexed_shape(shape: Shape, index: Sequence[Any]) -> Shape:
    """The shape of `array[index]`, for basic and advanced indices."""
    spare, advanced = _spare_axes(len(shape), index), any(map(_is_advanced, index))
    result: list[int | None] = []
    picked: dict[int, Shape] = {}
    axis = first = 0
    for position, entry in enumerate(index):
        taken = spare if entry is ... else _axes_taken(entry)
        if entry is None:
            result.append(1)
        elif entry is ...:
            result += shape[axis : axis + taken]
        elif isinstance(entry, slice):
            result.append(_slice_length(entry, shape[axis]))
        else:
            first = first if picked else len(result)
            picked[position] = _picked_shape(entry, shape[axis : axis + taken], axis)
        axis += taken
    result += shape[axis:]
    if advanced:
        adjacent = max(picked) - min(picked) < len(picked)
        at = first if adjacent else 0
        result[at:at] = broadcast(picked.values(), IndexError)
    return tuple(result)


def _picked_shape(entry: Any, sizes: Shape, axis: int) -> Shape:
    if not isinstance(entry, Sym):
        _check_position(entry, sizes[0], axis)
        return ()
    own = entry.numeric
    if own.kind not in "biu":
        raise _index_error("only integers, slices and integer or boolean arrays are valid indices")
    if own.kind != "b":
        return own.shape
    if any(None not in pair and pair[0] not in (0, pair[1]) for pair in zip(own.shape, sizes)):
        raise _index_error(f"a boolean index of shape {own.shape} does not match {sizes}")
    return (None,)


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
        type(e) is int or (isinstance(e, Sym) and not _is_advanced(e) and e.numeric.kind in "iu")
        for e in index
    )


def load(array: Sym, indices: Sequence[Any]) -> Sym:
    return emit(Load(array, tuple(map(as_integer, indices))))


def store(array: Sym, indices: Sequence[Any], value: Any) -> Sym:
    return emit(Store(array, tuple(map(as_integer, indices)), value))


def assign(array: Sym, value: Any) -> Sym:
    return emit(Assign(array, value))


def _view(array: Sym, index: tuple[Any, ...]) -> Subscript:
    indexed_shape(array.numeric.shape, index)
    at = next((at for at, entry in enumerate(index) if entry is ...), len(index))
    padding = (WHOLE,) * _spare_axes(array.ndim, index)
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
    return emit(Gather(array, index) if any(map(_is_advanced, index)) else _view(array, index))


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
    if any(map(_is_advanced, index)):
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
