"""What the loop passes share: pins, and questions about loops that the analyzers answer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from graphkit import Array, Block, Metadata, Program, Sym, ops, primitive
from graphkit.analyzers.batches import may_fail, may_not_end
from graphkit.analyzers.loops.access_patterns import Access, AccessPatterns
from graphkit.analyzers.loops.affine import user_name
from graphkit.analyzers.loops.dependence import Dependence, Dependences
from graphkit.kit import Get, Precondition, Set
from graphkit.ops import Comment

T = TypeVar("T")


class Pinned(Metadata):
    """Keeps an array in memory, or a loop in its place."""

    survives = True


class ScheduledByHand(Metadata):
    """Marks the loops of a nest whose form `LoopSchedule` has given, and their iterators."""

    survives = printed = True


class Scratch(Metadata):
    """Marks an array that the loops of an op need, and NumPy's form of the op does not."""

    survives = True


@primitive
def pin(value: T) -> T:
    """Pin an array, or a loop or its iterator, and return it. In plain Python it does nothing."""
    if isinstance(value, Sym):
        value.set(Pinned())
    return value


def is_pinned(sym: Sym) -> bool:
    return _has(sym, Pinned) or is_scheduled_by_hand(sym)


def is_scheduled_by_hand(loop: Sym) -> bool:
    return _has(loop, ScheduledByHand)


def _has(sym: Sym, kind: type[Metadata]) -> bool:
    iterator = sym.op.iterator if isinstance(sym.op, ops.For) else sym
    return sym.get(kind) is not None or iterator.get(kind) is not None


def describe(array: Sym) -> str:
    return user_name(array) or "a temporary array"


def blocks_of(program: Program) -> Iterator[Block]:
    yield program.body
    for _, op in program.walk():
        yield from op.blocks


def contents(sym: Sym) -> set[Sym]:
    """A statement, and every symbol that is defined in its blocks."""
    return {sym}.union(*(block.defined() for block in sym.op.blocks))


def start_time(sym: Sym) -> int:
    return min((block.scope.time for block in sym.op.blocks), default=sym.time)


def is_counted(loop: Sym) -> bool:
    """Whether it is a `For` that runs through its range, and shows nothing but its ops' errors."""
    op = loop.op
    if not isinstance(op, ops.For) or op.keep_going is not None:
        return False
    inside = (x for _, x in op.body.walk() if not isinstance(x, Comment | Precondition))
    return not any(x.observable for x in inside)


def order_shows(loop: Sym) -> str | None:
    """What, other than memory and carried values, would show a nest running in another order."""
    if not is_counted(loop):
        return "the loops print, check or raise, which shows the order of iterations"
    if may_not_end(loop) and may_fail(loop):
        return "an error could come to wait for an iteration that never ends"
    return None


def may_exceed(array: Sym, limit: int) -> bool:
    """Whether an array may take more than `limit` bytes."""
    size = array.type.size if isinstance(array.type, Array) else 1
    return size is None or size * array.dtype.itemsize > limit


def is_trusted(access: Access, axis: int) -> bool:
    """Whether an index is known not to be negative without looking at it."""
    return isinstance(access.sym.op, Get | Set) and access.operand is access.array


def is_plain(access: Access, axis: int) -> bool:
    """Whether an index is the position itself: it does not wrap, and no slice is cut short."""
    return is_trusted(access, axis) or (access.exact and access.signs[axis] > 0)


def dependences_in(found: Dependences, loop: Sym) -> Iterator[Dependence]:
    """The dependences in one run of a loop, but for some that stay within an iteration of it."""
    for a, b in found.pairs(loop):
        if not _stay_apart(found.patterns, loop, a, b):
            yield from found.between(a, b, loop, is_trusted)


def carried_dependence(found: Dependences, loop: Sym) -> Dependence | None:
    """A dependence through memory between two iterations of a loop, if there is one."""
    return next((x for x in dependences_in(found, loop) if x.carrier is loop), None)


def _stay_apart(patterns: AccessPatterns, loop: Sym, a: Access, b: Access) -> bool:
    """The common case, which needs no solver: each iteration has its own row of the array."""
    if a.array is not b.array or not isinstance(loop.op, ops.For):
        return False
    iterator, depth = loop.op.iterator, len(patterns.loops[loop])
    return patterns.level(a.array) < depth and any(
        x == y
        and x.coefficient(iterator).constant
        and all(t.sym is iterator or patterns.level(t.sym) < depth for t in x.atoms)
        and all(t.kind != "span" for t in x.atoms)
        and is_plain(a, axis)
        and is_plain(b, axis)
        for axis, (x, y) in enumerate(zip(a.indices, b.indices))
    )
