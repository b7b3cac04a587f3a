"""Draws in native loops give NumPy's very stream, and leave its very state."""

import threading

import numpy as np
import pytest
from library.calls import function_of
from native.helpers import EVERYTHING
from native.test_calling_back import is_one_region
from oracle import count

import graphkit as gk
from graphkit.transformers.native.regions import CallBack

BOTH = """
random(); standard_normal(); standard_exponential(); normal(t, 2); normal(scale=t); uniform()
uniform(-t, 3); exponential(t); lognormal(t, t); laplace(1, t); gumbel(t); logistic(t, 2)
triangular(0, t, 9); poisson(t * 9); poisson(); normal(0, 0 * t); uniform(t, t); poisson(t * 0)
random(3).sum(); normal(t, 1, (2, 3))[1, 1]; normal(x, t)[2]; poisson(x * x).sum(); choice(7)
choice(x); choice(x, 2)[1]; standard_normal(i % 3).sum()
binomial(i, t / 9); binomial(i, 1 - t / 9); binomial(900, 0.4); binomial(9, i % 2); gamma(t)
gamma(t, 2); gamma(1); standard_gamma(t / 9); beta(t, 2); beta(t, t); chisquare(t)
"""
OF_GENERATOR = """
integers(9); integers(-i - 1, 2**40); integers(i, i, endpoint=True); integers(0, 5, 3)[2]
geometric(t / 9); standard_t(t); pareto(t); weibull(t); rayleigh(t); standard_cauchy()
"""
OF_RANDOM_STATE = """
rand(); randn(); rand(2, 2)[1, 0]; randn(3)[0]; random_sample(); randint(9); randint(-4, i + 1)
randint(0, 2**40, 2)[1]
"""
LOOP = """
def function(stream, x, out):
    for i in range(len(out)):
        t = 0.3 + i / 10
        out[i] = CALL
"""


def calls(text, owner):
    return [f"{owner}.{x.strip()}" for x in text.strip().replace("\n", ";").split(";")]


def state(stream):
    is_legacy = isinstance(stream, np.random.RandomState)
    return repr(stream.get_state(False) if is_legacy else stream.bit_generator.state)


STREAMS = {
    "PCG64": (lambda: np.random.default_rng(1), OF_GENERATOR),
    "Philox": (lambda: np.random.Generator(np.random.Philox(1)), OF_GENERATOR),
    "RandomState": (lambda: np.random.RandomState(1), OF_RANDOM_STATE),
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("backend", ["numpy", EVERYTHING], ids=["numpy", "c"])
def test_the_stream_and_the_final_state(name, backend):
    make, own = STREAMS[name]
    draws = calls(BOTH + own.lstrip(), "stream")
    function, _ = function_of(f"({', '.join(draws)})", LOOP)
    kernel, outcomes = gk.jit(function, backend=backend), []
    for form in function, kernel:
        stream, out = make(), np.zeros((31, len(draws)))
        stream.standard_normal()  # A RandomState now has a spare one.
        form(stream, np.arange(4.0), out)
        outcomes.append((out, state(stream)))
    np.testing.assert_allclose(outcomes[1][0], outcomes[0][0], rtol=1e-15, atol=1e-15)
    assert outcomes[0][1] == outcomes[1][1]
    if backend is EVERYTHING:
        compiled = kernel.kernel(make(), np.arange(4.0), out)
        assert is_one_region(compiled) and count(compiled.program, CallBack) <= 2


PICKS = """
permutation(i + 1)[i // 2]; permutation(x)[1]; permutation([t, 1.0, i])[0]; permutation(2040 + i)[7]
choice(4, p=(x + t) / (x + t).sum()); choice(x, 3, p=[0.5, 0, 0.25, 0.25])[2]; choice(2, p=[0, 1])
choice(2, p=np.array([0.1, 0.9], np.float32)); choice(i + 3, 3, replace=False)[1]
choice(x, 1 + i % 4, False)[-1]; choice(2030 + i * 999, 32, False)[31]
choice(50, i + 9, False)[8]
"""


@pytest.mark.parametrize("name", STREAMS)
def test_shuffles_and_choices(name):
    draws = [*calls(PICKS, "stream"), "stream.shuffle(x[i % 5 :]) or x[-1]"]
    function, _ = function_of(f"({', '.join(draws)})", LOOP)
    kernel, outcomes = gk.jit(function, backend=EVERYTHING), []
    for form in function, kernel:
        stream, x, out = STREAMS[name][0](), np.arange(4.0), np.zeros((31, len(draws)))
        form(stream, x, out)
        outcomes.append((x.tolist(), out.tolist(), state(stream)))
    assert outcomes[0] == outcomes[1]
    assert is_one_region(kernel.kernel(stream, x, out))


@pytest.mark.parametrize("call", ["permutation(x)[0]", "choice(9, 2, False)[0]"])
def test_a_short_pick_is_not_called_back(call):
    function, _ = function_of(f"stream.{call}", LOOP)
    kernel = gk.jit(function).kernel(np.random.default_rng(0), np.arange(4.0), np.zeros(999))
    assert is_one_region(kernel) and count(kernel.program, CallBack) <= call.count("False")


def walk(steps):
    np.random.seed(5)
    place = 0.0
    for i in range(steps):
        place += np.random.randn() + np.random.ranf()
        if i % 7 == 0:  # These are called back, and use the spare normal too.
            place += np.random.standard_t(3) + np.random.dirichlet([1, 2])[0]
    return place


def restarts(steps):
    total = 0.0
    for run in range(4):
        rng = np.random.default_rng(run)
        for _ in range(steps):
            total += rng.normal() * np.random.rand()
    return total


@pytest.mark.parametrize("function", [walk, restarts])
def test_the_global_stream(function):
    kernel, outcomes = gk.jit(function), []
    for form in function, kernel:
        np.random.seed(2)
        outcomes.append((form(101), state(np.random.mtrand._rand)))
    assert outcomes[0] == outcomes[1] and is_one_region(kernel.kernel(101))
    kernel.check(101)


@pytest.mark.parametrize(
    "call",
    [
        *("normal(0, -t)", "integers(i + 1, 1)", "poisson(t * np.nan)", "random(-i - 1)[0]"),
        *("choice(2, p=[t, t])", "choice(2, p=[-t, 1 + t])", "choice(2, p=[t * np.nan, 1])"),
        *("choice(3, p=[t, 1 - t])", "choice(i + 1, 2, False)[0]"),
    ],
)
def test_a_bad_parameter_raises_numpys_error(call):
    function, _ = function_of(f"stream.{call}", LOOP)
    with pytest.raises(ValueError):
        gk.jit(function, backend=EVERYTHING)(np.random.default_rng(0), np.ones(1), np.zeros(9))


def test_threads_that_share_a_generator_lose_no_draw():
    @gk.jit
    def fill(out, rng):
        for i in range(len(out)):
            out[i] = rng.random()

    rng, parts = np.random.default_rng(3), np.zeros((4, 200_000))
    fill.kernel(parts[0], rng)
    threads = [threading.Thread(target=fill, args=(part, rng)) for part in parts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.array_equal(np.sort(parts, None), np.sort(np.random.default_rng(3).random(800_000)))


def test_the_global_stream_is_saved_with_a_program():
    np.random.seed(3)
    np.random.normal()  # This leaves the second of a pair.
    program = gk.stage(lambda: (np.random.normal(), np.random.rand()))
    saved = gk.parse(str(program))
    assert gk.interpret(saved) == (np.random.normal(), np.random.rand())


def test_a_draw_that_never_runs_is_not_put_in_vector_registers():
    """Where `v` is empty so is the inner loop, which then has no dependence."""

    def draws(v, n, rng):
        for _ in range(n):
            for _ in range(1, len(v)):
                rng.integers(0, n)
            v[0] = 1
        return rng.random()

    program = gk.stage(draws, gk.f64[None], gk.index, np.random.default_rng())
    kernel = gk.compile(program, backend=EVERYTHING)
    found = [f(np.zeros(4), 5, np.random.default_rng(1)) for f in (draws, kernel)]
    assert found[0] == found[1]
