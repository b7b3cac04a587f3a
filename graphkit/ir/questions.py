"""Asking an op over which values its blocks run, what it touches and costs, and for its forms.

Passes ask through these functions, which check the answers. An op may have a field or a method
with the name of a question that means something else, and then it declares nothing by it.
"""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, Literal

from graphkit.ir.blocks import Block
from graphkit.ir.errors import VerificationError
from graphkit.ir.meaning import is_likeness
from graphkit.ir.op import INPUT, Condition, Containment, Element, Form, Induction, Op, Work
from graphkit.ir.symbol import Sym, active_builder
from graphkit.ir.types import Array, Scalar, index


def inductions_of(op: Op, block: Block) -> tuple[Induction, ...]:
    """The inductions of one of the op's blocks, outermost first."""
    declared = _declared(op, "inductions", Induction)
    if not declared:
        return ()
    inputs, operands = {sym for each in op.blocks for sym in each.inputs}, set(op.inputs)
    for iterator, *bounds in declared:
        if not isinstance(iterator, Sym) or iterator not in inputs or iterator.type is not index:
            raise _fault(op, "inductions", "an iterator must be an index input of its blocks")
        if not all(_is_integer(bound, operands) for bound in bounds):
            raise _fault(op, "inductions", "a bound must be an int or one of its integer operands")
    return tuple(x for x in declared if x.iterator.scope is block.scope)


def conditions_of(op: Op) -> Sequence[Condition]:
    """The tests on which the op's blocks run."""
    declared = _declared(op, "run_conditions", Condition)
    for block, test, *_, again in declared:
        if not any(block is x for x in op.blocks):
            raise _fault(op, "run_conditions", "a block must be one of its own")
        is_boolean = isinstance(test, Sym) and isinstance(test.type, Scalar) and test.dtype == bool
        if not is_boolean or test not in set(block.results if again else op.inputs):
            raise _fault(
                op, "run_conditions", "a test must be a boolean operand, or result for `again`"
            )
    return declared


def elements_of(op: Op) -> list[tuple[Sym, tuple[Sym | int, ...], bool]]:
    """(memory, indices, whether it writes) for all that an op itself touches, reads first.

    There are no indices where it may touch any part of the memory.
    """
    reads, writes, _ = op.effects()
    if not reads and not writes:
        return []
    declared = _declared(op, "elements", Element)
    originals: dict[Sym, Sym] = {}
    if declared and len(set(op.inputs)) < len(op.inputs):
        op, originals = _with_distinct_memories(op)
        declared, (reads, writes, _) = _declared(op, "elements", Element), op.effects()
    for element in declared:
        _check_element(op, element, {*reads, *writes})
    return [
        (originals.get(memory, memory), indices, writing)
        for memories, writing in ((reads, False), (writes, True))
        for memory in dict.fromkeys(memories)
        for indices in [tuple(x.indices) for x in declared if x.memory is memory] or [()]
    ]


def containments_of(sym: Sym) -> list[tuple[Sym, Sym]]:
    """(item, container) for each mutable value that a statement leaves in a container."""
    declared = _declared(sym.op, "contained", Containment)
    return [(x, sym if into is None else into) for x, into in declared if x.type.mutable]


def declared_form(op: Op, kind: Literal["loop", "lane"]) -> Form | None:
    """The op as scalar loops, or for many lanes at once, if it declares that."""
    return op._form(kind)


def work_of(op: Op, size: Callable[..., Any]) -> Work | None:
    """What the op says that one run takes, if it does."""
    return next(iter(_declared(op, "estimate_work", Work, size)), None)


def _with_distinct_memories(op: Op) -> tuple[Op, dict[Sym, Sym]]:
    """`op` on a stand-in for each memory operand, so that one passed twice has both its roles."""
    originals: dict[Sym, Sym] = {}

    def stand_in(sym: Sym) -> Sym:
        if not sym.type.mutable:
            return sym
        new = Sym(sym.type, INPUT, sym.scope)
        originals[new] = sym
        return new

    return op.map_inputs(stand_in), originals


def _check_element(op: Op, element: Element, memories: set[Sym]) -> None:
    memory, indices = element
    if not isinstance(memory, Sym) or memory not in memories:
        raise _fault(op, "elements", "a memory must be a mutable operand that it reads or writes")
    operands = set(op.inputs)
    if not isinstance(indices, tuple | list) or not all(_is_integer(x, operands) for x in indices):
        raise _fault(op, "elements", "indices must be a tuple of ints and its integer operands")
    if isinstance(memory.type, Array) and len(indices) > memory.ndim:
        raise _fault(op, "elements", f"{memory.type} does not take {len(indices)} indices")


def _is_integer(value: Any, operands: set[Sym]) -> bool:
    if not isinstance(value, Sym):
        return isinstance(value, numbers.Integral)
    return value in operands and isinstance(value.type, Scalar) and value.type.kind in "iu"


def _fault(op: Op, name: str, problem: str) -> VerificationError:
    return VerificationError(f"{type(op).__name__}.{name}(): {problem}")


def _declared(op: Op, name: str, kind: type, *arguments: Any) -> Sequence[Any]:
    """The answer of the nearest method called `name` that gives a list of `kind`."""
    cls: type = type(op)
    for method in _methods(cls, name):
        outer = active_builder.set(None)  # A question must not add to the program being built.
        try:
            answer = method(op, *arguments)
            if isinstance(answer, Iterator):  # One with another meaning may never end.
                answer = list(itertools.takewhile(lambda item: type(item) is kind, answer))
        except Exception as error:
            if not _mentions(method.__code__, kind.__name__):
                continue
            problem = f"it must name operands and ints, and emit nothing, but raised {error!r}"
            raise _fault(op, name, problem) from error
        finally:
            active_builder.reset(outer)
        if type(answer) is kind:
            return [answer]
        if type(answer) in (list, tuple) and answer and all(type(item) is kind for item in answer):
            return list(answer)
    return ()


def _mentions(code: CodeType, name: str) -> bool:
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return name in code.co_names or any(_mentions(x, name) for x in inner)


@functools.lru_cache(1024)
def _methods(cls: type, name: str) -> tuple[FunctionType, ...]:
    """Nearest first. An op with a meaning of its own has none from the op that it extends."""
    members = (vars(x).get(name) for x in cls.__mro__ if x is not Op and not is_likeness(x))
    return tuple(member for member in members if isinstance(member, FunctionType))
