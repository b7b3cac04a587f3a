"""Values of an `Either`. Python holds the value itself, and native code a tag beside it."""

from __future__ import annotations

from typing import Any

from graphkit.ir import (
    Operand,
    Scalar,
    Sym,
    TupleType,
    Type,
    VerificationError,
    operand,
    pybool,
)
from graphkit.ir.op import no_work
from graphkit.ir.types import refines
from graphkit.ops.containers.access import ContainerOp
from graphkit.ops.containers.container_types import (
    Either,
    NamedTupleType,
    Nothing,
    is_option,
    parts_of_type,
)


def option_for(either: Type, type: Type) -> int:
    """The position of the option that holds values of a type."""
    found = (at for at, option in enumerate(parts_of_type(either)) if refines(type, option))
    if (at := next(found, None)) is None:
        raise VerificationError(f"{either} has no option {type}")
    return at


class MakeNone(ContainerOp):
    """`None`."""

    result = Nothing()
    estimate_work = no_work

    def may_fail(self) -> bool:
        return False

    def evaluate(self) -> None:
        return None


class Widen(ContainerOp):
    """The same value as one of an `Either`, or a tuple as a named one."""

    value: Operand = operand(reads=False, aliased=True)
    type: Either | NamedTupleType

    estimate_work = no_work

    def infer(self) -> Type:
        if isinstance(self.type, Either):
            option_for(self.type, self.value.type)
        elif not refines(self.value.type, TupleType(self.type.items)):
            raise VerificationError(f"{self.value.type} does not fit {self.type}")
        return self.type

    def may_fail(self) -> bool:
        return False

    def evaluate(self, value: Any) -> Any:
        return value if isinstance(self.type, Either) else tuple.__new__(self.type.cls, value)


class Narrow(ContainerOp):
    """The opposite of `Widen`. It may run only where the value is of that type."""

    value: Operand = operand(reads=False, aliased=True)
    type: Type

    estimate_work = no_work

    def infer(self) -> Type:
        given = self.value.type
        options = [TupleType(given.items)] if isinstance(given, NamedTupleType) else []
        if self.type not in (given.options if isinstance(given, Either) else options):
            raise VerificationError(f"{given} has no option {self.type}")
        return self.type

    def evaluate(self, value: Any) -> Any:
        return value

    def simplify(self) -> Sym | None:
        made = self.value.op
        return made.value if isinstance(made, Widen) and made.value.type is self.type else None


class Is(ContainerOp):
    """Whether a value of an `Either` is of one option."""

    value: Operand = operand(Either, reads=False)
    option: Type
    result = pybool

    def verify(self) -> None:
        if self.option not in parts_of_type(self.value.type):
            raise VerificationError(f"{self.value.type} has no option {self.option}")

    def may_fail(self) -> bool:
        return False

    def evaluate(self, value: Any) -> bool:
        return is_option(self.option, value)

    def simplify(self) -> bool | None:
        made = self.value.op
        return refines(made.value.type, self.option) if isinstance(made, Widen) else None


class Promote(ContainerOp):
    """A value of an `Either` of scalars, converted to one type."""

    value: Operand = operand(Either)
    to: Scalar

    def infer(self) -> Type:
        options = parts_of_type(self.value.type)
        if not options or not all(isinstance(option, Scalar) for option in options):
            raise VerificationError(f"{self.value.type} is not one of scalars")
        return self.to

    def evaluate(self, value: Any) -> Any:
        return self.to.python(value)
