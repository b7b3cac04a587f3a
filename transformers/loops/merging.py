"""Merge neighbouring loops that run over the same range.

Merging runs iteration `j` of the second loop before every later iteration `i` of the first, so it
is right unless two such iterations touch the same element and one of them writes it.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

from graphkit import (
    Block,
    PlannedTransformer,
    Program,
    Sym,
    constant,
    index,
    ops,
    trace_block,
    unpack,
)
from graphkit.analyzers.batches import Batch, Batcher
from graphkit.analyzers.loops.access_patterns import Access
from graphkit.analyzers.loops.affine import Affine, solvable
from graphkit.analyzers.loops.dependence import DependenceAnalyzer
from graphkit.kit import Aliases, Footprint, located
from graphkit.transformers.loops.queries import (
    blocks_of,
    carried_dependence,
    is_counted,
    is_pinned,
    is_plain,
)


class _Neighbours(Batcher[Batch]):
    """Loops that `joins` lets merge. The statements between them move before or after."""

    longest = 64  # Their accesses are compared in pairs.

    def __init__(self, aliases: Aliases, fusion: FuseLoops) -> None:
        super().__init__(aliases)
        self.selects, self.joins = fusion.selects, fusion.joins

    def may_trail(self, sym: Sym, batch: Batch) -> bool:
        return not self.selects(sym)

    def place(self, sym: Sym, related: list[Batch]) -> Batch | None:
        if not self.selects(sym):
            return None
        for batch in (*related, *self.open):
            # The loops' own memory is for `joins` to judge.
            waiting = Footprint.union(map(self.aliases.footprint, batch.trailers))
            if not self.must_follow(sym, dataclasses.replace(batch, footprint=waiting)):
                if self.joins(list(batch.statements), sym):
                    related.clear()
                    return batch
        return Batch()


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

    def plan(self, program: Program) -> dict[Block, list[Sym | Batch]]:
        self.remarks.clear()  # Only those of the last round still hold.
        plan = {}
        for block in blocks_of(program):
            if sum(isinstance(op, ops.For) for _, op in block) > 1:
                items = list(_Neighbours(program.aliases, self).scan(block.symbols))
                if any(isinstance(item, Batch) and len(item.statements) > 1 for item in items):
                    plan[block] = items
        return plan

    def selects(self, sym: Sym) -> bool:
        """Whether to consider this statement of the old program."""
        return isinstance(sym.op, ops.For)

    def joins(self, loops: list[Sym], loop: Sym) -> bool:
        """Whether to fuse a loop with some before it."""
        pair, found = (loops[0], loop), self.analysis(DependenceAnalyzer)
        if any(map(is_pinned, pair)) or self.mismatch(*pair):
            return False
        if self.keep_parallel and len({carried_dependence(found, x) is None for x in pair}) > 1:
            return False
        if problem := self.crossing(loops, loop):
            self.remark(f"not fused with the loop before it: {problem}", loop)
        return not problem

    def mismatch(self, first: Sym, second: Sym) -> str | None:
        """Why two loops cannot be one, whatever they touch."""
        affine = self.analysis(DependenceAnalyzer).patterns.affine
        if len({tuple(map(affine, x.op.inputs[:3])) for x in (first, second)}) > 1:
            return "their ranges differ"
        if not constant(second.op.inputs[2]):
            return "their step is not a constant"
        run_through = is_counted(first) and is_counted(second)
        return None if run_through else "one of them prints, checks, raises or may stop early"

    def crossing(self, loops: list[Sym], loop: Sym) -> str | None:
        """A dependence that fusing would turn around."""
        inside = self.analysis(DependenceAnalyzer).patterns.inside
        for earlier in loops:
            for a, b in itertools.product(inside[earlier], inside[loop]):
                if (a.writes or b.writes) and self._crosses(a, earlier.op, b, loop.op):
                    return f"{b} depends on {a}"
        return None

    def _crosses(self, a: Access, first: Any, b: Access, second: Any) -> bool:
        """Whether `a` and `b` may meet in iterations whose order would change."""
        if a.array is not b.array:
            is_apart = _is_newer(b.array, a.array, second) or _is_newer(a.array, b.array, first)
            return not is_apart and self.program.aliases.may_alias(a.array, b.array)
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

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        if block not in self.planned:
            return self.inline(block, *inputs)
        for pair in zip(block.inputs, inputs):
            self.substitute(*pair)
        for item in self.planned[block]:
            if isinstance(item, Sym):
                self.transform_statements([item])
                continue
            first, *others = item.statements
            if others:
                with located(first):
                    self.fuse([first, *others])
            self.transform_statements(item.trailers if others else [first, *item.trailers])
        return [self[result] for result in block.results]

    def fuse(self, loops: Sequence[Any]) -> None:
        """Emit one loop for several old ones."""

        def body(i: Sym, *carried: Sym) -> list[Sym]:
            remaining, results = iter(carried), []
            i.inherit(loops[0].op.iterator)
            for loop in loops:
                own = [next(remaining) for _ in loop.op.inits]
                for new, old in zip(own, loop.op.carried):
                    new.inherit(old)
                results += self.transform_block(loop.op.body, [i, *own])
            return results

        self.hits["fused"] += len(loops) - 1
        inits = [self[init] for loop in loops for init in loop.op.inits]
        block = trace_block(body, index, *(x.type for loop in loops for x in loop.op.carried))
        start, stop, step = (self[bound] for bound in loops[0].op.inputs[:3])
        results = iter(unpack(self.mirror(loops[0], ops.For(start, stop, step, inits, block))))
        for loop in loops:
            self.substitute(loop, tuple(next(results) for _ in loop.op.inits))


def _is_newer(array: Sym, other: Sym, loop: Any) -> bool:
    """Whether it is made after the other and before the loop, and so is no part of the other.

    The other may have its root all the same, if an outer loop carries it from an earlier turn.
    """
    return isinstance(array.op, ops.Creation) and other.time < array.time < loop.iterator.time
