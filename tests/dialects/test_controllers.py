"""Blocks written under `with` and as decorated functions."""

import operator

import numpy as np
import pytest
from dialects.toy import MapFold, Times, fold, times
from oracle import count, floats

import graphkit as gk
from graphkit import ops

both_ways = pytest.mark.parametrize("build", [gk.trace, gk.stage])


def product(a, b, out):
    with times(a.shape[0], par=2) as i, times(b.shape[1]) as j:

        @fold(a.shape[1], np.float64(0), combine=operator.add)
        def total(k):
            return a[i, k] * b[k, j]

        out[i, j] = total


@both_ways
def test_with_and_a_decorator_make_blocks_with_the_users_names(build):
    program = build(product, *[gk.f64[None, None]] * 3)
    assert (count(program, Times), count(program, MapFold)) == (2, 1)
    assert all(name in program for name in ("i", "j", "k", "total"))
    assert next(op for _, op in program.walk() if op.blocks).par == 2
    a, b, out = floats(3, 4), floats(4, 2), np.zeros((3, 2))
    gk.compile(program)(a, b, out)
    assert np.allclose(out, a @ b)


def test_staged_blocks_have_python_control_flow():
    def clipped(x):
        scale = 2.0
        with times(len(x)) as i:
            value = x[i] * scale
            for _ in range(3):
                if value < 0:
                    value = -value
            x[i] = value

    x = floats(5)
    expected = abs(x * 2)
    gk.jit(clipped)(x)
    assert np.array_equal(x, expected)


def carries(x):
    total = 0.0
    with times(3) as i:
        total += x[i]
    return total


def carries_under_a_branch(x):
    total = 0.0
    with times(3) as i:
        x[i] = total
        if i > 0:
            total = x[0]


def leaves_early(x):
    with times(3) as i:
        if x[i] > 0:
            return


@pytest.mark.parametrize(
    ("function", "words"),
    [(carries, "total is"), (carries_under_a_branch, "total is"), (leaves_early, "cannot leave")],
)
def test_a_staged_block_cannot_hand_on_a_variable_or_be_left(function, words):
    with pytest.raises(gk.UnsupportedError, match=words):
        gk.stage(function, gk.f64[3])


def test_a_traced_value_cannot_outlive_its_block():
    with pytest.raises(gk.VerificationError, match="outside the block"):
        gk.trace(carries, gk.f64[3])


def test_an_error_in_the_block_closes_it():
    def recovers(x):
        with pytest.raises(KeyError), times(3) as i:
            x[i] = 1.0
            raise KeyError
        return x + 1

    assert count(gk.trace(recovers, gk.f64[3]), Times) == 0


def test_inputs_that_an_op_does_not_declare_can_be_given():
    loop = gk.controller(ops.For, lambda inits: [gk.index, *(x.type for x in inits)])

    def triangle(n):
        @loop(0, n, 1, [0])
        def results(i, total):
            return total + i

        return results[0]

    assert gk.interpret(gk.trace(triangle, gk.index), 5) == 10
    with pytest.raises(gk.VerificationError, match="does not say what body takes"):
        gk.trace(lambda n: gk.controller(ops.For)(0, n, 1, []).__enter__(), gk.index)


def test_wrong_uses_name_the_op():
    with pytest.raises(TypeError, match="an op that has a block"):
        gk.controller(ops.Add)
    with pytest.raises(TypeError, match=r"Times: .*'count'"):
        gk.trace(lambda: times(par=2))
    with pytest.raises(gk.VerificationError, match="Times: count must be index"):
        gk.trace(lambda: times(1.5)(lambda i: None))
