"""A vectorized loop takes little more memory than the plain one, and does no more of its work."""

import functools
import math
import threading
import tracemalloc

import numpy as np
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


@program(lambda n: (floats(n),), 4000)
def search_by_rows(x):
    for i in range(len(x)):
        if np.cumsum(x - x[i]).max() > len(x):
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


# ---- Work ----


def elements_computed(function, arguments):
    """How many array elements the statements of the vectorized function give, views aside."""
    counts = []

    class Count(gk.Op):
        value: gk.Operand = gk.operand()
        result = gk.unit
        observable = True

        def evaluate(self, value):
            counts.append(max(np.size(value), 100))  # A call costs as much as so many elements.

    class Counting(gk.Transformer):
        def transform(self, sym, op):
            new = self.mirror(sym, op)
            if isinstance(op, gk.ops.Ufunc) and sym.ndim:
                gk.emit(Count(new))
            return new

    staged, said = vectorized(function, arguments)
    assert "is vectorized" in said[0]
    counted = Counting().run(gk.transformers.Simplify().run(staged))
    assert_same(function, functools.partial(gk.interpret, counted), arguments, 1e-12)
    return sum(counts)


def inner_sum(flag, m, out):
    for i in range(len(m)):
        if flag[i]:
            for j in range(m.shape[1]):
                out[i] += m[i, j] ** 2


def inner_recurrence(flag, m, out):
    for i in range(len(m)):
        if not flag[i]:
            continue
        level = 0.0
        for j in range(m.shape[1]):
            level = 0.5 * level + m[i, j]
        out[i] = level


def row_statements(flag, m, out):
    total = 0.0
    for i in range(len(m)):
        if flag[i]:
            row = np.exp(m[i])
            row[0] = 0.0
            for j in range(len(row)):
                total += row[j]
            out[i] = row.max()
        else:
            out[i] = -1.0
    return total


def first_rows(flag, m, out):
    for i in range(len(m)):
        if i < 2:
            out[i] = np.sqrt(m[i]).sum()


def switched_off(flag, m, out):
    for i in range(len(m)):
        out[i] = 1.0
        if flag[0]:
            for j in range(m.shape[1]):
                out[i] += math.sqrt(m[i, j])


def nested_tests(flag, m, out):
    for i in range(len(m)):
        scale = np.ones(2)
        if m[i, 0] >= 0:
            if flag[i]:
                for j in range(m.shape[1]):
                    scale[j % 2] += m[i, j] * 2
        out[i] = scale[0] - scale[1]


def far_corner(flag, m, out):
    for i in range(30):
        for j in range(30):
            if i - j > 27:
                for k in range(m.shape[1]):
                    out[i] += math.sqrt(m[i, k] * m[j, k])


def one_long_while(flag, m, out):
    for i in range(len(m)):
        left = 5000.0 if flag[i] else 2.0
        while left > 0:
            left -= 1 + m[i, 0]
        out[i] = left


@pytest.mark.parametrize(
    "function",
    [
        inner_sum,
        inner_recurrence,
        row_statements,
        first_rows,
        switched_off,
        nested_tests,
        far_corner,
        one_long_while,
    ],
)
def test_only_the_selected_iterations_work(function):
    m, flag = floats(1000, 500), np.arange(1000) % 400 == 5
    assert elements_computed(function, (flag, m, np.zeros(1000))) < m.size / 20
    for strip_size, every in (3, 1), (3, 2), (None, 1), (None, 100):
        arguments = np.arange(30) % every == every - 1, floats(30, 40), np.zeros(30)
        stripped, _ = vectorized(function, arguments, dynamic=True, strip_size=strip_size)
        assert_same(function, gk.compile(stripped), arguments, 1e-12)


def test_a_wavefront_in_selected_iterations():
    def fill(flag, table):
        for n in range(len(flag)):
            if flag[n]:
                for i in range(1, table.shape[1]):
                    for j in range(1, table.shape[2]):
                        table[n, i, j] += min(table[n, i - 1, j], table[n, i, j - 1])

    table = floats(200, 40, 40)
    assert elements_computed(fill, (np.arange(200) % 99 == 5, table)) < table.size / 4


# ---- Stores ----


def store_own(owner, me, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            if owner[i, j] == me:
                out[i, j] = 1


def add_own(owner, me, out):
    for i in range(len(out)):
        for j in range(out.shape[1]):
            if owner[i, j] == me:
                out[i, j] += 1


def mask_own(owner, me, out):
    out[owner == me] = 1


def raise_own(owner, me, out):
    for _ in range(8):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                value = np.int64(owner[i, j] == me)
                if value > out[i, j]:
                    out[i, j] = value


@pytest.mark.parametrize("function", [store_own, add_own, mask_own, raise_own])
def test_threads_that_store_to_different_elements_lose_nothing(function):
    kernel, owner = gk.jit(function, backend="numpy"), RNG.integers(0, 2, (500, 1000))
    for _ in range(5):
        out = np.zeros_like(owner)
        threads = [threading.Thread(target=kernel, args=(owner, me, out)) for me in (0, 1)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert (out == 1).all()


# ---- Errors before an endless iteration ----


def divides_after(k, out):
    for i in range(len(k)):
        v, turns = k[i], 0
        while v != 0:
            v -= 2
            turns += 1
        out[i] = 1 / turns


def indexes_after(k, out):
    for i in range(len(k)):
        v, turns = k[i], 0
        if v != 0:
            while v != 0:
                v -= 2
                turns += 1
        out[i] = out[i] + k[(1 - min(turns, 1)) * 999]


def fails_in_a_later_turn(k, out):
    for i in range(len(k)):
        level = 1.0
        for t in range(len(k)):
            v = k[i]
            while v != 0:
                v -= 2
            level = math.sqrt(level - t)
        out[i] = level


@pytest.mark.parametrize("function", [divides_after, indexes_after, fails_in_a_later_turn])
@pytest.mark.parametrize("endless", [1, 50])
def test_an_error_comes_before_a_later_endless_iteration(function, endless):
    arguments = np.array([4, 0] + [3] * endless + [2] * 50), np.zeros(52 + endless)
    assert_same(function, gk.compile(vectorized(function, arguments)[0]), arguments)


def test_a_long_iteration_that_ends_is_not_an_error():
    for k in [2] * 50 + [40_000], [2] + [10_000] * 30:
        arguments = np.array(k), np.zeros(len(k))
        kernel = gk.compile(vectorized(divides_after, arguments)[0])
        assert_same(divides_after, kernel, arguments)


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
