import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphkit as gk
from graphkit import ops
from graphkit.testing import assert_preserves, programs
from graphkit.transformers import CommonSubexpressions, ConstantFolding, DeadCode, Simplify

V, ANY = gk.f64[4], gk.f64[None]
X = np.arange(4.0)


def simplified(function, *args, types=None, build=gk.stage):
    return assert_preserves(Simplify(), build(function, *(types or args)), *args, signed_zeros=True)


def kinds(program):
    return [type(op).__name__ for _, op in program.walk() if not isinstance(op, ops.Const)]


def only(program, kind):
    (op,) = (op for _, op in program.walk() if isinstance(op, kind))
    return op


SPECIAL = [-0.0, 0.0, np.inf, np.nan, 1.5]
VALUES = [
    *(True, 3, -0.0, np.nan, complex(np.inf, -0.0), np.True_, np.int8(-128), np.uint8(3)),
    *(np.float32(-0.0), np.array(2.0), np.array(SPECIAL), np.float32(SPECIAL), np.int8([-128, 5])),
    *(np.array([True, False]), np.array([complex(np.inf, 1), complex(-0.0, -0.0)])),
]
CONSTANTS = [0, 1, 0.0, -0.0, 1.0, True, False, np.float64(1), np.int64(0), 1 + 0j]
BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge".split()


def bits(value):
    return type(value), getattr(value, "dtype", None), repr(np.asarray(value).tolist())


@pytest.mark.parametrize("name", BINARY)
def test_identities_keep_every_bit_and_type(name):
    apply = getattr(operator, name)
    forms = [lambda x: apply(x, x), lambda x: operator.neg(-apply(x, x)), lambda x: ~~apply(x, x)]
    forms += [lambda x, c=c: apply(x, c) for c in CONSTANTS]
    forms += [lambda x, c=c: apply(c, x) for c in CONSTANTS if name in ("add", "sub", "mul")]
    compared = 0
    for form, value in itertools.product(forms, VALUES):
        try:
            program = gk.trace(form, value)
            expected = gk.interpret(program, value)
        except (gk.GraphkitError, ArithmeticError, TypeError, ValueError):
            continue
        result = gk.interpret(Simplify().run(program), value)
        assert bits(result) == bits(expected), program
        assert not isinstance(result, np.ndarray) or not np.shares_memory(result, value)
        compared += 1
    assert compared > 30


@pytest.mark.parametrize(
    ("function", "value", "left"),
    [
        (lambda x: (1 * x - 0) / 1.0 + -0.0, 2.5, []),
        (lambda x: (x + 0) ** 1 // 1 | 0, np.int32(3), []),
        (lambda x: operator.neg(-(x * 1)).sum(), X, ["Sum"]),
        (lambda x: x * 1, X, ["Copy"]),
        (lambda x: (x - x) + x * 0 + (x == x), np.int64(3), []),
        (lambda x: x + 0.0, 2.5, ["Add"]),
        (lambda x: x * 0, 2.5, ["Mul"]),
        (lambda x: x - x, X, ["Sub"]),
        (lambda x: ops.cast(ops.cast(x, gk.f64), gk.f32), np.float32(0.1), []),
        (lambda x: ops.cast(ops.cast(x, gk.f32), gk.f64), np.float64(0.1), ["Cast", "Cast"]),
        (lambda x: np.sin(x) * x + x * np.sin(x), X, ["Sin", "Mul", "Add"]),
        (lambda i: i + 1 + 2 - 7, 5, ["Sub"]),
        (lambda i: (i + 3) * 4 - i * 4, 5, []),
        (lambda i: (i * 6 + 5) // 3 - 1, 5, ["Mul"]),
        (lambda i: (i * 6 + 5) % 3, 5, []),
        (lambda i: (i + i * i) - i * i, 5, []),
        (lambda i: i * 2**40 * 2**40, 0, ["Mul", "Mul"]),
    ],
)
def test_what_is_left(function, value, left):
    assert kinds(simplified(function, value, build=gk.trace)) == left


TREES = st.recursive(
    st.sampled_from(["i", "i", "j", "0", "1", "2", "3", "(-2)"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", "-", "*"]), inner).map(
            "({0[0]} {0[1]} {0[2]})".format
        )
        | st.tuples(inner, st.sampled_from(["// 2", "% 2", "// -2", "% -3"])).map(
            "({0[0]} {0[1]})".format
        )
        | inner.map("(-{})".format)
    ),
    max_leaves=10,
)


@settings(max_examples=200, deadline=None)
@given(TREES)
def test_index_arithmetic_folds_to_the_same_value_and_settles(text):
    function = eval(f"lambda i, j: {text}")
    after = Simplify().run(gk.trace(function, gk.index, gk.index))
    for i, j in (-7, 3), (0, 0), (12, -5):
        assert gk.interpret(after, i, j) == function(i, j)
    assert Simplify().run(gk.Transformer().run(after)) == after


def test_nothing_merges_across_a_write_or_out_of_a_branch():
    def function(a, flag):
        before = a.sum()
        if flag:
            a[0] = a.max()
        return before, a.sum(), a.max()

    after = simplified(function, X, True)
    assert (kinds(after).count("Sum"), kinds(after).count("Max")) == (2, 2)


def test_constant_branches_and_short_loops_dissolve():
    def function(x, n):
        (y,) = ops.cond(n - n < 1, lambda: x + 1.0, lambda: x * 2.0)
        (y,) = ops.for_loop(0, n * 0, 1, [y], lambda i, v: v * v)
        return ops.for_loop(n - n, 1, 1, [y], lambda i, v: v - i * 5)[0]

    assert kinds(simplified(function, 2.0, 3, build=gk.trace)) == ["Add"]


def test_dead_unchanged_and_duplicate_carried_values_go():
    def function(x, n):
        def body(i, dead, same, a, b):
            return dead * a, same * 1, (step := a + same * b), step

        return ops.for_loop(0, n, 1, [x, x, x, x], body)[1:]

    after = simplified(function, 2.0, 3, build=gk.trace)
    assert len(only(after, ops.For).inits) == 1
    assert after.results[0] is after["x"] and after.results[1] is after.results[2]


def test_values_that_only_end_alike_are_both_carried():
    def function(x, y, n):
        return ops.for_loop(0, n, 1, [x, y], lambda i, a, b: (step := a + b, step))

    assert len(only(simplified(function, 1.0, 2.0, 0, build=gk.trace), ops.For).inits) == 2


def test_a_branch_that_gives_one_value_either_way_goes():
    function = lambda c, x: ops.cond(c, lambda: x * 1, lambda: x)
    assert kinds(simplified(function, True, 2.0, build=gk.trace)) == []


def test_checks_fold_and_merge_but_are_never_dropped():
    def check(condition, message):
        gk.emit(ops.Check(condition, message))

    def function(n):
        check(n + 1 - n > 0, "always")
        check(n > 0, "first")
        ops.cond(n < 9, lambda: check(n > 0, "again"))
        ops.cond(n > 9, lambda: check(n > 20, "inner"))

    program = gk.trace(function, gk.index)
    after = assert_preserves(Simplify(), program, 15)
    assert [op.message for _, op in after.walk() if isinstance(op, ops.Check)] == ["first", "inner"]


def test_static_shapes_pass_through_users_branches_and_nested_loops():
    def function(n, flag):
        def outer(i, x):
            (x,) = ops.for_loop(0, n, 1, [x], lambda j, y: y * 2.0 + j)
            return ops.cond(flag, lambda: -x, lambda: x)

        return ops.for_loop(0, n, 1, [ops.ones(gk.as_sym(3))], outer)[0] + 1.0

    after = simplified(function, 2, True, build=gk.trace)
    assert {x.type for x in after.body.defined() if isinstance(x.type, gk.Array)} == {gk.f64[3]}
    assert "ShapeCast" not in kinds(after)


def test_a_carried_array_that_changes_size_keeps_only_its_steady_dimension():
    def function(n):
        start = ops.ones((gk.as_sym(5), gk.as_sym(2)))
        return ops.for_loop(0, n, 1, [start], lambda i, x: x[1:])[0]

    assert simplified(function, 2, build=gk.trace).results[0].type == gk.f64[None, 2]


def test_a_failure_in_the_first_shape_alone_is_not_made_permanent():
    def function(w, n):
        def body(i, x):
            return ops.cond(i > 0, lambda: x + w, lambda: x[1:])

        return ops.for_loop(0, n, 1, [ops.ones(gk.as_sym(5))], body)[0]

    assert gk.interpret(simplified(function, X, 3, build=gk.trace), X, 3).tolist() == [1, 3, 5, 7]


def test_a_violation_that_folding_uncovers_fails_only_when_reached():
    def function(x, flag):
        return ops.cond(flag, lambda: x[gk.as_sym(9)], lambda: x[0])[0]

    after = simplified(function, X, False, build=gk.trace)
    with pytest.raises(IndexError):
        gk.interpret(after, X, True)


def test_writes_that_nothing_reads_go():
    def function(a):
        scratch = np.zeros(4)
        for i in range(4):
            scratch[i] = a[i]
        a[0] = 1.0

    assert kinds(simplified(function, X)) == ["Store"]


@settings(max_examples=80, deadline=None)
@given(programs())
def test_random_programs_keep_their_meaning_and_settle(case):
    for part in ConstantFolding(), CommonSubexpressions(), DeadCode():
        assert_preserves(part, case.program, *case.args)
    after = assert_preserves(Simplify(), case.program, *case.args)
    assert Simplify().run(gk.Transformer().run(after)) == after


def test_a_strided_array_does_not_replace_a_dense_one_where_rounding_would_show():
    grid = np.random.default_rng(0).normal(size=(300, 600)).astype(np.float32)[:, :301]
    after = Simplify().run(gk.trace(lambda x: (x * 1).sum(), grid))
    assert gk.interpret(after, grid) == (grid * 1).sum()
    assert kinds(after) == ["Copy", "Sum"]
    assert kinds(Simplify().run(gk.trace(lambda x: x * 1 + 2.0, grid))) == ["Add"]


def test_a_counter_that_only_its_loop_needs_leaves_no_projection():
    def halve(x):
        k, dead = 0, 1
        while k < x:
            x, k, dead = x / 2, k + 1, dead * 2
        return x

    assert kinds(DeadCode().run(gk.stage(halve, gk.f64))).count("Project") == 1
