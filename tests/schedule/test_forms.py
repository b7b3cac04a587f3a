"""What an op or a library function declares is all that C and the vectorizer need."""

import numpy as np
import pytest
from native.helpers import dynamic, regions
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import CostEstimate
from graphkit.ops.library import declare, shape, size

N = gk.Var("N")


class Horner(gk.Op):
    coefficients: gk.Operand = gk.operand(gk.ArrayOf(gk.f64, rank=1))
    x: gk.Operand = gk.operand(gk.f64)
    result = gk.f64

    def evaluate(self, coefficients, x):
        return np.float64(np.polyval(coefficients, x))

    @gk.loop_form
    def in_loops(self, coefficients, x):
        total = np.float64(0)
        for c in coefficients:
            total = total * x + c
        return total

    def estimate_work(self, size):
        return gk.Work(2 * size(self.coefficients))


class Rotate(gk.Op):
    """It writes, and `evaluate` is its own loop form."""

    row: gk.Operand = gk.operand(gk.ArrayOf(gk.f64, rank=1), writes=True)
    by: int = 1
    result = gk.unit

    @gk.loop_form
    def evaluate(self, row):
        for _ in range(self.by):
            first = row[0]
            for i in range(len(row) - 1):
                row[i] = row[i + 1]
            row[-1] = first


class Spread(gk.Op):
    row: gk.Operand = gk.operand(gk.ArrayOf(gk.f64, (N,)))
    weight: gk.Operand = gk.operand(gk.f64)
    result = gk.ArrayOf(gk.f64, (N,))

    def evaluate(self, row, weight):
        return (row - row.mean()) * weight

    @gk.lane_form
    def for_lanes(self, lanes, row, weight):
        return (row - row.mean(axis=lanes, keepdims=True)) * weight[..., None]


def primitive(op, plain, **parameters):
    """A function that is `plain` on values, and emits the op on symbols."""

    def call(*args):
        staged = any(isinstance(x, gk.Sym) for x in args)
        return gk.emit(op(*args, **parameters)) if staged else plain(*args)

    return gk.primitive(call)


def roll_in_place(row):
    row[:] = np.roll(row, -2)


horner = primitive(Horner, np.polyval)
rotate = primitive(Rotate, roll_in_place, by=2)
spread = primitive(Spread, lambda row, weight: (row - row.mean()) * weight)


def iterated(c, out):
    for i in range(1, len(out)):
        out[i] = np.sin(horner(c, out[i - 1]))


def rotated(a):
    for i in range(1, len(a)):
        rotate(a[i])
        a[i, 0] += a[i - 1, 0]


def spread_rows(a, w, out):
    for i in range(len(a)):
        out[i] = spread(a[i], w[i])


def spread_by_pairs(a, w, out):
    for i in range(len(a)):
        for j in range(len(w)):
            out[i, j] = spread(a[i], w[j]).max() + spread(a[0], w[j])[1]


def is_all_native(kernel):
    outside = [op for _, op in kernel.program.body if isinstance(op, ops.Loop)]
    return regions(kernel) == 1 and not outside


@pytest.mark.parametrize("general", [False, True])
def test_an_op_with_a_loop_form_runs_in_c(general):
    for function, args in (iterated, (floats(4) / 4, floats(9))), (rotated, (floats(6, 5),)):
        jitted = gk.jit(function, backend="c")
        kernel = dynamic(function, *args, backend="c") if general else jitted.kernel(*args)
        assert is_all_native(kernel)
        assert_same(function, kernel, *args, rtol=1e-9)


def test_the_errors_of_a_loop_form_are_raised():
    assert_same(rotated, dynamic(rotated, floats(3, 3)), floats(3, 1))
    with pytest.raises(IndexError):
        dynamic(rotated, floats(3, 3))(floats(3, 0))


def test_exact_keeps_the_op_itself():
    kernel = gk.jit(iterated, backend="c", exact=True).kernel(floats(4), floats(9))
    assert not regions(kernel)


@pytest.mark.parametrize("general", [False, True])
def test_an_op_with_a_lane_form_vectorizes(general):
    cases = [
        (spread_rows, (floats(300, 4), floats(300), floats(300, 4))),
        (spread_by_pairs, (floats(30, 4), floats(40), floats(30, 40))),
    ]
    for function, args in cases:
        jitted = gk.jit(function, backend="numpy")
        kernel = dynamic(function, *args, backend="numpy") if general else jitted.kernel(*args)
        assert "i is vectorized" in [x.message for x in kernel.report.remarks]
        assert_same(function, kernel, *args, rtol=1e-9, atol=1e-12)


def test_a_subclass_with_another_meaning_has_no_forms():
    class Negated(Horner):
        def evaluate(self, coefficients, x):
            return -super().evaluate(coefficients, x)

    negated = primitive(Negated, lambda c, x: -np.polyval(c, x))

    def f(c, out):
        for i in range(1, len(out)):
            out[i] = np.sin(negated(c, out[i - 1]))

    assert_same(f, gk.jit(f, backend="c"), floats(3), floats(5), rtol=1e-9)


def declining(self, coefficients, x):
    raise NotImplementedError


def of_another_type(self, coefficients, x):
    return 1


def not_for_staging(self, coefficients, x):
    return eval("x")


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        (declining, "no loop form for such arguments"),
        (of_another_type, "gives index, not f64"),
        (not_for_staging, "cannot be compiled"),
    ],
)
def test_a_loop_form_that_will_not_do_leaves_a_remark(form, reason):
    call = primitive(type("Other", (Horner,), {"in_loops": gk.loop_form(form)}), np.polyval)

    def f(c, out):
        for i in range(1, len(out)):
            out[i] = np.sin(call(c, out[i - 1]))

    kernel = gk.jit(f, backend="c").kernel(floats(3), floats(50))
    assert any(reason in remark.message for remark in kernel.report.remarks)
    assert_same(f, kernel, floats(3), floats(50), rtol=1e-9)


def test_a_lane_form_of_the_wrong_rank_is_an_error():
    class Flat(Spread):
        @gk.lane_form
        def for_lanes(self, lanes, row, weight):
            return weight

    def f(a, w, out):
        ops.for_loop(0, 99, 1, [], lambda i: out.__setitem__(i, gk.emit(Flat(a[i], w[i]))))

    with pytest.raises(gk.PassError, match="array of 2 axes is needed"):
        gk.compile(gk.trace(f, gk.f64[99, 4], gk.f64[99], gk.f64[99, 4]))


def test_an_op_says_what_it_costs():
    program = gk.trace(horner, gk.f64[50], gk.f64)
    assert CostEstimate(program).total.operations == 100


def window_sums(x, width):
    return np.convolve(x, np.ones(width), "valid")


def window_sums_in_loops(x, width):
    out = np.zeros(len(x) - width + 1)
    for i in range(len(out)):
        for k in range(width):
            out[i] += x[i + k]
    return out


def window_sums_for_lanes(lanes, x, width):
    length = x.shape[-1] - width + 1
    return sum(x[..., k : k + length] for k in range(width))


@declare(window_sums, loop_form=window_sums_in_loops, lane_form=window_sums_for_lanes)
def window_sums_shape(x, /, width):
    return (shape(x)[0] - size(width) + 1,)


def best_windows(a, out):
    for i in range(len(a)):
        out[i] = window_sums(a[i], 3).max()


def chained_windows(a, out):
    for i in range(1, len(a)):
        out[i] = np.sin(window_sums(a[i] * out[i - 1], 3).sum())


def test_a_declared_function_is_one_call_with_a_shape():
    program = gk.stage(lambda x: window_sums(x, 3), gk.f64[10])
    assert count(program, ops.Call) == 1 and program.results[0].type == gk.f64[8]
    assert gk.parse(str(program)) == program


def test_a_declared_function_vectorizes_and_runs_in_c():
    args = floats(200, 6), floats(200)
    kernel = gk.jit(best_windows, backend="numpy").kernel(*args)
    assert not count(kernel.program, ops.For)
    assert_same(best_windows, kernel, *args, rtol=1e-9, atol=1e-12)
    args = floats(5, 6) / 8, floats(5)
    kernel = gk.jit(chained_windows, backend="c").kernel(*args)
    assert is_all_native(kernel)
    assert_same(chained_windows, kernel, *args, rtol=1e-9)


def test_a_wrong_shape_rule_is_an_error_and_not_a_wrong_read():
    def halved(x):
        return x[: len(x) // 2].copy()

    declare(halved)(lambda x, /: shape(x))

    def f(x):
        y = halved(x)
        total = 0.0
        for i in range(len(y)):
            total = total / 2 + y[i]
        return total

    with pytest.raises(gk.GraphkitError, match="halved"):
        gk.jit(f, backend="c")(floats(1000))


def test_a_declared_function_says_what_it_takes():
    def pairs(x):
        return np.add.outer(x, x).sum(0)

    declare(pairs, work=lambda size, x: gk.Work(size(x) * size(x)))(lambda x, /: shape(x))
    assert CostEstimate(gk.stage(lambda x: pairs(x), gk.f64[30])).total.operations == 900


def test_a_function_of_numpy_cannot_be_declared_again():
    with pytest.raises(ValueError, match="declared already"):
        declare(np.roll)(lambda a, /: shape(a))
