"""Strings and bytes, which can only be read. A character is a string of length one."""

from __future__ import annotations

import operator
from typing import Any, Literal

from graphkit.ir import AnyOf, Operand, Type, Var, index, operand, pybool
from graphkit.ir.op import no_work
from graphkit.ir.types import Text
from graphkit.ops.containers.access import ContainerOp
from graphkit.ops.containers.container_types import Bytes

_STRING = Var("T", AnyOf(Text, Bytes))
_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class TextConst(ContainerOp):
    """A string or bytes."""

    value: str | bytes

    estimate_work = no_work

    def infer(self) -> Type:
        return Text() if isinstance(self.value, str) else Bytes()

    def may_fail(self) -> bool:
        return False

    def evaluate(self) -> str | bytes:
        return self.value


class Substring(ContainerOp):
    """`text[start:stop]`."""

    text: Operand = operand(_STRING)
    start: Operand = operand(index)
    stop: Operand = operand(index)
    result = _STRING

    def may_fail(self) -> bool:
        return False

    def evaluate(self, text: Any, start: int, stop: int) -> Any:
        return text[start:stop]


class CompareTexts(ContainerOp):
    """`a < b`, or another of Python's comparisons."""

    relation: Literal["==", "!=", "<", "<=", ">", ">="]
    a: Operand = operand(_STRING)
    b: Operand = operand(_STRING)
    result = pybool

    def may_fail(self) -> bool:
        return False

    def evaluate(self, a: Any, b: Any) -> bool:
        return bool(getattr(operator, _RELATIONS[self.relation])(a, b))


class CodePoint(ContainerOp):
    """`ord(text)`."""

    text: Operand = operand(_STRING)
    result = index

    def evaluate(self, text: Any) -> int:
        return ord(text)
