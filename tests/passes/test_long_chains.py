"""Nothing recurses along a chain: these are several times as long as the recursion limit."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import graphkit as gk
from graphkit import ops
from graphkit.transformers import CopyElision, LoopInvariantCodeMotion, Simplify

toolkit = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks/toolkit.py"))
LENGTH = 3000
STEPS, NEEDED = toolkit.recipe(LENGTH)


def views(x):
    for k in range(LENGTH):
        x = x[::-1] if k % 2 else x.copy()
    return x


@pytest.fixture(scope="module", params=["scalars", "arrays"])
def program(request):
    if request.param == "scalars":
        return toolkit.Graphkit().build(STEPS)
    return gk.trace(views, gk.f64[None])


@pytest.mark.parametrize("name", toolkit.tasks())
def test_every_tool_works_on_a_long_chain(name, program):
    result = toolkit.tasks()[name](program)
    if isinstance(result, gk.Program):
        gk.verify(result)
        assert [sym.type for sym in result.results] == [sym.type for sym in program.results]


def test_the_benchmark_chain_is_reduced_to_what_is_needed():
    assert len(Simplify().run(toolkit.Graphkit().build(STEPS)).body) == NEEDED


def test_a_size_is_handed_up_a_long_chain_in_linear_time():
    def sizes(x):
        total = 0
        for _ in range(LENGTH):
            x = -x
            total = x.shape[0] ^ total
        for _ in range(LENGTH):
            x = abs(x)
        return total, x.shape[0]

    simplify = Simplify()
    after = simplify.run(gk.trace(sizes, gk.f64[None]))
    assert [op.array for _, op in after.walk() if isinstance(op, ops.Dim)] == [after["x"]]
    assert simplify.hits["folded"] < 4 * LENGTH


def test_a_long_chain_leaves_a_loop_and_loses_its_copies():
    def function(x, n):
        return ops.for_loop(0, n, 1, [0.0], lambda i, total: total + views(x)[i])

    passes = gk.Pipeline([LoopInvariantCodeMotion(), CopyElision()])
    after = passes.run(gk.trace(function, gk.f64[4], gk.index))
    (loop,) = (op for _, op in after.walk() if op.blocks)
    assert len(loop.body) == 2
    assert not any(isinstance(op, ops.Copy) for _, op in after.walk())
