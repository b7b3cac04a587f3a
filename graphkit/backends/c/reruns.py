"""Running a region again in Python, when one of its Python ints outgrows 64 bits in C.

What C wrote before it stopped is written again, so only the arrays that the region both reads and
writes must be put back first. One that was new is filled again, and any other needs a copy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.ir import Block, Footprint, Op, Program, Sym, constant, index, overlap
from graphkit.ir.calling import written_inputs

_CHEAP_COPY, _LARGEST_COPY = 2**16, 2**24  # In bytes.


class Undo:
    """What puts the arguments of a region back. `blank` has the known values, by position."""

    def __init__(self, region: Program, blank: Mapping[int, Any]) -> None:
        updated = _updated_inputs(region)
        self._blank = {at: blank[at] for at in updated if at in blank}
        self._copied = [at for at in updated if at not in blank]
        # A large copy is made only where an overflow is likely, and the loops cost as much.
        iterators = {op.iterator for _, op in region.walk() if isinstance(op, ops.For)}
        stores = (op for _, op in region.walk() if isinstance(op, ops.Store))
        swept = {op.array for op in stores if not iterators.isdisjoint(op.inputs[:-1])}
        is_swept = all(region.inputs[at] in swept for at in self._copied)
        is_likely = any(_makes_large_ints(sym, op, iterators) for sym, op in region.walk())
        self._limit = _LARGEST_COPY if is_swept and is_likely else _CHEAP_COPY

    def save(self, arguments: Sequence[Any]) -> Mapping[int, Any] | None:
        """What to store in each argument to undo a run, or None if that is too much to keep."""
        if not self._copied:
            return self._blank
        if sum(arguments[at].nbytes for at in self._copied) > self._limit:
            return None
        return self._blank | {at: np.array(arguments[at]) for at in self._copied}


def blank_value(array: Sym, block: Block, program: Program) -> Any:
    """What all of a new array holds when `block` starts, or None if that is not known."""
    roots = program.aliases.roots(array)
    if len(roots) != 1:
        return None
    (made,) = roots
    if made.dtype != array.dtype or program.history.written(roots, made.time, block.scope.time):
        return None
    if type(made.op) is ops.Full:
        return constant(made.op.value)
    return 0 if type(made.op) in (ops.Empty, ops.Zeros) else None


def _updated_inputs(region: Program) -> list[int]:
    aliases, written = region.aliases, set(written_inputs(region))
    read = Footprint.union(map(aliases.footprint, region.body.symbols)).reads
    inputs = enumerate(region.inputs)
    return [at for at, x in inputs if x in written and overlap(aliases.roots(x), read)]


def _makes_large_ints(sym: Sym, op: Op, iterators: set[Sym]) -> bool:
    if sym.type is not index:
        return False
    if isinstance(op, ops.Cast):
        return op.x.dtype.itemsize == 8
    is_product = isinstance(op, ops.Mul) and iterators.isdisjoint(op.inputs)  # Not as in a[2 * i].
    return is_product or isinstance(op, ops.Pow | ops.LeftShift)
