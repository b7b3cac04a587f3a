"""Values that compare equal, or stay the same object, and yet behave differently."""

import collections
import enum
import functools
import math
import sys
import types

import numpy as np
import pytest
from frontend.oracle import define

import graphkit as gk

X = np.array([1.0, 2.0])


class Point(collections.namedtuple("Point", "a")):
    scale = 1

    def twice(self):
        return 2 * self.a * self.scale


class Label(str):
    scale = 1


def having(value, **attributes):
    vars(value).update(attributes)
    return value


def record(kind, value=1):
    return np.array([(value,)], [("a", kind)])[0]


def each_place(expression):
    """Functions of `x` that get `v` in each way there is, with what passes them a value."""
    scope = {"np": np, "math": math, "holder": types.SimpleNamespace()}
    argument = define(f"def f(x, v):\n    return {expression}", scope)
    yield argument, lambda v: (X, v)
    yield define(f"def f(x, t):\n    v = t[0]\n    return {expression}", scope), lambda v: (X, (v,))
    shared = define(f"def f(x):\n    return {expression}", scope)
    yield shared, lambda v: shared.__globals__.update(v=v) or (X,)
    closure = define(f"def f(v):\n    return lambda x: {expression}", scope)(None)
    yield closure, lambda v: setattr(closure.__closure__[0], "cell_contents", v) or (X,)
    default = define(f"def f(x, v=None):\n    return {expression}", scope)
    yield default, lambda v: setattr(default, "__defaults__", (v,)) or (X,)
    attribute = define(f"def f(x):\n    v = holder.v\n    return {expression}", scope)
    yield attribute, lambda v: setattr(scope["holder"], "v", v) or (X,)


LOOKALIKES = {
    "x + v.start": [range(0, 0), range(2, 2)],
    "x * v.step + v.stop": [range(1, 2), range(1, 3, 5)],
    "[k * 2 for k in v]": [{1: X}, {1.0: X}, {True: X}],
    "[math.copysign(1, k) for k in v]": [{0.0: X}, {-0.0: X}],
    "[k[0] * 2 for k in v]": [{(1,): X}, {(1.0,): X}],
    "np.copysign(x, v)": [0.0, -0.0, math.nan, -math.nan],
    "math.copysign(1, v.imag)": [complex(1, 0.0), complex(1, -0.0)],
    "f'{v}'": [0.0, -0.0, 0, False],
    "v.stop * 2": [slice(1), slice(1.0)],
    "sum(v) * 2": [frozenset([1]), frozenset([1.0]), {1}, {1.0}],
    "list(v)": [{0, 8}, set([8, 0]), frozenset([0, 8]), frozenset([8, 0])],
    "isinstance(v, set)": [{1}, frozenset([1])],
    "v.char": [np.dtype("l"), np.dtype("q")],
    "v.metadata is None": [np.dtype(float), np.dtype(float, metadata={"unit": "m"})],
    "x * v.scale": [Point(1), having(Point(1), scale=5), having(Point(1), scale=7), Point(1)],
    "x * v.twice()": [Point(1), having(Point(1), scale=5), having(Point(1), twice=lambda: 9)],
    "x * getattr(v, '_gain', 1)": [Point(1), having(Point(1), _gain=3), Point(1)],
    "x + v.scale": [Label("a"), having(Label("a"), scale=2), having(Label("a"), scale=3)],
}


@pytest.mark.parametrize("expression", LOOKALIKES)
def test_equal_values_get_their_own_kernels(expression):
    for function, passing in each_place(expression):
        kernel, results = gk.jit(function), set()
        for value in LOOKALIKES[expression]:
            args = passing(value)
            results.add(expected := repr(function(*args)))
            assert repr(kernel(*args)) == expected
        assert len(results) > 1


def test_records_that_differ_in_type_or_are_written_to():
    row = record("i4")
    kernel = gk.jit(lambda: row["a"] * 2)
    assert kernel().dtype == "i4"
    row = record("f4")
    assert kernel().dtype == "f4"
    row["a"] = 4
    assert kernel() == 8


def test_times_in_other_units():
    span = np.timedelta64(1, "m")
    kernel = gk.jit(lambda: span.astype("i8"))
    assert kernel() == 1
    span = np.timedelta64(60, "s")
    assert kernel() == 60


def test_attributes_that_are_set_later():
    class Mode(enum.Enum):
        FAST = 1

    point, Mode.FAST.gain = Point(1), 1
    kernel = gk.jit(lambda: point.scale * Mode.FAST.gain)
    assert kernel() == 1
    point.scale = 5
    assert kernel() == 5
    Mode.FAST.gain = 2
    assert kernel() == 10
    del point.scale
    assert kernel() == 2


def test_equal_values_that_behave_alike_share_a_kernel():
    kernel = gk.jit(lambda x, *rest: x + sum(map(len, rest)))
    for _ in range(3):
        assert kernel(0, range(2), {1, 2}, {(1.5, "a"): X}, Point(1), "ab".upper()) == 8
    assert kernel.compilations == 1


@pytest.mark.parametrize(
    "expression",
    [
        "x * one(3)",
        "max(1, 2, key=one)",
        "int(one(k)) * x",
        "two.reduce([1, 2, 3])",
        "sum(one(v) for v in x)",
    ],
)
def test_what_frompyfunc_reads(expression):
    scale = 2
    scope = {
        "one": np.frompyfunc(lambda v: v * scale, 1, 1),
        "two": np.frompyfunc(lambda a, b: a * scale + b, 2, 1),
    }
    function = define(f"def f(x, k):\n    return {expression}", scope)
    kernel = gk.jit(function)
    for scale in 2, -5, 0.5:
        assert np.array_equal(kernel(np.arange(300), 3), function(np.arange(300), 3))


@pytest.mark.parametrize(
    "items",
    [
        "outside",
        "outside | {29}",
        "outside - {13}",
        "frozenset(outside)",
        "{5, 13, 21, 100, 37, 64}",
        "list({5, 13, 21, 100, 37, 64})",
        "list({8, 0})",
        "{five, 13, 21, 100, 37, 64}",
    ],
)
def test_sets_iterate_in_pythons_order(items):
    outside = set([5, 13, 21, 100, 37, 64])
    source = f"def f(x):\n    for k in {items}:\n        x = x * 2 + k\n    return x"
    function = define(source, {"outside": outside, "five": 5})
    kernel = gk.jit(function)
    assert kernel(0) == function(0)
    outside.update(range(200, 300))
    outside.difference_update(range(200, 300))  # The same items, in a larger table.
    assert kernel(0) == function(0)


def test_a_set_from_outside_is_changed_in_place():
    def grow(items):
        items |= {2}

    gk.jit(grow)(items := {1})
    assert items == {1, 2}


@pytest.mark.parametrize(
    "make",
    [
        lambda: [X],
        lambda: {"w": X},
        lambda: tuple([X]),
        lambda: Point(X),
        lambda: {1},
        lambda: range(3),
        lambda: "ab".upper(),
        types.SimpleNamespace,
    ],
)
def test_one_object_passed_twice(make):
    kernel, a = gk.jit(lambda a, b: (a is b, a is not shared)), (shared := make())
    b = make()
    for pair in (a, a), (a, b), (b, b), (b, a), (a, a):
        assert kernel(*pair) == kernel.__wrapped__(*pair)


def test_containers_compare_their_arrays_by_identity_first():
    kernel = gk.jit(lambda a, b: a == b and a[0] in b)
    assert kernel([X], [X]) is True
    with pytest.raises(ValueError, match="ambiguous"):
        kernel([X], [X.copy()])


def test_which_list_a_branch_chose_is_not_guessed():
    chosen = gk.jit(lambda flag, a, b: (a if flag > 0 else b) is a)
    assert [chosen(flag, [X], [X]) for flag in (1, 0)] == [True, False]


def test_which_tuple_a_branch_or_a_loop_chose_is_not_guessed():
    def unchanged(x):
        first = best = (0.0, -1)
        for i in range(len(x)):
            if x[i] > 5:
                best = (x[i], i)
        return best is first

    def chosen(x):
        a, b = (x[0], 1), (x[1], 2)
        return (a if x[0] > 0 else b) is a

    def distinct(x):
        a, b = (x[0], 1), (x[1], 2)
        return a is b, a is a

    for function in unchanged, chosen:
        with pytest.raises(gk.UnsupportedError, match="tuple that is chosen at run time"):
            gk.jit(function)(X)
    assert gk.jit(distinct)(X) == (False, True)


def test_a_set_changes_in_place_under_all_its_names():
    def function(x):
        first = second = {1, 2}
        second |= {3}
        third = fourth = first | {4}
        fourth -= {1}
        return len(first), len(third)

    assert gk.jit(function)(X) == (3, 3)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="it is new in Python 3.14")
def test_placeholders_of_partial():
    def digits(a, b, c):
        return 100 * a + 10 * b + c

    outer = functools.partial(digits, functools.Placeholder, 2)
    assert gk.jit(lambda a: outer(a, 3))(1) == gk.jit(outer)(1, 3) == 123
    assert gk.jit(lambda a: functools.partial(digits, functools.Placeholder, 2)(a, 3))(1) == 123
    with pytest.raises(TypeError):
        gk.jit(lambda: outer())()


def test_a_kernel_that_is_specialised_on_a_zero_keeps_its_sign():
    kernel = gk.jit(lambda k: [math.copysign(1, key) for key in {k: 1}])
    assert [kernel(0.0), kernel(-0.0)] == [[1], [-1]]


@pytest.mark.parametrize(
    ("a", "b", "use"),
    [
        (range(0, 0), range(2, 2), lambda v: v.start),
        ({1: X}, {1.0: X}, list),
        (having(Point(1), scale=3), having(Point(1), scale=4), lambda v: v.scale),
    ],
)
def test_a_branch_does_not_take_one_equal_value_for_the_other(a, b, use):
    kernel = gk.jit(lambda x: use(a if x[0] > 0 else b))
    try:
        result = kernel(-X)
    except gk.UnsupportedError:
        return
    assert repr(result) == repr(use(b))
