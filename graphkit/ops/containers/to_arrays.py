"""Arrays from lists, and lists from arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from graphkit.ir import (
    AnyOf,
    Array,
    ArrayOf,
    ConstraintError,
    NDArray,
    Operand,
    Operands,
    Scalar,
    Type,
    Work,
    loop_form,
    operand,
    operands,
    pybool,
    type_of,
    unit,
)
from graphkit.ir.op import Form
from graphkit.ops.containers.access import ContainerOp
from graphkit.ops.containers.container_types import DequeType, ListType, parts_of_type
from graphkit.ops.containers.routines import in_python_only

_RAGGED = "the items of an array must all have the same shape"

in_python_only("makes_dtype", lambda items, like: np.array(items).dtype == like.dtype, pybool)


class _FromList(ContainerOp):
    def infer(self) -> Type:
        return self.type  # type: ignore[attr-defined,no-any-return]

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return Work(size() * 0.25, "python")

    def checked(self, array: NDArray) -> NDArray:
        if not self.infer().accepts(array):
            raise ConstraintError(f"expected {self.infer()}, got {type_of(array)}")
        return array


@loop_form
def _shape(items: Any, rank: int) -> Any:
    return (len(items), *(_shape(items[0], rank - 1) if rank > 1 else ()))


@loop_form
def _fill(out: Any, items: Any) -> None:
    if len(items) != len(out):
        raise ValueError(_RAGGED)
    for at, item in enumerate(items):
        if out.ndim == 1:
            out[at] = item
        else:
            _fill(out[at], item)


@loop_form
def _filled(items: Any, dtype: Any, shape: Any) -> Any:
    found = _shape(items, len(shape))
    out = np.empty([own if size is None else size for own, size in zip(found, shape)], dtype)
    _fill(out, items)
    return out


@loop_form
def _joined(vectors: Any, dtype: Any, as_rows: bool) -> Any:
    if len(vectors) == 0:
        raise ValueError("need at least one array")
    if as_rows:
        return _filled(vectors, dtype, (None, None))
    total = start = 0
    for vector in vectors:
        total += len(vector)
    out = np.empty(total, dtype)
    for vector in vectors:
        out[start : start + len(vector)] = vector
        start += len(vector)
    return out


class ArrayOfItems(_FromList):
    """`np.array(items, dtype)`, where that has this type."""

    items: Operand = operand(AnyOf(ListType, DequeType))
    type: Array

    def _form(self, kind: str) -> Any:
        args = self.items, self.type.dtype, self.type.shape
        return Form(_filled, args, {}) if kind == "loop" else None

    def evaluate(self, items: Any) -> NDArray:
        return self.checked(np.array(items, self.type.dtype))


class JoinItems(_FromList):
    """`np.concatenate(items, axis)` or one of its kin, for a list of arrays."""

    function: Literal["concatenate", "stack", "vstack", "hstack", "column_stack"]
    items: Operand = operand(AnyOf(ListType, DequeType))
    options: tuple[int | None, ...]
    type: Array

    def _form(self, kind: str) -> Form | None:
        (item,) = parts_of_type(self.items.type)
        if kind != "loop" or not isinstance(item, Array) or self.options not in ((), (0,)):
            return None
        # Beyond vectors, NumPy's result takes its memory order from the items.
        if self.function == "column_stack" or len(item.shape) != 1:
            return None
        return Form(_joined, (self.items, self.type.dtype, len(self.type.shape) == 2), {})

    def evaluate(self, items: Any) -> NDArray:
        return self.checked(getattr(np, self.function)(list(items), *self.options))


class AppendColumns(ContainerOp):
    """Append an item for each position in some vectors: its one value, or `as_tuples` all of them.

    Each value is of the scalar type that is given for its vector.
    """

    items: Operand = operand(ListType, writes=True)
    columns: Operands = operands(ArrayOf(rank=1))
    kinds: tuple[Scalar, ...]
    as_tuples: bool
    result = unit

    def evaluate(self, items: list[Any], columns: tuple[NDArray, ...]) -> None:
        values = [x.tolist() if kind.weak else x for x, kind in zip(columns, self.kinds)]
        items.extend(zip(*values) if self.as_tuples else values[0])
