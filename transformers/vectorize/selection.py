"""A costly branch, on only the lanes that take it.

    for i in range(n):                    rows = flatnonzero(flag)
        if flag[i]:                ->     for some in strips(rows):
            out[i] = heavy(m[i])              out[some] = heavy(m[some])

A cheap branch is better computed in every lane, under a mask. A test that is the same in all the
lanes stays a branch.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphkit import Op, Scalar, Sym, TupleType, dim, ops
from graphkit.kit import declared_form, in_order, needed
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import nonzero
from graphkit.transformers.vectorize.modes import Cluster, Mode, Plan
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.pricing import Pricing
from graphkit.transformers.vectorize.steps import Predicate, Task
from graphkit.transformers.vectorize.strip_mining import in_strips

Run: TypeAlias = Callable[[Frame, Plan, Sequence[Task]], None]
Key: TypeAlias = Any
"""What a frame binds: an old symbol, or a loop's id and the position of one of its results."""


def join_branches(groups: list[Cluster]) -> list[Cluster]:
    """The groups, with neighbours joined where a branch goes on from one into the next."""

    def runs_once(group: Cluster) -> bool:
        kinds = {recurrence.kind for recurrence in group.recurrences}
        return bool(group.steps) and not group.reason and kinds <= {"reduction", "winner"}

    joined = groups[:1]
    for group in groups[1:]:
        last = joined[-1]
        if runs_once(last) and runs_once(group) and (steps := _continued(last.steps, group.steps)):
            joined[-1] = Cluster(steps, last.recurrences + group.recurrences)
        else:
            joined.append(group)
    return joined


def _continued(first: list[Task], second: list[Task]) -> list[Task]:
    """Both lists as one, if the second goes on with a branch. That branch's results wait for it."""
    branch = second[0].predicate[:1]
    inside = list(itertools.takewhile(lambda step: _is_under(step, branch), second))
    end = len(first)
    while end and _is_result_after(first[end - 1], inside):
        end -= 1
    if not branch or not end or not _is_under(first[end - 1], branch):
        return []
    return [*first[:end], *inside, *first[end:], *second[len(inside) :]]


def costly_branch(frame: Frame, plan: Plan, steps: Sequence[Task]) -> list[Task]:
    """The first steps, if they are under the first one's tests and worth selecting lanes for."""
    predicate = steps[0].predicate
    if not predicate or frame.speculates:
        return []
    branch = list(itertools.takewhile(lambda step: _is_under(step, predicate), steps))
    own = [step for step in branch if _same(step.predicate, predicate)]
    may_fail = any(_is_opaque(step.sym.op) and step.sym.op.may_fail() for step in own)
    if not may_fail and not Pricing(frame.nest).outweighs_selecting(plan, own):
        return []
    loops = [plan.inner[step.sym] for step in branch if step.sym in plan.inner]
    varying = [test for test in predicate if frame[test[0]].ndim]
    if varying and not may_fail and all(_is_dense(frame.nest, *test) for test in varying):
        return []
    if varying and any(x.mode is Mode.WAVEFRONT for x in loops):  # It needs the lanes in a line.
        return []
    leaving = _leaving(frame.nest, plan, branch)
    return branch if all(isinstance(sym.type, Scalar) for sym in leaving.values()) else []


def emit_branch(frame: Frame, plan: Plan, branch: list[Task], run: Run) -> None:
    """Emit the steps of a `costly_branch`, and bind the values that are used after them."""
    nest, predicate = frame.nest, branch[0].predicate
    steps = [step.inside(len(predicate)) for step in branch]
    leaving = _leaving(nest, plan, branch)
    frame.mask = frame.loop_mask
    frame.flush_checks()
    symbols = [sym for step in branch for sym in step.symbols]
    for sym in symbols:
        frame.before_write(nest.program.aliases.footprint(sym).writes)
    frame.mark()

    def values(lanes: Frame) -> list[Sym]:
        run(lanes, plan, steps)
        lanes.flush_checks()
        return [lanes.kept(lanes.lift(lanes.values[key])) for key in leaving]

    if (test := frame.condition(predicate)).ndim:
        frame.retries.after(symbols)  # An earlier strip of the selected lanes has run.
        results = _on_list(frame, predicate, list(leaving.values()), values)
    else:
        nothing = [frame.full(ops.cast(0, old.dtype)) for old in leaving.values()]
        results = ops.cond(test, lambda: [*map(frame.full, values(frame.child()))], lambda: nothing)
    for key, result in zip(leaving, results):
        frame.bind(key, result)


def _on_list(
    frame: Frame, predicate: Predicate, leaving: list[Sym], values: Callable[[Frame], list[Sym]]
) -> Sequence[Sym]:
    mask = frame.mask_of(predicate)
    assert mask is not None
    chosen = nonzero(frame.spread(mask))
    results = [ops.zeros(frame.sizes, old.dtype) for old in leaving]

    def strip(low: Any, size: Any, _: list[Sym]) -> list[Sym]:
        coordinates = tuple(x[low : low + size] for x in chosen)
        for result, value in zip(results, values(frame.listed(coordinates, is_strip=True))):
            result[coordinates] = value
        return []

    in_strips(frame, dim(chosen[0]), [], strip)
    return results


def _is_opaque(op: Op) -> bool:
    """Whether it is known only by its lane form, so that no mask can keep it from raising."""
    gives_several = isinstance(op, ops.Call) and isinstance(op.type, TupleType)
    is_plain = isinstance(op, ops.Reduction | ops.Scan) or not op.may_fail()
    return declared_form(op, "lane") is not None and not is_plain and not gives_several


def _same(a: Predicate, b: Predicate) -> bool:
    return [(test.id, wanted) for test, wanted in a] == [(test.id, wanted) for test, wanted in b]


def _is_under(step: Task, predicate: Predicate) -> bool:
    return _same(step.predicate[: len(predicate)], predicate)


def _is_result_after(step: Task, others: list[Task]) -> bool:
    """Whether a step is a result of a branch that the source has after some other steps."""
    op = step.sym.op
    if step.predicate or not isinstance(op, ops.Project) or not isinstance(op.source.op, ops.If):
        return False
    return all(other.sym.time < op.source.time for other in others)


def _is_dense(nest: Nest, test: Sym, wanted: bool) -> bool:
    """Whether a test is like `i != j` or `i < j`, which holds in a good share of the lanes."""
    op, patterns = test.op, nest.patterns
    if not isinstance(op, ops.Compare) or isinstance(op, ops.Equal if wanted else ops.NotEqual):
        return False
    gap = patterns.affine(op.inputs[0]) - patterns.affine(op.inputs[1])
    offset = gap.terms.get((), 0)
    is_difference = sorted((gap - offset).terms.values()) == [-1, 1] and gap.degree == 1
    are_iterators = all(x.sym in patterns.iterators and not nest.is_known(x) for x in gap.atoms)
    return is_difference and are_iterators and abs(offset) <= 1


def _leaving(nest: Nest, plan: Plan, branch: list[Task]) -> dict[Key, Sym]:
    """What the steps of a branch bind that is used outside them, with its old symbol."""
    inside = {step.sym for step in branch}
    found: dict[Key, Sym] = {}
    for sym in _used_outside(nest, plan, inside):
        if sym in inside and isinstance(sym.op, ops.Loop):
            found.update(((sym.id, k), x) for k, x in enumerate(sym.op.carried))
        elif sym in inside and not nest.is_address(sym):
            found[sym] = sym
    return found


def _used_outside(nest: Nest, plan: Plan, inside: set[Sym]) -> list[Sym]:
    pending = [x for step in plan.steps if step.sym not in inside for x in step.uses]
    pending += plan.loop.op.blocks[0].results
    for recurrence in (x for group in plan.groups for x in group.recurrences):
        pending.append(recurrence.result)
        if recurrence.kind != "reduction":  # The accumulator looks at what was assigned, and when.
            choices = [Task(x) for x in recurrence.chain if isinstance(x.op, ops.Project)]
            pending += [x for step in choices for x in step.uses if not x.op.blocks]
    return in_order(needed(pending, lambda sym: sym.op.inputs if nest.is_address(sym) else ()))
