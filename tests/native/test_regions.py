"""What goes to C, and that it gives NumPy's answer for every kind of argument."""

import math
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from native.helpers import EVERYTHING, THREADED, assert_same, dynamic, regions

import graphkit as gk
from graphkit.backends.c import CBackend, format_c
from graphkit.ops.loop_level import Comment, ParallelFor
from graphkit.testing import programs


def floats(*shape):
    return np.random.default_rng(len(shape)).uniform(0.5, 2.0, shape)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def layouts():
    frozen = floats(5, 6)
    frozen.flags.writeable = False
    big = floats(10, 12)
    return [
        *(floats(5, 6), np.asfortranarray(floats(5, 6)), big[:5, :6], big[::-2, ::2], frozen),
        *(unaligned(floats(5, 6)), floats(5, 6).astype(">f8"), np.broadcast_to(floats(6), (5, 6))),
    ]


def running_rows(a):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] += 0.5 * a[i, j - 1]


def scaled(a):
    b = a * 2.0 + a.sum(axis=0)
    return b, (a * a + 1.0).ravel(), b[1:]


def updated(a):
    a[1:] = a[:-1] * 2.0 + 1.0
    a[-1][:] += 1.0


@pytest.mark.parametrize("function", [running_rows, scaled, updated])
def test_every_layout(function):
    compiled = gk.jit(function, backend=EVERYTHING)
    for array in layouts():
        assert_same(function, compiled, array)
    assert regions(compiled.kernel(floats(5, 6)))


def test_a_result_keeps_fortran_order():
    assert gk.jit(lambda a: a * a + a, backend=EVERYTHING)(floats(5, 6).T).flags.f_contiguous


def test_sizes_that_turn_out_to_broadcast_or_to_differ():
    def blend(a, b):
        return (a * b + b).max(axis=1)

    kernel = dynamic(blend, floats(4, 5), floats(4, 5))
    for shape in (4, 5), (1, 5), (4, 1), (3, 5), (4, 0):
        assert_same(blend, kernel, floats(4, 5), floats(*shape))
        assert_same(blend, kernel, floats(*shape), floats(*shape))


def forward_substitution(lower, b):
    x = np.zeros(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def orbit(matrix, b):
    x = b
    for _ in range(len(b) - 1):
        y = matrix @ x + np.array([1.0, x[0], 3.0]).sum()
        x = y / np.sqrt((y * y).sum())
    return x


def two_rows(matrix, b):
    previous, current = b, np.zeros(len(b))
    for i in range(len(matrix)):
        for j in range(len(b)):
            current[j] = 0.5 * previous[j - 1] + matrix[i, j]
        previous, current = current, previous
    return previous


def windows(matrix, b):
    out = np.zeros(len(b))
    for i in range(len(b)):
        part = matrix[i, i:][::-1] * b[i:]
        out[i] = out[i - 1] + np.cumsum(part)[-1] + part.argmax() + b[np.arange(i)].sum()
    return out


@pytest.mark.parametrize("function", [forward_substitution, orbit, windows, two_rows])
def test_array_statements_in_a_serial_loop_run_in_c(function):
    kernel = dynamic(function, floats(6, 6), floats(6))
    assert regions(kernel) == 1
    assert not any(isinstance(op, gk.ops.Loop) for _, op in kernel.program.body)
    for rows, length in (6, 6), (1, 1), (0, 0), (5, 6), (6, 5):
        assert_same(function, kernel, floats(rows, rows), floats(length))


def test_sizes_that_change_with_the_iteration_still_broadcast():
    def spread(matrix, b):
        for i in range(len(b)):
            b[i:] -= matrix[0, : len(b) - 2 * i]

    kernel = dynamic(spread, floats(2, 2), floats(2))
    assert regions(kernel) == 1
    for columns, length in (1, 1), (1, 3), (4, 4), (0, 2):
        assert_same(spread, kernel, floats(1, columns), floats(length))


def test_indices_are_checked_and_wrap():
    def gather(out, a, at, shift):
        for i in range(len(out)):
            out[i] = a[at[i]] + a[2 * i + shift]

    kernel = dynamic(gather, floats(3), floats(7), np.arange(3), 0)
    for last, shift in (6, 2), (-7, -7), (7, 0), (-8, 0), (0, 3), (0, -8), (-(2**63), 0):
        assert_same(gather, kernel, floats(3), floats(7), np.array([0, 1, last]), shift)
    with pytest.raises(IndexError, match="index 9 is out of bounds for an axis with size 7"):
        kernel(floats(3), floats(7), np.array([0, 9, 1]), 0)


def test_an_error_in_a_vector_loop_or_on_a_thread_is_the_first_one_of_its_iteration():
    def roots(x, out):
        total = 0.0
        for i in range(len(x)):
            out[i] = math.sqrt(-1.0 / float(x[i]))
            total += out[i]
        return total

    kernel = dynamic(roots, floats(1), floats(1), backend=THREADED, threads=3)
    for at, value in (0, -1.0), (5, 0.0), (9_999, 0.0), (7_001, 2.0):
        x = -floats(10_000)
        x[at] = value
        assert_same(roots, kernel, x, np.zeros(len(x)))


def test_reductions_in_lanes_and_on_threads():
    def summary(x):
        count, best, seen = 0, x[0], False
        for i in range(len(x) - 1, -1, -2):
            if x[i] > 1.0:
                count += 1
                seen = True
            best = max(best, x[i])
        y = x + 0.5
        return count, best, seen, y.max(), y.argmin(), (y > 2.4).any(), y.sum()

    kernel = dynamic(summary, floats(1), threads=2)
    for size in 1, 31, 100_001:
        x = floats(size)
        assert_same(summary, kernel, x)
        x[size // 2] = np.nan
        assert_same(summary, kernel, x)


def test_a_long_sum_is_accurate_and_the_same_for_any_number_of_threads():
    x = np.full(3_000_000, 0.1, np.float32)
    sums = [gk.jit(lambda x: (x * x).sum(), backend="c", threads=n)(x) for n in (1, 3)]
    assert sums[0] == sums[1] == pytest.approx(float(x[0] * x[0]) * len(x), rel=1e-6)


def test_exact_keeps_every_bit():
    def sums(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * x[i] + 0.1
        return total, (x * x + 0.1).sum()

    x = floats(5_000)
    compiled = gk.jit(sums, backend=EVERYTHING, exact=True)
    assert compiled(x) == sums(x)
    assert regions(compiled.kernel(x)) == 2


def test_what_c_cannot_run_stays_in_numpy_and_says_why():
    def sweeps(a):
        for _ in range(20):
            a[:] = np.unwrap(np.gradient(np.fft.fftshift(a)))
            for i in range(1, len(a)):
                a[i] -= 0.5 * a[i - 1]

    compiled = gk.jit(sweeps, backend=EVERYTHING)
    assert_same(sweeps, compiled, floats(9))
    remarks = [x.message for step in compiled.kernel(floats(9)).report.steps for x in step.remarks]
    assert any("stays in NumPy, because of np.fft.fftshift" in x for x in remarks)
    assert "i runs in C" in remarks


class Twice(gk.ops.Elementwise):
    x: gk.Operand = gk.operand()

    def evaluate(self, x):
        return x + x

    def c_expression(self, x):
        return f"2 * {x} /* twice */"


def test_an_op_gives_its_own_c():
    program = gk.trace(lambda a: gk.emit(Twice(a)) + 1.0, floats(5))
    kernel = gk.compile(program, backend=EVERYTHING)
    assert "/* twice */" in kernel.source
    np.testing.assert_array_equal(kernel(floats(5)), 2 * floats(5) + 1.0)


def test_names_and_comments_stay_text():
    text = "note */ #error one \\\n#error two ??/\r#error three"

    def build(double, größe):
        def body(i):
            gk.emit(Comment(text))
            double[i] = double[i - 1] + größe

        gk.ops.for_loop(1, 20, 1, (), body)

    program = gk.trace(build, floats(20), 1.0)
    program["i"].name = "int i; #error four"
    kernel = gk.compile(program, backend="c")
    a = np.zeros(20)
    kernel(a, 1.0)
    assert a.tolist() == list(range(20)) and "// note */" in kernel.source


def test_format_c_has_a_header_and_explicit_casts():
    source = format_c(gk.trace(lambda a, b: a * b, gk.f64[4], gk.i32[4]))
    assert "f64 *restrict a_" in source and "i32 *restrict b_" in source and "((f64)t_" in source
    with pytest.raises(gk.GraphkitError, match="C cannot express"):
        format_c(gk.trace(np.sort, gk.f64[4]))


def forever(a):
    while a[0] > 0:
        a[1] += 1


def very_long(a):
    total = 0
    for i in range(2**62):
        total ^= i % 7 + int(a[0])
    return total


def forever_on_a_helper(a):
    for i in range(len(a)):
        while a[i] > 0 and i == len(a) - 1:
            a[i] += 1.0


@pytest.mark.parametrize("function", [forever, very_long, forever_on_a_helper])
def test_ctrl_c_stops_a_loop(function):
    kernel = dynamic(function, floats(40), backend=THREADED, threads=2)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))  # It needs the GIL.
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            kernel(floats(40))
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="AddressSanitizer's malloc stays locked in a child that forks while a thread is in it",
)
def test_threads_work_after_a_fork_and_at_exit():
    script = (
        "import atexit, os, numpy as np, graphkit as gk\n"
        "program = gk.trace(lambda x: (x * x).sum(), gk.f64[None])\n"
        "def run(): print(gk.compile(program, backend='c')(np.ones(10**6)), flush=True)\n"
        "atexit.register(run)\n"
        "if os.fork(): os.wait()\n"
        "else: run(); os.fork() and os.wait()\n"
    )
    root = Path(gk.__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert done.stdout.split() == ["1000000.0"] * 4, done.stderr


@settings(max_examples=12, deadline=None, derandomize=True)
@given(programs(dtypes=["bool", "uint8", "int32", "int64", "float32", "float64"]))
def test_random_programs(case):
    kernel = gk.compile(case.program, backend=CBackend(min_work=0, flags=("-O0",)))
    assert_same(lambda *args: gk.interpret(case.program, *args), kernel, *case.args)


def test_float32_tanh_is_within_four_ulp_everywhere():
    x = np.arange(0, 2**32, 997, dtype=np.uint64).astype(np.uint32).view(np.float32)
    x = np.append(x, np.float32([np.inf, -np.inf, -0.0]))
    actual = gk.jit(lambda x: -np.tanh(-x), backend="c")(x)
    with np.errstate(invalid="ignore"):
        expected = np.tanh(x.astype(np.float64)).astype(np.float32)
    numbers = ~np.isnan(x)
    assert np.array_equal(np.isnan(actual), ~numbers)
    assert np.abs(actual.view(np.int32) - expected.view(np.int32))[numbers].max() <= 4


def assigns_nothing(a, k):
    for i in range(1, a.shape[0]):
        a[i][:-1] -= k


def assigns_an_empty_range(a, k):
    for i in range(a.shape[0]):
        a[i, k:k] = 1.0


@pytest.mark.parametrize("function", [assigns_nothing, assigns_an_empty_range])
def test_assigning_no_elements_of_a_read_only_array_raises(function):
    frozen = floats(4, 1)
    frozen.flags.writeable = False
    static = gk.compile(gk.stage(function, frozen, gk.index), backend=EVERYTHING)
    for kernel in static, dynamic(function, frozen, 1):
        assert regions(kernel)
        with pytest.raises(ValueError, match="read-only"):
            kernel(frozen, 1)
        assert_same(function, kernel, floats(4, 1), 1)


def test_a_constant_that_a_region_reads_is_not_copied_on_each_call():
    weights = np.ones(1000, np.float32)
    program = gk.trace(lambda x: np.maximum(x * weights + 1, 0), gk.f32[500, 1000])
    source = gk.compile(program, backend="c").source
    assert "in C:" in source and "arrayconst()" not in source


def test_a_size_that_an_earlier_region_computes_is_no_part_of_a_later_test():
    def function(x, s, w):
        n = x.shape[0]
        y = x.reshape(n, 48, n, n)
        return y * np.exp(y) * ((w @ s.reshape(n, 1, 48, 1)).reshape(n, 48, 1, 1) + 1)

    types = gk.f64[None, 48, None, None], gk.f64[None, 1, 48, 1], gk.f64[1, 48, 48]
    args = np.ones((9, 48, 9, 9)), np.ones((9, 1, 48, 1)), np.ones((1, 48, 48))
    assert np.allclose(gk.compile(gk.trace(function, *types), backend="c")(*args), function(*args))


def test_stores_to_one_element_on_every_side_of_a_branch_are_one():
    def function(x, y):
        below = 0
        for i in range(len(x)):
            if x[i] > 0.5:
                x[i] -= 0.5
            elif x[i] < -0.5:
                below += 1
                x[i] += 0.5
            else:
                x[i] = 0.0
            if x[i] > 0:
                y[i] = 1.0
            else:
                y[0] = 2.0
        return below

    args = np.linspace(-2, 2, 99), np.zeros(99)
    kernel = gk.jit(function, backend="c")
    assert_same(function, kernel, *args)
    native = next(op for _, op in kernel.kernel(*args).program.walk() if op.sealed)
    assert sum(isinstance(op, gk.ops.Store) for _, op in native.body.walk()) == 3


def first_rise(x, start, level):
    for i in range(start, len(x) - 1):
        if x[i + 1] - x[i] > level and x[i] >= 0:
            return i
    return -1


def last_look(x, level):
    for value in x:
        if value > level:
            break
    return value


def search_that_divides(x, level):
    for i in range(len(x)):
        if 1 / (i - 300) + x[i] > level:
            return i
    return -1


@pytest.mark.parametrize("place", [0, 1, 255, 256, 257, 511, 512, 1023, 1024, None])
def test_a_long_search_stops_at_the_first_hit(place):
    x = np.zeros(1025)
    if place is not None:
        x[place::7] = 2.0
    for size in 1025, 1024, 512, 257, 256, 1:
        assert_same(first_rise, dynamic(first_rise, x, 0, 1.0), x[:size], 3, 1.0)
        assert_same(last_look, dynamic(last_look, x, 1.0), x[:size] - np.arange(size) / 1e4, 1.0)
    assert_same(search_that_divides, dynamic(search_that_divides, x, 1.5), x, 1.5)


def test_only_a_search_that_cannot_fail_skips_ahead():
    def skips(function):
        return "lanes" in dynamic(function, np.zeros(3), 1.0).source

    assert skips(last_look) and not skips(search_that_divides)


def test_a_roll_of_any_size_has_a_middle_with_no_test():
    def blur(x):
        return x + np.roll(x, 1) + np.roll(x, -2)

    kernel = dynamic(blur, floats(5))
    for size in 0, 1, 2, 3, 100:
        assert_same(blur, kernel, floats(size))
    steps = [step for outer in kernel.report.steps for x in outer.excerpts for step in x.steps]
    assert any(step.hits.get("peeled") for step in steps)


def sum_of_grown_lists(x):
    return np.add([v for v in x if v > 0], [v for v in x if v > 99])


def store_to_nothing(x):
    out = np.zeros((0, 3))
    for _ in range(3):
        out[...] = x[x > 0]
    return out


@pytest.mark.parametrize("function", [sum_of_grown_lists, store_to_nothing])
def test_sizes_must_match_even_if_the_result_is_empty(function):
    kernel = gk.jit(function, backend=EVERYTHING)
    assert isinstance(assert_same(function, kernel, floats(4)).error, ValueError)
    assert assert_same(function, kernel, np.array([1.0, 0, 0, 0])).error is None


def spreads(x, width):
    out = np.zeros(len(x))
    for i in range(len(x) - 2):
        window = x[i + 2 : i + width]
        out[i] = window.max() - window[window.argmin()]
    return out


def test_a_window_that_may_be_empty_does_not_keep_its_loop_in_order():
    kernel = dynamic(spreads, floats(300), 5, backend=THREADED)
    loops = [op for _, op in kernel.program.walk() if isinstance(op, ParallelFor)]
    assert any(op.iterator.name == "i" and not op.inits for op in loops)
    assert assert_same(spreads, kernel, floats(300), 5).error is None
    assert isinstance(assert_same(spreads, kernel, floats(300), 2).error, ValueError)


@pytest.mark.parametrize("width", [3, 40])
def test_extremes_and_their_positions_follow_numpy_on_nans_and_ties(width):
    def extremes(x, y):
        positions = x.argmax(1), x.argmin(1), x.argmax(0)
        return *positions, x.max(1), np.minimum(x, y), np.fmax(x, y), np.fmin(x, y)

    values, chances = [np.nan, -np.inf, np.inf, 1, 2], [0.05, 0.45, 0.1, 0.2, 0.2]
    x, y = np.random.default_rng(0).choice(values, (2, 60, width), p=chances)
    kernel = dynamic(extremes, x, y)
    assert regions(kernel)
    assert_same(extremes, kernel, x, y)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble])
def test_a_call_back_may_use_a_constant_of_a_type_that_c_lacks(dtype):
    def at_least(x, out):
        for i in range(1, len(x)):
            out[i] = max(200, x[i])

    for n in 3, 40:
        args = (floats(n) * 200).astype(dtype), np.zeros(n)
        assert_same(at_least, dynamic(at_least, *args), *args)
