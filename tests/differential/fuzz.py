"""Long runs of the differential test. From the root of the checkout:

PYTHONPATH=.:tests python -m differential.fuzz 0 16000 --backend numpy --jobs 2
"""

import argparse
import concurrent.futures
import functools
import itertools
import os
import sys
import tempfile
from collections import Counter

from differential.harness import Trial
from differential.reproducers import reproducer
from differential.sources import THEMES
from differential.workers import Worker

BATCH = 200
"""The programs that one process runs. It keeps every C library that it loads."""


def run_seeds(draw, seeds):
    """What happened, counted, and the failure of each seed that has one."""
    tally, failures = Counter(), {}
    with Worker() as worker:
        for seed in seeds:
            trial = draw(seed)
            counts, failure = trial.run_in(worker)
            tally.update(counts)
            tally.update(["programs", f"theme: {trial.theme}"])
            if failure:
                failures[seed] = failure
    return tally, failures


def summary(tally):
    lines = []
    for name, count in sorted(tally.items()):
        if name != "seconds":
            whole = "calls" if name.startswith(("calls", "free")) else "programs"
            share = "" if name == whole else f"{count / tally[whole]:6.1%} of {whole}"
            lines.append(f"{count:8}  {name:60} {share}".rstrip())
    lines.append(f"{tally['seconds']:8.0f}  processor seconds")
    return "\n".join(lines)


def run_batches(draw, seeds, pool):
    batches = [seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH)]
    tally, failures = Counter(), {}
    for counts, found in pool.map(functools.partial(run_seeds, draw), batches):
        tally.update(counts)
        failures |= found
        print(f"{tally['programs']} programs, {len(failures)} failed", file=sys.stderr)
        for seed, failure in found.items():
            print(f"  seed {seed}: {failure.kind}", file=sys.stderr)
    return tally, failures


def seeds_by_kind(draw, failures):
    groups = {}
    for seed, failure in failures.items():
        groups.setdefault(f"{failure.kind} ({draw(seed).theme})", []).append(seed)
    return dict(sorted(groups.items()))


def parse_arguments():
    parser = argparse.ArgumentParser(description="Compare random functions with their kernels.")
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="one past the last seed")
    parser.add_argument("--backend", choices=["numpy", "c", "orders"], default="numpy")
    parser.add_argument("--theme", choices=THEMES, help="write only functions of this kind")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reduce", type=int, help="reduce only so many failures of each kind")
    parser.add_argument("--seconds", type=float, default=30, help="the time to reduce one in")
    return parser.parse_args()


def main():
    options = parse_arguments()
    seeds = range(options.start, options.start + 1 if options.stop is None else options.stop)
    draw = functools.partial(
        Trial.draw, backend=options.backend, theme=options.theme, budgets=("memory", "work")
    )
    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        tally, failures = run_batches(draw, seeds, pool)
        groups = seeds_by_kind(draw, failures)
        print(summary(tally), flush=True)
        for kind, group in groups.items():
            print(f"FAILED {len(group)}: {kind}; seeds", *group[:20], flush=True)

        def explain(seed):
            return reproducer(draw(seed), failures[seed], options.seconds)

        # One of each kind comes first, so that the rest can be left unread.
        rounds = list(itertools.zip_longest(*groups.values()))[: options.reduce]
        chosen = [seed for row in rounds for seed in row if seed is not None]
        for seed, text in zip(chosen, pool.map(explain, chosen)):
            print(f"\n---- seed {seed}\n{text}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, which counts as work.
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:  # For the C libraries.
        sys.exit(main())
