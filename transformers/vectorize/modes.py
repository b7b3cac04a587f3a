"""What the planner hands to the emitter."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from graphkit import Sym
from graphkit.analyzers.loops.affine import Affine
from graphkit.analyzers.loops.recurrences import Recurrence
from graphkit.transformers.vectorize.steps import Task


class Mode(enum.Enum):
    """How a loop runs. The *lanes* are the iterations of the vectorized loops around it."""

    AXIS = "one more axis of the lanes"
    SPLIT = "an axis in three runs: before, at and after one iteration"
    BOX = "an axis that covers its range in every lane, with a mask for the rest"
    RAGGED = "the iterations of all the lanes, laid end to end"
    SEARCH = "stretches of an outermost loop, tested at once for the iteration that exits"
    UNROLLED = "a copy of the body for each iteration"
    LOCKSTEP = "a loop whose iterations all the lanes take together"
    MASKED = "in lockstep over its range in every lane, with a mask for the rest"
    WAVEFRONT = "a loop in which each lane is some iterations behind the one before"
    DIVERGENT = "a loop that goes on with the lanes that have not finished"

    @property
    def is_vector(self) -> bool:
        return self in (Mode.AXIS, Mode.SPLIT, Mode.BOX, Mode.RAGGED)


class Cluster(NamedTuple):
    """Steps that must be emitted together, and the carried values that they compute."""

    steps: list[Task]
    recurrences: list[Recurrence]
    reason: str = ""
    """Why they need a serial loop of their own, if they do."""


@dataclass(eq=False)
class Plan:
    loop: Sym
    mode: Mode
    reason: str = ""
    """Why it is not a plain axis."""
    pivot: Affine | None = None
    """The iteration at which it is split."""
    lag: int = 0
    """How many iterations each lane of a wavefront is behind the one before."""
    shifted: bool = False
    """Whether its start differs between lanes, though its length does not."""
    distributes: bool = False
    """Whether some groups may stay serial."""
    groups: list[Cluster] = field(default_factory=list)
    inner: dict[Sym, Plan] = field(default_factory=dict)

    @property
    def iterator(self) -> Sym:
        return self.loop.op.blocks[0].inputs[0]

    @property
    def steps(self) -> list[Task]:
        return [step for group in self.groups for step in group.steps]

    @property
    def is_regular(self) -> bool:
        """Whether all the iterations of the nest run at once, and no others."""
        modes = {plan.mode for plan in self.walk()} - {Mode.AXIS, Mode.SPLIT, Mode.UNROLLED}
        return not modes and not any(group.reason for group in self.groups)

    def walk(self) -> list[Plan]:
        return [self, *(plan for inner in self.inner.values() for plan in inner.walk())]
