"""The transformer that turns each group of statements into one `Fused` op."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphkit import Array, Sym, Transformer, constant, emit, trace_block, unpack
from graphkit.analyzers.timing import additions, wakes_blas
from graphkit.kit import AnyAssign, Axes, Uses, is_rearrangement, mirror
from graphkit.ops import Assign, Fused, Mean, Mul, Sum, SumOfProducts, Ufunc
from graphkit.transformers.tiling.groups import Grouper, TileGroup

MIN_SIZE = 100_000
MIN_WORK = 2_000_000
"""Below as many additions of eight bytes, cutting and handing out tiles costs what it gains."""
LEAST_COST = 4
"""In additions, what it takes to move an element of a large array to and from memory."""
_BESIDE_BLAS = 4  # Tiles then get no threads, and gain only on arrays that outgrow the cache.


class Fuse(Transformer):
    """Group elementwise ops, reductions and stores, so that their temporaries stay in cache.

    A single op, and a group known to cover fewer than `min_size` elements, is left as it is. So is
    one that takes less than `min_work` additions of eight bytes. With `exact`, sums and products of
    floats are not fused, since tiles would reorder them.

    t = a * b                ->    for each tile:
    total = (t + c).sum()              total += (a[tile] * b[tile] + c[tile]).sum()
    """

    def __init__(self, exact: bool = False, min_size: int = MIN_SIZE, *, min_work: int = 0) -> None:
        self.exact, self.min_size, self.min_work = exact, min_size, min_work

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        if any(owner.op.sealed for owner in self.enclosing):
            return super().transform_statements(symbols)
        symbols = list(symbols)
        items = list(Grouper(self.program.aliases, self.exact).scan(symbols))
        groups: list[TileGroup] = []
        for item in items:
            if isinstance(item, TileGroup) and (not _is_single(item) or _stores(item, groups[-1:])):
                groups.append(item)
        large = [x for x in groups if self._is_large(x)]
        for group in (x for x in groups if x not in large):
            last = [*group.statements][-1]
            self.remark(f"{_summary(group)} would fuse, but are too small to tile", last)
        for item in items if large else symbols:  # Without a kernel, the user's order stands.
            if isinstance(item, Sym):
                super().transform_statements([item])
                continue
            if item in large:
                self._emit(item)
            else:
                super().transform_statements(item.statements)
            super().transform_statements(item.trailers)
        return None

    def _is_large(self, group: TileGroup) -> bool:
        if group.size is None or group.size < self.min_size:
            return group.size is None
        work = [sym for sym in group.statements if not is_rearrangement(sym.op)]
        arrays = [x for sym in work for x in (sym, *sym.op.inputs) if isinstance(x.type, Array)]
        width = max(x.dtype.itemsize for x in arrays) / 8
        least = self.min_work * (_BESIDE_BLAS if self.analysis(wakes_blas) else 1)
        return bool(group.size * width * max(sum(map(additions, work)), LEAST_COST) >= least)

    def _emit(self, group: TileGroup) -> None:
        statements = list(group.statements)
        outputs, views = self.analysis(Uses).leaving(statements, lambda x: is_rearrangement(x.op))
        given = list(
            dict.fromkeys(
                key
                for sym in statements
                for key in zip(sym.op.inputs, group.operand_axes[sym])
                if key[0] not in group.operand_axes and constant(key[0]) is None
            )
        )

        def body(*inputs: Sym) -> list[Sym]:
            new: dict[Any, Sym] = dict(zip(given, inputs))
            for (old, _), sym in new.items():
                sym.name = old.name
            self._copy(group, new)
            return [new[sym] for sym in outputs]

        block = trace_block(body, *(self[sym].type for sym, _ in given))
        for sym in block.results:  # Its id, and with it its name, go to the value outside.
            sym.id = sym.time
        values, axes = [self[sym] for sym, _ in given], tuple(axes for _, axes in given)
        fused = emit(Fused(values, axes, tuple(sorted(group.pinned)), block))
        fused.name, fused.location = "fused", statements[-1].location
        for old, result in zip(outputs, unpack(fused)):
            result.inherit(old)
            self.substitute(old, result)
        super().transform_statements(views)
        self.hits["fused"] += 1
        lines = {sym.location: sym for sym in statements}
        for sym in lines.values():
            self.remark(f"in fused kernel {self.hits['fused']}: {_summary(group)}", sym)

    def _copy(self, group: TileGroup, new: dict[Any, Sym]) -> None:
        def operands(sym: Sym) -> list[Sym]:
            keys: Iterable[tuple[Sym, Axes]] = zip(sym.op.inputs, group.operand_axes[sym])
            found = (new.get(key[0], new.get(key)) for key in keys)
            return [self[old] if x is None else x for old, x in zip(sym.op.inputs, found)]

        products = {
            sym.op.inputs[0]: sym for sym in group.statements if self._sums_products(sym, group)
        }
        for sym in group.statements:
            op = sym.op
            if isinstance(op, Sum | Mean) and op.array in products:
                a, b = operands(op.array)
                a, b = (a, b) if _covers(op.array, 0, group) else (b, a)
                new[sym] = mirror(
                    sym, SumOfProducts(a, op.axes, op.keepdims, None, b, isinstance(op, Mean))
                )
            elif sym not in products:
                new[sym] = mirror(sym, op.with_inputs(operands(sym)))

    def _sums_products(self, sym: Sym, group: TileGroup) -> bool:
        """Whether `sym` sums a product that need not be formed."""
        op: Any = sym.op
        if (
            type(op) not in (Sum, Mean)
            or op.array not in group.operand_axes
            or self.analysis(Uses).counts[op.array] > 1
        ):
            return False
        product = op.array
        between = (x for x in group.statements if product.time < x.time < sym.time)
        return (
            isinstance(product.op, Mul)
            and sym.dtype in (np.float32, np.float64)
            and all(isinstance(x.type, Array) and x.dtype == sym.dtype for x in product.op.inputs)
            and (_covers(product, 0, group) or _covers(product, 1, group))
            and not any(isinstance(x.op, AnyAssign) for x in between)
        )


def _covers(product: Sym, position: int, group: TileGroup) -> bool:
    same_type = product.op.inputs[position].type is product.type
    return same_type and group.operand_axes[product][position] == group.axes[product]


def _count(group: TileGroup) -> int:
    return sum(not is_rearrangement(sym.op) for sym in group.statements)


def _is_single(group: TileGroup) -> bool:
    """Whether it is one op, or one ufunc and the store that will be its `out=`."""
    match [sym for sym in group.statements if not is_rearrangement(sym.op)]:
        case [made, Sym(op=Assign(value=value))]:
            return value is made and isinstance(made.op, Ufunc)
        case work:
            return len(work) <= 1


def _stores(group: TileGroup, makers: list[TileGroup]) -> bool:
    """Whether it stores what one of the `makers` gives, as the second half of a stencil does."""
    stored = [sym.op.value for sym in group.statements if isinstance(sym.op, Assign)]
    return any(value in maker.statements for value in stored for maker in makers)


def _summary(group: TileGroup) -> str:
    shape = " × ".join("?" if size is None else str(size) for size in group.sizes)
    return f"{_count(group)} ops over {shape}"
