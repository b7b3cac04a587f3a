"""What a back end is."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from graphkit.analyzers.memory_plan import MemoryPlan
from graphkit.ir import Program
from graphkit.passes import Pass, Pipeline
from graphkit.transformers import ExpandPowers, Lower, Simplify


@dataclass(frozen=True)
class Options:
    exact: bool = False
    """Whether sums and products must keep their order, and powers stay powers."""
    threads: int = 1


@dataclass(frozen=True)
class Executable:
    function: Callable[..., Any]
    """Takes a checked value for each input, and returns what a call of the program returns."""
    source: str = ""
    memory: MemoryPlan | None = None


class Backend(abc.ABC):
    """Subclass it, and pass an instance as `backend=` to `jit` or `compile`."""

    takes_functions: ClassVar[bool] = False
    """Whether `build` can be given calls. If not, they are inlined, and recursion becomes loops."""

    def pipeline(self, options: Options) -> Pipeline:
        """The passes that prepare a program for `build`. These ones suit any target."""
        powers: list[Pass] = [] if options.exact else [ExpandPowers()]
        return Pipeline([Lower(), Simplify(), *powers], name="standard")

    @abc.abstractmethod
    def build(self, program: Program, options: Options) -> Executable:
        """Make the prepared program runnable."""
