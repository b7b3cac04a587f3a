"""Unusual ways to call NumPy and `format`. See `oracle.ARGUMENTS` for the names."""

# ruff: noqa: E501
import numpy as np
import pytest
from frontend.oracle import arguments_for, assert_same, check, one_liner, rows

import graphkit as gk
from graphkit.ir.implementations import IMPLEMENTATIONS

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")

NAMES = {"np": np, "DAY": 86_400 * 10**9}
OPTIONS = [{"backend": name, "exact": exact} for name in ("numpy", "c") for exact in (False, True)]

LINES = """
np.clip(x, 0, 1, out=y, where=mask), np.clip(x * 300, 0, 255, out=u, casting="unsafe")
np.add(x, 1, out=k, where=mask, casting="unsafe"), np.add(a, 1, out=y, where=flag), np.divide(x, p, out=np.zeros_like(x), where=mask)
np.power(k, k - 3, out=k, where=k > 2), np.divmod(x, y, p, None), np.modf(x, out=(y, None)), np.frexp(x, y, k)
np.concatenate((x[mask], y[~mask]), out=p), np.take(x, k, None, y)
np.fft.ifft2(A, out=A + 0j), np.fft.fft(x, out=z), np.flip(a)
np.median(x, overwrite_input=True), np.nan_to_num(np.log(y, y), False), x.sort()
np.copyto(dst=x, src=y, where=mask), np.put(a=p, ind=[0], v=[1]), np.fill_diagonal(a=A, val=a)
np.transpose(a=A), np.flip(m=[a, b]), np.size(a=[a, b]), np.clip(a=x, a_min=[0], a_max=1), np.add.reduce(array=A)
(np.zeros((2, 3), order="f") + v3).ravel("K"), np.zeros(range(2, 4)), M.T.reshape(-1, order="F")
M.item((1, 2)), M.item(n, -1), M.T.item(1), M.item((n,)), M.item(k[0], k[1])
x[0].sum(0), x[0].copy("f"), x[0].flatten("F"), x[0].view(np.int64), x[0].astype(int, order="F"), x[0].fill(1)
rng.random(out=x), rng.standard_normal(None, np.float32, h), rng.permuted(A, axis=1, out=A), rng.shuffle(x=y)
rng.choice(x, 3, False, p / p.sum()), rng.multinomial(n=5, pvals=p / p.sum())
x.flat[::2] = [1, 2] ;; A.flat[k] = v3 ;; M.T.flat[1:] = v3 ;; y.flat[mask] = v3 ;; k.flat[:] = [1.5, a] ;; x
A.flat[:3] = M.flat ;; x.flat[:] = [] ;; y.flat[...] = range(n) ;; M.flat[1:] = M.flat[:-1] ;; A
for i in range(len(A)): A[i].flat[:] = v3 * i ;; A
"{:{}}|{}".format(4, 6, x[0]), "{:{}.{}f}|{}".format(a, m, n, x[0]), "{{}} {!s:{}{}}".format(a, "<", m)
"{0:{w}.{p}f} {1!r:>{w}}".format(x[0], n, w=m, p=2), "{0[1]} {0.shape} {1.u[0]:.2f} {q[bias]}".format(x, point, q=named)
f"{a:{m}.{n}f} {x[0]!r:>{m}} {a:{k[0] + 1}}", format(a, f"{m}.2f")
len(np.arange(0, 365 * DAY + 1, DAY)) + n, np.arange(0, m * 100 * DAY + 1, 100 * DAY)
np.array(range(0, m * 100 * DAY + 1, 100 * DAY)), np.sum(range(m, 0, -n))
np.arange(np.int8(-100), np.int8(100), np.int8(50)), np.arange(u[0], u[1]), np.arange(np.uint64(n)), np.arange(0, 1, np.inf)
np.bincount(k[x > 100], None, 3), np.real_if_close(x + 0j), np.nanpercentile(np.where(mask[:, None], np.nan, A), [50, 20], axis=1)
"""
MISTAKES = {
    "A.flat[n] = v3 ;; A": ValueError,
    "A.flat[1, 2] = 1 ;; A": IndexError,
    "u.flat[:] = [300] ;; u": OverflowError,
    "A.item([1, 2])": TypeError,
    "A.reshape(shape=-1)": TypeError,
    "np.add(A[:1], 1, out=x, where=mask)": ValueError,
    "np.concatenate((x[mask], y[mask]), out=p)": ValueError,
    "np.cumsum(x[:1], out=y)": ValueError,
    "np.cumsum(x[x == x.max()], out=y)": ValueError,
    "np.dot(A, x, out=M[:, 0])": ValueError,
    "np.sum(x, 0, axis=0)": TypeError,
    "'{} {0}'.format(a)": ValueError,
    "'{} {}'.format(a)": IndexError,
    "'{:{:{}}}'.format(a, 1, 2)": ValueError,
}


@pytest.mark.parametrize("line", rows(LINES))
def test_a_call(line):
    function = one_liner(line, NAMES)
    check(function)
    for options in OPTIONS[1:]:
        assert_same(function, gk.jit(function, **options), arguments_for(function, 6))


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake(line):
    check(one_liner(line, NAMES), raises=MISTAKES[line])


@pytest.mark.parametrize(
    "line",
    [
        "np.bincount(k[x > 100], x[x > 100], 3)",
        "np.real_if_close(z)",
        "np.real_if_close(z).dtype",
        "np.iscomplexobj(np.linalg.eigvals(A))",
        "h[0] = np.nan ;; np.nanpercentile(h[:, None], [50, 20], axis=1).dtype",
    ],
)
def test_a_type_that_depends_on_values_is_right_or_refused(line):
    function = one_liner(line, NAMES)
    try:
        assert_same(function, gk.jit(function), arguments_for(function, 6))
    except gk.UnsupportedError as error:
        assert "must not depend on the values" in str(error)


def test_a_masked_ufunc_writes_only_where_it_is_told_to():
    def add_into(x, out, mask):
        np.add(x, 1, out=out, where=mask)

    program = gk.stage(add_into, gk.f64[9], gk.f64[9], gk.bool_[9])
    assert [op.function for _, op in program.walk() if op.has_writes] == ["copyto"]


def test_a_large_result_goes_straight_into_out():
    def join(a, b, out):
        return np.concatenate((a, b), out=out)

    program = gk.stage(join, gk.f64[10**7], gk.f64[2 * 10**7], gk.f64[3 * 10**7])
    assert program.results == program.inputs[2:]


def test_a_call_that_writes_loads_from_text():
    function = one_liner("np.take(x, k, out=y), np.bincount(k, x), A.fill(0)", NAMES)
    args = arguments_for(function, 6)
    loaded = gk.parse(str(gk.stage(function, *args)))
    assert_same(function, lambda *args: gk.interpret(loaded, *args), args)


def test_a_users_own_implementation_gets_any_argument(monkeypatch):
    monkeypatch.setitem(IMPLEMENTATIONS, np.pad, lambda a, width, mode: a + len(mode))
    assert gk.jit(lambda x: np.pad(x, 0, mode="wrap"))(np.zeros(1)) == 4
