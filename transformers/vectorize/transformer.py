"""The pass itself: try each loop from the outside in, and say what became of it."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from graphkit import ops
from graphkit.analyzers.affine import Affine
from graphkit.analyzers.dependence import loop_name
from graphkit.ir import Block, Op, Program, Sym, VerificationError
from graphkit.ir.builder import current_builder
from graphkit.ir.copying import copy_statements
from graphkit.passes import Transformer
from graphkit.transformers.vectorize.cost import Costs, require_enough_lanes
from graphkit.transformers.vectorize.emitter import emit_nest
from graphkit.transformers.vectorize.nest import Blocked, Nest
from graphkit.transformers.vectorize.planning import Planner
from graphkit.transformers.vectorize.plans import Mode, Plan
from graphkit.transformers.vectorize.remarks import describe, suits_c

_WORTHWHILE, _LONG_SEARCH = 1.3, 512


class Vectorize(Transformer):
    """Rewrite loops as statements on whole arrays. Run `Simplify` before it and after.

    With `exact`, floats are added and multiplied in their original order. With `always`, a loop is
    vectorized wherever that is right, even if it is too short to gain. A loop runs in strips of as
    many iterations as fit in memory, and at most `strip_size`.
    """

    suggests_c = True
    """Whether a remark may advise the C back end, as it may not once that has had its turn."""

    _RUN_STATE = (*Transformer._RUN_STATE, "_planners", "_times")

    def __init__(
        self, exact: bool = False, *, always: bool = False, strip_size: int | None = None
    ) -> None:
        if strip_size is not None and strip_size < 1:
            raise ValueError(f"strip_size must be at least 1, not {strip_size}")
        self.exact, self.always, self.strip_size = exact, always, strip_size

    def process(self, program: Program) -> Program:
        if not _has_loop(program.body):
            return program
        self._planners: dict[Sym, Planner | Blocked] = {}
        self._times: dict[Sym, float] = {}
        return super().process(program)

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, ops.Loop) or any(outer.op.sealed for outer in self.enclosing):
            return None
        try:
            planner = self._planner(sym)
            if not self.always:
                self._require_gain(planner)
            results = self._emit(planner)
        except Blocked as reason:
            return self._stay_serial(sym, reason)
        self.hits["vectorized"] += 1
        for plan in planner.plan.walk():
            self.remark(describe(planner.conflicts, plan), plan.loop)
        return results

    def _emit(self, planner: Planner) -> Any:
        emitted = current_builder().symbols
        start = len(emitted)
        try:
            fallback = functools.partial(self._fallback, planner.plan)
            return emit_nest(planner, self.__getitem__, fallback, self.strip_size)
        except VerificationError as error:
            if error.at_run_time is None:
                raise
            del emitted[start:]
            raise Blocked(f"it is certain to fail: {error}") from None

    def _fallback(self, plan: Plan, may_be_large: bool) -> Sym:
        """The loop for when the guard fails.

        Too few lanes say nothing against the loops that the plan kept serial, and too much memory
        nothing against any inner loop. Those get their turn.
        """
        if (plan.is_regular and not may_be_large) or not plan.inner:
            copies = {sym: self[sym] for sym in plan.loop.op.uses}
            copy_statements([plan.loop], copies)
            return copies[plan.loop]
        remarks, hits = len(self.remarks), self.hits.copy()
        new = self.mirror(plan.loop)
        self.remarks[remarks:], self.hits = [], hits
        return new

    def _stay_serial(self, sym: Sym, reason: Blocked) -> Sym:
        position, vectorized = len(self.remarks), self.hits["vectorized"]
        new = self.mirror(sym)
        message = f"{loop_name(sym)} stays serial: {reason}"
        if self.suggests_c and self.hits["vectorized"] == vectorized and suits_c(sym, self.exact):
            message += '; backend="c" would compile it'
        self.remark(message, sym)
        self.remarks.insert(position, self.remarks.pop())
        return new

    def _planner(self, loop: Sym) -> Planner:
        if loop not in self._planners:
            try:
                self._planners[loop] = Planner(Nest(loop, self.program, self.analysis), self.exact)
            except Blocked as error:
                self._planners[loop] = error
        found = self._planners[loop]
        if isinstance(found, Blocked):
            raise found
        return found

    def _require_gain(self, planner: Planner) -> None:
        loop, costs = planner.nest.loop, Costs(planner.nest)
        if planner.plan.mode is Mode.SEARCH:
            if not planner.guards.require((planner.guards.trips(loop) or Affine()) - _LONG_SEARCH):
                raise Blocked("it may end early, and is too short to gain from looking ahead")
            return
        plans, vector = planner.plan.walk(), costs.vector(planner.plan)
        # Where a dependence made the plan costly, that is what the user needs to hear.
        causes = [group.reason for group in planner.plan.groups if group.reason]
        causes += [x.reason for x in plans if x.mode in (Mode.SPLIT, Mode.WAVEFRONT)]
        if not require_enough_lanes(planner, costs):
            causes.append("it is too short to gain from whole-array statements")
        elif planner.plan.is_regular and not any(map(costs.items, planner.nest.statements)):
            return  # The guard has the real lengths, where the costs have only guesses.
        elif vector * _WORTHWHILE > self._serial_time(loop, costs, vectorize=False):
            causes.append("whole-array statements would be no faster")
        elif planner.plan.is_regular:
            return
        elif vector > self._serial_time(loop, costs, vectorize=True):
            causes.append("it is faster to vectorize only the loops inside it")
        else:
            return
        raise Blocked(causes[0])

    def _serial_time(self, loop: Sym, costs: Costs, vectorize: bool) -> float:
        """The time of a serial loop, with the loops in it as they are or at their best."""

        def inner(sym: Sym) -> float:
            if not vectorize:
                return self._serial_time(sym, costs, False)
            if sym not in self._times:
                self._times[sym] = self._serial_time(sym, costs, True)
                with contextlib.suppress(Blocked):
                    planner = self._planner(sym)
                    self._times[sym] = min(
                        self._times[sym], Costs(planner.nest).vector(planner.plan)
                    )
            return self._times[sym]

        return costs.serial(loop, inner)


def _has_loop(block: Block) -> bool:
    return any(
        isinstance(op, ops.Loop) or (not op.sealed and any(map(_has_loop, op.blocks)))
        for _, op in block
    )
