"""Python's ints are exact in C, also where they need more than 64 bits."""

import math

import numpy as np
import pytest
from native.helpers import THREADED, assert_same, dynamic, regions

import graphkit as gk

EDGES = [3, -7, 0, 2**31, 2**53 + 1, -(2**53) - 3, 3**39, 2**63 - 1, -(2**63)]
PRIME = 1_000_000_007


def negated(k):
    out = np.zeros((len(k), 3))
    for i in range(len(k)):
        v = int(k[i])
        out[i, 0] = abs(v)
        out[i, 1] = -v
        out[i, 2] = v // -1
    return out


def compared_and_divided(k):
    lossy, out = 0, np.zeros(len(k))
    for i in range(len(k)):
        whole = int(k[i])
        if float(whole) != whole:
            lossy += 1
        out[i] = whole / 3 + (whole < 2.0**63) + (complex(whole) == whole)
    return lossy, out


def products_cut_down(k):
    for i in range(1, len(k)):
        a, b = int(k[i - 1]), int(k[i])
        k[i] = (a * b - b) % -PRIME + (a * 31 + b) % 1024 + (a * -b >> 70) + ((b * b) & 0xFFFF)


def high_part(k):
    out = np.zeros(len(k))
    for i in range(len(k)):
        out[i] = int(k[i]) * int(k[i - 1]) // PRIME
    return out


def cubes_in_place(k):
    for i in range(len(k)):
        k[i] = int(k[i]) ** 3 % PRIME


def midpoints_in_place(k):
    for i in range(len(k) - 1):
        k[i] = (int(k[i]) + int(k[i + 1])) // 2


def tallied(k):
    counts = np.full(7, 10)
    for _ in range(2):
        for i in range(len(k)):
            counts[(int(k[i]) << 3) % 7] += 1
    return counts


def stored_if_positive(k):
    out = np.ones(len(k))
    for i in range(len(k)):
        if -int(k[i]) < 0:
            out[i] = 5
    return out


def fibonacci_digits(k):
    a, b = 0, 1
    for i in range(len(k)):
        a, b = b, a + b
        k[i] ^= a % 10
    return a


def from_floats(k):
    out = np.zeros(len(k), np.int64)
    for i in range(len(k)):
        out[i] = math.floor(float(k[i]) * 4.0) % PRIME + math.gcd(int(k[i]), 0) % 5
    return out


@pytest.mark.parametrize(
    "function",
    [
        *(negated, compared_and_divided, products_cut_down, high_part, cubes_in_place),
        *(midpoints_in_place, tallied, stored_if_positive, fibonacci_digits, from_floats),
    ],
)
def test_large_ints(function):
    kernel = dynamic(function, np.array(EDGES), backend=THREADED, threads=2)
    assert regions(kernel)
    for values in EDGES[:4], EDGES[:-2], EDGES:
        expected = assert_same(function, kernel, np.resize(values, 300), rtol=0, atol=0)
        assert expected.error is None


def test_python_goes_on_in_an_array_that_is_too_large_to_copy():
    values = np.ones(3_000_000, np.int64)
    values[-50:] = np.resize(EDGES, 50)
    expected = values[-50:].copy()
    cubes_in_place(expected)
    dynamic(cubes_in_place, values)(values)
    assert np.array_equal(values[-50:], expected) and len(set(values[:-50])) == 1


def test_a_product_that_is_cut_down_needs_no_rerun():
    def squares(k):
        for i in range(len(k)):
            k[i] = int(k[i]) * int(k[i]) % PRIME

    k = np.resize(EDGES, 3_000_000)
    gk.jit(squares, backend="c")(k)
    assert np.array_equal(k, np.resize([x * x % PRIME for x in EDGES], len(k)))


def test_an_array_that_an_earlier_run_has_written_is_not_taken_for_blank():
    def rounds(k):
        totals = np.zeros(len(k), np.int64)
        for turn in range(20):
            for i in range(len(k)):
                totals[i] += int(k[i]) ** turn % PRIME
            totals[:] = np.sort(totals)
        return totals

    assert_same(rounds, dynamic(rounds, np.arange(3)), np.arange(50))


def test_huge_steps():
    def strides(out, start, stop, step):
        for i in range(len(out)):
            for j in range(start + i, stop, step):
                out[j % len(out)] += 1
            for j in range(i, min(step, len(out)), step):
                out[j] += 1

    kernel, top = dynamic(strides, np.zeros(5), 0, 1, 1), 2**63 - 1
    for bounds in (0, 9, top), (-top, top, top), (top - 9, -top - 1, -top - 1), (top - 2, 0, -top):
        assert_same(strides, kernel, np.zeros(5), *bounds)
    assert_same(strides, kernel, np.zeros(5), 0, 2**66, 2**64)


def test_an_unsigned_index_does_not_wrap():
    def bump(k, a):
        for i in range(len(k)):
            a[k[i]] += 1
            a[0] += a[k[i] : k[i] + np.uint64(1)].sum()

    def gather(k, a):
        for i in range(20):
            a[0] += a[k].sum() * i

    for function in bump, gather:
        kernel = dynamic(function, np.zeros(2, "u8"), np.zeros(5))
        for last in 4, 5, 2**63, 2**64 - 1:
            assert_same(function, kernel, np.array([0, last], "u8"), np.ones(5))
