"""The steps on loops that are directly inside each other: another order, or one loop for two."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from graphkit import Program, Refusal, Sym, analyze, ops
from graphkit.analyzers.batches import may_fail
from graphkit.analyzers.loops.affine import user_name
from graphkit.analyzers.loops.dependence import Dependence, DependenceAnalyzer
from graphkit.analyzers.loops.recurrences import RecurrenceAnalyzer
from graphkit.kit import ParallelFor, Uses, needed, overlap
from graphkit.transformers.loops.by_hand.naming_loops import name_of, stem_of
from graphkit.transformers.loops.by_hand.reshaping import LoopStep
from graphkit.transformers.loops.parallel import can_combine
from graphkit.transformers.loops.queries import dependences_in, order_shows


class Band:
    """The `loops` from the outermost of some to the innermost, and what stands `between` them.

    That may only compute values, from memory that the band does not write.
    """

    def __init__(self, program: Program, chosen: Sequence[Sym]) -> None:
        self.program, uses = program, analyze(program, Uses)
        innermost = max(chosen, key=lambda loop: len(uses.enclosing(loop)))
        around = [*uses.enclosing(innermost), innermost]
        if len(set(chosen)) < len(chosen) or not set(chosen) <= set(around):
            raise Refusal("the loops must be different ones, each inside the one before")
        self.loops: list[Any] = [*itertools.dropwhile(lambda x: x not in set(chosen), around)]
        self.between: list[Sym] = []
        for outer, inner in itertools.pairwise(self.loops):
            self._add_level(outer, inner)

    def _add_level(self, outer: Any, inner: Any) -> None:
        if not isinstance(inner.op, ops.For):
            raise Refusal(f"a branch or a while loop is inside {name_of(outer)}")
        names = f"{name_of(outer)} and {name_of(inner)}"
        if outer.op.keep_going is not None or inner.op.keep_going is not None:
            raise Refusal(f"one of {names} may stop early")
        aliases = self.program.aliases
        written = aliases.footprint(self.loops[0]).writes
        handed_on = [x for x in outer.op.body.symbols if getattr(x.op, "source", None) is inner]
        for sym in (x for x in outer.op.body.symbols if x not in {inner, *handed_on}):
            footprint, is_new = aliases.footprint(sym), aliases.roots(sym) == {sym}
            changes = overlap(footprint.reads, written) or (is_new and sym in written)
            is_late = not {*outer.op.carried, *handed_on, inner}.isdisjoint(sym.op.uses)
            if not footprint.pure or changes or is_late:
                raise Refusal(f"{_line(sym)} stands between {names}")
            self.between.append(sym)
        items = [(x.op.position if x in set(handed_on) else None) for x in outer.op.body.results]
        is_threaded = [*map(id, inner.op.inits)] == [*map(id, outer.op.carried)]
        is_shared = not set(outer.op.carried).isdisjoint([*inner.op.body.captured, *_bounds(inner)])
        if not is_threaded or is_shared or items != list(range(len(inner.op.inits))):
            raise Refusal(f"{names} do not carry the same values")

    def sources(self, loop: Sym) -> set[Sym]:
        """What a loop's range comes from, through the statements between the loops."""
        between = set(self.between)
        return needed(_bounds(loop), lambda x: x.op.uses if x in between else ())

    def require_free_order(self, exact: bool) -> None:
        """Raise if anything but memory ties the iterations to their order."""
        if problem := order_shows(self.loops[0]):
            raise Refusal(problem)
        for recurrence in analyze(self.program, RecurrenceAnalyzer)[self.loops[-1]]:
            if not can_combine(recurrence, exact):
                name = user_name(recurrence.source) or "a variable"
                raise Refusal(f"{name} depends on its value in the iteration before")

    def dependences(self) -> Iterator[Dependence]:
        """Those through memory that go from one iteration of the band to another."""
        found = dependences_in(analyze(self.program, DependenceAnalyzer), self.loops[0])
        return (x for x in found if x.directions[: len(self.loops)].strip("="))

    def require_order(self, order: Sequence[Sym]) -> None:
        """Raise if this order of the loops would run a sink before its source."""
        places = [self.place(loop) for loop in order]
        for dependence in self.dependences():
            if "".join(dependence.directions[at] for at in places).lstrip("=")[0] != "<":
                raise Refusal(str(dependence))

    def place(self, loop: Sym) -> int:
        return next(at for at, x in enumerate(self.loops) if x is loop)


def _bounds(loop: Sym) -> Sequence[Sym]:
    return loop.op.inputs[:3]


def _line(sym: Sym) -> str:
    return f"`{sym.location.text}`" if sym.location and sym.location.text else "a statement"


class _BandStep(LoopStep):
    def __init__(self, band: Band) -> None:
        super().__init__(band.loops[0])
        self.band = band
        if any(isinstance(loop.op, ParallelFor) for loop in band.loops):
            raise Refusal("one of the loops is parallel; take that step last")

    def emit_range(self, loop: Sym, outside: Sequence[Sym]) -> None:
        """Emit what a loop's range comes from, for it to run inside only these loops."""
        band, sources = self.band, self.band.sources(loop)
        statements = [x for x in band.between if x in sources]
        for other in (x for x in band.loops[: band.place(loop)] if x not in set(outside)):
            # What may raise must not run where the other loop would have kept it from running.
            is_guarded = any(map(may_fail, statements)) and not other.op.always_runs()
            if other.op.iterator in sources or is_guarded:
                raise Refusal(f"the range of {name_of(loop)} depends on {name_of(other)}")
        self.transform_statements(statements)

    def innermost(self, carried: Sequence[Sym]) -> Any:
        op = self.band.loops[-1].op
        used = needed(op.body.captured)
        self.transform_statements([x for x in self.band.between if x in used])
        return self.inline(op.body, self[op.iterator], *carried)


class Permute(_BandStep):
    """Nest the loops of a band in another order.

    for i in range(n):        ->    for j in range(m):
        for j in range(m):              for i in range(n):
            a[i, j] += 1                    a[i, j] += 1
    """

    def __init__(self, band: Band, order: Sequence[Sym]) -> None:
        super().__init__(band)
        self.order = order

    def rebuild(self, inits: Sequence[Sym], depth: int = 0) -> Any:
        if depth == len(self.order):
            return self.innermost(inits)
        loop = self.order[depth]

        def body(iterator: Sym, *carried: Sym) -> Any:
            self.substitute(loop.op.blocks[0].inputs[0], iterator)
            return self.rebuild(carried, depth + 1)

        self.emit_range(loop, self.order[:depth])
        return self.new_loop(loop, self.bounds(loop), inits, body)


class Collapse(_BandStep):
    """Run the two loops of a band as one.

    for i in range(n):        ->    for i_j in range(n * m):
        for j in range(m):              a[i_j // m, i_j % m] += 1
            a[i, j] += 1
    """

    def __init__(self, band: Band, name: str | None) -> None:
        super().__init__(band)
        self.fused = name or "_".join(map(stem_of, band.loops))

    def rebuild(self, inits: Sequence[Sym]) -> Any:
        outer, inner = self.band.loops
        self.emit_range(inner, ())
        rows, columns = (_at_least_zero(self.trips(loop)) for loop in (outer, inner))

        def body(position: Sym, *carried: Sym) -> Any:
            for loop, at in (outer, position // columns), (inner, position % columns):
                self.substitute(loop.op.iterator, self.iterator_at(loop, at))
            return self.innermost(carried)

        return self.new_loop(self.fused, (0, rows * columns, 1), inits, body)


def _at_least_zero(count: Any) -> Any:
    return ops.scalar_max(count, 0) if isinstance(count, Sym) else max(count, 0)
