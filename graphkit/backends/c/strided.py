"""The views that lowering leaves, as arithmetic on layouts.

Most views turn into the indices of their uses. These are passed on, or to Python, or are of a kind
that indices cannot express.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit import ops
from graphkit.backends.c.expressions import c_type
from graphkit.backends.c.ownership import ArrayPrinter, Layout
from graphkit.ir import ConstraintError, Op, Sym
from graphkit.transformers.native.regions import Pick

VIEWS = (
    *(ops.Subscript, ops.Transpose, ops.Diagonal, ops.BroadcastTo, ops.ShapeCast, ops.Part),
    *(ops.Reshape, ops.Ravel, Pick),
)


def view(code: ArrayPrinter, sym: Sym, op: Op) -> Layout:
    """The layout of one of `VIEWS`. What is reshaped must be dense."""
    found = _layout(code, sym, op)
    static = zip(sym.numeric.shape, found.sizes)
    return found._replace(sizes=tuple(own if n is None else str(n) for n, own in static))


def _layout(code: ArrayPrinter, sym: Sym, op: Op) -> Layout:
    if isinstance(op, Pick):
        return _picked(code, sym, op)
    pointer, sizes, strides, owner = whole = code.arrays[op.inputs[0]]
    match op:
        case ops.Subscript():
            return _subscripted(code, sym, whole, op.index)
        case ops.Transpose(_, axes):
            sizes, strides = (tuple(x[k] for k in axes) for x in (sizes, strides))
            return Layout(pointer, sizes, strides, owner)
        case ops.Diagonal(_, offset):
            rows, columns = f"{sizes[-2]} - {max(-offset, 0)}", f"{sizes[-1]} - {max(offset, 0)}"
            length = _word(code, f"gk_trips(0, {rows} < {columns} ? {rows} : {columns}, 1)")
            start = f"{max(-offset, 0)} * {strides[-2]} + {max(offset, 0)} * {strides[-1]}"
            step = _word(code, f"{strides[-2]} + {strides[-1]}")
            first = _moved(code, sym, pointer, f"({length} ? {start} : 0)")
            return Layout(first, (*sizes[:-2], length), (*strides[:-2], step), owner)
        case ops.BroadcastTo(_, shape):
            return _broadcast(code, whole, [_word(code, code.value(n)) for n in shape])
        case ops.Part(_, part):
            first = _moved(code, sym, f"(f64 *){pointer}", str(int(part == "imag")))
            return Layout(first, sizes, tuple(_word(code, f"2 * {x}") for x in strides), owner)
        case ops.Reshape() | ops.Ravel():
            shape = op.shape if isinstance(op, ops.Reshape) else (-1,)
            return code.dense(pointer, _reshaped(code, sym, sizes, shape), owner)
    for own, size in zip(sizes, sym.numeric.shape):
        if size is not None and own != str(size):
            code.require(f"{own} == {size}", ConstraintError, f"expected {sym.type}")
    return whole


def _word(code: ArrayPrinter, value: str) -> str:
    return value if value.isdigit() else code.declare("size", "i64", value)


def _moved(code: ArrayPrinter, sym: Sym, pointer: str, offset: str) -> str:
    return code.declare(sym.name, f"{c_type(sym.type)} *", f"{pointer} + {offset}")


def _subscripted(code: ArrayPrinter, sym: Sym, whole: Layout, index: Sequence[Any]) -> Layout:
    axes, offsets = iter(zip(whole.sizes, whole.strides)), ["0"]
    kept: list[tuple[str, str]] = []
    for entry in index:
        size, stride = ("1", "0") if entry is None else next(axes)
        if entry is None or (isinstance(entry, slice) and entry == slice(None)):
            kept.append((size, stride))
        elif isinstance(entry, slice):
            start, length, step = _sliced(code, entry, size)
            offsets.append(f"({length} ? {start} : 0) * {stride}")
            kept.append((length, stride if step == "1" else _word(code, f"{step} * {stride}")))
        else:
            offsets.append(f"{code.position('at', entry, size)} * {stride}")
    pointer = _moved(code, sym, whole.pointer, " + ".join(offsets))
    return Layout(pointer, tuple(x for x, _ in kept), tuple(x for _, x in kept), whole.owner)


def _sliced(code: ArrayPrinter, entry: slice, size: str) -> tuple[str, str, str]:
    """The first position, the length and the step."""

    def number(bound: Sym | int) -> str:
        if not isinstance(bound, Sym):
            return str(max(min(bound, 2**62), -(2**62)))
        text = code.value(bound)
        return f"({text} >> 63 ? __INT64_MAX__ : {text})" if bound.dtype == "uint64" else text

    step = "1" if entry.step is None else _word(code, number(entry.step))
    if not step.isdigit():
        code.require(f"{step} != 0", ValueError, "slice step cannot be zero")
    start, stop = (
        f"{step} < 0 ? {backward} : {forward}"
        if bound is None
        else f"gk_slice_bound({number(bound)}, {size}, {step} < 0)"
        for bound, forward, backward in ((entry.start, 0, f"{size} - 1"), (entry.stop, size, -1))
    )
    start = _word(code, start)
    return start, _word(code, f"gk_trips({start}, {stop}, {step})"), step


def _broadcast(code: ArrayPrinter, whole: Layout, sizes: Sequence[str]) -> Layout:
    added = len(sizes) - len(whole.sizes)
    axes = list(zip(whole.sizes, whole.strides, sizes[added:]))
    tests = [f"{x} >= 0" for x in sizes] + [f"({own} == 1 || {own} == {x})" for own, _, x in axes]
    code.require(
        " && ".join(tests) or "1", ValueError, "the array cannot be broadcast to the shape"
    )
    strides = [_word(code, f"{own} == 1 ? 0 : {stride}") for own, stride, _ in axes]
    return whole._replace(sizes=tuple(sizes), strides=(*["0"] * added, *strides))


def _reshaped(code: ArrayPrinter, sym: Sym, old: Sequence[str], shape: Sequence[Any]) -> list[str]:
    if not sym.op.may_fail() and None not in sym.numeric.shape:
        return [*map(str, sym.numeric.shape)]
    sizes = code.name("shape", "")
    code.line(f"i64 {sizes}[] = {{{', '.join([*map(code.value, shape), '0'])}}};")
    fits = f"gk_fit_shape({sizes}, {len(shape)}, {' * '.join(['(i64)1', *old])})"
    code.require(fits, ValueError, "the array cannot be given that shape")
    return [
        _word(code, f"{sizes}[{axis}]" if n is None else str(n))
        for axis, n in enumerate(sym.numeric.shape)
    ]


def _picked(code: ArrayPrinter, sym: Sym, op: Pick) -> Layout:
    def chosen(type: str, options: Sequence[str]) -> str:
        tests = (f"{code.value(op.position)} == {n} ? {x} : " for n, x in enumerate(options[:-1]))
        varies = len(set(options)) > 1
        return code.declare(sym.name, type, "".join(tests) + options[-1]) if varies else options[0]

    pointers, sizes, strides, owners = zip(*(code.arrays[array] for array in op.arrays))
    sizes, strides = (tuple(chosen("i64", x) for x in zip(*part)) for part in (sizes, strides))
    return Layout(
        chosen(f"{c_type(sym.type)} *", pointers), sizes, strides, chosen("void *", owners)
    )
