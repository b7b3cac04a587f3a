"""Compiling beside other threads, forks, process pools, narrow encodings and CPU quotas."""

import io
import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import graphkit as gk
from graphkit.backends.quotas import cpu_quotas
from graphkit.ir.quiet import warnings_ignored

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")


def run_python(folder, *words, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(gk.__file__).parents[1])} | variables
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=environment, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode("cp1252")


def run_script(folder, source, *words):
    (folder / "script.py").write_text(textwrap.dedent(source))
    return run_python(folder, "script.py", *words).split()


POOL = """
import functools, multiprocessing, sys, threading
from concurrent.futures import ProcessPoolExecutor
import numpy as np, graphkit as gk

WEIGHTS = np.zeros(2)

def load():
    global WEIGHTS
    WEIGHTS = np.full(2, 10.0)

def plain(i):
    return int(WEIGHTS[i]) + i

wrapped = gk.jit(plain, passes=[gk.Rewriter([gk.rule(lambda x: -(-x), lambda x: x)])])

@gk.jit
def decorated(i):
    return plain(i)

class Model:
    @gk.jit
    def method(self, i):
        return plain(i)

if __name__ == "__main__":
    @gk.jit
    def only_in_the_parent(i):
        return i + 20

    context = multiprocessing.get_context(sys.argv[1])
    functions = [plain, decorated, wrapped, Model().method, functools.partial(decorated)]
    with context.Pool(1, load) as pool:
        for function in *functions, only_in_the_parent, gk.jit(lambda i: i + 30):
            print(pool.apply_async(function, (1,)).get(60))
    with ProcessPoolExecutor(1, context, load) as pool:
        print(pool.submit(decorated, 1).result(60))
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_worker_uses_its_own_globals(tmp_path, method):
    assert run_script(tmp_path, POOL, method) == ["11"] * 5 + ["21", "31", "11"]


FORK = """
import faulthandler, functools, gc, os, sys, threading, time, warnings
import numpy as np, graphkit as gk
from graphkit.ir.quiet import warnings_ignored

entered, forked = threading.Event(), threading.Event()

@gk.primitive
def waiting(x):
    with warnings_ignored():
        entered.set()
        forked.wait()
    return x

@gk.primitive
def importing(x):
    import slow
    return x

@gk.primitive
def computing(x):
    cached = vars(gk.Program)["_key"]
    with getattr(cached, "lock", threading.RLock()), type(gk.Type)._lock:
        entered.set()
        forked.wait()
    return x

step = globals()[sys.argv[1]]
kernel = gk.jit(lambda x: step(x) + 1)
filters = list(warnings.filters)
threading.Thread(target=kernel, args=(1,)).start()
assert entered.wait(60)
if not os.fork():
    faulthandler.dump_traceback_later(30, exit=True)
    print(gc.isenabled(), warnings.filters == filters)
    forked.set()
    print(kernel(1), gk.stage(kernel, 1) == gk.stage(kernel, 1), gc.isenabled(), flush=True)
    os._exit(0)
forked.set()
os.wait()
"""


@forks
@pytest.mark.parametrize("step", ["waiting", "importing", "computing"])
def test_a_fork_while_another_thread_compiles(tmp_path, step):
    (tmp_path / "slow.py").write_text(
        "import __main__, time\n__main__.entered.set()\ntime.sleep(0.2)\n"
    )
    assert run_script(tmp_path, FORK, step) == ["True", "True", "2", "True", "True"]


def test_ignoring_warnings_leaves_other_threads_alone():
    entered, may_leave = threading.Event(), threading.Event()

    def ignore():
        with warnings_ignored():
            warnings.warn("mine", stacklevel=1)
            entered.set()
            may_leave.wait(60)

    with warnings.catch_warnings(record=True, action="always") as seen:
        before = list(warnings.filters)
        (thread := threading.Thread(target=ignore)).start()
        entered.wait(60)
        with warnings.catch_warnings():  # It begins within the other, and ends after it.
            warnings.warn("theirs", stacklevel=1)
            may_leave.set()
            thread.join()
        assert warnings.filters == before
    assert [str(warning.message) for warning in seen] == ["theirs"]


SMOOTH = """
def smooth(x):
    δ = x.copy()  # ≈ x
    for i in range(1, len(x)):
        δ[i] = x[i] - x[i - 1]
    return δ
"""


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_reports_print_in_any_encoding(monkeypatch, encoding):
    def difference(x):
        δ = x[1:] - x[:-1]
        return δ * δ

    kernel, x = gk.jit(difference), np.ones(1000)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    for report in kernel.explain(x), kernel.kernel(x).report:
        print(report, flush=True)
    assert b"x[1:] - x[:-1]" in stream.buffer.getvalue()


def test_the_command_line_prints_in_cp1252(tmp_path):
    (tmp_path / "kernels.py").write_text(SMOOTH, encoding="utf-8")
    command = ["-m", "graphkit", "explain", "--diff", "--code", "kernels.py:smooth", "f64[1000]"]
    assert "x[i] - x[i - 1]" in run_python(tmp_path, *command, PYTHONIOENCODING="cp1252")


@pytest.mark.parametrize(
    ("membership", "mount", "files", "expected"),
    [
        ("0::/", "/ {} rw - cgroup2 none rw", {"cpu.max": "150000 100000"}, [2]),
        (
            "0::/slice/job",
            "/ {} rw shared:9 - cgroup2 none rw",
            {"slice/job/cpu.max": "max 100000", "slice/cpu.max": "300000 100000"},
            [3],
        ),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/docker/a",
            "/docker/a {} rw - cgroup none rw,cpu,cpuacct",
            {"cpu.cfs_quota_us": "50000\n", "cpu.cfs_period_us": "100000\n"},
            [1],
        ),
        (
            "4:cpu:/",
            "/ {} rw - cgroup none rw,cpu",
            {"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"},
            [],
        ),
    ],
)
def test_cpu_quotas(tmp_path, membership, mount, files, expected):
    groups = tmp_path / "control groups"
    for name, text in files.items():
        (groups / name).parent.mkdir(parents=True, exist_ok=True)
        (groups / name).write_text(text)
    (tmp_path / "cgroup").write_text(membership)
    mount_point = groups.as_posix().replace(" ", r"\040")
    (tmp_path / "mountinfo").write_text(f"30 24 0:26 {mount.format(mount_point)}")
    assert cpu_quotas(tmp_path) == expected
    assert cpu_quotas(tmp_path / "absent") == []


def test_compiling_never_swaps_the_filters_of_the_process(monkeypatch):
    kernel = gk.jit(lambda x: np.convolve(x, x))
    with monkeypatch.context() as patch:
        patch.setattr(warnings, "catch_warnings", None)
        assert list(kernel(np.ones(2))) == [1, 2, 1]
