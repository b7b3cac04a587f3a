"""Running many lanes a strip at a time, so that memory does not grow with their number.

    for i in range(n):              for low, high in strips(n):
        total += f(x[i])     ->         total += f(x[low:high]).sum()

The strips keep the order of the iterations, so this is right for any loop. Their length is worked
out on entry to the nest, from the real sizes of what each lane needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphkit import ops
from graphkit.analyzers.affine import Affine
from graphkit.ir import Block, Sym, as_sym, emit, index, inline, trace_block, unpack
from graphkit.ir.conversions import convert_joins
from graphkit.ir.copying import copy_block
from graphkit.ops.strips import Strips
from graphkit.transformers.vectorize.frame import Frame
from graphkit.transformers.vectorize.nest import Blocked

Strip: TypeAlias = Callable[[Any, Any, list[Sym]], Sequence[Sym]]
"""Emits one strip, given its first place, its length and the carried values."""

BUDGET = 24_000_000
"""The bytes for all of a nest. Strips that have strips in them share it with those."""


def in_strips(
    frame: Frame, count: Any, inits: list[Sym], strip: Strip, fewest: int = 1
) -> list[Sym]:
    """Emit `strip` for `count` lanes. The guard sees that a strip can have the `fewest`."""
    if isinstance(count, int):
        whole = trace_block(lambda: strip(0, count, inits))
        size = frame.space.measure(whole)
        total = (size.each * count + size.fixed).constant
        fits = total is not None and total <= _budget(frame, whole)
        if fits and count <= (frame.strip_size or count):
            return list(copy_block(whole, (), {}))
    types = [x.type for x in inits]
    body = trace_block(lambda low, n, *values: strip(low, n, [*values]), index, index, *types)
    frame.mark()
    number = -(-count // longest_strip(frame, body, fewest))

    def turn(at: Sym, *values: Sym) -> Any:
        low = at * count // number  # So that no strip is left with just a few.
        return inline(body, low, (at + 1) * count // number - low, *values)

    loop = Strips(as_sym(0), as_sym(number), as_sym(1), inits, trace_block(turn, index, *types))
    return list(unpack(emit(convert_joins(loop))))


def longest_strip(frame: Frame, body: Block, fewest: int = 1) -> Any:
    """The most lanes for which `body` stays within its budget."""
    each, fixed = frame.space.measure(body)
    room, each = Affine(_budget(frame, body)) - fixed, each + 1
    if not frame.guards.require(room - each * fewest):
        raise Blocked("each of its iterations works on whole arrays that are large already")
    frame.space.is_guarded |= (room - each).constant is None
    longest = frame.evaluate(room) // frame.evaluate(each)
    return longest if frame.strip_size is None else ops.scalar_min(longest, frame.strip_size)


def _budget(frame: Frame, body: Block) -> int:
    shares = any(isinstance(op, Strips) for _, op in body.walk())
    return BUDGET >> (frame.strip_depth + shares)
