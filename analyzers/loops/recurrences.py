"""What each loop does with the values that it carries: sums, scans, delays and true recurrences.

A value *accumulates* if every path from it to its next version applies one associative operator to
it and to terms that do not depend on it. Paths may go through branches and inner loops.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from graphkit import Op, Pass, Program, Scalar, Sym, constant, ops
from graphkit.analyzers.loops.affine import user_name
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.kit import table

_OPERATORS: dict[type[Op], np.ufunc] = {
    ops.Add: np.add,
    ops.Sub: np.add,
    ops.Mul: np.multiply,
    ops.BitAnd: np.bitwise_and,
    ops.BitOr: np.bitwise_or,
    ops.BitXor: np.bitwise_xor,
    ops.Maximum: np.maximum,
    ops.Minimum: np.minimum,
    ops.ScalarMax: np.maximum,
    ops.ScalarMin: np.minimum,
}


@dataclass(eq=False)
class Recurrence:
    """How `result` follows from `source`. For a carried value, it is the next iteration's."""

    source: Sym
    result: Sym
    kind: Literal["reduction", "scan", "previous", "last", "winner", "general"] = "general"
    """A `reduction` accumulates, and a `scan` also uses the partial results. `previous` does not
    depend on the source, and `last` is either the source or a value that does not. A `winner`
    is assigned just when its `leader` finds a new minimum or maximum, as a position is."""
    leader: Recurrence | None = None
    ufunc: np.ufunc | None = None
    """The operator of a reduction or a scan."""
    terms: list[Sym] = field(default_factory=list)
    """What is accumulated."""
    chain: set[Sym] = field(default_factory=set)
    """The source and its later versions."""
    loops: list[Sym] = field(default_factory=list)
    """The inner loops that the chain goes through."""
    assignments: list[tuple[int, int]] = field(default_factory=list)
    """The ids of the branches, and the side of each, that give it a term in place of a version."""
    tests: set[Sym] = field(default_factory=set)
    """The comparisons that make it a minimum or a maximum."""
    observed: bool = True
    """Whether anything but the chain uses a version."""


class Recurrences:
    """What `RecurrenceAnalyzer` finds. A loop gives one `Recurrence` for each carried value."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._known: dict[Sym, list[Recurrence]] = {}

    def __getitem__(self, loop: Sym) -> list[Recurrence]:
        if loop not in self._known:
            self._known[loop] = [self.between(*pair, loop) for pair in _carried(loop.op)]
            for recurrence in self._known[loop]:
                self._find_winners(recurrence, loop)
        return self._known[loop]

    def is_search(self, loop: Sym) -> bool:
        """Whether it can exit early, and the iterations that do not exit change nothing."""
        op = loop.op
        if not isinstance(op, ops.For) or op.keep_going is None or loop.type.mutable:
            return False
        inside = [sym for sym, _ in op.body.walk()]
        if any(x.op.has_writes or isinstance(x.op, ops.Loop) for x in inside):
            return False
        test, side = op.keep_going, 1
        while isinstance(test.op, ops.Not):
            test, side = test.op.x, 1 - side
        exits = {
            (x.id, side) for x in inside if isinstance(x.op, ops.If) and x.op.condition is test
        }
        return all(
            not x.observed and x.kind in ("previous", "last") and exits.issuperset(x.assignments)
            for x in self[loop]
        )

    def _find_winners(self, leader: Recurrence, loop: Sym) -> None:
        strict = [test for test in leader.tests if isinstance(test.op, ops.Less | ops.Greater)]
        if leader.kind != "scan" or len(leader.terms) != 1 or len(strict) != 1:
            return
        winners = [
            x
            for x in self._known[loop]
            if x.kind == "last" and not x.observed and x.assignments == leader.assignments
        ]
        rest = self._influence(leader.source, loop) - leader.chain - leader.tests
        if not rest.difference(*(x.chain for x in winners)):
            leader.kind, leader.observed = "reduction", False
            for winner in winners:
                winner.kind, winner.leader = "winner", leader

    def between(self, source: Sym, result: Sym, end: Sym) -> Recurrence:
        """How `result` follows from `source`. `end` is the statement that takes the result."""
        found, influenced = Recurrence(source, result, chain={source}), self._influence(source, end)
        if result not in influenced:
            found.kind, found.observed = "previous", bool(self._users[source])
            return found
        operators: set[np.ufunc | None] = set()
        pending = [result]
        while pending:
            if (sym := pending.pop()) not in found.chain:
                found.chain.add(sym)
                if not _same_kind(sym, source, end):
                    return found
                if (earlier := _Link(found, influenced, operators).follow(sym)) is None:
                    return found
                pending += earlier
        found.observed = bool(influenced - found.chain - found.tests)
        if operators <= {None}:
            found.kind = "last"
        elif len(operators) == 1 and None not in operators:
            found.kind, found.ufunc = "scan" if found.observed else "reduction", operators.pop()
        return found

    def _influence(self, source: Sym, end: Sym) -> set[Sym]:
        """What depends on `source`, until `end` has run."""
        found, pending = {source}, [source]
        while pending:
            sym = pending.pop()
            for user in self._users[sym]:
                # A loop's results come after it, but a store's other operands are just uses.
                is_past = user.time >= end.time if end.op.blocks else user is end
                if user not in found and not is_past:
                    found.add(user)
                    pending.append(user)
            if end.op.blocks and any(sym is x for x in end.op.controls()):
                found.add(end)
        return found

    @functools.cached_property
    def _users(self) -> defaultdict[Sym, list[Sym]]:
        """What each value goes into or decides."""
        users: defaultdict[Sym, list[Sym]] = defaultdict(list)
        for sym, op in self.program.walk():
            flows = op.flows() if op.blocks else None
            if flows is not None:
                for flow in flows:
                    for source in flow.sources(op):
                        users[source] += flow.targets(op)
                inner = [(s, x) for block in op.blocks for s, x in block.walk()]
                decided = [s for s, x in inner if x.has_writes or x.observable or x.may_fail()]
                for control in op.controls():
                    users[control] += decided
            elif isinstance(op, ops.Project) and (flows := op.source.op.flows()) is not None:
                made = op.source.op
                sources = [x for f in flows if f.output == op.position for x in f.sources(made)]
                for source in *sources, *made.controls():
                    users[source].append(sym)
            else:
                for source in op.uses:
                    users[source].append(sym)
        return users

    def __rich__(self) -> Any:
        rows = [
            (
                loop_name(loop),
                user_name(r.source) or r.source,
                r.kind,
                r.ufunc.__name__ if r.ufunc else "",
            )
            for loop, _ in self.program.walk()
            for r in self[loop]
        ]
        return table("Recurrences", ("loop", "value", "kind", "operator"), rows)


def _carried(op: Op) -> list[tuple[Sym, Sym]]:
    """Each input of a loop's body that is carried, and the result that gives its next value."""
    if len(op.blocks) != 1 or not op.repeats(body := op.blocks[0]):
        return []
    flows = (x for x in op.flows() or () if len(x.inputs) == len(x.results) == 1)
    return [(body.inputs[x.inputs[0][1]], body.results[x.results[0][1]]) for x in flows]


def _same_kind(sym: Sym, source: Sym, end: Sym) -> bool:
    """Whether a version has the source's type. In memory, floats are rounded as they are stored."""
    if not isinstance(sym.type, Scalar):
        return False
    stored = not end.op.blocks and sym.type.kind == source.numeric.kind == "f"
    return stored or sym.type is source.type


@dataclass
class _Link:
    """Follows a chain one statement back. None among the operators stands for an assignment."""

    found: Recurrence
    influenced: set[Sym]
    operators: set[np.ufunc | None]

    def follow(self, sym: Sym) -> list[Sym] | None:
        op = sym.op
        if type(op) in _OPERATORS:
            return self.operation(op)
        if not isinstance(op, ops.Project):
            return None
        made = op.source.op
        if isinstance(made, ops.If):
            values = [block.results[op.position] for block in made.blocks]
            sides = [side for side, value in enumerate(values) if value not in self.influenced]
            self.found.assignments += [(op.source.id, side) for side in sides]
            return self.branch(made.condition, values)
        if isinstance(made, ops.Loop) and self.influenced.isdisjoint(made.controls()):
            self.found.loops.append(op.source)
            self.found.chain.add(made.carried[op.position])
            versions = [
                made.inputs[op.position - len(made.carried)],
                made.blocks[0].results[op.position],
            ]
            return versions if self.influenced.issuperset(versions) else None
        return None

    def operation(self, op: Op) -> list[Sym] | None:
        version, term = op.inputs
        if term in self.influenced:
            # `max(x, best)` forgets `best` when `x` is NaN, which is not associative.
            forgets = isinstance(op, ops.Extremum) and version.numeric.kind == "f"
            if version in self.influenced or forgets or isinstance(op, ops.Sub):
                return None
            version, term = term, version
        self.operators.add(_OPERATORS[type(op)])
        self.found.terms.append(term)
        return [version]

    def branch(self, condition: Sym, values: list[Sym]) -> list[Sym] | None:
        versions = [value for value in values if value in self.influenced]
        assigned = [value for value in values if value not in self.influenced]
        self.found.terms += assigned
        if condition in self.influenced and len(assigned) == 1 and set(versions) == {condition}:
            # `ok = ok and x` and `found = found or x`
            self.operators.add(np.bitwise_and if values[1] is condition else np.bitwise_or)
            return versions
        if condition in self.influenced:
            return self.comparison(condition, values) if len(assigned) == 1 else None
        for value in assigned:
            flag = constant(value) if getattr(value.type, "kind", "") == "b" else None
            self.operators.add(None if flag is None else np.bitwise_or if flag else np.bitwise_and)
        return versions

    def comparison(self, condition: Sym, values: list[Sym]) -> list[Sym] | None:
        """`if x > best: best = x` is a maximum."""
        test = condition.op
        if not isinstance(test, ops.Less | ops.LessEqual | ops.Greater | ops.GreaterEqual):
            return None
        chosen, other = map(_uncast, values)
        greater, smaller = map(_uncast, test.inputs)
        if isinstance(test, ops.Less | ops.LessEqual):
            greater, smaller = smaller, greater
        forgets = values[0] in self.influenced and values[0].numeric.kind == "f"
        if forgets or values[0].numeric.kind == "c" or {chosen, other} != {greater, smaller}:
            return None
        self.operators.add(np.maximum if chosen is greater else np.minimum)
        self.found.tests.add(condition)
        return [value for value in values if value in self.influenced]


def _uncast(sym: Sym) -> Sym:
    op = sym.op
    return op.x if isinstance(op, ops.Cast) and np.can_cast(op.x.dtype, sym.dtype) else sym


class RecurrenceAnalyzer(Pass):
    """Finds the `Recurrences` of a program's loops."""

    def process(self, program: Program) -> Recurrences:
        return Recurrences(program)
