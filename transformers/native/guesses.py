"""What integers are likely to be, for choices that a test at run time makes safe."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphkit import Array, Sym, constant, index, ops, pybool
from graphkit.kit import INPUT, CommonSize, Extent, Position

_LARGE = 1000


class Guesses:
    """Takes each dynamic size of an input to be large, and each int input to be small.

    A value has a guess only if it can be computed on entry to the program, given that each array in
    `as_long_as` keeps the sizes of another.
    """

    def __init__(
        self, inputs: tuple[Sym, ...], as_long_as: Mapping[Sym, Sym] | None = None
    ) -> None:
        self._inputs, self._as_long_as = set(inputs), as_long_as or {}
        self._found: dict[Sym, Any] = {}

    def value(self, sym: Sym | int) -> Any:
        if not isinstance(sym, Sym):
            return sym
        if sym not in self._found:
            self._found[sym] = self._computed(sym) if sym.type in (index, pybool) else None
        return self._found[sym]

    def size(self, array: Sym, axis: int) -> int | None:
        static, op = array.numeric.shape[axis], array.op
        if static is not None or array in self._inputs:
            return _LARGE if static is None else static
        if isinstance(op, ops.Empty):
            return self.value(op.shape[axis])  # type: ignore[no-any-return]
        other = self._as_long_as.get(array)
        return (
            None if other is None or not isinstance(other.type, Array) else self.size(other, axis)
        )

    def _computed(self, sym: Sym) -> Any:
        op = sym.op
        if op is INPUT:
            return 2 if sym in self._inputs else None
        if isinstance(op, ops.Dim):
            return self.size(op.array, op.axis)
        if constant(sym) is not None or isinstance(op, ops.Project | Position) or op.blocks:
            return constant(sym)
        values = [*map(self.value, op.inputs)]
        if None in values:
            return None
        if isinstance(op, CommonSize | Extent):
            return values[op.axis if isinstance(op, Extent) else 0]
        return None if op.may_fail() else op.evaluate(*op.arguments(self.value))
