"""C needs the memory of the plain function, writes what it writes, and ends when it ends."""

import gc
import os
import re
import subprocess
import sys
import threading
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
from native.helpers import THREADED, dynamic, regions

import graphkit as gk
from graphkit.transformers import loops

LONG = 4_500_000  # An array of this many floats is too large for malloc to keep after it is freed.


def peak(function, *args):
    """How far the process grows during a call, in bytes. tracemalloc does not see C's arrays."""

    def status(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    function(*args)
    return status("VmHWM") - before


def traced_peak(function, *args):
    """Exact for NumPy's arrays. Resident memory does not grow where malloc has some to spare."""
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def smoothed(x, out):
    for _ in (1, 2, 3, 4, 5):
        x = x[1:] + x[:-1]
    out[0] = x.max()


def smoothed_in_a_loop(x, out):
    for i in range(len(out)):
        y = x[1:] + x[:-1]
        y = y[1:] * y[:-1]
        y = y[1:] - y[:-1]
        y = y[1:] + y[:-1]
        out[i] = out[i - 1] * y[i] + y[i + 1]


def scanned(x, out):
    for i in range(len(out)):
        out[i] = np.cumsum(x)[i]


def shifted(x, out):
    for _ in range(len(out)):
        x[:-1] = x[1:]


@pytest.mark.skipif(
    not os.access("/proc/self/clear_refs", os.W_OK) or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's count of resident memory, and a malloc that gives memory back",
)
@pytest.mark.parametrize("function", [smoothed, smoothed_in_a_loop, scanned, shifted])
def test_temporaries_take_what_they_take_in_numpy(function):
    args = np.ones(LONG), np.ones(8 if function is scanned else 2)
    kernel = dynamic(function, *args, backend="c", threads=4)
    assert regions(kernel)
    assert peak(kernel, *args) < traced_peak(function, *args) + 32e6


def fill(owner, me, out):
    for i in range(len(out)):
        if owner[i] == me:
            out[i] = me + 1


def count(owner, me, out):
    for i in range(len(out)):
        for _ in range(len(owner) // len(out)):
            if owner[i] == me:
                out[i] += 1


def repeat(owner, me, out):
    for i in range(len(out)):
        for _ in range(int(owner[i] == me)):
            out[i] += 1


@pytest.mark.parametrize("function", [fill, count, repeat])
def test_a_conditional_store_leaves_other_elements_alone(function):
    owner = np.arange(1_000_000) % 2
    kernel = dynamic(function, owner, 0, owner.copy(), backend="c", threads=1)
    assert regions(kernel)
    for _ in range(10):
        out = np.zeros_like(owner)
        threads = [threading.Thread(target=kernel, args=(owner, me, out)) for me in (0, 1)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert out.all()


def collatz(k, table):
    out = np.zeros(len(k))
    for i in range(len(k)):
        v = k[i]
        out[i] = table[v]
        while v != 1:
            v = v // 2 if v % 2 == 0 else 3 * v + 1
            out[i] += 1
    return out


def two_loops(k, table):
    found, steps = np.zeros(len(k)), np.zeros(len(k))
    for i in range(len(k)):
        found[i] = table[k[-1 - i]]
    for i in range(len(k)):
        v = k[i - 1]
        while v != 1:
            v = v // 2 if v % 2 == 0 else 3 * v + 1
            steps[i] += 1
    return found, steps


def read_later(k, table):
    found, total = np.zeros(len(k)), 0.0
    for i in range(len(k)):
        found[i] = table[k[-1 - i]]
    for i in range(len(k)):
        v = k[i - 1]
        while v != 1:
            v = v // 2 if v % 2 == 0 else 3 * v + 1
            total += 1
        total += found[i]
    return total


def raise_early():
    k = np.array([6, 9, *[0] * 300])  # The table has no 9, and from 0 the `while` never ends.
    for function in collatz, two_loops, read_later:
        kernel = dynamic(function, k, np.ones(8), backend=THREADED, threads=3)
        assert regions(kernel)
        with pytest.raises(IndexError):
            kernel(k, np.ones(8))


def test_an_error_is_not_hidden_by_a_later_endless_iteration():
    script = "from native.test_resources import raise_early; raise_early()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, env=environment)


def test_loops_that_may_fail_or_never_end_keep_their_order():
    def settle(a, table):
        for i in range(len(a)):
            for j in range(len(a)):
                while a[i, j] > 1:
                    a[i, j] = table[a[i, j]]

    step = loops.InterchangeLoops("i")
    step.run(gk.stage(settle, gk.i64[40, 40], gk.i64[9]))
    assert not step.hits and "never ends" in step.remarks[0].message


def test_a_call_lets_go_of_its_arrays_at_once():
    def swaps(u, v, steps):
        for _ in range(steps):
            for i in range(1, len(u)):
                v[i] = u[i - 1]
            u, v = v, u
        return u

    u, v = np.ones(9), np.ones(9)
    kernel, watched = dynamic(swaps, u, v, 2), weakref.ref(u)
    assert regions(kernel)
    gc.disable()
    try:
        kernel(u, v, 2)
        del u
        assert watched() is None
    finally:
        gc.enable()
