"""A statement is located at the user's line that emitted it."""

import pytest

import graphkit as gk
from graphkit import ops


def helper(x):
    return gk.emit(ops.Exp(x))


def emits(x, n):
    direct = gk.emit(ops.Neg(x))
    inner = helper(direct)
    for _ in range(2):
        inner = gk.emit(ops.Mul(inner, 2.0))
    return inner + n


@pytest.mark.parametrize("build", [gk.trace, gk.stage])
def test_an_emitted_op_has_its_own_line(build):
    lines = {type(op): sym.location.text for sym, op in build(emits, gk.f64, gk.f64).walk()}
    assert lines[ops.Neg] == "direct = gk.emit(ops.Neg(x))"
    assert lines[ops.Exp] == "return gk.emit(ops.Exp(x))"
    assert lines[ops.Mul] == "inner = gk.emit(ops.Mul(inner, 2.0))"
    assert lines[ops.Add] == "return inner + n"


def test_so_has_a_constant_and_an_op_in_a_block():
    def build(x):
        two = gk.as_sym(2.0)
        return ops.cond(x > two, lambda: helper(x), lambda: x)

    lines = {type(op): sym.location.text for sym, op in gk.trace(build, gk.f64).walk()}
    assert lines[ops.Const] == "two = gk.as_sym(2.0)"
    assert lines[ops.Exp] == "return gk.emit(ops.Exp(x))"
