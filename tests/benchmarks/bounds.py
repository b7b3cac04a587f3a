"""The memory and the work of vectorized loops, at sizes where all iterations at once would not do.

    python tests/benchmarks/bounds.py [memory] [work]

`memory` takes the peak that `tracemalloc` sees in a call with the NumPy back end, beyond the
arguments and the result, which is all that these plain functions need. `work` times loops whose
iterations differ greatly in length.
"""

import math
import sys

import numpy as np
from rich.table import Table
from run import best_times, console, extra_megabytes

import graphkit as gk


def count_multiples(n):
    count = 0
    for i in range(n):
        if i % 3 == 0 or i % 5 == 0:
            count += 1
    return count


def pulls(position, mass):
    out = np.zeros_like(position)
    for i in range(len(mass)):
        for j in range(len(mass)):
            if i != j:
                gap = position[j] - position[i]
                out[i] += mass[j] * gap / (gap @ gap) ** 1.5
    return out


def close_pairs(x, y):
    count = 0
    for i in range(len(x)):
        for j in range(i):
            count += math.hypot(x[i] - x[j], y[i] - y[j]) < 0.01
    return count


def running_peak(x):
    out, level, peak = np.empty_like(x), 0.0, 0.0
    for i in range(len(x)):
        level += x[i] - 0.5
        peak = max(peak, level)
        out[i] = peak
    return out


def rolling_quartile(x, width):
    out = np.zeros(len(x))
    for i in range(width, len(x)):
        out[i] = np.sort(x[i - width : i])[width // 4]
    return out


def darts(n, rng):
    hits = 0
    for _ in range(n):
        hits += rng.random() ** 2 + rng.random() ** 2 < 1
    return hits


def orbits(start, steps):
    out = np.empty_like(start)
    for i in range(len(start)):
        p = start[i]
        for _ in range(steps):
            p = p - 0.1 * p / (p @ p + 1)
        out[i] = p
    return out


# Each with its large size, and its arguments for a size and a generator.
MEMORY = {
    count_multiples: (10**8, lambda n, r: (n,)),
    pulls: (20_000, lambda n, r: (r.random((n, 3)), r.random(n))),
    close_pairs: (20_000, lambda n, r: (r.random(n), r.random(n))),
    running_peak: (30_000_000, lambda n, r: (r.random(n),)),
    rolling_quartile: (2_000_000, lambda n, r: (r.random(n), 100)),
    darts: (30_000_000, lambda n, r: (n, r)),
    orbits: (3_000_000, lambda n, r: (r.random((n, 3)), 8)),
}


def rare_rows(flags, table):
    out = np.zeros(len(flags))
    for i in range(len(flags)):
        if flags[i]:
            for j in range(len(table)):
                out[i] += math.sin(table[j] * i)
    return out


def rarer_rows(flags, table):
    total = 0.0
    for i in range(len(flags)):
        if flags[i] and i % 2:
            for j in range(len(table)):
                total += table[j] * (i + j)
    return total


def one_long_while(counts):
    out = np.zeros(len(counts))
    for i in range(len(counts)):
        left, value = counts[i], 1.0
        while left > 0:
            value = value * 0.999 + 1
            left -= 1
        out[i] = value
    return out


WORK = {
    rare_rows: lambda r: (r.random(200_000) < 1e-3, r.random(1000)),
    rarer_rows: lambda r: (r.random(200_000) < 2e-5, r.random(5000)),
    one_long_while: lambda r: (np.r_[r.integers(0, 4, 20_000), 200_000],),
}


def memory():
    table = Table("loop", "size", "static MB", "general MB", title="Memory", box=None)
    for function, (size, make) in MEMORY.items():
        static, general = (gk.jit(function, backend="numpy") for _ in range(2))
        for small in 200, 210, 220:
            general.check(*make(small, np.random.default_rng(0)))
        found = [
            extra_megabytes(x, make(size, np.random.default_rng(0))) for x in (static, general)
        ]
        table.add_row(function.__name__, f"{size:,}", *(f"{x:.1f}" for x in found))
    console.print(table)


def work():
    table = Table("loop", "plain", "numpy", "auto", title="Speed-up on uneven work", box=None)
    for function, make in WORK.items():
        forms = {"plain": function} | {x: gk.jit(function, backend=x) for x in ("numpy", "auto")}
        plain, *ours = best_times(forms, lambda m=make: m(np.random.default_rng(0)), 3).values()
        table.add_row(
            function.__name__, f"{plain * 1e3:.1f} ms", *(f"{plain / x:.2f}" for x in ours)
        )
    console.print(table)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("memory", "work"):
        {"memory": memory, "work": work}[part]()
