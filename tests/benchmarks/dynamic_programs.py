"""Programs with lists, heaps, dicts, objects, strings or recursion. Model-written.

They join the group "dynamic" of `more_field_programs.PROGRAMS`.
"""

import bisect
import heapq
import math
from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
from more_field_programs import program


def letters(rng, alphabet, count):
    return "".join(rng.choice(list(alphabet), count))


@program("dynamic", lambda r: (r.random((300, 300)) < 0.25,))
def maze_distances(walls):
    """Robotics: breadth-first search on a grid."""
    rows, cols = walls.shape
    steps = np.full(walls.shape, -1)
    steps[0, 0] = 0
    queue = deque([(0, 0)])
    while queue:
        y, x = queue.popleft()
        for ny, nx in (y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1):
            if 0 <= ny < rows and 0 <= nx < cols and not walls[ny, nx] and steps[ny, nx] < 0:
                steps[ny, nx] = steps[y, x] + 1
                queue.append((ny, nx))
    return steps


@program("dynamic", lambda r: (np.cumsum(r.exponential(1, 80_000)), r.exponential(7, 80_000), 8))
def queue_waits(arrivals, services, servers):
    """Operations research: the mean wait at several counters."""
    free_at = [0.0] * servers
    waited = 0.0
    for arrival, service in zip(arrivals, services):
        start = max(float(arrival), heapq.heappop(free_at))
        waited += start - arrival
        heapq.heappush(free_at, start + float(service))
    return waited / len(arrivals)


@program("dynamic", lambda r: (r.normal(size=60_000), 51))
def running_median(signal, width):
    """Signal processing: a median filter on a sorted window."""
    window = sorted(signal[:width])
    out = np.empty(len(signal) - width)
    for i in range(len(out)):
        out[i] = window[width // 2]
        del window[bisect.bisect_left(window, signal[i])]
        bisect.insort(window, signal[i + width])
    return out


def turn(o, a, b):
    return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])


@program("dynamic", lambda r: (r.normal(size=(40_000, 2)),))
def lower_hull(points):
    """Geometry: the monotone chain."""
    hull = []
    for p in sorted([(points[i, 0], points[i, 1]) for i in range(len(points))]):
        while len(hull) > 1 and turn(hull[-2], hull[-1], p) <= 0:
            hull.pop()
        hull.append(p)
    return np.array(hull)


@program("dynamic", lambda r: (20_000, np.sort(r.integers(0, 20_000, (80_000, 2)), axis=1)))
def longest_chain(n, edges):
    """Scheduling: the depth of a graph of tasks, in topological order."""
    after = [[] for _ in range(n)]
    waiting = np.zeros(n, np.int64)
    for k in range(len(edges)):
        if edges[k, 0] != edges[k, 1]:
            after[edges[k, 0]].append(int(edges[k, 1]))
            waiting[edges[k, 1]] += 1
    ready = [v for v in range(n) if waiting[v] == 0]
    depth = np.zeros(n, np.int64)
    for u in ready:
        for v in after[u]:
            depth[v] = max(depth[v], depth[u] + 1)
            waiting[v] -= 1
            if waiting[v] == 0:
                ready.append(v)
    return depth.max()


@program("dynamic", lambda r: (r.random((15_000, 2)), 0.01))
def close_pairs(points, reach):
    """Collision detection with a spatial hash."""
    cells = defaultdict(list)
    pairs = 0
    for i in range(len(points)):
        cx, cy = int(points[i, 0] / reach), int(points[i, 1] / reach)
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                for j in cells[cx + dx, cy + dy]:
                    gap = math.hypot(points[i, 0] - points[j, 0], points[i, 1] - points[j, 1])
                    pairs += gap < reach
        cells[cx, cy].append(i)
    return pairs


@program("dynamic", lambda r: (60_000,))
def longest_collatz(limit):
    """Number theory, with a table of what is known."""
    known = {1: 1}
    best = 1
    for start in range(2, limit):
        path, n = [], start
        while n not in known:
            path.append(n)
            n = n // 2 if n % 2 == 0 else 3 * n + 1
        length = known[n]
        while path:
            length += 1
            known[path.pop()] = length
        if length > known[best]:
            best = start
    return best


@program("dynamic", lambda r: (r.integers(0, 4, (150_000,)),))
def visited_sites(moves):
    """Polymer physics: how many sites a walk on a lattice covers."""
    x = y = 0
    seen = {(0, 0)}
    for move in moves:
        x += (1, -1, 0, 0)[move]
        y += (0, 0, 1, -1)[move]
        seen.add((x, y))
    return len(seen)


@program("dynamic", lambda r: (letters(r, "ACGT", 500), letters(r, "ACGT", 450)))
def levenshtein(a, b):
    """Bioinformatics: the edit distance of two strings."""
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        current = [i]
        for j, y in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (x != y)))
        previous = current
    return previous[-1]


@program("dynamic", lambda r: (letters(r, "aaab c", 200_000).encode(),))
def lzw_length(data):
    """Compression: how many codes Lempel-Ziv-Welch emits."""
    table = {}
    prefix, emitted = None, 0
    for byte in data:
        if prefix is None:
            prefix = byte
        elif (prefix, byte) in table:
            prefix = table[prefix, byte]
        else:
            table[prefix, byte] = 256 + len(table)
            prefix, emitted = byte, emitted + 1
    return emitted + 1


@program("dynamic", lambda r: (9, 0, 0, 0, 0))
def queens(n, row, columns, rising, falling):
    """Combinatorics: backtracking by recursion."""
    if row == n:
        return 1
    total = 0
    for column in range(n):
        a, b, c = 1 << column, 1 << (row + column), 1 << (n + row - column)
        if not (columns & a or rising & b or falling & c):
            total += queens(n, row + 1, columns | a, rising | b, falling | c)
    return total


def bumpy(x):
    return math.sin(x * x) / (1 + x)


@program("dynamic", lambda r: (0.0, 30.0, 1e-9))
def adaptive_simpson(a, b, tolerance):
    """Quadrature, by recursion on the halves."""
    m = (a + b) / 2
    fa, fm, fb = bumpy(a), bumpy(m), bumpy(b)
    whole = (b - a) / 6 * (fa + 4 * fm + fb)
    halves = (b - a) / 12 * (fa + 4 * bumpy((a + m) / 2) + 2 * fm + 4 * bumpy((m + b) / 2) + fb)
    if abs(halves - whole) < 15 * tolerance:
        return halves
    return adaptive_simpson(a, m, tolerance / 2) + adaptive_simpson(m, b, tolerance / 2)


class Controller:
    def __init__(self, gain, limit):
        self.gain, self.limit = gain, limit
        self.integral, self.last_error = 0.0, None

    def step(self, error, dt):
        self.integral += error * dt
        slope = 0.0 if self.last_error is None else (error - self.last_error) / dt
        self.last_error = error
        return max(-self.limit, min(self.limit, self.gain * (error + self.integral + 0.1 * slope)))


@program("dynamic", lambda r: (r.normal(0, 0.1, 80_000), 0.01))
def pid_overshoots(noise, dt):
    """Control: when a regulated plant passes its set point."""
    controller = Controller(2.0, 5.0)
    level, times = 0.0, []
    for t in range(len(noise)):
        before = level
        level += dt * (controller.step(1.0 - level, dt) - level + float(noise[t]))
        if before < 1.0 <= level:
            times.append(t * dt)
    return level, np.array(times)


@dataclass
class Animal:
    position: float
    energy: float
    age: int = 0


@program("dynamic", lambda r: (r.normal(size=4096), 300, 400))
def herd(gusts, founders, days):
    """Ecology: animals that move, breed and starve."""
    animals = [Animal(0.01 * i, 1.0 + 0.003 * i) for i in range(founders)]
    sizes = np.zeros(days, np.int64)
    for day in range(days):
        born = []
        for k, animal in enumerate(animals):
            animal.position += float(gusts[(day * 31 + k) % len(gusts)])
            animal.energy += 0.2 * math.cos(animal.position) + 0.1 - len(animals) / 4000
            animal.age += 1
            if animal.energy > 3:
                animal.energy /= 2
                born.append(Animal(animal.position, animal.energy))
        animals = [x for x in animals if x.energy > 0 and x.age < 90] + born
        sizes[day] = len(animals)
    return sizes
