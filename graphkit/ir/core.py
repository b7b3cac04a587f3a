"""The few ops that the builder, the alias analysis and the pass base classes themselves need."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from graphkit.ir.brief import brief_repr
from graphkit.ir.constraints import BOOLEAN, INTEGER, ArrayOf
from graphkit.ir.errors import ConstraintError, VerificationError
from graphkit.ir.fields import Operand, Operands, mixed, operand, operands
from graphkit.ir.implementations import IMPLEMENTATIONS
from graphkit.ir.op import Op, no_work, only_moves
from graphkit.ir.symbol import Sym
from graphkit.ir.types import (
    Array,
    NDArray,
    Scalar,
    Shape,
    TupleType,
    Type,
    index,
    refines,
    type_of,
    unit,
)


class Total(Op):
    """The family of ops that never raise."""

    def may_fail(self) -> bool:
        return False


class Sized(Op):
    """The family of ops that can tell a dynamic dimension of their result without running."""

    def size_of(self, axis: int) -> int | Sym | None:
        """The size of `axis` as a Python int, emitting what that takes, or None."""
        return None

    def narrowed(self, shape: Shape) -> Sym | None:
        """Emit the same view with these static dimensions, checking them, or return None."""
        return None


class SizedItems(Op):
    """The family of ops that can tell the same of the arrays in their tuple."""

    def size_of_item(self, path: tuple[int, ...], axis: int) -> int | Sym | None:
        """As `size_of`, for the array at `result[path[0]][path[1]]…`."""
        return None


class Const(Total):
    """A Python or NumPy scalar."""

    value: Any
    estimate_work = no_work

    def infer(self) -> Type:
        if not isinstance(self.value, int | float | complex | np.number | np.bool_):
            raise VerificationError(f"value must be a number, not {brief_repr(self.value)}")
        return type_of(self.value)

    def evaluate(self) -> Any:
        return self.value


def constant(value: object) -> Any:
    """The number that `value` is or that a `Const` gives it, and otherwise None."""
    if isinstance(value, Sym):
        return value.op.value if type(value.op) is Const else None
    return value if isinstance(value, int | float | complex | np.generic) else None


class ArrayConst(Total):
    """A new array with the given contents."""

    value: NDArray

    def infer(self) -> Type:
        return type_of(self.value)

    def evaluate(self) -> NDArray:
        return self.value.copy("K")


class Undefined(Total):
    """A placeholder for a value that is never used, such as a variable not yet assigned."""

    type: Type
    estimate_work = no_work

    def infer(self) -> Type:
        return self.type

    def evaluate(self) -> Any:
        return placeholder(self.type)


def placeholder(type: Type) -> Any:
    """Some value of the type."""
    if callable(blank := getattr(type, "blank", None)) and type.__module__.startswith("graphkit."):
        return blank()
    if isinstance(type, Scalar):
        return type.python(0)
    if isinstance(type, Array):
        return np.broadcast_to(np.zeros((), type.dtype), [size or 0 for size in type.shape])
    return tuple(map(placeholder, type.items)) if isinstance(type, TupleType) else None


class MakeTuple(Total):
    """Several values as one."""

    items: Operands = operands(reads=False, aliased=True)
    estimate_work = no_work

    def infer(self) -> Type:
        return TupleType(tuple(item.type for item in self.items))

    def evaluate(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return items


class Project(Total, Sized, SizedItems):
    """One item of a tuple."""

    source: Operand = operand(TupleType, reads=False, aliased=True)
    position: int
    estimate_work = no_work

    def infer(self) -> Type:
        assert isinstance(self.source.type, TupleType)
        items = self.source.type.items
        if not 0 <= self.position < len(items):
            raise VerificationError.of(IndexError("tuple index out of range"))
        return items[self.position]

    def size_of(self, axis: int) -> int | Sym | None:
        return self.size_of_item((), axis)

    def size_of_item(self, path: tuple[int, ...], axis: int) -> int | Sym | None:
        made, path = self.source.op, (self.position, *path)
        return made.size_of_item(path, axis) if isinstance(made, SizedItems) else None

    def evaluate(self, source: tuple[Any, ...]) -> Any:
        return source[self.position]

    def simplify(self) -> Sym | None:
        made = self.source.op
        return made.items[self.position] if isinstance(made, MakeTuple) else None


class Copy(Total, Sized):
    """A new array with the same contents, in NumPy's memory `order`."""

    array: Operand = operand(ArrayOf())
    order: Literal["K", "C", "F", "A"] = "K"
    accepts_out = True
    estimate_work = only_moves

    def infer(self) -> Type:
        return self.array.type

    def size_of(self, axis: int) -> Any:
        return IMPLEMENTATIONS[len](self.array, axis)

    def evaluate(self, array: NDArray, out: NDArray | None = None) -> NDArray:
        return array.copy(self.order) if out is None else filled(out, array)


def filled(out: NDArray, value: Any) -> NDArray:
    np.copyto(out, value, "unsafe")
    return out


class Dim(Total):
    """The size of one dimension of an array."""

    array: Operand = operand(ArrayOf(), reads=False)
    axis: int
    result = index
    estimate_work = no_work

    def verify(self) -> None:
        if not 0 <= self.axis < self.array.ndim:
            raise VerificationError(f"{self.array.type} has no axis {self.axis}")

    def evaluate(self, array: NDArray) -> int:
        return array.shape[self.axis]  # type: ignore[no-any-return]

    def simplify(self) -> Any:
        size = self.array.numeric.shape[self.axis]
        if size is None and isinstance(self.array.op, Sized):
            return self.array.op.size_of(self.axis)
        return size


class ShapeCast(Sized):
    """The same array with more or fewer of its dimensions static. It checks the new ones."""

    array: Operand = operand(ArrayOf(), reads=False, aliased=True)
    type: Array
    estimate_work = no_work

    def infer(self) -> Type:
        old, new = self.array.numeric, self.type
        if old.dtype != new.dtype or len(old.shape) != len(new.shape):
            raise VerificationError(f"{old} and {new} differ in dtype or rank")
        if any(None not in pair and pair[0] != pair[1] for pair in zip(old.shape, new.shape)):
            raise VerificationError.of(ConstraintError(f"expected {new}, got {old}"))
        return new

    def may_fail(self) -> bool:
        return not refines(self.array.type, self.type)

    def size_of(self, axis: int) -> Any:
        return IMPLEMENTATIONS[len](self.array, axis)

    def evaluate(self, array: NDArray) -> NDArray:
        if not self.type.accepts(array):
            raise ConstraintError(f"expected {self.type}, got {type_of(array)}")
        return array

    def simplify(self) -> Sym | None:
        if not self.may_fail():
            return self.array
        made = self.array.op
        self.infer()  # Its operand may have become more static, and no longer fit.
        return made.narrowed(self.type.shape) if isinstance(made, Sized) else None

    def narrowed(self, shape: Shape) -> Sym | None:
        sizes = tuple(old if new is None else new for old, new in zip(self.type.shape, shape))
        return IMPLEMENTATIONS[ShapeCast](self.array, Array(self.type.dtype, sizes))  # type: ignore[no-any-return]


class Check(Op):
    """Raise `error(message)` unless the condition holds."""

    condition: Operand = operand(BOOLEAN)
    message: str
    error: type[BaseException] = ConstraintError
    result = unit
    observable = idempotent = True

    def evaluate(self, condition: bool) -> None:
        if not condition:
            raise self.error(self.message)

    def simplify(self) -> tuple[()] | None:
        return () if constant(self.condition) else None


class Raise(Op):
    """Raise `error(*values)`."""

    error: type[BaseException]
    values: tuple[Any, ...] = mixed(default=())
    result = unit
    observable = True

    def evaluate(self, values: tuple[Any, ...]) -> None:
        raise self.error(*values)


def static_shape(sizes: tuple[int | Sym, ...]) -> tuple[int | None, ...]:
    """The shape that `sizes` gives: an int is static, and a symbol is dynamic."""
    if len(sizes) > 64 or any(type(size) is int and abs(size) >= 2**63 for size in sizes):
        raise VerificationError.of(ValueError("NumPy has no arrays of such a shape"))
    for size in sizes:
        if isinstance(size, Sym):
            valid = isinstance(size.type, Scalar) and size.type.kind in INTEGER.kinds
        else:
            valid = type(size) is int
        if not valid:
            raise VerificationError.of(TypeError(f"{size!r} cannot be interpreted as an integer"))
    return tuple(None if isinstance(size, Sym) else size for size in sizes)
