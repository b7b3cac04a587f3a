"""Operators, methods and NumPy functions on users' types, in programs and in patterns."""

import operator
import pickle

import numpy as np
import pytest
from dialects.toy import M7, Bit, Cells, Enter, Leave, Mod, ModAdd, ModFma, ModMul, Step
from oracle import count

import graphkit as gk
from graphkit import ops
from graphkit.testing import assert_preserves
from graphkit.transformers import Simplify

both_ways = pytest.mark.parametrize("build", [gk.trace, gk.stage])


@both_ways
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b, n: a * b + 4, (3 * 5 + 4) % 7),
        (lambda a, b, n: 6 + a * 2, (6 + 6) % 7),
        (lambda a, b, n: n * a, 4 * 3 % 7),
        (lambda a, b, n: (-a).value + n, 8),
        (lambda a, b, n: a.power(exponent=3), 27 % 7),
        (lambda a, b, n: a == 10, True),
        (lambda a, b, n: a != b, True),
        (lambda a, b, n: b > a, True),
        (lambda a, b, n: np.multiply(a, b), 1),
        (lambda a, b, n: np.square(b), 4),
        (lambda a, b, n: np.exp2(a), 1),
        (lambda a, b, n: sum([a, b, a]), 4),
        (lambda a, b, n: round(a) + round(b, 4), 6),
    ],
)
def test_operators_methods_and_functions(build, function, expected):
    assert gk.interpret(build(function, M7, M7, gk.index), 3, 5, 4) == expected


@both_ways
def test_indexing_properties_and_updates_in_place(build):
    def shuffle(cells, x):
        cells[1] += x
        cells.first = cells[len(cells) - 1]
        cells.first *= 2
        cells += x
        return np.sum(cells), cells.total(), cells.shape[0]

    cells = [1, 2, 3]
    assert gk.interpret(build(shuffle, Cells(3), M7), cells, 4) == (5, 5, 3)
    assert cells == [3, 6, 3]


def test_staging_branches_and_loops_on_a_users_type():
    def largest(cells, n):
        best = cells[0]
        for i in range(n):
            if best < cells[i]:
                best = cells[i]
        return best, min(best, cells[1])

    assert gk.interpret(gk.stage(largest, Cells(3), gk.index), [1, 2, 6], 3) == (6, 2)
    with pytest.raises(gk.UnsupportedError, match="__bool__"):
        gk.stage(lambda a: 1 if a else 2, M7)


def test_in_a_pass_equality_is_still_identity():
    class Square(gk.Transformer):
        def transform(self, sym, op):
            if isinstance(op, ModMul) and op.a == op.b:
                return op.a.power(2) + 0

    program = gk.trace(lambda a, b: a * a + a * b, M7, M7)
    assert count(assert_preserves(Square(), program, 3, 5), ModAdd) == 2


@both_ways
def test_no_other_type_is_touched(build):
    program = build(lambda x: np.exp2(x) + np.square(x) + x.sum(), gk.f64[3])
    assert all(type(op).__module__.startswith("graphkit") for _, op in program.walk())
    with pytest.raises((AttributeError, gk.GraphkitError), match="first"):
        build(lambda x: x.first, gk.f64[3])


@both_ways
def test_an_operator_that_a_type_lacks_is_an_error_when_the_program_is_built(build):
    def inside(a, n):
        return ops.cond(n > 0, lambda: a - a, lambda: a)

    with pytest.raises(gk.VerificationError, match=r"Mod\(7\); gk.methods"):
        build(inside, M7, gk.index)
    with pytest.raises(gk.VerificationError, match="Mod"):
        build(lambda a: a + 0.5, M7)


def test_a_subclass_and_one_type_can_have_more():
    class Prime(Mod):
        pass

    @gk.methods(Prime(5))
    class OnlyFive:
        def inverse(self):
            return self.power(3)

    assert gk.interpret(gk.trace(lambda a: a.inverse() + 0, Prime(5)), 2) == 3
    with pytest.raises(AttributeError, match="inverse"):
        gk.trace(lambda a: a.inverse(), Prime(3))


@pytest.mark.parametrize(
    ("owner", "name", "words"),
    [
        (Bit, "get", "every symbol has a `get`"),
        (Bit, "__call__", "named method"),
        (gk.Array, "softmax", "graphkit's own"),
        (int, "x", "subclass of gk.Type"),
    ],
)
def test_what_cannot_be_given_is_refused(owner, name, words):
    with pytest.raises(TypeError, match=words):
        gk.methods(owner)(type("Methods", (), {name: lambda self: self}))


@pytest.fixture
def table():
    """Undoes what a test registers for standard functions."""
    from graphkit.ir.implementations import IMPLEMENTATIONS

    before = dict(IMPLEMENTATIONS)
    yield
    IMPLEMENTATIONS.clear()
    IMPLEMENTATIONS.update(before)


@both_ways
@pytest.mark.parametrize("function", [np.sin, np.sum, np.sort, operator.neg])
def test_implements_falls_back(table, build, function):
    for dtype, factor in (np.float32, 2), (np.int8, 3):

        @gk.implements(function)
        def special(x, dtype=dtype, factor=factor):
            return function(x.astype(float)) * factor if x.dtype == dtype else NotImplemented

    for dtype, factor in (np.float32, 2), (np.int8, 3), (np.float64, 1):
        x = np.array([3, 1, 2], dtype)
        found = gk.interpret(build(lambda x: function(x), x), x)
        assert np.array_equal(found, function(x.astype(float)) * factor)


def test_an_implementation_of_a_ufunc_may_call_it_and_gets_no_out(table):
    @gk.implements(np.cbrt)
    def shifted(x):
        return np.cbrt(x) + 1

    out = np.zeros(2)
    gk.interpret(gk.trace(lambda x, out: np.cbrt(x, out=out), out, out), np.array([8.0, 1]), out)
    assert out.tolist() == [3, 2]


fuse = gk.rule(lambda a, b, c: a * b + c, lambda a, b, c: ModFma(a, b, c), types=Mod)


def test_a_pattern_means_what_the_operators_mean_for_the_types_in_the_program():
    program = gk.trace(lambda a, b, x: (b + a * b, x * x + x), M7, M7, gk.f64)
    assert len(list(gk.Pattern(lambda a, b, c: a * b + c).find(program))) == 2
    after = assert_preserves(gk.Rewriter([fuse]), program, 3, 5, np.float64(2))
    assert (count(after, ModFma), count(after, ModMul), count(after, ops.Mul)) == (1, 0, 1)


@pytest.mark.parametrize(
    ("expression", "function", "names"),
    [
        (lambda a: a * 1, lambda p, c: (p * 1, p * 2), ["p"]),
        (lambda a: a.square().value, lambda p, c: ((p * p).value, (p * -p).value), ["p"]),
        (lambda a: a.power(3), lambda p, c: p * (p * p), ["p"]),
        (lambda a, i: a[i + 1] + a[i], lambda p, c: c[(at := p.value)] + c[at + 1], None),
        (lambda a: np.exp2(a), lambda p, c: np.exp2(p), ["p"]),
        (lambda a: np.sum(a), lambda p, c: np.sum(c), ["c"]),
        (lambda a, n: gk.emit(Leave(a)) + n, lambda p, c: p.value + 1, ["p"]),
    ],
)
def test_methods_properties_indexing_and_functions_in_patterns(expression, function, names):
    pattern = pickle.loads(pickle.dumps(gk.Pattern(expression)))
    found = [match["a"].name for match in pattern.find(gk.trace(function, M7, Cells(2)))]
    assert found == (names or ["c"])


def test_the_standard_identities_leave_a_users_operators_alone():
    program = gk.trace(lambda a: operator.neg(-a) * 1, M7)
    after = assert_preserves(Simplify(), program, 3)
    assert (count(after, Step), count(after, Enter)) == (2, 1)


def test_types_can_tie_variables_together():
    same = gk.Var("SAME", Mod)
    pattern = gk.Pattern(lambda a, b: a.value + b.value, types={"a": same, "b": same})
    program = gk.trace(lambda a, b, c: (a.value + b.value, a.value + c.value), M7, M7, Mod(3))
    assert len(list(pattern.find(program))) == 1


def test_patterns_on_arrays_work_beside_those_on_a_users_type():
    program = gk.trace(lambda x, i: np.where(x < 0, x[i], x), gk.f64[3], gk.index)
    assert len(list(gk.Pattern(lambda x, i: np.where(x < 0, x[i], x)).find(program))) == 1


def test_staging_asks_a_users_type_as_python_would():
    def asks(cells):
        return 2 in cells, 5 in cells, isinstance(cells, gk.Sym), hasattr(cells, "total")

    assert gk.interpret(gk.stage(asks, Cells(3)), [1, 2, 3]) == (True, False, True, True)
    assert gk.interpret(gk.stage(lambda a: int(a) + round(2.6 * int(a)), M7), 3) == 11
