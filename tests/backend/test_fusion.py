"""Tiles must not change an answer, whatever the layout, the tile size and the threads."""

import numpy as np
import pytest
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit import ops
from graphkit.backends import NumPyBackend
from graphkit.backends.numpy.layout import cut, in_pairs, tile_extents
from graphkit.ops.fused import Fused


def softmax(x, y):
    e = np.exp(x - x.max(axis=1)[:, None])
    return e / e.sum(axis=1, keepdims=True)


def in_place(x, y):
    t = x * 2.0
    t += y
    x -= t
    y[...] = x * t
    return t


def masked(x, y):
    x[x * y < 0] = 0
    x[y > 2] = 0.5


def clamped(x, y):
    t = x + y
    t[t < 0] = 0
    t[y > 2] = x[0, 0]
    return t


def stencil(x, y):
    x[1:-1] = 0.5 * (x[:-2] + x[2:]) + y[1:-1]


def transposed_update(x, y):
    x[:5, :5] += x[:5, :5].T * y[:5, :5]


def escaping_view(x, y):
    t = x + y
    turned = t.T
    return turned, t, turned * 2.0


ONE_KERNEL = [
    softmax,
    in_place,
    clamped,
    lambda x, y: x / np.linalg.norm(y, axis=1, keepdims=True),
    lambda x, y: x * y + np.sin(x),
    lambda x, y: (x * y).sum(),
    lambda x, y: (x * y).mean(axis=0),
    lambda x, y: (x - y).mean(),
    lambda x, y: ((x > y).mean(), (x > y).sum(axis=0), (x > y).any(axis=1)),
    lambda x, y: (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True),
    lambda x, y: np.argmin(((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=2), axis=1),
    lambda x, y: np.cumsum(x * y, axis=1) * 2.0,
    lambda x, y: np.where(x > y, x, 0).astype(np.float32).max(axis=0),
    lambda x, y: np.clip(x * y[0], -1, 1).T + 1,
    lambda x, y: y[0][(np.abs(x) % 5).astype(np.int64)] * x,
    lambda x, y: np.abs(x * y) ** 0.5 + 2.0**x,
    lambda x, y: ((x[:, :3] * y[:, :3]) - 1).sum(axis=1),
    lambda x, y: ((x * y).sum(axis=()), (x * x).mean(axis=())),
    lambda x, y: (x - x.mean(axis=0)) / x.std(axis=0),
]
SEVERAL = [
    stencil,
    masked,
    lambda x, y: (np.diff(x, 2, 0), np.diff(x > y), np.ptp(x * y, axis=1), np.ptp(x)),
    transposed_update,
    escaping_view,
    lambda x, y: ((x + y).max(axis=1), (x - y).min(axis=1, keepdims=True), (x / y).prod(axis=1)),
    lambda x, y: x * y - (x * y).mean(),
    lambda x, y: (x * y) / (x * y).sum(axis=0),
    lambda x, y: np.exp(y[0]) * x + np.cos(x[:, :1]),
    lambda x, y: np.argmax(x * y),
    lambda x, y: (x + y)[:5, :5] - (x + y)[:5, :5].sum(axis=1),
    lambda x, y: ((x + x).ravel(), (x * 2.0).reshape(-1)),
]
LAYOUTS = {
    "c": lambda x: x,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::-2, ::3],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("function", ONE_KERNEL + SEVERAL)
def test_tiles_give_the_plain_answer(function, layout):
    for tile_size, threads in (3, 1), (20, 3):
        kernel = gk.jit(function, backend=NumPyBackend(tile_size, 0), threads=threads)
        for shape in (11, 7), (6, 9):  # The second call compiles for any sizes.
            args = [LAYOUTS[layout](floats(*shape, seed=seed)) for seed in (0, 1)]
            assert_same(function, kernel, *args)
            expected, actual = (f(*(x.copy("K") for x in args)) for f in (function, kernel))
            if isinstance(expected, np.ndarray):
                assert actual.flags.c_contiguous == expected.flags.c_contiguous


@pytest.mark.parametrize("function", ONE_KERNEL)
def test_these_need_no_full_size_temporary(function):
    x = floats(11, 7)
    program = gk.jit(function, backend=NumPyBackend(3)).kernel(x, x + 1).program
    assert 1 <= count(program, Fused) <= 2
    assert not any(isinstance(op, ops.Elementwise) and sym.ndim > 1 for sym, op in program.body)


def test_dynamic_sizes_may_broadcast_at_run_time():
    def function(x, y):
        return (x * 2.0 + y).mean(axis=1)

    kernel = gk.compile(gk.stage(function, *[gk.f64[None, None]] * 2), backend=NumPyBackend(2))
    for shapes in [(5, 4), (5, 4)], [(1, 4), (5, 4)], [(5, 1), (1, 4)], [(5, 4), (3, 4)]:
        assert_same(function, kernel, *(floats(*shape) for shape in shapes))


def test_a_smaller_operand_is_computed_once():
    program = (
        gk.jit(lambda x, y: np.exp(y) * x + 1, backend=NumPyBackend(3))
        .kernel(floats(9, 5), floats(5))
        .program
    )
    (kernel,) = [op for _, op in program.body if isinstance(op, Fused) and count(op.body, ops.Mul)]
    assert count(kernel.body, ops.Exp) == 0


def test_a_single_op_is_not_tiled():
    kernel = gk.jit(lambda x: np.roll(x, 1) + x, backend=NumPyBackend(3))
    assert count(kernel.kernel(floats(9, 5)).program, Fused) == 0


def test_exact_keeps_the_bits_of_sums_and_powers():
    def function(x):
        return (x**3 * x).sum(), x.mean(axis=0), x.var(axis=1)

    kernel = gk.jit(function, backend=NumPyBackend(50, 0), exact=True)
    assert_same(function, kernel, floats(300, 200, dtype=np.float32), rtol=0, atol=0)


def test_sums_do_not_depend_on_the_number_of_threads():
    x = floats(100_001, dtype=np.float32)
    backend = NumPyBackend(500, 0)
    totals = {gk.jit(lambda x: np.exp(x).sum(), backend=backend, threads=n)(x) for n in (1, 2, 5)}
    assert len(totals) == 1


def test_long_float32_sums_stay_accurate():
    x = np.full(20_000_000, 0.1, np.float32)
    assert gk.jit(lambda x: (x * x).sum())(x) == pytest.approx(200_000, rel=1e-5)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.int8, np.complex64, np.complex128, bool]
)
def test_large_selects_keep_every_bit(dtype):
    def function(mask, a, b):
        return np.where(mask, a, b), np.where(mask, a, 0)

    special = np.resize([np.nan, -0.0, np.inf, 1.0, 3.0], 300_000)
    with np.errstate(all="ignore"):
        args = floats(300_000) > 0, special.astype(dtype), floats(300_000, seed=1).astype(dtype)
    for expected, actual in zip(function(*args), gk.jit(function)(*args)):
        assert actual.tobytes() == expected.tobytes()


def test_an_error_in_one_tile_reaches_the_caller_and_the_pool_goes_on():
    kernel = gk.jit(lambda table, at: table[at] * 2.0, backend=NumPyBackend(4, 0), threads=3)
    at = np.arange(100) % 5
    with pytest.raises(IndexError):
        kernel(np.ones(5), np.append(at[1:], 5))
    assert kernel(np.ones(5), at).sum() == 200


class Softplus(ops.Elementwise):
    x: gk.Operand = gk.operand()

    def evaluate(self, x):
        return np.log1p(np.exp(x))


def test_a_users_elementwise_op_fuses():
    x = floats(50)
    kernel = gk.compile(
        gk.trace(lambda x: gk.emit(Softplus(x * 2.0)) + x, x), backend=NumPyBackend(8)
    )
    assert [type(op) for _, op in kernel.program.body if op.blocks] == [Fused]
    np.testing.assert_allclose(kernel(x), np.log1p(np.exp(x * 2.0)) + x)


def test_a_check_does_not_split_a_kernel_but_comes_before_a_write():
    def reads(x):
        y = x * x - 1.0
        assert not (y < 0).any(), "negative"
        return np.sqrt(y).sum()

    def writes(x):
        y = x * x - 1.0
        assert not (y < 0).any(), "negative"
        x[:] = y + 1.0
        x *= 2

    for function in reads, writes:
        kernel, x = gk.jit(function, backend=NumPyBackend(4)), np.linspace(0, 9, 30)
        assert_same(function, kernel, x + 1)
        with pytest.raises(AssertionError, match="negative"):
            kernel(x)
        assert x[-1] == 9
        assert count(kernel.kernel(x).program, Fused) == (1 if function is reads else 2)


def test_a_mask_does_not_broadcast():
    def function(x, y):
        y[x > 0] = 1.0

    kernel = gk.compile(gk.stage(function, gk.f64[None], gk.f64[None]), backend=NumPyBackend(2))
    for size in 1, 6:
        assert_same(function, kernel, floats(size), floats(6))


def test_nothing_that_can_fail_overtakes_a_check():
    def gathers(x, at):
        shifted = at - 1
        assert not (at > len(x)).any(), "too far"
        return x[shifted]

    def loads(x, at):
        assert not (at > len(x)).any(), "too far"
        return x[at[-1]]

    for function in gathers, loads:
        kernel = gk.jit(function, backend=NumPyBackend(4))
        with pytest.raises(AssertionError, match="too far"):
            kernel(floats(30), np.arange(30) * 2)


def test_the_store_that_ends_a_large_stencil_is_tiled_too():
    def relax(u):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])

    u = floats(2000, 500)
    kernel = gk.jit(relax, backend="numpy")
    assert count(kernel.kernel(u).program, Fused) == 2
    expected = u.copy()
    relax(expected)
    kernel(u)
    np.testing.assert_array_equal(u, expected)


def test_cheap_work_on_narrow_elements_is_not_tiled():
    def fused(dtype):
        x = np.ones(1_000_000, dtype)
        return count(gk.jit(lambda x: x + x * x, backend="numpy").kernel(x).program, Fused)

    assert (fused(np.int8), fused(np.float64)) == (0, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x - x.mean()) / x.std(),
        lambda x: x.var(axis=0, ddof=1) / x.mean(axis=0),
        lambda x: (x - x.mean(axis=0, keepdims=True)) / x.std(axis=0, keepdims=True),
        lambda x: (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True),
    ],
)
def test_a_variance_shares_the_mean_beside_it(function):
    kernel, x = gk.jit(function, backend=NumPyBackend(20)), floats(11, 7)
    assert_same(function, kernel, x)
    assert count(kernel.kernel(x).program, ops.Mean) == 1


@pytest.mark.parametrize(
    ("sizes", "pinned", "expected"),
    [([60_001, 8], (1,), 4), ([300_000], (), 4), ([110_000], (), 2), ([3, 100_000], (), 6)],
)
def test_tiles_come_in_pairs(sizes, pinned, expected):
    order = list(range(len(sizes)))
    extents = in_pairs(sizes, order, pinned, tile_extents(sizes, order, pinned, 131_072))
    assert len(cut(sizes, extents, order, [])) == expected
