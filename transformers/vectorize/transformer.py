"""The pass itself: try each loop from the outside in, and say what became of it."""

from __future__ import annotations

import contextlib
from typing import Any

from graphkit import ops
from graphkit.analyzers.affine import user_name
from graphkit.analyzers.dependence import loop_name
from graphkit.ir import Block, Op, Program, Sym
from graphkit.passes import Transformer
from graphkit.transformers.vectorize.cost import Costs, require_enough_lanes
from graphkit.transformers.vectorize.emitter import emit_nest
from graphkit.transformers.vectorize.nest import Blocked, Nest
from graphkit.transformers.vectorize.planning import Mode, Plan, Planner

_WORTHWHILE = 1.3
_NAMES = {"add": "sum", "multiply": "product", "bitwise_or": "or", "bitwise_and": "and"}


class Vectorize(Transformer):
    """Rewrite loops as statements on whole arrays. Run `Simplify` before it and after.

    With `exact`, floats are added and multiplied in their original order. With `always`, a loop is
    vectorized wherever that is right, even if it is too short to gain.
    """

    _RUN_STATE = (*Transformer._RUN_STATE, "_planners", "_times")

    def __init__(self, exact: bool = False, *, always: bool = False) -> None:
        self.exact, self.always = exact, always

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
            results = emit_nest(planner, self.__getitem__)
        except Blocked as reason:
            return self._stay_serial(sym, op, reason)
        self.hits["vectorized"] += 1
        for plan in planner.plan.walk():
            self.remark(_describe(planner, plan), plan.loop)
        return results

    def _stay_serial(self, sym: Sym, op: Op, reason: Blocked) -> Sym:
        position, vectorized = len(self.remarks), self.hits["vectorized"]
        new = self.mirror(sym)
        message = f"{loop_name(sym)} stays serial: {reason}"
        is_scalar = any(
            isinstance(x, ops.Load | ops.Store | ops.Elementwise) and not s.type.mutable
            for s, x in op.blocks[0].walk()
        )
        if is_scalar and self.hits["vectorized"] == vectorized:
            message += '; backend="c" would compile it'
        self.remark(message, sym)
        self.remarks.insert(position, self.remarks.pop())
        return new

    def _planner(self, loop: Sym) -> Planner:
        if loop not in self._planners:
            try:
                self._planners[loop] = Planner(Nest(loop, self.program, self.analysis), self.exact)
            except Blocked as reason:
                self._planners[loop] = reason
        found = self._planners[loop]
        if isinstance(found, Blocked):
            raise found
        return found

    def _require_gain(self, planner: Planner) -> None:
        loop, costs = planner.nest.loop, Costs(planner.nest)
        if not require_enough_lanes(planner, costs):
            raise Blocked("it is too short to gain from whole-array statements")
        vector = costs.vector(planner.plan)
        if vector * _WORTHWHILE > self._serial_time(loop, costs, vectorize=False):
            raise Blocked("whole-array statements would be no faster")
        regular = all(plan.mode in (Mode.AXIS, Mode.UNROLLED) for plan in planner.plan.walk())
        if not regular and vector > self._serial_time(loop, costs, vectorize=True):
            raise Blocked("it is faster to vectorize only the loops inside it")

    def _serial_time(self, loop: Sym, costs: Costs, vectorize: bool) -> float:
        """The time of a loop that stays serial, with the loops in it as they are or at their best."""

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


def _describe(planner: Planner, plan: Plan) -> str:
    name = loop_name(plan.loop)
    if plan.mode is Mode.UNROLLED:
        return f"{name} is unrolled into whole-array statements: {plan.reason}"
    if not plan.mode.is_vector:
        lanes = "those still running" if plan.mode is Mode.DIVERGENT else "whole arrays"
        return f"{name} stays serial, on {lanes}: {plan.reason}"
    parts = {Mode.BOX: ["a mask for its range"], Mode.RAGGED: ["its ranges end to end"]}.get(
        plan.mode, []
    )
    for recurrence in planner.nest.recurrences[plan.loop]:
        if recurrence.ufunc is not None:
            operator = _NAMES.get(recurrence.ufunc.__name__, recurrence.ufunc.__name__)
            running = "running " * recurrence.observed
            parts.append(f"{user_name(recurrence.source) or 'a value'} as a {running}{operator}")
    for update in planner.updates.values():
        if plan.loop in update.write.loops and planner.collides(update.write, {plan.loop}):
            parts.append(f"{update.write} accumulated")
    return f"{name} is vectorized" + (
        ", with " + " and ".join(dict.fromkeys(parts)) if parts else ""
    )
