"""Boolean masks, `nonzero` and `bincount` in a vectorized loop."""

import numpy as np
import pytest
from frontend.oracle import assert_same, define, rows

import graphkit as gk

LOOP = """
def f(a, keys, w):
    out, counts = np.zeros(len(a)), np.zeros((len(a), 5))
    for i in range(len(a)):
        row, k = a[i], keys[i]
        BODY
    return out, counts
"""
VECTORIZED = """
out[i] = row[row > 0].sum() + row[k > 3].prod() + k[k > 1].any() + row[k > 2].all()
out[i] = row[row > -9].mean() + k[row > -9].mean()
out[i] = row[row > -1.5].var() + w[row < 2].std(ddof=1)
if (row > 0).any(): out[i] = row[row > 0].min() - k[row > 0].max()
m = k > 1 ;; out[i] = (np.log(np.abs(row[m])) * w[m] + i).sum() + len(row[m])
m = k > 1 ;; out[i] = a[i, m].sum()
at = np.nonzero(k)[0] ;; out[i] = at[0] + 10 * at[-1] + at.sum()
out[i] = w[np.flatnonzero(row > 0)].sum() + np.where(k > 2)[0].size
out[i] = row[k > 0][0] - row[k > 0][-1]
row[row < 0] = 0
m = k > 2 ;; row[m] = row[m] * 2 + w[m]
kept = row[k > 1] ;; row[0] = 7 ;; out[i] = kept.sum()
counts[i] = np.bincount(k, minlength=5)
counts[i] += np.bincount(k, row, 5)
"""
# These stay serial, or fail as Python does.
OTHERS = """
out[i] = row[row > 9].max()
out[i] = np.nonzero(row > 9)[0][0]
out[i] = row[k[1:] > 0].sum()
counts[i] = np.bincount(k + 1, minlength=5)
counts[i] = np.bincount(k - 1, minlength=5)
out[i] = np.bincount(k).argmax()
out[i] = (row[k > 0] * row[k > 1][0]).argmax()
m = k > 1 ;; kept = row[m] ;; m[0] = True ;; out[i] = kept.sum()
kept = row[k > 1] ;; kept += 1 ;; out[i] = kept.sum()
out[i] = (2 ** k[k > 0] - 1).sum() + (2 ** (k - 1)[k > 0]).sum()
"""


def compiled(line):
    function = define(LOOP.replace("BODY", line.replace(" ;; ", "\n        ")), {"np": np})
    random = np.random.default_rng(0)
    args = random.normal(size=(400, 9)), random.integers(0, 5, (400, 9)), random.random(9)
    kernel = gk.jit(function, backend="numpy")
    assert_same(function, kernel, args)
    return kernel.kernel(*args)


@pytest.mark.parametrize("line", rows(VECTORIZED))
def test_a_selection_is_vectorized_at_full_length(line):
    remarks = [x.message for step in compiled(line).report.steps for x in step.remarks]
    assert "i is vectorized, with its selections at full length" in remarks


@pytest.mark.parametrize("line", rows(OTHERS))
def test_other_selections_do_what_python_does(line):
    compiled(line)
