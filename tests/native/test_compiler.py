"""Finding the compiler, and the cache of libraries."""

import os
import shlex
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import platformdirs
import pytest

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
    working = shlex.split(os.environ.get("CC", "cc"))[0]
    for command in "no-such-compiler", f"{working} --no-such-flag":
        monkeypatch.setenv("CC", command)
        with pytest.raises(gk.GraphkitError, match=r"Install gcc or clang.*default back end"):
            gk.jit(lambda x: x * x + x, backend="c")(np.ones(100_000))
