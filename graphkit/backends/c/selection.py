"""What C can run, and whether it would be faster."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.analyzers.naming import statement_name
from graphkit.backends.c.compiler import has_vector_math
from graphkit.backends.c.expressions import UNNAMED, Inexpressible, c_type, expression
from graphkit.backends.c.regions import isolate
from graphkit.backends.c.swaps import Pick
from graphkit.backends.c.templates import TRANSCENDENTALS
from graphkit.ir import Array, Block, Op, Program, Scalar, Sym, TupleType
from graphkit.ir.core import Check, Dim, Project, Raise
from graphkit.ir.op import is_standard
from graphkit.ops.lanes import Contract
from graphkit.ops.loop_level import Comment, Local, Position
from graphkit.transformers.loops.lowerable import can_lower
from graphkit.transformers.vectorize import Vectorize

_SMALL_PRODUCT = 2**15  # Multiplications below which calling BLAS does not pay.
_STRUCTURE = (ops.For, ops.While, ops.If, Project, Dim, Check, Comment, Local, Position, Pick)


class _Discard:
    def require(self, condition: str, error: type[BaseException], *arguments: Any) -> None:
        pass

    def temporary(self, type: Scalar, value: str) -> str:
        return value


def obstacle(sym: Sym, exact: bool) -> str | None:
    """What keeps one statement, its blocks aside, out of C, and on which line."""
    reason = _obstacle(sym, exact)
    if reason == UNNAMED:
        return statement_name(sym)
    return (
        reason
        if reason is None or sym.location is None
        else f"{reason} on line {sym.location.line}"
    )


def _obstacle(sym: Sym, exact: bool) -> str | None:
    op = sym.op
    try:
        for value in (sym, *op.inputs):
            for type in value.type.items if isinstance(value.type, TupleType) else [value.type]:
                c_type(type)
        if isinstance(op, _STRUCTURE) or (isinstance(op, Raise) and not op.inputs):
            return None if is_standard(op) else UNNAMED
        on_arrays = any(isinstance(x.type, Array) for x in (sym, *op.inputs))
        if on_arrays and not can_lower(sym, exact):
            return UNNAMED
        if isinstance(op, ops.Elementwise) or not on_arrays:
            if not isinstance(sym.type, Scalar | Array):
                return UNNAMED
            expression(op, sym.type.element, ["0"] * len(op.inputs), _Discard())
    except Inexpressible as reason:
        return reason.what
    if isinstance(op, ops.Reduction | ops.Scan | ops.MatMul) and op.inputs[0].numeric.kind == "c":
        return "a reduction or product of complex numbers"
    if isinstance(op, ops.MatMul) and min(op.a.ndim, op.b.ndim) > 1 and sym.numeric.kind == "f":
        return "a large matrix product" if work(sym, 0) > _SMALL_PRODUCT else None
    name = getattr(getattr(op, "ufunc", None), "__name__", None)
    if on_arrays and name in TRANSCENDENTALS and sym.numeric.kind == "f":
        is_slow = work(sym, 0) > 64 and (exact or not has_vector_math())
        return f"np.{name} of an array" if is_slow else None
    return None


def work(sym: Sym, scalar_cost: float) -> float:
    """How many elements a statement goes over, its blocks included. Unknown means infinite."""
    op = sym.op
    if op.blocks:
        steps = op.static_range if isinstance(op, ops.For) else None
        trips = math.inf if steps is None or steps[2**40 :] else len(steps)
        inner = math.fsum(work(x, scalar_cost) for block in op.blocks for x in block.symbols)
        return inner * (trips if isinstance(op, ops.Loop) else 1) if inner and trips else 0
    arrays = [x.type for x in (sym, *op.inputs) if isinstance(x.type, Array)]
    if not arrays or isinstance(op, ops.Load | ops.Store | ops.View | Dim):
        return scalar_cost
    sizes = [math.inf if type.size is None else type.size for type in arrays]
    if isinstance(op, ops.MatMul):
        return math.sqrt(math.prod(sizes)) if all(sizes) else 0
    return max(sizes) + scalar_cost * 10


def is_matrix_product(loop: Sym, program: Program) -> bool:
    """Whether the vectorizer makes a whole nest into a product of large float matrices."""
    if not isinstance(loop.op, ops.For):
        return False
    depth = sum(isinstance(op, ops.For) for _, op in loop.op.blocks[0].walk())
    products = (
        sym
        for sym, op in loop.op.blocks[0].walk()
        if isinstance(op, ops.Mul) and sym.dtype in (np.float32, np.float64)
    )
    if depth < 2 or not any(map(_multiplies_matrices, products)):
        return False
    made = list(_usual_path(Vectorize().run(isolate([loop], [loop], program)[0]).body))
    return not any(isinstance(op, ops.Loop) for op in made) and any(
        isinstance(op, Contract) and _is_large(op) for op in made
    )


def _usual_path(block: Block) -> Iterator[Op]:
    """The ops that run when every guard holds."""
    for _, op in block:
        yield from _usual_path(op.then) if isinstance(op, ops.If) else [op]


def _is_large(op: Contract) -> bool:
    """Whether the rows, the columns and the sums are all long enough for BLAS to pay."""
    rows, columns, terms = 1.0, 1.0, 1.0
    for axis, pair in enumerate(zip(op.a.numeric.shape, op.b.numeric.shape)):
        a, b = (math.inf if size is None else size for size in pair)
        if axis in op.axes:
            terms *= a
        else:
            rows, columns = rows * (a if b == 1 else 1), columns * (b if a == 1 else 1)
    return min(rows, columns, terms) >= 8 and rows * columns * terms > _SMALL_PRODUCT


def _multiplies_matrices(product: Sym) -> bool:
    """Whether two factors are elements that share one index, and have others of their own."""
    factors = list(product.op.inputs)
    factors += [x for factor in factors if isinstance(factor.op, ops.Mul) for x in factor.op.inputs]
    indices = [set(x.op.inputs[1:]) for x in factors if isinstance(x.op, ops.Load)]
    return any(a & b and a - b and b - a for a in indices for b in indices)
