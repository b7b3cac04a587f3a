"""`backend="auto"`, with a compiler and without, and `profile`."""

import sys

import numpy as np
import pytest
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit.backends.c import compiler
from graphkit.transformers.native.regions import Native


def smooth(x):
    out = x.copy()
    for t in range(1, len(x)):
        out[t] += 0.5 * out[t - 1]
    return out


def native_regions(kernel):
    return count(kernel.program, Native)


def test_jit_alone_has_c_by_default():
    x = floats(5000)
    assert native_regions(gk.jit(smooth).kernel(x)) == 1
    assert native_regions(gk.compile(gk.stage(smooth, x), backend="auto")) == 1
    assert native_regions(gk.compile(gk.stage(smooth, x))) == 0
    assert native_regions(gk.jit(smooth, backend="numpy").kernel(x)) == 0
    assert native_regions(gk.jit(smooth, pipeline=gk.standard_pipeline()).kernel(x)) == 0


def test_a_loop_that_is_too_short_to_pay_starts_no_compiler():
    assert native_regions(gk.jit(smooth).kernel(floats(5))) == 0


@pytest.mark.parametrize(
    ("command", "reason"), [("no-such-compiler", "was not found"), ("false", "could not compile")]
)
def test_without_a_compiler_that_works_explain_says_what_is_lost(monkeypatch, command, reason):
    monkeypatch.setenv("CC", command)
    kernel, x = gk.jit(smooth), floats(5000)
    assert_same(smooth, kernel, x)
    text = " ".join(str(kernel.explain(x)).split())
    assert "This kernel has no C" in text and reason in text
    assert "with a C compiler it would run in C" in text and 'backend="c"' not in text
    monkeypatch.delenv("CC")
    assert native_regions(kernel.kernel(x)) == 0  # The choice stays.


def test_a_compiler_that_breaks_later_leaves_other_strides_to_numpy(monkeypatch):
    kernel = gk.jit(smooth)
    kernel(floats(5000))
    monkeypatch.setenv("CC", "false")
    assert_same(smooth, kernel, floats(10_000)[::2])


def test_the_compiler_of_the_extra_is_found_if_there_is_no_other(monkeypatch, tmp_path):
    (tmp_path / "ziglang").mkdir()
    (tmp_path / "ziglang/__init__.py").touch()
    (tmp_path / "ziglang/zig").touch(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ziglang", raising=False)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    assert compiler.compiler_command()[:2] == [str(tmp_path / "ziglang/zig"), "cc"]


def test_ints_beyond_64_bits_raise_nothing():
    def function(a, seed):
        for i in range(len(a) - 90, len(a)):
            seed = seed * 31 + int(a[i])
            a[i] += seed % 7
        return seed

    for seed in 1, 10**30:
        assert_same(function, gk.jit(function), np.arange(3_000_000), seed)


def uneven(x, steps):
    total = np.sort(x)[0]
    for i in range(steps):
        total = total / 2 + x[i % 9]
    for i in range(steps // 100):
        total = total / 2 + x[i % 9]
    return total


@pytest.mark.parametrize(("backend", "steps"), [("numpy", 20_000), ("auto", 20_000_000)])
def test_a_profile_has_the_time_and_the_fate_of_each_line(backend, steps):
    kernel = gk.jit(uneven, backend=backend)
    profile = kernel.profile(floats(99), steps)
    assert profile.result == kernel(floats(99), steps)
    first = uneven.__code__.co_firstlineno
    lines = {x.line - first for x, seconds in profile.seconds.items() if x and seconds > 0}
    assert {1, 3} <= lines <= {1, 2, 3, 4, 5, 6} and sys.gettrace() is None
    row = next(x for x in str(profile).splitlines() if "total / 2" in x)
    assert "%" in row and ("native 1" if backend == "auto" else "serial") in row


def test_a_compiled_program_has_a_profile_too():
    kernel = gk.compile(gk.stage(smooth, gk.f64[None]), backend="c")
    assert np.array_equal(kernel.profile(np.ones(3)).result, [1, 1.5, 1.75])


def test_a_very_long_run_of_array_statements_is_not_worth_compiling():
    def function(x, turns):
        for turn in turns:
            x = x * turn + 1
        return x

    for length, is_native in (20, True), (300, False):
        source = gk.jit(function).kernel(floats(9999), (0.5,) * length).source
        assert ("in C:" in source) == is_native
