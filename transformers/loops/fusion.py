"""Merge neighbouring loops that run over the same range.

Merging runs iteration `j` of the second loop before every later iteration `i` of the first, so it
is right unless two such iterations touch the same element and one of them writes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphkit import ops
from graphkit.analyzers.access_patterns import Access
from graphkit.analyzers.affine import Affine, solvable
from graphkit.analyzers.dependence import DependenceAnalyzer, Dependences
from graphkit.ir import Block, Footprint, Program, Sym, constant, index, trace_block, unpack
from graphkit.transformers.loops.nests import (
    PlannedTransformer,
    blocks_of,
    carried_dependence,
    is_counted,
    is_pinned,
    is_plain,
    located,
    may_fail,
    may_not_end,
)

_MAX_LOOPS = 64  # In one group, whose accesses are compared in pairs.


@dataclass
class _Group:
    """Loops to merge, and the statements between them, which move before or after the result."""

    loops: list[Sym]
    footprint: Footprint
    before: list[Sym] = field(default_factory=list)
    after: list[Sym] = field(default_factory=list)
    waiting: set[Sym] = field(default_factory=set)
    """The loops, and what comes `after`."""
    delayed: Footprint = Footprint()
    """What the statements `after` do."""


class FuseLoops(PlannedTransformer):
    """Fuse loops where the dependences allow, outer ones first, and remark where they do not.

    With `keep_parallel`, a loop whose iterations are independent never loses that.

    for i in range(n): t[i] = a[i] * 2    ->    for i in range(n):
    for i in range(n): b[i] = t[i] + 1              t[i] = a[i] * 2
                                                    b[i] = t[i] + 1
    """

    def __init__(self, *, keep_parallel: bool = False) -> None:
        self.keep_parallel = keep_parallel

    def process(self, program: Program) -> Program:
        while (fused := super().process(program)) is not program:
            self.program = program = fused
        return program

    def plan(self, program: Program) -> dict[Sym, _Group]:
        self.remarks.clear()  # Only those of the last round still hold.
        groups: dict[Sym, _Group] = {}
        for block in blocks_of(program):
            if sum(isinstance(op, ops.For) for _, op in block) > 1:
                for group in self._groups(block):
                    if group.loops[1:]:
                        groups |= dict.fromkeys((*group.waiting, *group.before), group)
        return groups

    def _groups(self, block: Block) -> list[_Group]:
        groups: list[_Group] = []
        for sym, op in block:
            footprint, group = self.program.aliases.footprint(sym), groups[-1] if groups else None
            is_free = (
                group is not None
                and group.waiting.isdisjoint(op.uses)
                and not footprint.conflicts(group.delayed)
                and not (may_not_end(sym) and any(map(may_fail, group.waiting)))
            )
            if isinstance(op, ops.For):
                if group is None or not is_free or not self._joins(group, sym):
                    groups.append(group := _Group([], Footprint()))
                group.loops.append(sym)
                group.waiting.add(sym)
                group.footprint = Footprint.union([group.footprint, footprint])
            elif group is not None and is_free and not footprint.conflicts(group.footprint):
                group.before.append(sym)
            elif group is not None:
                group.after.append(sym)
                group.waiting.add(sym)
                group.delayed = Footprint.union([group.delayed, footprint])
        return groups

    def _joins(self, group: _Group, loop: Sym) -> bool:
        found: Dependences = self.analysis(DependenceAnalyzer)
        patterns, pair = found.patterns, (group.loops[0], loop)
        bounds = {tuple(map(patterns.affine, x.op.inputs[:3])) for x in pair}
        if len(bounds) > 1 or not constant(loop.op.inputs[2]) or len(group.loops) >= _MAX_LOOPS:
            return False
        if any(is_pinned(x) or not is_counted(x) for x in pair):
            return False
        if self.keep_parallel and len({carried_dependence(found, x) is None for x in pair}) > 1:
            return False
        for earlier in group.loops:
            for a in patterns.inside[earlier]:
                for b in patterns.inside[loop]:
                    if (a.writes or b.writes) and self._crosses(a, earlier.op, b, loop.op):
                        self.remark(f"not fused with the loop before it: {b} depends on {a}", loop)
                        return False
        return True

    def _crosses(self, a: Access, first: Any, b: Access, second: Any) -> bool:
        """Whether `a` and `b` may meet in iterations whose order would change."""
        if a.array is not b.array:
            return self.program.aliases.may_alias(a.array, b.array)
        ahead = Affine.of(first.iterator) - Affine.of(second.iterator)
        gaps = [
            x - y
            for axis, (x, y) in enumerate(zip(a.indices, b.indices))
            if is_plain(a, axis) and is_plain(b, axis)
            if all(atom.kind != "span" for atom in x.atoms + y.atoms)
        ]
        signs = (1, -1) if self.keep_parallel else (1 if constant(first.step) > 0 else -1,)
        return ahead not in gaps and any(
            solvable([*a.facts, *b.facts, ahead * sign - 1], gaps) for sign in signs
        )

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        for sym in symbols:
            group = self.planned.get(sym)
            if group is None:
                super().transform_statements([sym])
            elif sym is group.loops[0]:
                super().transform_statements(group.before)
                with located(sym):
                    self._fuse(group.loops)
                super().transform_statements(group.after)

    def _fuse(self, loops: Sequence[Any]) -> None:
        def body(i: Sym, *carried: Sym) -> list[Sym]:
            remaining, results = iter(carried), []
            i.inherit(loops[0].op.iterator)
            for loop in loops:
                own = [next(remaining) for _ in loop.op.inits]
                for new, old in zip(own, loop.op.carried):
                    new.inherit(old)
                results += self.inline(loop.op.body, i, *own)
            return results

        self.hits["fused"] += len(loops) - 1
        inits = [self[init] for loop in loops for init in loop.op.inits]
        block = trace_block(body, index, *(x.type for loop in loops for x in loop.op.carried))
        start, stop, step = (self[bound] for bound in loops[0].op.inputs[:3])
        results = iter(unpack(self.mirror(loops[0], ops.For(start, stop, step, inits, block))))
        for loop in loops:
            self.substitute(loop, tuple(next(results) for _ in loop.op.inits))
