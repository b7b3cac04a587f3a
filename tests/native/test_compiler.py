"""Finding the compiler, and the cache of libraries."""

import errno
import os
import shlex
import stat
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import platformdirs
import pytest
from native.helpers import assert_same

import graphkit as gk
from graphkit.backends.c import compiler


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(compiler, "_loaded", {})
    return tmp_path / "graphkit" / "c"


def answer(number, flags=()):
    """Load a library as a new process would, and call it."""
    compiler._loaded.clear()
    source = f"int answer(void) {{ return {number}; }}"
    return compiler.load_libraries([source], flags)[0].answer()


def test_an_entry_is_private_and_is_built_once(cache, monkeypatch):
    assert answer(1) == answer(1, ["-O1"]) == 1
    assert len(list(cache.iterdir())) == 2 and stat.S_IMODE(cache.stat().st_mode) == 0o700
    monkeypatch.setattr(compiler, "_build", None)
    assert answer(1) == 1


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:999], lambda x: x[:99] + x[100:]])
def test_a_damaged_entry_is_rebuilt(cache, damage):
    answer(2)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.unlink()  # This process has the old file mapped.
    entry.write_bytes(damage(whole))
    assert answer(2) == 2 and len(entry.read_bytes()) == len(whole)


def test_it_works_without_a_cache(cache):
    cache.parent.write_text("a file where the folder should be")
    assert answer(3) == 3


def test_a_cache_that_others_can_write_to_is_not_used(cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    assert answer(4) == 4 and not list(cache.iterdir())


def test_the_entries_used_longest_ago_are_dropped(cache, monkeypatch):
    answer(5)
    (old,) = cache.iterdir()
    os.utime(old, (0, 0))
    monkeypatch.setattr(compiler, "MAX_CACHE_BYTES", old.stat().st_size * 3 // 2)
    assert answer(6) == 6 and not old.exists() and len(list(cache.iterdir())) == 1


def test_concurrent_builds_of_one_entry(cache):
    def load(_):
        return compiler.load_libraries(["int answer(void) { return 7; }"])[0].answer()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(load, range(3))) == [7] * 3
    assert len(list(cache.iterdir())) == 1


def test_a_missing_or_broken_compiler_says_what_to_do(cache, monkeypatch):
    working = os.environ.get("CC", "cc")
    for command in "no-such-compiler", f"{working} --no-such-flag":
        monkeypatch.setenv("CC", command)
        with pytest.raises(gk.GraphkitError, match=r"Install gcc or clang.*needs none"):
            gk.jit(lambda x: x * x + x, backend="c")(np.ones(100_000))


def wrapper(tmp_path, monkeypatch, code):
    """Make `CC` a Python script with arguments of its own, which runs `code` and then compiles."""
    real = shlex.split(os.environ.get("CC", "cc"))
    script = tmp_path / "my compiler.py"
    script.write_text(
        "import subprocess, sys\n"
        "assert sys.argv[1:3] == ['--mode', 'cc']\n"
        "flags, source = sys.argv[3:], sys.stdin.read()\n"
        f"{code}\n"
        f"sys.exit(subprocess.run({real!r} + flags, input=source, text=True).returncode)\n"
    )
    monkeypatch.setenv("CC", shlex.join([sys.executable, "-S", str(script), "--mode", "cc"]))


@pytest.mark.parametrize(
    "code",
    [
        "if '-lmvec' in flags: sys.exit('ld: cannot find -lmvec')",
        "source = source.replace('#pragma omp declare', '//')",
    ],
    ids=["no library", "no vector forms"],
)
def test_the_compiler_is_any_command_and_is_asked_what_it_can_do(
    cache, tmp_path, monkeypatch, code
):
    def decay(x):
        for i in range(1, len(x)):
            x[i] += np.tanh(x[i - 1])

    wrapper(tmp_path, monkeypatch, code)
    assert not compiler.has_vector_math()
    assert_same(decay, gk.jit(decay, backend="c"), np.ones(50))


def test_flags_in_cc_win(cache, monkeypatch):
    monkeypatch.setenv("CC", os.environ.get("CC", "cc") + " -O0 -D UNUSED")
    source = "int answer(void) {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\nreturn 0; }"
    assert compiler.load_libraries([source])[0].answer() == 0


def test_a_full_disk_is_reported_as_that(cache, tmp_path, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        assert answer(8) == 8 and not list(cache.iterdir())  # The cache is not needed.
        patch.setattr(tempfile, "mkdtemp", full)
        with pytest.raises(gk.GraphkitError, match="disk is full"):
            answer(9)
    wrapper(tmp_path, monkeypatch, f"sys.exit('ld: {os.strerror(errno.ENOSPC)}')")
    for ask in lambda: answer(9), compiler.has_vector_math:
        with pytest.raises(gk.GraphkitError, match="disk is full"):
            ask()
