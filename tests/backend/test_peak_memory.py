"""Whole-array code needs only a constant more memory than the plain function."""

import tracemalloc

import numpy as np
import pytest
from native.helpers import dynamic
from oracle import assert_same, floats

import graphkit as gk
from graphkit.backends import NumPyBackend
from graphkit.backends.numpy.arena import scratch

N = 2_500_000
"""An array of this many floats is too large for an arena, and larger than `SLACK`."""
SLACK = 12 << 20


def peak_bytes(function, args):
    scratch._free.clear()
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def column_sums(x, y):
    return x.sum(axis=0) + y


def row_sums(x):
    return x.sum(axis=1)


def long_rows(x):
    x -= x.max(axis=1, keepdims=True)


def temporary_then_result(a):
    return a * np.cumsum(a)[-1]


def reused_temporary(a, b):
    return (np.cumsum(a) + b) * b


def reductions_in_turn(a, b):
    return (np.cumsum(a) * 2).sum() + (np.cumsum(b) * 2).sum()


def loops_in_turn(a):
    x = np.cumsum(a)
    for _ in range(int(a[0]) + 1):
        x = np.cumsum(x) * 1e-7
    if a[0] > 0:
        x = np.cumsum(x)
    for _ in range(int(a[0]) + 1):
        x = np.cumsum(x)
    return x


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (column_sums, [(2, N), N]),
        (row_sums, [(N, 2)]),
        (long_rows, [(2, N)]),
        (temporary_then_result, [N]),
        (reused_temporary, [N, N]),
        (reductions_in_turn, [N, N]),
        (loops_in_turn, [N]),
    ],
)
def test_the_peak_is_that_of_the_plain_function(function, shapes):
    args = [np.ones(shape) for shape in shapes]
    allowed = peak_bytes(function, args) + SLACK
    assert peak_bytes(gk.jit(function, backend="numpy", threads=4).kernel(*args), args) < allowed
    assert peak_bytes(dynamic(function, *args, backend="numpy", threads=4), args) < allowed


def test_many_threads_share_a_constant():
    def function(x):
        return x.sum(axis=0), x.max(axis=0)

    args = [np.broadcast_to(np.ones(500_000), (64, 500_000))]
    kernel = gk.jit(function, backend="numpy", threads=64).kernel(*args)
    assert peak_bytes(kernel, args) < peak_bytes(function, args) + (32 << 20)


def reduced_three_ways(x):
    y = x * 2
    return y.sum(axis=0), y.max(axis=2), y.mean(axis=1, keepdims=True), y.sum()


def read_after_the_result(x):
    t = np.cumsum(x.ravel()).reshape(x.shape) @ x[0].T
    return t * 2, t + 1


def read_through_a_view(x):
    t = x[0] @ x[0].T
    return t + t.T


def read_later(x):
    t = np.cumsum(x.ravel())
    first = t[:3]
    return np.sort(t * 2), first + 1


def read_in_each_iteration(x):
    t, total = np.cumsum(x.ravel()), x.ravel()
    for _ in range(len(x)):
        total = total * 0.5 + t
    return total


def broadcast_into_a_reduction(x):
    return (x[0] * np.cumsum(x[0, 0])).sum(axis=0)


def laid_out_otherwise(x):
    return (x[0] @ x[0].T).T * 2


@pytest.mark.parametrize("tile_size", [3, 20])
@pytest.mark.parametrize(
    "function",
    [
        reduced_three_ways,
        read_after_the_result,
        read_through_a_view,
        read_later,
        read_in_each_iteration,
        broadcast_into_a_reduction,
        laid_out_otherwise,
    ],
)
def test_memory_is_reused_only_where_nobody_can_tell(function, tile_size):
    backend = NumPyBackend(tile_size=tile_size, min_parallel_size=0)
    x = floats(7, 9, 11)
    kernel = dynamic(function, x, backend=backend, threads=3)
    for array in x, np.asfortranarray(x):
        assert_same(function, kernel, array)


def test_a_strip_is_freed_before_the_next_one_is_made():
    def last(x, n):
        for i in range(n):
            x = i
        return x

    kernel = gk.compile(gk.stage(last, gk.pyfloat, gk.index))
    assert kernel(1.5, 5_000_000) == 4_999_999
    assert peak_bytes(kernel, (1.5, 5_000_000)) < 25_000_000


def test_the_results_of_a_region_are_freed_before_the_next_iteration():
    def turned(x):
        for _ in range(3):
            x = x.T * 2 + 1
        return x

    x = floats(1600, 1600)
    kernel = gk.jit(turned, backend="c").kernel(x)
    assert_same(turned, kernel, x)
    assert peak_bytes(kernel, [x]) < 2 * x.nbytes + SLACK
