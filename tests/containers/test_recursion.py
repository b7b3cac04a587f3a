"""Functions that are not inlined: recursion on data, and what passes make of calls."""

import sys

import numpy as np
import pytest
from containers.cases import K, X, assert_as_in_python, collector
from hypothesis import Phase, find, given, settings
from oracle import assert_same, count

import graphkit as gk
from graphkit import analyzers, ops, transformers
from graphkit.backends import Backend, Executable
from graphkit.testing import assert_preserves, programs, reduce_program

case, CASES = collector()


@case(15)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@case((K[:36].reshape(6, 6) // 5).tolist())
def flood_through_a_sum(rows):
    board = [row[:] for row in rows]

    def flood(i, j, colour):
        if not (0 <= i < 6 and 0 <= j < 6) or board[i][j] != colour:
            return 0
        board[i][j] = -1
        return 1 + sum(flood(i + a, j + b, colour) for a, b in [(0, 1), (1, 0), (0, -1), (-1, 0)])

    return [flood(i, j, board[i][j]) for i in range(6) for j in range(6) if board[i][j] >= 0]


@case(30)
def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


@case(41)
def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


@case(2, 3)
def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, ackermann(m, n - 1) if n else 1)


@case(X)
def quicksort(x):
    if len(x) < 2:
        return x
    return np.concatenate((quicksort(x[1:][x[1:] < x[0]]), x[:1], quicksort(x[1:][x[1:] >= x[0]])))


@case(list(range(30, 0, -3)))
def merge_sort(items):
    if len(items) < 2:
        return items
    a, b = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    out = []
    while a and b:
        out.append((a if a[0] < b[0] else b).pop(0))
    return out + a + b


@case(60)
def memoised(n, memo=None):
    if memo is None:
        memo = {}
    if n not in memo:
        memo[n] = 1 if n < 2 else memoised(n - 1, memo) + memoised(n // 2, memo)
    return memo[n]


@case(4)
def permutations(n):
    found, visits = [], 0

    def extend(path):
        nonlocal visits
        visits += 1
        if len(path) == n:
            found.append(path)
        for item in range(n - 1, -1, -1):
            if item not in path:
                extend(path + [item])

    extend([])
    return found, visits


@case(K, 5)
@case(K, 99)
def search(keys, wanted, at=0):
    if at >= len(keys):
        return None
    if keys[at] == wanted:
        return at, keys[at:]
    return search(keys, wanted, 2 * at + 1) or search(keys, wanted, 2 * at + 2)


class Forest:
    def __init__(self, n):
        self.parent, self.steps = np.arange(n), 0

    def find(self, a):
        self.steps += 1
        while self.parent[a] != a:
            self.parent[a] = a = self.find(self.parent[a])
        return a


@case(K)
def with_a_method(keys):
    forest = Forest(9)
    for a, b in zip(keys[:6], keys[6:]):
        forest.parent[forest.find(a)] = forest.find(b)
    return forest.parent, forest.steps


@case(3)
def endless(n):
    return endless(n + 1) + 1 if n else 0


@gk.function
def scaled(x, axis, out=None):
    total = x.sum(axis)
    if out is not None:
        out += total
    return total * 2


@case(X.reshape(5, 8), K)
def kept_helpers(x, keys):
    out = np.zeros(8)
    for _ in keys:
        scaled(x, 0, out)
    return scaled(x, 1), scaled(keys, 0), out


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(("function", "args"), CASES)
def test_it_does_what_python_does(function, args, backend):
    assert_as_in_python(function, args, backend)


def test_c_follows_the_recursion_limit_and_does_not_crash():
    def depth(n):
        return 0 if n == 0 else depth(n - 1) + 1

    kernel, limit = gk.jit(depth, backend="c"), sys.getrecursionlimit()
    with pytest.raises(RecursionError):
        kernel(limit + 1)
    sys.setrecursionlimit(10**7)
    try:
        assert kernel(10**6) == 10**6
    finally:
        sys.setrecursionlimit(limit)


@gk.function
def double(x, unused):
    return x * 2


@gk.function
def traced_power(x, n):
    return ops.cond(n == 0, lambda: [1.0], lambda: [x * traced_power(x, n - 1)])[0]


@pytest.mark.parametrize("make", [gk.trace, gk.stage])
def test_a_function_for_each_set_of_types(make):
    program = make(lambda a, b: (double(a, a), double(-a, a), double(b, a)), gk.f64[3], gk.i32)
    assert list(program.functions) == ["double", "double_2"]
    assert gk.parse(str(program)) == program


@pytest.mark.parametrize("make", [gk.trace, gk.stage])
def test_recursion_through_builders(make):
    program = make(lambda x, n: traced_power(x, n), gk.f64, gk.index)
    assert gk.interpret(program, np.float64(1.01), 300) == pytest.approx(1.01**300)
    assert any(a == b for a, b in analyzers.call_graph(program).edges)


@pytest.mark.parametrize("make", [gk.trace, gk.stage])
def test_a_hierarchy_is_read_once_for_each_level(make):
    def level(inner):
        return gk.function(lambda x: inner(inner(x)))

    top = np.sin
    for _ in range(24):
        top = level(top)
    assert len(make(lambda x: top(x), gk.f64).functions) == 24


def test_what_a_function_captures_becomes_a_parameter():
    def model(x, y):
        helper = gk.function(lambda a: a * y)
        return helper(x) + helper(x + 1)

    for program in gk.trace(model, gk.f64, gk.f64), gk.stage(model, gk.f64, gk.f64):
        assert [len(body.inputs) for body in program.functions.values()] == [2]
        assert gk.interpret(program, 2.0, 3.0) == 15


def test_unused_functions_and_parameters_are_removed():
    def model(a, b):
        double(b, b)
        return double(a, b)

    program = transformers.Simplify().run(gk.trace(model, gk.f64, gk.i32))
    assert [len(body.inputs) for body in program.functions.values()] == [1]


def test_inline_takes_a_predicate():
    program = gk.trace(lambda a, b: (double(a, a), double(b, a)), gk.f64, gk.i32)
    only = transformers.Inline(lambda sym, op: op.callee == "double")
    assert list(assert_preserves(only, program, 1.0, np.int32(2)).functions) == ["double_2"]


def test_paths_and_flags_leave_a_function_by_the_call_that_entered():
    class FromA(gk.FlagPropagation):
        def is_source(self, sym):
            return sym is self.program.inputs[0]

    program = gk.trace(lambda a, b: (double(a, b), double(b, a)), gk.f64, gk.f64)
    (a, _), (first, second) = program.inputs, program.results
    assert [x in FromA().run(program) for x in (first, second)] == [True, False]
    assert any(isinstance(x.op, ops.Mul) for x in analyzers.data_path(program, a, first))
    assert analyzers.data_path(program, a, second) is None
    assert a not in analyzers.backward_slice(program, second)
    assert "function double" in analyzers.draw(program).dot


def test_aliases_go_through_calls():
    @gk.function
    def head(x, y):
        y[0] = 5
        return x[:2], x[0]

    def model(a, b):
        view, first = head(a, b)
        view[1] = 7
        return first, head(b, b)[1]

    program = gk.trace(model, gk.f64[3], gk.f64[3])
    body = program.functions["head"]
    assert program.aliases.may_alias(*body.inputs)
    assert_same(model, gk.compile(program), np.zeros(3), np.zeros(3))


def test_a_pass_may_use_a_new_input_inside_functions():
    class CountProducts(gk.Transformer):
        def transform_block(self, block, inputs):
            if block is self.program.body:
                self.counter = self.add_input(gk.i64[1], "counter")
            return super().transform_block(block, inputs)

        def transform(self, sym, op):
            if isinstance(op, ops.Mul):
                self.counter[0] += 1

    program, counter = CountProducts().run(gk.stage(factorial, 5)), np.zeros(1, np.int64)
    assert gk.compile(program)(5, counter) == 120 and counter[0] == 5


def test_a_pass_that_changes_types():
    class Narrower(gk.Transformer):
        retypes = True

        def input_type(self, sym):
            return gk.f32 if sym.type is gk.f64 else sym.type

    program = gk.trace(lambda x: (double(x, x), traced_power(x, 2)), gk.f64)
    assert gk.interpret(Narrower().run(program), np.float32(3)) == (6, 9)


def test_a_back_end_that_knows_no_functions_gets_none():
    class Plain(Backend):
        def build(self, program, options):
            assert count(program, ops.Invoke) == count(program, ops.Define) == 0
            return Executable(lambda *args: gk.interpret(program, *args))

    assert gk.jit(ackermann, backend=Plain())(2, 3) == 9
    assert_as_in_python(kept_helpers, (X.reshape(5, 8), K), Plain())


def test_a_text_must_define_its_functions():
    lines = str(gk.trace(lambda x: double(x, x), gk.f64)).splitlines()
    start, end = (next(i for i, x in enumerate(lines) if y in x) for y in ("Define", "Invoke"))
    with pytest.raises(gk.ParseError, match="needs a name of its own, and a Define"):
        gk.parse("\n".join(lines[:start] + lines[end:]))


@settings(max_examples=30)
@given(programs(calls=True))
def test_drawn_calls_survive_the_standard_passes(drawn):
    program, args = drawn.program, drawn.args
    assert_preserves(transformers.Inline(), program, *args)
    assert_preserves(gk.standard_pipeline(exact=True), program, *args)


def test_the_reducer_removes_calls():
    program = gk.trace(lambda a: double(double(a, a) + 1, a), gk.f64)
    reduced = reduce_program(program, lambda p: count(p, ops.Mul) > 0)
    assert not reduced.functions and count(reduced, ops.Mul) == 1


def test_programs_draws_calls_when_asked():
    once = settings(phases=[Phase.generate], database=None)
    assert find(programs(calls=True), lambda drawn: bool(drawn.program.functions), settings=once)
