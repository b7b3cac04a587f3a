"""Rolls that are written out as copies."""

import numpy as np
import pytest

import graphkit as gk

GRID = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("array", [GRID, GRID.T, GRID[:1, ::-1]])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shift", [0, 1, -1, 4, -13])
def test_a_roll_is_numpys_for_any_shift_and_order(array, axis, shift):
    kernel = gk.compile(gk.trace(lambda x: np.roll(x, shift=shift, axis=axis), array))
    found, expected = kernel(array), np.roll(array, shift, axis)
    assert np.array_equal(found, expected) and not np.shares_memory(found, array)
    assert found.flags.f_contiguous == expected.flags.f_contiguous
    assert "= roll(" not in kernel.source


def test_other_rolls_are_left_to_numpy():
    def function(x):
        return np.roll(x, 5), np.roll(x, (1, 2), (0, 1)), np.roll(x[:0], 1, 0)

    kernel = gk.jit(function, backend="numpy")
    kernel.check(GRID)
    assert kernel.source.count("= roll(") == 3
