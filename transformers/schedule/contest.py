"""Asking the strategies about a site, and comparing their times.

The site can also stay as it is, with the loops in it at their best, so times are worked out from
the inside out.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from graphkit import Refusal, Sym, Transformer, ops
from graphkit.analyzers.loops.affine import Affine, Atom
from graphkit.analyzers.timing import NUMPY, Time, guess
from graphkit.transformers.loops.queries import contents, is_scheduled_by_hand
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version

_WORTHWHILE = 1.3
"""How many times faster than the code as written a candidate must be, as times are rough."""
_SPAN_MARGIN = 3  # Left to its loops, a span also copies what passes between them.


class Offer(NamedTuple):
    strategy: Strategy
    time: Time
    emit: Callable[[], Version]
    ties: dict[Atom, Time]

    @classmethod
    def of(cls, strategy: Strategy, candidate: Candidate) -> Offer:
        ties = {_size(*axis).atoms[0]: _size(*other) for axis, other in candidate.ties.items()}
        return cls(strategy, Time() + candidate.time, candidate.emit, ties)


class Contest:
    """The offers for the sites of one program."""

    def __init__(self, transformer: Transformer, strategies: Sequence[Strategy]) -> None:
        self.transformer, self.active = transformer, strategies
        self.answers: dict[tuple[Site, Strategy], Offer | Refusal | None] = {}
        self.hidden: set[Sym] = set()
        """What earlier sites now compute inside their versions, where no test can read it."""
        self._loops: dict[Sym, Site] = {}
        self._best: dict[Sym, Time] = {}

    def site_of(self, loop: Sym) -> Site:
        return self._loops.setdefault(loop, Site([loop], [loop], self.transformer))

    @contextlib.contextmanager
    def without(self, strategy: Strategy | None) -> Iterator[None]:
        active, self.active = self.active, [x for x in self.active if x is not strategy]
        yield
        self.active = active

    def _offers(self, site: Site) -> list[Offer]:
        """Fastest first, if the sizes are middling."""
        for strategy in (x for x in self.active if (site, x) not in self.answers):
            try:
                found = strategy.propose(site) if _is_offered(site, strategy) else None
                self.answers[site, strategy] = found and Offer.of(strategy, found)
            except Refusal as refusal:
                self.answers[site, strategy] = refusal
        answers = (self.answers[site, strategy] for strategy in self.active)
        return sorted((x for x in answers if isinstance(x, Offer)), key=lambda x: guess(x.time))

    def _serial_time(self, site: Site) -> Time:
        """As it is, with the loops in it at their best."""

        def best(inner: Sym) -> Time | None:
            if not isinstance(inner.op, ops.Loop):
                return None
            if inner not in self._best:
                own = self.site_of(inner)
                times = [offer.time for offer in self._offers(own)]
                self._best[inner] = min([*times, self._serial_time(own)], key=guess)
            return self._best[inner]

        return site.time(NUMPY, best)

    def claims(self, site: Site, offer: Offer, others: Sequence[Offer]) -> list[Affine] | None:
        """What must not be negative for an offer to be the fastest, or None if it never is."""
        rivals = [site.time(NUMPY) * (1 / _WORTHWHILE), *(other.time for other in others)]
        # An outer loop with a few long inner ones may be just as well left, but gains nothing.
        margin = _SPAN_MARGIN if site.loop is None else _WORTHWHILE
        rivals += [] if site.is_run else [self._serial_time(site) * margin]
        inside = set().union(*map(contents, site.statements))

        def is_known(sym: Sym) -> bool:
            return sym not in inside and sym not in self.hidden

        claims = []
        for lead in (rival - offer.time for rival in rivals):
            lead = lead.substitute(offer.ties) if offer.ties else lead
            is_tied = offer.ties and all(is_known(x.sym) for x in lead.atoms)
            if min(lead.terms.values(), default=0) < 0 and not is_tied:
                lead = site.timing.expected(lead, is_known)
            if min(lead.terms.values(), default=0) < 0:
                if max(lead.terms.values()) < 0:
                    return None
                if not (grows(lead) and sum(lead.terms.values()) >= 0):  # Or one turn repays it.
                    claims.append(_in_integers(lead))
        return claims

    def contenders(self, site: Site) -> list[Offer]:
        """The offers that are the fastest at some sizes."""
        offers = self._offers(site)
        return [
            offer
            for at, offer in enumerate(offers)
            if not any(_is_no_slower(x, offer) for x in offers[:at])
            and self.claims(site, offer, [x for x in offers if x is not offer]) is not None
        ]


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


def _is_no_slower(a: Offer, b: Offer) -> bool:
    return min((b.time - a.time).terms.values(), default=0) >= 0


def grows(lead: Time | Affine) -> bool:
    """Whether it is negative only where the sizes are small."""
    return all(n > 0 for product, n in lead.terms.items() if product)


def _in_integers(lead: Time) -> Affine:
    """Much the same claim, in small whole numbers."""
    unit = min(abs(n) for product, n in lead.terms.items() if product)
    return Affine(
        {x: round(n / unit) if x else math.floor(n / unit) for x, n in lead.terms.items()}
    )
