"""Reordering a block so that some of its statements stand together, where that means the same.

What lies between them stays ahead of them all, or, if it must follow one, goes behind them all.
They cannot be gathered if a later one must in turn follow something that goes behind.

    p = x @ a                  p, q = x @ a, x @ b
    s = p.sum()        ->      s = p.sum()
    q = x @ b
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from graphkit.ir import Block, Footprint, Program, Sym
from graphkit.ops import While


class _Acts(NamedTuple):
    """What some statements make, use and do."""

    makes: frozenset[Sym] = frozenset()
    uses: frozenset[Sym] = frozenset()
    footprint: Footprint = Footprint()
    may_fail: bool = False
    is_seen: bool = False
    """Whether it matters if an error comes first: they are observable, or may never end."""

    def follows(self, earlier: _Acts) -> bool:
        return (
            not self.uses.isdisjoint(earlier.makes)
            or self.footprint.conflicts(earlier.footprint)
            or (self.may_fail and earlier.is_seen)
            or (self.is_seen and earlier.may_fail)
        )

    def plus(self, other: _Acts) -> _Acts:
        return _Acts(
            self.makes | other.makes,
            self.uses | other.uses,
            Footprint.union([self.footprint, other.footprint]),
            self.may_fail or other.may_fail,
            self.is_seen or other.is_seen,
        )


class Gathering:
    """A block's statements in `order`, as groups: of one, or of those that have been gathered."""

    def __init__(self, program: Program, block: Block) -> None:
        self._program = program
        self.order: list[tuple[Sym, ...]] = [(sym,) for sym in block.symbols]
        self._acts: dict[Sym, _Acts] = {}
        """Those of each group, by its first statement."""

    def gather(self, roots: Sequence[Sym], inner: Sequence[Sym], operands: Sequence[Sym]) -> bool:
        """Make one group of `roots`, for code that does their work and that of `inner` anew."""
        place = {group[0]: at for at, group in enumerate(self.order) if len(group) == 1}
        if not set(roots) <= place.keys() or not self._keep_their_order(roots, place):
            return False
        first, last = min(map(place.__getitem__, roots)), max(map(place.__getitem__, roots))
        between = self.order[first : last + 1]
        redone = frozenset([*roots, *inner])
        earlier = redone.difference(*between)
        gathered, delayed = functools.reduce(_Acts.plus, map(self._redo, earlier), _Acts()), _Acts()
        ahead, behind = [], []
        for group in between:
            acts = self._acts_of(group[0])
            for sym in redone.intersection(group):
                if self._redo(sym).follows(delayed):
                    return False
                gathered = gathered.plus(self._redo(sym))
            if not set(group).isdisjoint(roots):
                gathered = gathered.plus(acts)
            elif acts.follows(gathered) or acts.follows(delayed):
                behind.append(group)
                delayed = delayed.plus(acts)
            else:
                ahead.append(group)
        if not (gathered.makes | delayed.makes).isdisjoint(operands):
            return False
        self.order[first : last + 1] = [*ahead, tuple(roots), *behind]
        self._acts[roots[0]] = gathered._replace(uses=frozenset(operands))
        return True

    def _redo(self, sym: Sym) -> _Acts:
        """What it takes to do the work of a matched statement again, its operands aside."""
        footprint = self._program.aliases.footprint(sym)
        return _Acts(footprint=footprint, may_fail=sym.op.may_fail(), is_seen=footprint.observable)

    def _keep_their_order(self, roots: Sequence[Sym], place: dict[Sym, int]) -> bool:
        """Two whose effects meet must come in the program as they do in the pattern."""
        footprint = self._program.aliases.footprint
        return not any(
            place[a] > place[b] and footprint(a).conflicts(footprint(b))
            for at, a in enumerate(roots)
            for b in roots[at + 1 :]
        )

    def _acts_of(self, sym: Sym) -> _Acts:
        if sym not in self._acts:
            ops = [sym.op, *(op for block in sym.op.blocks for _, op in block.walk())]
            footprint = self._program.aliases.footprint(sym)
            self._acts[sym] = _Acts(
                frozenset([sym]),
                frozenset(sym.op.uses),
                footprint,
                any(op.may_fail() for op in ops),
                footprint.observable or any(isinstance(op, While) for op in ops),
            )
        return self._acts[sym]
