"""What follows from the truth of a condition."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from graphkit.ir import Scalar, Sym, constant
from graphkit.ir.core import Project
from graphkit.ops.casts import Cast
from graphkit.ops.control import If
from graphkit.ops.scalars import Not
from graphkit.ops.ufuncs import BitAnd, BitOr, LogicalAnd, LogicalNot, LogicalOr

Test: TypeAlias = tuple[Sym, bool]
_DEEPEST = 16


def implied_tests(test: Sym, holds: bool, depth: int = _DEEPEST) -> Iterator[Test]:
    """A boolean and its truth, and the same for each part that must then be true or false."""
    yield test, holds
    for part, truth in _parts(test, holds) if depth else ():
        if isinstance(part.type, Scalar) and part.dtype == bool:
            yield from implied_tests(part, truth, depth - 1)


def _parts(test: Sym, holds: bool) -> list[Test]:
    match test.op:
        case Not() | LogicalNot():
            return [(test.op.inputs[0], not holds)]
        case Cast(x):
            return [(x, holds)]
        case BitAnd(a, b) | LogicalAnd(a, b) if holds:
            return [(a, True), (b, True)]
        case BitOr(a, b) | LogicalOr(a, b) if not holds:
            return [(a, False), (b, False)]
        case Project(source, position) if isinstance(branch := source.op, If):
            # Python's `and` and `or`: one side cannot give this truth, so the other has run.
            sides = {True: branch.then.results[position], False: branch.otherwise.results[position]}
            for taken, value in sides.items():
                known = taken if value is branch.condition else constant(value)
                if known is not None and bool(known) != holds:
                    return [(branch.condition, not taken), (sides[not taken], holds)]
    return []
