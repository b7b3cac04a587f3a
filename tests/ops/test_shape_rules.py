"""The shape rule of every library function, against NumPy, for static and for dynamic sizes."""

import itertools
import re
import warnings

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.ir.trees import leaves
from graphkit.ops.library import declarations
from graphkit.transformers import DeadCode, Simplify

# The arrays are x[n], y[m], A[n, m], B[m, p], S[n, n], T[p, n, m], V[n, 3], the integers i[m] and
# I[n, m], and the bytes U[n, m]. k is an int. A name stands for each function in `F(a b c)`.
CALLS = """
    F(angle around fix i0 imag iscomplex isneginf isposinf isreal nan_to_num real round sinc)(A)
    F(flip fliplr flipud unwrap sort_complex gradient asanyarray asarray copy real_if_close)(A)
    F(fft.fftshift fft.ifftshift ndarray.copy ndarray.flatten ravel array ascontiguousarray)(A)
    F(astype ndarray.astype)(A, np.float32); F(roll)(A, k, axis=1); F(gradient)(T, 2.0, axis=1)
    F(digitize isin)(A, [0, 1]); F(interp)(A, y, y); F(searchsorted)(x, B, side="right")
    F(linalg.cholesky linalg.inv)(S); F(linalg.matrix_power)(S, 2); F(asfortranarray)(x)
    F(array)([x, x], ndmin=4); F(lexsort)((x, x)); F(lexsort)(T); F(tril triu)(x); F(tril)(T, k)
    F(cumprod cumsum nancumprod nancumsum sort argsort)(T); F(nancumsum sort)(T, axis=None)
    F(argpartition partition)(A, 0, None); F(partition)(A, 0, axis=0); F(nancumprod)(T, 1)
    F(add divmod)(A, k); F(add)(T, 1, order="F"); F(modf frexp)(A); F(broadcast_arrays)(T, k)
    F(unravel_index)(I, (9, 9)); F(take_along_axis)(A, i * 0, None)
    F(add.accumulate add.reduce)(T); F(add.reduce)(T, (0, 2), keepdims=True)
    F(subtract.outer)(x, B); F(add.reduceat)(T, i * 0, axis=1)
    F(all amax amin any argmax argmin count_nonzero max mean median min prod ptp std)(T, axis=1)
    F(sum var nanargmax nanargmin nanmax nanmean nanmedian nanmin nanprod nanstd)(T, -1)
    F(nansum nanvar ndarray.all ndarray.any median)(T, (0, 2), keepdims=True)
    F(average)(A, 1, y, True); F(median)(A, keepdims=True); F(linalg.norm)(T, 1, (0, 1))
    F(linalg.vector_norm)(T, axis=(0, 2), ord=3); F(trapezoid)(T, y); F(trapezoid)(T, axis=0)
    F(percentile quantile nanpercentile nanquantile)(T, [0.1, 0.5], axis=1)
    F(quantile)(A, 0.5, 0, keepdims=True); F(quantile)(x, A * 0)
    F(cumulative_sum cumulative_prod)(A, axis=0, include_initial=True); F(cumulative_sum)(x)
    F(diff)(A, 5); F(diff)(A, 1, 0, prepend=0, append=A); F(diff)(A, 0, prepend=1)
    F(ediff1d)(A); F(ediff1d)(x, B, 1.0); F(convolve correlate)(x, y)
    F(convolve correlate)(x, y, "same"); F(convolve)(x, y, mode="valid")
    F(correlate)(x, y, "full"); F(cov corrcoef)(A)
    F(histogram histogram_bin_edges)(A); F(histogram)(A, k); F(histogram)(x, np.sort(y))
    F(histogram2d)(x, x, 4); F(histogram2d)(x, x, [2, np.sort(y)]); F(histogram2d)(x, x, [0, 1, 2])
    F(histogramdd)((x, x), 3); F(histogramdd)(V, (2, k, [0, 1]))
    F(concatenate concat)([A, A, A]); F(concatenate)((A, S), 1); F(concatenate)([A, x], None)
    F(append)(A, x); F(append)(A, [y], 0); F(stack)([A, A], -1); F(stack)(T, 1); F(stack)([x, x])
    F(hstack vstack dstack column_stack)([x, x]); F(hstack vstack dstack column_stack)([A, A])
    F(hstack)([x, 1.0, y]); F(vstack)([A, y]); F(column_stack)([A, x]); F(dstack)([T, T])
    F(block)([[A, S], [y, x]]); F(block)([x, 1.0]); F(block)([[[x]], [[x]]])
    F(array_split)(A, 3, 1); F(array_split split)(x, [1, -1, 9]); F(split)(A, [3, 1], axis=-1)
    F(split vsplit hsplit)(A, 2); F(hsplit)(x, 2); F(dsplit)(T, [1]); F(dsplit)(T, 2)
    F(pad)(A, 2); F(pad)(A, (1, k), "edge"); F(pad)(A, ((1, 2), (0, 3)), constant_values=k)
    F(pad)(A, [[1], [2]]); F(pad)(T, [(k,)]); F(pad)(T, {-1: 2, 0: (1, 3)})
    F(tile)(A, k); F(tile)(x, (2, k, 1)); F(repeat)(A, k); F(repeat)(A, [2], 0)
    F(repeat)(V, [1, 0, k], axis=1); F(resize)(A, (k, 5)); F(resize)(x, 7)
    F(insert)(A, 0, 1.0); F(insert)(A, 0, x, 1); F(insert)(x, 0, y); F(insert)(A, [0], S, axis=1)
    F(insert)(A, [0, 0, 1], 5.0, 0); F(insert)(A, 0, A, axis=0); F(delete)(A, 0, 1)
    F(delete)(A, k); F(expand_dims)(A, (0, -1)); F(moveaxis swapaxes)(T, 0, 2)
    F(rollaxis)(T, 2); F(rot90)(T); F(rot90)(T, 2, (1, 2)); F(transpose)(T, (1, 0, 2))
    F(transpose matrix_transpose linalg.matrix_transpose)(T)
    F(atleast_1d atleast_2d atleast_3d)(x); F(atleast_1d atleast_2d atleast_3d)(A, k, T)
    F(reshape)(V, (3, -1), order="F"); F(squeeze)(A[None], 0); F(broadcast_to)(1.0, (k, 2))
    F(ndarray.view)(A, np.int32); F(ndarray.view)(A, dtype=np.complex128); F(ndarray.view)(A)
    F(lib.stride_tricks.sliding_window_view)(A, (2, k))
    F(lib.stride_tricks.sliding_window_view)(A, (2, 1), (-1, -1))
    F(take)(T, I * 0, 1); F(take)(A, i * 0); F(take)(T, 0, axis=-1, mode="wrap")
    F(diag diagflat)(x); F(diag diagflat)(x, -k); F(diag diagonal linalg.diagonal diagflat)(A)
    F(diag diagonal)(A, k); F(diagonal trace)(T, -1, 2, 0); F(linalg.diagonal)(T, offset=-k)
    F(packbits unpackbits)(U); F(packbits unpackbits)(U, 0); F(unpackbits)(U, 1, -3)
    F(empty ones zeros)((k, 2)); F(full)(k, 1.0); F(empty_like ones_like zeros_like)(A)
    F(full_like)(A, 1, shape=(k, 1)); F(eye identity tri)(k); F(eye tri)(k, 4, 1); F(tri)(-k)
    F(bartlett blackman hamming hanning)(k); F(hanning)(-k); F(kaiser)(k, 2.0)
    F(linspace logspace geomspace)(x, 2.0, k); F(linspace)(A, 1, 4, retstep=True, axis=1)
    F(logspace)(0, 1, base=x); F(meshgrid)(x, y, A); F(meshgrid)(x, y, indexing="ij")
    F(meshgrid)(x, y, i, sparse=True); F(meshgrid)(x); F(indices)((k, 2)); F(ix_)(i, [0, k])
    F(indices)((k, 2), sparse=True); F(diag_indices)(k, 3); F(diag_indices_from)(S)
    F(scipy.linalg.inv scipy.linalg.expm scipy.special.softmax scipy.fft.fft scipy.fft.rfftn)(S)
    F(scipy.special.logsumexp)(T, axis=1, keepdims=True); F(scipy.fft.irfft2)(T, (4, 6))
    F(dot matmul linalg.matmul)(A, B); F(dot matmul)(T, B); F(dot matmul inner)(T, y)
    F(dot matmul)(x, T); F(dot inner)(A, 2.0); F(inner)(T, A); F(outer linalg.outer)(x, y)
    F(outer kron)(A, T); F(kron)(A, x); F(matvec vecdot linalg.vecdot)(T, y); F(vecmat)(x, T)
    F(vecdot)(A, x, axis=0); F(linalg.multi_dot)([x, A, B]); F(linalg.multi_dot)([S, A, B])
    F(linalg.multi_dot)([A, y]); F(tensordot linalg.tensordot)(T, A); F(tensordot)(x, y, 0)
    F(tensordot)(T, B, ([0, 2], [1, 0])); F(tensordot)(A, S, (0, 1))
    F(cross linalg.cross)(V, [1, 2, 3]); F(cross)(V.T, [1, 2, 3], 0, 0, 0)
    F(einsum)("ij,jk->ki", A, B); F(einsum)("zj, jB", A, B); F(einsum)("...j,j", T, y)
    F(einsum)("ii->i", S); F(einsum)("i...->...i", T, optimize=True); F(einsum)("i...j", T)
    F(linalg.cond linalg.matrix_norm linalg.trace linalg.matrix_rank linalg.svdvals)(T)
    F(linalg.det linalg.slogdet linalg.eigh linalg.eigvalsh linalg.eig linalg.eigvals)(S[None])
    F(linalg.matrix_norm)(T, keepdims=True, ord=1); F(linalg.svd linalg.qr linalg.pinv)(T)
    F(linalg.svd)(A, False); F(linalg.svd)(A, compute_uv=False); F(linalg.qr)(A, "complete")
    F(linalg.qr)(A, "r"); F(linalg.qr)(T, mode="raw"); F(linalg.solve)(S, x)
    F(linalg.solve)(S, T); F(linalg.solve)(S[None], x); F(linalg.tensorinv)(S[None], 2)
    F(linalg.tensorsolve)(S[:, None], x)
    F(fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft)(A)
    F(fft.fft fft.rfft fft.irfft)(A, k, 0, "ortho"); F(fft.fftfreq fft.rfftfreq)(k, 0.5)
    F(fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn)(T)
    F(fft.fftn fft.rfftn fft.irfftn)(T, (5, -1), (2, 0)); F(fft.rfft2 fft.irfft2)(T, (3, 7))
    F(polyadd polysub)(x, y); F(polyder polyint)(x, k); F(polyval)(x, B); F(vander)(x)
    F(vander)(x, k); F(polyfit P.polyfit C.chebfit L.legfit)(x, A, 2)
    F(P.polyval C.chebval L.legval H.hermval)(B, x); F(P.polyval)(y, A); F(P.polyder)(x, k)
    F(P.polyval2d)(x, x, A); F(P.polyvander C.chebvander L.legvander)(A, k)
    F(C.chebgauss L.leggauss H.hermgauss)(k)
"""
# Their rules need static sizes, or leave a size unknown that depends on values.
STATIC_CALLS = """
    F(take_along_axis)(A, I[:, :1] * 0, 1); F(ravel_multi_index)((I, i), (9, 9)); F(unstack)(V)
    F(where)(A > 0, y, 0); F(clip)(y, None, A); F(isclose)(y, 1, rtol=A); F(add divmod)(A, y)
    F(choose)(I * 0, [y, 1.0]); F(select)([y > 0], [1.0], A); F(broadcast_arrays)(T, y, k)
    F(linspace)(A, y, 4, retstep=True, axis=1); F(cross)(V, V); F(vecdot)(T, A)
    F(scipy.linalg.solve scipy.linalg.solve_triangular)(S, A); F(scipy.linalg.cho_solve)((S, 1), x)
    F(concatenate hstack)(T); F(squeeze)(T); F(delete)(x, slice(None, None, 2))
    F(delete)(A, [0, -1, 0], 1); F(insert)(x, i * 0, 1.0); F(cov)(A, A); F(cov)(V, x, False)
    F(tril_indices_from triu_indices_from)(A, 1)
    F(triu_indices_from)(A, -2); F(histogramdd)(V, 2); F(add)(A, A + 1); F(unpackbits)(U, 0, 5)
"""
PARTIAL_CALLS = """
    F(argwhere)(A > 0.5); F(compress)(x > 0.5, A, 0); F(linalg.lstsq)(A, S); F(repeat)(A, i, 1)
    F(delete)(A, y > 0.5, 1); F(ix_)(x > 0.5, i); F(reshape)(A[:2, :2], (2, k)); F(split)(A, [k])
    F(fft.fftn)(A, (k - 3, 2), (0, 1)); F(histogram2d)(x, x, i[:2] + 1)
    F(polyfit)(x, x, 1, None, True); F(corrcoef)(A[:1], rowvar=False)
    F(insert)(x, slice(0, 2), 1.0); F(delete)(x, i * 0); F(histogram)(x, "auto")
"""
SERIES = {"P": "polynomial", "C": "chebyshev", "L": "legendre", "H": "hermite"}
SIZES = [(4, 6, 2, 2), (5, 2, 3, -2), (1, 3, 1, 1), (3, 1, 4, 0), (0, 2, 2, 3), (2, 0, 1, -1)]
UNKNOWN = -999


def rows(table):
    for text in re.split(r"[;\n]", table):
        if found := re.fullmatch(r"\s*F\((.*?)\)\((.*)\)", text):
            for name in found[1].split():
                prefix, _, rest = name.partition(".")
                name = f"polynomial.{SERIES[prefix]}.{rest}" if prefix in SERIES else name
                yield name, found[2]
        else:
            assert not text.strip()


def values(n, m, p, k):
    draw = np.random.default_rng(0)
    shapes = {"x": n, "y": m, "A": (n, m), "B": (m, p), "T": (p, n, m), "V": (n, 3)}
    found = {name: draw.random(shape) + 0.1 for name, shape in shapes.items()}
    found |= {"S": np.eye(n) * n + 0.5, "i": draw.integers(0, 3, m), "k": k}
    return found | {"I": draw.integers(0, 3, (n, m)), "U": np.ones((n, m), np.uint8)}


def compare(name, arguments, sizes, dynamic):
    """The sizes that are left unknown, or None if NumPy refuses the call."""
    function, given = declarations.function_named(name), values(*sizes)
    make = eval(f"lambda call, {', '.join(given)}: call({arguments})")
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = [np.shape(x) for x in leaves(make(function, *given.values()))]
        except Exception:
            return None
    results = []

    def measure(*symbols):
        def call(*args, **kwargs):
            return ops.call(function, *args, **kwargs)

        results.extend(leaves(make(call, *symbols)))
        return [result.op.size_of(axis) for result in results for axis in range(result.ndim)]

    def sizes_of(*symbols):
        return tuple(UNKNOWN if size is None else size for size in measure(*symbols))

    types = [gk.type_of(x) for x in given.values()]
    if dynamic:
        types = [gk.Array(t.dtype, (None,) * len(t.shape)) if t.shape else t for t in types]
    try:
        program = gk.trace(sizes_of, *types)
    except gk.GraphkitError:
        if 0 in sizes[:3]:  # No sample of such a type is a valid argument.
            return None
        raise
    if [result.ndim for result in results] != [len(shape) for shape in expected]:
        assert (
            dynamic or name in declarations.VALUE_TYPED or 0 in sizes[:3]
        )  # The call would raise.
        return None
    found = gk.interpret(DeadCode().run(WithoutCalls().run(program)), *given.values())
    static = [size for result in results for size in result.type.shape]
    for size, known, real in zip(found, static, itertools.chain(*expected), strict=True):
        assert size in (real, UNKNOWN) and known in (real, None), (sizes, found, static, expected)
    return sum(size == UNKNOWN for size in found)


class WithoutCalls(gk.Transformer):
    def transform(self, sym, op):
        return ops.Undefined(sym.type) if isinstance(op, ops.Call) and op.observable else None


def unknown_sizes(name, arguments, dynamic):
    if declarations.function_named(name) is None:
        pytest.skip("this NumPy lacks it")
    counts = [compare(name, arguments, sizes, dynamic) for sizes in SIZES]
    if counts[0] is None and "{" in arguments:
        pytest.skip("this NumPy takes no dict of widths")
    return counts[0]


@pytest.mark.parametrize(("name", "arguments"), list(rows(CALLS)))
def test_every_size_follows_from_those_of_the_arguments(name, arguments):
    assert unknown_sizes(name, arguments, dynamic=False) == 0
    assert unknown_sizes(name, arguments, dynamic=True) == 0


@pytest.mark.parametrize(("name", "arguments"), list(rows(STATIC_CALLS)))
def test_every_size_follows_from_static_ones(name, arguments):
    assert unknown_sizes(name, arguments, dynamic=False) == 0
    unknown_sizes(name, arguments, dynamic=True)


@pytest.mark.parametrize(("name", "arguments"), list(rows(PARTIAL_CALLS)))
def test_a_size_that_depends_on_values_stays_unknown(name, arguments):
    assert unknown_sizes(name, arguments, dynamic=False) > 0
    assert unknown_sizes(name, arguments, dynamic=True) > 0


def test_every_rule_is_tried():
    tried = {declarations.PURE[name] for name, _ in rows(CALLS + STATIC_CALLS + PARTIAL_CALLS)}
    untried = {name for name, rule in declarations.PURE.items() if rule and rule not in tried}
    assert untried - declarations.ADDED.keys() == set()


def test_a_dynamic_size_is_tied_to_that_of_the_argument():
    def halves(a):
        first, second = np.split(np.sort(a), 2)
        return np.roll(a, 1).shape[0], first.shape[0], second.shape[0]

    program = Simplify().run(gk.trace(halves, gk.f64[None]))
    assert not any(isinstance(op, ops.Call) for _, op in program.walk())
    assert gk.interpret(program, np.ones(6)) == (6, 3, 3)


def test_c_needs_no_test_of_sizes_that_are_tied():
    kernel = gk.compile(gk.trace(lambda a: np.roll(a, 1) * 2 + a, gk.f64[None]), backend="c")
    assert not any(isinstance(op, ops.Equal) for _, op in kernel.program.walk())
    assert kernel(np.arange(3.0)).tolist() == [4, 1, 4]


@pytest.mark.parametrize("shape", [(5, 2), (None, 2)])
def test_static_sizes_follow_a_pass_that_changes_the_arguments(shape):
    class Resized(gk.Transformer):
        retypes = True

        def input_type(self, sym):
            return gk.Array(sym.dtype, shape)

    program = Resized().run(gk.trace(lambda a: np.tile(np.roll(a, 1), 2), gk.f64[3, 3]))
    assert program.results[0].type == gk.f64[shape[0], 4]
    assert gk.interpret(program, np.ones((5, 2))).shape == (5, 4)
