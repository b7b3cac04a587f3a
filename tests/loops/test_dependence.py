"""The dependence analysis against an enumeration of small iteration spaces."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphkit as gk
from graphkit import ops
from graphkit.analyzers.loops.dependence import DependenceAnalyzer

SIZE = 23
small = st.integers(-2, 2)
# A start, its coefficient of the outer iterator, a stop and a step.
bounds = st.tuples(
    st.integers(0, 4), st.integers(0, 1), st.integers(-1, 5), st.sampled_from([1, 1, 2, -1, -2])
)
# Coefficients of i, j, n * i and n, and an offset.
index = st.tuples(small, small, st.integers(0, 1), st.integers(0, 1), st.integers(-2, 6))
access = st.tuples(st.booleans(), index, index)


def position(index, i, j, n):
    return index[0] * i + index[1] * j + index[2] * n * i + index[3] * n + index[4]


def inner_range(inner, i, n, to_n):
    return inner[0] + inner[1] * i, n if to_n else inner[2], inner[3]


def nest(outer, inner, to_n, accesses):
    def function(a, n):
        def row(i):
            def cell(j):
                for writes, *indices in accesses:
                    at = [position(index, i, j, n) for index in indices]
                    ops.store(a, at, 1.0) if writes else ops.load(a, at)

            ops.for_loop(*inner_range(inner, i, n, to_n), [], cell)

        ops.for_loop(outer[0], outer[2], outer[3], [], row)

    return gk.trace(function, gk.f64[SIZE, SIZE], gk.index)


def covers(dependence, steps, before, after):
    for way, distance, step, x, y in zip(
        dependence.directions, dependence.distances, steps, before, after
    ):
        actual = "=" if x == y else "<" if (y - x) * step > 0 else ">"
        if way not in ("*", actual) or (distance is not None and distance * step != y - x):
            return False
    return True


@settings(max_examples=250, deadline=None, derandomize=True)
@given(bounds, bounds, st.booleans(), st.lists(access, min_size=1, max_size=3))
def test_every_real_dependence_is_reported(outer, inner, to_n, accesses):
    program = nest(outer, inner, to_n, accesses)
    statements = [sym for sym, op in program.walk() if isinstance(op, ops.Load | ops.Store)]
    found = list(DependenceAnalyzer().run(program))
    for n in -1, 0, 2, 4:
        touched = {}
        for i in range(outer[0], outer[2], outer[3]):
            for j in range(*inner_range(inner, i, n, to_n)):
                for sym, (writes, *indices) in zip(statements, accesses):
                    at = [position(index, i, j, n) for index in indices]
                    if all(-SIZE <= x < SIZE for x in at):
                        element = tuple(x % SIZE for x in at)
                        touched.setdefault(element, []).append((sym, writes, (i, j)))
        for events in touched.values():
            for (first, w1, before), (second, w2, after) in itertools.combinations(events, 2):
                assert not (w1 or w2) or any(
                    d.source.sym is first
                    and d.sink.sym is second
                    and covers(d, (outer[3], inner[3]), before, after)
                    for d in found
                )


def summary(body, inner=lambda i, n: (1, n, 1), rank=2):
    def function(a, n):
        ops.for_loop(
            1, n, 1, [], lambda i: ops.for_loop(*inner(i, n), [], lambda j: body(a, i, j, n))
        )

    program = gk.trace(function, gk.f64[(None,) * rank], gk.index)
    return {
        (d.kind, d.directions, d.distances)
        for d in DependenceAnalyzer().run(program)
        if d.carrier is not None
    }


def copy(target, source):
    def body(a, *at):
        a[target(*at)] = a[source(*at)]

    return body


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (lambda i, j, n: (i, j), set()),
        (lambda i, j, n: (i, j - 1), {("flow", "=<", (0, 1))}),
        (lambda i, j, n: (i - 1, j + 2), {("flow", "<>", (1, -2))}),
        (lambda i, j, n: (i + 1, j), {("anti", "<=", (1, 0))}),
        (lambda i, j, n: (0, j), set()),
    ],
)
def test_distances(source, expected):
    assert summary(copy(lambda i, j, n: (i, j), source)) == expected


def test_the_two_triangles_of_a_matrix_are_apart():
    mirror = copy(lambda i, j, n: (i, j), lambda i, j, n: (j, i))
    assert not summary(mirror, lambda i, n: (i + 1, n, 1))
    assert summary(mirror)


def test_flattened_indices():
    shift = copy(lambda i, j, n: (i * n + j,), lambda i, j, n: (i * n + j - 1,))
    assert summary(shift, rank=1) == {("flow", "=<", (0, 1))}


def test_even_and_odd_columns_are_apart():
    assert not summary(
        copy(lambda i, j, n: (i, j), lambda i, j, n: (i, j - 1)), lambda i, n: (1, n, 2)
    )
