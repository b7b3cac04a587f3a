"""Functions that join, split, extend and repeat arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphkit.ir import Sym
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.arguments.static import as_axis
from graphkit.ops.library.declarations import declare
from graphkit.ops.library.forms import moving, positions
from graphkit.ops.library.forms.support import along_one_axis
from graphkit.ops.library.sizes import (
    UNKNOWN,
    Shapes,
    Size,
    Sizes,
    Undecided,
    agreed_shape,
    along,
    are_positions,
    count,
    is_static,
    items,
    larger,
    padded,
    replaced,
    shape,
    size,
    sizes,
    smaller,
    total,
)


def _joined(shapes: Sequence[Sizes], axis: Any) -> Sizes:
    if axis is None:
        return (total(map(count, shapes)),)
    return replaced(agreed_shape(shapes), axis, total(each[axis] for each in shapes))


@declare("concat concatenate", fresh=True, **moving.joining("concatenate"))
def _concatenate(arrays: Any, /, axis: Any = 0) -> Sizes:
    return _joined(items(arrays), axis)


@declare("append", fresh=True, loop_form=moving.append, lane_form=moving.append_lanes)
def _append(a: Any, values: Any, /, axis: Any = None) -> Sizes:
    return _joined([shape(a), shape(values)], axis)


@declare("stack", fresh=True, **moving.joining("stack"))
def _stack(arrays: Any, /, axis: Any = 0) -> Sizes:
    length, *each = shape(arrays)
    axis = as_axis(axis, len(each) + 1)
    return (*each[:axis], length, *each[axis:])


@declare("hstack", fresh=True, **moving.joining("hstack"))
def _hstack(arrays: Any, /) -> Sizes:
    shapes = [padded(each, 1) for each in items(arrays)]
    return _joined(shapes, 0 if len(shapes[0]) == 1 else 1)


@declare("vstack", fresh=True, **moving.joining("vstack"))
def _vstack(arrays: Any, /) -> Sizes:
    return _joined([padded(each, 2) for each in items(arrays)], 0)


@declare("dstack", fresh=True, **moving.joining("dstack"))
def _dstack(arrays: Any, /) -> Sizes:
    return _joined([x if len(x) > 2 else (*padded(x, 2), 1) for x in items(arrays)], 2)


@declare("column_stack", fresh=True, **moving.joining("column_stack"))
def _column_stack(arrays: Any, /) -> Sizes:
    return _joined([x if len(x) > 1 else (*padded(x, 1), 1) for x in items(arrays)], 1)


@declare("block", loop_form=positions.block)
def _block(arrays: Any, /) -> Sizes:
    def assemble(part: Any) -> tuple[Sizes, int]:
        """A part's shape, and how deep its lists are nested."""
        if not isinstance(part, list):
            return shape(part), 0
        shapes, depths = zip(*map(assemble, part))
        depth = depths[0] + 1
        rank = max(depth, *map(len, shapes))
        return _joined([padded(each, rank) for each in shapes], -depth), depth

    return assemble(arrays)[0]


@declare("array_split")
def _array_split(a: Any, sections: Any, /, axis: Any = 0) -> Shapes:
    if isinstance(a, list | tuple) and axis != 0:
        raise Undecided  # NumPy takes the length of a list for that of any axis.
    found = shape(a)
    length = found[axis]
    if isinstance(sections, list | tuple):
        bounds = [0, *(_clamped(size(at), length) for at in sections), length]
        lengths = [larger(stop - start, 0) for start, stop in itertools.pairwise(bounds)]
    else:
        lengths = [(length + sections - 1 - k) // sections for k in range(sections)]
    return [replaced(found, axis, n) for n in lengths]


def _clamped(bound: Size, length: Size) -> Size:
    if not is_static(bound):
        return UNKNOWN
    return larger(length + bound, 0) if bound < 0 else smaller(bound, length)


@declare("split")
def _split(a: Any, sections: Any, /, axis: Any = 0) -> Shapes:
    if isinstance(sections, list | tuple) or isinstance(a, list | tuple):
        return _array_split(a, sections, axis)
    return replaced(shape(a), axis, shape(a)[axis] // operator.index(sections))


@declare("vsplit")
def _vsplit(a: Any, sections: Any, /) -> Shapes:
    return _split(a, sections, 0)


@declare("hsplit")
def _hsplit(a: Any, sections: Any, /) -> Shapes:
    return _split(a, sections, 1 if len(shape(a)) > 1 else 0)


@declare("dsplit")
def _dsplit(a: Any, sections: Any, /) -> Shapes:
    return _split(a, sections, 2)


@declare("unstack")
def _unstack(a: Any, /, axis: Any = 0) -> Sizes:
    return replaced(shape(a), axis)


@declare("pad", fresh=True, loop_form=moving.pad, lane_form=moving.pad_lanes)
def _pad(a: Any, widths: Any, /, mode: Any = None, **values: Any) -> Sizes:
    found, widths = shape(a), map_tree(size, widths)
    pairs = np.zeros((len(found), 2), object)
    for axes, width in widths.items() if isinstance(widths, dict) else [(..., widths)]:
        pairs[axes] = np.array(width, object)
    return tuple(n + before + after for n, (before, after) in zip(found, pairs))


@declare("tile", fresh=True, loop_form=moving.tile, lane_form=moving.tile_lanes)
def _tile(a: Any, reps: Any, /) -> Sizes:
    found, times = shape(a), sizes(reps)
    return tuple(map(operator.mul, padded(found, len(times)), padded(times, len(found))))


@declare(
    "repeat", fresh=True, loop_form=moving.repeat, lane_form=along_one_axis(np.repeat, None, 1)
)
def _repeat(a: Any, repeats: Any, /, axis: Any = None) -> Sizes:
    found, axis = along(a, axis)
    if isinstance(repeats, Sym) and repeats.ndim:
        return replaced(found, axis, UNKNOWN)
    times = sizes(repeats)
    return replaced(found, axis, found[axis] * times[0] if len(times) == 1 else total(times))


@declare("resize")
def _resize(a: Any, new_shape: Any, /) -> Sizes:
    return sizes(new_shape)


@declare("insert", fresh=True, loop_form=positions.insert)
def _insert(a: Any, where: Any, values: Any, /, axis: Any = None) -> Sizes:
    found, axis = along(a, axis)
    given = padded(shape(values), len(found))
    if isinstance(where, slice) or not are_positions(where) or not is_static(*shape(where)):
        added = UNKNOWN
    elif count(shape(where)) == 1:  # All the values go in at one place.
        added = given[axis if shape(where) else 0]
    else:
        (added,) = shape(where)
    return replaced(found, axis, found[axis] + added)


@declare("delete", fresh=True, loop_form=positions.delete)
def _delete(a: Any, where: Any, /, axis: Any = None) -> Sizes:
    found, axis = along(a, axis)
    length = found[axis]
    has_symbols = any(isinstance(x, Sym) for x in leaves(where))
    if isinstance(where, slice):
        if is_static(length) and not has_symbols:
            return replaced(found, axis, length - len(range(length)[where]))
    elif are_positions(where) and not shape(where):
        return replaced(found, axis, length - 1)
    elif are_positions(where) and is_static(length) and not has_symbols:
        return replaced(found, axis, length - len({int(at) % length for at in leaves(where)}))
    return replaced(found, axis, UNKNOWN)
