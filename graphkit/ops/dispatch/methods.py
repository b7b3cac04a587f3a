"""The attributes and methods of arrays, on symbols."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import Array, Scalar, Sym, VerificationError, implements, index, pybool
from graphkit.ir.types import WEAK_TYPES
from graphkit.ops import creation, views
from graphkit.ops.arguments.signatures import Arguments, is_numeric, rehearse
from graphkit.ops.casts import as_array, as_scalar, astype, cast
from graphkit.ops.dispatch.general_calls import call
from graphkit.ops.dispatch.routing import apply, apply_with, size
from graphkit.ops.elementwise import is_weak, sample
from graphkit.ops.indexing import assign, load


def _general(name: str, a: Sym, /, *args: Any, **kwargs: Any) -> Any:
    return call(_unbound(name, a), a, *args, **kwargs)


def _unbound(name: str, a: Sym) -> Any:
    return getattr(np.ndarray if isinstance(a.type, Array) else np.generic, name)


def _in_place(name: str, a: Sym, /, *args: Any, **kwargs: Any) -> None:
    call(getattr(np.ndarray, name), as_array(a), *args, **kwargs)


def _modelled(name: str, own: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that is not a function of NumPy's too."""

    def method(a: Sym, /, *args: Any, **kwargs: Any) -> Any:
        if is_weak(a):  # A traced Python number has NumPy's methods too.
            return own(a, *args, **kwargs)
        return apply_with(own, _unbound(name, a), (a, *args), kwargs)

    return method


def _item(a: Sym, *position: Any) -> Sym:
    if len(position) == 1 and isinstance(position[0], tuple):
        position = position[0]
    if len(position) not in (0, 1, a.ndim):
        raise VerificationError.of(ValueError("incorrect number of indices for array"))
    if len(position) != a.ndim:
        a = views.reshape(a, -1 if position else ())
    element = load(a, position) if position else as_scalar(a)
    return cast(element, WEAK_TYPES[type(sample(element.numeric.element[()]).item())])


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    """For methods that take a tuple, or its items one by one."""
    return lambda a, *items, **options: apply(
        function, a, *(items if len(items) <= 1 else [items]), **options
    )


def _truth(name: str, a: Sym, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 or "dtype" in kwargs:  # The method has a dtype where the function has `out`.
        return _general(name, a, *args, **kwargs)
    return apply(getattr(np, name), a, *args, **kwargs)


def _choose(a: Sym, *choices: Any, **options: Any) -> Any:
    return apply(np.choose, a, choices[0] if len(choices) == 1 else choices, **options)


def _clip(a: Sym, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    return apply(np.clip, a, min, max, out=out, **options)


def _compress(a: Sym, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return call(np.compress, condition, a, axis, out)


def _put(a: Sym, indices: Any, values: Any, *args: Any, **kwargs: Any) -> None:
    call(np.put, as_array(a), indices, values, *args, **kwargs)


def _fill(a: Sym, value: Any) -> None:
    if isinstance(a.type, Array) and not np.ndim(value):
        assign(a, as_scalar(value))
    else:
        _in_place("fill", a, value)


def _copy(a: Sym, order: Any = "C") -> Sym:
    return creation.copy(a, order) if isinstance(a.type, Array) else a


def _flatten(a: Sym, order: Any = "C") -> Any:
    return views.ravel(creation.copy(a, "C")) if order == "C" else NotImplemented


def _view(a: Sym) -> Sym:
    return a[...] if isinstance(a.type, Array) else a


def _conjugate(a: Sym, out: Any = None) -> Any:
    if out is not None:
        return apply(np.conjugate, a, out)
    if a.numeric.kind != "c":
        return a
    result = apply(np.conjugate, a)
    return cast(result, a.type) if isinstance(a.type, Scalar) else result


# The function of the same name takes the same arguments.
_FORWARDED = """
    argmax argmin argpartition argsort cumprod cumsum diagonal dot max mean min nonzero prod ravel
    repeat round searchsorted squeeze std sum swapaxes take trace var
"""
ARRAY_METHODS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(apply, getattr(np, name)) for name in _FORWARDED.split()},
    **{name: functools.partial(_in_place, name) for name in ("sort", "partition")},
    **{name: functools.partial(_truth, name) for name in ("all", "any")},
    "astype": _modelled("astype", astype),
    "copy": _modelled("copy", _copy),
    "flatten": _modelled("flatten", _flatten),
    "view": _modelled("view", _view),
    "reshape": _spread(np.reshape),
    "transpose": _spread(np.transpose),
    "choose": _choose,
    "clip": _clip,
    "compress": _compress,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "fill": _fill,
    "item": _item,
    "put": _put,
}


def _call_method(name: str, a: Sym, /, *args: Any, **kwargs: Any) -> Any:
    def method(receiver: Any, /, *args: Any, **kwargs: Any) -> None:
        getattr(receiver, name)(*args, **kwargs)

    if is_numeric((a, args, kwargs)):
        rehearse(method, Arguments((), (a, *args), kwargs))
    return ARRAY_METHODS[name](a, *args, **kwargs)


for _name in ARRAY_METHODS:
    implements(_name)(functools.partial(functools.partial, _call_method, _name))

implements("T")(views.transpose)
implements("mT")(lambda a: views.swapaxes(a, -1, -2))
implements("real")(lambda a: views.real(cast(a, index) if a.type is pybool else a))
implements("imag")(lambda a: views.imag(cast(a, index) if a.type is pybool else a))
implements("size")(size)
implements("itemsize")(lambda a: a.dtype.itemsize)
implements("nbytes")(lambda a: math.prod([size(a), a.dtype.itemsize]))
