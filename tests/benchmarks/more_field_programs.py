"""More programs written with no compiler in mind, from other fields. Model-written.

PROGRAMS is laid out as in field_programs.py.
"""

import math

import numpy as np
from scipy import linalg, special

PROGRAMS = {}


def program(group, make_args):
    def register(function):
        PROGRAMS[function.__name__] = group, function, lambda: make_args(np.random.default_rng(1))
        return function

    return register


# ---- Whole arrays ----


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@program("array", lambda r: (1 - 0.5 * r.random((300, 300)), 0.25 * r.random((300, 300)), 60))
def gray_scott(u, v, steps):
    """Chemistry: reaction and diffusion on a torus."""
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.1 * v
    return v


@program("array", lambda r: (np.cumsum(r.normal(size=(900, 900)), axis=0), 30.0))
def hillshade(dem, cell):
    """Geography: shaded relief by Horn's method."""
    z = np.pad(dem, 1, mode="edge")
    east = z[:-2, 2:] + 2 * z[1:-1, 2:] + z[2:, 2:]
    west = z[:-2, :-2] + 2 * z[1:-1, :-2] + z[2:, :-2]
    south = z[2:, :-2] + 2 * z[2:, 1:-1] + z[2:, 2:]
    north = z[:-2, :-2] + 2 * z[:-2, 1:-1] + z[:-2, 2:]
    dx, dy = (east - west) / (8 * cell), (south - north) / (8 * cell)
    light = (0.7 - 0.5 * dx + 0.5 * dy) / np.sqrt(1 + dx**2 + dy**2)
    return np.clip(255 * light, 0, 255)


@program("array", lambda r: (1 + 0.1 * r.random(40_000), np.zeros(40_000), 0.1, 150))
def shallow_water(h, q, ratio, steps):
    """Hydraulics: a channel by the Lax-Friedrichs scheme."""
    for _ in range(steps):
        hh = np.concatenate((h[:1], h, h[-1:]))
        qq = np.concatenate((-q[:1], q, -q[-1:]))
        push = qq**2 / hh + 0.5 * 9.81 * hh**2
        h = 0.5 * (hh[2:] + hh[:-2]) - 0.5 * ratio * (qq[2:] - qq[:-2])
        q = 0.5 * (qq[2:] + qq[:-2]) - 0.5 * ratio * (push[2:] - push[:-2])
    return h, q


@program("array", lambda r: (np.linspace(-2, 0.6, 400), np.linspace(-1.2, 1.2, 300), 40))
def escape_times(xs, ys, limit):
    """Dynamics: the Mandelbrot set, with masks."""
    c = xs[None, :] + 1j * ys[:, None]
    z = np.zeros_like(c)
    times = np.zeros(c.shape, dtype=np.int64)
    for _ in range(limit):
        alive = np.abs(z) <= 2
        z[alive] = z[alive] ** 2 + c[alive]
        times += alive
    return times


@program("array", lambda r: (r.random((600, 400)), r.random((600, 12)), r.random((12, 400)), 25))
def factorise(v, w, h, steps):
    """Text mining: non-negative factors under the Kullback-Leibler loss."""
    for _ in range(steps):
        h = h * (w.T @ (v / (w @ h + 1e-9))) / w.sum(axis=0).reshape(-1, 1)
        w = w * ((v / (w @ h + 1e-9)) @ h.T) / h.sum(axis=1)
    return w, h


@program("array", lambda r: (r.uniform(-80, 80, 1_000_000), r.uniform(-180, 180, 1_000_000)))
def track_length(lat, lon):
    """Navigation: great-circle legs, without the jumps."""
    phi, lam = np.radians(lat), np.radians(lon)
    a = np.sin(np.diff(phi) / 2) ** 2
    a += np.cos(phi[:-1]) * np.cos(phi[1:]) * np.sin(np.diff(lam) / 2) ** 2
    legs = 2 * 6371.0 * np.arcsin(np.sqrt(a))
    return legs[legs < 5000].sum(), np.count_nonzero(legs >= 5000)


def _with_gaps(r):
    x = r.normal(15, 8, (360, 4000))
    x[r.random(x.shape) < 0.05] = np.nan
    return (x,)


@program("array", _with_gaps)
def anomalies(temperature):
    """Climate: standardised anomalies of stations with gaps."""
    score = (temperature - np.nanmean(temperature, axis=0)) / np.nanstd(temperature, axis=0)
    return np.nanmax(score, axis=1), np.nansum(score**2)


@program("array", lambda r: (r.normal(size=(200_000, 3)), r.integers(0, 200_000, (300_000, 3))))
def mesh_normals(vertices, faces):
    """Graphics: the area of a mesh, and its faces' normals."""
    a, b, c = vertices[faces[:, 0]], vertices[faces[:, 1]], vertices[faces[:, 2]]
    normal = np.cross(b - a, c - a)
    length = np.sqrt((normal**2).sum(axis=1)) + 1e-12
    return 0.5 * length.sum(), normal / length[:, None]


# ---- Scalar loops ----


@program("loop", lambda r: (r.integers(0, 256, 60_000, dtype=np.uint8),))
def crc32(data):
    """Networking: a checksum, bit by bit."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


@program("loop", lambda r: (30_000, 0.3, 0.1, 3, r))
def epidemic(people, beta, gamma, runs, rng):
    """Epidemiology: the Gillespie algorithm."""
    peaks = np.zeros(runs)
    for run in range(runs):
        s, i, t = people - 20, 20, 0.0
        while i > 0:
            infect, recover = beta * s * i / people, gamma * i
            t += rng.exponential(1 / (infect + recover))
            if rng.random() * (infect + recover) < infect:
                s, i = s - 1, i + 1
            else:
                i -= 1
            peaks[run] = max(peaks[run], i)
    return peaks, t


@program("loop", lambda r: (r.uniform(14, 22, 150), 1500, 0.1, r))
def spiking_neurons(drive, steps, dt, rng):
    """Neuroscience: noisy leaky integrate-and-fire cells."""
    v = np.full(len(drive), -65.0)
    spikes = np.zeros(len(drive), dtype=np.int64)
    for _ in range(steps):
        for k in range(len(drive)):
            v[k] += dt * (-(v[k] + 65) + drive[k]) / 10 + math.sqrt(dt) * rng.normal(0.0, 0.5)
            if v[k] > -50:
                v[k] = -70.0
                spikes[k] += 1
    return spikes


@program("loop", lambda r: (r.uniform(0, 6.28, 30_000), r.uniform(0, 0.8, 30_000)))
def true_anomalies(mean_anomaly, eccentricity):
    """Astronomy: Kepler's equation by Newton's method."""
    out = np.empty(len(mean_anomaly))
    for k in range(len(out)):
        m, e = mean_anomaly[k], eccentricity[k]
        angle = m
        for _ in range(30):
            step = (angle - e * math.sin(angle) - m) / (1 - e * math.cos(angle))
            angle -= step
            if abs(step) < 1e-12:
                break
        out[k] = 2 * math.atan(math.sqrt((1 + e) / (1 - e)) * math.tan(angle / 2))
    return out


@program("loop", lambda r: (r.integers(0, 4, 350), r.integers(0, 4, 400)))
def local_alignment(a, b):
    """Genomics: Smith and Waterman's score."""
    h = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = h[i - 1, j - 1] + (2 if a[i - 1] == b[j - 1] else -1)
            h[i, j] = max(0, match, h[i - 1, j] - 2, h[i, j - 1] - 2)
    return h.max()


@program("loop", lambda r: (r.gamma(0.4, 6, (3650, 25)), r.uniform(0, 4, 3650), 120.0, 0.08))
def runoff(rain, demand, capacity, release):
    """Hydrology: a soil bucket over a linear reservoir, for many catchments."""
    flow = np.zeros_like(rain)
    for basin in range(rain.shape[1]):
        soil, store = 0.5 * capacity, 0.0
        for day in range(rain.shape[0]):
            excess = rain[day, basin] * (soil / capacity) ** 2
            soil += rain[day, basin] - excess
            soil = min(max(soil - demand[day] * soil / capacity, 0.0), capacity)
            store += excess
            flow[day, basin] = release * store
            store -= flow[day, basin]
    return flow


@program("loop", lambda r: (r.poisson(6, 60_000), r.uniform(3, 9, 60_000), 2.5))
def count_likelihood(counts, means, dispersion):
    """Ecology: a negative binomial likelihood, one site at a time."""
    total = 0.0
    for y, mu in zip(counts, means):
        total += math.lgamma(y + dispersion) - math.lgamma(dispersion) - math.lgamma(y + 1)
        total += dispersion * math.log(dispersion / (dispersion + mu))
        total += y * math.log(mu / (dispersion + mu))
    return total


def _seeded(*args):
    np.random.seed(3)
    return args


@program("loop", lambda r: _seeded(12_000, 0.9, 4.0))
def slab_transport(particles, albedo, depth):
    """Nuclear engineering: neutrons through a slab."""
    through = back = 0
    for _ in range(particles):
        x, mu = 0.0, 1.0
        while True:
            x -= mu * math.log(1.0 - np.random.random())
            if x > depth:
                through += 1
                break
            if x < 0:
                back += 1
                break
            if np.random.random() > albedo:
                break
            mu = np.random.uniform(-1.0, 1.0)
    return through, back


# ---- Loops over small arrays ----


def _hidden_chain(r):
    return r.integers(0, 8, 8000), r.dirichlet(np.ones(6), 6), r.dirichlet(np.ones(8), 6)


@program("small", _hidden_chain)
def forward_filter(symbols, transition, emission):
    """Speech: the scaled forward pass of a hidden Markov model."""
    belief = np.full(len(transition), 1 / len(transition))
    likelihood = 0.0
    for symbol in symbols:
        belief = (belief @ transition) * emission[:, symbol]
        scale = belief.sum()
        belief = belief / scale
        likelihood += np.log(scale)
    return belief, likelihood


@program("small", lambda r: (r.normal(size=(4000, 4, 3)) + 3 * np.eye(4, 3), 2.0))
def element_stiffness(corners, conductivity):
    """Engineering: the local matrices of linear tetrahedra."""
    shape = np.array([[-1.0, 1.0, 0.0, 0.0], [-1.0, 0.0, 1.0, 0.0], [-1.0, 0.0, 0.0, 1.0]])
    out = np.empty((len(corners), 4, 4))
    for e in range(len(corners)):
        jacobian = shape @ corners[e]
        gradients = np.linalg.solve(jacobian, shape)
        out[e] = conductivity * abs(np.linalg.det(jacobian)) / 6 * (gradients.T @ gradients)
    return out


@program("small", lambda r: (np.array([1.0, 0.0, 0.2]), np.array([0.0, 0.0, 1.0]), 0.01, 2500))
def boris_orbit(velocity, field, dt, steps):
    """Plasma physics: a charge in a magnetic mirror."""
    position = np.zeros(3)
    path = np.empty((steps, 3))
    for step in range(steps):
        t = 0.5 * dt * field * (1 + position[2] ** 2)
        s = 2 * t / (1 + np.dot(t, t))
        velocity = velocity + np.cross(velocity + np.cross(velocity, t), s)
        position = position + dt * velocity
        path[step] = position
    return path


@program("small", lambda r: (np.linspace(400, 800, 150), r.uniform(1.3, 2.4, 40), r.random(40)))
def thin_films(wavelengths, indices, thicknesses):
    """Optics: the reflectance of a coating, by transfer matrices."""
    out = np.empty(len(wavelengths))
    for w in range(len(wavelengths)):
        m = np.eye(2, dtype=np.complex128)
        for n, d in zip(indices, thicknesses):
            phase = 2 * np.pi * n * 100 * d / wavelengths[w]
            c, s = math.cos(phase), math.sin(phase)
            m = m @ np.array([[c + 0j, 1j * s / n], [1j * n * s, c + 0j]])
        b, y = m[0, 0] + 1.5 * m[0, 1], m[1, 0] + 1.5 * m[1, 1]
        out[w] = abs((b - y) / (b + y)) ** 2
    return out


@program("small", lambda r: (r.standard_t(2, 2500), 7))
def hampel(signal, half):
    """Instrumentation: replacing spikes by the local median."""
    clean = signal.copy()
    for i in range(half, len(signal) - half):
        window = signal[i - half : i + half + 1]
        middle = np.median(window)
        if abs(signal[i] - middle) > 4.4 * np.median(np.abs(window - middle)):
            clean[i] = middle
    return clean


@program("small", lambda r: (r.normal(size=(5000, 5)), r.normal(size=5000), 0.99))
def recursive_least_squares(inputs, outputs, memory):
    """Control: identifying a system as its data arrive."""
    theta, p = np.zeros(inputs.shape[1]), 100 * np.eye(inputs.shape[1])
    for x, y in zip(inputs, outputs):
        gain = p @ x / (memory + x @ p @ x)
        theta += gain * (y - x @ theta)
        p = (p - np.outer(gain, x @ p)) / memory
    return theta, np.trace(p)


@program("small", lambda r: (r.normal(size=(1500, 24)) > 0.3, r.normal(size=(1500, 24))))
def marker_effects(carriers, trait):
    """Genetics: Welch's statistic for each marker."""
    scores = np.zeros(len(carriers))
    for m in range(len(carriers)):
        with_it, without = trait[m][carriers[m]], trait[m][~carriers[m]]
        if len(with_it) > 1 and len(without) > 1:
            spread = with_it.var() / len(with_it) + without.var() / len(without)
            scores[m] = (with_it.mean() - without.mean()) / np.sqrt(spread)
    return scores


@program("small", lambda r: (np.cumsum(r.normal(size=150)), 120, r))
def particle_filter(readings, count, rng):
    """Robotics: tracking with systematic resampling."""
    particles = rng.standard_normal(count)
    estimates = np.empty(len(readings))
    for t in range(len(readings)):
        particles = particles + rng.standard_normal(count)
        weights = np.exp(-0.5 * (readings[t] - particles) ** 2) + 1e-300
        weights /= weights.sum()
        estimates[t] = np.sum(weights * particles)
        marks = (np.arange(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(weights), marks)
        particles = particles[np.minimum(chosen, count - 1)]
    return estimates


@program("small", lambda r: (r.normal(size=(600, 12, 2)), r.normal(size=(600, 12))))
def kriging(sites, values):
    """Geostatistics: the chance of passing a limit, from each point's neighbours."""
    chance = np.empty(len(sites))
    for k in range(len(sites)):
        apart = np.sqrt(((sites[k][:, None] - sites[k][None]) ** 2).sum(axis=2))
        lower = np.linalg.cholesky(np.exp(-apart) + 1e-6 * np.eye(len(apart)))
        toward = np.exp(-np.linalg.norm(sites[k], axis=1))
        weights = linalg.cho_solve((lower, True), toward)
        chance[k] = special.ndtr(weights @ values[k] / math.sqrt(1.001 - weights @ toward))
    return chance
