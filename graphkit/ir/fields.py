"""The fields that an op class declares: operands, blocks and typed parameters."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from graphkit.ir.hints import annotations_of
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
    accepts: Callable[[Any], bool] | None = None
    """Whether a parameter or a mixed value fits the annotation."""

    @property
    def described(self) -> str:
        """The annotation, without the names of modules."""
        text = self.annotation.__name__ if type(self.annotation) is type else str(self.annotation)
        return re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)", "", text)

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
    for name, annotation in annotations_of(cls).items():
        text = annotation if isinstance(annotation, str) else _annotation_name(annotation)
        if "ClassVar" in text:
            continue
        value = vars(cls).get(name, REQUIRED)
        if not isinstance(value, Field):
            bare = _BARE.get(text.rpartition(".")[2], Field("param"))
            value = bare if value is REQUIRED else replace(bare, default=value)
        if value.kind in ("param", "mixed"):
            annotation = _resolve(annotation, cls) if isinstance(annotation, str) else annotation
            value = replace(value, accepts=acceptor(annotation))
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


def resolved_annotation(cls: type, name: str) -> Any:
    """The annotation of a field of a class or of one of its bases, or `Any`."""
    for base in (x for x in cls.__mro__ if name in annotations_of(x)):
        found = annotations_of(base)[name]
        found = getattr(found, "__forward_arg__", found)
        return _resolve(found, base) if isinstance(found, str) else found
    return Any


def _resolve(annotation: str, cls: type) -> Any:
    holder = types.SimpleNamespace(__annotations__={"field": annotation})
    module = sys.modules.get(cls.__module__)
    try:
        return typing.get_type_hints(holder, vars(module) if module else {})["field"]
    except (NameError, AttributeError):  # A name that is local, or for type checkers only.
        return Any


def acceptor(annotation: Any) -> Callable[[Any], bool]:
    """A test of whether a value fits an annotation, as far as that can be told at run time."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return lambda value: any(type(x) is type(value) and x == value for x in arguments)
    cls = origin or annotation
    if origin in (typing.Union, types.UnionType):
        options = [acceptor(argument) for argument in arguments]
        return lambda value: any(accepts(value) for accepts in options)
    if cls is Any or not isinstance(cls, type) or getattr(cls, "_is_protocol", False):
        return lambda value: True
    if origin is type and arguments and type(arguments[0]) is type:
        return lambda value: isinstance(value, type) and issubclass(value, arguments[0])
    if origin is tuple and arguments and arguments[1:] != (...,):
        items = [acceptor(argument) for argument in arguments]
        return lambda value: (
            isinstance(value, tuple)
            and len(value) == len(items)
            and all(accepts(item) for accepts, item in zip(items, value))
        )
    if origin in (tuple, list, set, frozenset, Sequence) and arguments and arguments[0] is not Any:
        each = acceptor(arguments[0])
        return lambda value: isinstance(value, origin) and all(map(each, value))
    wider = {float: (int, float), complex: (int, float, complex)}.get(cls, cls)
    return lambda value: isinstance(value, wider)


_GATHER = {
    "operand": "{name}",
    "optional": "*(() if {name} is None else ({name},))",
    "variadic": "*{name}",
    "mixed": "*_fields[{position}].symbols({name})",
}


def initializer(owner: str, fields: tuple[Field, ...]) -> Any:
    """Generate `__init__`, as dataclasses do: building ops is on every hot path."""
    parameters, lines, inputs, blocks = ["self"], [], [], []
    for position, field in enumerate(fields):
        name = field.name
        if field.default is REQUIRED and "=" in parameters[-1]:
            raise TypeError(f"{owner}.{name} needs a default, as the field before it has one")
        default = "" if field.default is REQUIRED else f"=_fields[{position}].default"
        parameters.append(name + default)
        if field.kind == "variadic":
            lines.append(f"{name} = (*{name},)")
        lines.append(f"_set(self, {name!r}, {name})")
        if field.holds_symbols:
            inputs.append(_GATHER[field.kind].format(name=name, position=position))
        elif field.kind == "block":
            blocks.append(name)
    for name, items in ("inputs", inputs), ("blocks", blocks):
        if items:
            lines.append(f"_set(self, {name!r}, ({', '.join(items)},))")
    namespace: dict[str, Any] = {"_fields": fields, "_set": object.__setattr__}
    exec(_compiled(f"def __init__({', '.join(parameters)}): {'; '.join(lines)}"), namespace)
    namespace["__init__"].__qualname__ = owner
    return namespace["__init__"]


@functools.cache
def _compiled(source: str) -> Any:
    return compile(source, "<op>", "exec")
