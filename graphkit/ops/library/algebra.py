"""Products and linear algebra."""

from __future__ import annotations

import operator
from collections import Counter
from typing import Any

import numpy as np

from graphkit.ops.arguments.static import as_axis
from graphkit.ops.library.declarations import declare, declare_unshaped
from graphkit.ops.library.forms import contracting, matrices
from graphkit.ops.library.forms.matrices import stacked
from graphkit.ops.library.sizes import (
    UNKNOWN,
    Shapes,
    Sizes,
    Undecided,
    broadcast,
    count,
    is_static,
    padded,
    reduced,
    replaced,
    shape,
    smaller,
)


@declare("dot", fresh=True)
def _dot(a: Any, b: Any, /) -> Sizes:
    left, right = shape(a), shape(b)
    if not left or not right:
        return left + right
    return left[:-1] + replaced(right, -2 if len(right) > 1 else 0)


@declare("inner", fresh=True, loop_form=contracting.inner)
def _inner(a: Any, b: Any, /) -> Sizes:
    left, right = shape(a), shape(b)
    return left[:-1] + right[:-1] if left and right else left + right


@declare("outer", fresh=True, loop_form=contracting.outer)
@declare("linalg.outer", fresh=True)
def _outer(a: Any, b: Any, /) -> Sizes:
    return count(shape(a)), count(shape(b))


@declare("matmul linalg.matmul", fresh=True)
def _matmul(a: Any, b: Any, /) -> Sizes:
    left, right = shape(a), shape(b)
    columns = right[-1:] if len(right) > 1 else ()
    return broadcast(left[:-2], right[:-2]) + left[-2:-1] + columns


# A saved program may name the ufuncs of a later NumPy.
@declare("matvec")
def _matvec(a: Any, v: Any, /) -> Sizes:
    return (*broadcast(shape(a)[:-2], shape(v)[:-1]), shape(a)[-2])


@declare("vecmat")
def _vecmat(v: Any, a: Any, /) -> Sizes:
    return (*broadcast(shape(a)[:-2], shape(v)[:-1]), shape(a)[-1])


@declare("vecdot linalg.vecdot")
def _vecdot(a: Any, b: Any, /, axis: Any = -1) -> Sizes:
    return broadcast(replaced(shape(a), axis), replaced(shape(b), axis))


@declare("linalg.multi_dot")
def _multi_dot(arrays: Any, /) -> Sizes:
    if len(arrays) == 2:
        return _dot(*arrays)
    return shape(arrays[0])[:-1] + shape(arrays[-1])[1:]


@declare("tensordot linalg.tensordot", fresh=True)
def _tensordot(a: Any, b: Any, /, axes: Any = 2) -> Sizes:
    if not isinstance(axes, list | tuple):
        axes = list(range(-axes, 0)), list(range(axes))
    return reduced(shape(a), axes[0]) + reduced(shape(b), axes[1])


@declare("kron", fresh=True, loop_form=contracting.kron)
def _kron(a: Any, b: Any, /) -> Sizes:
    left, right = shape(a), shape(b)
    return tuple(map(operator.mul, padded(left, len(right)), padded(right, len(left))))


@declare("cross", fresh=True, loop_form=contracting.cross, lane_form=contracting.cross_lanes)
@declare("linalg.cross", fresh=True, loop_form=contracting.cross)
def _cross(
    a: Any, b: Any, /, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Sizes:
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = shape(a), shape(b)
    others = broadcast(replaced(left, axisa), replaced(right, axisb))
    if 3 not in filter(is_static, (left[axisa], right[axisb])):
        raise Undecided  # Two vectors in the plane give a lower rank.
    at = as_axis(axisc, len(others) + 1)
    return (*others[:at], 3, *others[at:])


@declare(
    "einsum",
    fresh=lambda *args, **kwargs: not contracting.is_einsum_view(*args, **kwargs),
    loop_form=contracting.einsum,
    lane_form=contracting.einsum_lanes,
)
def _einsum(subscripts: Any, *operands: Any) -> Sizes:
    if not isinstance(subscripts, str):
        raise Undecided
    given, arrow, wanted = subscripts.replace(" ", "").replace("...", ".").partition("->")
    met: dict[str, Sizes] = {".": ()}
    for labels, operand in zip(given.split(","), operands, strict=True):
        own: dict[str, Sizes] = {}
        remaining = shape(operand)
        unnamed = len(remaining) - len(labels) + 1
        for label in labels:
            width = unnamed if label == "." else 1
            own.setdefault(label, remaining[:width])  # A repeated label has one size.
            remaining = remaining[width:]
        met |= {label: broadcast(met.get(label, ()), found) for label, found in own.items()}
    if not arrow:
        uses = Counter(filter(str.isalpha, given))
        wanted = "." + "".join(sorted(label for label, n in uses.items() if n == 1))
    return tuple(n for label in wanted for n in met[label])


@declare("trace", fresh=True, loop_form=contracting.trace, lane_form=contracting.trace_lanes)
def _trace(a: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Sizes:
    return reduced(shape(a), (axis1, axis2))


@declare("linalg.inv", fresh=True, loop_form=matrices.inv, lane_form=stacked(np.linalg.inv))
@declare(
    "linalg.cholesky",
    fresh=True,
    loop_form=matrices.cholesky,
    lane_form=stacked(np.linalg.cholesky),
)
@declare("scipy.linalg.cholesky scipy.linalg.expm scipy.linalg.inv")
def _like_the_matrix(a: Any, /, **options: Any) -> Sizes:
    return shape(a)


@declare("linalg.det", fresh=True, loop_form=matrices.det, lane_form=stacked(np.linalg.det))
@declare(
    "linalg.slogdet", fresh=True, loop_form=matrices.slogdet, lane_form=stacked(np.linalg.slogdet)
)
@declare("linalg.cond linalg.matrix_norm linalg.trace", fresh=True)
def _for_each_matrix(a: Any, /, keepdims: Any = False, **options: Any) -> Sizes:
    return reduced(shape(a), (-2, -1), keepdims)


@declare("linalg.matrix_rank")
def _matrix_rank(a: Any, /, tol: Any = None, hermitian: Any = False, rtol: Any = None) -> Sizes:
    return broadcast(shape(a)[:-2], *(shape(x) for x in (tol, rtol) if x is not None))


@declare("linalg.eigvalsh", fresh=True, lane_form=stacked(np.linalg.eigvalsh))
@declare("linalg.eigvals", value_typed="Pass a complex array.")
def _eigenvalues(a: Any, /, UPLO: Any = "L") -> Sizes:
    return shape(a)[:-1]


@declare("linalg.eigh", fresh=True, lane_form=stacked(np.linalg.eigh))
@declare("linalg.eig", value_typed="Pass a complex array.")
def _eigenvectors(a: Any, /, UPLO: Any = "L") -> Shapes:
    return [shape(a)[:-1], shape(a)]


@declare("linalg.svdvals", fresh=True)
def _singular_values(a: Any, /) -> Sizes:
    *stack, m, n = shape(a)
    return (*stack, smaller(m, n))


@declare("linalg.svd", fresh=True, lane_form=stacked(np.linalg.svd))
def _svd(
    a: Any, /, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> Shapes:
    *stack, m, n = shape(a)
    if not compute_uv:
        return _singular_values(a)
    left, right = (m, n) if full_matrices else (smaller(m, n),) * 2
    return [(*stack, m, left), _singular_values(a), (*stack, right, n)]


@declare("linalg.qr", fresh=True, lane_form=stacked(np.linalg.qr))
def _qr(a: Any, /, mode: str = "reduced") -> Shapes:
    *stack, m, n = shape(a)
    k = smaller(m, n)
    by_mode: dict[str, Shapes] = {
        "reduced": [(*stack, m, k), (*stack, k, n)],
        "complete": [(*stack, m, m), (*stack, m, n)],
        "r": (*stack, k, n),
        "raw": [(*stack, n, m), (*stack, k)],
    }
    return by_mode[mode]


@declare("linalg.pinv", fresh=True, lane_form=stacked(np.linalg.pinv))
def _pinv(a: Any, /, rcond: Any = None, hermitian: Any = False, rtol: Any = None) -> Sizes:
    *stack, m, n = shape(a)
    return (*stack, n, m)


@declare("linalg.solve", fresh=True, loop_form=matrices.solve, lane_form=matrices.solve_lanes)
def _solve(a: Any, b: Any, /) -> Sizes:
    left, right = shape(a), shape(b)
    return broadcast(left[:-2], right[:-2]) + right[-2:]


@declare("scipy.linalg.cho_solve scipy.linalg.lu_solve scipy.linalg.solve_triangular")
@declare("scipy.linalg.solve")
def _like_the_right_side(a: Any, b: Any, /, **options: Any) -> Sizes:
    matrix = a[0] if isinstance(a, tuple) else a
    if len(shape(matrix)) != 2 or len(shape(b)) > 2 or not is_static(*shape(matrix)):
        raise Undecided
    if shape(matrix)[0] == 1:  # A matrix of one element divides all of `b`, as a row.
        raise Undecided
    return shape(b)


@declare("linalg.lstsq")
def _lstsq(a: Any, b: Any, /, rcond: Any = None) -> Shapes:
    m, n = shape(a)
    return [(n, *shape(b)[1:]), (UNKNOWN,), (), (smaller(m, n),)]


@declare("linalg.tensorinv")
def _tensorinv(a: Any, /, ind: Any = 2) -> Sizes:
    return shape(a)[ind:] + shape(a)[:ind]


@declare("linalg.tensorsolve")
def _tensorsolve(a: Any, b: Any, /) -> Sizes:
    return shape(a)[len(shape(b)) :]


declare_unshaped("vdot", loop_form=contracting.vdot)
