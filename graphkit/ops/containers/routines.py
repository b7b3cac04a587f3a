"""Python's own functions on containers. Most have a loop form in terms of the simple ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphkit.ir import (
    Containment,
    Effects,
    Operands,
    Type,
    VerificationError,
    Work,
    loop_form,
    operands,
    unit,
)
from graphkit.ir.implementations import F
from graphkit.ir.op import Form
from graphkit.ops.containers.access import ContainerOp
from graphkit.ops.containers.container_types import Collection, parts_of_type

_STEPS = 16


class _Declaration(NamedTuple):
    python: Callable[..., Any] | str
    result: Callable[..., Type] | Type
    writes: bool
    form: Callable[..., Any] | None


_DECLARED: dict[str, _Declaration] = {}


def in_python_only(
    name: str,
    python: Callable[..., Any] | str,
    result: Callable[..., Type] | Type = unit,
    writes: bool = False,
) -> None:
    """Declare a routine. A string is the name of a method of the first argument.

    `result` is a type, or a function of the arguments' types. With `writes`, it changes its first
    argument, and may put the others there.
    """
    _DECLARED[name] = _Declaration(python, result, writes, None)


def routine(
    python: Callable[..., Any] | str,
    result: Callable[..., Type] | Type = unit,
    writes: bool = False,
) -> Callable[[F], F]:
    """The same for one that has the name of the decorated function, which is its loop form."""

    def register(form: F) -> F:
        _DECLARED[form.__name__] = _Declaration(python, result, writes, loop_form(form))
        return form

    return register


def same_type(container: Type, *others: Type) -> Type:
    return container


def type_of_item(container: Type, *others: Type) -> Type:
    return parts_of_type(container)[-1]


class Routine(ContainerOp):
    """A call such as `heappush`, `sort` or `find`, by the name of its declaration."""

    function: str
    args: Operands = operands()

    @property
    def python(self) -> Callable[..., Any] | str:
        return _DECLARED[self.function].python

    def infer(self) -> Type:
        if self.function not in _DECLARED or not self.args:
            raise VerificationError(f"there is no routine {self.function!r} for such arguments")
        result = _DECLARED[self.function].result
        return result if isinstance(result, Type) else result(*(x.type for x in self.args))

    def effects(self) -> Effects:
        reads = tuple(x for x in self.args if x.type.mutable)
        declared = _DECLARED[self.function]
        return Effects(
            reads, self.args[: declared.writes], reads * (declared.result is type_of_item)
        )

    def contained(self) -> list[Containment]:
        declared = _DECLARED[self.function]
        if declared.writes:
            return [
                Containment(x, self.args[0]) for x in self.args[1:] if _holds(self.args[0].type)
            ]
        return [Containment(x) for x in self.args if _holds(self.infer())]

    def estimate_work(self, size: Callable[..., Any]) -> Work:
        return Work(_STEPS, bytes=0)

    def _form(self, kind: str) -> Form | None:
        form = _DECLARED[self.function].form
        return Form(form, self.args, {}) if form is not None and kind == "loop" else None

    def evaluate(self, args: tuple[Any, ...]) -> Any:
        python = self.python
        return getattr(args[0], python)(*args[1:]) if isinstance(python, str) else python(*args)


def _holds(type: Type) -> bool:
    return isinstance(type, Collection) and type.holds_memory
