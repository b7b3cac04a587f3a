"""The one pass that chooses how each loop, and each run of array statements, runs.

Every strategy is asked what a site would take. The site can also stay as it is, with the loops in
it at their best, so times are worked out from the inside out. A candidate that beats the others at
every size replaces the site. Otherwise a test compares the real sizes, and never a clock:

    for i in range(n):               if n >= 12 and its assumptions hold:    # Versioned
        b[i] = 2 * a[i]      ->          b[:n] = 2 * a[:n]
                                     else:
                                         the next best, and at last the loop itself
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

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
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.loops.guards import emit_atom, emit_claims
from graphkit.analyzers.timing import NUMPY, Time, guess
from graphkit.kit import Composite, Uses, copy_block, located
from graphkit.transformers.loops.queries import contents, is_scheduled_by_hand
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version

_WORTHWHILE = 1.3
"""How many times faster than the code as written a candidate must be, as times are rough."""
_SPAN_MARGIN = 3  # Left to its loops, a span also copies what passes between them.


class _Offer(NamedTuple):
    strategy: Strategy
    time: Time
    emit: Callable[[], Version]
    ties: dict[Atom, Time]

    @classmethod
    def of(cls, strategy: Strategy, candidate: Candidate) -> _Offer:
        ties = {_size(*axis).atoms[0]: _size(*other) for axis, other in candidate.ties.items()}
        return cls(strategy, Time() + candidate.time, candidate.emit, ties)


class Schedule(PlannedTransformer, Composite):
    """Run each loop, and each run of array statements, by the fastest of these strategies."""

    _RUN_STATE = (
        *PlannedTransformer._RUN_STATE,
        "excerpts",
        "_loops",
        "_asked",
        "_best",
        "_taken",
        "_active",
        "_hidden",
    )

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
        self._active: Sequence[Strategy] = self.strategies
        self._loops: dict[Sym, Site] = {}
        self._asked: dict[tuple[Site, Strategy], _Offer | Refusal | None] = {}
        self._best: dict[Sym, Time] = {}
        self._taken: list[Strategy] = []
        self._hidden: set[Sym] = set()  # What earlier runs now compute inside their versions.
        return any(
            isinstance(op, ops.Loop | ops.Invoke) or any(x.joins(sym) for x in self.strategies)
            for sym, op in program.walk()
        )

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        left = list(symbols)
        for strategy in self._active:
            for span in list(strategy.spans(left)):
                start = next(at for at, sym in enumerate(left) if sym is span[0])
                self._schedule_runs(left[:start], self._active)
                self._schedule_span(span, strategy)
                left = left[start + len(span) :]
        self._schedule_runs(left, self._active)

    def _schedule_span(self, span: Sequence[Sym], strategy: Strategy) -> None:
        statements = [sym for sym in span if not isinstance(sym.op, ops.Const)]
        super().transform_statements(sym for sym in span if isinstance(sym.op, ops.Const))
        results, _ = self.analysis(Uses).leaving(statements, lambda sym: False)
        site = Site(statements, results, self, found_by=strategy)
        if any(isinstance(x.type, TupleType) for x in results) or not self._replace_site(site):
            self._schedule_runs(statements, self._active)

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
        hopeless = [run for run in runs if not self._contenders(run)]
        for run in hopeless:
            self._excuse(run, finder)
        if len(hopeless) == len(runs):  # With nothing to gain, the user's order stands.
            return self._schedule_runs(statements, others)
        waiting: list[Sym] = []
        for item in items:
            if isinstance(item, Sym):
                waiting.append(item)
            elif item in hopeless:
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
        self._hidden |= set(site.statements).difference(site.results, views)
        super().transform_statements(views)
        return True

    def _schedule_each(self, statements: Sequence[Sym]) -> None:
        for sym in statements:
            if sym.op.blocks and (sym.op.sealed or not self._active):
                self.keep(sym)
            elif isinstance(sym.op, ops.Loop):
                self._schedule_loop(sym)
            else:
                super().transform_statements([sym])

    def _schedule_loop(self, loop: Sym) -> None:
        site, outer, self.current = self._site_of_loop(loop), self.current, loop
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
        for strategy in itertools.takewhile(lambda x: x not in winners, self._active):
            self._excuse(site, strategy)
        self.remarks += later

    def _site_of_loop(self, loop: Sym) -> Site:
        return self._loops.setdefault(loop, Site([loop], [loop], self))

    def _excuse(self, site: Site, strategy: Strategy) -> None:
        answer = self._asked[site, strategy]
        refusal = answer if isinstance(answer, Refusal) else None
        if answer is not None and (text := strategy.excuse(site, refusal)):
            self.remark(text, site.statements[-1])

    # ---- Times ----

    def _offers(self, site: Site) -> list[_Offer]:
        """Fastest first, if the sizes are middling."""
        for strategy in (x for x in self._active if (site, x) not in self._asked):
            try:
                found = strategy.propose(site) if _is_offered(site, strategy) else None
                self._asked[site, strategy] = found and _Offer.of(strategy, found)
            except Refusal as refusal:
                self._asked[site, strategy] = refusal
        answers = (self._asked[site, strategy] for strategy in self._active)
        return sorted((x for x in answers if isinstance(x, _Offer)), key=lambda x: guess(x.time))

    def _serial_time(self, site: Site) -> Time:
        """As it is, with the loops in it at their best."""

        def best(inner: Sym) -> Time | None:
            if not isinstance(inner.op, ops.Loop):
                return None
            if inner not in self._best:
                own = self._site_of_loop(inner)
                times = [offer.time for offer in self._offers(own)]
                self._best[inner] = min([*times, self._serial_time(own)], key=guess)
            return self._best[inner]

        return site.time(NUMPY, best)

    def _claims(self, site: Site, offer: _Offer, others: Sequence[_Offer]) -> list[Affine] | None:
        """What must not be negative for an offer to be the fastest, or None if it never is."""
        rivals = [site.time(NUMPY) * (1 / _WORTHWHILE), *(other.time for other in others)]
        # An outer loop with a few long inner ones may be just as well left, but gains nothing.
        margin = _SPAN_MARGIN if site.loop is None else _WORTHWHILE
        rivals += [] if site.is_run else [self._serial_time(site) * margin]
        inside = self._hidden.union(*map(contents, site.statements))
        claims = []
        for lead in (rival - offer.time for rival in rivals):
            lead = lead.substitute(offer.ties) if offer.ties else lead
            is_tied = offer.ties and inside.isdisjoint(x.sym for x in lead.atoms)
            if min(lead.terms.values(), default=0) < 0 and not is_tied:
                lead = site.timing.expected(lead, lambda sym: sym not in inside)
            if min(lead.terms.values(), default=0) < 0:
                if max(lead.terms.values()) < 0:
                    return None
                if not (_grows(lead) and sum(lead.terms.values()) >= 0):  # Or one turn repays it.
                    claims.append(_in_integers(lead))
        return claims

    def _contenders(self, site: Site) -> list[_Offer]:
        """The offers that are the fastest at some sizes."""
        offers = self._offers(site)
        return [
            offer
            for at, offer in enumerate(offers)
            if not any(_is_no_slower(x, offer) for x in offers[:at])
            and self._claims(site, offer, [x for x in offers if x is not offer]) is not None
        ]

    # ---- Emitting ----

    def _draft(self, site: Site) -> list[tuple[_Offer, Version]]:
        """The versions that may be the fastest. One that gives up leaves the others more room."""
        drafts: dict[Strategy, Version] = {}
        while True:
            left = self._contenders(site)
            try:
                for offer in (x for x in left if x.strategy not in drafts):
                    drafts[offer.strategy] = self._emit(offer)
            except Refusal as refusal:
                self._asked[site, offer.strategy] = refusal
            else:
                return [(offer, drafts[offer.strategy]) for offer in left]

    def _emit(self, offer: _Offer) -> Version:
        start = len(self.emitted)
        try:
            return offer.emit()
        except Refusal:
            del self.emitted[start:]
            raise

    def _versions(self, site: Site, chosen: Sequence[tuple[_Offer, Version]]) -> Sequence[Sym]:
        """Emit the first of some versions, with the rest for when it does not run."""
        (offer, version), *rest = chosen
        self._record(offer.strategy, version)
        claims = self._claims(site, offer, [other for other, _ in rest]) or []
        tests = emit_claims(claims, (), functools.partial(self._emit_atom, site))

        def fast() -> Sequence[Sym]:
            if version.slow is None:
                return copy_block(version.fast, (), {})
            sides = (functools.partial(copy_block, x, (), {}) for x in (version.fast, version.slow))
            return ops.versioned(version.assumes, *sides)

        def slow() -> Sequence[Sym]:
            is_only_small = version.slow is not None or not version.assumes
            covers = version.covers_inner or (is_only_small and all(map(_grows, claims)))
            with self._without(offer.strategy if covers else None):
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
            self._schedule_runs(site.statements, self._active)
        self.remarks[remarks:], self.hits = [], hits
        results = [self[sym] for sym in site.results]
        return results if site.loop is None else unpack(results[0])

    @contextlib.contextmanager
    def _without(self, strategy: Strategy | None) -> Iterator[None]:
        active, self._active = self._active, [x for x in self._active if x is not strategy]
        yield
        self._active = active


def _is_offered(site: Site, strategy: Strategy) -> bool:
    if site.loop is None:
        if strategy is site.found_by:
            return True
        return site.is_run and all(map(strategy.joins, site.statements))
    if is_scheduled_by_hand(site.loop) and not strategy.keeps_loops:
        raise Refusal("it is scheduled by hand")
    return True


def _size(array: Sym, axis: int) -> Time:
    return Time.of(array, "size", axis)


def _is_view(sym: Sym) -> bool:
    return isinstance(sym.type, Array) and bool(sym.op.effects().aliases)


def _is_no_slower(a: _Offer, b: _Offer) -> bool:
    return min((b.time - a.time).terms.values(), default=0) >= 0


def _grows(lead: Time | Affine) -> bool:
    """Whether it is negative only where the sizes are small."""
    return all(n > 0 for product, n in lead.terms.items() if product)


def _in_integers(lead: Time) -> Affine:
    """Much the same claim, in small whole numbers."""
    unit = min(abs(n) for product, n in lead.terms.items() if product)
    return Affine(
        {x: round(n / unit) if x else math.floor(n / unit) for x, n in lead.terms.items()}
    )
