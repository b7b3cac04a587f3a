"""What each step of a schedule checks, and which transformers it then runs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from graphkit import Program, Refusal, Sym, analyze
from graphkit.kit import ParallelFor, Uses
from graphkit.transformers.loops.by_hand.naming_loops import find_loop, mark, name_of
from graphkit.transformers.loops.by_hand.nesting import Band, Collapse, Permute
from graphkit.transformers.loops.by_hand.reshaping import Split, WriteOut
from graphkit.transformers.loops.by_hand.targeted import FusePair, Parallelize, UnrollBy


class Rewriting:
    """A `program` on its way through a schedule. An illegal step raises `Refusal`."""

    def __init__(self, program: Program, exact: bool) -> None:
        self.program, self.exact = program, exact
        self.independent: set[int] = set()
        """The ids of loops that are made of ones with no dependence, which `//` has hidden."""

    def split(self, loop: Sym, *, factor: int, names: Sequence[str] | None = None) -> list[Sym]:
        step = Split(_serial(loop), factor, names)
        self.program = step.run(self.program)
        if loop.id in self.independent:
            self.independent.update(part.id for part in step.made)
        return step.made

    def tile(self, *loops: Sym, sizes: Sequence[int]) -> None:
        band = Band(self.program, loops)
        if len(band.loops) != len(loops):
            raise Refusal("another loop is between them; reorder them first")
        for outer, inner in itertools.combinations(band.loops, 2):
            if outer.op.iterator in band.sources(inner):
                raise Refusal(f"the range of {name_of(inner)} depends on {name_of(outer)}")
        if loops[1:]:
            band.require_free_order(self.exact)
            for dependence in band.dependences():
                if not set(dependence.directions[: len(loops)]) <= set("<="):
                    raise Refusal(str(dependence))
        parts = [self.split(find_loop(self.program, x), factor=n) for x, n in zip(loops, sizes)]
        order = [find_loop(self.program, pair[at]) for at in (0, 1) for pair in parts]
        self._permute(Band(self.program, order), order)

    def reorder(self, *loops: Sym) -> None:
        band, chosen = Band(self.program, loops), iter(loops)
        order = [next(chosen) if loop in set(loops) else loop for loop in band.loops]
        if any(a is not b for a, b in zip(order, band.loops)):
            band.require_free_order(self.exact)
            band.require_order(order)
        self._permute(band, order)

    def _permute(self, band: Band, order: Sequence[Sym]) -> None:
        self.program = Permute(band, order).run(self.program)
        self.independent.clear()

    def fuse(self, first: Sym, second: Sym, *, name: str | None) -> None:
        if first is second:
            raise Refusal('they are the same loop; tell two of one name apart as "i#0" and "i#1"')
        if first.scope is not second.scope:
            return self._collapse(Band(self.program, [first, second]), name)
        step = FusePair(_serial(first), _serial(second), name)
        self.program = step.run(self.program)
        if not step.hits:
            raise Refusal(step.problem)
        return self.independent.clear()

    def _collapse(self, band: Band, name: str | None) -> None:
        if band.loops[2:]:
            raise Refusal("another loop is between them")
        carriers = {x.carrier.id for x in band.dependences() if x.carrier is not None}
        is_free = carriers <= self.independent
        step = Collapse(band, name)
        self.program = step.run(self.program)
        self.independent.update(loop.id for loop in step.made if is_free)

    def unroll(self, loop: Sym, *, factor: int | None) -> None:
        around = {x.id for x in analyze(self.program, Uses).enclosing(_serial(loop))}
        step = WriteOut(loop) if factor is None else UnrollBy(loop, factor)
        self.program = step.run(self.program)
        for sym, _ in self.program.walk():  # It may be all that is left of the nest.
            if sym.id in around:
                mark(sym)

    def parallel(self, loop: Sym) -> None:
        self.program = Parallelize(loop, self.exact, loop.id in self.independent).run(self.program)


def _serial(loop: Sym) -> Sym:
    if isinstance(loop.op, ParallelFor):
        raise Refusal(f"{name_of(loop)} is parallel; take that step last")
    return loop
