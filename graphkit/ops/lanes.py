"""Ops that do the work of many iterations of a loop at once, where NumPy has no one function."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    Indices,
    NDArray,
    Op,
    Operand,
    Operands,
    OptionalOperand,
    Sym,
    Type,
    VerificationError,
    dim,
    mixed,
    operand,
    operands,
    pybool,
    unit,
)
from graphkit.ir.constraints import INTEGER, NUMERIC
from graphkit.ir.core import Sized, Total, static_shape
from graphkit.ir.sharing import may_overlap
from graphkit.ops.elementwise import Elementwise, broadcast
from graphkit.ops.scalars import MATH_TYPES
from graphkit.ops.views import View

EXACT_IN_FLOAT = 2**53
_LARGEST_COPY = 1 << 18  # Elements.


class Strided(View):
    """The view whose element `p` is `array[starts + Σ p[k] * steps[k]]`: diagonals, windows.

    The indices must be in bounds. It raises rather than reach outside the array's memory.
    """

    starts: Indices = mixed(INTEGER)
    steps: tuple[Indices, ...] = mixed(INTEGER)
    shape: Indices = mixed(INTEGER)

    def infer(self) -> Type:
        ranks = {len(row) for row in (self.starts, *self.steps)}
        if ranks != {self.array.ndim} or len(self.steps) != len(self.shape):
            raise VerificationError("it takes a step for each axis of the array and of the result")
        return Array(self.array.dtype, static_shape(self.shape))

    def size_of(self, axis: int) -> int | Sym:
        return self.shape[axis]

    def evaluate(self, array: NDArray, starts: Any, steps: Any, shape: Any) -> NDArray:
        own = array.strides
        # A step that is never taken may be too long to be a stride.
        strides = [sum(map(operator.mul, row, own)) * (n > 1) for row, n in zip(steps, shape)]
        if array.size and array.flags.c_contiguous:  # It is faster, and NumPy checks the extent.
            offset = sum(map(operator.mul, starts, own))
            return np.ndarray(shape, array.dtype, array, offset, strides)
        for axis, (start, size) in enumerate(zip(starts, array.shape) if all(shape) else ()):
            reach = [row[axis] * (length - 1) for row, length in zip(steps, shape)]
            low, high = (start + sum(pick(n, 0) for n in reach) for pick in (min, max))
            if low < 0 or high >= size:
                raise ValueError(f"the view reaches outside axis {axis}, of size {size}")
        corner = array[tuple(slice(start, None) for start in starts) or ...]
        return np.lib.stride_tricks.as_strided(corner, shape, strides)


class Contract(Sized):
    """`(a * b).sum(axes)` for numeric arrays of one rank, as a matrix product."""

    a: Operand = operand(ArrayOf())
    b: Operand = operand(ArrayOf())
    axes: tuple[int, ...]

    @property
    def kept_axes(self) -> list[int]:
        return [axis for axis in range(self.a.ndim) if axis not in self.axes]

    def infer(self) -> Type:
        if self.a.ndim != self.b.ndim:
            raise VerificationError("the operands must have one rank")
        if list(self.axes) != [axis for axis in range(self.a.ndim) if axis in self.axes]:
            raise VerificationError(f"axes {self.axes} must be sorted, distinct and in range")
        shape = broadcast(sym.numeric.shape for sym in self.inputs)
        dtype = np.result_type(self.a.dtype, self.b.dtype)
        return Array(dtype, tuple(shape[axis] for axis in self.kept_axes))

    def size_of(self, axis: int) -> int | Sym | None:
        axis = self.kept_axes[axis]
        sources = [sym for sym in self.inputs if sym.numeric.shape[axis] != 1]
        return None if sources[1:] else dim(sources[0], axis)

    def evaluate(self, a: NDArray, b: NDArray) -> NDArray:
        kept, shape = self.kept_axes, np.broadcast_shapes(a.shape, b.shape)
        summed = list(self.axes)
        if _repeats(a) or _repeats(b) or any(a.shape[k] != b.shape[k] for k in summed):
            every = [*range(a.ndim)]  # A matrix product would copy each repeat.
            return np.asarray(np.einsum(a, every, b, every, kept))
        for x in a, b:
            if x.size > _LARGEST_COPY and not (_is_matrix(x) and x.dtype == np.result_type(a, b)):
                return self._in_pieces(a, b, x)
        rows = [k for k in kept if b.shape[k] == 1]
        columns = [k for k in kept if a.shape[k] == 1 != b.shape[k]]
        batch = [k for k in kept if k not in rows and k not in columns]
        outer = [shape[k] for k in batch]
        m, n, inner = (math.prod(shape[k] for k in axes) for axes in (rows, columns, summed))
        left = a.transpose(batch + rows + summed + columns).reshape([*outer, m, inner])
        right = b.transpose(batch + summed + columns + rows).reshape([*outer, inner, n])
        order = batch + rows + columns
        product: NDArray = (left @ right).reshape([shape[k] for k in order])
        return product.transpose([order.index(k) for k in kept])

    def _in_pieces(self, a: NDArray, b: NDArray, large: NDArray) -> NDArray:
        """The same with one operand cut up, along an axis of the result if it has one."""
        kept, shape = self.kept_axes, np.broadcast_shapes(a.shape, b.shape)
        axis = max(range(a.ndim), key=lambda k: (k in kept and large.shape[k] > 1, large.shape[k]))
        step = max(shape[axis] * _LARGEST_COPY // large.size, 1)
        total = np.full([shape[k] for k in kept], -0.0, np.result_type(a, b))
        for start in range(0, shape[axis], step):
            cut = (slice(None),) * axis + (slice(start, start + step),)
            part = self.evaluate(*(x[cut] if x.shape[axis] > 1 else x for x in (a, b)))
            total[tuple(cut[-1] if k == axis else slice(None) for k in kept)] += part
        return total


def _is_matrix(array: NDArray) -> bool:
    """Whether a matrix product can take an array as it lies, and makes no copy of it."""
    strides = [stride for stride, n in zip(array.strides, array.shape) if n > 1]
    return len(strides) <= 2 and min(strides) == array.itemsize


def _repeats(array: NDArray) -> bool:
    """Whether an array has more elements than fit in the memory that it spans."""
    span = sum(abs(stride) * (n - 1) for stride, n in zip(array.strides, array.shape))
    return array.nbytes > span + array.itemsize


class ScatterEach(Op):
    """`array[indices] = value` for each element of the broadcast operands, in C order.

    Only elements where the `mask` holds count. With a `ufunc`, each is combined with what is there.
    """

    array: Operand = operand(ArrayOf(), writes=True)
    indices: tuple[Any, ...] = mixed(NUMERIC)
    value: Operand = operand(NUMERIC)
    mask: OptionalOperand = operand(NUMERIC, default=None)
    ufunc: np.ufunc | None = None
    result = unit

    def verify(self) -> None:
        if len(self.indices) != self.array.ndim:
            raise VerificationError(f"{self.array.type} takes {self.array.ndim} indices")

    def evaluate(self, array: NDArray, indices: Any, value: Any, mask: Any) -> None:
        parts = [*indices, value]
        if mask is not None:
            mask, *parts = np.broadcast_arrays(mask, *parts)
            chosen = np.flatnonzero(mask) if mask.ndim == 1 else mask  # Positions are faster.
            parts = [part[chosen] for part in parts]
            if not parts[0].size:
                return
        if not array.flags.writeable:  # `ufunc.at` does not always check this.
            raise ValueError("assignment destination is read-only")
        if array.ndim != 1 and array.flags.c_contiguous:  # One index is many times faster.
            parts, array = [_flat_index(parts[:-1], array.shape), parts[-1]], array.reshape(-1)
        *where, values = (part.ravel() for part in np.broadcast_arrays(*parts))
        if self.ufunc in (np.maximum, np.minimum):  # An element that stays is not written.
            old = array[tuple(where)]
            changed = np.flatnonzero((self.ufunc(old, values) != old) & (old == old))
            where, values = [part[changed] for part in where], values[changed]
        if self.ufunc is None:
            array[tuple(where)] = values.copy() if np.may_share_memory(array, values) else values
        else:
            self.ufunc.at(array, where[0] if len(where) == 1 else tuple(where), values)


def _flat_index(indices: list[Any], shape: tuple[int, ...]) -> Any:
    flat: Any = 0
    for axis, (entry, size) in enumerate(zip(indices, shape)):
        at = np.asarray(entry, np.intp)
        low, high = at.min(initial=0), at.max(initial=-1)
        if low < -size or high >= size:
            worst = high if high >= size else low
            raise IndexError(f"index {worst} is out of bounds for axis {axis} with size {size}")
        flat = flat * size + (at % size if low < 0 else at)
    return flat


class MathEach(Elementwise):
    """A function of Python's `math` module that has no ufunc, on each element of some arrays."""

    function: str
    values: Operands = operands(NUMERIC)

    def infer(self) -> Type:
        if self.function not in MATH_TYPES:
            raise VerificationError(f"math.{self.function} is not a function of scalars")
        shape = broadcast(sym.numeric.shape for sym in self.values)
        return Array(MATH_TYPES[self.function].dtype, shape)

    def evaluate(self, values: tuple[Any, ...]) -> NDArray:
        arrays = np.broadcast_arrays(*values)
        results = map(getattr(math, self.function), *(array.ravel().tolist() for array in arrays))
        flat = np.fromiter(results, MATH_TYPES[self.function].dtype, arrays[0].size)
        return flat.reshape(arrays[0].shape)


class FromParts(Elementwise):
    """`complex(real, imag)` of each element. `real + 1j * imag` would spread a NaN to both."""

    real: Operand = operand(ArrayOf())
    imag: Operand = operand(ArrayOf())

    def evaluate(self, real: NDArray, imag: NDArray) -> NDArray:
        result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.complex128)
        result.real, result.imag = real, imag
        return result


class AsInPython(Elementwise):
    """An operator on Python's own numbers. Python redoes the elements on which NumPy may differ.

    Those are ints that a float would round, and since Python 3.14 the complex results that have a
    part which is zero or not finite.
    """

    ufunc: np.ufunc
    a: Operand = operand(NUMERIC)
    b: Operand = operand(NUMERIC)

    def evaluate(self, a: Any, b: Any) -> NDArray:
        result: NDArray = self.ufunc(a, b)
        a, b = np.asarray(a), np.asarray(b)
        doubtful: Any = False
        for x in (x for x in (a, b) if x.dtype.kind == "i"):
            doubtful = doubtful | (x > EXACT_IN_FLOAT) | (x < -EXACT_IN_FLOAT)
        if result.dtype.kind == "c":
            doubtful = ~np.isfinite(result)
            if a.dtype.kind != b.dtype.kind:
                doubtful |= (result.real == 0) | (result.imag == 0)
        if self.ufunc is np.divide and np.any(doubtful):
            doubtful = doubtful & (b != 0)
        if np.any(doubtful):
            a, b, doubtful = np.broadcast_arrays(a, b, doubtful)
            result[doubtful] = self.ufunc(a[doubtful].astype(object), b[doubtful].astype(object))
        return result


class AssignWhere(Op):
    """`array[...] = value` where the mask holds. The other elements are not written at all."""

    array: Operand = operand(ArrayOf(), writes=True)
    value: Operand = operand(NUMERIC)
    mask: Operand = operand(NUMERIC)
    result = unit

    def verify(self) -> None:
        if self.value.dtype != self.array.dtype or self.mask.dtype != bool:
            raise VerificationError("it takes a value of the array's dtype, and a boolean mask")
        if len(broadcast(sym.numeric.shape for sym in self.inputs)) > self.array.ndim:
            raise VerificationError("the value and the mask must broadcast to the array")

    def evaluate(self, array: NDArray, value: Any, mask: Any) -> None:
        if np.may_share_memory(array, mask):
            mask = mask.copy()
        # `copyto` works run by run, which is slow when the runs are many and short.
        is_flat = all(x.shape == array.shape for x in (mask, value) if x.ndim)
        if array.ndim > 1 and array.flags.c_contiguous and is_flat and mask.ndim:
            array, value, mask = (x.reshape(-1) if x.ndim else x for x in (array, value, mask))
        if array.ndim == mask.ndim == 1 and is_flat and _has_short_runs(mask):
            places = np.flatnonzero(mask)
            array[places] = value[places] if value.ndim else value
        else:
            np.copyto(array, value, where=mask)


def _has_short_runs(mask: NDArray) -> bool:
    return mask.size > 512 and int(np.count_nonzero(mask[1:] != mask[:-1])) * 8 > mask.size


class Disjoint(Total):
    """Whether two arrays are certain to share no memory."""

    a: Operand = operand(ArrayOf(), reads=False)
    b: Operand = operand(ArrayOf(), reads=False)
    result = pybool

    def evaluate(self, a: NDArray, b: NDArray) -> bool:
        return not (np.may_share_memory(a, b) and may_overlap(a, b))


class Writeable(Total):
    """`array.flags.writeable`."""

    array: Operand = operand(ArrayOf(), reads=False, aliased=True)
    result = pybool

    def evaluate(self, array: NDArray) -> bool:
        return array.flags.writeable
