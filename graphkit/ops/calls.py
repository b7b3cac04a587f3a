"""The general call, for NumPy functions that have no op of their own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from graphkit.ir import (
    Array,
    ArrayOf,
    GraphkitError,
    Op,
    Operand,
    Scalar,
    Sym,
    TupleType,
    Type,
    UnsupportedError,
    VerificationError,
    as_sym,
    dim,
    emit,
    mixed,
    operand,
    type_of,
    unit,
    unpack,
)
from graphkit.ir.core import Raise, Sized, SizedItems
from graphkit.ir.op import Effects, Form, Work
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.arguments.samples import quietly, samples
from graphkit.ops.arguments.signatures import Arguments, bind, rejection
from graphkit.ops.library import declarations, in_scipy
from graphkit.ops.library.sizes import Formula, is_static

# Parameters whose value can change the rank, dtype or number of results.
_STRUCTURAL = {"axis", "axes", "keepdims", "indices_or_sections", "ndmin", "axis1", "axis2"}
_FLAGS = ("return", "retstep", "full", "compute_uv", "density", "sparse", "rowvar", "cov")
_IGNORING_OUT = {"fft.hfft", "fft.ifft2", "fft.irfft2"}  # In some versions of NumPy.
_LARGEST_CONSTANT = 4096
_FEW_TO_SORT = 16


class NoSampleError(UnsupportedError):
    """A function refuses every sample of its arguments. The call is emitted, and then a `Raise`."""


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
                + declarations.VALUE_TYPED.get(name.removeprefix("np."), ""),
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


class Call(Invocation, Sized, SizedItems):
    """A pure function, by its name in the table. Unless declared fresh, it may give a view."""

    function: str
    args: tuple[Any, ...] = mixed(aliased=True)
    kwargs: dict[str, Any] = mixed(aliased=True)
    type: Type

    @property
    def title(self) -> str:
        """What messages call the function."""
        return declarations.title_of(self.function)

    def verify(self) -> None:
        if not declarations.is_pure(self.function):
            raise VerificationError(f"{self.function} is not in the table of pure functions")
        super().verify()

    def _declared_effects(self) -> Effects:
        effects, is_fresh = super()._declared_effects(), declarations.FRESH.get(self.function)
        try:
            shares = is_fresh is None or not is_fresh(*self.args, **self.kwargs)
        except TypeError:  # NumPy will refuse the call.
            shares = True
        return effects if shares else effects._replace(aliases=())

    def evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function: Any = declarations.function_named(self.function)
        result = self.checked(self.title, function(*args, **kwargs))
        # C takes a rule's word for how long an array is. `checked` has seen to static sizes.
        if self.function in declarations.ADDED and _has_dynamic_sizes(self.type):
            shapes = declarations.result_shapes(self.function, args, kwargs)
            if shapes != getattr(result, "shape", None):
                said = _with_shapes(self.type, shapes)
                if not said.accepts(result):
                    problem = f"gave {_described(result)}, but its shape rule says {said}"
                    raise GraphkitError(f"{self.title} {problem}")
        return result

    def estimate_work(self, size: Callable[..., Any]) -> Work | None:
        if self.function not in ("sort", "argsort") or not isinstance(self.type, Array):
            return None
        is_short = all(n is not None and n <= _FEW_TO_SORT for n in self.type.shape)
        return None if is_short else Work(size(), "sort")

    def _form(self, kind: str) -> Form | None:
        if (form := declarations.FORMS.get((self.function, kind))) is None:
            return None
        return Form.if_it_takes(form, self.args, self.kwargs, kind == "lane")

    def size_of(self, axis: int) -> int | Sym | None:
        return self.size_of_item((), axis)

    def size_of_item(self, path: tuple[int, ...], axis: int) -> int | Sym | None:
        shapes, type = self._shapes(), self.type
        for position in path:
            assert isinstance(type, TupleType)
            shapes, type = _item_shapes(shapes, type)[position], type.items[position]
        if not _fits(shapes, type):
            return None
        size = shapes[axis]
        if isinstance(size, Formula):
            return size.stage() if size.is_known else None
        return int(size)

    def tied_axis(self, axis: int) -> tuple[Sym, int] | None:
        """The axis of an argument that the shape rule gives for this one of the result."""
        shapes = self._shapes()
        size = shapes[axis] if _fits(shapes, self.type) else None
        return size.operands if isinstance(size, Formula) and size.function is dim else None

    def shaped(self) -> Self:
        """With the static sizes that the function's shape rule gives, and no others."""
        return Op.replace(self, type=_with_shapes(self.type, self._shapes()))

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        return changed if "type" in changes else self._followed_by(changed)

    def map_inputs(self, function: Callable[[Sym], Any]) -> Self:
        changed = super().map_inputs(function)
        pairs = zip(self.inputs, changed.inputs)
        same = all(not isinstance(new, Sym) or new.type is old.type for old, new in pairs)
        return changed if same else self._followed_by(changed)

    def _followed_by(self, changed: Self) -> Self:
        """Sizes that came from the rule follow other arguments. Those that someone chose stay."""
        return changed.shaped() if self.shaped().type is self.type else changed

    def _shapes(self) -> Any:
        return declarations.result_shapes(self.function, self.args, self.kwargs)


def _has_dynamic_sizes(type: Type) -> bool:
    if isinstance(type, TupleType):
        return any(map(_has_dynamic_sizes, type.items))
    return isinstance(type, Array) and None in type.shape


def _item_shapes(shapes: Any, type: TupleType) -> list[Any]:
    """What a rule says of each of several results. One shape is that of them all."""
    if not isinstance(shapes, list):
        return [shapes] * len(type.items)
    return shapes if len(shapes) == len(type.items) else [None] * len(type.items)


def _fits(shape: Any, type: Type) -> bool:
    """Whether a rule's shape is for such an array. A negative size is for NumPy to refuse."""
    if not isinstance(shape, tuple) or not isinstance(type, Array):
        return False
    return len(shape) == len(type.shape) and all(n >= 0 for n in shape if is_static(n))


def _with_shapes(type: Type, shapes: Any) -> Type:
    if isinstance(type, TupleType):
        return TupleType(tuple(map(_with_shapes, type.items, _item_shapes(shapes, type))))
    if not isinstance(type, Array):
        return type
    if not _fits(shapes, type):
        return Array(type.dtype, (None,) * len(type.shape))
    return Array(type.dtype, tuple(int(n) if is_static(n) else None for n in shapes))


class CheckedCall(Call):
    """A call whose type depends on values. It runs even if only that type was used."""

    observable = True
    idempotent = True


class CallInto(Invocation):
    """A NumPy function that writes to the keyword arguments in `written`, such as `out`."""

    function: str
    args: tuple[Any, ...] = mixed(aliased=True)
    kwargs: dict[str, Any] = mixed(aliased=True)
    written: dict[str, Any] = mixed(writes=True, aliased=True)
    type: Type

    def verify(self) -> None:
        if not declarations.is_pure(self.function):
            raise VerificationError(f"{self.function} is not in the table of pure functions")
        super().verify()

    def evaluate(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], written: dict[str, Any]
    ) -> Any:
        function: Any = declarations.function_named(self.function)
        return self.checked(
            declarations.title_of(self.function), function(*args, **kwargs, **written)
        )


class CallInPlace(Op):
    """A NumPy function that writes to its first argument, such as `np.fill_diagonal`."""

    function: str
    array: Operand = operand(ArrayOf(), writes=True)
    args: tuple[Any, ...] = mixed()
    kwargs: dict[str, Any] = mixed()
    result = unit

    def verify(self) -> None:
        if self.function not in declarations.IN_PLACE:
            raise VerificationError(f"np.{self.function} is not in the table of functions")

    def evaluate(self, array: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        function: Any = declarations.function_named(self.function)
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
    return _like(result, emit(Call(name, args, kwargs, type_of(_as_tuples(result)))), {})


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
        return unit if result is None else _with_shapes(type_of(_as_tuples(result)), None)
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
