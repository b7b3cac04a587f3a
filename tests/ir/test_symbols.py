import numpy as np
import pytest
from oracle import count

import graphkit as gk
from graphkit import ops

V = gk.f64[4]


def test_equality_is_identity_as_a_truth_value():
    a, b = gk.trace(lambda a, b: a + b, V, V).inputs
    assert a == a
    assert a != b
    assert a not in (b, 0, 1.0)
    assert {a: 1, b: 2}[b] == 2
    assert (a, 4) != (b, 4)


def test_equality_stages_a_comparison_as_an_operand():
    class Masks(gk.Transformer):
        def transform(self, sym, op):
            if isinstance(op, ops.Add) and op.a != op.b:
                return np.where(op.a == op.b, 1.0, 0.0)

    after = Masks().run(gk.trace(lambda a, b: a + b, V, V))
    assert count(after, ops.Equal) == 1
    assert count(after, ops.NotEqual) == 0
    assert gk.interpret(after, np.arange(4.0), np.ones(4)).tolist() == [0, 1, 0, 0]


def test_a_held_comparison_does_not_see_a_later_write():
    class CompareThenWrite(gk.Transformer):
        def transform_block(self, block, inputs):
            same = inputs[0] == inputs[1]
            inputs[0][...] = 7.0
            return same

    after = CompareThenWrite().run(gk.trace(lambda a, b: None, V, V))
    assert gk.interpret(after, np.ones(4), np.ones(4)).all()


@pytest.mark.parametrize(
    "use", [lambda x: 1 if x == 0 else 2, lambda x: np.array([x]), lambda x: range(x), float]
)
def test_traced_code_that_needs_a_value_gets_a_hint(use):
    with pytest.raises(gk.UnsupportedError, match=r"gk\.stage"):
        gk.trace(lambda x: use(x), gk.index)


def test_a_symbol_cannot_leave_its_block_or_program():
    def leaks(n):
        inner = []
        ops.for_loop(0, n, 1, [], lambda i: inner.append(i + 1))
        return inner[0] + 1

    with pytest.raises(gk.VerificationError, match="outside the block"):
        gk.trace(leaks, gk.index)
    (foreign,) = gk.trace(lambda x: x, V).inputs
    with pytest.raises(gk.VerificationError, match="another program"):
        gk.trace(lambda x: x + foreign, V)


def test_names_are_unique_and_the_first_keeps_its_own():
    def twice(x):
        y = x + 1.0
        y = y * 2.0
        return y

    program = gk.stage(twice, V)
    names = [sym.name for sym in program.body.defined()]
    assert len(set(names)) == len(names)
    assert isinstance(program["y"].op, ops.Add)
    assert isinstance(program["y_1"].op, ops.Mul)


def test_traced_statements_know_their_line():
    def scaled(x):
        return np.sqrt(x) * 2.0

    lines = {sym.location.line for sym, _ in gk.trace(scaled, V).walk()}
    assert lines == {scaled.__code__.co_firstlineno + 1}
