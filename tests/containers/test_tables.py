"""Dicts, sets and strings at run time."""

from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest
from containers.cases import K, X, assert_as_in_python, collector

import graphkit as gk

case, CASES = collector()
MANY = np.random.default_rng(4).integers(-300, 300, 3000)
TEXT = "the café sells 12 teas, and The Other one sells 7 \U0001f375"


@case(MANY)
def keeps_the_order_of_insertion(keys):
    table = {}
    for i, k in enumerate(keys):
        if k in table and i % 3:
            del table[k]
        else:
            table[k] = table.get(k, 0) + i
        if i % 500 == 499:
            table.popitem()
            table.pop(next(iter(table)), None)
    return table, list(table), [k + v for k, v in table.items()], max(table, key=table.get)


@case(K, X)
def keyed_by_tuples(keys, x):
    groups = {}
    for i in range(1, len(keys)):
        groups.setdefault((keys[i - 1] // 3, int(keys[i]) % 2), []).append(x[i])
    for key in groups:
        groups[key].sort()
    return groups, {key: len(v) for key, v in groups.items() if len(v) > 3}, (0, 1) in groups


@case(K)
def equal_keys_of_other_types(keys):
    table = {0: 0.5, True: 1.5}
    for k in keys.astype(np.int32):
        table[k] = table.get(int(k), 0) + 1
    return table, [isinstance(k, int) for k in table]


@case(X)
def keyed_by_floats(x):
    table = {}
    for v in x:
        table[round(float(v), 0)] = table.get(round(float(v), 0), 0) + 1
    return table


@case(X)
def fixed_keys(x):
    stats = {"low": np.inf, "count": 0, "last": x[:2]}
    for i, v in enumerate(x):
        if v < stats["low"]:
            stats["low"] = v
            stats["count"] += 1
            stats["last"] = x[i:]
    return stats


@case({"steps": 0, "w": X[:3]}, {3: 1, 4: 2}, {1, 2})
def changes_arguments(state, table, members):
    for k in K:
        state["steps"] += 1
        state["w"] = state["w"] * 0.9
        table[int(k)] = table.get(k, 0) + 1
        members.add(int(k) * 8)


@case(K)
def the_kin_of_dict(keys):
    lists, made, counts, cache = (
        defaultdict(list),
        defaultdict(lambda: 10),
        Counter(),
        OrderedDict(),
    )
    for i, k in enumerate(keys):
        lists[k % 3].append(i)
        made[k] -= made[k + 1] % 3
        counts[k] += 1
        cache[k] = i
        cache.move_to_end(k)
        if len(cache) > 3:
            cache.popitem(last=False)
    return lists, dict(made), counts.most_common(3), counts[99], Counter(keys), cache


@case(MANY)
def sets_in_pythons_order(keys):
    seen = set()
    for k in keys:
        seen.add(int(k) * 64)
    return seen, [k for k in seen], sorted(seen)[:5], {k % 7 for k in keys}


@case(MANY)
def sets_that_shrink(keys):
    odd, work, order = set(), {1, 2, 3}, []
    for k in keys:
        odd.remove(k) if k in odd else odd.add(k)
        work.discard(k)
    work |= odd - {5}
    while len(work) > 250:
        order.append(work.pop())
    return odd, order, work & odd, work <= odd


@case(MANY)
def only_membership(keys):
    open_ = set()
    most = 0
    for k in keys:
        open_.discard(k) if k in open_ else open_.add(k)
        most = max(most, len(open_))
    return most, sorted(open_)


@case(K, 0)
@case(K, 1)
@case(K, 2)
def errors(keys, which):
    table, members = {int(k): 0 for k in keys[:4]}, {int(k) for k in keys}
    for k in table:
        if which == 0:
            table[k + 100] = 1
        elif which == 1:
            table[k] = table[k + 100]
        else:
            members.remove(-1)
    return table, members


@case(TEXT)
@case("")
def characters(text):
    counts, out, depth = {}, [], 0
    for i, c in enumerate(text):
        if c.isalpha() and c not in "aeiou":
            counts[c.lower()] = counts.get(c.lower(), 0) + 1
            out.append(chr(ord(c) + 1) if c < "x" else c.upper())
        elif c.isdigit():
            depth += int(c) * i
        elif c.isspace() or c == ",":
            depth -= text[i - 1] == "s"
    return counts, "".join(out), depth, len(text), text[::-1], bool(text)


@case(TEXT, "sells")
def substrings(text, part):
    grams = Counter(text[i : i + 2] for i in range(len(text) - 1))
    places = [i for i in range(len(text)) if text[i : i + len(part)] == part]
    words = sorted(text.split(), key=len)
    return grams, places, words, text.count(part), text.find(part, 12), part in text[:9]


@case(bytes(range(250, 256)) + b"\0abc")
def checksums(data):
    total = 0
    for byte in data:
        total = (total * 31 + byte) % 65521
    return total, data[1], data[-3:] == b"abc", 0 in data, data[:2]


@case(X)
def a_string_that_the_data_chooses(x):
    state, changes = "low", 0
    for v in x:
        if state == "low" and v > 1:
            state, changes = "high", changes + 1
        elif v < -1:
            state = "low"
    return state, changes


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(("function", "args"), CASES)
def test_it_does_what_python_does(function, args, backend):
    assert_as_in_python(function, args, backend)


@pytest.mark.parametrize("kind", [str, str.encode])
def test_all_strings_share_a_kernel(kind):
    @gk.jit
    def runs(text):
        return sum(text[i] != text[i - 1] for i in range(1, len(text)))

    assert [runs(kind(x)) for x in ("aab", "abab", "", "zzzz", "xy" * 50)] == [1, 3, 0, 0, 99]
    assert runs.compilations == 1


def test_a_string_that_is_an_option_stays_known():
    @gk.jit
    def apply(x, steps):
        for step in steps:
            x = x.sum(axis=0) if step == "s" else x * 2
        return x

    assert apply(np.ones((2, 3)), "dss") == 12
