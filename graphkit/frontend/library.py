"""Calls of what staging does not read: Python's built-ins, `math`, NumPy and graphkit itself."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend import iteration, operators, prelude
from graphkit.frontend.branches import truth
from graphkit.frontend.frame import Frame, python
from graphkit.frontend.iteration import Flat, Steps, flat_steps, items_of
from graphkit.frontend.operators import Direct, Partial, Thrown, has_symbols
from graphkit.frontend.outside import External
from graphkit.ir import (
    Array,
    Op,
    Scalar,
    Sym,
    Type,
    UnsupportedError,
    VerificationError,
    as_sym,
    dim,
    emit,
    pybool,
    pycomplex,
    scalar_type,
)
from graphkit.ir.symbol import IMPLEMENTATIONS
from graphkit.ir.trees import leaves, map_tree
from graphkit.ir.types import WEAK_TYPES
from graphkit.ops import functions
from graphkit.ops.elementwise import sample
from graphkit.ops.scalars import MATH_TYPES, MakeComplex

_LARGEST_CONSTANT = 4096
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear", "update"}
_MUTATORS |= {"setdefault", "popitem"}
# With known arguments these have no effect but their result, so they run while staging.
_PURE = {abs, bin, bool, callable, chr, complex, divmod, float, format, hex, int, issubclass, max}
_PURE |= {min, ord, pow, repr, round, str, frozenset, np.dtype, np.finfo, np.iinfo, np.can_cast}
_PURE |= {np.issubdtype, np.result_type, np.promote_types, np.broadcast_shapes, np.isscalar}

_STAGED: dict[Any, Callable[..., Any]] = {}


def _stages(*keys: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _STAGED.update(dict.fromkeys(keys, function))
        return function

    return register


def call(frame: Frame, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not callable(function):
        raise VerificationError.of(TypeError(f"{function!r} is not callable"))
    module = getattr(function, "__module__", None) or ""
    owner = getattr(function, "__self__", None)
    known = not any(isinstance(x, Sym | Steps | Flat | External) for x in leaves((args, kwargs)))
    known = known and not any(callable(x) or isinstance(x, Partial) for x in kwargs.values())
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    if known and (function in _PURE or module in ("math", "cmath") or is_scalar_type):
        return python(function, *args, **kwargs)
    if function in _STAGED:
        return _STAGED[function](frame, *args, **kwargs)
    if is_scalar_type:
        return _convert(scalar_type(function), frame, *args)
    if module == "math" and function.__name__ in MATH_TYPES and not kwargs:
        return emit(ops.MathCall(function.__name__, [ops.as_scalar(arg) for arg in args]))
    if isinstance(function, type) and issubclass(function, BaseException) and not kwargs:
        return Thrown(function, frame.concrete(args))
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_make"):
        return python(function, *args, **kwargs)
    if isinstance(owner, list | dict | tuple) or (
        known and isinstance(owner, str | np.generic | int | float)
    ):
        return _method(frame, function, args, kwargs)
    if _is_graphkit(function, module):
        return directly(frame, function, args, kwargs)
    is_ufunc = isinstance(function, np.ufunc) or isinstance(owner, np.ufunc)
    if is_ufunc or function in IMPLEMENTATIONS or functions.name_of(function):
        if known and function not in IMPLEMENTATIONS:
            return _precomputed(frame, function, args, kwargs)
        return directly(frame, functools.partial(ops.apply, function), args, kwargs)
    name = getattr(function, "__name__", type(function).__name__)
    hint = "Call it outside the kernel, or wrap it with gk.opaque."
    if module.startswith("numpy.random") or type(owner).__name__ == "RandomState":
        hint = "Pass a np.random.Generator as an argument, and call its methods."
    raise UnsupportedError(f"a call of {name} cannot be compiled", hint)


def _is_graphkit(function: Any, module: str) -> bool:
    if isinstance(function, type) and issubclass(function, Op | Type):
        return True
    return module.startswith("graphkit.") or hasattr(function, "is_graphkit_primitive")


def directly(frame: Frame, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function that emits ops."""
    from graphkit.frontend.calls import call as staged_call

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Flat):
            return leaf.array.flatten()
        if isinstance(leaf, External) and isinstance(leaf.value, types.FunctionType):
            if not hasattr(function, "result"):  # An opaque function gets the real thing.
                return lambda *values: staged_call(frame, leaf, values, {})
        return items_of(leaf) if isinstance(leaf, Steps) else frame.concrete(leaf)

    args, kwargs = map_tree(plain, (args, kwargs))
    try:
        return frame.context.own(function(*args, **kwargs))
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        raise UnsupportedError(
            f"this call cannot be compiled: {error}", "Check its arguments."
        ) from error


def _precomputed(frame: Frame, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A pure NumPy function of known values: its result as a constant, if that is small."""
    result = python(lambda: [function(*args, **kwargs)])[0]
    if sum(np.size(leaf) for leaf in leaves(result)) > _LARGEST_CONSTANT:
        staged = ops.apply(function, *args, **kwargs)
        return (
            emit(ops.ShapeCast(staged, Array(result.dtype, result.shape)))
            if isinstance(staged, Sym)
            else staged
        )
    return map_tree(lambda leaf: as_sym(leaf) if isinstance(leaf, np.ndarray) else leaf, result)


def _method(frame: Frame, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(method.__self__, list | dict) and method.__name__ in _MUTATORS:
        frame.context.require_own(method.__self__)
    if isinstance(method.__self__, dict) and args and isinstance(args[0], Sym):
        args = (operator.index(args[0]), *args[1:])
    result = python(method, *(items_of(x) if isinstance(x, Steps) else x for x in args), **kwargs)
    return frame.context.own(result) if method.__name__ == "copy" else result


def _call(frame: Frame, function: Any, *args: Any) -> Any:
    from graphkit.frontend.calls import call as staged_call

    if getattr(function, "__module__", None) == prelude.__name__:
        function = External(function, frame.context.outside.constant(function), (id(function),))
    return staged_call(frame, function, args, {})


# ---- Numbers ----


def _convert(to: Scalar, frame: Frame, value: Any) -> Sym:
    if to.weak:
        return ops.cast(ops.as_scalar(value), to)
    if isinstance(value, list | tuple):
        return ops.array(value, to.dtype)
    return ops.cast(value if value.ndim else ops.as_scalar(value), to)


for _kind in int, float:
    _stages(_kind)(functools.partial(_convert, WEAK_TYPES[_kind]))


@_stages(bool, operator.truth)
def _bool(frame: Frame, value: Any) -> Any:
    test = truth(value)
    return ops.cast(test, pybool) if isinstance(test, Sym) else test


@_stages(complex)
def _complex(frame: Frame, real: Any, imag: Any = None) -> Sym:
    if imag is None:
        return _convert(pycomplex, frame, real)
    return emit(MakeComplex(ops.as_scalar(real), ops.as_scalar(imag)))


@_stages(round)
def _round(frame: Frame, number: Any, ndigits: Any = None) -> Sym:
    return emit(ops.Round(number, None if ndigits is None else operator.index(ndigits)))


def _operator(node: ast.AST) -> Callable[..., Any]:
    return lambda frame, a, b: operators.binary(frame, node, a, b)


for _node, _name in operators.NAMES.items():
    _stages(getattr(operator, f"__{_name}__"))(_operator(_node()))
_stages(pow)(_operator(ast.Pow()))
_stages(abs, operator.abs)(lambda frame, x: python(abs, x))
_stages(operator.neg)(lambda frame, x: python(operator.neg, x))
_stages(operator.index)(lambda frame, x: iteration.as_index(x))
_stages(divmod)(lambda frame, a, b: (a // b, a % b))


def _extremum(
    pick: Any, better: Any, frame: Frame, *args: Any, key: Any = None, **rest: Any
) -> Any:
    steps = flat_steps(args[0] if len(args) == 1 else args)
    count = steps.count()
    if "default" in rest and not count:
        return rest["default"]
    problem = "the sequence for min() or max() is empty"
    if isinstance(count, Sym):
        emit(ops.Check(count > 0, problem, ValueError))
    elif not count:
        raise VerificationError.of(ValueError(problem))
    first = steps.at(0)
    others = dataclasses.replace(steps, start=steps.start + steps.step, uses_left=1)
    if key is not None:
        return _call(frame, prelude.best, better, key, first, others)
    return _call(frame, prelude.fold, Direct(pick), first, others)


def _pick(builtin: Any, staged: Any) -> Callable[[Any, Any], Any]:
    def pick(a: Any, b: Any) -> Any:
        if not has_symbols((a, b)):
            return python(builtin, a, b)
        if any(isinstance(x, Sym) and x.ndim for x in (a, b)):
            truth(a < b)  # It raises for more than one element.
        return staged(a, b)

    return pick


_stages(min)(functools.partial(_extremum, _pick(min, ops.scalar_min), operator.lt))
_stages(max)(functools.partial(_extremum, _pick(max, ops.scalar_max), operator.gt))
_stages(sum)(lambda frame, items, start=0: _call(frame, prelude.total, items, start))
_stages(math.prod)(lambda frame, items, start=1: _call(frame, prelude.product, items, start))
_stages(any)(lambda frame, items: _call(frame, prelude.any_of, items))
_stages(all)(lambda frame, items: _call(frame, prelude.all_of, items))


# ---- Iterables and containers ----


@_stages(len)
def _len(frame: Frame, value: Any) -> Any:
    if isinstance(value, Sym) and value.ndim:
        return dim(value, 0)
    if isinstance(value, Steps | Flat):
        return flat_steps(value).count()
    if isinstance(value, External):
        return _call(frame, operators.get_attribute(frame, value, "__len__"))
    return python(len, value)


@_stages(np.ndindex)
def _ndindex(frame: Frame, *shape: Any) -> Steps:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return iteration.product([iteration.range_of(size) for size in sizes])


@_stages(np.ndenumerate)
def _ndenumerate(frame: Frame, array: Sym) -> Steps:
    ranges = [iteration.range_of(size) for size in array.shape]
    return iteration.product(ranges, lambda index: (index, array[index]))


@_stages(map)
def _map(frame: Frame, function: Any, *iterables: Any) -> Steps:
    steps = iteration.zipped(*iterables)
    return dataclasses.replace(steps, item=lambda i: _call(frame, function, *steps.item(i)))


@_stages(functools.reduce)
def _reduce(frame: Frame, function: Any, items: Any, *initial: Any) -> Any:
    first, *rest = (*initial, *items_of(items))
    return _call(frame, prelude.fold, function, first, rest)


_stages(range)(lambda frame, *bounds: iteration.range_of(*bounds))
_stages(zip)(lambda frame, *iterables, strict=False: iteration.zipped(*iterables, strict=strict))
_stages(enumerate)(lambda frame, iterable, start=0: iteration.enumerated(iterable, start))
_stages(reversed)(lambda frame, iterable: iteration.backward(iterable))
_stages(itertools.product)(lambda frame, *parts, repeat=1: iteration.product([*parts] * repeat))
_stages(tuple)(lambda frame, items=(): tuple(items_of(items)))
_stages(list)(lambda frame, items=(): frame.context.own(items_of(items)))
_stages(sorted)(
    lambda frame, items, **how: frame.context.own(python(sorted, items_of(items), **how))
)
_stages(slice)(lambda frame, *bounds: python(slice, *bounds))
_stages(functools.partial)(lambda frame, function, *args, **kwargs: Partial(function, args, kwargs))


@_stages(dict)
def _dict(frame: Frame, items: Any = (), /, **named: Any) -> Any:
    pairs = items if isinstance(items, dict) else items_of(items)
    return frame.context.own(python(dict, pairs, **named))


# ---- Asking about values ----


def _example(value: Any) -> Any:
    """A value of the class that `value` has at run time."""
    if isinstance(value, Sym):
        return (
            sample(value.type)
            if isinstance(value.type, Scalar | Array)
            else np.random.default_rng(0)
        )
    return value.value if isinstance(value, External) else value


_stages(isinstance)(lambda frame, value, kind: python(isinstance, _example(value), kind))
_stages(type)(lambda frame, value: type(_example(value)))
_stages(callable)(lambda frame, x: callable(_example(x)) or isinstance(x, Partial | Direct))
_stages(np.finfo)(lambda frame, x: python(np.finfo, _example(x)))
_stages(np.iinfo)(lambda frame, x: python(np.iinfo, _example(x)))


@_stages(getattr)
def _getattr(frame: Frame, owner: Any, name: str, *default: Any) -> Any:
    if default and not _hasattr(frame, owner, name):
        return default[0]
    return operators.get_attribute(frame, owner, name)


@_stages(hasattr)
def _hasattr(frame: Frame, owner: Any, name: str) -> bool:
    present = hasattr(_example(owner), name)
    if isinstance(owner, External):
        frame.context.outside.require(f"hasattr({owner.variable}, {name!r}) is {present}")
    return present


@_stages(print)
def _print(frame: Frame, *values: Any, **options: Any) -> None:
    if has_symbols(options) or "file" in options:
        raise UnsupportedError("print can be compiled only for standard output", "Use gk.opaque.")
    emit(ops.Print(frame.concrete(values), **options))


_stages(str)(lambda frame, value: emit(ops.Format(((frame.concrete(value), "s", ""),))))
_stages(repr)(lambda frame, value: emit(ops.Format(((frame.concrete(value), "r", ""),))))
