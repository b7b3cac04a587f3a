"""Python's own constructs, a line each. See `oracle.one_liner` and `oracle.ARGUMENTS`."""

# ruff: noqa: E501
import cmath
import enum
import functools
import itertools
import math
import operator

import numpy as np
import pytest
from frontend.oracle import Point, arguments_for, check, one_liner, rows

import graphkit as gk


class Mode(enum.IntEnum):
    SLOW = 1
    FAST = 3

    def doubled(self):
        return 2 * self.value


class Base:
    scale = 2.0

    def __init__(self):
        self.data, self.__secret = np.arange(3.0), 7

    def apply(self, x):
        return x * self.scale + self.__secret

    @property
    def total(self):
        return self.data.sum()

    @staticmethod
    def square(x):
        return x * x

    @classmethod
    def scaled(cls, x):
        return cls.scale * x


class Model(Base):
    def apply(self, x):
        return super().apply(x) + 1

    def __call__(self, x):
        return self.apply(x) - self.total

    def __getitem__(self, i):
        return self.data[i]

    def __len__(self):
        return len(self.data)

    def __matmul__(self, x):
        return self.data @ x

    @gk.jit
    def compiled(self, x):
        return x + self.scale


def helper(x, scale=2.0, *rest, shift=1, **more):
    return x * scale + shift + sum(rest) + sum(more.values())


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


def halves(x):
    return x[0] if len(x) == 1 else halves(x[: len(x) // 2]) + halves(x[len(x) // 2 :])


def adder(c):
    return lambda v: v + c


def counter():
    yield 1


NAMES = globals() | {
    "model": Model(),
    "inner": gk.jit(helper),
    "MOVES": ((0, 1), (1, 0), (-1, 0)),
    "TABLE": [0.5, 1.5, 2.5],
    "OPTIONS": {"tol": 0.5, 3: "three"},
    "SMALL": {1, 3},
    "half": functools.partial(helper, scale=0.5),
    "modules": (cmath, itertools, math, operator, Point),
}

WORKS = """
math.sqrt(a), math.floor(b), math.ceil(x[0]), math.log(m, 2), math.atan2(a, b), math.hypot(a, b, n), math.gcd(n, m), math.isnan(a)
math.erf(a), math.factorial(n), math.comb(m, n), math.prod(x), math.isclose(a, b), math.isclose(a, a + 0.01, rel_tol=0.1), math.pi * n
cmath.exp(1j * a), cmath.sqrt(b), cmath.phase(z[0]), complex(a, b) ** 2, complex(n), abs(complex(x[0], 1))
int(b), float(n), round(b), round(x[0], 2), round(h[0]), bool(n), abs(b), divmod(m, n), pow(a, 2), pow(m, 50, 7), int(x[0] > 0)
min(a, b), max(n, 2, m), max(x), min(h), max(x[0], 0), min([a, b]), max(x, key=abs), max(range(len(x)), key=lambda i: x[i])
max(v for v in x if v < 0.5), min((v for v in x if v > 99), default=a), max((x[0], 1), (x[1], 2)), max(named["bias"], 1)
sum(x), sum(M), sum(x, a), sum([x, y]), sum(v * w for v, w in zip(x, y)), sum(1 for v in x if v > 0), sum([v for v in x if v > 0])
any(v > 1 for v in x), all(mask), any([a > 9, n > 1]), next(i for i, v in enumerate(x) if v > 0), next((v for v in x if v > 99), a)
n & m, n | 8, n ^ m, ~n, n << 3, m >> 1, -m // n, -m % n, n / m, n**2, n**-1, 2**n, (-1) ** n, u[0] >> 2, flag + flag, ~mask
0 < a < 1, b < a <= n < m, a and b, 0 or n, not x[0], flag and n > 2, a if a > b else b, x[0] > 0 or x[1] > 0, flag is True
n in (1, 3), n not in SMALL, n in range(2, m, 2), 5 in range(n), a in [0.75], n in OPTIONS, "tol" in OPTIONS, 0 in M.shape
M.shape == A.shape, x.shape != (6,), (a, n) < (a, m), [n] == [3], x is None, x is x, M.shape[::-1], M.shape + (1,), (0,) * M.ndim
isinstance(x, np.ndarray), isinstance(a, (int, float)), isinstance(n, int | float), type(a) is float, callable(helper), hasattr(x, "shape")
[v * 2 for v in v3], [i * j for i in range(3) for j in range(i) if j], {key: v for key, v in named.items()}, [0.0] * n, list(range(n))
np.array([v * v for v in x]), np.array([row.sum() for row in M]), np.array([[i * v for v in x] for i in range(20)]), np.mean([r * 2 for r in M])
np.array([0 if i == 0 else x[i % 3] for i in range(m)]), np.array([2**-i for i in range(20)]), np.array([i and h[0] * 1.0 + x[0] for i in range(20)])
np.array([i for i in range(n - 3)]), np.array([(v, 1) for v in h]), np.max([abs(v) for v in x])
[f() for f in [lambda: i for i in range(3)]], [f(1) for f in [lambda v, i=i: v + i for i in range(3)]]
list(zip(v3, range(m))), list(enumerate(v3, 1)), list(reversed(v3)), tuple(map(abs, v3)), sum(filter(lambda v: v > 0, x)), sorted([m, n])
sum(x[i] * x[j] for i, j in itertools.combinations(range(len(x)), 2)), sum(itertools.chain(x, y))
sum(i * j for i, j in itertools.product(range(n), range(m))), sum(M[i] for i in np.ndindex(M.shape)), sum(i[0] * v for i, v in np.ndenumerate(M))
functools.reduce(operator.mul, x), functools.reduce(np.maximum, [x, y], 0), functools.reduce(lambda s, v: s + v, M)
range(m)[n], range(1, m, 2)[-1], len(range(n, m, 2)), 1 if range(n - 3) else 2, TABLE[k[0] % 3], MOVES[k[1] % 3], OPTIONS["tol"], OPTIONS.get(n)
helper(x), helper(x, a, 1, 2, shift=n, extra=b), helper(*v3), helper(x, **{"scale": a}), half(x), inner(x, a), adder(a)(x), factorial(5), halves(x)
model(x), model.apply(a), model.total, Model.square(x), model.scaled(x), model[n % 3], len(model), model @ v3, model.compiled(x), getattr(model, "no", 1)
x * Mode.FAST, n + Mode.SLOW, u * Mode.FAST, x[Mode.SLOW], Mode.FAST.doubled(), Mode.FAST.name, n == Mode.FAST, Mode.SLOW
point.u * point.v, point[0], point._replace(v=a), Point(x, v=n), point._asdict(), settings.rate * settings.weights, settings.name
print(a, x, n, sep="|"), print(f"{a:.2f} {n!r:>{4}} {x}"), print("%d and %.1f" % (n, a)), print("{} {v:.1f}".format(n, v=a)), print("n=" + str(n))
first, *rest = v3 ;; (q, r), s = M.shape, 1 ;; x[0], x[1] = x[1], x[0] ;; A[[0, 1]] = A[[1, 0]] ;; S[0], S[1] = S[1], S[0] ;; first, rest, q, r, s
q = r = np.zeros(n) ;; q += 1 ;; s: float = a ;; del s ;; r, (w := a * 2) + w
q = [a] ;; r = q ;; r.append(b) ;; q += [n] ;; q[0] = 5 ;; d = {"q": q} ;; d["q"].insert(0, m) ;; d.update(r=r.pop()) ;; q, r, d, max(named["bias"], *q)
layers[0] -= a ;; named["w"] *= 2 ;; settings.weights += 1 ;; layers[0], named["w"], settings.weights
for i in range(len(layers)): layers[i] *= i ;; len(layers)
d = {"p": a, "q": b} ;; v = d.values() ;; for key, w in d.items(): d["q"] = w * 2 ;; sum(v), max(v), len(v), a in v, dict(d.items())
s = 0 ;; for q, r in itertools.product(x, y): x[1] = y[2] = 0; s += q * r ;; s
q = [] ;; for i in range(3): q.append(x[i]) ;; q
q = [x] ;; for W in layers: q.append(W @ q[-1]) ;; q
q = [x] ;; if n > 4: q.append(y) ;; q
q = [x] ;; if n > 4: return q ;; q.append(y) ;; q
q = [a, b] if x[0] > 0 else [b, a] ;; s = slice(0, n) if x[1] > 0 else slice(n, m) ;; q, x[s]
q = x if x[0] > 0 else y ;; q += 1 ;; q
q = h if n > 4 else M ;; q * 2
s = 0 ;; for row in M: s = s + row ;; s, row
s = None ;; for v in x: s = v if s is None or v > s else s ;; s
s = -1 ;; for v in u: s = max(s, v) ;; s, 1000 if x[0] < 9 else u[0]
for i in range(m, n, -2): pass ;; i
for row in M: row -= row.mean() ;; M
for i, v in enumerate(x[:-1]): x[i + 1] += v ;; x
for i in range(n): x = np.append(x, i) ;; x
while len(x) > 1: x = x[1:] + x[:-1] ;; x
for i in range(n): h = h * x ;; h
for i in range(n): x, y = y, x + y ;; x, y
for i in range(n): a, b = b, a ;; a, b
for axis in range(2): M = M.cumsum(axis=axis) ;; M
for i in range(n): i = i * 2 ;; i
s = 0 ;; while (n := n - 1) > 0: s += n ;; s, n
g = (v * a for v in x) ;; a = 2.0 ;; x[0] = 9 ;; sum(g)
g = lambda: a ;; for i in range(n): a = a + g() ;; g()
with np.errstate(all="ignore"): q = np.log(x) ;; q
from math import sin as s ;; import numpy.linalg ;; s(a), numpy.linalg.norm(x)
assert x.ndim == 1 and len(x) == len(y), f"bad {x.shape}" ;; if n < 0: raise ValueError(f"{n}") ;; a
if x[0] > 99: q = x[len(x)] + undefined + A @ v3 ;; a
q = [] ;; for v in x: q.append(v) ;; q
q = [] ;; for i in range(len(x)): q.append(i) ;; q
q = [] ;; if x[0] > 0: q.append(1) ;; q
q, r = [1], [2] ;; s = q if x[0] > 0 else r ;; q[0] = 5 ;; s
[v for v in x if v > 0]
factorial(k[0])
Model().apply(x)
x[0] if x[0] > 0 else None
{k[0]: 1}
sorted(x)
q = {1} ;; q.add(2) ;; a
q = {} ;; while x[0] > 9: q[1] = 2 ;; q
"""

RAISES = """
TypeError: [v for v in x] * [v for v in y]
TypeError: [v for v in x] * a
IndexError: x[len(x)]
IndexError: TABLE[k[0] + 3]
IndexError: range(n)[m]
IndexError: x[a]
ValueError: x + M
ValueError: 1 if x else 2
ValueError: q, r = x ;; q
ValueError: max(v for v in x if v > 99)
ValueError: max(x[m:])
ValueError: math.sqrt(b)
ValueError: list(zip(x, v3, strict=True))
ValueError: int(x[0] * np.nan)
ValueError: np.concatenate([A, M])
ValueError: np.zeros(-n)
ValueError: np.array([x[:i] for i in range(20)])
ValueError: if n > 0: raise ValueError(f"n is {n}") ;; a
ZeroDivisionError: a / (n - n)
ZeroDivisionError: m % (n - n)
TypeError: range(a)
TypeError: x + "text"
TypeError: a * None
TypeError: k += x ;; k
TypeError: len(a)
TypeError: a(1)
TypeError: helper()
TypeError: float(x)
TypeError: round(x)
KeyError: named["missing"]
AttributeError: x.missing
AttributeError: model.missing
NameError: undefined
UnboundLocalError: if x[0] > 99: q = 1 ;; q
UnboundLocalError: for i in range(n - m): pass ;; i
AssertionError: assert x.sum() > 99, f"{x.sum()}" ;; a
StopIteration: next(v for v in x if v > 99)
OverflowError: u + 100 * m
np.linalg.LinAlgError: np.linalg.inv(A * 0)
"""

REFUSED = """
used twice: g = x.flat ;; sum(g), sum(g)
used twice: g = zip(x, y) ;; list(g), list(g)
used twice: g = (v for v in x) ;; for i in range(n): a += sum(g) ;; a
global variable: global TABLE ;; TABLE = a ;; a
yield: sum(counter())
try: try: a = 1 ;; finally: pass ;; a
a call of open: open("file")
a call of bytes: np.random.bytes(n)
a call of apply_along_axis: np.apply_along_axis(helper, 0, M)
f64\\[6\\] on one path: q = x if x[0] > 0 else M ;; q
must be known: M.sum(axis=k[0] % 2)
which a kernel cannot: model
operator cannot: x * model
strides: x.strides
take an iterator: np.sum(v for v in x)
not supported: np.zeros(n, object)
this use of a range: print(range(n))
"""


@pytest.mark.parametrize("line", rows(WORKS))
def test_works(line):
    check(one_liner(line, NAMES))


@pytest.mark.parametrize("line", rows(RAISES))
def test_raises_what_python_raises(line):
    error, _, line = line.partition(": ")
    check(one_liner(line, NAMES), raises=eval(error))


@pytest.mark.parametrize("line", rows(REFUSED))
def test_refusals_give_the_line_and_a_hint(line):
    problem, _, line = line.partition(": ")
    function = one_liner(line, NAMES)
    with pytest.raises(gk.UnsupportedError, match=problem) as caught:
        gk.jit(function)(*arguments_for(function, 6))
    assert caught.value.location.file in (function.__code__.co_filename, __file__)
    assert caught.value.location.text
    assert caught.value.hint
