"""`graphkit bench`. The two sides take turns, so that a busy machine slows both."""

from __future__ import annotations

import contextlib
import io
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.cli.commands import show
from graphkit.cli.subject import Subject
from graphkit.driver import set_jit
from graphkit.passes.check.compare import copy_arguments
from graphkit.passes.report.document import counted, duration


def bench(options: Namespace) -> None:
    """Check the compiled program against the plain function, and time both."""
    from rich.console import Console, Group
    from rich.progress import Progress

    from graphkit.passes.report.rendering import columns, plain

    subject = Subject(options)
    call, (name, reference) = subject.call, subject.reference
    times: dict[str, list[float]] = {name: [], "graphkit": []}
    console = Console(stderr=True)
    # It is redrawn between calls only: a thread that animates it would be timed too.
    with Progress(
        console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("", total=2 + 2 * options.repeat)
        progress.update(task, description="compiling", refresh=True)
        start = time.perf_counter()
        subject.kernel()
        compiling = time.perf_counter() - start
        progress.update(task, description="checking", advance=1, refresh=True)
        subject.check()
        for _ in range(options.repeat):
            for side, function in zip(times, (reference, subject.compiled)):
                progress.update(task, description=f"timing: {side}", advance=1, refresh=True)
                with set_jit(side != name):  # The plain function may call `jit` functions.
                    times[side].append(_timed(function, call))
    table = columns("", "best", "median", "speed-up", right=("best", "median", "speed-up"))
    for side, seconds in times.items():
        best, median = min(seconds), statistics.median(seconds)
        table.add_row(side, duration(best), duration(median), f"{min(times[name]) / best:.2f}x")
    calls = counted(options.repeat, "call")
    note = f"The results agree. Compiling took {duration(compiling)}; each side had {calls}."
    show(Group(table, plain(note, "dim")), sys.stdout)


def _timed(function: Callable[..., Any], call: tuple[tuple[Any, ...], dict[str, Any]]) -> float:
    args, kwargs = copy_arguments(call)  # The function may write to them.
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        start = time.perf_counter()
        function(*args, **kwargs)
        return max(time.perf_counter() - start, 1e-9)
