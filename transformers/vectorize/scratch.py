"""Arrays that each iteration fills before it reads them, so that each lane can have its own."""

from __future__ import annotations

from graphkit import Sym, ops
from graphkit.analyzers.loops.access_patterns import Access
from graphkit.analyzers.loops.affine import Affine
from graphkit.transformers.vectorize.entry_tests import LaneGuards


def scratch_owner(guards: LaneGuards, array: Sym) -> Sym | None:
    """The loop whose every iteration starts by overwriting all of `array`, if there is one."""
    nest = guards.nest
    first, *rest = [access for access in nest.accesses if access.array is array]
    swept = _sweeps(guards, first)
    outer = first.loops[nest.depth : len(first.loops) - len(swept or ())]
    if swept is None or not outer or not nest.is_invariant(array):
        return None
    for loop in outer:  # The last iteration must be the last lane, to be copied back.
        if not isinstance(loop.op, ops.For) or loop.op.keep_going is not None:
            return None
        if not all(nest.is_known(x) for bound in nest.bounds(loop) for x in bound.atoms):
            return None
    for access in rest:
        meanwhile = not set(swept).isdisjoint(access.loops)
        if outer[-1] not in set(access.loops) or (meanwhile and access.indices != first.indices):
            return None
    spans, gaps = dict(first.spans), []
    for axis, (atom,) in enumerate(at.atoms for at in first.indices):
        length = spans.get(atom) or nest.bounds(nest.patterns.iterators[atom.sym])[1]
        gaps.append(length - nest.patterns.size(array, axis))
    return outer[-1] if guards.require(*gaps, *(-gap for gap in gaps)) else None


def _sweeps(guards: LaneGuards, access: Access) -> tuple[Sym, ...] | None:
    """The innermost loops around a store, if with its spans they count along each axis from 0."""
    nest = guards.nest
    if not isinstance(access.sym.op, ops.Store | ops.Assign) or not access.writes:
        return None
    if any(branch in nest.defined for branch, _ in access.branches):
        return None
    atoms = {x for at in access.indices for x in at.atoms if at == Affine({(x,): 1})}
    count = len(atoms - {atom for atom, _ in access.spans})
    if count > len(access.loops):
        return None
    swept = access.loops[len(access.loops) - count :]
    for loop in swept:
        if not isinstance(loop.op, ops.For) or loop.op.keep_going is not None:
            return None
        start, stop, step = nest.bounds(loop)
        counts = start == 0 and step == 1 and all(map(nest.is_known, stop.atoms))
        if not counts or Affine.of(loop.op.iterator) not in access.indices:
            return None
    return swept if len(atoms) == len(access.indices) else None
