"""Interchange and tiling: two ways to run a pair of nested loops in another order.

Both are right unless a dependence goes forward in the outer loop and backward in the inner one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from graphkit import Op, PlannedTransformer, Program, Sym, constant, ops
from graphkit.analyzers.loops.access_patterns import AccessPatternAnalyzer
from graphkit.analyzers.loops.dependence import DependenceAnalyzer, loop_name
from graphkit.kit import located
from graphkit.transformers.loops.queries import dependences_in, is_pinned, order_shows

_NO_PAIR = "it does not hold just one loop, with a range of its own and no carried values"


class _Pair(NamedTuple):
    """Two loops with nothing between them but arithmetic, which moves out or in."""

    outer: Sym
    inner: Sym
    invariant: list[Sym]
    varying: list[Sym]


class _Reordering(PlannedTransformer):
    def pairs(self) -> Iterator[_Pair]:
        """The perfectly nested pairs whose inner range does not depend on the outer iterator."""
        for outer, op in self.program.walk():
            if not isinstance(op, ops.For) or not op.body.symbols:
                continue
            *between, inner = op.body.symbols
            if not isinstance(inner.op, ops.For) or op.body.results or inner.op.body.results:
                continue
            if any(x.op.blocks or x.op.observable or any(x.op.effects()) for x in between):
                continue
            varying = {op.iterator: None}
            for sym in between:
                if (
                    sym.type.mutable
                    or sym.op.may_fail()
                    or any(x in varying for x in sym.op.inputs)
                ):
                    varying[sym] = None
            if not any(x in varying for x in inner.op.inputs) and not any(
                sym.type.mutable for sym in between
            ):
                invariant = [sym for sym in between if sym not in varying]
                yield _Pair(outer, inner, invariant, [*varying][1:])

    def allows(self, pair: _Pair) -> bool:
        """Whether the pair may be reordered. If not, a remark says why."""
        problem: object
        if is_pinned(pair.outer) or is_pinned(pair.inner):
            problem = "one of them is pinned"
        elif pair.inner.op.may_fail():
            problem = "the step of the inner one may be 0"
        elif (problem := order_shows(pair.outer)) is None:
            found = dependences_in(self.analysis(DependenceAnalyzer), pair.outer)
            problem = next((x for x in found if x.directions[:2] in ("<>", "<*")), None)
        if problem is not None:
            names = f"{loop_name(pair.outer)} and {loop_name(pair.inner)}"
            self.remark(f"{names} keep their order: {problem}", pair.outer)
        return problem is None

    def disjoint(self, pairs: list[_Pair]) -> dict[Sym, _Pair]:
        """Of two pairs that share a loop, keep the inner one."""
        chosen: dict[Sym, _Pair] = {}
        for pair in reversed(pairs):
            if pair.inner in chosen:
                self.remark(f"{loop_name(pair.outer)} stays: the pair inside it moves", pair.outer)
            elif self.allows(pair):
                chosen[pair.outer] = pair
        return chosen

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        pair = self.planned.get(sym)
        if pair is None:
            return None
        self.hits["reordered"] += 1
        self.transform_statements(pair.invariant)
        self.reorder(pair, *([self[x] for x in loop.op.inputs] for loop in pair[:2]))
        return ()

    def reorder(self, pair: _Pair, outer: list[Sym], inner: list[Sym]) -> None:
        """Emit the new nest, given the start, stop and step of each loop."""
        raise NotImplementedError

    def body(self, pair: _Pair, i: Sym, j: Sym) -> None:
        (outer,), (inner,) = pair.outer.op.blocks, pair.inner.op.blocks
        i.inherit(outer.inputs[0])
        j.inherit(inner.inputs[0])
        self.substitute(outer.inputs[0], i)
        self.transform_statements(pair.varying)
        self.inline(inner, j)


class InterchangeLoops(_Reordering):
    """Swap a loop with the one inside it, where the dependences allow.

    It takes the loops whose iterators have these `names`. With no names, it takes those where the
    innermost loop would then walk along rows rather than down columns.

    for j in range(m):        ->    for i in range(n):
        for i in range(n):              for j in range(m):
            a[i, j] += 1                    a[i, j] += 1
    """

    def __init__(self, *names: str) -> None:
        self.names = names

    def plan(self, program: Program) -> dict[Sym, _Pair]:
        pairs = [pair for pair in self.pairs() if self._wanted(pair)]
        loops = {loop_name(sym): sym for sym, op in program.walk() if isinstance(op, ops.Loop)}
        for name in (x for x in self.names if x not in {loop_name(pair.outer) for pair in pairs}):
            if name in loops:
                self.remark(f"{name} stays: {_NO_PAIR}", loops[name])
            else:
                self.remark(f"there is no loop called {name}")
        return self.disjoint(pairs)

    def _wanted(self, pair: _Pair) -> bool:
        if self.names:
            return loop_name(pair.outer) in self.names
        if any(isinstance(op, ops.Loop) for _, op in pair.inner.op.blocks[0].walk()):
            return False
        accesses = self.analysis(AccessPatternAnalyzer).inside[pair.inner]

        def strided(loop: Sym) -> int:
            iterator = loop.op.blocks[0].inputs[0]
            return sum(
                any(at.coefficient(iterator) != 0 for at in x.indices[:-1]) for x in accesses
            )

        return strided(pair.outer) < strided(pair.inner)

    def reorder(self, pair: _Pair, outer: list[Sym], inner: list[Sym]) -> None:
        _loop(
            pair.inner, inner, lambda j: _loop(pair.outer, outer, lambda i: self.body(pair, i, j))
        )


class TileLoops(_Reordering):
    """Run each innermost pair of loops with steps of 1 in square tiles of `size` a side.

    for i in range(n):           ->    for each tile of rows and of columns:
        for j in range(m):                 for i, j in the tile:
            b[j, i] = a[i, j]                  b[j, i] = a[i, j]
    """

    def __init__(self, size: int = 32) -> None:
        if type(size) is not int or size < 1:
            raise ValueError(f"size must be an int of at least 1, not {size!r}")
        self.size = size

    def plan(self, program: Program) -> dict[Sym, _Pair]:
        def is_dense(pair: _Pair) -> bool:
            return all(constant(loop.op.inputs[2]) == 1 for loop in (pair.outer, pair.inner))

        pairs = [*filter(is_dense, self.pairs())]
        if not pairs:
            self.remark("no two loops with steps of 1 are directly inside each other")
        return self.disjoint(pairs)

    def reorder(self, pair: _Pair, outer: list[Sym], inner: list[Sym]) -> None:
        def tile(top: Sym, left: Sym) -> None:
            rows = [top, ops.scalar_min(top + self.size, outer[1]), 1]
            columns = [left, ops.scalar_min(left + self.size, inner[1]), 1]
            _loop(
                pair.outer,
                rows,
                lambda i: _loop(pair.inner, columns, lambda j: self.body(pair, i, j)),
            )

        down, across = ([*bounds[:2], self.size] for bounds in (outer, inner))
        _loop(pair.outer, down, lambda top: _loop(pair.inner, across, lambda left: tile(top, left)))


def _loop(like: Sym, bounds: list[Any], body: Any) -> None:
    with located(like):
        ops.for_loop(bounds[0], bounds[1], bounds[2], (), body)
