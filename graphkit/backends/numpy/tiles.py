"""Running a fused kernel one tile at a time, on several threads.

Tiles follow the operands' memory order. They are handed out in a fixed number of chunks, whose
partial reductions are combined in order, so the answer does not depend on which thread ran what.
The chunk that starts a region of a reduction adds it up in the result itself, and tiles that share
a region come one after another. So a chunk holds little of its own, however large the result is.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphkit.analyzers.memory_plan import ALIGNMENT
from graphkit.backends.numpy.arena import SCRATCH_BYTES, scratch
from graphkit.backends.numpy.layout import (
    Geometry,
    Tile,
    contiguous,
    cut,
    domain_sizes,
    in_pairs,
    is_laid_out,
    memory_order,
    tile_extents,
)
from graphkit.backends.pool import run_parallel
from graphkit.ir import DType, NDArray
from graphkit.ops.fused import Axes

_TILE_SIZE = 131_072  # Smaller tiles fit a nearer cache, but their calls contend for the GIL.
_MIN_SIZE = 100_000
_THREAD_BYTES = 1 << 22
_UNPLANNED_BYTES = _TILE_SIZE * 8  # What NumPy allocates for an op that takes no `out`.
_CHUNKS = 64
_PARTIAL_ELEMENTS = 1 << 19
_MOST_PARTIAL_BYTES = 1 << 23
_SHORTEST_UNBUFFERED_ROW = 256

Kernel = Callable[..., tuple[Any, ...]]


class Tuning(NamedTuple):
    """Sizes count elements of eight bytes, unless `fixed`. Smaller elements get larger tiles."""

    tile_size: int
    min_size: int
    """Smaller domains run whole."""
    min_parallel_size: int
    threads: int
    fixed: bool = False

    @classmethod
    def choose(cls, tile_size: int | None, min_parallel_size: int, threads: int) -> Tuning:
        if tile_size is not None:
            return cls(tile_size, tile_size + 1, min_parallel_size, threads, fixed=True)
        return cls(_TILE_SIZE, _MIN_SIZE, min_parallel_size, threads)

    def scaled(self, itemsize: int) -> Tuning:
        factor = 1 if self.fixed else max(8 // itemsize, 1)
        return self._replace(
            tile_size=self.tile_size * factor, min_parallel_size=self.min_parallel_size * factor
        )


class Output(NamedTuple):
    dtype: DType
    axes: Axes
    sources: tuple[int, ...]
    """The operands that it is computed from, which decide its memory order."""
    combine: np.ufunc | None = None
    """For a reduction that tiles cut across."""
    averaged: tuple[int, ...] = ()
    """The domain axes by whose sizes a mean is divided at the end."""


class Temporary(NamedTuple):
    offset: int
    """In bytes for each element of a tile. Those at one offset share their memory."""
    dtype: DType
    axes: Axes


@dataclass(frozen=True, eq=False)
class Tiling:
    """How to run one kernel, which is called as `kernel(*operands, True, *outputs, *temporaries)`.

    Called with the operands alone, it computes the whole result in the plain way.
    """

    rank: int
    operands: tuple[Axes, ...]
    pinned: tuple[int, ...]
    outputs: tuple[Output, ...]
    temporaries: tuple[Temporary, ...]
    bytes_per_element: int
    cost: int
    """For each element, in additions."""
    settings: Tuning

    def of(self, kernel: Kernel) -> Kernel:
        plan_for = functools.lru_cache(4)(functools.partial(_Cuts.make, self))

        def run(*values: Any, out: Sequence[NDArray | None] = ()) -> tuple[Any, ...]:
            pairs = zip(values, self.operands)
            plan = plan_for(*[(x.shape, x.strides) if axes else ((), ()) for x, axes in pairs])
            return kernel(*values) if plan is None else _Run(plan, kernel, values, out).finish()

        return run


class _Cuts:
    """All that follows from the shapes and strides of the operands."""

    @classmethod
    def make(cls, tiling: Tiling, *geometry: Geometry) -> _Cuts | None:
        arrays = list(zip(geometry, tiling.operands))
        sizes = domain_sizes(tiling.rank, arrays)
        if sizes is None or math.prod(sizes) < tiling.settings.min_size:
            return None
        results = []
        for output in tiling.outputs:
            order = memory_order(output.axes, [arrays[k] for k in output.sources])
            if order is None and output.combine is None:
                return None
            natural = [axis for axis in output.axes if axis is not None]
            results.append(contiguous(output.axes, sizes, order or natural, output.dtype.itemsize))
        wide = tuple(axis for axis, size in enumerate(sizes) if size > 1)
        order = [axis for axis in range(tiling.rank) if axis not in wide]
        return cls(tiling, sizes, [*order, *(memory_order(wide, arrays) or wide)], results)

    def __init__(
        self, tiling: Tiling, sizes: list[int], order: list[int], results: list[Geometry]
    ) -> None:
        self.tiling, self.sizes, self.order, self.results = tiling, sizes, order, results
        settings, outputs = tiling.settings, tiling.outputs
        self.direct = [k for k, output in enumerate(outputs) if output.combine is None]
        self.partial = [k for k, output in enumerate(outputs) if output.combine is not None]
        arrays = [*tiling.operands, (), *(outputs[k].axes for k in self.direct + self.partial)]
        self.extents = self._extents()
        self.walk = sorted(order, key=self._reduced_along)
        tiles = cut(sizes, self.extents, self.walk, arrays)
        count = min(len(tiles), _CHUNKS, self._most_chunks())
        bounds = [len(tiles) * number // count for number in range(count + 1)]
        self.chunks = [tiles[first:last] for first, last in itertools.pairwise(bounds)]
        self.offsets, self.scratch_bytes = self._place_temporaries()
        room = max(SCRATCH_BYTES // (self.scratch_bytes + _UNPLANNED_BYTES), 1)
        parallel = math.prod(sizes) * tiling.cost >= settings.min_parallel_size
        self.threads = min(settings.threads, count, room) if parallel else 1

    def _extents(self) -> list[int]:
        settings, domain = self.tiling.settings, (self.sizes, self.order, self.tiling.pinned)
        if settings.fixed:
            return tile_extents(*domain, settings.tile_size)
        most = _THREAD_BYTES // max(self.tiling.bytes_per_element, 1)
        return in_pairs(*domain, tile_extents(*domain, min(settings.tile_size, most)))

    def _reduced_along(self, axis: int) -> int:
        """The number of elements in the results that are reduced along this axis."""
        crossing = [k for k in self.partial if axis not in self.tiling.outputs[k].axes]
        return sum(math.prod(self.results[k][0]) for k in crossing)

    def _most_chunks(self) -> int:
        """As many as leave their partial results small, or failing that one for each thread."""
        elements = size = 0
        for k in self.partial:
            output = self.tiling.outputs[k]
            held, revisited = 1, False
            for axis in self.walk:
                if axis in output.axes:
                    held *= self.sizes[axis] if revisited else self.extents[axis]
                else:
                    revisited |= self.extents[axis] < self.sizes[axis]
            if revisited:
                elements, size = elements + held, size + held * output.dtype.itemsize
        wanted = max(_PARTIAL_ELEMENTS // max(elements, 1), self.tiling.settings.threads)
        return min(wanted, 1 + _MOST_PARTIAL_BYTES // max(size, 1))

    def _place_temporaries(self) -> tuple[dict[int, int], int]:
        """Where each offset falls in a thread's scratch, and the size of that."""
        needed: dict[int, int] = {}
        for offset, dtype, axes in self.tiling.temporaries:
            size = dtype.itemsize * math.prod(self.extents[x] for x in axes if x is not None)
            needed[offset] = max(needed.get(offset, 0), -(-size // ALIGNMENT) * ALIGNMENT)
        starts = list(itertools.accumulate(needed.values(), initial=0))
        return dict(zip(needed, starts)), starts[-1]

    def temporaries(self, memory: NDArray, extents: Sequence[int]) -> list[NDArray]:
        placed = []
        for offset, dtype, axes in self.tiling.temporaries:
            shape, strides = contiguous(axes, extents, self.order, dtype.itemsize)
            placed.append(np.ndarray(shape, dtype, memory, self.offsets[offset], strides))
        return placed


class _Run:
    def __init__(
        self, plan: _Cuts, kernel: Kernel, values: Sequence[Any], out: Sequence[NDArray | None]
    ) -> None:
        self.plan, self.kernel, self.outputs = plan, kernel, plan.tiling.outputs
        self.results = [
            given
            if given is not None and is_laid_out(given, strides)
            else np.ndarray(shape, output.dtype, strides=strides)
            for output, (shape, strides), given in itertools.zip_longest(
                self.outputs, plan.results, out
            )
        ]
        self.arguments: list[Any] = [*values, True, *(self.results[k] for k in plan.direct)]
        self.partials: list[dict[Any, Any]] = [{} for _ in plan.chunks]
        self.waiting = list(range(len(plan.chunks)))[::-1]

    def finish(self) -> tuple[Any, ...]:
        run_parallel(self._work, self.plan.threads)
        for partials in self.partials:
            for (k, *_), (region, value, in_result) in partials.items():
                if not in_result:
                    self._add(k, self.results[k][region], value)
        for result, output in zip(self.results, self.outputs):
            if output.averaged:
                count = np.intp(math.prod(self.plan.sizes[axis] for axis in output.averaged))
                np.divide(result, count, out=result, casting="unsafe")
        return tuple([result if result.ndim else result[()] for result in self.results])

    def _add(self, k: int, total: NDArray, value: Any) -> None:
        combine: Any = self.outputs[k].combine
        combine(total, value, out=total)

    def _work(self, _: int) -> None:
        plan = self.plan
        memory = scratch.take(plan.scratch_bytes)
        temporaries = functools.cache(functools.partial(plan.temporaries, memory))
        row = plan.sizes[plan.order[-1]]
        try:
            with np.errstate():  # It restores the buffer size.
                if _SHORTEST_UNBUFFERED_ROW <= row < np.getbufsize():
                    np.setbufsize(row // 16 * 16)  # Or NumPy copies broadcast rows end to end.
                while (number := self._next_chunk()) is not None:
                    for tile in plan.chunks[number]:
                        self._run_tile(tile, temporaries(tile.extents), self.partials[number])
        except BaseException:
            self.waiting.clear()
            raise
        scratch.give(memory)

    def _next_chunk(self) -> int | None:
        try:
            return self.waiting.pop()
        except IndexError:
            return None

    def _run_tile(self, tile: Tile, temporaries: list[NDArray], partials: dict[Any, Any]) -> None:
        parts = [x if part is None else x[part] for x, part in zip(self.arguments, tile.regions)]
        values = self.kernel(*parts, *temporaries)
        for k, region in zip(self.plan.partial, tile.regions[len(parts) :]):
            key = (k, *[part.start for part in region or ()])
            if key in partials:
                self._add(k, partials[key][1], values[k])
            elif all(axis in self.outputs[k].axes for axis in tile.past):
                total = self.results[k][region or ...]
                total[...] = values[k]
                partials[key] = region, total, True
            else:
                partials[key] = region or ..., np.asarray(values[k]), False
