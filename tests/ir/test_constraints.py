"""Declared constraints and relations: what is refused when, and what stays for run time."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.transformers import LoopInvariantCodeMotion, Simplify

T, N, M, RANK, SHAPE = map(gk.Var, ["T", "N", "M", "RANK", "SHAPE"])
VECTOR = gk.ArrayOf(T, (N,))
DYNAMIC = gk.f64[None]


def declare(*patterns, result=gk.unit):
    """An op with an operand for each pattern. It gives its first operand, if anything."""
    fields = {f"x{at}": gk.operand(pattern, aliased=True) for at, pattern in enumerate(patterns)}
    body = {"__annotations__": dict.fromkeys(fields, gk.Operand), "result": result}
    body |= {"evaluate": lambda self, *values: values[0], "observable": True}
    return type("Declared", (gk.Op,), body | fields)


def build(op, *types):
    program = gk.trace(lambda *values: gk.emit(op(*values)), *types)
    gk.verify(program)
    return program


def checks(block):
    return sum(isinstance(op, ops.Check) for _, op in block.walk())


class Box(gk.Type):
    content: gk.Type


SAME = gk.SameValue("SAME")
FLOAT = gk.Var("FLOAT", gk.AnyOf(gk.f32, gk.f64))


@pytest.mark.parametrize(
    ("patterns", "good", "bad", "message"),
    [
        ([gk.f32], [gk.f32], [gk.f64], "x0 must be f32, not f64"),
        ([gk.index], [gk.index], [gk.i64], "must be index"),
        ([gk.f32[2, None]], [gk.f32[2, 5]], [gk.f32[3, 5]], r"must be f32\[2, \?\]"),
        ([gk.AnyOf(gk.i8, gk.Array)], [gk.f32[1]], [gk.u8], r"i8 \| Array"),
        ([gk.AllOf(VECTOR, gk.ArrayOf(gk.u8))], [gk.u8[1]], [gk.i8[1]], "&"),
        ([gk.AnyType(), gk.Scalar], [Box(gk.i8), gk.u8], [gk.u8, gk.u8[()]], "x1 must be Scalar"),
        ([gk.ArrayOf(np.floating)], [gk.f16[1]], [gk.i8[1]], "floating"),
        ([gk.ArrayOf(np.dtype("f4"))], [gk.f32[1]], [gk.f64[1]], "float32"),
        ([FLOAT], [gk.f32], [gk.i32], "FLOAT must be f32"),
        ([T, T], [gk.f32[2], gk.f32[2]], [gk.f32[2], gk.f32[3]], "T is already"),
        ([gk.ArrayOf(T), T], [gk.i8[2], gk.i8], [gk.i8[2], gk.u8], "T is already i8"),
        ([gk.ArrayOf(rank=RANK)] * 2, [gk.i8[2], gk.u8[3]], [gk.i8[2], gk.i8[2, 2]], "RANK is"),
        ([gk.ArrayOf(shape=SHAPE)] * 2, [gk.i8[2], gk.u8[2]], [gk.i8[2], gk.i8[3]], "SHAPE is"),
        ([gk.ArrayOf(shape=(N, N))], [gk.i8[2, 2]], [gk.i8[2, 3]], "N is already 2"),
        ([(T, VECTOR)], [(np.int8(1), np.ones(2, "i1"))], [(1, np.ones(2))], "T is already"),
        ([(T, T)], [(1, 2)], [(1, 2, 3)], "must be"),
        ([Box(T), T], [Box(gk.i8), gk.i8], [Box(gk.i8), gk.u8], "T is already"),
        ([Box(Box(T))], [Box(Box(gk.i8))], [Box(gk.i8)], "must be"),
        ([Box(VECTOR), VECTOR], [Box(gk.i8[2]), gk.i8[2]], [Box(gk.i8[2]), gk.i8[3]], "N is"),
    ],
)
def test_a_pattern_accepts_at_no_cost_and_refuses_with_a_reason(patterns, good, bad, message):
    op = declare(*patterns)
    for _ in range(2):  # The second time, from what was memoised.
        assert len(build(op, *good).body) == 1
        with pytest.raises(gk.VerificationError, match=message):
            build(op, *bad)


def test_a_failed_alternative_leaves_nothing_bound():
    op = declare(gk.AnyOf((T, gk.i8), (gk.f32, T)), result=T)
    assert build(op, gk.TupleType((gk.f32, gk.u8))).results[0].type == gk.u8
    op = declare(VECTOR, gk.AnyOf((VECTOR, gk.i8), gk.AnyType()))
    assert not checks(build(op, DYNAMIC, gk.TupleType((DYNAMIC, gk.u8))))


def test_the_result_takes_the_most_static_binding():
    op = declare(VECTOR, VECTOR, result=(gk.ArrayOf(gk.i8, (N, 2)), Box(T)))
    expected = gk.TupleType((gk.i8[3, 2], Box(gk.f64)))
    assert build(op, DYNAMIC, gk.f64[3]).results[0].type == expected
    op = declare(gk.ArrayOf(T, rank=RANK), result=gk.ArrayOf(T, rank=RANK))
    assert build(op, gk.u8[2, 3]).results[0].type == gk.u8[None, None]
    with pytest.raises(gk.VerificationError, match="does not determine a type"):
        build(declare(T, result=M), gk.u8)


def test_the_same_value_is_not_the_same_type():
    op = declare(SAME, SAME, result=SAME)
    for _ in range(2):
        assert gk.trace(lambda a: gk.emit(op(a, a)), gk.f32).results[0].type == gk.f32
        with pytest.raises(gk.VerificationError, match="SAME is already the value"):
            build(op, gk.f32, gk.f32)


def test_a_constraint_that_looks_at_the_operand_is_not_memoised():
    class Constant(gk.Constraint):
        def match(self, value, bindings):
            return gk.constant(bindings.operand) is not None

    op = declare(Constant())
    gk.trace(lambda: gk.emit(op(1)))
    with pytest.raises(gk.VerificationError):
        build(op, gk.index)


def ones(*shapes):
    return [np.ones(shape) for shape in shapes]


@pytest.mark.parametrize(
    ("patterns", "types", "good", "bad"),
    [
        ([VECTOR, VECTOR], [DYNAMIC] * 2, [ones(2, 2)], ones(2, 1)),
        ([VECTOR] * 3, [DYNAMIC, DYNAMIC, gk.f64[3]], [ones(3, 3, 3)], ones(2, 2, 3)),
        ([gk.f64[3]], [DYNAMIC], [ones(3)], ones(4)),
        ([gk.ArrayOf(shape=(N, N))], [gk.f64[None, None]], [ones((2, 2))], ones((2, 3))),
        ([gk.ArrayOf(shape=SHAPE)] * 2, [DYNAMIC] * 2, [ones(0, 0)], ones(0, 1)),
        ([gk.AnyOf(gk.f64[2], gk.f64[3])], [DYNAMIC], [ones(2), ones(3)], ones(4)),
        (
            [VECTOR, gk.ArrayOf(T, (gk.AnyOf(N, 1),))],
            [DYNAMIC] * 2,
            [ones(4, 4), ones(4, 1)],
            ones(4, 2),
        ),
        (
            [gk.ArrayOf(shape=(gk.Var("D", gk.AnyOf(2, 3)),))] * 2,
            [DYNAMIC] * 2,
            [ones(2, 2), ones(3, 3)],
            ones(2, 3),
        ),
        (
            [(VECTOR, (gk.AnyType(), VECTOR))],
            [gk.TupleType((DYNAMIC, gk.TupleType((DYNAMIC, DYNAMIC))))],
            [[(np.ones(2), tuple(ones(5, 2)))]],
            [(np.ones(2), tuple(ones(2, 5)))],
        ),
    ],
)
def test_dynamic_dimensions_are_checked_at_run_time(patterns, types, good, bad):
    op = declare(*patterns)
    for program in build(op, *types), Simplify().run(build(op, *types)):
        for arguments in good:
            gk.interpret(program, *arguments)
        with pytest.raises(gk.ConstraintError, match="Declared: dimensions differ"):
            gk.interpret(program, *bad)


class Table(gk.Type):
    column: gk.Type
    rows: int | None

    def stage_field(self, value, name):
        return gk.emit(Lookup(value, name, self.column if name == "column" else gk.index))


class Lookup(gk.Op):
    table: gk.Operand
    name: str
    type: gk.Type

    def infer(self):
        return self.type

    def evaluate(self, table):
        return table[self.name]


def test_dimensions_inside_a_users_type_are_checked_or_refused():
    op = declare(Table(VECTOR, M), gk.ArrayOf(T, (N, M)))
    program = build(op, Table(DYNAMIC, None), gk.f64[None, 4])
    gk.interpret(program, {"column": np.ones(3), "rows": 4}, np.ones((3, 4)))
    for column, rows, variable in (2, 4, "N"), (3, 5, "M"):
        with pytest.raises(gk.ConstraintError, match=f"for {variable}"):
            gk.interpret(program, {"column": np.ones(column), "rows": rows}, np.ones((3, 4)))
    with pytest.raises(gk.VerificationError, match=r"define Box\.stage_field"):
        build(declare(Box(VECTOR), VECTOR), Box(DYNAMIC), gk.f64[3])


class Apply(gk.Op):
    step: gk.Block = gk.block(inputs=(VECTOR,), results=(VECTOR,))
    x: gk.Operand = gk.operand(VECTOR)
    result = VECTOR

    def lower(self):
        return gk.convert(gk.inline(self.step, self.x), self.x.type)


def test_the_result_of_a_block_is_checked_inside_it():
    program = gk.trace(
        lambda x, n: gk.emit(Apply(gk.trace_block(lambda v: v[:n] * 2, DYNAMIC), x)), DYNAMIC, 1
    )
    gk.verify(program)
    assert gk.interpret(program, np.ones(2), 2).tolist() == [2, 2]
    with pytest.raises(gk.ConstraintError, match="for N"):
        gk.interpret(program, np.ones(2), 1)
    with pytest.raises(gk.VerificationError, match="results of step"):
        gk.trace(lambda x: gk.emit(Apply(gk.trace_block(lambda v: (v, v), DYNAMIC), x)), DYNAMIC)


class Repeat(gk.Op):
    start: gk.Operand = gk.operand(T)
    step: gk.Block = gk.block(inputs=(T,), results=(T,))
    result = T

    def evaluate(self, start, step):
        return step(*step(start))[0].copy()


def test_ops_that_need_equal_types_survive_more_static_operands():
    same = declare(T, T)

    def function(a, b):
        known = ops.extract_slice(a, (0,), (gk.emit(ops.Const(3)),))
        gk.emit(same(known, b))
        gk.emit(same((known, b), (b, b)))
        shrunk = gk.emit(Repeat(known, gk.trace_block(lambda v: v[1:], DYNAMIC)))
        return shrunk, gk.emit(Repeat(b, gk.trace_block(lambda v: known, DYNAMIC)))

    program = Simplify().run(gk.trace(function, gk.f64[5], DYNAMIC))
    gk.verify(program)
    results = gk.interpret(program, np.arange(5.0), np.ones(7))
    assert [x.tolist() for x in results] == [[2], [0, 1, 2]]


class Join(gk.Op):
    parts: gk.Operands = gk.operands(VECTOR)
    bias: gk.OptionalOperand = gk.operand(T, default=None)
    result = VECTOR

    def evaluate(self, parts, bias):
        return sum(parts) + (bias or 0)


def test_variadic_and_optional_operands():
    many = gk.trace(lambda a, b: gk.emit(Join([a] * 999 + [b])), DYNAMIC, DYNAMIC)
    assert checks(many) == 1
    assert gk.interpret(many, *ones(1, 1)).tolist() == [1000]
    biased = gk.trace(lambda a: gk.emit(Join([a], np.float64(2))), DYNAMIC)
    assert gk.interpret(biased, np.ones(1)).tolist() == [3]
    with pytest.raises(gk.VerificationError, match="bias must be T"):
        gk.trace(lambda a: gk.emit(Join([a], np.float32(2))), DYNAMIC)
    with pytest.raises(gk.VerificationError, match="parts must be"):
        gk.trace(lambda a, b: gk.emit(Join([a, a, b])), DYNAMIC, gk.f32[None])


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (int, 1, 1.0),
        (float, 1, "1"),
        (int | None, None, "1"),
        (Literal["a", 1], 1, True),
        (tuple[int, ...], (1, 2), (1, "2")),
        (tuple[int, str], (1, "2"), (1,)),
        (Sequence[int], [1], [None]),
        (type[Exception], KeyError, int),
        (gk.DType, np.dtype("f4"), "f4"),
        (gk.Indices, (1, 2), (1.0,)),
        ("tuple[int, ...]", (1,), [1]),
    ],
)
def test_parameters_are_typed_by_their_annotations(annotation, good, bad):
    op = type("Typed", (gk.Op,), {"__annotations__": {"p": annotation}, "result": gk.unit})
    gk.trace(lambda: gk.emit(op(good)))
    with pytest.raises(gk.VerificationError, match="p must be"):
        gk.trace(lambda: gk.emit(op(bad)))


def test_a_symbol_cannot_hide_in_a_parameter():
    op = type("Loose", (gk.Op,), {"__annotations__": {"p": Any}, "result": gk.unit})
    with pytest.raises(gk.VerificationError, match="p is static"):
        gk.trace(lambda x: gk.emit(op([x])), gk.f32)


def test_parameters_share_variables_with_operands_and_results():
    class Spread(gk.Op):
        x: gk.Operand = gk.operand(VECTOR)
        size: int = gk.param(N)
        dtype: gk.DType = gk.param(T)
        copies: int = gk.param(M, default=2)
        result = gk.ArrayOf(T, (M, N))

        def evaluate(self, x):
            return np.tile(x, (self.copies, 1))

    program = gk.trace(lambda x: gk.emit(Spread(x, 3, np.dtype("f8"))), DYNAMIC)
    assert program.results[0].type == gk.f64[2, 3]
    with pytest.raises(gk.ConstraintError, match="for N"):
        gk.interpret(program, np.ones(4))
    with pytest.raises(gk.VerificationError, match="T is already f64"):
        gk.trace(lambda x: gk.emit(Spread(x, 3, np.dtype("f4"))), DYNAMIC)


class Take(gk.Op):
    x: gk.Operand = gk.operand(VECTOR)
    count: gk.Operand = gk.operand(gk.index)
    result = T

    @gk.require("count is at most the length")
    def fits(self):
        return self.count <= self.x.shape[0]

    def evaluate(self, x, count):
        return x[:count].sum()


def test_a_relation_is_free_an_error_or_a_check():
    assert len(gk.trace(lambda x: gk.emit(Take(x, 3)), gk.f64[3]).body) == 2
    with pytest.raises(gk.VerificationError, match="Take requires that count is at most"):
        gk.trace(lambda x: gk.emit(Take(x, 4)), gk.f64[3])
    program = build(Take, DYNAMIC, gk.index)
    assert gk.interpret(program, np.ones(3), 3) == 3
    with pytest.raises(gk.ConstraintError, match="at most the length"):
        gk.interpret(program, np.ones(3), 4)


def test_simplify_merges_and_folds_checks_but_keeps_those_of_unused_ops():
    def twice(x, n):
        gk.emit(Take(x, n))
        gk.emit(Take(x, n))

    assert checks(gk.trace(twice, DYNAMIC, 1)) == 2
    assert checks(Simplify().run(gk.trace(twice, DYNAMIC, 1))) == 1

    def late(size):
        return lambda x: gk.emit(Take(ops.subview(x, (0,), (gk.as_sym(size) + 0,)), 3))

    assert checks(Simplify().run(gk.trace(late(3), gk.f64[5]))) == 0
    with pytest.raises(gk.ConstraintError, match="at most the length"):
        gk.interpret(Simplify().run(gk.trace(late(2), gk.f64[5])), np.ones(5))


def test_a_violation_that_a_pass_uncovers_fails_only_if_it_is_reached():
    op = declare(gk.AnyOf(gk.f64[2], gk.f64[3]))

    def function(x, flag):
        ops.cond(flag, lambda: [gk.emit(op(ops.subview(x, (0,), (gk.as_sym(3) + 1,))))][:0])

    program = Simplify().run(gk.trace(function, gk.f64[5], True))
    gk.interpret(program, np.ones(5), False)
    with pytest.raises(gk.ConstraintError):
        gk.interpret(program, np.ones(5), True)


def test_checks_leave_a_loop_where_that_is_safe():
    def function(trips):
        def loop(x, count, n):
            def body(i, total):
                x[0] = total = total + gk.emit(Take(x, count))
                return total

            return ops.for_loop(0, trips or n, 1, [np.float64(1)], body)[0]

        return LoopInvariantCodeMotion().run(gk.trace(loop, DYNAMIC, 1, 1))

    (loop,) = (op for _, op in function(5).walk() if isinstance(op, ops.For))
    assert (checks(function(5)), checks(loop.body)) == (1, 0)
    assert gk.interpret(function(None), np.ones(2), 9, 0) == 1
    with pytest.raises(gk.ConstraintError):
        gk.interpret(function(None), np.ones(2), 9, 1)


def test_a_relation_cannot_mistake_a_dynamic_comparison_for_a_known_one():
    class Differ(gk.Op):
        a: gk.Operand
        b: gk.Operand
        result = gk.unit

        @gk.require("the shapes differ")
        def differ(self):
            return self.a.shape != self.b.shape

    assert not checks(build(Differ, gk.f64[2], gk.f64[3]))
    with pytest.raises(gk.UnsupportedError, match="no value until the program runs"):
        build(Differ, DYNAMIC, DYNAMIC)


def test_declarations_compose_with_methods_and_are_inherited():
    class Halve(Take):
        result = gk.ArrayOf(T)

        def verify(self):
            if self.x.type.shape[0] % 2:
                raise gk.VerificationError("the length must be even")

        def infer(self):
            return gk.f64[self.x.type.shape[0] // 2]

    def halve(type, count=0):
        return gk.trace(lambda x: gk.emit(Halve(x, count)), type).results[0].type

    assert halve(gk.f64[4]) == gk.f64[2]
    for arguments, message in [
        ((gk.f64[3],), "Halve: the length must be even"),
        ((gk.f32[4],), "the result must be"),
        ((gk.f64[2, 2],), "x must be"),
        ((gk.f64[4], 5), "at most the length"),
    ]:
        with pytest.raises(gk.VerificationError, match=message):
            halve(*arguments)


class Softsign(ops.Elementwise):
    x: gk.Operand

    def evaluate(self, x):
        return x / (1 + np.abs(x))


class Lowered(gk.Op):
    x: gk.Operand

    def lower(self):
        return self.x / (1 + abs(self.x))


@pytest.mark.parametrize("op", [Softsign, Lowered])
def test_a_users_op_fuses_and_vectorizes(op):
    def loop(x, y):
        def body(i):
            y[i] = gk.emit(op(x[i] * 2)) + 1

        ops.for_loop(0, x.shape[0], 1, [], body)

    x, y = np.linspace(-1, 1, 500_000), np.zeros(500_000)
    kernel = gk.compile(gk.trace(loop, x, y))
    assert {type(op) for _, op in kernel.program.body} <= {ops.Const, ops.Fused}
    kernel(x, y)
    np.testing.assert_array_equal(y, x * 2 / (1 + np.abs(x * 2)) + 1)
