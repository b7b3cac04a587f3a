"""Native code as a strategy. A region is a whole loop nest, or a run of array statements."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from graphkit import Pipeline, Program, Refusal, Sym, ops
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.analyzers.timing import NATIVE, NUMPY, Time, is_bulk
from graphkit.kit import Excerpt, Uses, declared_form
from graphkit.transformers import loops
from graphkit.transformers.loops.forms import ExpandLoopForms
from graphkit.transformers.native.assumptions import AssumeSizes, BufferCarriedArrays
from graphkit.transformers.native.obstacles import obstacle
from graphkit.transformers.native.orders import permuted_arrays
from graphkit.transformers.native.placing import place
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.native.temporaries import LimitScratch
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version
from graphkit.transformers.simplify.dead_code import DeadCode
from graphkit.transformers.simplify.sweep import Simplify

_CALL = 1 / 8  # Of `min_work`, in nanoseconds: a loop needs no arrays made or tested for it.
_LIBRARY = 10  # Nanoseconds for a call of the math library on one value.


class NativeLoops(Strategy):
    """Take a region down to scalar loops, for a back end that compiles `Native` blocks.

    A subclass says what its compiler can do. Starting a region costs as much as `min_work`
    operations on elements, in NumPy.
    """

    name = "outlined"
    anchors = ("Outline",)
    keeps_loops = True
    target = NATIVE

    def __init__(self, exact: bool, min_work: float) -> None:
        self.exact, self.min_work = exact, min_work
        self.pipeline: Pipeline = _passes(exact)

    def obstacle(self, sym: Sym) -> str | None:
        """What keeps one statement, its blocks aside, out of native code."""
        return obstacle(sym, self.exact)

    def require_printable(self, program: Program) -> None:
        """The last word on the loops: raise `Inexpressible` for those that cannot be compiled."""

    def joins(self, sym: Sym) -> bool:
        op = sym.op
        if op.observable or isinstance(
            op, ops.Transpose | ops.MatMul | ops.Scan | ops.Gather | ops.Call
        ):
            return False  # NumPy does these as well, unless they are small and in a loop.
        return self.obstacle(sym) is None

    def propose(self, site: Site) -> Candidate | None:
        for sym in site.statements:
            for inner in (sym, *(x for block in sym.op.blocks for x, _ in block.walk())):
                if (reason := self.obstacle(inner)) is not None:
                    raise Inexpressible(reason)
        start = self._start_of_run(site) if site.loop is None else self._start_of_loop(site)
        if start is None:
            return None
        return Candidate(self._time(site) + start, functools.partial(self._emit, site))

    def _time(self, site: Site) -> Time:
        """Beside an inner loop or an array statement, a function takes one value at a time."""
        if site.loop is None:
            return site.time(self.target)
        uses, one_by_one = site.transformer.analysis(Uses), self.target._replace(function=_LIBRARY)

        @functools.cache
        def is_outer(loop: Sym) -> bool:
            inside = (sym for sym, _ in loop.op.blocks[0].walk())
            return any(is_bulk(x) or isinstance(x.op, ops.Loop) for x in inside)

        def alone(sym: Sym) -> Time | None:
            if sym.op.blocks or is_bulk(sym):
                return None
            *_, loop = (x for x in uses.enclosing(sym) if isinstance(x.op, ops.Loop))
            return site.timing.time(sym, one_by_one) if is_outer(loop) else None

        return site.timing.time(site.loop, self.target, alone)

    def _start_of_loop(self, site: Site) -> float:
        """Outside other loops, a call costs too little to count."""
        owners = site.transformer.analysis(Uses).enclosing(site.statements[0])
        return self.min_work * _CALL if any(isinstance(x.op, ops.Loop) for x in owners) else 0

    def _start_of_run(self, site: Site) -> float | None:
        if any(declared_form(sym.op, "loop") for sym in site.statements):
            return 0
        # NumPy runs one op as fast as native code would. The gain is in the temporaries.
        if sum(map(is_bulk, site.statements)) < (2 if self.min_work else 1):
            return None
        return self.min_work * NUMPY.arithmetic

    def _emit(self, site: Site) -> Version:
        outer, first = site.transformer, site.statements[0]
        region, given = site.extract()
        if not permuted_arrays(region).isdisjoint(_used_results(site, region)):
            raise Inexpressible("a result that takes its memory order from a transpose")
        report = self.pipeline.report(region)
        self.require_printable(report.program)
        version = place(region, report.program, [outer[x] for x in given], site.loop is not None)
        what = (
            f"a run of {len(site.statements)} statements" if site.loop is None else loop_name(first)
        )
        remarks = [(f"{what} runs in C", first)]
        for step in (x for x in report.steps if isinstance(x.source, loops.MarkParallel)):
            about = {sym.id: sym for sym, _ in step.before.walk()}
            remarks += [(x.message, about[x.sym_id]) for x in step.remarks if x.sym_id is not None]
        return version._replace(remarks=remarks, excerpts=[Excerpt(first, given, report.steps)])

    def excuse(self, site: Site, refusal: Refusal | None) -> str:
        stays = f"{loop_name(site.statements[0])} stays in NumPy"
        if isinstance(refusal, Inexpressible):
            return f"{stays}, because of {refusal.what}"
        return f"{stays}: {refusal or 'C would be no faster'}"


def _passes(exact: bool) -> Pipeline:
    return Pipeline(
        [
            ExpandLoopForms(exact, required=True),
            BufferCarriedArrays(),
            loops.LowerToLoops(exact=exact, keep_order=False),
            Simplify(),
            AssumeSizes(),
            Simplify(),
            loops.RemoveIndexChecks(),
            loops.Virtualize(reorder_loops=False),
            loops.FuseLoops(keep_parallel=True),
            loops.ForwardStores(),
            DeadCode(),
            loops.ContractArrays(),
            loops.InterchangeLoops(),
            loops.PromoteCells(),
            loops.ForwardStores(),
            DeadCode(),
            LimitScratch(),
            AssumeSizes(),
            loops.MarkParallel(exact=exact),
            loops.InterleaveRows(),
        ],
        name="native",
    )


def _used_results(site: Site, region: Program) -> Sequence[Sym]:
    """Of a loop's results, only those that are used after it."""
    if site.loop is None:
        return region.results
    uses = site.transformer.analysis(Uses)
    taken = [user.op.position for user in uses[site.loop] if isinstance(user.op, ops.Project)]
    is_used_whole = len(taken) < uses.counts[site.loop]
    return [x for at, x in enumerate(region.results) if is_used_whole or at in taken]
