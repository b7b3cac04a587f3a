"""Drawing an op's static parameters from their constraints and annotations."""

from __future__ import annotations

import dataclasses
import enum
import types
import typing
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from graphkit.ir import AllOf, AnyOf, Array, ArrayOf, Scalar, Type, Var, scalar_type
from graphkit.ir.constraints import Bindings, Constraint
from graphkit.ir.fields import resolved_annotation
from graphkit.testing.choices import Choices
from graphkit.testing.inputs import draw_values

_PLAIN: dict[Any, Sequence[Any]] = {
    int: (1, 2, 4, 3, 2, 8, 4, 0, 5),
    float: (1.0, 0.5, 2.0, -1.0, 0.0),
    complex: (1j, 1 + 0j),
    bool: (False, True),
    str: ("a", "b"),
    type(None): (None,),
}


class UndrawableError(TypeError):
    """An annotation does not say what values there are."""


def from_pattern(choices: Choices, pattern: Any, annotation: Any, bindings: Bindings) -> Any:
    """A value that is likely to meet a constraint, given what is bound. The op will check it."""
    match pattern:
        case Var() if pattern in bindings.values:
            return bindings.build(pattern)
        case Var():
            return from_pattern(choices, pattern.constraint, annotation, bindings)
        case AnyOf():
            pattern = choices.one_of(pattern.alternatives)
            return from_pattern(choices, pattern, annotation, bindings)
        case AllOf():
            return from_pattern(choices, choices.one_of(pattern.parts), annotation, bindings)
        case ArrayOf():
            return _array_type(choices, pattern, bindings)
        case type() if issubclass(pattern, np.generic):
            dtypes = [x for x in choices.dtypes if np.issubdtype(x, pattern)]
            return scalar_type(choices.one_of(dtypes or choices.dtypes))
        case type():
            return from_annotation(choices, pattern)
        case Type() if not isinstance(pattern, Scalar | Array):
            hints = (resolved_annotation(type(pattern), x) for x in pattern._field_names)
            pairs = zip(pattern.parameters, hints)
            return type(pattern)(*(from_pattern(choices, *pair, bindings) for pair in pairs))
        case tuple():
            return tuple(from_pattern(choices, item, int, bindings) for item in pattern)
    is_open = pattern is None or isinstance(pattern, Constraint)
    return from_annotation(choices, annotation) if is_open else pattern


def _array_type(choices: Choices, pattern: ArrayOf, bindings: Bindings) -> Array:
    element = from_pattern(choices, pattern.element, Scalar, bindings)
    rank = 1 if pattern.rank is None else from_pattern(choices, pattern.rank, int, bindings)
    shape = from_pattern(choices, pattern.shape, tuple[(int,) * rank], bindings)  # type: ignore[misc]
    return Array(element.dtype, shape)


def from_annotation(choices: Choices, annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return choices.one_of(arguments)
    if origin in (typing.Union, types.UnionType):
        return from_annotation(choices, choices.one_of(arguments))
    if origin in (tuple, list, Sequence) and arguments:
        is_uniform = origin is not tuple or arguments[-1] is ...
        items = arguments[:1] * choices.one_of((1, 1, 2)) if is_uniform else arguments
        return (list if origin is list else tuple)(from_annotation(choices, x) for x in items)
    cls = origin or annotation
    if cls in _PLAIN:
        return choices.one_of(_PLAIN[cls])
    if isinstance(cls, type):
        return _instance(choices, cls)
    raise UndrawableError(annotation)


def _instance(choices: Choices, cls: type) -> Any:
    if issubclass(cls, enum.Enum):
        return choices.one_of(list(cls))
    if cls in (np.dtype, Scalar, Type):
        return choices.dtype() if cls is np.dtype else scalar_type(choices.dtype())
    if cls is Array:
        return _array_type(choices, ArrayOf(), Bindings())
    if cls is np.ndarray:
        return draw_values(choices, (choices.one_of((3, 2, 4)),), choices.dtype())
    earlier = [x for x in choices.types if type(x) is cls]
    if earlier and not choices.one_in(5):
        return choices.one_of(earlier)
    names = getattr(cls, "_fields", None)
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls) if field.init]
    if names is None:
        raise UndrawableError(cls)
    made = cls(**{x: from_annotation(choices, resolved_annotation(cls, x)) for x in names})
    choices.types += [made] if isinstance(made, Type) else []
    return made
