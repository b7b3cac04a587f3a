"""The general call, for NumPy functions that have no op of their own."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    Op,
    Operand,
    Scalar,
    Sym,
    TupleType,
    Type,
    UnsupportedError,
    VerificationError,
    as_sym,
    emit,
    mixed,
    operand,
    type_of,
    unit,
    unpack,
)
from graphkit.ir.core import Raise
from graphkit.ir.trees import leaves, map_tree
from graphkit.ir.types import static_size
from graphkit.ops import functions

# Parameters whose value can change the rank, dtype or number of results.
_STRUCTURAL = {"axis", "axes", "keepdims", "indices_or_sections", "ndmin", "axis1", "axis2"}
_FLAGS = ("return", "retstep", "full", "compute_uv", "density", "sparse", "rowvar", "cov")
_LARGEST_SAMPLE = 4_000_000
_LARGEST_CONSTANT = 4096


class Invocation(Op):
    """The family of ops that call a Python function, and check that it gives the `type`."""

    def verify(self) -> None:
        args, kwargs = self.args, self.kwargs  # type: ignore[attr-defined]
        if not isinstance(args, tuple) or not isinstance(kwargs, dict) or "out" in kwargs:
            raise VerificationError("args must be a tuple, and kwargs a dict without `out`")

    def checked(self, name: str, result: Any) -> Any:
        expected: Type = self.type  # type: ignore[attr-defined]
        if expected is unit:
            return ()
        result = _as_tuples(result)
        if not expected.accepts(result):
            raise UnsupportedError(
                f"{name} gave {_described(result)}, but the kernel was compiled for {expected}",
                "A result's dtype and rank must not depend on the values of the arguments. "
                "For eigenvalues or roots that may be complex, pass a complex array.",
            )
        return result

    def infer(self) -> Type:
        return self.type  # type: ignore[attr-defined,no-any-return]


def _as_tuples(result: Any) -> Any:
    return tuple(map(_as_tuples, result)) if isinstance(result, list | tuple) else result


def _described(value: Any) -> str:
    try:
        return str(type_of(value))
    except TypeError:
        return type(value).__name__


class Call(Invocation):
    """A pure NumPy function, by its name in the table. The result may alias the arguments."""

    function: str
    args: tuple[Any, ...] = mixed(aliased=True)
    kwargs: dict[str, Any] = mixed(aliased=True)
    type: Type

    def verify(self) -> None:
        if self.function not in functions.PURE:
            raise VerificationError(f"np.{self.function} is not in the table of pure functions")
        super().verify()

    def evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function: Any = functions.function_named(self.function)
        return self.checked(f"np.{self.function}", function(*args, **kwargs))


class CallInPlace(Op):
    """A NumPy function that writes to its first argument, such as `np.fill_diagonal`."""

    function: str
    array: Operand = operand(ArrayOf(), writes=True)
    args: tuple[Any, ...] = mixed()
    kwargs: dict[str, Any] = mixed()
    result = unit

    def verify(self) -> None:
        if self.function not in functions.IN_PLACE:
            raise VerificationError(f"np.{self.function} is not in the table of functions")

    def evaluate(self, array: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        function: Any = functions.function_named(self.function)
        function(array, *args, **kwargs)


def as_arguments(tree: Any) -> Any:
    """Arguments as an op can hold them: arrays are symbols, and dtypes are dtype objects."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Sym | np.ndarray):
            return as_sym(leaf)
        if isinstance(leaf, type) and issubclass(leaf, np.generic | int | float | complex):
            return np.dtype(leaf)
        if callable(leaf):
            raise UnsupportedError("a function cannot be passed to NumPy", "Write it as a loop.")
        return list(leaf) if isinstance(leaf, range) else leaf

    return map_tree(convert, tree)


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Emit a general call. Several results come back in the container that NumPy uses."""
    name = functions.name_of(function)
    if name is None:
        raise UnsupportedError(
            f"{getattr(function, '__name__', function)} is not one of the NumPy functions that "
            "can be compiled",
            "Call it outside the kernel, or wrap it with gk.opaque.",
        )
    args, kwargs = as_arguments(_specialised(function, args, kwargs))
    if name in functions.IN_PLACE:
        emit(CallInPlace(name, args[0], args[1:], kwargs))
        return None
    return invoke(f"np.{name}", function, args, kwargs, functools.partial(Call, name, args, kwargs))


def precomputed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pure function of known values: constants, or if those would be large, a typed call."""
    result, name = function(*args, **kwargs), functions.name_of(function)
    size = sum(getattr(x, "size", 1) for x in leaves(result))
    if name is None or size <= _LARGEST_CONSTANT + len(leaves(args)):
        return map_tree(lambda leaf: as_sym(leaf) if isinstance(leaf, np.ndarray) else leaf, result)
    args, kwargs = as_arguments((args, kwargs))
    return _like(result, emit(Call(name, args, kwargs, type_of(_as_tuples(result)))))


def invoke(name: str, function: Any, args: Any, kwargs: Any, make: Callable[[Type], Op]) -> Any:
    """Emit `make(type)`, for the type that `function` gives on samples of its arguments."""
    failure = None
    for sample_args, sample_kwargs in _samples((args, kwargs)):
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = function(*sample_args, **sample_kwargs)
            result_type = unit if result is None else _dynamic(type_of(_as_tuples(result)))
        except Exception as error:
            failure = failure or error
            continue
        return _like(result, emit(make(result_type)))
    problem = f"the type of {name} cannot be worked out: on sample arguments, {failure}"
    if "read-only" in str(failure):
        raise UnsupportedError(f"{name} would write to an argument", "Assign its result instead.")
    if any(isinstance(x, Sym) and None in x.numeric.shape for x in leaves((args, kwargs))):
        raise UnsupportedError(problem, "Check the arguments, or wrap the call with gk.opaque.")
    # If the real arguments are wrong too, let NumPy say so in its own way.
    emit(Raise(UnsupportedError, (problem, emit(make(unit)))))
    raise VerificationError(problem, UnsupportedError(problem))


def _like(result: Any, sym: Sym) -> Any:
    if not isinstance(result, list | tuple):
        return None if result is None else sym
    items = list(map(_like, result, unpack(sym)))
    return getattr(type(result), "_make", type(result))(items)


def _dynamic(type: Type) -> Type:
    if isinstance(type, TupleType):
        return TupleType(tuple(map(_dynamic, type.items)))
    return Array(type.dtype, (None,) * len(type.shape)) if isinstance(type, Array) else type


def _specialised(function: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The arguments, with the value of each symbol that decides the kind of result."""

    def value(name: str, argument: Any) -> Any:
        def settle(leaf: Any) -> Any:
            if not isinstance(leaf, Sym) or not isinstance(leaf.type, Scalar):
                return leaf
            if leaf.dtype == bool and (name in _STRUCTURAL or name.startswith(_FLAGS)):
                return bool(leaf)
            return leaf.__index__() if name in _STRUCTURAL else leaf

        if name == "indices_or_sections" and isinstance(argument, list | tuple):
            return argument  # Only their number matters.
        if name == "indices_or_sections" and isinstance(argument, Sym) and argument.ndim:
            return [argument[at] for at in range(argument.shape[0])]
        return map_tree(settle, argument)

    names: list[str] = []
    with contextlib.suppress(ValueError, TypeError):
        names += inspect.signature(function).parameters
    names += [""] * len(args)
    return tuple(map(value, names, args)), {name: value(name, x) for name, x in kwargs.items()}


def _samples(arguments: Any) -> Iterator[Any]:
    """Well-conditioned stand-ins for the symbols, from the cheapest to the most faithful."""
    arrays = [x.type for x in leaves(arguments) if isinstance(x, Sym) and isinstance(x.type, Array)]
    sizes = sorted({size for type in arrays for size in type.shape if size and size > 8})
    shrunk = {size: 9 + position for position, size in enumerate(sizes)}
    static = sorted({size for type in arrays for size in type.shape if size is not None})
    small = all((static_size(type.shape) or 0) <= _LARGEST_SAMPLE for type in arrays)
    for table in [shrunk, {}] if shrunk and small else [shrunk]:
        dynamic = [4, *(table.get(size, size) for size in static), 3, 2, 1, 12]
        for unknown in dynamic if any(None in type.shape for type in arrays) else dynamic[:1]:
            for integer in 2, 1, 0, unknown:
                # In order, as bounds are, and below 1 before they are above it.
                floats = (1 + (integer == 0) - 1 / count for count in itertools.count(2))
                sample = functools.partial(_sample, table, unknown, integer, floats)
                yield map_tree(sample, arguments)


def _sample(
    table: dict[int, int], unknown: int, integer: int, floats: Iterator[float], leaf: Any
) -> Any:
    if not isinstance(leaf, Sym):
        return leaf
    type = leaf.numeric
    if isinstance(type, Scalar):
        return type.python(next(floats) if type.kind in "fc" else integer)
    shape = [unknown if size is None else table.get(size, size) for size in type.shape]
    values: Any = np.full(shape, min(integer, 1))
    if len(shape) >= 2 and shape[-1] == shape[-2]:
        values = values + np.eye(shape[-1]) * shape[-1] * min(integer, 1)  # Positive definite.
    elif type.kind in "fc" and values.size:
        values = np.arange(1, values.size + 1).reshape(shape) ** 0.5 / values.size
    array = np.array(values, type.dtype)
    array.flags.writeable = False
    return array
