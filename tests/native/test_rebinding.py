"""Arrays that pass through the branches and loops of native code, and may change size."""

import resource

import numpy as np
import pytest
from native.helpers import EVERYTHING, assert_same, dynamic
from native.test_calling_back import is_one_region
from oracle import floats

import graphkit as gk


def accepted(a, b):
    y = a[0]
    for i in range(len(a)):
        if a[i, 0] > 0:
            y = y + b[i]
    return y


def chosen_and_written(a, b):
    for i in range(len(a)):
        row = a[i] if a[i, 1] > 0 else b[i, ::-1]
        row[0] += i
    return row


def growing(a, b):
    found = np.zeros(0)
    for i in range(len(a)):
        if a[i, 0] > b[i, 0]:
            found = np.append(found, a[i, 1:])
    return found


def shrinking(a, b):
    y = a[:, 0]
    while len(y) > 1:
        y = y[1:] - 0.5 * y[:-1]
    return y


def filtered(a, b):
    alive = a[:, 0]
    for i in range(len(b)):
        alive = alive[alive > b[i, 0] - 7] + 0.1
    return alive, alive


def three_levels(a, b):
    older, old, new = a[0], b[0], a[1] * 1
    for i in range(len(a)):
        older, old, new = old, new, 2 * new - old + 0.1 * older
        old[0] = i
    return older, old[1:], new


def best_so_far(a, b):
    best, trial = a[0] * 0, a[0] * 0
    for i in range(len(a)):
        trial = trial + b[i]
        if trial.sum() > best.sum():
            best = trial
        trial[1] = -1
    return best, trial


def swapped_matrices(a, b):
    for _ in range(5):
        for i in range(1, len(a)):
            b[i] = a[i - 1] + b[i - 1] / 2
        a, b = b, a
    return a


def never_assigned(a, b):
    for i in range(len(a)):
        if a[i, 0] > 3.5:
            last = a[i] * b[i]
    return last


@pytest.mark.parametrize(
    "function",
    [
        *(accepted, chosen_and_written, growing, shrinking, filtered, three_levels, best_so_far),
        *(swapped_matrices, never_assigned),
    ],
)
def test_the_values_and_the_sharing_are_pythons(function):
    static = gk.jit(function, backend=EVERYTHING)
    general = dynamic(function, floats(2, 2), floats(2, 2))
    for seed in range(3):
        a, b = floats(12, 4, seed=seed), floats(12, 4, seed=seed + 9)
        assert_same(function, static, a, b)
        assert_same(function, general, a[: 2 + 4 * seed], b[: 2 + 4 * seed])
    assert is_one_region(static.kernel(a, b)) and is_one_region(general)


def test_an_array_that_is_left_behind_is_freed():
    def drifting(y, steps):
        for i in range(steps):
            if i % 3:
                y = np.append(y[2:], i) if i % 2 else np.append(y, i)
        return y

    kernel = gk.jit(drifting, backend=EVERYTHING)
    kernel(np.zeros(100_000), 500)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert len(kernel(np.zeros(100_000), 1500)) == 100_000
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 400_000  # Of 800 MB.
