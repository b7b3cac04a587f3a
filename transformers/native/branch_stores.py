"""One store after a branch, in the place of one on each side."""

from __future__ import annotations

from typing import Any

from graphkit import Block, Op, Sym, Transformer, emit, ops
from graphkit.kit import Set, copy_statements


class MergeStores(Transformer):
    """A branch that only chooses a value becomes a blend, and a masked store is far slower.

    if c: a[i] = x          ->    a[i] = x if c else y
    else: a[i] = y
    """

    def transform(self, sym: Sym, op: Op) -> Any:
        if type(op) is not ops.If or not all(block.symbols for block in op.blocks):
            return None
        a, b = (block.symbols[-1].op for block in op.blocks)
        if type(a) is not Set or type(b) is not Set or a.value.dtype != b.value.dtype:
            return None
        places = [(store.array, *store.indices) for store in (a, b)]
        if a.value.dtype != a.array.dtype or any(x is not y for x, y in zip(*places)):
            return None
        *results, value = ops.cond(
            op.condition, lambda: _without_store(op.then), lambda: _without_store(op.otherwise)
        )
        emit(a.replace(value=value))
        self.hits["merged"] += 1
        return tuple(results)


def _without_store(block: Block) -> list[Sym]:
    """Emit all but the last statement, and give the results and then what that one stores."""
    *statements, last = block.symbols
    store: Any = last.op
    copies: dict[Sym, Sym] = {}
    copy_statements(statements, copies)
    *results, value = (copies.get(x, x) for x in (*block.results, store.value))
    return [*results, ops.cast(value, store.array.dtype)]
