"""Loop-invariant code motion, unrolling and copy elision."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import Uses
from graphkit.testing import assert_preserves, programs
from graphkit.transformers import CopyElision, LoopInvariantCodeMotion, Unroll

X = np.arange(1.0, 5.0)
GRID = np.arange(12.0).reshape(3, 4)


def apply(transformer, function, *args):
    types = [gk.index if type(arg) is int else arg for arg in args]
    return assert_preserves(transformer, gk.stage(function, *types), *args)


def depths(program, kind):
    uses = Uses(program)
    return [
        sum(isinstance(owner.op, ops.Loop) for owner in uses.enclosing(sym))
        for sym, op in program.walk()
        if isinstance(op, kind)
    ]


def test_each_statement_leaves_as_many_loops_as_it_can():
    def function(a, out, s):
        for i in range(3):
            for j in range(4):
                out[i, j] = a[i][j] * np.exp(s) + a[0, 0]

    after = apply(LoopInvariantCodeMotion(), function, GRID, GRID.copy(), np.float64(2))
    assert (depths(after, ops.Exp), depths(after, ops.Subscript)) == ([0], [1])
    assert depths(after, ops.Load) == [0, 2]


def test_a_load_stays_if_the_loop_may_write_it_but_a_view_goes():
    def function(a, out):
        for i in range(3):
            out[1:][i] = a[1] + 1.0

    after = apply(LoopInvariantCodeMotion(), function, X, X)
    assert (depths(after, ops.Load), depths(after, ops.Subscript)) == ([1], [0])


def risky(a, k, n):
    total = 0.0
    for i in range(n):
        assert k != 1
        total += a[k] * (12 // k) + i
    return total


@pytest.mark.parametrize(("k", "n"), [(0, 0), (9, 0), (1, 0), (1, 2), (2, 3), (9, 1), (2, -1)])
def test_what_may_raise_leaves_a_loop_that_may_not_run_only_under_a_guard(k, n):
    failing = ops.Load | ops.FloorDiv | ops.Check
    assert depths(apply(LoopInvariantCodeMotion(), risky, X, k, n), failing) == [1, 1, 1]
    assert depths(apply(LoopInvariantCodeMotion(guard=True), risky, X, k, n), failing) == [0, 0, 0]


def test_a_guard_serves_while_loops_and_loops_that_count_down():
    def function(a, k, n):
        total = 0.0
        for _ in range(n, 0, -1):
            total += a[k]
        while total < n:
            total += a[k - 1]
        return total

    for k, n in (9, 0), (1, 3):
        after = apply(LoopInvariantCodeMotion(guard=True), function, X / 4, k, n)
        assert depths(after, ops.Load) == [0, 0]


def test_a_check_is_hoisted_unless_a_write_or_another_check_comes_first():
    def hoisted(a, k):
        for i in range(3):
            assert k > 0
            a[i] = 0.0

    def after_a_write(a, k):
        for i in range(3):
            a[i] = 0.0
            assert k > 0

    def protected(a, k):
        for i in range(3):
            assert k + i < 4
            a[i] = 12 // (k - 4)

    licm = LoopInvariantCodeMotion()
    assert depths(apply(licm, hoisted, X, 0), ops.Check) == [0]
    assert depths(apply(licm, after_a_write, X, 0), ops.Check) == [1]
    assert depths(apply(licm, protected, X, 4), ops.FloorDiv) == [1]


def test_an_array_that_is_written_or_returned_is_made_in_each_iteration():
    def written(a):
        for i in range(3):
            scratch = np.zeros(4)
            scratch[i] = 1.0
            a += scratch

    def returned(a):
        older = newer = a
        for _ in range(3):
            older, newer = newer, np.zeros(4)
        return older, newer

    for function in written, returned:
        assert depths(apply(LoopInvariantCodeMotion(), function, X), ops.Zeros) == [1]


def test_an_inner_loop_leaves_only_with_what_was_hoisted_from_it():
    def function(a):
        total = 0.0
        for i in range(3):
            for j in range(4):
                total += a[j] * (i + 0.5)
            steady = 0.0
            for j in range(4):
                steady += a[j] * a[0]
            total += steady
        return total

    assert depths(apply(LoopInvariantCodeMotion(), function, X), ops.For) == [0, 0, 1]


def digits(start, stop, step):
    return ops.for_loop(start, stop, step, [0], lambda i, total: total * 100 + i + 50)[0]


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_unrolling_keeps_the_iterations_and_their_order(step):
    dynamic = gk.trace(lambda start, stop: digits(start, stop, step), gk.index, gk.index)
    grouped = Unroll(factor=3).run(dynamic)
    assert depths(grouped, ops.For) == [0, 0]
    for start, stop in itertools.product([-3, 0, 4], range(-4, 6)):
        expected = gk.interpret(dynamic, start, stop)
        flat = Unroll().run(gk.trace(lambda: digits(start, stop, step)))
        assert not depths(flat, ops.For)
        assert gk.interpret(grouped, start, stop) == gk.interpret(flat) == expected


def test_unroll_says_why_it_leaves_a_loop():
    def function(a):
        for i in range(4):
            if a[i] > 2:
                break
            a[i] = 0.0
        for i in range(4):
            a[i] += a[i - 1] * 2.0

    unroll = Unroll(max_statements=10)
    assert len(depths(apply(unroll, function, X), ops.For)) == 2
    assert [remark.message.split(": ")[1] for remark in unroll.remarks] == [
        "it may stop early",
        "it would have over 10 statements",
    ]
    with pytest.raises(ValueError, match="factor"):
        Unroll(factor=0)


def only_read(a):
    return a.copy()[1:] + 1.0


def temporary(a):
    b = (a * 2.0).copy()
    b[0] = 0.0
    return b


def source_written_afterwards(a):
    b = a.copy() * 2.0
    a[0] = 0.0
    return b


def returned(a):
    return a.copy()


def source_written_meanwhile(a):
    b = a.copy()
    a[0] = 0.0
    return b * 2.0


def temporary_still_viewed(a):
    t = a * 2.0
    view = t[1:]
    b = t.copy()
    b[1] = 0.0
    return view * 1.0, b


def temporary_lent_to_another_copy(a):
    t = a * 2.0
    shared = t.copy()
    b = t.copy()
    b[0] = 0.0
    return shared * 1.0, b


def copy_of_a_shared_copy(a):
    b = a.copy().copy()
    b[0] = 0.0
    return b * 2.0


def outlives_the_first_copy(a):
    b = a.copy().copy()
    a[0] = 0.0
    return b * 2.0


def temporary_from_outside_the_loop(a):
    t = a * 2.0
    for i in range(3):
        b = t.copy()
        b[i] = 0.0
        a += b


def carried(a):
    old = a * 0.0
    total = a * 0.0
    for i in range(3):
        a[i] = 9.0
        total += old
        old = a.copy()
    return total


def layout_may_matter(a):
    b = a[::2].copy()
    return b.ravel().sum()


@pytest.mark.parametrize(
    ("function", "left"),
    [
        *((f, 0) for f in (only_read, temporary, source_written_afterwards)),
        *((f, 1) for f in (returned, source_written_meanwhile, temporary_still_viewed, carried)),
        *((f, 1) for f in (temporary_lent_to_another_copy, copy_of_a_shared_copy)),
        *((f, 1) for f in (outlives_the_first_copy, temporary_from_outside_the_loop)),
        (layout_may_matter, 1),
    ],
)
def test_copies_that_are_left(function, left):
    assert len(depths(apply(CopyElision(), function, X), ops.Copy)) == left


class CopyEverything(gk.Transformer):
    def transform(self, sym, op):
        if isinstance(sym.type, gk.Array) and isinstance(op, ops.Elementwise):
            return gk.emit(ops.Copy(gk.emit(op.map_inputs(copied))))
        return None


def copied(sym):
    return gk.emit(ops.Copy(sym)) if isinstance(sym.type, gk.Array) else sym


@settings(max_examples=60, deadline=None)
@given(programs())
def test_random_programs_keep_their_meaning(case):
    for item in LoopInvariantCodeMotion(), LoopInvariantCodeMotion(guard=True), Unroll(2, factor=2):
        assert_preserves(item, case.program, *case.args)
    assert_preserves(CopyElision(), CopyEverything().run(case.program), *case.args)
