"""Passes that look at every statement and change nothing."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, ClassVar

from graphkit.ir import Block, Op, Program, Sym
from graphkit.passes.base import Pass


class Signal(enum.Enum):
    SKIP = "returned from `visit`: leave out this op's blocks"
    DELETE = "returned from `transform`: leave out this statement"


SKIP, DELETE = Signal.SKIP, Signal.DELETE


class Traversal(Pass):
    """Visits each statement in declaration order: an op, and then its blocks."""

    enclosing: list[Sym]
    """The statements whose blocks hold the current one, outermost first."""

    _RUN_STATE: ClassVar[tuple[str, ...]] = (*Pass._RUN_STATE, "enclosing")

    def visit(self, sym: Sym, op: Op) -> Any:
        """Look at one statement. Return `gk.SKIP` to leave out its blocks."""

    def leave(self, sym: Sym, op: Op) -> None:
        """Called for an op with blocks, once they have been visited."""

    def visit_block(self, block: Block) -> None:
        """Visit a block's statements. Override it to act around a block, or to skip one."""
        for sym in self._ordered(block.symbols):
            self.current = sym
            op = sym.op
            if self.visit(sym, op) is not SKIP and op.blocks:
                self.enclosing.append(sym)
                for inner in self._ordered(op.blocks):
                    self.visit_block(inner)
                self.current = self.enclosing.pop()
                self.leave(sym, op)

    def process(self, program: Program) -> Any:
        self.enclosing = []
        self.visit_block(program.body)
        return program

    def _ordered(self, items: tuple[Any, ...]) -> Iterable[Any]:
        return items


class ReverseTraversal(Traversal):
    """Visits uses before definitions: the last statement first, and an op before its blocks."""

    def _ordered(self, items: tuple[Any, ...]) -> Iterable[Any]:
        return items[::-1]
