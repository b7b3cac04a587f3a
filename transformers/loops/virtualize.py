"""Compute an array's elements where they are read, and never store the array.

To read `a[x, y]`, the statements that wrote `a` are run again for that one cell: the loops whose
iterators index `a` are replaced by the values `x` and `y`, any others stay, and the cell itself
becomes a local accumulator.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from graphkit import (
    Op,
    PlannedTransformer,
    Program,
    Refusal,
    Scalar,
    Sym,
    as_sym,
    constant,
    emit,
    ops,
)
from graphkit.analyzers.array_usage import ArrayUsageAnalyzer, Usage
from graphkit.analyzers.batches import may_fail
from graphkit.analyzers.loops.access_patterns import Access, AccessPatternAnalyzer
from graphkit.analyzers.loops.affine import implies
from graphkit.kit import Get, Precondition, Roots, Set, Uses, located
from graphkit.ops import Comment, Dim, Local, ZeroOut
from graphkit.transformers.loops.queries import (
    contents,
    describe,
    is_pinned,
    is_trusted,
    start_time,
)
from graphkit.transformers.loops.windows import (
    as_size,
    checked_shape,
    filled,
    is_checked,
    is_safe_shape,
    position,
    stored,
)

_MAX_INLINED = 24  # Arrays that one read may expand into. It bounds code size and recursion.


@dataclass
class _Virtual:
    """How to compute one cell of an array."""

    writers: list[Sym]
    axes: dict[Sym, int] = field(default_factory=dict)
    """The loops of the writers that index the array, and the axis that each one indexes."""
    partial: set[Sym] = field(default_factory=set)
    """Those of them that may not cover their axis."""
    sources: Roots = frozenset()
    inlined: int = 1
    accumulates: bool = True


@dataclass
class _Cell:
    """A cell that is being computed: its `value` is a `Local` if it accumulates."""

    indices: list[Any]
    value: Any = None


@dataclass
class _Inlining:
    arrays: dict[Sym, _Virtual] = field(default_factory=dict)
    dropped: set[Sym] = field(default_factory=set)
    cells: dict[Sym, _Cell] = field(default_factory=dict)


class Virtualize(PlannedTransformer):
    """Inline the computation of intermediate arrays into their readers, and delete the arrays.

    An array qualifies if no cell is read more than `max_visits` times or, with
    `inline_scalar_constants`, if it holds one constant. Without `reorder_loops`, one that is
    accumulated a row at a time stays, as inlining it would walk down columns.

    for i in range(n): t[i] = a[i] * 2        ->    for j in range(n):
    for j in range(n): b[j] = t[n - 1 - j]              b[j] = a[n - 1 - j] * 2
    """

    def __init__(
        self,
        max_visits: float = 1,
        inline_scalar_constants: bool = True,
        *,
        reorder_loops: bool = True,
    ) -> None:
        if not max_visits >= 0:
            raise ValueError(f"max_visits must be at least 0, not {max_visits!r}")
        self.max_visits, self.inline_scalar_constants = max_visits, inline_scalar_constants
        self.reorder_loops = reorder_loops

    def plan(self, program: Program) -> Any:
        aliases, uses, candidates = program.aliases, self.analysis(Uses), []
        for array in (sym for sym, op in program.walk() if isinstance(op, ops.Creation)):
            writers = [x for x in uses.statements(array) if array in aliases.footprint(x).writes]
            candidates.append((array, writers, any(map(uses.is_used, writers))))
        if not candidates:
            return None
        usage, whole = self.analysis(ArrayUsageAnalyzer), _used_whole(program)
        accesses = defaultdict(list)
        for access in self.analysis(AccessPatternAnalyzer):
            accesses[access.operand].append(access)
        plan = _Inlining()
        # An array is decided after those that it is computed from.
        for array, writers, gives_more in sorted(candidates, key=lambda x: [x[0], *x[1]][-1].time):
            try:
                self._check_usage(array, usage[array], array in whole)
                if gives_more:
                    raise Refusal("the loop that writes it also computes something else")
                plan.arrays[array] = self._recipe(array, writers, accesses[array], plan.arrays)
                plan.dropped |= {array, *writers}
                self.hits["virtualized"] += 1
            except Refusal as reason:
                self.remark(f"{describe(array)} stays in memory: {reason}", array)
        return plan if plan.arrays else None

    def _check_usage(self, array: Sym, usage: Usage, used_whole: bool) -> None:
        if is_pinned(array):
            raise Refusal("it is pinned")
        if array in self.program.escaping:
            raise Refusal("it escapes to the caller")
        if usage.recurrent or usage.read_before_written:
            raise Refusal("it is recurrent: cells may be read before they are written")
        if used_whole or (isinstance(array.op, ops.Full) and array.op.value.type.mutable):
            raise Refusal("it is used as a whole, and not only by loads and stores")
        is_free = self.inline_scalar_constants and usage.constant is not None
        if usage.visits > self.max_visits and not is_free:
            times = "many" if usage.visits == float("inf") else usage.visits
            raise Refusal(f"a cell may be read {times} times, and max_visits is {self.max_visits}")

    def _recipe(
        self, array: Sym, writers: list[Sym], accesses: list[Access], found: dict[Sym, _Virtual]
    ) -> _Virtual:
        virtual, inside = _Virtual(writers), set().union(*map(contents, writers))
        for writer in writers:
            held = contents(writer)
            if not isinstance(writer.op, ZeroOut):
                self._add_writer(virtual, array, writer, [x for x in accesses if x.sym in held])
            virtual.sources |= self.program.aliases.footprint(writer).reads - inside - {array}
        for sym in inside:
            if isinstance(sym.op, ops.Load) and sym.op.array in found:
                virtual.inlined += found[sym.op.array].inlined
                virtual.sources |= found[sym.op.array].sources
        if virtual.inlined > _MAX_INLINED:
            raise Refusal("too much has been inlined into it already")
        read_times = [x.sym.time for x in accesses if x.sym not in inside]
        if writers and read_times:
            if min(read_times) < writers[-1].time:
                raise Refusal("it is written again after it has been read")
            later = (op for sym, op in self.program.walk() if sym.time > writers[-1].time)
            if any(map(may_fail, writers)) and any(isinstance(op, ops.While) for op in later):
                raise Refusal("its errors would wait for a loop that may never end")
            span = start_time(writers[0]), max(read_times)
            for source in sorted(virtual.sources, key=lambda sym: sym.time):
                if self.program.history.written(frozenset([source]), *span):
                    problem = (
                        f"{describe(source)}, which it is computed from, is written in between"
                    )
                    raise Refusal(problem)
        own = [x.sym for x in accesses if x.sym in inside]
        if len(own) == 1 and isinstance(own[0].op, ops.Store) and not virtual.partial:
            around = {sym for sym in inside if sym.op.blocks and own[0] in contents(sym)}
            virtual.accumulates = not around <= virtual.axes.keys()
        return virtual

    def _add_writer(self, virtual: _Virtual, array: Sym, writer: Sym, own: list[Access]) -> None:
        patterns, first, held = self.analysis(AccessPatternAnalyzer), own[0], contents(writer)
        if any(x.indices != first.indices or isinstance(x.sym.op, ZeroOut) for x in own):
            raise Refusal("it is recurrent: the loop that writes it touches several cells")
        loops = [loop for loop in first.loops if loop in held]
        sweeps = {patterns.affine(x.op.blocks[0].inputs[0]): x for x in loops if _is_sweep(x.op)}
        indexing = []
        for axis, at in enumerate(first.indices):
            size = patterns.size(array, axis)
            if at == 0 and size == 1:
                continue
            in_range = is_trusted(first, axis) or (
                first.signs[axis] > 0 and implies(first.facts, size - 1 - at)
            )
            if at not in sweeps or not in_range:
                raise Refusal(f"{first} is not known to be one cell of it for each iteration")
            indexing.append(loop := sweeps.pop(at))
            virtual.axes[loop] = axis
            if [*map(patterns.affine, loop.op.inputs[:2])] != [0, size]:
                virtual.partial.add(loop)
        if any(is_pinned(sym) for sym in held if sym.op.blocks):
            raise Refusal("the loop that writes it is pinned")
        private = contents(max(indexing, key=start_time, default=writer))
        footprint = self.program.aliases.footprint(writer)
        if footprint.writes - private - {array}:
            raise Refusal("the loop that writes it also writes something else")
        if any(sym.op.observable and not isinstance(sym.op, Comment) for sym in held):
            raise Refusal("the loop that writes it has effects that can be seen")
        if not self.reorder_loops and set(loops[: len(indexing)]) != set(indexing):
            raise Refusal("it is accumulated a row at a time")

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        for sym in symbols:
            if sym not in self.planned.dropped:
                with located(sym):
                    self._statement(sym)

    def _statement(self, sym: Sym) -> None:
        op, array = sym.op, getattr(sym.op, "array", None)
        if not isinstance(array, Sym) or array not in self.planned.arrays:
            super().transform_statements([sym])
        elif isinstance(op, Dim):
            self.substitute(sym, self._size(array, op.axis))
        elif array in self.planned.cells:
            self._access(sym, self.planned.cells[array], array.numeric.element)
        else:
            assert isinstance(op, ops.Load)
            at = [self[x] if isinstance(x, Sym) else x for x in op.indices]
            if not isinstance(op, Get):
                at = [position(x, self._size(array, axis)) for axis, x in enumerate(at)]
            start = len(self.emitted)
            self.substitute(sym, self._compute(array, at))
            used = {x for made in self.emitted[start:] for x in made.op.uses}
            for x in filter(is_checked, at):
                if x not in used:  # The value is the same everywhere, but the index may be wrong.
                    emit(Precondition(x >= 0, "an index is out of bounds", IndexError))

    def _size(self, array: Sym, axis: int) -> Any:
        shape = array.op.shape  # type: ignore[attr-defined]
        sizes = [self[size] if isinstance(size, Sym) else size for size in shape]
        # Lowering makes only `Empty` arrays, and has seen to their sizes.
        if isinstance(array.op, ops.Empty) or is_safe_shape(shape):
            return as_size(sizes[axis])
        return checked_shape([*map(as_size, sizes)], array.dtype)[axis]

    def _compute(self, array: Sym, at: list[Any]) -> Sym:
        virtual, element = self.planned.arrays[array], array.numeric.element
        cell = _Cell(at)
        if virtual.accumulates:
            first = self[array.op.value] if isinstance(array.op, ops.Full) else element.python(0)
            cell.value = filled(first, element)
            if not virtual.writers:
                return cell.value  # type: ignore[no-any-return]
            cell.value = emit(Local(cell.value))
        self.planned.cells[array] = cell
        for writer in virtual.writers:
            self._statement(writer)
        del self.planned.cells[array]
        return emit(Get(cell.value, ())) if virtual.accumulates else cell.value

    def _access(self, sym: Sym, cell: _Cell, element: Scalar) -> None:
        if isinstance(sym.op, ops.Load):
            self.substitute(sym, emit(Get(cell.value, ())))
            return
        given = self[sym.op.value] if isinstance(sym.op, ops.Store) else as_sym(element.python(0))
        if cell.value is None:
            cell.value = stored(given, element)
        else:
            emit(Set(cell.value, (), stored(given, element)))

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        for array, cell in self.planned.cells.items():
            virtual = self.planned.arrays[array]
            if sym in virtual.axes and isinstance(op, ops.For):
                at = as_sym(cell.indices[virtual.axes[sym]])
                run = functools.partial(self.inline, op.body, at)
                if sym in virtual.partial:
                    return ops.cond((op.start <= at) & (at < op.stop), run)
                return run()
        return None


def _is_sweep(op: Op) -> bool:
    return isinstance(op, ops.For) and not op.body.results and constant(op.step) == 1


def _used_whole(program: Program) -> set[Sym]:
    """The symbols that something uses other than to reach an element or a size."""
    found = set(program.results)
    for _, op in program.walk():
        if not isinstance(op, ops.Load | ops.Store | Dim | ZeroOut):
            found.update(op.uses if op.sealed else op.inputs)
            found.update(*(block.results for block in op.blocks))
    return found
