"""Running a fused kernel one tile at a time, on several threads.

Tiles follow the operands' memory order. They are handed out in a fixed number of chunks, whose
partial reductions are combined in order, so the answer does not depend on which thread ran what.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphkit.backends.numpy.arena import scratch
from graphkit.backends.pool import run_parallel
from graphkit.ir import DType, NDArray
from graphkit.ops.fused import Axes

_WHOLE = slice(None)
_CHUNKS = 64
_PARTIAL_ELEMENTS = 1 << 19
_SHORTEST_UNBUFFERED_ROW = 256

Tile = tuple[slice, ...]
Kernel = Callable[..., tuple[Any, ...]]


class Settings(NamedTuple):
    tile_size: int
    min_size: int
    """Smaller domains run whole."""
    min_parallel_size: int
    threads: int

    @classmethod
    def choose(cls, tile_size: int | None, min_parallel_size: int, threads: int) -> Settings:
        if tile_size is not None:
            return cls(tile_size, tile_size + 1, min_parallel_size, threads)
        # Each ufunc call contends for the GIL, so threads want fewer and larger ones.
        return cls(32_768 if threads == 1 else 65_536, 100_000, min_parallel_size, threads)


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
    """In bytes for each element of a tile."""
    dtype: DType
    axes: Axes


@dataclass(frozen=True)
class Tiling:
    """How to cut one kernel, which is called as `kernel(*operands, True, *outputs, *temporaries)`.

    Called with the operands alone, it computes the whole result in the plain way.
    """

    rank: int
    operands: tuple[Axes, ...]
    pinned: tuple[int, ...]
    outputs: tuple[Output, ...]
    temporaries: tuple[Temporary, ...]
    bytes_per_element: int
    statements: int
    settings: Settings

    def of(self, kernel: Kernel) -> Kernel:
        return functools.partial(self._run, kernel)

    def _run(
        self, kernel: Kernel, *values: Any, out: Sequence[NDArray | None] = ()
    ) -> tuple[Any, ...]:
        sizes = self._sizes(values)
        if sizes is None or math.prod(sizes) < self.settings.min_size:
            return kernel(*values)
        orders = [
            _order(x.axes, [(values[k], self.operands[k]) for k in x.sources]) for x in self.outputs
        ]
        if any(order is None and x.combine is None for order, x in zip(orders, self.outputs)):
            return kernel(*values)
        results = [
            _empty(output, sizes, order) if given is None else given
            for output, order, given in itertools.zip_longest(self.outputs, orders, out)
        ]
        _Run(self, kernel, values, sizes, results).run()
        return tuple([result if result.ndim else result[()] for result in results])

    def _sizes(self, values: Sequence[Any]) -> list[int] | None:
        """The size of each domain axis, or None if the operands differ, as broadcasting allows."""
        found: dict[int, int] = {}
        for value, axes in zip(values, self.operands):
            for axis, size in zip(axes, value.shape) if axes else ():
                if axis is not None and found.setdefault(axis, size) != size:
                    return None
        return [found.get(axis, 1) for axis in range(self.rank)]


def _order(axes: Sequence[int | None], arrays: Sequence[tuple[Any, Axes]]) -> list[int] | None:
    """The domain axes among `axes`, outermost first, as NumPy would lay them out for `arrays`."""
    wanted = [axis for axis in axes if axis is not None]
    if len(wanted) < 2:
        return wanted
    natural = True
    for array, own in arrays:
        strides = {
            axis: abs(stride)
            for axis, stride, size in zip(own, array.strides, array.shape)
            if axis in wanted and stride and size > 1
        } if own else {}  # fmt: skip
        if len(strides) == len(wanted):
            return sorted(wanted, key=lambda axis: -strides[axis])
        steps = [strides[axis] for axis in wanted if axis in strides]
        natural &= steps == sorted(steps, reverse=True)
    return wanted if natural else None


def _arranged(axes: Axes, sizes: Sequence[int], order: Sequence[int], itemsize: int) -> Any:
    """The shape and strides of a contiguous array with these axes in this memory order."""
    strides, step = {}, itemsize
    for axis in reversed(order):
        if axis in axes:
            strides[axis], step = step, step * sizes[axis]
    shape = [1 if axis is None else sizes[axis] for axis in axes]
    return shape, [itemsize if axis is None else strides[axis] for axis in axes]


def _empty(output: Output, sizes: Sequence[int], order: Sequence[int] | None) -> NDArray:
    natural = [axis for axis in output.axes if axis is not None]
    shape, strides = _arranged(output.axes, sizes, order or natural, output.dtype.itemsize)
    plain = order is None or order == natural
    return np.ndarray(shape, output.dtype, strides=None if plain else strides)


class _Run:
    def __init__(
        self,
        tiling: Tiling,
        kernel: Kernel,
        values: Sequence[Any],
        sizes: list[int],
        results: list[NDArray],
    ) -> None:
        self.tiling, self.kernel, self.sizes, self.results = tiling, kernel, sizes, results
        domain = range(tiling.rank)
        wide = [axis for axis in domain if sizes[axis] > 1]
        order = _order(wide, list(zip(values, tiling.operands))) or wide
        self.order = [axis for axis in domain if sizes[axis] == 1] + order
        cuts, self.tile_elements = self._cut()
        self.tiles = [
            tuple(tile[self.order.index(axis)] for axis in domain)
            for tile in itertools.product(*(cuts[axis] for axis in self.order))
        ]
        # Each argument of the kernel, with the domain axes along which it is cut, if it is.
        self.arguments: list[tuple[Any, Axes | None]] = [
            (
                value,
                axes if any(axis is not None and len(cuts[axis]) > 1 for axis in axes) else None,
            )
            for value, axes in zip(values, tiling.operands)
        ]
        self.arguments.append((True, None))
        self.arguments += [
            (result, output.axes)
            for result, output in zip(results, tiling.outputs)
            if output.combine is None
        ]
        self.partial = [k for k, output in enumerate(tiling.outputs) if output.combine is not None]
        room = _PARTIAL_ELEMENTS // max(sum(results[k].size for k in self.partial), 1)
        count = min(len(self.tiles), _CHUNKS, max(room, tiling.settings.threads))
        self.chunks: list[dict[Any, Any]] = [{} for _ in range(count)]
        self.waiting = list(range(count))[::-1]

    def _cut(self) -> tuple[dict[int, list[slice]], int]:
        """Take inner axes whole while they fit, cut the next one, and step along the outer ones."""
        sizes, pinned = self.sizes, self.tiling.pinned
        elements = math.prod(sizes[axis] for axis in pinned)
        cuts = {axis: [slice(0, sizes[axis])] for axis in pinned}
        for axis in reversed(self.order):
            if axis not in pinned:
                size = sizes[axis]
                pieces = -(-size // max(self.tiling.settings.tile_size // elements, 1))
                step = -(-size // pieces)
                cuts[axis] = [slice(at, min(at + step, size)) for at in range(0, size, step)]
                elements *= step
        return cuts, -(-elements // 64) * 64

    def run(self) -> None:
        tiling = self.tiling
        work = math.prod(self.sizes) * tiling.statements
        parallel = work >= tiling.settings.min_parallel_size
        run_parallel(self._work, min(tiling.settings.threads, len(self.chunks)) if parallel else 1)
        written: set[Any] = set()
        for chunk in self.chunks:
            for key, (region, value) in chunk.items():
                result, combine = self.results[key[0]], tiling.outputs[key[0]].combine
                result[region] = combine(result[region], value) if key in written else value
                written.add(key)
        for result, output in zip(self.results, tiling.outputs):
            if output.averaged:
                count = np.intp(math.prod(self.sizes[axis] for axis in output.averaged))
                np.divide(result, count, out=result, casting="unsafe")

    def _work(self, _: int) -> None:
        memory = scratch.take(self.tile_elements * self.tiling.bytes_per_element)
        temporaries: dict[tuple[int, ...], list[NDArray]] = {}
        row = self.sizes[self.order[-1]]
        try:
            with np.errstate():  # It restores the buffer size.
                if _SHORTEST_UNBUFFERED_ROW <= row < np.getbufsize():
                    np.setbufsize(
                        row // 16 * 16
                    )  # Or NumPy copies broadcast rows to lengthen them.
                while self.waiting:
                    self._chunk(memory, temporaries)
        except BaseException:
            self.waiting.clear()
            raise
        scratch.give(memory)

    def _chunk(self, memory: NDArray, temporaries: dict[tuple[int, ...], list[NDArray]]) -> None:
        try:
            number = self.waiting.pop()
        except IndexError:  # Another thread has just taken the last one.
            return
        tiling, partials = self.tiling, self.chunks[number]
        first, last = (len(self.tiles) * n // len(self.chunks) for n in (number, number + 1))
        for tile in self.tiles[first:last]:
            extents = tuple([cut.stop - cut.start for cut in tile])
            if extents not in temporaries:
                temporaries[extents] = [self._place(x, memory, extents) for x in tiling.temporaries]
            arguments = [
                value if axes is None else value[_region(tile, axes)]
                for value, axes in self.arguments
            ]
            values = self.kernel(*arguments, *temporaries[extents])
            for k in self.partial:
                output = tiling.outputs[k]
                region = _region(tile, output.axes)
                key = (k, *[cut.start for cut in region])
                known = partials.get(key)
                value = values[k] if known is None else output.combine(known[1], values[k])  # type: ignore[misc]
                partials[key] = region, value

    def _place(self, temporary: Temporary, memory: NDArray, extents: Sequence[int]) -> NDArray:
        shape, strides = _arranged(temporary.axes, extents, self.order, temporary.dtype.itemsize)
        return np.ndarray(
            shape, temporary.dtype, memory, temporary.offset * self.tile_elements, strides
        )


def _region(tile: Tile, axes: Axes) -> Tile:
    return tuple([_WHOLE if axis is None else tile[axis] for axis in axes])
