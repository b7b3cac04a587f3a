"""The benchmark: graphkit beside the plain function and its peers, with every result checked.

    python tests/benchmarks/run.py [speed] [overheads] [--more] [--only NAME,GROUP] [--rounds N]

`speed` runs all forms of a kernel in turn, round after round, and takes each one's best time.
`overheads` measures what is not the run itself: memory, the first call, small and varying sizes.
"""

import argparse
import functools
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc

import array_kernels
import kernels
import more_kernels
import numpy as np
from peers import peers
from rich.console import Console
from rich.table import Table

import graphkit as gk
from graphkit.backends.numpy.arena import scratch

console = Console(width=None if sys.stdout.isatty() else 150)
MORE = array_kernels.KERNELS | more_kernels.KERNELS
WORKLOAD = kernels.KERNELS | MORE


def timed(function, args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, (result, args)


def require_same(label, expected, actual):
    if isinstance(expected, tuple | list):
        for pair in zip(expected, actual, strict=True):
            require_same(label, *pair)
    elif expected is not None:
        single = np.asarray(expected).dtype == np.float32
        tolerance = 1e-3 if single else 1e-7
        np.testing.assert_allclose(actual, expected, tolerance, tolerance / 100, err_msg=label)


def best_times(forms, make_args, rounds, seconds=0.15):
    """Each form's best time. Its first call is checked against the first form's."""
    best, expected = {}, None
    for label, form in forms.items():
        _, outcome = timed(form, make_args())
        expected = expected or outcome
        require_same(label, expected, outcome)
    template = make_args()
    for _ in range(rounds):
        for label, form in forms.items():
            time.sleep(0.05)  # Other libraries' threads spin for a while after a call.
            deadline = time.perf_counter() + seconds
            while time.perf_counter() < deadline:
                args = [x.copy() if isinstance(x, np.ndarray) else x for x in template]
                best[label] = min(best.get(label, math.inf), timed(form, args)[0])
    return best


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


def speed(names, options):
    last = options.backends[-1]
    over_peers, over_numpy = f"{last} / best peer", f"{last} / numpy"
    columns = "plain", *options.backends, "numba", "jax", "numexpr", over_peers, over_numpy
    table = Table("kernel", "group", *columns, title="Speed-up over the plain function", box=None)
    summary = {}
    for name in names:
        group, function, make_args = WORKLOAD[name]
        forms = {"plain": function} | {x: gk.jit(function, backend=x) for x in options.backends}
        others = peers(name, function) if name in kernels.KERNELS and options.peers else {}
        best = best_times(forms | others, make_args, options.rounds)
        ratios = {}
        for label, seconds in best.items():
            library = label.split()[0]
            ratios[library] = max(ratios.get(library, 0), best["plain"] / seconds)
        if others:
            ratios[over_peers] = min(best[label] for label in others) / best[last]
        if "numpy" in best:
            ratios[over_numpy] = best["numpy"] / best[last]
        cells = [f"{ratios[x]:,.2f}" if x in ratios else "" for x in columns[1:]]
        table.add_row(name, group, f"{best['plain'] * 1e3:,.1f} ms", *cells)
        for key in group, "all":
            summary.setdefault(key, []).append(ratios)
    for group, rows in sorted(summary.items(), key=lambda item: item[0] == "all"):
        for title, combine in ("geometric mean", geometric_mean), ("least", min):
            found = ([row[x] for row in rows if x in row] for x in columns[1:])
            cells = [f"{combine(values):,.2f}" if values else "" for values in found]
            table.add_row(title, group, "", *cells, style="bold")
    console.print(table)


def resized(args, change):
    return tuple(change(x) if isinstance(x, np.ndarray) else x for x in args)


def ten_times(args):
    shape = args[0].shape
    return resized(args, lambda x: np.concatenate([x] * 10) if x.shape == shape else x)


def about_100(args):
    side = 100 if args[0].ndim == 1 else 10
    return resized(args, lambda x: x[(slice(side),) * x.ndim].copy())


def extra_megabytes(kernel, args):
    """The peak of a first call, scratch and arena included, beyond its arguments and results."""
    kernel.kernel(*args)
    scratch.__init__()
    tracemalloc.start()
    result = kernel(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - getattr(result, "nbytes", 0)) / 1e6


def first_call(name, backend, cache):
    """Seconds for the first call in a new process, less the run itself."""
    command = [sys.executable, __file__, "--first-call", name, "--backends", backend]
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    return float(
        subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    )


def report_first_call(name, backend):
    _, function, make_args = WORKLOAD[name]
    form = (
        peers(name, function)["numba"] if backend == "numba" else gk.jit(function, backend=backend)
    )
    first, *later = (timed(form, make_args())[0] for _ in range(3))
    print(first - min(later))


def small_call(function, args):
    """Microseconds a call, for the plain function and for graphkit."""
    kernel = gk.jit(function)
    kernel.check(*args)
    times = [], []
    with np.errstate(all="ignore"):
        for _ in range(15):
            for form, found in zip((function, kernel), times):
                call = functools.partial(form, *resized(args, np.copy))
                found.append(timeit.timeit(call, number=20) / 20 * 1e6)
    return min(times[0]), min(times[1])


def general_slowdown(function, make_args, rounds):
    """The kernel for any sizes against the one for just these."""
    general = gk.jit(function)
    for cut in 1, 2, 3:
        trimmed = resized(make_args(), lambda x: x[(slice(-cut),) * x.ndim].copy())
        general.kernel(*trimmed)
    best = best_times({"static": gk.jit(function), "general": general}, make_args, rounds)
    return best["general"] / best["static"]


def overheads(names, options):
    table = Table(
        *("kernel", "MB", "MB at 10×", "small: plain µs", "small µs"),
        *("general / static", "NumPy ms", "default ms", "cached ms", "Numba ms"),
        title="Overheads",
        box=None,
    )
    for name in names:
        group, function, make_args = WORKLOAD[name]
        cells = [""] * 4
        if group == "array":
            plain, small = small_call(function, about_100(make_args()))
            sizes = make_args(), ten_times(make_args())
            peaks = (extra_megabytes(gk.jit(function, backend="numpy"), x) for x in sizes)
            figures = *peaks, plain, small
            cells = [f"{figure:.1f}" for figure in figures]
        cells.append(f"{general_slowdown(function, make_args, options.rounds):.2f}")
        with tempfile.TemporaryDirectory() as cache:
            for backend in "numpy", "auto", "auto":
                cells.append(f"{first_call(name, backend, cache) * 1e3:.0f}")
            if options.peers and name in kernels.KERNELS and "numba" in peers(name, function):
                cells.append(f"{first_call(name, 'numba', cache) * 1e3:.0f}")
        table.add_row(name, *cells)
    console.print(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="speed, overheads, or by default both")
    parser.add_argument("--more", action="store_true", help="run the wider set of kernels instead")
    parser.add_argument("--only", default="", help="kernels or groups, with commas between")
    parser.add_argument("--backends", default="numpy,auto", type=lambda text: text.split(","))
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--first-call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.first_call:
        return report_first_call(options.first_call, options.backends[0])
    wanted = set(options.only.split(",")) - {""}
    chosen = MORE if options.more else kernels.KERNELS
    names = [name for name, (group, *_) in chosen.items() if not wanted or wanted & {name, group}]
    for part in options.parts or ("speed", "overheads"):
        {"speed": speed, "overheads": overheads}[part](names, options)


if __name__ == "__main__":
    main()
