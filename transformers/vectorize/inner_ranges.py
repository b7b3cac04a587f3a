"""The range of an inner loop, which may differ between the lanes around it."""

from __future__ import annotations

import functools
from typing import Any

from graphkit import Sym, as_sym, index, ops
from graphkit.analyzers.loops.affine import Affine
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import both
from graphkit.transformers.vectorize.modes import Plan


def shared_range(frame: Frame, plan: Plan) -> tuple[Any, Any, Any, Affine | None]:
    """A loop's start, stop and step. If it is shifted, they count from the shift that follows."""
    start, stop, step = frame.nest.bounds(plan.loop)
    shift = start if plan.shifted else Affine()
    low, high, stride = map(frame.evaluate, (start - shift, stop - shift, step))
    return low, high, stride, shift if plan.shifted else None


def whole_range(frame: Frame, plan: Plan) -> tuple[Any, Affine, int] | None:
    """The start, length and step of a range that holds the loop's in every lane."""
    box = frame.guards.box(plan.loop)
    if box is None or not frame.guards.require(box[1] - box[0]):
        return None
    frame.guards.extremes[Affine.of(plan.iterator).atoms[0]] = box
    rises = frame.nest.bounds(plan.loop)[2] == 1
    return frame.evaluate(box[not rises]), box[1] - box[0] + 1, 1 if rises else -1


def strip_range(frame: Frame, plan: Plan) -> tuple[Any, Any]:
    """The start and length of the part of the whole range that these lanes use. It is not empty."""
    low, high, least, greatest = _ends(frame, plan)
    first, last = frame.evaluate(least), frame.evaluate(greatest)
    if low != least:
        first = ops.scalar_min(ops.cast(as_sym(frame.evaluate(low)).min(), index), last)
    if high != greatest:
        last = ops.scalar_max(ops.cast(as_sym(frame.evaluate(high)).max(), index), first)
    rises = frame.nest.bounds(plan.loop)[2] == 1
    return first if rises else last, last - first + 1


def _ends(frame: Frame, plan: Plan) -> tuple[Affine, Affine, Affine, Affine]:
    """The least and the greatest value of the iterator in one lane, and then in all."""
    start, stop, step = frame.nest.bounds(plan.loop)
    low, high = (start, stop - 1) if step == 1 else (stop + 1, start)
    return low, high, *frame.guards.extremes[Affine.of(plan.iterator).atoms[0]]


def mask_range(frame: Frame, plan: Plan) -> Sym:
    """Rule out the lanes in which the iterator is outside the loop's own range."""
    low, high, least, greatest = _ends(frame, plan)
    at = frame[plan.iterator]
    tests = [at >= frame.evaluate(low)] if low != least else []
    tests += [at <= frame.evaluate(high)] if high != greatest else []
    inside = functools.reduce(both, tests, as_sym(True))
    if tests:
        frame.mask = frame.loop_mask = frame.masked(frame.array(inside))
        frame.positional = True
    return inside
