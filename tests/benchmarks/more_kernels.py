"""More loop programs, written as people write them, in the format of `kernels.py`.

Each `make_args` takes a size too, so that the tests can run the same programs on little data:
SMALL maps a name to a function that gives such arguments.
"""

import math

import numpy as np

KERNELS = {}
SMALL = {}


def kernel(group, size, make_args):
    def register(function):
        name = function.__name__
        KERNELS[name] = (group, function, lambda: make_args(np.random.default_rng(0), size))
        SMALL[name] = lambda n=9: make_args(np.random.default_rng(n), n)
        return function

    return register


def dominant(r, n):
    """A symmetric matrix that is safe to factor."""
    a = r.random((n, n))
    return a + a.T + 2 * n * np.eye(n)


def csr(r, n):
    indptr = np.concatenate([[0], np.cumsum(r.integers(0, 16, n))]).astype(np.int32)
    return indptr, r.integers(0, n, indptr[-1], np.int32), r.random(indptr[-1]), r.random(n)


# ---- Dense linear algebra ----


@kernel(
    "loop",
    90,
    lambda r, n: (1.5, r.random((n, n + 1)), r.random((n + 1, n)), 0.5, r.random((n, n))),
)
def gemm(alpha, a, b, beta, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] *= beta
        for k in range(a.shape[1]):
            for j in range(c.shape[1]):
                c[i, j] += alpha * a[i, k] * b[k, j]


@kernel("loop", 90, lambda r, n: (r.random(n * n), r.random(n * n), n))
def flat_matmul(a, b, n):
    c = np.empty(n * n)
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(n):
                total += a[i * n + k] * b[k * n + j]
            c[i * n + j] = total
    return c


@kernel("loop", 600, lambda r, n: (r.random((n, n + 2)), r.random(n + 2)))
def atax(a, x):
    rows, columns = a.shape
    y = np.zeros(columns)
    for i in range(rows):
        dot = 0.0
        for j in range(columns):
            dot += a[i][j] * x[j]
        for j in range(columns):
            y[j] += a[i][j] * dot
    return y


@kernel("loop", 110, lambda r, n: (r.random((n + 3, n)),))
def covariance(data):
    n, m = data.shape
    mean = np.zeros(m)
    for j in range(m):
        for i in range(n):
            mean[j] += data[i, j]
        mean[j] /= n
    cov = np.zeros((m, m))
    for i in range(m):
        for j in range(i, m):
            for k in range(n):
                cov[i, j] += (data[k, i] - mean[i]) * (data[k, j] - mean[j])
            cov[i, j] /= n - 1
            cov[j, i] = cov[i, j]
    return cov


@kernel("loop", 130, lambda r, n: (dominant(r, n),))
def lu(a):
    n = len(a)
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]


@kernel("loop", 160, lambda r, n: (dominant(r, n),))
def cholesky(a):
    n = len(a)
    low = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            total = 0.0
            for k in range(j):
                total += low[i, k] * low[j, k]
            if i == j:
                low[i, j] = math.sqrt(a[i, i] - total)
            else:
                low[i, j] = (a[i, j] - total) / low[j, j]
    return low


@kernel("loop", 1000, lambda r, n: (dominant(r, n), r.random(n)))
def back_substitute(u, b):
    n = len(b)
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        total = b[i]
        for j in range(i + 1, n):
            total -= u[i, j] * x[j]
        x[i] = total / u[i, i]
    return x


@kernel("loop", 300, lambda r, n: (dominant(r, n), r.random(n), 8))
def jacobi_solve(a, b, rounds):
    n = len(b)
    x = np.zeros(n)
    for _ in range(rounds):
        new = np.empty(n)
        for i in range(n):
            total = 0.0
            for j in range(n):
                if j != i:
                    total += a[i, j] * x[j]
            new[i] = (b[i] - total) / a[i, i]
        x = new
    return x


@kernel("loop", 900, lambda r, n: (r.random((n, n)),))
def transpose_in_place(a):
    trace = 0.0
    for i in range(len(a)):
        trace += a[i, i]
        for j in range(i):
            a[i, j], a[j, i] = a[j, i], a[i, j]
    return trace


# ---- Stencils and signals ----


@kernel("loop", 200, lambda r, n: (r.random((n, n)), 8))
def heat(u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, v = v, u
    return u


@kernel("loop", 300_000, lambda r, n: (r.random(n), 0.3))
def periodic_advection(u, c):
    n = len(u)
    out = np.empty(n)
    for i in range(n):
        out[i] = u[i] - c * (u[(i + 1) % n] - u[i - 1])
    return out


@kernel("loop", 200, lambda r, n: (r.integers(0, 2, (n, n + 1), np.uint8),))
def life(board):
    rows, columns = board.shape
    out = np.zeros_like(board)
    for i in range(rows):
        for j in range(columns):
            alive = 0
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    if di != 0 or dj != 0:
                        alive += board[(i + di) % rows, (j + dj) % columns]
            if alive == 3 or (alive == 2 and board[i, j] == 1):
                out[i, j] = 1
    return out


@kernel("loop", 200, lambda r, n: (r.random((n, n + 2)),))
def blur_with_edges(image):
    height, width = image.shape
    out = np.empty_like(image)
    for y in range(height):
        for x in range(width):
            total, count = 0.0, 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    if 0 <= y + dy < height and 0 <= x + dx < width:
                        total += image[y + dy, x + dx]
                        count += 1
            out[y, x] = total / count
    return out


@kernel("loop", 30_000, lambda r, n: (r.random(n + 32), r.random(32)))
def fir(x, taps):
    y = np.zeros(len(x) - len(taps) + 1)
    for i in range(len(y)):
        for k in range(len(taps)):
            y[i] += taps[k] * x[i + k]
    return y


@kernel("loop", 60_000, lambda r, n: (r.random(n + 8), 8))
def rolling_range(x, width):
    out = np.empty(len(x) - width + 1)
    for i in range(len(out)):
        window = x[i : i + width]
        out[i] = window.max() - window.min()
    return out


@kernel("loop", 500, lambda r, n: (r.random(n),))
def dft(x):
    n = len(x)
    real, imaginary = np.zeros(n), np.zeros(n)
    for k in range(n):
        for t in range(n):
            angle = 2 * math.pi * k * t / n
            real[k] += x[t] * math.cos(angle)
            imaginary[k] -= x[t] * math.sin(angle)
    return real, imaginary


@kernel("loop", 600, lambda r, n: (r.random((n, n + 1)),))
def integral_image(image):
    out = image.copy()
    for i in range(out.shape[0]):
        for j in range(1, out.shape[1]):
            out[i, j] += out[i, j - 1]
    for i in range(1, out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += out[i - 1, j]
    return out


@kernel("loop", 1_000_000, lambda r, n: (r.random(n),))
def prefix_sum(x):
    out = np.zeros(len(x) + 1)
    for i in range(len(x)):
        out[i + 1] = out[i] + x[i]
    return out


@kernel("serial", 400, lambda r, n: (r.random((n, n)), 2))
def gauss_seidel(u, sweeps):
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@kernel("serial", 300_000, lambda r, n: (r.standard_normal(n), 0.9))
def envelope(x, decay):
    out = np.empty(len(x))
    level = 0.0
    for i in range(len(x)):
        power = math.sqrt(x[i] * x[i] + 1.0) * math.exp(-abs(x[i]))
        level = decay * level + power
        out[i] = math.log(1.0 + level)
    return out


# ---- Dynamic programming ----


@kernel("loop", 100, lambda r, n: (r.random((n, n)) * (1 - np.eye(n)),))
def floyd_warshall(dist):
    n = len(dist)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if dist[i, k] + dist[k, j] < dist[i, j]:
                    dist[i, j] = dist[i, k] + dist[k, j]


@kernel("loop", 200, lambda r, n: (r.integers(1, 30, n), r.integers(1, 90, n), 10 * n))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, dtype=np.int64)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[capacity]


@kernel("loop", 200, lambda r, n: (r.integers(1, 30, n), r.integers(1, 90, n), 10 * n))
def knapsack_table(weights, values, capacity):
    table = np.zeros((len(weights) + 1, capacity + 1), dtype=np.int64)
    for i in range(1, len(weights) + 1):
        for room in range(capacity + 1):
            if weights[i - 1] <= room:
                taken = table[i - 1, room - weights[i - 1]] + values[i - 1]
                table[i, room] = max(table[i - 1, room], taken)
            else:
                table[i, room] = table[i - 1, room]
    return table[-1, -1]


@kernel("serial", 600, lambda r, n: (r.integers(0, 4, n), r.integers(0, 4, n + 2)))
def common_subsequence(s, t):
    length = np.zeros((len(s) + 1, len(t) + 1), dtype=np.int32)
    for i in range(len(s)):
        for j in range(len(t)):
            if s[i] == t[j]:
                length[i + 1, j + 1] = length[i, j] + 1
            else:
                length[i + 1, j + 1] = max(length[i, j + 1], length[i + 1, j])
    return length[-1, -1]


@kernel("loop", 50, lambda r, n: (r.random((n, n)), r.random((4 * n, n))))
def viterbi(transition, emission):
    steps, states = emission.shape
    score = np.zeros((steps, states))
    back = np.zeros((steps, states), dtype=np.int64)
    for t in range(1, steps):
        for s in range(states):
            best, origin = -np.inf, 0
            for p in range(states):
                candidate = score[t - 1, p] + transition[p, s]
                if candidate > best:
                    best, origin = candidate, p
            score[t, s] = best + emission[t, s]
            back[t, s] = origin
    return score, back


@kernel("loop", 1500, lambda r, n: (r.random(n),))
def increasing_subsequence(x):
    length = np.ones(len(x), dtype=np.int64)
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i]:
                length[i] = max(length[i], length[j] + 1)
    return length.max()


@kernel("loop", 1200, lambda r, n: (r.random(n + 1), 0.45))
def binomial_tree(value, p):
    for level in range(len(value) - 1, 0, -1):
        for node in range(level):
            value[node] = p * value[node + 1] + (1 - p) * value[node]
    return value[0]


# ---- Sparse formats and graphs ----


@kernel("loop", 60_000, csr)
def csr_times_vector(indptr, indices, data, x):
    y = np.zeros(len(indptr) - 1)
    for row in range(len(y)):
        for k in range(indptr[row], indptr[row + 1]):
            y[row] += data[k] * x[indices[k]]
    return y


@kernel("loop", 20_000, lambda r, n: (*csr(r, n)[:2], 3))
def pagerank(indptr, targets, rounds):
    n = len(indptr) - 1
    rank = np.full(n, 1.0 / n)
    for _ in range(rounds):
        new = np.full(n, 0.15 / n)
        for node in range(n):
            degree = indptr[node + 1] - indptr[node]
            for edge in range(indptr[node], indptr[node + 1]):
                new[targets[edge]] += 0.85 * rank[node] / degree
        rank = new
    return rank


@kernel("loop", 800, lambda r, n: (r.random((n, n)) * (r.random((n, n)) < 0.2),))
def nonzero_entries(a):
    values = np.zeros(a.size)
    count = 0
    for x in a.ravel():
        if x != 0.0:
            values[count] = x
            count += 1
    return values[:count]


@kernel("loop", 1_000_000, lambda r, n: (10 * n // 9,))
def sieve(limit):
    prime = np.ones(limit, dtype=np.bool_)
    for p in range(2, int(math.sqrt(limit)) + 1):
        if prime[p]:
            for multiple in range(p * p, limit, p):
                prime[multiple] = False
    return prime[2:].sum()


# ---- Small neural networks ----


@kernel(
    "loop",
    80,
    lambda r, n: tuple(r.standard_normal(s, np.float32) for s in [(n, n + 1), (n + 1, n), n]),
)
def dense_relu(x, weights, bias):
    out = np.empty((x.shape[0], weights.shape[1]), dtype=x.dtype)
    for sample in range(x.shape[0]):
        for unit in range(weights.shape[1]):
            total = bias[unit]
            for k in range(x.shape[1]):
                total += x[sample, k] * weights[k, unit]
            out[sample, unit] = total if total > 0 else 0
    return out


@kernel("loop", 500, lambda r, n: (r.standard_normal((n, n + 1)),))
def softmax(scores):
    out = np.empty_like(scores)
    for i in range(scores.shape[0]):
        top = scores[i, 0]
        for j in range(scores.shape[1]):
            top = max(top, scores[i, j])
        total = 0.0
        for j in range(scores.shape[1]):
            out[i, j] = math.exp(scores[i, j] - top)
            total += out[i, j]
        for j in range(scores.shape[1]):
            out[i, j] /= total
    return out


@kernel("loop", 36, lambda r, n: (r.random((7, n, n)), r.random((8, 7, 3, 3))))
def conv_layer(x, filters):
    outputs, inputs, height, width = filters.shape
    out = np.zeros((outputs, x.shape[1] - height + 1, x.shape[2] - width + 1))
    for o in range(outputs):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                for c in range(inputs):
                    for u in range(height):
                        for v in range(width):
                            out[o, i, j] += x[c, i + u, j + v] * filters[o, c, u, v]
    return out


@kernel("loop", 200, lambda r, n: (r.random((2 * n, 2 * n)),))
def max_pool(x):
    out = np.empty((x.shape[0] // 2, x.shape[1] // 2))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.max(x[2 * i : 2 * i + 2, 2 * j : 2 * j + 2])
    return out


@kernel(
    "loop", 20_000, lambda r, n: (r.standard_normal((n, 12)), r.integers(0, 2, n), r.random(12))
)
def logistic_gradient(x, labels, weights):
    gradient = np.zeros_like(weights)
    for row, label in zip(x, labels):
        error = 1.0 / (1.0 + np.exp(-np.dot(row, weights))) - label
        gradient += error * row
    return gradient


# ---- Particles, clusters and searches ----


@kernel("loop", 300, lambda r, n: (r.random((n, 3)), r.random(n)))
def nbody_forces(position, mass):
    n = len(mass)
    force = np.zeros((n, 3))
    for i in range(n):
        for j in range(n):
            if i == j:
                continue
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            pull = mass[j] / (dx * dx + dy * dy + dz * dz) ** 1.5
            force[i, 0] += pull * dx
            force[i, 1] += pull * dy
            force[i, 2] += pull * dz
    return force


@kernel("loop", 250, lambda r, n: (r.random((n, 3)),))
def spring_forces(position):
    force = np.zeros_like(position)
    for i in range(len(position)):
        for j in range(i + 1, len(position)):
            gap = position[j] - position[i]
            pull = gap / np.linalg.norm(gap)
            force[i] += pull
            force[j] -= pull
    return force


@kernel("loop", 5000, lambda r, n: (r.random((n, 8)), r.random((12, 8))))
def kmeans_step(points, centres):
    sums = np.zeros_like(centres)
    counts = np.zeros(len(centres), dtype=np.int64)
    for i in range(len(points)):
        nearest, least = -1, np.inf
        for c in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < least:
                nearest, least = c, distance
        counts[nearest] += 1
        for d in range(points.shape[1]):
            sums[nearest, d] += points[i, d]
    return sums, counts


@kernel("loop", 800, lambda r, n: (r.random(n), r.random(n)))
def closest_pair(x, y):
    least, first, second = np.inf, 0, 0
    for i in range(len(x)):
        for j in range(i):
            distance = math.hypot(x[i] - x[j], y[i] - y[j])
            if distance < least:
                least, first, second = distance, i, j
    return least, first, second


@kernel("loop", 600_000, lambda r, n: (r.standard_normal(n), -2.0, 2.0, 50))
def histogram(x, low, high, bins):
    counts = np.zeros(bins, dtype=np.int64)
    for value in x:
        if low <= value < high:
            counts[int((value - low) / (high - low) * bins)] += 1
    return counts


@kernel("loop", 200_000, lambda r, n: (50 + 50 * r.random(n), 0.1 + r.random(n), 0.3))
def black_scholes(spot, years, volatility):
    price = np.empty(len(spot))
    for i in range(len(spot)):
        spread = volatility * math.sqrt(years[i])
        d = math.log(spot[i] / 75.0) / spread + 0.5 * spread
        price[i] = 0.5 * (
            spot[i] * math.erfc(-d / 2**0.5) - 75.0 * math.erfc((spread - d) / 2**0.5)
        )
    return price


@kernel("loop", 1_000_000, lambda r, n: (np.where(r.random(n) < 0.3, np.nan, r.random(n)),))
def forward_fill(x):
    last = 0.0
    for i in range(len(x)):
        if math.isnan(x[i]):
            x[i] = last
        else:
            last = x[i]


@kernel("serial", 1_000_000, lambda r, n: (np.sort(r.random(n)), 0.9))
def first_above(x, level):
    for i in range(len(x)):
        if x[i] > level:
            return i
    return -1


@kernel("serial", 40_000, lambda r, n: (np.sort(r.random(n)), r.random(n)))
def binary_searches(table, queries):
    out = np.empty(len(queries), dtype=np.int64)
    for q, query in enumerate(queries):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < query:
                low = middle + 1
            else:
                high = middle
        out[q] = low
    return out


@kernel("serial", 250, lambda r, n: (n, n + 1, 60))
def mandelbrot(width, height, limit):
    escape = np.zeros((height, width), dtype=np.int32)
    for row in range(height):
        for column in range(width):
            c = complex(-2.0 + 2.6 * column / width, -1.2 + 2.4 * row / height)
            z = 0j
            for step in range(limit):
                z = z * z + c
                if z.real * z.real + z.imag * z.imag > 4.0:
                    escape[row, column] = step
                    break
    return escape
