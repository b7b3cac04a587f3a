"""SciPy, Numba and the corners of NumPy that real programs use, taken as they are."""

import math
import subprocess
import sys
import types

import numpy as np
import pytest
import scipy.fft
from oracle import assert_same, floats
from scipy import linalg, special
from scipy.linalg import blas, lapack
from scipy.special import logsumexp

import graphkit as gk


def definite(a):
    return a @ a.T + np.eye(len(a))


def lapack_in_place(a, b):
    turned = definite(a).T
    _, _, x, info = lapack.dgesv(turned, b, overwrite_a=1, overwrite_b=True)
    return x, info, turned, b * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: logsumexp(a, axis=1, keepdims=True) + special.softmax(a, 0),
        lambda a, b: special.logsumexp(a, b=b, return_sign=True),
        lambda a, b: (
            special.comb(b * 0 + 9, 3) + special.factorial(4) + special.polygamma(1, b * b)
        ),
        lambda a, b: linalg.solve(a, b) + linalg.lu_solve(linalg.lu_factor(a), b),
        lambda a, b: linalg.cho_solve(linalg.cho_factor(definite(a)), a),
        lambda a, b: (linalg.expm(a / 9), linalg.det(a), linalg.norm(b), linalg.toeplitz(b)),
        lambda a, b: linalg.eigh(definite(a), eigvals_only=True),
        lambda a, b: linalg.solve_banded((1, 1), a[:3], b, overwrite_b=True),
        lambda a, b: (lapack.dpotrf(definite(a), lower=1), blas.daxpy(a[0], b, a=2.0), b + 1),
        lambda a, b: (
            scipy.fft.irfft(scipy.fft.rfft(a, workers=1), 4) + scipy.fft.dct(b, norm="ortho")
        ),
        lapack_in_place,
    ],
)
def test_scipy(function):
    kernel = gk.jit(function)
    for n in 4, 4, 4:
        assert_same(function, kernel, floats(n, n), floats(n, seed=1))
    assert_same(function, kernel, floats(5, 5)[:4, :4], floats(8, seed=1)[::2])


def test_a_scipy_error_is_raised():
    with pytest.raises(linalg.LinAlgError):
        gk.jit(lambda a: linalg.cholesky(a))(-np.eye(3))


def test_a_saved_program_names_only_what_is_pure():
    text = str(gk.stage(lambda a: linalg.expm(a), gk.f64[2, 2]))
    assert np.allclose(gk.interpret(gk.parse(text), np.eye(2)), math.e * np.eye(2))
    for name in "scipy.fft.set_global_backend", "scipy.linalg.test", "scipy.io.savemat":
        with pytest.raises(gk.GraphkitError, match="not in the table"):
            gk.parse(text.replace("scipy.linalg.expm", name))


def test_scipy_is_not_imported_unless_it_is_used():
    code = "import sys, numpy as np, graphkit as gk\n"
    code += "gk.compile(gk.trace(lambda a: np.linalg.solve(a, a), gk.f64[2, 2]))(np.eye(2))\n"
    subprocess.run([sys.executable, "-c", code + "assert 'scipy' not in sys.modules"], check=True)


def ramp(x, edge=0.5):
    return x * 2.0 if x > edge else 0.0


ramps, steps = np.vectorize(ramp), np.vectorize(lambda x, y: x // y, otypes=[np.int32])


def made_inside(a, b):
    return np.vectorize(lambda x, y: math.hypot(x, y) + len(b))(a, b)


def uninitialised(a, b):
    out, counts = np.ndarray(a.shape), np.ndarray((2,), dtype=np.int8, order="C")
    out[...], counts[:] = a, 3
    return out, counts


def shaped(a, b):
    c = a * 2
    both = c, [c]
    c.shape = (-1,)
    c.shape = 2, -1
    return both[0] + 1, both[1][0].shape


def shaped_argument(a, b):
    before = b + a
    b.shape = (len(b), 1)
    b[0] = 7
    return before, b + a


def shaped_in_vain(a, b):
    turned = a.T
    turned.shape = -1


@pytest.mark.parametrize(
    "function",
    [
        *(lambda a, b: ramps(a), lambda a, b: ramps(a.T, b), lambda a, b: ramps(b[0])),
        *(lambda a, b: ramps(b[:0]), lambda a, b: steps(a, 2), lambda a, b: steps(b, 0.0)),
        lambda a, b: np.vectorize(lambda x: 0 if x < 1 else x)(b),
        lambda a, b: np.vectorize(lambda x: 0 if x < 1 else x)(-b),
        lambda a, b: math.fsum(x * x for x in b) + math.fsum(b) + math.fsum([0.1, b[0]]),
        *(made_inside, uninitialised, shaped, shaped_argument, shaped_in_vain),
    ],
)
def test_numpys_corners(function):
    kernel = gk.jit(function)
    for n in 4, 6, 8:
        assert_same(function, kernel, floats(n, n), floats(n, seed=1))


def test_a_shape_cannot_be_assigned_on_one_path():
    def function(a):
        if a[0] > 0:
            a.shape = (2, 2)

    with pytest.raises(gk.UnsupportedError, match="reshape"):
        gk.jit(function)(np.ones(4))


# What graphkit relies on of Numba, which CI does not install.
Dispatcher = type("CPUDispatcher", (), {"__module__": "numba.core.registry"})
Dispatcher.__call__ = lambda self, *args: self.py_func(*args)
numba = types.ModuleType("numba")
numba.prange = type("prange", (), {"__module__": "numba.misc.special"})
numba.prange.__new__ = lambda cls, *args: range(*args)
helper = Dispatcher()
helper.py_func = ramp


def test_numbas_helpers_and_prange():
    def function(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += helper(x[i])
        return total

    assert_same(function, gk.jit(function), floats(9))


@pytest.mark.parametrize("option", ["nopython", "parallel", "fastmath", "cache", "nogil"])
def test_an_option_of_numbas_says_what_to_do(option):
    with pytest.raises(TypeError, match=f"{option} is an option of Numba's. Leave it out: "):
        gk.jit(**{option: True})


def test_a_signature_says_what_to_do():
    with pytest.raises(TypeError, match="takes no signature"):
        gk.jit("float64(float64[:])")
    with pytest.raises(TypeError, match="unexpected keyword argument 'exakt'"):
        gk.jit(exakt=True)
