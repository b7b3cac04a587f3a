"""Passes that simplify a region by assuming things that one test on entry can confirm."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import (
    Array,
    Block,
    Op,
    PlannedTransformer,
    Program,
    Sym,
    bool_,
    constant,
    emit,
    index,
    ops,
    pybool,
    unpack,
)
from graphkit.kit import CommonSize, Extent, overlap
from graphkit.ops import Check, Copy, Dim
from graphkit.transformers.loops.coverage import LARGEST_ARRAY
from graphkit.transformers.native.regions import Inexpressible


class Assume(Check):
    """A condition without which the region must not run."""

    message: str = "an assumption of the C back end does not hold"


def known_on_entry(program: Program) -> dict[Sym, None]:
    """The inputs, and the integers and booleans that can be computed safely from them alone."""
    known = dict.fromkeys(program.inputs)
    for sym, op in program.walk():
        is_whole = sym.type in (index, pybool, bool_)
        is_safe = isinstance(op, CommonSize | Extent) or not (op.may_fail() or any(op.effects()))
        if is_whole and is_safe and all(x in known for x in op.inputs):
            known[sym] = None
    return known


class AssumeSizes(PlannedTransformer):
    """Assume that sizes are valid and equal where they meet. Move all assumptions to the start.

    n = CommonSize(len(a), len(b))    ->    assume len(a) == len(b)
    for i in range(n): ...                  for i in range(len(a)): ...
    """

    changes_behaviour = True  # Where an assumption fails.

    def plan(self, program: Program) -> dict[Sym, None]:
        if not any(isinstance(op, CommonSize | Extent | Check) for _, op in program.walk()):
            return {}
        moved = known_on_entry(program)
        sizes: set[Sym] = set()  # What depends on the shapes of arrays, and on no other argument.
        for sym, op in program.walk():
            others = [x for x in op.inputs if constant(x) is None]
            if sym in moved and (isinstance(op, Dim) or (others and sizes.issuperset(others))):
                sizes.add(sym)
            if isinstance(op, Assume) and op.condition not in moved:
                raise Inexpressible("an array that a loop carries, whose size may change")
            if isinstance(op, Assume) or (isinstance(op, Check) and op.condition in sizes):
                moved[sym] = None
        return moved

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        if block is not self.program.body:
            return self.inline(block, *inputs)
        self._assume([sym for sym, _ in self.program.walk() if sym in self.planned])
        self.transform_statements(block.symbols)
        return [self[result] for result in block.results]

    def _assume(self, symbols: list[Sym]) -> None:
        made: dict[Any, Sym] = {}
        equal: dict[Sym, Sym] = {}

        def leader(sym: Sym) -> Sym:
            while sym in equal:
                sym = equal[sym]
            return sym

        for sym in symbols:
            op = sym.op.map_inputs(lambda x: leader(self[x]))
            if isinstance(op, CommonSize):
                a, b = sorted(op.inputs, key=lambda x: (constant(x) is None, x.time))
                if a is not b:
                    emit(Assume(emit(ops.Equal(a, b))))
                    equal[b] = a
                self.substitute(sym, a)
            elif isinstance(op, Extent):
                size = math.prod(ops.scalar_max(x, 1) for x in op.shape) * op.dtype.itemsize
                emit(Assume((op.shape[op.axis] >= 0) & (size <= LARGEST_ARRAY)))
                self.substitute(sym, op.shape[op.axis])
            elif isinstance(op, Check):
                emit(Assume(op.condition))
            elif op.key() in made:
                self.substitute(sym, made[op.key()])
            else:
                made[op.key()] = self.mirror(sym, op)
        for sym in (*self.program.inputs, *symbols):
            if not isinstance(sym.op, Check):
                self.substitute(sym, leader(self[sym]))

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        super().transform_statements([sym for sym in symbols if sym not in self.planned])


class BufferCarriedArrays(PlannedTransformer):
    """Keep an array that a loop carries in one buffer, which each iteration ends by filling.

    Nobody can tell, if the only writes are to the iteration's new array before it is passed on.

    for t in range(n):    ->    y = y.copy()
        y = y + k               for t in range(n):
                                    y[...] = y + k
    """

    changes_behaviour = True  # Where an assumption fails.

    def plan(self, program: Program) -> dict[Sym, list[int]]:
        plan = {}
        for loop, op in program.walk():
            if isinstance(op, ops.For | ops.While):
                places = [at for at, x in enumerate(op.carried) if isinstance(x.type, Array)]
                for at in places:
                    self._check(op, at)
                if places:
                    plan[loop] = places
        return plan

    def _check(self, loop: ops.For | ops.While, at: int) -> None:
        aliases, result = self.program.aliases, loop.body.results[at]
        if result is loop.carried[at]:
            return
        shared = aliases.roots(loop.carried[at])
        targets = (aliases.all_roots(op.effects().writes) for _, op in self.program.walk())
        if (
            result.scope is not loop.body.scope
            or aliases.roots(result) != {result}
            or sum(x is result for x in loop.body.results) > 1
            or any(overlap(roots, shared) and roots != {result} for roots in targets)
        ):
            raise Inexpressible("an array that a loop passes on and that is shared or written")

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned or not isinstance(op, ops.For | ops.While):
            return None
        old, own = op.body, len(op.body.inputs) - len(op.inits)
        renewed = [at for at in self.planned[sym] if old.results[at] is not op.carried[at]]
        returned = self.program.aliases.all_roots(self.program.results)
        if any(old.results[at] in returned for at in renewed) and not op.always_runs():
            # A loop that does not run gives back the very array that it was given.
            ahead = (op.stop - op.start) * op.step > 0 if isinstance(op, ops.For) else op.condition
            emit(Assume(ahead))
        buffers = {
            at: emit(Copy(op.inits[at])) if at in renewed else op.inits[at]
            for at in self.planned[sym]
        }

        for at in renewed:
            buffers[at].name = op.carried[at].name

        def build(inputs: Sequence[Sym]) -> tuple[list[Sym], list[Sym]]:
            results = self.inline(old, *(buffers.get(at, x) for at, x in enumerate(inputs, -own)))
            for at in renewed:
                for a, b in zip(buffers[at].shape, results[at].shape):
                    if isinstance(a, Sym) or isinstance(b, Sym) or a != b:
                        emit(Assume(emit(ops.Equal(a, b))))
                ops.assign(buffers[at], results[at])
            return (
                [x for at, x in enumerate(inputs, -own) if at not in buffers],
                [x for at, x in enumerate(results) if at not in buffers],
            )

        inits = [x for at, x in enumerate(op.inits) if at not in buffers]
        rest = iter(
            unpack(emit(op.replace(inits=inits, body=self.new_block(sym, old, build=build))))
        )
        return tuple(buffers[at] if at in buffers else next(rest) for at in range(len(op.inits)))
