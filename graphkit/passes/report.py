"""What the passes of a pipeline did."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphkit.ir import Program
from graphkit.passes.base import Pass, Remark


@dataclass(frozen=True)
class Step:
    """One run of one pass. `result` is what an analyzer returned."""

    source: Pass
    seconds: float
    before: Program
    after: Program
    result: Any
    remarks: tuple[Remark, ...]
    hits: dict[str, int]

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Report:
    original: Program
    steps: tuple[Step, ...]

    @property
    def program(self) -> Program:
        """The program after the last pass."""
        return self.steps[-1].after if self.steps else self.original

    @property
    def remarks(self) -> list[Remark]:
        return [remark for step in self.steps for remark in step.remarks]
