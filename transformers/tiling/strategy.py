"""Tiles as a strategy, and the pass that has no other."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from graphkit import Array, Refusal, Sym, Transformer, dim, ops, trace_block
from graphkit.analyzers.loops.guards import times
from graphkit.analyzers.timing import TILED, TILING_START, Time, wakes_blas
from graphkit.kit import is_rearrangement
from graphkit.transformers.schedule.chooser import Schedule
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version
from graphkit.transformers.tiling.fusing import emit_fused
from graphkit.transformers.tiling.groups import Grouper, TileGroup, is_fusable

_BESIDE_BLAS = 4  # Its threads spin long after a product, and ours must wait for the cores.


class Tiles(Strategy):
    """Run array statements a tile at a time, on threads. The arguments are those of `Fuse`."""

    name = "fused"

    def __init__(self, exact: bool = False, min_size: int | None = None) -> None:
        self.exact, self.min_size = exact, min_size

    def joins(self, sym: Sym) -> bool:
        return is_fusable(sym, self.exact)

    def runs(self, statements: Sequence[Sym], outer: Transformer) -> Iterator[Sym | Iterable[Sym]]:
        last = None
        for item in Grouper(outer.program.aliases, self.exact).scan(statements):
            if isinstance(item, Sym):
                yield item
                continue
            if _is_single(item) and not (last and _stores(item, last)):
                yield from item
            else:
                yield (last := item)
            yield from item.trailers

    def propose(self, site: Site) -> Candidate | None:
        if not isinstance(group := site.run, TileGroup):
            return None
        if group.size is not None and group.size < (self.min_size or 0):
            raise Refusal("it is too small")
        time = _time(site) if self.min_size is None else 0
        return Candidate(time, functools.partial(self._emit, group, site), _ties(group))

    def _emit(self, group: TileGroup, site: Site) -> Version:
        text = f"in fused kernel {site.transformer.hits[self.name] + 1}: {_summary(group)}"
        lines = {sym.location: sym for sym in group}
        is_tested = self.min_size and group.size is None
        tests = [_emit_size(group, site.transformer) >= self.min_size] if is_tested else []
        fast = trace_block(lambda: emit_fused(group, site))
        return Version(fast, tests, [(text, sym) for sym in lines.values()])

    def excuse(self, site: Site, refusal: Refusal | None) -> str | None:
        if not isinstance(site.run, TileGroup):
            return None
        return f"{_summary(site.run)} would fuse, but are too small to tile"


def _time(site: Site) -> Time:
    """Narrow elements take less time, so it takes more of them to repay a start."""
    arrays = (x for sym in site.statements for x in (sym, *sym.op.inputs))
    widest = max(x.dtype.itemsize for x in arrays if isinstance(x.type, Array))
    factor = max(8 / widest, 1) * (_BESIDE_BLAS if site.transformer.analysis(wakes_blas) else 1)
    return site.time(TILED._replace(call=TILED.call * factor)) + TILING_START * factor


def _given_axes(group: TileGroup) -> dict[int | None, tuple[Sym, int]]:
    """For each axis of the domain, an axis of an array that the group is given along it."""
    found: dict[int | None, tuple[Sym, int]] = {}
    for array, axes in group.accesses:
        for position, axis in enumerate(axes):
            if axis is not None and array.numeric.shape[position] == group.sizes[axis]:
                found.setdefault(axis, (array, position))
    return found


def _ties(group: TileGroup) -> dict[tuple[Sym, int], tuple[Sym, int]]:
    given = _given_axes(group) if group.size is None else {}
    return {
        (array, position): given[axis]
        for array, axes in (*group.accesses, *group.axes.items())
        for position, axis in enumerate(axes)
        if axis in given
    }


def _emit_size(group: TileGroup, outer: Transformer) -> Any:
    sizes = (dim(outer[array], axis) for array, axis in _given_axes(group).values())
    return functools.reduce(times, sizes, 1)


def _work(group: TileGroup) -> list[Sym]:
    return [sym for sym in group if not is_rearrangement(sym.op)]


def _is_single(group: TileGroup) -> bool:
    """Whether it is one op, or one ufunc and the store that will be its `out=`."""
    match _work(group):
        case [made, Sym(op=ops.Assign(value=value))]:
            return value is made and isinstance(made.op, ops.Ufunc)
        case work:
            return len(work) <= 1


def _stores(group: TileGroup, maker: TileGroup) -> bool:
    """Whether it stores what `maker` gives, as the second half of a stencil does."""
    return any(isinstance(x.op, ops.Assign) and x.op.value in maker.statements for x in group)


def _summary(group: TileGroup) -> str:
    shape = " × ".join("?" if size is None else str(size) for size in group.sizes)
    return f"{len(_work(group))} ops over {shape}"


class Fuse(Schedule):
    """Group elementwise ops, reductions and stores, so that their temporaries stay in cache.

    A single op is left as it is, and so is a group that covers fewer than `min_size` elements.
    If that is None, a group is taken where it is estimated to gain. With `exact`, sums and products
    of floats are not fused, since tiles would reorder them.

    t = a * b                ->    for each tile:
    total = (t + c).sum()              total += (a[tile] * b[tile] + c[tile]).sum()
    """

    def __init__(self, exact: bool = False, min_size: int | None = 100_000) -> None:
        self.exact, self.min_size = exact, min_size
        super().__init__([Tiles(exact, min_size)])
