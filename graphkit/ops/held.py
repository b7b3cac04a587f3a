"""A list that holds arrays themselves, and so shows what is written to them later."""

from __future__ import annotations

from typing import Any

from graphkit.ir import Op, Operand, Type, VerificationError, index, operand
from graphkit.ir.core import Total


class Held(Type):
    """A list of values of one type."""

    item: Type


class HoldNothing(Total):
    """An empty list."""

    item: Type

    def infer(self) -> Type:
        return Held(self.item)

    def evaluate(self) -> list[Any]:
        return []


class Hold(Total):
    """The first `count` items of a list, and then `item`."""

    items: Operand = operand(Held, reads=False, aliased=True)
    count: Operand = operand(index)
    item: Operand = operand(Type, reads=False, aliased=True)

    def infer(self) -> Type:
        if self.items.type is not Held(self.item.type):
            raise VerificationError(f"{self.items.type} cannot hold {self.item.type}")
        return self.items.type

    def evaluate(self, items: list[Any], count: int, item: Any) -> list[Any]:
        # Whoever has the old list reads only its first `count` items, so it can grow in place.
        grown = items if len(items) == count else items[:count]
        grown.append(item)
        return grown


class HeldItem(Op):
    """One item of a list."""

    items: Operand = operand(Held, reads=False, aliased=True)
    position: Operand = operand(index)

    def infer(self) -> Type:
        assert isinstance(self.items.type, Held)
        return self.items.type.item

    def evaluate(self, items: list[Any], position: int) -> Any:
        return items[position]
