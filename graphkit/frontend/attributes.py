"""Reading attributes: of symbols, of objects from outside, and of known values."""

from __future__ import annotations

import collections
import collections.abc
import dataclasses
import functools
import inspect
import itertools
import operator
import types
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import Activation, python
from graphkit.frontend.agreement import operate, same_dtype
from graphkit.frontend.decisions import remedied_by
from graphkit.frontend.dynamic.item_types import Contents
from graphkit.frontend.dynamic.method_table import method_of
from graphkit.frontend.dynamic.packing import Container, family_here, made, new_list
from graphkit.frontend.iteration import Flat, is_long, items_of, steps_of
from graphkit.frontend.joins import UNBOUND, Maybe, Structure, text_type
from graphkit.frontend.libraries import is_library
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate, Direct, External, Method, Partial, StandIn
from graphkit.ir import Array, Scalar, Sym, UnsupportedError, VerificationError, emit
from graphkit.ir.core import Check
from graphkit.ir.implementations import IMPLEMENTATIONS, has_members, member_of
from graphkit.ir.symbol import own_member
from graphkit.ir.types import GeneratorType, RandomStateType, Text
from graphkit.ops.containers import Bytes, Routine
from graphkit.ops.containers.container_types import class_of
from graphkit.ops.elementwise import is_weak, sample

_OF_NAMED_TUPLES = dir(collections.namedtuple("Empty", ()))


def get_attribute(frame: Activation, owner: Any, name: str) -> Any:
    if isinstance(owner, Sym):
        return _of_symbol(frame, owner, name)
    if isinstance(owner, Mixed):
        return _of_mixed(frame, owner, name)
    if isinstance(owner, External):
        return _of_object(frame, owner, name)
    if isinstance(owner, Aggregate):
        return owner.member(name)
    if isinstance(owner, StandIn):
        raise UnsupportedError(f".{name} of {owner.what} cannot be compiled", "Leave it out.")
    outside = frame.context.outside
    if isinstance(owner, type | types.ModuleType) and not is_library(owner):
        return _of_object(frame, outside.fixed(owner), name)
    cls = type(owner)
    if cls is set and not hasattr(frozenset, name) and hasattr(set, name):
        hint = "At run time it can hold numbers, strings and tuples of them."
        frame.context.decisions.require_late(
            frame.context.sites(owner), "this set cannot be changed", hint
        )
    if not is_library(cls) and name not in getattr(owner, "_fields", ()):  # A named tuple or enum.
        if is_staged(inspect.getattr_static(cls, name, None)) and not outside.has_own(owner, name):
            return bound(frame, owner, cls, name)
        if not isinstance(owner, tuple) or name not in _OF_NAMED_TUPLES:
            return _of_object(frame, outside.holder_of(owner, name), name)
    return python(getattr, owner, name)


def special_method(frame: Activation, owner: Any, name: str) -> Any:
    """The method such as `__add__` that a user's class gives `owner`, or None."""
    if (method := own_member(owner, name)) is not None:
        return Direct(method)
    if isinstance(owner, Aggregate):
        return owner.special(name)
    if isinstance(owner, Sym) and text_type(owner):
        return method_of(owner, class_of(owner.type), name)
    cls = type(owner.value if isinstance(owner, External) else owner)
    if not isinstance(owner, External | tuple) or cls is tuple:
        return None
    return bound(frame, owner, cls, name) if is_staged(getattr(cls, name, None)) else None


def is_staged(member: Any) -> bool:
    """Whether a member of a class is a method or property whose source staging reads."""
    function = member.fget if isinstance(member, property) else member
    if isinstance(function, types.FunctionType):
        return not is_library(function) and function.__code__.co_filename != "<string>"
    return hasattr(function, "is_graphkit_jit") or hasattr(function, "is_graphkit_function")


def _of_object(frame: Activation, owner: External, name: str) -> Any:
    outside, cls = frame.context.outside, type(owner.value)
    if name in (assigned := frame.context.write_backs.attributes_of(owner.value)):
        if isinstance(value := assigned[name], Maybe):
            emit(Check(value.bound, f"the object has no attribute {name!r}", AttributeError))
        return value.value if isinstance(value, Maybe) else value
    member = inspect.getattr_static(owner.value, name, None)
    if is_staged(member) and member is inspect.getattr_static(cls, name, None):
        if hasattr(owner.value, "__dict__") and not isinstance(member, property):
            outside.require(f"{name!r} not in {owner.variable}.__dict__")
        return bound(frame, owner, cls, name)
    try:
        value = getattr(owner.value, name)
    except AttributeError as error:
        outside.require(f"not hasattr({owner.variable}, {name!r})")
        raise VerificationError.of(error) from None
    return outside.attribute(owner, name, value)


def assign_outside(frame: Activation, owner: External, name: str, value: Any) -> None:
    """`owner.name = value`, for an object that the caller has."""
    cls, write_backs = type(owner.value), frame.context.write_backs
    if getattr(getattr(cls, "__dataclass_params__", None), "frozen", False):
        raise VerificationError.of(
            dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        )
    is_plain = inspect.getattr_static(cls, "__setattr__") is object.__setattr__ and not is_library(
        cls
    )
    if not is_plain and cls is not types.SimpleNamespace:
        problem = f"an attribute of {owner.what} cannot be assigned to"
        raise UnsupportedError(
            problem, "Return the value, or keep it in an object of a plain class."
        )
    if name in write_backs.attributes_of(owner.value) or not hasattr(owner.value, name):
        old = UNBOUND
    else:
        old = _of_object(frame, owner, name)
    if not hasattr(owner.value, name):
        frame.context.outside.require(f"not hasattr({owner.variable}, {name!r})")
    write_backs.assign(owner, name, old, value)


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
    if isinstance(value, Aggregate):
        return _blank(value.cls)
    if isinstance(value, StandIn):
        raise UnsupportedError(f"the class of {value.what} cannot be compiled", "Pass a flag.")
    if not isinstance(value, Sym) or has_members(value.type):
        return value
    if isinstance(value.type, GeneratorType | RandomStateType):
        return ops.draws.example_stream(value.type)
    return value.type.blank() if isinstance(value.type, Text | Bytes) else sample(value.type)


def _blank(cls: Any) -> Any:
    return cls({}) if issubclass(cls, collections.abc.MappingView) else cls.__new__(cls)


def _of_symbol(frame: Activation, sym: Sym, name: str) -> Any:
    if text_type(sym):
        if (method := method_of(sym, class_of(sym.type), name)) is None:
            python(getattr, example_of(sym), name)
            raise UnsupportedError(
                f".{name} cannot be compiled for a string that is not known",
                "Call it outside the kernel.",
            )
        return method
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

    def example(kind: Any, constants: Any) -> Any:
        if isinstance(kind, Structure | Text | Bytes):
            return kind.cls if isinstance(kind, Structure) else class_of(kind)
        return constants[0] if constants else sample(kind)

    examples = itertools.starmap(example, owner.kinds.items())
    if any(inspect.isroutine(getattr(x, name, None)) for x in examples):
        return Method(owner, name)
    if name in ("real", "imag"):
        return operate(operator.attrgetter(name), same_dtype, again, owner)
    return split(again, owner)


def _to_list(frame: Activation, sym: Sym) -> Any:
    if not sym.ndim:
        return sym.item()
    decided = frame.context.decisions
    if decided.is_late():
        return _listed(frame, sym)
    if is_long(sym.size):
        decided.postpone(decided.site())
    with remedied_by([decided.site()]):
        frame.context.count(int(sym.shape[0]))
    return frame.context.own([_to_list(frame, row) for row in items_of(sym)])


def _listed(frame: Activation, array: Sym) -> Container:
    """`tolist`, at run time. Each axis has a family of its own."""
    nodes = frame.context.decisions.nodes
    nodes.append(array.ndim)
    try:
        if array.ndim == 1:
            numbers = emit(Routine("tolist", [array]))
            return new_list(numbers, Contents.of_type(numbers.type.item))  # type: ignore[attr-defined]
        rows = steps_of(array).mapped(lambda row: _listed(frame, row))
        return frame.call(made(family_here(list), []).special("__iadd__"), rows)  # type: ignore[no-any-return]
    finally:
        nodes.pop()
