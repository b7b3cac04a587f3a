"""The arithmetic on Python ints that needs no test of whether it fits 64 bits."""

from __future__ import annotations

from graphkit import ops
from graphkit.analyzers.loops.ranges import Interval, RangeAnalyzer, Ranges
from graphkit.ir import Op, Program, Sym, i64, index
from graphkit.ir.op import INPUT
from graphkit.ops.containers import Length
from graphkit.ops.loop_level import Get, Position, Set, SliceBound
from graphkit.passes.base import analyze
from graphkit.passes.uses import Uses, needed

_STEP, _START = 2**8, 2**62


def cannot_overflow(program: Program) -> set[Sym]:
    computed = {x for x, op in program.walk() if x.type is index and isinstance(op, ops.Ufunc)}
    found = _addresses(program)
    if computed <= found:
        return found
    ranges: Ranges = analyze(program, RangeAnalyzer)
    found |= {x for x in computed if ranges[x].within(Interval.of_type(i64))}
    counters = _counters(program, ranges)
    return found | {x for x in counters if x in computed or x.op is INPUT}


def _addresses(program: Program) -> set[Sym]:
    """The sums and products that only make indices. Those are in range, so wrapping is harmless."""
    kinds = ops.Add, ops.Sub, ops.Mul, ops.Neg
    arithmetic = {x for x, op in program.walk() if type(op) in kinds and x.type is index}
    values = list(program.results)
    for sym, op in program.walk():
        if isinstance(op, Set):
            values.append(op.value)
        elif sym not in arithmetic and not isinstance(op, Get):
            values += [*op.inputs, *(x for block in op.blocks for x in block.results)]
    return arithmetic - needed(values, lambda sym: sym.op.inputs if sym in arithmetic else ())


def _counters(program: Program, ranges: Ranges) -> set[Sym]:
    """The values that start below 2^62 and take steps so small that they would need years."""
    uses: Uses = analyze(program, Uses)

    def sources(sym: Sym) -> list[Sym] | None:
        """Those that must be counters for it to be one."""
        op = sym.op
        if ranges[sym].magnitude <= _START or isinstance(op, Position | SliceBound | Length):
            return []
        if isinstance(op, ops.Dim):  # NumPy keeps the size in bytes within 63 bits.
            return [] if op.array.dtype.itemsize > 1 else None
        if isinstance(op, ops.Add | ops.Sub | ops.Extremum):
            large = [x for x in op.inputs if ranges[x].magnitude > _STEP]
            return large if len(large) < 2 or isinstance(op, ops.Extremum) else None
        if isinstance(op, ops.Project):
            return _flowing(op.source.op, sym)
        owner = uses.owner(uses.block(sym)) if op is INPUT else None
        return None if owner is None else _flowing(owner.op, sym)

    graph = {sym: sources(sym) for sym in program.body.defined() if sym.type is index}
    found = {sym for sym, needs in graph.items() if needs is not None}
    while lost := {sym for sym in found if not found.issuperset(graph[sym] or ())}:
        found -= lost
    return found


def _flowing(op: Op, sym: Sym) -> list[Sym] | None:
    """What reaches an input of one of the op's blocks, or an item of its result."""
    if isinstance(op, ops.For) and sym is op.iterator:
        return [op.start, op.stop]
    for flow in op.flows() or ():
        is_item = isinstance(sym.op, ops.Project) and flow.output == sym.op.position
        if is_item or any(target is sym for target in flow.targets(op)):
            return flow.sources(op)
    return None
