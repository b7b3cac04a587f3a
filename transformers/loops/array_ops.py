"""Whole-array ops as nests of loops over elements.

Each op gets a new array and a nest of its own; later passes merge them. A view turns into index
arithmetic at its uses. Indices are checked by `Position`, after which `Get` and `Set` trust them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from graphkit import (
    Array,
    Op,
    Program,
    Scalar,
    Sym,
    Transformer,
    as_sym,
    bool_,
    constant,
    emit,
    ops,
    scalar_type,
)
from graphkit.analyzers.loops.guards import plus, times
from graphkit.kit import (
    UFUNC_OPS,
    ArangeLength,
    CommonSize,
    Select,
    Stretch,
    half_power_is_root,
    leaves,
)
from graphkit.ops import (
    ArrayConst,
    Check,
    Copy,
    Dim,
    IndexValue,
    ShapeCast,
    ZeroOut,
    loop_over_dims,
)
from graphkit.transformers.loops.coverage import can_lower
from graphkit.transformers.loops.forms import ExpandLoopForms
from graphkit.transformers.loops.queries import Scratch
from graphkit.transformers.loops.windows import (
    Addressed,
    Size,
    as_size,
    checked_shape,
    clamped,
    filled,
    is_safe_shape,
    is_static,
    position,
    stored,
)

_Element = Callable[[Sequence[Size]], Any]
_SHORT_ROW = 8


class LowerToLoops(Transformer):
    """Rewrite array ops as `For` nests of scalar loads and stores. Those with no loop form stay.

    With `exact`, sums and products of floats stay too, since loops would change their order.
    Without `keep_order`, new arrays are in C order whatever the order of the operands.

    c = a + b    ->    c = empty(n)
                       for i in range(n):
                           c[i] = a[i] + b[i]
    """

    def __init__(self, *, exact: bool = False, keep_order: bool = True) -> None:
        self.exact, self.keep_order = exact, keep_order

    _RUN_STATE = (*Transformer._RUN_STATE, "_windows")

    def preprocess(self, program: Program) -> Program:
        self._windows: dict[Sym, Addressed] = {}
        expansion = ExpandLoopForms(self.exact)
        program = expansion.run(program)
        self.remarks += expansion.remarks
        self.hits += expansion.hits
        return program

    def transform(self, sym: Sym, op: Op) -> Any:
        if isinstance(op, Dim) and (op.array in self._windows or type(op.array.op) is ops.Empty):
            return self._window(op.array).sizes[op.axis]
        if not can_lower(sym, self.exact):
            return None
        self.hits[type(op).__name__] += 1
        match op:
            case ops.Subscript() | ops.Transpose() | ShapeCast():
                return self._view(sym, op)
            case ops.Load() | ops.Store():
                window = self._window(op.array)
                at = [*map(position, op.indices, window.sizes)]
                if isinstance(op, ops.Load):
                    return window.get(at)
                return window.set(at, stored(op.value, op.array.numeric.element))
            case ops.Assign():
                return self._assign(sym, op.array, op.value)
            case ZeroOut():
                return self._assign(sym, op.array, as_sym(op.array.dtype.type(0)))
            case ops.Elementwise():
                sizes, element = self._broadcast(op.inputs)
                return self._tabulate(sym, sizes, lambda at: _apply(op, element(at)), *op.inputs)
            case Copy(array, order):
                window = self._window(array)
                return self._tabulate(sym, window.sizes, window.get, *[array] * (order == "K"))
            case ops.Gather():
                return self._gather(sym, op)
            case ops.Reduction():
                return self._reduction(sym, op)
            case ops.Scan():
                return self._scan(sym, op)
            case ops.MatMul():
                return self._product(sym, op)
        return self._creation(sym, op)

    def _window(self, array: Sym) -> Addressed:
        return self._windows.get(array) or Addressed.of(array)

    def _view(self, sym: Sym, op: ops.Subscript | ops.Transpose | ShapeCast) -> Sym:
        window = self._window(op.array)
        if isinstance(op, ops.Subscript):
            window = window.subscripted(op.index, sym, clamped)
        elif isinstance(op, ops.Transpose):
            window = window.transposed(op.axes)
        view = self.mirror(sym, op)  # It is dead, unless an op that stays uses it.
        self._windows[view] = window
        return view

    def _new_array(self, dtype: Any, sizes: Sequence[Size], *models: Sym | None) -> Addressed:
        like = None
        for model in models if self.keep_order and len(sizes) > 1 else ():
            if model is not None and model.ndim == len(sizes) and 1 not in model.numeric.shape:
                like = model.op.like if isinstance(model.op, ops.Empty) else model
                break
        return Addressed.of(emit(ops.Empty(tuple(sizes), dtype, like)))

    def _tabulate(
        self, sym: Sym, sizes: Sequence[Size], element: _Element, *models: Sym | None
    ) -> Sym:
        """The value of `sym`, from what each of its elements is."""
        type = sym.numeric
        if isinstance(type, Scalar):
            return ops.cast(element(()), type)
        sizes = [size if static is None else static for size, static in zip(sizes, type.shape)]
        out = self._new_array(type.dtype, sizes, *models)
        _nest(sizes, lambda *at: out.set(at, ops.cast(element(at), type.element)))
        return out.array

    def _broadcast(
        self, values: Sequence[Sym], into: Addressed | None = None
    ) -> tuple[Any, _Element]:
        """The sizes at which the values meet, and a function that gives their elements."""
        windows = {x: self._window(x) for x in values if isinstance(x.type, Array)}
        shapes = [window.sizes for window in (into, *windows.values()) if window is not None]
        sizes = []
        for axis in range(-max(map(len, shapes), default=0), 0):
            meeting = [x[axis] for x in shapes if len(x) >= -axis and not is_static(x[axis], 1)]
            size = into.sizes[axis] if into else meeting[0] if meeting else 1
            for other in meeting:
                if other is not size and not (isinstance(other, int) and is_static(size, other)):
                    size = emit(CommonSize(size, other, "second" if into else "either"))
            sizes.append(size)

        def read(window: Addressed, at: Sequence[Size]) -> Sym:
            def stretched(i: Size, own: Size, size: Size) -> Size:
                if isinstance(own, int) and (own == 1 or isinstance(size, int)):
                    return 0 if own == 1 else i
                return i if own is size else emit(Stretch(i, own, size))

            skipped = len(sizes) - len(window.sizes)
            return window.get([*map(stretched, at[skipped:], window.sizes, sizes[skipped:])])

        def element(at: Sequence[Size]) -> list[Sym]:
            loaded = {x: read(window, at) for x, window in windows.items()}
            return [loaded.get(x, x) for x in values]

        return sizes, element

    def _assign(self, sym: Sym, array: Sym, value: Sym) -> tuple[()]:
        target, element = self._window(array), array.numeric.element
        if isinstance(value.type, Scalar):
            value = stored(value, element)
        elif isinstance(old := sym.op, ops.Assign) and self.program.aliases.may_alias(*old.inputs):
            source = self._window(value)
            value = self._tabulate(value, source.sizes, source.get)
            value.set(Scratch())
        sizes, read = self._broadcast([value], target)
        _nest(sizes, lambda *at: target.set(at, ops.cast(read(at)[0], element)))
        return ()

    def _creation(self, sym: Sym, op: Op) -> Sym:
        element = sym.numeric.element
        if isinstance(op, ops.Arange):
            start, stop, step = op.bounds
            sizes = [*sym.numeric.shape]
            if sizes == [None]:
                sizes = checked_shape([emit(ArangeLength(as_sym(stop - start), step))], op.dtype)
            return self._tabulate(
                sym, sizes, lambda at: emit(IndexValue(plus(times(at[0], step), start), op.dtype))
            )
        if isinstance(op, ArrayConst | ops.FromItems):
            out = self._new_array(sym.dtype, sym.shape)
            items = op.value.flat if isinstance(op, ArrayConst) else leaves(op.items)
            for at, item in zip(np.ndindex(*out.sizes), items):
                out.set(at, stored(as_sym(item), element))
            return out.array
        assert isinstance(op, ops.Empty | ops.Zeros | ops.Full)
        sizes = [*map(as_size, op.shape)]
        if not is_safe_shape(cast(ops.Creation, sym.op).shape):
            sizes = checked_shape(sizes, op.dtype)
        if isinstance(op, ops.Empty):
            return self._new_array(op.dtype, sizes, op.like).array
        value = filled(op.value if isinstance(op, ops.Full) else element.python(0), element)
        return self._tabulate(sym, sizes, lambda at: value, op.like)

    def _gather(self, sym: Sym, op: ops.Gather) -> Sym:
        source, chosen = self._window(op.array), self._window(ops.as_array(op.index[0]))
        rank = len(chosen.sizes)

        def element(at: Sequence[Size]) -> Sym:
            entry = chosen.get(at[:rank])
            if rank and entry.dtype == np.uint64:  # NumPy wraps those in an array, and no others.
                entry = ops.cast(entry, np.int64)
            return source.get([position(entry, source.sizes[0]), *at[rank:]])

        return self._tabulate(sym, chosen.sizes + source.sizes[1:], element)

    def _reduction(self, sym: Sym, op: ops.Reduction) -> Sym:
        source, result = self._window(op.array), sym.numeric.element
        reduced = [source.sizes[axis] for axis in op.axes]
        count = math.prod(reduced[1:], start=reduced[0]) if reduced else 1
        if op.may_fail():
            emit(Check(count > 0, "an empty array has no least or greatest element", ValueError))
        if isinstance(op, ops.ArgMax | ops.ArgMin):
            return self._search(sym, op, source)
        return self._fold(
            sym,
            op.ufunc or np.add,
            source.sizes,
            op.kept_axes,
            lambda at: ops.cast(source.get(at), result),
            (lambda total: total / count) if isinstance(op, ops.Mean) else lambda total: total,
        )

    def _fold(
        self,
        sym: Sym,
        ufunc: np.ufunc,
        sizes: Sequence[Size],
        kept: Sequence[int | None],
        element: _Element,
        finish: Callable[[Sym], Sym] = lambda total: total,
    ) -> Sym:
        """Combine the elements of a space of `sizes`, along the axes that are not `kept`."""
        type = sym.numeric.element
        if ufunc is np.add and type.kind in "fc":  # Wide sums need not be pairwise to be accurate.
            type = scalar_type(np.promote_types(type.dtype, np.float64))
        start = _identity(ufunc, type)
        shape = [1 if axis is None else sizes[axis] for axis in kept]
        reduced = [axis for axis in range(len(sizes)) if axis not in kept]

        def combined(total: Sym, at: Sequence[Size]) -> Sym:
            return _combine(ufunc, total, ops.cast(element(at), type))

        def one_result(outer: Sequence[Size]) -> Sym:
            def step(*values: Sym) -> Sym:
                return combined(values[-1], _merged(kept, outer, reduced, values[:-1]))

            (total,) = _nest([sizes[axis] for axis in reduced], step, [start])
            return finish(total)

        last = len(sizes) - 1
        if (
            not reduced
            or last in reduced
            or (isinstance(sizes[-1], int) and sizes[-1] < _SHORT_ROW)
        ):
            return self._tabulate(sym, shape, one_result)
        totals = self._new_array(type.dtype, shape)  # Whole rows at a time, in memory order.
        totals.array.set(Scratch())

        def accumulate(*at: Sym) -> None:
            cell = [0 if axis is None else at[axis] for axis in kept]
            totals.set(cell, combined(totals.get(cell), at))

        _nest(shape, lambda *at: totals.set(at, start))
        _nest(sizes, accumulate)
        return self._tabulate(sym, shape, lambda at: finish(totals.get(at)))

    def _search(self, sym: Sym, op: ops.Reduction, source: Addressed) -> Sym:
        type, kept, largest = op.array.numeric.element, op.kept_axes, isinstance(op, ops.ArgMax)
        lengths = [source.sizes[axis] for axis in op.axes]
        starts = _identity(np.maximum if largest else np.minimum, type), 0

        def one_result(outer: Sequence[Size]) -> Sym:
            def step(*values: Sym) -> tuple[Sym, Sym]:
                *inner, best, found = values
                value, flat = (
                    source.get(_merged(kept, outer, op.axes, inner)),
                    inner[0] if inner else 0,
                )
                for i, length in zip(inner[1:], lengths[1:]):
                    flat = flat * length + i
                better = value > best if largest else value < best
                if type.kind == "f":  # The first NaN wins.
                    better = better | (emit(ops.IsNan(value)) & ~emit(ops.IsNan(best)))
                return ops.cond(better, lambda: (value, flat), lambda: (best, found))  # type: ignore[return-value]

            return _nest(lengths, step, starts)[1]

        shape = [1 if axis is None else source.sizes[axis] for axis in kept]
        return self._tabulate(sym, shape, one_result)

    def _scan(self, sym: Sym, op: ops.Scan) -> Sym:
        source, type, axis = self._window(op.array), sym.numeric.element, op.axis
        out = self._new_array(type.dtype, source.sizes, op.array)

        def line(*outer: Sym) -> None:
            def step(i: Sym, total: Sym) -> Sym:
                at = (*outer[:axis], i, *outer[axis:])
                total = _combine(op.ufunc, total, ops.cast(source.get(at), type))
                out.set(at, total)
                return total

            start = _identity(op.ufunc, type)
            start = -start if op.ufunc is np.add and type.kind in "fc" else start  # -0.0 + x is x.
            _nest([source.sizes[axis]], step, [start])

        _nest(source.sizes[:axis] + source.sizes[axis + 1 :], line)
        return out.array

    def _product(self, sym: Sym, op: ops.MatMul) -> Sym:
        a, b, type = self._window(op.a), self._window(op.b), sym.numeric.element
        shared, inner = len(a.sizes) - 1, a.sizes[-1]
        if not (isinstance(inner, int) and is_static(b.sizes[0], inner)):
            inner = emit(CommonSize(inner, b.sizes[0], "neither"))
        sizes = (*a.sizes[:-1], inner, *b.sizes[1:])

        def term(at: Sequence[Size]) -> Sym:
            return ops.cast(a.get(at[: shared + 1]), type) * ops.cast(b.get(at[shared:]), type)

        return self._fold(sym, np.add, sizes, [x for x in range(len(sizes)) if x != shared], term)


def _nest(
    sizes: Sequence[Size], body: Callable[..., Any], inits: Sequence[Any] = ()
) -> tuple[Sym, ...]:
    """`loop_over_dims`, with no loop for a size of 1."""
    looped = [size for size in sizes if not is_static(size, 1)]

    def padded(*values: Sym) -> Any:
        remaining = iter(values)
        return body(*[0 if is_static(size, 1) else next(remaining) for size in sizes], *remaining)

    return loop_over_dims(looped, padded, inits)


def _merged(
    kept: Sequence[int | None], outer: Sequence[Size], reduced: Sequence[int], inner: Sequence[Size]
) -> list[Size]:
    """The indices of a reduction's operand, from those of its result and of its reduced axes."""
    at = {axis: i for axis, i in zip((*kept, *reduced), (*outer, *inner)) if axis is not None}
    return [at[axis] for axis in range(len(at))]


def _combine(ufunc: np.ufunc, a: Sym, b: Sym) -> Sym:
    logical: dict[Any, Any] = {np.logical_or: np.bitwise_or, np.logical_and: np.bitwise_and}
    op: Any = UFUNC_OPS[logical.get(ufunc, ufunc)]  # They get booleans, so these are the same.
    return emit(op(a, b))


def _identity(ufunc: np.ufunc, type: Scalar) -> Any:
    if ufunc.identity is not None:
        return type.python(ufunc.identity)
    if type.kind in "iu":
        limits = np.iinfo(type.dtype)
        return type.python(limits.min if ufunc is np.maximum else limits.max)
    low, high = (0, 1) if type.kind == "b" else (-math.inf, math.inf)
    return type.python(low if ufunc is np.maximum else high)


def _apply(op: ops.Elementwise, values: Sequence[Sym]) -> Sym:
    """An elementwise op on one element of each operand."""
    if isinstance(op, ops.Where):
        type = op.infer().element  # type: ignore[union-attr]
        test, a, b = map(ops.cast, values, (bool_, type, type))
        return emit(Select(test, a, b))
    if op.__class__ is ops.Pow or (isinstance(op, ops.ApplyUfunc) and op.ufunc is np.power):
        return _power(op, *values)
    return ops.as_scalar(emit(op.with_inputs(values)))


def _power(op: ops.Elementwise, base: Sym, exponent: Sym) -> Sym:
    """One element of a power of arrays. With scalars, NumPy would take other shortcuts."""
    type = op.infer().element  # type: ignore[union-attr]
    if not half_power_is_root(op):
        return emit(ops.Pow(base, exponent))
    root = emit(ops.Sqrt(ops.cast(base, type)))
    if constant(exponent) == 0.5:
        return root
    return emit(Select(exponent == 0.5, root, emit(ops.Pow(base, exponent))))
