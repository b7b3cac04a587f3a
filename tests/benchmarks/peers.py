"""The kernels of kernels.py as a user of Numba, JAX or numexpr would write them.

Each form takes and returns NumPy values and updates its arguments, as the plain function does.
Numba gets the plain function where it can compile it, and otherwise a rewrite; its parallel form
has `prange` on every loop that allows it. Nobody gets fast-math flags.
"""

import importlib.util
import math
import types
from collections.abc import Callable

import numpy as np


def peers(name, function) -> dict[str, Callable]:
    """The forms of one kernel by library, none compiled yet. Missing libraries are left out."""
    found = {}
    for library, forms in ("numba", _numba), ("jax", _jax), ("numexpr", _numexpr):
        if importlib.util.find_spec(library) is not None:
            found |= forms(name, function)
    return found


def _numba(name, function):
    import numba
    from numba import prange

    def gelu(x):  # Python's constants would make it float64.
        half, one = np.float32(0.5), np.float32(1.0)
        scale, cubic = np.float32(0.7978845608), np.float32(0.044715)
        return half * x * (one + np.tanh(scale * (x + cubic * x * x * x)))

    def layer_norm(x, gain, bias):  # Numba's mean takes no axis.
        out = np.empty_like(x)
        for i in prange(x.shape[0]):
            mean = x[i].mean()
            variance = 0.0
            for j in range(x.shape[1]):
                variance += (x[i, j] - mean) ** 2
            deviation = np.sqrt(variance / x.shape[1] + 1e-5)
            for j in range(x.shape[1]):
                out[i, j] = gain[j] * (x[i, j] - mean) / deviation + bias[j]
        return out

    def nearest(points, centres):
        out = np.empty(len(points), np.int64)
        for i in prange(len(points)):
            best, at = np.inf, 0
            for j in range(len(centres)):
                squared = 0.0
                for k in range(points.shape[1]):
                    squared += (points[i, k] - centres[j, k]) ** 2
                if squared < best:
                    best, at = squared, j
            out[i] = at
        return out

    def matmul(a, b):
        out = np.zeros((a.shape[0], b.shape[1]))
        for i in prange(a.shape[0]):
            for j in range(b.shape[1]):
                for k in range(a.shape[1]):
                    out[i, j] += a[i, k] * b[k, j]
        return out

    def convolve(image, weights):
        out = np.empty((image.shape[0] - 2, image.shape[1] - 2))
        for y in prange(out.shape[0]):
            for x in range(out.shape[1]):
                total = 0.0
                for dy in range(3):
                    for dx in range(3):
                        total += image[y + dy, x + dx] * weights[dy, dx]
                out[y, x] = total
        return out

    def soft_threshold(x, level):
        for i in prange(len(x)):
            if x[i] > level:
                x[i] -= level
            elif x[i] < -level:
                x[i] += level
            else:
                x[i] = 0.0

    def potential_energy(position, mass):
        energy = 0.0
        for i in prange(len(mass)):
            for j in range(i + 1, len(mass)):
                squared = 0.0
                for axis in range(3):
                    squared += (position[i, axis] - position[j, axis]) ** 2
                energy -= mass[i] * mass[j] / math.sqrt(squared)
        return energy

    def smooth_rows(x, alpha):
        out = np.empty_like(x)
        for row in prange(x.shape[0]):
            out[row, 0] = x[row, 0]
            for t in range(1, x.shape[1]):
                out[row, t] = alpha * x[row, t] + (1.0 - alpha) * out[row, t - 1]
        return out

    def collatz_steps(starts):
        steps = np.zeros_like(starts)
        for i in prange(len(starts)):
            n = starts[i]
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps[i] += 1
        return steps

    rewritten = [gelu, layer_norm, nearest, matmul, convolve, soft_threshold]
    rewritten += [potential_energy, smooth_rows, collatz_steps]
    source = _named(name, rewritten) or function  # Without parallel=True, prange is range.
    forms = {"numba": numba.njit(source)}
    if name not in ("group_sum", "max_drawdown", "edit_distance"):
        forms["numba parallel"] = numba.njit(parallel=True)(source)
    return forms


def _jax(name, function):
    import jax
    import jax.numpy as jnp
    from jax import lax

    jax.config.update("jax_enable_x64", True)

    def wave(u, v, c, steps):
        def step(_, state):
            u, v = state
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            v = v.at[1:-1, 1:-1].add(c * (around - 4.0 * u[1:-1, 1:-1]))
            return u + c * v, v

        return lax.fori_loop(0, steps, step, (u, v))

    def matmul(a, b):
        return a @ b

    def convolve(image, weights):
        height, width = image.shape[0] - 2, image.shape[1] - 2
        window = [(dy, dx) for dy in range(3) for dx in range(3)]
        return sum(image[y : y + height, x : x + width] * weights[y, x] for y, x in window)

    def soft_threshold(x, level):
        return (jnp.where(x > level, x - level, jnp.where(x < -level, x + level, 0.0)),)

    def group_sum(keys, values, groups):
        return jnp.zeros(groups).at[keys].add(values)

    def max_drawdown(returns):
        def step(state, change):
            level = state[0] + change
            peak = jnp.maximum(state[1], level)
            return (level, peak, jnp.maximum(state[2], peak - level)), None

        return lax.scan(step, (0.0, 0.0, 0.0), returns)[0][2]

    def potential_energy(position, mass):
        squared = sum((column[:, None] - column) ** 2 for column in position.T)
        return -jnp.triu(mass[:, None] * mass / jnp.sqrt(squared), 1).sum()

    def smooth_rows(x, alpha):
        def step(previous, column):
            value = alpha * column + (1.0 - alpha) * previous
            return value, value

        return jnp.concatenate([x[:, :1], lax.scan(step, x[:, 0], x[:, 1:].T)[1].T], axis=1)

    rewritten = [wave, matmul, convolve, soft_threshold, group_sum, max_drawdown]
    source = _named(name, [*rewritten, potential_energy, smooth_rows])
    if name in ("two_products", "polynomial", "gelu", "layer_norm", "nearest", "huber_loss"):
        source = types.FunctionType(function.__code__, {"np": jnp})
    if source is None:
        return {}
    compiled = jax.jit(source, static_argnums=(2,) if name == "group_sum" else ())

    def call(*args):
        result = compiled(*args)
        if not isinstance(result, tuple):
            return np.asarray(result)[()]
        for argument, value in zip(args, result):  # A tuple holds the updated arguments.
            argument[...] = value

    return {"jax": call}


def _numexpr(name, function):
    from numexpr import evaluate

    def two_products(a, b, c, d):
        return evaluate("a * b + c * d")

    def polynomial(x):
        return evaluate("0.25 * x**4 - 1.5 * x**3 + 0.75 * x**2 - 2.0 * x + 1.0")

    def gelu(x):
        constants = dict(zip("hsc", np.float32([0.5, 0.7978845608, 0.044715])))
        return evaluate("h * x * (1 + tanh(s * (x + c * x * x * x)))", {"x": x, **constants})

    def layer_norm(x, gain, bias):
        values = {"x": x, "gain": gain, "bias": bias, "mean": x.mean(axis=-1, keepdims=True)}
        variance = evaluate("(x - mean)**2", values).mean(axis=-1, keepdims=True)
        values["deviation"] = np.sqrt(variance + 1e-5)
        return evaluate("gain * (x - mean) / deviation + bias", values)

    def nearest(points, centres):
        squares = evaluate("(p - c)**2", {"p": points[:, None, :], "c": centres[None, :, :]})
        return np.argmin(squares.sum(axis=2), axis=1)

    def wave(u, v, c, steps):
        values = {"s": u[2:, 1:-1], "n": u[:-2, 1:-1], "e": u[1:-1, 2:], "w": u[1:-1, :-2]}
        values |= {"m": u[1:-1, 1:-1], "v": v[1:-1, 1:-1], "c": c}
        for _ in range(steps):
            evaluate("v + c * (s + n + e + w - 4.0 * m)", values, out=values["v"])
            evaluate("u + c * v", out=u)

    def huber_loss(predicted, actual, delta):
        error = "abs(predicted - actual)"
        return evaluate(
            f"where({error} <= delta, 0.5 * {error}**2, delta * ({error} - 0.5 * delta))"
        ).mean()

    def soft_threshold(x, level):
        evaluate("where(x > level, x - level, where(x < -level, x + level, 0.0))", out=x)

    forms = [two_products, polynomial, gelu, layer_norm, nearest, wave, huber_loss, soft_threshold]
    source = _named(name, forms)
    return {} if source is None else {"numexpr": source}


def _named(name, functions):
    return next((function for function in functions if function.__name__ == name), None)
