"""A vectorized loop does no work, makes no store and waits for no iteration that Python skips."""

import functools
import math
import threading

import numpy as np
import pytest
from loops.loop_programs import assert_same, vectorized

import graphkit as gk

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.random(shape)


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
