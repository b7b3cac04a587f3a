"""Staging a call of a function that has no op of its own. Its type is found on samples."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    Op,
    Scalar,
    Sym,
    Type,
    UnsupportedError,
    VerificationError,
    as_sym,
    emit,
    type_of,
    unit,
    unpack,
)
from graphkit.ir.core import Raise
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.arguments.samples import quietly, samples
from graphkit.ops.arguments.signatures import Arguments, bind, rejection
from graphkit.ops.calls import Call, CallInPlace, CallInto, CheckedCall, as_tuples, with_shapes
from graphkit.ops.library import declarations, in_scipy

# Parameters whose value can change the rank, dtype or number of results.
_STRUCTURAL = {"axis", "axes", "keepdims", "indices_or_sections", "ndmin", "axis1", "axis2"}
_FLAGS = ("return", "retstep", "full", "compute_uv", "density", "sparse", "rowvar", "cov")
_IGNORING_OUT = {"fft.hfft", "fft.ifft2", "fft.irfft2"}  # In some versions of NumPy.
_LARGEST_CONSTANT = 4096


class NoSampleError(UnsupportedError):
    """A function refuses every sample of its arguments. The call is emitted, and then a `Raise`."""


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
    name = declarations.name_of(function)
    if name is None:
        raise UnsupportedError(
            f"{getattr(function, '__name__', function)} is not one of the NumPy functions that "
            "can be compiled",
            "Call it outside the kernel, or wrap it with gk.opaque.",
        )
    arguments = bind(function, args, kwargs).map(_specialised)
    arguments = arguments.map(lambda _, value: as_arguments(value))
    if name in declarations.IN_PLACE:
        return _call_in_place(name, arguments)
    written = _written(name, arguments.named())
    for key in ("out", *written):
        arguments = arguments.without(key)
    _, args, kwargs = arguments
    if not written:
        op = CheckedCall if name in declarations.VALUE_TYPED else Call
        return invoke(
            declarations.title_of(name),
            function,
            args,
            kwargs,
            lambda type: op(name, args, kwargs, type).shaped(),
        )
    make = functools.partial(CallInto, name, args, kwargs, written)
    out = written.get("out")
    if isinstance(out, Sym) and out.ndim and name not in _IGNORING_OUT:
        emit(make(unit))  # The result is `out`, which samples of other sizes might not fit.
        return out
    gives_back = not name.startswith("scipy.")  # There it depends on the memory order.
    return invoke(declarations.title_of(name), function, args, kwargs, make, written, gives_back)


def _call_in_place(name: str, arguments: Arguments) -> None:
    first = arguments.names[0]
    array = arguments.named().get(first)
    if not isinstance(array, Sym) or not isinstance(array.type, Array):
        raise rejection(f"the first argument of np.{name} must be an array")
    options = {key: value for key, value in arguments.kwargs.items() if key != first}
    emit(CallInPlace(name, array, arguments.args[1:], options))


def _written(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that this call of a function from the pure table writes to."""
    if name.startswith("scipy.") and in_scipy.may_overwrite(name, given):
        return {key: x for key, x in given.items() if any(map(_is_array, leaves(x)))}
    writes = {
        "out": given.get("out") is not None,
        "a": bool(given.get("overwrite_input")),
        "x": name == "nan_to_num" and given.get("copy", True) is not True,
    }
    return {key: value for key, value in given.items() if writes.get(key)}


def precomputed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pure function of known values: constants, or if those would be large, a typed call."""
    result, name = function(*args, **kwargs), declarations.name_of(function)
    size = sum(getattr(x, "size", 1) for x in leaves(result))
    if name is None or size <= _LARGEST_CONSTANT + len(leaves(args)):
        return map_tree(lambda leaf: as_sym(leaf) if isinstance(leaf, np.ndarray) else leaf, result)
    args, kwargs = as_arguments((args, kwargs))
    return _like(result, emit(Call(name, args, kwargs, type_of(as_tuples(result)))), {})


def invoke(
    name: str,
    function: Any,
    args: Any,
    kwargs: Any,
    make: Callable[[Type], Op],
    written: dict[str, Any] | None = None,
    gives_back: bool = False,
) -> Any:
    """Emit `make(type)`, for the type that `function` gives on samples of its arguments.

    With `gives_back`, a function that returns a sample that it has written to always does that.
    """
    arguments = args, kwargs, written or {}
    failures = []
    for sample_args, sample_kwargs, targets in samples(arguments):
        try:
            with quietly():
                result = function(*sample_args, **sample_kwargs, **targets)
        except Exception as error:
            failures.append(error)
            continue
        pairs = zip(leaves(targets), leaves(written)) if gives_back else ()
        own = {id(x): sym for x, sym in pairs if _is_array(sym)}
        return _like(result, emit(make(_result_type(name, result))), own)
    problem = f"the type of {name} cannot be worked out: on sample arguments, {failures[0]}"
    # If the real arguments are wrong too, let NumPy say so in its own way.
    emit(Raise(UnsupportedError, (problem, emit(make(unit)))))
    dynamic = any(_is_array(x) and None in x.numeric.shape for x in leaves(arguments))
    if dynamic and not all(isinstance(failure, TypeError) for failure in failures):
        raise NoSampleError(problem, "Check the arguments, or wrap the call with gk.opaque.")
    raise VerificationError(problem, UnsupportedError(problem))


def _is_array(value: Any) -> bool:
    return isinstance(value, Sym) and isinstance(value.type, Array)


def _result_type(name: str, result: Any) -> Type:
    try:
        return unit if result is None else with_shapes(type_of(as_tuples(result)), None)
    except TypeError as error:
        problem = f"the result of {name} cannot be compiled: {error}"
        raise UnsupportedError(problem, "Call it outside the kernel.") from None


def _like(result: Any, sym: Sym, own: dict[int, Sym]) -> Any:
    if not isinstance(result, list | tuple):
        return None if result is None else own.get(id(result), sym)
    items = [_like(item, part, own) for item, part in zip(result, unpack(sym))]
    return getattr(type(result), "_make", type(result))(items)


def _specialised(name: str, argument: Any) -> Any:
    """An argument, with the value of each symbol that decides the kind of result."""

    def settle(leaf: Any) -> Any:
        if not isinstance(leaf, Sym) or not isinstance(leaf.type, Scalar):
            return leaf
        if leaf.dtype == bool and (name in _STRUCTURAL or name.startswith(_FLAGS)):
            return bool(leaf)
        return leaf.__index__() if name in _STRUCTURAL and leaf.numeric.kind in "iu" else leaf

    if name == "indices_or_sections" and isinstance(argument, list | tuple):
        return argument  # Only their number matters.
    if name == "indices_or_sections" and isinstance(argument, Sym) and argument.ndim:
        return [argument[at] for at in range(argument.shape[0])]
    return map_tree(settle, argument)
