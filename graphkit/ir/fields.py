"""The fields that an op class declares: operands, blocks and typed parameters."""

from __future__ import annotations

import inspect
import sys
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from graphkit.ir.symbol import Sym, Value
from graphkit.ir.trees import leaves, map_tree

Read = TypeVar("Read")
Written = TypeVar("Written")
F = TypeVar("F", bound=Callable[..., Any])
REQUIRED: Any = inspect.Parameter.empty


class _Lifted(Generic[Read, Written]):
    """Tells type checkers that a field is given as a value and read back as a symbol."""

    if typing.TYPE_CHECKING:

        def __get__(self, op: object, owner: object) -> Read: ...
        def __set__(self, op: object, value: Written) -> None: ...


Operand: TypeAlias = _Lifted[Sym, Value]
OptionalOperand: TypeAlias = _Lifted[Sym | None, "Value | None"]
Operands: TypeAlias = _Lifted[tuple[Sym, ...], Sequence[Value]]
Indices: TypeAlias = tuple[int | Sym, ...]


@dataclass(frozen=True)
class Field:
    kind: Literal["operand", "optional", "variadic", "mixed", "block", "param"]
    constraint: Any = None
    default: Any = REQUIRED
    reads: bool = True
    writes: bool = False
    aliased: bool = False
    repeats: bool = True
    name: str = ""
    annotation: Any = None

    @property
    def holds_symbols(self) -> bool:
        return self.kind not in ("block", "param")

    def symbols(self, value: Any) -> Sequence[Sym]:
        """The operands in this field's value."""
        if self.kind == "mixed":
            return [leaf for leaf in leaves(value) if isinstance(leaf, Sym)]
        if self.kind == "variadic":
            return value  # type: ignore[no-any-return]
        return () if value is None or not self.holds_symbols else (value,)

    def map(self, function: Callable[[Sym], Any], value: Any) -> Any:
        """This field's value with `function` applied to its operands."""
        if self.kind == "mixed":
            return map_tree(lambda x: function(x) if isinstance(x, Sym) else x, value)
        if self.kind == "variadic":
            return tuple(map(function, value))
        return value if value is None or not self.holds_symbols else function(value)


def operand(
    constraint: Any = None,
    *,
    default: Any = REQUIRED,
    reads: bool = True,
    writes: bool = False,
    aliased: bool = False,
) -> Any:
    """One operand, or with `default=None` an optional one.

    `reads`: the op looks at its contents. `writes`: the op may change them. `aliased`: the result
    may share its memory.
    """
    kind: Any = "optional" if default is None else "operand"
    return Field(kind, constraint, default, reads, writes, aliased)


def operands(
    constraint: Any = None,
    *,
    default: Any = REQUIRED,
    reads: bool = True,
    writes: bool = False,
    aliased: bool = False,
) -> Any:
    """Any number of operands, each of which meets the constraint."""
    return Field("variadic", constraint, default, reads, writes, aliased)


def mixed(
    constraint: Any = None, *, default: Any = REQUIRED, writes: bool = False, aliased: bool = False
) -> Any:
    """Static values and symbols side by side, in nested tuples, lists, dicts and slices.

    The symbols are operands, and the rest stays part of the op, as in a tuple of `int | Sym`.
    """
    return Field("mixed", constraint, default, True, writes, aliased)


def block(*, inputs: Any = None, results: Any = None, repeats: bool = True) -> Any:
    """A block, with optional tuples of constraints. Without `repeats` it runs at most once."""
    return Field("block", (inputs, results), repeats=repeats)


def param(constraint: Any = None, *, default: Any = REQUIRED) -> Any:
    """A static parameter with a constraint, such as a `Var` that it shares with an operand."""
    return Field("param", constraint, default)


def require(description: str) -> Callable[[F], F]:
    """Mark a method as a relation: a condition on the operands, staged when the op is emitted."""

    def mark(method: F) -> F:
        method.relation = description  # type: ignore[attr-defined]
        return method

    return mark


_BARE: dict[Any, Field] = {
    "Operand": operand(),
    "Operands": operands(),
    "OptionalOperand": operand(default=None),
    "Indices": mixed(),
    "Block": block(),
}


def declared_fields(cls: type) -> dict[str, Field]:
    """The fields in the body of one class statement."""
    found = {}
    for name, annotation in inspect.get_annotations(cls).items():
        text = annotation if isinstance(annotation, str) else _annotation_name(annotation)
        if "ClassVar" in text:
            continue
        value = vars(cls).get(name, REQUIRED)
        if not isinstance(value, Field):
            bare = _BARE.get(text.rpartition(".")[2], Field("param"))
            value = bare if value is REQUIRED else replace(bare, default=value)
        if value.kind == "param" and isinstance(annotation, str):
            annotation = _resolve(annotation, cls)
        found[name] = replace(value, name=name, annotation=annotation)
    for name, value in vars(cls).items():
        if isinstance(value, Field) and name not in found:
            raise TypeError(f"{cls.__name__}.{name} needs an annotation, such as gk.Operand")
    return found


def _annotation_name(annotation: Any) -> str:
    for name in _BARE:
        if annotation == globals().get(name, REQUIRED):
            return name  # type: ignore[no-any-return]
    return getattr(annotation, "__name__", None) or str(annotation)


def _resolve(annotation: str, cls: type) -> Any:
    holder = types.SimpleNamespace(__annotations__={"field": annotation})
    module = sys.modules.get(cls.__module__)
    try:
        return typing.get_type_hints(holder, vars(module) if module else {})["field"]
    except NameError:  # A name that is local, or imported for type checkers only.
        return Any


def has_type(value: Any, annotation: Any) -> bool:
    """Whether a parameter fits its annotation, as far as that can be told at run time."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(has_type(value, argument) for argument in arguments)
    if origin is Literal:
        return value in arguments
    if origin is tuple and isinstance(value, tuple):
        if arguments[1:] == (...,):
            return all(has_type(item, arguments[0]) for item in value)
        return len(value) == len(arguments) and all(map(has_type, value, arguments))
    cls = origin or annotation
    if cls is Any or not isinstance(cls, type):
        return True
    return isinstance(value, (int, float) if cls is float else cls)
