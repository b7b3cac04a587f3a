"""The standard ops, traced and interpreted, against NumPy itself."""

import itertools
import operator
import random
import warnings

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.ir.trees import leaves
from graphkit.ops.library import declarations
from graphkit.transformers import Simplify


class UNTYPED(Exception):
    pass


def outcome(function, args):
    """The results and the arguments afterwards, or the class of the exception."""
    args = [x.copy("K") if isinstance(x, np.ndarray) else x for x in args]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return leaves(function(*args)), args
    except (gk.VerificationError, gk.UnsupportedError) as error:
        if "cannot be worked out" in str(error):
            return UNTYPED
        return type(getattr(error, "at_run_time", None) or error)
    except Exception as error:
        return type(error)


def family(error):
    return next(cls for cls in error.__mro__ if cls.__module__ == "builtins")


def dynamic(value):
    type = gk.type_of(value)
    return gk.Array(type.dtype, (None,) * value.ndim) if isinstance(type, gk.Array) else type


def agrees(function, *args, forms=(gk.type_of, dynamic), simplify=True):
    """Assert the same values, types, writes, sharing and errors. Return whether it succeeded."""
    expected = outcome(function, args)
    for form in forms:

        def staged(*values):
            program = gk.trace(function, *map(form, values))
            return gk.interpret(Simplify().run(program) if simplify else program, *values)

        actual = outcome(staged, args)
        context = f"{[gk.type_of(x) for x in args]} as {form.__name__}: {actual} for {expected}"
        assert isinstance(actual, type) == isinstance(expected, type), context
        if isinstance(expected, type):
            # A general call that fails on its samples too is refused, as it has no type.
            assert family(actual) is family(expected) or actual is UNTYPED, context
            continue
        for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
            assert type(got) is type(wanted), context
            np.testing.assert_array_equal(got, wanted, context, strict=True)
        assert sharing(*actual) == sharing(*expected), context
    return not isinstance(expected, type)


def sharing(results, args):
    arrays = [x for x in args if isinstance(x, np.ndarray)]
    return [np.shares_memory(x, y) for x in results if isinstance(x, np.ndarray) for y in arrays]


DTYPES = ["?", "i1", "u1", "i8", "u8", "f2", "f4", "f8", "c8", ">f4"]
ARRAYS = [np.array([0, 1, 3], dtype) for dtype in DTYPES]
SCALARS = [True, 2, 300, -1, 1.5, 2j, np.int8(2), np.uint64(2), np.float32(2), np.array(2, "i2")]
PAIRS = [*itertools.product(ARRAYS + SCALARS, repeat=2)]
UFUNCS = sorted(
    {x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature} - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
)
QUICKLY = {"forms": [gk.type_of], "simplify": False}


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_elementwise_ufunc(ufunc):
    cases = [(x,) for x in ARRAYS + SCALARS]
    if ufunc.nin == 2:
        cases = random.Random(ufunc.__name__).sample(PAIRS, 50)
    assert sum(agrees(lambda *x: ufunc(*x), *case, **QUICKLY) for case in cases)


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow and xor lshift lt eq iadd itruediv ipow".split()
)
def test_operators_with_weak_scalars(name):
    function = getattr(operator, f"__{name}__")
    for a, b in random.Random(name).sample(PAIRS, 120):
        weak = not isinstance(a, np.generic | np.ndarray) and not isinstance(b, np.ndarray)
        if "pow" in name and (weak or np.asarray(a).dtype == bool):
            continue  # The type would depend on the values.
        if (
            "pow" in name
            and getattr(b, "ndim", None) == 0
            and np.lib.NumpyVersion(np.__version__) < "2.3.0"
        ):
            continue  # There the dtype of `array ** scalar` depends on the scalar's value.
        agrees(function, a, b, **QUICKLY)


CUBE = (np.arange(24).reshape(2, 3, 4) * 7 % 11).astype(float)
MATRIX, VECTOR = CUBE[0], CUBE[1, 1]
SQUARE = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
INTEGERS = np.array([2, 0, 1, 2])


@pytest.mark.parametrize(
    "name", "sum prod min max mean any all argmin argmax var std cumsum cumprod".split()
)
def test_reductions_and_scans(name):
    function = getattr(np, name)
    arrays = [CUBE.astype(dtype) for dtype in ("?", "u1", "f2", "f4", "c16")]
    for array in *arrays, np.ones((0, 2)), np.array(2.0), np.float32(2):
        for axis in None, 0, -1, (0, 2), (), 3, (1, 1):
            if not isinstance(axis, tuple) or not name.startswith(("arg", "cum")):
                agrees(lambda a: function(a, axis=axis), array, forms=[dynamic], simplify=False)
    for options in {"keepdims": True}, {"dtype": np.float32}:
        agrees(lambda a: getattr(a, name)(1, **options), CUBE)


def expressions(text):
    return pytest.mark.parametrize("source", [x.strip() for x in text.strip().splitlines()])


NAMES = {"a": CUBE, "m": MATRIX, "v": VECTOR, "s": SQUARE, "k": INTEGERS, "n": 3, "x": 0.5}


def check_expression(source):
    """`ops.` stands for `np.` where NumPy does not dispatch on a symbol."""
    used = [name for name in compile(source, "", "eval").co_names if name in NAMES]

    def function(*values):
        maker = ops if any(isinstance(value, gk.Sym) for value in values) else np
        return eval(source, {"np": np, "ops": maker, **dict(zip(used, values))})

    return agrees(function, *(NAMES[name] for name in used))


@expressions("""
    ops.zeros(n), ops.ones((n, 2), int), ops.zeros((2, n), "f4", "F")
    ops.full((n, 4), v), ops.full(n, x), ops.full((), n), ops.full(n, 2.7, np.int8)
    ops.arange(n), ops.arange(1, n, x), ops.arange(n, 0, -1, np.int8), ops.arange(n, 0)
    np.zeros_like(m.T), np.ones_like(k, float), np.full_like(k, x), np.empty_like(a).shape
    ops.array([[x, n], [1, 2]]), ops.array([v, v]), ops.array(n), ops.array(k, "f4")
    a.T, a.mT, a.transpose(1, 0, 2), np.swapaxes(a, 0, -1), np.moveaxis(a, (0, 1), (-1, 0))
    a.reshape(-1), a.reshape(n, -1), a.T.reshape(4, 6), a.ravel(), a.T.ravel(), a.flatten()
    np.broadcast_to(v, (n, 4)), np.expand_dims(m, (0, -1)), np.flip(a), np.flip(a, 1)
    np.flip(v[0]), np.flip(v[0, ...]), np.expand_dims(x, 0), np.ravel(x), np.reshape(v[0], (1, 1))
    np.transpose(x), np.broadcast_to(x, 2), np.squeeze(v[0]), np.squeeze(v[0, ...])
    v[n > 2:], np.squeeze(a[None], 0), np.squeeze(a[:1, None], axis=(0, 1)), np.squeeze(a[:, :1], 1)
    (v * 1j).real, (v * 1j).imag, v.real, v.imag, np.real(x), (x * 1j).imag, v.conj()
    m.astype(np.int8), m.astype(float, copy=False), m.copy(), np.copy(m.T).ravel(), v[1].item()
    m @ v, v @ v, a @ m.T, v @ m.T, np.dot(m, v), np.dot(a, v), np.dot(x, v), np.outer(m, k)
    np.where(m > 3, m, k), np.where(k, 1, x), np.clip(m, 2, v), np.clip(k, None, x), m.round()
    np.add.reduce(m), np.maximum.accumulate(m, 1), np.subtract.outer(v, k), np.hypot.reduce(m, 1)
    np.add(m, v, out=m), np.multiply(k, 2, dtype="f4"), np.negative(v, out=v, where=k > 0)
    np.add.at(v, k, x), np.negative.at(m, (k, k)), np.add.reduceat(v, [0, 2])
    np.concatenate([m, m], 1), np.stack((v, v)), np.split(v, 2), np.tile(v, n), np.repeat(v, k)
    np.sort(m, 0), np.argsort(v), np.unique(k, return_counts=True), np.nonzero(m), np.where(k)
    np.linalg.solve(s, m), np.linalg.eigh(s), np.linalg.norm(m, axis=1), np.linalg.det(s)
    np.fft.rfft(v), np.einsum("ij,j", m, v), np.diff(a), np.pad(m, 1), np.roll(m, n), np.median(m)
    np.bincount(k), np.interp(x, v, v), np.percentile(m, [10, 90]), np.histogram(v, n), np.diag(s)
    np.take(m, k, 1), np.searchsorted(v, x), np.cov(m), np.trace(s), np.triu(m), np.convolve(v, v)
    np.fill_diagonal(s, x), np.copyto(m, v), v.sort(), k.fill(n)
""")
def test_creation_views_products_and_general_calls(source):
    assert check_expression(source)


@expressions("""
    a.reshape(5, -1)
    a.reshape(-1, -1)
    a.transpose(0, 0, 1)
    np.swapaxes(m, 0, 2)
    np.moveaxis(a, (0, 1), 0)
    np.broadcast_to(v, (n,))
    np.broadcast_to(v[:0], (1,))
    np.broadcast_to(v, (-1, 4))
    np.squeeze(m, 0)
    ops.zeros(-n)
    ops.zeros(x)
    ops.full(n, v)
    ops.arange(0, n, 0)
    m @ m
    m + s
    np.add(k, x, out=k)
    np.concatenate([m, v])
    np.linalg.inv(s * 0)
    v[x]
    v[0.5]
    v["a"]
    v[v]
    v[x:]
    v[:1.5]
    v[[0.5]]
    v[::n - 3]
    v[0, 0]
    v[..., ...]
    m[k > 0]
    m[k, k[1:]]
    m[[5]]
    n[0]
""")
def test_errors_are_of_numpys_kind(source):
    assert not check_expression(source)


def test_every_function_in_the_table_is_known_by_its_name():
    found = {
        name: declarations.function_named(name)
        for name in {*declarations.PURE, *declarations.IN_PLACE}
    }
    named = {name: declarations.name_of(f) for name, f in found.items() if f is not None}
    assert [name for name in named if found.get(named[name]) != found[name]] == []


ENTRIES = [
    *(0, -1, 5, np.int8(1), None, ..., True, False, [], [1, 0], [[0], [1]], [True, False]),
    *(slice(None), slice(1, None), slice(None, None, -2), slice(5, 0), np.array(1), np.array(True)),
    *(np.array([1, 1]), np.array([[0, -1]], "i1"), CUBE[0, :, 0] > 2, CUBE[..., 0] > 2, MATRIX > 2),
]


@pytest.mark.parametrize("seed", range(20))
def test_basic_and_advanced_indexing(seed):
    rng = random.Random(seed)
    for _ in range(12):
        index = rng.choices(ENTRIES, k=rng.choice([0, 1, 2, 2, 3, 3, 4]))
        passed = [
            at
            for at, entry in enumerate(index)
            if isinstance(entry, int | np.generic | np.ndarray) and rng.random() < 0.5
        ]

        def read(a, *values):
            return a[tuple(dict(zip(passed, values)).get(at, x) for at, x in enumerate(index))]

        def write(a, *values):
            where = tuple(dict(zip(passed, values)).get(at, x) for at, x in enumerate(index))
            a[where] += 1.5
            a[where] = a[0, 0, 1]

        for function in read, write:
            agrees(function, CUBE, *(index[at] for at in passed))


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4", "?"])
def test_what_can_be_stored(dtype):
    values = [300, -1, 2.7, 1j, float("nan"), np.int64(300), np.array(2.5), np.ones(1), np.ones(2)]
    for index, value in itertools.product([0, slice(1, None), [0, 1]], values):
        if not (index == 0 and np.ndim(value)):  # That depends on NumPy's version.
            agrees(lambda a, x: operator.setitem(a, index, x), np.zeros(3, dtype), value, **QUICKLY)
