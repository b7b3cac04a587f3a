"""What matching an op's constraints leaves for run time: equations between dimensions."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphkit.ir.errors import VerificationError
from graphkit.ir.implementations import IMPLEMENTATIONS
from graphkit.ir.symbol import Sym


class Occurrence(NamedTuple):
    """Where a type occurs: in a symbol, down a `path` of tuple positions and parameter names.

    For an input or a result of one of the op's blocks, `block` is that block's position.
    """

    sym: Sym
    path: tuple[int | str, ...] = ()
    block: int | None = None
    is_input: bool = False

    def inside(self, step: int | str) -> Occurrence:
        return self._replace(path=(*self.path, step))

    def stage(self) -> Any:
        value: Any = self.sym
        for step in self.path:
            owner = value
            value = value[step] if isinstance(step, int) else value.type.stage_field(value, step)
            if value is None:
                raise VerificationError(
                    f"the {step} of {owner.type} has a dynamic dimension that cannot be "
                    f"checked; make it static, or define {type(owner.type).__name__}.stage_field"
                )
        return value


@dataclass(frozen=True, eq=False)
class Dimension:
    """One `axis` of the array at `source`, or with no axis, the size that is there itself."""

    size: int | None
    source: Occurrence | None = None
    axis: int | None = None

    @property
    def block(self) -> int | None:
        """The block in which it has to be measured, if any."""
        return None if self.size is not None or self.source is None else self.source.block

    @property
    def is_outer(self) -> bool:
        """Whether it can be known before the op runs."""
        return self.size is not None or (self.source is not None and self.block is None)

    def stage(self) -> Any:
        if self.size is not None or self.source is None:
            return self.size
        value = self.source.stage()
        return value if self.axis is None else IMPLEMENTATIONS[len](value, self.axis)

    def key(self) -> Any:
        if self.size is not None or self.source is None:
            return self.size
        return id(self.source.sym), self.source.path, self.axis

    def __repr__(self) -> str:
        return "?" if self.size is None else str(self.size)


class Equation(NamedTuple):
    """For one of the `alternatives`, the two dimensions of every pair are equal."""

    name: str
    alternatives: tuple[tuple[tuple[Dimension, Dimension] | Equation, ...], ...]

    def dimensions(self) -> list[Dimension]:
        parts = (part for alternative in self.alternatives for part in alternative)
        return [x for p in parts for x in (p.dimensions() if isinstance(p, Equation) else p)]

    def block(self) -> int | None:
        """The block at whose end it is checked, or None for before the op."""
        blocks = {dimension.block for dimension in self.dimensions()} - {None}
        if len(blocks) > 1:
            raise VerificationError(
                f"{self.name} is dynamic in two blocks, which cannot be compared at run time; "
                "tie it to an operand, or make it static"
            )
        return blocks.pop() if blocks else None

    def stage(self) -> Any:
        """Emit the condition."""

        def holds(part: Any) -> Any:
            if isinstance(part, Equation):
                return part.stage()
            return IMPLEMENTATIONS[operator.eq](part[0].stage(), part[1].stage())

        each = (functools.reduce(operator.and_, map(holds, parts)) for parts in self.alternatives)
        return functools.reduce(operator.or_, each)


def is_promised(a: Dimension, b: Dimension) -> bool:
    """Whether the op itself answers for `a == b`: it makes its result and its blocks' inputs."""
    dynamic = [side.source for side in (a, b) if side.size is None]
    if any(source is None for source in dynamic):
        return True
    inputs = [source.block for source in dynamic if source and source.is_input]
    results = [source.block for source in dynamic if source and not source.is_input]
    return bool(inputs) and inputs != results
