"""A rough count of the arithmetic and the memory traffic of a program, as written."""

from __future__ import annotations

import math
from typing import NamedTuple

from graphkit import ops
from graphkit.ir import Array, Block, Op, Program, Scalar, Sym
from graphkit.ir.questions import elements_of, inductions_of, trip_count
from graphkit.passes.display import Table, table

_FREE = (ops.Const, ops.Project, ops.MakeTuple, ops.Dim, ops.Undefined)
_MOVES = (ops.Assign, ops.Gather, ops.Scatter, ops.Copy, ops.Creation)


class Cost(NamedTuple):
    """Operations on elements, and bytes read from and written to arrays."""

    operations: int = 0
    bytes: int = 0


class CostEstimate:
    """The cost of each statement over all its runs, its blocks included, and the `total`.

    `dynamic` stands in for each size and trip count that is not known. Of blocks that exclude each
    other, the dearer counts. An op that is not standard does one operation for each element.
    """

    def __init__(self, program: Program, dynamic: int = 100) -> None:
        self._dynamic = dynamic
        self._costs: dict[Sym, Cost] = {}
        self.guessed = False
        """Whether `dynamic` was needed."""
        self.total = self._block(program.body, 1)

    def __getitem__(self, sym: Sym) -> Cost:
        return self._costs[sym]

    def _block(self, block: Block, runs: int) -> Cost:
        for sym, op in block:
            self._costs[sym] = Cost()  # So that it is listed before its blocks.
            if op.blocks:
                inner = [self._block(b, runs * self._trips(op, b)) for b in op.blocks]
                self._costs[sym] = max(inner) if op.exclusive else _total(inner)
            elif not isinstance(op, _FREE):
                once = self._of_elements(sym) or Cost(self._operations(sym), self._bytes(sym))
                self._costs[sym] = Cost(runs * once.operations, runs * once.bytes)
        return _total([self._costs[sym] for sym in block.symbols])

    def _trips(self, op: Op, block: Block) -> int:
        if inductions := inductions_of(op, block):
            return math.prod(self._known(trip_count(induction)) for induction in inductions)
        return self._known(None) if op.repeats(block) else 1

    def _known(self, size: int | None) -> int:
        self.guessed = self.guessed or size is None
        return self._dynamic if size is None else size

    def _elements(self, sym: Sym) -> int:
        return math.prod(map(self._known, sym.type.shape)) if isinstance(sym.type, Array) else 1

    def _of_elements(self, sym: Sym) -> Cost | None:
        """The cost of an op that names all the places that it touches. Only an update computes."""
        touched = elements_of(sym.op)
        if not touched or not all(at or _is_cell(memory) for memory, at, _ in touched):
            return None
        read = {memory for memory, _, writes in touched if not writes}
        updates = sum(writes and memory in read for memory, _, writes in touched)
        return Cost(updates, sum(self._width(sym, memory, len(at)) for memory, at, _ in touched))

    def _width(self, sym: Sym, memory: Sym, rank: int) -> int:
        """The bytes in one place. In a user's memory, it is as wide as the value that is moved."""
        if isinstance(memory.type, Array):
            return memory.dtype.itemsize * math.prod(map(self._known, memory.type.shape[rank:]))
        scalars = [x for x in (*sym.op.inputs, sym) if isinstance(x.type, Scalar)]
        return scalars[-1].dtype.itemsize if scalars else 0

    def _operations(self, sym: Sym) -> int:
        op = sym.op
        if isinstance(op, _MOVES) or _is_view(op):
            return 0
        if isinstance(op, ops.MatMul):
            return 2 * self._elements(sym) * self._known(op.a.numeric.shape[-1])
        if isinstance(op, ops.ScatterAt):
            return max(map(self._elements, op.inputs[1:]), default=1)
        steps = len(op.values) - 1 if isinstance(op, ops.Variadic) else 1
        return steps * max(map(self._elements, (sym, *op.inputs)))

    def _bytes(self, sym: Sym) -> int:
        op = sym.op
        if isinstance(op, ops.Empty) or _is_view(op):
            return 0
        reads, writes, _ = op.effects()
        touched = [sym, *reads, *writes]
        if isinstance(op, ops.Gather | ops.Scatter | ops.ScatterAt):
            # Only the chosen elements of the array are touched.
            chosen = max(map(self._elements, (sym, *op.inputs[1:])))
            rest = sum(self._size(x) for x in touched if x is not op.array)
            return chosen * op.array.dtype.itemsize + rest
        return sum(map(self._size, touched))

    def _size(self, sym: Sym) -> int:
        return self._elements(sym) * sym.dtype.itemsize if isinstance(sym.type, Array) else 0

    def __rich__(self) -> Table:
        rows = [
            (sym, type(sym.op).__name__, f"{cost.operations:,}", f"{cost.bytes:,}", sym.location)
            for sym, cost in self._costs.items()
            if any(cost)
        ]
        total = ("total", None, f"{self.total.operations:,}", f"{self.total.bytes:,}", None)
        title = f"Cost, with {self._dynamic} for what is dynamic" if self.guessed else "Cost"
        return table(title, ("statement", "op", "operations", "bytes", "source"), [*rows, total])


def _is_cell(memory: Sym) -> bool:
    return isinstance(memory.type, Array) and not memory.ndim


def _is_view(op: Op) -> bool:
    return isinstance(op, ops.View | ops.ShapeCast | ops.Reshape | ops.Ravel | ops.Part)


def _total(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.operations for cost in costs), sum(cost.bytes for cost in costs))
