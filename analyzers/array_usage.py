"""How a program uses each array: whether it needs the contents, and how often it reads a cell.

The analyzer keeps the cells that are certain to have been written, as an index or "all" for each
axis. At the end of a loop that sweeps a whole axis, its iterator turns into "all".
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from graphkit import Array, Block, Op, Program, Sym, Traversal, constant, ops
from graphkit.analyzers.cost import UNKNOWN, work
from graphkit.analyzers.loops.access_patterns import Access, AccessPatternAnalyzer, AccessPatterns
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.counted import CountedLoop, counted_loop, trip_count
from graphkit.kit import elements_of, exact_key, table

_Cells: TypeAlias = tuple[Affine | None, ...]  # None stands for the whole axis.


@dataclass
class Usage:
    """What a program does with one array, through any view of it."""

    read_only: bool = True
    """Nothing writes to it once it is made."""
    zero_initialized: bool = False
    """All of it is set to zero before anything else is done with it."""
    read_before_written: bool = False
    """A cell may be read before the program has given it a value."""
    recurrent: bool = False
    """It is written, and is read before written, or a loop that writes it reads other cells."""
    visits: float = 0
    """At most how often a cell is read, `math.inf` if unknown. `a[i] += x` does not count."""
    constant: Any = None
    """The one number that its cells ever hold, if there is one."""


class ArrayUsage(dict[Sym, Usage]):
    """What `ArrayUsageAnalyzer` finds: a `Usage` for each array argument and each new array."""

    inputs: list[Sym]
    """The arguments whose contents matter: those that may be read before they are written."""
    outputs: list[Sym]
    """The arguments that are written, and the new arrays that are returned."""

    def __rich__(self) -> Any:
        columns = [name.replace("_", " ") for name in vars(Usage())]
        rows = ((array, *vars(usage).values()) for array, usage in self.items())
        return table("Array usage", ["array", *columns], rows)


@dataclass
class _Trace:
    """The accesses to one array so far."""

    depth: int = 0
    """How many blocks are around the statement that makes it."""
    loops: int = 0
    """How many of those repeat."""
    accesses: list[Access] = field(default_factory=list)
    values: dict[Any, Any] = field(default_factory=dict)
    """What has been stored in it, by bits. None stands for what is not a constant."""


class ArrayUsageAnalyzer(Traversal):
    """Finds the `ArrayUsage` of a program."""

    def preprocess(self, program: Program) -> None:
        self.patterns: AccessPatterns = self.analysis(AccessPatternAnalyzer)
        self.found = ArrayUsage((x, Usage()) for x in program.inputs if isinstance(x.type, Array))
        self.traces = {sym: _Trace() for sym in self.found}
        self.written: list[defaultdict[Sym, set[_Cells]]] = [defaultdict(set)]

    def visit_block(self, block: Block) -> None:
        self.written.append(defaultdict(set))
        super().visit_block(block)
        inner = self.written.pop()
        owner = self.enclosing[-1] if self.enclosing else None
        loop = None if owner is None else counted_loop(owner.op, owner.type)
        if loop is not None and not loop.may_stop:
            for array, known in inner.items():
                for cells in known:
                    self._define(array, self._swept(loop, array, cells), len(self.enclosing) - 1)

    def _swept(self, loop: CountedLoop, array: Sym, cells: _Cells) -> _Cells | None:
        """What a loop has written, if each iteration writes `cells` and they fill whole axes."""
        swept = list(cells)
        for induction in loop.inductions:
            at, start, stop, step = map(self.patterns.affine, induction)
            if at not in swept or start != 0 or step != 1:
                return None
            axis = swept.index(at)
            if stop != self.patterns.size(array, axis):
                return None
            swept[axis] = None
        moves = any(a.sym.time >= loop.body.scope.time for x in swept if x for a in x.atoms)
        return None if moves else tuple(swept)

    def visit(self, sym: Sym, op: Op) -> None:
        for access in self.patterns[sym]:
            for root in self.program.aliases.roots(access.array):
                if root in self.found:
                    (self._write if access.writes else self._read)(root, access)
                    self.traces[root].accesses.append(access)
        if isinstance(sym.type, Array) and self.program.aliases.roots(sym) == {sym}:
            loops = sum(owner in self.patterns.loops for owner in self.enclosing)
            self.found[sym], self.traces[sym] = Usage(), _Trace(len(self.enclosing), loops)
            if not isinstance(op, ops.Empty):
                self._store(sym, (None,) * sym.ndim, op)

    def _read(self, root: Sym, access: Access) -> None:
        known = (cells for block in self.written for cells in block.get(root, ()))
        indices = access.indices if access.array is root and access.exact else [None] * root.ndim
        if not any(all(x is None or x == at for x, at in zip(cells, indices)) for cells in known):
            self.found[root].read_before_written = True

    def _write(self, root: Sym, access: Access) -> None:
        op = access.sym.op
        cells: _Cells | None = None
        self.found[root].read_only = False
        if op.stored() is None:
            pass  # It may leave a cell as it was.
        elif access.operand is root and (root, (), True) in elements_of(op):
            cells = (None,) * root.ndim
        elif access.array is root and access.exact:
            whole = {Affine({(atom,): 1}): length for atom, length in access.spans}
            cells = tuple(
                None if whole.get(at) == self.patterns.size(root, axis) else at
                for axis, at in enumerate(access.indices)
            )
        self._store(root, cells, op)

    def _store(self, root: Sym, cells: _Cells | None, op: Op) -> None:
        value = _value_of(op, root)
        self.traces[root].values[exact_key(value)] = value
        self._define(root, cells, len(self.enclosing))

    def _define(self, root: Sym, cells: _Cells | None, depth: int) -> None:
        if cells is None:
            return
        self.written[-1][root].add(cells)
        trace = self.traces[root]
        zeroes = all(x == 0 for x in trace.values.values()) and all(
            a.writes for a in trace.accesses
        )
        if zeroes and not any(cells) and depth == trace.depth:
            self.found[root].zero_initialized = True

    def postprocess(self, program: Program) -> ArrayUsage:
        found, returned = self.found, program.aliases.all_roots(program.results)
        for array, usage in found.items():
            trace = self.traces[array]
            writes = [access for access in trace.accesses if access.writes]
            for read in (access for access in trace.accesses if not access.writes):
                own = [w for w in writes if read.loops[trace.loops :][:1] == _outermost(w, trace)]
                usage.recurrent |= any(w.indices != read.indices for w in own)
                if not any(w.indices == read.indices for w in own):
                    usage.visits += self._visits(read, read.bodies[trace.loops :])
            usage.recurrent |= usage.read_before_written and not usage.read_only
            if len(trace.values) == 1 and not usage.read_before_written:
                (usage.constant,) = trace.values.values()
        given = set(program.inputs)
        found.inputs = [x for x in found if x in given and found[x].read_before_written]
        found.outputs = [
            x for x in found if (not found[x].read_only if x in given else x in returned)
        ]
        return found

    def _visits(self, read: Access, bodies: tuple[Block, ...]) -> float:
        """Iterations that differ in an iterator which alone decides an index read other cells."""
        nests = [self.patterns.inductions[body] for body in bodies]
        trips: dict[Sym, float] = {}
        for induction in (induction for nest in nests for induction in nest):
            count = trip_count(induction)
            trips[induction.iterator] = math.inf if count is None or count > 2**62 else count
        for at in filter(self.patterns.is_affine, read.indices):
            moving = [iterator for iterator in trips if at.coefficient(iterator).constant]
            if moving:
                del trips[max(moving, key=trips.__getitem__)]
        repeats = not all(nests) or _may_read_twice(read)
        return 0 if 0 in trips.values() else math.inf if repeats else math.prod(trips.values())


def _may_read_twice(read: Access) -> bool:
    """Whether one run of a statement can, going by what it says that it does."""

    def length(array: Sym, axis: int) -> int:
        static = array.numeric.shape[axis]
        return UNKNOWN if static is None else static

    operand, kind = read.operand, work(read.sym, length).kind
    if kind in ("product", "gather"):
        return True
    is_broadcast = isinstance(read.sym.op, ops.Elementwise)
    return is_broadcast and operand.numeric.shape != read.sym.numeric.shape


def _outermost(access: Access, trace: _Trace) -> tuple[Sym, ...] | None:
    """The outermost loop around an access that its array outlives."""
    return access.loops[trace.loops :][:1] or None


def _value_of(op: Op, array: Sym) -> Any:
    """The constant that an op puts in `array`, if it is one."""
    source, types = op.stored(), [array.numeric.element]
    if not isinstance(source, Sym):
        return None if source is None else array.dtype.type(source)
    while isinstance(source.op, ops.Cast):
        types.insert(0, source.op.to)
        source = source.op.x
    value = constant(source)
    if value is None or (source.numeric.kind == "c" and any(x.kind != "c" for x in types)):
        return None
    try:
        with np.errstate(all="ignore"):
            return functools.reduce(lambda x, type: type.python(x), types, value)
    except (ValueError, OverflowError):
        return None
