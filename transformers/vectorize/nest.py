"""What is known about one loop nest before any plan is made for it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

from graphkit import ops
from graphkit.analyzers.access_patterns import Access, AccessPatterns
from graphkit.analyzers.affine import Affine, Atom
from graphkit.analyzers.dependence import DependenceAnalyzer, Dependences
from graphkit.analyzers.ranges import RangeAnalyzer, Ranges
from graphkit.analyzers.recurrences import RecurrenceAnalyzer, Recurrences
from graphkit.ir import Op, Program, Scalar, Sym


class Blocked(Exception):
    """A loop cannot be vectorized. The message completes "… stays serial: "."""


class Nest:
    """A `For` with all that it holds. The loops around it stand still."""

    def __init__(self, loop: Sym, program: Program, analysis: Callable[[Any], Any]) -> None:
        self.loop, self.program = loop, program
        self.dependences: Dependences = analysis(DependenceAnalyzer)
        self.recurrences: Recurrences = analysis(RecurrenceAnalyzer)
        self.ranges: Ranges = analysis(RangeAnalyzer)
        self.patterns: AccessPatterns = self.dependences.patterns
        self.facts = self.patterns.facts[loop]
        self.accesses = self.patterns.inside[loop]
        self.depth = len(self.patterns.loops[loop]) - 1
        self.statements = [sym for sym, _ in loop.op.blocks[0].walk()]
        for op in (sym.op for sym in self.statements):
            if op.blocks and not isinstance(op, ops.For | ops.While | ops.If):
                raise Blocked(f"it holds a {type(op).__name__}")
        self.defined = set(loop.op.blocks[0].defined())
        self.hoisted: dict[Sym, None] = {}
        """The statements that can run once, before the nest."""
        for sym in self.statements:
            if self._can_hoist(sym, sym.op):
                self.hoisted[sym] = None
        self.needed = self._needed()
        """The values that are used for more than to work out an index."""

    def is_invariant(self, sym: Sym) -> bool:
        """Whether the value is there on entry to the nest."""
        return sym not in self.defined or sym in self.hoisted

    def is_known(self, atom: Atom) -> bool:
        return atom.kind == "trips" or (atom.kind != "span" and self.is_invariant(atom.sym))

    def bounds(self, loop: Sym) -> tuple[Affine, Affine, Affine]:
        start, stop, step = map(self.patterns.affine, loop.op.inputs[:3])
        return start, stop, step

    def access(self, sym: Sym, operand: Sym, writes: bool = False) -> Access:
        return next(a for a in self.patterns[sym] if a.operand is operand and a.writes == writes)

    @functools.cached_property
    def positional(self) -> set[Sym]:
        """The values that follow from an iterator by some way other than as an index."""
        found = {sym for sym in self.defined if sym in self.patterns.iterators}
        for sym in sorted(self.statements, key=lambda sym: sym.time):
            sources = [*sym.op.inputs, *(x for block in sym.op.blocks for x in block.results)]
            if not isinstance(sym.op, ops.Load | ops.View | ops.Loop) and not found.isdisjoint(
                sources
            ):
                found.add(sym)
        return found

    @functools.cached_property
    def outermost(self) -> dict[Sym, Sym]:
        """For each statement, the one in the loop's own body that holds it or that it unpacks."""
        found = {}
        for sym, op in self.loop.op.blocks[0]:
            found[sym] = op.source if isinstance(op, ops.Project) and op.source in found else sym
            found.update((inner, sym) for block in op.blocks for inner, _ in block.walk())
        return found

    @functools.cached_property
    def uses(self) -> Counter[Sym]:
        """How often each value is an operand or the result of a block."""
        blocks = [block for sym in (self.loop, *self.statements) for block in sym.op.blocks]
        found = Counter(x for sym in self.statements for x in sym.op.inputs)
        return found + Counter(x for block in blocks for x in block.results)

    def is_address(self, sym: Sym) -> bool:
        """Whether it is a view or an index, which each access works out for itself."""
        return sym in self.patterns.views or (
            sym in self.patterns.values and sym not in self.needed
        )

    def _can_hoist(self, sym: Sym, op: Op) -> bool:
        if self.patterns.level(sym) > self.depth or not all(map(self.is_invariant, op.inputs)):
            return False
        if isinstance(op, ops.Load):  # The guard checks its indices.
            return op.array.ndim > 0
        return not op.may_fail() and (isinstance(sym.type, Scalar) or isinstance(op, ops.View))

    def _needed(self) -> set[Sym]:
        blocks = [block for sym in (self.loop, *self.statements) for block in sym.op.blocks]
        needed = {result for block in blocks for result in block.results}
        needed.update(x for sym in self.statements if sym.op.blocks for x in sym.op.inputs)
        for sym in reversed(self.statements):
            op = sym.op
            is_index = sym in self.patterns.values and sym not in needed
            if isinstance(op, ops.Store):
                needed.add(op.value)
            elif not (is_index or isinstance(op, ops.Load) or sym in self.patterns.views):
                needed.update(op.inputs)
        return needed
