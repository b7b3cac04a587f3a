"""The default strategy finds subtle mistakes, and the reducer makes them easy to read."""

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from testing.wrong_passes import WRONG

import graphkit as gk
from graphkit.passes.compare import observe
from graphkit.testing import assert_preserves, programs


@pytest.fixture(scope="module")
def cases():
    drawn = []

    @seed(0)
    @settings(
        max_examples=500,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(programs())
    def collect(case):
        drawn.append(case)

    collect()
    return drawn


@pytest.mark.parametrize("wrong", WRONG, ids=lambda wrong: wrong.__name__)
def test_a_wrong_pass_is_caught_and_reduced(wrong, cases):
    for case in cases:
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


def test_the_programs_verify_run_and_cover_the_families(cases):
    ops = gk.ops
    seen = {type(op) for case in cases for _, op in case.program.walk()}
    families = [ops.Elementwise, ops.Reduction, ops.Scan, ops.View, ops.Creation, ops.MatMul]
    families += [ops.For, ops.While, ops.If, ops.Call, ops.Check, ops.Cast, ops.MathCall]
    families += [ops.Load, ops.Store, ops.Assign, ops.Gather, ops.Scatter, ops.ScatterAt, ops.Dim]
    assert [f for f in families if not any(issubclass(op, f) for op in seen)] == []
    inputs = [sym for case in cases for sym in case.program.inputs]
    assert {sym.dtype.kind for sym in inputs} == set("biufc")
    assert any(None in sym.numeric.shape for sym in inputs)
    assert any(case.program.overlaps for case in cases)
    for case in cases[::5]:
        gk.verify(case.program)
        assert observe(lambda *args: gk.interpret(case.program, *args), case.args).error is None
