"""Keeping an array that a loop carries in one place, so that no iteration allocates it."""

from __future__ import annotations

from graphkit import Array, Program, Sym, as_sym, emit, ops
from graphkit.kit import Uses, overlap
from graphkit.transformers.loops.rebinding import CarryInBuffers
from graphkit.transformers.loops.tabulating import Tables, nest
from graphkit.transformers.loops.windows import Addressed
from graphkit.transformers.native.assumptions import Assume, known_on_entry
from graphkit.transformers.native.guesses import Guesses


class BufferCarriedArrays(CarryInBuffers):
    """Give a carried array one buffer, which each iteration ends by filling, if its size stays.

    Nobody can tell, if the only writes are to the iteration's new array before it is passed on.

    for t in range(n):    ->    y = y.copy()
        y = y + k               for t in range(n):
                                    y[...] = y + k
    """

    changes_behaviour = True  # Where an assumption fails.
    _RUN_STATE = (*CarryInBuffers._RUN_STATE, "_tables")

    def plan(self, program: Program) -> dict[Sym, list[int]]:
        self._tables = Tables(keep_order=False)
        loops = {x: op for x, op in program.walk() if isinstance(op, ops.For | ops.While)}
        found = [
            (loop, at)
            for loop, op in loops.items()
            for at, x in enumerate(op.carried)
            if isinstance(x.type, Array) and self._is_private(op, at)
        ]
        while True:  # The size of one may follow from that of another.
            starts = {loops[loop].carried[at]: loops[loop].inits[at] for loop, at in found}
            guesses = Guesses(program.inputs, starts)
            kept = [(loop, at) for loop, at in found if _keeps_size(loops[loop], at, guesses)]
            if len(kept) == len(found):
                return {loop: [at for x, at in found if x is loop] for loop, _ in found}
            found = kept

    def _is_private(self, loop: ops.For | ops.While, at: int) -> bool:
        aliases, result = self.program.aliases, loop.body.results[at]
        is_new = isinstance(result.op, ops.Empty) and result.scope is loop.body.scope
        if not is_new or sum(result in aliases.roots(x) for x in loop.body.results) > 1:
            return False
        shared = aliases.roots(loop.carried[at])
        targets = (aliases.all_roots(op.effects().writes) for _, op in self.program.walk())
        if any(overlap(roots, shared) and len(roots) > 1 for roots in targets):
            return False
        around = [x.op.blocks[0] for x in self.analysis(Uses).enclosing(result)]
        for root in shared - {result}:  # Not since the start of any block around that it outlasts.
            since = min((x.scope.time for x in around if x.scope.time > root.time), default=0)
            if self.program.history.written(frozenset([root]), since - 1):
                return False
        if any(result in aliases.roots(x) for k, x in enumerate(loop.carried) if k != at):
            return False
        bounds = loop.inputs[: len(loop.inputs) - len(loop.inits)]
        return not self._must_run(loop, at) or known_on_entry(self.program).keys() >= set(bounds)

    def _must_run(self, loop: ops.For | ops.While, at: int) -> bool:
        """A loop that does not run gives back the very array that it was given."""
        returned = self.program.aliases.all_roots(self.program.results)
        return loop.body.results[at] in returned and not loop.always_runs()

    def buffer(self, loop: Sym, op: ops.For | ops.While, at: int) -> Sym:
        if self._must_run(loop.op, at):  # type: ignore[arg-type]
            ahead = (op.stop - op.start) * op.step > 0 if isinstance(op, ops.For) else op.condition
            emit(Assume(ahead))
        first = self._tables.window(op.inits[at])
        return self._tables.tabulate(op.carried[at], first.sizes, first.get)

    def refill(self, results: dict[Sym, Sym]) -> None:
        for buffer, array in results.items():
            _copy_into(self._tables.window(buffer), self._tables.window(array))


def _copy_into(target: Addressed, source: Addressed) -> None:
    for a, b in zip(target.sizes, source.sizes):
        emit(Assume(as_sym(a == b)))
    nest(source.sizes, lambda *at: target.set(at, source.get(at)))


def _keeps_size(loop: ops.For | ops.While, at: int, guesses: Guesses) -> bool:
    first, result = loop.inits[at], loop.body.results[at]
    sizes = ((guesses.size(first, k), guesses.size(result, k)) for k in range(first.ndim))
    return all(before is not None and before == after for before, after in sizes)
