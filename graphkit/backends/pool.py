"""The threads that kernels share.

The caller takes part, and runs any job that no worker has started. So a call finishes even when
the workers are busy, or cannot run at all, as at interpreter exit.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable

import numpy as np

from graphkit.backends.quotas import cpu_quotas
from graphkit.ir.forks import in_forked_child


def default_threads() -> int:
    """The CPUs that this process may use, or OMP_NUM_THREADS if that is less."""
    limits = [
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ]
    with contextlib.suppress(ValueError):
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]))
    limits += cpu_quotas()
    return min(limit for limit in limits if limit > 0)


class _Job:
    def __init__(self, task: Callable[[int], object], number: int) -> None:
        self.pending = [(task, number)]
        self.error: BaseException | None = None
        self.running = threading.RLock()

    def run(self) -> None:
        """Run it, unless someone else has; if they are at it now, wait for them."""
        with self.running:
            if self.pending:
                task, number = self.pending.pop()
                try:
                    task(number)
                except BaseException as error:
                    self.error = error


class _Pool:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.workers = 0
        self.lock = threading.Lock()

    def grow(self, workers: int) -> None:
        with self.lock, contextlib.suppress(RuntimeError):  # No thread starts at exit.
            while self.workers < workers:
                threading.Thread(target=self._work, name="graphkit", daemon=True).start()
                self.workers += 1

    def _work(self) -> None:
        np.seterr(all="ignore")
        while True:
            self.jobs.get().run()


_pool = _Pool()
in_forked_child(_pool.__init__)  # type: ignore[misc]  # It has none of its parent's threads.


def run_parallel(task: Callable[[int], object], count: int) -> None:
    """Run `task(0)` to `task(count - 1)` at once. An error is raised once all have stopped."""
    jobs = [_Job(task, number) for number in range(1, count)]
    if _pool.workers < len(jobs):
        _pool.grow(len(jobs))
    try:
        for job in jobs:
            _pool.jobs.put(job)
        task(0)
        for job in jobs:
            job.run()
            if job.error is not None:
                raise job.error
    finally:
        for job in jobs:
            with job.running:  # Nothing may go on writing after the call has ended.
                job.pending.clear()
                job.error = None
