"""Move out of a loop what is the same in every iteration.

The plan is made from the inside out, as a new list of statements for each block: what leaves an
inner loop joins the enclosing block's list, where it may leave the next loop too.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from graphkit import (
    Array,
    Block,
    Induction,
    Op,
    PlannedTransformer,
    Program,
    Sym,
    TupleType,
    Type,
    as_sym,
    unpack,
)
from graphkit.analyzers.batches import may_fail
from graphkit.analyzers.loops.counted import counted_loop, known
from graphkit.kit import AnyStrips, Roots, conditions_of, overlap
from graphkit.ops import cond

_LARGE = 2**18  # In elements.


class LoopInvariantCodeMotion(PlannedTransformer):
    """Hoist invariant statements, loads, views and checks among them.

    A statement that may raise, or make a large array, leaves only a loop that is certain to run.
    With `guard`, it leaves any loop that is counted or has a condition, and the two go under a test
    of whether it runs.

    for i in range(n):    ->    t = x * y
        a[i] *= x * y           for i in range(n):
                                    a[i] *= t
    """

    def __init__(self, *, guard: bool = False) -> None:
        self.guard = guard

    def plan(self, program: Program) -> _Motion | None:
        motion = _Motion(program, self.guard)
        return motion if motion.hoisted else None

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        for old, new in zip(block.inputs, inputs):
            self.substitute(old, new)
        self.transform_statements(self.planned.statements[block])
        return [self[sym] for sym in block.results]

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        guarded = self.planned.guarded.get(sym, [])
        if sym in self.planned.hoisted:
            self.hits["hoisted"] += len(self.planned.hoisted[sym]) + len(guarded)
        if not guarded:
            return None

        def run() -> tuple[Sym, ...]:
            self.transform_statements(guarded)
            return unpack(self.mirror(sym, self.transform_blocks(sym, op)))

        return if_it_runs(sym, op, run)


def if_it_runs(loop: Sym, op: Op, run: Callable[[], Sequence[Sym]]) -> Sequence[Sym]:
    """Emit `run` under a test of whether `op`, the new form of a loop that `can_guard`, runs."""
    if _always_runs(loop) or op.always_runs():
        return run()
    counted = counted_loop(op, loop.type)
    if counted is None:
        entry = _entry(op, loop.type)
        assert entry is not None
        return cond(entry[0], run, lambda: entry[1])
    runs = functools.reduce(operator.and_, map(_has_values, counted.inductions))
    return cond(runs, run, lambda: counted.outputs(counted.inits))


def _entry(op: Op, type: Type) -> tuple[Sym, list[Sym]] | None:
    """The test that decides whether a loop runs, and what the loop gives if it does not."""
    tests = [x for x in conditions_of(op) if not x.again and x.decides and x.holds]
    if len(op.blocks) != 1 or len(tests) != 1 or op.observable or op.effects().writes:
        return None
    starts = {x.output: op.inputs[x.operand] for x in op.flows() or () if x.operand is not None}
    if not isinstance(type, TupleType) or not set(range(len(type.items))) <= starts.keys():
        return None
    return tests[0].test, [starts[at] for at in range(len(type.items))]


def _has_values(induction: Induction) -> Sym:
    _, start, stop, step = induction
    return as_sym(start < stop if (known(step) or 0) > 0 else start > stop)


def _always_runs(sym: Sym) -> bool:
    loop = counted_loop(sym.op, sym.type)
    return sym.op.always_runs() or (loop is not None and bool(loop.trips))


def can_guard(sym: Sym) -> bool:
    """Whether a test can say beforehand if the loop runs."""
    loop = counted_loop(sym.op, sym.type)
    if loop is None:
        return _entry(sym.op, sym.type) is not None
    return all(known(induction.step) for induction in loop.inductions)


def _may_be_large(sym: Sym) -> bool:
    """Whether it makes an array that a loop which never runs should not pay for."""
    if not isinstance(sym.type, Array) or sym.op.effects().aliases:
        return False
    return sym.type.size is None or sym.type.size > _LARGE


class _Motion:
    def __init__(self, program: Program, guard: bool) -> None:
        self.program, self.guard = program, guard
        bodies = program.body, *program.functions.values()
        self.returned = program.aliases.all_roots(x for body in bodies for x in body.results)
        self.statements: dict[Block, list[Sym]] = {}
        self.hoisted: dict[Sym, list[Sym]] = {}
        """For a loop, what now stands before it."""
        self.guarded: dict[Sym, list[Sym]] = {}
        """For a loop, what now stands with it under a test of whether it runs."""
        self._arrange(program.body)

    def _arrange(self, block: Block) -> None:
        statements = self.statements[block] = []
        for sym, op in block:
            for inner in op.blocks:
                self._arrange(inner)
                if op.repeats(inner) and not op.sealed:
                    statements += self._hoist(sym, inner)
            statements.append(sym)

    def _hoist(self, loop: Sym, body: Block) -> list[Sym]:
        """Take the invariant statements out of `body`, and return those that need no guard."""
        certain = _always_runs(loop)
        reached = certain or (self.guard and can_guard(loop))
        spares_memory = not isinstance(loop.op, AnyStrips)  # Those have room for it.
        writes = self.program.aliases.footprint(loop).writes
        varying = set(body.inputs)
        free: list[Sym] = []
        guarded: dict[Sym, None] = {}
        kept: list[Sym] = []
        wrote = False
        for sym in self.statements[body]:
            footprint = self.program.aliases.footprint(sym)
            needs = (*sym.op.uses, *self.hoisted.get(sym, ()))
            movable = varying.isdisjoint(needs) and self._is_steady(sym, writes)
            if footprint.observable:  # Whoever catches a failed check can see earlier writes.
                movable = movable and sym.op.idempotent and not wrote
            is_costly = spares_memory and _may_be_large(sym)
            risky = movable and (footprint.observable or may_fail(sym) or is_costly)
            if not movable or (risky and not reached):
                varying.add(sym)
                kept.append(sym)
                wrote = wrote or bool(footprint.writes)
                reached = reached and not footprint.observable  # It may stop what follows.
            elif (risky and not certain) or any(x in guarded for x in needs):
                guarded[sym] = None
            else:
                free.append(sym)
        self.statements[body] = kept
        if free or guarded:
            self.hoisted.setdefault(loop, []).extend(free)
            self.guarded[loop] = list(guarded)
        return free

    def _is_steady(self, sym: Sym, writes: Roots) -> bool:
        """Whether one run of `sym` can stand for many, in a loop that writes this memory."""
        aliases, history = self.program.aliases, self.program.history
        memory = history.depends_on(sym)
        if aliases.footprint(sym).writes or overlap(memory, writes):
            return False
        # Each iteration made an array of its own, which a write or the caller could tell.
        own = aliases.roots(sym) & memory
        return not history.written(own) and own.isdisjoint(self.returned)
