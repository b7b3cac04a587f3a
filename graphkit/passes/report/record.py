"""What the passes of a pipeline did."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from graphkit.ir import Program
from graphkit.passes.base import Remark, Step
from graphkit.passes.report.document import Document

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, repr=False)
class Report(Document):
    """The steps of one run of a pipeline. Print it, with rich or without, or `save` it."""

    original: Program
    steps: tuple[Step, ...]
    _diff: bool = field(default=False, kw_only=True)
    _full: bool = field(default=False, kw_only=True)

    @property
    def program(self) -> Program:
        """The program after the last pass."""
        return self.steps[-1].after if self.steps else self.original

    @property
    def remarks(self) -> list[Remark]:
        return [remark for step in self.steps for remark in step.remarks]

    @property
    def title(self) -> str:
        return f"Passes on {self.original.name}"

    def showing(self, *, diff: bool = False, full: bool = False) -> Report:
        """The same report with what each pass did to the IR or, if `full`, with nothing elided."""
        return replace(self, _diff=diff or self._diff, _full=full or self._full)

    def __rich__(self) -> RenderableType:
        from graphkit.passes.report import rendering

        details = rendering.details(self.steps, diff=self._diff, full=self._full)
        summary = rendering.section(self.title, rendering.summary(self.steps, self._full))
        return rendering.spaced([summary, *details])
