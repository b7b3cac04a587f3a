"""A scalar whose type differs between paths acts as the type that it has on the path taken."""

import contextlib
import functools
import inspect
import io
import math
import re

import numpy as np
import pytest
from frontend.oracle import define, rows

import graphkit as gk
from graphkit.transformers import Simplify

is_int = gk.opaque(lambda value: isinstance(value, int), gk.pybool)
NAMES = {"np": np, "math": math, "is_int": is_int}
PATTERNS = {
    "u": np.array([200, 1, 0, 250, 2], np.uint8),
    "s": np.array([-128, 100, 0, 127, -3], np.int8),
    "w": np.array([2**31 - 1, -5, 0, 2**30, 3], np.int32),
    "k": np.array([3, 0, 2, 1, 1]),
    "big": 1_700_000_000_000_000_000 + np.array([100, 50, 7, 90, 8]),
    "top": np.array([2**64 - 1, 0, 2**63 + 1, 5, 2**63], np.uint64),
    "h": np.array([0.1, -0.7, 0.0, 16777216.0, 0.3], np.float32),
    "x": np.array([0.1, -2.5, 0.0, 3.0, -0.0]),
    "z": np.array([1j, -2.5, 0, 3 + 1j, 0.5]),
    "mask": np.array([True, False, True, True, False]),
}
SCALARS = {"a": 0.1, "zero": 0, "narrow": np.int8(100), "n": 3}

# Each makes `m`, whose type depends on `i`.
JOINS = """
m = min(u[i], 3)
m = u[i] if mask[i] else -1
m = s[i] if mask[i] else i
m = max(h[i], a)
m = h[i] if h[i] > 0 else 0.0
m = x[i] if x[i] > 0 else 0
m = x[i] or a
m = big[i] if mask[i] else math.inf
m = top[i] if i % 2 else -i
m = i == 1 or x[i] > 0
m = (True, 2, 0.5, w[0], h[0])[i % 5]
m = 2**53 + i if mask[i] else 0.5
m = z[i] if mask[i] else 0
"""
USES = """
m + m
m * 100 + 1
-m
m / (i % 3)
1 // m
m ** 2
m * h[i]
m + s[i]
m < h[i]
m == 2**53 + 1
max(m, w[i])
int(m)
math.sqrt(m)
round(m, 1)
np.sqrt(m)
(h * m).sum()
np.array([m, m]).itemsize
isinstance(m, int | float)
k[m]
"""

PROGRAMS = """
t = 0 ;; for p in u: t += min(p, 3) ;; t
t = 0 ;; for p in u: t += p if p < 100 else 1 ;; t, t * 2
t = n ;; for v in s: t += v ;; t
t = a ;; for v in h: t += v ;; t, t * 3
t = 0.0 ;; for v in h[:zero]: t += v ;; t + 0.1
t = 0.0 ;; for v in x[:zero]: t += v ;; t / zero
t = 0 ;; for v in x[:zero]: t += v ;; 1 / t
t = 0.0 ;; for v in x[:n]: t += abs(v) ;; t / zero
t = 0 ;; for v in x[:zero]: t += v ;; math.copysign(1, -t), k[t]
b = math.inf ;; for v in big: b = min(b, v) ;; b
b = math.inf ;; for v in k: b = min(b, v) ;; x[b]
b = 1e30 ;; for v in h[:zero]: b = min(b, v) ;; b
b, at = math.inf, -1 ;; for i, v in enumerate(big): b, at = (v, i) if v < b else (b, at) ;; at
p, q = 0, 0.5 ;; for v in u: p, q = q, p + v ;; p, q
t, i = 0, 0 ;; while t < 1000 and i < len(u): t, i = t + max(u[i], 220), i + 1 ;; t, i
t = 250 ;; for i in range(n): t = t + 100 if i else u[1] ;; t
sum(min(p, 3) for p in u), sum(v > 0 or i == 1 for i, v in enumerate(x))
max(v if v > 0 else 0.1 for v in h), min(narrow, 1000) + 100, max(narrow, 1000) + 100
next((v for v in u if v > 254), 300) + 100, next((v for v in u if v > 3), 300) + 100
def g(v): ;;     if v > 100: return 100 ;;     return v ;; g(u[0]) * 3, g(u[4]) * 200
np.array([v if v > 0 else 0.0 for v in h]), np.array([v if v < 9e9 else 0.0 for v in h])
np.array([v if v > 0 else 0 for v in x]), np.array([v if v > 9 else 0 for v in x])
np.array([min(p, 3) for p in u]) * 100, np.sum([min(p, 255) for p in u])
r = [min(u[i], 3) for i in range(5)] ;; np.array(r + r + r), np.array([r, r], float), r
y = h * max(x[1], 0.5) ;; y += 1 ;; y, y.dtype, y.sum(), len(y), y[n], [v * 3 for v in y[:2]]
y = h * max(x[3], 0.5) ;; t = 0 ;; for i, v in enumerate(y): t += v * i ;; t, 3 in y, y.T @ h
y = h.copy() ;; for v in x[:4]: y = y * max(v, 0.5) ;; y
np.full(3, min(u[0], 3)), np.zeros(min(u[0], 3)), np.arange(max(u[1], 4))
np.where(mask, h, x[0] or a), np.where(mask, h, x[2] or a), np.clip(u, 1, min(u[0], 3))
m = min(u[0], 3) ;; print(m, [m, u[1] or 2], f"{m!r} {max(x[1], 0):>4}") ;; str(m)
m = max(u[0], 3) ;; "%r" % m, "{!r}".format(m), repr((m, min(m, 3)))
m = min(u[0], 3) ;; type(m) is int, type(m), type(m)(7) * 100, hasattr(m, "dtype")
m = max(u[0], 3) ;; m.dtype, m.astype(float), m.item(), m.real, np.iinfo(type(m)).max
m = min(u[0], 3) ;; m.dtype
m = min(u[0], 3) ;; label = "int" if isinstance(m, int) else "byte" ;; label
m = max(x[1], 0.5) ;; y = h.astype(int) if type(m) is float else h ;; y * 2
m = min(u[0], 3) ;; (m, 1) < (3, 2), m in (1, 3), m in range(n), m in k, list(range(n))[:2], x[:m]
m = mask[1] or True ;; m is True, ~(mask[0] and 5), (mask[0] or 2) + (mask[2] or 2)
m = min(narrow, 1) ;; np.stack([x, x]).sum(axis=m), [0] * m, {1: 5}[m], [2, 1].index(m)
m = min(u[0], 3) ;; t = 0 ;; for i in range(m, 2 * m): t += i ;; t, divmod(m, 2), pow(m, 7, 1000)
if x[0] > 0: raise ValueError(min(u[0], 3) * 100) ;; 0
o = np.zeros(len(w), np.int8) ;; for i in range(len(w)): o[i] = u[i] if i else 300 ;; o
o = np.zeros(len(h)) ;; for i in range(len(h)): o[i] = min(max(h[i], a), 0.2) ;; o
o = k.copy() ;; for i in range(len(u)): m = min(u[i], 2**53); o[i] = m * m ;; o
o = np.zeros((2, 5)) ;; o[1] = [min(u[i], 3) * 100 for i in range(5)] ;; o
c = 0j ;; for v in z: c = c * 0.5 + v if c.real < 9 else 0 ;; c, abs(c)
table = ((0, 0.1), (u[0], h[0]), (2**60 + 1, 1)) ;; p, q = table[k[2]] ;; p + 100, q * 3
is_int(min(u[0], 3)), is_int(min(u[1], 3)), np.r_[min(u[0], 3), u[1]]
u[:2] + [min(u[0], 3), u[1]], u[:2] + [max(u[0], 3), u[1]]
m = min(u[0], 3) ;; v = None if isinstance(m, int) else m ;; v is None, v, getattr(m, "ndim", -1)
m = max(narrow, 2.5) - 99 + n ;; [x, x + 1, x + 2, x + 3, x + 4][int(min(m, n + 0.5))]
b = math.inf ;; for v in w[:zero]: b = min(b, v) ;; print(b) ;; b if mask[0] else big[0]
t = 0 ;; for i in range(len(u) - 1, -1, -2): t += min(u[i], 3) ;; t, i
t = 0 ;; for p in u: ;;     t += min(p, 3) ;;     if t > 9: break ;; else: t = -1 ;; t * 99
t = n ;; for i in range(len(u)): ;;     for j in range(i % 4): t += min(u[j], 3) ;; t
b = math.inf ;; for v in big: ;;     b = min(b, v) ;;     if b % 2: return v, b ;; -1, b
r = [min(u[0], 3)] ;; if n < 0: raise ValueError ;; r.append(1) ;; r
m = True if mask[1] else n ;; t = 0.0 ;; for i in range(1, 3): t += m ** -i ;; t
np.stack([h * max(v, 0.5) for v in [x[i % 5] for i in range(12)]])
"""
PROMOTED = """
t = 0.0 ;; for v in h: t += v ;; t
t = 0 ;; for v in x: t += v if v > 0 else 0 ;; math.sqrt(t)
t = 0 ;; for v in k: t += v ;; x[t], t + 1
b = math.inf ;; for v in x: b = min(b, v) ;; b - x[0]
b = -math.inf ;; for v in w: b = v if v > b else b ;; b
"""
VECTORIZED = """
t = 0 ;; for p in u: t += min(p, 3) ;; t
t = n ;; for v in w: t += v ;; t
b = math.inf ;; for v in big: b = min(b, v) ;; b
"""


def function_of(line):
    """A function of the arguments that `line` names. `;;` separates lines; the last is returned."""
    *statements, result = (part.removeprefix(" ") for part in line.split(" ;;"))
    body = "".join(f"    {part}\n" for part in [*statements, f"return {result}"])
    names = [name for name in PATTERNS | SCALARS if name in re.findall(r"\w+", body)]
    return define(f"def f({', '.join(names)}):\n{body}", NAMES)


def arguments_for(function, size):
    names = inspect.signature(function).parameters
    return [SCALARS[x] if x in SCALARS else np.resize(PATTERNS[x], size) for x in names]


def exactly(value):
    """Equal for equal values. An array's dtype counts, and a scalar's type does not."""
    if isinstance(value, tuple | list):
        return [exactly(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, exactly(value.tolist())
    value = value.item() if isinstance(value, np.generic) else value
    return "nan" if value != value else value


def outcome(function, args):
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            return exactly(function(*args)), printed.getvalue()
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
            return type(error)


def assert_same(function, compiled):
    args = arguments_for(function, 300)
    assert outcome(compiled, args) == outcome(function, args)


@pytest.mark.parametrize("line", rows(PROGRAMS))
def test_programs(line):
    function = function_of(line)
    assert_same(function, gk.jit(function, exact=True))


@pytest.mark.parametrize("line", [line for line in rows(PROGRAMS) if "is_int" not in line])
def test_programs_through_text(line):
    function = function_of(line)
    args = arguments_for(function, 5)
    program = gk.parse(str(gk.stage(function, *args)))
    assert outcome(functools.partial(gk.interpret, program), args) == outcome(function, args)


@pytest.mark.parametrize("line", rows(PROGRAMS)[:4] + rows(PROGRAMS)[9:13])
@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_accumulators_on_each_back_end(line, backend):
    function = function_of(line.replace("v in h:", "v in h[:3]:"))  # No sum that order could round.
    assert_same(function, gk.jit(function, backend=backend))


@pytest.mark.parametrize("join", rows(JOINS))
def test_each_use_of_each_join(join):
    for use in rows(USES):
        function = function_of(f"i = n ;; {join} ;; {use}")
        *args, _ = arguments_for(function, 5)
        compiled = functools.partial(gk.interpret, gk.stage(function, *args, gk.index))
        for i in range(5):
            assert outcome(compiled, [*args, i]) == outcome(function, [*args, i]), (use, i)


@pytest.mark.parametrize("line", rows(PROMOTED))
def test_the_usual_accumulators_need_no_tags(line):
    function = function_of(line)
    args = [gk.Array(x.dtype, (None,)) for x in arguments_for(function, 5)]
    program = Simplify().run(gk.stage(function, *args))
    loops = [op for _, op in program.walk() if isinstance(op, gk.ops.For)]
    assert [sym.type.weak for loop in loops for sym in loop.carried] == [False]


@pytest.mark.parametrize("line", rows(VECTORIZED))
def test_a_loop_is_vectorized_once_its_types_are_final(line):
    function = function_of(line)
    source = gk.jit(function, backend="numpy").kernel(*arguments_for(function, 3000)).source
    assert ".reduce(" in source


@pytest.mark.parametrize(
    "line",
    [
        "math.hypot(*[min(p, 3) for p in u]), math.fsum([min(p, 3) for p in u])",
        "math.gcd(*[min(p, 6) for p in u]), math.lcm(*[min(p, 6) for p in u])",
        "np.add.reduce([min(p, 3) for p in u])",
        "np.r_[*[min(p, 3) for p in u]], np.c_[*[min(p, 3.5) for p in u]]",
        "np.r_[*[p if p > 999 else 1 for p in u], u], np.diag([min(p, 3) for p in u])",
        "np.select([h == v for v in h], [max(v, 0) for v in h])",
        "np.select([u == p for p in u], [p if p > 999 else 0.5 for p in u], np.float32(2))",
        "np.select([u == p for p in u], [p if p > 9 else 3 for p in u])",
        "np.select([u == p for p in u], choicelist=[p if p > 9 else 300 for p in u], default=0.5)",
        "np.select([u == 1 for p in u], [p if p > 9 else True for p in u], -1)",
        "np.concatenate([[min(p, 3) for p in u], u]), np.r_[[min(p, 3) for p in u]]",
        "np.r_[[min(p, 3) for p in u], u], np.choose(u % 2, [[min(p, 3) for p in u], u])",
        "np.r_[[0, 300, u[1]]], np.r_[[1, 2], u], np.c_[[u[0], 0.5], u[:2]]",
        "np.choose(u % 12, [p if p > 9 else 300 for p in u])",
        "np.concatenate([p if p > 9 else -1 for p in u], axis=None)",
        "np.choose(u % 12, [min(p, 3) for p in u])",
        "np.concatenate([min(p, 3) for p in u], axis=None)",
        "[x * 100 for x in sorted([min(p, 3) for p in u])]",
        "u[:1].reshape(*[min(p | 1, 1) if p > 9 else p // 10 + 1 for p in u]).ndim",
    ],
)
def test_many_mixed_values_that_are_each_converted_alone(line):
    function = function_of(line)
    args = arguments_for(function, 12)
    assert outcome(gk.jit(function, backend="numpy"), args) == outcome(function, args)


def test_an_opaque_function_gets_the_real_type_of_each_of_many():
    count_ints = gk.opaque(lambda *values: sum(type(x) is int for x in values), gk.index)

    def f(u):
        return count_ints(*[min(p, 3) for p in u])

    u = np.arange(12, dtype=np.uint8)
    assert gk.jit(f, backend="numpy")(u) == f(u) == 8


def test_too_many_mixed_values_in_one_call():
    function = function_of("np.meshgrid(*[min(p, 3) for p in u])")
    with pytest.raises(gk.UnsupportedError, match="12 values whose types differ between paths"):
        gk.stage(function, gk.u8[12])
