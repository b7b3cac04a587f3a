"""Rolls that are written out as copies."""

import numpy as np
import pytest

import graphkit as gk

GRID = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("array", [GRID, GRID.T, GRID[:0], GRID[:1, ::-1]])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_roll_is_numpys_for_any_shift_size_and_order(array, axis):
    def function(x, shift):
        return np.roll(x, shift, axis), np.roll(x, shift=-5, axis=axis)

    for type in gk.type_of(array), gk.f64[None, None]:
        kernel = gk.compile(gk.stage(function, type, gk.index))
        assert "= roll(" not in kernel.source
        for shift in 0, 1, -1, 4, 10**30:
            for found, expected in zip(kernel(array, shift), function(array, shift % 12)):
                assert np.array_equal(found, expected)
                assert found.flags.f_contiguous == expected.flags.f_contiguous


def test_other_rolls_are_left_to_numpy():
    def function(x):
        return np.roll(x, 5), np.roll(x, (1, 2), (0, 1))

    kernel = gk.jit(function, backend="numpy")
    kernel.check(GRID)
    assert kernel.source.count("= roll(") == 2
