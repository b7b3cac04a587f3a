"""Whole-array ops as nests of loops over elements.

Each op gets a new array and a nest of its own; later passes merge them. A view turns into index
arithmetic at its uses. Indices are checked by `Position`, after which `Get` and `Set` trust them.
"""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np

from graphkit import (
    Op,
    Program,
    Scalar,
    Sym,
    Transformer,
    as_sym,
    emit,
    ops,
)
from graphkit.analyzers.loops.guards import plus, times
from graphkit.kit import (
    ArangeLength,
    Get,
    Set,
    Uses,
    leaves,
    needed,
)
from graphkit.ops import (
    ArrayConst,
    Copy,
    Dim,
    IndexValue,
    ShapeCast,
    ZeroOut,
)
from graphkit.transformers.loops import advanced_indices, folds
from graphkit.transformers.loops.coverage import can_lower, is_contiguous_part
from graphkit.transformers.loops.loop_forms import ExpandLoopForms
from graphkit.transformers.loops.tabulating import Tables, nest, on_elements
from graphkit.transformers.loops.windows import (
    Addressed,
    Size,
    as_size,
    checked_shape,
    clamped,
    filled,
    is_safe_shape,
    position,
    stored,
)

_SMALL = 256


class LowerToLoops(Transformer):
    """Rewrite array ops as `For` nests of scalar loads and stores. Those with no loop form stay.

    With `exact`, sums and products of floats stay too, since loops would change their order.
    Without `keep_order`, new arrays are in C order whatever the order of the operands. Without
    `expand`, ops that declare a loop form stay.

    c = a + b    ->    c = empty(n)
                       for i in range(n):
                           c[i] = a[i] + b[i]
    """

    def __init__(
        self, *, exact: bool = False, keep_order: bool = True, expand: bool = True
    ) -> None:
        self.exact, self.keep_order, self.expand = exact, keep_order, expand

    _RUN_STATE = (*Transformer._RUN_STATE, "_tables")

    def preprocess(self, program: Program) -> Program:
        self._tables = Tables(self.keep_order)
        if not self.expand:
            return program
        expansion = ExpandLoopForms(self.exact)
        program = expansion.run(program)
        self.remarks += expansion.remarks
        self.hits += expansion.hits
        return program

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        return self.keep(sym) if op.sealed else None

    def transform(self, sym: Sym, op: Op) -> Any:
        tables = self._tables
        if isinstance(op, Dim) and (op.array in tables.views or type(op.array.op) is ops.Empty):
            return tables.window(op.array).sizes[op.axis]
        if type(op) is ops.Reshape or type(op) is ops.Ravel:
            return self._reshape(sym, op)
        if not can_lower(sym, self.exact):
            return None
        self.hits[type(op).__name__] += 1
        match op:
            case ops.Subscript():
                return self._view(
                    sym, op, tables.window(op.array).subscripted(op.index, sym, clamped)
                )
            case ops.Transpose():
                return self._view(sym, op, tables.window(op.array).transposed(op.axes))
            case ops.Diagonal():
                return self._view(sym, op, tables.window(op.array).diagonal(op.offset, sym))
            case ShapeCast():
                return self._view(sym, op, tables.window(op.array))
            case ops.Load() | ops.Store():
                return self._access(op)
            case ops.Assign():
                return self._assign(sym, op.array, op.value)
            case ZeroOut():
                return self._assign(sym, op.array, as_sym(op.array.dtype.type(0)))
            case ops.Elementwise():
                sizes, element = tables.broadcast(op.inputs)
                return tables.tabulate(
                    sym, sizes, lambda at: on_elements(op, element(at)), *op.inputs
                )
            case Copy(array, order):
                window = tables.window(array)
                return tables.tabulate(sym, window.sizes, window.get, *[array] * (order == "K"))
            case ops.Gather():
                return advanced_indices.gather(tables, sym, op)
            case ops.Scatter() | ops.ScatterAt():
                if not advanced_indices.update_masked(tables, sym, self.program, self.__getitem__):
                    advanced_indices.scatter(tables, sym, op, self.program)
                return ()
            case ops.Reduction():
                return folds.reduction(tables, sym, op)
            case ops.Scan():
                return folds.scan(tables, sym, op)
            case ops.MatMul():
                return folds.product(tables, sym, op)
        return self._creation(sym, op)

    def _view(self, sym: Sym, op: Op, window: Addressed) -> Sym:
        view = self.mirror(sym, op)  # It is dead, unless an op that stays uses it.
        self._tables.views[view] = window
        return view

    def _access(self, op: ops.Load | ops.Store) -> Sym:
        window = self._tables.window(op.array)
        if isinstance(op, Get | Set):
            at = [*map(as_size, op.indices)]
        else:
            at = [*map(position, op.indices, window.sizes)]
        if isinstance(op, ops.Load):
            return window.get(at)
        return window.set(at, stored(op.value, op.array.numeric.element))

    def _reshape(self, sym: Sym, op: ops.Reshape | ops.Ravel) -> Sym | None:
        """One that only splits axes is a view. Any other is a copy, where nobody can tell."""
        window, type = self._tables.window(op.array), sym.numeric
        # `ravel` copies even a vector, if that is strided.
        may_be_view = len(op.inputs) == 1 and (
            isinstance(op, ops.Reshape) or self._is_only_read(sym)
        )
        if may_be_view and (split := window.split(type.shape, sym)) is not None:
            return self._view(sym, op, split)
        is_small = (
            all(isinstance(n, int) for n in window.sizes) and math.prod(window.sizes) <= _SMALL
        )
        is_worth_it = is_small or not is_contiguous_part(sym.op.inputs[0].op)
        is_flat = isinstance(op, ops.Ravel) or (op.shape == (-1,))
        is_valid = is_flat or not op.may_fail()
        if not (is_valid and is_worth_it and self._is_only_read(sym)):
            return None
        self.hits["reshaped"] += 1
        flat = self._tables.new(type.dtype, [math.prod(window.sizes)])

        def copy(*at: Size) -> None:
            place: Size = 0
            for i, size in zip(at, window.sizes):
                place = plus(place * size, i)
            flat.set([place], window.get(at))

        nest(window.sizes, copy)
        if is_flat:
            return flat.array
        view = emit(ops.Reshape(flat.array, sym.shape))
        if (split := flat.split(type.shape, sym)) is not None:
            self._tables.views[view] = split
        return view

    def _is_only_read(self, view: Sym) -> bool:
        """Whether its memory stays as it is for as long as it, or any view of it, is in use."""
        uses, program = self.analysis(Uses), self.program
        views = needed([view], lambda x: [y for y in uses[x] if x in set(y.op.effects().aliases)])
        users = [user for x in views for user in uses[x]]
        if any(user.op.blocks for user in users) or not views.isdisjoint(program.results):
            return False
        last = max((x.time for each in views for x in uses.statements(each)), default=view.time)
        return not program.history.written(program.aliases.roots(view), view.time, last + 1)

    def _assign(self, sym: Sym, array: Sym, value: Sym) -> tuple[()]:
        target, element = self._tables.window(array), array.numeric.element
        if isinstance(value.type, Scalar):
            value = stored(value, element)
        elif isinstance(old := sym.op, ops.Assign) and self.program.aliases.may_alias(*old.inputs):
            value = self._tables.snapshot(value)
        sizes, read = self._tables.broadcast([value], target.sizes)
        nest(sizes, lambda *at: target.set(at, ops.cast(read(at)[0], element)))
        return ()

    def _creation(self, sym: Sym, op: Op) -> Sym:
        element = sym.numeric.element
        if isinstance(op, ops.Arange):
            start, stop, step = op.bounds
            sizes = [*sym.numeric.shape]
            if sizes == [None]:
                sizes = checked_shape([emit(ArangeLength(as_sym(stop - start), step))], op.dtype)
            return self._tables.tabulate(
                sym, sizes, lambda at: emit(IndexValue(plus(times(at[0], step), start), op.dtype))
            )
        if isinstance(op, ArrayConst | ops.FromItems):
            out = self._tables.new(sym.dtype, sym.shape)
            items = op.value.flat if isinstance(op, ArrayConst) else leaves(op.items)
            for at, item in zip(np.ndindex(*out.sizes), items):
                out.set(at, stored(as_sym(item), element))
            return out.array
        assert isinstance(op, ops.Empty | ops.Zeros | ops.Full)
        sizes = [*map(as_size, op.shape)]
        if not is_safe_shape(cast(ops.Creation, sym.op).shape):
            sizes = checked_shape(sizes, op.dtype)
        if isinstance(op, ops.Empty):
            return self._tables.new(op.dtype, sizes, op.like).array
        value = filled(op.value if isinstance(op, ops.Full) else element.python(0), element)
        return self._tables.tabulate(sym, sizes, lambda at: value, op.like)
