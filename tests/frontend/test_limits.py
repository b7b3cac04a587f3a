"""Real code fits well inside the limits, and what is beyond them is refused clearly."""

import numpy as np
import pytest
from frontend.oracle import check, define

import graphkit as gk


def _function(lines, parameters="x"):
    return f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in lines)


def elifs(count, test="x[0] * 9 + 20 < {}", arm="r = x[1] + {}"):
    arms = [f"{'el' * bool(i)}if {test.format(i)}: {arm.format(i)}" for i in range(count)]
    return _function(["r = 0.0", *arms, "return r"])


def returns(count):
    lines = [f"t{i} = x[0] * 30 + 60\n    if t{i} < {i}: return t{i} + {i}" for i in range(count)]
    return _function([*lines, "return x[1]"])


def loops(depth):
    heads = [f"{' ' * i}for i{i} in range({2 if i < 8 else 1}):" for i in range(depth)]
    return _function(["s = 0", *heads, f"{' ' * depth}s += x[i0] * i{depth - 1}", "return s"])


def nested_ifs(depth):
    heads = [f"{' ' * i}if x[0] > {-i - 9}:" for i in range(depth)]
    return _function([*heads, f"{' ' * depth}x[1] = 0"])


def helpers(depth, body="g{}(x) + 1"):
    chain = [f"def g{i + 1}(x): return {body.format(i, i)}\n" for i in range(depth)]
    return "def g0(x): return x\n" + "".join(chain) + f"f = g{depth}"


FITS = {
    "elif": elifs(48),
    "elif that returns": elifs(48, arm="return x[1] + {}"),
    "elif on known values": elifs(300, test="250 == {}"),
    "elif of different ranks": elifs(30, "len(x) + 19 == {}", "r = np.ones((1,) * {})"),
    "early returns": returns(100),
    "nested loops": loops(16),
    "helpers": helpers(30),
    "a long sum": _function(["return " + " + ".join(["x[0]"] * 500)]),
    "a long condition": _function(["return " + " and ".join(["x[0] > -9"] * 100)]),
    "a long comprehension": _function(["return np.array([x[0] + i for i in range(5_000)])"]),
}
BEYOND = {
    "elif": (elifs(200), "nested"),
    "nested ifs": (nested_ifs(90), "nested"),
    "helpers": (helpers(200), "nested"),
    "doubling helpers": (helpers(28, "g{}(x) + g{}(x)"), "unfolds"),
    "a huge tuple": (_function(["if x[0] > 9: x = (0,) * 10**12", "return x"]), "too many"),
    "a huge unrolling": (_function(["for i in range(10**9): x = x.sum(i)"]), "must be known"),
}


@pytest.mark.parametrize("name", FITS)
def test_within_the_limits(name):
    check(define(FITS[name], {"np": np}))


@pytest.mark.parametrize("name", BEYOND)
def test_beyond_the_limits(name):
    source, problem = BEYOND[name]
    with pytest.raises(gk.UnsupportedError, match=problem):
        gk.jit(define(source, {"np": np}))(np.zeros(3))


@pytest.mark.parametrize("body", ["f(x + 1)", "x if x[0] < 0 else f(x + 1) + f(x + 2)"])
def test_endless_recursion_is_a_recursion_error(body):
    with pytest.raises(RecursionError):
        gk.jit(define(f"def f(x): return {body}", {}))(np.zeros(3))


def test_advice_follows_the_value_and_not_a_name():
    def reshaped(x):
        None_of_it = x
        if x[0] > 0:
            None_of_it = x[1]
        return None_of_it

    with pytest.raises(gk.UnsupportedError, match="the same dtype, rank and structure"):
        gk.stage(reshaped, gk.f64[2])
