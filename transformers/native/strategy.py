"""Native code as a strategy. A region is a loop nest, a run of array statements, or a span."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from graphkit import Pipeline, Program, Refusal, Sym, TupleType, constant, index, ops
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.analyzers.naming import on_line, statement_name
from graphkit.analyzers.timing import NATIVE, NUMPY, Time, is_bulk
from graphkit.kit import Excerpt, Uses, declared_form, in_order, needed
from graphkit.ops.containers import ContainerOp
from graphkit.transformers import loops
from graphkit.transformers.loops.loop_forms import AsWritten, ExpandLoopForms, LoopForms
from graphkit.transformers.loops.parallel import combiners, require_independence
from graphkit.transformers.loops.queries import contents, is_counted, is_scheduled_by_hand
from graphkit.transformers.native import lifetimes
from graphkit.transformers.native.assumptions import AssumeSizes
from graphkit.transformers.native.branch_stores import MergeStores
from graphkit.transformers.native.buffers import BufferCarriedArrays
from graphkit.transformers.native.calling_back import CallBackObstacles
from graphkit.transformers.native.edges import PeelEdges
from graphkit.transformers.native.obstacles import obstacle
from graphkit.transformers.native.orders import permuted_arrays
from graphkit.transformers.native.placing import place
from graphkit.transformers.native.regions import Inexpressible
from graphkit.transformers.native.searches import SkipAhead
from graphkit.transformers.native.temporaries import LimitScratch
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version
from graphkit.transformers.simplify.dead_code import DeadCode
from graphkit.transformers.simplify.sweep import Simplify

_CALL = 1 / 8  # Of `min_work`, in nanoseconds: a loop needs no arrays made or tested for it.
_LIBRARY = 10  # Nanoseconds for a call of the math library on one value.
_CROSSING = 1500  # Nanoseconds to get to Python and back.
_ARRAY_CROSSING = 5000  # And for each array that goes too.
_RARELY = 1 / 16  # A statement that is out of place in a hot loop is under a rare condition.
_LONG = 500  # Of a program, in statements. Each on arrays takes some milliseconds to compile.


class NativeLoops(Strategy):
    """Take a region down to scalar loops, for a back end that compiles `Native` blocks.

    A subclass says what its compiler can do, and the rest is called back. Starting a region costs
    as much as `min_work` operations on elements, in NumPy. If `eager`, starting a loop that is in
    no other loop counts as free, and no program is too long for its runs to be compiled.
    """

    name = "outlined"
    anchors = ("Outline", "NumberSwappedArrays")
    keeps_loops = True
    target = NATIVE

    def __init__(self, exact: bool, min_work: float, eager: bool = True) -> None:
        self.exact, self.min_work, self.eager = exact, min_work, eager
        self._forms = LoopForms(exact, self.obstacle)
        self.pipeline: Pipeline = self._passes()

    def obstacle(self, sym: Sym) -> str | None:
        """What keeps one statement, its blocks and any loop form aside, out of native code."""
        return obstacle(sym, self.exact)

    def require_printable(self, program: Program) -> None:
        """The last word on the loops: raise `Inexpressible` for those that cannot be compiled."""

    def _passes(self) -> Pipeline:
        return Pipeline(
            [
                ExpandLoopForms(self.exact, forms=self._forms),
                CallBackObstacles(self.obstacle),
                loops.LowerToLoops(exact=self.exact, keep_order=False, expand=False),
                BufferCarriedArrays(),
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
                MergeStores(),
                LimitScratch(),
                AssumeSizes(),
                loops.MarkParallel(exact=self.exact),
                PeelEdges(),
                SkipAhead(),
                loops.InterleaveRows(),
            ],
            name="native",
        )

    def _why_called_back(self, sym: Sym) -> str | None:
        try:
            return None if self._forms.of(sym) is not None else self.obstacle(sym)
        except Refusal as refusal:
            return self.obstacle(sym) and str(refusal)

    def joins(self, sym: Sym) -> bool:
        op = sym.op
        if isinstance(op, ContainerOp | ops.Invoke):
            return False
        if op.observable or isinstance(op, _WHOLE_IN_NUMPY) or self._why_called_back(sym):
            return False  # NumPy does these as well, unless they are small and in a loop.
        if isinstance(sym.type, TupleType) and sym.type.items:
            return False
        if isinstance(op, ops.Scan) and op.axis != sym.ndim - 1:  # It would walk down columns.
            return False
        form = self._form(sym)
        if form is not None and op.effects().aliases and not _is_a_users(sym):
            return False
        return form is None or not any(x.get(AsWritten) for x, _ in form.walk())

    def spans(self, statements: Sequence[Sym]) -> Iterable[Sequence[Sym]]:
        return lifetimes.spans(statements)

    def _form(self, sym: Sym) -> Program | None:
        try:
            return self._forms.of(sym)
        except Refusal:
            return None

    def propose(self, site: Site) -> Candidate | None:
        is_long = len(site.transformer.program.body) > _LONG
        if is_long and site.is_run and not self.eager:
            return None
        lifetimes.require_few_crossings(site.statements, site.transformer.analysis(Uses))
        left = self._called_back(site)
        for sym, reason in left.items():
            if sym.op.blocks or (sym.type is index and constant(sym) is not None):
                raise Inexpressible(reason)
        start = self._start_of_run(site) if site.is_run else self._start_of_loop(site)
        if start is None:
            return None
        if not self.eager:
            start += lifetimes.crossing_time(site.statements, site.results)
        return Candidate(self._time(site, left) + start, functools.partial(self._emit, site))

    def _called_back(self, site: Site) -> dict[Sym, str]:
        inner = (x for sym in site.statements for block in sym.op.blocks for x, _ in block.walk())
        reasons = {sym: self._why_called_back(sym) for sym in (*site.statements, *inner)}
        return {sym: reason for sym, reason in reasons.items() if reason is not None}

    def _time(self, site: Site, called_back: dict[Sym, str]) -> Time:
        """Beside an inner loop or an array statement, a function takes one value at a time."""
        if site.is_run:
            return site.time(self.target)
        uses, one_by_one = site.transformer.analysis(Uses), self.target._replace(function=_LIBRARY)
        first = set(site.statements)

        def is_rare(sym: Sym) -> bool:
            return sym not in first and uses.enclosing(sym)[-1].op.exclusive

        always_leaves = any(sym not in first and not is_rare(sym) for sym in called_back)

        @functools.cache
        def is_outer(loop: Sym) -> bool:
            inside = (sym for sym, _ in loop.op.blocks[0].walk())
            return any(is_bulk(x) or isinstance(x.op, ops.Loop) for x in inside)

        def alone(sym: Sym) -> Time | None:
            if sym in called_back:
                arrays = sum(x.type.mutable for x in (sym, *sym.op.inputs))
                crossing = _CROSSING + _ARRAY_CROSSING * arrays
                share = _RARELY if is_rare(sym) else 1
                return (site.timing.time(sym, NUMPY) + crossing) * share
            if is_bulk(sym) and always_leaves:  # Large ones are native in a Python loop too.
                return site.timing.elements(sym, NUMPY)
            if sym.op.blocks or is_bulk(sym):
                return None
            loops = [x for x in uses.enclosing(sym) if isinstance(x.op, ops.Loop)]
            return site.timing.time(sym, one_by_one) if loops and is_outer(loops[-1]) else None

        return site.time(self.target, alone)

    def _start_of_loop(self, site: Site) -> float:
        owners = site.transformer.analysis(Uses).enclosing(site.statements[0])
        is_free = self.eager and not any(isinstance(x.op, ops.Loop) for x in owners)
        return 0 if is_free else self.min_work * _CALL

    def _start_of_run(self, site: Site) -> float | None:
        if any(map(_is_a_users, site.statements)):
            return 0
        # NumPy runs one op as fast as native code would. The gain is in the temporaries.
        if sum(map(self._passes_over_memory, site.statements)) < (2 if self.min_work else 1):
            return None
        return self.min_work * NUMPY.arithmetic

    def _passes_over_memory(self, sym: Sym) -> int:
        form = self._form(sym)
        reading = (x for x, op in form.body if is_bulk(x) and op.effects().reads) if form else ()
        return max(sum(1 for _ in reading), is_bulk(sym) and not sym.op.effects().aliases)

    def _emit(self, site: Site) -> Version:
        outer, first = site.transformer, site.statements[0]
        region, given = site.extract()
        _require_faithful(region, _used_results(site, region), self._why_called_back)
        lifetimes.require_order_of_sets(region, self._why_called_back)
        report = self.pipeline.report(region)
        self.require_printable(report.program)
        version = place(region, report.program, [outer[x] for x in given], not site.is_run)
        if site.is_run:
            remarks = [(f"a run of {len(site.statements)} statements runs in C", first)]
        else:
            inside = in_order(_outermost(site.statements))
            remarks = [(f"{_name_of(sym)} runs in C", sym) for sym in inside]
        remarks += [(f"C calls back for {x}", sym) for sym, x in self._called_back(site).items()]
        remarks += _why_in_order(site, report.program, self.exact)
        return version._replace(remarks=remarks, excerpts=[Excerpt(first, given, report.steps)])

    def excuse(self, site: Site, refusal: Refusal | None) -> str | None:
        if site.loop is None:
            return None
        stays = f"{loop_name(site.loop)} stays in NumPy"
        if isinstance(refusal, Inexpressible):
            return f"{stays}, because of {refusal.what}"
        if refusal is None and (reasons := self._called_back(site)):
            return f"{stays}, because of {next(iter(reasons.values()))}"
        return f"{stays}: {refusal or 'C would be no faster'}"


_WHOLE_IN_NUMPY = (
    *(ops.Transpose, ops.MatMul, ops.Draw, ops.Project, ops.MakeTuple, ops.ArrayConst),
    *(ops.BroadcastTo, ops.Diagonal, ops.ScatterAt),
)


def _outermost(statements: Sequence[Sym]) -> Iterator[Sym]:
    """The loops and the calls that are in no loop among them."""
    for sym in statements:
        if isinstance(sym.op, ops.Loop | ops.Invoke):
            yield sym
        else:
            yield from (x for block in sym.op.blocks for x in _outermost(block.symbols))


def _name_of(sym: Sym) -> str:
    return statement_name(sym) if isinstance(sym.op, ops.Invoke) else loop_name(sym)


def _why_in_order(site: Site, lowered: Program, exact: bool) -> Iterator[tuple[str, Sym]]:
    """Remarks on the user's loops that get no threads, in the terms that the user wrote."""
    program = site.transformer.program
    serial = {sym.id for sym, op in lowered.walk() if type(op) is ops.For}
    for loop in in_order(x for sym in site.statements for x in contents(sym) if x.id in serial):
        try:
            if is_counted(loop) and not is_scheduled_by_hand(loop):
                combiners(program, loop, exact)
                require_independence(program, loop)
        except Refusal as refusal:
            yield f"{loop_name(loop)} runs in order: {refusal}", loop


def _is_a_users(sym: Sym) -> bool:
    """Whether it has a user's loop form, which is there because the op is slow without it."""
    form = declared_form(sym.op, "loop")
    return form is not None and not form.function.__module__.startswith("graphkit.")


def _require_faithful(
    region: Program, results: Sequence[Sym], why_called_back: Callable[[Sym], object]
) -> None:
    """Native arrays are all writable, and new ones are in C order."""
    permuted = permuted_arrays(region, why_called_back)
    if not permuted.isdisjoint(results):
        raise Inexpressible("a result that takes its memory order from a transpose")
    targets = [x for _, op in region.walk() for x in op.effects().writes]
    for sym in needed([*targets, *results], region.aliases.sources):
        is_reshaped = isinstance(sym.op, ops.Reshape | ops.Ravel) and sym.op.array in permuted
        if is_reshaped or isinstance(sym.op, ops.Diagonal | ops.BroadcastTo):
            raise Inexpressible(on_line("a view that is written to or passed on", sym))


def _used_results(site: Site, region: Program) -> Sequence[Sym]:
    """Of a loop's results, only those that are used after it."""
    if site.loop is None:
        return region.results
    uses = site.transformer.analysis(Uses)
    taken = [user.op.position for user in uses[site.loop] if isinstance(user.op, ops.Project)]
    is_used_whole = len(taken) < uses.counts[site.loop]
    return [x for at, x in enumerate(region.results) if is_used_whole or at in taken]
