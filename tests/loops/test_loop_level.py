"""The loop-level ops, the usage analyzer and the loop passes, judged by the interpreter."""

import math

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.analyzers.array_usage import ArrayUsageAnalyzer
from graphkit.ops import loop_level
from graphkit.testing import assert_preserves
from graphkit.transformers import Simplify, loops
from graphkit.transformers.loops import FuseLoops, LowerToLoops, Virtualize, format_loops, pin

VECTOR, MATRIX = np.linspace(1.0, 2.0, 6), np.arange(36.0).reshape(6, 6)


def run(step, function, *args, before=()):
    program = gk.Pipeline([Simplify(), *before]).run(gk.stage(function, *args))
    return assert_preserves(step, program, *args)


def count(program, kind):
    return sum(isinstance(op, kind) for _, op in program.walk())


def said(step):
    return " ".join(remark.message for remark in step.remarks)


def test_lowering_leaves_only_scalar_work():
    def mixed(a, v):
        a[1:] += a[:-1].T[::-1].T * v
        return np.where(a > 3, a, 0).mean(axis=0) @ a, a.argmax(), np.cumsum(a, axis=1)

    lowered = Simplify().run(run(LowerToLoops(keep_order=False), mixed, MATRIX, VECTOR))
    on_arrays = {type(op) for _, op in lowered.walk() if any(x.type.mutable for x in op.inputs)}
    assert on_arrays <= {loop_level.Get, loop_level.Set, ops.Empty}


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_slices_of_dynamic_size(step):
    bounds = [None, 0, 2, -1, -4, 9]

    def slices(a, k):
        return [a[x:y:step] * 1.0 for x in (*bounds, k) for y in (*bounds, k)]

    program = gk.trace(slices, gk.f64[None], gk.index)
    lowered = LowerToLoops().run(program)
    for size, k in (0, 1), (1, -1), (3, -7), (6, 3):
        for a, b in zip(gk.interpret(lowered, VECTOR[:size], k), slices(VECTOR[:size], k)):
            np.testing.assert_array_equal(a, b)


def test_the_ops_for_pass_authors():
    def build(out):
        gk.emit(loop_level.ZeroOut(out))
        total = gk.emit(loop_level.Local(0.0))

        def body(i, j):
            gk.emit(loop_level.Comment("row plus column"))
            out[i, j] += gk.emit(loop_level.IndexValue(i + j, out.dtype))
            total[()] += out[i, j]

        loop_level.loop_over_dims(out, body)
        return total[()]

    out, program = np.ones((2, 3)), gk.trace(build, gk.f64[2, None])
    assert gk.interpret(program, out) == 9 and out.tolist() == [[0, 1, 2], [1, 2, 3]]
    assert "# row plus column" in format_loops(program)


def test_array_usage():
    def uses(x, y, out, unused):
        twos, sums, shifted = np.full(6, 2.0), np.empty(6), np.zeros(6)
        for i in range(6):
            sums[i] = 0.0
        for i in range(6):
            for j in range(4):
                sums[i] += x[i] * twos[j]
        for i in range(6):
            shifted[i] = shifted[i - 1] + sums[i]
            out[i] = 1.0
            y[i] += out[i]
        return shifted

    program = gk.stage(uses, *(VECTOR.copy() for _ in range(4)))
    found = ArrayUsageAnalyzer().run(program)
    usage = {array.name: value for array, value in found.items()}
    assert [x.name for x in found.inputs] == ["x", "y"]
    assert [x.name for x in found.outputs] == ["y", "out", "shifted"]
    assert {name for name in usage if usage[name].read_only} == {"x", "unused", "twos"}
    assert {name for name in usage if usage[name].zero_initialized} == {"sums", "shifted"}
    assert {name for name in usage if usage[name].recurrent} == {"y", "shifted"}
    assert [usage[name].visits for name in ("x", "twos", "sums", "unused")] == [4, 6, 1, 0]
    assert (usage["twos"].constant, usage["sums"].constant) == (2.0, None)

    def outer(a):
        return np.sum(a[:, None] * a)

    assert (
        max(x.visits for x in ArrayUsageAnalyzer().run(gk.trace(outer, gk.f64[None])).values())
        == math.inf
    )


def test_virtualize_inlines_chains_and_reductions():
    def norms(a, v):
        return np.sqrt(((a - v) * a.T).sum(axis=1)) + 1.0

    program = run(Virtualize(), norms, MATRIX + 2, VECTOR, before=[LowerToLoops()])
    assert count(program, ops.Empty) == 1 and count(program, ops.For) == 2


def test_virtualize_makes_a_local_accumulator_and_keeps_unwritten_cells():
    def column_sums(a, out):
        sums = np.full(6, 0.5)
        for k in range(6):
            for i in range(1, 5):
                sums[i] += a[k, i]
        for i in range(6):
            out[i] = sums[-1 - i]

    program = run(Virtualize(), column_sums, MATRIX, VECTOR)
    assert count(program, ops.Creation) == 0 and count(program, loop_level.Local) == 1


def squares(x, kind):
    tmp, out = np.zeros(6), np.empty(6)
    if kind == "it is pinned":
        pin(tmp)
    for i in range(6):
        if kind == "loop that writes it is pinned":
            pin(i)
        tmp[i] = x[i] * x[i] + (tmp[i - 1] if kind == "recurrent" else 0.0)
    for i in range(6):
        out[i] = tmp[i] + (tmp[5 - i] if kind == "read 2 times" else 0.0)
        if kind == "x, which it is computed from, is written":
            x[5 - i] = 0.0
    return (out, tmp) if kind == "tmp stays in memory: it escapes" else out


REFUSALS = ["it is pinned", "loop that writes it is pinned", "recurrent", "read 2 times"]
REFUSALS += ["x, which it is computed from, is written", "tmp stays in memory: it escapes"]


@pytest.mark.parametrize("kind", ["nothing is wrong", *REFUSALS])
def test_virtualize_says_why_it_refuses(kind):
    step = Virtualize()
    program = run(step, lambda x: squares(x, kind), VECTOR)
    assert count(program, ops.Zeros) == (kind in said(step)) == (kind in REFUSALS)


def test_virtualize_sees_a_write_behind_an_inlined_array():
    def chain(x, out):
        second, first = np.empty(6), np.empty(6)
        for i in range(6):
            first[i] = x[i] + 1.0
        for i in range(6):
            second[i] = first[i] * 2.0
        x[0] = 9.0
        for i in range(6):
            out[i] = second[i]

    assert count(run(Virtualize(), chain, VECTOR, VECTOR.copy()), ops.Empty) == 1


def test_virtualize_settings():
    assert not count(run(Virtualize(2), lambda x: squares(x, "read 2 times"), VECTOR), ops.Zeros)

    def constant(a):
        return a * np.full(6, 3.0)

    for inlines, arrays in (True, 1), (False, 2):
        step = Virtualize(inline_scalar_constants=inlines)
        assert count(run(step, constant, MATRIX, before=[LowerToLoops()]), ops.Empty) == arrays


def test_a_long_chain_does_not_recurse():
    def chain(x):
        for _ in range(300):
            x = x + 1.0
        return x

    lowered = LowerToLoops().run(gk.trace(chain, VECTOR))
    assert count(assert_preserves(Virtualize(), lowered, VECTOR), ops.Empty) < 20


@pytest.mark.parametrize(("shift", "remaining"), [(0, 1), (-1, 1), (1, 2)])
def test_fusion_follows_the_dependences(shift, remaining):
    def two(a, b):
        total = 0.0
        for i in range(1, 5):
            a[i] *= 2.0
            total += a[i]
        for j in range(1, 5):
            b[j] = a[j + shift]
        return total

    step = FuseLoops()
    assert count(run(step, two, VECTOR, VECTOR.copy()), ops.For) == remaining
    assert ("a[j + 1] depends on a[i]" in said(step)) == (remaining == 2)


def test_fused_rows_need_only_a_row_of_storage():
    def softmax(a):
        e = np.exp(a)
        return e / e.sum(axis=1, keepdims=True)

    before = [LowerToLoops(keep_order=False), Simplify(), FuseLoops(), Simplify()]
    program = run(loops.ContractArrays(), softmax, MATRIX, before=before)
    assert [x.numeric.shape for x, op in program.walk() if isinstance(op, ops.Empty)].count(
        (6, 6)
    ) == 1


@pytest.mark.parametrize("make", [loops.InterchangeLoops, lambda: loops.TileLoops(2)])
@pytest.mark.parametrize(("shift", "allowed"), [(-1, True), (1, False)])
def test_reordering_follows_the_dependences(make, shift, allowed):
    def columns(a):
        for j in range(1, 6):
            for i in range(1, 5):
                a[i, j] += a[i + shift, j - 1]

    step = make()
    run(step, columns, MATRIX)
    assert step.hits["reordered"] == allowed and ("keep their order" in said(step)) != allowed


@pytest.mark.parametrize("rows", [0, 3, 4, 10])
def test_interleaved_rows(rows):
    def filtered(a, last, n):
        for i in range(1, n):
            level = a[i, 0]
            for t in range(a.shape[1]):
                level = 0.5 * level + a[i, t]
                a[i, t] = level
            last[i] = level

    program = gk.stage(filtered, gk.f64[None, None], gk.f64[None], gk.index)
    step, args = loops.InterleaveRows(), (np.arange(50.0).reshape(10, 5), np.zeros(10), rows)
    assert_preserves(step, loops.MarkParallel().run(Simplify().run(program)), *args, rtol=0)
    assert step.hits["interleaved"] == 1


def test_pseudo_code_hides_casts_and_keeps_to_the_margin():
    def scale(a, n):
        for i in range(6):
            a[i] = np.float64(n[i]) * a[i] + (a[i] - 1.5) * (a[i] + 2.5)

    program = gk.stage(scale, VECTOR, np.arange(6))
    assert "a[i] := (n[i] * a[i]) + ((a[i] - 1.5) * (a[i] + 2.5))" in format_loops(program)
    assert max(map(len, format_loops(program, margin=30).splitlines())) <= 30
