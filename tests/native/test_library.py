"""The loop forms, in C. tests/library tries each of them on more arguments."""

import warnings

import numpy as np
import pytest
from library.calls import arguments, expressions, function_of
from native.helpers import EVERYTHING, assert_same, regions
from native.test_calling_back import is_one_region
from oracle import floats

import graphkit as gk
from graphkit import ops

IN_A_LOOP = """
def function(turns, ARGUMENTS):
    for _ in range(turns):
        found = CALL
        if turns > 99:
            print(found)
    return found
"""


def check(expression, is_dynamic=False):
    function, names = function_of(expression, IN_A_LOOP)
    cases = [[2, *(arguments(seed)[name] for name in names)] for seed in range(3)]
    kernel = gk.jit(function, backend=EVERYTHING)
    if is_dynamic:
        types = [gk.type_of(x) for x in cases[0]]
        types = [t.element[(None,) * len(t.shape)] if t.mutable else t for t in types]
        kernel = gk.compile(gk.stage(function, *types), backend=EVERYTHING)
    with warnings.catch_warnings(action="ignore"):
        for case in cases:
            assert_same(function, kernel, *case, rtol=1e-6, atol=1e-9)
    return kernel if is_dynamic else kernel.kernel(*cases[0])


@pytest.mark.parametrize("expression", expressions()[::12])
def test_a_sample_of_the_calls(expression):
    check(expression)


def updated(a, b):
    for i in range(len(a)):
        chosen = b[i] > 0
        a[i][chosen] = a[i][chosen] ** 2 + b[i][chosen]
        b[i, ~chosen] = np.arange((~chosen).sum())
        a[i, [0, 2]] = b[i, [3, 3]]
        np.add.at(b[i], np.argsort(a[i])[:3] // 2, a[i, :3])
        a[a[:, 0] > 9, 1:3] = b[i, :2]


def test_stores_through_masks_and_indices():
    kernel = gk.jit(updated, backend=EVERYTHING)
    assert_same(updated, kernel, floats(9, 6), floats(9, 6, seed=1))
    assert is_one_region(kernel.kernel(floats(9, 6), floats(9, 6)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.roll(a, 1, 0) + np.roll(a, -2, 1) * a,
        lambda a: np.pad(a * 2, 1) + np.pad(a, 1, "edge"),
        lambda a: np.concatenate((a + 1, a * a), axis=1) - 3,
        lambda a: np.stack((a[0], a[1] * 2), -1) + 1,
        lambda a: np.tile(a, (2, 1)) * np.repeat(a, 2, 0),
        lambda a: (a * 2).reshape(40, 5, 10).sum(2),
    ],
)
def test_what_only_moves_data_needs_no_array_of_its_own(function):
    kernel = gk.compile(gk.trace(function, floats(40, 50)), backend=EVERYTHING)
    assert_same(function, kernel, floats(40, 50))
    fast = next((op.then for _, op in kernel.program.body if op.blocks), kernel.program.body)
    sizes = [sym.type.size for sym, op in fast.walk() if isinstance(op, ops.Empty)]
    assert regions(kernel) == 1 and sum(size > 50 for size in sizes) == 1  # A row may be kept.


def test_exact_leaves_what_rounds_to_numpy_and_still_moves_data():
    def function(mats, x):
        total = 0.0
        for k in range(len(mats)):
            for i in range(len(x)):
                total = total / 2 + np.roll(x, k)[i]
            total += np.linalg.det(mats[k])
        return total

    kernel, args = gk.jit(function, backend=EVERYTHING, exact=True), (floats(9, 3, 3), floats(40))
    assert_same(function, kernel, *args, rtol=0, atol=0)
    fast = next((op.then for _, op in kernel.kernel(*args).program.body if op.exclusive), None)
    calls = (fast or kernel.kernel(*args).program).walk()
    assert {op.function for _, op in calls if isinstance(op, ops.Call)} == {"linalg.det"}
