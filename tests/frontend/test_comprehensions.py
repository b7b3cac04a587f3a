"""A list holds arrays themselves, so its items show what later steps write to them."""

# ruff: noqa: E501
import numpy as np
import pytest
from frontend.oracle import arguments_for, assert_same, one_liner, rows

import graphkit as gk

LINES = """
s = np.zeros(2) ;; def step(i): s[:] += x[i]; return s ;; np.array([step(i) for i in range(len(x))])
s = np.zeros(2) ;; def step(v): s[:] += v; return s ;; sum([step(v) for v in x])
s = np.zeros(2) ;; def step(v): s[:] += v; return s ;; sum(step(v) for v in x)
s = np.zeros(2) ;; def step(v): s[:] += v; return s ;; sum([step(v) for v in x if v > 0], np.ones(2))
s = np.zeros(2) ;; def step(v): s[:] += v; return s[1:] ;; np.mean([step(v) for v in x], axis=0)
s = np.zeros((3, 2)) ;; def step(i): s[i % 3] += x[i]; return s[i % 3] ;; np.asarray([step(i) for i in range(len(x))])
s, t = np.zeros(2), np.ones(2) ;; def step(v): s[:] += v; t[:] *= v; return s if v > 0 else t ;; np.array([step(v) for v in x])
s = np.zeros(2) ;; def step(v): s[:] += v; return s if v > 0 else s * 2 ;; np.array([step(v) for v in x])
s = np.zeros(2) ;; def step(v): s[:] += v; return s, s * 2, [v, 1.0] ;; np.array([step(v) for v in x])
s = np.zeros(2) ;; def step(v): s[:] += v; return v, s ;; max([step(v) for v in x], key=lambda t: t[0] + t[1][0])
def step(i): A[i] += A[i - 1]; A[0] += 1; return A[i] ;; min([step(i) for i in range(len(A))], key=lambda r: r[0])
np.array([np.add(y, v, out=y) for v in x])
np.max([np.multiply(x, v, out=y) for v in x], axis=0)
np.array([(rng.shuffle(x), x)[1] for _ in range(len(y))])
np.array([rng.random(out=v3) for _ in x])
s = np.zeros(()) ;; np.array([np.add(s, v, out=s) for v in x])
sum([np.add(x, w[0], out=x) for w in layers])
s = np.zeros(3) ;; for j in range(n): s = s + np.array([np.add(s, v, out=s) for v in x]).sum(0) / 100 ;; s
s = np.zeros(2) ;; def step(i): s[i // 19] += 1 if i > 3 else 0; return s.T ;; np.argmax([step(i) for i in range(len(x))], axis=0)
log = [] ;; def step(i): log.append(i); v3[0] += 1; return v3 ;; sum([step(i) for i in range(20)]), len(log)
"""


@pytest.mark.parametrize("options", [{}, {"backend": "c", "exact": True}], ids=["numpy", "c"])
@pytest.mark.parametrize("line", rows(LINES))
def test_items_that_later_steps_change(line, options):
    function = one_liner(line, {"np": np})
    compiled = gk.jit(function, **options)
    for size in 20, 33:
        assert assert_same(function, compiled, arguments_for(function, size)).error is None


def test_there_may_be_any_number_of_them():
    function = one_liner("np.array([np.add(v3, v, out=v3) for v in x])", {"np": np})
    args = arguments_for(function, 10_000)
    assert_same(function, gk.jit(function), args)
    loaded = gk.parse(str(gk.stage(function, *args)))
    assert_same(function, lambda *args: gk.interpret(loaded, *args), args)


@pytest.mark.parametrize("item", ["np.add(v3, v, out=v3).copy()", "np.add(v3, v, out=v3)[0]", "v3"])
def test_items_that_stay_as_they_are_need_no_list(item):
    function = one_liner(f"np.array([{item} for v in x])", {"np": np})
    assert "Hold" not in str(gk.stage(function, *arguments_for(function, 20)))
