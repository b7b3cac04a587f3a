"""Small transformers of the kind that users write, and what the base class does for them."""

from dataclasses import dataclass

import numpy as np
import pytest

import graphkit as gk
from graphkit import Sym, ops, transformers
from graphkit.testing import assert_preserves

TABLE = np.arange(3.0)


def vector():
    return np.array([1.0, 2.0, 3.0])


def preserves(transformer, function, *args):
    program = gk.stage(function, *args)
    assert_preserves(transformer, program, *args)
    return transformer.run(program)


def count(program, kind):
    return sum(isinstance(op, kind) for _, op in program.walk())


def transformer(function, **members):
    return type(function.__name__, (gk.Transformer,), {"transform": function, **members})()


# ---- Copies ----


@transformer
def through_views(self, sym, op):
    match op:
        case ops.Transpose(Sym(ops.Pos(x))):
            return gk.emit(op.with_inputs([x]))


@transformer
def same_either_way(self, sym, op):
    if isinstance(op, ops.If):
        return tuple(result.op.inputs[0] for result in op.then.results)


@transformer
def whole_tuple(self, sym, op):
    if isinstance(op, ops.If):
        return gk.as_sym(tuple(result.op.inputs[0] for result in op.then.results))


class Both(gk.Op):
    x: gk.Operand = gk.operand()

    def infer(self):
        return gk.TupleType((self.x.type, self.x.type))

    def evaluate(self, x):
        return x + 0, x + 0


@transformer
def both_existing(self, sym, op):
    return (op.x, op.x) if isinstance(op, Both) else None


def view_of_new(x):
    y = (+x).T
    y[0] = 9
    return y


def either(x, flag):
    if flag > 0:
        y = +x
    else:
        y = x * 1
    y[0] = 9
    return y


def test_a_view_of_a_new_array_stays_apart_from_its_replacement():
    preserves(through_views, view_of_new, np.ones((2, 2)))


@pytest.mark.parametrize("rewrite", [same_either_way, whole_tuple])
def test_the_new_result_of_a_branch_stays_apart(rewrite):
    assert count(preserves(rewrite, either, vector(), 1), ops.If) == 0


def test_the_items_of_a_tuple_stay_apart():
    def write_one(x):
        a, b = gk.unpack(gk.emit(Both(x)))
        a[0] = 9
        return a.sum(), b.sum(), x.sum()

    program = gk.trace(write_one, gk.f64[3])
    assert gk.interpret(both_existing.run(program), vector()) == (14, 6, 6)


def test_a_rule_that_looks_through_a_view_gets_a_copy():
    def f(x):
        y = (+x).T
        x[0] = 9
        return y.sum()

    rule = gk.rule(lambda x, axes: ops.Transpose(+x, axes), lambda x, axes: ops.transpose(x, axes))
    rewriter = gk.Rewriter([rule])
    preserves(rewriter, f, np.ones((2, 2)))
    assert rewriter.hits


def test_a_rule_does_not_part_a_view_from_a_base_that_is_written():
    def f(x):
        base = -x
        view = base.T
        base[0] = 9
        return view.sum()

    rule = gk.rule(lambda x, axes: ops.Transpose(-x, axes), lambda x, axes: -ops.transpose(x, axes))
    rewriter = gk.Rewriter([rule])
    preserves(rewriter, f, np.ones((2, 2)))
    rewriter.run(gk.trace(lambda x: (-x).T, gk.f64[2, 2]))
    assert rewriter.hits.total() == 1


def test_a_view_replaced_by_its_base_is_not_copied():
    def f(x):
        x.T.T[0] = 9

    @transformer
    def twice(self, sym, op):
        match op:
            case ops.Transpose(Sym(ops.Transpose(x))):
                return x

    assert count(preserves(twice, f, np.ones((2, 2))), ops.Copy) == 0


def test_a_carried_array_is_not_shared_with_what_the_next_iteration_writes():
    def f(x, n):
        before, total = x * 0, 0.0
        for _ in range(n):
            x[0] += 1
            total += before[0]
            before = +x
        return total

    preserves(gk.Rewriter([gk.rule(lambda x: +x, lambda x: x)]), f, vector(), 3)


# ---- Matching across writes ----


def written_later_in_the_loop(x, n):
    y, total = -x, 0.0
    for _ in range(n):
        total += (-y)[0]
        x[0] += 1
    return total


def written_through_a_carried_alias(x, n):
    y, total, a, b = -x, 0.0, np.zeros(3), x
    for _ in range(n):
        total += (-y)[0]
        a[0] += 1
        a, b = b, a
    return total


def read_through_a_carried_alias(x, n):
    total, a, b = 0.0, np.zeros(3), x
    for _ in range(n):
        y = -a
        x[0] += 1
        total += (-y)[0]
        a, b = b, a
    return total


def written_in_a_branch_of_an_inner_loop(x, n):
    total = 0.0
    for _ in range(n):
        y = -x[1:]
        k = 0
        while k < n:
            total += (-y)[0]
            if k > 0:
                x[::-1][1] += 1
            k += 1
    return total


@transformer
def double_negation(self, sym, op):
    match op:
        case ops.Neg(Sym(ops.Neg(x))):
            return x


@transformer
def double_negation_by_old_symbols(self, sym, op):
    match sym:
        case Sym(ops.Neg(Sym(ops.Neg(x)))):
            return self[x]


@pytest.mark.parametrize(
    "rewrite",
    [
        double_negation,
        double_negation_by_old_symbols,
        gk.Rewriter([gk.rule(lambda x: np.negative(-x), lambda x: x)]),
    ],
)
@pytest.mark.parametrize(
    "function",
    [
        written_later_in_the_loop,
        written_through_a_carried_alias,
        read_through_a_carried_alias,
        written_in_a_branch_of_an_inner_loop,
    ],
)
def test_nothing_matches_across_a_write(rewrite, function):
    assert count(preserves(rewrite, function, vector(), 4), ops.Neg) == 2


def test_a_peeled_loop_does_not_match_across_its_own_writes():
    class Peel(type(double_negation)):
        def before_blocks(self, sym, op):
            carried = self.inline(op.body, op.start, *op.inits)
            rest = op.replace(start=op.start + 1, inits=carried)
            return self.mirror(sym, self.transform_blocks(sym, rest))

    preserves(Peel(), written_later_in_the_loop, vector(), 4)


def test_a_loop_that_a_pass_emits_does_not_match_across_its_own_writes():
    class Rebuild(type(double_negation)):
        def before_blocks(self, sym, op):
            return ops.for_loop(
                op.start, op.stop, op.step, op.inits, lambda *xs: self.inline(op.body, *xs)
            )

    preserves(Rebuild(), written_later_in_the_loop, vector(), 4)


# ---- What a hook may return ----


def test_an_op_is_emitted():
    @transformer
    def swap(self, sym, op):
        return ops.Sub(*op.inputs) if isinstance(op, ops.Add) else op

    program = gk.stage(written_later_in_the_loop, vector(), 1)
    assert gk.interpret(swap.run(program), vector(), 2) == -2


def test_a_python_number_takes_the_type_of_what_it_replaces():
    program = gk.trace(lambda x: x - x, gk.i32)
    zero = transformer(lambda self, sym, op: 0)
    for rewrite in zero, gk.Rewriter([gk.rule(lambda x: x - x, lambda: 0)]):
        result = gk.interpret(rewrite.run(program), np.int32(4))
        assert (result, type(result)) == (0, np.int32)
    with pytest.raises(gk.PassError, match="retypes"):
        transformer(lambda self, sym, op: 0.5).run(program)


def test_a_replacement_that_is_no_value_names_the_statement():
    with pytest.raises(gk.GraphkitError, match=r"(?s)str.*at %t1"):
        transformer(lambda self, sym, op: "x").run(gk.trace(lambda x: -x, gk.f64))


def test_an_old_symbol_is_refused_with_a_hint():
    with pytest.raises(gk.GraphkitError, match=r"self\[sym\]"):
        transformer(lambda self, sym, op: sym.op.inputs[0]).run(gk.trace(lambda x: -x, gk.f64))


def test_the_items_of_a_tuple_are_checked_when_it_is_used_whole():
    program = gk.trace(lambda x: gk.emit(Both(x)), gk.f64)
    with pytest.raises(gk.PassError, match="retypes"):
        transformer(lambda self, sym, op: (op.x > 0, op.x)).run(program)


def test_a_statement_that_the_hook_mirrored_runs_once():
    @transformer
    def then_double(self, sym, op):
        if isinstance(op, ops.Store):
            self.mirror(sym, op)
            op.array[...] *= 2

    x = vector()
    gk.interpret(then_double.run(gk.trace(lambda x: x.__setitem__(0, 5), x)), x)
    assert list(x) == [10, 4, 6]


def test_a_block_hook_must_return_the_results():
    class Forgets(gk.Transformer):
        def transform_block(self, block, inputs):
            self.inline(block, *inputs)

    with pytest.raises(gk.PassError, match="transform_block returned None"):
        Forgets().run(gk.trace(lambda x: -x, gk.f64))


# ---- Signatures ----


class Gain(gk.Transformer):
    def transform(self, sym, op):
        if isinstance(op, ops.Add):
            return self.mirror(sym, op) * self.add_input(gk.f64, "gain")


class AlsoFirstInput(gk.Transformer):
    def transform_block(self, block, inputs):
        if block is self.program.body:
            self.add_result(inputs[0])
        return self.inline(block, *inputs)


def test_an_input_is_added_from_a_loop_beside_a_global_array():
    def f(n):
        total = 0.0
        for i in range(n):
            total += TABLE[i]
        return total

    program = Gain().run(gk.stage(f, gk.index))
    for run in lambda *xs: gk.interpret(program, *xs), gk.compile(program):
        assert run(3, np.float64(2)) == 8


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: None, 2),
        (lambda x: -x, (-2, 2)),
        (lambda x: (-x, None), (-2, None, 2)),
        (lambda x: ((-x, x), x), ((-2, 2), 2, 2)),
        (lambda x: {"minus": -x}, ({"minus": -2}, 2)),
    ],
)
def test_an_added_result_keeps_the_shape_of_the_others(function, expected):
    assert gk.interpret(AlsoFirstInput().run(gk.trace(function, gk.index)), 2) == expected


def test_a_program_with_a_global_array_is_spliced_in():
    def look_up(x):
        return x * TABLE

    helper = gk.stage(look_up, gk.f64[3])
    splice = transformer(lambda self, sym, op: self.inline(helper, *op.inputs))
    assert list(gk.interpret(splice.run(gk.trace(lambda x: -x, gk.f64[3])), vector())) == [0, 2, 6]


def test_a_spliced_program_refuses_arguments_of_another_type():
    helper = gk.trace(lambda x: x.sum() / x.shape[0], gk.f64[3])
    with pytest.raises(gk.VerificationError, match=r"f64\[3\]"):
        gk.trace(lambda x: gk.inline(helper, x), gk.f64[5])
    dynamic = gk.trace(lambda x: gk.inline(helper, x), gk.f64[None])
    assert gk.interpret(dynamic, vector()) == 2
    with pytest.raises(ValueError):
        gk.interpret(dynamic, np.ones(5))


def nested(x, n):
    total, best = x[0], x * 2
    for i in range(n):
        k = 0
        while k < i:
            if x[k] > 1:
                total, best = total + x[k], best + x
            k += 1
    return total, best


@pytest.mark.parametrize("element", [gk.f32, gk.c128, gk.i16])
def test_a_new_input_type_reaches_nested_loops_and_branches(element):
    class Retype(gk.Transformer):
        retypes = True

        def input_type(self, sym):
            return element[3] if sym.name == "x" else sym.type

    program = Retype().run(gk.stage(nested, gk.f64[3], gk.index))
    gk.verify(program)
    x = vector().astype(element.dtype)
    for got, expected in zip(gk.compile(program)(x, 4), nested(x, 4)):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_a_wider_value_deep_inside_widens_what_carries_it():
    def widen(self, sym, op):
        if isinstance(op, ops.Add) and sym.type is gk.f32:
            return ops.cast(op.inputs[0], gk.f64) + op.inputs[1]

    program = transformer(widen, retypes=True).run(gk.stage(nested, gk.f32[3], gk.index))
    gk.verify(program)
    assert [sym.type for sym in program.results] == [gk.f64, gk.f32[3]]


# ---- Metadata and analyses ----


@dataclass
class Tag(gk.Metadata):
    text: str
    survives = True


@pytest.mark.parametrize(
    "rewrite",
    [
        gk.Transformer(),
        transformers.Simplify(),
        transformers.LoopInvariantCodeMotion(),
        gk.Rewriter([gk.rule(lambda x: x * 2, lambda x: x + x)]),
    ],
)
def test_metadata_survives(rewrite):
    program = gk.stage(nested, gk.f64[3], gk.index)
    for name in "x", "best", "i":
        program[name].set(Tag(name))
    result = rewrite.run(program)
    assert [result[name].get(Tag).text for name in ("x", "best", "i")] == ["x", "best", "i"]


def test_a_mirrored_statement_hands_its_name_to_what_replaces_it():
    def f(a, b):
        y = a + b
        return y

    program = gk.stage(f, gk.f64, gk.f64)
    program["y"].set(Tag("y"))
    assert Gain().run(program).results[0].get(Tag) == Tag("y")


def test_an_analysis_may_be_a_pass_with_arguments():
    class Count(gk.Traversal):
        def __init__(self, kind):
            self.kind = kind

        def postprocess(self, program):
            return count(program, self.kind)

    assert gk.analyze(gk.stage(nested, gk.f64[3], gk.index), Count(ops.Loop)) == 2
