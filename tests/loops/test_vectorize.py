"""Vectorized loops against the plain functions, and what the remarks say about them."""

import functools
import math
import tracemalloc

import numpy as np
import pytest
from loops.loop_programs import arguments, assert_same, define, outcome, source, vectorized

import graphkit as gk
from graphkit import ops
from graphkit.transformers import Simplify, Vectorize
from tests.benchmarks import kernels, more_kernels


def remarks(function, *args, **options):
    vectorize = Vectorize(**options)
    vectorize.run(Simplify().run(gk.stage(function, *args)))
    return [remark.message for remark in vectorize.remarks]


def check(function, *args, rtol=0.0, **options):
    """Compare with the plain function, at static and at dynamic shapes."""
    for dynamic in False, True:
        program, said = vectorized(function, args, dynamic=dynamic, **options)
        assert "is vectorized" in said[0]
        assert_same(function, gk.compile(program, **options), args, rtol)


@pytest.mark.parametrize("name", more_kernels.KERNELS)
def test_kernel(name):
    function, make_args = more_kernels.KERNELS[name][1], more_kernels.SMALL[name]
    rtol = 1e-5 if name == "dense_relu" else 1e-11
    program, _ = vectorized(function, make_args(9), strip_size=4)
    assert_same(function, functools.partial(gk.interpret, program), make_args(9), rtol)
    program, said = vectorized(function, make_args(9), dynamic=True)
    assert any("is vectorized" in line for line in said)
    kernel = gk.compile(program)
    for size in 2, 3, 10:
        assert_same(function, kernel, make_args(size), rtol)


@pytest.mark.parametrize("seed", range(100))
def test_random_nest(seed):
    function, args = define(source(seed)), arguments(seed)
    serial = functools.partial(gk.interpret, Simplify().run(gk.stage(function, *args)))
    options = {"dynamic": seed % 2, "exact": seed % 5 == 0, "strip_size": [None, 2, 3][seed % 3]}
    program, _ = vectorized(function, args, **options)
    # A plain function also raises in statements whose values it never uses.
    oracle = serial if isinstance(outcome(function, args), type) else function
    assert_same(oracle, functools.partial(gk.interpret, program), args, 1e-9, any_error=True)


# ---- Python's rules for scalars ----

EACH = """
def nest(x, out):
    for i in range(len(x)):
        if x[i] != 5:
            out[i] = {}
"""
FLOATS = [[0.5, 5], [0.0, 1], [-1.0, 1], [np.nan, 1], [np.inf, 1], [1e200, 1], [300.0, 1]]


@pytest.mark.parametrize("dtype", [np.float64, np.int8])
@pytest.mark.parametrize(
    "expression",
    [
        "x[i]",
        "1 / float(x[i])",
        "1 / (float(x[i]) - 5)",
        "float(x[i]) ** 2",
        "float(x[i]) ** -1",
        "math.sqrt(x[i])",
        "math.log(x[i])",
        "math.log(4.5 - x[i])",
        "math.exp(x[i])",
        "math.cos(x[i])",
        "math.gamma(x[i])",
        "max(x[i], 0.25) + min(0.75, x[i]) + max(x[0], x[i])",
        "(x[i] > 0) + True + (float(x[i]) > 0) * 3",
        "i // (i - 1) + i % -2",
        "np.float32(x[i]) * float(i + 0.1)",
    ],
)
def test_scalar_rules(expression, dtype):
    function = define(EACH.format(expression))
    program, said = vectorized(function, (np.ones(2), np.ones(2, dtype)))
    assert said == ["i is vectorized"]
    for values in FLOATS:
        args = np.array(values), np.zeros(2, dtype)
        assert_same(function, functools.partial(gk.interpret, program), args, 1e-14)


def test_python_ints_do_not_wrap():
    def cubes(start, n):
        total = 0
        for i in range(start, start + n):
            total += i * i * i
        return total

    kernel = gk.compile(vectorized(cubes, (0, 0))[0])
    for start in 5, 2**20, 2**40, 2**70:
        assert kernel(start, 100) == cubes(start, 100)


def test_a_search_takes_the_first_best_and_skips_nan():
    def search(x, best):
        row, column = -1, -1
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if x[i, j] > best:
                    best, row, column = x[i, j], i, j
        return best, row, column

    x = np.array([[np.nan, 1, 7], [7, np.nan, 7], [-np.inf, 0, 2]])
    for start in -np.inf, 7.0, np.nan:
        check(search, x, start)


@pytest.mark.parametrize("place", [0, 127, 128, 1151, 1152, 2998, None])
@pytest.mark.parametrize("negative", [1000, 2000, None])
def test_a_search_stops_where_python_does(place, negative):
    def first_large(x):
        found = -1
        for i in range(len(x) - 1, 0, -1):
            if math.sqrt(x[i]) > 2:
                found = i
                break
        return found, i

    x = np.ones(3000)
    for at, value in (place, 9.0), (negative, -1.0):
        if at is not None:
            x[-1 - at] = value
    check(first_large, x)


def test_flags():
    def flags(x):
        ok, seen, high = True, False, False
        for v in x:
            ok = ok and v >= 0
            seen = seen or v == 3
            if v > 5:
                high = True
        return ok, seen, high

    for x in [1, 2], [-1, 3, 1], [7, 0]:
        check(flags, np.array(x))


def test_exact_keeps_the_order_of_a_sum():
    def sums(x, keys):
        total, rows, bins = np.float32(0), np.zeros(len(x), x.dtype), np.zeros(3, x.dtype)
        for i in range(len(x)):
            total += x[i, 0]
            bins[keys[i]] += x[i, 1]
            for j in range(x.shape[1]):
                rows[i] += x[i, j]
        return total, rows, bins

    r = np.random.default_rng(0)
    check(sums, r.random((200, 40), np.float32), r.integers(0, 3, 200), exact=True)


# ---- Memory ----


def test_a_branch_keeps_a_load_in_bounds():
    def ahead(x, out, n, gap):
        for i in range(len(x)):
            if i + gap < n:
                out[i] = x[i + gap]

    for n, gap in (6, 2), (6, -2), (7, 2), (6, -7):
        check(ahead, np.arange(6.0), np.zeros(6), n, gap)


def test_overlapping_arguments_take_the_serial_loop():
    def halve(target, source):
        for i in range(len(target)):
            target[i] = source[i] / 2

    expected, actual = np.arange(9.0), np.arange(9.0)
    halve(expected[1:], expected[:-1])
    views = actual[1:], actual[:-1]
    gk.compile(vectorized(halve, views)[0])(*views)
    assert actual.tolist() == expected.tolist()


def test_a_row_takes_a_column_that_crosses_it():
    def fill(m, row):
        for j in range(len(m)):
            m[row, j] = m[j, 2]

    check(fill, np.arange(25.0).reshape(5, 5), 1)


def test_a_sum_through_memory_that_exact_keeps_serial():
    def suffix_sums(v):
        for i in range(len(v) - 2, -1, -1):
            v[i] += v[i + 1] + i

    check(suffix_sums, np.arange(7.0) / 3, exact=True)


@pytest.mark.parametrize("above", ["j - 1", "j", "j + 1", "j + 2"])
@pytest.mark.parametrize("rows", ["1, len(m) - 1", "len(m) - 2, 0, -1"])
def test_a_wavefront_waits_for_the_row_before(rows, above):
    function = define(
        "def nest(m):\n"
        "    total = 0\n"
        f"    for i in range({rows}):\n"
        "        m[i, 0] = i\n"
        "        for j in range(2, m.shape[1] - 2):\n"
        f"            m[i, j] = (m[i - 1, {above}] + 3 * m[i + 1, {above}] + m[i, j - 1]) % 101\n"
        "            total += m[i, j]\n"
        "    return total\n"
    )
    table = np.arange(110).reshape(10, 11)
    assert "diagonals" in vectorized(function, (table,))[1][1]
    check(function, table)
    check(function, table.T)


def test_a_read_only_array_raises_only_if_it_is_written():
    def clamp(x, limit):
        for i in range(len(x)):
            if x[i] > limit:
                x[i] = limit

    x = np.arange(5.0)
    kernel = gk.compile(vectorized(clamp, (x, 1.0))[0])
    x.flags.writeable = False
    kernel(x, 9.0)
    with pytest.raises(ValueError, match="read-only"):
        kernel(x, 1.0)


@pytest.mark.parametrize("gap", [-2, 0, 2])
def test_a_distance_that_is_known_only_at_run_time(gap):
    def shift(x, gap):
        for i in range(2, len(x) - 2):
            x[i] = x[i + gap] + 1

    check(shift, np.arange(9.0) ** 2, gap)


def test_a_scratch_array_keeps_the_last_iterations_values():
    def layer(x, hidden, out):
        for n in range(len(x)):
            for j in range(len(hidden)):
                hidden[j] = x[n] * j
            out[n] = hidden[n] + hidden[-1]

    check(layer, np.arange(7.0), np.zeros(8), np.zeros(7))


def test_a_deep_nest_never_allocates_all_its_iterations():
    @gk.jit
    def distances(a, b):
        out = np.zeros((len(a), len(b)))
        for i in range(len(a)):
            for j in range(len(b)):
                for k in range(a.shape[1]):
                    out[i, j] += math.sqrt(abs(a[i, k] - b[j, k]))
        return out

    a = np.ones((200, 200))
    kernel = distances.kernel(a, a)
    tracemalloc.start()
    result = kernel(a, 5 * a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result == 400).all()
    assert peak < 200**3 * 8 / 4


# ---- Choices and remarks ----


def benchmark(name):
    _, function, make_args = kernels.KERNELS[name]
    return function, *make_args()


def test_a_contraction_is_a_matrix_product():
    program = Simplify().run(Vectorize().run(Simplify().run(gk.stage(*benchmark("matmul")))))
    kinds = {type(op) for _, op in program.walk()}
    assert ops.Contract in kinds
    assert not kinds & {ops.For, ops.Mul}


def test_remarks_name_the_dependence():
    assert remarks(*benchmark("smooth_rows")) == [
        "row is vectorized",
        "t stays serial, on whole arrays: "
        "out[row, t] reads out[row, t - 1], written one iteration earlier",
    ]


@pytest.mark.parametrize(
    "name", [n for n, (group, *_) in kernels.KERNELS.items() if group != "array"]
)
def test_each_loop_of_a_benchmark_has_one_remark(name):
    program = Simplify().run(gk.stage(*benchmark(name)))
    vectorize = Vectorize()
    vectorize.run(program)
    loops = [sym.location for sym, op in program.walk() if isinstance(op, ops.Loop)]
    assert [remark.location for remark in vectorize.remarks] == loops
    assert "is vectorized" in vectorize.remarks[0].message


def test_a_wholly_serial_loop_suggests_c():
    def logistic(x, n):
        for step in range(n):
            x = 3.7 * x * (1 - x)
        return x

    assert remarks(logistic, 0.2, 100) == [
        "step stays serial: x depends on its value in the iteration before; "
        'backend="c" would compile it'
    ]


def test_a_short_loop_is_left_alone():
    def double(x):
        for i in range(len(x)):
            x[i] *= 2

    assert "too short" in remarks(double, np.ones(4))[0]
    assert remarks(double, np.ones(400)) == ["i is vectorized"]
