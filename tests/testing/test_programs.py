"""The strategy of programs, its options, and `assert_preserves`."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from testing.examples import default_cases, draw

import graphkit as gk
from graphkit import ops
from graphkit.passes.check.compare import observe
from graphkit.testing import assert_preserves, programs


def ops_in(cases):
    return {type(op) for case in cases for _, op in case.program.walk()}


def test_the_default_covers_every_family_and_kind_of_argument():
    cases = default_cases()
    families = [ops.Elementwise, ops.Reduction, ops.Scan, ops.View, ops.Creation, ops.MatMul]
    families += [ops.For, ops.While, ops.If, ops.Call, ops.Check, ops.Cast, ops.MathCall]
    families += [ops.Load, ops.Store, ops.Assign, ops.Gather, ops.Scatter, ops.ScatterAt, ops.Dim]
    seen = ops_in(cases)
    assert [f for f in families if not any(issubclass(op, f) for op in seen)] == []
    inputs = [sym for case in cases for sym in case.program.inputs]
    assert {sym.dtype.kind for sym in inputs} == set("biufc")
    assert any(None in sym.numeric.shape for sym in inputs)
    assert any(case.program.overlaps for case in cases)
    assert any(np.ndim(x) and not x.flags.c_contiguous for case in cases for x in case.args)


def test_every_program_verifies_and_runs():
    for case in default_cases()[::3]:
        gk.verify(case.program)
        assert observe(lambda *args: gk.interpret(case.program, *args), case.args).error is None


def test_a_pass_that_reassociates_and_rounds_differently_is_right():
    class Reorder(gk.Transformer):
        def transform(self, sym, op):
            if isinstance(op, ops.Sum | ops.Prod) and op.array.ndim:
                return gk.emit(op.replace(array=np.flip(op.array, op.axes)))
            if isinstance(op, ops.Sin | ops.Tanh | ops.Exp) and sym.dtype.kind == "f":
                return gk.emit(op) * (1 + float(np.finfo(sym.dtype).eps))

    for case in default_cases()[::4]:
        assert_preserves(Reorder(), case.program, *case.args)


def test_features_and_dtypes_narrow_it():
    cases = draw(programs(only=["elementwise", "reductions"], dtypes=[gk.f32]), 20)
    assert any(issubclass(op, ops.Reduction) for op in ops_in(cases))
    assert not any(op.has_writes or op.blocks for case in cases for _, op in case.program.walk())
    arrays = [x for case in cases for x in case.args if isinstance(x, np.ndarray)]
    assert all(x.dtype == np.float32 and np.isfinite(x).all() for x in arrays)
    assert not any(case.program.overlaps for case in cases)


def test_features_can_be_left_out():
    cases = draw(programs(without=["writes", "branches"], max_depth=1), 25)
    statements = [op for case in cases for _, op in case.program.walk()]
    assert not any(op.has_writes or isinstance(op, ops.If) for op in statements)
    inner = [op for loop in statements for block in loop.blocks for _, op in block]
    assert inner and not any(op.blocks for op in inner)


class Lerp(ops.Elementwise):
    low: gk.Operand = gk.operand(gk.ArrayOf(gk.f64))
    high: gk.Operand = gk.operand()
    weight: float = 0.5

    def evaluate(self, low, high):
        return low + (high - low) * self.weight


def test_a_users_ops_join_in():
    strategy = programs(only=["elementwise"], ops=[Lerp, lambda x: Lerp(x, x * 2, 0.3)])
    used = [op for case in draw(strategy, 25) for _, op in case.program.walk()]
    assert {op.weight for op in used if isinstance(op, Lerp)} == {0.5, 0.3}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"without": ["loop"]}, ValueError, "no feature 'loop'; choose from elementwise"),
        ({"only": ["overlap"]}, ValueError, "one family of ops"),
        ({"dtypes": [str]}, TypeError, "not supported"),
        ({"ops": [ops.Opaque]}, TypeError, "cannot choose Opaque.function"),
    ],
)
def test_a_bad_option_is_named(options, error, words):
    with pytest.raises(error, match=words):
        programs(**options)


class AddBecomesSub(gk.Transformer):
    def transform(self, sym, op):
        return op.a - op.b if isinstance(op, ops.Add) and sym.dtype != bool else None


def test_hypothesis_shrinks_a_failure_and_only_the_last_is_reduced():
    failures = []

    @settings(deadline=None, database=None, derandomize=True, phases=[Phase.generate, Phase.shrink])
    @given(programs(max_steps=6))
    def check(case):
        failures.append(case)
        assert_preserves(AddBecomesSub(), case.program, *case.args)

    with pytest.raises(gk.MiscompileError) as caught:
        check()
    assert len(list(failures[-1].program.walk())) <= 3
    assert len(list(caught.value.program.walk())) <= 2


def test_a_pass_that_changes_behaviour_is_compared_when_asked_with_a_tolerance():
    class Nudge(gk.Transformer):
        changes_behaviour = True

        def transform(self, sym, op):
            return gk.emit(op) * 1.0001 if isinstance(op, ops.Neg) else None

    x = np.arange(3.0)
    program = gk.trace(lambda x: -x, x)
    assert assert_preserves(Nudge(), program, x, rtol=1e-3) != program
    with pytest.raises(gk.MiscompileError, match="Nudge"):
        assert_preserves(Nudge(), program, x)
