"""The plain Python function is the oracle."""

import numpy as np

from graphkit.passes.check.compare import difference, observe


def floats(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).uniform(-4, 4, shape).astype(dtype)


def assert_same(function, compiled, *args, **tolerances):
    """`compiled` gives the results, writes, sharing or exception that `function` does."""
    problem = difference(observe(function, args), observe(compiled, args), **tolerances)
    assert problem is None, problem


def count(program, op_class):
    return sum(isinstance(op, op_class) for _, op in program.walk())
