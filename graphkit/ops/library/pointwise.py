"""Functions whose result has the shape of an argument, or of their arguments broadcast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.ir import Array, Sym, Work
from graphkit.ops.library.declarations import declare, declare_unshaped
from graphkit.ops.library.forms import (
    comparing,
    counting,
    estimating,
    matrices,
    moving,
    of_math,
    positions,
    sorting,
)
from graphkit.ops.library.forms.support import along_one_axis
from graphkit.ops.library.sizes import Sizes, along, broadcast, items, padded, shape

_FEW_TO_SORT = 16

UFUNCS = {name: ufunc for name, ufunc in vars(np).items() if isinstance(ufunc, np.ufunc)}


@declare("angle", fresh=True, loop_form=of_math.angle)
@declare("around round", loop_form=of_math.rounded)
@declare("nan_to_num", loop_form=of_math.nan_to_num)
@declare("fix i0 imag iscomplex isneginf isposinf isreal real sinc")
@declare("roll", fresh=True, loop_form=moving.roll, lane_form=moving.roll_lanes)
@declare("interp", fresh=True, loop_form=sorting.interp, lane_form=sorting.interp_lanes)
@declare("gradient", fresh=True, loop_form=estimating.gradient)
@declare("digitize", fresh=True, loop_form=comparing.digitize)
@declare("isin", fresh=True, loop_form=comparing.isin)
@declare("unwrap sort_complex fft.fftshift fft.ifftshift", fresh=True)
@declare("flip fliplr flipud asanyarray asarray astype copy")
@declare("scipy.special.softmax scipy.special.log_softmax", fresh=True)
@declare("ndarray.astype ndarray.copy generic.astype generic.copy")
@declare("linalg.matrix_power", value_typed="Pass a float array.", loop_form=matrices.matrix_power)
@declare("real_if_close", value_typed="Take .real, or keep the complex array.")
def _like_the_first(a: Any, /, *others: Any, **options: Any) -> Sizes:
    return shape(a)


@declare(
    "searchsorted", fresh=True, loop_form=sorting.searchsorted, lane_form=sorting.searchsorted_lanes
)
def _like_the_second(a: Any, v: Any, /, **options: Any) -> Sizes:
    return shape(v)


@declare("array")
def _array(a: Any, /, ndmin: int = 0) -> Sizes:
    return padded(shape(a), ndmin)


@declare("ascontiguousarray asfortranarray")
def _contiguous(a: Any, /) -> Sizes:
    return padded(shape(a), 1)


@declare(
    "nancumsum",
    fresh=True,
    loop_form=counting.nancumsum,
    lane_form=along_one_axis(np.nancumsum, None),
)
@declare(
    "nancumprod",
    fresh=True,
    loop_form=counting.nancumprod,
    lane_form=along_one_axis(np.nancumprod, None),
)
@declare("cumprod cumsum", fresh=True)
def _scan(a: Any, /, axis: Any = None) -> Sizes:
    return along(a, axis)[0]


def _sorting(size: Callable[..., Any], a: Any, *args: Any, **kwargs: Any) -> Work | None:
    is_array = isinstance(a, Sym) and isinstance(a.type, Array)
    is_short = is_array and all(n is not None and n <= _FEW_TO_SORT for n in a.type.shape)
    return None if is_short else Work(size(), "sort")


@declare("sort", loop_form=sorting.sort, lane_form=along_one_axis(np.sort, -1))
@declare("argsort", loop_form=sorting.argsort, lane_form=along_one_axis(np.argsort, -1))
@declare("sort argsort", fresh=True, work=_sorting)
@declare(
    "partition",
    fresh=True,
    loop_form=sorting.partition,
    lane_form=along_one_axis(np.partition, -1, 1),
)
@declare("argpartition", fresh=True, lane_form=along_one_axis(np.argpartition, -1, 1))
def _sort(a: Any, /, kth: Any = None, axis: Any = -1) -> Sizes:
    return along(a, axis)[0]


@declare("lexsort")
def _lexsort(keys: Any, /, axis: Any = -1) -> Sizes:
    return shape(keys)[1:]


@declare("tril", fresh=True, loop_form=positions.tril)
@declare("triu", fresh=True, loop_form=positions.triu)
def _triangle(m: Any, /, k: Any = 0) -> Sizes:
    found = shape(m)
    return found * 2 if len(found) == 1 else found


@declare(" ".join(name for name, ufunc in UFUNCS.items() if ufunc.signature is None))
def _ufunc(x1: Any, /, x2: Any = 0, x3: Any = 0, where: Any = True) -> Sizes:
    return broadcast(*map(shape, (x1, x2, x3, where)))


@declare("broadcast_arrays")
def _broadcast_arrays(*arrays: Any) -> Sizes:
    return broadcast(*map(shape, arrays))


@declare("where", fresh=True, loop_form=counting.where)
def _where(condition: Any, x: Any, y: Any, /) -> Sizes:
    return broadcast(*map(shape, (condition, x, y)))


@declare("clip")
def _clip(
    a: Any, /, a_min: Any = 0, a_max: Any = 0, min: Any = 0, max: Any = 0, where: Any = True
) -> Sizes:
    return broadcast(*(shape(x) for x in (a, a_min, a_max, min, max, where) if x is not None))


@declare("isclose", fresh=True, loop_form=comparing.isclose)
def _isclose(a: Any, b: Any, /, rtol: Any = 0, atol: Any = 0, equal_nan: Any = False) -> Sizes:
    return broadcast(*map(shape, (a, b, rtol, atol)))


@declare("choose")
def _choose(a: Any, choices: Any, /) -> Sizes:
    return broadcast(shape(a), *items(choices))


@declare("select")
def _select(conditions: Any, choices: Any, /, default: Any = 0) -> Sizes:
    return broadcast(*items(conditions), *items(choices), shape(default))


@declare("ravel_multi_index")
def _ravel_multi_index(indices: Any, dims: Any, /) -> Sizes:
    return broadcast(*items(indices))


@declare("unravel_index", fresh=True, loop_form=positions.unravel_index)
def _unravel_index(indices: Any, dims: Any, /) -> Sizes:
    return shape(indices)


@declare(" ".join(f"{name}.accumulate" for name in UFUNCS))
def _accumulate(array: Any, /, axis: Any = 0) -> Sizes:
    return shape(array)


@declare(" ".join(f"{name}.outer" for name in UFUNCS))
def _outer(a: Any, b: Any, /, where: Any = True) -> Sizes:
    return broadcast(shape(a) + shape(b), shape(where))


declare_unshaped("allclose", loop_form=comparing.allclose)
declare_unshaped("array_equal", loop_form=comparing.array_equal)
declare_unshaped("array_equiv iscomplexobj isrealobj ndim size")
declare_unshaped("cmath.polar math.fma")
for _form in of_math.dist, of_math.frexp, of_math.fsum, of_math.modf, of_math.sumprod:
    declare_unshaped(f"math.{_form.__name__}", loop_form=_form)
