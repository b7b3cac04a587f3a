"""Dataflow that rules blocks out and learns from conditions, and what is built on it."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from native.helpers import dynamic
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit import kit, ops
from graphkit.analyzers import RangeAnalyzer
from graphkit.ir.interpreter import Interpreter
from graphkit.passes.check.compare import copy_arguments
from graphkit.testing import assert_preserves, programs
from graphkit.transformers import LoopInvariantCodeMotion, Simplify


def two_that_agree(n):
    x = y = 1
    for _ in range(n):
        x, y = y, 2 - x
    return x


def flag_never_set(n):
    flag, x = False, 1
    while n > 0:
        n -= 1
        if flag:
            x, flag = n, n > 3
    return x


def nested(n):
    x = 1
    for i in range(n):
        for _ in range(i):
            x = x * x if x > 0 else i
    return x


def inner_never_runs(n):
    x, stop = 1, 0
    for _ in range(n):
        for j in range(stop):
            x, stop = j, n
    return x


def put_right(n):
    x = 1
    for i in range(n):
        x = i if i == 1 else x
    return x


@pytest.mark.parametrize(
    "function", [two_that_agree, flag_never_set, nested, inner_never_runs, put_right]
)
def test_a_carried_value_that_never_changes_is_a_constant(function):
    after = assert_preserves(Simplify(), gk.stage(function, gk.index), 5)
    assert gk.constant(after.results[0]) == 1 and not count(after, ops.Loop)


def flips(n):
    x = 0.0
    for _ in range(n):
        x = -x
    return x


def changes_late(n):
    x, y = 1, 1
    for i in range(n):
        x, y = y, (2 if i == 3 else y)
    return x


@pytest.mark.parametrize("function", [flips, changes_late])
def test_one_that_may_change_is_not(function):
    after = assert_preserves(Simplify(), gk.stage(function, gk.index), 5, signed_zeros=True)
    assert gk.constant(after.results[0]) is None


def down(n):
    i = 50
    while i > 0 and n != i:
        i -= 3
    return i


def ring(n):
    at = 0
    for _ in range(n):
        at += 1
        if at == 8:
            at = 0
    return at


def breaks(n):
    i = 0
    while True:
        if i >= 10 or n < 0:
            break
        i += 2
    return i


def clamped(n):
    return 0 if n < 0 else n if not n > 9 else 9


def two_deep(n):
    i = j = 0
    while i < 5:
        j = 0
        while j <= i:
            j += 1
        i += 1
    return j


@pytest.mark.parametrize(
    ("function", "low", "high"),
    [(down, -2, 50), (breaks, 0, 11), (clamped, 0, 9), (two_deep, 1, 5), (ring, 0, math.inf)],
)
def test_conditions_narrow_ranges(function, low, high):
    program = gk.stage(function, gk.index)
    found = RangeAnalyzer().run(program)[program.results[0]]
    assert low <= found.low and found.high <= high
    assert all(found.low <= function(n) <= found.high for n in range(-3, 60))


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(
    programs(
        dtypes=[np.int64, np.int8, np.uint8, bool],
        only=["elementwise", "scalars", "casts", "indexing", "loops", "branches"],
    )
)
def test_every_value_of_a_random_program_is_in_its_range(case):
    ranges = RangeAnalyzer().run(case.program)

    class Checking(Interpreter):
        def run(self, block, *inputs):
            results = super().run(block, *inputs)
            for sym in filter(case.program.__contains__, (*block.inputs, *block.symbols)):
                for x in (sym, *sym.op.inputs):
                    if isinstance(x.type, gk.Scalar) and x.type.kind in "biu":
                        low, high = ranges.at(x, sym)
                        assert low <= int(self.values[x]) <= high, x
            return results

    with np.errstate(all="ignore"):
        Checking().run(case.program.body, *copy_arguments(case.args))


class When(gk.Op):
    enable: gk.Operand = gk.operand(gk.pybool)
    body: gk.Block = gk.block(inputs=(), results=(), repeats=False)
    result = gk.unit

    def run_conditions(self):
        return [gk.Condition(self.body, self.enable)]

    def evaluate(self, enable, body):
        if enable:
            body()


def test_a_users_op_can_declare_its_condition():
    def guarded(x, n):
        with gk.controller(When)(n < 4):
            x[n] = 1.0
        with gk.controller(When)(n % 3 > 5):
            x[0] = 2.0

    program = gk.trace(guarded, gk.f64[4], gk.index)
    ranges = RangeAnalyzer().run(program)
    store, _ = (sym for sym, op in program.walk() if isinstance(op, ops.Store))
    assert ranges.at(program["n"], store).high == 3
    assert [ranges.facts.runs(op.body) for _, op in program.body if op.blocks] == [True, False]


class Repeat(gk.Op):
    first: gk.Operand = gk.operand(gk.pybool)
    body: gk.Block = gk.block(inputs=(), results=(gk.pybool,))
    result = gk.unit

    def run_conditions(self):
        return [
            gk.Condition(self.body, self.first),
            gk.Condition(self.body, self.body.results[0], again=True),
        ]

    def evaluate(self, going, body):
        while going:
            (going,) = body()


def test_code_motion_guards_a_users_while_loop():
    def fill(x, y, n):
        @gk.controller(Repeat)(n > 0)
        def _():
            x[0] += y[n]
            return ops.cast(x[0] < 9, gk.pybool)

    program = gk.trace(fill, gk.f64[1], gk.f64[2], gk.index)
    for n in -7, 1:
        after = assert_preserves(
            LoopInvariantCodeMotion(guard=True), program, np.zeros(1), np.ones(2), n
        )
    assert count(after, ops.If) == 1


class Unchecked(gk.ConditionalDataflow):
    """Whether an integer comes from an argument, and has not been compared with a limit."""

    bottom = False

    def join(self, a, b):
        return a or b

    def initial(self, sym):
        return sym.name == "n"

    def transfer(self, sym, op, facts):
        return any(facts)

    def narrow(self, sym, fact, test, holds, fact_of):
        return fact and not (holds and isinstance(test.op, ops.Less) and test.op.a is sym)


def test_a_users_analysis_can_narrow_with_no_unreachable_bottom():
    program = gk.stage(lambda n, m: (n + 1 if m > 0 and n < 9 else 0, n + 1 if m < 9 else 0), 1, 1)
    facts = Unchecked().run(program)
    assert [facts[sym] for sym in program.results] == [False, True]


def count_up(x):
    i = 0
    while i < len(x):
        x[i] = i
        i += 1


def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1


def reverse(x):
    i, j = 0, len(x) - 1
    while i < j:
        x[i], x[j] = x[j], x[i]
        i, j = i + 1, j - 1


def ring_buffer(x):
    at, last = 0, np.zeros(8)
    for i in range(len(x)):
        last[at], x[i] = x[i], last[at]
        at = (at + 3) % 8


def one_too_far(x):
    i = 0
    while i <= len(x):
        x[i] = i
        i += 1


def skips_past_the_end(x):
    i = 0
    while i < len(x):
        i += 2
        x[i] = 0


@pytest.mark.parametrize(
    ("function", "checks"),
    [
        (count_up, 0),
        (insertion_sort, 0),
        (reverse, 0),
        (ring_buffer, 0),
        (one_too_far, 1),
        (skips_past_the_end, 1),
    ],
)
def test_what_is_known_of_carried_values_removes_index_checks_in_c(function, checks):
    kernel = dynamic(function, floats(9), backend="c")
    assert count(kernel.program, kit.Position) == checks
    for size in 0, 1, 2, 9, 20:
        assert_same(function, kernel, floats(size))


def test_an_overflow_does_not_become_an_unchecked_index():
    def squares(table, out, n):
        for i in range(len(out)):
            k = abs(n + i)
            out[i] = table[min(k * k, 7)]

    kernel = dynamic(squares, floats(8), floats(40), 1, backend="c")
    assert_same(squares, kernel, floats(8), floats(40), 3_037_000_500)
