"""A group of array statements that can run one tile at a time.

The group has a *domain* of numbered axes. Each axis of each array in it carries the number of the
domain axis that it runs along, or None if it is taken whole. Cutting the domain into tiles then
cuts every array to match.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from graphkit.ir import (
    ArrayOf,
    Block,
    Flow,
    NDArray,
    Op,
    Operands,
    OptionalOperand,
    Sym,
    TupleType,
    Type,
    VerificationError,
    block,
    operand,
    operands,
)
from graphkit.ops.arguments.slicing import is_whole
from graphkit.ops.elementwise import Elementwise
from graphkit.ops.indexing import Assign, Gather, Subscript
from graphkit.ops.lanes import AssignWhere
from graphkit.ops.reductions import Reduction, Scan, Sum
from graphkit.ops.views import Transpose

Axes: TypeAlias = tuple[int | None, ...]
AnyAssign: TypeAlias = Assign | AssignWhere


class Fused(Op):
    """Run `body` on `values`. It means the same on any tiles that leave the `pinned` axes whole.

    `axes` gives the domain axes of each value. A reduction over an axis that is not pinned gives a
    partial result for each tile, and is used only as a result.
    """

    values: Operands = operands(reads=False, aliased=True)
    axes: tuple[Axes, ...]
    pinned: tuple[int, ...]
    body: Block = block(repeats=False)
    sealed = True

    def infer(self) -> Type:
        if not len(self.values) == len(self.axes) == len(self.body.inputs):
            raise VerificationError("the body takes each value, and each value has its axes")
        return TupleType(tuple(sym.type for sym in self.body.results))

    def flows(self) -> list[Flow]:
        given = [Flow(k, (), ((0, k),)) for k in range(len(self.values))]
        return given + [Flow(None, ((0, k),), (), k) for k in range(len(self.body.results))]

    def controls(self) -> list[Sym]:
        return []

    def always_runs(self) -> bool:
        return True

    def evaluate(self, values: tuple[Any, ...], body: Any) -> Any:
        return body(*values)

    def domain_axes(self) -> dict[Sym, Axes] | None:
        """The domain axes of every symbol in the body, or None if it can no longer be tiled."""
        known = dict(zip(self.body.inputs, self.axes))
        for sym, op in self.body:
            scalar = not any(x.type.mutable for x in (sym, *op.inputs)) and not op.observable
            axes = () if scalar and not op.blocks else result_axes(op, known)
            if axes is None:
                return None
            known[sym] = axes
        return known


class SumOfProducts(Sum):
    """The sum or the mean of `array * other`, where `other` broadcasts to `array`."""

    other: OptionalOperand = operand(ArrayOf(), default=None)
    averaged: bool = False

    def evaluate(self, array: NDArray, other: Any = None, out: Any = None) -> Any:  # type: ignore[override]
        reduce = np.mean if self.averaged else np.sum
        return reduce(array * other, self.axes, out=out, keepdims=self.keepdims)


def aligned_operands(op: Op) -> tuple[Sym, ...] | None:
    """The operands that broadcast against each other, for an op that works element by element."""
    if isinstance(op, Elementwise):
        return op.inputs
    if isinstance(op, AnyAssign) and op.value.ndim <= op.array.ndim:
        return op.inputs
    if isinstance(op, Gather) and op.array.ndim == len(op.index) == len(op.inputs) - 1:
        return op.inputs[1:] if all(x.numeric.kind in "iu" for x in op.inputs[1:]) else None
    return None


def is_rearrangement(op: Op) -> bool:
    """Whether `op` is a view that only adds or permutes axes."""
    return isinstance(op, Transpose) or (
        isinstance(op, Subscript) and all(entry is None or is_whole(entry) for entry in op.index)
    )


def result_axes(op: Op, known: Mapping[Sym, Axes]) -> Axes | None:
    """The result's domain axes, from the operands that have any. None if they clash."""
    aligned = aligned_operands(op)
    if aligned is not None:
        axes: list[int | None] = [None] * max(sym.ndim for sym in aligned)
        for sym in aligned:
            for position, axis in enumerate(known.get(sym, ()), len(axes) - sym.ndim):
                if axis is not None and axes[position] not in (None, axis):
                    return None
                axes[position] = axes[position] if axis is None else axis
        numbered = [axis for axis in axes if axis is not None]
        return tuple(axes) if len(set(numbered)) == len(numbered) else None
    if not isinstance(op, Reduction | Scan) and not is_rearrangement(op):
        return None
    source = known[op.inputs[0]]
    if isinstance(op, Reduction):
        return tuple(None if axis is None else source[axis] for axis in op.kept_axes)
    if isinstance(op, Transpose):
        return tuple(source[axis] for axis in op.axes)
    if isinstance(op, Subscript):
        remaining = iter(source)
        return tuple(None if entry is None else next(remaining) for entry in op.index)
    return source


def crossed_axes(op: Op, known: Mapping[Sym, Axes]) -> set[int]:
    """The domain axes along which a reduction or a scan combines elements."""
    along = op.axes if isinstance(op, Reduction) else (op.axis,) if isinstance(op, Scan) else ()
    return {axis for position in along if (axis := known[op.inputs[0]][position]) is not None}
