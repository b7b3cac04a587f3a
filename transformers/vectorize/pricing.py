"""What a plan takes: a call for each statement, and its time for each lane that it varies with."""

from __future__ import annotations

import functools
import math
from collections.abc import Container, Iterable
from typing import TypeAlias

import numpy as np

from graphkit import Sym, ops
from graphkit.analyzers.timing import NUMPY, Time, guess
from graphkit.kit import MATH_UFUNCS
from graphkit.transformers.vectorize.modes import Cluster, Mode, Plan
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.steps import Task

Lengths: TypeAlias = dict[Sym, Time]
"""The lanes that each vectorized loop adds."""

_SEARCH_HEAD = 400
"""A search runs its first iterations as they are, and its first stretches cost as much as more."""


class Pricing:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.timing = nest, nest.timing

    def time(self, plan: Plan, outer: Lengths | None = None, gathers: bool = False) -> Time:
        """The time of a loop in these lanes. With `gathers`, they are a list of iterations."""
        outer, trips = outer or {}, self.timing.trips(plan.loop)
        if plan.mode in (Mode.BOX, Mode.MASKED):
            trips *= 2
        if plan.mode is Mode.SEARCH:
            head = sum((self.timing.time(x, NUMPY) for x in self.nest.statements), Time())
            return head * _SEARCH_HEAD + self._body(plan, {plan.loop: trips}, False)
        if plan.mode is Mode.SPLIT:  # Three runs, each with its own slices.
            calls = self._body(plan, {}, gathers) + 4 * NUMPY.call
            return calls * 3 + self._body(plan, outer | {plan.loop: trips}, gathers)
        if plan.mode.is_vector:
            return self._body(plan, outer | {plan.loop: trips}, gathers)
        if plan.mode is Mode.WAVEFRONT:  # The last lane starts late, with few others beside it.
            late = [*outer.values()][-1] * plan.lag
            shorter = (trips + late) * 4 * NUMPY.call + late * self._body(plan, {}, gathers)
            return shorter + trips * self._body(plan, outer, gathers)
        return trips * self._body(plan, outer, gathers)

    def _body(self, plan: Plan, lanes: Lengths, gathers: bool) -> Time:
        total = Time()
        if plan.mode in (Mode.RAGGED, Mode.DIVERGENT):
            gathers, total = True, (_count(lanes.values()) * (NUMPY.gather / 2) + NUMPY.call) * 6
        for group in plan.groups:
            if group.reason:
                total += self.timing.trips(plan.loop) * self._serial(group)
                continue
            total += 1.5 * NUMPY.call * len(group.recurrences)
            for sym in (step.sym for step in group.steps):
                if sym in plan.inner:
                    total += self.time(plan.inner[sym], lanes, gathers)
                elif not self.nest.is_address(sym):
                    total += self._statement(plan, sym, lanes, gathers)
        return total

    def _serial(self, group: Cluster) -> Time:
        """One iteration of a part that stays serial, with a load or a store for what it shares."""
        own = {step.sym for step in group.steps}
        passed = {x for step in group.steps for x in step.uses if not self.nest.is_invariant(x)}
        times = (self.timing.time(sym, NUMPY) for sym in own)
        return sum(times, Time((len(passed - own) + 1) * NUMPY.statement))

    def _statement(self, plan: Plan, sym: Sym, lanes: Lengths, gathers: bool) -> Time:
        varying = lanes.keys() if gathers else self._loops_of(sym)
        count = _count(n for loop, n in lanes.items() if loop in varying)
        if isinstance(sym.op, ops.Load | ops.Store):
            indices = self.nest.patterns[sym][0].indices
            mixed = plan.mode is Mode.BOX and any(len(at.atoms) > 1 for at in indices)
            irregular = gathers or mixed or not all(map(self.nest.is_linear, indices))
            return count * (NUMPY.gather if irregular else NUMPY.arithmetic / 2) + NUMPY.call / 2
        if not gathers and self._is_contracted(sym, lanes):
            return count * NUMPY.product + NUMPY.call
        if not gathers and sym in self._weighted_rows:
            return count * self._element_time(sym) * (NUMPY.product / NUMPY.arithmetic) + NUMPY.call
        return count * self._element_time(sym) + NUMPY.call

    def _element_time(self, sym: Sym) -> Time:
        if isinstance(sym.op, ops.MathCall) and sym.op.function not in MATH_UFUNCS:
            return Time(NUMPY.python)
        return self.timing.elements(sym, NUMPY)

    @functools.cached_property
    def _varying(self) -> dict[Sym, frozenset[Sym]]:
        """The loops that each value varies with. One that is not here may vary with all."""
        patterns = self.nest.patterns
        found = {x: frozenset([loop]) for x, loop in patterns.iterators.items()}
        for sym in (x for x in self.nest.statements if not x.op.blocks):
            # A store that lanes share gets their total, or the last one's value.
            used = sym.op.inputs[:-1] if isinstance(sym.op, ops.Store) else sym.op.inputs
            inside = [x for x in used if not self.nest.is_invariant(x)]
            if all(x in found for x in inside) and not isinstance(sym.op, ops.Creation):
                found[sym] = frozenset().union(*(found[x] for x in inside))
        return found

    def _loops_of(self, sym: Sym) -> Container[Sym]:
        return self._varying.get(sym, self.nest.patterns.loops)

    def _is_contracted(self, sym: Sym, lanes: Lengths) -> bool:
        """Whether it is a sum of products that BLAS will do, or one of those products."""
        if sym.type.mutable or not isinstance(sym.op, ops.Mul | ops.Add | ops.Sub):
            return False
        if not isinstance(sym.op, ops.Mul):
            products = [x for x in sym.op.inputs if isinstance(x.op, ops.Mul)]
            return any(self._is_contracted(x, lanes) for x in products)
        factors = [*sym.op.inputs]
        factors += [y for x in sym.op.inputs if isinstance(x.op, ops.Mul) for y in x.op.inputs]
        axes = [lanes.keys() & self._varying[x] for x in factors if x in self._varying]
        are_matrices = any(a & b and a - b and b - a for a in axes for b in axes)
        return are_matrices and sym.dtype in (np.float32, np.float64) and self._is_summed(sym)

    def _is_summed(self, product: Sym) -> bool:
        users = self.nest.uses[product]
        if len(users) != 1 or not isinstance(op := users[0].op, ops.Mul | ops.Add | ops.Sub):
            return False
        if isinstance(op, ops.Mul):
            return self._is_summed(users[0])
        others = (x for x in op.inputs if x is not product)
        return all(
            x not in self._varying or self._varying.get(product, frozenset()) > self._varying[x]
            for x in others
        )

    @functools.cached_property
    def _weighted_rows(self) -> set[Sym]:
        """The statements of each `total += weight * row`, which is a vector times a matrix."""
        found: set[Sym] = set()
        for sym in self.nest.statements:
            match sym.op:
                case ops.Assign(total, Sym(ops.Add(old, term) | ops.Sub(old, term)) as new) if (
                    old is total and self.nest.is_invariant(total) and isinstance(term.op, ops.Mul)
                ):
                    if term.numeric.kind == "f" and any(not x.ndim for x in term.op.inputs):
                        found |= {sym, new, term}
        return found

    def outweighs_selecting(self, plan: Plan, steps: list[Task]) -> bool:
        """Whether some steps cost a lane more than Python's test of whether to run them does."""
        total = Time()
        for sym in (step.sym for step in steps if not self.nest.is_address(step.sym)):
            if (inner := plan.inner.get(sym)) is None:
                total += self._element_time(sym)
            elif isinstance(sym.op, ops.For) and sym.op.static_range:
                total += self.time(inner, {plan.loop: Time(1)}) - self.time(
                    inner, {plan.loop: Time()}
                )
            else:
                return True
        return guess(self.timing.expected(total, lambda sym: False)) > NUMPY.statement


def _count(lengths: Iterable[Time]) -> Time:
    return math.prod(lengths, start=Time(1))
