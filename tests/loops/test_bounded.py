"""A vectorized loop takes little more memory than the plain one, since it runs in strips."""

import math
import tracemalloc

import numpy as np
import oracle
import pytest
from loops.loop_programs import assert_same, vectorized

import graphkit as gk
from graphkit.ops.strips import ParallelStrips
from graphkit.transformers import Vectorize

RNG = np.random.default_rng(0)
PROGRAMS = {}


def program(make, large):
    """`make(n)` gives arguments. At the `large` size, all iterations at once take over 32 MB."""

    def register(function):
        PROGRAMS[function.__name__] = function, make, large
        return function

    return register


def floats(*shape):
    return RNG.random(shape)


def rarely(n):
    return np.arange(n) % 7 == 3


@program(lambda n: (n,), 5_000_000)
def count_multiples(n):
    count, last = 0, -1
    for i in range(n):
        if i % 3 == 0 or i % 5 == 0:
            count += 1
            last = i
    return count, last


@program(lambda n: (floats(n), np.zeros(n)), 5_000_000)
def running_best(x, out):
    best, where, total = math.inf, -1, 0.0
    for i in range(len(x)):
        total += math.sin(x[i]) * x[i]
        out[i] = total
        if x[i] < best:
            best, where = x[i], i
    return best, where


@program(lambda n: (floats(n, 2), np.zeros(10, int)), 2500)
def pair_histogram(p, bins):
    for i in range(len(p)):
        for j in range(i):
            bins[int(abs(p[i, 0] - p[j, 0]) * 10)] += 1


@program(lambda n: (floats(2, 1), floats(n), np.zeros(2)), 5_000_000)
def few_long_rows(a, x, out):
    for i in range(len(a)):
        for j in range(len(x)):
            out[i] += x[(j * 7) % len(x)] * a[i, 0]


@program(lambda n: (floats(n), np.zeros(n)), 2500)
def private_rows(x, out):
    for i in range(len(x)):
        row = np.abs(x - x[i])
        row[i] = 9.0
        out[i] = row.min()


@program(lambda n: (floats(n), np.zeros(n), np.zeros(n)), 2500)
def reused_buffer(x, buffer, out):
    for i in range(len(x)):
        buffer[:] = x * x[i]
        out[i] = np.cumsum(buffer).max()


@program(lambda n: (RNG.integers(0, n, n), np.zeros(n)), 4000)
def ranges_from_data(lengths, out):
    for i in range(len(lengths)):
        for k in range(lengths[i]):
            out[i] += 1.0 / (k + 1)


@program(lambda n: (np.array([1, n, 0] * 9),), 500_000)
def a_few_huge_ranges(lengths):
    total = 0
    for i in range(len(lengths)):
        for k in range(lengths[i]):
            total += k % 3
    return total


@program(lambda n: (RNG.integers(0, 20, n), np.zeros(n, int)), 2_000_000)
def halvings(x, out):
    for i in range(len(x)):
        v, turns = x[i], 0
        while v > 0:
            v //= 2
            turns += 1
        out[i] = turns


@program(lambda n: (rarely(n), floats(n), np.zeros(n)), 6000)
def selected_rows(flag, x, out):
    for i in range(len(x)):
        if flag[i]:
            total = 0.0
            for j in range(len(x)):
                total += abs(x[j] - x[i])
            out[i] = total


@program(lambda n: (floats(n), floats(100)), 100_000)
def search_by_rows(x, y):
    for i in range(len(x)):
        if np.cumsum(y - x[i]).max() > len(y):
            return i
    return -1


@program(lambda n: (floats(n, n, 2), floats(n, 2), np.zeros(n)), 1700)
def strided_contraction(a, b, out):
    for i in range(len(a)):
        for j in range(len(b)):
            for k in range(b.shape[1]):
                out[i] += a[j, i, k] * b[j, k]


@program(lambda n: (floats(3, n), floats(n, n).astype(np.float32), np.zeros((3, n))), 2200)
def mixed_product(a, b, c):
    for i in range(len(a)):
        for j in range(len(b)):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]


@program(lambda n: (floats(n),), 5_000_000)
def backward_dot(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[len(x) - 1 - i]
    return total


@program(lambda n: (floats(n), np.zeros(n)), 500_000)
def through_python(x, out):
    for i in range(len(x)):
        out[i] = math.erf(x[i])


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("general", [False, True])
def test_memory(name, general):
    function, make, large = PROGRAMS[name]
    jitted = gk.jit(function, backend="numpy", threads=2)
    for small in (50, 60) if general else ():
        assert_same(function, jitted, make(small), 1e-12)
    arguments = make(large)
    kernel = jitted.kernel(*arguments)
    assert any("is vectorized" in remark.message for remark in kernel.report.remarks)
    assert peak_bytes(jitted, *arguments) < 32e6


def test_an_array_that_all_iterations_share_counts_too():
    @gk.jit(backend="numpy")
    def move(x, half):
        for i in range(20):
            x[:half] = x[half:]

    for half in 50, 60, 5_000_000:
        assert peak_bytes(move, floats(2 * half), half) < 32e6


def peak_bytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("strip_size", [1, 7])
def test_strips_give_the_same(name, strip_size):
    function, make, _ = PROGRAMS[name]
    arguments = make(20)
    stripped, _ = vectorized(function, arguments, dynamic=strip_size == 7, strip_size=strip_size)
    assert_same(function, gk.compile(stripped), arguments, 1e-12)


@pytest.mark.parametrize("shapes", [[(3, 1, 700), (1, 800, 700)], [(1, 1, 600_000)] * 2])
def test_a_large_product_in_pieces(shapes):
    a, b = (RNG.integers(0, 9, shape).astype(np.float32)[..., ::-1] for shape in shapes)
    product = gk.trace(lambda a, b: gk.emit(gk.ops.Contract(a, b, (2,))), a.astype(float), b)
    assert np.array_equal(gk.interpret(product, a.astype(float), b), (a * b).sum(2, dtype=float))


def test_a_strip_has_an_iteration():
    with pytest.raises(ValueError, match="strip_size must be at least 1"):
        Vectorize(strip_size=0)


# ---- Strips on threads ----


def test_threads_do_not_change_a_sum():
    def spread(x):
        total, top, count = np.float32(0), -math.inf, 0
        for i in range(len(x)):
            total += np.sin(x[i]) * x[i]
            top = max(top, float(x[i] * x[i]))
            count += int(x[i] * 100)
        return total, top, count

    x = RNG.random(3_000_000, np.float32)
    one, three = (gk.jit(spread, backend="numpy", threads=n).kernel(x) for n in (1, 3))
    assert "on_threads" in three.source
    assert one(x) == three(x)
    assert three(x)[1:] == (float((x * x).max()), (x * 100).astype(int).sum())


def test_the_first_strip_to_fail_gives_the_error():
    def roots(x, out):
        for i in range(len(x)):
            out[i] = 1 / math.sqrt(x[i])

    x = np.ones(40)
    kernel = gk.compile(vectorized(roots, (x, x.copy()), strip_size=2)[0], threads=3)
    assert "on_threads" in kernel.source
    for first, second in (0, -1), (-1, 0):
        x[[9, 10]] = first, second
        assert_same(roots, kernel, (x, np.zeros(40)))


def test_strips_on_threads_share_no_buffer():
    def shifted_sums(x, w):
        def strip(first, length):
            return (w + x[first]).cumsum()[-1]

        body = gk.trace_block(strip, gk.index, gk.index)
        return gk.emit(ParallelStrips(len(x), 1, [np.float64(0)], (np.add,), body))[0]

    x, w = np.arange(200.0), np.zeros(50_000)
    kernel = gk.compile(gk.trace(shifted_sums, x, w), threads=3)
    assert not kernel.memory.buffers
    assert kernel(x, w) == x.sum() * len(w)


def test_a_loop_that_never_runs_makes_no_array():
    def sometimes(a, n):
        for i in range(len(a)):
            while a[i] < 0:
                a[i] += np.arange(n).max()

    kernel = gk.jit(sometimes, backend="numpy")
    kernel.check(np.array([1.0, -5.0]), 4)
    tracemalloc.start()
    kernel(np.ones(2), 5_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def last_third(grid, out, n, m):
    for i in range(n):
        for j in range(2, m - 2):
            value = 1.5
            if j:
                value = grid[i, j]
            out[i] = value / 3


def count_nonzero_inside(grid, out, n, m):
    count = 0
    for i in range(n):
        for j in range(2, m - 2):
            value = max(grid[i, j], j == 0)
            out[i] = abs(value)
            if value + value:
                count += 1
    return count


@pytest.mark.parametrize(
    ("function", "given", "stored"), [(last_third, "u8", "i8"), (count_nonzero_inside, "f8", "f8")]
)
def test_every_iteration_runs_where_an_inner_range_is_mostly_margin(function, given, stored):
    """A length such as `m - 4` has a negative term, which must not make a strip's negative."""
    grid, out = (floats(3000, 12) * 90).astype(given), np.zeros(3000, stored)
    kernel = gk.compile(gk.stage(function, grid, out, 3000, 12), backend="numpy")
    assert any(isinstance(op, ParallelStrips) for _, op in kernel.program.walk())
    for m in range(13):
        oracle.assert_same(function, kernel, grid, out, 3000, m)
