"""What C can run, and whether it would be faster."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphkit import ops
from graphkit.backends import NumPyBackend, Options
from graphkit.backends.c.compiler import has_vector_math
from graphkit.backends.c.expressions import TRANSCENDENTALS, Inexpressible, c_type, expression
from graphkit.backends.c.regions import isolate
from graphkit.backends.numpy.expressions import is_standard
from graphkit.ir import Array, Program, Scalar, Sym, TupleType
from graphkit.ir.core import Check, Dim, Project, Raise
from graphkit.ops.loop_level import Comment, Local, Position
from graphkit.transformers.loops.lower import can_lower

_SMALL_PRODUCT = 2**15  # Multiplications below which calling BLAS does not pay.
_STRUCTURE = (ops.For, ops.While, ops.If, Project, Dim, Check, Comment, Local, Position)


class _Discard:
    def require(self, condition: str, error: type[BaseException], *arguments: Any) -> None:
        pass

    def temporary(self, type: Scalar, value: str) -> str:
        return value


def obstacle(sym: Sym, exact: bool) -> str | None:
    """What keeps one statement, its blocks aside, out of C."""
    op = sym.op
    try:
        for value in (sym, *op.inputs):
            for type in value.type.items if isinstance(value.type, TupleType) else [value.type]:
                c_type(type)
        if isinstance(op, _STRUCTURE) or (isinstance(op, Raise) and not op.inputs):
            return None if is_standard(op) else op.__class__.__name__
        on_arrays = any(isinstance(x.type, Array) for x in (sym, *op.inputs))
        if on_arrays and not can_lower(sym, exact):
            return op.__class__.__name__
        if isinstance(op, ops.Elementwise) or not on_arrays:
            if not isinstance(sym.type, Scalar | Array):
                return op.__class__.__name__
            expression(op, sym.type.element, ["0"] * len(op.inputs), _Discard())
    except Inexpressible as reason:
        return reason.what
    if isinstance(op, ops.MatMul) and min(op.a.ndim, op.b.ndim) > 1 and sym.numeric.kind == "f":
        return "a large matrix product" if work(sym, 0) > _SMALL_PRODUCT else None
    name = getattr(getattr(op, "ufunc", None), "__name__", None)
    if on_arrays and name in TRANSCENDENTALS and sym.numeric.kind == "f":
        is_slow = (exact or not has_vector_math()) and work(sym, 0) > 64
        return f"{name} of an array" if is_slow else None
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
    """Whether the NumPy back end makes a nest into a product of large float matrices."""
    depth = sum(isinstance(op, ops.For) for _, op in loop.op.blocks[0].walk())
    products = (
        sym
        for sym, op in loop.op.blocks[0].walk()
        if isinstance(op, ops.Mul) and sym.dtype in (np.float32, np.float64)
    )
    if depth < 2 or not any(map(_multiplies_matrices, products)):
        return False
    vectorized = NumPyBackend().pipeline(Options()).run(isolate([loop], [loop], program)[0])
    return any(
        isinstance(op, ops.MatMul)
        and min(op.a.ndim, op.b.ndim) > 1
        and work(sym, 0) > _SMALL_PRODUCT
        for sym, op in vectorized.walk()
    )


def _multiplies_matrices(product: Sym) -> bool:
    """Whether two factors are elements that share one index, and have others of their own."""
    factors = list(product.op.inputs)
    factors += [x for factor in factors if isinstance(factor.op, ops.Mul) for x in factor.op.inputs]
    indices = [set(x.op.inputs[1:]) for x in factors if isinstance(x.op, ops.Load)]
    return any(a & b and a - b and b - a for a in indices for b in indices)
