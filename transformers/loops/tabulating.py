"""What the lowerings of array ops share: windows on arrays, broadcasting, and nests that fill."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphkit import Array, Scalar, Sym, bool_, constant, emit, ops
from graphkit.kit import CommonSize, Precondition, Select, Stretch, half_power_is_root
from graphkit.ops import loop_over_dims
from graphkit.transformers.loops.queries import Scratch
from graphkit.transformers.loops.windows import Addressed, Size, is_static

Elements: TypeAlias = Callable[[Sequence[Size]], Any]
"""Emits what is at some indices."""


class Tables:
    """The arrays of a program that is being lowered. All symbols are new ones."""

    def __init__(self, keep_order: bool) -> None:
        self.keep_order = keep_order
        self.views: dict[Sym, Addressed] = {}

    def window(self, array: Sym) -> Addressed:
        return self.views.get(array) or Addressed.of(array)

    def new(self, dtype: Any, sizes: Sequence[Size], *models: Sym | None) -> Addressed:
        like = None
        for model in models if self.keep_order and len(sizes) > 1 else ():
            if model is not None and model.ndim == len(sizes) and 1 not in model.numeric.shape:
                like = model.op.like if isinstance(model.op, ops.Empty) else model
                break
        return Addressed.of(emit(ops.Empty(tuple(sizes), dtype, like)))

    def tabulate(
        self, sym: Sym, sizes: Sequence[Size], element: Elements, *models: Sym | None
    ) -> Sym:
        """A value of the type of `sym`, from what each of its elements is."""
        type = sym.numeric
        if isinstance(type, Scalar):
            return ops.cast(element(()), type)
        sizes = [size if static is None else static for size, static in zip(sizes, type.shape)]
        out = self.new(type.dtype, sizes, *models)
        nest(sizes, lambda *at: out.set(at, ops.cast(element(at), type.element)))
        return out.array

    def snapshot(self, array: Sym) -> Sym:
        """A copy, for an operand that the op may overwrite before it has read all of it."""
        source = self.window(array)
        copy = self.tabulate(array, source.sizes, source.get)
        copy.set(Scratch())
        return copy

    def broadcast(
        self, values: Sequence[Sym], into: Sequence[Size] | None = None
    ) -> tuple[list[Size], Elements]:
        """The sizes at which the values meet, and a function that gives their elements."""
        windows = {x: self.window(x) for x in values if isinstance(x.type, Array)}
        sizes, places = meeting([window.sizes for window in windows.values()], into)

        def element(at: Sequence[Size]) -> list[Sym]:
            loaded = {
                x: window.get(place(at)) for (x, window), place in zip(windows.items(), places)
            }
            return [loaded.get(x, x) for x in values]

        return sizes, element


def meeting(
    shapes: Sequence[Sequence[Size]], into: Sequence[Size] | None = None
) -> tuple[list[Size], list[Elements]]:
    """The sizes to which shapes broadcast, and for each shape its indices at those of the whole."""
    sizes = []
    is_empty = any(is_static(size, 0) for shape in (into or (), *shapes) for size in shape)
    for axis in range(-max(map(len, [into or (), *shapes])), 0):
        met = [x[axis] for x in shapes if len(x) >= -axis and not is_static(x[axis], 1)]
        size = into[axis] if into else met[0] if met else 1
        for other in met:
            if other is not size and not (isinstance(other, int) and is_static(size, other)):
                size = emit(CommonSize(size, other, "second" if into else "either"))
                if is_empty:  # No element will need the size, and its error must not go with it.
                    emit(Precondition(size >= 0, "a size is negative", ValueError))
        sizes.append(size)

    def place(shape: Sequence[Size], at: Sequence[Size]) -> list[Size]:
        skipped = len(sizes) - len(shape)
        return [*map(_stretched, at[skipped:], shape, sizes[skipped:])]

    return sizes, [functools.partial(place, shape) for shape in shapes]


def _stretched(i: Size, own: Size, size: Size) -> Size:
    if isinstance(own, int) and (own == 1 or isinstance(size, int)):
        return 0 if own == 1 else i
    return i if own is size else emit(Stretch(i, own, size))


def nest(
    sizes: Sequence[Size], body: Callable[..., Any], inits: Sequence[Any] = ()
) -> tuple[Sym, ...]:
    """`loop_over_dims`, with no loop for a size of 1."""
    looped = [size for size in sizes if not is_static(size, 1)]

    def padded(*values: Sym) -> Any:
        remaining = iter(values)
        return body(*[0 if is_static(size, 1) else next(remaining) for size in sizes], *remaining)

    return loop_over_dims(looped, padded, inits)


def on_elements(op: ops.Elementwise, values: Sequence[Sym]) -> Sym:
    """An elementwise op on one element of each operand."""
    if isinstance(op, ops.Where):
        type = op.infer().element  # type: ignore[union-attr]
        test, a, b = map(ops.cast, values, (bool_, type, type))
        return emit(Select(test, a, b))
    if op.__class__ is ops.Pow or (isinstance(op, ops.ApplyUfunc) and op.ufunc is np.power):
        return _power(op, *values)
    return ops.as_scalar(emit(op.with_inputs(values)))


def _power(op: ops.Elementwise, base: Sym, exponent: Sym) -> Sym:
    """One element of a power of arrays. With scalars, NumPy would take other shortcuts."""
    type = op.infer().element  # type: ignore[union-attr]
    if not half_power_is_root(op):
        return emit(ops.Pow(base, exponent))
    root = emit(ops.Sqrt(ops.cast(base, type)))
    if constant(exponent) == 0.5:
        return root
    return emit(Select(exponent == 0.5, root, emit(ops.Pow(base, exponent))))
