"""Windows of an array by offsets, sizes and strides that are each an int or a symbol, as in MLIR.

Along each axis a window holds the elements `offset + k * stride` for `k` below `size`. Unlike a
Python slice it is never clipped, so an int size is a static dimension whatever the rest may be,
and a window of a window is plain arithmetic. One that does not fit raises `ConstraintError`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from graphkit.ir import (
    Array,
    ArrayOf,
    ConstraintError,
    Indices,
    NDArray,
    Operand,
    Shape,
    Sym,
    Type,
    Var,
    VerificationError,
    as_sym,
    convert,
    dim,
    emit,
    index,
    mixed,
    operand,
)
from graphkit.ir.core import Check, Copy, Sized, static_shape
from graphkit.ops.arguments.slicing import WHOLE, is_whole
from graphkit.ops.arguments.static import as_axes, as_sizes, fold_constants
from graphkit.ops.casts import cast
from graphkit.ops.indexing import assign
from graphkit.ops.views import View

T = Var("T")


def _misfit(offset: Any, size: Any, stride: Any, length: Any) -> str | None:
    """What is wrong with one axis of a window, as far as that shows with None for a symbol."""
    if size is not None and size < 0:
        return f"size {size} is negative"
    if stride == 0:
        return "the stride is zero"
    if not size:
        return None
    reach = 0 if stride is None else (size - 1) * stride
    if offset is None:
        return (
            f"{size} elements do not fit" if length is not None and abs(reach) >= length else None
        )
    for position in offset, offset + reach:
        if position < 0 or (length is not None and position >= length):
            return f"position {position} is out of bounds"
    return None


def _fits(offset: Any, size: Any, stride: Any, length: Any) -> Any:
    """That `_misfit` would find nothing, as a staged condition."""
    last = offset + (size - 1) * stride
    if isinstance(stride, Sym):
        inside = (offset >= 0) & (offset < length) & (last >= 0) & (last < length)
    else:
        low, high = (offset, last) if stride > 0 else (last, offset)
        inside = (low >= 0) & (high < length)
    return (size >= 0) & (stride != 0) & ((size <= 0) | inside)


def _require(condition: Any, message: str) -> None:
    if condition is not True:
        emit(Check(condition, message))


class Window(Sized):
    """The family of ops on a window of `array`. `drop` lists axes of size 1 that it leaves out."""

    array: Operand = operand(ArrayOf(T))
    offsets: Indices = mixed(index)
    sizes: Indices = mixed(index)
    strides: Indices = mixed(index)

    @property
    def dropped(self) -> tuple[int, ...]:
        return self.drop  # type: ignore[attr-defined,no-any-return]

    @property
    def kept_sizes(self) -> Indices:
        """The shape of the window."""
        return tuple(size for axis, size in enumerate(self.sizes) if axis not in self.dropped)

    def verify(self) -> None:
        rank, lists = self.array.ndim, (self.offsets, self.sizes, self.strides)
        if any(type(items) is not tuple or len(items) != rank for items in lists):
            raise VerificationError(f"{self.array.type} takes {rank} offsets, sizes and strides")
        offsets, sizes, strides = map(static_shape, lists)
        if self.dropped != tuple(a for a in range(rank) if a in self.dropped and sizes[a] == 1):
            raise VerificationError(
                f"drop={self.dropped} must list axes of static size 1, in order"
            )
        try:
            self._check(offsets, sizes, strides, self.array.numeric.shape)
        except ConstraintError as error:
            raise VerificationError.of(error) from None

    def may_fail(self) -> bool:
        dynamic = any(isinstance(x, Sym) for x in self.offsets + self.sizes + self.strides)
        return dynamic or None in self.array.numeric.shape

    def _check(self, offsets: Shape, sizes: Shape, strides: Shape, shape: Shape) -> None:
        for axis, entry in enumerate(zip(offsets, sizes, strides, shape)):
            if problem := _misfit(*entry):
                raise ConstraintError(f"on axis {axis} of a slice of shape {shape}, {problem}")

    def _stage_checks(self) -> None:
        for axis, entry in enumerate(zip(self.offsets, self.sizes, self.strides, self.array.shape)):
            _require(_fits(*entry), f"a slice is out of bounds on axis {axis}")

    def _select(self, array: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        """The window of an array or of a symbol, by Python's slices."""
        first, then = [], []
        for axis, (offset, size, stride) in enumerate(zip(offsets, sizes, strides)):
            forward = not isinstance(stride, Sym) and stride > 0
            if axis in self.dropped:
                first.append(offset)
            elif forward:
                first.append(slice(offset, offset + size * stride, None if stride == 1 else stride))
                then.append(WHOLE)
            else:  # A stop below zero would count from the end.
                first.append(slice(offset, None, stride))
                then.append(slice(size))
        view = array[(*first, ...)]
        return view if all(map(is_whole, then)) else view[tuple(then)]

    def _view(self, array: NDArray, *window: Any) -> NDArray:
        self._check(*window, array.shape)  # type: ignore[call-arg]
        return self._select(array, *window)  # type: ignore[no-any-return]

    def _staged_view(self, array: Sym) -> Sym:
        view = self._select(array, self.offsets, self.sizes, self.strides)
        pairs = zip(static_shape(self.kept_sizes), view.type.shape)
        return convert(view, Array(view.dtype, tuple(b if a is None else a for a, b in pairs)))

    def simplify(self) -> Sym | None:
        return fold_constants(self, "offsets", "sizes", "strides")


class Slice(Window):
    """The family of ops that give the window."""

    drop: tuple[int, ...] = ()

    def infer(self) -> Type:
        return Array(self.array.dtype, static_shape(self.kept_sizes))

    def size_of(self, axis: int) -> int | Sym:
        return self.kept_sizes[axis]

    def _within(self, inner: Slice) -> Self:
        """The same op on the array that `inner` is a window of. What is lost is checked first."""
        inner._stage_checks()
        self._stage_checks()
        offsets, sizes, strides = list(inner.offsets), list(inner.sizes), list(inner.strides)
        axes = [axis for axis in range(len(sizes)) if axis not in inner.drop]
        for axis, offset, size, stride in zip(axes, self.offsets, self.sizes, self.strides):
            offsets[axis] += offset * strides[axis]
            sizes[axis] = size
            strides[axis] *= stride
        drop = tuple(sorted([*inner.drop, *(axes[axis] for axis in self.drop)]))
        return type(self)(inner.array, tuple(offsets), tuple(sizes), tuple(strides), drop)


class Subview(Slice, View):
    """A window that shares the array's memory."""

    array: Operand = operand(ArrayOf(), reads=False, aliased=True)

    def evaluate(self, array: NDArray, *window: Any) -> NDArray:
        return self._view(array, *window)

    def lower(self) -> Sym:
        self._stage_checks()
        return self._staged_view(self.array)

    def narrowed(self, shape: Shape) -> Sym:
        sizes = list(self.sizes)
        axes = (axis for axis in range(len(sizes)) if axis not in self.drop)
        for axis, wanted in zip(axes, shape):
            if wanted is not None:
                _require(sizes[axis] == wanted, f"expected a size of {wanted} on axis {axis}")
                sizes[axis] = wanted
        return emit(self.replace(sizes=tuple(sizes)))

    def simplify(self) -> Sym | None:
        if (folded := super().simplify()) is not None:
            return folded
        if isinstance(inner := self.array.op, Subview):
            return emit(self._within(inner))
        if self.may_fail() or self.infer() is not self.array.type:
            return None
        return self.array if set(self.strides) <= {1} and not any(self.offsets) else None


class ExtractSlice(Slice):
    """A copy of a window, in C order."""

    def evaluate(self, array: NDArray, *window: Any) -> NDArray:
        return self._view(array, *window).copy()

    def lower(self) -> Sym:
        self._stage_checks()
        return emit(Copy(self._staged_view(self.array), "C"))

    def simplify(self) -> Sym | None:
        if (folded := super().simplify()) is not None:
            return folded
        # A view shows later writes, but a copy stands for its source only until the first.
        inner = self.array.op if isinstance(self.array.op, Subview) else self.array.definition
        return emit(self._within(inner)) if isinstance(inner, Slice) else None


class InsertSlice(Window):
    """A copy of `array` with `value` in the window. The value has the window's shape exactly."""

    value: Operand = operand(ArrayOf(T))
    drop: tuple[int, ...] = ()

    def infer(self) -> Type:
        window, own = static_shape(self.kept_sizes), self.value.numeric.shape
        problem = f"a value of shape {own} does not fill a slice of shape {window}"
        if len(window) != len(own):
            raise VerificationError(problem)
        if any(None not in pair and pair[0] != pair[1] for pair in zip(window, own)):
            raise VerificationError.of(ConstraintError(problem))
        return self.array.type

    def may_fail(self) -> bool:
        return super().may_fail() or None in self.value.numeric.shape

    def size_of(self, axis: int) -> int | Sym:
        return dim(self.array, axis)

    def evaluate(self, array: NDArray, offsets: Any, sizes: Any, strides: Any, value: Any) -> Any:
        result = array.copy("K")
        window = self._view(result, offsets, sizes, strides)
        if window.shape != value.shape:
            raise ConstraintError(
                f"a value of shape {value.shape} does not fill a slice of shape {window.shape}"
            )
        window[...] = value
        return result

    def lower(self) -> Sym:
        self._stage_checks()
        for axis, (size, own) in enumerate(zip(self.kept_sizes, self.value.shape)):
            _require(size == own, f"a value does not fill a slice on axis {axis}")
        result = emit(Copy(self.array))
        assign(self._select(result, self.offsets, self.sizes, self.strides), self.value)
        return result


def _window(array: Any, offsets: Any, sizes: Any, strides: Any) -> tuple[Any, Any, Any, Any]:
    def indices(items: Any) -> Indices:
        return tuple(_as_index(x) if isinstance(x, Sym) else x for x in as_sizes(items))

    sizes = indices(sizes)
    strides = (1,) * len(sizes) if strides is None else indices(strides)
    return as_sym(array), indices(offsets), sizes, strides


def _as_index(sym: Sym) -> Sym:
    static_shape((sym,))  # It raises for what is not an integer.
    return cast(sym, index)


Sizes = Sequence[int | Sym]


def subview(
    array: Any, offsets: Sizes, sizes: Sizes, strides: Sizes | None = None, *, drop: Any = ()
) -> Sym:
    """A view of a window. Strides default to 1, and `drop` removes axes whose size is the int 1."""
    window = _window(array, offsets, sizes, strides)
    return emit(Subview(*window, tuple(sorted(as_axes(drop, window[0].ndim)))))


def extract_slice(
    array: Any, offsets: Sizes, sizes: Sizes, strides: Sizes | None = None, *, drop: Any = ()
) -> Sym:
    """A new array with the contents of a window. The arguments are those of `subview`."""
    window = _window(array, offsets, sizes, strides)
    return emit(ExtractSlice(*window, tuple(sorted(as_axes(drop, window[0].ndim)))))


def insert_slice(
    value: Any,
    array: Any,
    offsets: Sizes,
    sizes: Sizes,
    strides: Sizes | None = None,
    *,
    drop: Any = None,
) -> Sym:
    """A copy of `array` with `value` in a window. Axes of size 1 that `value` lacks are dropped."""
    window, value = _window(array, offsets, sizes, strides), as_sym(value)
    if drop is None:
        drop = _missing_axes(static_shape(window[2]), value.numeric.shape)
    return emit(InsertSlice(*window, value, tuple(sorted(as_axes(drop, window[0].ndim)))))


def _missing_axes(window: Shape, own: Shape) -> list[int]:
    """The axes of size 1 to leave out of `window` so that it lines up with `own`."""
    missing: list[int] = []
    for axis, size in enumerate(window):
        facing = own[axis - len(missing) :][:1]
        if size == 1 and facing != (1,) and len(missing) < len(window) - len(own):
            missing.append(axis)
    spare = [axis for axis, size in enumerate(window) if size == 1 and axis not in missing]
    return missing + spare[: max(len(window) - len(own) - len(missing), 0)]
