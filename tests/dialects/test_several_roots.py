"""Patterns with several roots, constant arrays, and what `inline` tells of its copy."""

import numpy as np
import pytest
from dialects.toy import M7, Cells, Poke
from hypothesis import given, settings
from oracle import count, floats

import graphkit as gk
from graphkit import ops
from graphkit.testing import assert_preserves, programs
from graphkit.transformers import ConstantFolding, Simplify


def merged(x, a, b):
    both = x @ np.concatenate([a, b], axis=1)
    return both[:, : a.shape[1]], both[:, a.shape[1] :]


def merger(replacement=merged, **options):
    return gk.Rewriter([gk.rule(lambda x, a, b: (x @ a, x @ b), replacement, **options)])


ARGS = floats(3, 3), floats(3, 3, seed=1), floats(3, 3, seed=2)


def late_operand(x, a, b):
    first = np.tanh(x @ a)
    return first + x @ (2 * b)


def operand_from_the_first(x, a, b):
    return x @ ((x @ a) + b)


def first_operand_written(x, a, b):
    first = x @ a
    a[0] = 1
    return first, x @ b


def second_operand_written(x, a, b):
    first = x @ a
    b[0] = 1
    return first, x @ b


def written_from_the_first(x, a, b):
    b[0] = (x @ a)[0]
    return x @ b


def results_written(x, a, b):
    first = x @ a
    first += 1
    second = x @ b
    second[0] = 0
    return first, second


def in_a_loop(x, a, b):
    for _ in range(3):
        x[...] = np.tanh(x @ a) - np.tanh(x @ b)


def in_different_blocks(x, a, b):
    first = x @ a
    return first if a[0, 0] > 9 else x @ b


def printed_between(x, a, b):
    first = x @ a
    print(first[0, 0] > 0)
    return x @ b


def five(x, a, b):
    return x @ a, x @ b, x @ (a + b), x @ x, x @ -a


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (late_operand, 1),
        (operand_from_the_first, 2),
        (first_operand_written, 1),
        (second_operand_written, 1),
        (written_from_the_first, 2),
        (results_written, 1),
        (in_a_loop, 1),
        (in_different_blocks, 2),
        (printed_between, 1),
        (five, 1),
    ],
)
def test_roots_are_merged_just_where_that_means_the_same(function, left):
    assert count(assert_preserves(merger(), gk.stage(function, *ARGS), *ARGS), ops.MatMul) == left


def test_what_may_raise_does_not_pass_output():
    program = gk.stage(printed_between, *[gk.f64[None, None]] * 3)
    assert count(merger().run(program), ops.MatMul) == 2


def test_a_write_to_what_an_inner_op_read_stays_behind_the_replacement():
    def spoiled(x, y):
        first = np.sin(x + y)
        y[0] = 9
        return first, np.cos(x)

    def by_parts(x, y):
        return np.sin(x) * np.sin(np.pi / 2 - y) + np.sin(np.pi / 2 - x) * np.sin(y), np.sin(
            np.pi / 2 - x
        )

    rewriter = gk.Rewriter([gk.rule(lambda x, y: (np.sin(x + y), np.cos(x)), by_parts)])
    assert_preserves(rewriter, gk.trace(spoiled, *ARGS[:2]), *ARGS[:2])
    assert rewriter.hits.total() == 1


def test_roots_that_become_one_array_are_copied_if_that_could_show():
    same = gk.Rewriter([gk.rule(lambda x: (x + x, x * 2), lambda x: (ops.add_n(x, x),) * 2)])
    returned = assert_preserves(same, gk.trace(lambda x: (x + x, x * 2), ARGS[0]), ARGS[0])
    summed = assert_preserves(same, gk.trace(lambda x: (x + x) @ (x * 2), ARGS[0]), ARGS[0])
    assert count(returned, ops.Copy) > 0 == count(summed, ops.Copy)


def test_a_rule_that_declines_leaves_the_roots_for_other_partners():
    def unless_x(x, a, b):
        return None if "x" in (a.name, b.name) else merged(x, a, b)

    program = gk.trace(lambda x, a, b: (x @ a, x @ x, x @ b), *ARGS)
    assert count(assert_preserves(merger(unless_x), program, *ARGS), ops.MatMul) == 2


def test_many_interleaved_matches_take_few_rounds():
    def wide(x, a, b):
        rows = [x + k for k in range(300)]
        return [row @ a for row in rows] + [row @ b for row in rows]

    rewriter = merger()
    assert count(rewriter.run(gk.trace(wide, *ARGS)), ops.MatMul) == 300
    assert rewriter.hits.total() == 300


def test_roots_that_write_are_taken_in_the_order_of_the_pattern():
    overwritten = gk.rule(
        lambda c, i, a, b: (Poke(c, i, a), Poke(c, i, b)), lambda c, i, b: (None, Poke(c, i, b))
    )

    def twice(cells, a, b, read):
        cells[0] = a
        seen = cells[0] if read else a
        cells[0] = b
        return seen

    for read, left in (False, 1), (True, 2):
        program = gk.trace(lambda cells, a, b: twice(cells, a, b, read), Cells(1), M7, M7)
        assert count(assert_preserves(gk.Rewriter([overwritten]), program, [0], 1, 2), Poke) == left


def test_find_gives_the_roots_and_a_wrong_replacement_is_named():
    program = gk.trace(late_operand, *ARGS)
    pattern = gk.Pattern(lambda x, a, b: (x @ a, x @ b))
    (match,) = pattern.find(program)
    assert match.roots[0] is match.root and match.roots[1].op.b is match["b"]
    with pytest.raises(gk.PassError, match="tuple of 2 values"):
        merger(lambda x: x).run(program)
    with pytest.raises(gk.PassError, match="several roots"):
        pattern.match(match.root)


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(programs(dtypes=[np.float64], without=["inexact", "calls", "casts"], max_steps=24))
def test_gathering_roots_keeps_the_meaning_of_random_programs(case):
    rules = [
        gk.rule(
            lambda a, b, c, d: (a + b, c * d),
            lambda a, b, c, d: (ops.add_n(a, b), ops.mul_n(c, d)),
            types=gk.Array,
        ),
    ]
    assert_preserves(gk.Rewriter(rules), case.program, *case.args)


W, SCALE = floats(40, 30), floats(30)


def scaled_layer(x):
    return (x @ W) * SCALE


def test_a_rewrite_of_weights_costs_nothing_at_run_time():
    by_value = gk.rule(
        lambda x, w, s: (x @ w) * s,
        lambda x, w, s: x @ (w * s),
        constants={"w": gk.Array, "s": gk.Array},
    )
    by_folding = gk.rule(lambda x, w, s: (x @ w) * s, lambda x, w, s: x @ (w.T * s[:, None]).T)
    x = floats(5, 40)
    for rule in by_value, by_folding:
        passes = gk.Pipeline([gk.Rewriter([rule]), Simplify()])
        after = assert_preserves(passes, gk.trace(scaled_layer, x), x)
        assert (count(after, ops.Mul), count(after, ops.ArrayConst)) == (0, 1)
        assert "arrayconst" not in gk.compile(after).source


def test_a_listed_constant_is_an_array_only_where_a_number_could_not_be():
    program = gk.trace(scaled_layer, gk.f64[5, 40])
    (match,) = gk.Pattern(lambda x, w: x @ w, constants=["w"]).find(program)
    assert np.array_equal(match["w"], W) and not match["w"].flags.writeable
    assert not list(gk.Pattern(lambda x, c: x * c, constants=["c"]).find(program))


def written_table(x):
    table = gk.as_sym(SCALE)
    before = table[1:].sum()
    table[3] = x[0]
    return before, table[1:].sum(), np.sort(table)


def written_in_a_loop(x):
    table = gk.as_sym(SCALE) * 2

    def body(i):
        table[0] += table.max()

    ops.for_loop(0, 3, 1, [], body)
    return table


@pytest.mark.parametrize("folding", [Simplify, ConstantFolding])
@pytest.mark.parametrize(
    ("function", "kind", "left"),
    [
        (written_table, ops.Sum, 1),
        (written_in_a_loop, ops.Max, 1),
        (lambda x: np.linalg.eigh(gk.as_sym(W).T @ W)[0] * x, ops.Call, 0),
        (lambda x: gk.as_sym(floats(300))[:, None] * floats(300), ops.Mul, 1),
        (lambda x: gk.as_sym(SCALE)[ops.cast(gk.as_sym(np.array([99])), np.int8)], ops.Gather, 1),
    ],
)
def test_ops_on_constant_arrays_fold_unless_written_blown_up_or_failing(
    folding, function, kind, left
):
    after = assert_preserves(folding(), gk.trace(function, SCALE), SCALE, rtol=0)
    assert count(after, kind) == left


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(
    "function", [written_table, written_in_a_loop, lambda x: gk.as_sym(SCALE)[1:]]
)
def test_no_call_sees_what_an_earlier_one_did_to_a_constant(backend, function):
    kernel = gk.compile(gk.trace(function, SCALE), backend=backend)
    first = kernel(SCALE)
    expected = repr(first)
    (first[-1] if isinstance(first, tuple) else first)[...] = 0
    assert repr(kernel(SCALE)) == expected


def test_inline_gives_its_map_and_follows_one():
    helper = gk.trace(lambda x: np.sin(x) * 2, gk.f64)

    def use(x, y):
        mapping = {}
        result = gk.inline(helper, x, mapping=mapping)
        assert mapping[helper.results[0]] is result and mapping[helper.inputs[0]] is x
        assert set(helper.body.symbols) <= mapping.keys()
        return gk.inline(gk.trace_block(lambda: x + 1), mapping={x: y})

    assert gk.interpret(gk.trace(use, gk.f64, gk.f64), np.float64(1), np.float64(5)) == 6


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("flatten", [np.ravel, np.ascontiguousarray, lambda w: w.reshape(4)])
def test_a_loops_writes_reach_a_folded_array_that_might_have_been_a_view(backend, flatten):
    def counts(n):
        w = flatten(np.array([[1, 2], [3, 4]]).T)
        for _ in range(n):
            w[1] += 3
        return w

    assert np.array_equal(gk.jit(counts, backend=backend)(3), counts(3))


def test_a_view_of_a_constant_is_a_constant():
    def there_and_back(x):
        w = gk.as_sym(W)
        return (x @ w) @ w.T

    chain = gk.rule(lambda x, a, b: (x @ a) @ b, lambda x, a, b: x @ (a @ b), constants=["a", "b"])
    x = floats(2, 40)
    after = assert_preserves(gk.Rewriter([chain]), gk.trace(there_and_back, x), x)
    assert count(after, ops.MatMul) == 1
