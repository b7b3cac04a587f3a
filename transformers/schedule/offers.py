"""What passes between the scheduler and a strategy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphkit import Block, Pipeline, Program, Refusal, Sym, Transformer, extract
from graphkit.analyzers.batches import Batch, Batcher
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.analyzers.timing import Override, Target, Time, Timing, is_bulk
from graphkit.kit import Aliases, Excerpt


@dataclass(eq=False)
class Site:
    """Old statements that may run another way: a loop, a run of array statements or a span."""

    statements: Sequence[Sym]
    results: Sequence[Sym]
    """The values that are used after them. That of a loop is its tuple."""
    transformer: Transformer
    """The pass, for its `program` and `analysis`, and for the new symbol of an old one."""
    taken_inside: set[Strategy] = field(default_factory=set)
    """Once it has been left as it is: the strategies that took a part of it."""

    found_by: Strategy | None = None
    """For a run or a span, the strategy that picked it out."""
    run: Iterable[Sym] | None = None
    """For a run, the very thing that `runs` gave."""

    @property
    def loop(self) -> Sym | None:
        return self.statements[0] if self.found_by is None else None

    @property
    def is_run(self) -> bool:
        return self.run is not None

    @property
    def timing(self) -> Timing:
        return self.transformer.analysis(Timing)  # type: ignore[no-any-return]

    def extract(self) -> tuple[Program, tuple[Sym, ...]]:
        """The statements as a program, and the old symbols that its inputs stand for.

        It returns what a `Version` of them must give.
        """
        whole = self.transformer.program
        return extract(self.statements, self.results, whole.name, within=whole)

    def time(self, target: Target, inner: Override | None = None) -> Time:
        """What the statements take on a target, as they are written, or as `inner` has it."""

        def each(sym: Sym) -> Time:
            found = inner(sym) if inner and sym is not self.loop else None
            return self.timing.time(sym, target, inner) if found is None else found

        return sum(map(each, self.statements), Time())


class Version(NamedTuple):
    """A site in another form. `fast` gives its results, and for a loop the items of its tuple."""

    fast: Block
    assumes: Sequence[Any] = ()
    """Conditions, emitted before `fast`, without which it must not run."""
    remarks: Sequence[tuple[str, Sym]] = ()
    slow: Block | None = None
    """What runs when they fail, if not the next best candidate."""
    covers_inner: bool = False
    """Whether, when it does not run, its strategy would do no better on the inner loops."""
    excerpts: Sequence[Excerpt] = ()
    """What the strategy's pipeline did."""


class Candidate(NamedTuple):
    """What a strategy would take, in nanoseconds. `emit` may still raise `Refusal`."""

    time: Time | float
    emit: Callable[[], Version]
    ties: Mapping[tuple[Sym, int], tuple[Sym, int]] = {}
    """For dynamic axes of the site's arrays, the axis of an operand that a test should read."""


class Strategy:
    """A way to run loops. Define `propose`, and give an instance to a back end or to `Schedule`."""

    pipeline: Pipeline | None = None
    """Any passes that it runs on what it takes, for `insert` to reach."""
    anchors: Sequence[str | type] = ()
    """The passes whose work it does, which `insert` takes the scheduler for."""
    keeps_loops: bool = False
    """Whether it may take a nest that is scheduled by hand, whose loops it must keep."""

    @property
    def name(self) -> str:
        """What reports count its sites as."""
        return type(self).__name__

    def propose(self, site: Site) -> Candidate | None:
        """A candidate, or None for what is not its business. It emits nothing yet.

        To say why it cannot take the site, it raises `Refusal`.
        """
        raise NotImplementedError("a Strategy defines propose(site)")

    def joins(self, sym: Sym) -> bool:
        """Whether it wants, beside all loops, the runs of statements that have this one."""
        return False

    def runs(self, statements: Sequence[Sym], outer: Transformer) -> Iterable[Sym | Iterable[Sym]]:
        """Statements of a block in an order that means the same, with its runs gathered.

        By default a run is as many as it `joins`, from one that computes on arrays.
        """
        return _Runs(outer.program.aliases, self).scan(statements)

    def spans(self, statements: Sequence[Sym]) -> Iterable[Sequence[Sym]]:
        """Stretches of a block, with loops in them, that it would take whole. They come in order.

        What it does not get that way is offered loop by loop.
        """
        return ()

    def excuse(self, site: Site, refusal: Refusal | None) -> str | None:
        """The remark on a site that it did not get. With no `refusal`, it was too slow."""
        if site.loop is None:
            return None
        reason = refusal or "that would be no faster"
        return f"{loop_name(site.loop)} is not for {self.name}: {reason}"


class _Runs(Batcher[Batch]):
    def __init__(self, aliases: Aliases, strategy: Strategy) -> None:
        super().__init__(aliases)
        self.strategy = strategy

    def place(self, sym: Sym, related: list[Batch]) -> Batch | None:
        if sym.op.blocks or not (related or _computes(sym)) or not self.strategy.joins(sym):
            return None
        return related.pop() if related else self.open[0] if self.open else Batch()


def _computes(sym: Sym) -> bool:
    return is_bulk(sym) and bool(sym.op.effects().reads or sym.op.has_writes)
