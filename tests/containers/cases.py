"""Each case is a plain function with its arguments. Every form of it must do just what it does."""

import collections
import copy

import numpy as np
import pytest

import graphkit as gk

X = np.random.default_rng(0).uniform(-4, 4, 40)
K = np.random.default_rng(1).integers(0, 9, 40)


def collector():
    """A decorator that takes the arguments of a function, and the parameters that it collects."""
    found = []

    def case(*args):
        def register(function):
            found.append(pytest.param(function, args, id=f"{function.__name__}-{len(found)}"))
            return function

        return register

    return case, found


def described(value, seen, is_held=False):
    """Equal for values that are the same, in order, type and sharing.

    A scalar outside any container may have a promoted type.
    """
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, np.round(value.astype(complex), 9).tobytes()
    if isinstance(value, int | float | np.generic):
        return repr(
            round(float(value), 9) + 0.0 if abs(value) < 2**53 else value
        ), is_held and type(value)
    if isinstance(value, tuple):
        return type(value), [described(x, seen, is_held) for x in value]
    if value is None or isinstance(value, str | bytes | complex) or callable(value):
        return value
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if id(value) in seen:
        return seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if not isinstance(value, list | set | dict | collections.deque):
        return type(value), described(sorted(vars(value).items()), seen)
    items = value.items() if isinstance(value, dict) else value
    return type(value), getattr(value, "maxlen", None), [described(x, seen, is_held) for x in items]


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        return described((function(*args), args), {})
    except gk.GraphkitError:
        raise
    except Exception as error:
        return type(error)


def assert_as_in_python(function, args, backend):
    assert outcome(gk.jit(function, backend=backend), args) == outcome(function, args)
