import numpy as np
import pytest
from hypothesis import given, settings

import graphkit as gk
from graphkit import Pattern, Rewriter, ops, rule
from graphkit.ir.implementations import MEMBERS
from graphkit.testing import assert_preserves, programs

V = gk.f64[4]
X = np.arange(4.0)


class Shifted(gk.Op):
    x: gk.Operand = gk.operand()
    by: int = 0

    def infer(self):
        return self.x.type

    def evaluate(self, x):
        return x + self.by


def found(pattern, function, *types):
    return list(pattern.find(gk.trace(function, *(types or [V] * function.__code__.co_argcount))))


def kinds(program):
    return [type(op).__name__ for _, op in program.walk()]


def test_only_commutative_ops_match_in_both_orders():
    assert found(Pattern(lambda a, b: np.sin(a) * b), lambda p, q: q * np.sin(p))
    assert not found(Pattern(lambda a, b: np.sin(a) - b), lambda p, q: q - np.sin(p))


def test_a_repeated_variable_backtracks_through_inner_orders():
    factor = Pattern(lambda a, b, c: a * b + a * c)
    (match,) = found(factor, lambda p, q, r: q * p + r * p)
    assert [match[name].name for name in "abc"] == ["p", "q", "r"]
    assert len(match.inner) == 2
    assert not found(factor, lambda p, q, r, s: p * q + r * s)


def test_a_repeated_variable_matches_equal_constants():
    pattern = Pattern(lambda x, c: x * c + c)
    assert found(pattern, lambda p: p * 2.0 + 2.0)
    assert not found(pattern, lambda p: p * 2.0 + 2)


@pytest.mark.parametrize(
    ("wanted", "given", "matches"),
    [
        (2, 2.0, True),
        (2, np.float32(2), True),
        (300, np.int8(44), False),
        (0, -0.0, False),
        (-0.0, 0.0, False),
        (-0.0, -0.0, True),
        (1, True, False),
        (True, np.True_, True),
        (np.nan, np.nan, True),
        (np.float32(2), 2, True),
    ],
)
def test_numbers_match_by_value(wanted, given, matches):
    assert bool(found(Pattern(lambda x: x + wanted), lambda p: p + given)) == matches
    rewriter = Rewriter([rule(lambda x: x + wanted, lambda x: -x)])
    assert ("Neg" in kinds(rewriter.run(gk.trace(lambda p: p + given, V)))) == matches


def test_constant_variables_stand_for_numbers_and_guards_see_them():
    large = Pattern(lambda x, c: x * c, constants=["c"], when=lambda c: c > 2)
    assert [m["c"] for m in found(large, lambda p, q: (3 * p, p * 2, p * q))] == [3]


def test_a_guard_is_tried_on_each_order():
    scaled = Pattern(lambda a, b: a * b, when=lambda a: a.ndim == 0)
    (match,) = found(scaled, lambda p, s: p * s, V, gk.f64)
    assert match["a"].name == "s"


def test_single_use_counts_results_and_uses_within_the_match():
    fused = Pattern(lambda a, b, c: a * b + c, single_use=True)
    assert found(fused, lambda p, q: p * q + q)
    assert not found(fused, lambda p, q: ((t := p * q) + q, t))
    assert found(Pattern(lambda a: -a + -a, single_use=True), lambda p: (t := -p) + t)


def test_any_op_matches_with_variables_for_its_parameters():
    def program(p):
        return gk.emit(Shifted(gk.emit(Shifted(p, 1)), 2)) * 2

    (match,) = found(Pattern(lambda x, m, n: Shifted(Shifted(x, m), n)), program)
    assert (match["m"], match["n"]) == (1, 2)
    assert found(Pattern(lambda x: gk.emit(Shifted(x, 2)) * 2), program)
    assert not found(Pattern(lambda x: gk.emit(Shifted(x, 1)) * 2), program)
    assert found(Pattern(lambda a, i: ops.Load(a, (i, 0))), lambda m: m[1, 0], gk.f64[2, 2])
    assert not found(Pattern(lambda a, i: ops.Load(a, (i, 0))), lambda m: m[0, 1], gk.f64[2, 2])
    assert found(Pattern(lambda x, axes: ops.Sum(x * x, axes)), lambda p: (p * p).sum())
    assert found(Pattern(lambda a, b: np.where(a < b, a, b)), lambda p, q: np.where(p < q, p, q))
    assert found(Pattern(lambda a, b: 1 - a @ b), lambda p, q: 1 - p @ q)
    assert len(found(Pattern(lambda a, b: ops.Binary(a, b)), lambda p, q: p * q - -p)) == 2


def test_nothing_matches_across_a_write_in_a_later_iteration():
    def function(a, n):
        negated = -a
        total = 0.0
        for _ in range(n):
            total += (-negated).sum()
            a[0] += 1.0
        return total

    program = gk.stage(function, V, gk.index)
    double = rule(lambda x: np.negative(-x), lambda x: x)
    assert not list(double.pattern.find(program))
    assert Rewriter([double]).run(program) == program


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pattern(lambda x: x), "must be an op"),
        (lambda: Pattern(lambda x: x.sum()), "write the op itself"),
        (lambda: Pattern(lambda x: x[0]), "write the op itself"),
        (lambda: Pattern(lambda x: -x, constants=["c"]), "names c"),
        (lambda: rule(lambda x: -x, lambda y: y), "names y"),
        (lambda: rule(lambda x, y: -x, lambda y: y), "does not use y"),
    ],
)
def test_a_bad_pattern_is_an_error_at_once(make, message, monkeypatch):
    for owner in list(MEMBERS):  # Other tests give their types indexing and methods.
        monkeypatch.delitem(MEMBERS, owner)
    with pytest.raises(gk.PassError, match=message):
        make()


def test_rules_reach_a_fixpoint_count_hits_and_leave_no_orphans():
    sink = rule(lambda a, b: -(a * b), lambda a, b: -a * b)
    cancel = rule(lambda x: np.negative(-x), lambda x: x)

    def function(p, q):
        product = -p
        for _ in range(1500):
            product = product * q
        return -product

    rewriter = Rewriter([cancel, sink])
    after = rewriter.run(gk.trace(function, gk.f64, gk.f64))
    gk.verify(after)
    assert rewriter.hits == {"sink": 1500, "cancel": 1}
    assert kinds(after) == ["Mul"] * 1500


def test_the_first_rule_wins_and_none_declines():
    rules = [
        rule(lambda x: np.sin(x), lambda x: None, name="declines"),
        rule(lambda x: np.sin(x), lambda x: np.cos(x), name="first"),
        rule(lambda x: np.sin(x), lambda x: np.tan(x), name="second"),
    ]
    rewriter = Rewriter(rules)
    assert kinds(rewriter.run(gk.trace(np.sin, V))) == ["Cos"]
    assert rewriter.hits == {"first": 1}


def test_a_subclass_holds_its_rules_and_a_replacement_keeps_the_name():
    class Doubling(Rewriter):
        rules = (rule(lambda x: x * 2, lambda x: x + x),)

    def function(p):
        twice = p * 2
        return twice

    before = gk.stage(function, V)
    after = Doubling().run(before)
    assert Doubling().name == "Doubling"
    assert isinstance(after["twice"].op, ops.Add)
    assert after["twice"].location == before["twice"].location


def test_single_use_applies_once_another_rule_has_removed_the_other_use():
    rules = [
        rule(lambda x: np.log(np.exp(x)), lambda x: x),
        rule(lambda x: np.sqrt(np.exp(x)), lambda x: np.exp(x / 2), single_use=True),
    ]
    program = gk.trace(lambda p: (np.sqrt(e := np.exp(p)), np.log(e)), gk.f64)
    assert "Sqrt" in kinds(Rewriter(rules[1:]).run(program))
    assert kinds(Rewriter(rules).run(program)) == ["Const", "Div", "Exp"]


def test_rules_that_cycle_or_grow_are_named():
    there = rule(lambda x: np.sin(x), lambda x: np.cos(x))
    back = rule(lambda x: np.cos(x), lambda x: np.sin(x))
    once = rule(lambda x: np.tan(x), lambda x: np.sin(x))
    with pytest.raises(gk.PassError, match="never stop applying: back, there\n"):
        Rewriter([once, there, back]).run(gk.trace(np.tan, V))
    grows = rule(lambda x: -x, lambda x: -(x + 0.0))
    with pytest.raises(gk.PassError, match="grows"):
        Rewriter([grows]).run(gk.trace(lambda p: -p, V))


def test_a_copy_that_must_stay_is_not_a_cycle():
    after = Rewriter([rule(lambda x: ops.Copy(x), lambda x: x)]).run(gk.trace(np.copy, V))
    assert kinds(after) == ["Copy"]


def test_a_wrong_type_or_an_exception_names_the_rule():
    drop_one = rule(lambda x: x * 1, lambda x: x)
    with pytest.raises(gk.PassError, match=r"drop_one .* f64\[4\] .* i64\[4\]"):
        Rewriter([drop_one]).run(gk.trace(lambda p: p * 1.0, gk.i64[4]))
    with pytest.raises(gk.PassError, match="rule broken: ZeroDivisionError"):
        Rewriter([rule(lambda x: -x, lambda: 1 // 0, name="broken")]).run(gk.trace(np.negative, V))
    with pytest.raises(TypeError, match=r"gk\.rule"):
        Rewriter([Pattern(lambda x: -x)])


@settings(max_examples=40, deadline=None)
@given(programs())
def test_rules_that_hold_for_values_hold_for_memory_too(case):
    same = lambda x, root: x.type is root.type
    rules = [
        rule(lambda x: np.negative(-x), lambda x: x, when=same),
        rule(lambda x: +x, lambda x: x, when=same),
        rule(lambda x: ops.Copy(x), lambda x: x, when=lambda x: x.ndim < 2),
        rule(lambda a, b: a > b, lambda a, b: b < a),
    ]
    assert_preserves(Rewriter(rules), case.program, *case.args)
