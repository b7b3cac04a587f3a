"""Where temporary arrays live: a few reused buffers, side by side in one arena.

A temporary holds a buffer from its definition to the last use of any view of it. An elementwise op
takes over the buffer of an operand that dies there. A value that is only stored somewhere is
computed straight into that place, and needs no buffer at all.

An arena holds its memory all through a call, so a large one would add to whatever else the program
allocates. Such a program gets a small arena, and its large temporaries come and go one by one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from graphkit import Array, Block, Op, Pass, Program, Sym, analyze, ops
from graphkit.analyzers.liveness import Liveness
from graphkit.kit import Aliases, ParallelStrips, Uses
from graphkit.ops import Fused

ALIGNMENT = 64
_SMALL_ARENA_BYTES = 16 << 20
_SMALL_ARRAY_SIZE = 100_000


@dataclass(frozen=True)
class Tenant:
    """A temporary in a buffer, from the statement numbered `first` to that numbered `last`."""

    sym: Sym
    size: int
    first: int
    last: int


@dataclass(eq=False)
class Buffer:
    offset: int = 0
    size: int = 0
    tenants: list[Tenant] = field(default_factory=list)


@dataclass
class MemoryPlan:
    """Sizes are in bytes. The plan holds only for calls whose `assumed` inputs are C-contiguous."""

    buffers: list[Buffer] = field(default_factory=list)
    direct: dict[Sym, Sym] = field(default_factory=dict)
    """Values that are computed straight into the array that they are assigned to."""
    assumed: list[Sym] = field(default_factory=list)
    overwrites: dict[Sym, Sym] = field(default_factory=dict)
    """Results of fused kernels, outside the arena, that may take the memory of a dying operand."""
    constants: set[Sym] = field(default_factory=set)
    """Constant arrays that nothing writes or keeps, so that all calls can share one."""

    @property
    def peak_bytes(self) -> int:
        return max((buffer.offset + buffer.size for buffer in self.buffers), default=0)

    @property
    def unplanned_bytes(self) -> int:
        """What the temporaries would take if each had memory of its own."""
        return sum(tenant.size for buffer in self.buffers for tenant in buffer.tenants)

    def __rich__(self) -> Any:
        from rich.table import Table
        from rich.text import Text

        caption = f"peak {self.peak_bytes:,} bytes, against {self.unplanned_bytes:,} unplanned"
        table = Table("offset", "bytes", "holds (statements)", caption=caption, box=None)
        for buffer in self.buffers[:20]:
            held = [f"{t.sym.name} ({t.first}-{t.last})" for t in buffer.tenants]
            more = f" and {len(held) - 6} more" if len(held) > 6 else ""
            table.add_row(
                f"{buffer.offset:,}", f"{buffer.size:,}", Text(", ".join(held[:6]) + more)
            )
        if len(self.buffers) > 20:
            table.add_row("...", "", f"{len(self.buffers) - 20} more buffers")
        return table if self.buffers else Text("no temporary of a static size needs memory")


class MemoryPlanner(Pass):
    """Plan the temporaries whose shapes are static. Nothing that the caller sees is planned."""

    def process(self, program: Program) -> MemoryPlan:
        ordered = _c_ordered(program)
        for _, op in program.walk():
            if isinstance(
                op, ParallelStrips | ops.Define
            ):  # Two runs at once would share a buffer.
                ordered.difference_update(op.body.defined())

        def size_of(sym: Sym) -> int | None:
            size = sym.type.size if isinstance(sym.type, Array) and sym in ordered else None
            return size * sym.dtype.itemsize if size and sym.ndim else None

        plan = plan_block(program.body, program.aliases, size_of)
        if plan.peak_bytes > _SMALL_ARENA_BYTES and _allocates_more(program.body, plan):
            plan = plan_block(program.body, program.aliases, size_of, _SMALL_ARENA_BYTES)
        plan.overwrites = _overwrites(program, plan, analyze(program, Liveness))
        plan.constants = _shared_constants(program)
        if any(tenant.sym.ndim > 1 for buffer in plan.buffers for tenant in buffer.tenants):
            plan.assumed = [x for x in program.inputs if isinstance(x.type, Array) and x.ndim > 1]
        return plan


def plan_block(
    block: Block, aliases: Aliases, size_of: Callable[[Sym], int | None], limit: float = math.inf
) -> MemoryPlan:
    """Plan the arrays made in `block` for which `size_of` gives a size, in about `limit` bytes.

    `Fused` ops are opaque.
    """
    statements = list(_statements(block))
    number = {float(sym.time): position for position, sym in enumerate(statements)}
    plan = MemoryPlan(direct=_direct_stores(block))
    kept = set(aliases.all_roots(_outliving(block, statements)))
    liveness = Liveness(block, aliases)
    last = {
        root: number.get(liveness.memory_until(root, beside=sym), len(statements))
        for sym in statements
        for root in _allocations(sym, aliases)
    }
    free: list[Buffer] = []
    ending: dict[int, list[Buffer]] = {}
    holder: dict[Sym, Buffer] = {}
    for position, sym in enumerate(statements):
        for made in _allocations(sym, aliases):
            if made in plan.direct:
                continue
            size = None if made in kept else size_of(made)
            buffer = _dying_operand(sym, aliases, holder, position)
            if size is None or (buffer is None and _bytes_with(plan, free, size) > limit):
                continue
            if buffer is not None:
                ending[position].remove(buffer)
            elif free:
                buffer = min(free, key=lambda spare: (spare.size < size, abs(spare.size - size)))
                free.remove(buffer)
            else:
                plan.buffers.append(buffer := Buffer())
            end = last[made]
            buffer.size = max(buffer.size, size)
            buffer.tenants.append(Tenant(made, size, position, end))
            holder[made] = buffer
            ending.setdefault(end, []).append(buffer)
        free += ending.pop(position, ())
    for before, buffer in zip(plan.buffers, plan.buffers[1:]):
        buffer.offset = before.offset + -(-before.size // ALIGNMENT) * ALIGNMENT
    return plan


def _shared_constants(program: Program) -> set[Sym]:
    found = {sym for sym, op in program.walk() if isinstance(op, ops.ArrayConst)}
    if found:
        found -= program.aliases.all_roots(_outliving(program.body, [*_statements(program.body)]))
    return {sym for sym in found if not program.history.written(frozenset([sym]))}


def _bytes_with(plan: MemoryPlan, free: list[Buffer], size: int) -> int:
    """What the buffers would take with one more tenant of this size."""
    growth = max(size - max((spare.size for spare in free), default=0), 0)
    return sum(buffer.size for buffer in plan.buffers) + growth


def _allocates_more(block: Block, plan: MemoryPlan) -> bool:
    """Whether an array that may be large is made outside the arena."""
    placed = {tenant.sym for buffer in plan.buffers for tenant in buffer.tenants} | set(plan.direct)
    return any(
        isinstance(x.type, Array) and (x.type.size is None or x.type.size > _SMALL_ARRAY_SIZE)
        for sym in _statements(block)
        for x in (sym.op.body.results if isinstance(sym.op, Fused) else [sym])
        if x not in placed and not isinstance(x.op, ops.View | ops.Project | ops.Const)
    )


def _statements(block: Block) -> Iterator[Sym]:
    """In the order in which they finish: an op after its blocks."""
    for sym, op in block:
        for inner in () if isinstance(op, Fused) else op.blocks:
            yield from _statements(inner)
        yield sym


def _allocations(sym: Sym, aliases: Aliases) -> list[Sym]:
    """The arrays that a statement can put in buffers. Each is its own root."""
    op = sym.op
    if isinstance(op, Fused):
        return [x for x in op.body.results if aliases.roots(x) == {x}]
    return [sym] if op.accepts_out and aliases.roots(sym) == {sym} else []


def _outliving(block: Block, statements: list[Sym]) -> Iterator[Sym]:
    """What leaves its block, or is handed to something that may keep it."""
    yield from block.results
    yield from _handed_over(statements)
    for op in (sym.op for sym in statements if not isinstance(sym.op, Fused)):
        yield from (x for inner in op.blocks for x in inner.results)


def _handed_over(statements: list[Sym]) -> Iterator[Sym]:
    for op in (sym.op for sym in statements):
        if op.observable or any(not isinstance(x.type, Array) for x in op.effects().writes):
            yield from op.inputs


def _dying_operand(
    sym: Sym, aliases: Aliases, holder: dict[Sym, Buffer], position: int
) -> Buffer | None:
    op = sym.op
    for operand in op.inputs if _works_in_place(op) else ():
        buffer = holder.get(operand)
        if buffer is None or buffer.tenants[-1].last != position or operand.type is not sym.type:
            continue
        if all(other is operand or not aliases.may_alias(other, operand) for other in op.inputs):
            return buffer
    return None


def _overwrites(program: Program, plan: MemoryPlan, liveness: Liveness) -> dict[Sym, Sym]:
    aliases, statements = program.aliases, list(_statements(program.body))
    placed = {tenant.sym for buffer in plan.buffers for tenant in buffer.tenants}
    made = {root for sym in statements for root in _allocations(sym, aliases)}
    loose = made - placed - aliases.all_roots(_handed_over(statements))
    found = {}
    for sym in (x for x in statements if isinstance(x.op, Fused)):
        dying = {x for x in aliases.all_roots(sym.op.inputs) & loose if liveness.dies_at(x, sym)}
        for result in _allocations(sym, aliases):
            operand = None if result in placed else _overwritable(sym, result, dying, aliases)
            if operand is not None:
                found[result] = operand
                dying -= aliases.roots(operand)
    return found


def _overwritable(sym: Sym, result: Sym, dying: set[Sym], aliases: Aliases) -> Sym | None:
    """An operand of a fused kernel that each tile is done with once it has computed `result`."""
    op = sym.op
    if not dying or not isinstance(op, Fused) or not _works_in_place(result.op):
        return None
    axes = op.domain_axes() or {}
    later = [x for other, inner in op.body if other.time > result.time for x in inner.inputs]
    for value, inside in zip(op.values, op.body.inputs):
        roots = aliases.roots(value)
        fits = inside in axes and inside.type is result.type and axes[inside] == axes[result]
        others = [x for x in (*op.body.inputs, *result.op.inputs) if x is not inside]
        if fits and roots and roots <= dying and _is_whole(value, aliases):
            if roots.isdisjoint(aliases.all_roots([*others, *later, *op.body.results])):
                return value
    return None


def _is_whole(value: Sym, aliases: Aliases) -> bool:
    """Whether `value` is an array as it was made, and no view of one."""
    op = value.op
    if isinstance(op, ops.Project) and isinstance(op.source.op, Fused | ops.If):
        return all(_is_whole(x.results[op.position], aliases) for x in op.source.op.blocks)
    return aliases.roots(value) == {value}


def _works_in_place(op: Op) -> bool:
    return isinstance(op, ops.Ufunc) and not isinstance(op, ops.Pow)


def _direct_stores(block: Block) -> dict[Sym, Sym]:
    uses = Uses(block).counts
    blocks = [block, *(inner for _, op in block.walk() for inner in op.blocks)]
    direct = {}
    for inner in blocks:
        previous = None
        for sym, op in inner:
            if type(op) is ops.Assign and op.value is previous and uses[previous] == 1:
                if _stores_directly(op.value, op.array):
                    direct[op.value] = op.array
            if not isinstance(op, ops.View | ops.Const):
                previous = sym
    return direct


def _stores_directly(value: Sym, target: Sym) -> bool:
    # Some unary ufuncs write wrong values to a strided `out=`, so this takes only arithmetic.
    arithmetic = isinstance(value.op, ops.Add | ops.Sub | ops.Mul | ops.Div)
    return arithmetic and value.type is target.type and value.ndim > 0


_KEEP_ORDER = (ops.Elementwise, ops.Reduction, ops.Scan, ops.Creation, ops.Subscript, ops.Reshape)


def _c_ordered(program: Program) -> set[Sym]:
    """The values that NumPy lays out in C order, given that the inputs are."""
    ordered: set[Sym] = set()
    flows = [(op, flow) for _, op in program.walk() if op.blocks for flow in op.flows() or ()]
    carried = {x: flow.sources(op) for op, flow in flows for x in flow.targets(op)}

    def all_ordered(symbols: Iterable[Sym]) -> bool:
        return all(x in ordered or not x.type.mutable for x in symbols)

    def visit(block: Block) -> None:
        ordered.update(x for x in block.inputs if isinstance(x.type, Array) and x.ndim < 2)
        for sym, op in block:
            if isinstance(op, Fused):
                ordered.update(x for x, given in zip(op.body.inputs, op.values) if given in ordered)
            for inner in op.blocks:
                visit(inner)
            if isinstance(op, ops.Project) and isinstance(op.source.op, Fused):
                known = op.source.op.body.results[op.position] in ordered
            elif isinstance(op, ops.Project) and (made := op.source.op).blocks:
                own = [x for x in made.flows() or () if x.output == op.position]
                known = bool(own) and all(all_ordered(x.sources(made)) for x in own)
            elif isinstance(op, ops.Copy):
                known = op.order == "C" or (op.order != "F" and op.array in ordered)
            elif isinstance(op, ops.MatMul):
                known = sym.ndim == 2
            else:
                known = isinstance(op, _KEEP_ORDER) and all_ordered(op.inputs)
            if known or (isinstance(sym.type, Array) and sym.ndim < 2):
                ordered.add(sym)

    while True:  # What a loop carries is taken to be, until one of its sources is not.
        ordered.clear()
        ordered.update(program.inputs, carried)
        visit(program.body)
        kept = {x: sources for x, sources in carried.items() if all_ordered(sources)}
        if len(kept) == len(carried):
            return ordered
        carried = kept
