"""Observing a call, and comparing two of them."""

import dataclasses
import types

import numpy as np
import pytest

from graphkit.passes.check.compare import copy_arguments, difference, observe

X = np.arange(6.0)


def differ(f, g, *args, **options):
    return difference(observe(f, args), observe(g, args), **options)


def test_copies_keep_strides_overlap_identity_and_writeability():
    base = np.arange(24.0).reshape(4, 6)
    frozen = np.broadcast_to(base[0], (3, 6))
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    arrays = (base[::-1, ::2], base.T, frozen, base[2:2], X, X, np.array(2), unaligned)
    copies = copy_arguments(arrays)
    for old, new in zip(arrays, copies):
        assert np.array_equal(old, new) and not np.shares_memory(old, new)
        assert new.strides == old.strides
        assert (new.flags.writeable, new.flags.aligned) == (old.flags.writeable, old.flags.aligned)
    copies[1][0, 0] = 99.0
    assert copies[0][-1, 0] == copies[2][1, 0] == 99.0
    assert copies[4] is copies[5]


def test_the_callers_arguments_are_left_alone():
    rng = np.random.default_rng(0)
    outcome = observe(lambda x, rng: rng.shuffle(x), (X,), {"rng": rng})
    assert X.tolist() == sorted(X) != outcome.arguments["argument 0"].tolist()
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("expected", "actual", "words"),
    [
        (lambda x: x + 1, lambda x: x + (x != 2), "result at [2] is 2.0, not 3.0 (1 of 6"),
        (lambda x: x + 1, lambda x: np.float32(x + 1), "has type f32[6], not f64[6]"),
        (lambda x: x[:2] * 1, lambda x: x[:3] * 1, "has type f64[3], not f64[2]"),
        (lambda x: x.copy(), lambda x: x, "result and argument 0 share memory"),
        (lambda x: x[:], lambda x: x.copy(), "should share memory"),
        (lambda x: (-x, -x), lambda x: (-x,) * 2, "result[0] and result[1] share memory"),
        (lambda x: x.fill(1), lambda x: None, "argument 0 at [0] is 0.0, not 1.0"),
        (lambda x: (1, 2), lambda x: [1, 2], "the form [_, _], not (_, _)"),
        (lambda x: x[9], lambda x: 0.0, "it returned, but should have raised IndexError"),
        (lambda x: x[9], lambda x: 1 / 0, "raised ZeroDivisionError"),
        (lambda x: x[0], lambda x: 0.0, "has type pyfloat, not f64"),
        (lambda x: np.nan, lambda x: 0.0, "is 0.0, not nan"),
        (lambda x: np.inf, lambda x: 1e308, "not inf"),
        (lambda x: 2**70, lambda x: 0, "is 0, not 1180591620717411303424"),
        (lambda x: 2**62, lambda x: 2**62 + 1, "is 4611686018427387905"),
        (lambda x: 1j, lambda x: -1j, "not 1j"),
        (lambda x: x * 1e-30, lambda x: x * 1e-3, "result at [1]"),
        (lambda x: print(1), lambda x: print(2), "it printed '2\\n'"),
    ],
)
def test_each_kind_of_difference_is_put_in_words(expected, actual, words):
    assert words in differ(expected, actual, X)
    assert differ(expected, expected, X) is None


@pytest.mark.parametrize(
    ("expected", "actual", "strict"),
    [
        (lambda x: x + 1, lambda x: x + 1 + 1e-13, {"rtol": 0}),
        (lambda x: 0.0, lambda x: -0.0, {"signed_zeros": True}),
        (lambda x: 0, lambda x: np.float32(0), {"promotion": False}),
        (lambda x: np.array(1.0), lambda x: np.float64(1), {"promotion": False}),
    ],
)
def test_what_is_free_by_default_can_be_compared(expected, actual, strict):
    assert differ(expected, actual, X) is None
    assert differ(expected, actual, X, **strict)


def test_a_long_integer_may_overflow():
    assert differ(lambda: 2**70, lambda: np.int64(2**70)) is None
    assert differ(lambda: 2**7, lambda: np.int64(2**70))


def test_the_state_of_a_generator_counts():
    assert differ(lambda r: r.random() * 0, lambda r: 0.0, np.random.default_rng(0))


def test_arrays_in_objects_are_copied_and_compared():
    @dataclasses.dataclass(slots=True)
    class State:
        whole: np.ndarray
        links: object = None

    base = X.copy()
    state = State(base, types.SimpleNamespace(part=base[2:], library=np))
    state.links.owner = state
    assert differ(lambda s: s.whole[2:].fill(0), lambda s: s.links.part.fill(0), state) is None
    assert "argument 0.whole at [1]" in differ(lambda s: s.whole.fill(0), lambda s: None, state)
    assert base.tolist() == X.tolist()
