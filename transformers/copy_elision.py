"""Drop the copies that nobody could tell from their source.

A copy can *take over* a temporary that dies at the copy. Otherwise it can *share* its source's
memory, if it stays inside the program and neither of the two is written while it is in use.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from graphkit import Op, PlannedTransformer, Program, Sym, analyze
from graphkit.analyzers import Liveness, Uses
from graphkit.kit import Roots, elements_of
from graphkit.ops import Assign, Copy, Dim, Elementwise, Reduction, Subscript, Transpose


class CopyElision(PlannedTransformer):
    """Use the source of a `Copy` in its place, where that changes no result and no aliasing.

    b = (x + y).copy()    ->    b = x + y
    b[0] = 0                    b[0] = 0
    """

    def plan(self, program: Program) -> set[Sym]:
        return _Elision(program).elided

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        for sym in symbols:
            if sym in self.planned:
                # Not a replacement, for which the base class would put the copy back.
                self.substitute(sym, self[sym.op.inputs[0]])
                self.hits["elided"] += 1
            else:
                super().transform_statements([sym])


class _Elision:
    def __init__(self, program: Program) -> None:
        self.elided: set[Sym] = set()
        self.sharing: dict[Sym, Roots] = {}
        """For a copy that now shares, whose memory that is."""
        self.lent_until: dict[Sym, float] = {}
        for sym, op in program.walk():
            if isinstance(op, Copy) and (
                self._takes_over(program, sym, op) or self._shares(program, sym, op)
            ):
                self.elided.add(sym)

    def _is_dense(self, program: Program, op: Copy) -> bool:
        """Whether the source is a temporary that is laid out as its copy would be."""
        source = op.array
        return (
            (op.order == "K" or source.ndim <= 1)
            and program.aliases.roots(source) == {source}
            and source not in self.sharing
            and source not in program.inputs
            and not source.op.observable  # It may return an array that someone else holds.
        )

    def _takes_over(self, program: Program, copy: Sym, op: Copy) -> bool:
        source = op.array
        if source.scope is not copy.scope or not self._is_dense(program, op):
            return False
        needed = analyze(program, Liveness).memory_until(source)
        return bool(max(needed, self.lent_until.get(source, 0)) <= copy.time)

    def _shares(self, program: Program, copy: Sym, op: Copy) -> bool:
        if copy in program.escaping or program.history.written(frozenset([copy])):
            return False
        roots = program.aliases.roots(op.array)
        memory = frozenset(x for root in roots for x in self.sharing.get(root, [root]))
        end = analyze(program, Liveness).memory_until(copy)
        # A copy that leaves its block may meet an earlier write in the next iteration.
        if program.history.written(memory, -1 if end == math.inf else copy.time, end + 1):
            return False
        keeps_order = op.order == "K" or copy.ndim <= 1
        if not self._is_dense(program, op) and layout_shows(program, copy, keeps_order):
            return False
        self.sharing[copy] = memory
        for root in memory:
            self.lent_until[root] = max(end, self.lent_until.get(root, 0))
        return True


def layout_shows(program: Program, array: Sym, keeps_order: bool = True) -> bool:
    """Whether strides could matter to a user: they decide how sums round and what is a view.

    Without `keeps_order`, the order of the axes in memory is in question too.
    """
    pending = [array]
    while pending:
        view = pending.pop()
        for user in analyze(program, Uses)[view]:
            op = user.op
            if isinstance(op, Subscript | Transpose):
                pending.append(user)
            elif isinstance(op, Elementwise | Copy):
                if not keeps_order:
                    return True
            elif isinstance(op, Reduction):
                if op.array.ndim > 1:
                    return True
            elif not isinstance(op, Dim | Assign) and not _reads_elements(op, view):
                return True
    return False


def _reads_elements(op: Op, array: Sym) -> bool:
    """Whether all that `op` does with the array is to read single elements."""
    touched = [(at, writes) for memory, at, writes in elements_of(op) if memory is array]
    by_element = all(len(at) == array.ndim and not writes for at, writes in touched)
    return bool(touched) and by_element and array not in set(op.effects().aliases)
