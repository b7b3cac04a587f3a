"""Whole programs, as people write them."""

import heapq

import numpy as np
import pytest
from containers import everyday
from containers.cases import K, X, assert_as_in_python, collector

import graphkit as gk

case, CASES = collector()


@case(K[:36].reshape(6, 6))
def cheapest_path(grid):
    n, m = grid.shape
    goal, frontier, cost, came = (n - 1, m - 1), [(0, (0, 0))], {(0, 0): 0}, {}
    while (here := heapq.heappop(frontier)[1]) != goal:
        for step in (0, 1), (1, 0), (0, -1):
            there = here[0] + step[0], here[1] + step[1]
            if 0 <= there[0] < n and 0 <= there[1] < m:
                total = cost[here] + int(grid[there])
                if there not in cost or total < cost[there]:
                    cost[there], came[there] = total, here
                    heapq.heappush(frontier, (total, there))
    path = [goal]
    while path[-1] in came:
        path.append(came[path[-1]])
    return path[::-1]


@case(X.tolist())
def merge_sort(items):
    if len(items) <= 1:
        return items
    a, b = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged, i, j = [], 0, 0
    while i < len(a) and j < len(b):
        if a[i] <= b[j]:
            merged.append(a[i])
            i += 1
        else:
            merged.append(b[j])
            j += 1
    return merged + a[i:] + b[j:]


@case(X.reshape(20, 2), 3)
def k_means(points, k):
    centres = [points[i].copy() for i in range(k)]
    for _ in range(3):
        groups = [[] for _ in range(k)]
        for point in points:
            gaps = [np.sum((point - centre) ** 2) for centre in centres]
            groups[gaps.index(min(gaps))].append(point)
        centres = [np.mean(group, axis=0) if group else old for group, old in zip(groups, centres)]
    return np.array(centres)


@case(X[:3], 50)
@case(X[:3], 0)
def joined_vectors(start, steps):
    rows, pieces = [start], []
    for step in range(steps):
        rows.append(np.sin(rows[-1][::-1]))
        pieces.append(rows[-1][: step % 4])
    return np.stack(rows), np.concatenate(pieces)


@case("aabcccab" * 9)
def run_lengths(text):
    runs, previous, length = [], None, 0
    for letter in text:
        if letter != previous and previous is not None:
            runs.append((previous, length))
            length = 0
        previous, length = letter, length + 1
    return [*runs, (previous, length)]


@case(K)
def some_rows_are_shared(keys):
    rows = [[0]]
    for key in keys:
        rows.append(rows[-1] if key % 3 == 0 else [int(key)])
    return rows, [row[:] for row in rows]


@case([np.ones(2), np.ones(3)], K)
def an_array_is_picked_by_data(arrays, keys):
    total = 0.0
    for key in keys:
        arrays[key % 2] += 1
        total += arrays[key % 2].sum()
    return total


@case(X.reshape(8, 5), 0.0)
@case(X.reshape(8, 5), 9.0)
def sum_of_arrays(rows, least):
    chosen = [row * 2 for row in rows if row[0] > least]
    return sum(chosen)


@case(K, 0)
@case(K, 1)
def reads_what_is_always_empty(keys, which):
    items, table = [], {}
    for key in [x for x in keys if x]:
        _ = items[key] if which else table[key]
    return 1


@case(2000)
def sieve(n):
    is_prime = [True] * n
    for p in range(2, n):
        if is_prime[p]:
            is_prime[p * p :: p] = [False] * len(range(p * p, n, p))
    return is_prime


@case(K, np.array([-3, 2, 1, -1]))
@case(K, np.array([0]))
def slices_with_steps(keys, steps):
    items = [int(key) for key in keys if key]
    for step in steps:
        items[-40:9:step] = items[-40:9:step][::-1]
        del items[7 :: step * 5]
    return items


@case(40_000)
def a_long_result(n):
    pairs = [(i, i / 2) for i in range(n)]
    return pairs[::2], pairs


@case(K)
def the_list_changes_between_turns(keys):
    first, target = [3, 1], [0]
    for key in keys:
        target.append(1)
        target = first
    for key in keys:
        first.append(1 / 2 if key else 1)
    return first, target


@case(K)
def a_test_comes_before_a_store(keys):
    seen, total = {}, 0
    for key in keys:
        was_there = key in seen
        seen[key] = 5
        total += seen[key] if was_there else 1
        total += (1, -1, 7)[key % 3]
    return total


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(("function", "args"), CASES)
def test_it_does_what_python_does(function, args, backend):
    assert_as_in_python(function, args, backend)


@pytest.mark.parametrize("name", everyday.CASES)
def test_everyday_programs_compile_as_they_are(name):
    function, make_args = everyday.CASES[name]
    gk.jit(function).check(*make_args(200))


def test_an_array_in_a_list_may_be_read_only():
    arrays = [np.ones(2), np.broadcast_to(1.0, 3)]
    total = gk.jit(lambda a, k: sum(a[i % 2].sum() for i in k), backend="c")
    assert total(arrays, K) == total.__wrapped__(arrays, K)
    with pytest.raises(ValueError, match="read-only"):
        gk.jit(an_array_is_picked_by_data, backend="c")(arrays, K)


def test_a_recursion_runs_in_c_as_a_whole():
    source = gk.jit(merge_sort).kernel(X.tolist()).source
    assert source.count(", in C:") == 1 and source.count("def ") == 1
