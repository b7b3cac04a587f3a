"""Whether a region can start again in Python, when one of its Python ints outgrows 64 bits in C.

What C wrote before it stopped is written again, so only the arrays that the region both reads and
writes must be put back first. That is free for one that was new and held one value.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphkit import ops
from graphkit.ir import Array, Block, Footprint, Program, Sym, constant, overlap
from graphkit.ir.calling import written_inputs
from graphkit.transformers.native.regions import CallBack


def undoing(region: Program, blank: Mapping[int, Any]) -> dict[int, Any] | None:
    """What to fill arguments with, by position, or None if that would not undo the region."""
    aliases, written = region.aliases, set(written_inputs(region))
    called = (sym for sym, op in region.walk() if isinstance(op, CallBack))
    if any(aliases.footprint(sym).observable for sym in called):
        return None
    read = Footprint.union(map(aliases.footprint, region.body.symbols)).reads
    inputs = enumerate(region.inputs)
    updated = [at for at, x in inputs if x in written and overlap(aliases.roots(x), read)]
    return {at: blank[at] for at in updated} if blank.keys() >= set(updated) else None


def blank_value(array: Sym, block: Block, program: Program) -> Any:
    """What all of a new array holds when `block` starts, or None if that is not known."""
    roots = program.aliases.roots(array)
    if len(roots) != 1 or not isinstance(array.type, Array):
        return None
    (made,) = roots
    if not isinstance(made.op, ops.Creation) or made.dtype != array.dtype:
        return None
    if program.history.written(roots, made.time, block.scope.time):
        return None
    if type(made.op) is ops.Full:
        return constant(made.op.value)
    return 0 if type(made.op) in (ops.Empty, ops.Zeros) else None
