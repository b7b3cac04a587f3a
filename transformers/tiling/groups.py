"""Choosing which statements of a block to fuse: those that cover the same tiles."""

from __future__ import annotations

import math
from collections import ChainMap
from dataclasses import dataclass, field
from typing import NamedTuple

from graphkit import Array, Op, Sym, bool_
from graphkit.analyzers.batches import Batch, Batcher
from graphkit.kit import (
    Aliases,
    AnyAssign,
    Axes,
    Footprint,
    aligned_operands,
    crossed_axes,
    is_rearrangement,
    result_axes,
)
from graphkit.ops import Gather, Mean, Prod, Project, Reduction, Scan, Sum, View

_LARGEST_ROW = 1 << 18  # A tile holds all of the pinned axes.
_LARGEST_COLUMN = 256  # Pinning a leading axis makes the tiles narrow strips.


@dataclass(eq=False)
class TileGroup(Batch):
    sizes: tuple[int | None, ...]
    axes: dict[Sym, Axes] = field(default_factory=dict)
    """The domain axes of each statement, and of each outside array that the group writes."""
    operand_axes: dict[Sym, list[Axes]] = field(default_factory=dict)
    pinned: frozenset[int] = frozenset()
    accesses: dict[tuple[Sym, Axes], bool] = field(default_factory=dict)
    """Whether each outside array, as it is cut, is written."""

    @property
    def size(self) -> int | None:
        return Array(bool_.dtype, self.sizes).size

    def absorb(self, other: TileGroup) -> None:
        self.statements |= other.statements
        self.axes |= other.axes
        self.operand_axes |= other.operand_axes
        self.footprint = Footprint.union([self.footprint, other.footprint])
        self.note(other.accesses)

    def note(self, accesses: dict[tuple[Sym, Axes], bool]) -> None:
        for key, is_written in accesses.items():
            self.accesses[key] = is_written or self.accesses.get(key, False)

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


class _Fit(NamedTuple):
    axes: Axes
    operand_axes: list[Axes]
    pinned: frozenset[int]
    accesses: dict[tuple[Sym, Axes], bool]


class Grouper(Batcher[TileGroup]):
    most_open, longest = 8, 256

    def __init__(self, aliases: Aliases, exact: bool) -> None:
        super().__init__(aliases)
        self.exact = exact

    def must_follow(self, sym: Sym, batch: TileGroup) -> bool:
        fusable = is_fusable(sym, self.exact)
        return (
            super().must_follow(sym, batch)
            or (fusable and any(x in batch.axes for x in sym.op.inputs))
            or (batch.footprint.observable and _needs_checks(sym.op, fusable))
        )

    def may_trail(self, sym: Sym, batch: TileGroup) -> bool:
        """Scalar statements and checks on a group's results may."""
        op = sym.op
        if op.blocks or (op.observable and not op.idempotent) or len(batch.trailers) > self.longest:
            return False
        return any(map(batch.makes, op.inputs)) and not any(
            x.type.mutable for x in (sym, *op.inputs)
        )

    def place(self, sym: Sym, related: list[TileGroup]) -> TileGroup | None:
        host = self._group_for(sym, related) if is_fusable(sym, self.exact) else None
        if host is None:
            related += self._make_room(sym)
        return host

    def _make_room(self, sym: Sym) -> list[TileGroup]:
        """Before a new array is made, close the groups that only keep a temporary from dying."""
        if not sym.type.mutable or isinstance(sym.op, View | Project):
            return []
        closed = [
            group
            for group in self.open
            if isinstance(next(reversed(group.statements)).op, Reduction | AnyAssign)
            and any(
                root.scope is sym.scope and root.op.inputs
                for root in self.aliases.all_roots(x for x, _ in group.accesses)
            )
        ]
        self.open = [group for group in self.open if group not in closed]
        return closed

    def _group_for(self, sym: Sym, related: list[TileGroup]) -> TileGroup | None:
        """The groups that made its operands, merged, or else one of them, or else a new one."""
        makers = [group for group in related if any(x in group.axes for x in sym.op.inputs)]
        makers.sort(key=lambda group: -math.prod(size or 1024 for size in group.sizes))
        alike = [group for group in makers if group.sizes == makers[0].sizes]
        choices = [alike] * (len(alike) > 1) + [[group] for group in makers]
        if not is_rearrangement(sym.op):
            whole = sym.op.inputs[0] if isinstance(sym.op, Reduction | Scan | AnyAssign) else sym
            choices.append([TileGroup(whole.numeric.shape)])
        for parts in choices:
            if (fit := self._fit(sym, parts)) is not None:
                related[:] = [group for group in related if group not in parts]
                return _join(sym, parts, fit)
        return None

    def _fit(self, sym: Sym, parts: list[TileGroup]) -> _Fit | None:
        """How `sym` would lie in the merged groups, if their tiles allow it."""
        op, host = sym.op, parts[0]
        members = [x for x in op.inputs if any(x in part.statements for part in parts)]
        if (is_rearrangement(op) and not members) or _waits_for_trailers(op, parts):
            return None
        # What is used inside a tile must be complete there.
        pinned = frozenset().union(
            *(x.pinned for x in parts), *(_crossed(x, parts) for x in members)
        )
        known = ChainMap(*(part.axes for part in parts))
        placed = self._operand_axes(sym, host, known, pinned)
        if placed is None or any(known.get(x, axes) != axes for x, axes in zip(op.inputs, placed)):
            return None
        local = dict(zip(op.inputs, placed))
        if not _is_divisible(op):
            pinned |= crossed_axes(op, local)
        accesses = {
            (x, axes): isinstance(op, AnyAssign) and x is op.array
            for x, axes in zip(op.inputs, placed)
            if x.type.mutable and x not in members
        }
        axes = result_axes(op, local)
        if axes is None or not host.can_pin(pinned) or self._clash(accesses, parts):
            return None
        return _Fit(axes, placed, pinned, accesses)

    def _operand_axes(
        self, sym: Sym, host: TileGroup, known: ChainMap[Sym, Axes], pinned: frozenset[int]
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

    def _clash(self, accesses: dict[tuple[Sym, Axes], bool], parts: list[TileGroup]) -> bool:
        """Whether one tile could touch what another writes: through any other view of it."""
        earlier = [item for part in parts for item in part.accesses.items()]
        return any(
            (writes or written) and (a is not b or cut != other) and self.aliases.may_alias(a, b)
            for (a, cut), writes in accesses.items()
            for (b, other), written in (*earlier, *accesses.items())
        )


def is_fusable(sym: Sym, exact: bool) -> bool:
    op = sym.op
    if op.observable or op.blocks or (op.has_writes and not isinstance(op, AnyAssign)):
        return False
    if isinstance(op, Sum | Prod | Mean) and sym.numeric.kind in "fc":
        # Tiles change the order of additions, and would round half precision at each one.
        if exact or sym.dtype.itemsize < 4:
            return False
    if isinstance(op, Reduction | Scan):
        return op.array.ndim > 0
    aligned = aligned_operands(op)
    return any(x.ndim for x in aligned) if aligned is not None else is_rearrangement(op)


def _join(sym: Sym, parts: list[TileGroup], fit: _Fit) -> TileGroup:
    host, *others = parts
    for other in others:
        host.absorb(other)
    host.note(fit.accesses)
    host.pinned, host.axes[sym], host.operand_axes[sym] = fit.pinned, fit.axes, fit.operand_axes
    if isinstance(sym.op, AnyAssign):
        host.axes[sym.op.array] = fit.operand_axes[0]
    return host


def _waits_for_trailers(op: Op, parts: list[TileGroup]) -> bool:
    """Whether the op needs one, or merging would bring in those of another group."""
    if any(part.trailers for part in parts[1:]) or any(x in parts[0].trailers for x in op.inputs):
        return True
    return any(part.footprint.observable for part in parts) and _needs_checks(op, fusable=True)


def _needs_checks(op: Op, fusable: bool) -> bool:
    """Whether an earlier check may be there to keep this from running."""
    if fusable:
        return op.has_writes or isinstance(op, Gather)
    return bool(op.blocks) or op.may_fail()


def _crossed(member: Sym, parts: list[TileGroup]) -> set[int]:
    placed = next(part.operand_axes[member] for part in parts if member in part.operand_axes)
    return crossed_axes(member.op, dict(zip(member.op.inputs, placed)))


def _is_divisible(op: Op) -> bool:
    """Whether the results for separate tiles can be combined afterward."""
    return isinstance(op, Mean) or (isinstance(op, Reduction) and op.ufunc is not None)
