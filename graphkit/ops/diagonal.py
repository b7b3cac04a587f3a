"""The diagonal of a matrix, as a view."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    NDArray,
    Sym,
    Type,
    VerificationError,
    dim,
    emit,
    implements,
    lane_form,
)
from graphkit.ops.scalars import scalar_max, scalar_min
from graphkit.ops.views import View


class Diagonal(View):
    """`np.diagonal` of the last two axes, a read-only view."""

    offset: int = 0

    def infer(self) -> Type:
        if self.array.ndim < 2:
            raise VerificationError.of(ValueError("a diagonal needs two dimensions"))
        *stack, rows, columns = self.array.numeric.shape
        length = None if rows is None or columns is None else self._length(rows, columns, min, max)
        return Array(self.array.dtype, (*stack, length))

    def _length(self, rows: Any, columns: Any, least: Any, greatest: Any) -> Any:
        found = least(rows + min(self.offset, 0), columns - max(self.offset, 0))
        return greatest(found, 0) if self.offset else found

    def may_fail(self) -> bool:
        return False

    def size_of(self, axis: int) -> int | Sym:
        if axis < self.array.ndim - 2:
            return dim(self.array, axis)
        return self._length(*self.array.shape[-2:], scalar_min, scalar_max)  # type: ignore[no-any-return,call-arg]

    def evaluate(self, array: NDArray) -> NDArray:
        return array.diagonal(self.offset, -2, -1)

    @lane_form
    def _in_lanes(self, lanes: int, array: Sym) -> Sym:
        return emit(self.replace(array=array))


@implements(np.diagonal)
def _diagonal(a: Any, offset: Any = 0) -> Any:
    is_plain = isinstance(a, Sym) and a.ndim == 2 and type(offset) is int and abs(offset) < 2**31
    return emit(Diagonal(a, offset)) if is_plain else NotImplemented


implements(np.diag)(lambda v, k=0: _diagonal(v, k))
