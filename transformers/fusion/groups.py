"""Choosing which statements of a block to fuse.

One scan keeps a few groups open. A statement joins the group that made its operands if it covers
the same tiles. Any other statement closes just the groups that it must follow, and moves ahead of
the rest. Open groups never depend on each other, so they can close in any order.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from graphkit.ir import Aliases, Footprint, Op, Shape, Sym
from graphkit.ops import Gather, Mean, Prod, Project, Reduction, Scan, Sum, View
from graphkit.ops.fused import (
    AnyAssign,
    Axes,
    aligned_operands,
    crossed_axes,
    is_rearrangement,
    result_axes,
)

_MAX_OPEN = 8
_MAX_STATEMENTS = 256
_LARGEST_ROW = 1 << 18  # A tile holds all of the pinned axes.
_LARGEST_COLUMN = 256  # Pinning a leading axis makes the tiles narrow strips.


@dataclass(eq=False)
class Group:
    sizes: Shape
    statements: list[Sym] = field(default_factory=list)
    axes: dict[Sym, Axes] = field(default_factory=dict)
    """The domain axes of each statement, and of each outside array that the group writes."""
    operand_axes: dict[Sym, list[Axes]] = field(default_factory=dict)
    pinned: frozenset[int] = frozenset()
    accesses: dict[tuple[Sym, Axes], bool] = field(default_factory=dict)
    """Whether each outside array, as it is cut, is written."""
    footprint: Footprint = field(default_factory=Footprint)
    trailers: dict[Sym, None] = field(default_factory=dict)
    """Scalar statements and checks on its results, which wait so that the group can go on."""

    def makes(self, sym: Sym) -> bool:
        return sym in self.operand_axes or sym in self.trailers

    def can_pin(self, pinned: frozenset[int]) -> bool:
        if pinned == self.pinned:
            return True
        tiled = [axis for axis, size in enumerate(self.sizes) if axis not in pinned and size != 1]
        if not tiled:
            return False
        sizes = [self.sizes[axis] for axis in pinned]
        if min(pinned) > max(tiled):
            return math.prod(size or 1 for size in sizes) <= _LARGEST_ROW
        return math.prod(size or _LARGEST_ROW for size in sizes) <= _LARGEST_COLUMN


class Grouper:
    def __init__(self, aliases: Aliases, exact: bool) -> None:
        self.aliases, self.exact = aliases, exact
        self.open: list[Group] = []

    def schedule(self, symbols: Sequence[Sym]) -> Iterator[Sym | Group]:
        """The statements, some of them in groups, in an order that means the same."""
        for sym in symbols:
            fusable = self._is_fusable(sym)
            if not fusable and not self.open:
                yield sym
                continue
            uses, footprint = sym.op.uses, self.aliases.footprint(sym)
            related = [
                group
                for group in self.open
                if any(group.makes(x) or (fusable and x in group.axes) for x in uses)
                or group.footprint.conflicts(footprint)
                or (group.footprint.observable and _needs_checks(sym.op, fusable))
            ]
            if len(related) == 1 and _can_trail(sym, related[0]):
                related[0].trailers[sym] = None
                related[0].footprint = Footprint.union([related[0].footprint, footprint])
                continue
            self.open = [group for group in self.open if group not in related]
            host = self._place(sym, related) if fusable else None
            yield from related
            if host is None:
                yield from self._make_room(sym)
                yield sym
                continue
            host.footprint = Footprint.union([host.footprint, footprint])
            self.open.append(host)
            if len(host.statements) >= _MAX_STATEMENTS:
                yield self.open.pop()
            elif len(self.open) > _MAX_OPEN:
                yield self.open.pop(0)
        yield from self.open

    def _make_room(self, sym: Sym) -> list[Group]:
        """Before a new array is made, close the groups that only keep a temporary from dying."""
        if not sym.type.mutable or isinstance(sym.op, View | Project):
            return []
        closed = [
            group
            for group in self.open
            if isinstance(group.statements[-1].op, Reduction | AnyAssign)
            and any(
                root.scope is sym.scope and root.op.inputs
                for root in self.aliases.all_roots(x for x, _ in group.accesses)
            )
        ]
        self.open = [group for group in self.open if group not in closed]
        return closed

    def _is_fusable(self, sym: Sym) -> bool:
        op = sym.op
        if op.observable or op.blocks or (op.has_writes and not isinstance(op, AnyAssign)):
            return False
        if isinstance(op, Sum | Prod | Mean) and sym.numeric.kind in "fc":
            # Tiles change the order of additions, and would round half precision at each one.
            if self.exact or sym.dtype.itemsize < 4:
                return False
        if isinstance(op, Reduction | Scan):
            return op.array.ndim > 0
        aligned = aligned_operands(op)
        return any(x.ndim for x in aligned) if aligned is not None else is_rearrangement(op)

    def _place(self, sym: Sym, related: list[Group]) -> Group | None:
        """Put `sym` in a group, and take those that it joins out of `related`."""
        makers = [group for group in related if any(x in group.axes for x in sym.op.inputs)]
        makers.sort(key=lambda group: -math.prod(size or 1024 for size in group.sizes))
        alike = [group for group in makers if group.sizes == makers[0].sizes]
        for parts in (alike, *([group] for group in makers if [group] != alike)):
            if parts and self._join(sym, parts):
                related[:] = [group for group in related if group not in parts]
                return parts[0]
        if is_rearrangement(sym.op):
            return None
        whole = sym.op.inputs[0] if isinstance(sym.op, Reduction | Scan | AnyAssign) else sym
        fresh = Group(whole.numeric.shape)
        return fresh if self._join(sym, [fresh]) else None

    def _join(self, sym: Sym, parts: list[Group]) -> bool:
        """Add `sym` to the first of `parts`, merging the others into it, if tiles allow."""
        op, host = sym.op, parts[0]
        known = ChainMap(*(part.axes for part in parts))
        members = [x for x in op.inputs if any(x in part.operand_axes for part in parts)]
        if is_rearrangement(op) and not members:
            return False
        if any(_must_follow_trailers(op, part) for part in parts):
            return False
        if len(parts) > 1 and any(part.trailers for part in parts[1:]):
            return False
        pinned = frozenset().union(*(part.pinned for part in parts))
        for member in members:  # What is used inside a tile must be complete there.
            pinned |= _crossed(member, parts)
        placed = self._operand_axes(sym, host, known, pinned)
        if placed is None:
            return False
        local = dict(zip(op.inputs, placed))
        if any(x in known and known[x] != axes for x, axes in zip(op.inputs, placed)):
            return False
        if not _is_divisible(op):
            pinned |= crossed_axes(op, local)
        accesses = {
            (x, axes): isinstance(op, AnyAssign) and x is op.array
            for x, axes in zip(op.inputs, placed)
            if x.type.mutable and x not in members
        }
        axes = result_axes(op, local)
        if axes is None or not host.can_pin(pinned) or self._clash(accesses, parts):
            return False
        for part in parts[1:]:
            host.statements += part.statements
            host.axes |= part.axes
            host.operand_axes |= part.operand_axes
            host.footprint = Footprint.union([host.footprint, part.footprint])
        for added in (*(part.accesses for part in parts[1:]), accesses):
            host.accesses |= {key: x or host.accesses.get(key, False) for key, x in added.items()}
        host.statements.append(sym)
        host.pinned, host.axes[sym], host.operand_axes[sym] = pinned, axes, placed
        if isinstance(op, AnyAssign):
            host.axes[op.array] = placed[0]
        return True

    def _operand_axes(
        self, sym: Sym, host: Group, known: ChainMap[Sym, Axes], pinned: frozenset[int]
    ) -> list[Axes] | None:
        op = sym.op
        everything = tuple(None if size == 1 else axis for axis, size in enumerate(host.sizes))
        aligned = aligned_operands(op)
        if aligned is None:
            return [known[op.inputs[0]] if host.statements else everything]
        found = result_axes(op, known) if host.statements else everything
        if found is None:
            return None
        axes, shape = list(found), (op.array if isinstance(op, AnyAssign) else sym).numeric.shape
        for position, size in enumerate(shape):
            if axes[position] is None and size != 1:  # It broadcasts along a pinned axis again.
                spare = [
                    a for a in sorted(pinned) if a not in axes and host.sizes[a] in (size, None)
                ]
                if not spare or any(
                    axis is not None and axis < spare[0] for axis in axes[position:]
                ):
                    return None
                axes[position] = spare[0]
            elif axes[position] is not None and size == 1:
                return None
        if not {axis for axis in everything if axis is not None} <= pinned | set(axes):
            return None
        first = len(op.inputs) - len(aligned)
        return [
            tuple(
                None if size == 1 else axis
                for axis, size in zip(axes[len(axes) - x.ndim :], x.numeric.shape)
            )
            if position >= first
            else (None,) * x.ndim
            for position, x in enumerate(op.inputs)
        ]

    def _clash(self, accesses: dict[tuple[Sym, Axes], bool], parts: list[Group]) -> bool:
        """Whether one tile could touch what another writes: through any other view of it."""
        earlier = [item for part in parts for item in part.accesses.items()]
        return any(
            (writes or written) and (a is not b or cut != other) and self.aliases.may_alias(a, b)
            for (a, cut), writes in accesses.items()
            for (b, other), written in (*earlier, *accesses.items())
        )


def _can_trail(sym: Sym, group: Group) -> bool:
    op = sym.op
    if op.blocks or (op.observable and not op.idempotent) or len(group.trailers) > _MAX_STATEMENTS:
        return False
    return any(map(group.makes, op.inputs)) and not any(x.type.mutable for x in (sym, *op.inputs))


def _must_follow_trailers(op: Op, group: Group) -> bool:
    if any(x in group.trailers for x in op.inputs):
        return True
    return group.footprint.observable and _needs_checks(op, fusable=True)


def _needs_checks(op: Op, fusable: bool) -> bool:
    """Whether an earlier check may be there to keep this from running."""
    if fusable:
        return op.has_writes or isinstance(op, Gather)
    return bool(op.blocks) or op.may_fail()


def _crossed(member: Sym, parts: list[Group]) -> set[int]:
    placed = next(part.operand_axes[member] for part in parts if member in part.operand_axes)
    return crossed_axes(member.op, dict(zip(member.op.inputs, placed)))


def _is_divisible(op: Op) -> bool:
    """Whether the results for separate tiles can be combined afterward."""
    return isinstance(op, Mean) or (isinstance(op, Reduction) and op.ufunc is not None)
