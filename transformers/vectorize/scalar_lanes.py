"""An inner loop as the user wrote it, for one lane after another, where there are too few to gain.

A call of NumPy costs as much as a dozen scalar statements, so a long loop on a few lanes would be
slower than plain Python.
"""

from __future__ import annotations

import math
from typing import Any

from graphkit import Array, Sym, as_sym, emit, index, ops, trace_block, unpack
from graphkit.analyzers.loops.affine import Affine
from graphkit.kit import GiveUp, convert_joins, copy_block, copy_statements, in_order, needed
from graphkit.transformers.vectorize.entry_tests import LARGEST_INT
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.lifted import is_uniform, negation
from graphkit.transformers.vectorize.modes import Plan

_FEWEST = 20


def fewest_lanes(frame: Frame, plan: Plan) -> Any:
    """From how many lanes a serial loop is better on whole arrays, which its inner loops widen."""
    guards, loops = frame.guards, [x.loop for x in plan.walk() if x.mode.is_vector]
    lengths = [(trips := guards.trips(x)) and guards.highest(trips) for x in loops]
    known = [x for x in lengths if x is not None]
    if len(known) < len(lengths):
        return 1
    if frame.strip_size is not None:  # So that small tests reach both forms.
        return min(frame.strip_size, _FEWEST)
    width = abs(frame.evaluate(math.prod(known, start=Affine(1))))
    return _FEWEST // (width + 1) + 1 if known else _FEWEST


def one_by_one(
    frame: Frame, loop: Sym, inits: list[Sym], start: Sym | None = None, fuel: Any = None
) -> list[Sym]:
    """Run a loop in each lane of a frame of rank 1, and return arrays of its results.

    A `For` can resume from another `start`. A `While` is known to run, and gives the strip up after
    `fuel` turns.
    """
    op = loop.op
    assert isinstance(op, ops.Loop)
    body, count = op.blocks[0], len(inits)
    addresses, values = _needs(frame, [*body.captured, *op.inputs[: len(op.inputs) - count]])
    results = [ops.empty(frame.sizes, x.dtype) for x in op.carried]

    def lane(place: Sym) -> None:
        def own(value: Sym, old: Sym) -> Sym:
            return ops.cast(frame.spread(value)[place] if value.ndim else value, old.type)

        copies = {old: _in_lane(frame, old, place) for old in values}
        copy_statements(addresses, copies)
        state = [own(*pair) for pair in zip(inits, op.carried)]

        def iteration(*inputs: Sym) -> tuple[Sym, ...]:
            return copy_block(body, inputs, dict(copies))

        if isinstance(op, ops.For):
            first = copies[op.start] if start is None else own(start, op.start)
            finals = ops.for_loop(first, copies[op.stop], copies[op.step], state, iteration)
        else:
            finals = _while(state, iteration, fuel)
        for result, final in zip(results, finals):
            if final.type is index:
                frame.retries.on_overflow(as_sym(abs(final) > LARGEST_INT))
            result[place] = final

    ops.for_loop(0, frame.sizes[0], 1, [], lane)
    return results


def _while(state: list[Sym], iteration: Any, fuel: Any) -> tuple[Sym, ...]:
    if fuel is None:
        body = trace_block(iteration, *(x.type for x in state))
        return unpack(emit(convert_joins(ops.While(as_sym(True), state, body))))

    def turn(_: Sym, *carried: Sym) -> list[Sym]:
        *values, going = iteration(*carried[:-1])
        return [*values, negation(going), going]

    *finals, ended = ops.for_loop(0, fuel, 1, [*state, False], turn)
    emit(GiveUp(negation(ended)))
    return tuple(finals)


def _needs(frame: Frame, used: list[Sym]) -> tuple[list[Sym], list[Sym]]:
    """The views and indices to work out again, in order, and the values that the frame has."""

    def is_address(sym: Sym) -> bool:
        return frame.nest.is_address(sym) and not frame.nest.is_invariant(sym)

    found = in_order(needed(used, lambda sym: sym.op.inputs if is_address(sym) else ()))
    return [x for x in found if is_address(x)], [x for x in found if not is_address(x)]


def _in_lane(frame: Frame, old: Sym, place: Sym) -> Sym:
    if isinstance(old.type, Array):
        array, picks = frame.locate(old)
        places = [frame.spread(x)[place] if isinstance(x, Sym) else x for x in picks or ()]
        return array[(*places, ...)] if places else array
    value = frame[old]
    return value if is_uniform(value, old) else ops.cast(frame.spread(value)[place], old.type)
