"""Reductions, differences, and the functions of statistics and sets."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from graphkit.ops.library.declarations import declare, declare_unshaped
from graphkit.ops.library.forms import (
    comparing,
    contracting,
    counting,
    estimating,
    matrices,
    moving,
    sorting,
)
from graphkit.ops.library.forms.support import along_one_axis, is_integer, reducing
from graphkit.ops.library.pointwise import UFUNCS
from graphkit.ops.library.sizes import (
    UNKNOWN,
    Shapes,
    Size,
    Sizes,
    Undecided,
    along,
    count,
    is_static,
    larger,
    padded,
    reduced,
    replaced,
    shape,
    size,
    smaller,
    total,
)

_ONE_ROW = "Treat a single row apart."


@declare("linalg.norm", fresh=True, loop_form=matrices.norm, lane_form=matrices.norm_lanes)
@declare("median", fresh=True, loop_form=sorting.median, lane_form=reducing(np.median))
@declare("nanmedian", fresh=True, loop_form=sorting.nanmedian, lane_form=reducing(np.nanmedian))
@declare("all amax amin any argmax argmin max mean min prod ptp std sum var", fresh=True)
@declare("ndarray.all ndarray.any generic.all generic.any linalg.vector_norm")
@declare("average", fresh=True, loop_form=estimating.average)
@declare("scipy.special.logsumexp", fresh=True)
def _reduction(
    a: Any, /, axis: Any = None, keepdims: Any = False, ord: Any = None, returned: Any = False
) -> Sizes:
    return reduced(shape(a), axis, keepdims)


for _name in [
    "count_nonzero",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]:
    _in_lanes = reducing(getattr(np, _name))
    declare(_name, fresh=True, loop_form=getattr(counting, _name), lane_form=_in_lanes)(_reduction)
for _name in "nanargmax", "nanargmin":
    _in_lanes = along_one_axis(getattr(np, _name), None)
    declare(_name, fresh=True, loop_form=getattr(counting, _name), lane_form=_in_lanes)(_reduction)


@declare(" ".join(f"{name}.reduce" for name in UFUNCS))
def _reduce(array: Any, /, axis: Any = 0, keepdims: Any = False) -> Sizes:
    return reduced(shape(array), axis, keepdims)


@declare(" ".join(f"{name}.reduceat" for name in UFUNCS))
def _reduceat(array: Any, indices: Any, /, axis: Any = 0) -> Sizes:
    return replaced(shape(array), axis, *shape(indices))


@declare("percentile", fresh=True, loop_form=sorting.percentile)
@declare("quantile", fresh=True, loop_form=sorting.quantile)
@declare("nanpercentile nanquantile", value_typed="Pass a float64 array.")
def _quantile(a: Any, q: Any, /, axis: Any = None, keepdims: Any = False) -> Sizes:
    return shape(q) + reduced(shape(a), axis, keepdims)


@declare("trapezoid", fresh=True, loop_form=estimating.trapezoid)
def _trapezoid(y: Any, /, x: Any = None, dx: Any = 1, axis: Any = -1) -> Sizes:
    if shape(dx) or (x is not None and len(shape(x)) > 1):
        raise Undecided  # They may be larger than `y`.
    return reduced(shape(y), axis)


@declare("cumulative_prod cumulative_sum")
def _cumulative(x: Any, /, axis: Any = None, include_initial: Any = False) -> Sizes:
    found, axis = along(x, axis)
    return replaced(found, axis, found[axis] + 1) if include_initial else found


@declare(
    "diff",
    fresh=lambda a, n=1, *rest, **ends: type(n) is int and n > 0,
    loop_form=moving.diff,
    lane_form=moving.diff_lanes,
)
def _diff(a: Any, /, n: Any = 1, axis: Any = -1, **ends: Any) -> Sizes:
    found, axis = along(a, axis)
    if not operator.index(n):
        return found
    added = (shape(end)[axis] if shape(end) else 1 for end in ends.values())
    return replaced(found, axis, larger(total([found[axis], *added]) - n, 0))


@declare("ediff1d")
def _ediff1d(a: Any, /, to_end: Any = None, to_begin: Any = None) -> Sizes:
    added = (count(shape(end)) for end in (to_end, to_begin) if end is not None)
    return (total([larger(count(shape(a)) - 1, 0), *added]),)


def _slid(a: Any, v: Any, mode: str) -> Sizes:
    (n,), (m,) = padded(shape(a), 1), padded(shape(v), 1)
    longer, shorter = larger(n, m), smaller(n, m)
    return ({"full": n + m - 1, "same": longer, "valid": longer - shorter + 1}[mode],)


@declare(
    "convolve", fresh=True, loop_form=contracting.convolve, lane_form=contracting.convolve_lanes
)
def _convolve(a: Any, v: Any, /, mode: str = "full") -> Sizes:
    return _slid(a, v, mode)


@declare("correlate", fresh=True, loop_form=contracting.correlate)
def _correlate(a: Any, v: Any, /, mode: str = "valid") -> Sizes:
    return _slid(a, v, mode)


@declare("cov", value_typed=_ONE_ROW, fresh=True, loop_form=estimating.cov)
@declare("corrcoef", value_typed=_ONE_ROW, fresh=True, loop_form=estimating.corrcoef)
def _covariance(m: Any, /, y: Any = None, rowvar: Any = True, **weighting: Any) -> Sizes:
    def variables(data: Any) -> Size:
        rows, columns = padded(shape(data), 2)
        if rowvar or len(shape(data)) < 2:
            return rows
        # Versions of NumPy differ on whether a single row is transposed.
        return columns if is_static(rows) and rows != 1 else UNKNOWN

    found = variables(m)
    if y is not None and found:
        found += variables(y)
    return found, found


def _bin_count(bins: Any) -> Size:
    return larger(shape(bins)[0] - 1, 0) if shape(bins) else size(bins)


@declare("histogram_bin_edges")
def _bin_edges(a: Any, /, bins: Any = 10, range: Any = None) -> Sizes:
    return shape(bins) or (size(bins) + 1,)


@declare(
    "histogram",
    fresh=lambda a, bins=10, *rest, **options: is_integer(bins),
    loop_form=counting.histogram,
    lane_form=counting.histogram_lanes,
)
def _histogram(a: Any, /, bins: Any = 10, range: Any = None, density: Any = None) -> Shapes:
    return [(_bin_count(bins),), _bin_edges(a, bins)]


@declare("histogram2d")
def _histogram2d(
    x: Any, y: Any, /, bins: Any = 10, range: Any = None, density: Any = None
) -> Shapes:
    if isinstance(bins, list | tuple) and len(bins) == 2:
        both = bins
    elif not shape(bins) or shape(bins)[0] > 2:
        both = [bins, bins]
    else:
        raise Undecided  # An array of two numbers of bins.
    return [tuple(map(_bin_count, both)), *(_bin_edges(x, each) for each in both)]


@declare("histogramdd")
def _histogramdd(sample: Any, /, bins: Any = 10, range: Any = None, density: Any = None) -> Shapes:
    if not isinstance(bins, list | tuple):
        if shape(bins):
            raise Undecided  # An array with a number of bins, or edges, for each axis.
        rank = len(sample) if isinstance(sample, list | tuple) else (*shape(sample), 1)[1]
        bins = [bins] * operator.index(rank)
    return [tuple(map(_bin_count, bins)), [_bin_edges(sample, each) for each in bins]]


declare_unshaped(
    "bincount",
    value_typed="With weights, treat an empty array apart.",
    fresh=True,
    loop_form=counting.bincount,
)
declare_unshaped("intersect1d setdiff1d setxor1d union1d")
declare_unshaped("unique", fresh=True, loop_form=comparing.unique)
declare_unshaped("unique_all unique_counts unique_inverse unique_values")
