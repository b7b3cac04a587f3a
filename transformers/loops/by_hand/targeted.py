"""The standard passes that fuse, unroll and mark loops as parallel, each aimed at chosen loops."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from graphkit import Op, Program, Refusal, Sym, constant
from graphkit.transformers.loops.by_hand.naming_loops import mark, name_of, stem_of
from graphkit.transformers.loops.merging import FuseLoops
from graphkit.transformers.loops.parallel import MarkParallel, combiners, require_independence
from graphkit.transformers.loops.queries import is_counted
from graphkit.transformers.unrolling import Unroll


class FusePair(FuseLoops):
    """Fuse two loops of one block. If it does not, `problem` says why.

    for i in range(n): a[i] = 0    ->    for i in range(n):
    for j in range(n): b[j] = 1              a[i] = 0; b[i] = 1
    """

    def __init__(self, first: Sym, second: Sym, name: str | None) -> None:
        super().__init__()
        self.ids, self.fused = (first.id, second.id), name
        self.problem = "the second needs the first's result, or something that comes between them"

    def selects(self, sym: Sym) -> bool:
        return sym.id in self.ids

    def joins(self, loops: list[Sym], loop: Sym) -> bool:
        problem = self.mismatch(loops[0], loop) or self.crossing(loops, loop)
        self.problem = problem or self.problem
        return not problem

    def fuse(self, loops: Sequence[Any]) -> None:
        super().fuse(loops)
        iterator = self[loops[0].op.iterator]
        iterator.name = self.fused or iterator.name
        mark(next(x for x in reversed(self.emitted) if x.op.blocks))


class UnrollBy(Unroll):
    """Do several iterations of one loop at a time, and what is left over in `i_rest`.

    for i in range(n):    ->    for i in range(0, n - n % 2, 2): a[i] = 0; a[i + 1] = 0
        a[i] = 0                for i_rest in range(n - n % 2, n): a[i_rest] = 0
    """

    def __init__(self, loop: Sym, factor: int) -> None:
        super().__init__(0, factor=factor, max_statements=sys.maxsize)
        self.loop = loop

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym is not self.loop:
            return None
        start = len(self.emitted)
        result = self.mirror(sym, op) if self.factor == 1 else self.unrolled(sym, op)
        loops = [x for x in self.emitted[start:] if x.op.blocks]
        for loop in loops:
            mark(loop)
        for iterator in (rest.op.blocks[0].inputs[0] for rest in loops[1:]):
            iterator.name = f"{stem_of(sym)}_rest"
        return result


class Parallelize(MarkParallel):
    """Make one loop a `ParallelFor`.

    for i in range(n): a[i] = 0    ->    parallel for i in range(n): a[i] = 0
    """

    def __init__(self, loop: Sym, exact: bool, is_independent: bool) -> None:
        super().__init__(exact=exact)
        self.loop, self.is_independent = loop, is_independent

    def plan(self, program: Program) -> dict[Sym, Any]:
        if not constant(self.loop.op.inputs[2]):
            raise Refusal(f"the step of {name_of(self.loop)} is not a constant")
        if not is_counted(self.loop):
            raise Refusal("it prints, checks, raises or may stop early")
        found = combiners(program, self.loop, self.exact)
        if not self.is_independent:
            require_independence(program, self.loop)
        return {self.loop: found}

    def transform(self, sym: Sym, op: Op) -> Any:
        if (parallel := super().transform(sym, op)) is not None:
            mark(parallel)
        return parallel
