"""What the forms share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit.ir import Sym, VerificationError, emit, loop_form
from graphkit.ir.core import Check
from graphkit.ir.trees import leaves
from graphkit.ops.arguments.static import as_axes, as_axis
from graphkit.ops.creation import array
from graphkit.ops.loop_level import CommonSize, Get, Stretch


def only_if(holds: Any) -> None:
    """Leave the call to NumPy unless something that is known while staging holds."""
    if not holds:
        raise NoForm


class NoForm(VerificationError, NotImplementedError):
    """A `NotImplementedError` that staging takes for one that the form itself has raised."""

    def __init__(self) -> None:
        super().__init__("there is no form for such arguments", NotImplementedError())


def require(holds: Any, message: str, error: type[Exception] = ValueError) -> None:
    """NumPy's own check of its arguments. If it is certain to fail, NumPy may as well raise."""
    if isinstance(holds, Sym):
        emit(Check(holds, message, error))
    else:
        only_if(holds)


def element(array: Sym, at: Sequence[Any]) -> Any:
    """`array[at]`, for indices that the form has kept in range."""
    return emit(Get(array, tuple(at)))


def replacing(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def common_size(a: Any, b: Any) -> Any:
    """The size at which two axes broadcast."""
    if isinstance(a, int) and isinstance(b, int):
        only_if(a == b or 1 in (a, b))
    if a is b or (isinstance(b, int) and (b == 1 or (isinstance(a, int) and a == b))):
        return a
    return b if isinstance(a, int) and a == 1 else emit(CommonSize(a, b))


def common_shape(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(functools.reduce(common_size, sizes) for sizes in columns)[::-1]


def stretched(i: Any, size: Any, common: Any) -> Any:
    """Where an axis is read when it is broadcast."""
    if isinstance(size, int):
        return 0 if size == 1 else i
    return i if size is common else emit(Stretch(i, size, common))


def is_integer(value: Any) -> bool:
    """Whether it is one signed integer."""
    if isinstance(value, Sym):
        return not value.type.mutable and value.numeric.kind == "i"
    return isinstance(value, int | np.signedinteger)


def is_scalar(value: Any) -> bool:
    return not value.type.mutable if isinstance(value, Sym) else np.isscalar(value)


@loop_form
def rows_of(a: Any, axis: Any) -> Any:
    """An array and the axis to work along. With no axis, its elements in a row."""
    only_if(a.ndim and (axis is None or is_integer(axis)))
    if axis is None:
        return a if a.ndim == 1 else a.ravel(), 0
    return a, as_axis(axis, a.ndim)


# ---- Lanes ----


def lifted(value: Any, lanes: int) -> Any:
    """An operand as one array with the axes of the lanes, though it be a list or a constant."""
    if isinstance(value, Sym):
        return value
    if any(isinstance(leaf, Sym) for leaf in leaves(value)):
        return np.stack(side_by_side(value, lanes), lanes)
    return array(value)[(None,) * lanes]


def shared(value: Any, lanes: int) -> Any:
    """An operand as the iterations see it, if it is the same for all of them."""
    if isinstance(value, list | tuple):
        return type(value)(shared(item, lanes) for item in value)
    if not isinstance(value, Sym):
        return value
    if any(size != 1 for size in value.numeric.shape[:lanes]):
        raise NotImplementedError
    return value[(0,) * lanes]


def side_by_side(values: Sequence[Any], lanes: int) -> list[Any]:
    """Operands with equal sizes along the lanes."""
    arrays = [lifted(value, lanes) for value in values]
    sizes = common_shape(*(x.shape[:lanes] for x in arrays))
    return [np.broadcast_to(x, (*sizes, *x.shape[lanes:])) for x in arrays]


def flattened(array: Any, lanes: int) -> Any:
    """With one axis beside those of the lanes."""
    if array.ndim == lanes + 1:
        return array
    return array.reshape((*array.shape[:lanes], np.size(array, tuple(range(lanes, array.ndim)))))


def own_axes(array: Any, axis: Any, lanes: int) -> tuple[int, ...]:
    """Where the axes that an iteration means are, behind those of the lanes."""
    return tuple(lanes + at for at in as_axes(axis, array.ndim - lanes))


def reducing(function: Callable[..., Any]) -> Callable[..., Any]:
    """The lane form of a function that takes any number of axes."""

    def form(lanes: int, a: Any, axis: Any = None, *, keepdims: Any = False, **rest: Any) -> Any:
        if rest.keys() - {"ddof"}:
            raise NotImplementedError
        a = lifted(a, lanes)
        options = {name: shared(value, lanes) for name, value in rest.items()}
        return function(a, axis=own_axes(a, axis, lanes), keepdims=keepdims, **options)

    return form


def along_one_axis(function: Callable[..., Any], default: int | None, count: int = 0) -> Any:
    """The lane form of `function(a, *settings, axis)`, which with no axis flattens its array."""

    def form(lanes: int, a: Any, *args: Any, axis: Any = default, **options: Any) -> Any:
        if len(args) > count + 1 or options.keys() - {"kind", "stable"}:
            raise NotImplementedError
        a = lifted(a, lanes)
        settings, (axis,) = args[:count], args[count:] or (axis,)
        if axis is None:
            a, axis = flattened(a, lanes), 0
        at = lanes + as_axis(axis, a.ndim - lanes)
        return function(a, *shared(settings, lanes), axis=at, **options)

    return form
