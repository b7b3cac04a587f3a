"""Stores through a boolean mask, as selects."""

from __future__ import annotations

from typing import Any

from graphkit import Array, Op, PlannedTransformer, Program, Scalar, Sym, constant, emit, ops
from graphkit.kit import Aliases, AssignWhere


class SelectMasked(PlannedTransformer):
    """Rewrite `x[mask] = value` as a store that fuses with the statements that make the mask.

    It takes a scalar value, and leaves arrays known to have fewer than `min_size` elements.

    x[x < 0] = 0    ->    x[...] = np.where(x < 0, 0, x)    # Where nobody else sees x.
    """

    def __init__(self, min_size: int = 0) -> None:
        self.min_size = min_size

    def plan(self, program: Program) -> bool:
        return any(self._applies(op) for _, op in program.walk())

    def transform(self, sym: Sym, op: Any) -> Any:
        if not self._applies(op):
            return None
        (mask,), array = op.index, op.array
        if not all(map(_same_size, mask.shape, array.shape)):  # A select would broadcast.
            return None
        self.hits["selected"] += 1
        value = ops.cast(op.value, array.numeric.element)
        return assign_where(array, value, mask, is_visible(self.program.aliases, sym.op.inputs[0]))

    def _applies(self, op: Op) -> bool:
        match op:
            case ops.Scatter(array, (Sym() as mask,), value) if isinstance(array.type, Array):
                size = array.type.size
                return (
                    mask.dtype == bool
                    and mask.ndim == array.ndim > 0
                    and (size is None or size >= self.min_size)
                    and isinstance(value.type, Scalar)
                    and _converts_alike(value, array)
                )
        return False


def is_visible(aliases: Aliases, array: Sym) -> bool:
    """Whether anyone else, such as another thread, may have the array while the program runs."""
    made = ops.Creation, ops.Elementwise, ops.Copy, ops.ArrayConst, ops.Reduction, ops.MatMul
    roots = aliases.roots(array)
    return not all(isinstance(root, Sym) and isinstance(root.op, made) for root in roots)


def assign_where(array: Sym, value: Sym, mask: Sym, visible: bool) -> Sym:
    """Emit a store to some elements. Where nobody can tell, it is faster to rewrite the others."""
    if visible:
        return emit(AssignWhere(array, value, mask))
    return ops.assign(array, ops.where(mask, value, array))


def _converts_alike(value: Sym, array: Sym) -> bool:
    """Whether a cast gives what storing the value would, and cannot fail."""
    if value.type is array.numeric.element or constant(value) in (0, 1):
        return value.numeric.kind != "c" or array.numeric.kind == "c"
    return array.numeric.kind == "f" and value.numeric.kind in "bif"


def _same_size(*sizes: Any) -> bool:
    traced = []
    for size in sizes:
        while isinstance(size, Sym) and (simpler := size.op.simplify()) is not None:
            size = simpler
        traced.append(size.op if isinstance(size, Sym) else size)
    return bool(traced[0] == traced[1])
