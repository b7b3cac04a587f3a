"""Every hazard, through the interpreter and through `jit`, in both call orders."""

import numpy as np
import pytest
from frontend.oracle import assert_same, interpreted
from hazards import CASES, OTHER_CALL, RAISES

import graphkit as gk
from graphkit.ir.trees import leaves
from graphkit.passes.check.compare import difference, observe


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("form", [interpreted, gk.jit])
def test_hazard(name, form):
    function, make = CASES[name]
    error = assert_same(function, form(function), make()).error
    assert isinstance(error, RAISES.get(name, type(None)))


@pytest.mark.parametrize("name", CASES)
def test_exact_mode_keeps_every_bit(name):
    function, make = CASES[name]
    outcomes = [observe(f, make()) for f in (function, gk.jit(function, exact=True))]
    assert difference(*outcomes, rtol=0, atol=0, signed_zeros=True) is None


@pytest.mark.parametrize("name", OTHER_CALL)
@pytest.mark.parametrize("form", [interpreted, gk.jit])
@pytest.mark.parametrize("order", [1, -1])
def test_two_calls(name, form, order):
    function, make = CASES[name]
    first, second = (make, OTHER_CALL[name])[::order]
    compiled = form(function)
    held = leaves(compiled(*first()))
    copies = [np.copy(value) for value in held]
    for maker in first, second, first:
        assert_same(function, compiled, maker())
        compiled(*maker())
        for value, copy in zip(held, copies):
            np.testing.assert_array_equal(value, copy)


def test_assigning_a_read_only_view_to_itself_raises():
    def function(v):
        v[::-1] = v[::-1]

    with pytest.raises(ValueError, match="read-only"):
        gk.jit(function)(np.broadcast_to(1.0, 4))
