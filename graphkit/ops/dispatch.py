"""How NumPy's functions, ufuncs and in-place operators reach their ops."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    UnsupportedError,
    VerificationError,
    as_sym,
    convert,
    dim,
    emit,
    implements,
)
from graphkit.ir.inference import infer
from graphkit.ir.symbol import IMPLEMENTATIONS
from graphkit.ops import creation, reductions
from graphkit.ops.calls import call
from graphkit.ops.casts import cast
from graphkit.ops.elementwise import (
    UFUNC_OPS,
    AddN,
    ApplyUfunc,
    MulN,
    broadcast,
    is_weak,
    sample,
    where,
)
from graphkit.ops.indexing import ScatterAt, as_index, assign
from graphkit.ops.ufuncs import Compare
from graphkit.ops.views import moveaxis

_signature = functools.cache(inspect.signature)
# Their ops take symbols, where NumPy also takes lists.
_BROADCASTING = {np.where, np.clip}
_OF_ONE_ARRAY = {np.transpose, np.swapaxes, np.moveaxis, np.broadcast_to, np.reshape, np.ravel}
_OF_ONE_ARRAY |= {np.expand_dims, np.squeeze, np.flip, np.real, np.imag, np.size, np.iscomplexobj}


@implements(operator.call)
def apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Stage a NumPy function: with its own op if that takes these arguments, or as a call."""
    if isinstance(function, np.ufunc):
        return apply_ufunc(function, "__call__", *args, **kwargs)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return apply_ufunc(owner, function.__name__, *args, **kwargs)
    if function in _BROADCASTING:
        args = tuple(_operand(x) if isinstance(x, list | tuple | range) else x for x in args)
    elif function in _OF_ONE_ARRAY and args and not isinstance(args[0], Sym):
        args = (creation.array(args[0]), *args[1:])
    return apply_with(IMPLEMENTATIONS.get(function), function, args, kwargs)


def apply_with(own: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    out = kwargs.pop("out", None)
    (out,) = out if isinstance(out, tuple) else (out,)
    result = NotImplemented
    if own is not None and _binds(own, args, kwargs):
        result = own(*args, **kwargs)
    if result is NotImplemented:
        result = call(function, *args, **kwargs)
    if out is not None and result.dtype != out.dtype and function is not np.clip:
        raise UnsupportedError(
            f"out= is {out.dtype}, but the result of {function.__name__} is {result.dtype}",
            "Assign the result instead.",
        )
    return result if out is None else write_result(out, result)


def _binds(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def write_result(out: Sym, result: Sym, casting: Any = "same_kind") -> Sym:
    """Store a result as a ufunc does into `out=`, and return `out`."""
    if not isinstance(out, Sym) or not isinstance(out.type, Array):
        raise VerificationError.of(TypeError("out= must be an array"))
    if not np.can_cast(result.dtype, out.dtype, casting):
        try:  # For the exception that NumPy would raise.
            np.positive(np.ones(1, result.dtype), out=np.ones(1, out.dtype), casting=casting)
        except TypeError as error:
            raise VerificationError.of(error) from None
    if result.ndim > out.ndim:
        raise VerificationError.of(ValueError(f"{result.type} does not fit into {out.type}"))
    assign(out, result if isinstance(result.type, Array) else cast(result, out.numeric.element))
    return out


def _operand(value: Any) -> Sym:
    return creation.array(value) if isinstance(value, list | tuple | range) else as_sym(value)


@implements(np.ufunc)
def apply_ufunc(ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if method == "at":
        emit(ScatterAt(ufunc, args[0], as_index(args[1]), *map(_operand, args[2:])))
        return None
    if method != "__call__":
        return apply_with(
            _METHODS[method](ufunc) if method in _METHODS else None,
            getattr(ufunc, method),
            args,
            kwargs,
        )
    if len(args) > ufunc.nin:
        args, kwargs = args[: ufunc.nin], kwargs | {"out": args[ufunc.nin :]}
    if len(args) < ufunc.nin:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} arguments")
    if ufunc.signature is not None:
        return apply_with(IMPLEMENTATIONS.get(ufunc), ufunc, args, kwargs)
    values = [_operand(arg) for arg in args]
    if ufunc.nout > 1:
        shape = broadcast(value.numeric.shape for value in values)
        results = call(ufunc, *values, **kwargs)
        return tuple(convert(x, Array(x.dtype, shape)) if x.ndim else x for x in results)
    return _call_ufunc(ufunc, values, **kwargs)


def _call_ufunc(
    ufunc: np.ufunc,
    values: list[Sym],
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
    **options: Any,
) -> Sym:
    mask = options.pop("where", True)
    for option in options:
        raise UnsupportedError(f"a ufunc cannot be compiled with {option}=", "Leave it out.")
    op = UFUNC_OPS.get(ufunc)
    if op and issubclass(op, Compare) and all(map(is_weak, values)):
        op = None  # Python's operator gives a plain bool, and does not order complex numbers.
    if dtype is not None or (op is not None and op.operator is not None):
        try:
            wanted = ufunc(*(sample(x.type) for x in values), dtype=dtype, casting=casting).dtype
        except TypeError as error:
            raise VerificationError.of(error) from None
        plain: Any = None if op is None or dtype is not None else infer(op(*values))
        if plain is None or plain.element.weak or plain.dtype != wanted:
            # The operator would keep Python scalars weak, which the ufunc does not.
            given = [x.numeric.element.python if _is_weak_number(x) else x.dtype for x in values]
            signature = (None,) * len(values) + (wanted,)
            loop = ufunc.resolve_dtypes((*given, None), signature=signature, casting="unsafe")
            values = [cast(value, needed) for value, needed in zip(values, loop)]
    result = emit(ApplyUfunc(ufunc, values) if op is None else op(*values))
    (out,) = out if isinstance(out, tuple) else (out,)
    if out is None:
        return result
    if mask is not True:
        if np.can_cast(result.dtype, out.dtype, casting):
            result = cast(result, out.dtype)
        result = where(mask, result, out)
    return write_result(out, result, casting)


def _is_weak_number(sym: Sym) -> bool:
    return isinstance(sym.type, Scalar) and sym.type.weak and sym.dtype != bool


def _reduce_method(ufunc: np.ufunc) -> Any:
    op = reductions.REDUCTION_OPS.get(ufunc)
    return op and (
        lambda a, axis=0, dtype=None, *, keepdims=False: reductions.reduce(
            op, a, axis, dtype, keepdims=keepdims
        )
    )


def _outer_method(ufunc: np.ufunc) -> Any:
    def outer(a: Any, b: Any) -> Any:
        a, b = (creation.array(x, copy=None) for x in (a, b))
        return apply_ufunc(ufunc, "__call__", a[(..., *[None] * b.ndim)], b)

    return outer


_METHODS: dict[str, Callable[[np.ufunc], Any]] = {
    "reduce": functools.cache(_reduce_method),
    "outer": functools.cache(_outer_method),
    "accumulate": functools.cache(
        lambda ufunc: lambda a, axis=0, dtype=None: reductions.scan(ufunc, a, axis, dtype)
    ),
}


def _in_place(plain: Callable[[Any, Any], Any]) -> Callable[[Sym, Any], Sym]:
    def update(target: Sym, value: Any) -> Sym:
        result: Sym = IMPLEMENTATIONS[plain](target, value)
        return write_result(target, result) if isinstance(target.type, Array) else result

    return update


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    implements(getattr(operator, f"__i{_name}__"))(_in_place(getattr(operator, f"__{_name}__")))


def add_n(*values: Any, out: Any = None) -> Sym:
    """The sum of two or more operands, written to `out` if that is given."""
    return emit(AddN(values)) if out is None else write_result(out, emit(AddN(values)))


def mul_n(*values: Any, out: Any = None) -> Sym:
    """The product of two or more operands, written to `out` if that is given."""
    return emit(MulN(values)) if out is None else write_result(out, emit(MulN(values)))


@implements(np.size)
def size(a: Sym, axis: Any = None) -> Any:
    if axis is not None:
        return dim(a, operator.index(axis))
    return functools.reduce(operator.mul, a.shape) if a.ndim else 1


@implements(np.round, np.around)
def _round(a: Any, decimals: Any = 0) -> Any:
    whole = isinstance(a, Sym) and a.numeric.kind == "f" and type(decimals) is int and not decimals
    return np.rint(a) if whole else NotImplemented


def _unstack(x: Sym, *, axis: Any = 0) -> tuple[Sym, ...]:
    rows = moveaxis(x, axis, 0)
    return tuple(rows[position] for position in range(dim(rows, 0)))


if hasattr(np, "unstack"):
    implements(np.unstack)(_unstack)
implements(np.shape)(lambda a: creation.array(a, copy=None).shape)
implements(np.ndim)(lambda a: creation.array(a, copy=None).ndim)
implements(np.iscomplexobj)(lambda x: x.numeric.kind == "c")
implements(np.isrealobj)(lambda x: x.numeric.kind != "c")
implements(np.isscalar)(lambda element: isinstance(getattr(element, "type", None), Scalar))
implements(np.result_type)(
    lambda *parts: np.result_type(*(sample(x.type) if isinstance(x, Sym) else x for x in parts))
)
