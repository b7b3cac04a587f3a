"""Dataflow that follows only the paths which may be taken, and learns from their conditions.

A fact belongs to a symbol, as in any `Dataflow`, but each use sees it narrowed by the tests that
must have passed on the way there. Whatever a hook reads is noted, and is the reason to ask again.
Widening overshoots a loop's bound, so once the facts are stable, they are worked out afresh from
each other, which can only tighten them.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Generic, TypeAlias

from graphkit.ir import Block, Program, Sym
from graphkit.ir.questions import conditions_of
from graphkit.ops import If, Project
from graphkit.ops.logic import Test, implied_tests
from graphkit.passes.dataflow import Dataflow, Facts, T
from graphkit.passes.flow_graph import Edge, FlowGraph, Junction, Node, Way
from graphkit.passes.uses import Uses

FactOf: TypeAlias = Callable[[Sym], T]


class ConditionalFacts(Facts[T]):
    """What a `ConditionalDataflow` finds. What never runs has the fact `bottom`."""

    def __init__(self, title: str, facts: dict[Sym, T], paths: _Paths[T]) -> None:
        super().__init__(title, facts)
        self._paths = paths

    def runs(self, block: Block) -> bool:
        """Whether the block may run."""
        return self._paths.reaches(block)

    def at(self, sym: Sym, statement: Sym) -> T:
        """The fact of `sym` where a statement uses it, under the conditions around that."""
        return self._paths.seen(sym, self._paths.tests_in(self._paths.uses.block(statement)))


class ConditionalDataflow(Dataflow[T]):
    """A forward `Dataflow` that can rule blocks out, and narrow facts by conditions.

    In the hooks, `fact_of(sym)` gives what is known so far of any other symbol.
    """

    tightening_rounds: ClassVar[int] = 2
    """How often the facts are worked out afresh, if any was widened."""

    def may_be(self, fact: T, holds: bool) -> bool:
        """Whether a condition with this fact may be true or, without `holds`, false."""
        return True

    def runs(self, sym: Sym, block: Block, fact_of: FactOf[T]) -> bool:
        """Whether a block of the statement `sym` may run, its conditions aside."""
        return True

    def narrow(self, sym: Sym, fact: T, test: Sym, holds: bool, fact_of: FactOf[T]) -> T:
        """The fact of `sym` where `test` is true, or false. It is the test or one of its operands.

        `not`, `and` and `or` have been taken apart.
        """
        return fact

    _RUN_STATE: ClassVar[tuple[str, ...]] = (*Dataflow._RUN_STATE, "_paths")

    def process(self, program: Program) -> Any:
        if self.reverse:
            raise TypeError("a ConditionalDataflow goes forward; it cannot set reverse = True")
        self._paths = _Paths(self, self.analysis(Uses))
        return ConditionalFacts(self.name, dict(super().process(program)), self._paths)

    def _solve(self, graph: FlowGraph) -> dict[Node, T]:
        facts = super()._solve(graph)
        for _ in range(self.tightening_rounds if self._has_widened else 0):
            self._paths.reached.clear()
            for node in graph.edges:
                fact = self._pull(node, self._edges(graph, node), graph, facts)
                if isinstance(node, Sym):
                    fact = self.restrict(node, self.join(self.initial(node), fact))
                facts[node] = fact
        self._paths.facts = facts
        return facts

    def _dependents(self, graph: FlowGraph, node: Node) -> Iterable[Node]:
        return [*super()._dependents(graph, node), *self._paths.readers.pop(node, ())]

    def _pull(self, node: Any, edges: list[Edge], graph: FlowGraph, facts: dict[Node, T]) -> T:
        paths = self._paths
        paths.facts, paths.reader = facts, node
        if not isinstance(node, Junction) and not paths.reaches(paths.uses.block(node)):
            return self.bottom
        taken = [edge for edge in edges if not edge.way or paths.is_open(edge.way)]
        return super()._pull(node, taken, graph, facts)

    def _arriving(self, node: Any, edge: Edge, facts: dict[Node, T]) -> T:
        paths, source = self._paths, edge.source
        if isinstance(node, Junction) or isinstance(source, Junction) or source.type.mutable:
            return facts[source]
        if edge.way is not None:
            return paths.seen(source, paths.tests_on(edge.way))
        return paths.seen(source, paths.tests_in(paths.uses.block(node)))


class _Paths(Generic[T]):
    """Which blocks and ways are open, and which tests have passed in each."""

    def __init__(self, analysis: ConditionalDataflow[T], uses: Uses) -> None:
        self.analysis, self.uses = analysis, uses
        self.facts: dict[Node, T] = {}
        self.reached: set[Block] = set()
        self.reader: Node | None = None
        """The node whose fact is being worked out."""
        self.readers: defaultdict[Node, set[Any]] = defaultdict(set)
        self._passed = functools.cache(lambda way: list(_passed(way)))
        self._tests: dict[Way, tuple[Test, ...]] = {}

    def fact_of(self, sym: Sym) -> T:
        self.readers[sym].add(self.reader)
        return self.facts[sym]

    def seen(self, sym: Sym, tests: tuple[Test, ...]) -> T:
        fact = self.fact_of(sym)
        if (side := _side_taken(sym, tests)) is not None:
            fact = self.analysis.join(self.analysis.initial(sym), self.seen(side, tests))
            fact = self.analysis.restrict(sym, fact)
        for test, holds in tests:
            if test is sym or any(x is sym for x in test.op.inputs):
                fact = self.analysis.narrow(sym, fact, test, holds, self.fact_of)
        return fact

    def reaches(self, block: Block) -> bool:
        owner = self.uses.owner(block)
        if block in self.reached or owner is None:
            return True
        around = self.tests_in(self.uses.block(owner))
        if self.is_open(Way(owner, None, block)):
            if self.analysis.runs(owner, block, lambda sym: self.seen(sym, around)):
                self.reached.add(block)
        return block in self.reached

    def is_open(self, way: Way) -> bool:
        start = self._start(way)
        skips = way.after is None and way.before is None
        if not self.reaches(start) or (skips and way.owner.op.always_runs()):
            return False
        known = self.tests_in(start)
        return all(
            self.analysis.may_be(self.seen(x, known), holds) for x, holds in self._passed(way)
        )

    def tests_in(self, block: Block) -> tuple[Test, ...]:
        """What holds all through a block."""
        owner = self.uses.owner(block)
        return () if owner is None else self.tests_on(Way(owner, None, block))

    def tests_on(self, way: Way) -> tuple[Test, ...]:
        if way not in self._tests:
            passed = (x for test in self._passed(way) for x in implied_tests(*test))
            self._tests[way] = (*self.tests_in(self._start(way)), *passed)
        return self._tests[way]

    def _start(self, way: Way) -> Block:
        return self.uses.block(way.owner) if way.after is None else way.after


def _passed(way: Way) -> Iterator[Test]:
    """The conditions of an op that must have come out in a certain way."""
    op = way.owner.op
    for block, test, holds, decides, again in conditions_of(op):
        if way.before is block and (way.after is block or not again):
            yield test, holds
        elif way.before is None and decides and len(op.blocks) == 1:
            if way.after is (block if again else None):
                yield test, not holds


def _side_taken(sym: Sym, tests: tuple[Test, ...]) -> Sym | None:
    """What a branch gives for one of its results, if the tests show which side has run."""
    if isinstance(sym.op, Project) and isinstance(branch := sym.op.source.op, If):
        for test, holds in tests:
            if test is branch.condition:
                return (branch.then if holds else branch.otherwise).results[sym.op.position]
    return None
