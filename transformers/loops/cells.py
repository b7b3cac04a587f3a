"""Two passes that keep values out of memory, or in less of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import Block, Op, PlannedTransformer, Program, Sym, emit, ops
from graphkit.kit import Get, Set, exact_key
from graphkit.ops import Local
from graphkit.transformers.loops.queries import is_pinned
from graphkit.transformers.loops.windows import is_checked
from graphkit.transformers.simplify.common_subexpressions import CommonSubexpressions


class ForwardStores(CommonSubexpressions):
    """Merge equal statements, and replace a load by the value that was just stored there.

    a[i] = x        ->    a[i] = x
    y = a[i] * 2          y = x * 2
    """

    def process(self, program: Program) -> Program:
        self._stores: dict[Any, tuple[Sym, Sym]] = {}
        try:
            return super().process(program)
        finally:
            del self._stores

    def transform(self, sym: Sym, op: Op) -> Any:
        if isinstance(op, Local):
            new = self.mirror(sym, op)
            self._stores[new, exact_key(())] = sym, op.value
            return new
        if isinstance(op, ops.Store) and op.value.type is op.array.numeric.element:
            # If nothing loads from a temporary, the store goes, and the check of its index too.
            if not (isinstance(op.array.op, ops.Creation) and any(map(is_checked, op.indices))):
                self._stores[op.array, exact_key(op.indices)] = sym, op.value
        elif isinstance(op, ops.Load) and isinstance(sym.op, ops.Load):
            store, value = self._stores.get((op.array, exact_key(op.indices)), (None, None))
            roots = self.program.aliases.roots(sym.op.array)
            if (
                store is not None
                and value is not None
                and value.type is sym.type
                and store.scope in (sym.scope, *(owner.scope for owner in self.enclosing))
                and not self.program.history.written(roots, store.time, sym.time)
            ):
                self.hits["forwarded"] += 1
                return value
        return super().transform(sym, op)


class ContractArrays(PlannedTransformer):
    """Where each iteration of a loop uses only its own row of an array, allocate just that row.

    t = empty((n, m))                ->    for i in range(n):
    for i in range(n):                         t = empty(m)
        fill t[i, :], then use it              fill t[:], then use it
    """

    def plan(self, program: Program) -> dict[Any, Any]:
        uses: defaultdict[Sym, list[tuple[Op | None, tuple[Sym, ...]]]] = defaultdict(list)
        depths: dict[Sym, int] = {}

        def scan(block: Block, loops: tuple[Sym, ...]) -> None:
            for sym, op in block:
                if isinstance(op, ops.Empty) and not is_pinned(sym):
                    depths[sym] = len(loops)
                for used in op.inputs:
                    uses[used].append((op, loops))
                for inner in op.blocks:
                    scan(inner, (*loops, sym) if op.repeats(inner) else loops)
            for result in block.results:
                uses[result].append((None, loops))

        scan(program.body, ())
        plan: dict[Any, Any] = {}
        for array, depth in depths.items():
            if not uses[array] or not all(isinstance(op, Get | Set) for op, _ in uses[array]):
                continue
            kept, home = list(range(array.ndim)), None
            for loop, *others in zip(*(loops[depth:] for _, loops in uses[array])):
                own = [axis for axis in kept if _indexes(loop, axis, uses[array])]
                if not own or any(other is not loop for other in others):
                    break
                kept.remove(own[0])
                home = loop.op.blocks[0]
            if home is not None:
                plan[array] = kept
                plan.setdefault(home, []).append(array)
        return plan

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        super().transform_statements([sym for sym in symbols if sym not in self.planned])

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        for array in self.planned.get(block, ()):
            sizes = [array.op.shape[axis] for axis in self.planned[array]]
            shape = tuple(self[size] if isinstance(size, Sym) else size for size in sizes)
            self.substitute(array, emit(ops.Empty(shape, array.dtype)))
            self.hits["contracted"] += 1
        return self.inline(block, *inputs)

    def transform(self, sym: Sym, op: Op) -> Any:
        if isinstance(op, Get | Set) and sym.op.inputs[0] in self.planned:
            kept = self.planned[sym.op.inputs[0]]
            return emit(op.replace(indices=tuple(op.indices[axis] for axis in kept)))
        return None


def _indexes(loop: Sym, axis: int, uses: list[Any]) -> bool:
    return isinstance(loop.op, ops.For) and all(
        op.indices[axis] is loop.op.iterator for op, _ in uses
    )
