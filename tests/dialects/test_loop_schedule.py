"""Loop schedules by hand: each step keeps the answer, or says in the user's terms why it cannot."""

import itertools
import random

import numpy as np
import pytest
from dialects.toy import times
from native.helpers import regions
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit import kit, ops
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.testing import assert_preserves
from graphkit.transformers import Lower, Unroll
from graphkit.transformers.loops import InterchangeLoops, LoopSchedule, TileLoops

S = LoopSchedule()


def product(a, b):
    out = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                out[i, j] += a[i, k] * b[k, j]
    return out


def total(a, b):
    s = np.float64(0)
    for i in range(len(a)):
        row = a[i]
        for j in range(a.shape[1] - 1, 0, -2):
            s += row[j] * b[0, 0]
    return s


def skewed(a, b):
    for i in range(1, len(a)):
        for j in range(a.shape[1] - 1):
            a[i, j] = a[i - 1, j + 1]


def wave(a, b):
    for i in range(1, len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i - 1, j] - a[i, j - 1]


def triangle(a, b):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] += 1


def search(a, b):
    found = -1
    for i in range(len(a)):
        b[0, 0] += 1
        if a[i, 0] > 3:
            found = i
            break
    return found


def two_sweeps(a, b):
    for i in range(len(a)):
        a[i, 0] *= 2
    for k in range(len(b)):
        b[k, 0] = 0
    for i in range(len(a)):
        a[i, 1] = a[i, 0] + 1


def looks_ahead(a, b):
    for i in range(len(a) - 1):
        a[i, 0] *= 2
    for j in range(len(a) - 1):
        a[j, 1] = a[j + 1, 0]


def imperfect(a, b):
    for i in range(len(a)):
        a[i, 0] = 0
        for j in range(a.shape[1]):
            a[i, 0] += b[0, 0]


def smoothed(a, b):
    level = np.float64(0)
    for i in range(len(a)):
        for j in range(a.shape[1]):
            level = level / 2 + a[i, j]
    return level


def by_rows(a, b):
    for row in a:
        for x in row:
            b[0, 0] += x
    for i in range(len(b)):
        b[i, 0] *= 2


ARGS = floats(7, 10), floats(10, 5, seed=1)
ANY = gk.f64[None, None]


def order(program):
    return " ".join(loop_name(sym) for sym, op in program.walk() if isinstance(op, ops.For))


@pytest.mark.parametrize("types", [ARGS, (ANY, ANY)], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("function", "schedule", "expected"),
    [
        (product, S.split("j", 2), "i j_outer j_inner k"),
        (product, S.split("k", 4, names=("block", "lane")).unroll("lane"), "i j block"),
        (product, S.reorder("k", "i"), "k j i"),
        (product, S.reorder("i", "k", "j").parallel("i"), "i k j"),
        (
            product,
            S.tile("i", "j", "k", sizes=(4, 2, 3)).parallel("j_outer"),
            "i_outer j_outer k_outer i_inner j_inner k_inner",
        ),
        (
            product,
            S.split("i", 3).split("j", 2).reorder("j_outer", "i_inner"),
            "i_outer j_outer i_inner j_inner k",
        ),
        (product, S.fuse("i", "j").split("i_j", 4).parallel("i_j_outer"), "i_j_outer i_j_inner k"),
        (by_rows, S.split("row", 2).unroll("i", 2), "row_outer row_inner i i i_rest"),
        (product, S.unroll("k", 3), "i j k k_rest"),
        (total, S.reorder("j", "i"), "j i"),
        (total, S.tile("i", "j", sizes=3), "i_outer j_outer i_inner j_inner"),
        (total, S.fuse("i", "j", name="all"), "all"),
        (total, S.parallel("i"), "i j"),
        (wave, S.tile("i", "j", sizes=4), "i_outer j_outer i_inner j_inner"),
        (skewed, S.parallel("j"), "i j"),
        (smoothed, S.fuse("i", "j").split("i_j", 8), "i_j_outer i_j_inner"),
        (search, S.split("i", 2), "i_outer i_inner"),
        (two_sweeps, S.fuse("i#0", "i#1"), "k i"),
    ],
)
def test_a_legal_schedule_keeps_the_answer(types, function, schedule, expected):
    after = assert_preserves(schedule, gk.stage(function, *types), *ARGS)
    assert order(after) == expected
    assert gk.parse(str(after)) == after
    if types is not ARGS:
        for a, b in (floats(0, 3), floats(3, 2)), (floats(2, 1), floats(1, 1)):
            assert_same(function, gk.compile(after), a, b)


@pytest.mark.parametrize(
    ("function", "schedule", "words"),
    [
        (
            product,
            S.split("ii", 2),
            "cannot split ii: the program has no loop called ii; did you mean i",
        ),
        (product, S.split("i", 2).unroll("i"), "no loop called i;"),
        (two_sweeps, S.split("i", 2), 'choose from "i#0" at .*, "i#1" at'),
        (two_sweeps, S.split("i#2", 2), "does not name one loop"),
        (two_sweeps, S.fuse("i#0", "k"), "their ranges differ"),
        (two_sweeps, S.reorder("k", "i#0"), "each inside"),
        (looks_ahead, S.fuse("i", "j"), r"a\[j \+ 1, 0\] depends on a\[i, 0\]"),
        (skewed, S.reorder("j", "i"), r"a\[i, j\] reads a\[i - 1, j \+ 1\], written one"),
        (skewed, S.tile("i", "j"), r"cannot tile i, j: a\[i, j\] reads a\[i - 1, j \+ 1\]"),
        (wave, S.parallel("j"), r"a\[i, j - 1\]"),
        (wave, S.fuse("i", "j").parallel("i_j"), "in an earlier iteration"),
        (triangle, S.tile("i", "j"), "the range of j depends on i"),
        (product, S.parallel("k"), r"\[i, j\]"),
        (product, S.parallel("i").split("i", 2), "take that step last"),
        (product, S.tile("i", "k"), "another loop is between"),
        (triangle, S.reorder("j", "i"), "the range of j depends on i"),
        (imperfect, S.reorder("j", "i"), r"`a\[i, 0\] = 0` stands between i and j"),
        (smoothed, S.reorder("j", "i"), "level depends on its value"),
        (total, LoopSchedule(exact=True).reorder("j", "i"), "s depends on its value"),
        (search, S.unroll("i", 2), "may stop early"),
        (search, S.parallel("i"), "may stop early"),
        (product, S.unroll("k"), "give a factor"),
    ],
)
def test_an_illegal_step_says_why(function, schedule, words):
    with pytest.raises(gk.PassError, match=words):
        schedule.run(gk.stage(function, ANY, ANY))


@pytest.mark.parametrize(
    "step",
    [
        lambda: S.split("i", 0),
        lambda: S.tile("i", sizes=(1, 2)),
        lambda: S.reorder(),
        lambda: S.unroll(3),
    ],
)
def test_wrong_arguments_are_refused_at_once(step):
    with pytest.raises((TypeError, ValueError)):
        step()


def test_a_loop_can_be_chosen_by_its_symbol_or_iterator_through_earlier_steps():
    program = gk.stage(product, *ARGS)
    outermost = next(sym for sym, op in program.body if op.blocks)
    schedule = S.split(program["k"], 2).reorder(program["j"], outermost)
    assert order(assert_preserves(schedule, program, *ARGS)) == "j i k_outer k_inner"


def test_a_users_loop_is_scheduled_by_name_once_it_is_lowered():
    def fill(a):
        with times(7) as row:
            a[row, 0] = 1.0

    program = gk.trace(fill, ARGS[0])
    with pytest.raises(gk.PassError, match="run Lower first"):
        S.unroll("row").run(program)
    assert not order(assert_preserves(gk.Pipeline([Lower(), S.unroll("row")]), program, ARGS[0]))


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_the_scheduler_leaves_a_hand_scheduled_nest_as_it_is(backend):
    args = floats(70, 40), floats(40, 50)
    schedule = S.tile("i", "j", sizes=(32, 8)).reorder("k", "j_inner").parallel("i_outer")
    jitted = gk.jit(product, passes=[schedule], backend=backend)
    program = jitted.kernel(*args).program
    assert "i_outer j_outer i_inner k j_inner" in order(program)
    parallel = {loop_name(sym) for sym, op in program.walk() if isinstance(op, kit.ParallelFor)}
    assert parallel & set(order(schedule.run(gk.stage(product, *args))).split()) == {"i_outer"}
    assert bool(regions(jitted.kernel(*args))) == (backend == "c")
    assert_same(product, jitted, *args)


def test_other_nests_are_still_vectorized_and_the_mark_is_in_the_text():
    program = gk.parse(
        str(S.split("k", 2).run(gk.stage(two_sweeps, floats(500, 2), floats(500, 2))))
    )
    kernel = gk.compile(program)
    assert order(kernel.program) == "k_outer k_inner"
    assert any("scheduled by hand" in remark.message for remark in kernel.report.remarks)


@pytest.mark.parametrize(
    "function", [product, total, skewed, wave, triangle, search, imperfect, smoothed]
)
def test_whatever_random_steps_are_accepted_keep_the_answer(function):
    rng, taken = random.Random(function.__name__), 0
    for types in itertools.islice(itertools.cycle([ARGS, (ANY, ANY)]), 12):
        program = gk.stage(function, *types)
        for _ in range(5):
            loops = [sym for sym, op in program.walk() if isinstance(op, ops.For)] or ["none"]
            a, b, size = rng.choice(loops), rng.choice(loops), rng.randint(1, 4)
            steps = S.split(a, size), S.tile(a, b, sizes=size), S.reorder(a, b), S.reorder(b, a)
            step = rng.choice([*steps, S.fuse(a, b), S.unroll(a, size), S.unroll(a), S.parallel(a)])
            try:
                step.run(program)
            except gk.PassError as error:
                assert str(error).startswith("cannot ")
            else:
                program, taken = assert_preserves(step, program, *ARGS), taken + 1
    assert taken >= 5 and count(program, gk.Op)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (InterchangeLoops("q"), "no loop called q"),
        (InterchangeLoops("i"), "i stays"),
        (TileLoops(), "no two loops"),
        (Unroll(2), "over the limit of 2"),
    ],
)
def test_a_released_pass_that_does_nothing_says_so(step, words):
    program = gk.stage(imperfect, *ARGS)
    assert step.run(program) == program
    assert words in step.remarks[0].message
