"""Reading and writing through an index: one element, a slice, or arrays of indices."""

from __future__ import annotations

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
    Type,
    VerificationError,
    Work,
    dim,
    emit,
    mixed,
    operand,
    unit,
)
from graphkit.ir.constraints import INTEGER, NUMERIC
from graphkit.ir.op import only_moves
from graphkit.ops.arguments.indices import (
    check_position,
    index_error,
    indexed_shape,
    slice_length,
)
from graphkit.ops.arguments.slicing import compose, is_static, is_whole, length
from graphkit.ops.arguments.static import as_integer, fold_constants
from graphkit.ops.views import View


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
            raise index_error(f"{self.array.type} takes {self.array.ndim} indices")
        for axis, (entry, size) in enumerate(zip(self.indices, self.array.numeric.shape)):
            check_position(entry, size, axis)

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
            raise index_error(f"{self.array.type} takes {self.array.ndim} indices")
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
        return length(entry, size) if isinstance(size, Sym) else slice_length(entry, size)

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


def load(array: Sym, indices: Sequence[Any]) -> Sym:
    return emit(Load(array, tuple(map(as_integer, indices))))


def store(array: Sym, indices: Sequence[Any], value: Any) -> Sym:
    return emit(Store(array, tuple(map(as_integer, indices)), value))


def assign(array: Sym, value: Any) -> Sym:
    return emit(Assign(array, value))
