"""The public reducer."""

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.testing import reduce_program

X = np.array([1.0, -2.0, 4.0, 0.5])


def nested(x, n):
    total = 0.0
    for i in range(n):
        count = 0
        while count < i:
            count += 1
            if x[count] > 0:
                total += np.tanh(x[i] * 2.0)
        x[i] = total
    return total, x * 3.0


def kinds(program):
    return [type(op) for _, op in program.walk()]


def test_any_predicate_will_do_and_blocks_are_unwrapped():
    def has_tanh(program):
        gk.verify(program)
        return ops.Tanh in kinds(program)

    program = gk.stage(nested, X, 3)
    reduced = reduce_program(program, has_tanh)
    assert kinds(reduced) == [ops.Const, ops.Tanh]
    assert [x.type for x in reduced.inputs] == [x.type for x in program.inputs]


def test_with_arguments_every_candidate_runs_and_ends():
    def still_loops(program):
        gk.interpret(program, X.copy(), 3)
        return ops.While in kinds(program)

    reduced = reduce_program(gk.stage(nested, X, 3), still_loops, (X, 3))
    assert ops.For not in kinds(reduced) and len(kinds(reduced)) <= 3


def test_a_long_chain_takes_few_questions():
    def chain(x):
        for step in range(1000):
            x = np.tanh(x) if step == 637 else np.sin(x)
        return x

    asked = []
    reduced = reduce_program(gk.trace(chain, X), lambda p: asked.append(p) or ops.Tanh in kinds(p))
    assert kinds(reduced) == [ops.Tanh] and len(asked) < 100


def test_the_predicate_must_hold_at_first():
    with pytest.raises(ValueError, match="predicate is false"):
        reduce_program(gk.trace(lambda x: -x, X), lambda program: False)
