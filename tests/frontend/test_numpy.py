"""NumPy's functions and methods, with typical arguments. See `oracle.ARGUMENTS` for the names."""

# ruff: noqa: E501
import numpy as np
import pytest
import scipy.special
from frontend.oracle import check, one_liner, rows

NAMES = {"np": np, "la": np.linalg, "fft": np.fft, "special": scipy.special}

FUNCTIONS = """
np.allclose(x, y), np.isclose(x, y, atol=a), np.array_equal(k, k), np.array_equiv(x, y)
np.angle(z), np.real(z), np.imag(x), np.conj(z), np.isreal(z), np.iscomplexobj(z), np.unwrap(x)
np.append(x, a), np.insert(x, n, b), np.delete(x, n), np.delete(M, [0, 2], axis=1), np.resize(x, m)
np.arange(n), np.arange(a, 3, a), np.arange(m, 0, -2), np.arange(n, dtype=np.float32), np.arange(3.0)
np.argsort(x), np.sort(M, axis=0), np.argsort(k, kind="stable"), np.partition(x, n)[n], np.lexsort((x, k))
np.argwhere(M > 0), np.nonzero(A > 0), np.flatnonzero(mask), np.where(x > 0), np.count_nonzero(k)
np.round(x, 2), np.round(x), np.around(a), np.round(k), np.trunc(x), np.rint(a), np.round(x, n)
np.array([a, b]), np.array([[a, 1], [n, 2]]), np.array([x, y]), np.array(a), np.array([x[0], h[0]])
np.array(x, ndmin=2), np.asarray(x), np.asarray(k, float), np.ascontiguousarray(M.T), np.array(M.shape)
np.array([1, 2]) * n, np.array(range(n)), np.array([], dtype=int), np.array((n, m), np.int32)
np.array_split(x, 4), np.split(x, [1, n]), np.split(M, 1), np.hsplit(M, [2]), np.vsplit(M, [n])
np.atleast_1d(a), np.atleast_2d(x), np.atleast_3d(M), np.broadcast_arrays(x, A)[0] + 0
np.average(x, weights=p), np.average(M, axis=1), np.median(x), np.median(M, axis=0), np.ptp(x)
np.hanning(m), np.hamming(len(x)), np.blackman(8), np.kaiser(m, a), np.bartlett(m), np.sinc(x), np.i0(x)
np.bincount(k), np.bincount(k, weights=x, minlength=m), np.digitize(x, [-1, 0, 1]), np.digitize(x, np.sort(y))
np.block([[A, A], [A, S]]), np.concatenate([x, [a], y]), np.concatenate((M, A), axis=1), np.hstack((x, a))
np.stack([x, y], axis=-1), np.vstack([A, x]), np.column_stack([x, np.ones(len(x))]), np.dstack([A, S])
np.r_[a, x, 0], np.c_[x, y], np.r_[0:n], np.r_[h, 1.0], x[np.s_[1:n]], np.mgrid[0:n, 0:2], np.ogrid[0:n, 0:2]
np.choose(k % 2, [x, y]), np.select([x > 0, y > 0], [x, y], a), np.compress(mask, x), np.extract(mask, x)
np.clip(x, b, a), np.clip(k, 1, None), np.clip(a, 0, 1), np.clip(A, [0] * len(A), 1), np.where(mask, (1,), x)
np.convolve(x, v3, "same"), np.convolve(x, [1, -1], mode="valid"), np.correlate(x, y, "full")
np.corrcoef(x, y), np.cov(M), np.cov(x), np.cov(M, rowvar=False), np.cross(v3, v3[::-1]), np.cross(T, np.sort(v3))
np.cumsum(M), np.cumprod(M, axis=1), np.cumsum(mask), np.cumsum(u), np.diff(x), np.diff(M, n, axis=0)
np.diff(x, prepend=a), np.ediff1d(x), np.gradient(x, a), np.gradient(M), np.trapezoid(y, x), np.trapezoid(y, dx=a)
np.diag(x), np.diag(A), np.diag(x, n), np.diagonal(M, 1), np.trace(A), np.triu(A, 1), np.tril(M), np.tri(n)
A[np.diag_indices(len(A))], A[np.triu_indices(len(A), 1)], A[np.tril_indices_from(A)], A[np.ix_(k, k)]
np.divmod(k, n), np.modf(x), np.frexp(x), np.divmod(a, b), divmod(x, a), np.ldexp(x, k)
np.dot(A, x), np.dot(x, y), np.dot(a, x), np.dot(T, v3), np.vdot(z, z), np.inner(x, y), np.outer(x, v3), np.kron(A, v3)
np.einsum("ij,j->i", A, x), np.einsum("ii", A), np.einsum("ij,jk", A, M, optimize=True), np.tensordot(A, M, 1)
np.eye(n), np.eye(3), np.identity(m), np.eye(len(x), k=1), np.indices((n, 2)), np.vander(x, n), np.eye(100)
np.zeros((n, m), int), np.ones(x.shape, bool), np.full(n, a), np.full((2, 3), v3), np.zeros((n, 2), order="F")
np.zeros_like(h), np.ones_like(x, dtype=int), np.full_like(k, a), np.zeros_like(a), np.zeros(n, x.dtype)
np.flip(M), np.fliplr(M), np.flipud(M), np.rot90(M, n), np.roll(x, n), np.roll(M, (1, -1), (0, 1))
np.linspace(a, b, m), np.linspace(0, 1, 5), np.linspace(0, a, n, retstep=True), np.logspace(0, a, n), np.geomspace(1, m, n)
np.histogram(x, n), np.histogram(x, bins=4, range=(b, a), density=True), np.histogram2d(x, y, bins=3)
np.interp(x, np.sort(y), p), np.interp(a, [0, 1, 2], v3), np.searchsorted(np.sort(x), a), np.searchsorted(np.sort(x), y, "right")
np.unique(k), np.unique(k, return_counts=True, return_inverse=flag), np.isin(k, [1, n]), np.intersect1d(k, k[:3]), np.setdiff1d(k, [0])
np.meshgrid(x, v3), np.meshgrid(x, y, indexing="ij"), np.tile(x, n), np.tile(x, (2, 1)), np.repeat(x, n), np.repeat(x, k)
np.nanmean(x), np.nanmax(M, axis=0), np.nanstd(x), np.nansum(x), np.nan_to_num(np.log(x), nan=a), np.nanargmin(x)
np.pad(x, n), np.pad(M, ((1, n), (0, 2)), mode="edge"), np.pad(x, 1, constant_values=a), np.pad(x, (n, 0), "reflect")
np.percentile(x, 100 * p), np.percentile(x, [25, 75]), np.quantile(M, a / 2, axis=1), np.percentile(k, m)
np.polyfit(x, y, n // 3), np.polyval(v3, x), np.polyval([1, a], b), np.polyder(x), np.polymul(x, v3)
np.polynomial.polynomial.polyval(x, v3), np.polynomial.legendre.leggauss(n), np.polynomial.chebyshev.chebval(a, x)
np.sum(M, axis=n % 2), np.sum(x, where=mask), np.max(x, initial=a), np.sum([a, b]), np.mean([x, y], axis=0), np.prod(M.shape)
np.std(x, ddof=1), np.var(M, axis=0, keepdims=flag), np.std(k), np.var(z), np.mean(u), np.max([n, 2]), np.sum(u, dtype=np.uint8)
np.unravel_index(np.argmax(M), M.shape), np.ravel_multi_index((k, k), A.shape), np.take(x, k), np.take(M, n, axis=1)
np.take_along_axis(M, np.argsort(M, axis=1), axis=1), np.packbits(mask), np.unpackbits(u), np.trim_zeros(k)
np.reshape(M, (-1, len(M))), np.reshape([a, b], (2, 1)), np.ravel(M, "F"), np.transpose([x, y]), np.flip([a, b])
np.expand_dims(x, 0), np.squeeze(M[:1]), np.moveaxis(T, 0, -1), np.swapaxes(T, 0, 1), np.broadcast_to(x, (n, len(x)))
np.shape(M), np.ndim(a), np.size(M), np.size(M, 1), np.isscalar(a), np.result_type(h, a), np.finfo(h.dtype).eps, np.iinfo(k.dtype).max
np.lib.stride_tricks.sliding_window_view(x, n).mean(axis=1), np.copy(M.T), np.real(a), np.sign(b), np.float32(x)
np.add.reduce(M), np.maximum.accumulate(x), np.subtract.outer(x, v3), np.add.reduceat(x, [0, n]), np.logaddexp.reduce(x)
np.add(a, n), np.power(n, 2), np.maximum(n, 0), np.abs(b), np.sqrt(n), np.less(a, n), np.hypot(x, [2]), np.exp(h, dtype=float)
np.add(x, y, out=x), np.multiply(x, 2, y), np.sqrt(x, out=np.zeros_like(x), where=x > 0), np.sum(A, axis=0, out=p)
np.matmul(A, S, out=A), np.clip(x, 0, 1, out=x), np.cumsum(y, out=y), np.dot(S, y, out=p), np.round(h, 1, out=h)
np.fill_diagonal(A, a), np.copyto(x, y, where=mask), np.put(p, k, b), np.putmask(h, mask, 0), np.add.at(y, k, 1)
special.erf(x), special.gammaln(a), special.expit(h), special.jv(n, x), special.erf(0.5)
la.solve(S, x), la.inv(S), la.det(A), la.slogdet(A).logabsdet, la.cholesky(S), la.pinv(M), la.matrix_power(A, n)
la.norm(x), la.norm(M, axis=1, keepdims=True), la.norm(x, np.inf), la.norm(x, n), la.norm(A, "fro"), la.norm([a, b]), la.cond(S)
la.eigh(S), la.eigvalsh(S), la.qr(M), la.svd(M, full_matrices=False), la.lstsq(M.T, M[0], rcond=None), la.matrix_rank(A), la.multi_dot([A, S, x])
fft.fft(x), fft.ifft(z).real, fft.rfft(h), fft.irfft(fft.rfft(x), len(x)), fft.fft2(M), fft.fftshift(x), fft.fftfreq(m, a), fft.fft(x, m)
"""
METHODS = """
M.sum(), M.sum(1), M.mean(axis=(0, 1)), M.max(0, keepdims=True), M.argmin(), M.std(ddof=1), M.var(0), M.prod(-1), mask.any(), mask.all()
M.T, T.mT, M.transpose(), T.transpose(2, 0, 1), T.transpose((1, 0, 2)), T.swapaxes(0, 2), M[None].squeeze(), M[:1].squeeze(0)
M.reshape(-1), M.reshape(M.shape[1], -1), M.reshape((1, -1)), M.reshape(-1, order="F"), M.ravel(), M.flatten(), M.T.flatten("F")
x.astype(int), x.astype(float, copy=False), x.astype("f4"), k.astype(x.dtype), x[0].astype(int), u.view(np.int8), x.view(), M.T.copy()
M.size, M.ndim, M.shape, M.dtype, x.itemsize, M.nbytes, x[0].shape, x[0].dtype == np.float64, x.dtype.type(n), x.dtype.kind
x.clip(0, a), x.clip(min=0), x.round(1), x.cumsum(), x.dot(y), k.nonzero(), x.argsort(), x.repeat(2), x.take(k), A.trace(), A.diagonal()
x.sort(), y.fill(a), p.partition(n), M.sort(axis=0), h.put([0], [a])
x[n].item(), M.item(n), M.item(1, 2), x[:1].item(), k.sum().item(), x.tolist(), T.tolist(), n.bit_length(), a.is_integer()
z.real, z.imag, z.conj(), z[0].real, z[0].conjugate(), a.real, n.imag, abs(z[1]), x.conj(), (a * 1j).imag, flag.real
M.flat[n], M.T.flat[-m], sum(M.flat), M.flat[k], len(M.flat), np.sum(M.flat), max(M.flat)
x[[0, n]], M[[0, 1], [n, 2]], x[mask], M[:, k], M[mask, 1:], x[n:], x[-n::-1], x[::n], M[..., None], x[range(n)], x[k[0]], M[(1, 2)]
x[[0, n]] = a, b ;; M[mask] = 0 ;; y[y > 0] *= 2 ;; M.flat[n] = a ;; z.real = x ;; z.imag *= 2 ;; k[:] = range(len(k)) ;; x
A.flat[:: len(A) + 1] += a ;; A.T.flat[1:n], x.compress(mask), np.full_like(x, [1]), np.split(x, k[:2])
x + [1] * len(x), (1, 2, 3) * v3, v3 @ [1, 2, 3], v3 == [1, 2, 3], x == None, x[0] != "auto", n in k, a not in x
"""
RANDOM = """
rng.random(), rng.random(n), rng.normal(a, 2, (n, 2)), rng.normal(x, p), rng.uniform(b, a, size=x.shape), rng.standard_normal(3, np.float32)
rng.integers(m), rng.integers(n, m, 4), rng.choice(m), rng.choice(x, n, replace=False), rng.choice(len(p), p=p / p.sum())
rng.permutation(m), rng.permutation(x), rng.shuffle(y), rng.poisson(a, n), rng.binomial(m, p), rng.exponential(a), rng.gamma(a, 2, n)
rng.multivariate_normal(x, S, n), rng.multinomial(m, p / p.sum()), rng.dirichlet(p), rng.triangular(b, a, a + 1), rng.beta(a, a)
rng.choice(m, 7, replace=False), rng.integers(low=n, high=m), rng.integers(k + 1), rng.zipf(1 + a), rng.integers(9, size=n, dtype=np.uint8)
rng.random(3) ;; [rng.random() for _ in range(3)], sum(rng.random() for _ in range(n))
g, same = np.random.default_rng(n), np.random.default_rng(n) ;; g.random(2), g.random(), same.random(2), np.random.default_rng(1).normal(x)
"""


@pytest.mark.parametrize("line", rows(FUNCTIONS + METHODS + RANDOM))
def test_numpy(line):
    check(one_liner(line, NAMES))
