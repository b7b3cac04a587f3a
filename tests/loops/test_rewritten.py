"""Loops that are vectorized after a rewrite: draws, rebound arrays, windows and triangles."""

import math

import numpy as np
import pytest
from frontend.oracle import assert_same, define, rows

import graphkit as gk
from graphkit import ops
from graphkit.transformers import Simplify, Vectorize

LOOP = """
def f(a, counts, rng):
    out, total, m = np.zeros((len(a), 3)), 0.0, int(counts[0]) + 2
    for i in range(1, len(a)):
        BODY
    return out, total, rng.random(), np.random.rand()
"""
DRAWN_FIRST = """
x = rng.uniform(-1, 1) ;; y = rng.uniform(-1, 1) ;; total += x * x + y * y < 1
out[i, 0] = out[i - 1, 0] + np.random.randn()
out[i, 0] = np.random.normal(m, 2.0) ;; out[i, 1] = np.random.normal(m, scale=2.0)
out[i, 0] = a[rng.integers(0, 400), 1] + rng.integers(0, 400)
out[i, 0] = np.random.randint(7) ;; np.random.randint(7)
total += rng.gamma(0.5, m) * a[i, 0]
u = rng.random() ;; for j in range(2, m): out[i, 1] += u * j * rng.random() ;; total += rng.random()
p = a[i] ;; for j in range(9): p = p / 2 + np.array([rng.normal(), 1, rng.normal()]) ;; out[i] = p
"""
DRAWN_IN_TURN = """
total += rng.random() + rng.normal()
total += rng.normal(0, 1) + rng.normal(0, 2)
total += rng.random() + np.random.random()
total += rng.normal(a[i, 0])
if a[i, 0] > 0: total += rng.random()
for j in range(counts[i]): total += rng.random()
for j in range(m - 99): total += rng.random() ;; out[i, 2] = rng.random()
for j in range(m - 99): total += rng.normal(0, -1)
"""
BUFFERED = """
p = a[i] ;; for j in range(m): p = p - 0.1 * p / (p @ p + 1) ;; out[i] = p
p = a[i] ;; for j in range(7): p = np.sqrt(p * p + j) ;; a[i] = p
p, q = a[i], np.ones(3) ;; for j in range(counts[i]): p, q = q, p + q ;; total += p.sum() - q[0]
p = a[i] ;; while p @ p > 0.01: p = p / 2 ;; out[i] = p
r = np.eye(2) ;; for j in range(m): r = r @ np.array([[1, a[i, 0]], [j, 1]]) ;; total += r[0, 1]
"""
# A copy would not see these writes.
NOT_BUFFERED = """
p = a[i] ;; for j in range(counts[i]): p = p + 1 ;; a[i] = 0 ;; out[i] = p
p = a[i] ;; for j in range(counts[i]): p = p + 1 ;; p[0] = 5 ;; out[i] = a[i]
p, q = a[i], out[i] ;; for j in range(7): p[0] += 1; p, q = q, p
p = a[i] ;; for j in range(7): p = p[::-1] ;; p[0] = 5
"""


def remarks(line):
    function = define(LOOP.replace("BODY", line.replace(" ;; ", "\n        ")), globals())
    kernel, random = gk.jit(function, backend="numpy"), np.random.default_rng(0)
    a, counts = random.normal(size=(400, 3)), random.integers(0, 9, 400)
    found = []
    for form in function, kernel:
        np.random.seed(1)
        given = a.copy()
        found.append((*form(given, counts, np.random.default_rng(2)), given))
    for expected, actual in zip(*found, strict=True):
        assert type(actual) is type(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-9)
    steps = kernel.kernel(a, counts, random).report.steps
    return [x.message for step in steps for x in step.remarks]


@pytest.mark.parametrize("line", rows(DRAWN_FIRST) + rows(DRAWN_IN_TURN))
def test_draws_that_are_alike_are_made_first(line):
    is_first = "i is vectorized, with its numbers drawn first" in remarks(line)
    assert is_first == (line in rows(DRAWN_FIRST))


@pytest.mark.parametrize("line", rows(BUFFERED) + rows(NOT_BUFFERED))
def test_an_array_that_is_only_a_value_gets_a_buffer(line):
    is_buffered = "i is vectorized, with a buffer for what it rebinds" in remarks(line)
    assert is_buffered == (line in rows(BUFFERED))


def test_draws_come_in_strips():
    def walk(n, rng):
        far = 0.0
        for _ in range(n):
            far += math.cos(rng.normal()) * rng.normal()
        return far, rng.random()

    kernel = gk.jit(walk, backend="numpy")
    for n in 0, 1, 2**18 + 5:
        assert_same(walk, kernel, (n, np.random.default_rng(n)))


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_windows_of_any_width_are_sorted_together(backend):
    def spread(x, width):
        out = np.zeros(len(x))
        for i in range(width, len(x)):
            ordered = np.sort(x[i - width : i])
            out[i] = ordered[3 * width // 4] - ordered[width // 4]
        return out

    kernel, x = gk.jit(spread, backend=backend), np.random.default_rng(0).random(900)
    for width in 1, 21, 900:
        assert_same(spread, kernel, (x, width))
    assert "i is vectorized" in [r.message for r in kernel.kernel(x, 21).report.remarks]


@pytest.mark.parametrize("bounds", ["i + 1, n", "i", "n - 1, i, -1", "i, -1, -1", "n - i, 2 * i"])
def test_a_strip_of_a_triangle_takes_only_the_columns_that_it_needs(bounds):
    source = f"""
def f(x, n):
    out = np.zeros(n)
    for i in range(n):
        for j in range({bounds}):
            out[i] += abs(x[j] - x[i])
    return out
"""
    function, x = define(source, globals()), np.random.default_rng(0).random(80)
    pipeline = gk.Pipeline([Simplify(), Vectorize(always=True, strip_size=7), Simplify()])
    kernel = gk.jit(function, pipeline=pipeline)
    for n in 1, 7, 8, 40:
        assert_same(function, kernel, (x, n))
    assert any(isinstance(op, ops.Min | ops.Max) for _, op in kernel.kernel(x, 40).program.walk())
