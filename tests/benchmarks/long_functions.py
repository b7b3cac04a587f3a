"""How compile time grows with a function's length: `python tests/benchmarks/long_functions.py`.

Each style of function goes through the whole of `jit` at 200 and at 2,000 lines. The exit status
is 1 if any takes over 15 times as long at the greater length. Name styles to run only those.
"""

import gc
import linecache
import sys
import time

import numpy as np

import graphkit as gk

SHORT, LONG, LIMIT = 200, 2000, 15
# Each is repeated, with `i` counting from 1 and `h` for `i - 1`, and the last `v` is returned.
STYLES = {
    "arrays": "v{i} = np.sin(v{h}) / {i} + y",
    "reductions": "v{i} = v{h} - v{h}.mean() * y",
    "in-place": "x[1:] += y[:-1] * {i}\nv{i} = x",
    "scalars": "v{i} = y[{i} % 7] * 0.5 + x[1]\nx[{i} % 5] = v{i}",
    "branches": "if v{h}[0] > {i}:\n    v{i} = v{h} + y\nelse:\n    v{i} = v{h} - 1",
    "returns": "v{i} = v{h} + y\nif v{i}[0] > 1e9:\n    return v{i}",
    "loops": "v{i} = np.empty_like(x)\nfor j in range(len(x)):\n    v{i}[j] = v{h}[j] + y[j]",
    "calls": "v{i} = np.roll(helper(v{h}), 1)",
}


def helper(x):
    return x * 0.5 + 1


def function_of(style, lines):
    template = STYLES[style]
    count = lines // len(template.splitlines())
    body = "\n".join(template.format(i=i, h=i - 1) for i in range(1, count + 1))
    source = f"def f(x, y):\nv0 = x\n{body}\nreturn v{count}".replace("\n", "\n    ") + "\n"
    file = f"<{style} {time.perf_counter_ns()}>"  # A new name, so that nothing is cached.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"np": np, "helper": helper}
    exec(compile(source, file, "exec"), scope)
    return scope["f"]


def measure(style, lines):
    """The CPU seconds of `jit`, and of staging alone. The kernel's result is checked."""
    x, y = np.random.default_rng(0).random((2, 100))
    functions = function_of(style, lines), function_of(style, lines)
    compiled = gk.jit(functions[0])
    seconds = []
    for action in lambda: compiled.kernel(x, y), lambda: gk.stage(functions[1], x, y):
        gc.collect()
        start = time.process_time()
        action()
        seconds.append(time.process_time() - start)
    compiled.check(x, y)
    return seconds


def main(styles):
    print(f"{'style':12}{SHORT:>8} lines{LONG:>8} lines{'ratio':>8}{'staging alone':>16}")
    worst = 0.0
    for style in styles:
        short = np.min([measure(style, SHORT) for _ in range(3)], axis=0)
        long = measure(style, LONG)
        ratio, staging = long / short
        worst = max(worst, ratio)
        print(f"{style:12}{short[0]:12.2f} s{long[0]:12.2f} s{ratio:8.1f}{staging:16.1f}")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or STYLES))
