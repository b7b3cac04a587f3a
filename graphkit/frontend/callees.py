"""Calls of what staging does not read: who takes a built-in, a method, NumPy or graphkit itself."""

from __future__ import annotations

import functools
import types
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.frontend import elementwise_calls, intrinsics, strings
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic.built_ins import sorted_now
from graphkit.frontend.dynamic.packing import from_primitive
from graphkit.frontend.dynamic.sequences import as_container
from graphkit.frontend.iteration import Flat, Steps, as_sequence, items_of, view_of
from graphkit.frontend.joins import as_text
from graphkit.frontend.mixed import promoted
from graphkit.frontend.standins import (
    Aggregate,
    External,
    Partial,
    StandIn,
    Thrown,
    has_symbols,
    is_plain,
)
from graphkit.ir import Op, Sym, Type, UnsupportedError, VerificationError, scalar_type
from graphkit.ir.behaviour import BUILT_INS
from graphkit.ir.implementations import IMPLEMENTATIONS, is_member
from graphkit.ir.symbol import own_member
from graphkit.ir.trees import map_tree
from graphkit.ops import draws
from graphkit.ops.arguments.signatures import Arguments, rehearse
from graphkit.ops.dispatch.general_calls import precomputed
from graphkit.ops.library import declarations
from graphkit.ops.outside import OpaqueFunction

# With known arguments these have no effect but their result, so they run while staging.
_PURE = {abs, bin, bool, callable, chr, complex, divmod, float, format, hex, int, issubclass, max}
_PURE |= {
    bytes,
    min,
    ord,
    pow,
    repr,
    round,
    str,
    frozenset,
    np.dtype,
    np.finfo,
    np.iinfo,
    np.can_cast,
}
_PURE |= {np.issubdtype, np.result_type, np.promote_types, np.broadcast_shapes, np.isscalar}
# These have ops that say more than a constant would.
_CREATORS = {np.empty, np.zeros, np.ones, np.full, np.arange, np.broadcast_to}
_CREATORS |= {np.empty_like, np.zeros_like, np.ones_like, np.full_like}
_ASKING: dict[Any, str] = {**BUILT_INS, int: "__int__", float: "__float__"}
_READERS = {"copy", "count", "index", "get", "keys", "values", "items", "__len__", "__getitem__"}
_READING = {"count", "find", "rfind", "split", "splitlines", "encode", "decode"}
_KEYED = {"get", "pop", "setdefault", "__getitem__"}


def call(frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not callable(function):
        kind = type(function).__name__
        raise VerificationError.of(TypeError(f"{kind!r} object is not callable"))
    module = getattr(function, "__module__", None) or ""
    owner = getattr(function, "__self__", None)
    known = is_plain((args, kwargs))
    if isinstance(owner, list | dict | tuple | set | frozenset):
        with remedied_by(frame.context.sites(owner)):
            return _container_method(frame, function, args, kwargs)
    if isinstance(owner, str | bytes) and function.__name__ != "format":
        text = as_sequence(owner) if function.__name__ in _READING else owner
        if function.__name__ == "join" and args and isinstance(args[0], Steps):
            args = (frame.call(list, args[0]),)
        if isinstance(text, Sym) or has_symbols(args):
            return frame.call(
                frame.call(getattr, as_text(text), function.__name__), *args, **kwargs
            )
        known = is_plain((args, kwargs))
    if isinstance(owner, str | bytes | np.generic | int | float):
        if known:
            return frame.context.own(python(function, *args, **kwargs))
        if isinstance(owner, str) and function.__name__ == "format":
            return strings.format_method(frame, owner, args, kwargs)
    if isinstance(function, type):
        if (module.partition(".")[0], function.__name__) == ("numba", "prange"):
            return frame.call(range, *args, **kwargs)
        if function is np.ndarray:
            return directly(frame, _ndarray, args, kwargs)
        if function is np.vectorize:
            return elementwise_calls.vectorize(frame, *args, **kwargs)
        if issubclass(function, np.generic):
            convert = functools.partial(intrinsics.convert, scalar_type(np.dtype(function)), frame)
            if known:
                return python(function, *args, **kwargs)
            if not any(isinstance(arg, Aggregate) for arg in args):
                rehearse(function, Arguments((), args, kwargs))
            return convert(*args, **kwargs)
        if function is bytes and not known:
            raise UnsupportedError("bytes cannot be made at run time", "Return an array of uint8.")
        if issubclass(function, BaseException) and not kwargs:
            return Thrown(function, frame.concrete(args))
        if _is_named_tuple(function):
            return python(lambda: function(*args, **kwargs))
    if known and (function in _PURE or module in ("math", "cmath")):
        return python(function, *args, **kwargs)
    if args and (method := own_member(args[0], _ASKING.get(function, ""))) is not None:
        return directly(frame, method, args[1:], kwargs)
    if function in intrinsics.STAGED:
        return intrinsics.STAGED[function](frame, *args, **kwargs)
    if module.startswith("numpy.random") and (emits := _of_np_random(frame, function)):
        return directly(frame, emits, args, kwargs)
    if _is_graphkit(function, module):
        return directly(frame, function, args, kwargs)
    is_ufunc = isinstance(function, np.ufunc) or isinstance(owner, np.ufunc)
    if is_ufunc or declarations.name_of(function) or _has_op(function, module):
        if known and function not in _CREATORS:
            return frame.context.own(python(precomputed, function, *args, **kwargs))
        return directly(frame, functools.partial(ops.apply, function), args, kwargs)
    raise _refusal(function, module, owner)


def _of_np_random(frame: Activation, function: Any) -> Any:
    """What emits a call of a function of `np.random`, or of a method of a stream from outside."""
    if function is np.random.default_rng:
        return draws.make_generator
    if function is np.random.RandomState:
        return draws.make_random_state
    aliases: dict[Any, str] = {np.random.ranf: "random", np.random.sample: "random"}
    method = "seed" if function is np.random.seed else aliases.get(function)
    if method is None:
        stream, method = getattr(function, "__self__", None), function.__name__
    else:
        stream = np.random.mtrand._rand
    if not isinstance(stream, np.random.Generator | np.random.RandomState):
        return None
    outside = frame.context.outside
    sym = outside.read(outside.constant(stream), (id(stream),), stream, "random")
    return functools.partial(draws.draw, sym, method) if draws.is_draw(sym.type, method) else None


def _ndarray(shape: Any, dtype: Any = float, *rest: Any, order: Any = None, **more: Any) -> Any:
    if rest or more:
        raise UnsupportedError(
            "np.ndarray cannot be compiled on a buffer", "Use a view or a slice."
        )
    return ops.empty(shape, dtype, order or "C")


def _is_named_tuple(cls: type) -> bool:
    """Whether it is one, with no constructor of its own that staging would have to read."""
    makers = (vars(base) for base in cls.__mro__ if {"__new__", "__init__"} & vars(base).keys())
    return "_make" in next(makers)


def _has_op(function: Any, module: str) -> bool:
    is_known = function in IMPLEMENTATIONS or is_member(function)
    return is_known and module not in ("_operator", "builtins")


def _refusal(function: Any, module: str, owner: Any) -> UnsupportedError:
    name = getattr(function, "__name__", type(function).__name__)
    hint = "Call it outside the kernel, or wrap it with gk.opaque."
    if module == "random" or type(owner).__name__ == "Random":
        hint = "Draw from np.random, or from a np.random.Generator."
    elif function in (frozenset, bytearray):
        hint = f"Use a {'set' if function is frozenset else 'list of ints, or an array'}."
    elif function in (np.datetime64, np.timedelta64) or module == "datetime":
        hint = "Work with times as integers."
    elif hasattr(function, "cache_info"):
        hint = "Keep what it has worked out in a dict, or wrap it with gk.opaque."
    elif module in ("itertools", "copy"):
        hint = "Write it as a loop or a comprehension."
    elif isinstance(function, type):
        hint = "Make the object outside and pass it in, or use a plain class or a dataclass."
    return UnsupportedError(f"a call of {name} cannot be compiled", hint)


def _is_graphkit(function: Any, module: str) -> bool:
    if isinstance(function, type) and issubclass(function, Op | Type):
        return True
    return module.startswith("graphkit.") or hasattr(function, "is_graphkit_primitive")


def directly(
    frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a function that emits ops. Any function that it is given stages its body when called."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Flat):
            return leaf.array.flatten()
        if isinstance(leaf, Steps):
            return leaf.as_argument()
        if _is_function(leaf) and not isinstance(function, OpaqueFunction):
            return lambda *args, **kwargs: promoted(frame.call(leaf, *args, **kwargs))
        return frame.concrete(leaf)

    args, kwargs = map_tree(plain, (args, kwargs))
    if isinstance(function, OpaqueFunction):  # It may look at what has been assigned to.
        frame.context.write_backs.flush(frame.concrete)
    return from_primitive(frame.context.own(function(*args, **kwargs)))


def _is_function(value: Any) -> bool:
    if isinstance(value, External):
        return isinstance(value.value, types.FunctionType)
    return isinstance(value, Partial) or (isinstance(value, StandIn) and callable(value))


def _container_method(frame: Activation, method: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, set | frozenset):
        if is_plain((args, kwargs)):
            return frame.context.own(python(method, *args, **kwargs))
        return frame.call(as_container(set(owner)).member(name), *args, **kwargs)
    if name in ("count", "index") and has_symbols((owner, args)) and frame.context.decisions.eager:
        frame.context.decisions.is_used = True
        return frame.call(as_container(list(owner)).member(name), *args)
    if not isinstance(owner, tuple) and name not in _READERS:
        frame.context.require_own(owner)
    if isinstance(owner, dict) and name in _KEYED and args:
        args = (frame.known(args[0]), *args[1:])
    if name in ("extend", "update"):
        args = [items_of(x) if isinstance(x, Steps | Aggregate) else x for x in args]
    if name == "sort":
        owner[:] = sorted_now(frame, owner, **kwargs)
        return None
    if name in ("values", "items"):
        return view_of(owner, with_keys=name == "items")
    result = python(lambda: method(*args, **kwargs))
    return frame.context.own(result) if name in ("copy", "_asdict") else result
