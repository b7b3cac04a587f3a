"""Whether a plan pays: rough times in nanoseconds, with guesses for unknown trip counts."""

from __future__ import annotations

import math
from collections.abc import Callable

from graphkit import ops
from graphkit.analyzers.affine import Affine, Atom
from graphkit.ir import Array, Block, Sym
from graphkit.ops.scalars import MATH_UFUNCS
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.planning import Planner
from graphkit.transformers.vectorize.plans import Mode, Plan
from graphkit.transformers.vectorize.steps import Step

_SCALAR, _CALL, _ELEMENT, _GATHERED, _FUNCTION = 70.0, 800.0, 0.7, 4.0, 8.0
_MANY_LANES = 1e5
_UNKNOWN_SIZE, _UNKNOWN_TRIPS = 200.0, 40.0
# A range with both ends from data is a sparse row or a window that is cut at the edges.
_SHORT_RANGE = 12.0
# The fewest lanes for which a call of NumPy beats a statement for each.
_FEWEST_LANES = 16


def _is_data(atom: Atom) -> bool:
    return atom.kind == "value" and isinstance(atom.sym.op, ops.Load | ops.Extremum)


class Costs:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.patterns = nest, nest.patterns
        loops = [*nest.patterns.loops[nest.loop], *nest.statements]
        stops = [nest.bounds(loop)[1] for loop in loops if isinstance(loop.op, ops.For)]
        self._short = {x for stop in stops for p, n in stop.terms.items() if n < 0 for x in p}
        """What is taken away from a length, such as the width of a window."""

    def _guess(self, value: Affine) -> float:
        return sum(n * math.prod(map(self._atom, product)) for product, n in value.terms.items())

    def _atom(self, atom: Atom) -> float:
        loop = self.patterns.iterators.get(atom.sym)
        if loop is None or not isinstance(loop.op, ops.For) or atom.kind != "value":
            return _UNKNOWN_SIZE / 20 if atom in self._short else _UNKNOWN_SIZE
        return sum(map(self._guess, self.nest.bounds(loop)[:2])) / 2

    def trips(self, loop: Sym) -> float:
        if not isinstance(loop.op, ops.For):
            return _UNKNOWN_TRIPS
        start, stop, step = self.nest.bounds(loop)
        outside = [x for x in (start, stop) if any(map(_is_data, x.atoms))]
        if len(outside) == 2 and (stop - start).constant is None:
            return _SHORT_RANGE
        count = self._guess(stop - start) / (step.constant or 1)
        if (stop - start).constant is not None and step.constant:
            return max(count, 0.0)
        return count if count > 2 else _UNKNOWN_TRIPS

    def items(self, sym: Sym) -> float:
        """How many elements a statement works on in one iteration."""
        arrays = [x for x in (sym, *sym.op.inputs) if isinstance(x.type, Array)]
        if isinstance(sym.op, ops.Load | ops.Store | ops.View | ops.Dim) or not arrays:
            return 0.0
        spans = (self.patterns.region(x).spans for x in arrays)
        return max(math.prod(max(self._guess(n), 1.0) for _, n in span) for span in spans)

    def serial(self, loop: Sym, inner: Callable[[Sym], float]) -> float:
        """The time of a loop as it is, given that of each loop in it."""

        def time(block: Block) -> float:
            total = 0.0
            for sym, op in block:
                if isinstance(op, ops.Loop):
                    total += inner(sym)
                elif op.blocks:
                    total += sum(map(time, op.blocks)) / len(op.blocks)
                elif items := self.items(sym):
                    total += _CALL + items * _ELEMENT
                elif not isinstance(op, ops.Const | ops.Project):
                    total += _SCALAR * (3 if isinstance(op, ops.View) else 1)
            return total

        return self.trips(loop) * (time(loop.op.blocks[0]) + _SCALAR / 2)

    def vector(self, plan: Plan, lanes: float = 1.0, gathers: bool = False) -> float:
        trips, repeats, total = self.trips(plan.loop), 1.0, 0.0
        if plan.mode in (Mode.BOX, Mode.MASKED):
            trips *= 2
        if plan.mode is Mode.WAVEFRONT:
            lanes, repeats, total = lanes / (1 + plan.lag), trips * (1 + plan.lag), 4 * _CALL
        elif plan.mode is Mode.SPLIT:
            lanes, repeats = lanes * trips / 3, 3
        elif plan.mode.is_vector:
            lanes *= trips
        else:
            repeats = trips
        if plan.mode in (Mode.RAGGED, Mode.DIVERGENT):
            gathers, total = True, 6 * (_CALL + lanes * _GATHERED / 2)
        for group in (group for group in plan.groups if group.reason):
            passed = {x for step in group.steps for x in step.uses if not self.nest.is_invariant(x)}
            count = len(passed | {step.sym for step in group.steps}) + 1
            total += trips * (
                count * _SCALAR + sum(_CALL for x in group.steps if self.items(x.sym))
            )
        for step in (step for group in plan.groups if not group.reason for step in group.steps):
            sym = step.sym
            if sym in plan.inner:
                total += self.vector(plan.inner[sym], lanes, gathers)
            elif isinstance(sym.op, ops.Load | ops.Store):
                indices = self.patterns[sym][0].indices
                mixed = plan.mode is Mode.BOX and any(len(at.atoms) > 1 for at in indices)
                irregular = gathers or mixed or not all(map(self.nest.is_linear, indices))
                total += _CALL / 2 + lanes * (_GATHERED if irregular else _ELEMENT / 2)
            elif not self.nest.is_address(sym):
                total += _CALL + lanes * max(self.items(sym), 1.0) * _ELEMENT
        return total * repeats

    def outweighs_selecting(self, plan: Plan, steps: list[Step]) -> bool:
        """Whether some steps cost a lane more than Python's test of whether to run them does."""
        total = 0.0
        for sym in (step.sym for step in steps if not self.nest.is_address(step.sym)):
            if (inner := plan.inner.get(sym)) is not None:
                if not isinstance(sym.op, ops.For) or not sym.op.static_range:
                    return True
                total += self.vector(inner, _MANY_LANES) / _MANY_LANES
            else:
                total += max(self.items(sym), 1.0) * _element_time(sym)
        return total > _SCALAR


def _element_time(sym: Sym) -> float:
    op = sym.op
    if isinstance(op, ops.MathCall) and op.function not in MATH_UFUNCS:
        return 2 * _SCALAR  # Each element goes through Python.
    is_function = isinstance(op, ops.MathCall | ops.Pow) or (
        isinstance(op, ops.Ufunc) and op.operator is None
    )
    return _FUNCTION if is_function else _ELEMENT


def require_enough_lanes(planner: Planner, costs: Costs) -> bool:
    """Have the guard send small calls to the serial loop. False if all would be."""
    plan, lanes, fewest = planner.plan, Affine(1), _FEWEST_LANES
    while plan.mode in (Mode.AXIS, Mode.SPLIT):
        trips = planner.guards.trips(plan.loop)
        if trips is None or not all(map(planner.nest.is_known, trips.atoms)):
            return True
        lanes *= trips
        # A reduction costs several calls, which a short body has little to set against.
        reductions = sum(len(group.recurrences) for group in plan.groups)
        fewest += 3 * _FEWEST_LANES * reductions // (len(plan.steps) + 1) // 2
        if any(costs.items(step.sym) for step in plan.steps):
            fewest = 3
        if not plan.inner:
            break
        plan = max(plan.inner.values(), key=costs.vector)
    if plan.mode is Mode.WAVEFRONT:
        length = planner.guards.trips(plan.loop) or Affine()
        return planner.guards.require(lanes - 4 * fewest, length - 4 * fewest * plan.lag)
    # A call has a fixed cost, which these modes spread over more than the lanes, or pay more often.
    scale = {Mode.BOX: 0.5, Mode.RAGGED: 0.5, Mode.SPLIT: 9, Mode.DIVERGENT: 3}.get(plan.mode, 1)
    return planner.guards.require(lanes - int(fewest * scale))
