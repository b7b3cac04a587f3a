"""How the arrays of one fused kernel are cut into tiles, given their shapes and strides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from graphkit.ir import NDArray
from graphkit.ops.fused import Axes

Box = tuple[slice, ...]
Geometry = tuple[tuple[int, ...], tuple[int, ...]]
"""An array's shape and strides."""

_WHOLE = slice(None)


def domain_sizes(rank: int, arrays: Sequence[tuple[Geometry, Axes]]) -> list[int] | None:
    """The size of each domain axis, or None if the arrays differ, as broadcasting allows."""
    found: dict[int, int] = {}
    for (shape, _), axes in arrays:
        for axis, size in zip(axes, shape):
            if axis is not None and found.setdefault(axis, size) != size:
                return None
    return [found.get(axis, 1) for axis in range(rank)]


def memory_order(axes: Axes, arrays: Sequence[tuple[Geometry, Axes]]) -> list[int] | None:
    """The domain axes among `axes`, outermost first, as NumPy lays out a result of `arrays`.

    It is None where no one array decides, and they are not all in C order.
    """
    wanted = [axis for axis in axes if axis is not None]
    natural, orders = True, []
    for (shape, strides), own in arrays if len(wanted) > 1 else ():
        steps = {
            axis: abs(stride)
            for axis, stride, size in zip(own, strides, shape)
            if axis in wanted and stride and size > 1
        }
        if len(steps) == len(wanted):
            orders.append(sorted(wanted, key=lambda axis: -steps[axis]))
        present = [steps[axis] for axis in wanted if axis in steps]
        natural &= present == sorted(present, reverse=True)
    if orders:  # Where arrays disagree, C order wins.
        return wanted if wanted in orders else orders[0]
    return wanted if natural else None


def contiguous(axes: Axes, sizes: Sequence[int], order: Sequence[int], itemsize: int) -> Geometry:
    """An array with these axes and no gaps, in this memory order."""
    strides, step = {}, itemsize
    for axis in reversed(order):
        if axis in axes:
            strides[axis], step = step, step * sizes[axis]
    shape = tuple(1 if axis is None else sizes[axis] for axis in axes)
    return shape, tuple(itemsize if axis is None else strides[axis] for axis in axes)


def is_laid_out(array: NDArray, strides: tuple[int, ...]) -> bool:
    """Whether `array` has these strides, along the axes where they matter."""
    return all(size == 1 or a == b for size, a, b in zip(array.shape, array.strides, strides))


def tile_extents(sizes: Sequence[int], order: Sequence[int], pinned: Axes, limit: int) -> list[int]:
    """Take inner axes whole while they fit, cut the next one, and step along the outer ones."""
    elements = math.prod(size for axis, size in enumerate(sizes) if axis in pinned)
    extents = list(sizes)
    for axis in reversed(order):
        if axis not in pinned:
            pieces = -(-sizes[axis] // max(limit // elements, 1))
            extents[axis] = -(-sizes[axis] // pieces)
            elements *= extents[axis]
    return extents


def in_pairs(
    sizes: Sequence[int], order: Sequence[int], pinned: Axes, extents: Sequence[int]
) -> list[int]:
    """Cut the outermost axis that allows it once more, if the number of tiles is odd."""
    pieces = [-(-size // extent) for size, extent in zip(sizes, extents)]
    axis = next((axis for axis in order if axis not in pinned and extents[axis] > 1), None)
    paired = list(extents)
    if axis is not None and math.prod(pieces) % 2:
        paired[axis] = -(-sizes[axis] // (pieces[axis] + 1))
    return paired


class Tile(NamedTuple):
    extents: tuple[int, ...]
    regions: list[Box | None]
    """The part of each array, or None for all of it."""
    past: tuple[int, ...]
    """The axes along which other tiles come before it."""


def cut(
    sizes: Sequence[int], steps: Sequence[int], walk: Sequence[int], arrays: Sequence[Axes]
) -> list[Tile]:
    """Tiles with extents of at most `steps`, along the axes in `walk`, outermost first."""
    cuts = [
        [slice(at, min(at + step, size)) for at in range(0, size, step)]
        for size, step in zip(sizes, steps)
    ]
    is_cut = {axes: any(x is not None and len(cuts[x]) > 1 for x in axes) for axes in arrays}
    tiles = []
    for chosen in itertools.product(*(cuts[axis] for axis in walk)):
        along: dict[int | None, slice] = {None: _WHOLE, **dict(zip(walk, chosen))}
        regions = {x: tuple([along[axis] for axis in x]) for x in is_cut if is_cut[x]}
        extents = tuple([along[axis].stop - along[axis].start for axis in range(len(sizes))])
        past = tuple([axis for axis in walk if along[axis].start])
        tiles.append(Tile(extents, [regions.get(axes) for axes in arrays], past))
    return tiles
