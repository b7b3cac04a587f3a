"""The one pass that chooses how each loop runs.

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
from typing import NamedTuple

from graphkit import (
    Array,
    Pipeline,
    PlannedTransformer,
    Program,
    Refusal,
    Sym,
    TupleType,
    ops,
    unpack,
)
from graphkit.analyzers.batches import Batch, Batcher
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.guards import emit_atom, emit_claims
from graphkit.analyzers.timing import NUMPY, Time, guess, is_bulk
from graphkit.kit import Aliases, Composite, Uses, copy_block, located
from graphkit.transformers.loops.queries import contents, is_scheduled_by_hand
from graphkit.transformers.schedule.offers import Site, Strategy, Version

_WORTHWHILE = 1.3
_SPAN_MARGIN = 3  # Left to its loops, a span also copies what passes between them.
"""How many times faster than the code as written a candidate must be, as times are rough."""


class _Offer(NamedTuple):
    strategy: Strategy
    time: Time
    emit: Callable[[], Version]


class _Runs(Batcher[Batch]):
    """Statements on arrays that a strategy would take together, with those that they feed."""

    def __init__(self, aliases: Aliases, strategies: Sequence[Strategy]) -> None:
        super().__init__(aliases)
        self.strategies = strategies

    def place(self, sym: Sym, related: list[Batch]) -> Batch | None:
        computes = is_bulk(sym) and bool(sym.op.effects().reads or sym.op.has_writes)
        if sym.op.blocks or not (related or computes):
            return None
        if not any(strategy.joins(sym) for strategy in self.strategies):
            return None
        return related.pop() if related else self.open[0] if self.open else Batch()


class Schedule(PlannedTransformer, Composite):
    """Run each loop, and each run of array statements, by the fastest of these strategies."""

    _RUN_STATE = (
        *PlannedTransformer._RUN_STATE,
        "excerpts",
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
        self._asked: dict[tuple[object, Strategy], _Offer | Refusal | None] = {}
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
                self._schedule_each(left[:start])
                self._schedule_span(span, strategy)
                left = left[start + len(span) :]
        self._schedule_each(left)

    def _schedule_span(self, span: Sequence[Sym], strategy: Strategy) -> None:
        constants = [sym for sym in span if isinstance(sym.op, ops.Const)]
        statements = [sym for sym in span if not isinstance(sym.op, ops.Const)]
        super().transform_statements(constants)
        results, _ = self.analysis(Uses).leaving(statements, lambda sym: False)
        site = Site(statements, results, self, spanned_by=strategy)
        with located(statements[0]):
            if any(isinstance(x.type, TupleType) for x in results) or not (
                chosen := self._draft(site)
            ):
                return self._schedule_each(statements)
            for old, new in zip(results, self._versions(site, chosen)):
                self.substitute(old, new)
        self._hidden |= set(statements).difference(results)
        return None

    def _schedule_each(self, symbols: Iterable[Sym]) -> None:
        for item in _Runs(self.program.aliases, self._active).scan(symbols):
            if isinstance(item, Batch):
                self._schedule_run(list(item.statements))
            elif item.op.blocks and (item.op.sealed or not self._active):
                self.keep(item)
            elif isinstance(item.op, ops.Loop):
                self._schedule_loop(item)
            else:
                super().transform_statements([item])

    def _schedule_loop(self, loop: Sym) -> None:
        site, outer, self.current = Site([loop], [loop], self), self.current, loop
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
            answer = self._asked[loop, strategy]
            refusal = answer if isinstance(answer, Refusal) else None
            if answer is not None and (text := strategy.excuse(site, refusal)):
                self.remark(text, loop)
        self.remarks += later

    def _schedule_run(self, statements: list[Sym]) -> None:
        results, views = self.analysis(Uses).leaving(statements, _is_view)
        site = Site(statements, results, self)
        with located(statements[0]):
            if not (chosen := self._draft(site)):
                return super().transform_statements(statements)
            for old, new in zip(results, self._versions(site, chosen)):
                self.substitute(old, new)
        self._hidden |= set(statements).difference(results, views)
        super().transform_statements(views)

    # ---- Times ----

    def _offers(self, site: Site) -> list[_Offer]:
        """Fastest first, if the sizes are middling."""
        first = _key(site)
        for strategy in (x for x in self._active if (first, x) not in self._asked):
            try:
                found = strategy.propose(site) if _is_offered(site, strategy) else None
                offer = found and _Offer(strategy, Time() + found.time, found.emit)
                self._asked[first, strategy] = offer
            except Refusal as refusal:
                self._asked[first, strategy] = refusal
        answers = (self._asked[first, strategy] for strategy in self._active)
        return sorted((x for x in answers if isinstance(x, _Offer)), key=lambda x: guess(x.time))

    def _serial_time(self, site: Site) -> Time:
        """As it is, with the loops in it at their best."""

        def best(inner: Sym) -> Time | None:
            if not isinstance(inner.op, ops.Loop):
                return None
            if inner not in self._best:
                own = Site([inner], [inner], self)
                times = [offer.time for offer in self._offers(own)]
                self._best[inner] = min([*times, self._serial_time(own)], key=guess)
            return self._best[inner]

        return site.time(NUMPY, best)

    def _claims(self, site: Site, offer: _Offer, others: Sequence[_Offer]) -> list[Affine] | None:
        """What must not be negative for an offer to be the fastest, or None if it never is."""
        rivals = [site.time(NUMPY) * (1 / _WORTHWHILE), *(other.time for other in others)]
        # An outer loop with a few long inner ones may be just as well left, but gains nothing.
        margin = _WORTHWHILE if site.spanned_by is None else _SPAN_MARGIN
        rivals += [] if site.is_run else [self._serial_time(site) * margin]
        inside = self._hidden.union(*map(contents, site.statements))
        claims = []
        for lead in (rival - offer.time for rival in rivals):
            if min(lead.terms.values(), default=0) < 0:
                lead = site.timing.expected(lead, lambda sym: sym not in inside)
            if min(lead.terms.values(), default=0) < 0:
                if max(lead.terms.values()) < 0:
                    return None
                if not (_grows(lead) and sum(lead.terms.values()) >= 0):  # Or one turn repays it.
                    claims.append(_in_integers(lead))
        return claims

    # ---- Emitting ----

    def _draft(self, site: Site) -> list[tuple[_Offer, Version]]:
        """The versions that may be the fastest. One that gives up leaves the others more room."""
        drafts: dict[Strategy, Version] = {}
        while True:
            offers = self._offers(site)
            left = [
                offer
                for at, offer in enumerate(offers)
                if not any(_is_no_slower(x, offer) for x in offers[:at])
                and self._claims(site, offer, [x for x in offers if x is not offer]) is not None
            ]
            try:
                for offer in (x for x in left if x.strategy not in drafts):
                    drafts[offer.strategy] = self._emit(offer)
            except Refusal as refusal:
                self._asked[_key(site), offer.strategy] = refusal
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
        tests = emit_claims(
            claims, (), lambda x: emit_atom(site.timing.patterns, self.__getitem__, x)
        )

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

    def _record(self, strategy: Strategy, version: Version) -> None:
        self._taken.append(strategy)
        self.hits[strategy.name] += 1
        self.excerpts += version.excerpts
        for text, sym in version.remarks:
            self.remark(text, sym)

    def _as_it_is(self, site: Site) -> Sequence[Sym]:
        """The last slow side. What becomes of the loops in it is no news."""
        remarks, hits = len(self.remarks), self.hits.copy()
        (super().transform_statements if site.spanned_by is None else self._schedule_each)(
            site.statements
        )
        self.remarks[remarks:], self.hits = [], hits
        results = [self[sym] for sym in site.results]
        return results if site.loop is None else unpack(results[0])

    @contextlib.contextmanager
    def _without(self, strategy: Strategy | None) -> Iterator[None]:
        active, self._active = self._active, [x for x in self._active if x is not strategy]
        yield
        self._active = active


def _key(site: Site) -> object:
    return site.statements[0] if site.spanned_by is None else (site.statements[0].id, "span")


def _is_offered(site: Site, strategy: Strategy) -> bool:
    if site.spanned_by is not None:
        return strategy is site.spanned_by
    if site.loop is None:
        return all(map(strategy.joins, site.statements))
    if is_scheduled_by_hand(site.loop) and not strategy.keeps_loops:
        raise Refusal("it is scheduled by hand")
    return True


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
