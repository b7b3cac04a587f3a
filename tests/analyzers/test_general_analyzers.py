import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from rich.console import Console

import graphkit as gk
from graphkit import analyzers, ops
from graphkit.analyzers import (
    Aliasing,
    CostEstimate,
    Liveness,
    Ordering,
    Uses,
    backward_slice,
    between,
    critical_path,
    data_path,
    forward_slice,
    to_networkx,
)
from graphkit.testing import assert_preserves, programs

V = gk.f64[4]


def relay(a, b, n):
    out = np.zeros(4)
    tail = out[1:]
    early = out.sum()
    scale = b[0]
    for i in range(n):
        item = a[i] * scale
        tail[i] = item
    late = out.sum()
    apart = b.max()
    return early, late, apart


@pytest.fixture(scope="module")
def p():
    return gk.stage(relay, V, V, gk.index)


def first(program, kind):
    return next(sym for sym, op in program.walk() if isinstance(op, kind))


def names(symbols):
    return [sym.name for sym in symbols]


def test_uses_and_places(p):
    uses, loop = Uses(p), first(p, ops.For)
    assert names(uses[p["out"]]) == ["tail", "early", "late"]
    assert uses.is_used(p["late"]) and not uses[p["late"]]
    assert not uses.is_used(loop)
    assert uses.enclosing(p["item"]) == uses.enclosing(p["i"]) == [loop]
    assert uses.block(p["item"]) is loop.op.body


def test_aliasing(p):
    aliasing = Aliasing(p)
    assert names(aliasing.aliases(p["out"])) == ["tail"]
    assert aliasing.writers(p["out"]) == [first(p, ops.Store)]
    assert names(aliasing.readers(p["tail"])) == ["early", "late"]
    assert aliasing.escapes(p["a"]) and not aliasing.escapes(p["tail"])


def test_liveness_spans_loops_and_aliases(p):
    live, loop = Liveness(p), first(p, ops.For)
    assert live.last_user(p["scale"]) is live.last_user(p["tail"]) is loop
    assert live.memory_until(p["tail"]) == p["late"].time
    assert live.until(p["early"]) == live.memory_until(p["a"]) == math.inf
    assert names(live.live_after(loop)) == ["b", "out", "early"]
    inside = ["a", "b", "out", "tail", "early", "scale", "i", "item"]
    assert names(live.live_after(p["item"])) == inside


def test_a_value_of_the_other_branch_is_not_live():
    program = gk.trace(lambda c, a, b: ops.cond(c, lambda: -a, lambda: abs(b)), gk.pybool, V, V)
    negated = first(program, ops.Neg)
    assert Liveness(program).live_after(negated) == [negated]


def test_paths_go_through_blocks_and_memory_in_order(p):
    store = first(p, ops.Store).name
    assert names(data_path(p, p["b"], p["late"])) == ["b", "scale", "item", store, "late"]
    assert names(data_path(p, p["scale"], p["out"])) == ["scale", "item", store, "out"]
    assert data_path(p, p["b"], p["early"]) is None
    assert data_path(p, p["a"], p["a"]) == [p["a"]]
    assert names(between(p, p["scale"], p["late"])) == ["scale", "item", store, "late"]
    assert between(p, p["a"], p["apart"]) == []


def test_control_is_a_path_only_on_request():
    program = gk.trace(lambda c: ops.cond(c, lambda: 1, lambda: 2), gk.pybool)
    assert data_path(program, program["c"], program.results[0]) is None
    assert data_path(program, program["c"], program.results[0], control=True)


def test_a_symbol_of_another_program_is_refused(p):
    with pytest.raises(gk.PassError, match="not a symbol of this program"):
        data_path(p, gk.trace(lambda a: a, V)["a"], p["late"])


def test_slices(p):
    back = backward_slice(p, p["late"])
    assert {p["a"], p["n"], p["tail"], first(p, ops.For)} <= set(back)
    assert {p["early"], p["apart"]}.isdisjoint(back)
    assert [sym in forward_slice(p, p["a"]) for sym in p.results] == [False, True, False]


def test_the_ordering_has_memory_edges(p):
    order, loop = Ordering(p), first(p, ops.For)
    assert order[loop][p["early"]] == "memory"
    assert order[p["late"]] == {p["out"]: "value", loop: "memory"}
    assert order[p["apart"]] == {}
    assert order[loop][p["scale"]] == "value"
    assert Ordering(p, loop.op.body)[first(p, ops.Store)] == {p["item"]: "value"}


class LatestFirst(gk.Transformer):
    def transform_statements(self, symbols):
        block = self.analysis(Uses).block(symbols[0]) if symbols else None
        order = Ordering(self.program, block) if block else {}
        graph = nx.DiGraph({sym: list(before) for sym, before in order.items()}).reverse()
        super().transform_statements(nx.lexicographical_topological_sort(graph, lambda x: -x.time))


@settings(max_examples=60, deadline=None)
@given(programs())
def test_any_order_that_respects_the_ordering_computes_the_same(case):
    assert_preserves(LatestFirst(), case.program, *case.args)


def test_the_critical_path_weighs_latencies():
    program = gk.trace(lambda x, y: -abs(-x) + np.exp(y), V, V)
    assert critical_path(program).length == 4
    slow = critical_path(program, latency=lambda sym: 9 if isinstance(sym.op, ops.Exp) else 1)
    assert ([type(sym.op) for sym in slow], slow.length) == ([ops.Exp, ops.Add], 10)
    assert critical_path(gk.trace(lambda x: x, V)) == []


def test_the_networkx_graph_has_values_memory_and_nesting(p):
    graph, store = to_networkx(p), first(p, ops.Store)
    assert set(graph) == set(p.body.defined())
    assert graph.edges[store, p["late"]]["kinds"] == {"memory"}
    assert graph.edges[p["item"], store]["kinds"] == {"value"}
    assert not nx.has_path(graph, store, p["early"])
    assert graph.nodes[store]["parent"] is first(p, ops.For)
    assert (graph.nodes[store]["depth"], graph.nodes[p["out"]]["depth"]) == (1, 0)
    assert to_networkx(p, control=True).edges[p["n"], store]["kinds"] == {"control"}


def test_costs_count_elements_and_iterations():
    def function(a, b, v):
        product = a @ b
        shifted = product.T + 1.0
        for i in range(5):
            v[i] = v[i] * 2.0
        return shifted

    program = gk.stage(function, gk.f32[2, 3], gk.f32[3, 4], gk.f64[8])
    cost = CostEstimate(program)
    assert cost[program["product"]] == (48, 4 * (6 + 12 + 8))
    assert cost[program["shifted"]] == (8, 64)
    assert cost[first(program, ops.For)] == (5, 80)
    assert (cost.total, cost.guessed) == ((61, 248), False)
    dynamic = CostEstimate(gk.trace(np.exp, gk.f64[None]), dynamic=10)
    assert (dynamic.total, dynamic.guessed) == ((10, 160), True)


class Everything(gk.FlagPropagation):
    def is_source(self, sym):
        return True


class Names(gk.Dataflow):
    bottom = ""
    join = staticmethod(max)

    def transfer(self, sym, op, facts):
        return sym.name


@pytest.mark.parametrize(
    "analyze",
    [
        *(getattr(analyzers, name) for name in ("Uses", "Aliasing", "Liveness", "Ordering")),
        *(CostEstimate, critical_path, Everything().run, Names().run),
        lambda program: backward_slice(program, *program.results),
    ],
)
def test_results_print_names_as_text(analyze):
    program = gk.parse('program f(%x: f64[4]) {\n %"[/bold]" = Neg(%x)\n return %"[/bold]"\n}')
    console = Console(record=True, width=120)
    console.print(analyze(program))
    assert "%[/bold]" in console.export_text()
