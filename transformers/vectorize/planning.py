"""Choosing how each loop of a nest runs, and in what order its statements do.

A vectorized loop runs each step for all its iterations before the next step. That is right if every
dependence goes from an earlier step to a later one, so the steps are sorted by their dependences
(Allen and Kennedy). A cycle is harmless if it only accumulates. Any other keeps the loop serial,
but the loops around it may still be vectorized: it then runs on whole arrays, as if interchanged.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from graphkit import Refusal, Sym, index, ops
from graphkit.analyzers.loops.affine import Affine, Atom, user_name
from graphkit.analyzers.loops.associative import reorders
from graphkit.analyzers.loops.dependence import Dependence
from graphkit.analyzers.loops.recurrences import Recurrence
from graphkit.kit import INPUT
from graphkit.transformers.vectorize.conflicts import Conflicts, most_telling
from graphkit.transformers.vectorize.entry_tests import LaneGuards
from graphkit.transformers.vectorize.modes import Cluster, Mode, Plan
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.steps import Task, components, flatten

_SHORT_LOOP, _MAX_UNROLLED, _MAX_LAG = 5, 300, 4
# Each failed try at a loop plans the loops in it again, so a deep nest needs a limit.
_MAX_TRIES = 200

Outer: TypeAlias = dict[Sym, Plan]


class _Pending(NamedTuple):
    """A dependence that the order of the outer loops and their steps has not settled."""

    dependence: Dependence
    crosses_lanes: bool = False


def _hindrance(loop: Sym) -> str:
    """What keeps a loop serial whatever its statements do."""
    op = loop.op
    for sym in op.carried if isinstance(op, ops.Loop) else ():
        if sym.type.mutable:
            return f"it rebinds {user_name(sym) or 'an array'}"
    if not isinstance(op, ops.For):
        return "it runs until a condition fails"
    return "" if op.keep_going is None else "it may end early"


class Planner:
    """Makes the `plan` for a nest whose outermost loop is vectorized, or raises `Refusal`."""

    def __init__(self, nest: Nest, exact: bool) -> None:
        self.nest, self.exact = nest, exact
        is_search = nest.recurrences.is_search(nest.loop)
        if (reason := _hindrance(nest.loop)) and not is_search:
            raise Refusal(reason)
        self.guards = LaneGuards(nest)
        self.conflicts = Conflicts(self.guards, exact)
        self._tries = _MAX_TRIES + len(nest.statements)
        # A store that another lane reads must not wait for the other side of its branch.
        self._apart = set(self.conflicts.updates) | {
            d.source.sym
            for d in self.conflicts.ordered
            if d.kind == "flow" and d.directions.endswith("=") and None in d.distances
        }
        pending = [_Pending(d) for d in self.conflicts.ordered]
        if is_search:
            self.plan = self._body(Plan(nest.loop, Mode.SEARCH), pending, {})
            return
        try:
            self.plan = self._first(self._axes(nest.loop, pending, 0), pending, {})
        except Refusal:
            fewer = [x for x in pending if not self.conflicts.rule_out(x.dependence)]
            has_loops = any(isinstance(x.op, ops.Loop) for x in nest.statements)
            distributes = not has_loops and not self.conflicts.scratch
            if len(fewer) == len(pending) and not distributes:
                raise
            self.plan = self._body(Plan(nest.loop, Mode.AXIS, distributes=distributes), fewer, {})

    # ---- Modes ----

    def _first(self, options: Iterator[Plan], pending: list[_Pending], outer: Outer) -> Plan:
        """The first option that works. Each is told why the best one did not."""
        reason = ""
        for plan in options:
            plan.reason = plan.reason or reason
            try:
                return self._body(plan, pending, outer)
            except Refusal as error:
                reason = reason or str(error)
        raise Refusal(reason)

    def _axes(self, loop: Sym, pending: list[_Pending], depth: int) -> Iterator[Plan]:
        yield Plan(loop, Mode.AXIS)
        moving = [x.dependence for x in pending if x.dependence.directions[depth] != "="]
        pivots = (self.conflicts.pivot(d, loop) for d in moving if d.kind == "flow")
        if self.nest.bounds(loop)[2] == 1 and (pivot := next(filter(None, pivots), None)):
            yield Plan(loop, Mode.SPLIT, pivot=pivot)

    def _options(self, loop: Sym, pending: list[_Pending], outer: Outer) -> Iterator[Plan]:
        """The ways in which an inner loop could run, best first."""
        if reason := _hindrance(loop):
            if loop.type.mutable:
                raise Refusal(reason)
            yield Plan(loop, Mode.DIVERGENT, reason)
            return
        start, stop, step = self.nest.bounds(loop)
        yield from self._shifted(loop, outer)
        if self._is_shared(outer, start, stop, step):
            yield from self._with_one_range(loop, pending, outer)
        else:
            yield from self._with_own_ranges(loop)

    def _shifted(self, loop: Sym, outer: Outer) -> Iterator[Plan]:
        """For a range like `range(i, i + 3)`, which is as long in every lane."""
        (start, _, step), trips = self.nest.bounds(loop), self.guards.trips(loop)
        if self._is_shared(outer, start) or not trips or not self._is_shared(outer, trips, step):
            return
        if _is_short(trips) and self._unrolled_size(loop, outer) <= _MAX_UNROLLED:
            yield Plan(loop, Mode.UNROLLED, "it is short", shifted=True)
        yield Plan(loop, Mode.AXIS, shifted=True)
        yield Plan(loop, Mode.LOCKSTEP, shifted=True)

    def _with_one_range(self, loop: Sym, pending: list[_Pending], outer: Outer) -> Iterator[Plan]:
        trips = self.guards.trips(loop)
        if _is_short(trips):
            fits = self._unrolled_size(loop, outer) <= _MAX_UNROLLED
            yield Plan(loop, Mode.UNROLLED if fits else Mode.LOCKSTEP, "it is short")
        elif self._slides(loop, trips.constant if trips else None, outer):
            yield Plan(loop, Mode.LOCKSTEP, "it slides a window")
        elif trips is None:
            yield Plan(loop, Mode.LOCKSTEP, "its step varies")
        else:
            yield from self._axes(loop, pending, len(outer))
            yield Plan(loop, Mode.LOCKSTEP)
            if not self._unknowns(loop) and (lag := self._lag(loop, pending, outer)):
                yield Plan(loop, Mode.WAVEFRONT, lag=lag)

    def _with_own_ranges(self, loop: Sym) -> Iterator[Plan]:
        step = self.nest.bounds(loop)[2]
        if step.constant in (1, -1) and self.guards.box(loop):
            yield Plan(loop, Mode.BOX)
            yield Plan(loop, Mode.MASKED)
            return
        # Laying iterations end to end allocates them all, which an array of that size excuses.
        if step == 1 and all(isinstance(x.sym.op, ops.Load) for x in self._unknowns(loop)):
            yield Plan(loop, Mode.RAGGED)
        yield Plan(loop, Mode.DIVERGENT, "its range differs between lanes")

    def _unknowns(self, loop: Sym) -> list[Atom]:
        """What a loop's bounds depend on that is not there on entry to the nest."""
        atoms = (atom for bound in self.nest.bounds(loop) for atom in bound.atoms)
        return [atom for atom in atoms if not self.nest.is_known(atom)]

    def _is_shared(self, outer: Outer, *values: Affine) -> bool:
        """Whether some integers are the same in all the lanes."""
        atoms = [x for value in values for x in value.atoms if not self.nest.is_known(x)]
        loops = {self.nest.patterns.iterators.get(x.sym, x.sym) for x in atoms}
        together = Mode.LOCKSTEP, Mode.UNROLLED, Mode.MASKED
        return all(x in outer and outer[x].mode in together and not outer[x].shifted for x in loops)

    def _unrolled_size(self, loop: Sym, outer: Outer) -> int:
        size = sum(sym not in self.nest.hoisted for sym, _ in loop.op.blocks[0].walk())
        for repeated in loop, *(sym for sym, x in outer.items() if x.mode is Mode.UNROLLED):
            size *= (self.guards.trips(repeated) or Affine()).constant or 0
        return size

    def _slides(self, loop: Sym, count: int | None, outer: Outer) -> bool:
        """Whether the loop is the shorter of two whose iterators are added up in an index."""
        own = loop.op.blocks[0].inputs[0]
        for other in (sym for sym, x in outer.items() if x.mode.is_vector):
            length = (self.guards.trips(other) or Affine.of(other)).constant
            if count is not None and length is not None and length < count:
                continue
            for at in (at for access in self.nest.patterns.inside[loop] for at in access.indices):
                apart = abs(at.coefficient(other.op.blocks[0].inputs[0]).constant or 0)
                if at.coefficient(own).constant in (1, -1) and 0 < apart < (count or _SHORT_LOOP):
                    return True
        return False

    def _lag(self, loop: Sym, pending: list[_Pending], outer: Outer) -> int:
        """How far each lane must trail the one before for all that it needs to be done, or 0."""
        depth, lag = len(outer), 1
        along = any(x.dependence.carrier is loop for x in pending)
        if not along or [*outer.values()][-1].mode is not Mode.AXIS or self.conflicts.scratch:
            return 0
        for d in (x.dependence for x in pending if x.crosses_lanes):
            down, across = d.distances[depth - 1 : depth + 1]
            if d.directions[:depth] != "<".rjust(depth, "=") or not down or across is None:
                return 0
            lag = max(lag, -across // down + 1)
        return lag if lag <= _MAX_LAG else 0

    # ---- The order of the steps ----

    def _unsettled(self, item: _Pending, plan: Plan, depth: int) -> _Pending | None:
        """What is left of a dependence for the order of a loop's steps to see to."""
        d, crosses = item
        way, mode = d.directions[depth], plan.mode
        if mode is Mode.WAVEFRONT and crosses:
            return None
        # Directions compare iterators, which says nothing if lanes are at different ones at once.
        out_of_step = mode is Mode.DIVERGENT or (plan.shifted and not mode.is_vector)
        if crosses and (out_of_step or (way in ">*" and not _is_one_run(mode))):
            raise Refusal(str(d))
        if way == "=":
            return item
        at_pivot = mode is Mode.SPLIT and self.conflicts.pivot(d, plan.loop) == plan.pivot
        return _Pending(d, True) if mode.is_vector and not at_pivot else None

    def _body(self, plan: Plan, pending: list[_Pending], outer: Outer) -> Plan:
        self._tries -= 1
        if self._tries < 0:
            raise Refusal("the loops in it are too deeply nested to plan")
        pending = [x for x in (self._unsettled(x, plan, len(outer)) for x in pending) if x]
        graph = _Graph(self, plan, flatten(self.nest, plan.loop.op.blocks[0], self._apart))
        deeper: defaultdict[Sym, list[_Pending]] = defaultdict(list)
        for item in pending:
            if (inner := graph.add(item.dependence)) is not None:
                deeper[inner].append(item)
        plan.groups = graph.groups()
        outer = outer | {plan.loop: plan}
        for loop in (step.sym for step in graph.steps if step.sym.op.blocks):
            options = self._options(loop, deeper[loop], outer)
            plan.inner[loop] = self._first(options, deeper[loop], outer)
        return plan


def _is_short(trips: Affine | None) -> bool:
    return trips is not None and trips.constant is not None and trips.constant <= _SHORT_LOOP


def _is_one_run(mode: Mode) -> bool:
    return mode.is_vector and mode is not Mode.SPLIT


class _Graph:
    """The steps of one loop, and which must come before which."""

    def __init__(self, planner: Planner, plan: Plan, steps: list[Task]) -> None:
        self.planner, self.plan, nest = planner, plan, planner.nest
        recurrences = nest.recurrences[plan.loop] if plan.mode.is_vector else []
        self.carried = {Task(x.source): x for x in recurrences}
        self.steps = [*self.carried, *steps]
        self.step_of = {sym: step for step in self.steps for sym in step.symbols}
        self.needs = {
            step: [self.step_of[x] for x in step.uses if x in self.step_of] for step in self.steps
        }
        for step in steps:
            self.step_of.update((x.sym, step) for x in nest.patterns.inside.get(step.sym, ()))
        self.causes: list[tuple[Task, Task, Dependence]] = []
        self.relays: list[tuple[Task, Task]] = []
        """Each store that a scan passes on, and the load that stands for its value."""

    def add(self, d: Dependence) -> Sym | None:
        """Order the ends of a dependence. If both are in one inner loop, return that loop."""
        conflicts = self.planner.conflicts
        ends = [conflicts.acts_at(x) for x in (d.source, d.sink)]
        if any(isinstance(x.op, ops.View) and x not in self.step_of for x in ends):
            return None  # It is taken once, and what is done through it has dependences of its own.
        source, sink = (self.step_of[x] for x in ends)
        if source is sink and source.sym.op.blocks:
            return source.sym
        if self.plan.mode is Mode.AXIS and (scan := conflicts.passed_on(d, self.plan.loop)):
            self.carried[sink] = scan
            self.relays.append((source, sink))
        elif source is not sink:
            self.needs[sink].append(source)
            self.causes.append((source, sink, d))
        elif d.kind == "flow" and conflicts.update_of(d.sink) is None:
            raise Refusal(str(d))
        return None

    def groups(self) -> list[Cluster]:
        edges = {step: list(needs) for step, needs in self.needs.items()}
        for step, recurrence in self.carried.items():
            edges[step] += [self.step_of[x] for x in [recurrence.result] if x in self.step_of]
        groups = [self._group(members) for members in components(self._preferred(), edges)]
        serial = [group for group in groups if group.reason]
        if serial and not (self.plan.distributes and len(serial) < len(groups)):
            raise Refusal(serial[0].reason)
        return self._distributed(serial, edges) if serial else groups

    def _preferred(self) -> list[Task]:
        """The steps in the order that they keep where they may.

        An int from data may give the strip up, which it can only do before anything is overwritten.
        """
        final = self.planner.conflicts.overwrites
        from_data = any(
            sym.type is index and any(x.type is not index for x in sym.op.inputs)
            for sym in self.planner.nest.statements
            if isinstance(sym.op, ops.Elementwise)
        )
        return sorted(self.steps, key=lambda x: (from_data and x.sym in final, x in self.carried))

    def _distributed(self, serial: list[Cluster], edges: dict[Task, list[Task]]) -> list[Cluster]:
        """The groups again, with each branch or update that has a serial step in one piece."""
        reasons = {step: group.reason for group in serial for step in group.steps}
        reasons |= {self.step_of[x.source]: g.reason for g in serial for x in g.recurrences}
        branches: defaultdict[Sym, list[Task]] = defaultdict(list)
        for step in self.steps:
            branches[self.planner.nest.outermost.get(step.sym, step.sym)].append(step)
        for store, update in self.planner.conflicts.updates.items():
            branches[update.read.sym] += self.step_of[update.read.sym], self.step_of[store]
        for writer, reader in self.relays:
            branches[reader.sym] += writer, reader
        while True:
            found = components(self.steps, edges)
            stuck = {step for members in found if reasons.keys() & members for step in members}
            torn = [branch for branch, steps in branches.items() if stuck.intersection(steps)]
            if not torn:
                break
            for steps in map(branches.pop, torn):
                for step, following in zip(steps, [*steps[1:], steps[0]]):
                    edges[step].append(following)
        return [
            self._group(members, next((reasons[x] for x in members if x in reasons), ""))
            for members in found
        ]

    def _group(self, members: list[Task], reason: str = "") -> Cluster:
        recurrences = [self.carried[step] for step in members if step in self.carried]
        cycles = components(members, self.needs) if members[1:] else [members]
        for cycle in (set(cycle) for cycle in cycles if cycle[1:] and not reason):
            reason = str(most_telling(d for a, b, d in self.causes if a in cycle and b in cycle))
        steps = [step for cycle in cycles for step in cycle if step not in self.carried]
        for recurrence in recurrences:
            reason = reason or self._objection(recurrence, Cluster(steps, recurrences))
        if reason:  # A load that stood for a carried value is a load again.
            steps = [step for step in members if step.sym.op is not INPUT]
            recurrences = [x for x in recurrences if x.source.op is INPUT]
        return Cluster(steps, recurrences, reason)

    def _objection(self, recurrence: Recurrence, group: Cluster) -> str:
        plan, name = self.plan, user_name(recurrence.source) or "a value"
        if self.planner.exact and reorders(recurrence.ufunc, recurrence.source):
            # A scan keeps the order, but allocates every term, which only one loop can afford.
            scans = plan.mode is Mode.RAGGED or plan.loop is self.planner.nest.loop
            if len(recurrence.terms) != 1 or recurrence.loops or not scans:
                return f"exact=True keeps the order in which {name} accumulates"
        if _can_compute(recurrence, group, plan.mode):
            return ""
        return f"{name} depends on its value in the iteration before"


def _can_compute(recurrence: Recurrence, group: Cluster, mode: Mode) -> bool:
    if recurrence.ufunc is np.multiply and recurrence.source.type is index:
        return False  # It would soon outgrow 64 bits.
    if recurrence.kind == "reduction" or (recurrence.kind == "winner" and mode is not Mode.RAGGED):
        return all(other.kind in ("reduction", "winner") for other in group.recurrences)
    if recurrence.kind == "general" or group.recurrences[1:] or mode is Mode.RAGGED:
        return False
    if recurrence.kind == "previous":
        return mode is not Mode.BOX and not group.steps
    # The steps run twice: for the terms, and again with the partial results.
    effects = (step.sym.op for step in group.steps)
    return not any(op.blocks or op.has_writes or op.observable for op in effects)
