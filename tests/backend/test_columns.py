import pytest
from oracle import assert_same, floats

import graphkit as gk


def carried(a, start, stop):
    total = 0.0
    for t in range(start, stop):
        a[1:, t] = 0.5 * a[1:, t - 1] + a[:-1, t]
        total += a[0, t]
    return total


def written_again(a, start, stop):
    for t in range(start, stop):
        a[:, t] = 0.5 * a[:, t - 1]
        a[0, t] = 7.0


def value_changed(a, start, stop):
    for t in range(start, stop):
        column = 0.5 * a[:, t - 1]
        a[:, t] = column
        column += a[:, 0]
        a[0, 0] = column[1]


def other_rows(a, start, stop):
    for t in range(start, stop):
        a[1:, t] = 0.5 * a[:-1, t - 1]


@pytest.mark.parametrize("function", [carried, written_again, value_changed, other_rows])
def test_a_column_is_carried_only_if_it_is_what_would_be_read(function):
    kernel = gk.jit(function)
    for shape in (4, 6), (5, 7):
        for bounds in (1, 6), (0, 3), (-3, 2), (20, 20), (2, 9):
            assert_same(function, kernel, floats(*shape), *bounds)
    steps = kernel.kernel(floats(5, 7), 1, 6).report.steps
    assert any("carried" in step.hits for step in steps) == (function is carried)


def test_a_value_that_broadcasts_is_not_taken_for_the_column():
    def function(a, v):
        total = 0.0
        for t in range(1, 4):
            total += (a[:, t - 1] * 2.0).sum()
            a[:, t] = v * t
        return total

    kernel = gk.compile(gk.stage(function, gk.f64[None, 4], gk.f64[None]))
    for size in 1, 3:
        assert_same(function, kernel, floats(3, 4), floats(size))
