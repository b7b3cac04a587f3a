"""Sums of products: `einsum`, `cross`, `trace` and the sliding ones."""

from __future__ import annotations

import string
from collections import Counter
from typing import Any

import numpy as np

from graphkit.ir import Sym, loop_form
from graphkit.ops.creation import zeros
from graphkit.ops.library.forms.support import (
    common_shape,
    common_size,
    element,
    lifted,
    only_if,
    require,
    shared,
    stretched,
)


@loop_form
def einsum(subscripts: Any, *operands: Any) -> Any:
    only_if(isinstance(subscripts, str) and not is_einsum_view(subscripts, *operands))
    arrays = [np.asarray(x) for x in operands]
    given, wanted = _labels(subscripts, [x.ndim for x in arrays])
    only_if(_is_in_c_order(given, wanted))
    labels, sizes = _sizes(given, wanted, arrays)
    out = np.zeros(sizes[: len(wanted)], np.result_type(*arrays))
    for at in np.ndindex(sizes):
        term = out.dtype.type(_factor(arrays[0], given[0], labels, sizes, at))
        for array, own in zip(arrays[1:], given[1:]):
            term *= out.dtype.type(_factor(array, own, labels, sizes, at))
        out[at[: len(wanted)]] += term
    return out if wanted else out[()]


def is_einsum_view(subscripts: Any, *operands: Any, **options: Any) -> bool:
    """Whether it may give a view, as it does of one operand that it does not sum."""
    if not isinstance(subscripts, str) or options:
        return True
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    letters = [x for x in given if x.isalpha()]
    sums = not set(letters) <= set(wanted) if arrow else len(set(letters)) < len(letters)
    return len(operands) == 1 and not sums


def _labels(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, with `...` written out."""
    text, arrow, wanted = subscripts.replace(" ", "").partition("->")
    parts = text.split(",")
    spare = "".join(x for x in string.ascii_letters if x not in subscripts)
    widths = [rank - len(part.replace("...", "")) for part, rank in zip(parts, ranks)]
    dots = spare[: max(widths)]
    given = [part.replace("...", dots[len(dots) - n :]) for part, n in zip(parts, widths)]
    if not arrow:
        uses = Counter(filter(str.isalpha, text))
        wanted = "..." + "".join(sorted(label for label, n in uses.items() if n == 1))
    return given, wanted.replace("...", dots)


def _is_in_c_order(given: list[str], wanted: str) -> bool:
    """Whether NumPy's result is, which follows the order of the operands' labels."""
    examples = [np.ones((2,) * len(own)) for own in given]
    return bool(np.asarray(np.einsum(f"{','.join(given)}->{wanted}", *examples)).flags.c_contiguous)


def _sizes(given: list[str], wanted: str, arrays: list[Any]) -> tuple[str, tuple[Any, ...]]:
    """All the labels, those of the result first, and the size of each. A size of 1 broadcasts."""
    met: dict[str, Any] = {}
    for own, array in zip(given, arrays):
        for label, size in zip(own, array.shape):
            if own.count(label) > 1:
                require(size == array.shape[own.index(label)], "a diagonal's sizes do not match")
            met[label] = common_size(met.get(label, 1), size)
    labels = wanted + "".join(label for label in met if label not in wanted)
    return labels, tuple(met[label] for label in labels)


def _factor(array: Any, own: str, labels: str, sizes: Any, at: Any) -> Any:
    axes = zip(map(labels.index, own), array.shape)
    return element(array, [stretched(at[k], size, sizes[k]) for k, size in axes])


def einsum_lanes(lanes: int, subscripts: Any, *operands: Any) -> Any:
    if is_einsum_view(subscripts, *operands):
        raise NotImplementedError
    arrays = [lifted(x, lanes) for x in operands]
    given, wanted = _labels(subscripts, [x.ndim - lanes for x in arrays])
    front = "".join(x for x in string.ascii_letters if x not in "".join(given))[:lanes]
    return np.einsum(f"{','.join(front + own for own in given)}->{front}{wanted}", *arrays)


@loop_form
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    only_if(a.ndim and b.ndim and _may_be_in_space(a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        return np.cross(a, b)
    shape = common_shape(a.shape[:-1], b.shape[:-1])
    out = np.empty((*shape, 3), np.promote_types(a.dtype, b.dtype))
    for k, i, j in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        out[..., k] = a[..., i] * b[..., j] - a[..., j] * b[..., i]
    return out


def _may_be_in_space(*vectors: Sym) -> bool:
    return all(x.numeric.shape[-1] in (3, None) and x.dtype != bool for x in vectors)


def cross_lanes(lanes: int, a: Any, b: Any) -> Any:
    a, b = lifted(a, lanes), lifted(b, lanes)
    if a.ndim != b.ndim:
        raise NotImplementedError
    return np.cross(a, b)


@loop_form
def outer(a: Any, b: Any) -> Any:
    return np.outer(a, b)


@loop_form
def inner(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    only_if(a.ndim == b.ndim == 1)
    return a @ b


@loop_form
def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    only_if(a.ndim == b.ndim and a.ndim)
    out = np.empty([m * n for m, n in zip(a.shape, b.shape)], np.result_type(a, b))
    for block in np.ndindex(a.shape):
        for at in np.ndindex(b.shape):
            out[tuple([i * n + j for i, n, j in zip(block, b.shape, at)])] = a[block] * b[at]
    return out


@loop_form
def trace(a: Any, offset: Any = 0) -> Any:
    only_if(isinstance(a, np.ndarray) and a.ndim == 2 and isinstance(offset, int))
    return np.diagonal(a, offset).sum()


def trace_lanes(lanes: int, a: Any, offset: Any = 0) -> Any:
    return np.trace(lifted(a, lanes), shared(offset, lanes), lanes, lanes + 1)


@loop_form
def vdot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return np.dot(a.ravel().conjugate(), b.ravel())


# ---- Sliding ----


@loop_form
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = _vectors(a, v, mode)
    return _slid(a, v, mode, False)


@loop_form
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _vectors(a, v, mode)
    return _slid(a, v[::-1].conjugate(), mode, len(v) > len(a))


@loop_form
def _vectors(a: Any, v: Any, mode: Any) -> Any:
    a, v = np.asarray(a), np.asarray(v)
    only_if(a.ndim == 1 and v.ndim == 1 and mode in ("full", "same", "valid"))
    require((len(a) > 0) & (len(v) > 0), "an array to slide cannot be empty")
    return a, v


@loop_form
def _slid(a: Any, v: Any, mode: Any, leans_right: Any) -> Any:
    """The part of the full convolution that a mode keeps."""
    n, m = len(a), len(v)
    longer, shorter = max(n, m), min(n, m)
    if mode == "full":
        skipped, length = 0, n + m - 1
    elif mode == "same":
        skipped, length = (shorter - 1 + leans_right) // 2, longer
    else:
        skipped, length = shorter - 1, longer - shorter + 1
    out = np.empty(length, np.result_type(a, v))
    for i in range(length):
        k, total = i + skipped, out.dtype.type(0)
        if (k >= m - 1) & (k < n):  # The whole of `v`, whose length may be a constant.
            for j in range(m):
                total += element(a, [k - j]) * element(v, [j])
        else:
            for j in range(max(k - n + 1, 0), min(k + 1, m)):
                total += element(a, [k - j]) * element(v, [j])
        out[i] = total
    return out


def convolve_lanes(lanes: int, a: Any, v: Any, mode: Any = "full") -> Any:
    """As a sum of shifted copies, for a short `v`."""
    a, v = lifted(a, lanes), lifted(v, lanes)
    n, m = a.shape[-1], v.shape[-1]
    is_static = isinstance(n, int) and isinstance(m, int) and a.ndim == v.ndim == lanes + 1
    if not is_static or not 0 < m <= min(n, 16) or mode not in ("full", "same", "valid"):
        raise NotImplementedError
    terms = [a * v[..., j, None] for j in range(m)]
    full = zeros((*terms[0].shape[:-1], n + m - 1), terms[0].dtype)
    for j, term in enumerate(terms):
        full[..., j : j + n] += term
    kept = {"full": (0, n + m - 1), "same": ((m - 1) // 2, (m - 1) // 2 + n), "valid": (m - 1, n)}
    return full[..., slice(*kept[mode])]
