"""Which arrays of a region NumPy would lay out in C order, as native code lays out all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from graphkit import Array, Op, Program, Sym, ops
from graphkit.ops import Copy, Project


def permuted_arrays(region: Program, is_called_back: Callable[[Sym], object]) -> set[Sym]:
    """The arrays that may have another order, even if all the region's inputs are row-major."""
    found = {sym for sym, _ in region.walk() if _has_order(sym) and _is_turned(sym, is_called_back)}
    known = 0
    while len(found) > known:  # An order can pass around a loop to the statements before it.
        known = len(found)
        for sym, op in region.walk():
            found.update(filter(_has_order, _permuted_by(sym, op, found)))
    return found


def _is_turned(sym: Sym, is_called_back: Callable[[Sym], object]) -> bool:
    op = sym.op
    if isinstance(op, Project) and not op.source.op.blocks:
        return bool(is_called_back(op.source))
    if isinstance(op, ops.Gather):  # The axes that it chooses along come first in memory.
        return not isinstance(op.index[0], Sym) or not op.index[0].ndim
    return isinstance(op, ops.Transpose) or (
        isinstance(op, ops.Invocation) and bool(is_called_back(sym))
    )


def copies_an_order(region: Program) -> bool:
    """Whether it makes an array in the order of one other, where even a stride of 0 has a say."""
    return any(isinstance(op, Copy | ops.Cast | ops.Creation | ops.Call) for _, op in region.walk())


def _has_order(sym: Sym) -> bool:
    return isinstance(sym.type, Array) and sum(size != 1 for size in sym.type.shape) > 1


def _permuted_by(sym: Sym, op: Op, permuted: set[Sym]) -> Iterator[Sym]:
    """What a statement defines whose order may follow from that of a `permuted` array."""
    if isinstance(op, Project):
        source = op.source.op
        flows = [flow for flow in source.flows() or () if flow.output == op.position]
        if any(permuted.intersection(flow.sources(source)) for flow in flows):
            yield sym
    elif op.blocks:
        for flow in op.flows() or ():
            if permuted.intersection(flow.sources(op)):
                yield from flow.targets(op)
    elif permuted.intersection(op.inputs):
        others = [x for x in op.inputs if x not in permuted]
        if not _forces_c_order(sym, op, others):
            yield sym


def _forces_c_order(sym: Sym, op: Op, row_major: Sequence[Sym]) -> bool:
    if isinstance(op, ops.Elementwise):
        # Where operands disagree C order wins, but an operand has no say on an axis that it lacks.
        return any(_axes(x) >= _axes(sym) for x in row_major)
    if isinstance(op, ops.Call):
        return op.function in ("linalg.inv", "linalg.solve", "linalg.cholesky", "cross", "diag")
    return isinstance(op, ops.MatMul) or (isinstance(op, Copy) and op.order == "C")


def _axes(sym: Sym) -> set[int]:
    """The axes that are not broadcast, counted from the last."""
    return {axis for axis, size in enumerate(reversed(sym.numeric.shape)) if size != 1}
