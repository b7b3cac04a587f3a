"""Stores that accumulate into memory, as `out[i, j] += x` and `counts[key] += 1` do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphkit import ops
from graphkit.analyzers.access_patterns import Access
from graphkit.ir import Sym
from graphkit.transformers.vectorize.nest import Nest

_ON_ARRAYS = {ops.Add: np.add, ops.Sub: np.add, ops.Mul: np.multiply}


class Update(NamedTuple):
    """`write` stores what `read` found there, combined by `ufunc` with something else."""

    read: Access
    write: Access
    ufunc: np.ufunc


def reorders(ufunc: np.ufunc | None, sym: Sym) -> bool:
    """Whether the order in which `ufunc` combines values of the dtype of `sym` shows."""
    return ufunc in (np.add, np.multiply) and sym.numeric.kind in "fc"


def find_updates(nest: Nest) -> list[Update]:
    """The updates in a nest, whose partial results go nowhere but back into memory."""
    found = []
    reads: dict[object, Access] = {}
    for access in nest.accesses:
        place = access.array, _position(access), access.sym.scope
        if not access.writes:
            reads[place] = access
            continue
        read = reads.get(place)
        if read is not None and (ufunc := _operator(nest, read, access)) is not None:
            found.append(Update(read, access, ufunc))
        may_alias = nest.program.aliases.may_alias
        reads = {key: x for key, x in reads.items() if not may_alias(x.array, access.array)}
    return found


def _position(access: Access) -> object:
    return access.operand if access.spans else access.indices


def _operator(nest: Nest, read: Access, write: Access) -> np.ufunc | None:
    first, last = read.sym.op, write.sym.op
    if isinstance(first, ops.Load) and isinstance(last, ops.Store):
        chain = nest.recurrences.between(read.sym, last.value, write.sym)
        indexes_itself = any(x.sym in chain.chain for at in write.indices for x in at.atoms)
        return chain.ufunc if chain.kind == "reduction" and not indexes_itself else None
    if not isinstance(last, ops.Assign) or last.value is not read.sym:
        return None
    in_place = first.inputs[0] is read.operand and first.inputs[-1] is not read.operand
    uses = sum(operand is read.sym for sym in nest.statements for operand in sym.op.inputs)
    simple = in_place and uses == 1 and read.sym.type is read.operand.type
    return _ON_ARRAYS.get(type(first)) if simple else None  # type: ignore[arg-type]
