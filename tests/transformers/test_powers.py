import numpy as np
import pytest
from oracle import count

import graphkit as gk
from graphkit import ops
from graphkit.testing import assert_preserves
from graphkit.transformers import ExpandPowers

X = np.array([0.0, -0.0, 2.0, -3.5, np.inf, -np.inf, np.nan, 1e-200])


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: x**5, 0),
        (lambda x: (x * x + 0.01) ** 1.5, 0),
        (lambda x: (abs(x) * np.square(x)) ** 2.5, 0),
        (lambda x: x**1.5, 1),
        (lambda x: (x * x - 1.0) ** 1.5, 1),
        (lambda x: (x * x) ** 1.25, 1),
        (lambda x: x**17, 1),
    ],
)
def test_a_power_is_expanded_only_where_every_special_value_stays(function, left):
    after = assert_preserves(ExpandPowers(), gk.trace(function, X), X, signed_zeros=True)
    assert count(after, ops.Pow) == left


def test_a_sum_of_squares_that_has_been_written_may_be_negative():
    def spoiled(x):
        s = x * x
        s[0] = -np.inf
        return s**1.5

    assert count(assert_preserves(ExpandPowers(), gk.trace(spoiled, X), X), ops.Pow) == 1
