"""Keeping a region's temporary arrays within the memory that NumPy would need for them."""

from __future__ import annotations

import math
from typing import Any

from graphkit import Op, PlannedTransformer, Program, Sym, analyze, as_sym, emit, ops
from graphkit.analyzers.liveness import Liveness
from graphkit.transformers.loops.queries import Scratch, may_exceed
from graphkit.transformers.native.assumptions import Assume, known_on_entry

_SMALL, _LARGEST_SCRATCH = 2**20, 2**24  # In bytes.


class LimitScratch(PlannedTransformer):
    """Assume that the arrays which only the loops need, and NumPy does not, are small.

    totals = empty(m)    ->    assume m * 8 <= 16 MiB
                               totals = empty(m)
    """

    changes_behaviour = True  # Where an assumption fails.

    def plan(self, program: Program) -> set[Sym]:
        marked = (sym for sym, _ in program.walk() if sym.get(Scratch))
        arrays = [sym for sym in marked if may_exceed(sym, _LARGEST_SCRATCH)]
        known = known_on_entry(program) if arrays else {}
        return {array for array in arrays if all(size in known for size in array.op.inputs)}

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym in self.planned and isinstance(op, ops.Empty):
            size = math.prod(op.shape, start=op.dtype.itemsize)
            emit(Assume(as_sym(size <= _LARGEST_SCRATCH)))


def short_lived(region: Program) -> set[Sym]:
    """The temporaries that should be freed before another array of the region is first filled."""
    arrays = [sym for sym, op in region.body if isinstance(op, ops.Empty)]
    writes = [(sym, region.aliases.footprint(sym).writes) for sym in region.body.symbols]
    firsts = (next((sym.time for sym, roots in writes if x in roots), 0) for x in arrays)
    latest = max(firsts, default=0)
    until = analyze(region, Liveness).memory_until
    return {x for x in arrays if until(x) < latest and may_exceed(x, _SMALL)}
