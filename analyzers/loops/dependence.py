"""Which accesses in a loop may touch the same element, and in which iterations.

Two accesses meet where their indices are equal within the bounds of their loops. Each common loop
is then tried with the second iterator above, at and below the first, outermost first, and a choice
that leaves no solution is dropped with all that would follow from it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphkit import Array, Induction, Pass, Program, Sym, ops
from graphkit.analyzers.loops.access_patterns import Access, AccessPatternAnalyzer, AccessPatterns
from graphkit.analyzers.loops.affine import Affine, Atom, implies, solvable, user_name
from graphkit.analyzers.loops.counted import trip_count
from graphkit.kit import inductions_of, table

Trust: TypeAlias = Callable[[Access, int], bool]
# The directions of a deep nest are too many to tell apart. Those after so many tries are `*`.
_MAX_TRIES = 40
_REVERSED = str.maketrans("<>", "><")


@dataclass(frozen=True, eq=False)
class Dependence:
    """`sink` may touch an element that `source` touched earlier, and one of them writes it."""

    source: Access
    sink: Access
    loops: tuple[Sym, ...]
    """The loops around both, from the one that was asked about inward."""
    directions: str
    """For each loop, whether the source's iterator comes before (`<`) the sink's, is the same
    (`=`), comes after it (`>`), or may do any of these (`*`). The first that is not `=` is `<`."""
    distances: tuple[int | None, ...]
    """For each loop, how many steps the sink's iterator is ahead, where that is one number."""

    @property
    def kind(self) -> str:
        """`flow` (a write, then a read), `anti` (a read, then a write) or `output`."""
        return "anti" if not self.source.writes else "output" if self.sink.writes else "flow"

    @property
    def carrier(self) -> Sym | None:
        """The outermost loop in which the two are in different iterations."""
        return self.loops[self.directions.index("<")] if "<" in self.directions else None

    def __str__(self) -> str:
        if isinstance(self.source.sym.op, ops.Draw) and not isinstance(
            self.source.array.type, Array
        ):
            return "its random numbers are drawn one after another"
        distance = self.distances[self.directions.index("<")] if "<" in self.directions else 0
        when = {0: "in the same iteration", 1: "one iteration earlier"}.get(
            -1 if distance is None else distance,
            "in an earlier iteration" if distance is None else f"{distance} iterations earlier",
        )
        verb = "write" if self.sink.writes else "read"
        done = "written" if self.source.writes else "read"
        if distance is None:
            return f"{self.sink} may {verb} what was {done} as {self.source} {when}"
        if self.kind == "flow":
            return f"{self.source} reads {self.sink}, written {when}"
        return f"{self.sink} overwrites {self.source}, {done} {when}"


class Dependences:
    """What `DependenceAnalyzer` finds. Each loop is worked out when it is first asked about."""

    def __init__(self, program: Program, patterns: AccessPatterns) -> None:
        self.aliases = program.aliases
        self.patterns = patterns
        self._known: dict[Sym, list[Dependence]] = {}

    def within(self, loop: Sym) -> list[Dependence]:
        """The dependences in one run of `loop`, with the loops around it standing still."""
        if loop not in self._known:
            self._known[loop] = [d for a, b in self.pairs(loop) for d in self.between(a, b, loop)]
        return self._known[loop]

    def carried_by(self, loop: Sym) -> list[Dependence]:
        """The dependences through memory between different iterations of `loop`."""
        return [dependence for dependence in self.within(loop) if dependence.carrier is loop]

    def pairs(self, loop: Sym) -> Iterator[tuple[Access, Access]]:
        """The pairs of accesses in `loop` that may share memory and are not both reads."""
        accesses = self.patterns.inside[loop]
        for at, write in enumerate(accesses):
            for other_at, other in enumerate(accesses if write.writes else ()):
                is_new = not other.writes or other_at >= at
                if is_new and self.aliases.may_alias(write.array, other.array):
                    yield write, other

    def between(
        self, a: Access, b: Access, loop: Sym, trust: Trust | None = None
    ) -> Iterator[Dependence]:
        """The dependences of two accesses, either way round, in one run of `loop`.

        `trust(access, axis)` says that the caller will check at run time that the index is not
        negative and that the access's conditions hold.
        """
        meeting = _Meeting(self, a, b, len(self.patterns.loops[loop]) - 1, trust)
        loops, distances = meeting.loops, meeting.distances()
        for directions in meeting.directions():
            steps = tuple(0 if way == "=" else n for way, n in zip(directions, distances))
            first = directions.lstrip("=")[:1]
            if not first and a.excludes(b):
                continue
            if first == "<" or (not first and (a.sym.time, a.writes) < (b.sym.time, b.writes)):
                yield Dependence(a, b, loops, directions, steps)
            elif a is not b:
                steps = tuple(n and -n for n in steps)
                yield Dependence(b, a, loops, directions.translate(_REVERSED), steps)

    def __iter__(self) -> Iterator[Dependence]:
        """The dependences in each outermost loop."""
        outermost = [loop for loop, around in self.patterns.loops.items() if len(around) == 1]
        return itertools.chain.from_iterable(map(self.within, outermost))

    def __rich__(self) -> Any:
        def row(d: Dependence) -> tuple[object, ...]:
            steps = (way if n is None else str(n) for way, n in zip(d.directions, d.distances))
            return d.kind, d.source, d.sink, ", ".join(map(loop_name, d.loops)), ", ".join(steps)

        return table("Dependences", ("kind", "from", "to", "loops", "distance"), map(row, self))


def loop_name(loop: Sym) -> str:
    """A loop as its author would name it: by its variables, if it has any."""
    inductions = (x for block in loop.op.blocks for x in inductions_of(loop.op, block))
    names = (user_name(induction.iterator) for induction in inductions)
    return " and ".join(name for name in names if name and name != "_") or "the loop"


class _Meeting:
    """The constraints under which `a`, and `b` in primed unknowns, touch one element."""

    def __init__(
        self, owner: Dependences, a: Access, b: Access, fixed: int, trust: Trust | None
    ) -> None:
        self.patterns, self.fixed = owner.patterns, fixed
        self.loops = tuple(x for x, y in zip(a.loops, b.loops) if x is y)[fixed:]
        self.nests = [
            self.patterns.inductions[x] if x is y else () for x, y in zip(a.bodies, b.bodies)
        ][fixed : fixed + len(self.loops)]
        """For each of the loops, the inductions that both accesses are under."""
        self.facts = [*a.facts, *map(self.primed, b.facts)]
        self.equations: list[Affine] = []
        self.tries = 0
        # An array that is made in the loop, or carried by it, is another one in each iteration.
        self.remade = self.patterns.level(a.array) - fixed
        self.is_private = a.array is b.array and owner.aliases.roots(a.array) == {a.array}
        are_comparable = a.array is b.array and len(a.indices) == len(b.indices)
        for axis in range(len(a.indices) if are_comparable else 0):
            first, second = (self.position(access, axis, trust) for access in (a, b))
            if first is not None and second is not None:
                self.equations += self.delinearized(first - self.primed(second))

    def position(self, access: Access, axis: int, trust: Trust | None) -> Affine | None:
        """An index counted from the start of its axis, if it is known whether it wraps."""
        at = access.indices[axis]
        if trust is not None and trust(access, axis):
            return at
        if not access.exact or not access.signs[axis]:
            return None
        if access.signs[axis] > 0:
            return at
        wraps = isinstance(access.array.type, Array)
        return at + self.patterns.size(access.array, axis) if wraps else None

    def moves(self, atom: Atom, still: int = 0) -> bool:
        return atom.kind == "span" or self.patterns.level(atom.sym) > self.fixed + still

    def primed(self, value: Affine) -> Affine:
        return Affine(
            {
                tuple(sorted(x._replace(primed=True) if self.moves(x) else x for x in product)): n
                for product, n in value.terms.items()
            }
        )

    def delinearized(self, gap: Affine) -> list[Affine]:
        """`n * row + column` is 0 only if both parts are, when the column is nearer 0 than `n`."""
        for atom in gap.atoms if gap.degree > 1 else ():
            row, column = gap.split(atom)
            n = Affine({(atom,): 1})
            if self.moves(atom) or row.constant is not None:
                continue
            if implies(self.facts, n - 1 - column) and implies(self.facts, n - 1 + column):
                return self.delinearized(row) + self.delinearized(column)
        return [gap]

    def ahead(self, induction: Induction) -> tuple[Affine, int | None]:
        """How far the iterator of `b` is above that of `a`, and the step if it is constant."""
        at = Affine.of(induction.iterator)
        return self.primed(at) - at, self.patterns.affine(induction.step).constant

    def distances(self) -> list[int | None]:
        return [None if self.remade > 0 else self.runs_ahead(nest) for nest in self.nests]

    def runs_ahead(self, nest: tuple[Induction, ...]) -> int | None:
        """How many runs of a block `b` is after `a`, if that is one number."""
        total = 0
        for induction in nest:
            steps, trips = self.steps_ahead(induction), trip_count(induction)
            if steps is None or (total and trips is None):
                return None
            total = total * (trips or 0) + steps
        return total if nest else None

    def steps_ahead(self, induction: Induction) -> int | None:
        gap, step = self.ahead(induction)
        for equation in self.equations if step else ():
            times = equation.terms.get(max(gap.terms), 0)
            offset = (equation - gap * times).constant
            if times and step and offset is not None and offset % (times * step) == 0:
                return -offset // (times * step)
        return None

    def directions(self) -> list[str]:
        equations = self.equations + self.strides()
        return sorted(set(self.refine("", self.facts, equations)))

    def strides(self) -> list[Affine]:
        """An iterator is a whole number of steps from its start."""
        found: list[Affine] = []
        for induction in itertools.chain.from_iterable(self.nests):
            at, start, _, step = map(self.patterns.affine, induction)
            if abs(step.constant or 0) > 1:
                equation = at - start - step * Affine.of(induction.iterator, "trips")
                found += equation, self.primed(equation)
        return found

    def refine(self, chosen: str, facts: list[Affine], equations: list[Affine]) -> Iterator[str]:
        depth, level_so_far = len(chosen), not chosen.strip("=")
        if chosen[: self.remade].strip("=") and self.remade > 0:
            if not self.is_private:
                yield chosen.ljust(len(self.loops), "*")
            return
        if level_so_far:
            equations = equations + self.unmoved(depth)
        if depth >= self.remade and not chosen.endswith("*") and not solvable(facts, equations):
            return
        if depth == len(self.loops):
            yield chosen
            return
        aheads = [self.ahead(induction) for induction in self.nests[depth]]
        self.tries += 1
        is_free = not any(self.mentions(gap) for gap, _ in aheads) or self.tries > _MAX_TRIES
        if is_free and not level_so_far:
            yield from self.refine(chosen + "*", facts, equations)
        elif not aheads:
            for way in "<=>":
                yield from self.refine(chosen + way, facts, equations)
        else:
            gaps = [gap for gap, _ in aheads]
            yield from self.refine(chosen + "=", facts, equations + gaps)
            for first, (gap, step) in enumerate(aheads):  # The outermost iterator that differs.
                same = equations + gaps[:first]
                for sign in 1, -1:
                    for way in "<>" if not step else "<" if sign * step > 0 else ">":
                        yield from self.refine(chosen + way, [*facts, gap * sign - 1], same)

    def mentions(self, gap: Affine) -> bool:
        iterators = set(gap.atoms)
        return any(not iterators.isdisjoint(equation.atoms) for equation in self.equations)

    def unmoved(self, still: int) -> list[Affine]:
        """What changes only with the first `still` loops is the same in one iteration of them."""
        products = (
            {p for value in self.equations + self.facts for p in value.terms} if still else ()
        )
        same = [
            Affine({p: 1})
            for p in sorted(products)
            if not any(x.primed or self.moves(x, still) for x in p)
            and any(self.moves(x, still - 1) for x in p)
        ]
        return [value - self.primed(value) for value in same]


class DependenceAnalyzer(Pass):
    """Finds the `Dependences` of a program's loops. Where it cannot tell, it reports one."""

    def process(self, program: Program) -> Dependences:
        return Dependences(program, self.analysis(AccessPatternAnalyzer))
