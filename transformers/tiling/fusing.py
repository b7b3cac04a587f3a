"""Turning a group of statements into one `Fused` op."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphkit import Array, Sym, constant, emit, trace_block, unpack
from graphkit.kit import AnyAssign, Axes, Uses, mirror
from graphkit.ops import Fused, Mean, Mul, Sum, SumOfProducts
from graphkit.transformers.schedule.offers import Site
from graphkit.transformers.tiling.groups import TileGroup


def emit_fused(group: TileGroup, site: Site) -> tuple[Sym, ...]:
    """Emit the group that is this site, and return the new values of its results."""
    outer = site.transformer
    given = list(
        dict.fromkeys(
            key
            for sym in group
            for key in zip(sym.op.inputs, group.operand_axes[sym])
            if key[0] not in group.operand_axes and constant(key[0]) is None
        )
    )

    def body(*inputs: Sym) -> list[Sym]:
        new: dict[Any, Sym] = dict(zip(given, inputs))
        for (old, _), sym in new.items():
            sym.name = old.name
        _copy(group, site, new)
        return [new[sym] for sym in site.results]

    block = trace_block(body, *(outer[sym].type for sym, _ in given))
    for sym in block.results:  # Its id, and with it its name, go to the value outside.
        sym.id = sym.time
    values, axes = [outer[sym] for sym, _ in given], tuple(axes for _, axes in given)
    fused = emit(Fused(values, axes, tuple(sorted(group.pinned)), block))
    fused.name, fused.location = "fused", site.statements[-1].location
    results = unpack(fused)
    for old, result in zip(site.results, results):
        result.inherit(old)
    return results


def _copy(group: TileGroup, site: Site, new: dict[Any, Sym]) -> None:
    outer = site.transformer

    def operands(sym: Sym) -> list[Sym]:
        keys: Iterable[tuple[Sym, Axes]] = zip(sym.op.inputs, group.operand_axes[sym])
        found = (new.get(key[0], new.get(key)) for key in keys)
        return [outer[old] if x is None else x for old, x in zip(sym.op.inputs, found)]

    uses = outer.analysis(Uses)
    products = {sym.op.inputs[0] for sym in group if _sums_products(sym, group, uses)}
    for sym in group:
        op = sym.op
        if isinstance(op, Sum | Mean) and op.array in products:
            a, b = operands(op.array)
            a, b = (a, b) if _covers(op.array, 0, group) else (b, a)
            new[sym] = mirror(
                sym, SumOfProducts(a, op.axes, op.keepdims, None, b, isinstance(op, Mean))
            )
        elif sym not in products:
            new[sym] = mirror(sym, op.with_inputs(operands(sym)))


def _sums_products(sym: Sym, group: TileGroup, uses: Uses) -> bool:
    """Whether `sym` sums a product that need not be formed."""
    op: Any = sym.op
    if type(op) not in (Sum, Mean) or op.array not in group.operand_axes:
        return False
    product = op.array
    between = (x for x in group if product.time < x.time < sym.time)
    return (
        isinstance(product.op, Mul)
        and uses.counts[product] == 1
        and sym.dtype in (np.float32, np.float64)
        and all(isinstance(x.type, Array) and x.dtype == sym.dtype for x in product.op.inputs)
        and (_covers(product, 0, group) or _covers(product, 1, group))
        and not any(isinstance(x.op, AnyAssign) for x in between)
    )


def _covers(product: Sym, position: int, group: TileGroup) -> bool:
    same_type = product.op.inputs[position].type is product.type
    return same_type and group.operand_axes[product][position] == group.axes[product]
