"""Lists, deques, heaps and sorted lists that change at run time."""

import bisect
import heapq
import math
from collections import Counter, deque, namedtuple

import numpy as np
import pytest
import scipy.special
from containers.cases import K, X, assert_as_in_python, collector
from oracle import count

import graphkit as gk
from graphkit.ops import containers

case, CASES = collector()
Pair = namedtuple("Pair", "key place")


@case(X, 0.0)
@case(X, 9.0)
def array_of_what_is_found(x, limit):
    places, pairs = [], []
    for i, v in enumerate(x):
        if v > limit:
            places.append(i)
            pairs.append((i, v))
    return np.array(places), np.array(pairs), x[places], np.array(places, np.float32)


@case(X, 0.0)
@case(X, 9.0)
def numpy_takes_an_empty_list_for_indices(x, limit):
    hits = [i % 5 for i in range(len(x)) if x[i] > limit]
    return np.bincount(hits, minlength=5), np.take(x, hits), np.delete(x, hits)


@case(X.reshape(10, 4), 0.0)
@case(X.reshape(10, 4), 9.0)
def functions_that_need_two_axes(x, limit):
    rows = [row for row in x if row[0] > limit]
    table = np.array(rows)
    return np.median(rows, axis=1), np.fliplr(table), np.concatenate([rows, rows, rows], 1)


@case(X.reshape(10, 4), 2)
@case(X.reshape(10, 4), 9)
def means_of_clusters_that_may_be_empty(x, count):
    clusters = [[] for _ in range(count)]
    for row in x:
        clusters[int(row[0] > 0)].append(row)
    return np.array([np.mean(rows, axis=0) for rows in clusters])


@case(X, 0.0)
def lists_side_by_side(x, limit):
    found = [v for v in x if v > limit]
    return np.c_[found, found], np.r_[0, found]


@case(X)
def heap_that_starts_with_a_new_array(x):
    heap, count = [(0.0, 0, np.zeros(2))], 0
    while len(heap) < 30:
        _, _, place = heapq.heappop(heap)
        for step in range(2):
            count += 1
            heapq.heappush(heap, (abs(x[count % len(x)]) + place.sum(), count, place + step))
    return heap[0]


@case(X)
def iterables_that_differ_between_paths(x):
    groups, total = [], 0.0
    for v in x:
        if v > 1:
            groups.append((v, 1.0))
        elif v > 0:
            groups.append(x[:3] * v)
        else:
            groups.append([v] * int(-v))
    for group in groups:
        for v in group:
            total = total / 2 + v
    return total, sum(n for n in np.array([(v, v) for v in x if v > 0]).shape)


@case(X, 0.0)
def a_known_list_zipped_with_what_the_data_gives(x, limit):
    found = [v for v in x if v > limit]
    pairs = [a * b + c for (a, b), c in zip(zip(found, found[2:]), [1, 2, 3])]
    return pairs, [v * c for v, c in zip(x[x > limit], [1, 2, 3])], np.float32(found)


@case(X)
def numbers_that_may_be_none(x):
    found = [None if v < 0 else 0 if v < 1 else float(v) for v in x[:12]]
    return np.array([v if v is not None else np.nan for v in found])


@case(X, -1)
@case(X, 0)
@case(X, 3)
@case(X, 99)
def array_from_an_iterator(x, count):
    signs = Counter(int(v > 0) for v in x)
    return np.fromiter((v * v for v in x if v > 0), np.float32, count), signs.total()


@case(X, 0.0)
def lists_for_other_libraries(x, limit):
    found = [v for v in x if v > limit]
    return scipy.special.logsumexp(found), np.real(found), math.dist(found, found[::-1])


@case(X, 0.0)
@case(X, 9.0)
def array_of_complex_numbers(x, limit):
    return np.array([complex(v, 1) for v in x if v > limit])


@case(X, 0.0)
@case(X, 9.0)
def ints_that_may_become_floats(x, limit):
    best = [0] * len(x)
    for i in range(1, len(x)):
        if x[i] > limit:
            best[i] = best[i - 1] + x[i]
    return np.array(best), sum(best), best


@case(K)
def every_method(keys):
    items = [3, 1]
    for k in keys:
        k = int(k)
        items.insert(k - 4, k)
        if k in items[2:] and items.count(k) > 2:
            items.remove(k)
        if k == 7:
            items.reverse()
            del items[items.index(7)]
        if k == 2:
            items.pop(len(items) // 2)
            items += [k, -k]
        items[k % len(items)] -= 1
    items[2:5] = items[-2:]
    del items[:3]
    return items, items[::-2], items[-3:1:-1], items * 2, [0, *items, 1], items == items.copy()


@case(K)
def shared_rows(keys):
    row = [0]
    table = [row] * 2 + [[1] for _ in keys[:3]]
    for k in keys:
        table[k % len(table)].append(int(k))
    other = table[0]
    other.pop()
    return table, row, table[0] is table[1], table[1] is table[2]


@case(X)
def history_of_arrays(x):
    state, kept, copies = x[:3].copy(), [], []
    for v in x:
        state = state * 0.5 + v
        kept.append(state)
        copies.append(state.copy())
        kept[len(kept) // 2] += 1
    return np.array(kept), np.stack(copies, axis=1), np.concatenate(copies), np.mean(copies, axis=0)


@case(X, K)
def ragged_views(x, keys):
    parts = [x[k : 2 * k] for k in keys if k > 3]
    for part in parts:
        part[0] = 0
    return np.concatenate(parts), len(parts)


@case(X, K)
@case(np.array([2.0, np.nan, 1.0, 3.0, np.nan, 0.0] * 4), K[:24])
def sorts(x, keys):
    values = [v for v in x]
    pairs = [Pair(k, i) for i, k in enumerate(keys)]
    pairs.sort(key=lambda p: p.key, reverse=True)
    return sorted(values), sorted(values, reverse=True), pairs, sorted(pairs)[0].place, max(pairs)


@case(X, K)
def heaps(x, keys):
    heap, out = [(0.5, 0)], []
    for v, k in zip(x, keys):
        heapq.heappush(heap, (v, k))
        if k > 6:
            out.append(heapq.heappop(heap))
        elif k == 0:
            out.append(heapq.heappushpop(heap, (-v, k)))
        elif k == 1:
            out.append(heapq.heapreplace(heap, (v, k)))
    again = out[::-1]
    heapq.heapify(again)
    return heap, again, heapq.nsmallest(3, out), heapq.nlargest(2, out, key=lambda p: p[1])


@case(X, K)
def bisection(x, keys):
    ordered, edges = [], [-2, 0, 2]
    counts = [0, 0, 0, 0]
    for v, k in zip(x, keys):
        bisect.insort(ordered, k)
        counts[bisect.bisect(edges, v)] += bisect.bisect_left(ordered, k)
    return ordered, counts


@case(K, 3)
def deques(keys, width):
    both, recent = deque(), deque(maxlen=width)
    for k in keys:
        both.appendleft(k) if k % 2 else both.append(k)
        recent.append(k) if k else recent.appendleft(k)
        if k == 4:
            both.rotate(both.popleft() - 5)
        both[-1] += sum(recent)
    return both, recent, list(reversed(both))


@case(K)
def loops_see_changes(keys):
    queue, seen = [0], []
    for item in queue:
        if len(queue) < len(keys):
            queue.append(item + int(keys[len(queue)]))
    else:
        seen.append(-1)
    for i, item in enumerate(queue):
        if item % 3 == 0:
            del queue[i]
    for item in reversed(queue):
        seen.append(item)
        del queue[-2:]
    return queue, seen


@case([3, 1, 2], [[1.0], [], [2.0, 3.0]])
@case([], [[], []])
def changes_arguments(order, rows):
    order.append(len(order))
    for i in order:
        rows[i % len(rows)].append(i / 2)
    order.sort()
    return rows[0]


@case(*[[1, 2]] * 2)
@case([1, 2], [1, 2])
def one_list_twice(a, b):
    for i in range(len(a)):
        a[i] += 1
        b.append(b[i])


@case([(0, 1.5), (2, 2.5), (1, 1)], [2, 3])
def arguments_with_tuples_and_shapes(edges, shape):
    total = np.zeros(3)
    for node, weight in edges:
        total[node] += weight
    rows, columns = shape
    return total * rows + columns


@case(100)
def ints_that_outgrow_64_bits(n):
    numbers = [0, 1]
    for _ in range(n):
        numbers.append(numbers[-1] + numbers[-2])
    return numbers


@case(K, 0)
@case(K, 1)
@case(K, 2)
@case(K, 3)
def errors(keys, which):
    items = [int(k) for k in keys if k > 6]
    for k in keys:
        if which == 0:
            items.pop()
        elif which == 1:
            items[k * k] = 0
        elif which == 2:
            items.remove(k)
        else:
            _, _ = items
    return items


@case(X.reshape(5, 8), np.random.default_rng(2))
def to_lists_and_back(matrix, rng):
    rows = matrix.tolist()
    for row in rows:
        rng.shuffle(row)
        row.append(max(row))
    first, *middle, last = rows[0]
    return np.array(rows), first + last, np.array(middle) * 2 + rows[1][:7]


@case(K)
def none_in_a_table(keys):
    memo = [None] * 9
    for i, k in enumerate(keys):
        if memo[k] is None:
            memo[k] = (i, i)
        else:
            memo[k] = (memo[k][0], i)
    return memo


@case(K)
def printed_in_a_loop(keys):
    items = []
    for k in keys:
        items.append(int(k))
        if len(items) == 30:
            raise ValueError(f"{items}")


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(("function", "args"), CASES)
def test_it_does_what_python_does(function, args, backend):
    assert_as_in_python(function, args, backend)


def test_a_list_of_any_length_takes_one_kernel():
    total = gk.jit(lambda items: sum(x * x for x in items))
    assert [total([2.0] * n) for n in range(1, 6)] == [4.0 * n for n in range(1, 6)]
    assert total.compilations == 1
    assert total([2.0, 3]) == 13.0 and total.compilations == 2


def test_the_caller_sees_what_came_before_an_error():
    def fill(items, x):
        for i in range(100):
            items.append(float(x[i]))

    items = [0.0]
    with pytest.raises(IndexError):
        gk.jit(fill, backend="c")(items, X)
    assert items == [0.0, *X]


def test_appending_under_a_condition_becomes_a_mask():
    def crossings(x):
        found = []
        for i in range(1, len(x)):
            if x[i - 1] < 0 <= x[i]:
                found.append((i, x[i] - x[i - 1]))
        return found

    x = np.random.default_rng(3).normal(size=200_000)
    kernel = gk.jit(crossings, backend="numpy")
    found = kernel(x)
    assert found == crossings(x) and [type(part) for part in found[0]] == [int, np.float64]
    assert count(kernel.kernel(x).program, containers.Append) == 0


def test_a_program_with_lists_is_text_too():
    program = gk.stage(heaps, X, K)
    assert gk.parse(str(program)) == program
    assert gk.interpret(program, X, K) == heaps(X, K)


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: np.block(rows),
        lambda rows: np.diff(rows, n=0),
        lambda rows: np.array_split(rows, 2, axis=1),
        lambda rows: np.split(rows, 1),
    ],
)
def test_a_list_is_not_taken_for_an_array_where_numpy_tells_them_apart(call):
    def f(x):
        return call([[row, row] for row in x if row[0] > 0])

    with pytest.raises(gk.UnsupportedError, match="cannot take a list that is built at run time"):
        gk.jit(f)(X.reshape(10, 4))


def test_a_star_before_a_list_of_unknown_length_gets_advice():
    def columns(x):
        return list(zip(*[(v, -v) for v in x if v > 0]))

    with pytest.raises(gk.UnsupportedError, match="take each column"):
        gk.jit(columns)(X)


def test_a_loop_that_changes_what_may_be_a_list_is_refused():
    def grow(x):
        groups = []
        for v in x:
            if v > 0:
                groups.append([v])
            else:
                groups.append((v, v))
        for group in groups:
            for v in group:
                if isinstance(group, list) and len(group) < 3:
                    group.append(v)
        return groups

    with pytest.raises(gk.UnsupportedError, match="loop over a copy"):
        gk.jit(grow)(X)
