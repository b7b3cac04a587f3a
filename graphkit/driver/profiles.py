"""The report of `profile`: one run's time, beside each source line and its fate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from graphkit.backends.sampler import Sampler
from graphkit.ir import Location
from graphkit.passes import Report
from graphkit.passes.report.document import Document

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, repr=False)
class Profile(Document):
    """Print it, or `save` it. `seconds` has each line's time, and under None the rest."""

    report: Report
    seconds: Mapping[Location | None, float]
    result: Any
    """What the run returned."""

    @property
    def title(self) -> str:
        return self.report.original.name

    def __rich__(self) -> RenderableType:
        from graphkit.driver.listing import render_profile

        return render_profile(self.report, self.seconds)


def measure(report: Report, function: Callable[..., Any], values: Sequence[Any]) -> Profile:
    with Sampler() as sampler:
        result = function(*values)
    return Profile(report, dict(sampler.seconds), result)
