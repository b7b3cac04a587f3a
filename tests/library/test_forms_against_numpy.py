"""Each loop form and lane form of a library function gives NumPy's answer, or NumPy's error."""

import warnings

import numpy as np
import pytest
from library.calls import arguments, expressions, function_of
from oracle import assert_same, count

import graphkit as gk
from graphkit import ops
from graphkit.ops.library import declarations
from graphkit.transformers import Simplify, Vectorize
from graphkit.transformers.loops import LowerToLoops
from graphkit.transformers.loops.loop_forms import AsWritten

ALONE = "def function(ARGUMENTS):\n    return CALL\n"
FOR_EACH = """
def call(ARGUMENTS):
    return CALL

def function(*stacks):
    first = np.asarray(call(*[x[0] for x in stacks]))
    out = np.empty((len(stacks[0]), *first.shape), first.dtype)
    for n in range(len(out)):
        out[n] = call(*[x[n] for x in stacks])
    return out
"""
AS_LISTS = """
def as_lists(value):
    return value if np.ndim(value) == 0 else [as_lists(value[n]) for n in range(len(value))]

def with_lists(*arrays):
    return (lambda ARGUMENTS: CALL)(*[as_lists(x) for x in arrays])
"""
WITH_LISTS = AS_LISTS + ALONE.replace("CALL", "with_lists(ARGUMENTS)")
LISTS_FOR_EACH = AS_LISTS + FOR_EACH.replace("CALL", "with_lists(ARGUMENTS)")
CLOSE = {"rtol": 1e-6, "atol": 1e-9}


@pytest.fixture(autouse=True)
def no_warnings():
    with warnings.catch_warnings(action="ignore"):
        yield


def any_size(value):
    type = gk.type_of(value)
    return type.element[(None,) * value.ndim] if isinstance(type, gk.Array) else type


def lowered(function, types):
    """None if the call is certain to fail."""
    try:
        program = gk.stage(function, *types)
    except (gk.VerificationError, gk.UnsupportedError):
        return None
    return LowerToLoops(keep_order=False).run(Simplify().run(program))


@pytest.mark.parametrize("expression", expressions())
def test_a_loop_form(expression):
    function, names = function_of(expression, ALONE)
    cases = [[arguments(seed)[name] for name in names] for seed in range(3)]
    static, dynamic = (lowered(function, map(x, cases[0])) for x in (gk.type_of, any_size))
    for program in filter(None, [static, dynamic]):
        for case in cases:
            assert_same(function, lambda *args: gk.interpret(program, *args), *case, **CLOSE)
    try:
        function(*cases[0])
    except Exception:
        return
    calls = [x for x, op in static.walk() if isinstance(op, ops.Call | ops.Gather)]
    assert all(x.get(AsWritten) for x in calls) or expression in LEFT_TO_NUMPY


LEFT_TO_NUMPY = {"np.median(x[:0])", "np.sort(np.tile(x, 40))"}
LEFT_TO_NUMPY |= {"np.partition(x, 2)[2]", "np.argpartition(x, 1)[1]"}
LEFT_TO_NUMPY |= {"np.cov(A[:, :1])", "np.unique(x[:0])", "np.linalg.pinv(A)", "np.linalg.qr(V)[0]"}
LEFT_TO_NUMPY |= {"np.linalg.eigvalsh(P)", 'np.linalg.eigh(P, "U")[1]'}
LEFT_TO_NUMPY |= {"np.linalg.svd(A, False)[2]", "np.linalg.svd(Z, compute_uv=False)"}


@pytest.mark.parametrize("expression", expressions(with_lanes=True))
def test_a_lane_form(expression):
    function, names = function_of(expression, FOR_EACH)
    stacks = [np.stack([arguments(seed)[name] for seed in range(3)]) for name in names]
    vectorized = Vectorize(always=True).run(Simplify().run(gk.stage(function, *stacks)))
    assert count(vectorized, ops.For) == 0
    assert_same(function, gk.compile(vectorized), *stacks, **CLOSE)


@pytest.mark.parametrize("expression", expressions(with_lanes=True)[::-4])
def test_a_lane_form_at_any_size(expression):
    function, names = function_of(expression, FOR_EACH)
    stacks = [np.stack([arguments(seed)[name] for seed in range(3)]) for name in names]
    program = Simplify().run(gk.stage(function, *map(any_size, stacks)))
    assert_same(function, gk.compile(Vectorize(always=True).run(program)), *stacks, **CLOSE)


def test_one_of_several_results_at_any_size():
    function, _ = function_of("np.linalg.eigh(P)[1]", FOR_EACH)
    stack = np.stack([arguments(seed)["P"] for seed in range(3)])
    assert_same(function, gk.compile(gk.stage(function, any_size(stack))), stack, **CLOSE)


@pytest.mark.parametrize("expression", expressions())
def test_a_fresh_result_shares_no_memory(expression):
    function, names = function_of(expression, ALONE)
    given = [arguments(0)[name] for name in names]
    try:
        results, program = function(*given), gk.stage(function, *given)
    except Exception:
        return
    for sym, result in zip(program.results, results if isinstance(results, tuple) else [results]):
        for source, array in zip(program.inputs, given):
            assert program.aliases.may_alias(sym, source) or not np.shares_memory(result, array)


def takes_lists(expression):
    function, names = function_of(expression, WITH_LISTS)
    try:
        with warnings.catch_warnings(action="ignore"):
            function(*[arguments(0)[name] for name in names])
    except Exception:
        return False
    return "np." in expression


@pytest.mark.parametrize("expression", list(filter(takes_lists, expressions())))
def test_a_list_of_symbols_stands_for_an_array(expression):
    function, names = function_of(expression, WITH_LISTS)
    given = [arguments(0)[name] for name in names]
    assert_same(function, gk.jit(function, backend="numpy"), *given, **CLOSE)


@pytest.mark.parametrize("expression", list(filter(takes_lists, expressions(with_lanes=True))))
def test_a_lane_form_takes_lists(expression):
    function, names = function_of(expression, LISTS_FOR_EACH)
    stacks = [np.stack([arguments(seed)[name] for seed in range(3)]) for name in names]
    vectorized = Vectorize(always=True).run(Simplify().run(gk.stage(function, *stacks)))
    assert_same(function, gk.compile(vectorized), *stacks, **CLOSE)


def test_a_median_of_neighbours_is_vectorized():
    def despike(x, out):
        for i in range(1, len(x) - 1):
            out[i] = np.median([x[i - 1], x[i], x[i + 1]])

    args = np.random.default_rng(0).random(500), np.zeros(500)
    vectorized = Vectorize(always=True).run(Simplify().run(gk.stage(despike, *args)))
    assert count(vectorized, ops.For) == 0
    assert_same(despike, gk.compile(vectorized), *args)


@pytest.mark.parametrize(
    "expression",
    [
        "np.linalg.solve([S[0], S[1], S[2]], w)",
        "np.linalg.inv([[k, k + 1], [k + 2, k * 3]])",
        "np.linalg.cholesky(((1 + t, t), (t, 2)))",
        "np.linalg.inv(np.eye(3) + S * 0 > 0)",
        "np.linalg.multi_dot([V[i], A[: k + 1], A.T[: k + 3]])",
        "np.array_split([x, y], 3, axis=1)",
        "np.split([x, y], [3, 1], axis=-1)",
        "np.split([x, y], 2)",
    ],
)
def test_arguments_that_are_hard_to_sample(expression):
    function, names = function_of(expression, ALONE)
    given = [arguments(0)[name] for name in names]
    assert_same(function, gk.jit(function, backend="numpy"), *given, **CLOSE)


def test_every_form_is_tried():
    text = " ".join(expressions())
    names = {name for name, _ in declarations.FORMS if name not in declarations.ADDED}
    untried = {x for x in names if f"{x}(" not in text}
    assert untried <= {"concat", "linalg.cross", "math.sumprod"}
