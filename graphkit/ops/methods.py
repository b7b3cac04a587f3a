"""The attributes and methods of arrays, on symbols."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import Array, Scalar, Sym, implements, index, pybool
from graphkit.ir.types import WEAK_TYPES
from graphkit.ops import creation, views
from graphkit.ops.calls import call
from graphkit.ops.casts import as_scalar, astype, cast
from graphkit.ops.dispatch import apply, apply_with, size
from graphkit.ops.elementwise import sample
from graphkit.ops.indexing import assign


def _item(a: Sym, *position: Any) -> Sym:
    if a.ndim and len(position) != a.ndim:
        a = views.reshape(a, -1 if position else ())
    element = a[position] if position else as_scalar(a)
    return cast(element, WEAK_TYPES[type(sample(element.numeric.element[()]).item())])


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    """For methods that take a tuple, or its items one by one."""
    return lambda a, *items, **options: apply(
        function, a, *(items if len(items) <= 1 else [items]), **options
    )


def _fill(a: Sym, value: Any) -> None:
    assign(a, as_scalar(value))


_FORWARDED = """
    all any argmax argmin argpartition argsort choose clip cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var
"""
_ARRAY_METHODS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(apply, getattr(np, name)) for name in _FORWARDED.split()},
    **{name: functools.partial(call, getattr(np.ndarray, name)) for name in ("sort", "partition")},
    "view": lambda a, *args, **kwargs: (
        call(np.ndarray.view, a, *args, **kwargs) if args or kwargs else a[...]
    ),
    "astype": lambda a, *args, **kwargs: apply_with(astype, np.ndarray.astype, (a, *args), kwargs),
    "reshape": _spread(np.reshape),
    "transpose": _spread(np.transpose),
    "copy": lambda a, order="C": creation.copy(a, order) if isinstance(a.type, Array) else a,
    "flatten": lambda a, order="C": (
        views.ravel(creation.copy(a, "C")) if order == "C" else call(np.ndarray.flatten, a, order)
    ),
    "compress": lambda a, condition, axis=None: call(np.compress, condition, a, axis),
    "fill": _fill,
    "item": _item,
    "conj": lambda a: a.conjugate(),
    "conjugate": lambda a: (
        a
        if a.numeric.kind != "c"
        else (cast(np.conjugate(a), a.type) if isinstance(a.type, Scalar) else np.conjugate(a))
    ),
}
for _name, _method in _ARRAY_METHODS.items():
    implements(_name)(functools.partial(functools.partial, _method))

implements("T")(views.transpose)
implements("mT")(lambda a: views.swapaxes(a, -1, -2))
implements("real")(lambda a: views.real(cast(a, index) if a.type is pybool else a))
implements("imag")(lambda a: views.imag(cast(a, index) if a.type is pybool else a))
implements("size")(size)
implements("itemsize")(lambda a: a.dtype.itemsize)
implements("nbytes")(lambda a: math.prod([size(a), a.dtype.itemsize]))
