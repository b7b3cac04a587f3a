"""Calls of the functions that have forms, and arguments to try them on."""

import cmath
import math

import numpy as np

# x[5], y[5], w[3], A[4, 5], T[2, 3, 4], V[4, 3], the matrices S (general), P (positive definite)
# and Z (complex) of [3, 3], and N[4, 5] with NaNs. i[6] and I[4, 5] are small integers, p[5] are
# positions in x, f[5] is float32, m and M are masks for x and A, s is sorted, k is an int and t a
# float. Those before a bar have a lane form too.
TABLE = """
np.roll(x, 2); np.roll(x, -1); np.roll(A, 1, 0); np.roll(A, 7); np.roll(A, (1, -2), (0, 1)) |
np.roll(x, k); np.roll(T, (k, 1), 2); np.roll(I, -k, axis=-1); np.roll(A[:0], 1, 0)
np.pad(x, 2); np.pad(A, ((1, 0), (2, 3)), constant_values=7); np.pad(A, (1, 2), "edge") |
np.pad(x, 7, "wrap"); np.pad(x, (9, 12), "reflect"); np.pad(I, 6, mode="symmetric") |
np.pad(x, k); np.pad(f, 1, constant_values=t); np.pad(i, 1, constant_values=2.7)
np.pad(x[:1], 3, "reflect"); np.pad(x, -k); np.pad(x[:0], 1, "edge"); np.pad(x, [(k, 1)], "wrap")
np.concatenate((x, w)); np.concatenate([A, A], 1); np.concatenate(([0], i)); np.append(x, t) |
np.concatenate((x, f, i, w, y)); np.concatenate((A, x), axis=None); np.append(A, x[None], 0) |
np.stack((x, y)); np.stack([A, A, I], -1); np.hstack((x, 1.0, w)); np.hstack([A, V]) |
np.vstack((A, x)); np.column_stack((x, y)); np.dstack((A, I)); np.array([x, y]) |
np.concatenate((A, V)); np.stack((x, w)); np.concatenate((x[m], w))
np.tile(w, 3); np.tile(w, (2, 2)); np.tile(A, 2); np.repeat(x, 2); np.repeat(A, 3, axis=0) |
np.tile(x, k); np.tile(x, -k); np.repeat(A, k); np.repeat(x, p); np.repeat(x, -p); np.repeat(x, i)
A.reshape(2, 10) * 2; A.ravel() + 1; T.reshape(6, 4).sum(0); A[1:3, 1:4].ravel() * 1 |
x.reshape(-1, 1) * w; A.T.reshape(-1) * 1; (A * 2).flatten(); A.reshape(2, 2, 5).sum(1) |
A.reshape(k, -1) + 0; A.reshape(3, -1) + 0; x[::2].reshape(1, -1) + 0; T[:, ::2].reshape(4, 4) + 0
np.flip(A) + 0; np.fliplr(A) + 0; np.flipud(x) + 0; np.diff(x); np.diff(A, axis=0, prepend=0) |
np.diff(i, append=k); np.diff(A, 1, 1, A, V); x[::k] + 0; np.broadcast_to(x, (k, 5)) + 1
np.outer(x, w); np.cross(w, S[0]); np.cross(V, V[::-1]); np.trace(A); np.trace(I, 1) |
np.diag(w); np.diag(S) + 0; np.diagonal(A, -1) + 0; np.diag(A, 9) + 0 |
np.cross(V, w); np.cross(i[:3], i[3:]); np.diag(w, k); np.diag(i, -2); np.outer(A, w)
np.eye(k); np.eye(k, 3, 1); np.identity(k, int); np.linspace(t, 3, k + 2); np.linspace(0, t, k - 1)
np.einsum("ij,j->i", A, x); np.einsum("ij,ik->jk", A, V); np.einsum("i,i", x, y) |
np.einsum("ii", S); np.einsum("...i,...i->...", T, T); np.einsum("i,j,k", w, w, f) |
np.einsum("ij->j", I); np.einsum("ij,ij->i", A[:1], A); np.einsum("i,i", x, w); np.vdot(Z, Z)
np.count_nonzero(I); np.count_nonzero(M, axis=0); np.count_nonzero(N, 1, keepdims=True) |
np.sort(x); np.sort(I, 0); np.sort(N); np.sort(A, None); np.argsort(x); np.sort(m) |
np.argsort(i); np.argsort(I, 0, kind="stable"); np.argsort(N[0]); np.partition(x, 2)[2] |
np.median(x); np.median(i); np.median(A, 0); np.median(N, axis=1); np.median(f[1:]) |
np.median(x[:0]); np.sort(np.tile(x, 40)); np.partition(x, k + 9)[0]; np.nanmedian(N)
np.percentile(x, 30); np.quantile(A, t); np.percentile(x, k * 99); np.quantile(N, 0.5)
np.searchsorted(s, x); np.searchsorted(s, s, "right"); np.searchsorted(s, t); np.searchsorted(s, N)
np.searchsorted(np.sort(i), k, side="right"); np.searchsorted(np.sort(N[0]), N[0])
np.interp(x, s, y); np.interp(t, s, y); np.interp(N, s, y, -1, 9); np.interp(s, s, y)
np.interp(x, s, w); np.interp(x, s[:1], y[:1]); np.bincount(i[:0])
np.interp(i, [0, 2], [1.0, 5.0]); np.searchsorted([0.0, 1.0], x) |
np.bincount(i); np.bincount(p, x); np.bincount(i, minlength=9); np.bincount(i - 9)
np.histogram(x, 4, (-1, 1))[0]; np.histogram(I, 3, (0, 3))[0] |
np.histogram(A); np.histogram(i, k); np.histogram(x, s); np.histogram(N); np.histogram(x * 0, 3)
np.convolve(x, w); np.convolve(x, w[:2], "same"); np.convolve(i, i[:3], "valid") |
np.convolve(w[:2], x, "same"); np.convolve(w, x, "valid"); np.convolve(x, x[:0]); np.correlate(x, w)
np.correlate(w[:2], x, "same"); np.correlate(x, w[:2], "same"); np.correlate(Z[0], Z[1, :2], "full")
x[m]; A[M]; A[:, m] * 1.0 + A[:, :1]; A[m[:4]]; A[2, m]; A[m[:4], 1]; T[1, :, m[:4]]; x[m].mean()
x[m[:4]]; x[p]; A[p[:4] % 4, p[:4]]; A[I % 4]; A[1, p]; A[p % 4, 1:3]; T[p % 2, :, p % 4]; x[p + 9]
np.nonzero(I); np.where(m); np.flatnonzero(M); np.nonzero(x[:0])
np.nansum(N); np.nanmean(N, 1); np.nanstd(N, axis=0, ddof=1); np.nanvar(N[0]); np.nanprod(N, 0) |
np.nanmax(N, 1); np.nanmin(N); np.nanargmax(N[0]); np.nanargmin(N[:, 1:], 0); np.nancumsum(N, 1) |
np.nanmean(N[:, 0]); np.nanmax(N[:, 0]); np.nanargmax(N[:, 0]); np.nanstd(f); np.nancumprod(N)
np.linalg.inv(S); np.linalg.det(S); np.linalg.slogdet(S)[1]; np.linalg.solve(S, w) |
np.linalg.inv(Z); Z @ Z; Z[0] @ Z[1]; np.argpartition(x, 1)[1] |
np.linalg.solve(S, V.T); np.linalg.cholesky(P); np.linalg.det(Z); np.linalg.inv(S.astype("f4")) |
np.linalg.norm(A); np.linalg.norm(Z[0]); np.linalg.norm(i); np.linalg.norm(x, 1) |
np.linalg.inv(S * 0); np.linalg.inv(np.outer(w, w)); np.linalg.det(I[:, :4] * 0); np.linalg.inv(A)
np.linalg.cholesky(-P); np.linalg.cholesky(Z @ Z.conj().T); np.linalg.slogdet(S * 0); Z.sum(0)
np.linalg.solve(S, x); np.linalg.solve(Z, w); np.linalg.slogdet(Z); np.linalg.inv(N[:, 1:]); T @ V
np.linalg.inv(S[::-1] * np.eye(3)[::-1]); np.linalg.det(S[:0, :0]); Z.real + Z.imag; np.angle(Z)
np.linalg.eigvalsh(P); np.linalg.eigh(P, "U")[1]; np.linalg.svd(A, False)[2]; np.linalg.pinv(A) |
np.linalg.qr(V)[0]; np.linalg.svd(Z, compute_uv=False) |
np.linalg.matrix_power(S, k * 3); np.linalg.matrix_power(Z, 7); np.linalg.matrix_power(S, k - 3)
np.inner(x, y); np.inner(x, w); np.kron(S, I); np.kron(w, i); np.kron(m, m); np.kron(T, T[:1])
np.average(x); np.average(i, weights=i + 1); np.average(A, 1, abs(A)); np.average(f, weights=f * f)
np.average(x, weights=x * 0); np.average(x, weights=w); np.average(m, weights=p + 1)
np.cov(A); np.cov(x, y); np.cov(I, rowvar=False); np.cov(x, w); np.cov(A[:, :1]); np.cov(f, f * f)
np.corrcoef(x, y); np.corrcoef(A); np.corrcoef(V, rowvar=False); np.corrcoef(x, y * 0)
np.trapezoid(x); np.trapezoid(x, s); np.trapezoid(f, dx=t); np.trapezoid(i, i); np.trapezoid(x, w)
np.trapezoid(x[:0]); np.gradient(x); np.gradient(i, t); np.gradient(f, t); np.gradient(x[:1])
np.polyval(w, t); np.polyval(w, A); np.polyval(i, k); np.polyval([1, 2], f); np.polyval(f, t)
np.polyval(w, N); np.polyval(Z[0], t * np.inf)
np.isclose(x, x + y * 1e-5); np.isclose(f, t); np.isclose(i, 1, atol=1); np.isclose(t, k, t * 9)
np.isclose(N, N); np.isclose(A / 0, x / 0); np.isclose(x, w); np.isclose(Z, S, 0.5)
np.allclose(x, y); np.allclose(f, x); np.allclose(A, 0, atol=9); np.allclose(t, t)
np.allclose(m, m); np.isin(i, i[:0])
np.array_equal(x, x); np.array_equal(N, N); np.array_equal(x, w); np.array_equal(I, I * 1.0)
np.array_equal(x[:0], w[:0]); np.array_equal(A[:0], V[:0]); np.array_equal(i[:5], p)
np.isin(I, i[:2]); np.isin(x, [t, 2]); np.isin(N, N); np.isin(i, np.tile(p, k * 9))
np.unique(i); np.unique(I, return_counts=True); np.unique(N); np.unique(m); np.unique(x[:0])
np.digitize(x, s); np.digitize(t, s, True); np.digitize(i, [1, 2], right=True); np.digitize(x, -s)
np.digitize(x, y); np.digitize(N, s)
np.take(x, p); np.take(A, k); np.take(A, [-1, 7]); np.take(w, p); np.delete(x, k); np.delete(i, -k)
np.delete(w, k * 2); np.insert(x, k, t); np.insert(i, -1, k); np.insert(w, k * 2, 0.5)
np.insert(x, 5, k); np.argwhere(M); np.argwhere(m); np.argwhere(T > 9)
np.unravel_index(k * 7, A.shape); np.unravel_index(np.argmax(T), T.shape); np.unravel_index(k, (2,))
A[np.ix_(i, p)]; np.triu(A); np.tril(I, -1); np.triu(Z, k); np.tril(M, k)
np.arange(1.0, 21); np.arange(0, t, 0.1); np.arange(k, dtype=float); np.arange(i[0]); np.arange(t)
np.arange(9, 0, -k); np.arange(0, 9, k - 2); np.arange(t, 0); np.arange(x[0], 9, t)
np.arange(t / 0.1); np.arange(-0.0, k); np.arange(p[0], 2**53 + 3, 2**52); np.arange(0, t * np.nan)
np.take(A, p, 1); np.take(T, k, -1); np.take(A, p[: k - 2], 0); np.delete(A, 1, axis=0)
np.delete(T, -k, 2)
np.delete(A, 7); np.atleast_1d(t); np.atleast_2d(x) + 0; np.atleast_2d(A) + 0; np.r_[x, 1, w]
np.c_[x, y]; np.meshgrid(x, i); np.meshgrid(w, f, indexing="ij"); np.block([[S, P], [P.T, S]])
np.linspace(0, t, 5, endpoint=False); np.linspace(1, t, k - 1, False); np.percentile(x, [25, 75])
np.quantile(A, [t, 1]); np.quantile(x, w); np.round(x, 2); np.around(f * 999, -1); np.round(x[0], 1)
np.nan_to_num(N); np.nan_to_num(f / 0); np.nan_to_num(N[0, 0], nan=t)
np.exp(Z); np.sqrt(Z); np.abs(Z); np.logaddexp(x, y); np.radians(f); np.heaviside(x, y)
np.gcd(i, k); np.bitwise_count(i); np.nextafter(f, 0); np.ldexp(x, p)
math.gamma(t); math.gamma(-k); math.lgamma(t); math.lgamma(0 * t); math.gamma(900 + t); math.ulp(t)
math.remainder(t, 0.1); math.remainder(t, 0); math.log(t, k); math.log(t, 1); math.hypot(t, k, 2)
math.ldexp(t, k); math.ldexp(t, 999 * k); math.frexp(t * 99); math.frexp(k * 2.0); math.modf(-t * 9)
math.gcd(k, 4, 6); math.lcm(k, 9, 6); math.isqrt(k * 99); math.isqrt(-k); math.isqrt(k << 61)
math.factorial(k * 5); math.factorial(k * 20); math.factorial(-k); math.comb(30 * k, 25)
math.comb(k, 9); math.perm(9, k); math.comb(99 * k, 50); math.dist(x, y); math.dist(x, w)
math.fsum(x); math.fsum(x * 10.0 ** (p * 40)); math.nextafter(t, 9); math.degrees(t)
cmath.exp(t * 1j); cmath.sqrt(-t); cmath.log(t * 0); cmath.exp(t + 999); cmath.phase(t - 1j)
cmath.rect(t, k); cmath.tanh(t + 2j)
"""
NAMES = "x y w A T V S P Z N i I p f m M s k t".split()


def expressions(with_lanes=False):
    lines = [x for x in TABLE.strip().split("\n") if x.endswith("|") or not with_lanes]
    return [x.strip() for line in lines for x in line.removesuffix("|").split(";")]


def arguments(seed):
    rng = np.random.default_rng(seed)
    shapes = {"x": 5, "y": 5, "w": 3, "A": (4, 5), "T": (2, 3, 4), "V": (4, 3), "S": (3, 3)}
    found = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    x, A, S = found["x"], found["A"], found["S"]
    N = np.where(rng.random((4, 5)) < 0.2, np.nan, A)
    N[:, 0], N[0, 1:] = np.nan, A[0, 1:]
    found |= {"P": S @ S.T + np.eye(3), "Z": S + 1j * S.T[::-1], "N": N, "f": x.astype("f4")}
    found |= {
        "i": rng.integers(0, 4, 6),
        "I": rng.integers(0, 4, (4, 5)),
        "p": rng.integers(0, 5, 5),
    }
    found |= {"m": x > np.median(x) - 0.01, "M": A > 0, "s": np.sort(found["y"])}
    return found | {"k": 2, "t": float(rng.uniform(0.1, 0.9))}


def function_of(expression, template):
    """The function that `template` defines, with `CALL` and `ARGUMENTS` in it, and those names."""
    import linecache

    used = [x for x in NAMES if x in compile(expression, "", "eval").co_names]
    source = template.replace("CALL", expression).replace("ARGUMENTS", ", ".join(used))
    file = f"<{hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"np": np, "math": math, "cmath": cmath}
    exec(compile(source, file, "exec"), namespace)
    return namespace["function"], used
