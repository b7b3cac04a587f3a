"""What C cannot run is called back from inside the loop, and C gives way where it must."""

import gc
import math

import numpy as np
import pytest
from native.helpers import EVERYTHING, THREADED, assert_same, dynamic
from oracle import count, floats
from scipy import linalg, special

import graphkit as gk
from graphkit import ops
from graphkit.transformers.native.regions import CallBack, Native


def is_one_region(kernel):
    """Whether the kernel's first loop is in a native block."""

    def first(block):
        for _, op in block:
            if isinstance(op, ops.Loop) or (isinstance(op, Native) and count(op.body, ops.Loop)):
                return op
            if op.blocks and (found := first(op.blocks[0])):
                return found

    return isinstance(first(kernel.program.body), Native)


def progress(x):
    level = 0.0
    for i in range(len(x)):
        level = 0.9 * level + x[i]
        if i % 20 == 0:
            print(f"step {i}: {level:.3f}", x[i : i + 2])
    return level


def complaint(x):
    total = 0.0
    for i in range(len(x)):
        total = total / 2 + x[i]
        if total > 4:
            raise ValueError(f"too much at {i}")
    return total


def rare_spectra(x):
    state, peaks = np.zeros(8), 0.0
    for i in range(len(x)):
        state[i % 8] = 0.5 * state[(i + 7) % 8] + x[i]
        if i % 16 == 15:
            spectrum = np.abs(np.fft.rfft(state))
            spectrum[0] = 0
            values, vectors = np.linalg.eigh(np.outer(state, state) + np.eye(8))
            peaks += spectrum.max() + values[-1] + abs(vectors[0, -1]) + special.erfcx(peaks)
    return peaks


def written_by_python(x):
    grid, total = np.ones((3, 3)), 0.0
    for i in range(len(x)):
        total += grid[i % 3, 1] * x[i]
        if i % 10 == 0:
            np.fill_diagonal(grid[1:], total)
            x[i + 1 : i + 4].sort()
    return total, grid


def views_from_python(x):
    total = 0.0
    for i in range(len(x) - 6):
        total += x[i] / 3
        if i % 7 == 0:
            turned = np.rot90(x[i : i + 6].reshape(2, 3))
            turned[0, 1] = total
    return total


def read_only_from_python(x):
    total = 0.0
    for i in range(len(x) - 6):
        total += x[i]
        x[i] = total / 2
        if i % 7 == 0:
            windows = np.lib.stride_tricks.sliding_window_view(x[i : i + 6], 2)
            if total > 5:
                windows[0, 0] = 0
    return total


def kept_from_python(x):
    older = newer = np.zeros(3)
    for i in range(len(x) - 3):
        x[i + 1] += x[i] / 4
        if i % 9 == 0:
            older, newer = newer, linalg.solve_triangular(np.tri(3), x[i : i + 3])
    return older, newer


def half_precision(x):
    total = 0.0
    for i in range(len(x)):
        total = total / 2 + x[i]
        if i % 30 == 0:
            total += float(np.float16(total) * np.float16(3))
    return total


def large_from_python(x):
    digits = 0
    for i in range(len(x)):
        x[i] += digits
        if i % 25 == 0:
            digits += pow(3, i, 10**30) % 7
    return digits


def hashed_and_printed(x):
    state, seen = 1, np.zeros(4)
    for i in range(len(x)):
        for k in range(3):
            seen[k] += x[i]
            if x[i] > 0 or k:
                state = state * 3 + k
        if i % 13 == 0:
            print(state, seen)
    return state, seen


def growing_until(x):
    product, i = 1, 0
    while i < len(x):
        x[i] *= 2
        for step in range(5, 0, -2):
            product *= step + i
            if product % 11 == 3:
                break
            x[i] += 1
        i += 1
    return product


@pytest.mark.parametrize(
    "function",
    [
        *(progress, complaint, rare_spectra, written_by_python, views_from_python),
        *(read_only_from_python, kept_from_python, half_precision, hashed_and_printed),
        growing_until,
    ],
)
def test_a_loop_stays_native_around_it(function):
    kernel = dynamic(function, floats(3))
    assert is_one_region(kernel)
    for x in floats(0), floats(70), floats(90, seed=1), floats(200)[::2] / 9:
        assert_same(function, kernel, x)


def test_an_int_from_python_may_be_too_large():
    huge = gk.opaque(lambda n: calls.append(n) or 7**n, gk.index)

    def function(x):
        total = 0
        for i in range(len(x)):
            x[i] += total % 5
            if i % 10 == 0:
                total += huge(i)
        return total

    calls = []
    assert_same(function, kernel := dynamic(function, floats(3)), floats(45))
    assert is_one_region(kernel) and calls == [0, 10, 20, 30, 40] * 2


def test_python_may_keep_an_array_that_c_has_made():
    kept = []
    keep = gk.opaque(kept.append)

    def function(x):
        level = np.zeros(3)
        for i in range(len(x)):
            level = level / 2 + x[i]
            if i % 10 == 0:
                keep(level[1:] * 2)
        return level

    kernel = gk.jit(function, backend=EVERYTHING)
    function(floats(50))
    kernel(floats(50))
    assert is_one_region(kernel.kernel(floats(50)))
    gc.collect()
    np.testing.assert_allclose(kept[5:], kept[:5])


def test_an_interrupt_in_python_leaves_the_region():
    def interrupt(i):
        raise KeyboardInterrupt

    stop = gk.opaque(interrupt)

    def function(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
            if i == 30:
                stop(i)

    with pytest.raises(KeyboardInterrupt):
        gk.jit(function, backend=EVERYTHING)(floats(50))


def test_threads_leave_singular_matrices_to_numpy():
    def inverses(mats):
        out = np.empty_like(mats)
        for k in range(len(mats)):
            out[k] = np.linalg.inv(mats[k]) * math.sin(k)
        return out

    mats = floats(400, 3, 3)
    mats[::7] = np.arange(9.0).reshape(3, 3) + 1e-9 * np.eye(3)
    kernel = gk.jit(inverses, backend=THREADED, threads=2)
    assert assert_same(inverses, kernel, mats).error is None
    assert "gk_spread(context, loop" in kernel.source
    mats[333] = 1
    assert isinstance(assert_same(inverses, kernel, mats).error, np.linalg.LinAlgError)


def test_the_size_of_a_product_decides_when_the_kernel_runs():
    def powers(a, steps):
        m, trace = a, 0.0
        for _ in range(steps):
            m = m @ a / 9
            for i in range(len(a)):
                for j in range(len(a)):
                    trace = trace / 2 + m[i, j]
        return trace

    kernel = dynamic(powers, floats(2, 2), 1)
    assert count(kernel.program, CallBack) == 1
    for n in 3, 50:
        assert_same(powers, kernel, floats(n, n), 4)


def test_a_loop_that_is_mostly_calls_stays_in_python():
    def function(x):
        for i in range(1, len(x)):
            x[i] = np.sinc(x[i - 1])

    assert not is_one_region(gk.jit(function, backend="c").kernel(floats(500)))


@pytest.mark.parametrize("exact", [False, True])
def test_special_functions_that_the_c_library_has(exact):
    def tabulate(x, out):
        for i in range(1, len(x)):
            v, w = x[i], x[i - 1]
            out[i, :3] = special.erf(v), special.erfc(v), special.ndtr(v)
            out[i, 3:] = special.expit(v), special.gammaln(v), special.xlogy(v, w)

    edges = [np.nan, 0, -1, 0, 0, np.inf, -np.inf, -0.0, 1, 2, -800, 800, 1e300, 1e-310, -2.5, -30]
    x = np.r_[edges, np.linspace(-9.1, 9, 200)]
    expected, found = np.zeros((2, len(x), 6))
    kernel = gk.jit(tabulate, backend="c", exact=exact)
    tabulate(x, expected)
    kernel(x, found)
    np.testing.assert_allclose(found, expected, rtol=0 if exact else 1e-12)
    assert ("gk_gammaln(" in kernel.source) is not exact
