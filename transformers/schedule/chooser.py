"""The one pass that chooses how each loop, and each run of array statements, runs.

Every strategy is asked what a site would take. A candidate that beats the others at every size
replaces the site. Otherwise a test compares the real sizes, and never a clock:

    for i in range(n):               if n >= 12 and its assumptions hold:    # Versioned
        b[i] = 2 * a[i]      ->          b[:n] = 2 * a[:n]
                                     else:
                                         the next best, and at last the loop itself
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import (
    Array,
    Pipeline,
    PlannedTransformer,
    Program,
    Refusal,
    Sym,
    TupleType,
    dim,
    ops,
    unpack,
)
from graphkit.analyzers.loops.affine import Atom
from graphkit.analyzers.loops.guards import emit_atom, emit_claims
from graphkit.kit import Composite, Uses, copy_block, located
from graphkit.transformers.schedule.contest import Contest, Offer, grows
from graphkit.transformers.schedule.offers import Site, Strategy, Version


class Schedule(PlannedTransformer, Composite):
    """Run each loop, and each run of array statements, by the fastest of these strategies."""

    _RUN_STATE = (*PlannedTransformer._RUN_STATE, "excerpts", "_contest", "_taken")

    def __init__(self, strategies: Iterable[Strategy] = ()) -> None:
        self.strategies = tuple(strategies)
        for strategy in self.strategies:
            if not isinstance(strategy, Strategy):
                raise TypeError(f"expected an instance of a strategy, not {strategy!r}")

    def parts(self) -> list[Pipeline]:
        return [x.pipeline for x in self.strategies if x.pipeline is not None]

    def with_part(self, old: Pipeline, new: Pipeline) -> Schedule:
        changed = copy.copy(self)
        changed.strategies = tuple(map(copy.copy, self.strategies))
        next(x for x in changed.strategies if x.pipeline is old).pipeline = new
        return changed

    def anchors(self) -> list[str | type]:
        return [anchor for strategy in self.strategies for anchor in strategy.anchors]

    def plan(self, program: Program) -> bool:
        self.excerpts = []
        self._contest = Contest(self, self.strategies)
        self._taken: list[Strategy] = []
        return any(
            isinstance(op, ops.Loop | ops.Invoke) or any(x.joins(sym) for x in self.strategies)
            for sym, op in program.walk()
        )

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        left = list(symbols)
        for strategy in self._contest.active:
            for span in list(strategy.spans(left)):
                start = next(at for at, sym in enumerate(left) if sym is span[0])
                self._schedule_runs(left[:start], self._contest.active)
                self._schedule_span(span, strategy)
                left = left[start + len(span) :]
        self._schedule_runs(left, self._contest.active)

    def _schedule_span(self, span: Sequence[Sym], strategy: Strategy) -> None:
        statements = [sym for sym in span if not isinstance(sym.op, ops.Const)]
        super().transform_statements(sym for sym in span if isinstance(sym.op, ops.Const))
        results, _ = self.analysis(Uses).leaving(statements, lambda sym: False)
        site = Site(statements, results, self, found_by=strategy)
        if any(isinstance(x.type, TupleType) for x in results) or not self._replace_site(site):
            self._schedule_runs(statements, self._contest.active)

    def _schedule_runs(self, statements: Sequence[Sym], finders: Sequence[Strategy]) -> None:
        """Each strategy in turn picks out runs from what those before it have left."""
        if not finders:
            return self._schedule_each(statements)
        finder, *others = finders
        items = [
            item if isinstance(item, Sym) else self._site_of_run(item, finder)
            for item in finder.runs(statements, self)
        ]
        runs = [item for item in items if isinstance(item, Site)]
        hopeful = {run for run in runs if self._contest.contenders(run)}
        for run in (x for x in runs if x not in hopeful):
            self._excuse(run, finder)
        if not hopeful:  # With nothing to gain, the user's order stands.
            return self._schedule_runs(statements, others)
        waiting: list[Sym] = []
        for item in items:
            if isinstance(item, Sym):
                waiting.append(item)
            elif item not in hopeful:
                waiting += item.statements
            else:
                self._schedule_runs(waiting, others)
                waiting = [] if self._replace_site(item) else [*item.statements]
        return self._schedule_runs(waiting, others)

    def _site_of_run(self, run: Iterable[Sym], finder: Strategy) -> Site:
        statements = list(run)
        results, _ = self.analysis(Uses).leaving(statements, _is_view)
        return Site(statements, results, self, found_by=finder, run=run)

    def _replace_site(self, site: Site) -> bool:
        """Emit the versions of a run or a span, if it has any."""
        with located(site.statements[0]):
            if not (chosen := self._draft(site)):
                return False
            for old, new in zip(site.results, self._versions(site, chosen)):
                if new.id == new.time:
                    new.inherit(old)
                self.substitute(old, new)
        views = self.analysis(Uses).leaving(site.statements, _is_view)[1] if site.is_run else []
        self._contest.hidden |= set(site.statements).difference(site.results, views)
        super().transform_statements(views)
        return True

    def _schedule_each(self, statements: Sequence[Sym]) -> None:
        for sym in statements:
            if sym.op.blocks and (sym.op.sealed or not self._contest.active):
                self.keep(sym)
            elif isinstance(sym.op, ops.Loop):
                self._schedule_loop(sym)
            else:
                super().transform_statements([sym])

    def _schedule_loop(self, loop: Sym) -> None:
        site, outer, self.current = self._contest.site_of(loop), self.current, loop
        remarks, taken = len(self.remarks), len(self._taken)
        with located(loop):
            if chosen := self._draft(site):
                self.substitute(loop, tuple(self._versions(site, chosen)))
            else:
                super().transform_statements([loop])
                site.taken_inside.update(self._taken[taken:])
        self.current, later = outer, self.remarks[remarks:]
        del self.remarks[remarks:]
        winners = [offer.strategy for offer, _ in chosen]
        for strategy in itertools.takewhile(lambda x: x not in winners, self._contest.active):
            self._excuse(site, strategy)
        self.remarks += later

    def _excuse(self, site: Site, strategy: Strategy) -> None:
        answer = self._contest.answers[site, strategy]
        refusal = answer if isinstance(answer, Refusal) else None
        if answer is not None and (text := strategy.excuse(site, refusal)):
            self.remark(text, site.statements[-1])

    # ---- Emitting ----

    def _draft(self, site: Site) -> list[tuple[Offer, Version]]:
        """The versions that may be the fastest. One that gives up leaves the others more room."""
        drafts: dict[Strategy, Version] = {}
        while True:
            left = self._contest.contenders(site)
            try:
                for offer in (x for x in left if x.strategy not in drafts):
                    drafts[offer.strategy] = self._emit(offer)
            except Refusal as refusal:
                self._contest.answers[site, offer.strategy] = refusal
            else:
                return [(offer, drafts[offer.strategy]) for offer in left]

    def _emit(self, offer: Offer) -> Version:
        start = len(self.emitted)
        try:
            return offer.emit()
        except Refusal:
            del self.emitted[start:]
            raise

    def _versions(self, site: Site, chosen: Sequence[tuple[Offer, Version]]) -> Sequence[Sym]:
        """Emit the first of some versions, with the rest for when it does not run."""
        (offer, version), *rest = chosen
        self._record(offer.strategy, version)
        claims = self._contest.claims(site, offer, [other for other, _ in rest]) or []
        tests = emit_claims(claims, (), functools.partial(self._emit_atom, site))

        def fast() -> Sequence[Sym]:
            if version.slow is None:
                return copy_block(version.fast, (), {})
            sides = (functools.partial(copy_block, x, (), {}) for x in (version.fast, version.slow))
            return ops.versioned(version.assumes, *sides)

        def slow() -> Sequence[Sym]:
            is_only_small = version.slow is not None or not version.assumes
            covers = version.covers_inner or (is_only_small and all(map(grows, claims)))
            with self._contest.without(offer.strategy if covers else None):
                return self._versions(site, rest) if rest else self._as_it_is(site)

        return ops.versioned(
            [*version.assumes, *tests] if version.slow is None else tests, fast, slow
        )

    def _emit_atom(self, site: Site, atom: Atom) -> Any:
        if atom.kind == "size":  # It needs no analysis.
            return dim(self[atom.sym], atom.axis)
        return emit_atom(site.timing.patterns, self.__getitem__, atom)

    def _record(self, strategy: Strategy, version: Version) -> None:
        self._taken.append(strategy)
        self.hits[strategy.name] += 1
        self.excerpts += version.excerpts
        for text, sym in version.remarks:
            self.remark(text, sym)

    def _as_it_is(self, site: Site) -> Sequence[Sym]:
        """The last slow side. What becomes of the loops in it is no news."""
        remarks, hits = len(self.remarks), self.hits.copy()
        if site.loop is not None or site.is_run:
            super().transform_statements(site.statements)
        else:
            self._schedule_runs(site.statements, self._contest.active)
        self.remarks[remarks:], self.hits = [], hits
        results = [self[sym] for sym in site.results]
        return results if site.loop is None else unpack(results[0])


def _is_view(sym: Sym) -> bool:
    return isinstance(sym.type, Array) and bool(sym.op.effects().aliases)
