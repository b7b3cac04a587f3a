"""Stores that accumulate into memory, as `out[i, j] += x` and `counts[key] += 1` do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphkit import ops
from graphkit.analyzers.loops.access_patterns import Access
from graphkit.transformers.vectorize.nest import Nest

_ON_ARRAYS = {ops.Add: np.add, ops.Sub: np.add, ops.Mul: np.multiply}


class Update(NamedTuple):
    """`write` stores what `read` found there, combined by `ufunc` with something else."""

    read: Access
    write: Access
    ufunc: np.ufunc


def find_updates(nest: Nest) -> list[Update]:
    """The updates in a nest, whose partial results go nowhere but back into memory."""
    found = []
    reads: dict[object, Access] = {}
    for access in nest.accesses:
        place = access.array, _position(access)
        if not access.writes:
            reads[place] = access
            continue
        read = reads.get(place)
        find = _operator if read and read.sym.scope is access.sym.scope else _extremum
        if read is not None and (ufunc := find(nest, read, access)) is not None:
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
    simple = in_place and nest.uses.counts[read.sym] == 1 and read.sym.type is read.operand.type
    return _ON_ARRAYS.get(type(first)) if simple else None  # type: ignore[arg-type]


def _extremum(nest: Nest, read: Access, write: Access) -> np.ufunc | None:
    """`if x > a[i]: a[i] = x`, with nothing else in the branch."""
    if not isinstance(write.sym.op, ops.Store) or not write.branches:
        return None
    branch, value = write.branches[-1][0], write.sym.op.value
    test, (then, otherwise) = branch.op.inputs[0], branch.op.blocks
    alone = set(then.symbols) == {write.sym} and not otherwise.symbols and not then.results
    if (
        not alone
        or branch.scope is not read.sym.scope
        or not isinstance(test.op, ops.Less | ops.Greater)
    ):
        return None
    private = (
        nest.uses.counts[read.sym] == nest.uses.counts[test] == 1 and value.type is read.sym.type
    )
    if not private or set(test.op.inputs) != {value, read.sym} or value.numeric.kind == "c":
        return None
    return np.maximum if isinstance(test.op, ops.Greater) == (test.op.a is value) else np.minimum
