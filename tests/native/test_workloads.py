"""The hazards and the benchmark kernels, through C."""

import numpy as np
import pytest
from hazards import CASES, OTHER_CALL, RAISES
from native.helpers import EVERYTHING, THREADED, assert_same, dynamic, regions

import graphkit as gk
from tests.benchmarks.kernels import KERNELS


@pytest.mark.parametrize("name", CASES)
def test_hazard(name):
    function, make_args = CASES[name]
    compiled = gk.jit(function, backend=EVERYTHING)
    for make in filter(None, (make_args, OTHER_CALL.get(name), make_args)):
        expected = assert_same(function, compiled, *make())
        assert isinstance(expected.error, RAISES.get(name, type(None)))


def shrunk(args, limit):
    return [np.array(x[(slice(limit),) * x.ndim]) if isinstance(x, np.ndarray) else x for x in args]


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name):
    _, function, make_args = KERNELS[name]
    args = shrunk(make_args(), 21)
    compiled = gk.jit(function, backend=EVERYTHING)
    assert_same(function, compiled, *args)
    assert regions(compiled.kernel(*args))

    kernel = dynamic(function, *args, backend=THREADED, threads=3)
    assert regions(kernel) or name == "matmul"  # Its sizes may be large.
    for limit in 21, 5, 1, 0:
        assert_same(function, kernel, *shrunk(args, limit))


def test_a_large_matrix_product_is_left_to_blas():
    _, function, make_args = KERNELS["matmul"]
    assert not regions(gk.jit(function, backend="c").kernel(*make_args()))
