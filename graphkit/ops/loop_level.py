"""The ops of the loop level, where arrays are touched one element at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    DType,
    NDArray,
    Op,
    Operand,
    Operands,
    Scalar,
    Sym,
    Type,
    VerificationError,
    as_sym,
    constant,
    emit,
    index,
    operand,
    operands,
    scalar_type,
    trace_block,
    unit,
    unpack,
)
from graphkit.ir.constraints import BOOLEAN, INTEGER
from graphkit.ir.core import Check, Total
from graphkit.ops.arguments.static import fold_constants
from graphkit.ops.control import For
from graphkit.ops.indexing import Load, Store


class _InRange:
    """Unlike a checked access, it is not folded into its view, whose own indices may be bad."""

    def simplify(self: Any) -> Sym | None:
        return fold_constants(self, "indices")


class Get(_InRange, Load):
    """A `Load` whose indices are known to be in range and not negative."""


class Set(_InRange, Store):
    """A `Store` whose indices are known to be in range and not negative."""


class Position(Op):
    """An index as a position in `range(size)`: a negative one wraps, and a bad one raises."""

    entry: Operand = operand(INTEGER)
    size: Operand = operand(index)
    result = index

    def evaluate(self, entry: int, size: int) -> int:
        if 2**63 <= int(entry) < 2**64:  # As NumPy has it.
            raise OverflowError(f"index {entry} does not fit a signed 64-bit integer")
        if not -size <= int(entry) < size:
            raise IndexError(f"index {entry} is out of bounds for size {size}")
        return int(entry) % size


class Precondition(Check):
    """A check that a lowered op made of its operands. Like that op, it keeps no loop in order."""


class SliceBound(Total):
    """A bound of a slice on an axis of `size`: wrapped if negative, and clamped to the axis."""

    bound: Operand = operand(index)
    size: Operand = operand(index)
    backward: bool = False
    result = index

    def evaluate(self, bound: int, size: int) -> int:
        return slice(bound, None, -1 if self.backward else 1).indices(size)[0]


class CommonSize(Op):
    """The size at which two axes meet. `stretch` says which of them may be 1 and broadcast."""

    a: Operand = operand(index)
    b: Operand = operand(index)
    stretch: Literal["either", "second", "neither"] = "either"
    result = index

    def evaluate(self, a: int, b: int) -> int:
        if a == b or (b == 1 and self.stretch != "neither"):
            return a
        if a == 1 and self.stretch == "either":
            return b
        raise ValueError(f"sizes {a} and {b} do not match")

    def simplify(self) -> Sym | None:
        return self.a if self.a is self.b else None


class Extent(Op):
    """One size of a new array. It raises what making the array would, with no need to keep it."""

    shape: Operands = operands(index)
    dtype: DType
    axis: int
    result = index

    def verify(self) -> None:
        if not 0 <= self.axis < len(self.shape):
            raise VerificationError(f"the shape has no axis {self.axis}")

    def evaluate(self, shape: tuple[int, ...]) -> int:
        return np.empty(shape, self.dtype).shape[self.axis]


class ArangeLength(Total):
    """How many steps `np.arange` takes over a `span` of integers. NumPy divides in floats."""

    span: Operand = operand(index)
    step: int
    result = index

    def evaluate(self, span: int) -> int:
        return max(math.ceil(span / self.step), 0)


class Stretch(Total):
    """Where an axis of `size` is read when it is broadcast to `common`: at `position`, or at 0."""

    position: Operand = operand(index)
    size: Operand = operand(index)
    common: Operand = operand(index)
    result = index

    def evaluate(self, position: int, size: int, common: int) -> int:
        return position if size == common else 0

    def simplify(self) -> Sym | None:
        return self.position if self.size is self.common else None


class Select(Total):
    """`a if condition else b`, for scalars of one type."""

    condition: Operand = operand(BOOLEAN)
    a: Operand = operand(Scalar)
    b: Operand = operand(Scalar)

    def infer(self) -> Type:
        if self.a.type is not self.b.type:
            raise VerificationError(f"{self.a.type} and {self.b.type} differ")
        return self.a.type

    def evaluate(self, condition: bool, a: Any, b: Any) -> Any:
        return a if condition else b

    def simplify(self) -> Sym | None:
        known = constant(self.condition)
        return None if known is None else self.a if known else self.b


class IndexValue(Total):
    """An index used as a value of `dtype`. It wraps, as `astype` does."""

    position: Operand = operand(index)
    dtype: DType

    def infer(self) -> Type:
        return scalar_type(self.dtype)

    def evaluate(self, position: int) -> Any:
        return np.int64(position).astype(self.dtype)


class ZeroOut(Op):
    """Set every element of an array to zero."""

    array: Operand = operand(ArrayOf(), reads=False, writes=True)
    result = unit

    def stored(self) -> int:
        return 0

    def evaluate(self, array: NDArray) -> None:
        array[...] = 0


class Local(Total):
    """A local accumulator: a new 0-d array that starts as `value`. Use it as `local[()]`."""

    value: Operand = operand(Scalar)

    def infer(self) -> Type:
        return Array(self.value.dtype, ())

    def stored(self) -> Sym:
        return self.value

    def evaluate(self, value: Any) -> NDArray:
        return np.array(value, self.value.dtype)


class Comment(Total):
    """Text for whoever reads the generated code."""

    text: str
    result = unit
    observable = True

    def evaluate(self) -> None:
        pass


class ParallelFor(For):
    """A `For` whose iterations may run in any order, or at once.

    Each carried value is a reduction: partial results can be merged with its ufunc in `combiners`.
    """

    combiners: tuple[np.ufunc, ...] = ()
    variadic_flows = False

    def verify(self) -> None:
        super().verify()
        if len(self.combiners) != len(self.inits) or self.keep_going is not None:
            raise VerificationError("it needs a combiner for each carried value, and one exit")


def loop_over_dims(
    dims: Sym | Sequence[int | Sym], body: Callable[..., Any], inits: Sequence[Any] = ()
) -> tuple[Sym, ...]:
    """Emit a nest of loops, one for each size in `dims` or each axis of an array.

    `body(*indices, *carried)` returns the next carried values, which start as `inits` and keep
    their types. The result is their last values.
    """
    sizes = dims.shape if isinstance(dims, Sym) else tuple(dims)
    zero, one = as_sym(0), as_sym(1)

    def nest(indices: tuple[Sym, ...], *carried: Sym) -> tuple[Sym, ...]:
        if len(indices) == len(sizes):
            results = body(*indices, *carried)
            many = isinstance(results, tuple | list)
            return tuple(map(as_sym, results if many else [results])) if carried else ()
        bounds = zero, as_sym(sizes[len(indices)]), one
        types = (sym.type for sym in carried)
        block = trace_block(lambda i, *values: nest((*indices, i), *values), index, *types)
        return unpack(emit(For(*bounds, carried, block)))

    return nest((), *map(as_sym, inits))
