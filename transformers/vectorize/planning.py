"""Choosing how each loop of a nest runs, and in what order its statements do.

A vectorized loop runs each step for all its iterations before the next step. That is right if every
dependence goes from an earlier step to a later one, so the steps are sorted by their dependences
(Allen and Kennedy). A cycle is harmless if it only accumulates. Any other keeps the loop serial,
but the loops around it may still be vectorized: it then runs on whole arrays, as if interchanged.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphkit import ops
from graphkit.analyzers.access_patterns import Access
from graphkit.analyzers.affine import Affine, user_name
from graphkit.analyzers.dependence import Dependence
from graphkit.analyzers.recurrences import Recurrence
from graphkit.ir import Sym, index
from graphkit.ops.lanes import Disjoint
from graphkit.transformers.vectorize.guards import Guards
from graphkit.transformers.vectorize.nest import Blocked, Nest
from graphkit.transformers.vectorize.steps import Step, components, flatten
from graphkit.transformers.vectorize.updates import Update, find_updates, reorders

_SHORT_LOOP, _MAX_UNROLLED = 5, 300


class Mode(enum.Enum):
    AXIS = "one more axis of the lanes"
    BOX = "an axis that covers its range in every lane, with a mask for the rest"
    RAGGED = "the iterations of all the lanes, laid end to end"
    UNROLLED = "a copy of the body for each iteration"
    LOCKSTEP = "a loop whose iterations all the lanes take together"
    DIVERGENT = "a loop that goes on with the lanes that have not finished"

    @property
    def is_vector(self) -> bool:
        return self in (Mode.AXIS, Mode.BOX, Mode.RAGGED)


class Group(NamedTuple):
    """Steps that must be emitted together, and the carried values that they compute."""

    steps: list[Step]
    recurrences: list[Recurrence]


@dataclass(eq=False)
class Plan:
    loop: Sym
    mode: Mode
    reason: str = ""
    """Why it is not vectorized."""
    groups: list[Group] = field(default_factory=list)
    inner: dict[Sym, Plan] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        return [step for group in self.groups for step in group.steps]

    def walk(self) -> list[Plan]:
        return [self, *(plan for inner in self.inner.values() for plan in inner.walk())]


class _Pending(NamedTuple):
    """A dependence that the order of the outer loops and their steps has not settled."""

    dependence: Dependence
    crosses_lanes: bool = False


class Planner:
    """Makes the `plan` for a nest whose outermost loop is vectorized, or raises `Blocked`."""

    def __init__(self, nest: Nest, exact: bool) -> None:
        self.nest, self.exact = nest, exact
        self.guards = Guards(nest)
        if reason := self._obstacle(nest.loop):
            raise Blocked(reason)
        self.dependences = self._dependences()
        self.updates = self._updates()
        """By the statement that stores."""
        self._acts_at = {x.read: sym for sym, x in self.updates.items()}
        pending = [_Pending(d) for d in self.dependences if not self._commutes(d)]
        self.plan = self._body(Plan(nest.loop, Mode.AXIS), pending, {})

    # ---- Dependences ----

    def _dependences(self) -> list[Dependence]:
        nest, found = self.nest, []
        for a, b in nest.dependences.pairs(nest.loop):
            if a.array is not b.array and all(nest.is_invariant(x.array) for x in (a, b)):
                self.guards.tests[Disjoint, *sorted((a.array, b.array), key=lambda x: x.id)] = None
            else:
                found += nest.dependences.between(a, b, nest.loop, self._trust)
        return found

    def _trust(self, access: Access, axis: int) -> bool:
        self.guards.require_whole(access)
        sign = access.signs[axis]
        return sign > 0 if sign else self.guards.require(access.indices[axis], region=access)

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
        if not self.keeps_order(update):
            return True
        single = update.read.sym.op.inputs and isinstance(update.write.sym.op, ops.Store)
        value = update.write.sym.op.inputs[-1]
        single = single and any(x is update.read.sym for x in value.op.inputs)
        irregular = not all(map(self.nest.patterns.is_affine, update.write.indices))
        return bool(single) and irregular and value.dtype == update.write.array.dtype

    def update_of(self, access: Access) -> Update | None:
        update = self.updates.get(self._acts_at.get(access, access.sym))
        return update if update and access in (update.read, update.write) else None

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

    # ---- Modes ----

    def _obstacle(self, loop: Sym) -> str:
        """What keeps a loop serial whatever its statements do."""
        op = loop.op
        if not isinstance(op, ops.For):
            return "it runs until a condition fails"
        if op.keep_going is not None:
            return "it may end early"
        for sym in op.carried:
            if sym.type.mutable:
                return f"it rebinds the array {user_name(sym) or 'that it carries'}"
        return ""

    def _inner(self, loop: Sym, pending: list[_Pending], outer: dict[Sym, Mode]) -> Plan:
        op, reason = loop.op, self._obstacle(loop)
        if not isinstance(op, ops.Loop) or loop.type.mutable:
            raise Blocked(reason)
        vector, serial = None, Mode.DIVERGENT
        if isinstance(op, ops.For) and not reason:
            vector, serial, reason = self._modes(loop, outer)
        if vector is not None:
            try:
                return self._body(Plan(loop, vector), pending, outer)
            except Blocked as error:
                reason = str(error)
        return self._body(Plan(loop, serial, reason), pending, outer)

    def _modes(self, loop: Sym, outer: dict[Sym, Mode]) -> tuple[Mode | None, Mode, str]:
        """How a `For` could run in lanes, and how without. If not in lanes, why."""
        nest, trips = self.nest, self.guards.trips(loop)
        start, stop, step = nest.bounds(loop)
        atoms = [x for bound in (start, stop, step) for x in bound.atoms if not nest.is_known(x)]
        modes = [outer.get(nest.patterns.iterators.get(x.sym, x.sym)) for x in atoms]
        if all(mode in (Mode.LOCKSTEP, Mode.UNROLLED) for mode in modes):
            count = trips.constant if trips else None
            if count is not None and count <= _SHORT_LOOP:
                fits = self._unrolled_size(loop, outer) <= _MAX_UNROLLED
                return None, Mode.UNROLLED if fits else Mode.LOCKSTEP, "it is short"
            if self._slides(loop, count, outer):
                return None, Mode.LOCKSTEP, "it slides a window"
            return trips and Mode.AXIS, Mode.LOCKSTEP, "its step varies"
        if step.constant in (1, -1) and self.box(loop) and Mode.DIVERGENT not in outer.values():
            return Mode.BOX, Mode.DIVERGENT, ""
        # Laying iterations end to end allocates them all, which an array of that size excuses.
        stored = all(isinstance(x.sym.op, ops.Load) for x in atoms) and step == 1
        return Mode.RAGGED if stored else None, Mode.DIVERGENT, "its range differs between lanes"

    def box(self, loop: Sym) -> tuple[Affine, Affine] | None:
        """The least and the greatest value of an iterator in the whole nest."""
        at = Affine.of(loop.op.blocks[0].inputs[0])
        low, high = self.guards.lowest(at), self.guards.highest(at)
        return (low, high) if low and high else None

    def _unrolled_size(self, loop: Sym, outer: dict[Sym, Mode]) -> int:
        size = sum(sym not in self.nest.hoisted for sym, _ in loop.op.blocks[0].walk())
        for repeated in loop, *(sym for sym, mode in outer.items() if mode is Mode.UNROLLED):
            size *= (self.guards.trips(repeated) or Affine()).constant or 0
        return size

    def _slides(self, loop: Sym, count: int | None, outer: dict[Sym, Mode]) -> bool:
        """Whether the loop is the shorter of two whose iterators are added up in an index."""
        own = loop.op.blocks[0].inputs[0]
        for other in (sym for sym, mode in outer.items() if mode.is_vector):
            length = (self.guards.trips(other) or Affine.of(other)).constant
            if count is not None and length is not None and length < count:
                continue
            for at in (at for access in self.nest.patterns.inside[loop] for at in access.indices):
                apart = at.coefficient(other.op.blocks[0].inputs[0]).constant
                if at.coefficient(own).constant in (1, -1) and 0 < abs(apart or 0) < (count or 5):
                    return True
        return False

    # ---- The order of the steps ----

    def _body(self, plan: Plan, pending: list[_Pending], outer: dict[Sym, Mode]) -> Plan:
        loop, body = plan.loop, plan.loop.op.blocks[0]
        carried = {Step(r.source): r for r in self.nest.recurrences[loop] if plan.mode.is_vector}
        steps = [*carried, *flatten(self.nest, body, self.updates)]
        step_of = {sym: step for step in steps for sym in step.symbols}
        needs = {step: [step_of[x] for x in step.uses if x in step_of] for step in steps}
        for step in steps:
            step_of.update((x.sym, step) for x in self.nest.patterns.inside.get(step.sym, ()))
        causes: dict[tuple[Step, Step], Dependence] = {}
        deeper: defaultdict[Step, list[_Pending]] = defaultdict(list)
        for item in filter(None, (self._unsettled(x, plan, len(outer)) for x in pending)):
            d = item.dependence
            source, sink = (step_of[self._acts_at.get(x, x.sym)] for x in (d.source, d.sink))
            if source is not sink:
                needs[sink].append(source)
                causes[source, sink] = _more_telling(causes.get((source, sink), d), d)
            elif source.sym.op.blocks:
                deeper[source].append(item)
            elif d.kind == "flow" and self.update_of(d.sink) is None:
                raise Blocked(str(d))
        cycles = dict(needs)
        for step, recurrence in carried.items():
            cycles[step] = [step_of[x] for x in [recurrence.result] if x in step_of]
        for members in components(steps, cycles):
            plan.groups.append(self._group(plan, members, carried, needs, causes))
        for step in steps:
            if step.sym.op.blocks:
                plan.inner[step.sym] = self._inner(
                    step.sym, deeper[step], outer | {loop: plan.mode}
                )
        return plan

    def _unsettled(self, item: _Pending, plan: Plan, depth: int) -> _Pending | None:
        way = item.dependence.directions[depth]
        if plan.mode.is_vector:
            return _Pending(item.dependence, item.crosses_lanes or way != "=")
        if item.crosses_lanes and (way in ">*" or plan.mode is Mode.DIVERGENT):
            raise Blocked(str(item.dependence))
        return item if way == "=" else None

    def _group(
        self,
        plan: Plan,
        members: list[Step],
        carried: dict[Step, Recurrence],
        needs: dict[Step, list[Step]],
        causes: dict[tuple[Step, Step], Dependence],
    ) -> Group:
        steps = []
        for cycle in components(members, needs) if members[1:] else [members]:
            if cycle[1:]:
                inside = set(cycle)
                blamed = [d for ends, d in causes.items() if inside.issuperset(ends)]
                raise Blocked(str(min(blamed, key=_vagueness)))
            steps += [step for step in cycle if step not in carried]
        group = Group(steps, [carried[step] for step in members if step in carried])
        for recurrence in group.recurrences:
            name = user_name(recurrence.source) or "a value"
            if self.exact and reorders(recurrence.ufunc, recurrence.source):
                in_order = len(recurrence.terms) == 1 and not recurrence.loops
                if not in_order or (plan.mode is not Mode.RAGGED and plan.loop is not self.nest.loop):
                    raise Blocked(f"exact=True keeps the order in which {name} accumulates")
            if not _can_compute(recurrence, group, plan.mode):
                raise Blocked(f"{name} depends on its value in the iteration before")
        return group


def _can_compute(recurrence: Recurrence, group: Group, mode: Mode) -> bool:
    if recurrence.ufunc is np.multiply and recurrence.source.type is index:
        return False  # It would soon outgrow 64 bits.
    if recurrence.kind == "reduction":
        return all(other.kind == "reduction" for other in group.recurrences)
    if recurrence.kind == "general" or group.recurrences[1:] or mode is Mode.RAGGED:
        return False
    if recurrence.kind == "previous":
        return mode is Mode.AXIS and not group.steps
    # The steps run twice: for the terms, and again with the partial results.
    effects = (step.sym.op for step in group.steps)
    return not any(op.blocks or op.has_writes or op.observable for op in effects)


def _vagueness(dependence: Dependence) -> tuple[bool, bool, bool]:
    carried = dependence.carrier is not None
    return not carried, dependence.kind != "flow", None in dependence.distances


def _more_telling(a: Dependence, b: Dependence) -> Dependence:
    return min(a, b, key=_vagueness)
