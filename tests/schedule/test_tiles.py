"""Tiles are a strategy: the scheduler takes them where they gain, and tests dynamic sizes."""

import tracemalloc

import numpy as np
import pytest
from oracle import assert_same, count, floats
from schedule.test_scheduler import Offload, Offloaded, said

import graphkit as gk
from graphkit import ops
from graphkit.backends import NumPyBackend
from graphkit.backends.numpy import tiles
from graphkit.transformers import Fuse, Simplify
from graphkit.transformers.schedule import Schedule


def cheap(a, b):
    return a * b + a


def dear(a, b):
    return np.exp(a) * np.sin(b)


def gathered(a, b):
    return a[(b * 7).astype(np.int64) % len(a)] * b + 1


def centred(a, b):
    d = np.sqrt(a * a + b * b)
    return (d - d.mean()) * b + a


def beside_a_product(a, b):
    square = a[:250_000].reshape(500, 500)
    return square @ square, a * b + a


def compiled(function, size, element=gk.f64):
    return gk.compile(gk.stage(function, element[size], element[size]), backend="numpy")


@pytest.fixture
def tiled_runs(monkeypatch):
    runs, finish = [], tiles._Run.finish
    monkeypatch.setattr(tiles._Run, "finish", lambda run: runs.append(1) or finish(run))
    return runs


@pytest.mark.parametrize(
    ("function", "element", "small", "large"),
    [
        (cheap, gk.f64, 200_000, 1_000_000),
        (dear, gk.f64, 50_000, 200_000),
        (cheap, gk.i8, 1_000_000, 8_000_000),
        (beside_a_product, gk.f64, 1_000_000, 4_000_000),
    ],
)
def test_a_group_is_tiled_from_the_size_at_which_it_gains(function, element, small, large):
    left, taken = compiled(function, small, element), compiled(function, large, element)
    assert (count(left.program, ops.Fused), count(taken.program, ops.Fused)) == (0, 1)
    assert count(taken.program, ops.Versioned) == 0
    assert any(text.endswith("too small to tile") for text in said(left))


@pytest.mark.parametrize("function", [cheap, dear, gathered, centred])
def test_dynamic_sizes_are_tested_by_a_versioned_op(function, tiled_runs):
    kernel = compiled(function, None)
    groups = count(kernel.program, ops.Fused)
    assert count(kernel.program, ops.Versioned) == groups > 0
    assert "check on entry" not in str(kernel.explain())
    for size, runs in (1, 0), (1000, 0), (1_000_000, groups):
        tiled_runs.clear()
        assert_same(function, kernel, floats(size), floats(size), rtol=1e-9, atol=1e-9)
        assert len(tiled_runs) == runs


def test_short_rows_are_tiled_sooner_than_long_ones(tiled_runs):
    def spread(a):
        return a.max(axis=1) - a.min(axis=1)

    kernel = gk.compile(gk.stage(spread, gk.f64[None, None]), backend="numpy")
    for shape, runs in ((100, 2000), 0), ((50_000, 4), 1):
        assert_same(spread, kernel, floats(*shape))
        assert len(tiled_runs) == runs


def test_a_test_of_size_keeps_no_earlier_array_alive():
    def later(a, b):
        first = np.repeat(a, b.astype(np.int64))
        second = np.sort(first)
        return second * second + 1

    program = compiled(later, None).program
    (fused,) = (op for _, op in program.walk() if isinstance(op, ops.Fused))
    assert {op.array for _, op in program.walk() if isinstance(op, ops.Dim)} == set(fused.values)


def test_a_versioned_group_writes_over_a_temporary_that_dies_in_it():
    kernel, a = compiled(centred, None), floats(4_000_000)
    kernel(a, a)
    tracemalloc.start()
    kernel(a, a)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(kernel.memory.overwrites) == 1 and peak < 1.5 * a.nbytes


def test_a_temporary_that_a_loop_needs_again_is_not_written_over():
    def repeated(a, b):
        d, total = np.sqrt(a * a + b * b), a.copy()
        for step in range(3):
            if total[step] < 1e9:
                total = d * total[0] + step
        return total

    kernel = compiled(repeated, None)
    assert count(kernel.program, ops.Fused) == 2
    assert_same(repeated, kernel, floats(1_000_000), floats(1_000_000))


def test_with_a_least_size_every_group_of_that_size_is_tiled(tiled_runs):
    program = gk.stage(lambda a, b: a * b + a, gk.f64[None, 3], gk.f64[None, 1])
    kernel = gk.compile(program, backend=NumPyBackend(tile_size=8))
    assert count(kernel.program, ops.Fused) == count(kernel.program, ops.Versioned) == 1
    for rows, runs in (2, 0), (3, 1):
        assert_same(cheap, kernel, floats(rows, 3), floats(rows, 1))
        assert len(tiled_runs) == runs


class OffloadRuns(Offload):
    def joins(self, sym):
        return True


@pytest.mark.parametrize(("share", "winner"), [(0.1, Offloaded), (0.7, ops.Fused)])
def test_tiles_and_another_strategy_compete_for_a_run(share, winner):
    program = Simplify().run(gk.stage(cheap, gk.f64[10**7], gk.f64[10**7]))
    scheduled = Schedule([*Fuse(min_size=None).strategies, OffloadRuns(share)]).run(program)
    assert [type(op) for _, op in scheduled.body if op.blocks] == [winner]


def test_a_strategy_picks_out_its_own_runs():
    class Pairs(OffloadRuns):
        def runs(self, statements, outer):
            return [statements[at : at + 2] for at in range(0, len(statements), 2)]

    def four(a, b):
        return (a * b + a) * b - a

    scheduled = Schedule([Pairs(0)]).run(Simplify().run(gk.stage(four, gk.f64[9], gk.f64[9])))
    assert [len(op.body) for _, op in scheduled.body if op.blocks] == [2, 2]
    assert_same(four, lambda a, b: gk.interpret(scheduled, a, b), floats(9), floats(9))


@pytest.mark.parametrize("element", [gk.f64, gk.f32, gk.i8, gk.bool_, gk.c128])
@pytest.mark.parametrize("sizes", [(5000, 5000), (5000, 1), (1, 5000), (5000, 4999), (9, 9)])
def test_an_untiled_selection_of_any_length_is_numpys(element, sizes):
    def chosen(mask, a):
        return np.where(mask, a, a[::-1]), np.where(mask, 1, a), np.where(mask, a, np.nan)

    kernel = gk.compile(gk.stage(chosen, gk.bool_[None], element[None]), backend="numpy")
    mask, a = floats(sizes[0]) > 0.5, (floats(sizes[1]) * 3).round().astype(element.dtype)
    assert "runtime.select" in kernel.source
    assert_same(chosen, kernel, mask, a)
