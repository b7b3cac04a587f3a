"""How NumPy's functions, ufuncs and in-place operators reach their ops."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from graphkit.ir import (
    Array,
    Scalar,
    Sym,
    VerificationError,
    as_sym,
    convert,
    dim,
    emit,
    implements,
)
from graphkit.ir.behaviour import numpy_call
from graphkit.ir.core import Check
from graphkit.ir.implementations import IMPLEMENTATIONS, implementations_of
from graphkit.ir.inference import infer
from graphkit.ir.symbol import ARITHMETIC
from graphkit.ops import creation, reductions
from graphkit.ops.arguments.signatures import Arguments, bind, has_usual_forms, is_numeric, rehearse
from graphkit.ops.arguments.slicing import is_whole
from graphkit.ops.arguments.static import as_axes
from graphkit.ops.casts import cast
from graphkit.ops.dispatch.general_calls import call
from graphkit.ops.elementwise import (
    UFUNC_OPS,
    AddN,
    ApplyUfunc,
    MulN,
    Where,
    broadcast,
    is_weak,
    sample,
)
from graphkit.ops.indexing import ScatterAt, Subscript, assign
from graphkit.ops.library import declarations
from graphkit.ops.subscripting import as_index
from graphkit.ops.ufuncs import Compare, Pow, half_power_is_root
from graphkit.ops.views import moveaxis

_signature = functools.cache(inspect.signature)
# Their ops take symbols, where NumPy also takes lists.
_BROADCASTING = {np.where, np.clip}
_OF_ONE_ARRAY = {np.transpose, np.swapaxes, np.moveaxis, np.broadcast_to, np.reshape, np.ravel}
_OF_ONE_ARRAY |= {np.expand_dims, np.squeeze, np.flip, np.real, np.imag, np.size}
_OF_ONE_ARRAY |= {np.iscomplexobj, np.isrealobj}
_UFUNC_OPTIONS = {"out", "dtype", "casting", "where"}
_overriding: ContextVar[tuple[Any, ...]] = ContextVar("overriding", default=())


@implements(operator.call)
def apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Stage a NumPy function: with its own op if that takes these arguments, or as a call."""
    if isinstance(function, np.ufunc):
        return apply_ufunc(function, "__call__", *args, **kwargs)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return apply_ufunc(owner, function.__name__, *args, **kwargs)
    return apply_with(None, function, args, kwargs)


def apply_with(own: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Stage a call with what models all of it, `own` last. Otherwise NumPy gets all of it."""
    if (result := numpy_call(function, args, kwargs)) is not NotImplemented:
        return result
    models = [*implementations_of(function), *([] if own is None else [own])]
    arguments = Arguments((), args, kwargs)  # Of a user's function or type, NumPy can say nothing.
    if models and declarations.name_of(function) and is_numeric((args, kwargs)):
        arguments = bind(function, args, kwargs)
        rehearse(function, arguments)
        models = models if has_usual_forms(arguments) else []
    result = _first_to_model(models, function, arguments)
    return call(function, *args, **kwargs) if result is NotImplemented else result


def _first_to_model(models: Iterable[Any], function: Any, arguments: Arguments) -> Any:
    results = (_modelled(model, function, arguments) for model in models)
    return next((x for x in results if x is not NotImplemented), NotImplemented)


def _overridden(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What users' code makes of a ufunc's call. That code may itself call the ufunc."""
    if (result := numpy_call(function, args, kwargs)) is not NotImplemented:
        return result
    if function not in IMPLEMENTATIONS or function in _overriding.get():
        return NotImplemented
    token = _overriding.set((*_overriding.get(), function))
    try:
        return _first_to_model(implementations_of(function), function, Arguments((), args, kwargs))
    finally:
        _overriding.reset(token)


def _modelled(own: Any, function: Callable[..., Any], arguments: Arguments) -> Any:
    out = _only(arguments.named().get("out"))
    _, args, kwargs = _with_arrays(function, arguments.without("out"))
    try:
        _signature(own).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    result = own(*args, **kwargs)
    if out is None or result is NotImplemented:
        return result
    if not _is_plain_store(function, result, out):
        return NotImplemented
    for axis, size in enumerate(() if _fills(function) else result.numeric.shape):
        if size is None:  # Storing it would repeat a size of 1.
            same = dim(result, axis) == dim(out, axis)
            emit(Check(same, "out= does not have the shape of the result", ValueError))
    return write_result(out, result)


def _only(out: Any) -> Any:
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out


def _with_arrays(function: Callable[..., Any], arguments: Arguments) -> Arguments:
    def as_array(name: str, value: Any) -> Any:
        if function in _BROADCASTING and isinstance(value, list | tuple | range):
            return creation.array(value)
        if function in _OF_ONE_ARRAY and name in arguments.names[:1]:
            return value if isinstance(value, Sym) else creation.array(value)
        return value

    return arguments.map(as_array)


def _fills(function: Callable[..., Any]) -> bool:
    """Whether it ends in a ufunc, which repeats its result to fill `out`."""
    return function.__name__ in ("clip", "outer") or getattr(function, "signature", "") is None


def _is_plain_store(function: Callable[..., Any], result: Sym, out: Any) -> bool:
    """Whether `out=` does no more than store the result. Its dtype can change the arithmetic."""
    if not isinstance(out, Sym) or not isinstance(out.type, Array):
        return False
    if function is np.dot and not (out.ndim and _is_new_c_array(out)):  # It rejects other orders.
        return False
    if result.dtype != out.dtype and function is not np.clip:
        return False
    pairs = zip(result.numeric.shape, out.numeric.shape)
    fits = all(size in (None, room) or (room is None and size != 1) for size, room in pairs)
    return (fits and result.ndim == out.ndim) or _fills(function)


def _is_new_c_array(array: Sym) -> bool:
    """Whether it is one that `np.zeros` or its like has made in C order, or a row of one."""
    match array.op:
        case Subscript(whole, entries) if not any(isinstance(x, slice) for x in entries[:1]):
            return all(map(is_whole, entries[1:])) and _is_new_c_array(whole)
        case creation.Creation() as made:
            return getattr(made, "like", None) is None
    return False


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
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if method not in ("__call__", "at"):
        own = _METHODS[method](ufunc) if method in _METHODS else None
        return apply_with(own, function, args, kwargs)
    if method == "__call__" and ufunc.signature is not None:
        return apply_with(None, ufunc, args, kwargs)
    if (result := _overridden(function, args, kwargs)) is not NotImplemented:
        return result
    arguments = bind(function, args, kwargs)
    _, args, kwargs = arguments
    if kwargs or len(args) != ufunc.nin or method == "at":
        rehearse(function, arguments)
    if method == "at":
        emit(ScatterAt(ufunc, args[0], as_index(args[1]), *map(_operand, args[2:])))
        return None
    values = [_operand(arg) for arg in args]
    if ufunc.nout > 1 and not kwargs:
        shape = broadcast(value.numeric.shape for value in values)
        return tuple(
            convert(x, Array(x.dtype, shape)) if x.ndim else x for x in call(ufunc, *values)
        )
    if ufunc.nout > 1 or not _models_options(ufunc, values, arguments):
        return call(ufunc, *values, **kwargs)
    return _call_ufunc(ufunc, values, **kwargs)


def _models_options(ufunc: np.ufunc, values: list[Sym], arguments: Arguments) -> bool:
    options = arguments.kwargs
    if not options:
        return True
    if not options.keys() <= _UFUNC_OPTIONS or not has_usual_forms(arguments):
        return False
    out, mask = _only(options.get("out")), options.get("where", True)
    if isinstance(out, tuple):
        return False
    if mask is True:
        return True
    # The op computes the elements that are masked out too, and these could make it raise.
    may_raise = ufunc is np.power and all(value.numeric.kind in "biu" for value in values)
    fits = isinstance(out, Sym) and all(value.ndim <= out.ndim for value in values)
    return fits and isinstance(mask, Sym | np.ndarray | bool) and not may_raise


def _call_ufunc(
    ufunc: np.ufunc,
    values: list[Sym],
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
    where: Any = True,
) -> Sym:
    op = UFUNC_OPS.get(ufunc)
    if op and issubclass(op, Compare) and all(map(is_weak, values)):
        op = None  # Python's operator gives a plain bool, and does not order complex numbers.
    if op is Pow:
        as_call, as_operator = ApplyUfunc(ufunc, values), Pow(*values)
        if half_power_is_root(as_call) != half_power_is_root(as_operator):
            op = None  # The two differ on -0.0 and -inf.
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
    if (out := _only(out)) is None:
        return result
    if where is True:
        return write_result(out, result, casting)
    if isinstance(out.op, creation.Creation):  # No other thread can see all of it being written.
        return write_result(out, emit(Where(where, cast(result, out.dtype), out)))
    call(np.copyto, out, result, casting, where)
    return out  # type: ignore[no-any-return]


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


def _accumulate_method(ufunc: np.ufunc) -> Any:
    def accumulate(a: Any, axis: Any = 0, dtype: Any = None) -> Any:
        if isinstance(axis, tuple) or (axis is None and np.ndim(a) != 1):
            return NotImplemented
        return reductions.scan(ufunc, a, axis, dtype)

    return accumulate


_METHODS: dict[str, Callable[[np.ufunc], Any]] = {
    "reduce": functools.cache(_reduce_method),
    "outer": functools.cache(_outer_method),
    "accumulate": functools.cache(_accumulate_method),
}


def _in_place(plain: Callable[[Any, Any], Any]) -> Callable[[Sym, Any], Sym]:
    def update(target: Sym, value: Any) -> Sym:
        result: Sym = IMPLEMENTATIONS[plain](target, value)
        return write_result(target, result) if isinstance(target.type, Array) else result

    return update


for _name in ARITHMETIC:
    implements(getattr(operator, f"__i{_name}__"))(_in_place(getattr(operator, f"__{_name}__")))


def add_n(*values: Any, out: Any = None) -> Sym:
    """The sum of two or more operands, written to `out` if that is given."""
    return emit(AddN(values)) if out is None else write_result(out, emit(AddN(values)))


def mul_n(*values: Any, out: Any = None) -> Sym:
    """The product of two or more operands, written to `out` if that is given."""
    return emit(MulN(values)) if out is None else write_result(out, emit(MulN(values)))


@implements(np.size)
def size(a: Sym, axis: Any = None) -> Any:
    sizes = [dim(a, at) for at in as_axes(axis, a.ndim)]
    return functools.reduce(operator.mul, sizes) if sizes else 1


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
