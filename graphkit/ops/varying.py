"""A value whose type is known only at run time, to be returned, printed or raised."""

from __future__ import annotations

from typing import Any

from graphkit.ir import Operands, Type, VerificationError, operands
from graphkit.ir.constraints import BOOLEAN
from graphkit.ir.core import Total
from graphkit.ir.fields import mixed


class Varying(Type):
    """Any of several types. `arrays` says whether one of them is an array."""

    arrays: bool

    @property
    def mutable(self) -> bool:
        return self.arrays


class Choose(Total):
    """The first of `values` whose condition holds. The last value has no condition."""

    conditions: Operands = operands(BOOLEAN)
    values: tuple[Any, ...] = mixed(aliased=True)

    def infer(self) -> Type:
        if len(self.values) != len(self.conditions) + 1:
            raise VerificationError("it needs one more value than conditions")
        return Varying(any(sym.type.mutable for sym in self.inputs))

    def evaluate(self, conditions: tuple[bool, ...], values: tuple[Any, ...]) -> Any:
        return next(value for holds, value in zip((*conditions, True), values) if holds)
