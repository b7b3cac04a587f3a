"""The arrays that C makes have NumPy's memory order, sizes and errors."""

import numpy as np
import pytest
from native.helpers import EVERYTHING, assert_same, dynamic, regions

import graphkit as gk


def transposed_each_time(a, n):
    for _ in range(n):
        a = a.T * 2 + 1
    return a


def copied_transpose(a, n):
    b = a
    for _ in range(n):
        b = a.T.astype(np.float32) + b[0] * 0.0
    return b


def like_a_transpose(a, n):
    for i in range(n):
        b = np.zeros_like(a.T)
        b[0] = a[0] + i
        a = b
    return a


def symmetrized(a, n):
    for _ in range(n):
        a = a + a.T
    return a


def halved(a, n):
    for _ in range(n):
        a = a * 0.5
    return a


def scanned(a, n):
    for _ in range(n):
        a = np.cumsum(a.T, axis=1)
    return a


def gathered(a, n):
    for _ in range(n):
        a = a.T[np.arange(len(a))] + 1.0
    return a


def fortran_zeros(a, n):
    for _ in range(n):
        a = np.zeros(a.shape, order="F") + a[0]
    return a


def fortran_copy(a, n):
    for _ in range(n):
        a = (a + 1.0).copy(order="F")
    return a


def statements(a, n):
    return (a.astype(np.float32) + n) * 2


def flipped_twice(a, n):
    b = a
    for _ in range(n):
        a, b = b.T + 1.0, a * 2.0
    return b


@pytest.mark.parametrize(
    "function",
    [
        *(transposed_each_time, copied_transpose, like_a_transpose, symmetrized, halved, scanned),
        *(gathered, fortran_zeros, fortran_copy, statements, flipped_twice),
    ],
)
def test_memory_order(function):
    a = np.arange(9.0).reshape(3, 3)
    kernel = gk.jit(function, backend=EVERYTHING)
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(5.0), 3)
    for given in a, a.T, a[::-1], np.broadcast_to(a[0], (3, 3)), windows:
        for n in range(4):
            assert kernel(given, n).ravel("K").tolist() == function(given, n).ravel("K").tolist()


@pytest.mark.parametrize("function", [symmetrized, halved])
def test_a_loop_whose_result_is_in_c_order_runs_in_c(function):
    assert regions(gk.jit(function, backend="c").kernel(np.ones((3, 3)), 2))


def never_stored(x, k):
    total = 0.0
    for i in range(len(x)):
        w = np.zeros(k)
        w[:] = x[i]
        total += w[i]
    return total


def read_back(x, k):
    total = 0.0
    for i in range(len(x)):
        w = np.empty(k)
        w[i] = x[i]
        total = total * total + w[i]
    return total


def summed(x, k):
    total = 0.0
    for i in range(len(x)):
        total = total * 0.5 + np.full((k, k), x[i]).sum()
    return total


def shrinking(x, k):
    for i in range(len(x)):
        x[i] = x[i - 1] + np.ones(k - i).sum()


def sometimes(x, k):
    for i in range(len(x)):
        if x[i] > 1:
            x[i] = x[i - 1] + np.ones(k).sum()


def only_measured(x, k):
    for i in range(len(x)):
        x[i] += len(np.empty(k))
        if x[i] > x[i - 1] * 100:
            break


def without_a_loop(x, k):
    return (np.zeros((k, len(x))) + x).sum()


@pytest.mark.parametrize(
    "function",
    [never_stored, read_back, summed, shrinking, sometimes, only_measured, without_a_loop],
)
def test_a_size_that_numpy_refuses(function):
    kernel = dynamic(function, np.ones(3), 3)
    assert regions(kernel)
    for k in 3, 1, 0, -1, -3, 2**62, -(2**63):
        for x in np.ones(3), np.full(3, 2.0), np.ones(0):
            assert_same(function, kernel, x, k)


def test_the_length_of_an_arange_is_found_in_floats():
    day = 86_400 * 10**9

    def last_edges(out, stop):
        for i in range(1, len(out)):
            edges = np.arange(0, stop, day)
            out[i] = out[i - 1] + edges[-1] // day + len(edges)

    kernel = dynamic(last_edges, np.zeros(3), 0)
    for stop in 365 * day + 1, 365 * day, 2 * day + 1, -1:
        assert_same(last_edges, kernel, np.zeros(3), stop)


@pytest.mark.parametrize("step", [1, 2, -1])
def test_ravel_is_a_copy_of_a_strided_vector(step):
    def overwrite(a):
        for i in range(len(a)):
            a.ravel()[::2] = i

    found, expected = np.arange(9.0), np.arange(9.0)
    gk.jit(overwrite, backend="c")(found[::step])
    overwrite(expected[::step])
    assert found.tolist() == expected.tolist()


def test_the_length_of_an_array_that_stays_in_python():
    def count(halves):
        for _ in range(len(halves), 0):
            if halves:
                total += 1  # noqa: F821, F841

    kernel = gk.compile(gk.stage(count, gk.f16[None]), backend="c", exact=True)
    assert kernel(np.ones(3, np.float16)) is None


def test_a_loop_on_threads_whose_cost_depends_on_an_array_in_python():
    def areas(flags, heights, places):
        out = np.zeros(len(flags), np.float16)
        for n in range(len(out)):
            if flags[n]:
                out[n] = np.trapezoid(heights[n], places[n])
        return out

    halves = np.ones((200, 5), np.float16)
    args = np.arange(200) % 3 > 0, halves, halves.cumsum(1)
    assert_same(areas, dynamic(areas, *args), *args)


def test_the_statements_on_an_array_that_shrinks_in_a_loop_are_one_loop():
    def corner(y):
        for _ in range(1, len(y)):
            y = 0.3 * y[:-1] + 0.7 * y[1:]
        return y

    y = np.linspace(0, 1, 40) ** 2
    kernel = gk.jit(corner, backend=EVERYTHING)
    assert_same(corner, kernel, y, rtol=1e-12)
    assert kernel.kernel(y).source.count("gk_allocate(") == 1
