"""NumPy functions written out as the steps that NumPy takes, so that they fuse.

Each gives NotImplemented for arguments that it leaves to the general call.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ir import Sym, dim, implements
from graphkit.ops.arguments.static import as_axes, as_axis
from graphkit.ops.reductions import Mean, Sum, reduce
from graphkit.ops.scalars import scalar_max


def _is_array(a: Any, *dtypes: Any) -> bool:
    return isinstance(a, Sym) and a.ndim > 0 and (not dtypes or a.dtype in dtypes)


@implements(np.var)
def _variance(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    if not _is_array(a, np.float32, np.float64) or type(ddof) is not int:
        return NotImplemented
    axes = sorted(as_axes(axis, a.ndim))
    if axes == [*range(len(axes))]:
        # This merges with a user's mean, but not with their `a - mean`, which would be stored.
        centred = reduce(Mean, a, axis, keepdims=keepdims) - a
    else:
        centred = a - reduce(Mean, a, axis, keepdims=True)
    count: Any = math.prod(dim(a, at) for at in axes) - ddof
    count = scalar_max(count, 0) if isinstance(count, Sym) else max(count, 0)
    return reduce(Sum, centred * centred, axis, keepdims=keepdims) / count


@implements(np.std)
def _deviation(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    variance = _variance(a, axis, ddof=ddof, keepdims=keepdims)
    return variance if variance is NotImplemented else np.sqrt(variance)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    euclidean = ord is None or (type(ord) is int and ord == 2)
    if not (_is_array(x, np.float32, np.float64) and euclidean):
        return NotImplemented
    if axis is None and x.ndim == 1 and keepdims is False:
        flat = x.copy()  # A strided vector would be summed in another order.
        return np.sqrt(np.dot(flat, flat))
    if type(axis) is not int:
        return NotImplemented
    return np.sqrt(reduce(Sum, x * x, axis, keepdims=keepdims))


@implements(np.diff)
def _difference(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    if not _is_array(a) or type(n) is not int or not 1 <= n <= 4:
        return NotImplemented
    leading = (slice(None),) * as_axis(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[(*leading, slice(1, None))], a[(*leading, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ptp)
def _range(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if not _is_array(a):
        return NotImplemented
    return np.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims))
