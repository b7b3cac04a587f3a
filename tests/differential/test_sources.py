"""A short seeded run of the differential test, and checks that it can catch a mistake."""

import dataclasses
import functools
import random

import numpy as np
import pytest
from differential import saboteurs
from differential.freedoms import Judgement
from differential.fuzz import run_seeds, summary
from differential.harness import Call, Trial
from differential.inputs import Profile
from differential.reproducers import reproducer
from differential.workers import Worker

from graphkit.passes.check.compare import observe


@pytest.mark.parametrize(
    ("backend", "seeds", "wanted"),
    [("numpy", range(150), ["vectorized", "fused"]), ("c", range(150, 175), ["outlined"])],
    ids=["numpy", "c"],
)
def test_random_functions_give_what_python_gives(backend, seeds, wanted):
    draw = functools.partial(Trial.draw, backend=backend, budgets=("memory",))
    tally, failures = run_seeds(draw, seeds)
    texts = [reproducer(draw(seed), failures[seed], 3) for seed in list(failures)[:3]]
    assert not failures, "\n\n".join([f"seeds {list(failures)}", *texts])
    assert all(tally[name] > len(seeds) / 3 for name in wanted), summary(tally)


SOURCE = """\
def f(a, b, d):
    for i in range(2):
        d[i] += 1
    return np.maximum(a, b), 2**1
"""


def sabotaged(rewrite, budgets=()):
    profile = dataclasses.replace(Profile.draw(random.Random(1)), rough=True, overlap=None)
    calls = (Call((5, 5), 0, layouts=False),)
    settings = saboteurs.Sabotaged(rewrite)
    return Trial(SOURCE, profile, "general", calls, settings, dynamic=False, budgets=budgets)


@pytest.mark.parametrize(
    ("rewrite", "kind"),
    [
        (saboteurs.minimum, "numpy: wrong result"),
        (saboteurs.in_single_precision, "numpy: wrong result"),
        (saboteurs.crash, "the process died: Abort"),
        (saboteurs.hang, "it does not end"),
        (saboteurs.fill_memory, "numpy: raised MemoryError"),
        (saboteurs.write_back, "it writes more than Python"),
    ],
)
def test_a_wrong_pass_is_found_and_the_worker_goes_on(rewrite, kind):
    with Worker() as worker:
        _, failure = sabotaged(rewrite).run_in(worker)
        assert failure.kind.startswith(kind)
        assert sabotaged(np.fmax).run_in(worker)[1] is None


def test_memory_is_measured_against_what_the_plain_function_needs():
    with Worker() as worker:
        _, failure = sabotaged(saboteurs.waste_memory, ["memory"]).run_in(worker)
        assert failure.kind == "too much memory"
        tally, failure = sabotaged(np.fmax, ["memory"]).run_in(worker)
        assert tally["measured at a large size"] and failure is None


@pytest.mark.parametrize(
    ("rewrite", "words"), [(saboteurs.minimum, "RewriteMaximum changed"), (saboteurs.crash, "died")]
)
def test_a_failure_is_reduced(rewrite, words):
    trial = sabotaged(rewrite)
    with Worker() as worker:
        _, failure = trial.run_in(worker)
    text = reproducer(trial, failure)
    assert text.startswith("def f(a, b):\n    return np.maximum(a, b)\n")
    assert words in text


def judge(body, args, wrong):
    """The judgement of a kernel that does what `wrong` does."""
    source = f"def f(a, k):\n    {body}\n"
    trial = dataclasses.replace(sabotaged(None), source=source)
    expected = observe(trial.function, args)
    return Judgement(source, args, expected, observe(wrong, args), lambda: trial.stage(args))


def overflow(a, k):
    raise OverflowError


@pytest.mark.parametrize(
    ("body", "allowed", "forbidden"),
    [
        ("return 2**53 + int(k[0])", lambda a, k: np.int64(2**53 + 1), lambda a, k: 2.0**53),
        ("return 2**53 + int(k[0])", lambda a, k: 2**53 + 1, overflow),
        ("return int(k[0]) * 2**62 * 4 % 7", overflow, lambda a, k: 0),
        ("return a.astype(int)", lambda a, k: np.array([5, 2]), lambda a, k: np.array([5, 3])),
        ("return a[1] ** 0.3", lambda a, k: np.nextafter(a[1] ** 0.3, 9), lambda a, k: 1.3),
        (
            "return a[1] / 3, a[1] ** 2",
            lambda a, k: (2.5 / 3, 6.25),
            lambda a, k: (0.8333333333333, 6.25),
        ),
    ],
)
def test_a_freedom_excuses_only_what_it_explains(body, allowed, forbidden):
    args = np.array([np.nan, 2.5]), np.array([1])
    assert judge(body, args, allowed).problem is None
    assert judge(body, args, forbidden).problem
