"""A rule that writes must not spoil what other rules did earlier in the same sweep."""

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops


def tanh_in_place(t):
    t[...] = np.sinh(t) / np.cosh(t)
    return t


def log_then_clear(t):
    result = t.copy()
    t[...] = 0.0
    return result


IN_PLACE = gk.rule(lambda t: np.tanh(t), tanh_in_place, name="in_place")
CANCEL = gk.rule(lambda t: np.log(np.exp(t)), lambda t: t, name="cancel")
X = np.array([0.5, -1.5])


def inner_loop(x, n):
    t = x + 1.0
    grown, total = np.exp(t), 0.0
    for i in range(n):
        for j in range(2):
            total += np.log(grown)[j]
        if i == 0:
            total += np.tanh(t)[1]
    return total


def while_loop(x, n):
    t = x + 1.0
    grown, total = np.exp(t), 0.0
    while n > 0:
        if n == 3:
            total += np.log(grown)[0] + np.tanh(t)[1]
        else:
            total += np.log(grown)[1]
        n -= 1
    return total


def through_a_view(x, n):
    t = x + 1.0
    grown, total = np.exp(t), 0.0
    for i in range(n):
        total += np.log(grown)[1]
        if i == 0:
            total += np.tanh(t[1:])[0]
    return total


def shared_then_written(x, n):
    t = x + 1.0
    same = np.log(np.exp(t))
    return (np.tanh(t) + same).sum()


def written_through_the_replacement(x, n):
    t = x + 1.0
    return (np.tanh(np.log(np.exp(t))) + t).sum()


@pytest.mark.parametrize(
    "function",
    [inner_loop, while_loop, through_a_view, shared_then_written, written_through_the_replacement],
)
def test_an_added_write_spoils_no_earlier_rewrite(function):
    rewriter = gk.Rewriter([IN_PLACE, CANCEL])
    rewritten = rewriter.run(gk.stage(function, X, gk.index))
    assert gk.interpret(rewritten, X, 3) == pytest.approx(function(X, 3))
    assert rewriter.hits["in_place"] == 1


def test_a_rule_does_not_match_across_its_own_write():
    def repeated(x, n):
        grown, total = np.exp(x + 1.0), 0.0
        for _ in range(n):
            total += np.log(grown)[0]
        return total

    rewriter = gk.Rewriter([gk.rule(lambda t: np.log(np.exp(t)), log_then_clear)])
    rewritten = rewriter.run(gk.stage(repeated, X, gk.index))
    assert gk.interpret(rewritten, X, 3) == pytest.approx(repeated(X, 3))
    assert not rewriter.hits


def test_matches_on_other_memory_stay_and_work_in_place_needs_no_copy():
    def apart(x, n):
        grown, total = np.exp(x + 1.0), 0.0
        for i in range(n):
            total += np.log(grown)[0] + np.tanh(np.tanh(x * i))[0]
        return total

    rewriter = gk.Rewriter([IN_PLACE, CANCEL])
    rewritten = rewriter.run(gk.stage(apart, X, gk.index))
    assert gk.interpret(rewritten, X, 3) == pytest.approx(apart(X, 3))
    assert rewriter.hits == {"in_place": 2, "cancel": 1}
    assert not any(isinstance(op, ops.Copy) for _, op in rewritten.walk())
