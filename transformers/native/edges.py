"""Taking the tests for an array's edges out of the loop over its middle."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from graphkit import (
    Op,
    PlannedTransformer,
    Program,
    Sym,
    as_sym,
    constant,
    emit,
    index,
    ops,
    unpack,
)
from graphkit.analyzers.loops.access_patterns import AccessPatterns
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.guards import emit_atom, evaluate
from graphkit.kit import ParallelFor
from graphkit.transformers.loops.bounds import ExactIndices
from graphkit.transformers.loops.queries import contents, is_pinned
from graphkit.transformers.native.guesses import Guesses

_LEAST_TRIPS, _MOST_STATEMENTS, _SHORT = 16, 200, 32
# For `a ? b`, a sign and an offset such that it holds where `sign * (a - b) + offset < 0`.
_BELOW = {
    ops.Less: (1, 0),
    ops.LessEqual: (1, -1),
    ops.Greater: (-1, 0),
    ops.GreaterEqual: (-1, -1),
}


class _Edge(NamedTuple):
    """A test changes its answer at the iteration `turn`, and in the middle it `holds` or not."""

    turn: Affine
    is_low: bool
    holds: bool


class PeelEdges(PlannedTransformer):
    """Split an innermost `ParallelFor` in three, so that its middle runs in vector registers.

    for i in range(n):                ->    b[0] = a[n - 1]
        b[i] = a[i - 1 if i > 0             for i in range(1, n):
                 else n - 1]                    b[i] = a[i - 1]
    """

    _RUN_STATE = (*PlannedTransformer._RUN_STATE, "_patterns", "_guesses", "_decided")

    def plan(self, program: Program) -> dict[Sym, dict[Sym, _Edge]]:
        loops = [sym for sym, _ in program.walk() if _is_candidate(sym)]
        if not loops:
            return {}
        self._patterns: AccessPatterns = ExactIndices().run(program)
        self._guesses = Guesses(program.inputs)
        self._decided: dict[Sym, bool] = {}
        return {loop: edges for loop in loops if (edges := self._edges(loop))}

    def _edges(self, loop: Sym) -> dict[Sym, _Edge]:
        op, affine, inside = loop.op, self._patterns.affine, contents(loop)
        assert isinstance(op, ops.For)
        start, stop = (self._guess(affine(x)) for x in (op.start, op.stop))
        if start is None or stop is None or stop - start < _LEAST_TRIPS:
            return {}
        edges = {}
        for sym in filter(_is_test, inside):
            sign, offset = _BELOW[type(sym.op)]  # type: ignore[index]
            a, b = map(affine, sym.op.inputs)
            slope, rest = ((a - b) * sign + offset).split(Affine.of(op.iterator).atoms[0])
            if slope.constant not in (1, -1) or any(x.sym in inside for x in rest.atoms):
                continue
            turn = -rest if slope == 1 else rest + 1
            if (likely := self._guess(turn)) is not None:
                is_low = likely - start < stop - likely
                edges[sym] = _Edge(turn, is_low, is_low != (slope == 1))
        return dict(sorted(edges.items(), key=lambda item: item[0].time))

    def _guess(self, value: Affine) -> int | None:
        def of(atom: Atom) -> int | None:
            if atom.kind == "size":
                return self._guesses.size(atom.sym, atom.axis)
            return self._guesses.value(atom.sym) if atom.kind == "value" else None

        found = {atom: of(atom) for atom in value.atoms}
        if None in found.values():
            return None
        return value.substitute({atom: Affine(n or 0) for atom, n in found.items()}).constant

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ParallelFor):
            return None
        edges, atom = (
            self.planned[sym],
            functools.partial(emit_atom, self._patterns, self.__getitem__),
        )
        low, high = op.start, op.stop
        for turn, is_low in dict.fromkeys(edge[:2] for edge in edges.values()):
            at = as_sym(evaluate(turn, atom))
            low, high = (
                (ops.scalar_max(low, at), high) if is_low else (low, ops.scalar_min(high, at))
            )
        low = ops.scalar_min(low, op.stop)
        high = ops.scalar_max(high, low)
        self.hits["peeled"] += 1

        def part(start: Sym, stop: Sym, inits: Any, is_middle: bool) -> tuple[Sym, ...]:
            self._decided = {test: edge.holds for test, edge in edges.items()} if is_middle else {}
            body = self.new_block(sym, op.body)
            if is_middle:
                return unpack(
                    self.mirror(sym, op.replace(start=start, stop=stop, inits=inits, body=body))
                )
            return unpack(emit(ops.For(start, stop, op.step, inits, body)))

        values, sides = op.inits, {edge.is_low for edge in edges.values()}
        if True in sides:
            values = part(op.start, low, values, False)
        values = part(low if True in sides else op.start, high, values, True)
        return part(high, op.stop, values, False) if False in sides else values

    def transform(self, sym: Sym, op: Op) -> Any:
        return self._decided.get(sym)


def _is_test(sym: Sym) -> bool:
    return type(sym.op) in _BELOW and all(x.type is index for x in sym.op.inputs)


def _is_candidate(loop: Sym) -> bool:
    op = loop.op
    if not isinstance(op, ParallelFor) or constant(op.step) != 1 or is_pinned(loop):
        return False
    inside = [sym for sym, _ in op.body.walk()]
    if len(inside) > _MOST_STATEMENTS or not any(map(_is_test, inside)):
        return False
    return not any(isinstance(x.op, ops.Loop) and not _is_short(x.op) for x in op.body.symbols)


def _is_short(loop: Op) -> bool:
    steps = loop.static_range if isinstance(loop, ops.For) else None
    return steps is not None and not steps[_SHORT:]
