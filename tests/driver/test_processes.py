"""Kernels among threads, in other processes, and over a long life."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from oracle import floats

import graphkit as gk
from graphkit.backends.pool import default_threads

BACKENDS = ["numpy", "c"]
PRELUDE = """
import numpy as np
import graphkit as gk

def twice(x):
    return 2.0 * x

@gk.jit(threads=THREADS, backend=BACKEND)
def kernel(x):
    return twice(np.sin(x) ** 2 + np.cos(x) ** 2)

def total(x):
    return round(kernel(x).sum())

X = np.arange(1e6)
"""


def run_script(tmp_path, body, backend="numpy", threads=2):
    source = f"BACKEND, THREADS = {backend!r}, {threads}{PRELUDE}{textwrap.dedent(body)}"
    (tmp_path / "script.py").write_text(source)
    environment = os.environ | {"PYTHONPATH": str(Path(gk.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("backend", BACKENDS)
def test_eight_threads_at_once_compile_once(backend):
    def function(x):
        return (np.exp(x) * x).sum(axis=1)

    kernel, barrier = gk.jit(function, threads=2, backend=backend), threading.Barrier(8)

    def call(seed):
        x = floats(500, 600, seed=seed)
        barrier.wait()
        return all(np.allclose(kernel(x), function(x)) for _ in range(3))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(8)))
    assert kernel.compilations == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_after_fork_under_spawn_and_at_exit(tmp_path, backend):
    body = """
    import atexit, multiprocessing

    if __name__ == "__main__":
        print(total(X))
        for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(total, (X,)) == round(pool.apply(kernel, (X,)).sum()) == 2e6
        atexit.register(lambda: print(total(X), total(X[1:])))
    """
    assert run_script(tmp_path, body, backend) == ["2000000", "2000000", "1999998"]


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
def test_ctrl_c_leaves_the_pool_usable(tmp_path):
    body = """
    import signal

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    total(X)
    for attempt in range(20):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.001 * (attempt + 1))
            while True:
                kernel(X)
        except KeyboardInterrupt:
            print(total(X))
    """
    assert run_script(tmp_path, body) == ["2000000"] * 20


def test_many_calls_do_not_grow_memory():
    kernel, x = gk.jit(lambda x, k: (x * k + 1.0).sum()), np.ones(10)
    kernel(x, 0.0)
    tracemalloc.start()
    for k in range(100_000):
        kernel(x, float(k))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000


@pytest.mark.parametrize("backend", BACKENDS)
def test_arguments_and_results_are_not_kept_alive(backend):
    class Model:
        pass

    kernel = gk.jit(lambda model, x: np.exp(x) * model.weights, threads=2, backend=backend)
    model, x = Model(), np.ones(1_000_000)
    model.weights = np.ones(1_000_000)
    references = [weakref.ref(value) for value in (model, model.weights, x, kernel(model, x))]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_threads_follow_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert default_threads() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    assert 1 <= default_threads() <= os.cpu_count()


def test_on_a_dask_cluster(tmp_path):
    pytest.importorskip("distributed")
    body = """
    @gk.jit
    def smooth(x):
        out = x.copy()
        for i in range(1, len(x) - 1):
            out[i] = twice(x[i - 1] + x[i + 1])
        return out

    def on_worker(kernel):
        import threading
        return kernel.compilations, sum(t.name == "graphkit" for t in threading.enumerate())

    if __name__ == "__main__":
        import os
        import dask.array as da
        from distributed import Client, LocalCluster

        local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
        cluster = LocalCluster(n_workers=2, threads_per_worker=2, **local)
        with cluster, Client(cluster) as client:
            os.remove(__file__)  # A worker on another machine does not have the source.
            x = da.arange(4e6, chunks=500_000)
            print(round(x.map_blocks(kernel, meta=X[:0]).sum().compute()))
            smoothed = da.map_overlap(smooth, x, depth=1, boundary="none", meta=X[:0]).compute()
            print(np.array_equal(smoothed[1:-1], 4 * np.arange(1, 4e6 - 1)))
            print(*max(client.run(on_worker, kernel).values()))
    """
    assert run_script(tmp_path, body, threads=None) == ["8000000", "True", "1", "0"]


def test_importing_and_compiling_load_no_heavy_library(tmp_path):
    body = """
    import sys
    total(X)
    print(*{"rich", "networkx", "hypothesis", "platformdirs", "scipy"} & set(sys.modules))
    """
    assert run_script(tmp_path, body) == []
