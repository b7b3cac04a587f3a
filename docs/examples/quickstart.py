"""Compile two ordinary functions, read what graphkit did to them, and time the result."""

import time

import numpy as np
from rich import print

import graphkit as gk


def layer_norm(x, gain):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt(variance + 1e-5)


def smooth_rows(x, alpha):
    out = x.copy()
    for row in range(x.shape[0]):
        for t in range(1, x.shape[1]):
            out[row, t] = alpha * x[row, t] + (1.0 - alpha) * out[row, t - 1]
    return out


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


rng = np.random.default_rng(0)
for function, args in [
    (layer_norm, (rng.random((4000, 1000)), rng.random(1000))),
    (smooth_rows, (rng.random((1000, 300)), 0.1)),
]:
    kernel = gk.jit(function)
    print(kernel.explain(*args))
    kernel.check(*args)  # The same answer as the plain function, or an error.
    plain, compiled = (min(seconds(f, *args) for _ in range(3)) for f in (function, kernel))
    print(
        f"\n[bold]{function.__name__}: {plain * 1e3:.1f} ms plain, {compiled * 1e3:.1f} ms "
        f"compiled, a speed-up of {plain / compiled:.1f}×[/]\n"
    )
