"""What is known about one loop nest before any plan is made for it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from graphkit import Op, Program, Refusal, Scalar, Sym, index, ops
from graphkit.analyzers.loops.access_patterns import Access, AccessPatterns
from graphkit.analyzers.loops.addressing import Region
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.dependence import DependenceAnalyzer, Dependences
from graphkit.analyzers.loops.ranges import RangeAnalyzer, Ranges
from graphkit.analyzers.loops.recurrences import RecurrenceAnalyzer, Recurrences
from graphkit.analyzers.naming import statement_name
from graphkit.analyzers.timing import Timing
from graphkit.kit import Uses, needed


def unsupported(sym: Sym) -> Refusal:
    return Refusal(f"{statement_name(sym)} has no form for whole arrays")


class Nest:
    """A `For` with all that it holds. The loops around it stand still."""

    def __init__(self, loop: Sym, program: Program, analysis: Callable[[Any], Any]) -> None:
        self.loop, self.program = loop, program
        self.dependences: Dependences = analysis(DependenceAnalyzer)
        self.recurrences: Recurrences = analysis(RecurrenceAnalyzer)
        self.ranges: Ranges = analysis(RangeAnalyzer)
        self.timing: Timing = analysis(Timing)
        self.patterns: AccessPatterns = self.dependences.patterns
        self.facts = self.patterns.facts[loop]
        self.accesses = self.patterns.inside[loop]
        self.depth = len(self.patterns.loops[loop]) - 1
        self.statements = [sym for sym, _ in loop.op.blocks[0].walk()]
        for sym in self.statements:
            if sym.op.blocks and not isinstance(sym.op, ops.For | ops.While | ops.If):
                raise unsupported(sym)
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

    def is_linear(self, value: Affine) -> bool:
        """Whether it is made of iterators and of what is known on entry."""
        return all(self.is_known(x) or x.sym in self.patterns.iterators for x in value.atoms)

    def bounds(self, loop: Sym) -> tuple[Affine, Affine, Affine]:
        """The start, stop and step of a `For`, given that the slices that it measures are whole."""
        start, stop, step = map(self.patterns.affine, loop.op.inputs[:3])
        if lengths := {x: view.spans[x.axis][1] for x, view in self.measured(loop).items()}:
            start, stop, step = (bound.substitute(lengths) for bound in (start, stop, step))
        return start, stop, step

    def measured(self, loop: Sym) -> dict[Atom, Region]:
        """The slices, taken in this nest, whose lengths are among a loop's bounds."""
        atoms = [x for sym in loop.op.inputs[:3] for x in self.patterns.affine(sym).atoms]
        return {x: self.patterns.views[x.sym] for x in atoms if self.is_slice_length(x)}

    def is_slice_length(self, atom: Atom) -> bool:
        return atom.kind == "size" and atom.sym in self.patterns.views and not self.is_known(atom)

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
    def uses(self) -> Uses:
        return Uses(self.loop.op.blocks[0])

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
        indices, views = self.patterns.values, self.patterns.views
        values = [result for block in blocks for result in block.results]
        for sym in self.statements:
            if self._may_wrap(sym):
                values.append(sym)
            elif isinstance(sym.op, ops.Store):
                values.append(sym.op.value)
            elif not isinstance(sym.op, ops.Load) and not (sym in indices or sym in views):
                values += sym.op.inputs
        inside = indices.keys() & self.defined
        return needed(values, lambda sym: sym.op.inputs if sym in inside else ())

    def _may_wrap(self, sym: Sym) -> bool:
        """Whether a Python int from data could wrap around and then look like a valid index."""
        if sym.type is not index or not isinstance(sym.op, ops.Add | ops.Sub | ops.Mul):
            return False
        from_data = [
            self.ranges[x].magnitude > 2**32 and not self.is_linear(self.patterns.affine(x))
            for x in sym.op.inputs
        ]
        return any(from_data) if isinstance(sym.op, ops.Mul) else all(from_data)
