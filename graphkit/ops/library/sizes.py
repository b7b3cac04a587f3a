"""What shape rules compute with: a size is an int, or a formula that can be staged on demand."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphkit.ir import Scalar, Sym, dim, index
from graphkit.ir.trees import leaves
from graphkit.ops.arguments.static import as_axes, as_axis
from graphkit.ops.casts import cast
from graphkit.ops.scalars import scalar_max, scalar_min


class Undecided(Exception):
    """A rule would have to know more than the types of the arguments."""


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Formula], ...]:
    """An operator's plain and reflected methods."""
    return (lambda a, b: Formula(function, a, b)), (lambda b, a: Formula(function, a, b))


class Formula:
    """A dynamic size: `function(*operands)`. It has arithmetic, and cannot be compared."""

    def __init__(self, function: Callable[..., Any] | None, *operands: Any) -> None:
        self.function, self.operands = function, operands

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)

    def __bool__(self) -> bool:
        raise Undecided

    def __eq__(self, other: object) -> bool:
        raise Undecided

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for formulas that are written alike."""
        parts = (x.key if isinstance(x, Formula) else x for x in self.operands)
        return self.function, *(("symbol", id(x)) if isinstance(x, Sym) else x for x in parts)

    @property
    def is_known(self) -> bool:
        inner = (x.is_known for x in self.operands if isinstance(x, Formula))
        return self.function is not None and all(inner)

    def stage(self) -> Any:
        """Emit what computes a known formula."""
        assert self.function is not None
        values = [x.stage() if isinstance(x, Formula) else x for x in self.operands]
        return self.function(*values)


UNKNOWN = Formula(None)
"""A size that only running the function can tell, as can any formula that holds it."""

Size: TypeAlias = Any  # An int or a `Formula`, which mix in arithmetic.
Sizes: TypeAlias = tuple[Size, ...]
Shapes: TypeAlias = "Sizes | list[Shapes]"


def shape(value: Any) -> Sizes:
    """The shape of the array that NumPy would make of an argument."""
    if isinstance(value, Sym):
        static = enumerate(value.numeric.shape)
        return tuple(Formula(dim, value, axis) if n is None else n for axis, n in static)
    if isinstance(value, np.ndarray):
        return value.shape  # type: ignore[no-any-return]
    if isinstance(value, list | tuple):
        return (len(value), *agreed_shape(map(shape, value))) if value else (0,)
    if not isinstance(value, int | float | complex | np.number | np.bool_):
        raise Undecided
    return ()


def size(value: Any) -> Size:
    """An integer argument."""
    if not isinstance(value, Sym):
        return operator.index(value)
    if not isinstance(value.type, Scalar) or value.type.kind not in "iu":
        raise Undecided
    return Formula(cast, value, index)


def sizes(value: Any) -> Sizes:
    """An argument that is one integer, or a sequence of them."""
    return tuple(map(size, value if isinstance(value, list | tuple) else [value]))


def are_positions(positions: Any) -> bool:
    """Whether an argument holds integers, and so is not a mask."""
    return all(np.result_type(getattr(x, "dtype", type(x))).kind in "iu" for x in leaves(positions))


def items(arrays: Any) -> list[Sizes]:
    """The shapes in a sequence of arrays, which may be the rows of one."""
    if isinstance(arrays, list | tuple):
        return [shape(array) for array in arrays]
    length, *row = shape(arrays)
    return [tuple(row)] * operator.index(length)


def count(of: Sequence[Size]) -> Size:
    """The number of elements in a shape."""
    return functools.reduce(operator.mul, of) if of else 1


def total(values: Iterable[Size]) -> Size:
    return functools.reduce(operator.add, values)


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if is_static(a, b) else Formula(scalar_max, a, b)


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if is_static(a, b) else Formula(scalar_min, a, b)


def is_static(*values: Size) -> bool:
    return not any(isinstance(value, Formula) for value in values)


def agreed(values: Sequence[Size]) -> Size:
    """One of some sizes that the function requires to be equal, and a static one if possible."""
    return next(filter(is_static, values), values[0])


def agreed_shape(shapes: Iterable[Sizes]) -> Sizes:
    return tuple(map(agreed, zip(*shapes, strict=True)))


def broadcast(*shapes: Sizes) -> Sizes:
    """The shape at which some arrays meet."""

    def meet(values: Sequence[Size]) -> Size:
        static = max((n for n in values if is_static(n) and n != 1), default=None)
        dynamic = {n.key: n for n in values if not is_static(n)}
        if static is not None or not dynamic:
            return 1 if static is None else static
        return dynamic.popitem()[1] if len(dynamic) == 1 else UNKNOWN

    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(map(meet, columns))[::-1]


def padded(of: Sizes, rank: int) -> Sizes:
    """With leading axes of size 1, up to a rank."""
    return (1,) * (rank - len(of)) + of


def along(array: Any, axis: Any) -> tuple[Sizes, int]:
    """An argument's shape and an axis of it. With no axis, the array is flattened first."""
    found = shape(array)
    return ((count(found),), 0) if axis is None else (found, as_axis(axis, len(found)))


def replaced(of: Sizes, axis: int, *new: Size) -> Sizes:
    """With other axes, or none, in the place of one."""
    axis = as_axis(axis, len(of))
    return (*of[:axis], *new, *of[axis + 1 :])


def reduced(of: Sizes, axis: Any, keepdims: Any = False) -> Sizes:
    """Without some axes, or with None all of them."""
    gone = as_axes(axis, len(of))
    if keepdims:
        return tuple(1 if at in gone else n for at, n in enumerate(of))
    return tuple(n for at, n in enumerate(of) if at not in gone)
