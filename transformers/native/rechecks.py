"""C trusts an index only if the passes of this process have proved it. A file may have been edited.

Native:                       ->      for i in range(n):
    for i in range(n):                    a[i] = b[i]     # Load and Store, which check
        Set(a, i, Get(b, i))
"""

from __future__ import annotations

from typing import Any

from graphkit import Block, Op, PlannedTransformer, Program, Sym, ops
from graphkit.kit import Get, Set
from graphkit.transformers.native.regions import CallBack, Native, Proved


def is_unproved(sym: Sym) -> bool:
    return isinstance(sym.op, Native) and sym.get(Proved) is None


def _takes_on_trust(block: Block) -> bool:
    return any(
        is_unproved(sym)
        or isinstance(op, Get | Set)
        or (not isinstance(op, Native) and any(map(_takes_on_trust, op.blocks)))
        for sym, op in block
    )


class Recheck(PlannedTransformer):
    """Make ordinary statements of unproved native blocks and accesses, to be proved again."""

    def plan(self, program: Program) -> bool:
        return _takes_on_trust(program.body)

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, Native):
            return self.inline(op.body) if isinstance(op, CallBack) else None
        if is_unproved(sym):
            self.hits["reopened"] += 1
            return self.inline(op.body)
        return self.keep(sym)

    def transform(self, sym: Sym, op: Op) -> Any:
        if isinstance(op, Get):
            return ops.Load(op.array, op.indices)
        return ops.Store(op.array, op.indices, op.value) if isinstance(op, Set) else None
