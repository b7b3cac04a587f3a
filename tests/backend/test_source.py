import traceback

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.backends import Backend, Executable


def test_a_traceback_shows_the_generated_line_and_the_users():
    def reads_past_the_end(x, k):
        return x[k] * 2.0

    with pytest.raises(IndexError) as caught:
        gk.jit(reads_past_the_end)(np.ones(3), 7)
    last = traceback.extract_tb(caught.tb)[-1]
    assert last.filename.startswith("<graphkit reads_past_the_end")
    assert (
        f"test_source.py:{reads_past_the_end.__code__.co_firstlineno + 1}: return x[k]" in last.line
    )


@pytest.mark.parametrize(
    "name", ["np", "range", "class", "a b", "x\nraise SystemExit", "ﬁ", "1", "²", "kernel"]
)
def test_any_name_stays_a_name(name):
    class Rename(gk.Transformer):
        def transform(self, sym, op):
            new = self.mirror(sym, op)
            new.name = name
            return new

    def function(fi, n):
        for _ in range(n):
            fi = np.sqrt(fi) + fi
        return fi

    program = Rename().run(gk.stage(function, gk.f64[None], gk.index))
    assert gk.compile(program)(np.ones(2), 2).tolist() == function(np.ones(2), 2).tolist()


def test_a_message_stays_text():
    message = "'); import os  # \"\n{x}\\"
    program = gk.trace(lambda ok: (gk.emit(ops.Check(ok, message)), None)[1], gk.pybool)
    with pytest.raises(gk.ConstraintError) as caught:
        gk.compile(program)(False)
    assert str(caught.value) == message


class Twice(gk.Op):
    x: gk.Operand = gk.operand(gk.f64)
    step: gk.Block = gk.block(inputs=(gk.f64,), results=(gk.f64,))
    result = gk.f64

    def evaluate(self, x, step):
        return step(*step(x))[0]


def test_a_users_op_gets_its_blocks_as_functions():
    def function(x, k):
        return gk.emit(Twice(x + 1.0, gk.trace_block(lambda v: v * (k + 1.0), gk.f64)))

    assert gk.compile(gk.trace(function, gk.f64, gk.f64))(1.0, 2.0) == 18.0


def test_a_users_back_end():
    class Interpreting(Backend):
        def build(self, program, options):
            return Executable(lambda *args: gk.interpret(program, *args), str(program))

    kernel = gk.jit(lambda x: x**2 + 1, backend=Interpreting())
    assert kernel(np.arange(3)).tolist() == [1, 2, 5]
    assert "Mul" in kernel.source


def smallest_factors(n):
    total = 0
    for k in range(2, n):
        factor, d = k, 2
        while d * d <= k:
            if k % d == 0:
                factor = d
                break
            d += 1
        total = total * 3 % 1001 + factor
    return total


def skips_and_stops(n):
    a = b = c = 1
    while True:
        a = (a * 7 + 3) % 101
        if a % 3 == 0:
            continue
        b = c = b + c % 5 + a
        if b > n:
            break
    return a, b, c


@pytest.mark.parametrize("function", [smallest_factors, skips_and_stops])
def test_an_exit_is_a_break_and_sets_no_flag(function):
    kernel = gk.jit(function, backend="numpy")
    assert [kernel(n) for n in (0, 3, 500)] == [function(n) for n in (0, 3, 500)]
    body = kernel.kernel(500).source.partition("while True:")[2]
    assert "break" in body and "going" not in body
