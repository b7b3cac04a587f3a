"""Memory that kernels reuse between calls. Whoever holds a block has it alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphkit.analyzers.memory_plan import ALIGNMENT
from graphkit.ir import DType, NDArray

Placement = tuple[int, DType, tuple[int, ...]]

SCRATCH_BYTES = 20 << 20
"""What the threads of one call may use for their tiles, and what is kept between calls."""


def allocate(size: int) -> NDArray:
    """`size` aligned bytes."""
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


class Arena:
    """The buffers of one kernel, each given by its offset, dtype and shape."""

    def __init__(self, size: int, placements: Sequence[Placement]) -> None:
        self.size, self.placements = size, placements
        self.unused = (None,) * len(placements)
        """Stands in for the buffers in a call that the plan does not fit."""
        self._free: list[tuple[Any, ...]] = []

    def take(self) -> tuple[Any, ...]:
        try:
            return self._free.pop()
        except IndexError:
            memory = allocate(self.size)
            return tuple(
                np.ndarray(shape, dtype, memory, at) for at, dtype, shape in self.placements
            )

    def give(self, buffers: tuple[Any, ...]) -> None:
        if buffers is not self.unused:
            self._free.append(buffers)


class TileMemory:
    """Blocks of bytes for tiles, which all kernels share."""

    def __init__(self) -> None:
        self._free: list[NDArray] = []

    def take(self, size: int) -> NDArray:
        try:
            memory = self._free.pop()
        except IndexError:
            return allocate(size)
        return memory if memory.size >= size else allocate(size)

    def give(self, memory: NDArray) -> None:
        if memory.size + sum(block.size for block in self._free) <= SCRATCH_BYTES:
            self._free.append(memory)


scratch = TileMemory()
