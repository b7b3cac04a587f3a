"""The report on one kernel."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

from graphkit.passes.document import Document

if TYPE_CHECKING:
    from rich.console import RenderableType

    from graphkit.driver.kernel import Kernel


@dataclass(frozen=True, repr=False)
class Explanation(Document):
    """What became of each source line, and what each pass did. Print it, or `save` it."""

    kernel: Kernel
    _: KW_ONLY
    diff: bool = False
    code: bool = False
    full: bool = False

    @property
    def title(self) -> str:
        return self.kernel.report.original.name

    def showing(self, *, diff: bool = False, code: bool = False, full: bool = False) -> Explanation:
        """The same with each pass's `diff`, with the generated `code`, or with nothing elided."""
        return replace(self, diff=diff or self.diff, code=code or self.code, full=full or self.full)

    def __rich__(self) -> RenderableType:
        from graphkit.driver.rendering import render

        return render(self.kernel, diff=self.diff, code=self.code, full=self.full)
