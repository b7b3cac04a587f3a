"""NumPy finds the length of an integer `arange` in floats, and C must fill no more than that."""

import numpy as np
import pytest
from oracle import assert_same

import graphkit as gk

DAY = 86_400 * 10**9


def static_edges(x, stop):
    total = 0
    for i in range(len(x)):
        edges = np.arange(0, 365 * DAY + 1, DAY)
        total += len(edges) + edges[-1 - i % 2] // DAY
    return total


def edges_up_to(x, stop):
    total = 0
    for i in range(len(x)):
        up, down = np.arange(i, stop + i, DAY), np.arange(stop + i, i, -DAY)
        total += len(up) + up[-1] // DAY + len(down) + down[-1] // DAY
    return total


def range_up_to(x, stop):
    total = 0
    for i in range(len(x)):
        edges = np.array(range(i, stop + i, DAY))
        total += len(edges) + edges[-1] // DAY
    return total


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("function", [static_edges, edges_up_to, range_up_to])
def test_the_length_is_numpys(function, backend):
    compiled = gk.jit(function, backend=backend)
    for stop in 3 * DAY + 1, 365 * DAY, 365 * DAY + 1:
        assert_same(function, compiled, np.zeros(300), stop)
