"""Python's ints and powers keep their values in vectorized loops."""

import itertools
import math

import numpy as np
import pytest
from loops.loop_programs import define, outcome, vectorized

import graphkit as gk

EDGES = [0, 1, -1, 7, 2**53, 2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63), 3 * 2**60 + 1]


def assert_exact(function, *args, strip_size=4, expect="is vectorized"):
    program, said = vectorized(function, args, dynamic=True, strip_size=strip_size)
    assert expect in said[0]
    assert repr(shown(outcome(gk.compile(program), args))) == repr(shown(outcome(function, args)))


def shown(results):
    return results if isinstance(results, type) else [np.asarray(x).tolist() for x in results]


@pytest.mark.parametrize(
    "expression",
    [
        "-u",
        "abs(u)",
        "u // -1",
        "u // (v | 1)",
        "u / (v | 1)",
        "u / 3",
        "10**17 / (u | 1)",
        "(u + v) // 2",
        "(u - v) % 1000",
        "u * 4 // 8",
        "u == float(v)",
        "float(u) < v",
        "u > 9007199254740992.0",
        "float(u) != u",
        "np.float32(u + 2**29)",
        "int(float(u) * 4.0) % 7",
        "math.floor(v * 1e10) > u",
        "(u if v > 0 else -u) // 2",
    ],
)
@pytest.mark.parametrize("store", ["=", "+="])
def test_ints_from_data(expression, store):
    function = define(
        "def nest(a, b, out):\n"
        "    for i in range(len(a)):\n"
        "        u, v = int(a[i]), int(b[i])\n"
        f"        out[i, 0] {store} 1\n"
        f"        out[i, 1] {store} {expression}\n"
    )
    a, b = np.array([*itertools.product(EDGES, EDGES)]).T
    assert_exact(function, a.copy(), b.copy(), np.zeros((len(a), 2)))


@pytest.mark.parametrize("values", [[2**62] * 9, [-(2**63)] * 3, [2**63 - 1, 1, -5] * 4, [1] * 9])
@pytest.mark.parametrize("start", [0, 2**63 - 1, 2**70])
def test_a_sum_outgrows_64_bits(values, start):
    def sums(x, seen, total):
        negated = 0
        for i in range(len(x)):
            seen[i] += 1
            total += int(x[i])
            negated -= int(x[i])
        return total, negated

    assert_exact(sums, np.array(values), np.zeros(len(values)), start)


@pytest.mark.parametrize("start", [0, 2**53 - 3, 2**63 - 6, 2**63 - 2, -(2**63) - 2, 2**80])
@pytest.mark.parametrize("step", [1, 2**62])
def test_iterators_and_arguments_of_any_size(start, step):
    def thirds(start, step, limit, out):
        count = 0
        for i in range(start, start + 6 * step, step):
            out[(i - start) // step] = i / 3
            count += i == limit
        return count

    def clipped(start, x, out):
        for i in range(len(x)):
            out[i] = max(start, i) % 10 if x[i] else -1

    assert_exact(clipped, start, np.arange(6), np.zeros(6))
    assert_exact(thirds, start, step, float(start + 4), np.zeros(6), expect="")


@pytest.mark.parametrize("step", [2, 2**62, 2**63 - 1, 2**64])
def test_a_long_step_ends_an_inner_loop(step):
    def visit(out, step):
        for i in range(len(out)):
            for j in range(i, min(step, len(out)), step):
                out[j] += 1

    assert_exact(visit, np.zeros(30), step)


def test_an_index_does_not_wrap_into_range():
    def lookup(table, k, out):
        for i in range(len(k)):
            out[i] = table[int(k[i]) * 4 + 1]

    def count(k, bins):
        for i in range(len(k)):
            bins[k[i]] += 1

    for k in [0, 1], [0, 2**62]:
        assert_exact(lookup, np.arange(8.0), np.array(k), np.zeros(2))
    for k in [0, 1], [0, 2**64 - 1]:
        assert_exact(count, np.array(k, np.uint64), np.zeros(5))


def test_a_long_python_int_beside_unsigned_lanes():
    def mix(h, key):
        for i in range(len(h)):
            if h[i] > 2:
                h[i] = h[i] ^ key

    for key in 2**64 - 1, 2**64, -1:
        assert_exact(mix, np.arange(6, dtype=np.uint64), key)
        assert_exact(mix, np.zeros(6, dtype=np.uint64), key)


def test_an_overflow_after_an_update_in_place_raises():
    def triple(x, turns):
        for i in range(len(x)):
            for _ in range(turns):
                x[i] = int(x[i]) * 3 // 2

    kernel = gk.compile(vectorized(triple, (np.ones(4, int), 0))[0])
    with pytest.raises(OverflowError, match="outgrew 64 bits"):
        kernel(np.full(4, 2**62), 1)


SPECIAL = [-np.inf, -0.0, 0.0, 4.0, np.inf, np.nan]


@pytest.mark.parametrize(
    "expression",
    [
        "x[i] ** 0.5",
        "float(x[i]) ** 0.5",
        "x[i] ** half",
        "x[i] ** y[i]",
        "np.float32(x[i]) ** 0.5",
        "np.power(x[i], 0.5)",
        "x[i : i + 1] ** 0.5",
        "x[i : i + 1] ** half",
        "x[i : i + 1] ** y[i]",
        "0.0 ** float(x[i])",
    ],
)
def test_powers(expression):
    function = define(
        f"def nest(x, y, half, out):\n    for i in range(len(x)):\n        out[i] = {expression}\n"
    )
    assert_exact(function, np.array(SPECIAL), np.full(6, 0.5), 0.5, np.zeros((6, 1)))


def test_a_factor_stays_inside_a_sum():
    def scaled(a, s, out):
        for i in range(len(a)):
            for j in range(len(s)):
                out[i, j] = (s[j] * a[i] * a[0]).sum()

    a = np.array([[1.0, 1, 1], [2, -1, 1], [np.inf, 0, 1]])
    assert_exact(scaled, a, np.array([1.0, 0, math.inf]), np.zeros((3, 3)))


def test_a_long_constant_is_stored_only_where_python_stores_it():
    def mark(x, unsigned, small):
        for i in range(len(x)):
            if x[i] > 0:
                unsigned[i] = 2**64 - 1
            if x[i] > 1:
                small[i] = 2**70

    for x in [0, 1], [0, 2]:
        assert_exact(mark, np.array(x), np.zeros(2, np.uint64), np.zeros(2, np.int8))


def test_a_negative_size_raises_though_only_the_size_is_used():
    def sizes(k, out):
        for i in range(len(out)):
            out[i] = len(np.empty(k)) + i

    for k in 2, -2:
        assert_exact(sizes, k, np.zeros(5))


@pytest.mark.parametrize("expression", ["x + z", "x - z", "z - x", "z * x", "z * z", "z / (x + 2)"])
def test_real_and_complex_numbers_mix_as_in_this_python(expression):
    function = define(
        "def nest(a, b, out):\n"
        "    for i in range(len(a)):\n"
        "        x, z = float(a[i]), complex(b[i])\n"
        f"        out[i] = {expression}\n"
    )
    parts = [0.0, -0.0, 2.0, np.inf]
    cases = [*itertools.product(parts, itertools.starmap(complex, itertools.product(parts, parts)))]
    a, b = map(np.array, zip(*cases))
    assert_exact(function, a, b, np.zeros(len(a), complex), strip_size=None)
