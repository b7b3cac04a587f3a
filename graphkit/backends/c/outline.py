"""Choose the regions that run as C, and put their optimized loops in place.

A region is a whole loop nest, or a run of array statements. It becomes

    if the arrays are row-major and the region's assumptions hold:
        allocate its arrays
        Native(its loops)
    else:
        Fallback(the statements as they were)

A loop that C cannot run stays, and regions are sought inside it.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import ops
from graphkit.analyzers.dependence import loop_name
from graphkit.backends.c.assumptions import Assume, known_on_entry
from graphkit.backends.c.expressions import Inexpressible
from graphkit.backends.c.functions import FunctionPrinter
from graphkit.backends.c.optimize import optimize
from graphkit.backends.c.orders import copies_an_order, permuted_arrays
from graphkit.backends.c.regions import Fallback, IsRowMajor, Native, Proved, isolate
from graphkit.backends.c.selection import is_matrix_product, obstacle, work
from graphkit.backends.c.temporaries import short_lived
from graphkit.ir import (
    Array,
    Block,
    Footprint,
    Op,
    Program,
    Sym,
    emit,
    overlap,
    trace_block,
    unpack,
)
from graphkit.ir.calling import written_inputs
from graphkit.ir.copying import copy_block, copy_statements
from graphkit.passes import Transformer
from graphkit.transformers.loops.nests import direct_users, located, may_fail, may_not_end

_LONGEST_RUN = 200
_SCALAR_SAVING = 400  # A scalar statement in Python takes as long as this many elements in NumPy.


class Outline(Transformer):
    """Outline the regions that C can run and that save at least `min_work` element operations."""

    def __init__(self, *, exact: bool = False, min_work: float = 2**15) -> None:
        self.exact, self.min_work = exact, min_work

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        return self._untouched(sym) if op.sealed else None

    def _untouched(self, sym: Sym) -> Sym:
        copies = {x: self[x] for x in sym.op.uses}
        copy_statements([sym], copies)
        return copies[sym]

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        for pair in zip(block.inputs, inputs):
            self.substitute(*pair)
        users = direct_users(block)
        for run in self._runs(block):
            if len(run) == 1 and not self.exact and is_matrix_product(run[0], self.program):
                self.remark(f"{loop_name(run[0])} stays in NumPy, as a matrix product", run[0])
                self.substitute(run[0], self._untouched(run[0]))
            elif not self._outlined(run, users, block):
                self.transform_statements(run)
        return [self[result] for result in block.results]

    def _runs(self, block: Block) -> Iterable[list[Sym]]:
        """The statements in an order that puts array statements together."""
        run: dict[Sym, None] = {}
        touched = Footprint()
        for sym, op in block:
            footprint = self.program.aliases.footprint(sym)
            depends = any(x in run for x in op.uses) or footprint.conflicts(touched)
            depends = depends or (may_not_end(sym) and any(map(may_fail, run)))
            fits = (run or _computes(sym)) and not op.blocks and not op.observable
            fits = fits and not isinstance(op, ops.Transpose | ops.MatMul | ops.Scan | ops.Gather)
            if fits and (depends or _computes(sym)) and obstacle(sym, self.exact) is None:
                run[sym] = None
                touched = Footprint.union([touched, footprint])
                if len(run) < _LONGEST_RUN:
                    continue
            if depends or sym in run:
                yield list(run)
                run, touched, is_done = {}, Footprint(), sym in run
                if is_done:
                    continue
            yield [sym]
        yield list(run)

    def _outlined(self, run: list[Sym], users: dict[Sym, list[Sym]], block: Block) -> bool:
        is_loop = len(run) == 1 and isinstance(run[0].op, ops.For | ops.While)
        try:
            if not (self._loop_pays(run[0]) if is_loop else self._run_pays(run)):
                return False
            with located(run[0]):
                self._outline(run, users, block, is_loop)
        except Inexpressible as reason:
            if is_loop:
                self.remark(f"{loop_name(run[0])} stays in NumPy, because of {reason.what}", run[0])
            return False
        self.hits["outlined"] += 1
        what = loop_name(run[0]) if is_loop else f"a run of {len(run)} statements"
        self.remark(f"{what} runs in C", run[0])
        return True

    def _loop_pays(self, loop: Sym) -> bool:
        for sym in (loop, *(x for x, _ in loop.op.blocks[0].walk())):
            if (reason := obstacle(sym, self.exact)) is not None:
                raise Inexpressible(reason)
        # Outside other loops, a call costs too little to count.
        repeats = any(isinstance(owner.op, ops.Loop) for owner in self.enclosing)
        return not repeats or work(loop, _SCALAR_SAVING) >= self.min_work

    def _run_pays(self, run: list[Sym]) -> bool:
        # NumPy runs one op as fast as C would. The gain is in the temporaries.
        enough = sum(map(_computes, run)) >= (2 if self.min_work else 1)
        if not enough or math.fsum(work(sym, 0) for sym in run) < self.min_work:
            return False
        return len(run) > 1 or obstacle(run[0], self.exact) is None

    def _outline(
        self, run: list[Sym], users: dict[Sym, list[Sym]], block: Block, is_loop: bool
    ) -> None:
        results, after = (run, []) if is_loop else _live_out(run, users, block)
        region, given = isolate(run, results, self.program)
        used = _used_items(run[0], region, users, block) if is_loop else region.results
        if not permuted_arrays(region).isdisjoint(used):
            raise Inexpressible("a result that takes its memory order from a transpose")
        loops, remarks = optimize(region, self.exact)
        FunctionPrinter(loops).source()  # The last word on what C can express.
        values = self._place(region, loops, [self[sym] for sym in given], is_loop)
        self.remarks += remarks
        for old, new in zip(results, [values] if is_loop else values):
            self.substitute(old, new)
        self.transform_statements(after)

    def _place(
        self, region: Program, loops: Program, given: list[Sym], is_loop: bool
    ) -> tuple[Sym, ...]:
        known, copies = known_on_entry(loops), dict(zip(loops.inputs, given))
        arrays = [x for x, op in loops.body if isinstance(op, ops.Empty) and _is_sized(op, known)]
        freed = short_lived(loops)  # C allocates these itself.
        arrays = [x for x in arrays if x not in freed]
        returned = [x for x in loops.results if x.type.mutable]
        if not {*arrays, *loops.inputs}.issuperset(returned):
            raise Inexpressible("a result whose size is not known in advance")
        tests = [op.condition for _, op in loops.body if isinstance(op, Assume)]
        needed = _needed([*tests, *(size for array in arrays for size in array.op.inputs)], loops)
        copy_statements(needed, copies)
        tests = [copies[test] for test in tests]
        if not is_loop or any(x.ndim > 1 for x in returned):
            written = [copies[x] for x in written_inputs(loops)]
            strict = any(x.ndim > 1 for x in returned) and (is_loop or copies_an_order(region))
            tests.append(emit(IsRowMajor([x for x in given if x.type.mutable], written, strict)))
        if idle := _may_write_nothing(region):
            tests.append(emit(IsRowMajor([], [given[at] for at in idle])))

        def native() -> list[Sym]:
            inner = dict(copies)
            rest = [x for x, op in loops.body if x not in copies and not isinstance(op, Assume)]
            copy_statements(rest, inner)
            return [inner[x] for x in loops.results if not x.type.mutable]

        def fast() -> tuple[Sym, ...]:
            copy_statements(arrays, copies)
            outlined = emit(Native(trace_block(native)))
            outlined.set(Proved())
            scalars = iter(unpack(outlined))
            return tuple(copies[x] if x.type.mutable else next(scalars) for x in loops.results)

        def slow() -> tuple[Sym, ...]:
            return unpack(emit(Fallback(trace_block(lambda: copy_block(region.body, given, {})))))

        return ops.cond(functools.reduce(operator.and_, tests), fast, slow) if tests else fast()


def _computes(sym: Sym) -> bool:
    """Whether a statement goes over the elements of an array."""
    op = sym.op
    is_bulk = isinstance(op, ops.Elementwise | ops.Reduction | ops.Assign | ops.Copy)
    return is_bulk and any(x.ndim for x in op.inputs)


def _may_write_nothing(region: Program) -> list[int]:
    """The inputs with a part that is assigned to and may be empty, by position.

    NumPy raises if such an array is read-only, and a loop over no elements does not.
    """
    targets = (
        x for _, op in region.walk() if not isinstance(op, ops.Store) for x in op.effects().writes
    )
    roots = region.aliases.all_roots(x for x in targets if not all(x.numeric.shape))
    return [at for at, x in enumerate(region.inputs) if overlap(region.aliases.roots(x), roots)]


def _is_sized(op: Op, known: dict[Sym, None]) -> bool:
    return all(size in known for size in op.inputs)


def _needed(symbols: list[Sym], program: Program) -> list[Sym]:
    """The statements of a program's body that these symbols are computed by."""
    found = set(symbols)
    for sym, op in reversed(program.body):
        if sym in found:
            found.update(op.inputs)
    return [sym for sym in program.body.symbols if sym in found]


def _used_items(loop: Sym, region: Program, users: dict[Sym, list[Sym]], block: Block) -> list[Sym]:
    """The results of a loop's region that are used after it."""
    taken = [user.op.position for user in users[loop] if isinstance(user.op, ops.Project)]
    is_used_whole = loop in block.results or len(taken) < len(users[loop])
    return [x for at, x in enumerate(region.results) if is_used_whole or at in taken]


def _live_out(
    run: list[Sym], users: dict[Sym, list[Sym]], block: Block
) -> tuple[list[Sym], list[Sym]]:
    """The values of a run that are used after it, and the views of them to take again there."""
    inside = set(run)
    live = {sym for sym in run if sym in block.results or not inside.issuperset(users[sym])}
    views = set()
    for sym in reversed(run):
        if sym in live and isinstance(sym.type, Array) and sym.op.effects().aliases:
            views.add(sym)
            live.update(inside.intersection(sym.op.inputs))
    live -= views
    return [x for x in run if x in live], [x for x in run if x in views]
