"""Long runs of the differential test. From the root of the checkout:

PYTHONPATH=.:tests python -m differential.fuzz 0 20000 --backend numpy --jobs 2
"""

import argparse
import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import sys
import tempfile
import warnings
from collections import Counter

from differential.harness import Failure, Trial

BATCH = 100


def run_seeds(seeds, backend):
    """What happened, counted, and the failures by seed."""
    tally, failures = Counter(), {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for seed in seeds:
            tally["programs"] += 1
            if failure := Trial.draw(seed, backend).run(tally):
                failures[seed] = failure
    return tally, failures


def explain(seed, backend, failure):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trial = Trial.draw(seed, backend)
        reduced = trial.reduced(failure) if failure.call else trial
        return f"---- seed {seed}: {failure.kind}\n{reduced.describe()}\n"


def isolated(function, *args):
    """The result from another process, or None if that dies, as wrong C code can make it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["differential.harness", "networkx"])
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        with contextlib.suppress(concurrent.futures.BrokenExecutor):
            return pool.submit(function, *args).result()


def run_batch(seeds, backend):
    if found := isolated(run_seeds, seeds, backend):
        return found
    if len(seeds) == 1:
        return Counter(programs=1), {seeds[0]: Failure("the process died", "", None)}
    half = len(seeds) // 2
    first, second = run_batch(seeds[:half], backend), run_batch(seeds[half:], backend)
    return first[0] + second[0], first[1] | second[1]


def summary(tally):
    lines = []
    for name, count in sorted(tally.items()):
        whole = "calls" if name.startswith(("calls", "free")) else "programs"
        share = "" if name == whole else f"{count / tally[whole]:6.1%} of {whole}"
        lines.append(f"{count:8}  {name:45} {share}".rstrip())
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description="Compare random functions with their kernels.")
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="one past the last seed")
    parser.add_argument("--backend", choices=["numpy", "c", "orders"], default="numpy")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reduce", type=int, default=3, help="failures of each kind to reduce")
    options = parser.parse_args()
    seeds = range(options.start, options.start + 1 if options.stop is None else options.stop)
    batches = [seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH)]
    work = functools.partial(run_batch, backend=options.backend)
    tally, kinds = Counter(), {}
    for counts, failures in concurrent.futures.ThreadPoolExecutor(options.jobs).map(work, batches):
        tally.update(counts)
        for seed, failure in failures.items():
            kinds.setdefault(failure.kind, []).append(seed)
            if len(kinds[failure.kind]) <= options.reduce:
                report = isolated(explain, seed, options.backend, failure)
                source = Trial.draw(seed, options.backend).source
                print(report or f"---- seed {seed}: {failure.kind}\n{source}", flush=True)
    print(summary(tally))
    for kind, failed in kinds.items():
        print(f"FAILED {len(failed)}: {kind}; seeds {' '.join(map(str, failed[:20]))}")
    return bool(kinds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:  # For the C libraries.
        sys.exit(main())
