"""What earlier tries at staging a function have shown must wait for run time.

Staging starts by taking every list, dict, object and string as known, and by inlining every call.
Where that fails, it notes the *site* that is to blame and starts again. A site is the chain of
syntax nodes that leads to an expression, or a `Need`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from graphkit.ir import GraphkitError, UnsupportedError

SHORT = 16
"""Up to so many items or iterations are written out, where they could be left to run time."""


class Need(NamedTuple):
    """A site that is no container or string: a function to keep, or a class to make records of."""

    what: str
    key: Hashable = None


UNIONS = Need("None or a value, and one of several strings")


class RestartError(GraphkitError):
    """A decision has changed, so what has been staged is out of date."""


class Decisions:
    """Unless they are `eager`, no container or string is left to run time."""

    def __init__(self, eager: bool = True) -> None:
        self.eager = eager
        self.tagged = False
        """Whether values whose type differs between paths have tags."""
        self.late: set[Hashable] = set()
        self.families: dict[Hashable, Any] = {}
        self.is_used = False
        """Whether being eager has made a difference."""
        self.begin()

    def begin(self) -> None:
        self.run = object()
        self.is_stale = False
        self.frame: Any = None
        """One to make calls from."""
        self.nodes: list[Hashable] = []
        """The statements and expressions that are being staged, outermost first."""
        self.loops: list[tuple[Any, Any, Need]] = []
        """For each loop over a container: the family, the body's scope, and what it would need."""
        self.changes: list[Any] = []
        """The family of each container that has been resized so far."""
        self.texts: dict[int, Hashable] = {}
        """The site of each string argument that is taken as known, by its id."""

    def site(self, *more: Hashable) -> Hashable:
        return (*self.nodes, *more)

    def is_late(self, *more: Hashable) -> bool:
        """Whether the current expression is left to run time."""
        return bool(self.late) and self.site(*more) in self.late

    def open_to(self, sites: Iterable[Hashable]) -> set[Hashable]:
        """Those of the sites that can be left to run time, and are not yet."""
        return {x for x in sites if x not in self.late and (self.eager or isinstance(x, Need))}

    def leave_to_run_time(self, sites: Iterable[Hashable]) -> bool:
        """Whether that is news for any of them."""
        new = self.open_to(sites)
        self.late |= new
        self.tagged |= UNIONS in new
        self.is_used |= bool(new)
        return bool(new)

    def postpone(self, *sites: Hashable) -> None:
        """Start again with these sites left to run time. It returns if none can be."""
        if self.leave_to_run_time(sites):
            raise RestartError

    def require_late(self, sites: Iterable[Hashable], problem: str, hint: str) -> NoReturn:
        self.postpone(*sites)
        raise UnsupportedError(problem, hint)

    def restart_if_stale(self) -> None:
        if self.is_stale:
            raise RestartError


active_decisions: ContextVar[Decisions] = ContextVar("decisions")


def decisions() -> Decisions:
    return active_decisions.get()


def sites_of(error: BaseException) -> frozenset[Hashable]:
    """The sites that, left to run time, would do away with an error."""
    return getattr(error, "sites", frozenset())


def with_sites(error: Any, sites: Iterable[Hashable]) -> Any:
    """The error, with the sites that would remedy it, unless it knows of others."""
    error.sites = sites_of(error) or frozenset(decisions().open_to(sites))
    return error


@contextlib.contextmanager
def remedied_by(sites: Iterable[Hashable]) -> Iterator[None]:
    """A refusal may still be avoided by unrolling a loop. If not, these sites become late."""
    try:
        yield
    except UnsupportedError as error:
        with_sites(error, sites)
        raise
