"""Indexing by arrays of integers, or by one mask, as loops."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphkit import Array, Program, Scalar, Sym, as_sym, emit, i64, index, ops
from graphkit.analyzers.loops.addressing import Cut
from graphkit.analyzers.loops.affine import Affine
from graphkit.kit import UFUNC_OPS, Precondition, overlap
from graphkit.transformers.loops.coverage import can_lower
from graphkit.transformers.loops.tabulating import Elements, Tables, nest, on_elements
from graphkit.transformers.loops.windows import Addressed, Size, clamped, position, stored

_FEW = 127  # Room for all of so many elements is cheaper than room for just those that are chosen.


class _Indexed(NamedTuple):
    """An array once the slices and single integers of an index have been applied."""

    window: Addressed
    choosers: list[Sym]
    picked: list[int]
    """The axes of the window that the `choosers` index."""
    place: int
    """How many of its other axes come before theirs in the result."""

    @property
    def others(self) -> list[Size]:
        return [size for axis, size in enumerate(self.window.sizes) if axis not in self.picked]

    def around(self, own: Sequence[Size], others: Sequence[Size]) -> list[Size]:
        """The sizes or indices of the result."""
        return [*others[: self.place], *own, *others[self.place :]]

    def located(self, picks: Sequence[Size], others: Sequence[Size]) -> list[Size]:
        """The indices of the window."""
        picking, rest = iter(picks), iter(others)
        return [next(picking if k in self.picked else rest) for k in range(len(self.window.spans))]


def _indexed(tables: Tables, sym: Sym, array: Sym, entries: Sequence[Any]) -> _Indexed:
    def width(entry: Any) -> int:
        is_mask = isinstance(entry, Sym) and entry.dtype == bool
        return entry.ndim if is_mask else entry is not None and entry is not ...

    spare = [slice(None)] * (array.ndim - sum(map(width, entries)))
    basic: list[Any] = []
    picked: list[int] = []
    choosers, places = [], {}
    for at, entry in enumerate(entries if any(x is ... for x in entries) else (*entries, ...)):
        kept = sum(x is None or isinstance(x, slice) for x in basic)
        if isinstance(entry, Sym | int):
            places[at] = kept - len(picked)
        if isinstance(entry, Sym) and isinstance(entry.type, Array):
            choosers.append(entry)
            picked += range(kept, kept + width(entry))
            basic += [slice(None)] * width(entry)
        else:
            basic += spare if entry is ... else [entry]
    are_adjacent = max(places) - min(places) < len(places)
    window = tables.window(array).subscripted(basic, sym, clamped)
    return _Indexed(window, choosers, picked, places[min(places)] if are_adjacent else 0)


def _positions(tables: Tables, found: _Indexed) -> tuple[list[Size], Elements]:
    """The sizes of a result, and for its indices those of the window."""
    sizes, entries = tables.broadcast(found.choosers)
    first, last = found.place, found.place + len(sizes)

    def located(at: Sequence[Size]) -> list[Size]:
        picks = []
        for entry, chooser, axis in zip(entries(at[first:last]), found.choosers, found.picked):
            if chooser.ndim and entry.dtype == np.uint64:  # NumPy wraps those, and no others.
                entry = ops.cast(entry, np.int64)
            picks.append(position(entry, found.window.sizes[axis]))
        return found.located(picks, [*at[:first], *at[last:]])

    return found.around(sizes, found.others), located


def _mask_of(tables: Tables, found: _Indexed) -> Addressed | None:
    if found.choosers[0].dtype != bool:
        return None
    mask = tables.window(found.choosers[0])
    for size, axis in zip(mask.sizes, found.picked):
        if size is not (own := found.window.sizes[axis]):
            fits = as_sym((size == own) | (size == 0))
            emit(Precondition(fits, "a boolean index does not match the array", IndexError))
    return mask


def _count(mask: Addressed) -> Sym:
    (count,) = nest(mask.sizes, lambda *at: at[-1] + ops.cast(mask.get(at[:-1]), i64), [np.intp(0)])
    return ops.cast(count, index)


def _each_chosen(found: _Indexed, mask: Addressed, act: Callable[[Any, Any], Any]) -> None:
    """Call `act` with the indices of the result, and of the window, for each chosen element."""

    def step(*values: Sym) -> Sym:
        *at, taken = values

        def row() -> None:
            k = [ops.cast(taken, index)]
            nest(found.others, lambda *rest: act(found.around(k, rest), found.located(at, rest)))

        ops.cond(chosen := mask.get(at), row)
        return taken + ops.cast(chosen, i64)

    nest(mask.sizes, step, [np.intp(0)])


def gather(tables: Tables, sym: Sym, op: ops.Gather) -> Sym:
    found = _indexed(tables, sym, op.array, op.index)
    source, mask = found.window, _mask_of(tables, found)
    if mask is None:
        sizes, located = _positions(tables, found)
        return tables.tabulate(sym, sizes, lambda at: source.get(located(at)))
    if not found.others:
        return _compressed(tables, source, mask)
    out = tables.new(sym.dtype, found.around([_count(mask)], found.others))
    _each_chosen(found, mask, lambda at, place: out.set(at, source.get(place)))
    return out.array


def _compressed(tables: Tables, source: Addressed, mask: Addressed) -> Sym:
    """Each element is stored, and kept only if it is chosen: a branch would be mispredicted."""
    is_few = all(isinstance(n, int) for n in mask.sizes) and math.prod(mask.sizes) <= _FEW
    room = math.prod(mask.sizes) if is_few else _count(mask) + 1
    out = tables.new(source.array.dtype, [room])

    def step(*values: Sym) -> Sym:
        *at, taken = values
        out.set([ops.cast(taken, index)], source.get(at))
        return taken + ops.cast(mask.get(at), i64)

    count = ops.cast(nest(mask.sizes, step, [np.intp(0)])[0], index)
    view: Sym = out.array[:count]
    tables.views[view] = out.subscripted([...], view, lambda *_: Cut(Affine(), Affine.of(count)))
    return view


def scatter(tables: Tables, sym: Sym, op: ops.Scatter | ops.ScatterAt, program: Program) -> None:
    """`program` is the old one, with the old statement `sym`."""
    shared = (program.aliases.may_alias(x, sym.op.inputs[0]) for x in sym.op.inputs[1:])
    safe = [tables.snapshot(x) if is_shared else x for x, is_shared in zip(op.inputs[1:], shared)]
    op = op.with_inputs([op.array, *safe])
    found, value, element = (
        _indexed(tables, sym, op.array, op.index),
        op.value,
        op.array.numeric.element,
    )
    target, mask = found.window, _mask_of(tables, found)
    assert value is not None
    if isinstance(value.type, Scalar) and isinstance(op, ops.Scatter):
        value = stored(value, element)

    def store(place: Sequence[Size], given: Sym) -> None:
        if isinstance(op, ops.ScatterAt):
            given = emit(UFUNC_OPS[op.ufunc](target.get(place), given))  # type: ignore[call-arg]
        target.set(place, ops.cast(given, element))

    if mask is None:
        sizes, located = _positions(tables, found)
        _, read = tables.broadcast([value], sizes)
        nest(sizes, lambda *at: store(located(at), read(at)[0]))
    else:
        count = _count(mask) if value.ndim >= len(found.others) + 1 - found.place else 1
        _, read = tables.broadcast([value], found.around([count], found.others))
        _each_chosen(found, mask, lambda at, place: store(place, read(at)[0]))


def update_masked(tables: Tables, sym: Sym, program: Program, new: Callable[[Sym], Sym]) -> bool:
    """Emit the old statement `a[m] = f(a[m], b[m])` as one loop, if it is of that kind.

    for i in range(n):
        if m[i]: a[i] = f(a[i], b[i])
    """
    match sym.op:
        case ops.Scatter(array, (Sym() as chooser,), value) if chooser.dtype == bool and value.ndim:
            written = program.aliases.roots(array)
        case _:
            return False

    @functools.cache
    def is_in_step(x: Sym) -> bool:
        """Whether an element of `x` comes only from elements at the same place of the mask."""
        if isinstance(x.type, Scalar):
            return True
        if x.ndim != 1 or not program.history.is_current(x, sym.time):
            return False
        if not isinstance(x.op, ops.Gather):
            is_elementwise = isinstance(x.op, ops.Elementwise) and x.scope is sym.scope
            return is_elementwise and can_lower(x) and all(map(is_in_step, x.op.inputs))
        is_safe = x.op.array is array or not overlap(program.aliases.roots(x.op.array), written)
        return is_safe and len(x.op.index) == 1 and x.op.index[0] is chooser

    if chooser.ndim != array.ndim or program.aliases.may_alias(array, chooser):
        return False
    if not is_in_step(value):
        return False
    found = _indexed(tables, sym, new(array), [new(chooser)])
    mask = _mask_of(tables, found)
    assert mask is not None

    def element(x: Sym, at: Sequence[Size], made: dict[Sym, Sym]) -> Sym:
        if x not in made:
            if isinstance(x.op, ops.Gather) and x.ndim:
                made[x] = tables.window(new(x.op.array)).get(at)
            elif isinstance(x.op, ops.Elementwise) and x.ndim:
                operands = [element(y, at, made) for y in x.op.inputs]
                made[x] = ops.cast(on_elements(x.op, operands), x.numeric.element)
            else:
                made[x] = new(x)
        return made[x]

    def store(at: Sequence[Size]) -> None:
        found.window.set(at, ops.cast(element(value, at, {}), array.numeric.element))

    nest(mask.sizes, lambda *at: ops.cond(mask.get(at), lambda: store(at)))
    return True
