"""Named functions. They are statements, so every pass reaches each of them once.

    %layer = Function("layer", Prototype((f64[4],), (f64[4],)))
    %t1 = Define(%layer)
      body(%x: f64[4]) { ... }
    %y = Invoke(%layer, (%a,))

All are declared, and then defined, at the start of a program. So a body can call any function, and
it uses nothing else from outside.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphkit.ir.blocks import Block
from graphkit.ir.core import Total
from graphkit.ir.errors import VerificationError
from graphkit.ir.fields import Operand, Operands, block, operand, operands
from graphkit.ir.op import Containment, Effects, Op, Work, no_work
from graphkit.ir.symbol import Metadata, Sym
from graphkit.ir.types import TupleType, Type, index, refines, unit

_RECURSIVE_CALLS = 1000  # What stands in for a number that cannot be known.


class Prototype(Type):
    """The type of a function. It counts as memory, which `Define` writes and calls read."""

    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


@dataclass(frozen=True)
class Summary(Metadata):
    """What a function does, and all that it calls. Each `Program` works it out for its own.

    Parameters are given by position.
    """

    body: Block
    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    aliases: frozenset[int] = frozenset()
    """Those that a result may share memory with."""
    stores: frozenset[tuple[int, int]] = frozenset()
    """Pairs of which the first may be put in the second, a container."""
    observable: bool = False
    overlaps: frozenset[tuple[int, int]] = frozenset()
    """Pairs that share memory in some call."""
    recursive: bool = False

    survives = True

    def __reduce__(self) -> tuple[Any, ...]:
        return Metadata, ()


class _FunctionValue:
    """A function as a value. Calls may be made of it before it has its body."""

    body: Callable[..., tuple[Any, ...]]

    def __call__(self, *args: Any) -> Any:
        results = self.body(*args)
        return results[0] if len(results) == 1 else results


class Function(Total):
    """Declare a function."""

    name: str
    type: Prototype

    estimate_work = no_work

    def infer(self) -> Type:
        return self.type

    def evaluate(self) -> _FunctionValue:
        return _FunctionValue()


class Define(Total):
    """Give a declared function its body, which does not run here."""

    function: Operand = operand(Prototype, reads=False, writes=True)
    body: Block = block(repeats=False)
    result = unit

    def verify(self) -> None:
        declared = prototype_of(self.function)
        if not isinstance(self.function.op, Function):
            raise VerificationError(f"{self.function} is not a Function")
        if tuple(x.type for x in self.body.inputs) != declared.inputs:
            raise VerificationError(f"the body must take {declared.inputs}")
        _require_types("the body must give", self.body.results, declared.results)

    def controls(self) -> list[Sym]:
        return []

    def evaluate(self, function: _FunctionValue, body: Callable[..., tuple[Any, ...]]) -> None:
        function.body = body


class Invoke(Op):
    """Call a function. It gives the one result, or else a tuple of them."""

    function: Operand = operand(Prototype)
    args: Operands = operands()

    @property
    def callee(self) -> str:
        """The function's name."""
        made = self.function.op
        return made.name if isinstance(made, Function) else self.function.name

    @property
    def observable(self) -> bool:  # type: ignore[override]
        known = self.function.get(Summary)
        return known is None or known.observable

    def infer(self) -> Type:
        declared = prototype_of(self.function)
        _require_types(f"{self.callee} takes", self.args, declared.inputs)
        return declared.results[0] if len(declared.results) == 1 else TupleType(declared.results)

    def effects(self) -> Effects:
        known = self.function.get(Summary)
        if known is None:
            anything = tuple(x for x in self.args if x.type.mutable)
            return Effects((self.function, *anything), anything, anything)
        reads, writes, aliases = (
            tuple(self.args[at] for at in sorted(positions))
            for positions in (known.reads, known.writes, known.aliases)
        )
        return Effects((self.function, *reads), writes, aliases)

    def contained(self) -> list[Containment]:
        known = self.function.get(Summary)
        return [Containment(self.args[a], self.args[b]) for a, b in known.stores] if known else []

    def estimate_work(self, size: Callable[..., Any]) -> Work | None:
        known = self.function.get(Summary)
        if known is None:
            return None
        statements = sum(1 for _ in known.body.walk())
        return Work(statements * (_RECURSIVE_CALLS if known.recursive else 1), "python", bytes=0)

    def evaluate(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        return function(*args)


class RecursionLimit(Op):
    """`sys.getrecursionlimit()`."""

    result = index

    def evaluate(self) -> int:
        return sys.getrecursionlimit()


def prototype_of(function: Sym) -> Prototype:
    assert isinstance(function.type, Prototype)
    return function.type


def definitions_in(body: Block) -> dict[Sym, Block]:
    """The functions that a program's body defines."""
    return {x.op.function: x.op.body for x in body.symbols if type(x.op) is Define}


def callees_of(block: Block) -> list[Sym]:
    """The functions that a block calls, leaving out the bodies that it only defines."""
    found: dict[Sym, None] = {}
    for _, op in block:
        if isinstance(op, Invoke):
            found[op.function] = None
        for inner in () if type(op) is Define else op.blocks:
            found.update(dict.fromkeys(callees_of(inner)))
    return list(found)


def _require_types(what: str, symbols: tuple[Sym, ...], types: tuple[Type, ...]) -> None:
    found = tuple(sym.type for sym in symbols)
    if len(found) != len(types) or not all(map(refines, found, types)):
        raise VerificationError(f"{what} {types}, not {found}")
