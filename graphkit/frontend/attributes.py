"""Reading attributes: of symbols, of objects from outside, and of known values."""

from __future__ import annotations

import collections
import functools
import inspect
import operator
import types
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.agreement import operate, same_dtype
from graphkit.frontend.environment import is_library
from graphkit.frontend.iteration import Flat, items_of
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Direct, External, Method, Partial, StandIn
from graphkit.ir import Array, Scalar, Sym, UnsupportedError, VerificationError
from graphkit.ir.implementations import IMPLEMENTATIONS, has_members, member_of
from graphkit.ir.symbol import own_member
from graphkit.ir.types import GeneratorType, RandomStateType, Text
from graphkit.ops.elementwise import is_weak, sample

_OF_NAMED_TUPLES = dir(collections.namedtuple("Empty", ()))


def get_attribute(frame: Activation, owner: Any, name: str) -> Any:
    if isinstance(owner, Sym):
        return _of_symbol(frame, owner, name)
    if isinstance(owner, Mixed):
        return _of_mixed(frame, owner, name)
    if isinstance(owner, External):
        return _of_object(frame, owner, name)
    if isinstance(owner, StandIn):
        raise UnsupportedError(f".{name} of {owner.what} cannot be compiled", "Leave it out.")
    outside = frame.context.outside
    if isinstance(owner, type | types.ModuleType) and not is_library(owner):
        return _of_object(frame, outside.fixed(owner), name)
    cls = type(owner)
    if cls is set and not hasattr(frozenset, name):
        raise UnsupportedError("a set cannot be changed", "Use a boolean array.")
    if not is_library(cls) and name not in getattr(owner, "_fields", ()):  # A named tuple or enum.
        if _is_staged(inspect.getattr_static(cls, name, None)) and not outside.has_own(owner, name):
            return bound(frame, owner, cls, name)
        if not isinstance(owner, tuple) or name not in _OF_NAMED_TUPLES:
            return _of_object(frame, outside.holder_of(owner, name), name)
    return python(getattr, owner, name)


def special_method(frame: Activation, owner: Any, name: str) -> Any:
    """The method such as `__add__` that a user's class gives `owner`, or None."""
    if (method := own_member(owner, name)) is not None:
        return Direct(method)
    cls = type(owner.value if isinstance(owner, External) else owner)
    if not isinstance(owner, External | tuple) or cls is tuple:
        return None
    return bound(frame, owner, cls, name) if _is_staged(getattr(cls, name, None)) else None


def _is_staged(member: Any) -> bool:
    """Whether a member of a class is a method or property whose source staging reads."""
    function = member.fget if isinstance(member, property) else member
    if isinstance(function, types.FunctionType):
        return not is_library(function) and function.__code__.co_filename != "<string>"
    return hasattr(function, "is_graphkit_jit")


def _of_object(frame: Activation, owner: External, name: str) -> Any:
    outside, cls = frame.context.outside, type(owner.value)
    member = inspect.getattr_static(owner.value, name, None)
    if _is_staged(member) and member is inspect.getattr_static(cls, name, None):
        if hasattr(owner.value, "__dict__") and not isinstance(member, property):
            outside.require(f"{name!r} not in {owner.variable}.__dict__")
        return bound(frame, owner, cls, name)
    try:
        value = getattr(owner.value, name)
    except AttributeError as error:
        outside.require(f"not hasattr({owner.variable}, {name!r})")
        raise VerificationError.of(error) from None
    return outside.attribute(owner, name, value)


def bound(frame: Activation, owner: Any, cls: type, name: str) -> Any:
    """The method of `cls` for `owner`, or the value of its property."""
    outside, member = frame.context.outside, getattr(cls, name)
    source, path = f"getattr({outside.constant(cls)}, {name!r})", (id(cls), name)
    if isinstance(member, property):
        return frame.call(outside.read(f"{source}.fget", path, member.fget, name), owner)
    return Partial(outside.read(source, path, member, name), (owner,), {})


def example_of(value: Any) -> Any:
    """A value of the class that `value` has at run time."""
    if isinstance(value, External):
        return value.value
    if isinstance(value, StandIn):
        raise UnsupportedError(f"the class of {value.what} cannot be compiled", "Pass a flag.")
    if not isinstance(value, Sym) or has_members(value.type):
        return value
    if isinstance(value.type, GeneratorType | RandomStateType):
        return ops.draws.example_stream(value.type)
    return "" if isinstance(value.type, Text) else sample(value.type)


def _of_symbol(frame: Activation, sym: Sym, name: str) -> Any:
    is_stream = isinstance(sym.type, GeneratorType | RandomStateType)
    if name in ("type", "op") or not (is_stream or isinstance(sym.type, Scalar | Array)):
        value = getattr(sym, name)
        return Direct(value) if inspect.isroutine(value) and member_of(sym.type, name) else value
    if not hasattr(example := example_of(sym), name):
        problem = f"{type(example).__name__!r} object has no attribute {name!r}"
        raise VerificationError.of(AttributeError(problem))
    if is_stream:
        if ops.draws.is_draw(sym.type, name):
            return Direct(functools.partial(ops.draw, sym, name))
    elif name == "flat":
        return Flat(ops.as_array(sym))
    elif name == "tolist":
        return Direct(functools.partial(_to_list, frame, sym))
    elif name in IMPLEMENTATIONS or name in ("shape", "ndim", "dtype"):
        value = getattr(sym, name)
        return Direct(value) if isinstance(value, functools.partial) else value
    elif is_weak(sym):  # Such as `n.bit_length()`.
        return getattr(frame.context.guards.specialise(sym), name)
    raise UnsupportedError(f".{name} cannot be compiled", "Use it outside the kernel.")


def _of_mixed(frame: Activation, owner: Mixed, name: str) -> Any:
    def again(owner: Any) -> Any:
        return get_attribute(frame, owner, name)

    examples = [values[0] if values else sample(kind) for kind, values in owner.kinds.items()]
    if any(inspect.isroutine(getattr(example, name, None)) for example in examples):
        return Method(owner, name)
    if name in ("real", "imag"):
        return operate(operator.attrgetter(name), same_dtype, again, owner)
    return split(again, owner)


def _to_list(frame: Activation, sym: Sym) -> Any:
    if not sym.ndim:
        return sym.item()
    frame.context.count(int(sym.shape[0]))
    return frame.context.own([_to_list(frame, row) for row in items_of(sym)])
