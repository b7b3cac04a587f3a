"""More whole-array code, in the format of kernels.py."""

import numpy as np

KERNELS = {}
N = 2_000_000


def kernel(make_args):
    def register(function):
        KERNELS[function.__name__] = "array", function, lambda: make_args(np.random.default_rng(0))
        return function

    return register


@kernel(lambda r: (r.standard_normal((2000, 1000)),))
def row_softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@kernel(lambda r: (r.standard_normal((8000, 256)), r.random(256), r.random(256)))
def batch_norm(x, gain, bias):
    return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) * gain + bias


@kernel(lambda r: tuple(r.random(N) for _ in range(4)))
def haversine(lat1, lon1, lat2, lon2):
    a = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371.0 * np.arcsin(np.sqrt(a))


@kernel(lambda r: (r.random((1000, 1000)), 10))
def jacobi(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


@kernel(lambda r: (*(r.random(N) for _ in range(4)), 0.01))
def adam(weights, gradient, m, v, rate):
    m *= 0.9
    m += 0.1 * gradient
    v[:] = 0.999 * v + 0.001 * gradient**2
    weights -= rate * m / (np.sqrt(v) + 1e-8)


@kernel(lambda r: (r.standard_normal(N),))
def masked_updates(x):
    y = 3.0 * x + 1.0
    y[y < 0] = 0
    y[y > 2] = 2
    return y


@kernel(lambda r: (r.random((N // 3, 3)),))
def unit_vectors(v):
    return v / np.linalg.norm(v, axis=1, keepdims=True)


@kernel(lambda r: (r.random((1000, 3)), r.random(1000)))
def gravity(position, mass):
    gap = position[None, :, :] - position[:, None, :]
    inverse_cube = ((gap**2).sum(axis=-1) + 1e-3) ** -1.5
    return (gap * (inverse_cube * mass)[:, :, None]).sum(axis=1)


@kernel(lambda r: (r.integers(0, 256, (1000, 1000, 3), dtype=np.uint8),))
def grayscale(image):
    gray = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    return np.clip(1.2 * (gray - 128) + 128, 0, 255).astype(np.uint8)


@kernel(lambda r: (r.random(N), r.random(N)))
def correlation(x, y):
    dx, dy = x - x.mean(), y - y.mean()
    return (dx * dy).sum() / np.sqrt((dx * dx).sum() * (dy * dy).sum())


@kernel(lambda r: (r.random(N), r.random(N)))
def arc_length(x, y):
    return np.sqrt(np.diff(x) ** 2 + np.diff(y) ** 2).sum()


@kernel(lambda r: (r.random(N), r.random(N)))
def monte_carlo(x, y):
    return 4 * np.count_nonzero(x * x + y * y < 1) / len(x)


@kernel(lambda r: (r.random((1000, 1000)) < 0.3, 5))
def life_by_rolls(alive, steps):
    for _ in range(steps):
        cells = alive.astype(np.int8)
        rows = cells + np.roll(cells, 1, 0) + np.roll(cells, -1, 0)
        around = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - cells
        alive = (around == 3) | (alive & (around == 2))
    return alive


@kernel(lambda r: (r.standard_normal((4000, 256)), r.standard_normal((256, 256)), r.random(256)))
def dense_layer(x, w, bias):
    z = x @ w + bias
    return z / (1.0 + np.exp(-z))


@kernel(lambda r: (np.asfortranarray(r.random((1500, 1500))), r.random(1500)))
def weighted_columns(a, w):
    return ((a - 0.5) ** 2 * w).sum(axis=0), np.abs(a - w[:, None]).max(axis=1)
