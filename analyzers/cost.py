"""A rough count of the arithmetic and the memory traffic of a program, as written."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from graphkit import Array, Block, Op, Program, Scalar, Sym, Work, ops
from graphkit.analyzers.loops.counted import trip_count
from graphkit.kit import Summary, Table, elements_of, inductions_of, table, work_of

UNKNOWN = 100
"""What stands in for a size or a trip count that cannot be known."""


def work(sym: Sym, length: Callable[[Sym, int], Any], largest: Callable[..., Any] = max) -> Work:
    """What one run of a statement takes, its blocks aside, given the `length` of any axis."""

    def size(*values: Sym, axis: int | None = None) -> Any:
        if axis is not None:
            return length(values[0], axis % values[0].ndim)
        arrays = [x for x in values or [sym] if isinstance(x.type, Array)]
        return largest([math.prod(length(x, k) for k in range(x.ndim)) for x in arrays] or [1])

    op = sym.op
    found = work_of(op, size) or _of_elements(sym, length) or Work(size(sym, *op.inputs))
    if found.bytes is not None:
        return found
    arrays = [
        x for x in (sym, *op.effects().reads, *op.effects().writes) if isinstance(x.type, Array)
    ]
    return found._replace(bytes=sum(size(x) * x.dtype.itemsize for x in arrays))


def _of_elements(sym: Sym, length: Callable[[Sym, int], Any]) -> Work | None:
    """The work of an op that names all the places that it touches. Only an update computes."""
    touched = elements_of(sym.op)
    if not touched or not all(at or _is_cell(memory) for memory, at, _ in touched):
        return None

    def width(memory: Sym, rank: int) -> Any:
        """The bytes in one place. In a user's memory, it is as wide as the value that is moved."""
        if isinstance(memory.type, Array):
            rest = (length(memory, axis) for axis in range(rank, memory.ndim))
            return math.prod(rest, start=memory.dtype.itemsize)
        scalars = [x for x in (*sym.op.inputs, sym) if isinstance(x.type, Scalar)]
        return scalars[-1].dtype.itemsize if scalars else 0

    read = {memory for memory, _, writes in touched if not writes}
    updates = sum(writes and memory in read for memory, _, writes in touched)
    return Work(updates, bytes=sum(width(memory, len(at)) for memory, at, _ in touched))


class Cost(NamedTuple):
    """Operations on elements, and bytes read from and written to arrays."""

    operations: int = 0
    bytes: int = 0


class CostEstimate:
    """The cost of each statement over all its runs, its blocks included, and the `total`.

    `dynamic` stands in for each size and trip count that is not known. Of blocks that exclude each
    other, the dearer counts. A statement in a function counts for one call. Each op says what it
    takes, by `estimate_work`.
    """

    def __init__(self, program: Program, dynamic: int = UNKNOWN) -> None:
        self._dynamic = dynamic
        self._costs: dict[Sym, Cost] = {}
        self._open: set[Block] = set()
        self._once: dict[Block, Cost] = {}
        self.guessed = False
        """Whether `dynamic` was needed."""
        self.total = self._block(program.body, 1)

    def __getitem__(self, sym: Sym) -> Cost:
        return self._costs[sym]

    def _block(self, block: Block, runs: int) -> Cost:
        for sym, op in block:
            self._costs[sym] = Cost()  # So that it is listed before its blocks.
            if isinstance(op, ops.Invoke) and (callee := op.function.get(Summary)):
                self._costs[sym] = self._call(callee, runs)
            elif op.blocks:
                inner = [self._block(b, runs * self._trips(op, b)) for b in op.blocks]
                self._costs[sym] = max(inner) if op.exclusive else _total(inner)
            else:
                once = work(sym, lambda array, axis: self._known(array.numeric.shape[axis]))
                self._costs[sym] = Cost(runs * once.operations, runs * once.bytes)
        return _total([self._costs[x] for x, op in block if not isinstance(op, ops.Define)])

    def _call(self, callee: Summary, runs: int) -> Cost:
        """A recursion is taken to make `dynamic` calls in all."""
        if callee.body in self._open:
            return Cost()
        if callee.body not in self._once:
            self._open.add(callee.body)
            self._once[callee.body] = self._block(callee.body, 1)
            self._open.remove(callee.body)
        runs *= self._known(None) if callee.recursive else 1
        return Cost(*(runs * part for part in self._once[callee.body]))

    def _trips(self, op: Op, block: Block) -> int:
        if inductions := inductions_of(op, block):
            return math.prod(self._known(trip_count(induction)) for induction in inductions)
        return self._known(None) if op.repeats(block) else 1

    def _known(self, size: int | None) -> int:
        self.guessed = self.guessed or size is None
        return self._dynamic if size is None else size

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


def _total(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.operations for cost in costs), sum(cost.bytes for cost in costs))
