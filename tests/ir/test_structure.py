import itertools
import pickle

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.ir.types import join

V = gk.f64[4]


def test_programs_compare_by_structure():
    first, second = gk.trace(lambda a, b: a - b, V, V), gk.trace(lambda x, y: x - y, V, V)
    assert first == second
    assert hash(first) == hash(second)
    assert first != gk.trace(lambda a, b: b - a, V, V)


def test_parameters_compare_by_type_and_bits():
    values = 0, 0.0, -0.0, False, np.float32(0), np.float64(0), float("nan")
    for a, b in itertools.product(values, repeat=2):
        assert (ops.Const(a) == ops.Const(b)) == (a is b)


def test_ops_are_immutable():
    with pytest.raises(AttributeError, match="replace"):
        ops.Const(1).value = 2


def test_types_are_interned_and_print_as_they_are_written():
    assert (
        gk.f32[None, 4]
        is gk.Array(np.float32, (None, 4))
        is pickle.loads(pickle.dumps(gk.f32[None, 4]))
    )
    assert [str(t) for t in (gk.f32[None, 4], gk.f32[()], gk.f32, gk.index)] == [
        "f32[?, 4]",
        "f32[]",
        "f32",
        "index",
    ]
    with pytest.raises(TypeError, match="dimension"):
        gk.f32[-1]


@pytest.mark.parametrize(
    ("a", "b", "joined"),
    [
        (gk.index, gk.pyfloat, gk.pyfloat),
        (gk.pyfloat, gk.f32, gk.f32),
        (gk.f32[()], gk.f32, gk.f32),
        (gk.f32[2, 3], gk.f32[5, 3], gk.f32[None, 3]),
        (gk.f32[2], gk.f64[2], None),
    ],
)
def test_join(a, b, joined):
    assert join(a, b) is join(b, a) is joined


def test_aliases_follow_views_and_carried_values():
    def swapping(a, b, c, n):
        for _ in range(n):
            a, b = b, a
        view = a[1:]
        fresh = view + 1.0
        return view, fresh, c

    program = gk.stage(swapping, V, V, V, gk.index)
    may_alias = program.aliases.may_alias
    assert may_alias(program["view"], program["a"])
    assert may_alias(program["view"], program["b"])
    assert not may_alias(program["view"], program["c"])
    assert not may_alias(program["fresh"], program["view"])


def test_overlapping_examples_are_recorded_and_others_refused():
    def add_into(a, b):
        a += b

    x = np.arange(5.0)
    assert len(gk.stage(add_into, x[1:], x[:-1]).overlaps) == 1
    with pytest.raises(gk.GuardError, match="a and b overlap"):
        gk.compile(gk.stage(add_into, V, V))(x[1:], x[:-1])
    assert x.tolist() == [0, 1, 2, 3, 4]


class Sneaky(gk.Op):
    x: gk.Operand = gk.operand()
    mode: str = "write"

    def infer(self):
        return self.x.type

    def evaluate(self, x):
        if self.mode == "write":
            x[0] = 1.0
        return x[::-1] if self.mode == "view" else x[:2].copy()


@pytest.mark.parametrize(
    ("mode", "error", "message"),
    [
        ("write", ValueError, "read-only"),
        ("view", gk.VerificationError, "aliased=True"),
        ("short", gk.VerificationError, "gave"),
    ],
)
def test_the_interpreter_catches_what_an_op_did_not_declare(mode, error, message):
    x = np.zeros(4)
    with pytest.raises(error, match=message):
        gk.interpret(gk.trace(lambda x: gk.emit(Sneaky(x, mode)), V), x)
    assert not x.any()


def test_wrong_arguments_are_named():
    program = gk.trace(lambda x, scale: x * scale, V, gk.pyfloat)
    assert gk.interpret(program, np.ones(4), scale=2).tolist() == [2.0] * 4
    with pytest.raises(TypeError, match=r"x must be f64\[4\], not f32\[4\]"):
        gk.interpret(program, np.ones(4, np.float32), 2.0)
    with pytest.raises(TypeError, match="takes 2 arguments"):
        gk.interpret(program, np.ones(4))


def test_the_verifier_shows_where_a_program_is_wrong():
    program = gk.trace(lambda x: -np.sqrt(x), V)
    body = program.body
    backward = gk.Program(gk.Block(body.inputs, body.symbols[::-1], body.results, body.scope))
    with pytest.raises(gk.VerificationError, match=r"(?s)not defined.*> .*Neg"):
        gk.verify(backward)


def test_a_violation_that_a_pass_uncovers_fails_only_if_it_is_reached():
    def maybe_reads(x, flag):
        return ops.cond(flag, lambda: x[5], lambda: x[0])[0]

    class Specialise(gk.Transformer):
        def input_type(self, sym):
            return V if sym.name == "x" else sym.type

    program = Specialise().run(gk.trace(maybe_reads, gk.f64[None], gk.pybool))
    gk.verify(program)
    assert gk.interpret(program, np.ones(4), False) == 1.0
    with pytest.raises(IndexError):
        gk.interpret(program, np.ones(4), True)


def test_builders_make_loops_that_stop_early_and_widen_their_types():
    def build(x):
        (total,) = ops.for_loop(0, 4, 1, [0], lambda i, total: (total + x[i], x[i] < 2.0))
        return ops.while_loop(lambda t: t < 20.0, [total], lambda t: t * 2.0)[0]

    assert gk.interpret(gk.trace(build, V), np.arange(4.0)) == 24.0


def test_an_int_that_numpy_would_take_as_unsigned_overflows():
    with pytest.raises(OverflowError):
        gk.interpret(gk.trace(np.sign, gk.index), 2**63)
