"""Matrix and vector products."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import (
    ArrayOf,
    NDArray,
    Operand,
    Sym,
    Type,
    VerificationError,
    Work,
    dim,
    emit,
    implements,
    operand,
    scalar_type,
)
from graphkit.ir.core import Sized
from graphkit.ops.creation import array
from graphkit.ops.elementwise import broadcast
from graphkit.ops.views import ravel


class MatMul(Sized):
    """`np.matmul`, or `@`."""

    a: Operand = operand(ArrayOf())
    b: Operand = operand(ArrayOf())
    accepts_out = True

    def infer(self) -> Type:
        a, b = self.a.numeric.shape, self.b.numeric.shape
        if not a or not b:
            raise VerificationError.of(ValueError("an operand has no dimensions"))
        inner = a[-1], b[-min(len(b), 2)]
        if None not in inner and inner[0] != inner[1]:
            raise VerificationError.of(ValueError(f"shapes {a} and {b} are not aligned"))
        shape = broadcast([a[:-2], b[:-2]]) + a[-2:-1] + b[-1:] * (len(b) > 1)
        element = scalar_type(np.result_type(self.a.dtype, self.b.dtype))
        return element[shape] if shape else element

    def may_fail(self) -> bool:
        return None in self.a.numeric.shape + self.b.numeric.shape

    def size_of(self, axis: int) -> int | Sym | None:
        if self.a.ndim > 2 or self.b.ndim > 2:
            return None
        return dim(self.a, 0) if self.a.ndim == 2 and axis == 0 else dim(self.b, 1)

    def evaluate(self, a: NDArray, b: NDArray, out: NDArray | None = None) -> Any:
        return np.matmul(a, b, out)

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        kind: Any = "product" if self.a.numeric.kind in "fc" else "arithmetic"
        return Work(2 * size() * size(self.a, axis=-1), kind)


class Dot(MatMul):
    """`np.dot` of vectors and matrices, which may round differently from `np.matmul`."""

    def verify(self) -> None:
        if max(self.a.ndim, self.b.ndim) > 2:
            raise VerificationError("operands must have one or two dimensions")

    def evaluate(self, a: NDArray, b: NDArray, out: NDArray | None = None) -> Any:
        return a.dot(b, out)


@implements(operator.matmul, np.matmul)
def matmul(a: Any, b: Any) -> Sym:
    return emit(MatMul(array(a, copy=None), array(b, copy=None)))


@implements(np.dot)
def dot(a: Any, b: Any) -> Sym:
    a, b = array(a, copy=None), array(b, copy=None)
    return emit(Dot(a, b)) if {a.ndim, b.ndim} <= {1, 2} else NotImplemented


@implements(np.outer)
def outer(a: Any, b: Any) -> Sym:
    a, b = (array(x, copy=None) for x in (a, b))
    a, b = (x if x.ndim == 1 else ravel(x) for x in (a, b))
    return a[:, None] * b[None, :]  # type: ignore[no-any-return]
