"""Numerical programs as people write them. See `oracle.ARGUMENTS` for what the parameters get."""

import math

import numpy as np
import pytest
from frontend.oracle import Point, check, functions_of


def conjugate_gradient(S, y):
    x = np.zeros_like(y)
    r = y - S @ x
    d, old = r.copy(), r @ r
    for iteration in range(1, 100):
        Sd = S.dot(d)
        alpha = old / (d @ Sd)
        x += alpha * d
        r -= alpha * Sd
        new = r @ r
        if np.sqrt(new) < 1e-6:
            break
        d, old = r + new / old * d, new
    else:
        raise RuntimeError(f"no convergence after {iteration} steps")
    return {"solution": x, "iterations": iteration}


def lu_with_pivoting(A):
    n = A.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(A[k:, k]))
        if A[pivot, k] == 0:
            raise np.linalg.LinAlgError("singular")
        if pivot != k:
            A[[k, pivot]] = A[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return order


def householder(M):
    R = M.T.copy()
    for j in range(min(R.shape)):
        v = R[j:, j].copy()
        v[0] += math.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        R[j:] -= 2 * v[:, np.newaxis] * (v @ R[j:])
    return np.triu(R)


def _bisect(f, low, high, tolerance=1e-9):
    while True:
        middle = (low + high) / 2
        for _ in range(2):
            if low > high:
                break
        if high - low < tolerance:
            return middle
        low, high = (middle, high) if f(low) * f(middle) > 0 else (low, middle)


def root_of_a_closure(a):
    return _bisect(lambda t: math.cos(t) - a * t, 0, 2)


def _rk4(f, state, dt, *args):
    k1 = f(state, *args)
    k2 = f(state + dt / 2 * k1, *args)
    k3 = f(state + dt / 2 * k2, *args)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + f(state + dt * k3, *args))


def lorenz(v3, m, a):
    def slope(state, sigma, rho=28):
        x, y, z = state
        return np.array([sigma * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    path = np.empty((m, 3))
    for step in range(m):
        path[step] = v3 = _rk4(slope, v3, 0.01, 10 * a)
    return path


def adam(x, settings):
    moments = {"first": 0, "second": 0}
    first, second = moments["first"], moments["second"]
    for t in range(1, settings.steps + 1):
        gradient = 2 * (x - settings.weights)
        first = 0.9 * first + 0.1 * gradient
        second = 0.99 * second + 0.01 * gradient**2
        x = x - settings.rate * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.99**t)) + 1e-8)
    return x


def train_network(layers, x, y, n):
    for _ in range(n):
        activations = [x]
        for W in layers:
            activations.append(np.tanh(W @ activations[-1]))
        delta = activations[-1] - y
        for i in reversed(range(len(layers))):
            delta = delta * (1 - activations[i + 1] ** 2)
            gradient, delta = np.outer(delta, activations[i]), layers[i].T @ delta
            layers[i] -= 0.1 * gradient
    return activations[-1]


def functional_training(layers, x, n):
    for _ in range(n):
        layers = [W - 0.01 * np.outer(W @ x, x) for W in layers]
    return layers


def carried_dict_and_tuple(point, named, n):
    for _ in range(n):
        point = Point(point.u + named["w"], point.v / 2)
        named = {**named, "bias": named["bias"] + point.v}
    return point, named


def k_means(M, rng):
    centres = M[rng.choice(len(M), 2, replace=False)]
    previous = None
    for _ in range(10):
        labels = ((M[:, None] - centres) ** 2).sum(-1).argmin(1)
        if previous is not None and np.array_equal(labels, previous):
            break
        centres = np.array([M[labels == j].mean(axis=0) for j in range(2)])
        previous = labels
    return centres, labels


def metropolis(rng, m):
    spins = rng.choice([-1, 1], size=(4, 4))
    for _ in range(m):
        i, j = rng.integers(0, 4, 2)
        field = sum(spins[(i + di) % 4, (j + dj) % 4] for di, dj in [(0, 1), (1, 0), (-1, 0)])
        if field * spins[i, j] <= 0 or rng.random() < math.exp(-field * spins[i, j]):
            spins[i, j] *= -1
    return spins


def _fft(z):
    if len(z) <= 1:
        return z
    even, odd = _fft(z[::2]), _fft(z[1::2])
    turned = np.exp(-2j * np.pi * np.arange(len(z) // 2) / len(z)) * odd
    return np.concatenate([even + turned, even - turned])


def recursive_fft(z):
    return _fft(z[: 1 << (len(z).bit_length() - 1)])


def spectrogram(x, n):
    window = np.hanning(n)
    frames = [x[start : start + n] * window for start in range(0, len(x) - n + 1, 2)]
    return np.abs(np.fft.rfft(np.stack(frames), axis=1))


def heap_sort(x):
    def sift(root, end):
        while (child := 2 * root + 1) < end:
            if child + 1 < end and x[child] < x[child + 1]:
                child += 1
            if x[root] >= x[child]:
                return
            x[root], x[child] = x[child], x[root]
            root = child

    for start in range(len(x) // 2 - 1, -1, -1):
        sift(start, len(x))
    for end in range(len(x) - 1, 0, -1):
        x[0], x[end] = x[end], x[0]
        sift(0, end)


def binary_search(k, n):
    k = np.sort(k)
    low, high = 0, len(k) - 1
    while low <= high:
        middle = (low + high) >> 1
        if k[middle] == n:
            return middle
        elif k[middle] < n:
            low = middle + 1
        else:
            high = middle - 1
    return -1


def return_from_an_inner_loop(A):
    for i in range(len(A)):
        for j in range(1, len(A)):
            if A[i, j] > 1.5:
                return A[i, j], (i, j)
        A[i, 0] = 1
    return A[0, 0], (-1, -1)


def return_in_loop_and_else(x):
    for i, v in enumerate(x):
        if v > 1:
            return i
    else:
        return -1


def primes_with_loop_else(m):
    count = 0
    for candidate in range(2, 3 * m):
        for divisor in range(2, math.isqrt(candidate) + 1):
            if candidate % divisor == 0:
                break
        else:
            count += 1
            continue
        count += 100
    return count


def edit_distance(k, u):
    previous = np.arange(len(u) + 1)
    for i, left in enumerate(k, start=1):
        current = np.full_like(previous, i)
        for j, right in enumerate(u % 8, start=1):
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (left != right))
        previous = current
    return int(previous[-1])


def kalman(x):
    state, P = np.zeros(2), np.eye(2)
    F, H = np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0.0]])
    likelihood = 0
    for value in x:
        state, P = F @ state, F @ P @ F.T + 0.01 * np.eye(2)
        residual, spread = value - H @ state, H @ P @ H.T + 1
        gain = P @ H.T @ np.linalg.inv(spread)
        state, P = state + gain @ residual, (np.eye(2) - gain @ H) @ P
        likelihood -= 0.5 * (residual[0] ** 2 / spread[0, 0] + np.log(spread.item()))
    return state, likelihood


def sigma_clip(x):
    while True:
        keep = abs(x - np.median(x)) < 1.5 * x.std()
        if keep.all() or keep.sum() < 3:
            return x.mean(), x.size
        x = x[keep]


def adaptive_steps(a):
    t, y, dt, rejected = 0, 1, 0.5, 0
    while t < 1:
        coarse, fine = y * (1 - a * dt), y * (1 - a * dt / 2) ** 2
        if abs(coarse - fine) > 1e-3:
            dt, rejected = dt / 2, rejected + 1
            continue
        t, y, dt = t + dt, fine, min(dt * 1.5, 1 - t)
    print(f"{rejected} rejected")
    return y


def romberg(a):
    table = np.zeros((4, 4))
    for i in range(4):
        grid = np.linspace(0, a, 2**i + 1)
        table[i, 0] = np.trapezoid(np.sin(grid), grid)
        for j in range(1, i + 1):
            table[i, j] = (4**j * table[i, j - 1] - table[i - 1, j - 1]) / (4**j - 1)
    return table[-1, -1]


def halving_steps(x, n):
    for i in range(n):
        x = x + 2**-i + 10 ** (-i - 1)
    return x


def optional_arguments(x, flag):
    def smooth(x, weights=None, mode="same", out=None):
        if weights is None:
            weights = np.ones(3) / 3
        if mode not in ("same", "valid"):
            raise ValueError("unknown mode " + mode)
        out = np.empty_like(x) if out is None else out
        out[:] = np.convolve(x, weights, mode)
        return (out, weights) if flag else out

    return smooth(x), smooth(x, [0.5, 0.5], out=x)


def assigned_on_some_paths(x):
    for i in range(len(x)):
        if i == 0 or x[i] > best:  # noqa: F821
            best, where = x[i], i  # noqa: F841
    return where


def many_exits_then_a_range(x, n):
    for v in x:
        if v > 99:
            return 0.0
    steps, window = range(n + 1), slice(1, n + 1)
    for v in x:
        if v > 98:
            return 1.0
    return sum(x[i] for i in steps) + x[window].sum()


def list_changed_as_it_is_read(a):
    items = [a, 1.0, 2.0]
    for i, item in enumerate(items):
        if i < 2:
            items[i + 1] += item
    return items


@pytest.mark.parametrize("function", functions_of(globals()))
def test_program(function):
    check(function)
