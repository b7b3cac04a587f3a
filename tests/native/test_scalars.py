"""Every op that C runs, on the values where C's own rules differ from NumPy's and Python's."""

import itertools
import math

import numpy as np
import pytest
from native.helpers import EVERYTHING, assert_same, dynamic, regions

import graphkit as gk
from graphkit import ops

DTYPES = ["?", "i1", "u1", "u2", "i4", "i8", "u8", "f4", "f8"]
ANY = "add multiply maximum minimum fmax fmin less equal logical_and logical_xor logical_not"
NUMBER = "subtract negative absolute square sign floor_divide remainder fmod divide isnan isfinite"
INTEGER = "bitwise_and bitwise_xor invert left_shift right_shift"
FLOAT = "sqrt floor ceil trunc rint copysign signbit isinf reciprocal"
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 1e30, math.inf, -math.inf, math.nan]


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "bf":
        return np.array(FLOATS if dtype.kind == "f" else [0, 1], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, 2, 7, 8, 31, 32, 63, 64, -1, -2, -7, low, low + 1, high, high - 1]
    return np.array([x for x in values if low <= x <= high], dtype)


def pairs(a, b):
    return [x.ravel().copy() for x in np.meshgrid(edges(a), edges(b))]


def check_exactly(function, *args, **tolerances):
    """All of it must run as one region: the results feed nothing else."""
    kernel = gk.compile(gk.trace(function, *args), backend=EVERYTHING)
    assert regions(kernel) == 1
    outside = [op for _, op in kernel.program.body if isinstance(op, ops.Elementwise)]
    assert not [op for op in outside if any(x.ndim for x in op.inputs)]
    assert_same(function, kernel, *args, **{"rtol": 0, "atol": 0} | tolerances)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ufuncs(dtype):
    kind = np.dtype(dtype).kind
    names = f"{ANY} " + {"b": "invert absolute", "f": f"{NUMBER} {FLOAT}"}.get(
        kind, f"{NUMBER} {INTEGER}"
    )
    ufuncs = [getattr(np, name) for name in names.split()]

    def everything(a, b):
        results = [ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs]
        return (*results, a // 4, a % 4, a // 3, a < -1, a == 300, np.where(a, b, 1), a * 0.1)

    check_exactly(everything, *pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("kind", [np.int8, np.uint32, np.int64, np.bool_])
def test_zero_less_an_integer_zero_is_not_negative(dtype, kind):
    zero = dtype(0)

    def differences(out, a, n):
        for i in range(len(a)):
            out[i, 0] = zero - a[i]
            out[i, 1] = 0.0 - n
            out[i, 2] = 0.0 - int(a[i])

    args = np.ones((3, 3), dtype), np.zeros(3, kind), 0
    kernel = dynamic(differences, *args)
    kernel(*args)
    assert not np.signbit([args[0].real, args[0].imag]).any()
    assert regions(kernel) == 1


def test_the_sign_of_a_zero_quotient_or_remainder():
    check_exactly(lambda a, b: (a // b, a % b, -a, abs(a)), *pairs("f8", "f8"), signed_zeros=True)


@pytest.mark.parametrize(("first", "second"), [("i8", "u8"), ("i1", "u1"), ("i4", "f4")])
def test_mixed_dtypes(first, second):
    def mixed(a, b):
        casts = [a.astype(dtype) for dtype in DTYPES]
        return (a + b, a // b, a < b, a == b, np.clip(a, b, 100), *casts)

    check_exactly(mixed, *pairs(first, second))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_transcendentals_are_within_a_few_digits(dtype):
    names = "exp expm1 log log1p log2 sin cos tan tanh sinh arctan arcsin arccosh cbrt".split()

    def everything(a, b):
        return (*[getattr(np, name)(a) for name in names], a**b, np.arctan2(a, b), a**0.5)

    args = pairs(dtype, dtype)
    kernel = gk.compile(gk.trace(everything, *args), backend=EVERYTHING)
    assert_same(everything, kernel, *args, rtol=8 * np.finfo(dtype).eps, atol=0)


def python_ints(out, which, a, b):
    for i in range(len(out)):
        if which == 0:
            out[i] = a + b
        elif which == 1:
            out[i] = a - b
        elif which == 2:
            out[i] = a * b
        elif which == 3:
            out[i] = a // b
        elif which == 4:
            out[i] = a % b
        elif which == 5:
            out[i] = a << (b % 80 - 4)
        elif which == 6:
            out[i] = a >> b
        elif which == 7:
            out[i] = a ** (b % 70)
        elif which == 8:
            out[i] = -a if b else abs(a)
        elif which == 9:
            out[i] = max(a, b) ^ ~min(a, b) if b % 2 else math.gcd(a, b)
        else:
            out[i] = (a / b) * 2.0**-2


def python_floats(out, which, a, b):
    for i in range(len(out)):
        if which == 0:
            out[i] = a / b
        elif which == 1:
            out[i] = a // b
        elif which == 2:
            out[i] = a % b
        elif which == 3:
            out[i] = abs(a) ** b
        elif which == 4:
            out[i] = max(a, b) + 2 * min(b, a)
        elif which == 5:
            out[i] = math.sqrt(a)
        elif which == 6:
            out[i] = math.log(a)
        elif which == 7:
            out[i] = math.exp(a)
        elif which == 8:
            out[i] = math.pow(a, b)
        elif which == 9:
            out[i] = math.fmod(a, b)
        elif which == 10:
            out[i] = math.sin(a) + math.atanh(b)
        else:
            a = a if abs(a) != 1e30 else 3.5
            out[i] = math.floor(a) + 10 * round(a) + 100 * int(a)


INTS = [0, 1, -1, 2, -3, 63, 64, 3**39, -(3**20), 2**53 + 1, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize(
    ("function", "dtype", "values", "count"),
    [(python_ints, "i8", INTS, 11), (python_floats, "f8", FLOATS, 12)],
)
def test_python_scalars_keep_their_values_and_errors(function, dtype, values, count):
    out = np.zeros(2, dtype)
    types = gk.type_of(out), gk.index, *[gk.type_of(values[0])] * 2
    kernel = gk.compile(gk.stage(function, *types), backend=EVERYTHING)
    assert regions(kernel) == 1
    for which, a, b in itertools.product(range(count), values, values):
        assert_same(function, kernel, out, which, a, b, rtol=1e-15, atol=0)


def test_a_python_int_and_a_python_float_compare_exactly():
    def compare(out, n, x):
        for i in range(len(out)):
            out[i] = (n < x) + 2 * (n == x) + 4 * (x <= n)

    compiled = gk.jit(compare, backend=EVERYTHING)
    for n, x in itertools.product(INTS, [*FLOATS, 2.0**53, 2.0**63, -(2.0**63)]):
        assert_same(compare, compiled, np.zeros(2), n, x)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_a_stored_scalar_must_fit_as_in_numpy(dtype):
    def store(out, which, n, x):
        for i in range(len(out)):
            if which == 0:
                out[i] = n
            elif which == 1:
                out[i] = np.int64(n)
            elif which == 2:
                out[i] = x
            else:
                out[i] = out[i] + n

    compiled = gk.jit(store, backend=EVERYTHING)
    for which, (n, x) in itertools.product(range(4), zip([300, *INTS], [300.5, *FLOATS])):
        assert_same(store, compiled, np.ones(2, dtype), which, n, x)


def test_a_power_of_one_half_is_a_root_only_where_numpy_makes_it_one():
    def roots(x, half):
        out = np.zeros((5, len(x)), x.dtype)
        for i in range(len(x)):
            out[0, i] = x[i] ** 0.5
            out[1, i] = x[i] ** half
            out[2, i] = float(x[i]) ** 0.5
            out[3] = x**0.5
            out[4] = x**half
        return out

    def lanes(x, half):
        out = np.zeros((2, len(x)), x.dtype)
        for i in range(len(x)):
            out[0, i] = x[i] ** 0.5
            out[1, i] = 0.0 ** min(float(x[i]), half)
        return out

    for function, dtype in itertools.product([roots, lanes], ["f4", "f8"]):
        x = np.resize(np.array([-math.inf, -0.0, 4, math.inf], dtype), 40)
        compiled = gk.jit(function, backend=EVERYTHING)
        assert assert_same(function, compiled, x, 0.5, signed_zeros=True).error is None
        assert regions(compiled.kernel(x, 0.5))


def mixed_numbers(out, which, x, z, w):
    for i in range(len(out)):
        if which == 0:
            w = x + z if i else z + x
        elif which == 1:
            w = x - z if i else z - x
        elif which == 2:
            w = x * z if i else z * x
        elif which == 3:
            w = x / z if i else z / x
        elif which == 4:
            w = z * w if i else z**2
        elif which == 5:
            w = z / w
        else:
            w = (z + -0.0) * 1 if i else (1 - z) / 1 - 0
        out[i] = w


@pytest.mark.parametrize("kind", [complex, np.complex128])
@pytest.mark.parametrize("backend", [EVERYTHING, "numpy"], ids=["c", "numpy"])
def test_real_and_complex_operands_mix_as_in_this_python(backend, kind):
    parts = [0.0, -0.0, -2.0, 1e200, math.inf, math.nan]
    values = [kind(complex(a, b)) for a, b in itertools.product(parts, parts)]
    out, compiled = np.zeros(2, complex), gk.jit(mixed_numbers, backend=backend)
    close = {"rtol": 1e-14, "atol": 0, "signed_zeros": kind is complex}
    for which, x, z in itertools.product([0, 1, 2, 3, 6], parts, values):
        assert_same(mixed_numbers, compiled, out, which, x, z, z, **close)
    for which, z, w in itertools.product([4, 5], values, values[::5]):
        assert_same(mixed_numbers, compiled, out, which, 0.0, z, w, **close)


def complex_numbers(out, which, z, w):
    for i in range(len(out)):
        if which == 0:
            w = z * w + 1
        elif which == 1:
            w = z / w
        elif which == 2:
            w = -(z**2) - w.conjugate()
        else:
            w = w * 0 + complex(abs(z), w.imag + (z == w))
        out[i] = w
    return w


@pytest.mark.parametrize("kind", [complex, np.complex128])
def test_complex_numbers(kind):
    parts = [0.0, 1.5, -2.0, 1e200, math.inf, math.nan]
    values = [kind(complex(a, b)) for a, b in itertools.product(parts, parts[:4])]
    out, compiled = np.zeros(4, complex)[::2], gk.jit(complex_numbers, backend=EVERYTHING)
    assert regions(compiled.kernel(out, 0, values[0], values[0]))
    for which, z, w in itertools.product(range(4), values, values[::5]):
        assert_same(complex_numbers, compiled, out, which, z, w, rtol=1e-14, atol=0)


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.bool_])
@pytest.mark.parametrize("limit", [0.5, 2.0])
def test_a_complex_number_is_stored_in_a_real_array_or_never(backend, dtype, limit):
    def store(x, out, limit):
        for i in range(len(x)):
            if x[i] > limit:
                out[i] = complex(x[i], 1)

    args = np.linspace(0, 1, 500), np.zeros(500, dtype), limit
    assert_same(store, gk.jit(store, backend=backend), *args)
