"""The report on one kernel."""

from __future__ import annotations

from typing import Any


class Explanation:
    def __init__(self, kernel: Any, *, diff: bool = False, code: bool = False) -> None:
        self.kernel = kernel

    def __rich__(self) -> Any:
        from rich.text import Text

        return Text("\n".join(step.name for step in self.kernel.report.steps))
