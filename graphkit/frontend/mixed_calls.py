"""Calling built-ins and libraries with values whose type differs between paths."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend import agreement, callees, intrinsics
from graphkit.frontend.activation import Activation
from graphkit.frontend.dynamic import as_arrays
from graphkit.frontend.joins import type_in
from graphkit.frontend.mixed import (
    Mixed,
    has_mixed,
    is_mixed_scalar,
    promoted,
    with_integers_promoted,
)
from graphkit.frontend.mixed_lists import MEETINGS, has_many, in_one_dtype, select
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Direct, Method
from graphkit.ir import Array, Scalar, Sym, index
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.elementwise import sample
from graphkit.ops.library import in_scipy
from graphkit.ops.outside import OpaqueFunction
from graphkit.ops.scalars import MATH_TYPES

_OF_FLOATS = [getattr(math, name) for name, type in MATH_TYPES.items() if type is not index]
_RULES: dict[Any, agreement.Rule] = {
    **dict.fromkeys([float, np.float64, *_OF_FLOATS], agreement.same_float),
    **dict.fromkeys([complex, math.ldexp], agreement.same_dtype),
    int: agreement.same_number,
}
# The staged built-ins that look at an argument's type. The others only pass it on.
_LOOKING = {round, pow, len, isinstance, type, callable, hasattr, np.finfo, np.iinfo}
_LOOKING |= {int, float, complex, list, sorted, reversed}
# These give back a Python number as it is.
_KEEPING = {np.real, np.imag}
# These take any number of arguments, and convert each by itself.
_CONVERSIONS: dict[Any, Any] = {
    **dict.fromkeys([math.hypot, math.dist, math.fsum], float),
    **dict.fromkeys([math.gcd, math.lcm], operator.index),
}
_METHODS_OF_INTEGERS = {"reshape", "transpose", "item"}


def call(frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`callees.call`, for a function and arguments that may be mixed."""

    def plain_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Direct):
            return callees.directly(frame, function.function, args, kwargs)
        return callees.call(frame, function, args, kwargs)

    def method_call(owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return frame.call(frame.call(getattr, owner, function.name), *args, **kwargs)

    def converted(leaf: Any) -> Any:
        return frame.call(_CONVERSIONS[function], leaf) if isinstance(leaf, Mixed) else leaf

    if isinstance(function, Method):
        return frame.context.own(split(method_call, function.owner, args, kwargs))
    if args and type(args[0]) is list and _draw_name(function) == "shuffle":
        frame.context.decisions.postpone(*frame.context.sites(args[0]))
    if as_arrays.has_lists((args, kwargs)):
        if _draw_name(function) == "shuffle":
            return as_arrays.shuffle(frame, function, *args)
        if _takes_arrays(function):
            return as_arrays.call_numpy(frame, function, args, kwargs)
    if _method_name(function) in _METHODS_OF_INTEGERS:
        args = with_integers_promoted(args)
    if not has_mixed((function, args, kwargs)) or _passes_on(function, args):
        return plain_call(function, args, kwargs)
    if isinstance(function, OpaqueFunction) and not callable(function.result) and has_many(args):
        return frame.context.own(split(plain_call, function, map_tree(_boxed, args), kwargs))
    if function in _CONVERSIONS and has_many(args):
        return plain_call(function, map_tree(converted, args), kwargs)
    rule = agreement.same_loop if _is_elementwise(function, args) else _RULES.get(function)
    if rule is not None and not kwargs:
        return agreement.operate(function, rule, functools.partial(frame.call, function), *args)
    if _is_numpy(function) and _converts_alike(leaves((args, kwargs))):
        return plain_call(function, *promoted((args, kwargs)))
    if function is np.select and has_many(args[1] if args[1:] else kwargs.get("choicelist")):
        return select(frame, *args, **kwargs)
    crowded = [at for at, arg in enumerate(args) if has_many(arg)]
    if crowded and _is_numpy(function):
        before, items, after = args[: crowded[0]], args[crowded[0]], args[crowded[0] + 1 :]

        def again(alike: Any) -> Any:
            return call(frame, function, (*before, alike, *after), kwargs)

        return in_one_dtype(frame, again, items, MEETINGS.get(function))
    return frame.context.own(split(plain_call, function, args, kwargs))


def _passes_on(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether staging this function never asks for the type of an argument."""
    if isinstance(function, Mixed | Direct):
        return False
    if function in (list, sorted, reversed) and args and type(args[0]) in (list, tuple):
        return True
    if function is getattr:
        return len(args) == 2
    if isinstance(getattr(function, "__self__", None), list | dict | tuple | str | bytes | set):
        return True
    if isinstance(function, type) and issubclass(function, tuple | BaseException):
        return True
    if getattr(function, "__module__", None) in ("math", "cmath"):
        return function in (math.prod, math.isclose)
    return function in intrinsics.STAGED and function not in _LOOKING


def _is_elementwise(function: Any, args: tuple[Any, ...]) -> bool:
    if not isinstance(function, np.ufunc):
        return False
    return function.nin == len(args) and function.nout == 1 and function.signature is None


def _method_name(function: Any) -> str | None:
    """The name of an array's method, which is a partial of that name and the array."""
    match function:
        case Direct(function=functools.partial(args=(str(name), Sym(type=Array())))):
            return name
    return None


def _draw_name(function: Any) -> str | None:
    """The name of a method of a random stream."""
    match function:
        case Direct(function=functools.partial(func=ops.draw, args=(_, str(name)))):
            return name
    return (
        function.__name__
        if isinstance(getattr(function, "__self__", None), np.random.RandomState)
        else None
    )


def _is_numpy(function: Any) -> bool:
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return True
    module = getattr(function, "__module__", None) or ""
    is_function = module.partition(".")[0] == "numpy" and not isinstance(function, type)
    return is_function and function not in _KEEPING


def _takes_arrays(function: Any) -> bool:
    """Whether a list is as good to it as the array of its items."""
    if isinstance(function, np.ufunc) or _method_name(function) or _draw_name(function):
        return True
    is_scipy = in_scipy.name_of(function) is not None
    return is_scipy or _is_numpy(function) or function in (*_KEEPING, math.dist)


def _converts_alike(arguments: list[Any]) -> bool:
    """Whether NumPy makes the same array of each mixed argument, however it meets the others."""
    if any(isinstance(x, str | type | np.dtype) for x in arguments):
        return False  # Converting to a dtype raises for a Python number where it wraps NumPy's.
    mixed = [x for x in arguments if isinstance(x, Mixed)]
    if not all(map(is_mixed_scalar, mixed)):
        return False
    types = [type_in(x) for x in promoted(arguments)]
    dtypes = {type.dtype for type in types if isinstance(type, Scalar | Array)}
    # A Python number yields to a narrower dtype, where a NumPy one would widen it.
    return all(
        kind.dtype == x.promoted.dtype
        and all(np.result_type(d, sample(kind)) == np.result_type(d, kind.dtype) for d in dtypes)
        for x in mixed
        for kind in x.kinds
    )


def _boxed(leaf: Any) -> Any:
    return leaf.boxed() if is_mixed_scalar(leaf) else leaf
