"""Access patterns, integer ranges and recurrences."""

import numpy as np
import pytest
from rich.console import Console

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import (
    AccessPatternAnalyzer,
    DependenceAnalyzer,
    RangeAnalyzer,
    RecurrenceAnalyzer,
)
from graphkit.transformers import Simplify


def printed(result):
    console = Console(width=120, record=True)
    console.print(result)
    return console.export_text()


def flattened(x, out, n, a, b):
    for i in range(1, n):
        for j in range(n):
            out[i * n + j] = x[(a * i) + (b * j) - 1] + x[i * j] + out[n + i]


def test_coefficients_may_be_symbols():
    program = gk.stage(flattened, gk.f64[None], gk.f64[None], 3, 1, 2)
    patterns = AccessPatternAnalyzer().run(program)
    scaled, product, _, store = (access.indices[0] for access in patterns)
    assert store.coefficient(program["i"]) == patterns.affine(program["n"])
    assert store.coefficient(program["j"]) == 1
    assert str(scaled) == "a * i + b * j - 1"
    assert [patterns.is_affine(at) for at in (scaled, product, store)] == [True, False, True]
    assert "not affine" in printed(patterns)


def test_names_are_not_read_as_markup():
    program = gk.stage(flattened, gk.f64[None], gk.f64[None], 3, 1, 2)
    assert "out[n + i]" in printed(DependenceAnalyzer().run(program))


def test_views_in_a_loop_are_seen_through():
    def corner(a):
        for i in range(4):
            a.T[i][1:][2] = 0.0

    (access,) = AccessPatternAnalyzer().run(gk.stage(corner, gk.f64[5, 4]))
    assert str(access) == "a[3, i]"
    assert access.exact


def test_ranges():
    def mix(x, n):
        for i in range(2, 10):
            square = i * i - 5
            ring = n % 7
            either = square if x[i] else -ring
            wrapped = x[i] + np.int8(100)
            x[0] = either + wrapped

    program = gk.stage(mix, gk.i8[10], 3)
    ranges = RangeAnalyzer().run(program)
    found = [tuple(ranges[program[name]]) for name in ("i", "square", "ring", "wrapped", "n")]
    assert found == [(2, 9), (-1, 76), (0, 6), (-128, 127), (-np.inf, np.inf)]
    assert "[-6, 76]" in printed(ranges)


def everything(x, out):
    total = level = before = last = best = decayed = x[0]
    place = 0
    for i in range(len(x)):
        if x[i] > 0:
            total -= x[i]
            last = x[i]
        if x[i] < best:
            best, place = x[i], i
        level += x[i]
        out[i] = level - before
        before = x[i]
        decayed = 0.5 * decayed + x[i]
    return total, last, best, place, decayed


@pytest.mark.parametrize(
    ("name", "kind", "ufunc"),
    [
        ("total", "reduction", np.add),
        ("level", "scan", np.add),
        ("before", "previous", None),
        ("last", "last", None),
        ("best", "reduction", np.minimum),
        ("place", "winner", None),
        ("decayed", "general", None),
    ],
)
def test_recurrences(name, kind, ufunc):
    program = Simplify().run(gk.stage(everything, gk.f64[8], gk.f64[8]))
    recurrences = RecurrenceAnalyzer().run(program)
    (loop,) = (sym for sym, op in program.walk() if isinstance(op, ops.For))
    (found,) = (x for x in recurrences[loop] if x.source.name.startswith(name))
    assert (found.kind, found.ufunc) == (kind, ufunc)
    assert kind in printed(recurrences)


def test_ranges_go_through_branches_and_carried_values():
    def ring(n, flag):
        at = 0
        for _ in range(n):
            at = (at + 3) % 8
        return at, (at + 10 if flag else -1)

    program = gk.stage(ring, gk.index, gk.pybool)
    ranges = RangeAnalyzer().run(program)
    assert [tuple(ranges[sym]) for sym in program.results] == [(0, 7), (-1, 17)]


def test_a_subclass_can_add_ranges_as_it_visits():
    class Digits(RangeAnalyzer):
        def visit(self, sym, op):
            super().visit(sym, op)
            if isinstance(op, gk.ops.Load):
                self.ranges[sym] = gk.analyzers.Interval(0, 9)

    program = gk.stage(lambda a: a[0] * 10 + a[1], gk.i64[2])
    assert tuple(Digits().run(program)[program.results[0]]) == (0, 99)
