"""Reductions and scans along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    DType,
    NDArray,
    Operand,
    Sym,
    Type,
    VerificationError,
    Work,
    dim,
    emit,
    implements,
    lane_form,
    operand,
)
from graphkit.ir.core import Sized, filled
from graphkit.ops.arguments.static import as_axes, as_axis
from graphkit.ops.creation import array as as_array
from graphkit.ops.elementwise import sampled_type
from graphkit.ops.views import ravel

REDUCTION_OPS: dict[np.ufunc, type[Reduction]] = {}


class Reduction(Sized):
    """Combines the elements along some axes, which are sorted and not negative.

    With a `ufunc`, parts of the array can be reduced apart and their results combined with it.
    """

    array: Operand = operand(ArrayOf())
    axes: tuple[int, ...]
    keepdims: bool = False
    dtype: DType | None = None
    ufunc: ClassVar[np.ufunc | None] = None
    accepts_out = True

    def __init_subclass__(cls, ufunc: np.ufunc | None = None) -> None:
        if ufunc is not None:
            cls.ufunc = ufunc
            REDUCTION_OPS.setdefault(ufunc, cls)
        super().__init_subclass__()

    @classmethod
    def _leaves_meaning_to(cls, member: type[Any]) -> bool:
        return cls is Reduction and member.ufunc is None

    @property
    def kept_axes(self) -> list[int | None]:
        """For each axis of the result, the axis of the array, or None where one was reduced."""
        axes = [None if axis in self.axes else axis for axis in range(self.array.ndim)]
        return axes if self.keepdims else [axis for axis in axes if axis is not None]

    def infer(self) -> Type:
        if tuple(sorted(as_axes(self.axes, self.array.ndim))) != self.axes:
            raise VerificationError(f"axes {self.axes} must be sorted and not negative")
        result, shape = sampled_type(self), self.array.numeric.shape
        if not isinstance(result, Array):
            return result
        return Array(result.dtype, tuple(1 if a is None else shape[a] for a in self.kept_axes))

    def may_fail(self) -> bool:
        needs_element = self.ufunc is None or self.ufunc.identity is None
        return needs_element and not all(self.array.numeric.shape[axis] for axis in self.axes)

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        last = self.array.ndim - 1
        rows = math.prod(size(self.array, axis=k) for k in range(last))
        return Work(size(self.array), rows=rows if last > 0 and last in self.axes else 0)

    def size_of(self, axis: int) -> int | Sym:
        source = self.kept_axes[axis]
        return 1 if source is None else dim(self.array, source)

    def evaluate(self, array: NDArray, out: NDArray | None = None) -> Any:
        assert self.ufunc is not None
        return self.ufunc.reduce(array, self.axes, self.dtype, out, keepdims=self.keepdims)

    @lane_form
    def _in_lanes(self, lanes: int, array: Sym) -> Sym:
        return emit(self.replace(array=array, axes=tuple(axis + lanes for axis in self.axes)))


class Sum(Reduction, ufunc=np.add):
    """`np.sum`."""


class Prod(Reduction, ufunc=np.multiply):
    """`np.prod`."""


class Max(Reduction, ufunc=np.maximum):
    """`np.max`."""


class Min(Reduction, ufunc=np.minimum):
    """`np.min`."""


class AnyTrue(Reduction, ufunc=np.logical_or):
    """`np.any`."""


class AllTrue(Reduction, ufunc=np.logical_and):
    """`np.all`."""


class Mean(Reduction):
    """`np.mean`."""

    def may_fail(self) -> bool:
        return False

    def evaluate(self, array: NDArray, out: NDArray | None = None) -> Any:
        if out is not None and out.dtype == np.float16:  # The sum would be rounded into `out`.
            return filled(out, self.evaluate(array))
        return array.mean(self.axes, self.dtype, out, keepdims=self.keepdims)


class ArgReduction(Reduction):
    """The family of reductions to a position: along one axis, or in the flattened array."""

    method: ClassVar[str]

    def verify(self) -> None:
        if len(self.axes) not in (1, self.array.ndim):
            raise VerificationError("it takes one axis or all of them")

    def evaluate(self, array: NDArray, out: NDArray | None = None) -> Any:
        axis = self.axes[0] if len(self.axes) == 1 else None
        return getattr(array, self.method)(axis, out, keepdims=self.keepdims)


class ArgMax(ArgReduction):
    """`np.argmax`."""

    method = "argmax"


class ArgMin(ArgReduction):
    """`np.argmin`."""

    method = "argmin"


class Scan(Sized):
    """`ufunc.accumulate` along one axis, as in `np.cumsum` and `np.cumprod`."""

    ufunc: np.ufunc
    array: Operand = operand(ArrayOf())
    axis: int
    dtype: DType | None = None
    accepts_out = True

    def infer(self) -> Type:
        if as_axis(self.axis, self.array.ndim) != self.axis:
            raise VerificationError("axis must not be negative")
        result = sampled_type(self)
        assert isinstance(result, Array)
        return Array(result.dtype, self.array.numeric.shape)

    def may_fail(self) -> bool:
        return False

    def size_of(self, axis: int) -> int | Sym:
        return dim(self.array, axis)

    def evaluate(self, array: NDArray, out: NDArray | None = None) -> NDArray:
        return self.ufunc.accumulate(array, self.axis, self.dtype, out)

    @lane_form
    def _in_lanes(self, lanes: int, array: Sym) -> Sym:
        return emit(self.replace(array=array, axis=self.axis + lanes))


def reduce(
    op: type[Reduction], a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> Sym:
    """Emit a reduction, with arguments as NumPy takes them."""
    a = as_array(a, copy=None)
    if not a.ndim and axis in (0, -1) and op is not Mean:
        axis = None
    axes = tuple(sorted(as_axes(axis, a.ndim)))
    return emit(op(a, axes, bool(keepdims), None if dtype is None else np.dtype(dtype)))


def scan(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Sym:
    """Emit a scan. With no axis it runs over the flattened array."""
    a = as_array(a, copy=None)
    if axis is None or (not a.ndim and axis in (0, -1)):
        a, axis = a if a.ndim == 1 else ravel(a), 0
    return emit(Scan(ufunc, a, as_axis(axis, a.ndim), None if dtype is None else np.dtype(dtype)))


def _without_dtype(op: type[Reduction]) -> Callable[..., Sym]:
    return lambda a, axis=None, *, keepdims=False: reduce(op, a, axis, keepdims=keepdims)


for _function, _op in (np.sum, Sum), (np.prod, Prod), (np.mean, Mean):
    implements(_function)(functools.partial(reduce, _op))
implements(np.max, np.amax)(_without_dtype(Max))
implements(np.min, np.amin)(_without_dtype(Min))
implements(np.any)(_without_dtype(AnyTrue))
implements(np.all)(_without_dtype(AllTrue))
implements(np.argmax)(_without_dtype(ArgMax))
implements(np.argmin)(_without_dtype(ArgMin))
implements(np.cumsum)(functools.partial(scan, np.add))
implements(np.cumprod)(functools.partial(scan, np.multiply))
