"""Arguments for random programs: small values that floats hold exactly, in awkward layouts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit.ir import Array, DType, NDArray, Shape, Type, type_of
from graphkit.testing.choices import Choices

_SIZES = (3, 2, 4, 3, 5, 4, 1, 0)
_VALUES = {
    "b": (True, False, False, True, True),
    "u": (1, 2, 0, 3, 5, 4, 7),
    "i": (1, 2, -1, 0, 3, -3, 4, -2, 7),
    "f": (1.0, 2.0, -1.0, 0.5, 3.0, 0.0, -2.5, 4.0, -3.0, 1.5, -0.0),
    "c": (1 + 2j, -1j, 2, 0.5 - 1j, -3 + 1j, 0, 1j),
}


def draw_arguments(choices: Choices) -> tuple[tuple[Any, ...], list[Type]]:
    """Some values, and their types. Arrays share a few sizes, so that most of them broadcast."""
    n = choices.one_of(_SIZES)
    m = choices.one_of(_SIZES) if choices.one_in(3) else n
    shapes = [(n,), (n,), (n,), (m, n), (m, n), (m, n), (n, m), (m, 1), (1,), (), (2, m, n)]
    dynamic = choices.one_in(3, "dynamic_shapes")
    shape, dtype = choices.one_of(shapes), choices.dtype()
    args: list[Any] = [_array(choices, shape, dtype)]
    for _ in range(choices.below(4)):
        if choices.one_in(4):
            args.append(_scalar(choices))
        elif shape and choices.one_in(5, "overlap"):
            args += _overlapping(choices, shape, dtype)
        else:
            own = choices.one_of(shapes) if choices.one_in(2) else shape
            args.append(_array(choices, own, choices.dtype() if choices.one_in(3) else dtype))
    types = [type_of(arg) for arg in args]
    return tuple(args), [_loosened(choices, type) if dynamic else type for type in types]


def _loosened(choices: Choices, type: Type) -> Type:
    if not isinstance(type, Array):
        return type
    shape: Shape = tuple(size if choices.one_in(4) else None for size in type.shape)
    return Array(type.dtype, shape)


def draw_values(choices: Choices, shape: tuple[int, ...], dtype: DType) -> NDArray:
    """A walk through a table: it takes two choices, and neighbours differ."""
    table = np.array(_VALUES[dtype.kind], dtype)
    start, step = choices.below(len(table)), 1 + choices.below(2)
    values = table[(start + step * np.arange(math.prod(shape))) % len(table)]
    if dtype.kind == "f" and values.size and choices.one_in(2, "special_values"):
        values[choices.below(values.size)] = choices.one_of((np.nan, np.inf, np.nan, -np.inf))
    return values.reshape(shape)


def _array(choices: Choices, shape: tuple[int, ...], dtype: DType) -> NDArray:
    values = draw_values(choices, shape, dtype)
    if not shape or not choices.one_in(4, "layouts"):
        return values
    if len(shape) > 1 and choices.one_in(2):
        return np.asfortranarray(values)
    step = choices.one_of((2, -1, -2))
    strided = np.zeros((*shape[:-1], shape[-1] * abs(step)), dtype)[..., ::step]
    strided[...] = values
    return strided


def _overlapping(choices: Choices, shape: tuple[int, ...], dtype: DType) -> list[NDArray]:
    base = draw_values(choices, (shape[0] + 1, *shape[1:]), dtype)
    first = base[1:]
    return [first, choices.one_of((base[:-1], first, first[::-1]))]


def _scalar(choices: Choices) -> Any:
    if not choices.one_in(2):
        return choices.one_of((2, 0, 1, 3, -1, 7))
    value = draw_values(choices, (), choices.dtype())
    return value.item() if choices.one_in(2) else value[()]
