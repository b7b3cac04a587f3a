"""The parameters that a random function may have, and values for them at any sizes.

Shapes are in terms of `n` and `m`, so that one function runs on many sets of arguments.
"""

import random
import re
from dataclasses import dataclass

import numpy as np

# Name: (role, dimensions). `p` holds positions in an axis of size n, and `q` in one of size m.
PARAMETERS = {
    "a": ("float", ("n",)),
    "b": ("float", ("n",)),
    "c": ("other", ("n",)),
    "k": ("int", ("n",)),
    "p": ("position", ("n",)),
    "q": ("position", ("n",)),
    "v": ("float", ("m",)),
    "A": ("float", ("n", "m")),
    "B": ("other", ("n", "m")),
    "C": ("float", ("m", "n")),
    "K": ("int", ("n", "m")),
    "S": ("float", ("n", "n")),
    "T": ("float", ("n", "m", "3")),
    "F": ("float", ("n * m",)),
    "z": ("rounded", ("n",)),
    "Z": ("rounded", ("n", "m")),
    "g": ("any", ("n",)),
    "h": ("any other", ("n",)),
    "G": ("any", ("n", "m")),
    "L": ("long", ("n",)),
    "J": ("long", ("n",)),
    "U": ("unsigned position", ("n",)),
    "y": ("special", ("n",)),
    "r": ("special", ("n",)),
    "o": ("rare", ("n",)),
    "M": ("mask", ("n", "m")),
    "W": ("trips", ("n",)),
    "E": ("halved", ("n",)),
    "d": ("float result", ("n",)),
    "I": ("int result", ("n",)),
    "H": ("step", ()),
    "x": ("scalar", ()),
    "t": ("count", ()),
    "n": ("size", ()),
    "m": ("size", ()),
}
SIZES = (2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9)
DTYPES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
FIXED_DTYPES = {
    "unsigned position": "u8",
    "rare": "?",
    "mask": "?",
    "trips": "i8",
    "halved": "i8",
    "float result": "f8",
    "int result": "i8",
}
LONG_INTEGERS = (2**31, 3_037_000_500, 2**40, 2**53, 1_700_000_000 * 10**9, 2**62, 2**63, 2**64)
SPECIAL_FLOATS = (-np.inf, -np.inf, np.inf, np.nan, -0.0, 0.0, 0.0, -1, 1, 0.5, 2, -2, 4)
MOST_DRAWN = 4999
"""Larger arrays repeat their items."""
OVERLAPS = {
    ("a", "b"): (lambda x: x[:-1], lambda x: x[1:], lambda x: x[:0:-1]),
    ("A", "C"): (lambda x: x[:-1].T, lambda x: x[1:].T),
    ("A", "v"): (lambda x: x[-1], lambda x: x[0]),
    ("S", "a"): (lambda x: x[-1], lambda x: x[1:].diagonal().copy()),
}


@dataclass(frozen=True)
class Profile:
    """What stays the same between the calls of one function."""

    dtypes: dict
    rough: bool
    """Floats use all their digits. Otherwise they are small, and sums of them are exact."""
    special: bool
    overlap: tuple | None

    @classmethod
    def draw(cls, rng):
        plain = rng.random() < 0.5
        real = "f8" if plain else rng.choice(["f8", "f4", "f4"])
        whole = (
            "i8" if plain else rng.choice(["i8", "i8", "i4", "i4", "i2", "i1", "u1", "u4", "u8"])
        )
        other = (
            "f8" if plain else rng.choice(["f8", "f4", "f4", "i8", "i4", "u1", "?", "f2", "c16"])
        )
        dtypes = {"float": real, "int": whole, "other": other, "rounded": real}
        dtypes["position"] = "i8" if plain else rng.choice(["i8", "i4", "i1"])
        dtypes["scalar"] = rng.choice(["python", "python", real])
        dtypes["any"] = rng.choice([*DTYPES, "u1", "i1", "f4", "f4", "i8", "c8"])
        dtypes["any other"] = rng.choice(DTYPES)
        dtypes["long"] = rng.choice(["i8", "i8", "i8", "u8"])
        dtypes["special"] = real
        dtypes |= FIXED_DTYPES
        overlap = rng.choice(list(OVERLAPS)) if rng.random() < 0.2 else None
        return cls(dtypes, rng.random() < 0.2, rng.random() < 0.15, overlap)

    def kind(self, name):
        """One of b, i, f and c."""
        role = PARAMETERS[name][0]
        if role in self.dtypes and role != "scalar":
            return np.dtype(self.dtypes[role]).kind.replace("u", "i")
        return "f" if role == "scalar" else "i"


def draw_sizes(rng, source):
    """Mostly tiny. Cheap functions also get sizes that fill vector lanes and blocks."""
    if not re.search(r"^ {8,}(for|while) |\bS\b|\(n, n|@", source, re.M) and rng.random() < 0.08:
        return rng.choice([(70, 41), (37, 130), (1100, 3), (2, 300)])
    odd = (0, 1, 1, 17, 33)
    n, m = (rng.choice(odd if rng.random() < 0.07 else SIZES) for _ in range(2))
    return n, n if rng.random() < 0.15 else min(m, 17)


def draw_growing_sizes(rng, source):
    """Sizes that make `jit` generalise, and then much larger ones."""
    small = [(rng.choice(SIZES), rng.choice(SIZES)) for _ in range(rng.choice([2, 2, 3]))]
    if re.search(r"^ {12,}(for|while) ", source, re.M):
        return [*small, (19, 14)]
    if re.search(r"^ {8,}(for|while) |\bS\b|\(n, n|@", source, re.M):
        return [*small, rng.choice([(45, 31), (70, 9)])]
    return [*small, rng.choice([(300, 17), (37, 130), (1100, 3)])]


def make_arguments(profile, names, sizes, seed, layouts=True):
    """Each value depends only on its name, so that a reduced function gets the same ones."""
    n, m = sizes
    lengths = {"n": n, "m": m, "3": 3, "n * m": n * m}
    values = {}
    for name in names:
        rng = random.Random(f"{seed} {name}")
        role, dimensions = PARAMETERS[name]
        if role == "size":
            values[name] = lengths[name]
        elif role == "count":
            values[name] = rng.choice([0, 1, 1, 2, 2, 3, -1, -2, 5])
        elif role == "step":
            values[name] = rng.choice([2**63 - 1, 2**63 - 1, 2**63 - 3, 2**62, 2**53 + 1, 2])
        elif role == "scalar":
            value, dtype = rng.choice([0.5, 2.0, -1.0, 0.0, 1.5]), profile.dtypes[role]
            value = value + 0.1 if profile.rough else value
            values[name] = value if dtype == "python" else np.dtype(dtype).type(value)
        else:
            shape = tuple(lengths[dimension] for dimension in dimensions)
            array = _contents(profile, role, shape, m if name == "q" else n, rng)
            values[name] = _laid_out(array, rng) if layouts else array
    if profile.overlap and set(profile.overlap) <= set(names) and n:
        first, second = profile.overlap
        base = np.concatenate([values[first][-1:] * 2, values[first]])
        values[first], values[second] = (
            base[1:],
            random.Random(seed).choice(OVERLAPS[first, second])(base),
        )
    return tuple(values[name] for name in names)


def _contents(profile, role, shape, limit, rng):
    dtype, count = np.dtype(profile.dtypes[role]), int(np.prod(shape))
    if role in ("rare", "trips", "halved"):
        return _uneven(role, count, rng).astype(dtype)
    count = min(count, MOST_DRAWN)
    if pool := _edge_values(role, dtype, limit, rng):
        items = rng.choices(pool, k=count)
    elif role == "position":
        limit = min(limit, np.iinfo(dtype).max)
        low = -limit if rng.random() < 0.3 else 0
        items = rng.choices(range(low, max(limit, 1)), k=count)
    elif dtype.kind in "biu":
        pool = [0, 1] if dtype.kind == "b" else range(0 if dtype.kind == "u" else -4, 8)
        if dtype.kind != "b" and dtype.itemsize <= 2 and rng.random() < 0.4:
            pool = [*pool, 100, 127, 90]  # So that they wrap.
        elif dtype.kind != "b" and profile.special:
            limits = np.iinfo(dtype)
            pool = [*pool, limits.min, limits.max, limits.max // 2 + 1]
        items = rng.choices(pool, k=count)
    elif profile.rough:
        items = [rng.uniform(-4, 4) for _ in range(count)]
    else:
        items = rng.choices([-3, -2, -1, -0.5, -0.0, 0, 0.5, 1, 1, 1.5, 2, 3, 4], k=count)
    array = np.array(items, dtype)
    if dtype.kind == "c":
        array.imag = array.real[::-1]
    if profile.special and dtype.kind == "f" and count:
        for _ in range(rng.randrange(3)):
            array[rng.randrange(count)] = rng.choice([np.nan, np.nan, np.inf, -np.inf])
    return np.resize(array, shape) if count == MOST_DRAWN else array.reshape(shape)


def _edge_values(role, dtype, limit, rng):
    """The values to draw from, for the roles that are there to meet limits."""
    if role == "special":
        return rng.sample(SPECIAL_FLOATS, 4)
    if role == "unsigned position":
        return [*range(min(limit, 9)), *rng.choice([[0], [0], [2**64 - 1], [2**64 - 2, 2**63]])]
    if role == "long" or (role.startswith("any") and dtype.kind in "iu"):
        # One size at a time, or nearly every call would stop at an OverflowError.
        limits = np.iinfo(dtype)
        edge = rng.choice([x for x in LONG_INTEGERS if x <= limits.max + 1] or [limits.max])
        near = [sign * edge + step for sign in (1, -1) for step in (-2, -1, 0, 0, 1, 3, 50)]
        small = [3, -1] if role == "long" else [0, 0, 1, 2, 3, 5, -1, -3, 100, 120]
        return [x for x in near + small if limits.min <= x <= limits.max]
    if role.startswith("any") and dtype.kind == "f":
        return [0, 0, 0.1, 0.1, -0.3, 1, 1.7, 3, -2, 200, 2049, np.nan if rng.random() < 0.2 else 1]
    return None


def _uneven(role, count, rng):
    """Arrays in which a few items stand out."""
    few = sorted(rng.sample(range(count), min(count, 2)))
    array = np.arange(count) % 4
    if role == "rare":
        array[:] = 0
        array[few[: rng.choice([0, 1, 2, 2])]] = 1
    elif role == "trips":
        array[few[:1]] = 2 * count
    else:
        array += 2
        if rng.random() < 0.5:
            array[few] = [1, 0][: len(few)]
    return array


def _laid_out(array, rng):
    roll = rng.random()
    if roll < 0.1:
        return np.asfortranarray(array)
    if roll < 0.25:
        steps = [rng.choice([1, 2, -1, -2]) for _ in array.shape]
        room = np.zeros([size * abs(step) for size, step in zip(array.shape, steps)], array.dtype)
        view = room[tuple(slice(None, None, step) for step in steps)]
        view[...] = array
        return view
    array.flags.writeable = roll > 0.256
    return array
