"""An array of random numbers is the same stream as that many single draws."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import loop_form
from graphkit.ops.library.forms.support import is_scalar, only_if

_SINGLE = {"rand": "random_sample", "randn": "standard_normal"}


@loop_form
def filled(stream: Any, method: Any, size: Any, type: Any, **parameters: Any) -> Any:
    """A distribution's draws. Those of its parameters that are arrays have the result's shape."""
    arrays = [x for x in parameters.values() if isinstance(x, np.ndarray)]
    only_if(
        all([is_scalar(x) or isinstance(x, np.ndarray) or x is None for x in parameters.values()])
    )
    only_if(size is not None or len(arrays) > 0)
    out = np.empty(arrays[0].shape if size is None else size, type.dtype)
    for array in arrays:
        only_if(_have_one_shape(array, type))
    only_if(0 not in type.shape)
    if out.size == 0:  # NumPy checks the parameters all the same.
        getattr(stream, _single(method))(size=size, **parameters)
    for at in np.ndindex(out.shape):
        own = {name: x[at] if isinstance(x, np.ndarray) else x for name, x in parameters.items()}
        out[at] = getattr(stream, _single(method))(**own)
    return out


def _single(method: str) -> str:
    return _SINGLE.get(method, method)


def _have_one_shape(array: Any, type: Any) -> bool:
    return array.numeric.shape == type.shape and None not in type.shape
