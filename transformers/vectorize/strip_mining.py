"""Running many lanes a strip at a time, so that memory does not grow with their number.

    for i in range(n):              for low, high in strips(n):
        total += f(x[i])     ->         total += f(x[low:high]).sum()

The strips keep the order of the iterations, so this is right for any loop. Their length is worked
out on entry to the nest, from the real sizes of what each lane needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphkit import Block, Refusal, Sym, emit, index, inline, ops, trace_block, unpack
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.associative import identity
from graphkit.kit import ParallelStrips, Strips, convert_joins, copy_block
from graphkit.ops import Contract
from graphkit.transformers.vectorize.frame import Frame

Strip: TypeAlias = Callable[[Any, Any, list[Sym]], Sequence[Sym]]
"""Emits one strip, given its first place, its length and the carried values."""


BUDGET = 24_000_000
"""The bytes for all of a nest. Strips that have strips in them share it with those."""


def in_strips(
    frame: Frame,
    count: Any,
    inits: list[Sym],
    strip: Strip,
    fewest: int = 1,
    most: Affine | None = None,
    ufuncs: Sequence[np.ufunc] | None = None,
) -> list[Sym]:
    """Emit `strip` for `count` lanes, which are `most` at most.

    The guard sees that there is room for the `fewest` in a strip. If there are `ufuncs`, the strips
    are independent but for the values that those accumulate, and may share the threads.
    """
    if isinstance(count, int):  # Arrays of static sizes are faster.
        whole = trace_block(lambda: strip(0, count, inits))
        if _has_room(frame, whole, Affine(count)):
            return list(copy_block(whole, (), {}))
    types = [x.type for x in inits]
    body = trace_block(lambda low, n, *values: strip(low, n, [*values]), index, index, *types)
    frame.mark()
    if most is not None and _has_room(frame, body, most):
        return list(copy_block(body, (0, count, *inits), {}))
    if ufuncs is not None and not _has_strips(body) and not _has_product(body):
        longest = longest_strip(frame, body, fewest, ParallelStrips.AT_ONCE)
        nothing = [identity(ufunc, x.numeric.element) for ufunc, x in zip(ufuncs, inits)]
        one = trace_block(lambda low, n: inline(body, low, n, *nothing), index, index)
        return list(unpack(emit(ParallelStrips(count, longest, inits, tuple(ufuncs), one))))
    longest = longest_strip(frame, body, fewest)

    def turn(low: Sym, *values: Sym) -> Any:
        return inline(body, low, ops.scalar_min(count - low, longest), *values)

    turns = trace_block(turn, index, *types)
    return list(unpack(emit(convert_joins(Strips(0, count, longest, inits, turns)))))


def _has_room(frame: Frame, body: Block, count: Affine) -> bool:
    """Whether it is certain that so many lanes fit in one strip."""
    each, fixed = frame.space.measure(body)
    claims = [Affine(_budget(frame, body)) - fixed - each * count]
    claims += [] if frame.strip_size is None else [Affine(frame.strip_size) - count]
    return all(map(frame.guards.is_certain, claims))


def longest_strip(frame: Frame, body: Block, fewest: int = 1, parts: int = 1) -> Any:
    """The most lanes for which `body` stays within one of so many parts of its budget."""
    each, fixed = frame.space.measure(body)
    room, each = Affine(_budget(frame, body) // parts) - fixed, each + 1
    if not frame.guards.require(room - each * fewest):
        raise Refusal("each of its iterations works on whole arrays that are large already")
    frame.space.is_guarded |= (room - each).constant is None
    longest = frame.evaluate(room) // frame.evaluate(each)
    return longest if frame.strip_size is None else ops.scalar_min(longest, frame.strip_size)


def _budget(frame: Frame, body: Block) -> int:
    return BUDGET >> (frame.strip_depth + _has_strips(body))


def _has_strips(body: Block) -> bool:
    return any(isinstance(op, Strips) for _, op in body.walk())


def _has_product(body: Block) -> bool:
    """BLAS has threads of its own, and is faster on tall matrices."""
    return any(isinstance(op, Contract | ops.MatMul) for _, op in body.walk())
