import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import assert_same, floats

import graphkit as gk
from graphkit import ops


def peak_bytes(function, *args):
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def layers(x, w, out):
    hidden = x
    for _ in (0,) * 200:
        hidden = np.tanh(hidden @ w + x)
    out[...] = hidden


def test_a_long_chain_needs_few_buffers():
    args = floats(64, 64), floats(64, 64, seed=1) / 64, np.zeros((64, 64))
    kernel = gk.jit(layers, backend="numpy")
    plan = kernel.kernel(*args).memory
    assert len(plan.buffers) <= 3
    assert plan.peak_bytes <= 3 * args[0].nbytes < plan.unplanned_bytes / 100
    assert all(buffer.offset % 64 == 0 for buffer in plan.buffers)
    assert_same(layers, kernel, *args)


@pytest.mark.parametrize("size", [40_000, 1_000_000])
def test_a_static_kernel_with_explicit_outputs_allocates_no_array_data(size):
    def graph(a, b, total, product):
        ops.add_n(a, b, a, out=total)
        ops.mul_n(np.sqrt(a * a), b, total - total.max(), out=product)

    kernel = gk.compile(gk.stage(graph, *[gk.f64[size]] * 4), threads=1)
    args = [floats(size, seed=seed) for seed in range(4)]
    kernel(*args)
    assert peak_bytes(kernel, *args) < 32_000
    a, b, total, product = args
    np.testing.assert_allclose(product, np.abs(a) * b * (total - total.max()))


def test_results_and_carried_values_are_not_in_the_arena():
    def function(x, n):
        previous = x * 1.5
        current = previous + 1.0
        for _ in range(n):
            previous, current = current, (current + previous) * 0.5
        return (current * 2.0 + 1.0)[1:], previous

    kernel = gk.jit(function)
    first = kernel(floats(9), 3)
    kept = [x.copy() for x in first]
    assert_same(function, kernel, floats(9, seed=1), 4)
    np.testing.assert_array_equal(np.concatenate(first), np.concatenate(kept))


def test_a_buffer_outlives_the_loop_that_reads_it():
    def function(x, out):
        table = np.exp(x)
        for i in range(len(out)):
            out[i] = np.sort(np.sin(table * out[i - 1]) + np.cos(x))[0]

    assert_same(function, gk.jit(function), floats(6), floats(4))


def test_the_arena_does_not_change_memory_order():
    def function(x):
        return (x + 1.0) * (x - 1.0) * 2.0

    kernel = gk.jit(function)
    assert kernel(floats(4, 3)).flags.c_contiguous
    assert kernel(np.asfortranarray(floats(4, 3))).flags.f_contiguous


def test_threads_do_not_share_an_arena():
    def function(x):
        return np.sort(np.sin(x) * np.cos(x) + x)[::1000].sum()

    kernel, inputs = gk.jit(function), [floats(20_000, seed=seed) for seed in range(8)] * 10
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(kernel, inputs)) == [function(x) for x in inputs]


def test_large_temporaries_are_freed_as_in_the_plain_function():
    def function(x):
        for _ in (0,) * 10:
            x = np.sort(x)
            x = np.roll(x, 1) + 1.0
        return x

    x = floats(500_000)
    kernel = gk.jit(function)
    kernel(x)
    assert peak_bytes(kernel, x) < 4 * x.nbytes


@pytest.mark.parametrize(("turn", "is_planned"), [(lambda x: x, True), (np.transpose, False)])
def test_temporaries_of_a_carried_array_are_planned_if_it_stays_in_c_order(turn, is_planned):
    def function(x, steps):
        for _ in range(steps):
            x = turn(np.sin(x) * np.cos(x) + 1)
        return x * 2

    x = np.random.default_rng(0).random((50, 50))
    kernel = gk.jit(function, backend="numpy").kernel(x, 3)
    assert (kernel.memory.peak_bytes > 0) == is_planned
    assert kernel(x, 3).strides == function(x, 3).strides
    assert np.array_equal(kernel(x, 3), function(x, 3))
