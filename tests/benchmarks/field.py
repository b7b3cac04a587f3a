"""The headline benchmark: programs written with no compiler in mind, beside Python and Numba.

    python tests/benchmarks/field.py [speed] [first] [calls] [--only NAME,GROUP] [--rounds N]

Every form is checked against the plain function. Numba gets each program as it is written, with its
helpers compiled too. `first` times first calls in new processes, and `calls` the smallest calls.
"""

import argparse
import contextlib
import functools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import types
import warnings

import dynamic_programs  # noqa: F401  It adds to more_field_programs.
import field_programs
import more_field_programs
import numpy as np
from rich.table import Table
from run import console, geometric_mean, require_same, timed

import graphkit as gk

PROGRAMS = field_programs.PROGRAMS | more_field_programs.PROGRAMS
GROUPS = "array", "loop", "small", "dynamic"


def with_numba(function):
    import numba

    namespace = dict(function.__globals__)
    for name, value in function.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__module__ == function.__module__:
            namespace[name] = numba.njit(types.FunctionType(value.__code__, namespace))
    return namespace[function.__name__]


def forms_of(function, make_args, options):
    forms = {"plain": function, "default": gk.jit(function)}
    forms["numpy"] = gk.jit(function, backend="numpy")
    expected = timed(function, make_args())[1]
    for label in "default", "numpy":
        require_same(label, expected[0], forms[label](*make_args()))
    if options.peers:
        # Numba refuses a program with errors of many classes, failed assertions among them.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            (peer := with_numba(function))(*make_args())  # It has its own global stream.
            forms["numba"] = peer
    return forms


def best_times(forms, make_args, rounds, seconds=0.1):
    best = dict.fromkeys(forms, math.inf)
    for _ in range(rounds):
        for label, form in forms.items():
            time.sleep(0.05)  # Other libraries' threads spin for a while after a call.
            deadline = time.perf_counter() + seconds
            while time.perf_counter() < deadline:
                best[label] = min(best[label], timed(form, make_args())[0])
    return best


def speed(names, options):
    columns = "numpy", "default", "numba", "default / numba"
    table = Table("program", "group", "plain", *columns, title="Speed-ups", box=None)
    summary = {}
    for name in names:
        group, function, make_args = PROGRAMS[name]
        best = best_times(forms_of(function, make_args, options), make_args, options.rounds)
        ratios = {label: best["plain"] / seconds for label, seconds in best.items()}
        if "numba" in best:
            ratios["default / numba"] = best["numba"] / best["default"]
        cells = [f"{ratios[x]:,.2f}" if x in ratios else "" for x in columns]
        table.add_row(name, group, f"{best['plain'] * 1e3:,.1f} ms", *cells)
        for key in group, "all":
            summary.setdefault(key, []).append(ratios)
    for group, rows in sorted(summary.items(), key=lambda item: item[0] == "all"):
        for title, combine in ("geometric mean", geometric_mean), ("least", min):
            found = ([row[x] for row in rows if x in row] for x in columns)
            cells = [f"{combine(values):,.2f}" if values else "" for values in found]
            table.add_row(title, group, "", *cells, style="bold")
    console.print(table)


def first_call(name, library):
    """Seconds for the first call in a new process with an empty cache, or None if it fails."""
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [sys.executable, __file__, "--first-call", name, library],
            env=os.environ | {"XDG_CACHE_HOME": cache},
            capture_output=True,
            check=library != "numba",
        )
    return None if done.returncode else float(done.stdout)


def report_first_call(name, library):
    _, function, make_args = PROGRAMS[name]
    form = with_numba(function) if library == "numba" else gk.jit(function)
    first, later = (timed(form, make_args())[0] for _ in range(2))
    print(first - later)


def first(names, options):
    table = Table("program", "default ms", "Numba ms", "ratio", title="First calls", box=None)
    ours, ratios = [], []
    for name in names:
        ours.append(first_call(name, "graphkit"))
        theirs = first_call(name, "numba") if options.peers else None
        ratios += [ours[-1] / theirs] if theirs else []
        cells = [f"{theirs * 1e3:.0f}", f"{ratios[-1]:.2f}"] if theirs else []
        table.add_row(name, f"{ours[-1] * 1e3:.0f}", *cells)
    median = f"{statistics.median(ratios):.2f}" if ratios else ""
    table.add_row("median", f"{statistics.median(ours) * 1e3:.0f}", "", median, style="bold")
    console.print(table)


def integrand(x, a):
    return math.exp(-a * x * x) / (1 + x)


def pendulum(t, y):
    return np.array([y[1], -9.81 * np.sin(y[0]) - 0.1 * y[1]])


def scaled(x):
    return 2 * x + 1


def calls(names, options):
    table = Table("function", "plain µs", "jit µs", "ratio", title="Small calls", box=None)
    pair = np.array([0.3, 0.1])
    for function, *args in (integrand, 0.5, 2.0), (pendulum, 0.0, pair), (scaled, pair):
        kernel = gk.jit(function)
        kernel.check(*args)
        forms = [functools.partial(form, *args) for form in (function, kernel)]
        times = [[timeit.timeit(form, number=2000) * 500 for form in forms] for _ in range(50)]
        plain, ours = np.min(times, axis=0)
        table.add_row(function.__name__, f"{plain:.2f}", f"{ours:.2f}", f"{ours / plain:.2f}")
    console.print(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="speed, first, calls, or by default all")
    parser.add_argument("--only", default=",".join(GROUPS), help="programs or groups, with commas")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--first-call", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.first_call:
        return report_first_call(*options.first_call)
    wanted = set(options.only.split(","))
    names = [name for name, (group, *_) in PROGRAMS.items() if wanted & {name, group}]
    names.sort(key=lambda name: PROGRAMS[name][0])
    for part in options.parts or ("speed", "first", "calls"):
        {"speed": speed, "first": first, "calls": calls}[part](names, options)


if __name__ == "__main__":
    main()
