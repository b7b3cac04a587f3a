"""Each small case gives what the plain function gives, on every back end, exact or not."""

import copy

import numpy as np
import pytest
from faults.fault_cases import CASES

import graphkit as gk


def outcome(function, args):
    args = copy.deepcopy(args) if not isinstance(args[-1], set) else args  # A copy reorders a set.
    try:
        with np.errstate(all="ignore"):
            return function(*args), [x for x in args if isinstance(x, np.ndarray)]
    except (ArithmeticError, IndexError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("name", CASES)
def test_case(name, backend, exact):
    function, make_args = CASES[name]
    jitted = gk.jit(function, backend=backend, exact=exact)
    np.testing.assert_equal(outcome(jitted, make_args()), outcome(function, make_args()))
