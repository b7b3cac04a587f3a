"""Carrying a column from one iteration to the next, in place of reading it back."""

from __future__ import annotations

from typing import Any

from graphkit import ops
from graphkit.ir import Op, Program, Sym, constant, dim, overlap
from graphkit.ir.trees import map_tree
from graphkit.passes import Transformer


class CarryColumns(Transformer):
    """In `for t: a[:, t] = f(a[:, t - 1])`, keep the last column: a strided read is slow.

    for t in range(1, n):           ->    last = a[:, 0]
        a[:, t] = f(a[:, t - 1])          for t in range(1, n):
                                              a[:, t] = last = f(last)
    """

    def process(self, program: Program) -> Program:
        found = {sym: self._recurrence(sym, op) for sym, op in program.walk() if op.blocks}
        self._found = {sym: parts for sym, parts in found.items() if parts}
        self._carried: dict[Sym, Sym] = {}
        result = super().process(program) if self._found else program
        del self._found, self._carried
        return result

    def _recurrence(self, sym: Sym, op: Op) -> tuple[Sym, Sym, Sym] | None:
        """The views of the previous and the current column, and the value that is stored."""
        if type(op) is not ops.For or constant(op.step) != 1 or op.keep_going is not None:
            return None
        aliases, body = self.program.aliases, op.body
        for store, assign in body:
            match assign:
                case ops.Assign(target, value) if value.type is target.type and value.ndim == 1:
                    memory = aliases.roots(target) | aliases.roots(value)
                    others = (x for x in body.symbols if x is not store)
                    if not isinstance(value.op, ops.Ufunc) or any(
                        overlap(aliases.footprint(x).writes, memory) for x in others
                    ):
                        continue
                    for view in body.symbols:
                        if _is_previous(view, target, op) and _only_read(view, store, op):
                            return view, target, value
        return None

    def before_blocks(self, sym: Sym, op: Any) -> Any:
        if sym not in self._found:
            return None
        view, target, value = self._found[sym]

        def body(t: Sym, *carried: Sym) -> tuple[Sym, ...]:
            t.inherit(op.iterator)
            self._carried[view] = carried[-1]
            results = self.inline(op.body, t, *carried[:-1])
            stored, column = self[value], self[target]
            if None in value.numeric.shape:  # One element may have been broadcast.
                (stored,) = ops.cond(dim(stored) != 1, lambda: self[value], lambda: column)
            return *results, stored

        def loop() -> tuple[Sym, ...]:
            column: Any = view.op
            index = map_tree(lambda x: self[x] if isinstance(x, Sym) else x, column.index[:-1])
            first = self[column.array][(*index, op.start - 1)]
            return ops.for_loop(op.start, op.stop, 1, [*op.inits, first], body)[:-1]

        self.hits["carried"] += 1
        return loop() if op.always_runs() else ops.cond(op.start < op.stop, loop, lambda: op.inits)

    def transform(self, sym: Sym, op: Op) -> Sym | None:
        return self._carried.get(sym)


def _is_previous(view: Sym, target: Sym, loop: ops.For) -> bool:
    read, written = view.op, target.op
    if not isinstance(read, ops.Subscript) or not isinstance(written, ops.Subscript):
        return False
    *rest, last = read.index
    if read.replace(index=(*rest, loop.iterator)) != written or not isinstance(last, Sym):
        return False
    invariant = all(x.scope is not loop.body.scope for x in read.inputs[:-1])
    match last.op:
        case ops.Sub(t, step) | ops.Add(t, step) if t is loop.iterator:
            back = 1 if isinstance(last.op, ops.Sub) else -1
            return invariant and step.type is t.type and constant(step) == back
    return False


def _only_read(view: Sym, store: Sym, loop: ops.For) -> bool:
    users = [sym for sym, op in loop.body if view in op.uses]
    reads = all(isinstance(sym.op, ops.Ufunc) and sym.time < store.time for sym in users)
    return bool(users) and reads and view not in loop.body.results
