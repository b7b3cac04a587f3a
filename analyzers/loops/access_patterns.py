"""Which elements each statement reads and writes, as Σ coefficient × iterator + offset.

Views that are taken inside a loop are seen through, so `a[i][j]` and `a[i, 1:]` are accesses to
`a`. An operand that is a whole array has a *span* for each axis, which is like one more iterator.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from graphkit import (
    Array,
    Block,
    Induction,
    Op,
    Program,
    Scalar,
    Sym,
    Traversal,
    constant,
    i64,
    index,
    ops,
)
from graphkit.analyzers.loops.addressing import Cut, Region
from graphkit.analyzers.loops.affine import Affine, Atom, arithmetic, implies, user_name
from graphkit.kit import (
    conditions_of,
    elements_of,
    implied_tests,
    inductions_of,
    is_whole,
    overlap,
    table,
    tied_axis,
)
from graphkit.ops import Copy, Dim, ShapeCast

_MAX_TERMS, _MAX_DEGREE = 12, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Access(Region):
    """The region that the statement `sym` reads or writes through one operand."""

    sym: Sym
    operand: Sym
    writes: bool
    loops: tuple[Sym, ...]
    """The loops around it, outermost first."""
    facts: tuple[Affine, ...]
    """What is at least 0 whenever it runs, from the bounds of loops and the tests of branches."""
    branches: tuple[tuple[Sym, Block], ...]
    """The branches around it, and the side of each that it is on."""
    bodies: tuple[Block, ...] = ()
    """For each of the loops, the block that it is in."""

    def excludes(self, other: Access) -> bool:
        """Whether the two are on different sides of a branch."""
        return any(a[0] is b[0] and a[1] is not b[1] for a, b in zip(self.branches, other.branches))

    @functools.cached_property
    def exact(self) -> bool:
        """Whether the conditions are certain to hold."""
        return all(implies(self.facts, condition) for condition in self.conditions)

    @functools.cached_property
    def signs(self) -> tuple[int, ...]:
        """For each index: 1 if it is never negative, -1 if it always is, and 0 if unknown."""
        return tuple(
            1 if implies(self.facts, at) else -implies(self.facts, -at - 1) for at in self.indices
        )

    def __str__(self) -> str:
        entries = [
            ":" if any(atom.kind == "span" for atom in at.atoms) else at.format(_describe)
            for at in self.indices
        ]
        name = user_name(self.array) or str(self.array)
        return name if set(entries) <= {":"} else f"{name}[{', '.join(entries)}]"


def _describe(atom: Atom) -> str:
    if atom.kind != "value" or user_name(atom.sym):
        return str(atom)
    match elements_of(atom.sym.op):
        case [(memory, indices, False)] if indices and user_name(memory):
            entries = [user_name(at) or "…" if isinstance(at, Sym) else str(at) for at in indices]
            return f"{user_name(memory)}[{', '.join(entries)}]"
    return "…"


class AccessPatterns:
    """What `AccessPatternAnalyzer` finds. Iterating gives every access, in program order."""

    def __init__(self) -> None:
        self.accesses: dict[Sym, list[Access]] = {}
        self.inside: dict[Sym, list[Access]] = {}
        """The accesses in each loop, at any depth."""
        self.loops: dict[Sym, tuple[Sym, ...]] = {}
        """For each loop, the loops around it and itself."""
        self.facts: dict[Sym, tuple[Affine, ...]] = {}
        """For each loop, what is at least 0 when it starts."""
        self.iterators: dict[Sym, Sym] = {}
        """The loop of each iterator."""
        self.inductions: dict[Block, tuple[Induction, ...]] = {}
        """For each block that repeats, what its op declares about it."""
        self.levels: dict[Sym, int] = {}
        self.values: dict[Sym, Affine] = {}
        self.sizes: dict[tuple[Sym, int], Affine] = {}
        self.views: dict[Sym, Region] = {}

    def __iter__(self) -> Any:
        return (access for accesses in self.accesses.values() for access in accesses)

    def __getitem__(self, sym: Sym) -> list[Access]:
        """The accesses of one statement, reads first."""
        return self.accesses.get(sym, [])

    def affine(self, value: Sym | int) -> Affine:
        """An integer in terms of the symbols that are not sums or products themselves."""
        if not isinstance(value, Sym):
            return Affine(int(value))
        return self.values.get(value) or Affine.of(value)

    def size(self, array: Sym, axis: int) -> Affine:
        static = array.type.shape[axis] if isinstance(array.type, Array) else None
        if static is not None:
            return Affine(static)
        return self.sizes.get((array, axis)) or Affine.of(array, "size", axis)

    def level(self, sym: Sym) -> int:
        """How many of the loops around `sym`, from the outermost, must stand still for it to."""
        return self.levels.get(sym, 0)

    def region(self, array: Sym) -> Region:
        """All of `array`, in terms of what it is a view of."""
        if array in self.views or not isinstance(array.type, Array):
            return self.views.get(array) or Region(array)
        return Region.whole(array, [self.size(array, axis) for axis in range(array.ndim)])

    def tested(self, test: Sym, holds: bool, facts: Sequence[Affine] = ()) -> tuple[Affine, ...]:
        """What is at least 0 where a condition has this truth, given the `facts` there."""
        return tuple(x for part in implied_tests(test, holds) for x in self._compared(*part, facts))

    def _compared(self, test: Sym, holds: bool, facts: Sequence[Affine]) -> tuple[Affine, ...]:
        op = test.op
        if len(op.inputs) != 2 or not all(map(_is_integer, op.inputs)):
            return ()
        gap = self.affine(op.inputs[0]) - self.affine(op.inputs[1])
        if isinstance(op, ops.Equal | ops.NotEqual):
            if holds == isinstance(op, ops.Equal):
                return gap, -gap
            return tuple(side - 1 for side in (gap, -gap) if implies(facts, side))
        claims = {
            ops.Greater: gap - 1,
            ops.GreaterEqual: gap,
            ops.Less: -gap - 1,
            ops.LessEqual: -gap,
        }
        return tuple(x if holds else -x - 1 for kind, x in claims.items() if isinstance(op, kind))

    def margins(self, access: Access, wraps: bool = False) -> Iterator[Affine]:
        """What is at least 0 if its indices are in range. With `wraps` they may be negative."""
        for axis, at in enumerate(access.indices):
            size = self.size(access.array, axis)
            yield from (at + size if wraps else at, size - 1 - at)

    def is_affine(self, at: Affine) -> bool:
        """Whether it is linear in the iterators, with coefficients that no loop changes."""
        for product in at.terms:
            moving = [atom for atom in product if atom.kind == "span" or self.level(atom.sym)]
            if moving[1:] or any(a.kind != "span" and a.sym not in self.iterators for a in moving):
                return False
        return True

    def __rich__(self) -> Any:
        def pattern(at: Affine) -> str:
            if not self.is_affine(at):
                return "not affine"
            return at.format(lambda atom: ":" if atom.kind == "span" else str(atom))

        rows = [
            (a.sym, "writes" if a.writes else "reads", a.array, ", ".join(map(pattern, a.indices)))
            for a in self
        ]
        return table("Access patterns", ("statement", "access", "array", "indices"), rows)


class AccessPatternAnalyzer(Traversal):
    """Finds the `AccessPatterns` of a program."""

    def preprocess(self, program: Program) -> None:
        self.found = AccessPatterns()
        self.loops: tuple[Sym, ...] = ()
        self.bodies: tuple[Block, ...] = ()
        self.facts: tuple[Affine, ...] = ()
        self.branches: tuple[tuple[Sym, Block], ...] = ()

    def postprocess(self, program: Program) -> AccessPatterns:
        return self.found

    def visit_block(self, block: Block) -> None:
        outer = self.loops, self.bodies, self.facts, self.branches
        if self.enclosing:
            owner = self.enclosing[-1]
            if owner.op.repeats(block):
                self._enter_loop(owner, block)
            else:
                for x in (x for x in conditions_of(owner.op) if x.block is block):
                    self.facts += self.found.tested(x.test, x.holds, self.facts)
            self.found.levels.update(dict.fromkeys(block.inputs, len(self.loops)))
            if owner.op.exclusive:
                self.branches += ((owner, block),)
        super().visit_block(block)
        self.loops, self.bodies, self.facts, self.branches = outer

    def _enter_loop(self, loop: Sym, body: Block) -> None:
        self.loops = self.found.loops[loop] = (*self.loops, loop)
        self.bodies += (body,)
        self.found.inside.setdefault(loop, [])
        self.found.facts[loop] = self.facts
        self.found.inductions[body] = inductions_of(loop.op, body)
        for induction in self.found.inductions[body]:
            self.found.iterators[induction.iterator] = loop
            self.facts += self._bounds(induction)

    def visit(self, sym: Sym, op: Op) -> None:
        found = self.found
        reads, writes, aliases = op.effects()
        if self.loops:
            is_new = sym.type.mutable and not aliases
            found.levels[sym] = self._level(op, reads, is_new or bool(writes))
        if sym.type is index or sym.type is i64:
            value = self._value(op)
            if value and len(value.terms) <= _MAX_TERMS and value.degree <= _MAX_DEGREE:
                found.values[sym] = value
        elif isinstance(sym.type, Array):
            for axis, static in enumerate(sym.type.shape):
                if static is None and (size := self._size(sym, op, axis)):
                    found.sizes[sym, axis] = size
            if self.loops and (view := self._view(sym, op)):
                found.views[sym] = view
            elif self.loops and (part := self._part_around(sym, op)):
                self._record(sym, op.inputs[0], part, False)
        for operand, indices, writing in elements_of(op):
            self._record(sym, operand, self._touched(sym, operand, indices), writing)

    def _level(self, op: Op, reads: tuple[Sym, ...], always_changes: bool) -> int:
        if always_changes or op.blocks or op.observable:
            return len(self.loops)
        level = max(map(self.found.level, op.inputs), default=0)
        aliases = self.program.aliases
        for depth, loop in enumerate(self.loops if reads else (), 1):
            if overlap(aliases.all_roots(reads), aliases.footprint(loop).writes):
                level = max(level, depth)
        return level

    def _value(self, op: Op) -> Affine | None:
        if isinstance(op, Dim):
            return self.found.size(op.array, op.axis)
        if isinstance(op, ops.Const):
            return Affine(int(op.value))
        if not isinstance(op, ops.Elementwise) or not all(map(_is_integer, op.inputs)):
            return None
        values = [*map(self.found.affine, op.inputs)]
        if isinstance(op, ops.Cast):
            return None if op.x.dtype == "uint64" else values[0]
        return None if isinstance(op, ops.Division) else arithmetic(op, values)

    def _size(self, sym: Sym, op: Op, axis: int) -> Affine | None:
        size = self.found.size
        match op:
            case ops.Creation():
                return self.found.affine(op.shape[axis])
            case Copy() | ShapeCast():
                return size(op.array, axis)
            case ops.Transpose():
                return size(op.array, op.axes[axis])
            case ops.Subscript():
                entry, cut = op.origin(axis)
                return size(op.array, cut) if is_whole(entry) else None
            case ops.Elementwise():
                back = axis - sym.ndim
                sizes = {size(x, x.ndim + back) for x in op.inputs if x.ndim >= -back} - {Affine(1)}
                return sizes.pop() if len(sizes) == 1 else None
        tied = tied_axis(op, axis)
        return tied and size(*tied)

    def _view(self, sym: Sym, op: Op) -> Region | None:
        if isinstance(op, ops.Transpose):
            return self.found.region(op.array).transposed(op.axes)
        if isinstance(op, ShapeCast):  # It cannot fail where the region's conditions hold.
            whole = self.found.region(op.array)
            sizes = zip(op.type.shape, whole.spans)
            return whole if all(n is None or size == Affine(n) for n, (_, size) in sizes) else None
        if not isinstance(op, ops.Subscript):
            return None
        steps = [entry.step for entry in op.index if isinstance(entry, slice)]
        plain = all(step is None or constant(step) == 1 for step in steps)
        return self._indexed(op.array, op.index, sym) if plain else None

    def _part_around(self, sym: Sym, op: Op) -> Region | None:
        """For a view that is no region, one that it is cut from. That counts as read."""
        if isinstance(op, ops.Subscript):
            index = tuple(slice(None) if isinstance(x, slice) else x for x in op.index)
            return self._indexed(op.array, index, sym)
        return self.found.region(op.array) if isinstance(op, ops.Diagonal) else None

    def _indexed(self, array: Sym, index: tuple[Any, ...], view: Sym) -> Region:
        whole = self.found.region(array)

        def cut(entry: Any, atom: Atom, size: Affine) -> Cut:
            if is_whole(entry):
                return Cut(Affine(), size)
            if isinstance(entry, slice):
                start = Affine() if entry.start is None else self._from_start(entry.start, size)
                stop = size if entry.stop is None else self._from_start(entry.stop, size)
                return Cut(start, stop - start, 1, (start, stop - start, size - stop))
            if self._covers_axis(whole, atom, size):
                return Cut(self.found.affine(entry))
            at = self._from_start(entry, size)
            return Cut(at, conditions=(at, size - 1 - at))

        return whole.subscripted(index, view, cut)

    def _covers_axis(self, region: Region, atom: Atom, length: Affine) -> bool:
        return any(
            at.terms == {(atom,): 1} and length == self.found.size(region.array, axis)
            for axis, at in enumerate(region.indices)
        )

    def _from_start(self, entry: Sym | int, length: Affine) -> Affine:
        value = self.found.affine(entry)
        return value + length if (value.constant or 0) < 0 else value

    def _touched(self, sym: Sym, memory: Sym, indices: tuple[Sym | int, ...]) -> Region:
        if not isinstance(memory.type, Array):
            return Region(memory, tuple(map(self.found.affine, indices)))
        if not indices and memory.ndim:
            return self.found.region(memory)
        whole_axes = (slice(None),) * (memory.ndim - len(indices))
        return self._indexed(memory, indices + whole_axes, sym)

    def _record(self, sym: Sym, operand: Sym, region: Region, writes: bool) -> None:
        facts = list(self.facts)
        for atom, length in region.spans:
            facts.append(length - 1 - Affine({(atom,): 1}))
        access = Access(
            **vars(region),
            sym=sym,
            operand=operand,
            writes=writes,
            loops=self.loops,
            facts=tuple(facts),
            branches=self.branches,
            bodies=self.bodies,
        )
        self.found.accesses.setdefault(sym, []).append(access)
        for loop in self.loops:
            self.found.inside[loop].append(access)

    def _either(self, bound: Sym | int, kind: type[Op]) -> list[Affine]:
        """The operands of a bound that is their least or greatest, as that of a tile is."""
        op = bound.op if isinstance(bound, Sym) else None
        is_exact = isinstance(op, kind) and all(x.type is index for x in op.inputs)
        return [self.found.affine(x) for x in op.inputs] if op and is_exact else []

    def _bounds(self, induction: Induction) -> tuple[Affine, ...]:
        at, start, stop, step = map(self.found.affine, induction)
        if implies(self.facts, step):
            stops = [stop, *self._either(induction.stop, ops.ScalarMin)]
            starts = [start, *self._either(induction.start, ops.ScalarMax)]
            return (*(at - x for x in starts), *(x - 1 - at for x in stops))
        return (start - at, at - 1 - stop) if implies(self.facts, -step) else ()


def _is_integer(sym: Sym) -> bool:
    return isinstance(sym.type, Scalar) and sym.type.kind in "iu"
