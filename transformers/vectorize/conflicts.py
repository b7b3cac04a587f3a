"""The dependences that a plan must respect, and the kinds of them that have a way round."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace

from graphkit import Refusal, Sym, ops
from graphkit.analyzers.loops.access_patterns import Access
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.associative import reorders
from graphkit.analyzers.loops.dependence import Dependence
from graphkit.analyzers.loops.recurrences import Recurrence
from graphkit.ops import Disjoint
from graphkit.transformers.vectorize.entry_tests import LaneGuards
from graphkit.transformers.vectorize.scratch import scratch_owner
from graphkit.transformers.vectorize.updates import Update, find_updates

_MAX_PAIRS = 1500


class Conflicts:
    """The dependences of a nest, given that its guard holds."""

    def __init__(self, guards: LaneGuards, exact: bool) -> None:
        self.guards, self.nest, self.exact = guards, guards.nest, exact
        self.dependences = self._dependences()
        self.scratch = self._scratch()
        """The arrays of which each lane gets a copy, and the loop whose iterations fill each."""
        self.dependences = [d for d in self.dependences if not self._is_reuse(d)]
        self.updates = self._updates()
        """By the statement that stores."""
        self._by_access = {a: x for x in self.updates.values() for a in (x.read, x.write)}
        self.ordered = [d for d in self.dependences if not self._commutes(d)]
        """Those whose order matters."""
        self.overwrites = {
            d.sink.sym
            for d in self.dependences
            if d.kind == "anti" and d.sink.array not in self.nest.defined
            if d.sink.array not in self.scratch
        }
        """The stores after which the iterations that made them cannot run again."""

    def _dependences(self) -> list[Dependence]:
        nest = self.nest
        found: list[Dependence] = []
        pairs = list(itertools.islice(nest.dependences.pairs(nest.loop), _MAX_PAIRS + 1))
        if len(pairs) > _MAX_PAIRS:
            raise Refusal("it has too many accesses to compare them all")
        for a, b in pairs:
            if a.array is not b.array and all(nest.is_invariant(x.array) for x in (a, b)):
                self.guards.tests[Disjoint, *sorted((a.array, b.array), key=lambda x: x.id)] = None
            else:
                found += nest.dependences.between(a, b, nest.loop, self._trust)
        return found

    def _trust(self, access: Access, axis: int) -> bool:
        self.guards.require_whole(access)
        sign = access.signs[axis]
        return sign > 0 if sign else self.guards.require(access.indices[axis], region=access)

    def _index_pairs(self, d: Dependence) -> list[tuple[Affine, Affine]]:
        """The indices of both accesses, on the axes where neither wraps."""
        axes = range(len(d.source.indices) if d.source.array is d.sink.array else 0)
        return [
            (d.source.indices[axis], d.sink.indices[axis])
            for axis in axes
            if self._trust(d.source, axis) and self._trust(d.sink, axis)
        ]

    def _is_known(self, value: Affine) -> bool:
        return all(map(self.nest.is_known, value.atoms))

    # ---- Scratch arrays ----

    def _scratch(self) -> dict[Sym, Sym]:
        reused = [d.source.array for d in self.dependences if d.carrier is self.nest.loop]
        owners = {array: scratch_owner(self.guards, array) for array in dict.fromkeys(reused)}
        return {array: loop for array, loop in owners.items() if loop is not None}

    def _is_reuse(self, d: Dependence) -> bool:
        owner = self.scratch.get(d.source.array)
        around = () if owner is None else self.nest.patterns.loops[owner]
        return d.sink.array is d.source.array and d.carrier in set(around)

    # ---- Updates ----

    def _updates(self) -> dict[Sym, Update]:
        """Those that repeat an element. The others do as well as a load and a store."""
        updates = find_updates(self.nest)
        writes = {update.write for update in updates}
        repeated = {
            access
            for d in self.dependences
            if d.carrier is not None and d.source in writes and d.sink in writes
            for access in (d.source, d.sink)
        }
        return {x.write.sym: x for x in updates if x.write in repeated and self._is_worthwhile(x)}

    def keeps_order(self, update: Update) -> bool:
        return self.exact and reorders(update.ufunc, update.write.array)

    def _is_worthwhile(self, update: Update) -> bool:
        """An update in order is a slow scatter, which only an irregular index needs."""
        if not self.keeps_order(update):
            return True
        value = update.write.sym.op.inputs[-1]
        single = update.read.sym in set(value.op.inputs) and value.dtype == update.write.array.dtype
        return single and not all(map(self.nest.patterns.is_affine, update.write.indices))

    def update_of(self, access: Access) -> Update | None:
        return self._by_access.get(access)

    def acts_at(self, access: Access) -> Sym:
        """The statement at which an access takes effect: an update reads as it writes."""
        update = self.update_of(access)
        return update.write.sym if update else access.sym

    def _commutes(self, dependence: Dependence) -> bool:
        a, b = self.update_of(dependence.source), self.update_of(dependence.sink)
        if a is None or b is None or a.write.array is not b.write.array:
            return False
        return a.ufunc is b.ufunc and not self.keeps_order(a)

    def collides(self, store: Access, loops: set[Sym]) -> bool:
        """Whether a store may write one element in two iterations of some of these loops."""
        return any(
            way != "=" and loop in loops
            for d in self.dependences
            if d.source is d.sink is store
            for loop, way in zip(d.loops, d.directions)
        )

    # ---- Ways round ----

    def rule_out(self, d: Dependence) -> bool:
        """Have the guard see that `a[i] = a[i + gap]` reads ahead, where the gap is not known."""
        loop = self.nest.loop
        iterator, step = loop.op.blocks[0].inputs[0], self.nest.bounds(loop)[2].constant
        for written, read in self._index_pairs(d) if d.kind == "flow" and d.carrier is loop else ():
            slope, gap = written.coefficient(iterator).constant, read - written
            along_one_loop = slope and self._is_known(written - Affine.of(iterator) * slope)
            if slope and step and along_one_loop and gap.constant is None and self._is_known(gap):
                return self.guards.require(gap * (slope * step))
        return False

    def pivot(self, d: Dependence, loop: Sym) -> Affine | None:
        """The iteration in which one end of `d` must lie: `k`, for `a[i]` and `a[k]`."""
        iterator = Affine.of(loop.op.blocks[0].inputs[0])
        for pair in self._index_pairs(d):
            for moving, fixed in pair, pair[::-1]:
                if self._is_known(moving - iterator) and self._is_known(fixed):
                    return fixed - moving + iterator
        return None

    def passed_on(self, d: Dependence, loop: Sym) -> Recurrence | None:
        """The scan that `d` makes, if it is `a[i] = a[i - 1] + x` and nothing else writes `a`."""
        store, load, nest = d.source, d.sink, self.nest
        body = loop.op.blocks[0]
        if not isinstance(store.sym.op, ops.Store) or not isinstance(load.sym.op, ops.Load):
            return None
        if d.carrier is not loop or not store.sym.scope is load.sym.scope is body.scope:
            return None
        at, pairs = Affine.of(body.inputs[0]), self._index_pairs(d)
        ahead = {at.atoms[0]: at + nest.bounds(loop)[2]}
        depth = len(nest.patterns.loops[loop])
        steady = all(
            x in ahead or nest.patterns.level(x.sym) < depth for a, _ in pairs for x in a.atoms
        )
        follows = all(written == read.substitute(ahead) for written, read in pairs)
        may_alias = nest.program.aliases.may_alias
        writes = [
            x for x in nest.patterns.inside[loop] if x.writes and may_alias(x.array, load.array)
        ]
        if not steady or not follows or len(pairs) < len(load.indices) or writes != [store]:
            return None
        if all(written == read for written, read in pairs) or self.update_of(store):
            return None
        chain = nest.recurrences.between(load.sym, store.sym.op.value, store.sym)
        one_type = all(sym.type is load.sym.type for sym in chain.chain)
        return replace(chain, kind="scan") if chain.ufunc and one_type and not chain.loops else None


def most_telling(dependences: Iterable[Dependence]) -> Dependence:
    """The one to name in a remark."""
    return min(
        dependences, key=lambda d: (d.carrier is None, d.kind != "flow", None in d.distances)
    )
