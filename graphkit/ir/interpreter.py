"""The reference meaning of a program: run each op's `evaluate`, and check what it declares."""

from __future__ import annotations

import contextvars
import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from graphkit.ir.blocks import Block
from graphkit.ir.brief import brief_repr
from graphkit.ir.calling import Signature
from graphkit.ir.copying import lowering
from graphkit.ir.errors import VerificationError
from graphkit.ir.op import is_standard
from graphkit.ir.printer import format_statement
from graphkit.ir.program import Program
from graphkit.ir.subprograms import Define
from graphkit.ir.symbol import Sym
from graphkit.ir.types import unit

_CALLS_PER_THREAD = 8  # A call takes dozens of Python's frames, of which each thread has its own.


def interpret(program: Program, /, *args: Any, **kwargs: Any) -> Any:
    """Run `program` one statement at a time. Floating-point warnings are off, as in kernels."""
    values = Signature(program).bind(args, kwargs)
    with np.errstate(all="ignore"):
        return program.pack(Interpreter().run(program.body, *values))


class Interpreter:
    def __init__(self) -> None:
        self.values: dict[Sym, Any] = {}
        self.lowerings: dict[Sym, Program | None] = {}
        self.calls: list[Block] = []

    def call(self, body: Block, *inputs: Any) -> tuple[Any, ...]:
        """Run a function's body, which may be running already."""
        if len(self.calls) >= sys.getrecursionlimit():
            raise RecursionError("maximum recursion depth exceeded")
        running = body.defined() if body in self.calls else ()
        saved = {sym: self.values[sym] for sym in running if sym in self.values}
        self.calls.append(body)
        try:
            if len(self.calls) % _CALLS_PER_THREAD:
                return self.run(body, *inputs)
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(
                    contextvars.copy_context().run, self.run, body, *inputs
                ).result()
        finally:
            self.calls.pop()
            self.values.update(saved)

    def run(self, block: Block, *inputs: Any) -> tuple[Any, ...]:
        values = self.values
        values.update(zip(block.inputs, inputs, strict=True))
        for sym in block.symbols:
            value = self.evaluate(sym) if self._evaluates(sym) else self.lower(sym)
            if sym.type is unit:
                value = ()
            elif not sym.type.accepts(value):
                raise self.mismatch(sym, value)
            values[sym] = value
        return tuple(values[sym] for sym in block.results)

    def mismatch(self, sym: Sym, value: Any) -> Exception:
        for operand in map(self.values.get, sym.op.inputs):
            if type(operand) is int and not -(2**63) <= operand < 2**63:
                return OverflowError("a Python int is too large for a 64-bit operand")
        return VerificationError(f"{format_statement(sym, brief=True)} gave {brief_repr(value)}")

    def evaluate(self, sym: Sym) -> Any:
        op = sym.op
        _, writes, aliases = op.effects()
        exposed = set(op.inputs if op.blocks else writes + aliases)
        guarded = []

        def value_of(operand: Sym | Block) -> Any:
            if isinstance(operand, Block):
                return functools.partial(self.call if type(op) is Define else self.run, operand)
            value = self.values[operand]
            if isinstance(value, np.ndarray) and operand not in exposed:
                value = value.view()
                value.flags.writeable = False
                guarded.append(value)
            return value

        try:
            result = op.evaluate(*op.arguments(value_of))
        except ValueError as error:
            if guarded and not exposed and not is_standard(op):
                error.add_note(f"If {type(op).__name__} writes, it may lack operand(writes=True).")
            raise
        shares = isinstance(result, np.ndarray) and result.base is not None and not exposed
        if shares and any(np.may_share_memory(result, array) for array in guarded):
            raise VerificationError(
                f"{format_statement(sym, brief=True)} gave a view of an operand; "
                "copy it, or declare operand(aliased=True)"
            )
        return result

    def _evaluates(self, sym: Sym) -> bool:
        if sym.op._lowers_first and self._lowering(sym) is not None:
            return False
        return hasattr(sym.op, "evaluate")

    def _lowering(self, sym: Sym) -> Program | None:
        if sym not in self.lowerings:
            self.lowerings[sym] = lowering(sym.op)
        return self.lowerings[sym]

    def lower(self, sym: Sym) -> Any:
        program = self._lowering(sym)
        if program is None:
            raise VerificationError(f"{type(sym.op).__name__} defines neither evaluate nor lower")
        return self.run(program.body, *(self.values[x] for x in dict.fromkeys(sym.op.uses)))[0]
