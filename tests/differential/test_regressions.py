"""What the fuzzer has found, reduced. Each docstring says what went wrong."""

import numpy as np
import pytest
from differential.targets import Settings
from differential.writes import WriteLog

import graphkit as gk
from graphkit import ops
from graphkit.passes.check.compare import difference, observe
from graphkit.transformers import Simplify, Vectorize

CASES = []


def case(*args):
    def register(function):
        CASES.append(pytest.param(function, args, id=function.__name__))
        return function

    return register


def grid(*shape, dtype=np.float64):
    return (np.arange(np.prod(shape)) * 5 % 7 - 3).astype(dtype).reshape(shape)


@case(grid(3, 3))
def return_from_an_inner_loop(A):
    """A statement after the inner loop made the result None on one path."""
    for i in range(A.shape[0]):
        for j in range(1, A.shape[1]):
            if A[i, j] > 2:
                return A[i, j]
        A[i, 0] = 1
    return A[0, 0]


@case(grid(5))
def affine_term_of_an_inner_sum(a):
    """The vectorizer took `i + 1` for part of an index, and never computed it."""
    for i in range(len(a)):
        total = 0
        for _ in range(1, len(a), 3):
            total -= i + 1
        a[i] *= total


@case(grid(4, 5))
def negative_row_in_c(C):
    """Unchecked accesses were merged with the view's index of -1, and left the array."""
    C[-1][:] += 1
    C[...] -= C[:, -1][:, None]


@case(grid(3))
def arrays_swapped_by_a_loop(c):
    """What C could not express was raised as an error, and not left to NumPy."""
    w = np.zeros(len(c))
    for i in range(1, len(c)):
        c[i] += 1.0
        w, c = c, w


@case(grid(3), grid(3, 2), 5)
def outlined_block_in_a_loop(a, A, t):
    """The vectorizer met a block of an op that was neither a loop nor a branch."""
    for i, row in enumerate(A):
        for j in range(len(row)):
            a[i] *= row.sum()
            row[j] -= t


@case(grid(5))
def refused_scan_through_memory(v):
    """The loads stayed in a serial loop, and the store that feeds them moved behind it."""
    for i in range(len(v) - 2, -1, -1):
        v[i] += v[i + 1] + i


@case(grid(2), grid(3, 2))
def vectorized_index_that_is_always_out_of_bounds(v, A):
    """The vectorizer's own view failed to verify, where the loop should raise."""
    for i in range(2):
        for j in range(len(v), 0, -1):
            v[j] *= A[i, j]
            v[0] = A[0, 2]


@case(grid(3, dtype=np.int64), 3)
def failing_load_times_zero(k, t):
    """Folding `x * 0` dropped the load, and its IndexError."""
    k[0] = k[t] * 0


@case(grid(2), 1.6)
def scratch_array_in_a_while(v, x):
    """The vectorizer asked a `while` for its bounds."""
    for _ in range(3):
        i = 1
        while i + 1 < len(v) + int(x) and x > 0:
            i += 1
            v[...] = x


@case(np.random.default_rng(5).normal(size=(9, 7)), np.random.default_rng(6).normal(size=(7, 9)))
def operands_in_two_orders(A, C):
    """Tiles laid the result out like the first operand, and NumPy in C order."""
    total = A.T + C
    return total, total.ravel()


@case(grid(2), 3)
def reversed_in_place(v, n):
    """The planner looked for the step of a view that is taken only once."""
    for _ in range(0, n, 2):
        v[:] = v[::-1]


@case(grid(3), grid(3, 2, 3), 1, 2)
def more_indices_than_loops(b, T, row, column):
    """The test for a scratch array took the arguments for iterators."""
    for value in b:
        for i in range(len(b)):
            T[i, row, column] = value


@pytest.mark.parametrize(("backend", "exact"), [("numpy", False), ("numpy", True), ("c", True)])
@pytest.mark.parametrize(("function", "args"), CASES)
def test_it_gives_what_python_gives(function, args, backend, exact):
    kernel = gk.jit(function, **Settings(backend, exact, 2, 2, 1).options())
    assert difference(observe(function, args), observe(kernel, args), rtol=0) is None


def test_a_scattered_maximum_writes_only_what_it_raises():
    def highest(keys, x, top):
        for i in range(len(keys)):
            if x[i] > top[keys[i]]:
                top[keys[i]] = x[i]

    args = np.array([0, 1, 2, 3, 2]), np.array([1.0, 1, 1, 1, 3]), np.array([np.nan, 1, 2, 5])
    program = Vectorize(always=True).run(Simplify().run(gk.stage(highest, *args)))
    assert any(isinstance(op, ops.ScatterEach) for _, op in program.walk())
    assert WriteLog(program, args).written == {(2, (2,))}
