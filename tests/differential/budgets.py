"""Whether a kernel stays near the plain function's memory and work when its loops are long.

The plain function is slow at such sizes, so it runs only when the kernel looks costly, and only for
as long as it takes to tell.
"""

import ast
import contextlib
import io
import math
import re
import time
import tracemalloc

import numpy as np
from differential.inputs import PARAMETERS
from differential.timing import within
from differential.variations import WORK_LIMIT

from graphkit.passes.check.compare import copy_arguments
from graphkit.passes.check.metered import MeteredRun

SPARE_BYTES = 32 * 2**20
ITERATIONS = 5_000_000
"""One float for each of these is more than the spare bytes."""
SCALE = 100
"""The plain function runs to its end with this many times fewer iterations."""
SLOWDOWN = 10
NOTICEABLE_SECONDS = 0.04
KERNEL_SECONDS = 0.3
"""A kernel whose loops stay in Python is stopped after this long."""


def sizes(source, stage, arguments):
    """The n = m at which the deepest nest has about `ITERATIONS`, and `SCALE` times fewer."""
    small, larger = (MeteredRun(stage(x), x, WORK_LIMIT).work for x in map(arguments, (6, 12)))
    ranks = [
        len(" ".join(PARAMETERS[name][1]).replace("*", "").split())
        for name in re.findall(r"\w+", source.partition("\n")[0])
        if name in PARAMETERS
    ]
    square = 2 * bool(re.search(r"\(n, [nm]|\(m, n|None[],]", source))
    growth = math.ceil(math.log2(larger / small) - 0.2)
    depth = max(1, growth, square, _depth(ast.parse(source)), *ranks)
    return round(ITERATIONS ** (1 / depth)), round((ITERATIONS / SCALE) ** (1 / depth))


def _depth(node):
    is_loop = isinstance(node, ast.For | ast.While)
    reduces = isinstance(node, ast.Attribute) and node.attr in ("sum", "max", "min", "dot")
    return (is_loop or reduces) + max(map(_depth, ast.iter_child_nodes(node)), default=0)


def excess_memory(function, kernel, args, smaller_args):
    """In words, how the kernel needs too much memory, or None."""
    peak, _ = _peak(kernel, args, KERNEL_SECONDS)
    if peak <= SPARE_BYTES:
        return None
    at_first, _ = _peak(function, args, NOTICEABLE_SECONDS)
    when_smaller, returned = _peak(function, smaller_args, 10 * KERNEL_SECONDS)
    plain = max(at_first, SCALE * when_smaller)
    if not returned or peak <= plain + SPARE_BYTES:
        return None
    return f"it needs {peak / 2**20:.0f} MB, and the plain function at most {plain / 2**20:.0f} MB"


def excess_work(function, kernel, args, _):
    """In words, how the kernel takes too much processor time, twice in a row, or None."""
    for _ in range(2):
        seconds, _ = _time(kernel, args, KERNEL_SECONDS)
        if seconds < NOTICEABLE_SECONDS:
            return None
        plain, returned = _time(function, args, seconds / SLOWDOWN)
        if not returned or plain * SLOWDOWN > seconds:
            return None
    return f"it takes {seconds:.3f} s or more, and the plain function {plain:.4f} s"


def _peak(function, args, limit):
    args = copy_arguments(args)
    tracemalloc.start()
    try:
        ending = within(limit, _attempt, function, args)
        _, peak = tracemalloc.get_traced_memory()
        return math.inf if isinstance(ending, MemoryError) else peak, ending is True
    finally:
        tracemalloc.stop()


def _time(function, args, limit):
    args = copy_arguments(args)
    start = time.process_time()
    returned = within(limit, _attempt, function, args) is True
    return time.process_time() - start, returned


def _attempt(function, args):
    """True, or what the function raises."""
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        try:
            function(*args)
        except Exception as error:
            return error
    return True


CHECKS = {"memory": excess_memory, "work": excess_work}
