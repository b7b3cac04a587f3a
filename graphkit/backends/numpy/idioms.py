"""Finding the branches and loops that Python has a shorter and faster way to write."""

from __future__ import annotations

import itertools

from graphkit import ops
from graphkit.ir import Array, Block, Program, Sym, constant
from graphkit.ops.containers import Bytes, GetItem, Length, ListType, Text
from graphkit.passes.base import analyze
from graphkit.passes.uses import Uses

_LONGEST_CHOICE = 24  # Statements in a branch that is printed as an expression.


def is_choice(sym: Sym, op: ops.If) -> bool:
    """Whether a branch only works out one value, in a few steps, on one line of the source."""
    if len(op.then.results) != 1 or op.then.results[0].type.mutable:
        return False
    walk = (x for block in op.blocks for x, _ in block.walk() if type(x.op) is not ops.Const)
    inner = list(itertools.islice(walk, _LONGEST_CHOICE + 1))
    return len(inner) <= _LONGEST_CHOICE and all(
        x.location == sym.location and not (isinstance(x.type, Array) or x.op.has_writes)
        for x in inner
    )


def last_branch(block: Block, result: Sym) -> Sym | None:
    """The branch that gives a result of the block, if only its own results come after it."""
    branch = result.op.source if type(result.op) is ops.Project else None
    if branch is None or branch.scope is not block.scope or type(branch.op) is not ops.If:
        return None
    later = (op for sym, op in block if sym.time > branch.time and type(op) is not ops.Const)
    is_last = all(type(op) is ops.Project and op.source is branch for op in later)
    return branch if is_last and branch not in set(block.results) else None


def on_side(value: Sym, branch: Sym, side: Block) -> Sym:
    """What a value is when that side of the branch has run."""
    op = value.op
    return side.results[op.position] if type(op) is ops.Project and op.source is branch else value


def item_of_each_turn(loop: Sym, program: Program) -> Sym | None:
    """The first statement of a loop that only counts to read each item of a row in turn."""
    op = loop.op
    assert isinstance(op, ops.For)
    first = next(iter(op.body.symbols), None)
    if first is None or type(first.op) not in (ops.Load, GetItem):
        return None
    row, *places = first.op.inputs
    if (constant(op.start), constant(op.step)) != (0, 1) or row in op.carried:
        return None
    if len(places) != 1 or places[0] is not op.iterator:
        return None
    is_only_use = analyze(program, Uses).counts[op.iterator] == 1
    return first if is_only_use and _is_length(op.stop, row, loop, program) else None


def _is_length(stop: Sym, row: Sym, loop: Sym, program: Program) -> bool:
    """Whether the row is so long throughout the loop."""
    if isinstance(row.type, Array) and row.ndim != 1:
        return False
    match stop.op:
        case ops.Dim(whole, 0) | Length(whole) if whole is row:
            if isinstance(row.type, ListType):
                roots = program.aliases.roots(row)
                return not program.history.written(roots, stop.time, loop.time + 1)
            return isinstance(row.type, Array | Text | Bytes)
    return isinstance(row.type, Array) and row.type.shape == (constant(stop),) != (None,)
