"""Lanes as a strategy, and the pass that has no other."""

from __future__ import annotations

from collections.abc import Callable

from graphkit import Pass, Refusal, VerificationError
from graphkit.analyzers.naming import statement_name
from graphkit.ops.containers import ContainerOp
from graphkit.transformers.native.obstacles import suits_native
from graphkit.transformers.schedule.chooser import Schedule
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version
from graphkit.transformers.vectorize.appending import by_mask, only_append
from graphkit.transformers.vectorize.compressing import selections_in
from graphkit.transformers.vectorize.emitter import emit_nest
from graphkit.transformers.vectorize.nest import Nest
from graphkit.transformers.vectorize.planning import Planner
from graphkit.transformers.vectorize.pricing import Pricing
from graphkit.transformers.vectorize.random_draws import drawn_beforehand, draws_alike
from graphkit.transformers.vectorize.rebound import rebinds_inside, with_buffers
from graphkit.transformers.vectorize.remarks import describe, stays_serial, why_slower
from graphkit.transformers.vectorize.rewritten import at_full_length


class Lanes(Strategy):
    """Run a loop as statements on whole arrays. The arguments are those of `Vectorize`.

    The remark on a serial loop that would suit native code ends with `advice`.
    """

    name = "vectorized"

    def __init__(
        self,
        exact: bool = False,
        *,
        always: bool = False,
        strip_size: int | None = None,
        advice: str = 'backend="c" would compile it',
    ) -> None:
        if strip_size is not None and strip_size < 1:
            raise ValueError(f"strip_size must be at least 1, not {strip_size}")
        self.exact, self.always, self.strip_size = exact, always, strip_size
        self.advice, self.anchors = advice, (Vectorize, "Vectorize")

    def propose(self, site: Site) -> Candidate:
        if (rewrite := _rewrite_for(site)) is not None:
            return rewrite(site, self._alone())
        planner = self._planner(site)
        if selections_in(planner.nest):
            return at_full_length(site, self._alone())
        time = 0 if self.always else Pricing(planner.nest).time(planner.plan)
        unused = [planner]  # Emitting adds to its guards, so a second time takes another.
        return Candidate(
            time, lambda: self._emit(site, unused.pop() if unused else self._planner(site))
        )

    def _alone(self) -> Schedule:
        """The pass for a loop that has been rewritten."""
        return Schedule(
            [Lanes(self.exact, always=self.always, strip_size=self.strip_size, advice="")]
        )

    def _planner(self, site: Site) -> Planner:
        outer = site.transformer
        for sym, op in site.statements[0].op.blocks[0].walk():
            if isinstance(op, ContainerOp):
                raise Refusal(f"{statement_name(sym)} works on one item at a time")
        return Planner(Nest(site.statements[0], outer.program, outer.analysis), self.exact)

    def _emit(self, site: Site, planner: Planner) -> Version:
        try:
            version = emit_nest(planner, site.transformer.__getitem__, self.strip_size)
        except VerificationError as error:
            if error.at_run_time is None:
                raise
            raise Refusal(f"it is certain to fail: {error}") from None
        remarks = [(describe(planner.conflicts, plan), plan.loop) for plan in planner.plan.walk()]
        return version._replace(remarks=remarks)

    def excuse(self, site: Site, refusal: Refusal | None) -> str:
        loop = site.statements[0]
        if refusal is None and (_rewrite_for(site) or selections_in(self._planner(site).nest)):
            refusal = Refusal("it is too short to gain")
        reason = refusal or why_slower(self._planner(site), self in site.taken_inside)
        advises = self.advice and not site.taken_inside and suits_native(loop, self.exact)
        advice = f"; {self.advice}" if advises else ""
        return f"{stays_serial(loop)}{reason}{advice}"


def _rewrite_for(site: Site) -> Callable[[Site, Pass], Candidate] | None:
    """The way to a loop that can be planned, if this one cannot as it is."""
    if only_append(site) is not None:
        return by_mask
    if draws_alike(site):
        return drawn_beforehand
    return with_buffers if rebinds_inside(site) else None


class Vectorize(Schedule):
    """Rewrite loops as statements on whole arrays. Run `Simplify` before it and after.

    With `exact`, floats are added and multiplied in their original order. With `always`, a loop is
    vectorized wherever that is right, even if it is too short to gain. A loop runs in strips of as
    many iterations as fit in memory, and at most `strip_size`.

    for i in range(n):         ->    total = (a[:n] * b[:n]).sum()
        total += a[i] * b[i]
    """

    def __init__(
        self, exact: bool = False, *, always: bool = False, strip_size: int | None = None
    ) -> None:
        self.exact, self.always = exact, always
        super().__init__([Lanes(exact, always=always, strip_size=strip_size)])
