"""The default strategy finds subtle mistakes, and the reducer makes them easy to read."""

import pytest
from testing.examples import cases_on_demand
from testing.wrong_passes import WRONG

import graphkit as gk
from graphkit.testing import assert_preserves


@pytest.mark.parametrize("wrong", WRONG, ids=lambda wrong: wrong.__name__)
def test_a_wrong_pass_is_caught_and_reduced(wrong):
    for case in cases_on_demand():
        try:
            assert_preserves(wrong(), case.program, *case.args)
        except gk.MiscompileError as error:
            assert str(error).startswith(f"{wrong.__name__} changed what the program does")
            # Hypothesis would shrink first; without it the reducer sometimes needs a second case.
            if len(list(error.program.walk())) <= 10:
                with pytest.raises(gk.MiscompileError):
                    assert_preserves(wrong(), error.program, *case.args)
                return
    pytest.fail("no example showed the mistake in 10 statements")
