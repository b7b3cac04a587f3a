import pickle
import warnings

import numpy as np
import pytest
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit import ops
from graphkit.driver import jitted


def norm(x, scale=1.0):
    return np.sqrt((x * x).sum()) * scale


def test_many_sizes_and_values_compile_at_most_three_times():
    kernel = gk.jit(norm)
    for n in range(1000):
        x = np.ones((n % 37, 1 + n // 3))
        assert kernel(x, float(n)) == pytest.approx(norm(x, float(n)))
    assert kernel.compilations <= 3


def test_a_size_that_never_changes_stays_static():
    kernel = gk.jit(norm)
    kernel(np.ones((5, 3)))
    assert kernel.kernel(np.ones((6, 3))).program.inputs[0].type == gk.f64[None, 3]


def test_a_value_that_staging_needs_is_guarded():
    def function(x, axis):
        x += 1.0
        return x.sum(axis=axis)

    kernel = gk.jit(function)
    for axis in 0, 1, 0, -1, 1, 5:
        assert_same(function, kernel, floats(3, 4), axis)
    assert kernel.compilations == 4


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(jitted, "MAX_KERNELS", 3)
    kernel = gk.jit(lambda x, items: x + len(items))
    for length in 1, 2, 3, 4, 4, 1:
        assert kernel(0, (0,) * length) == length
    assert kernel.compilations == 5


def test_check_compares_with_the_plain_function_on_copies():
    class Wrong(gk.Transformer):
        def transform(self, sym, op):
            return op.a - op.b if isinstance(op, ops.Add) else None

    def bump(x):
        x += 1.0

    x = np.zeros(3)
    gk.jit(bump).check(x)
    with pytest.raises(gk.MiscompileError, match="bump differs"):
        gk.jit(bump, passes=[Wrong()]).check(x)
    assert not x.any()


def test_one_switch_turns_jit_off():
    kernel = gk.jit(lambda x: sorted({*eval("x").tolist()}))
    with gk.set_jit(False):
        assert kernel(np.array([2, 1, 2])) == [1, 2]
    with pytest.raises(gk.UnsupportedError):
        kernel(np.array([2, 1, 2]))


def test_a_pass_can_go_anywhere_in_the_standard_pipeline():
    seen = []

    class Spy(gk.Traversal):
        def postprocess(self, program):
            seen.append(count(program, ops.Pow))

    pipeline = (
        gk.standard_pipeline().insert(Spy(), before="ExpandPowers").insert(Spy(), before="Fuse")
    )
    assert gk.jit(lambda x: x**3, pipeline=pipeline)(np.full(2, 2.0)).tolist() == [8, 8]
    assert seen == [1, 0]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "gpu"}, ValueError, "backend must be"),
        ({"threads": 0}, ValueError, "threads must be"),
        ({"passes": [gk.Transformer]}, TypeError, r"write Transformer\(\)"),
    ],
)
def test_wrong_options_are_refused_at_once(options, error, message):
    with pytest.raises(error, match=message):
        gk.jit(norm, **options)


def test_a_jit_function_can_be_traced_or_be_a_method():
    class Model:
        def __init__(self, gain):
            self.gain = gain

        @gk.jit
        def apply(self, x):
            return x * self.gain

    assert [Model(gain).apply(2.0) for gain in (1.0, 3.0, 5.0)] == [2.0, 6.0, 10.0]
    program = gk.trace(lambda x: gk.jit(norm)(x, 2.0) + 1.0, gk.f64[4])
    assert gk.interpret(program, np.ones(4)) == 5.0


def test_a_compiled_program_pickles():
    kernel = pickle.loads(pickle.dumps(gk.compile(gk.stage(norm, gk.f64[None]), exact=True)))
    assert kernel(np.ones(9)) == 3.0


def test_no_warning_is_added():
    def function(x):
        out = np.zeros_like(x)
        for i in range(len(x)):
            if x[i] > 0:
                out[i] = np.log(x[i])
        return out

    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        np.testing.assert_allclose(gk.jit(function)(floats(300_000)), function(floats(300_000)))


def _unaligned(x):
    memory = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    memory[...] = x
    return memory


def mixed_work(x, out):
    for i in range(1, len(out)):
        out[i] = 0.5 * out[i - 1] + x[i, 0]
    x *= 2.0
    return np.where(x > 0, x, 1.0) + x.sum(axis=0), x.copy(), np.zeros_like(x)


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("kind", ["mapped", "swapped", "unaligned"])
def test_unusual_arrays_give_numpys_answer(kind, backend, tmp_path):
    def make(name, *shape):
        x = floats(*shape)
        if kind == "mapped":
            np.save(tmp_path / name, x)
            return np.load(tmp_path / f"{name}.npy", mmap_mode="r+")
        return x.astype(x.dtype.newbyteorder()) if kind == "swapped" else _unaligned(x)

    outcomes = []
    for k, function in enumerate([mixed_work, gk.jit(mixed_work, backend=backend)]):
        args = make(f"x{k}", 400, 300), make(f"out{k}", 400)
        outcomes.append([*function(*args), *args])
    for expected, actual in zip(*outcomes):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ma.masked_less(np.arange(4.0), 2),
        lambda: np.matrix([[1.0, 2.0], [3.0, 4.0]]),
        lambda: pytest.importorskip("pandas").Series([1.0, 2.0]),
        lambda: pytest.importorskip("pandas").DataFrame({"a": [1.0]}),
        lambda: np.array([1, "a"], object),
        lambda: np.array(["2020"], "datetime64[Y]"),
    ],
)
def test_other_containers_are_refused_before_anything_is_written(make):
    def function(out, x):
        out[0] = 1.0
        return x * x

    out = np.zeros(2)
    with pytest.raises(TypeError, match=r"x.*(pass|use) "):
        gk.jit(function)(out, make())
    assert not out.any()


def test_an_array_that_overlaps_itself_is_refused_if_written():
    def bump(x):
        for i in range(len(x)):
            x[i] += 1.0

    with pytest.raises(TypeError, match="overlaps itself"):
        gk.jit(bump)(np.lib.stride_tricks.as_strided(np.zeros(1), (5,), (0,)))
