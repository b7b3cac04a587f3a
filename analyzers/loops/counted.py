"""Loops that are known only by what they declare: their inductions and their flows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from graphkit import Block, Flow, Induction, Op, Sym, TupleType, Type, constant
from graphkit.kit import inductions_of


def known(bound: Sym | int) -> int | None:
    """A bound or an index as an int, if it is a constant."""
    value = constant(bound) if isinstance(bound, Sym) else bound
    return None if value is None else int(value)


def static_range(induction: Induction) -> range | None:
    """The values of the iterator, if its bounds are constants."""
    start, stop, step = map(known, induction[1:])
    return None if start is None or stop is None or not step else range(start, stop, step)


def trip_count(induction: Induction) -> int | None:
    """How many values the iterator takes, if its bounds are constants."""
    steps = static_range(induction)
    return None if steps is None else max(-((steps.start - steps.stop) // steps.step), 0)


class CountedLoop(NamedTuple):
    """An op that does no more than run one block over its inductions, and carry values around."""

    body: Block
    inductions: tuple[Induction, ...]
    carried: tuple[Flow, ...]
    """Each goes from an operand to an input of the body, and from one of its results back."""
    inits: tuple[Sym, ...]
    may_stop: bool
    """Whether the body has a further result, which may end the loop early."""

    @property
    def trips(self) -> int | None:
        """How often the body runs unless it stops early, if that is known now."""
        counts = [trip_count(induction) for induction in self.inductions]
        return None if None in counts else math.prod(count or 0 for count in counts)

    def arguments(self, iterators: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        """The body's inputs, from a value for each induction and each carried value."""
        given = {x.iterator: value for x, value in zip(self.inductions, iterators)}
        given |= {self.body.inputs[x.inputs[0][1]]: value for x, value in zip(self.carried, values)}
        return [given[sym] for sym in self.body.inputs]

    def next_values(self, results: Sequence[Any]) -> tuple[Any, ...]:
        """The carried values among the body's results."""
        return tuple(results[flow.results[0][1]] for flow in self.carried)

    def outputs(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """The op's result, given the last of the carried values."""
        placed = {flow.output: value for flow, value in zip(self.carried, values)}
        placed.pop(None, None)
        return tuple(placed[position] for position in range(len(placed)))


def counted_loop(op: Op, type: Type) -> CountedLoop | None:
    """`op`, whose result has this type, as a counted loop, if its declarations account for it."""
    if len(op.blocks) != 1 or op.observable or op.effects().writes:
        return None
    (body,), flows = op.blocks, tuple(op.flows() or ())
    inductions = inductions_of(op, body)
    is_carried = (x.operand is not None and len(x.inputs) == len(x.results) == 1 for x in flows)
    if not inductions or not all(is_carried):
        return None
    bounds = {x for induction in inductions for x in induction[1:] if isinstance(x, Sym)}
    inits = [flow.operand or 0 for flow in flows]
    if not all(at in inits or sym in bounds for at, sym in enumerate(op.inputs)):
        return None  # Another operand, such as an enable, may decide whether it runs.
    outputs = {flow.output for flow in flows} - {None}
    gives_carried = isinstance(type, TupleType) and len(outputs) == len(type.items)
    if len(body.inputs) != len(inductions) + len(flows) or not gives_carried:
        return None
    may_stop = len(body.results) > len({flow.results for flow in flows})
    return CountedLoop(body, inductions, flows, tuple(op.inputs[at] for at in inits), may_stop)
